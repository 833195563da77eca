"""Computes one model's results for each class, group, period or pane, with a verdict on each.

Each of those is a *segment*, and its *verdict* says whether its AUC stands out from the others'.
`building.py` calls these for each model, and `outliers.py` has the statistics of the verdicts.
An argument `rows` is an accumulator, and a `model` of type `Any` is only the model's name.
"""

from __future__ import annotations

import contextlib
import math
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from streamauc import (
    BinaryAccumulator,
    ComparisonAccumulator,
    Confusion,
    GroupedAccumulator,
    Interval,
    Monitor,
    MulticlassAccumulator,
    MultilabelAccumulator,
    NoThresholdError,
    TimeWindow,
    UndefinedMetricWarning,
    WideBoundsWarning,
)
from streamauc._arrays import Array
from streamauc._cli import wording
from streamauc._cli.results.models import Comparisons, ModelAccumulators, caught_warnings
from streamauc._cli.results.outliers import SamplingError, judge
from streamauc._cli.results.report import (
    BinaryDetails,
    Breakdown,
    Dimension,
    PaneSegment,
    RowResults,
    Segment,
    SegmentVerdict,
    Summary,
)

#: Intervals are computed one group at a time, so a breakdown that would need more gets none.
_MOST_INTERVALS = 10_000
_COUNTS = ("n", "positives", "negatives", "tp", "fp", "fn", "tn", "groups", "groups_left_out")


def with_whole_counts(summary: Summary) -> dict[str, float]:
    """Return a summary whose counts are integers, unless weights have made them fractions."""
    converted = dict(summary)
    for name in _COUNTS:
        if name in summary and summary[name] % 1 == 0:
            converted[name] = int(summary[name])
    return converted


def rows_of(columns: Mapping[str, Array]) -> Iterator[dict[str, Any]]:
    """Yield each row of a table that the library gives as columns, in Python's own types."""
    lists = [column.tolist() for column in columns.values()]
    for values in zip(*lists, strict=True):
        yield dict(zip(columns, values, strict=True))


def binary_results(rows: BinaryAccumulator, thresholds: tuple[float, ...]) -> RowResults:
    """Return the summary and the details of a binary model, or of one class against the rest."""
    summary = with_whole_counts(rows.summary())
    has_both_classes = not math.isnan(summary["auc"])
    details = BinaryDetails(
        exact=rows.exact,
        thresholds=tuple(rows.confusion(threshold) for threshold in thresholds),
        eer=rows.eer() if has_both_classes else math.nan,
        ks=rows.ks() if has_both_classes else math.nan,
        best_f1=_best_f1(rows),
    )
    return RowResults(summary=summary, binary=details)


def _best_f1(rows: BinaryAccumulator) -> Confusion[float] | None:
    """Return the counts at the threshold with the best F1, or None if there is none."""
    with contextlib.suppress(NoThresholdError), warnings.catch_warnings():
        # The library would warn of reversed scores, of which `doubts.py` has more to say.
        warnings.simplefilter("ignore", UserWarning)
        warnings.simplefilter("always", WideBoundsWarning)
        return rows.operating_point(maximize="f1")
    return None


# Classes


def by_class(
    model: Any, rows: MulticlassAccumulator | MultilabelAccumulator, thresholds: tuple[float, ...]
) -> Breakdown:
    """Return the results of each class against the rest."""
    segments = []
    errors = []
    with warnings.catch_warnings():
        # The model's summary has already named the classes that lack a metric.
        warnings.simplefilter("ignore", UndefinedMetricWarning)
        for label in rows:
            class_rows = rows[label]
            results = binary_results(class_rows, thresholds)
            interval = class_rows.auc_ci()
            segment = Segment(
                key=label, summary=results.summary, binary=results.binary, interval=interval
            )
            segments.append(segment)
            errors.append([SamplingError.of(interval, class_rows.effective_rows())])
    return Breakdown("class", model, tuple(_with_verdicts(segments, errors)))


def _with_verdicts(segments: list[Segment], errors: list[list[SamplingError]]) -> list[Segment]:
    """Return the segments, each with its verdict."""
    if not segments:
        return []
    verdicts = judge([segment.auc for segment in segments], errors)
    pairs = zip(segments, verdicts, strict=True)
    return [replace(segment, verdict=verdict) for segment, verdict in pairs]


# Groups and periods


def by_group(model: Any, grouped: GroupedAccumulator, clusters: Comparisons | None) -> Breakdown:
    """Return the results of each group. If there are `clusters`, the intervals come from them."""
    segments = _judged_groups(model, grouped, "group", clusters)
    if segments and isinstance(segments[0].key, str | tuple):
        segments.sort(key=lambda segment: _order_of_group(segment.key))
    return Breakdown("group", model, tuple(segments))


def _order_of_group(key: Any) -> tuple[bool, list[str | int]]:
    """Return a sort key that puts v2 before v10, and the null group last."""
    return key is None, wording.natural_sort_key(key)


def by_time(model: ModelAccumulators, clusters: Comparisons | None) -> Breakdown | None:
    """Return the results of each period of `--every`, or else of each pane of a saved window."""
    if model.periods is not None and model.every:
        numbered = _judged_groups(model.name, model.periods, "time", clusters)
        periods = [replace(period, key=model.every.start(period.key)) for period in numbered]
        return Breakdown("time", model.name, tuple(periods))
    if model.window is None or not _can_pool_panes(model, model.window):
        return None
    panes = _panes(model, model.window)
    if not panes:
        return None
    return Breakdown("time", model.name, tuple(_judged_panes(panes)))


