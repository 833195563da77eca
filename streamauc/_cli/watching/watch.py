"""The `watch` command."""

import contextlib
import dataclasses
import signal
import sys
import time
import warnings
from typing import Any

from rich.console import Group
from rich.live import Live
from rich.text import Text

from streamauc import InputError, UndefinedMetricWarning
from streamauc._cli import wording
from streamauc._cli.flags import WatchOptions
from streamauc._cli.rendering import output, tables, terminal
from streamauc._cli.rendering.contents import of_window
from streamauc._cli.watching.fields import MisreadingError
from streamauc._cli.watching.json_events import Events
from streamauc._cli.watching.lines import Lines
from streamauc._cli.watching.monitors import fields_of, monitor_for
from streamauc._cli.watching.topics import Topics
from streamauc.alerts import AlertEvent

# Malformed lines past this many in one run are counted, and shown ever more rarely.
_MOST_SHOWN = 100
#: The groups on the live display.
_MOST_ROWS = 10


def watch(options: WatchOptions) -> None:
    output.check_apart(
        [options.checkpoint], filter(None, [options.file, options.baseline, options.reference])
    )
    with warnings.catch_warnings(), contextlib.ExitStack() as stack:
        warnings.simplefilter("ignore", UndefinedMetricWarning)
        warnings.showwarning = _warn
        watcher = _Watcher(options)
        stack.callback(watcher.lines.close)
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, watcher.stop))
        if options.metrics_port:
            _serve(watcher, options, options.metrics_port)
        if sys.stdout.isatty():
            watcher.display = stack.enter_context(Live(auto_refresh=False))
        watcher.run()


def _warn(message: Warning | str, *args: Any, **kwargs: Any) -> None:
    remedies = {
        "narrow_bounds": "raise --max-buckets, with a new --checkpoint",
        "narrow_adaptive_bounds": "raise --max-buckets",
    }
    terminal.note(f"Warning: {wording.in_flags(message, **remedies)}")


def _serve(watcher: "_Watcher", options: WatchOptions, port: int) -> None:
    import prometheus_client

    from streamauc.integrations.prometheus import Collector

    registry = prometheus_client.CollectorRegistry()
    thresholds = () if options.classes or len(options.score) > 1 else options.thresholds
    registry.register(
        Collector(watcher.monitor, thresholds=thresholds, malformed=lambda: watcher.malformed)
    )
    try:
        prometheus_client.start_http_server(port, options.metrics_host, registry)
    except OSError as error:
        place = f"{options.metrics_host}:{port}"
        raise OSError(f"cannot serve on {place} ({error}); choose another --metrics-port") from None


