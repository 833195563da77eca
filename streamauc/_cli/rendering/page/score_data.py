"""Writes what the page draws of one model's scores: their axis, histogram and calibration."""

import numpy as np

from streamauc import BinaryAccumulator, Buckets
from streamauc._arrays import Array
from streamauc._cli.rendering.json_report import JsonObject
from streamauc._cli.rendering.page.packing import FLOAT32, packed
from streamauc._scales import SCALES, Scale, best_scale, quantiles, shares

#: The histogram of scores has as many bars as the square root of the rows, within these limits.
_FEWEST_BARS = 10
_MOST_BARS = 40
#: A class's bulk reaches this many times the width of its densest half to each side of that half.
#: Of normal scores, that is over 3 standard deviations from their mean.
_BULK_REACH = 2
#: The histogram shows only the bulk, if that would take less than this share of the whole axis.
_NARROW_BULK = 1 / 3
_QUANTILES = 100


def axes_and_histogram(buckets: Buckets, rows: int, start: float) -> JsonObject:
    """Return the histogram with its range, and the axis of the thresholds.

    That axis has the histogram's range too, unless the `start` threshold lies out in a tail.
    """
    typical_scores = quantiles([buckets])
    scale_name = best_scale(typical_scores)
    scale = SCALES[scale_name]
    whole_range = _axis_range(scale.shown(typical_scores))
    bulk_range = _bulk_range(buckets, scale, whole_range)

    bars = int(np.clip(rows**0.5, _FEWEST_BARS, _MOST_BARS))
    edges = scale.edges(*bulk_range, bars)
    heights = [
        shares(buckets.lowest, buckets.negatives, edges),
        shares(buckets.lowest, buckets.positives, edges),
    ]
    threshold_range = bulk_range if bulk_range[0] <= start <= bulk_range[1] else whole_range
    return {
        "axis": {"scale": scale_name, "range": list(threshold_range)},
        "histogram": {"range": list(bulk_range), "shares": packed(heights, FLOAT32)},
    }


def _axis_range(sorted_scores: Array) -> tuple[float, float]:
    """Return the ends of an axis that shows these scores. It has some width even for one score."""
    if len(sorted_scores) == 0:
        return 0.0, 1.0
    left = float(sorted_scores[0])
    right = float(sorted_scores[-1])
    if left != right:
        return left, right
    margin = max(abs(left), 1) / 2
    return left - margin, right + margin


def _bulk_range(
    buckets: Buckets, scale: Scale, whole_range: tuple[float, float]
) -> tuple[float, float]:
    """Return the range of both classes' bulks if a long tail would squeeze them, else the whole."""
    start, end = scale.to_position(np.array(whole_range))
    positions = scale.to_position(buckets.lowest.astype(float).clip(*whole_range))
    bulk_ends = []
    for counts in (buckets.negatives, buckets.positives):
        if counts.any():
            low, high = _densest_half(positions, counts)
            if low == high:
                # Half of the class has one score, which no axis could spread.
                return whole_range
            reach = _BULK_REACH * (high - low)
            bulk_ends += [max(low - reach, start), min(high + reach, end)]
    if not max(bulk_ends) - min(bulk_ends) < _NARROW_BULK * (end - start):
        return whole_range
    left, right = scale.to_score(np.array([min(bulk_ends), max(bulk_ends)])).tolist()
    return left, right


def _densest_half(positions: Array, counts: Array) -> tuple[float, float]:
    """Return the ends of the shortest range that holds half of one class."""
    levels = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    evenly_spaced = positions[(counts / counts.sum()).cumsum().searchsorted(levels)]
    lows, highs = np.split(evenly_spaced, 2)
    shortest = np.argmin(highs - lows)
    return lows[shortest], highs[shortest]


def calibration(rows: BinaryAccumulator, buckets: Buckets) -> str | None:
    """Return the calibration curve, or None if the scores cannot be probabilities."""
    if buckets.lowest[0] < 0 or buckets.highest.max() > 1:
        return None
    curve = rows.calibration(strategy="quantile")
    return packed([curve.predicted, curve.observed, curve.counts], FLOAT32)
