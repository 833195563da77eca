"""Lays a report's figures out as tables of text, for the terminal and the page alike."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from streamauc import FIGURE_TITLES
from streamauc._cli.rendering import coverage, verdicts
from streamauc._cli.rendering.contents import Figures, Report
from streamauc._cli.wording import between, figure, listing, percent

_REASONS = {
    "title_lines": "Lines above the header",
    "empty": "Empty rows",
    "missing": "Dropped for a missing value",
    "ignored": "Rows with the ignored label",
    "zero_weight": "Rows of weight 0",
}
_AT = {
    "tp": "TP",
    "fp": "FP",
    "fn": "FN",
    "tn": "TN",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
}
#: What to call the keys of a summary, where their own names will not do.
_TITLES = {name: title[0].upper() + title[1:] for name, title in FIGURE_TITLES.items()} | {
    "auc_weighted": "AUC (weighted)",
    "auc_micro": "AUC (micro)",
    "gauc": "Mean AUC of the groups",
    "groups_left_out": "Groups without an AUC",
    "n": "Rows",
    "eer": "Equal error rate",
    "ks": "KS statistic",
    "score_psi": "PSI of the scores",
    "score_ks": "KS of the scores",
    "expected_auc": "Expected AUC (an estimate)",
}
#: The counts of a window or a monitor, and those of them that are not shown.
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
_UNSHOWN = {
    "name",
    "predictions",
    "labels",
    "aged_out",
    "alerts_firing",
    "waiting_ids",
    "exact",
    "pos_label",
    "few_rows",
    "judged",
    *coverage.KEYS,
}


class Table(NamedTuple):
    key: str
    title: str
    #: The first row is the heading.
    rows: list[list[str]]
    note: str = ""
    #: What it shows, in sentences.
    verdicts: tuple[str, ...] = ()
    #: If there are more rows than it lists, how many.
    total: int = 0
    #: For each row of a breakdown: "lower", "higher", "few" or nothing.
    marks: tuple[str, ...] = ()


def of_report(report: Report, most: int, first: int | None = None) -> list[Table]:
    head, *rest = tables(report.figures, report.left_out, most, first)
    return [head, *([_differences(report)] if report.differences else []), *rest]


def tables(
    models: list[Figures], left_out: dict[str, int], most: int, first: int | None = None
) -> Iterator[Table]:
    """No table lists more than `most` rows. If `first` are not all, the telling ones lead."""
    columns = list(map(overview, models))
    rows = [[name, *(column.get(name, "") for column in columns)] for name in columns[0]]
    rows += [[_REASONS[why], *[figure(n)] * len(models)] for why, n in left_out.items() if n]
    yield Table("overview", "Overview", [["", *(str(m["name"]) for m in models)], *rows])

    for key in ("class", "group", "time"):
        if models[0].get(f"by_{key}"):
            yield _breakdown(key, models, most, first or most)
        if key == "class" and models[0].get("confusions"):
            yield _confusions(models[0]["confusions"])

    parts = [(str(m["name"]), m) for m in models if "best_f1" in m]
    parts += [(str(row["class"]), row) for m in models for row in m.get("by_class", [])]
    counts = [
        [*[name] * (len(parts) > 1), *_at_threshold(at, note)]
        for name, part in parts
        for at, note in [*((at, "") for at in part["thresholds"]), (part["best_f1"], "best F1")]
        if at
    ]
    if counts:
        whose = "Class" if "by_class" in models[0] else "Model"
        heading = [*[whose] * (len(parts) > 1), "Threshold", *_AT.values(), "Note"]
        yield _cut("thresholds", "Flagging scores at or above a threshold", heading, counts, most)
    if listed := models[0].get("predicted_classes"):
        rows = [[str(row["class"]), *(figure(row[key]) for key in _AT)] for row in listed]
        yield _cut("predicted", "Predicted classes", ["Class", *_AT.values()], rows, most)
    for model in models:
        if model.get("gains"):
            yield _gains(model["gains"], f", {model['name']}" * (len(models) > 1))


def _cut(key: str, title: str, heading: list[str], rows: list[list[str]], most: int) -> Table:
    return Table(key, title, [heading, *rows[:most]], total=len(rows) * (len(rows) > most))


def _confusions(confusions: list[Figures]) -> Table:
    rows = [
        [str(row["true"]), str(row["predicted"]), count(row["rows"]), percent(row["share"])]
        for row in confusions
    ]
    heading = ["True class", "Taken for", "Rows", "Share of the class"]
    return Table("confusions", "Main confusions", [heading, *rows])


def _gains(gains: list[Figures], whose: str) -> Table:
    heading = ["Top rows", "Threshold", "Positives found", "Lift"]
    heading += ["Rows in band", "Positive in band", "Lift in band"]
    rows = [
        [
            *(percent(row["flagged"]), repr(row["threshold"]), percent(row["gain"])),
            *(f"{row['cumulative_lift']:,.2f}", count(row["rows"]), percent(row["rate"])),
            f"{row['lift']:,.2f}",
        ]
        for row in gains
    ]
    note = "Lift is how many times as common positives are there as among all rows."
    return Table("gains", f"Gains and lift{whose}", [heading, *rows], note)


def _differences(report: Report) -> Table:
    rows = [
        [
            f"{row['a']} - {row['b']}",
            title_of(row["metric"]),
            figure(row["value"]),
            between(row["lower"], row["upper"]),
            verdicts.p_value(row),
            verdicts.better(row),
        ]
        for row in report.differences
    ]
    heading = ["Models", "Metric", "Difference", "95% interval", "p", "Better"]
    note = "Rows are taken to be independent. If a user has many, name that column with --cluster."
    note = "Intervals allow for the clusters." if report.clustered else note
    said = tuple(verdicts.of_best(report.figures, report.differences))
    return Table("differences", "Differences between models", [heading, *rows], note, said)


def overview(figures: Figures) -> dict[str, str]:
    shown = coverage.rows(figures)
    shown["Rows"] = figure(int(figures["n"]))
    if "positives" in figures:
        total = figures["positives"] + figures["negatives"]
        for side in ("positives", "negatives"):
            share = f" ({percent(figures[side] / total)})" if total else ""
            shown[side.capitalize()] = count(figures[side]) + share
    macro = " (macro)" * ("by_class" in figures)
    names = [name for name in _numbers(figures) if name not in ("n", "positives", "negatives")]
    for name in sorted(names, key=lambda name: (name not in FIGURE_TITLES, name in EVENT_COUNTS)):
        counted = name in (*EVENT_COUNTS, "malformed")
        shown[title_of(name) + macro * (name in FIGURE_TITLES)] = (count if counted else figure)(
            figures[name]
        )
        if name == "auc" and "auc_upper" in figures:
            reach = (figures["auc_upper"] - figures["auc_lower"]) / 2
            shown["  error bound"] = "exact" if reach < 1e-12 else _at_most(reach)
            if "ci_lower" in figures:
                shown["  95% interval"] = verdicts.interval_text(figures)
    return shown


def _at_most(error: float) -> str:
    """The next power of ten, or for a larger error, two digits."""
    if not error < 0.001:
        return f"within {error:.2g}" if error > 0 else ""
    places = -math.ceil(math.log10(error))
    return f"within {10.0**-places:.{places}f}"


def _numbers(figures: Figures) -> list[str]:
    """The keys of the single numbers, bounds and intervals aside."""
    names = (name for name, value in figures.items() if isinstance(value, int | float))
    return [n for n in names if n not in _UNSHOWN and not n.endswith(("_lower", "_upper"))]


def main_figure(figures: Figures) -> str | None:
    """The key of the first that is no count."""
    counts = ("n", "positives", "negatives", "groups", "groups_left_out")
    return next((name for name in _numbers(figures) if name not in counts), None)


def title_of(name: str) -> str:
    return _TITLES.get(name) or name.replace("_", " ").capitalize()


def _breakdown(key: str, models: list[Figures], most: int, first: int) -> Table:
    """A row for each class, group or period. Several models get a column each."""
    lines: list[Any] = list(zip(*(model[f"by_{key}"] for model in models), strict=True))
    total = len(lines)
    if key == "class":
        lines.sort(key=lambda line: weakest_first(line[0]))
    elif total > first:
        lines = lines[::-1] if key == "time" else sorted(lines, key=lambda line: -line[0]["n"])
        ranks = {"lower": 0, "higher": 1}
        lines.sort(key=lambda line: ranks.get(_mark(line), 2 + math.isnan(line[0].get("auc", 0))))
    lines = lines[:most]
    rows = [line[0] for line in lines]

    name_of = verdicts.namer(key, models[0])
    apart = {key, "negatives"}
    apart |= {"n"} if key == "class" else set()
    heading = {"class": "Class", "group": "Group", "time": "Period from"}[key]
    columns = [(heading, [name_of(row)[:200] for row in rows])]
    for name in _numbers(rows[0]):
        show = count if name in ("n", "positives") else figure
        if name not in apart and (len(models) == 1 or show is count):
            columns.append((title_of(name), [show(row[name]) for row in rows]))
        if name == "auc" and len(models) > 1:
            for model, own in zip(models, zip(*lines, strict=True), strict=True):
                columns.append((f"AUC of {model['name']}", [figure(row[name]) for row in own]))
        elif name == "auc" and "ci_lower" in rows[0]:
            columns.append(("95% interval", list(map(verdicts.interval_text, rows))))
    if "labelled" in rows[0]:
        columns.append(("Labelled", [percent(row["labelled"]) for row in rows]))
    marks = tuple(map(_mark, lines))
    remarks = [_remark(line, models) for line in lines]
    provisional = any(row.get("provisional") for row in rows)
    if any(remarks) and (total > 1 or provisional):
        columns.append(("Note", remarks))
    note = ""
    if {"lower", "higher"} & set(marks):
        note = "Marked rows differ from the others beyond noise, allowing for their number."
    if total > first and key != "class":
        order = "latest" if key == "time" else "largest"
        note += f" The list starts with {'those, and then ' * bool(note)}the {order}."
    if provisional:
        note += " Provisional periods still wait for labels, so they are not judged."
    headings, cells = zip(*columns, strict=True)
    table = [list(headings), *map(list, zip(*cells, strict=True))]
    title = {"class": "By class, weakest first", "group": "By group", "time": "By time"}[key]
    said = tuple(verdicts.of_weakest(key, models))
    return Table(key, title, table, note.strip(), said, total * (total > most), marks)


def weakest_first(row: Figures) -> tuple[bool, float]:
    return math.isnan(row["auc"]), row["auc"]


def _mark(line: tuple[Figures, ...]) -> str:
    sides = [row.get("stands_out") for row in line]
    for side in ("lower", "higher"):
        if side in sides:
            return side
    return "few" if is_faint(line[0]) else ""


def is_faint(row: Figures) -> bool:
    """Whether a row says too little to be shown as the others are."""
    return bool(row.get("few_rows") or row.get("provisional"))


def _remark(line: tuple[Figures, ...], models: list[Figures]) -> str:
    if line[0].get("provisional"):
        return "provisional"
    unjudged = "few rows" if line[0].get("few_rows") else "not judged"
    remarks = [unjudged] * (line[0].get("judged") is False)
    for side in ("lower", "higher"):
        pairs = zip(models, line, strict=True)
        if names := [model["name"] for model, row in pairs if row.get("stands_out") == side]:
            whose = "all" if len(names) == len(models) else listing(names)
            remarks.append(side + f" for {whose}" * (len(models) > 1))
    return "; ".join(remarks)


def count(value: float) -> str:
    return figure(int(value) if value % 1 == 0 else value)


def _at_threshold(at: Figures, note: str) -> list[str]:
    """The threshold is in full, since a rounded one can give other counts."""
    note = note if at["exact"] else f"{note} taken as {at['effective_threshold']!r}".strip()
    return [repr(at["threshold"]), *(figure(at[key]) for key in _AT), note]
