"""Writes the JSON of each model or class, which `stops.js` and `curves.js` read.

A *series* is one model or one class, and has a *stop* for each threshold at which the page knows
its counts.
"""

from typing import Any, NamedTuple

import numpy as np

from streamauc import BinaryAccumulator, Buckets
from streamauc._arrays import Array
from streamauc._cli.rendering.json_report import JsonObject
from streamauc._cli.rendering.page import gap_data, noise_data, score_data
from streamauc._cli.rendering.page.packing import FLOAT32, FLOAT64, packed, packed_bytes
from streamauc._cli.rendering.page.stop_choice import stop_thresholds
from streamauc._cli.results.report import BinaryDetails, ModelReport, Report

#: About how many bytes a series takes for its name, its histogram and its calibration.
_SERIES_BYTES = 1500
_FEWEST_STOPS = 20
#: Of a series' bytes, the most that its bands, its sure thresholds and its gaps may each take.
_BAND_SHARE = 0.15
_SURE_SHARE = 0.03
_GAP_SHARE = 0.25
#: Bands and sure thresholds take time for each bucket, so the later classes have none.
_MOST_SEARCHED_CLASSES = 50
_MOST_SEARCHED_BUCKETS = 1_500_000
#: Whole numbers up to this lose nothing in single precision.
_EXACT_IN_FLOAT32 = 2**24


class _SeriesSource(NamedTuple):
    """One model or one class."""

    name: Any
    auc: float
    details: BinaryDetails
    rows: BinaryAccumulator
    #: The same rows, in the accumulator that gives their intervals.
    sampled_rows: BinaryAccumulator
    #: It is None for a class.
    model: ModelReport | None = None


def all_series(report: Report, byte_limit: int) -> list[JsonObject]:
    """Return each model, or each class from the weakest on, in about `byte_limit` bytes in all."""
    sources = [source for source in _sources(report) if source.rows.n]
    if not sources:
        return []
    room = max(byte_limit // len(sources) - _SERIES_BYTES, 0)
    series: list[JsonObject] = []
    earlier_buckets = 0
    for source in sources:
        buckets = source.rows.buckets()
        is_early = len(series) < _MOST_SEARCHED_CLASSES and earlier_buckets < _MOST_SEARCHED_BUCKETS
        is_searched = source.model is not None or is_early
        series.append(_series(source, buckets, room, is_searched, len(sources)))
        earlier_buckets += len(buckets.lowest)
    return series


def _sources(report: Report) -> list[_SeriesSource]:
    """List the models of two classes, or each model's classes from the weakest on."""
    sources = []
    for model in report.models:
        if model.binary is not None:
            sampled = model.sampled_rows
            source = _SeriesSource(model.name, model.auc, model.binary, model.rows, sampled, model)
            sources.append(source)
        if model.by_class is not None:
            for segment in sorted(model.by_class.segments, key=lambda each: each.weakest_first):
                assert segment.binary is not None
                rows = model.rows[segment.key]
                sources.append(_SeriesSource(segment.key, segment.auc, segment.binary, rows, rows))
    return sources


def _series(
    source: _SeriesSource, buckets: Buckets, room: int, is_searched: bool, series_count: int
) -> JsonObject:
    """Return one series. Its stops get as many of the bytes in `room` as its other parts leave."""
    reported = _reported_thresholds(source.details)
    if not reported:
        reported = [buckets.lowest[len(buckets.lowest) // 2].item()]
    wanted = [*reported, *source.rows.thresholds]

    bands: dict[str, str] = {}
    sure: dict[str, str] = {}
    gaps: JsonObject | None = None
    if is_searched:
        bands = noise_data.bands(source.sampled_rows, room * _BAND_SHARE)
        ladders = noise_data.sure_thresholds(source.sampled_rows, room * _SURE_SHARE)
        for rate, ladder in ladders.items():
            sure[rate] = packed(ladder)
            wanted += ladder.thresholds.tolist()
    if source.model is not None:
        gap_bytes = room * _GAP_SHARE
        thresholds = gap_data.thresholds_for(
            source.model, buckets, reported, gap_bytes, series_count
        )
        gaps = gap_data.gaps_at(source.model, thresholds)
        wanted += thresholds.tolist()

    room -= sum(map(len, [*bands.values(), *sure.values(), gaps["values"] if gaps else ""]))
    most_stops = int(room / _stop_bytes(buckets)) - 2 * len(wanted)
    thresholds = stop_thresholds(buckets, wanted, max(most_stops, _FEWEST_STOPS))
    return {
        "name": str(source.name),
        "auc": source.auc,
        "start": reported[0],
        **score_data.axes_and_histogram(buckets, source.rows.n, reported[0]),
        "calibration": score_data.calibration(source.rows, buckets),
        "stops": _stops(source, buckets, thresholds),
        # This says whether every distinct score has a stop.
        "complete": source.rows.exact and len(thresholds) == len(buckets.lowest),
        "bands": bands,
        "sure": sure,
        "gaps": gaps,
    }


def _reported_thresholds(details: BinaryDetails) -> list[float]:
    """Return the thresholds in the report's table. The page starts at the first."""
    reported = (details.asked_for, *details.thresholds, details.best_f1)
    return list(dict.fromkeys(counts.threshold for counts in reported if counts is not None))


def _floors(buckets: Buckets) -> Array:
    """Return the highest score before each bucket, NaN for the first, then the highest of all."""
    return np.append(np.nan, np.maximum.accumulate(buckets.highest))


def _overlap(buckets: Buckets) -> bool:
    """Whether any bucket starts inside an earlier one, as only adaptive buckets can."""
    return bool((_floors(buckets)[1:-1] >= buckets.lowest[1:]).any())


def _count_dtype(buckets: Buckets) -> str:
    """Return the narrowest type that holds the counts at any threshold exactly."""
    counts = np.concatenate([buckets.negatives, buckets.positives])
    are_whole = not (counts % 1).any() and not _overlap(buckets)
    return FLOAT32 if are_whole and counts.sum() <= _EXACT_IN_FLOAT32 else FLOAT64


def _stop_bytes(buckets: Buckets) -> float:
    """Return the room that one stop takes in the columns of `_stops`."""
    scores = packed_bytes(2, FLOAT64)
    counts = packed_bytes(3 if _overlap(buckets) else 2, _count_dtype(buckets))
    return scores + counts + packed_bytes(2 * len(noise_data.RATES), FLOAT32)


def _stops(source: _SeriesSource, buckets: Buckets, thresholds: Array) -> JsonObject:
    """Return the columns of the counts at these thresholds, and at one more above all scores.

    A stop's counts are exact for any threshold from its own down to just above its `floor`, the
    highest score below it. Where adaptive buckets overlap, they may be `slack` rows off.
    """
    floors = _floors(buckets)
    stop_floors = np.append(floors[buckets.lowest.searchsorted(thresholds)], floors[-1])
    confusion = source.rows.confusion(thresholds)
    dtype = _count_dtype(buckets)
    columns = {
        "threshold": packed(np.append(thresholds, np.nan)),
        "floor": packed(stop_floors),
        "narrowCounts": dtype == FLOAT32,
        "tp": packed(np.append(confusion.tp, 0), dtype),
        "fp": packed(np.append(confusion.fp, 0), dtype),
        "intervals": noise_data.intervals(source.sampled_rows, thresholds, source.details),
    }
    if _overlap(buckets):
        fewest, most = source.rows.confusion_bounds(thresholds)
        columns["slack"] = packed(np.append(most.tp + most.fp - fewest.tp - fewest.fp, 0), dtype)
    return columns
