"""The area under the ROC curve (AUC), the partial AUC and the Gini coefficient.

The AUC is the share of (positive, negative) pairs in which the positive has the higher score, with
a tie worth a half (Hanley and McNeil, 1982). A pair from two different buckets has a known order.
A pair within one bucket counts as a tie, which is exact if the bucket holds a single score. If the
bucket is spread, meaning that it holds several scores, those pairs might all be won or all be lost.
That gives the bounds.
"""

import math
from functools import partial

import numpy as np

from streamauc._arrays import Array
from streamauc._metrics import overlap
from streamauc._metrics.bounds import (
    UNDEFINED,
    BoundedValue,
    Bounds,
    BucketWidths,
    rounding_error,
    running_sums,
    widened,
)
from streamauc._sketch import kernel
from streamauc._sketch.kernel.interface import PairSums
from streamauc._sketch.table import Table


def auc(table: Table, max_fpr: float = 1.0) -> BoundedValue:
    """Return the AUC, or the partial AUC up to `max_fpr`. It is NaN without both classes."""
    if len(table) == 0:
        return UNDEFINED
    if table.overlaps:
        return overlap.bound_rising_metric(partial(auc, max_fpr=max_fpr), table)
    if max_fpr < 1:
        with np.errstate(invalid="ignore", divide="ignore"):  # A missing class gives 0 / 0.
            return _partial_auc(table, max_fpr)
    sums = kernel.pair_sums(table)
    return of_pairs(sums, partial(_pairs_in_doubt, table))


def of_pairs(
    sums: PairSums, width_by_bucket: BucketWidths = UNDEFINED.width_by_bucket
) -> BoundedValue:
    """Return the AUC from a table's counts of pairs: those won, those lost, and those tied."""
    # Counting in halves of a pair keeps everything whole: a win is worth 2, and a tie 1.
    earned = 2 * sums.won + sums.shared
    possible = 2 * (sums.won + sums.shared + sums.lost)

    # Without weights the counts are exact integers, and only the last division rounds.
    if type(sums.won) is int:
        if possible == 0:
            return UNDEFINED
        lower = _divide(earned - sums.in_doubt, possible, direction=-1)
        upper = _divide(earned + sums.in_doubt, possible, direction=+1)
        return BoundedValue(earned / possible, Bounds(lower, upper), width_by_bucket)

    # Otherwise they are floats, or arrays of floats for several tables.
    with np.errstate(invalid="ignore", divide="ignore"):  # A missing class gives 0 / 0.
        value = np.divide(earned, possible)
        half_width = np.divide(sums.in_doubt, possible)
    margin = rounding_error(sums.buckets, sums.rounding)
    return widened(margin, value, value - half_width, value + half_width, width_by_bucket)


def _divide(numerator: int, denominator: int, direction: int) -> float:
    """Divide, rounding down if `direction` is -1, and up if it is +1."""
    quotient = numerator / denominator
    top, bottom = quotient.as_integer_ratio()
    # This has the sign of the rounded quotient less the exact one.
    excess = top * denominator - numerator * bottom
    if excess * direction < 0:
        return math.nextafter(quotient, direction * math.inf)
    return quotient


def _pairs_in_doubt(table: Table) -> Array:
    """Return, for each bucket, the share of all pairs that lie within it in an unknown order."""
    negatives, positives = table.counts / table.counts.sum(axis=-1, keepdims=True)
    shares: Array = negatives * positives * table.spread
    return shares


def _partial_auc(table: Table, max_fpr: float) -> BoundedValue:
    """Return the area up to `max_fpr`, standardised so that chance is 1/2 (McClish, 1989)."""
    # Follow the curve from its origin. Each bucket, from the highest down, is one segment of it.
    negatives, positives = table.counts[..., ::-1]
    fp = running_sums(negatives)
    tp = running_sums(positives)
    all_negatives = fp[..., -1:]
    all_positives = tp[..., -1:]

    # Each segment's width is in units of max_fpr, and is cut off where the x axis reaches 1.
    with np.errstate(over="ignore"):
        full_width = negatives / all_negatives / max_fpr
        width = np.clip(1 - fp[..., :-1] / all_negatives / max_fpr, 0, full_width)
    covered = np.divide(width, full_width, out=np.zeros_like(width), where=width > 0)

    # Measure the gap between the curve and the top, so that a perfect ranking gives exactly 1.
    gap_before = 1 - tp[..., :-1] / all_positives
    gap_after = 1 - tp[..., 1:] / all_positives
    mean_gap = gap_before - (gap_before - gap_after) * covered / 2
    # In a spread bucket, at worst all the negatives come first, and at best all the positives.
    spread = table.spread[::-1]
    worst_gap = np.where(spread, gap_before, mean_gap)
    best_gap = np.where(spread, gap_after, mean_gap)

    def area(gap: Array) -> Array:
        # Chance leaves a gap of 1 - max_fpr / 2 on average, which this turns into 1/2.
        standardised: Array = 1 - (width * gap).sum(axis=-1) / (2 - max_fpr)
        return standardised

    width_by_bucket = (width * (worst_gap - best_gap))[..., ::-1]
    margin = rounding_error(len(table), table.rounding)
    return widened(margin, area(mean_gap), area(worst_gap), area(best_gap), width_by_bucket)


def gini(table: Table) -> BoundedValue:
    """Return the Gini coefficient, which is 2 * AUC - 1."""
    area = auc(table)
    lower = 2 * area.bounds.lower - 1
    upper = 2 * area.bounds.upper - 1
    # The subtraction rounds only below -0.5. There, each bound moves outwards by one float.
    if lower < -0.5:
        lower = math.nextafter(lower, -1)
    if upper < -0.5:
        upper = math.nextafter(upper, 1)
    return BoundedValue(2 * area.value - 1, Bounds(lower, upper), area.width_by_bucket)
