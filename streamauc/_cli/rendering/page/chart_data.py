"""Writes the JSON from which the page's scripts draw their charts. Long arrays go as base64.

A *series* is one model or one class, and has a *stop* for each threshold at which the page knows
its counts. `stops.js` and `curves.js` read `all_series`, `history.js` reads `history`, and
`matrix.js` reads `heat_map`.
"""

import base64
import math
from typing import Any, NamedTuple

import numpy as np

from streamauc import BinaryAccumulator, Buckets, ConfusionMatrix
from streamauc._arrays import Array
from streamauc._cli.rendering.json_report import JsonObject
from streamauc._cli.rendering.text_table import shown_names, title_of
from streamauc._cli.results.report import ModelReport, Report, RowResults, Segment
from streamauc._scales import SCALES, best_scale, quantiles, shares

_FLOAT32 = "<f4"
_FLOAT64 = "<f8"
#: About how many bytes a series takes besides its stops.
_SERIES_BYTES = 1500
#: Each number of a stop is a float64, whose 8 bytes take nearly 11 in base64.
_NUMBER_BYTES = 11
_FEWEST_STOPS = 20
#: The histogram of scores has as many bars as the square root of the rows, within these limits.
_FEWEST_BARS = 10
_MOST_BARS = 40
#: The keys of a summary that are not metrics, and so are not drawn over time.
_COUNTS = ("n", "positives", "negatives", "groups", "groups_left_out")
_MARK_LETTERS = {"lower": "l", "higher": "h", None: "-"}


class _SeriesSource(NamedTuple):
    """One model or one class."""

    name: Any
    rows: BinaryAccumulator
    results: RowResults


def _packed(values: Any, dtype: str = _FLOAT64) -> str:
    """Return numbers as base64, which `unpack` in `values.js` reads."""
    return base64.b64encode(np.asarray(values, dtype).tobytes()).decode()


# Models and classes, by threshold


