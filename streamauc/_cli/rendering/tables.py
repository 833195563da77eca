"""Lays a report out as tables of text, for the terminal and the page alike.

`of_report` lists them in order. The tables by class, group and period are in `breakdown_table.py`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from streamauc import FIGURE_TITLES, Confusion, Interval
from streamauc._cli import wording
from streamauc._cli.rendering import verdicts
from streamauc._cli.rendering.breakdown_table import breakdown_table
from streamauc._cli.rendering.text_table import TextTable, shown_names, title_of
from streamauc._cli.results.report import (
    BinaryDetails,
    ConfusedPair,
    Dimension,
    GainsBand,
    ModelReport,
    MonitorStatus,
    PredictedClass,
    Report,
    Summary,
)
from streamauc._cli.wording import count, number, percent

#: The counts of what became of a window's rows or a monitor's events.
EVENT_COUNTS = (
    "delayed",
    "waiting",
    "matched",
    "expired",
    "evicted",
    "duplicate",
    "late",
    "skewed",
    "corrected",
    "conflicting",
)
_LEFT_OUT_TITLES = {
    "title_lines": "Lines above the header",
    "empty": "Empty rows",
    "missing": "Dropped for a missing value",
    "ignored": "Rows with the ignored label",
    "zero_weight": "Rows of weight 0",
    "unlabelled": "Scores without a label",
    "unscored": "Labels without a score",
    "missing_entries": "Single labels dropped for a missing value",
}
_CONFUSION_HEADING = ["TP", "FP", "FN", "TN", "Precision", "Recall", "F1"]
#: An error bound under this is only rounding.
_ROUNDING = 1e-12


def of_report(report: Report, most: int, shown_first: int) -> Iterator[TextTable]:
    """Yield each table that the report has, the overview first.

    The tables of classes, groups, periods and thresholds are cut to `most` rows. If there are more
    groups or periods than `shown_first`, those that stand out come first.
    """
    yield _overview(report)
    if report.differences:
        yield _differences(report)

    yield from _breakdown(report, "class", most, shown_first)
    for model in report.models:
        if model.predicted is not None and model.predicted.confusions:
            yield of_model(_confusions(model.predicted.confusions), model, report)
    yield from _breakdown(report, "group", most, shown_first)
    yield from _breakdown(report, "time", most, shown_first)

    thresholds = _thresholds(report)
    if thresholds.rows:
        yield _cut_short(thresholds, most)
    for model in report.models:
        if model.predicted is not None and model.predicted.classes:
            table = _cut_short(_predicted_classes(model.predicted.classes), most)
            yield of_model(table, model, report)
        if model.gains:
            yield of_model(_gains(model.gains), model, report)


def of_model(table: TextTable, model: ModelReport, report: Report) -> TextTable:
    """Add a model's name to the title of its table, if the report has several models."""
    if len(report.models) == 1:
        return table
    return replace(table, title=f"{table.title}, {model.name}")


def _cut_short(table: TextTable, most: int) -> TextTable:
    """Return a table with only its first `most` rows."""
    if len(table.rows) <= most:
        return table
    return replace(table, rows=table.rows[:most], total=len(table.rows))


def _breakdown(
    report: Report, dimension: Dimension, most: int, shown_first: int
) -> Iterator[TextTable]:
    """Yield the table of the classes, groups or periods with its verdicts, if there are any."""
    breakdowns = report.breakdowns(dimension)
    if breakdowns:
        table = breakdown_table(breakdowns, most, shown_first)
        yield replace(table, verdicts=tuple(verdicts.where_weak(report, dimension)))


# The overview


def _overview(report: Report) -> TextTable:
    """Return the main metrics, with a column for each model."""
    columns = []
    for model in report.models:
        metrics = {**model.metrics, **model.averages}
        column = _status_lines(model.monitor)
        column |= overview_lines(metrics, model.interval, is_macro=model.by_class is not None)
        for reason, rows_left_out in report.left_out.items():
            if rows_left_out:
                column[_LEFT_OUT_TITLES[reason]] = number(rows_left_out)
        columns.append(column)

    rows = []
    for title in columns[0]:
        values = [column.get(title, "") for column in columns]
        rows.append([title, *values])
    names = [str(model.name) for model in report.models]
    return TextTable(key="overview", title="Overview", heading=["", *names], rows=rows)


def _status_lines(status: MonitorStatus | None) -> dict[str, str]:
    """Return the lines with which a monitor's overview starts, by their titles."""
    lines: dict[str, str] = {}
    if status is None:
        return lines
    if status.has_span:
        lines["From (UTC)"] = wording.moment(status.covers_from)
        lines["Until (UTC)"] = wording.moment(status.covers_until)
    if not math.isnan(status.labelled):
        lines["Labelled"] = percent(status.labelled)
    if status.provisional:
        lines["Provisional"] = "yes"
    return lines


