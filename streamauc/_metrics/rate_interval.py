"""Confidence intervals for the rates at a threshold, such as precision and recall.

A row has one of four *outcomes*: it is a true or a false positive, or a false or a true negative.
Most rates are a share of *hits* among hits and *misses*, each of which is one or two outcomes. Such
a share gets the interval of Clopper and Pearson (1934), which holds however few the rows are.

With weights, the hits and the misses are each counted in rows of their own typical weight. That
allows for weights that depend on the class or on the score.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from streamauc._arrays import Array, Floats, Ints
from streamauc._metrics import overlap
from streamauc._metrics.auc_interval import squared_shares, trust_in_rows
from streamauc._metrics.bounds import running_sums
from streamauc._metrics.confusion import Confusion, confusion_bounds
from streamauc._metrics.delong import Interval
from streamauc._sketch.table import Table


class ConfusionIntervals(NamedTuple):
    """A confidence interval for each rate of a `Confusion`. It is NaN where the rate is.

    Attributes:
        precision: For TP / (TP + FP).
        recall: For TP / (TP + FN).
        fpr: For FP / (FP + TN).
        specificity: For TN / (TN + FP).
        accuracy: For (TP + TN) / all.
        f1: For 2 TP / (2 TP + FP + FN).
        mcc: For Matthews' correlation coefficient.
        flagged: For (TP + FP) / all.
    """

    precision: Interval
    recall: Interval
    fpr: Interval
    specificity: Interval
    accuracy: Interval
    f1: Interval
    mcc: Interval
    flagged: Interval


#: The names of the rates that have an interval.
RATES = ConfusionIntervals._fields

#: The outcomes that are each rate's hits, and those that are its misses. F1 is not the share that
#: is listed for it, but rises with that share. Matthews' coefficient is no share at all.
#: The last is no rate of a `Confusion`: it is the precision if every positive were flagged too.
HITS_AND_MISSES = {
    "precision": (["tp"], ["fp"]),
    "recall": (["tp"], ["fn"]),
    "fpr": (["fp"], ["tn"]),
    "specificity": (["tn"], ["fp"]),
    "accuracy": (["tp", "tn"], ["fp", "fn"]),
    "f1": (["tp"], ["fp", "fn"]),
    "flagged": (["tp", "fp"], ["fn", "tn"]),
    "precision_at_full_recall": (["tp", "fn"], ["fp"]),
}

#: A count is changed by this share, to see how much a rate depends on it.
_NUDGE = 1e-5


class Outcomes(NamedTuple):
    """A number or an array for each outcome, such as its count."""

    tp: Any
    fp: Any
    fn: Any
    tn: Any

    @classmethod
    def of(cls, counts: Confusion[Any]) -> Outcomes:
        """Take the counts of a `Confusion`."""
        return cls(counts.tp, counts.fp, counts.fn, counts.tn)

    def rate(self, name: str) -> Any:
        """Return one of the `RATES` of these counts."""
        counts = Confusion(self.tp, self.fp, self.fn, self.tn, math.nan, math.nan, exact=True)
        return getattr(counts, name)

    def total(self, outcomes: list[str]) -> Any:
        """Add up the counts of some outcomes."""
        return sum(getattr(self, outcome) for outcome in outcomes)

    def with_count(self, outcome: str, count: Any) -> Outcomes:
        """Return the same counts, but for one."""
        return self._replace(**{outcome: count})

    def sensitivities(self, rate: str) -> Outcomes:
        """Return the derivative of a rate by the logarithm of each of these counts."""
        slopes = []
        for outcome, count in self._asdict().items():
            above = self.with_count(outcome, count * (1 + _NUDGE)).rate(rate)
            below = self.with_count(outcome, count * (1 - _NUDGE)).rate(rate)
            slopes.append((above - below) / (2 * _NUDGE))
        return Outcomes(*slopes)


#: The weight of a row of each outcome, if the rows have no weights.
UNWEIGHTED = Outcomes(1.0, 1.0, 1.0, 1.0)


class Dependence(NamedTuple):
    """How much less some rows tell than independent ones would, as when they come in clusters."""

    #: Given a rate's name and thresholds, it returns the factor by which each variance grows.
    design_effects: Callable[[str, Floats], Floats | float]
    #: Given two shares' names and thresholds, it returns the correlation of their errors at each.
    #: It is only for shares whose errors would be unrelated if the rows were independent.
    correlations: Callable[[str, str, Floats], Floats | float]
    #: The degrees of freedom with which all those are known.
    freedom: float


INDEPENDENT = Dependence(
    design_effects=lambda rate, thresholds: 1.0,
    correlations=lambda share, other, thresholds: 0.0,
    freedom=math.inf,
)


class RatesAt:
    """The rates of one table at some thresholds, each with its noise."""

    def __init__(self, table: Table, thresholds: Floats, dependence: Dependence) -> None:
        """`thresholds` has one axis, and so has each result."""
        self._thresholds = thresholds
        self._dependence = dependence
        #: The degrees of freedom for a critical value.
        self.freedom = dependence.freedom
        self._effects: dict[str, Floats | float] = {}
        self._fewest, self._most = confusion_bounds(table, thresholds)
        ordered = overlap.likely(table)
        #: The weight of a typical row of each outcome.
        self.row_weights = row_weights(
            ordered, ordered.lo.searchsorted(thresholds), table.effective_rows
        )

    def single_row_weights(self) -> Outcomes:
        """Return `row_weights` as plain numbers. There must be just one threshold."""
        return Outcomes(*(np.asarray(weight).item() for weight in self.row_weights))

    def design_effects(self, rate: str) -> Floats | float:
        """Return the factor by which dependence multiplies a rate's variance at each threshold."""
        if rate not in self._effects:
            self._effects[rate] = self._dependence.design_effects(rate, self._thresholds)
        return self._effects[rate]

    def extreme_counts(self, rate: str) -> Iterator[Outcomes]:
        """Yield the counts at which a rate is least and most, as far as the buckets tell."""
        fewest = self._fewest
        most = self._most
        if np.all(most.exact):
            yield Outcomes.of(most)
        elif rate == "flagged":
            yield Outcomes.of(fewest)
            yield Outcomes.of(most)
        else:
            yield Outcomes(fewest.tp, most.fp, fewest.fn, most.tn)
            yield Outcomes(most.tp, fewest.fp, most.fn, fewest.tn)

    def interval(self, rate: str, critical: float, more_rows: float = 1.0) -> Interval:
        """Return a rate's intervals. Where a threshold cuts a bucket, they allow for that too.

        Args:
            rate: One of `RATES`.
            critical: The standard errors that a normal interval would reach to each side.
            more_rows: Answer as if there were so many times the rows, with the same rates.
        """
        factor = self.design_effects(rate) / more_rows
        weights = Outcomes(*(weight * factor for weight in self.row_weights))
        intervals = [
            rate_interval(rate, counts, weights, critical) for counts in self.extreme_counts(rate)
        ]
        lowers, uppers = zip(*intervals, strict=True)
        return Interval(np.fmin.reduce(lowers), np.fmax.reduce(uppers))


