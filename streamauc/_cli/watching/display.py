"""What `watch` prints: a live display on a terminal, and otherwise lines of JSON."""

import dataclasses
import math
import time
from typing import Any

from rich.console import Group
from rich.live import Live
from rich.text import Text

from streamauc import Monitor
from streamauc._cli import wording
from streamauc._cli.flags import WatchOptions
from streamauc._cli.rendering import tables, terminal
from streamauc._cli.rendering.contents import of_window
from streamauc.alerts import AlertEvent

#: The groups on the live display.
_MOST_ROWS = 10
#: The live display has these in a sentence, and not in its table.
_COVERAGE = ("covers_from", "covers_until", "provisional", "labelled")
#: And it leaves these out while they are 0.
_COUNTERS = (*tables.EVENT_COUNTS, "corrected", "conflicting", "waiting_ids", "held_labels")
_REMEDIES = {
    "narrow_bounds": "raise --max-buckets, with a new --checkpoint",
    "narrow_adaptive_bounds": "raise --max-buckets",
}


class Warnings:
    """Prints each kind of warning once, in terms of the flags."""

    def __init__(self) -> None:
        self._told: set[str] = set()

    def show(self, message: Warning | str, *args: Any, **kwargs: Any) -> None:
        """It takes the place of `warnings.showwarning`."""
        if isinstance(message, Warning) and message.args:
            message = message.args[0]
        kind = getattr(message, "kind", None) or getattr(message, "template", None) or str(message)
        if kind not in self._told:
            self._told.add(kind)
            terminal.note(f"Warning: {wording.in_flags(message, **_REMEDIES)}")


class Display:
    def __init__(self, monitor: Monitor, options: WatchOptions, live: Live | None) -> None:
        self._monitor = monitor
        self._options = options
        self._live = live

    def alert(self, event: AlertEvent) -> None:
        if self._live is None:
            terminal.print_json({"type": "alert", **dataclasses.asdict(event)})
            return
        colour = "red" if event.state == "firing" else "green"
        text = wording.printable(f"{time.strftime('%X')} {event.message}")
        self._live.console.print(Text(text, colour))

    def summary(self, counts: dict[str, int], fields: dict[str, Any]) -> None:
        """`counts` are the command's own, and `fields` those that labels and scores were in."""
        monitor = self._monitor
        options = self._options
        figures = of_window(monitor, options.thresholds) | monitor.counts() | counts
        figures["alerts"] = monitor.alert_states
        if options.by:
            figures["firing_groups"] = monitor.firing_groups
        positive = 1 if options.pos_label is None else options.pos_label
        figures["read"] = fields | {"pos_label": None if options.classes else positive}
        if self._live is None:
            terminal.print_json({"type": "summary", **figures})
        else:
            self._live.update(_drawn(figures), refresh=True)


def _drawn(figures: dict[str, Any]) -> Group:
    """A short terminal cuts the end off, so what is wrong comes first, and idle counters go."""
    sentences = filter(None, [_what_is_read(figures["read"]), _what_is_covered(figures)])
    parts: list[Any] = [Text(wording.printable(sentence)) for sentence in sentences]
    parts += [Text(wording.printable(f"Problem: {text}"), "red") for text in figures["problems"]]

    left_out = [*_COVERAGE, *(name for name in _COUNTERS if figures.get(name) == 0)]
    listed = {name: value for name, value in figures.items() if name not in left_out}
    listed |= {name: int(listed[name]) for name in _COUNTERS if name in listed}
    shown = list(tables.tables([listed | {"name": "window", "best_f1": None}], {}, _MOST_ROWS))
    if figures["alerts"]:
        shown.insert(0, _alert_table(figures["alerts"], figures.get("firing_groups", {})))
    return Group(*parts, *(Group(terminal.drawn(table), "") for table in shown))


def _alert_table(states: dict[str, str], firing_groups: dict[str, list[Any]]) -> tables.Table:
    rows = [["Alert", "State"]]
    for name, state in states.items():
        groups = ", ".join(map(str, firing_groups.get(name, [])[:_MOST_ROWS]))
        rows.append([name, f"{state} {groups}".strip()])
    return tables.Table("alerts", "", rows)


def _what_is_read(read: dict[str, Any]) -> str:
    labels = ", ".join(map(repr, read["label"])) or "none yet"
    scores = ", ".join(map(repr, read["score"])) or "none yet"
    if read["pos_label"] is not None:
        labels += f" ({read['pos_label']!r} is positive)"
    return f"Labels: {labels}. Scores: {scores}."


def _what_is_covered(figures: dict[str, Any]) -> str:
    if math.isnan(figures["covers_from"]):
        return ""
    text = f"Covers {_moment(figures['covers_from'])} to {_moment(figures['covers_until'])} UTC"
    if not math.isnan(figures["labelled"]):
        text += f", {wording.percent(figures['labelled'])} labelled"
    if figures["provisional"]:
        text += ". It is provisional, as slower labels may still come"
    return text + "."


def _moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(seconds))
