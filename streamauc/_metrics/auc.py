"""The area under the ROC curve, whole and partial."""

import math
from collections.abc import Callable

import numpy as np

from streamauc._arrays import Array
from streamauc._metrics import overlap
from streamauc._metrics.bounds import UNDEFINED, Bounded, Bounds, padded, running, slack
from streamauc._sketch import kernel
from streamauc._sketch.kernel.interface import PairSums
from streamauc._sketch.table import Table


def auc(table: Table, max_fpr: float = 1.0) -> Bounded:
    if len(table) == 0:
        return UNDEFINED
    if table.overlaps:
        return overlap.of_rising(lambda placed: auc(placed, max_fpr), table)
    if max_fpr < 1:
        with np.errstate(invalid="ignore", divide="ignore"):  # a missing class gives 0 / 0
            return _partial(table, max_fpr)
    return of_pairs(kernel.pair_sums(table), lambda: _doubts(table))


def gini(table: Table) -> Bounded:
    value, (lower, upper), doubts = auc(table)
    ends = np.array([2 * lower - 1, 2 * upper - 1])
    np.nextafter(ends, [-1, 1], out=ends, where=ends < -0.5)  # only there does that round
    return Bounded(2 * value - 1, Bounds(*ends.tolist()), doubts)


def of_pairs(sums: PairSums, doubts: Array | Callable[[], Array] = UNDEFINED.doubts) -> Bounded:
    """The share of (positive, negative) pairs in the right order, with a tie worth a half.

    Only the pairs within a spread bucket are in doubt; the estimate takes half of them.
    """
    won, shared, lost, in_doubt, buckets, rounding = sums
    halves, whole = 2 * won + shared, 2 * (won + shared + lost)
    if type(won) is not int:
        with np.errstate(invalid="ignore", divide="ignore"):  # a missing class gives 0 / 0
            value, reach = np.divide(halves, whole), np.divide(in_doubt, whole)
        return padded(slack(buckets, rounding), value, value - reach, value + reach, doubts)
    if whole == 0:
        return UNDEFINED
    bounds = Bounds(_divide(halves - in_doubt, whole, -1), _divide(halves + in_doubt, whole, +1))
    return Bounded(halves / whole, bounds, doubts)


def _doubts(table: Table) -> Array:
    neg, pos = table.counts / table.counts.sum(axis=-1, keepdims=True)
    doubts: Array = neg * pos * table.spread
    return doubts


def _divide(numerator: int, denominator: int, direction: int) -> float:
    """Divide, rounding down (-1) or up (+1)."""
    quotient = numerator / denominator
    top, bottom = quotient.as_integer_ratio()
    if (top * denominator - numerator * bottom) * direction < 0:
        return math.nextafter(quotient, direction * math.inf)
    return quotient


def _partial(table: Table, max_fpr: float) -> Bounded:
    """The area up to `max_fpr`, standardised so that chance is 1/2 (McClish, 1989)."""
    # Follow the curve from its origin, with the x axis in units of max_fpr.
    neg, pos = table.counts[..., ::-1]
    fp, tp = running(neg), running(pos)
    negatives, positives = fp[..., -1:], tp[..., -1:]
    with np.errstate(over="ignore"):
        full_width = neg / negatives / max_fpr
        width = np.clip(1 - fp[..., :-1] / negatives / max_fpr, 0, full_width)
    covered = np.divide(width, full_width, out=np.zeros_like(width), where=width > 0)
    # Measuring the area above the curve, from the top, makes a perfect ranking exactly 1.
    before, after = 1 - tp[..., :-1] / positives, 1 - tp[..., 1:] / positives
    straight = before - (before - after) * covered / 2
    # In a spread bucket, at worst all the negatives come first, and at best all the positives.
    spread = table.spread[::-1]
    worst, best = np.where(spread, before, straight), np.where(spread, after, straight)
    value, lower, upper = (
        1 - (width * gap).sum(axis=-1) / (2 - max_fpr) for gap in (straight, worst, best)
    )
    doubts = (width * (worst - best))[..., ::-1]
    return padded(slack(len(table), table.rounding), value, lower, upper, doubts)
