"""How well scores between 0 and 1 serve as probabilities."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from streamauc._arrays import Array, Floats
from streamauc._metrics import overlap
from streamauc._sketch.table import Table

# scikit-learn keeps probabilities this far from 0 and 1, so that log loss is finite.
_EPSILON = float(np.finfo(np.float64).eps)
_FIGURES = ("ece", "brier", "log_loss", "predicted_over_observed", "normalized_entropy")


@dataclass(frozen=True, eq=False)
class Calibration:
    """A reliability curve, with a point for each bin that has rows, and figures that sum it up.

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
        return self.log_loss / _entropy(
            (self.counts * self.observed).sum(), (self.counts * (1 - self.observed)).sum()
        )


def _entropy(*amounts: float) -> float:
    if not all(amounts):
        return math.nan
    rare = min(amounts) / sum(amounts)
    return float(-rare * math.log(rare) - (1 - rare) * math.log1p(-rare)) if rare else math.nan


def of_logits(table: Table) -> Table:
    """The same buckets, with probabilities for their scores."""
    with np.errstate(under="ignore"):
        lo, hi = (np.exp(-np.logaddexp(0, -ends)) for ends in (table.lo, table.hi))
    return replace(table, lo=lo, hi=hi)


def _middles(table: Table) -> Floats:
    return table.lo + (table.hi - table.lo) / 2


def quantiles(table: Table, wanted: Floats) -> Floats:
    shares = (table.counts / (table.neg + table.pos).sum()).sum(axis=0)
    # Less than one row's share, but enough that rounding cannot move an edge past its row.
    return np.asarray(table.hi.take(shares.cumsum().searchsorted(wanted - 1e-13), mode="clip"))


def calibration(table: Table, bins: int, by_quantile: bool) -> Calibration:
    """Take each row to lie at the middle of its bucket. A bin includes its upper edge."""
    if len(table) == 0:
        empty, nan = np.empty(0), math.nan
        return Calibration(empty, empty, empty, nan, nan, nan, nan, dict.fromkeys(_FIGURES, nan))
    edges = np.linspace(0, 1, bins + 1)[1:-1]
    if by_quantile:
        edges = quantiles(overlap.likely(table), edges)
    if table.overlaps:
        table = table.take(_middles(table).argsort(kind="stable"))
    lo, hi, mass = table.lo, table.hi, table.neg + table.pos
    neg, pos = table.counts / mass.sum()
    shares, middle = neg + pos, _middles(table)
    homes = edges.searchsorted(middle)
    starts = np.unique(homes, return_index=True)[1]
    counts, positives = np.add.reduceat(mass, starts), np.add.reduceat(table.pos, starts)
    own = mass / counts.repeat(np.diff(starts, append=len(mass)))
    predicted, observed = np.add.reduceat(own * middle, starts), positives / counts

    def brier(of_neg: Floats, of_pos: Floats) -> float:
        return float((neg * of_neg**2 + pos * (1 - of_pos) ** 2).sum())

    def log_loss(of_neg: Floats, of_pos: Floats) -> float:
        right = np.clip([1 - of_neg, of_pos], _EPSILON, 1 - _EPSILON)
        return float(-(np.log(right) * [neg, pos]).sum())

    losses, errors = {}, {}
    for name, loss in (("brier", brier), ("log_loss", log_loss)):
        losses[name] = value = loss(middle, middle)
        errors[name] = max(loss(hi, lo) - value, value - loss(lo, hi))
    shift = float((shares * (hi - lo)).sum()) / 2
    # A row put in the wrong bin takes its residual out of one sum and into another.
    astray = edges.searchsorted(lo) != edges.searchsorted(hi)
    errors["ece"] = shift + 2 * float((neg * hi + pos * (1 - lo))[astray].sum())
    rate = float(pos.sum()) or math.nan
    errors["predicted_over_observed"] = shift / rate
    errors["normalized_entropy"] = errors["log_loss"] / _entropy(pos.sum(), neg.sum())
    return Calibration(
        predicted,
        observed,
        counts,
        ece=float((counts / counts.sum() * np.abs(observed - predicted)).sum()),
        predicted_over_observed=float((shares * middle).sum()) / rate,
        max_errors=errors,
        **losses,
    )
