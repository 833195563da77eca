"""Turns the library's groups into segments, each with its metrics and its AUC's interval."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from streamauc import (
    GroupedAccumulator,
    Interval,
)
from streamauc._arrays import Array
from streamauc._cli.results.caught import caught_warnings
from streamauc._cli.results.models import Comparisons
from streamauc._cli.results.report import Segment, Summary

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
    columns = _without_keys(grouped.by_group(level=None))
    chosen = np.sort(np.argsort(-columns["n"], kind="stable")[:most])
    of_chosen = {name: column[chosen] for name, column in columns.items()}
    return _with_keys([keys[place] for place in chosen], of_chosen)


def of_groups(grouped: GroupedAccumulator) -> list[Segment]:
    """Return a segment for each group, with an interval that takes its rows to be independent."""
    return _with_keys(grouped, grouped.by_group())


def widened(segments: list[Segment], factor: float) -> list[Segment]:
    """Return the segments with intervals that reach so many times as far from their AUCs."""
    results = []
    for segment in segments:
        ends = segment.auc + factor * (np.array(segment.interval) - segment.auc)
        results.append(replace(segment, interval=Interval(*ends.clip(0, 1).tolist())))
    return results


def of_compared_groups(comparisons: Comparisons, model: Any) -> list[Segment]:
    """Return a segment for each group of a saved comparison, with one model's results."""
    assert comparisons.groups is not None
    return _with_keys(comparisons.groups, of_model(comparisons.table_of_groups, model))


def of_model(columns: Mapping[str, Array], model: Any) -> dict[str, Array]:
    """Of a comparison's columns, such as `n`, `auc/old` and `auc/new`, keep those of one model."""
    renamed = {name.removesuffix(f"/{model}"): column for name, column in columns.items()}
    return {name: column for name, column in renamed.items() if "/" not in name}


def pop_interval(row: dict[str, Any]) -> Interval | None:
    """Take the AUC's interval out of a row of a table, if it has one."""
    return Interval(row.pop("ci_lower"), row.pop("ci_upper")) if "ci_lower" in row else None


def _without_keys(columns: Mapping[str, Array]) -> dict[str, Array]:
    """Return the columns of `by_group`, but for those of the keys."""
    return {name: column for name, column in columns.items() if not name.startswith("group")}


def _with_keys(keys: Iterable[Any], columns: Mapping[str, Array]) -> list[Segment]:
    """Return a segment for each key, from columns in the same order."""
    rows = rows_of(_without_keys(columns))
    segments = []
    for key, row in zip(keys, rows, strict=True):
        interval = pop_interval(row)
        segments.append(Segment(key=key, summary=row, interval=interval))
    return segments


def of_clustered_groups(
    grouped: GroupedAccumulator, comparisons: GroupedAccumulator | None, model: Any
) -> list[Segment]:
    """Return a segment for each group, with the interval of the comparison that has its clusters.

    That comparison has few buckets and so a rougher AUC. Its interval is moved to lie around the
    model's. If there are too many groups to have `comparisons`, the intervals are NaN.
    """
    segments = []
    for segment in _with_keys(grouped, grouped.by_group(level=None)):
        interval = NO_INTERVAL
        if comparisons is not None:
            # Small groups would each have something to warn of.
            with caught_warnings():
                estimate = comparisons[segment.key].interval(model=model)
            ends = np.array([estimate.lower, estimate.upper]) + (segment.auc - estimate.value)
            interval = Interval(*ends.clip(0, 1).tolist())
        segments.append(replace(segment, interval=interval))
    return segments
