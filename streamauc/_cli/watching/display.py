"""What `watch` prints: a live display on a terminal, and otherwise lines of JSON."""

import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from rich.console import Group, RenderableType
from rich.live import Live
from rich.text import Text

from streamauc import Monitor
from streamauc._cli import wording
from streamauc._cli.flags import WatchOptions
from streamauc._cli.rendering import json_report, tables, terminal, threshold_tables
from streamauc._cli.rendering.breakdown_table import breakdown_table
from streamauc._cli.rendering.text_table import TextTable
from streamauc._cli.results.monitors import WINDOW_NAME, window_report
from streamauc._cli.results.report import MonitorStatus, WindowReport
from streamauc.alerts import AlertEvent

#: The most groups or thresholds that the live display lists.
_MOST_ROWS = 10
#: The live display leaves these counts out while they are 0.
_HIDDEN_AT_ZERO = (*tables.EVENT_COUNTS, "held_labels")
#: The library's advice, where `watch` has other flags than `report`.
_ADVICE = {
    "narrow_bounds": "raise --max-buckets, with a new --checkpoint",
    "narrow_adaptive_bounds": "raise --max-buckets",
}


class WarningPrinter:
    """Prints each kind of warning once, in terms of the flags."""

    def __init__(self) -> None:
        self._printed_kinds: set[str] = set()

    def show(self, message: Warning | str, *args: Any, **kwargs: Any) -> None:
        """Print a warning unless one of its kind has been. This replaces `warnings.showwarning`."""
        if isinstance(message, Warning) and message.args:
            message = message.args[0]
        # A monitor's problem has a kind, and the library's other messages have a template. Both
        # stay the same while the numbers in the text change.
        kind = getattr(message, "kind", None) or getattr(message, "template", None) or str(message)
        if kind not in self._printed_kinds:
            self._printed_kinds.add(kind)
            terminal.note(f"Warning: {wording.in_flags(message, **_ADVICE)}")


@dataclass(frozen=True, kw_only=True)
class EventFields:
    """The fields of an event that labels and scores are read from. A list is empty until known."""

    label: list[str]
    score: list[str]
    #: It is None with several classes.
    pos_label: Any


@dataclass(frozen=True, kw_only=True)
class WatchReport:
    """All that `watch` prints at one moment."""

    window: WindowReport
    #: What the command itself has counted, such as malformed lines.
    counts: Mapping[str, int]
    #: The state of each alert, by its name.
    alerts: Mapping[str, str]
    #: With `--by`, the groups for which each alert is firing.
    firing_groups: Mapping[str, list[Any]] | None
    read: EventFields


class Display:
    """Shows a monitor's alerts and results: on the `live` display, or without one as JSON."""

    def __init__(self, monitor: Monitor, options: WatchOptions, live: Live | None) -> None:
        self._monitor = monitor
        self._options = options
        self._live = live

    def alert(self, event: AlertEvent) -> None:
        """Show that an alert has changed its state."""
        if self._live is None:
            json_report.print_json({"type": "alert", **asdict(event)})
            return
        colour = "red" if event.state == "firing" else "green"
        text = wording.printable(f"{time.strftime('%X')} {event.message}")
        self._live.console.print(Text(text, colour))

    def summary(self, counts: Mapping[str, int], fields: Mapping[str, list[str]]) -> None:
        """Show the monitor's results.

        Args:
            counts: What the command itself has counted.
            fields: Under "label" and "score", the fields that those were read from.
        """
        options = self._options
        pos_label = 1 if options.pos_label is None else options.pos_label
        report = WatchReport(
            window=window_report(self._monitor, options.thresholds),
            counts=counts,
            alerts=self._monitor.alert_states,
            firing_groups=self._monitor.firing_groups if options.by else None,
            read=EventFields(
                label=fields["label"],
                score=fields["score"],
                pos_label=None if options.classes else pos_label,
            ),
        )
        if self._live is None:
            json_report.print_json(_as_json(report))
        else:
            self._live.update(Group(*_live_parts(report)), refresh=True)


def _as_json(report: WatchReport) -> json_report.JsonObject:
    """Return a line of the type "summary"."""
    line = {"type": "summary", **json_report.of_window(report.window), **report.counts}
    line["alerts"] = dict(report.alerts)
    if report.firing_groups is not None:
        line["firing_groups"] = dict(report.firing_groups)
    line["read"] = asdict(report.read)
    return line


def _live_parts(report: WatchReport) -> Iterator[RenderableType]:
    """Yield the live display. A short terminal cuts its end off, so what is wrong comes first."""
    status = report.window.monitor
    yield Text(wording.printable(_what_is_read(report.read)))
    if status.has_span:
        yield Text(_what_is_covered(status))
    for problem in status.problems:
        yield Text(wording.printable(f"Problem: {problem}"), "red")
    for table in _live_tables(report):
        yield terminal.rich_table(table)
        yield ""


def _live_tables(report: WatchReport) -> Iterator[TextTable]:
    """Yield the alerts, the overview, the largest groups and the thresholds."""
    window = report.window
    if report.alerts:
        yield _alert_table(report)
    yield _overview(report)
    if window.by_group is not None and window.by_group.segments:
        yield breakdown_table([window.by_group], most=_MOST_ROWS, shown_first=_MOST_ROWS)
    if window.thresholds:
        rows = [
            threshold_tables.threshold_row(confusion)
            for confusion in window.thresholds[:_MOST_ROWS]
        ]
        yield threshold_tables.threshold_table(rows)


def _alert_table(report: WatchReport) -> TextTable:
    """Return each alert's state, with the groups for which it is firing."""
    firing_groups = report.firing_groups or {}
    rows = []
    for name, state in report.alerts.items():
        groups = firing_groups.get(name, [])[:_MOST_ROWS]
        group_names = ", ".join(str(group) for group in groups)
        rows.append([name, f"{state} {group_names}".strip()])
    return TextTable(key="alerts", title="", heading=["Alert", "State"], rows=rows)


def _overview(report: WatchReport) -> TextTable:
    """Return the window's metrics and counts, without the counts of events that are still 0."""
    metrics = {**report.window.summary, **report.counts}
    for name in _HIDDEN_AT_ZERO:
        if metrics.get(name) == 0:
            del metrics[name]
    lines = tables.overview_lines(metrics, report.window.interval)
    rows = [[title, value] for title, value in lines.items()]
    return TextTable(key="overview", title="", heading=["", WINDOW_NAME], rows=rows)


def _what_is_read(read: EventFields) -> str:
    """Say which fields the labels and scores are in."""
    labels = ", ".join(repr(name) for name in read.label) or "none yet"
    scores = ", ".join(repr(name) for name in read.score) or "none yet"
    if read.pos_label is not None:
        labels += f" ({read.pos_label!r} is positive)"
    return f"Labels: {labels}. Scores: {scores}."


def _what_is_covered(status: MonitorStatus) -> str:
    """Say which times the results cover, more briefly than a report does."""
    start = wording.moment(status.covers_from)
    end = wording.moment(status.covers_until)
    text = f"Covers {start} to {end} UTC"
    if not math.isnan(status.labelled):
        text += f", {wording.percent(status.labelled)} labelled"
    if status.provisional:
        text += ". It is provisional, as slower labels may still come"
    return text + "."
