"""A table of text, which the terminal and the page both draw, and the titles of its metrics."""

from __future__ import annotations

from dataclasses import dataclass

from streamauc import FIGURE_TITLES, Interval
from streamauc._cli import wording
from streamauc._cli.results.report import Summary

#: What to call the keys of a summary, where their names will not do.
_TITLES = {
    **{name: title[0].upper() + title[1:] for name, title in FIGURE_TITLES.items()},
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
#: The counts of a window or a monitor that only the JSON has.
_ONLY_IN_JSON = {"predictions", "labels", "aged_out", "alerts_firing", "waiting_ids"}


@dataclass(frozen=True, kw_only=True)
class TextTable:
    """A table whose values are all written out, with a note on how to read it."""

    #: The page places and styles a table by this name.
    key: str
    title: str
    heading: list[str]
    rows: list[list[str]]
    #: Sentences on how to read the table.
    note: str = ""
    #: If it lists only some of the rows, how many there are in all.
    total: int | None = None
    #: For classes, groups and periods, how to style each row: "lower" or "higher" if its AUC stands
    #: out, "few" if it has few rows or still waits for labels, and otherwise "".
    marks: tuple[str, ...] = ()


def title_of(name: str) -> str:
    """Return what a table calls one key of a summary."""
    return _TITLES.get(name) or name.replace("_", " ").capitalize()


def interval_text(interval: Interval | None) -> str:
    """Write an interval, or nothing if there is none."""
    return "" if interval is None else wording.between(interval.lower, interval.upper)


def auc_text(auc: float, interval: Interval | None) -> str:
    """Write an AUC to as many places as its interval has."""
    if interval is None:
        return wording.number(auc)
    return wording.number(auc, wording.places_for(interval.lower, interval.upper))


def shown_names(summary: Summary) -> list[str]:
    """Return the keys of a summary that get a row or a column. Error bounds get none."""
    return [
        name
        for name in summary
        if name not in _ONLY_IN_JSON and not name.endswith(("_lower", "_upper"))
    ]
