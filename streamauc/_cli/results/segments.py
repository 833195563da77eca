"""Turns the library's groups into segments, each with its metrics and its AUC's interval."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from streamauc import (
    BinaryAccumulator,
    GroupedAccumulator,
    Interval,
    MulticlassAccumulator,
    MultilabelAccumulator,
)
from streamauc._arrays import Array
from streamauc._cli.results.caught import caught_warnings
from streamauc._cli.results.report import Segment, Summary, mean_interval

#: With several classes, intervals are computed one at a time. So there are none past this many.
_MOST_CLASS_INTERVALS = 10_000
_COUNTS = ("n", "positives", "negatives", "tp", "fp", "fn", "tn", "groups", "groups_left_out")
NO_INTERVAL = Interval(math.nan, math.nan)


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


def largest_groups(grouped: GroupedAccumulator, most: int) -> list[Segment]:
    """Return segments without intervals for the largest groups, in the order of their keys."""
    keys = list(grouped)
    metrics = _metrics_of(grouped, level=None)
    chosen = np.sort(np.argsort(-metrics["n"], kind="stable")[:most])
    rows = rows_of({name: column[chosen] for name, column in metrics.items()})
    return [Segment(key=keys[place], summary=row) for place, row in zip(chosen, rows, strict=True)]


def of_groups(grouped: GroupedAccumulator) -> list[Segment]:
    """Return a segment for each group, with an interval that takes its rows to be independent."""
    template = grouped.of
    has_classes = isinstance(template, MulticlassAccumulator | MultilabelAccumulator)
    intervals: list[Interval | None] = [None] * len(grouped)
    if isinstance(template, BinaryAccumulator):
        metrics = _metrics_of(grouped, level=0.95)
        ends = zip(metrics.pop("ci_lower").tolist(), metrics.pop("ci_upper").tolist(), strict=True)
        intervals = [Interval(lower, upper) for lower, upper in ends]
    else:
        metrics = _metrics_of(grouped, level=None)
        if has_classes and len(grouped) * len(template) <= _MOST_CLASS_INTERVALS:
            intervals = [_interval_of_mean(grouped[key]) for key in grouped]
    parts = zip(grouped, rows_of(metrics), intervals, strict=True)
    return [Segment(key=key, summary=row, interval=interval) for key, row, interval in parts]


def of_clustered_groups(
    grouped: GroupedAccumulator, comparisons: GroupedAccumulator | None, model: Any
) -> list[Segment]:
    """Return a segment for each group, with the interval of the comparison that has its clusters.

    That comparison has few buckets and so a rougher AUC. Its interval is moved to lie around the
    model's. If there are too many groups to have `comparisons`, the intervals are NaN.
    """
    segments = []
    for key, row in zip(grouped, rows_of(_metrics_of(grouped, level=None)), strict=True):
        interval = NO_INTERVAL
        if comparisons is not None:
            # Small groups would each have something to warn of.
            with caught_warnings():
                estimate = comparisons[key].interval(model=model)
            ends = np.array([estimate.lower, estimate.upper]) + (row["auc"] - estimate.value)
            interval = Interval(*ends.clip(0, 1).tolist())
        segments.append(Segment(key=key, summary=row, interval=interval))
    return segments


def _metrics_of(grouped: GroupedAccumulator, level: float | None) -> dict[str, Array]:
    """Return the columns of `by_group`, but for those of the keys."""
    columns = grouped.by_group(level=level)
    return {name: column for name, column in columns.items() if not name.startswith("group")}


def _interval_of_mean(rows: MulticlassAccumulator | MultilabelAccumulator) -> Interval:
    """Return an interval for the mean AUC of the classes, however their errors are correlated."""
    with caught_warnings():
        return mean_interval(rows[label].auc_ci() for label in rows)
