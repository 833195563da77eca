"""Lays a report's figures out as tables of text, for the terminal and the page alike."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from streamauc import FIGURE_TITLES
from streamauc._cli.rendering import verdicts
from streamauc._cli.rendering.contents import Figures, Report
from streamauc._cli.wording import between, figure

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
    "gauc": "Mean AUC of groups",
    "groups_left_out": "  left out of means",
    "n": "Rows",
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
)
_UNSHOWN = {"name", "predictions", "labels", "aged_out", "alerts_firing", "exact"}


class Table(NamedTuple):
    key: str
    title: str
    #: The first row is the heading.
    rows: list[list[str]]
    note: str = ""
    #: What it shows, in sentences.
    verdicts: tuple[str, ...] = ()


def of_report(report: Report, left_out: dict[str, int], most: int) -> list[Table]:
    first, *rest = tables(report.figures, left_out, most)
    return [first, *([_differences(report)] if report.differences else []), *rest]


def tables(models: list[Figures], left_out: dict[str, int], most: int) -> Iterator[Table]:
    """No table lists more than `most` groups, periods or classes."""
    columns = list(map(overview, models))
    rows = [[name, *(column.get(name, "") for column in columns)] for name in columns[0]]
    rows += [[_REASONS[why], *[figure(n)] * len(models)] for why, n in left_out.items() if n]
    yield Table("overview", "Overview", [["", *(str(m["name"]) for m in models)], *rows])

    parts = [(str(m["name"]), m) for m in models if "best_f1" in m]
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


def _differences(report: Report) -> Table:
    rows = [
        [
            f"{row['a']} - {row['b']}",
            _title(row["metric"]),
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
    shown = {"Rows": figure(int(figures["n"]))}
    if "positives" in figures:
        total = figures["positives"] + figures["negatives"]
        for side in ("positives", "negatives"):
            share = f" ({100 * figures[side] / total:.3g}%)" if total else ""
            shown[side.capitalize()] = _count(figures[side]) + share
    macro = " (macro)" * ("by_class" in figures)
    # With one threshold, its counts are among the figures too, and have a table of their own.
    apart = {"n", "positives", "negatives", *next(iter(figures.get("thresholds", [])), ())}
    names = [name for name in _numbers(figures) if name not in apart]
    for name in sorted(names, key=lambda name: (name not in FIGURE_TITLES, name in EVENT_COUNTS)):
        counted = name in (*EVENT_COUNTS, "malformed")
        shown[_title(name) + macro * (name in FIGURE_TITLES)] = (_count if counted else figure)(
            figures[name]
        )
        if name == "auc" and "auc_upper" in figures:
            reach = (figures["auc_upper"] - figures["auc_lower"]) / 2
            shown["  error bound"] = (
                "exact" if reach < 1e-12 else f"+-{reach:.2g}" if reach > 0 else ""
            )
            if "ci_lower" in figures:
                shown["  95% interval"] = _interval(figures)
    return shown


def _numbers(figures: Figures) -> list[str]:
    """The keys of the single numbers, bounds and intervals aside."""
    names = (name for name, value in figures.items() if isinstance(value, int | float))
    return [n for n in names if n not in _UNSHOWN and not n.endswith(("_lower", "_upper"))]


def _title(name: str) -> str:
    return _TITLES.get(name) or name.replace("_", " ").capitalize()


def _breakdown(key: str, title: str, rows: list[Figures], most: int) -> Table:
    note = ""
    if len(rows) > most:
        note = (
            f"The {'last' if key == 'time' else 'largest'} {most} of {len(rows):,}; --json has all."
        )
        rows = rows[-most:] if key == "time" else sorted(rows, key=lambda row: -row["n"])[:most]
    daily = key == "time" and all(row[key].endswith("T00:00:00Z") for row in rows)
    apart = {key, "negatives", *next(iter(rows[0].get("thresholds", [])), ())}
    columns = {key.capitalize(): [_key_text(row[key])[: 10 if daily else 200] for row in rows]}
    for name in _numbers(rows[0]):
        if name not in apart:
            show = _count if name in ("n", "positives") else figure
            columns[_title(name)] = [show(row[name]) for row in rows]
        if name == "auc" and "ci_lower" in rows[0]:
            columns["95% interval"] = list(map(_interval, rows))
    return Table(key, title, [list(columns), *map(list, zip(*columns.values(), strict=True))], note)


def _key_text(key: object) -> str:
    return ", ".join(map(_key_text, key)) if isinstance(key, tuple) else str(key)


def _count(value: float) -> str:
    return figure(int(value) if value % 1 == 0 else value)


def _interval(figures: Figures) -> str:
    return between(figures.get("ci_lower", 1), figures.get("ci_upper", 0))


def _threshold(at: Figures) -> str:
    """In full, since a rounded threshold can give other counts."""
    return repr(at["threshold"]) + f" (taken as {at['effective_threshold']!r})" * (not at["exact"])
