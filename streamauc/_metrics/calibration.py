"""How well scores between 0 and 1 serve as probabilities.

Each row is taken to lie at the middle of its bucket. Moving the rows to their buckets' ends shows
how far off each metric can be. The metrics are the expected calibration error (Naeini, Cooper and
Hauskrecht, 2015), the Brier score (Brier, 1950), log loss, and normalised entropy (He et al.,
2014).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from streamauc._arrays import Array, Floats
from streamauc._metrics import overlap
from streamauc._metrics.curves import SHARE_TOLERANCE
from streamauc._sketch.table import Table

#: scikit-learn keeps probabilities this far from 0 and 1, so that log loss is finite.
_EPSILON = float(np.finfo(np.float64).eps)
_METRIC_NAMES = ("ece", "brier", "log_loss", "predicted_over_observed", "normalized_entropy")


@dataclass(frozen=True, eq=False)
class Calibration:
    """A reliability curve, with a point for each bin that has rows, and metrics that sum it up.

    Attributes:
        predicted: Each bin's mean score.
        observed: Each bin's share of positives.
        counts: Each bin's number of rows, or their weight.
        ece: Expected calibration error: the mean, over the rows, of the gap in their bin.
        brier: The mean squared error of the scores.
        log_loss: The mean cross-entropy.
        predicted_over_observed: The sum of the scores over the number of positives. Above 1, the
            model predicts too many.
        max_errors: By name, how far each of those four and `normalized_entropy` can be from the
            exact one, rounding aside.
    """

    predicted: Floats
    observed: Floats
    counts: Array
    ece: float
    brier: float
    log_loss: float
    predicted_over_observed: float
    max_errors: dict[str, float] = field(repr=False)

    @property
    def normalized_entropy(self) -> float:
        """Log loss over that of always giving the share of positives; NaN without both classes."""
        positives = (self.counts * self.observed).sum()
        negatives = (self.counts * (1 - self.observed)).sum()
        return self.log_loss / _entropy(positives, negatives)


def calibration(table: Table, bins: int, by_quantile: bool) -> Calibration:
    """Measure calibration in bins of equal width, or with `by_quantile`, of equal weight.

    A bin includes its upper edge.
    """
    if len(table) == 0:
        return _undefined()
    edges = np.linspace(0, 1, bins + 1)[1:-1]
    if by_quantile:
        edges = quantiles(overlap.likely(table), edges)
    if table.overlaps:
        table = table.take(_middles(table).argsort(kind="stable"))

    predicted, observed, counts = _reliability_curve(table, edges)
    ece = float((counts / counts.sum() * np.abs(observed - predicted)).sum())

    # From here on, the counts are shares of all rows.
    neg, pos = table.counts / (table.neg + table.pos).sum()
    shares = neg + pos
    brier, brier_error = _loss_and_error(_brier, table, neg, pos)
    log_loss, log_loss_error = _loss_and_error(_log_loss, table, neg, pos)
    mean_score = float((shares * _middles(table)).sum())
    mean_score_error = float((shares * (table.hi - table.lo)).sum()) / 2
    positive_rate = float(pos.sum()) or math.nan

    # The ECE adds up |sum of (label - score)| over the bins. A row whose bucket crosses an edge may
    # be in the wrong bin, which changes two of those sums by up to its |label - score| each.
    crosses_an_edge = edges.searchsorted(table.lo) != edges.searchsorted(table.hi)
    most_residuals = neg * table.hi + pos * (1 - table.lo)
    ece_error = mean_score_error + 2 * float(most_residuals[crosses_an_edge].sum())

    max_errors = {
        "brier": brier_error,
        "log_loss": log_loss_error,
        "ece": ece_error,
        "predicted_over_observed": mean_score_error / positive_rate,
        "normalized_entropy": log_loss_error / _entropy(pos.sum(), neg.sum()),
    }
    return Calibration(
        predicted=predicted,
        observed=observed,
        counts=counts,
        ece=ece,
        brier=brier,
        log_loss=log_loss,
        predicted_over_observed=mean_score / positive_rate,
        max_errors=max_errors,
    )


def of_logits(table: Table) -> Table:
    """Return the same buckets, with their scores turned from logits into probabilities."""
    with np.errstate(under="ignore"):
        lo = np.exp(-np.logaddexp(0, -table.lo))
        hi = np.exp(-np.logaddexp(0, -table.hi))
    return replace(table, lo=lo, hi=hi)


def quantiles(table: Table, wanted: Floats) -> Floats:
    """For each wanted share of the rows, return the top of the bucket in which it is reached."""
    shares = (table.counts / (table.neg + table.pos).sum()).sum(axis=0)
    buckets = shares.cumsum().searchsorted(wanted - SHARE_TOLERANCE)
    return np.asarray(table.hi.take(buckets, mode="clip"))


def _undefined() -> Calibration:
    """Return the result for no rows."""
    empty = np.empty(0)
    return Calibration(
        predicted=empty,
        observed=empty,
        counts=empty,
        ece=math.nan,
        brier=math.nan,
        log_loss=math.nan,
        predicted_over_observed=math.nan,
        max_errors=dict.fromkeys(_METRIC_NAMES, math.nan),
    )


def _middles(table: Table) -> Floats:
    return table.lo + (table.hi - table.lo) / 2


def _reliability_curve(table: Table, edges: Floats) -> tuple[Floats, Floats, Array]:
    """Return the mean score, the share of positives and the weight of each bin that has rows."""
    middles = _middles(table)
    sizes = table.neg + table.pos
    _, first_buckets = np.unique(edges.searchsorted(middles), return_index=True)
    counts = np.add.reduceat(sizes, first_buckets)
    buckets_in_bin = np.diff(first_buckets, append=len(table))
    share_of_bin = sizes / counts.repeat(buckets_in_bin)
    predicted = np.add.reduceat(share_of_bin * middles, first_buckets)
    observed = np.add.reduceat(table.pos, first_buckets) / counts
    return predicted, observed, counts


def _loss_and_error(
    loss: Callable[[Floats, Floats, Floats, Floats], float], table: Table, neg: Floats, pos: Floats
) -> tuple[float, float]:
    """Return a loss with the rows at their buckets' middles, and how far off that can be."""
    middles = _middles(table)
    value = loss(neg, pos, middles, middles)
    worst = loss(neg, pos, table.hi, table.lo)
    best = loss(neg, pos, table.lo, table.hi)
    return value, max(worst - value, value - best)


def _brier(neg: Floats, pos: Floats, neg_scores: Floats, pos_scores: Floats) -> float:
    """Return the Brier score, where these shares of the rows have these scores."""
    return float((neg * neg_scores**2 + pos * (1 - pos_scores) ** 2).sum())


def _log_loss(neg: Floats, pos: Floats, neg_scores: Floats, pos_scores: Floats) -> float:
    """Return the log loss, where these shares of the rows have these scores."""
    of_true_class = np.clip([1 - neg_scores, pos_scores], _EPSILON, 1 - _EPSILON)
    return float(-(np.log(of_true_class) * [neg, pos]).sum())


def _entropy(positives: float, negatives: float) -> float:
    """Return the entropy of the labels. Callers divide by it, so it is NaN in place of 0."""
    if positives == 0 or negatives == 0:
        return math.nan
    rare = min(positives, negatives) / (positives + negatives)
    if rare == 0:
        return math.nan
    return float(-rare * math.log(rare) - (1 - rare) * math.log1p(-rare))