def group_segments(grouped: GroupedAccumulator, most: int | None = None) -> list[Segment]:
    """Return a segment for each group, or for the `most` largest, in the order of their keys."""
    keys = list(grouped)
    columns = grouped.by_group(level=None)
    by_size = np.argsort(-columns["n"], kind="stable")
    chosen = np.sort(by_size[:most])
    metrics = {
        name: column[chosen] for name, column in columns.items() if not name.startswith("group")
    }
    rows = zip(chosen.tolist(), rows_of(metrics), strict=True)
    return [Segment(key=keys[number], summary=row) for number, row in rows]


def _judged_groups(
    model: Any, grouped: GroupedAccumulator, dimension: Dimension, clusters: Comparisons | None
) -> list[Segment]:
    """Return a segment for each group, with intervals and verdicts unless there are too many."""
    segments = group_segments(grouped)
    template = grouped.of
    if isinstance(template, BinaryAccumulator) and len(segments) <= _MOST_INTERVALS:
        return _judged_binary_groups(segments, model, grouped, dimension, clusters)
    if (
        isinstance(template, MulticlassAccumulator | MultilabelAccumulator)
        and len(segments) * len(template) <= _MOST_INTERVALS
    ):
        errors = [_errors_of_classes(grouped[segment.key]) for segment in segments]
        return _with_verdicts(segments, errors)
    return segments


def _judged_binary_groups(
    segments: list[Segment],
    model: Any,
    grouped: GroupedAccumulator,
    dimension: Dimension,
    clusters: Comparisons | None,
) -> list[Segment]:
    """Return the segments of groups of two classes, each with its interval and its verdict."""
    with_intervals = []
    errors = []
    # Small groups would each have something to warn of.
    with caught_warnings():
        for segment in segments:
            rows = grouped[segment.key]
            if clusters is None:
                interval = rows.auc_ci()
            else:
                interval = clusters.segment_interval(dimension, segment.key, model, segment.auc)
            with_intervals.append(replace(segment, interval=interval))
            errors.append([SamplingError.of(interval, rows.effective_rows())])
    return _with_verdicts(with_intervals, errors)


def _errors_of_classes(rows: MulticlassAccumulator | MultilabelAccumulator) -> list[SamplingError]:
    """Return the sampling error of each class's AUC, without a warning for those that have none."""
    errors = []
    with caught_warnings():
        for label in rows:
            class_rows = rows[label]
            errors.append(SamplingError.of(class_rows.auc_ci(), class_rows.effective_rows()))
    return errors


# The panes of a time window


def _can_pool_panes(model: ModelAccumulators, window: TimeWindow) -> bool:
    """Say whether `_pooled_history` works, as no monitor holds a comparison of classes."""
    if not isinstance(window.of, GroupedAccumulator):
        return True
    is_comparison = isinstance(window.of.of, ComparisonAccumulator)
    return not is_comparison or isinstance(model.rows, BinaryAccumulator)


def _panes(model: ModelAccumulators, window: TimeWindow) -> list[Segment]:
    """Return a segment for each pane that has rows."""
    with caught_warnings():
        history = _pooled_history(window) if model.monitor is None else model.monitor.history()
    if model.status is not None and model.status.provisional:
        # A merged window has no monitor whose history would mark its panes as provisional.
        history["provisional"] = np.full(len(history["n"]), True)

    # A comparison has columns such as `auc/old` and `auc/new`. Only this model's are kept.
    has_rows = history["n"] > 0
    columns = {}
    for full_name, column in history.items():
        name = full_name.removesuffix(f"/{model.name}")
        if "/" not in name:
            columns[name] = column[has_rows]
    return [_pane_segment(row) for row in rows_of(columns)]


def _pooled_history(window: TimeWindow) -> dict[str, Array]:
    """Return a window's history, in which `auc` pools the groups as it does in the overview."""
    if not isinstance(window.of, GroupedAccumulator):
        return window.history()
    # The window's history has means over the groups, whereas a monitor's pools them.
    with Monitor(window.copy(), wait_for_labels=False) as monitor:
        history = monitor.history()
    # This monitor has had no events, so it knows nothing of the labels to come.
    del history["labelled"]
    del history["provisional"]
    return history


def _pane_segment(row: dict[str, Any]) -> PaneSegment:
    """Take a row of a history apart. What has no field of its own is the summary."""
    start = row.pop("time")
    labelled = row.pop("labelled", None)
    provisional = row.pop("provisional", None)
    interval = None
    if "ci_lower" in row:
        interval = Interval(row.pop("ci_lower"), row.pop("ci_upper"))
    return PaneSegment(
        key=f"{start.isoformat()}Z",
        summary=with_whole_counts(row),
        interval=interval,
        labelled=labelled,
        provisional=provisional,
    )


def _judged_panes(panes: list[Segment]) -> list[Segment]:
    """Give each pane a verdict. Those that still wait for labels are left out of the comparison."""
    ready = []
    errors = []
    for pane in panes:
        # A verdict needs each class's effective number of rows, which a weighted history lacks.
        if pane.interval is None or "positives" not in pane.summary or pane.is_weighted:
            return panes
        if not pane.is_provisional:
            class_sizes = (pane.summary["negatives"], pane.summary["positives"])
            ready.append(pane)
            errors.append([SamplingError.of(pane.interval, class_sizes)])
    verdicts = {pane.key: pane.verdict for pane in _with_verdicts(ready, errors)}
    return [replace(pane, verdict=verdicts.get(pane.key, SegmentVerdict())) for pane in panes]
