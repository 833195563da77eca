"""Lays a report out as tables of text, for the terminal and the page alike.

`of_report` lists them in order. The tables by class, group and period are in `breakdown_table.py`,
and those at thresholds in `threshold_tables.py`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from streamauc import FIGURE_TITLES, Interval
from streamauc._cli import wording
from streamauc._cli.rendering import threshold_tables
from streamauc._cli.rendering.breakdown_table import breakdown_table
from streamauc._cli.rendering.text_table import (
    TextTable,
    auc_text,
    interval_text,
    shown_names,
    title_of,
)
from streamauc._cli.rendering.verdicts import rivals
from streamauc._cli.results.report import (
    ConfusedPair,
    Dimension,
    GainsBand,
    ModelReport,
    MonitorStatus,
    PredictedClass,
    Report,
    Summary,
)
from streamauc._cli.wording import count, number, percent, shortened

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

    thresholds = threshold_tables.thresholds(report)
    if thresholds.rows:
        yield _cut_short(thresholds, most)
    for model in report.models:
        if model.gaps:
            yield of_model(threshold_tables.gaps(model.gaps), model, report)
    for model in report.models:
        if model.predicted is not None and model.predicted.classes:
            table = _cut_short(_predicted_classes(model.predicted.classes), most)
            yield of_model(table, model, report)
        if model.gains:
            yield of_model(_gains(model.top_gains, model.gains), model, report)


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
    """Yield the table of the classes, groups or periods, if there are any."""
    breakdowns = report.breakdowns(dimension)
    if breakdowns:
        yield breakdown_table(breakdowns, most, shown_first)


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
            lines[title] = auc_text(metrics[name], interval)
            error = (metrics["auc_upper"] - metrics["auc_lower"]) / 2
            lines["  error bound"] = _error_bound_text(error)
            if interval is not None:
                lines["  95% interval"] = interval_text(interval)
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


# The other tables


def _differences(report: Report) -> TextTable:
    """Return the differences between models, and which is the better of each pair."""
    rows = [
        [
            f"{difference.a} - {difference.b}",
            title_of(difference.metric),
            number(difference.estimate.value),
            wording.between(difference.estimate.lower, difference.estimate.upper),
            rivals.p_value_text(difference.estimate.p_value),
            rivals.winner(difference),
        ]
        for difference in report.differences
    ]
    if report.clustered:
        note = "Intervals allow for the clusters."
    else:
        note = (
            "Rows are taken to be independent. If a user has many, name that column with --cluster."
        )
    if len(report.models) > 2:
        note += " Better allows for the number of pairs; the intervals and p values do not."
    return TextTable(
        key="differences",
        title="Differences between models",
        heading=["Models", "Metric", "Difference", "95% interval", "p", "Better"],
        rows=rows,
        note=note,
    )


def _confusions(pairs: Sequence[ConfusedPair]) -> TextTable:
    """Return the pairs of classes that are confused most often, or in most of their rows."""
    rows = [
        [shortened(pair.true), shortened(pair.predicted), count(pair.rows), percent(pair.share)]
        for pair in pairs
    ]
    heading = ["True class", "Taken for", "Rows", "Share of the class"]
    return TextTable(key="confusions", title="Main confusions", heading=heading, rows=rows)


def _predicted_classes(classes: Sequence[PredictedClass]) -> TextTable:
    """Return each class's counts and rates, when each row is given its likeliest class."""
    rows = []
    for each in classes:
        values = (each.tp, each.fp, each.fn, each.tn, each.precision, each.recall, each.f1)
        rows.append([shortened(each.label), *map(number, values)])
    heading = ["Class", *threshold_tables.CONFUSION_HEADING]
    return TextTable(key="predicted", title="Predicted classes", heading=heading, rows=rows)


def _gains(top_bands: Sequence[GainsBand], bands: Sequence[GainsBand]) -> TextTable:
    """Return one model's gains and lift. The `top_bands` all lie inside the first band."""
    heading = [
        "Top rows",
        "Threshold",
        "Positives found",
        "Lift",
        "Rows in band",
        "Positive in band",
        "Lift in band",
    ]
    rows = [[*_gains_so_far(band), "", "", ""] for band in top_bands]
    for band in bands:
        in_band = [count(band.rows), percent(band.rate), f"{band.lift:,.2f}"]
        rows.append([*_gains_so_far(band), *in_band])
    note = "Lift is how many times as common positives are there as among all rows."
    return TextTable(key="gains", title="Gains and lift", heading=heading, rows=rows, note=note)


def _gains_so_far(band: GainsBand) -> list[str]:
    """Write what flagging all the rows down to the end of a band finds."""
    lift = f"{band.cumulative_lift:,.2f}"
    return [percent(band.flagged), repr(band.threshold), percent(band.gain), lift]
