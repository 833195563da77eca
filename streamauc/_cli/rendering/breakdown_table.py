"""Lays out the table of a report's classes, groups or periods.

Each row is one of those, which is called a segment. With one model, each metric is a column. With
several, each model's AUC is.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from streamauc._cli import wording
from streamauc._cli.rendering.text_table import (
    TextTable,
    auc_text,
    interval_text,
    shown_names,
    title_of,
)
from streamauc._cli.results.report import Breakdown, Dimension, PaneSegment, Segment

_TITLES = {"class": "By class, weakest first", "group": "By group", "time": "By time"}
_KEY_HEADINGS = {"class": "Class", "group": "Group", "time": "Period from"}

#: One class, group or period, as each of the models has it.
_Row = tuple[Segment, ...]


class _TextColumn(NamedTuple):
    """One column of the table."""

    heading: str
    values: list[str]


def breakdown_table(breakdowns: Sequence[Breakdown], most: int, shown_first: int) -> TextTable:
    """Return the table of one breakdown for each model, with at most `most` rows.

    Classes are listed weakest first. Groups and periods keep their order, unless there are more
    than the `shown_first` that a reader sees at once. Then those that stand out come first.
    """
    dimension = breakdowns[0].dimension
    rows: list[_Row] = list(zip(*(breakdown.segments for breakdown in breakdowns), strict=True))
    total = len(rows)
    is_reordered = dimension != "class" and total > shown_first
    if dimension == "class":
        rows.sort(key=lambda row: row[0].weakest_first)
    elif is_reordered:
        rows = _most_telling_first(rows, dimension)
    rows = rows[:most]

    names = [breakdowns[0].name_of(row[0]) for row in rows]
    columns = [_TextColumn(_KEY_HEADINGS[dimension], names), *_metric_columns(rows, breakdowns)]
    shares = [_labelled_text(row[0]) for row in rows]
    if any(shares):
        columns.append(_TextColumn("Labelled", shares))
    remarks = [_remark(row, breakdowns) for row in rows]
    has_provisional = any(row[0].is_provisional for row in rows)
    # It goes without saying that a lone segment is not judged against others.
    if any(remarks) and (total > 1 or has_provisional):
        columns.append(_TextColumn("Note", remarks))

    marks = tuple(_mark(row) for row in rows)
    values_by_row = zip(*(column.values for column in columns), strict=True)
    return TextTable(
        key=dimension,
        title=_TITLES[dimension],
        heading=[column.heading for column in columns],
        rows=[list(values) for values in values_by_row],
        note=_note(dimension, marks, is_reordered, has_provisional),
        total=total if total > most else None,
        marks=marks,
    )


def _most_telling_first(rows: list[_Row], dimension: Dimension) -> list[_Row]:
    """Order the rows by `_rank`, and within a rank, the latest periods or largest groups first."""
    if dimension == "time":
        latest_first = rows[::-1]
        return sorted(latest_first, key=_rank)
    return sorted(rows, key=lambda row: (_rank(row), -row[0].n))


def _rank(row: _Row) -> int:
    """Rank the weak rows first, then the strong, then the rest, and last those with no AUC."""
    mark = _mark(row)
    if mark == "lower":
        return 0
    if mark == "higher":
        return 1
    if row[0].has_auc and math.isnan(row[0].auc):
        return 3
    return 2


def _metric_columns(rows: list[_Row], breakdowns: Sequence[Breakdown]) -> Iterator[_TextColumn]:
    """Yield the counts, which all models share, and then one model's metrics or each one's AUC."""
    segments = [row[0] for row in rows]
    for name in shown_names(segments[0].metrics):
        # Each class is measured on all the rows, so their number is the same for all.
        if name == "negatives" or (name == "n" and breakdowns[0].dimension == "class"):
            continue
        values = [segment.metrics[name] for segment in segments]
        if name in ("n", "positives"):
            yield _TextColumn(title_of(name), [wording.count(value) for value in values])
        elif len(breakdowns) == 1 and name == "auc" and segments[0].interval is not None:
            yield _TextColumn("AUC", [auc_text(each.auc, each.interval) for each in segments])
            yield _TextColumn("95% interval", [interval_text(each.interval) for each in segments])
        elif len(breakdowns) == 1:
            yield _TextColumn(title_of(name), [wording.number(value) for value in values])
        elif name == "auc":
            for index, breakdown in enumerate(breakdowns):
                aucs = [wording.number(row[index].auc) for row in rows]
                yield _TextColumn(f"AUC of {breakdown.model}", aucs)


def _labelled_text(segment: Segment) -> str:
    """Write the share of a monitor's pane that has labels. Other segments have none."""
    if isinstance(segment, PaneSegment) and segment.labelled is not None:
        return wording.percent(segment.labelled)
    return ""


def _mark(row: _Row) -> str:
    """Return how to style a row. It stands out if it does for any of the models."""
    directions = [segment.stands_out for segment in row]
    if "lower" in directions:
        return "lower"
    if "higher" in directions:
        return "higher"
    return "few" if row[0].is_unreliable else ""


def _remark(row: _Row, breakdowns: Sequence[Breakdown]) -> str:
    """Say why a row is not judged, or how it stands out and for which models."""
    if row[0].is_provisional:
        return "provisional"
    remarks = []
    verdict = row[0].verdict
    if verdict is not None and not verdict.judged and not verdict.stands_out:
        remarks.append("few rows" if verdict.few_rows else "not judged")
    for direction in ("lower", "higher"):
        pairs = zip(breakdowns, row, strict=True)
        models = [each.model for each, segment in pairs if segment.stands_out == direction]
        if not models:
            continue
        if len(breakdowns) == 1:
            remarks.append(direction)
        elif len(models) == len(breakdowns):
            remarks.append(f"{direction} for all")
        else:
            remarks.append(f"{direction} for {wording.listing(models)}")
    return "; ".join(remarks)


def _note(
    dimension: Dimension, marks: tuple[str, ...], is_reordered: bool, has_provisional: bool
) -> str:
    """Explain the table's marks and its order."""
    sentences = []
    has_marks = "lower" in marks or "higher" in marks
    if has_marks:
        subject = "Marked rows, singly or as a stretch," if dimension == "time" else "Marked rows"
        sentences.append(
            f"{subject} differ from the others beyond noise, allowing for their number."
        )
    if is_reordered:
        order = "the latest" if dimension == "time" else "the largest"
        if has_marks:
            order = f"those, and then {order}"
        sentences.append(f"The list starts with {order}.")
    if has_provisional:
        sentences.append("Provisional periods still wait for labels, so they are not judged.")
    return " ".join(sentences)
