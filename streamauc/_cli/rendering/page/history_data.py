"""Writes the JSON of the charts over time, which `history.js` reads."""

import json
import math
from collections.abc import Sequence
from datetime import timedelta

import numpy as np

from streamauc._cli.rendering.json_report import JsonObject
from streamauc._cli.rendering.page.packing import FLOAT32, packed
from streamauc._cli.rendering.text_table import shown_names, title_of
from streamauc._cli.results.report import Breakdown, Report, Stretch, Summary

#: The keys of a summary that are not metrics, and so are not drawn over time.
_COUNTS = ("n", "positives", "negatives", "groups", "groups_left_out")
_MARK_LETTERS = {"lower": "l", "higher": "h", None: "-"}
_MILLISECONDS_IN_MINUTE = 60_000


def of_models(report: Report) -> JsonObject | None:
    """Return each model's first metric in each period, or None if there is nothing to draw."""
    breakdowns = report.breakdowns("time")
    if not breakdowns:
        return None
    return _history(breakdowns, [model.summary for model in report.models])


def of_groups(report: Report, byte_limit: int) -> list[JsonObject]:
    """Return the best model's history in each group that fits. The weak groups come first."""
    model = report.best
    if model.by_group is None:
        return []
    groups = {segment.key: segment for segment in model.by_group.segments}

    def is_weak(key: object) -> bool:
        stretches = model.group_histories[key].stretches
        has_weak_stretch = any(stretch.direction == "lower" for stretch in stretches)
        return has_weak_stretch or (key in groups and groups[key].stands_out == "lower")

    histories = []
    for key in sorted(model.group_histories, key=is_weak, reverse=True):
        summary = groups[key].summary if key in groups else {}
        history = _history([model.group_histories[key]], [summary])
        if history is None:
            continue
        byte_limit -= len(json.dumps(history))
        if byte_limit < 0:
            break
        histories.append({**history, "group": model.by_group.name_of_key(key)})
    return histories


def _history(breakdowns: Sequence[Breakdown], summaries: Sequence[Summary]) -> JsonObject | None:
    """Return one chart, given each model's periods and its summary of all rows."""
    periods = breakdowns[0].segments
    if not periods:
        return None
    metrics = [name for name in shown_names(periods[0].summary) if name not in _COUNTS]
    if not metrics:
        return None
    offsets = [_offset_minutes(period.key) for period in periods]
    return {
        "metric": title_of(metrics[0]),
        "starts": packed([_epoch_milliseconds(period.key) for period in periods]),
        # Where all periods have the same offset from UTC, it is given once.
        "offsets": packed(offsets if len(set(offsets)) > 1 else offsets[:1], FLOAT32),
        "daily": breakdowns[0].is_daily,
        "rows": packed([period.n for period in periods]),
        "few": "".join("1" if period.is_unreliable else "0" for period in periods),
        "provisional": any(period.is_provisional for period in periods),
        "models": [
            _model_history(breakdown, metrics[0], summary.get(metrics[0]))
            for breakdown, summary in zip(breakdowns, summaries, strict=True)
        ],
    }


def _model_history(breakdown: Breakdown, metric: str, overall: float | None) -> JsonObject:
    """Return one model's metric in each period, with the intervals and the verdicts."""
    periods = breakdown.segments
    intervals = [period.interval for period in periods]
    lower = [math.nan if interval is None else interval.lower for interval in intervals]
    upper = [math.nan if interval is None else interval.upper for interval in intervals]
    return {
        "name": str(breakdown.model),
        "overall": overall,
        "values": packed([period.summary[metric] for period in periods], FLOAT32),
        "lower": packed(lower, FLOAT32),
        "upper": packed(upper, FLOAT32),
        "marks": "".join(_MARK_LETTERS[period.stands_out] for period in periods),
        "stretches": [_stretch(stretch) for stretch in breakdown.stretches],
    }


def _stretch(stretch: Stretch) -> JsonObject:
    """Return a stretch, whose ends are null where it reaches an end of the history."""
    return {
        "mark": _MARK_LETTERS[stretch.direction],
        "start": None if stretch.start is None else _epoch_milliseconds(stretch.start),
        "end": None if stretch.end is None else _epoch_milliseconds(stretch.end),
        "auc": stretch.auc,
    }


def _split_key(key: str) -> tuple[str, str]:
    """Part a period's key into its local time and its offset, which is empty for UTC."""
    if key.endswith("Z"):
        return key.removesuffix("Z"), ""
    sign = max(key.rfind("+"), key.rfind("-"))
    return key[:sign], key[sign:]


def _offset_minutes(key: str) -> float:
    """Return how far ahead of UTC the time in a period's key is."""
    _, offset = _split_key(key)
    units = ("hours", "minutes", "seconds")
    parts = [int(part) for part in offset[1:].split(":") if part]
    minutes = timedelta(**dict(zip(units, parts, strict=False))) / timedelta(minutes=1)
    return -minutes if offset.startswith("-") else minutes


def _epoch_milliseconds(key: str) -> int:
    """Return the moment that a period's key names. NumPy reads years that `datetime` cannot."""
    local_time, _ = _split_key(key)
    local = int(np.datetime64(local_time, "ms").astype(np.int64))
    return local - round(_offset_minutes(key) * _MILLISECONDS_IN_MINUTE)