class _Watcher:
    def __init__(self, options: WatchOptions) -> None:
        self._options, self._stopped = options, False
        self._news: list[AlertEvent] = []
        self._off_scale = 0
        self.monitor = monitor_for(options, self._news.append)
        position = self.monitor.position if isinstance(self.monitor.position, dict) else {}
        self.malformed, self._shown = position.get("malformed", 0), 0
        # A checkpoint keeps its place in Kafka while it reads a file, and the other way round.
        self._position, self._skewed = position, self.monitor.counts().get("skewed", 0)
        self._events = Events(self.monitor, options, position)
        if options.kafka is None and (options.topics or options.kafka_options):
            raise ValueError("--topic and --kafka-option need --kafka, with the brokers' addresses")
        self.lines = (
            Topics(options, position, self._events.time_of)
            if options.kafka
            else Lines(options.file, options.follow, position, terminal.note)
        )
        self.display: Live | None = None

    def stop(self, *_: Any) -> None:
        """A signal only asks, so that no event is left half logged."""
        self._stopped = True

    def run(self) -> None:
        options, reported, saved = self._options, time.monotonic(), time.monotonic()
        while not (self._stopped or self.lines.ended):
            quiet = True
            for line in self.lines.read():
                quiet = False
                self._log(line)
            if quiet and not self.lines.ended:
                self._events.wait(self.lines.caught_up)
            try:
                self._announce()
                if time.monotonic() - reported >= options.interval:
                    self._report()
                    reported = time.monotonic()
            except BrokenPipeError:
                self._save()
                raise
            if self.lines.turned or time.monotonic() - saved >= options.checkpoint_every:
                self._save()
                saved, self.lines.turned = time.monotonic(), False
        try:
            if self.lines.ended:
                self._end()
        finally:
            self._save()
        self._announce()
        self._report()

    def _end(self) -> None:
        # With a checkpoint the stream goes on, so later events can still judge the held ones.
        if not self._options.checkpoint or self.monitor.now is None:
            self.monitor.flush()
        self.monitor.check_alerts()
        if self.monitor.counts()["labels"]:
            self._events.check_scored()

    def _log(self, line: bytes) -> None:
        try:
            if line.strip():
                self._events.log(line, self.lines.timestamp)
        except MisreadingError:
            raise
        except ValueError as error:
            self._check_scale(error)
            self.malformed += 1
            self._shown += 1
            if self._shown <= _MOST_SHOWN or self._shown.bit_count() == 1:
                of_label = isinstance(error, InputError) and error.argument == "y_true"
                named = {"argument": "it"} if of_label else {}
                cause = wording.in_flags(error, at="on this line", **named)
                count = f"{self.malformed:,} so far"
                terminal.note(f"{self.lines.place} is malformed ({count}): {cause}")

    def _check_scale(self, error: ValueError) -> None:
        """Stop if most rows are logits. The few that look like probabilities are no fair sample."""
        of_scores = isinstance(error, InputError) and error.argument == "y_score"
        if self._options.classes and of_scores and "--softmax" in wording.in_flags(error):
            self._off_scale += 1
            if self._off_scale > self.monitor.counts()["predictions"]:
                cause = wording.in_flags(error, argument="it", at="on this line")
                raise MisreadingError(f"{self.lines.place}: {cause}") from None

    def _save(self) -> None:
        if self._options.checkpoint:
            own = {
                "malformed": self.malformed,
                "fields": fields_of(self._options),
            } | self._events.position()
            self.monitor.save(
                self._options.checkpoint, position=self._position | self.lines.position() | own
            )

    def _announce(self) -> None:
        while self._news:
            event = self._news.pop(0)
            if self.display is None:
                terminal.print_json({"type": "alert", **dataclasses.asdict(event)})
            else:
                colour = "red" if event.state == "firing" else "green"
                self.display.console.print(Text(f"{time.strftime('%X')} {event.message}", colour))

    def _report(self) -> None:
        monitor = self.monitor
        if (skewed := monitor.counts().get("skewed", 0)) >= 2 * self._skewed + 1:
            self._skewed = skewed
            terminal.note(
                f"Warning: events were set aside for a time far ahead of the rest ({skewed:,} so "
                "far). If their clocks are right, raise --max-skew"
            )
        figures = of_window(monitor, self._options.thresholds) | monitor.counts()
        figures |= {"malformed": self.malformed, "alerts": monitor.alert_states}
        figures |= {"firing_groups": monitor.firing_groups} if self._options.by else {}
        positive = 1 if self._options.pos_label is None else self._options.pos_label
        read = self._events.read | {"pos_label": None if self._options.classes else positive}
        if self.display is None:
            terminal.print_json({"type": "summary", **figures, "read": read})
            return
        # A short terminal cuts the end off, so the alerts come first and idle counters go.
        idle = [name for name in tables.EVENT_COUNTS if figures.get(name) == 0]
        own = {name: value for name, value in figures.items() if name not in idle}
        shown = list(tables.tables([own | {"name": "window", "best_f1": None}], {}, _MOST_ROWS))
        if states := monitor.alert_states:
            firing = {
                name: ", ".join(map(str, own[:10])) for name, own in monitor.firing_groups.items()
            }
            rows = [
                ["Alert", "State"],
                *([n, f"{x} {firing.get(n, '')}".strip()] for n, x in states.items()),
            ]
            shown.insert(0, tables.Table("alerts", "", rows))
        drawn = (Group(terminal.drawn(table), "") for table in shown)
        self.display.update(Group(Text(wording.printable(_told(read))), *drawn), refresh=True)


def _told(read: dict[str, Any]) -> str:
    label, score = (", ".join(map(repr, read[role])) or "none yet" for role in ("label", "score"))
    positive = f" ({read['pos_label']!r} is positive)" * (read["pos_label"] is not None)
    return f"Labels: {label}{positive}. Scores: {score}."
