"""Average precision: the mean, over the positives, of the precision at each one's score.

This is scikit-learn's definition, with no interpolation. Each bucket adds the mean precision of its
positives, weighted by their share of all positives. In a spread bucket, which has several scores,
that mean depends on the order of the rows. That gives the bounds.
"""

from typing import NamedTuple

import numpy as np

from streamauc._arrays import Array, Floats
from streamauc._metrics import overlap
from streamauc._metrics.bounds import (
    UNDEFINED,
    BoundedValue,
    Bounds,
    rounding_error,
    running_sums,
    widened,
    write_running_sums,
)
from streamauc._sketch.table import Table


class _MeanPrecisions(NamedTuple):
    """The mean precision of each bucket's positives, by the order of the bucket's rows."""

    likely: Floats
    worst: Floats
    best: Floats


def average_precision(table: Table) -> BoundedValue:
    """Return the average precision. It is NaN without positives."""
    if len(table) == 0:
        return UNDEFINED
    if table.overlaps:
        return _of_overlapping(table)
    if not table.spread.any():
        return _of_ties(table)
    # These are the negatives and the positives above each bucket, from the highest bucket down.
    fp, tp = running_sums(table.counts[..., ::-1])[..., :-1]
    return _from_counts_above(table, fp, tp)


def _of_ties(table: Table) -> BoundedValue:
    """Return the metric of a table, or of each in a stack, whose buckets each have one score."""
    negatives, positives = table.counts[..., ::-1]
    tp, flagged = np.empty((2, *positives.shape[:-1], len(table) + 1))
    write_running_sums(positives, tp)
    write_running_sums(negatives, flagged)
    flagged += tp
    if table.stacked:
        flagged[flagged == 0] = 1  # The padding has no rows, and so adds nothing.

    # The results take the memory of those two.
    terms = np.divide(tp[..., 1:], flagged[..., 1:], out=tp[..., 1:])
    shares = _shares(positives, out=flagged[..., 1:])
    terms *= shares
    value = terms.sum(axis=-1) / shares.sum(axis=-1)
    margin = rounding_error(len(table), table.rounding)
    return widened(margin, value, value, value, np.zeros(len(table)))


def _shares(positives: Array, out: Floats) -> Floats:
    """Return each bucket's share of the positives, which is NaN if there are none."""
    with np.errstate(invalid="ignore", divide="ignore"):  # Old NumPy reports 0 / 0 as either.
        shares: Floats = np.divide(positives, positives.sum(axis=-1, keepdims=True), out=out)
    return shares


def _of_overlapping(table: Table) -> BoundedValue:
    """Bound the metric where buckets overlap.

    Ties among positives raise it, so no one table is the worst or the best. Instead each bucket is
    given its own worst and best case of what lies above it.
    """
    surely, maybe = overlap.counts_above(table)
    fewest_fp, fewest_tp = surely[:, ::-1]
    most_fp, most_tp = maybe[:, ::-1]
    lower = _from_counts_above(table, most_fp, fewest_tp).bounds.lower
    upper = _from_counts_above(table, fewest_fp, most_tp).bounds.upper
    estimate = average_precision(overlap.likely(table)).value
    return overlap.within(Bounds(lower, upper), estimate, table)


def _from_counts_above(table: Table, fp_above: Array, tp_above: Array) -> BoundedValue:
    """Return the metric, given the counts above each bucket, from the highest bucket down."""
    negatives, positives = table.counts[..., ::-1]
    shares = _shares(positives, out=np.empty(len(table)))
    total_share = shares.sum()
    margin = rounding_error(len(table), table.rounding)

    # Only the buckets with positives add anything.
    has_positives = positives > 0
    pos = positives[has_positives].astype(np.float64)
    neg = negatives[has_positives].astype(np.float64)
    tp = tp_above[has_positives].astype(np.float64)
    fp = fp_above[has_positives].astype(np.float64)

    def weighted(precisions: Floats) -> Floats:
        terms: Floats = shares.copy()
        terms[has_positives] *= precisions
        return terms

    if_tied = (tp + pos) / (tp + pos + fp + neg)
    spread = table.spread[::-1][has_positives]
    if_spread = _in_unknown_order(pos, neg, tp, fp, table.weighted)
    likely = weighted(np.where(spread, if_spread.likely, if_tied))
    worst = weighted(np.where(spread, if_spread.worst, if_tied))
    best = weighted(np.where(spread, if_spread.best, if_tied))
    value = likely.sum() / total_share
    lower = worst.sum() / total_share
    upper = best.sum() / total_share
    return widened(margin, value, lower, upper, (best - worst)[::-1])


def _in_unknown_order(
    pos: Floats, neg: Floats, tp: Floats, fp: Floats, has_weights: bool
) -> _MeanPrecisions:
    """Bound the buckets' mean precisions. Each has `pos` and `neg`, with `tp` and `fp` above it."""
    # At best the positives tie with each other, above the negatives.
    best = (tp + pos) / (tp + pos + fp)

    # At worst they come one by one below the negatives. An integral limits that sum from below.
    all_fp = fp + neg
    if has_weights:
        worst = _mean_precision(tp, all_fp, pos)
        middle_tp = tp + pos / 2
    else:
        # Rows are whole, so the k-th positive has tp + k. The first is taken exactly. Precision is
        # concave in k, so each other's is at least the mean from k - 1/2 to k + 1/2.
        of_first = (tp + 1) / (tp + all_fp + 1)
        of_others = _mean_precision(tp + 1.5, all_fp, pos - 1)
        worst = (of_first + (pos - 1) * of_others) / pos
        middle_tp = tp + (pos + 1) / 2

    # The estimate is the precision of a positive in the middle of the bucket.
    with np.errstate(invalid="ignore"):  # Half of the smallest weight is 0.
        at_middle = middle_tp / (middle_tp + fp + neg / 2)
        likely = np.fmin(np.fmax(at_middle, worst), best)
    return _MeanPrecisions(likely, worst, best)


def _mean_precision(tp: Floats, fp: Floats, gain: Floats) -> Floats:
    """Return the mean of x / (x + fp), as x runs from `tp` to `tp + gain`.

    By integration, that is 1 - fp / gain * log(1 + gain / (tp + fp)).
    """
    flagged = np.where(fp > 0, tp + fp, 1.0)
    with np.errstate(over="ignore"):
        # Past these limits log1p(x) / x is 1 or 0, to well within rounding.
        growth = np.clip(gain / flagged, 1e-100, 1e100)
    mean: Floats = 1 - fp / flagged * (np.log1p(growth) / growth)
    return mean