# The weight of a typical row


def row_weights(table: Table, first_flagged: Ints, sizes: Floats) -> Outcomes:
    """Return, for each outcome, its rows' sum of squared weights over their sum of weights.

    Args:
        table: A table without overlap, or a stack of tables.
        first_flagged: For each threshold, the first bucket that it flags. For a stack, it has the
            shape (tables, thresholds).
        sizes: The effective number of rows of each class, and in a stack, of each table.
    """
    if not table.weighted:
        return UNWEIGHTED
    totals = table.counts.sum(axis=-1, keepdims=True)
    sizes = sizes[..., None]
    places = first_flagged[None]
    with np.errstate(invalid="ignore", divide="ignore"):
        shares = table.counts / totals
        squares = squared_shares(shares, sizes)
        of_class = 1 / sizes
        below = _typical_share(shares, squares, places, of_class) * totals
        above = totals * _typical_share(
            shares[..., ::-1], squares[..., ::-1], len(table) - places, of_class
        )
        # A class without rows is taken to have the weights of the other.
        of_other_class = (totals * of_class)[::-1]
    fp, tp = np.where(totals > 0, above, of_other_class)
    tn, fn = np.where(totals > 0, below, of_other_class)
    return Outcomes(tp, fp, fn, tn)


def _typical_share(shares: Floats, squares: Floats, buckets: Ints, of_class: Floats) -> Floats:
    """Return the share of its class that a typical row has, in so many of the first buckets.

    A few rows seldom include the heavy ones, so their class's typical share counts for them too.
    """
    amounts = np.take_along_axis(running_sums(shares), buckets, axis=-1)
    measured = np.take_along_axis(running_sums(squares), buckets, axis=-1) / amounts
    trust = trust_in_rows(amounts / measured)
    blend = measured**trust * of_class ** (1 - trust)
    return np.where(measured > 0, np.maximum(measured, blend), of_class)


