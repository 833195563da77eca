"""The `watch` command."""

from __future__ import annotations

import collections
import contextlib
import os
import signal
import sys
import time
import warnings
from typing import TYPE_CHECKING, Any

from rich.live import Live

from streamauc import Monitor, UndefinedMetricWarning
from streamauc._cli import wording
from streamauc._cli.flags import WatchOptions
from streamauc._cli.rendering import output, terminal
from streamauc._cli.watching import checkpoints, monitors
from streamauc._cli.watching.bad_lines import BadLines
from streamauc._cli.watching.display import Display, Warnings
from streamauc._cli.watching.fields import MisreadingError
from streamauc._cli.watching.json_events import Events
from streamauc._cli.watching.lines import FileLines, PipeLines, open_lines
from streamauc._cli.watching.quiet_time import QuietTime
from streamauc._cli.watching.topics import Topics
from streamauc.alerts import AlertEvent

if TYPE_CHECKING:
    from streamauc._cli.watching.label_files import LabelFiles

#: In seconds. A transaction is held in memory, and alerts wait for its end.
_LONGEST_TURN = 1.0


def watch(options: WatchOptions) -> None:
    inputs = [options.file, options.label_file, options.baseline, options.reference]
    output.check_apart([options.checkpoint], filter(None, inputs))
    if options.kafka is None and (options.topics or options.kafka_options):
        raise ValueError("--topic and --kafka-option need --kafka, with the brokers' addresses")
    with warnings.catch_warnings(), contextlib.ExitStack() as stack:
        warnings.simplefilter("always", UserWarning)
        warnings.simplefilter("ignore", UndefinedMetricWarning)
        told = Warnings()
        warnings.showwarning = told.show
        # Callbacks may come on the monitor's own thread.
        news: collections.deque[AlertEvent] = collections.deque()
        monitor, options = stack.enter_context(monitors.opened(options, news.append))
        watcher = _Watcher(monitor, options, news, told, stack)
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, watcher.stop))
        if options.metrics_port:
            _serve(monitor, watcher.bad_lines, options, options.metrics_port)
        live = stack.enter_context(Live(auto_refresh=False)) if sys.stdout.isatty() else None
        watcher.run(Display(monitor, options, live))


def _serve(monitor: Monitor, bad_lines: BadLines, options: WatchOptions, port: int) -> None:
    import prometheus_client

    from streamauc.integrations.prometheus import Collector

    thresholds = []
    if not options.classes and len(options.score) <= 1:
        thresholds = [own for own in options.thresholds if monitors.pin(monitor, own)]
    registry = prometheus_client.CollectorRegistry()
    registry.register(Collector(monitor, thresholds=thresholds, malformed=lambda: bad_lines.count))
    try:
        prometheus_client.start_http_server(port, options.metrics_host, registry)
    except OSError as error:
        place = f"{options.metrics_host}:{port}"
        raise OSError(f"cannot serve on {place} ({error}); choose another --metrics-port") from None


