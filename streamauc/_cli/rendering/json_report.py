"""Writes a report as JSON. The keys and their order are public, and docs/command-line.md has them.

Each function gives the JSON object of one class of `results/report.py`. A part that a report lacks
has no key at all.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from dataclasses import asdict
from functools import cache
from typing import Any

from streamauc import Confusion, Interval
from streamauc._cli.rendering import verdicts
from streamauc._cli.results.report import (
    BinaryDetails,
    Breakdown,
    GroupAtThreshold,
    ModelDifference,
    ModelReport,
    PaneSegment,
    PredictedClass,
    Report,
    Segment,
    SegmentVerdict,
    WindowReport,
)
from streamauc._cli.results.segments import with_whole_counts

JsonObject = dict[str, Any]


def print_json(value: JsonObject, indent: int | None = None) -> None:
    """Print strict JSON, on one line unless there is an `indent`."""
    print(json.dumps(strict(value), allow_nan=False, indent=indent), flush=True)


def strict(value: Any) -> Any:
    """Make nested values fit for strict JSON: NaN becomes null, and an infinity a string."""
    if isinstance(value, dict):
        return {key: strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if isinstance(value, str | int | float | None):
        return value
    # What is left over is a group's key, such as a time.
    return str(value)


def of_report(report: Report) -> JsonObject:
    """Return what `--json` prints. The first model's keys are at the top level."""
    models = [_of_model(model) for model in report.models]
    result = dict(models[0])
    if len(models) > 1:
        result["models"] = models
    result["differences"] = _of_differences(report.differences)
    if report.read is not None:
        result["read"] = asdict(report.read)
        result["left_out"] = dict(report.left_out)
    result["verdicts"] = verdicts.of_report(report)
    result["warnings"] = report.warnings
    return result


def of_window(window: WindowReport) -> JsonObject:
    """Return the results in one of the lines that `watch` prints."""
    result = asdict(window.monitor)
    result.update(window.summary)
    result["thresholds"] = [_of_confusion(confusion) for confusion in window.thresholds]
    if window.by_group is not None:
        result["by_group"] = _of_breakdown(window.by_group)
    result.update(_of_interval(window.interval))
    if window.differences is not None:
        result["differences"] = _of_differences(window.differences)
    return result


def _of_model(model: ModelReport) -> JsonObject:
    """Return a model's results. A monitor's problems come before any of them."""
    result = {"name": model.name}
    if model.monitor is not None:
        result.update(asdict(model.monitor))
    result.update(model.summary)
    if model.by_group is not None:
        result["by_group"] = _of_breakdown(model.by_group)
    if model.binary is not None:
        result.update(_of_binary(model.binary))
    result.update(_of_interval(model.interval))
    if model.gains is not None:
        result["gains"] = [asdict(band) for band in model.gains]
        result["top_gains"] = [asdict(band) for band in model.top_gains]
    if model.gaps:
        result["gaps"] = [_of_group_at_threshold(group) for group in model.gaps]
    if model.pos_label is not None:
        result["pos_label"] = model.pos_label
    if model.by_class is not None:
        result["by_class"] = _of_breakdown(model.by_class)
    result.update(model.averages)
    if model.predicted is not None:
        result["predicted_classes"] = [_of_predicted(row) for row in model.predicted.classes]
        result["confusions"] = [asdict(pair) for pair in model.predicted.confusions]
    if model.by_time is not None:
        result.update(_of_history(model.by_time))
    if model.group_histories:
        histories = model.group_histories.items()
        result["group_histories"] = [{"group": key, **_of_history(each)} for key, each in histories]
    return result


def _of_history(history: Breakdown) -> JsonObject:
    """Return the periods, and the stretches of them that stand out."""
    stretches = [asdict(stretch) for stretch in history.stretches]
    return {"by_time": _of_breakdown(history), "stretches": stretches}


def _of_group_at_threshold(group: GroupAtThreshold) -> JsonObject:
    """Return a group's counts and rates, and its gap in some of those."""
    gaps = {rate: gap._asdict() for rate, gap in group.gaps.items()}
    return {"group": group.key, **_of_confusion(group.counts), "gaps": gaps}


def _of_breakdown(breakdown: Breakdown) -> list[JsonObject]:
    """Return the segments, each with its key under the name "class", "group" or "time"."""
    return [_of_segment(segment, breakdown.dimension) for segment in breakdown.segments]


def _of_segment(segment: Segment, key_name: str) -> JsonObject:
    """Return a segment's key, its results, and last its verdict."""
    result = {key_name: segment.key}
    if isinstance(segment, PaneSegment):
        result.update(_of_pane(segment))
    else:
        result.update(segment.summary)
        if segment.binary is not None:
            result.update(_of_binary(segment.binary))
        result.update(_of_interval(segment.interval))
    if segment.verdict is not None:
        result.update(_of_verdict(segment.verdict))
    return result


@cache
def _of_verdict(verdict: SegmentVerdict) -> JsonObject:
    """Return a verdict's fields. Thousands of segments share a few verdicts."""
    return asdict(verdict)


def _of_pane(pane: PaneSegment) -> JsonObject:
    """Return a pane's results in the order of the columns of the library's `history()`."""
    result: JsonObject = {}
    for name, value in pane.summary.items():
        result[name] = value
        if name == "auc_upper":
            result.update(_of_interval(pane.interval))
    if pane.labelled is not None:
        result["labelled"] = pane.labelled
    if pane.provisional is not None:
        result["provisional"] = pane.provisional
    return result


def _of_binary(details: BinaryDetails) -> JsonObject:
    """Return the details of two classes."""

    def with_intervals(confusion: Confusion[float] | None) -> JsonObject | None:
        if confusion is None:
            return None
        result = _of_confusion(confusion)
        for rate, interval in details.intervals[confusion.threshold]._asdict().items():
            result[f"{rate}_ci_lower"] = interval.lower
            result[f"{rate}_ci_upper"] = interval.upper
        return result

    result = {
        "exact": details.exact,
        "thresholds": [with_intervals(confusion) for confusion in details.thresholds],
        "eer": details.eer,
        "ks": details.ks,
        "best_f1": with_intervals(details.best_f1),
    }
    if details.chosen or details.why_none_chosen:
        result["chosen"] = with_intervals(details.chosen)
    return result


def _of_interval(interval: Interval | None) -> JsonObject:
    """Return the two keys of an AUC's interval, or no keys."""
    if interval is None:
        return {}
    return {"ci_lower": interval.lower, "ci_upper": interval.upper}


def _of_confusion(confusion: Confusion[float]) -> JsonObject:
    """Return the counts at a threshold, and all their rates."""
    rates = {name: getattr(confusion, name) for name in Confusion.RATES}
    return with_whole_counts(asdict(confusion) | rates)


def _of_predicted(predicted: PredictedClass) -> JsonObject:
    """Return a class's counts and rates. The field `label` stands for "class", a Python keyword."""
    result = asdict(predicted)
    label = result.pop("label")
    return {"class": label, **result}


def _of_differences(differences: Iterable[ModelDifference]) -> list[JsonObject]:
    """Return each difference, with the fields of its estimate."""
    return [
        {"a": each.a, "b": each.b, "metric": each.metric, **each.estimate._asdict()}
        for each in differences
    ]