def pooled_weight(counts: Outcomes, weights: Outcomes, outcomes: list[str]) -> Any:
    """Return the weight of a typical row among several outcomes. Each counts one unseen row too."""
    amounts = Outcomes(*(count + weight for count, weight in zip(counts, weights, strict=True)))
    total = amounts.total(outcomes)
    return sum(getattr(amounts, name) / total * getattr(weights, name) for name in outcomes)


# From counts to an interval


def rate_interval(rate: str, counts: Outcomes, weights: Outcomes, critical: float) -> Interval:
    """Return a rate's interval, given the weight of a typical row of each outcome."""
    if rate == "mcc":
        return _mcc_interval(counts, weights, critical)
    hits, misses = HITS_AND_MISSES[rate]
    lower, upper = share_interval(
        hits=counts.total(hits),
        misses=counts.total(misses),
        hit_weight=pooled_weight(counts, weights, hits),
        miss_weight=pooled_weight(counts, weights, misses),
        critical=critical,
    )
    if rate == "f1":
        return Interval(2 * lower / (1 + lower), 2 * upper / (1 + upper))
    return Interval(lower, upper)


def standard_error(rate: str, counts: Outcomes, weights: Outcomes) -> float:
    """Return the standard error of one rate of independent rows, by the delta method."""
    variance = 0.0
    for slope, count, weight in zip(counts.sensitivities(rate), counts, weights, strict=True):
        if count > 0:
            variance += slope**2 * weight / count
    return math.sqrt(variance)


def share_interval(
    hits: Any, misses: Any, hit_weight: Any, miss_weight: Any, critical: float
) -> Interval:
    """Return the interval for hits / (hits + misses), which is NaN if both are 0."""
    with np.errstate(invalid="ignore", divide="ignore"):
        hit_rows = np.divide(hits, hit_weight)
        miss_rows = np.divide(misses, miss_weight)
        least_hits = _least_ratio(hit_rows, miss_rows + 1, critical) * hit_weight
        least_misses = _least_ratio(miss_rows, hit_rows + 1, critical) * miss_weight
    has_rows = hit_rows + miss_rows > 0
    lower: Any = np.where(has_rows, least_hits / (least_hits + miss_weight), np.nan)
    upper: Any = np.where(has_rows, hit_weight / (hit_weight + least_misses), np.nan)
    return Interval(lower, upper)


def _least_ratio(top: Array, bottom: Array, critical: float) -> Floats:
    """Return a low quantile of the ratio of two gamma variables, which have these shapes.

    Clopper and Pearson's ends are such quantiles. NumPy lacks them, but Paulson (1942) gives them
    closely: the ratio's cube root r solves (top - r * bottom)**2 = critical**2 * its variance.
    """
    top_mean, top_error = _cube_root_of_gamma(top)
    bottom_mean, bottom_error = _cube_root_of_gamma(bottom)
    excess = top_mean**2 - (critical * top_error) ** 2
    spread = np.sqrt(excess * bottom_error**2 + (bottom_mean * top_error) ** 2)
    root = excess / (top_mean * bottom_mean + critical * spread)
    return np.where(top_mean > critical * top_error, root**3, 0.0)


def _cube_root_of_gamma(shape: Array) -> tuple[Floats, Floats]:
    """Return the mean and the standard deviation of that nearly normal variable."""
    root = np.cbrt(shape)
    return root * (1 - 1 / (9 * shape)), root / (3 * np.sqrt(shape))


def _mcc_interval(counts: Outcomes, weights: Outcomes, critical: float) -> Interval:
    """Move each count to each end of its own interval, and add the effects as independent noise.

    The method is that of Zou and Donner (2008).
    """
    value = counts.rate("mcc")
    down = up = 0.0
    for outcome, count, weight in zip(Outcomes._fields, counts, weights, strict=True):
        moves = [
            counts.with_count(outcome, rows * weight).rate("mcc") - value
            for rows in _count_interval(np.divide(count, weight), critical)
        ]
        down = np.hypot(down, np.fmin(np.fmin(*moves), 0))
        up = np.hypot(up, np.fmax(np.fmax(*moves), 0))
    return Interval(np.maximum(value - down, -1), np.minimum(value + up, 1))


def _count_interval(rows: Array, critical: float) -> tuple[Floats, Floats]:
    """Return the ends of the exact interval for a Poisson count, closely."""
    with np.errstate(invalid="ignore", divide="ignore"):
        mean, error = _cube_root_of_gamma(rows)
        lower = np.fmax(mean - critical * error, 0) ** 3
    mean, error = _cube_root_of_gamma(rows + 1)
    return lower, (mean + critical * error) ** 3