def overview_lines(
    metrics: Summary, interval: Interval | None, *, is_macro: bool = False
) -> dict[str, str]:
    """Return one model's lines of the overview, by their titles.

    The rows come first, then the main metrics, then the others, and last the counts of events.
    `is_macro` says that the main metrics are means over classes.
    """
    lines = _size_lines(metrics)
    names = [name for name in shown_names(metrics) if name not in ("n", "positives", "negatives")]
    names.sort(key=lambda name: (name not in FIGURE_TITLES, name in EVENT_COUNTS))
    for name in names:
        title = title_of(name)
        if is_macro and name in FIGURE_TITLES:
            title += " (macro)"
        lines[title] = count(metrics[name]) if name in EVENT_COUNTS else number(metrics[name])
        if name == "auc" and "auc_upper" in metrics:
            error = (metrics["auc_upper"] - metrics["auc_lower"]) / 2
            lines["  error bound"] = _error_bound_text(error)
            if interval is not None:
                lines["  95% interval"] = verdicts.interval_text(interval)
    return lines


def _size_lines(metrics: Summary) -> dict[str, str]:
    """Return the lines for the rows, and for the positives and negatives with their shares."""
    lines = {"Rows": number(int(metrics["n"]))}
    if "positives" in metrics:
        total = metrics["positives"] + metrics["negatives"]
        for name in ("positives", "negatives"):
            share = f" ({percent(metrics[name] / total)})" if total else ""
            lines[name.capitalize()] = count(metrics[name]) + share
    return lines


def _error_bound_text(error: float) -> str:
    """Write a small error bound as the next power of ten, and a larger one to two digits."""
    if math.isnan(error):
        return ""
    if error < _ROUNDING:
        return "exact"
    if error >= 0.001:
        return f"within {error:.2g}"
    places = -math.ceil(math.log10(error))
    return f"within {10.0**-places:.{places}f}"


# Thresholds


def _thresholds(report: Report) -> TextTable:
    """Return the counts of each model or class at each `--threshold`, and at the best F1."""
    named_details: list[tuple[object, BinaryDetails]] = []
    for model in report.models:
        if model.binary is not None:
            named_details.append((model.name, model.binary))
    for breakdown in report.breakdowns("class"):
        for segment in breakdown.segments:
            if segment.binary is not None:
                suffix = f", {breakdown.model}" if len(report.models) > 1 else ""
                named_details.append((f"{segment.key}{suffix}", segment.binary))

    is_named = len(named_details) > 1
    rows = []
    for name, details in named_details:
        new_rows = [threshold_row(confusion) for confusion in details.thresholds]
        if details.best_f1 is not None:
            new_rows.append(threshold_row(details.best_f1, "best F1"))
        for row in new_rows:
            rows.append([str(name), *row] if is_named else row)

    table = threshold_table(rows)
    if not is_named:
        return table
    name_heading = "Model" if report.models[0].by_class is None else "Class"
    return replace(table, heading=[name_heading, *table.heading])


def threshold_table(rows: list[list[str]]) -> TextTable:
    """Return the table for rows from `threshold_row`."""
    return TextTable(
        key="thresholds",
        title="Flagging scores at or above a threshold",
        heading=["Threshold", *_CONFUSION_HEADING, "Note"],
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


# The other tables


def _differences(report: Report) -> TextTable:
    """Return the differences between models, with the verdicts on which is better."""
    rows = [
        [
            f"{difference.a} - {difference.b}",
            title_of(difference.metric),
            number(difference.estimate.value),
            wording.between(difference.estimate.lower, difference.estimate.upper),
            verdicts.p_value_text(difference.estimate.p_value),
            verdicts.winner(difference),
        ]
        for difference in report.differences
    ]
    if report.clustered:
        note = "Intervals allow for the clusters."
    else:
        note = (
            "Rows are taken to be independent. If a user has many, name that column with --cluster."
        )
    return TextTable(
        key="differences",
        title="Differences between models",
        heading=["Models", "Metric", "Difference", "95% interval", "p", "Better"],
        rows=rows,
        note=note,
        verdicts=tuple(verdicts.which_is_better(report)),
    )


def _confusions(pairs: Sequence[ConfusedPair]) -> TextTable:
    """Return the pairs of classes that are most often confused."""
    rows = [
        [str(pair.true), str(pair.predicted), count(pair.rows), percent(pair.share)]
        for pair in pairs
    ]
    heading = ["True class", "Taken for", "Rows", "Share of the class"]
    return TextTable(key="confusions", title="Main confusions", heading=heading, rows=rows)


def _predicted_classes(classes: Sequence[PredictedClass]) -> TextTable:
    """Return each class's counts and rates, when each row is given its likeliest class."""
    rows = []
    for each in classes:
        values = (each.tp, each.fp, each.fn, each.tn, each.precision, each.recall, each.f1)
        rows.append([str(each.label), *map(number, values)])
    heading = ["Class", *_CONFUSION_HEADING]
    return TextTable(key="predicted", title="Predicted classes", heading=heading, rows=rows)


def _gains(bands: Sequence[GainsBand]) -> TextTable:
    """Return one model's gains and lift."""
    heading = [
        "Top rows",
        "Threshold",
        "Positives found",
        "Lift",
        "Rows in band",
        "Positive in band",
        "Lift in band",
    ]
    rows = [
        [
            percent(band.flagged),
            repr(band.threshold),
            percent(band.gain),
            f"{band.cumulative_lift:,.2f}",
            count(band.rows),
            percent(band.rate),
            f"{band.lift:,.2f}",
        ]
        for band in bands
    ]
    note = "Lift is how many times as common positives are there as among all rows."
    return TextTable(key="gains", title="Gains and lift", heading=heading, rows=rows, note=note)
