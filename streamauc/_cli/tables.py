"""Lays a report's figures out as tables of text, for the terminal and the page alike."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from streamauc._cli.words import figure
from streamauc._live.join import OUTCOMES

Figures = dict[str, Any]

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


class Table(NamedTuple):
    key: str
    title: str
    #: The first row is the heading.
    rows: list[list[str]]
    note: str = ""


def tables(models: list[Figures], left_out: dict[str, int], most: int) -> Iterator[Table]:
    """No table lists more than `most` groups, periods or classes."""
    columns = list(map(overview, models))
    rows = [[name, *(column.get(name, "") for column in columns)] for name in columns[0]]
    rows += [[_REASONS[why], *[figure(n)] * len(models)] for why, n in left_out.items() if n]
    yield Table("overview", "Overview", [["", *(model["name"] for model in models)], *rows])

    parts = [(m["name"], m) for m in models if "best_f1" in m]
    parts += [(str(row["class"]), row) for m in models for row in m.get("by_class", [])[:most]]
    counts = [
        [*[name] * (len(parts) > 1), _threshold(at) + note, *(figure(at[key]) for key in _AT)]
        for name, part in parts
        for at, note in [*((at, "") for at in part["thresholds"]), (part["best_f1"], " (best F1)")]
        if at
    ]
    if counts:
        heading = [*[""] * (len(parts) > 1), "Threshold", *_AT.values()]
        yield Table("thresholds", "Flagging scores at or above a threshold", [heading, *counts])

    for model in models:
        whose = f", {model['name']}" * (len(models) > 1)
        for key in ("class", "group", "time"):
            if listed := model.get(f"by_{key}"):
                yield _breakdown(key, f"By {key}{whose}", listed, most)
        if listed := model.get("predicted_classes"):
            rows = [
                [str(row["class"]), *(figure(row[key]) for key in _AT)] for row in listed[:most]
            ]
            note = f"The first {most} of {len(listed):,}; --json has all." * (len(listed) > most)
            yield Table("predicted", "Predicted classes", [["Class", *_AT.values()], *rows], note)


def overview(figures: Figures) -> dict[str, str]:
    shown = {"Rows": figure(int(figures["n"]))}
    if "positives" in figures:
        total = figures["positives"] + figures["negatives"]
        for side in ("positives", "negatives"):
            share = f" ({100 * figures[side] / total:.3g}%)" if total else ""
            shown[side.capitalize()] = _count(figures[side]) + share
    macro = " (macro)" * ("by_class" in figures)
    if "auc" in figures:
        reach = (figures["auc_upper"] - figures["auc_lower"]) / 2
        shown[f"AUC{macro}"] = figure(figures["auc"])
        shown["  error bound"] = "exact" if reach < 1e-12 else f"+-{reach:.2g}" if reach > 0 else ""
        if "ci_lower" in figures:
            shown["  95% interval"] = _interval(figures)
        shown[f"Average precision{macro}"] = figure(figures["average_precision"])
    others = {"auc_weighted": "AUC (weighted)", "auc_micro": "AUC (micro)"}
    others |= {
        "gauc": "Mean AUC of groups",
        "groups": "Groups",
        "groups_left_out": "  of one class",
    }
    if "predicted_classes" in figures:
        others["accuracy"] = "Accuracy"
    shown |= {name: figure(figures[key]) for key, name in others.items() if key in figures}
    for key in ("delayed", "waiting", *OUTCOMES, "malformed"):
        if key in figures:
            shown[key.capitalize()] = _count(figures[key])
    return shown


def _breakdown(key: str, title: str, rows: list[Figures], most: int) -> Table:
    note = ""
    if len(rows) > most:
        note = (
            f"The {'last' if key == 'time' else 'largest'} {most} of {len(rows):,}; --json has all."
        )
        rows = rows[-most:] if key == "time" else sorted(rows, key=lambda row: -row["n"])[:most]
    daily = key == "time" and all(row[key].endswith("T00:00:00Z") for row in rows)
    cells = [
        [
            str(row[key])[: 10 if daily else 200],
            figure(row["n"]),
            _count(row["positives"]),
            figure(row["auc"]),
            _interval(row),
            figure(row["average_precision"]),
        ]
        for row in rows
    ]
    heading = [key.capitalize(), "Rows", "Positives", "AUC", "95% interval", "Avg. precision"]
    return Table(key, title, [heading, *cells], note)


def _count(value: float) -> str:
    return figure(int(value) if value % 1 == 0 else value)


def _interval(figures: Figures) -> str:
    lower, upper = figures.get("ci_lower", 1), figures.get("ci_upper", 0)
    return f"{lower:.4f} to {upper:.4f}" if lower <= upper else ""


def _threshold(at: Figures) -> str:
    """In full, since a rounded threshold can give other counts."""
    return repr(at["threshold"]) + f" (taken as {at['effective_threshold']!r})" * (not at["exact"])