class _Watcher:
    """Reads in turns. Each commits its events together with the position that they lead to."""

    def __init__(
        self,
        monitor: Monitor,
        options: WatchOptions,
        news: collections.deque[AlertEvent],
        told: Warnings,
        stack: contextlib.ExitStack,
    ) -> None:
        """Its inputs stay open as long as the `stack`."""
        self._monitor = monitor
        self._options = options
        self._news = news
        self._told = told
        self._is_stopped = False
        self._turn_length = min(options.checkpoint_every, options.interval, _LONGEST_TURN)
        # A checkpoint keeps its place in Kafka while it reads a file, and the other way round.
        self._position = monitors.position_of(monitor)
        self.bad_lines = BadLines(self._position.get("malformed", 0), bool(options.classes))
        self._events = Events(monitor, options, self._position)
        self._quiet_time = QuietTime(monitor)

        store_files = checkpoints.files_of(options.checkpoint)
        self._source: Topics | FileLines | PipeLines
        if options.kafka:
            self._source = Topics(options, self._position, self._events.time_of)
        else:
            self._source = open_lines(
                options.file, options.follow, self._position, store_files.__contains__
            )
        stack.callback(self._source.close)

        self._label_files: LabelFiles | None = None
        if options.label_file:
            from streamauc._cli.watching import label_files  # DuckDB takes a while to load

            own_files = store_files | {os.path.realpath(options.file)}
            self._label_files = label_files.LabelFiles(
                monitor,
                self._source,
                options,
                self._position,
                lambda path: os.path.realpath(path) in own_files,
            )
            self._events.after_prediction = self._label_files.after_prediction
            stack.callback(self._label_files.close)

    def stop(self, *_: Any) -> None:
        """A signal only asks, so that the turn is finished first."""
        self._is_stopped = True

    def run(self, display: Display) -> None:
        reported = time.monotonic()
        while not (self._is_stopped or self._is_finished()):
            self._take_turn()
            self._announce(display)
            if time.monotonic() - reported >= self._options.interval:
                self._report(display)
                reported = time.monotonic()
        if self._is_finished():
            self._end()
        self._announce(display)
        self._report(display)

    def _is_finished(self) -> bool:
        return self._source.ended and (self._label_files is None or self._label_files.is_finished)

    def _take_turn(self) -> None:
        label_files = self._label_files
        if label_files is not None:
            label_files.prepare(self._deadline())
        may_read = not self._source.ended and not (label_files and label_files.is_starting)
        has_read = False
        with self._monitor.transaction():
            if label_files is not None and not label_files.is_starting:
                label_files.log_due(self._deadline(), timed=self._events.timed)
            if may_read:
                has_read = self._read_events(self._deadline())
            self.bad_lines.tell(self._events.predictions)
            self._keep_position()

        if has_read or (label_files is not None and label_files.has_logged()):
            self._quiet_time.end()
        elif may_read and not self._source.ended:
            # Before the first prediction, nothing shows whether the stream is a replay.
            may_advance = self._source.caught_up and self._events.predictions > 0
            self._quiet_time.go_on(may_advance=may_advance, timed=self._events.timed)

    def _deadline(self) -> float:
        return time.monotonic() + self._turn_length

    def _read_events(self, deadline: float) -> bool:
        """Log lines until the source pauses or time is up. Say whether there were any."""
        source = self._source
        has_read = False
        while True:
            is_quiet = True
            for line in source.read():
                is_quiet = False
                self._log(line)
            has_read = has_read or not is_quiet
            if is_quiet or source.ended or self._is_stopped or time.monotonic() >= deadline:
                return has_read

    def _log(self, line: bytes) -> None:
        try:
            if line.strip():
                self._events.log(line, self._source.timestamp)
        except MisreadingError:
            raise
        except ValueError as error:
            self.bad_lines.add(error, self._source.place)

    def _keep_position(self) -> None:
        if not self._options.checkpoint:
            return
        position = self._position | self._source.position() | monitors.remembered(self._options)
        position |= {"malformed": self.bad_lines.count, "timed": self._events.timed}
        if self._label_files is not None:
            position |= self._label_files.position()
        if position != self._position:
            self._monitor.position = position
            self._position = position

    def _end(self) -> None:
        monitor = self._monitor
        monitor.flush()
        monitor.check_alerts()
        counts = monitor.counts()
        if counts["labels"]:
            self._events.check_scored()
        if monitor.timeout_label is not None and counts["waiting"]:
            self._tell_of_waiting_rows(int(monitor.summary()["waiting_ids"]))
        if self._label_files is not None and self._label_files.held:
            terminal.note(
                "no prediction has come, so the files of labels are left for the next run"
            )

    def _tell_of_waiting_rows(self, count: int) -> None:
        timeout = wording.duration(self._monitor.label_timeout.total_seconds())
        if self._options.checkpoint:
            remedy = "They stay in the checkpoint, for the next run"
        else:
            remedy = "To keep them for a later run, pass --checkpoint"
        terminal.note(
            f"Warning: the input has ended, and {count:,} rows still wait for the --label-timeout "
            f"of {timeout} to pass, as with --timeout-label a row counts only then. {remedy}"
        )

    def _announce(self, display: Display) -> None:
        while self._news:
            display.alert(self._news.popleft())

    def _report(self, display: Display) -> None:
        counts = {"malformed": self.bad_lines.count}
        fields = dict(self._events.read)
        if self._label_files is not None:
            counts["held_labels"] = self._label_files.held
            fields["label"] = fields["label"] or self._label_files.columns
        for problem in self._monitor.problems():
            self._told.show(problem)
        display.summary(counts, fields)