def all_series(report: Report, byte_limit: int) -> list[JsonObject]:
    """Return each model, or each class from the weakest on, in about `byte_limit` bytes in all."""
    sources = []
    for model in report.models:
        if model.binary is not None:
            sources.append(_SeriesSource(model.name, model.rows, model))
        if model.by_class is not None:
            for segment in sorted(model.by_class.segments, key=lambda each: each.weakest_first):
                sources.append(_SeriesSource(segment.key, model.rows[segment.key], segment))
    sources = [source for source in sources if source.rows.n]
    return [_series(source, byte_limit // len(sources) - _SERIES_BYTES) for source in sources]


def _series(source: _SeriesSource, byte_limit: int) -> JsonObject:
    """Return one series, with as many stops as fit in `byte_limit`."""
    rows = source.rows
    buckets = rows.buckets()
    reported = _reported_thresholds(source.results)
    middle_score = buckets.lowest[len(buckets.lowest) // 2].item()

    typical_scores = quantiles([buckets])
    scale = best_scale(typical_scores)
    left, right = _axis_range(SCALES[scale].shown(typical_scores))
    bars = int(np.clip(rows.n**0.5, _FEWEST_BARS, _MOST_BARS))
    edges = SCALES[scale].edges(left, right, bars)
    histogram = [
        shares(buckets.lowest, buckets.negatives, edges),
        shares(buckets.lowest, buckets.positives, edges),
    ]

    thresholds = _stop_thresholds(buckets, [*reported, *rows.thresholds], byte_limit)
    return {
        "name": str(source.name),
        "auc": source.results.auc,
        "start": reported[0] if reported else middle_score,
        "axis": {"scale": scale, "range": [float(left), float(right)]},
        "shares": _packed(histogram, _FLOAT32),
        "calibration": _calibration(rows, buckets),
        "stops": _stops(rows, buckets, thresholds),
        # This says whether every distinct score has a stop.
        "complete": rows.exact and len(thresholds) == len(buckets.lowest),
    }


def _reported_thresholds(results: RowResults) -> list[float]:
    """Return the thresholds in the report's table: each `--threshold`, and that of the best F1."""
    assert results.binary is not None
    thresholds = [confusion.threshold for confusion in results.binary.thresholds]
    if results.binary.best_f1 is not None:
        thresholds.append(results.binary.best_f1.threshold)
    return thresholds


def _axis_range(sorted_scores: Array) -> tuple[float, float]:
    """Return the ends of an axis that shows these scores. It has some width even for one score."""
    if len(sorted_scores) == 0:
        return 0.0, 1.0
    left = sorted_scores[0]
    right = sorted_scores[-1]
    if left != right:
        return left, right
    margin = max(abs(left), 1) / 2
    return left - margin, right + margin


def _calibration(rows: BinaryAccumulator, buckets: Buckets) -> str | None:
    """Return the calibration curve, or None if the scores cannot be probabilities."""
    if buckets.lowest[0] < 0 or buckets.highest.max() > 1:
        return None
    curve = rows.calibration(strategy="quantile")
    return _packed([curve.predicted, curve.observed, curve.counts], _FLOAT32)


def _floors(buckets: Buckets) -> Array:
    """Return the highest score before each bucket, NaN for the first, then the highest of all."""
    return np.append(np.nan, np.maximum.accumulate(buckets.highest))


def _overlap(buckets: Buckets) -> bool:
    """Whether any bucket starts inside an earlier one, as only adaptive buckets can."""
    return bool((_floors(buckets)[1:-1] >= buckets.lowest[1:]).any())


def _stop_thresholds(buckets: Buckets, wanted: list[float], byte_limit: int) -> Array:
    """Return each bucket's lowest score. If those do not fit, pick some, with the `wanted` ones."""
    lowest = buckets.lowest
    numbers_per_stop = 5 if _overlap(buckets) else 4  # the columns of `_stops`
    most = max(byte_limit // (_NUMBER_BYTES * numbers_per_stop), _FEWEST_STOPS)
    if len(lowest) <= most:
        return np.unique(lowest)

    # Three quarters of the stops are spread over the rows. People type round numbers, so the rest
    # go to the buckets on both sides of those: an eighth as many numbers, at two stops each.
    spread = _evenly_spread(buckets, most * 3 // 4)
    round_numbers = _round_numbers(lowest[spread], most)
    above = lowest.searchsorted([0, 0.5, *wanted, *round_numbers])
    indices = np.concatenate([[0], spread, above - 1, above]).clip(0, len(lowest) - 1)
    return np.unique(lowest[indices])


def _evenly_spread(buckets: Buckets, count: int) -> Array:
    """Return the indices of buckets at even steps through the rows. Both classes weigh the same."""
    classes = (buckets.negatives, buckets.positives)
    class_shares = [counts / counts.sum() for counts in classes if counts.any()]
    cumulative = np.mean(class_shares, axis=0).cumsum()
    return np.asarray(cumulative.searchsorted((np.arange(count) + 0.5) / count))


def _round_numbers(scores: Array, most_stops: int) -> Array:
    """Return round numbers near these scores, no more than an eighth as many as the stops."""
    if most_stops > 20_000:
        digits = 3
    elif most_stops > 2000:
        digits = 2
    else:
        digits = 1
    rounded = np.unique([float(f"{score:.{digits}g}") for score in scores.tolist()])
    stride = len(rounded) * 8 // most_stops + 1
    return rounded[::stride]


def _stops(rows: BinaryAccumulator, buckets: Buckets, thresholds: Array) -> dict[str, str]:
    """Return the columns of the counts at these thresholds, and at one more above all scores.

    A stop's counts are exact for any threshold from its own down to just above its `floor`, the
    highest score below it. Where adaptive buckets overlap, they may be `slack` rows off.
    """
    floors = _floors(buckets)
    confusion = rows.confusion(thresholds)
    columns = {
        "threshold": np.append(thresholds, np.nan),
        "floor": np.append(floors[buckets.lowest.searchsorted(thresholds)], floors[-1]),
        "tp": np.append(confusion.tp, 0),
        "fp": np.append(confusion.fp, 0),
    }
    if _overlap(buckets):
        fewest, most = rows.confusion_bounds(thresholds)
        columns["slack"] = np.append(most.tp + most.fp - fewest.tp - fewest.fp, 0)
    return {name: _packed(column) for name, column in columns.items()}


# The other charts


def heat_map(matrix: ConfusionMatrix) -> JsonObject:
    """Return a confusion matrix that is too large for a table."""
    return {"classes": [str(label) for label in matrix.classes], "counts": _packed(matrix.matrix())}


def history(report: Report) -> JsonObject | None:
    """Return each model's first metric in each period, or None if there is nothing to draw."""
    breakdowns = report.breakdowns("time")
    if not breakdowns:
        return None
    periods = breakdowns[0].segments
    metrics = [name for name in shown_names(periods[0].summary) if name not in _COUNTS]
    if not metrics:
        return None
    starts = np.array([period.key.removesuffix("Z") for period in periods], "M8[ms]")
    return {
        "metric": title_of(metrics[0]),
        "starts": _packed(starts.astype(np.int64)),
        "daily": breakdowns[0].is_daily,
        "rows": _packed([period.n for period in periods]),
        "few": "".join("1" if period.is_unreliable else "0" for period in periods),
        "provisional": any(period.is_provisional for period in periods),
        "models": [
            _model_history(model, breakdown.segments, metrics[0])
            for model, breakdown in zip(report.models, breakdowns, strict=True)
        ],
    }


def _model_history(model: ModelReport, periods: tuple[Segment, ...], metric: str) -> JsonObject:
    """Return one model's metric in each period, with the intervals and the verdicts."""
    intervals = [period.interval for period in periods]
    lower = [math.nan if interval is None else interval.lower for interval in intervals]
    upper = [math.nan if interval is None else interval.upper for interval in intervals]
    return {
        "name": str(model.name),
        "overall": model.summary.get(metric),
        "values": _packed([period.summary[metric] for period in periods], _FLOAT32),
        "lower": _packed(lower, _FLOAT32),
        "upper": _packed(upper, _FLOAT32),
        "marks": "".join(_MARK_LETTERS[period.stands_out] for period in periods),
    }
