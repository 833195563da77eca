"""Two measures of how well one threshold can separate the classes.

They are the Kolmogorov-Smirnov statistic (KS) and the equal error rate (EER). Each is read from a
single point of the ROC curve.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from streamauc._arrays import Floats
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
from streamauc._sketch.table import Table

#: A gap between two rates that is no greater than this may be only rounding.
_ROUNDING_GAP = 1e-12


class _RateGaps(NamedTuple):
    """TPR - FPR along a table."""

    at_edges: Floats
    #: The most and the least that it can be inside each bucket. Both are 0 if it has one score.
    most_inside: Floats
    least_inside: Floats


def ks(table: Table) -> BoundedValue:
    """Return the greatest |TPR - FPR|. The value is that at the edges of buckets, a lower bound."""
    if not _has_both_classes(table):
        return UNDEFINED
    worst = _rate_gaps(overlap.worst(table))
    width_by_bucket: BucketWidths
    if table.overlaps:
        best = _rate_gaps(overlap.best(table))
        width_by_bucket = partial(overlap.pairs_in_doubt, table)
    else:
        best = worst
        width_by_bucket = np.maximum(best.most_inside, -worst.least_inside)

    # The greatest gap may have either sign. TPR - FPR is at least that of `worst` and at most that
    # of `best`, so each sign's lower bound comes from one table, and its upper from the other.
    surely_reached = max(worst.at_edges.max(), -best.at_edges.min())
    upper = max(
        best.at_edges.max(),
        best.most_inside.max(),
        -worst.at_edges.min(),
        -worst.least_inside.min(),
    )
    margin = rounding_error(len(table), table.rounding)
    return widened(margin, surely_reached, surely_reached, upper, width_by_bucket)


def leads_anywhere(table: Table) -> bool:
    """Say whether some threshold may flag a greater share of positives than of negatives."""
    gaps = _rate_gaps(overlap.best(table))
    return bool(max(gaps.at_edges.max(), gaps.most_inside.max()) > _ROUNDING_GAP)


def _rate_gaps(table: Table) -> _RateGaps:
    """Work out TPR - FPR. It equals the share of negatives below, less that of positives below."""
    negatives_below, positives_below = running_sums(table.counts)
    neg = negatives_below / negatives_below[-1]
    pos = positives_below / positives_below[-1]
    return _RateGaps(
        at_edges=neg - pos,
        most_inside=(neg[1:] - pos[:-1]) * table.spread,
        least_inside=(neg[:-1] - pos[1:]) * table.spread,
    )


def equal_error_rate(table: Table) -> BoundedValue:
    """Return the FPR where it equals 1 - TPR, with straight lines between the curve's points."""
    if not _has_both_classes(table):
        return UNDEFINED
    if table.overlaps:
        # An error rate is lowest in the best table.
        least = equal_error_rate(overlap.best(table)).bounds.lower
        most = equal_error_rate(overlap.worst(table)).bounds.upper
        estimate = equal_error_rate(overlap.likely(table)).value
        return overlap.within(Bounds(least, most), estimate, table)

    # Work out both error rates at each edge. As the edges rise, FPR falls and FNR rises.
    fp = running_sums(table.neg[::-1])[::-1]
    fn = running_sums(table.pos)
    fpr = fp / fp[0]
    fnr = fn / fn[-1]

    # They cross within one bucket, whose edges are `low` and `high`.
    high = int((fnr >= fpr).argmax())
    low = high - 1
    gap_at_low = fpr[low] - fnr[low]
    gap_at_high = fnr[high] - fpr[high]
    value = (fnr[low] * gap_at_high + fnr[high] * gap_at_low) / (gap_at_low + gap_at_high)
    if table.spread[low]:
        lower = max(fpr[high], fnr[low])
        upper = min(fpr[low], fnr[high])
    else:
        lower = upper = value
    is_crossing_bucket = np.arange(len(table)) == low
    margin = rounding_error(len(table), table.rounding)
    return widened(margin, value, lower, upper, is_crossing_bucket)


def _has_both_classes(table: Table) -> bool:
    return bool(table.counts.any(axis=1).all())
