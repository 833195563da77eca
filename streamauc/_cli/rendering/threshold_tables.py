"""Lays out the tables of what flagging from a threshold gives: in all rows, and in each group."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from streamauc import Confusion, Difference
from streamauc._cli.rendering.text_table import TextTable, interval_text
from streamauc._cli.results.report import GAP_RATES, BinaryDetails, GroupAtThreshold, Report
from streamauc._cli.wording import between, count, key_name, number, percent, shortened

CONFUSION_HEADING = ["TP", "FP", "FN", "TN", "Precision", "Recall", "F1"]
_RATE_TITLES = {"recall": "Recall", "fpr": "FPR", "precision": "Precision", "flagged": "Flagged"}


def thresholds(report: Report) -> TextTable:
    """Return the counts of each model or class at each of its thresholds."""
    named_details = report.binary_details()
    is_named = len(named_details) > 1
    rows = []
    for name, details in named_details:
        for row in _rows_of(details):
            rows.append([shortened(name), *row] if is_named else row)

    table = threshold_table(rows)
    *columns, note = table.heading
    heading = [*columns, "Precision, 95%", "Recall, 95%", note]
    if is_named:
        heading.insert(0, "Model" if report.models[0].by_class is None else "Class")
    return replace(table, heading=heading)


def _rows_of(details: BinaryDetails) -> Iterator[list[str]]:
    """Yield the rows of the chosen threshold, of each `--threshold`, and of the best F1."""
    given = [(confusion, "") for confusion in details.thresholds]
    for confusion, purpose in [(details.chosen, "chosen"), *given, (details.best_f1, "best F1")]:
        if confusion is not None:
            *values, note = threshold_row(confusion, purpose)
            intervals = details.intervals[confusion.threshold]
            yield [
                *values,
                interval_text(intervals.precision),
                interval_text(intervals.recall),
                note,
            ]


def threshold_table(rows: list[list[str]]) -> TextTable:
    """Return the table for rows from `threshold_row`."""
    return TextTable(
        key="thresholds",
        title="Flagging scores at or above a threshold",
        heading=["Threshold", *CONFUSION_HEADING, "Note"],
        rows=rows,
    )


def threshold_row(confusion: Confusion[float], note: str = "") -> list[str]:
    """Write a threshold and its counts. It is not rounded, since that could change the counts."""
    if not confusion.exact:
        note = f"{note} taken as {confusion.effective_threshold!r}".strip()
    return [
        repr(confusion.threshold),
        count(confusion.tp),
        count(confusion.fp),
        count(confusion.fn),
        count(confusion.tn),
        number(confusion.precision),
        number(confusion.recall),
        number(confusion.f1),
        note,
    ]


def gaps(groups: Sequence[GroupAtThreshold]) -> TextTable:
    """Return the largest groups' rates at one threshold, and their gaps from the first group's."""
    heading = ["Group"]
    for rate in GAP_RATES:
        heading += [_RATE_TITLES[rate], "Gap, 95%"]
    rows = []
    for group in groups:
        row = [key_name(group.key)]
        for rate in GAP_RATES:
            row += [percent(getattr(group.counts, rate)), _in_points(group.gaps.get(rate))]
        rows.append(row)
    return TextTable(
        key="gaps",
        title=f"Gaps between the largest groups, flagging from {groups[0].counts.threshold!r}",
        heading=heading,
        rows=rows,
        note=(
            f"A gap is a group's rate less that of {rows[0][0]}, in points. By luck, one interval "
            "in twenty leaves out 0."
        ),
    )


def _in_points(gap: Difference | None) -> str:
    """Write a gap's interval in percentage points, or nothing if it has none."""
    return "" if gap is None else between(100 * gap.lower, 100 * gap.upper, fewest_places=1)
