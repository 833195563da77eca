"""The main loop of `watch`: read events, commit them, and report from time to time."""

from __future__ import annotations

import collections
import contextlib
import os
import signal
import sys
import time
import warnings
from typing import TYPE_CHECKING

from rich.live import Live

from streamauc import Monitor, UndefinedMetricWarning
from streamauc._cli import wording
from streamauc._cli.flags import WatchOptions
from streamauc._cli.rendering import output, terminal
from streamauc._cli.watching import checkpoints, monitors, restarts
from streamauc._cli.watching.bad_lines import BadLines
from streamauc._cli.watching.display import Display, WarningPrinter
from streamauc._cli.watching.fields import MisreadingError, score_names
from streamauc._cli.watching.json_events import EventLogger
from streamauc._cli.watching.quiet_time import QuietTime
from streamauc._cli.watching.sources import EventSource, KafkaLines, open_lines
from streamauc.alerts import AlertEvent

if TYPE_CHECKING:
    from streamauc._cli.watching.label_files.schedule import LabelSchedule

#: The most seconds of reading that go into one transaction. An open transaction takes memory, and
#: alerts wait for its end.
_LONGEST_TURN = 1.0


def watch(options: WatchOptions) -> None:
    """Run the command until its input ends, or a signal stops it."""
    _check_flags(options)
    with warnings.catch_warnings(), contextlib.ExitStack() as stack:
        warnings.simplefilter("always", UserWarning)
        warnings.simplefilter("ignore", UndefinedMetricWarning)
        warning_printer = WarningPrinter()
        warnings.showwarning = warning_printer.show

        # An alert may call back on the monitor's thread, so its events are queued for this one.
        alert_events: collections.deque[AlertEvent] = collections.deque()
        monitor, options = stack.enter_context(monitors.opened(options, alert_events.append))
        watcher = _Watcher(monitor, options, alert_events, warning_printer, stack)
        for number in (signal.SIGINT, signal.SIGTERM):
            old_handler = signal.signal(number, watcher.stop)
            stack.callback(signal.signal, number, old_handler)
        if options.metrics_port:
            _serve_metrics(monitor, watcher.bad_lines, options, options.metrics_port)

        live = stack.enter_context(Live(auto_refresh=False)) if sys.stdout.isatty() else None
        watcher.run(Display(monitor, options, live))


def _check_flags(options: WatchOptions) -> None:
    """Refuse a checkpoint that would overwrite an input, and Kafka's flags without Kafka."""
    inputs = [options.file, options.label_file, options.baseline, options.reference]
    output.check_apart([options.checkpoint], [path for path in inputs if path])
    if options.kafka is None and (options.topics or options.kafka_options):
        raise ValueError("--topic and --kafka-option need --kafka, with the brokers' addresses")


def _serve_metrics(monitor: Monitor, bad_lines: BadLines, options: WatchOptions, port: int) -> None:
    """Start a thread that serves the monitor's metrics to Prometheus."""
    import prometheus_client

    from streamauc.integrations.prometheus import Collector

    thresholds = []
    if not options.classes and len(score_names(options)) <= 1:
        for threshold in options.thresholds:
            if monitors.try_to_pin(monitor, threshold):
                thresholds.append(threshold)
    registry = prometheus_client.CollectorRegistry()
    registry.register(Collector(monitor, thresholds=thresholds, malformed=lambda: bad_lines.count))
    try:
        prometheus_client.start_http_server(port, options.metrics_host, registry)
    except OSError as error:
        place = f"{options.metrics_host}:{port}"
        raise OSError(f"cannot serve on {place} ({error}); choose another --metrics-port") from None


class _Watcher:
    """Reads the inputs in turns of up to a second.

    Each turn is one transaction, which commits its events together with the position in the
    inputs that follows them. So a kill at any moment neither loses a row nor repeats one.
    """

    def __init__(
        self,
        monitor: Monitor,
        options: WatchOptions,
        alert_events: collections.deque[AlertEvent],
        warning_printer: WarningPrinter,
        stack: contextlib.ExitStack,
    ) -> None:
        """Open the inputs at the monitor's position. The `stack` closes them."""
        self._monitor = monitor
        self._options = options
        self._alert_events = alert_events
        self._warning_printer = warning_printer
        self._is_stopped = False
        self._turn_length = min(options.checkpoint_every, options.interval, _LONGEST_TURN)

        self._position = checkpoints.position_of(monitor)
        self.bad_lines = BadLines(self._position.get("malformed", 0), bool(options.classes))
        self._events = EventLogger(monitor, options, has_times=self._position.get("timed", False))
        self._quiet_time = QuietTime(monitor)

        self._source = self._open_source()
        stack.callback(self._source.close)

        self._label_files: LabelSchedule | None = None
        if options.label_file:
            self._label_files = self._open_label_files()
            stack.callback(self._label_files.close)
            self._events.after_prediction = self._label_files.after_prediction

    def _open_source(self) -> EventSource:
        """Open the pipe, the file or the topics that the events come from."""
        options = self._options
        if options.kafka:
            return KafkaLines(options, self._position, self._events.time_of)
        store_files = checkpoints.files_of(options.checkpoint)
        return open_lines(options.file, options.follow, self._position, store_files)

    def _open_label_files(self) -> LabelSchedule:
        """Start on `--label-file`, whose pattern must skip the store and the file of events."""
        # This imports DuckDB, which takes a while.
        from streamauc._cli.watching.label_files.schedule import LabelSchedule

        options = self._options
        excluded = checkpoints.files_of(options.checkpoint) | {os.path.realpath(options.file)}
        return LabelSchedule(self._monitor, self._source, options, self._position, excluded)

    def stop(self, *_: object) -> None:
        """Handle a signal. This only asks the loop to stop, so that its turn is finished first."""
        self._is_stopped = True

    def run(self, display: Display) -> None:
        """Take turns until the inputs end or a signal comes, and then report a last time."""
        reported_at = time.monotonic()
        while not (self._is_stopped or self._is_finished()):
            self._take_turn()
            self._show_alerts(display)
            if time.monotonic() - reported_at >= self._options.interval:
                self._report(display)
                reported_at = time.monotonic()
        if self._is_finished():
            self._finish()
        self._show_alerts(display)
        self._report(display)

    def _is_finished(self) -> bool:
        """Whether the events have ended, and the files of labels have nothing more to give."""
        return self._source.ended and (self._label_files is None or self._label_files.is_finished)

    def _take_turn(self) -> None:
        """Log the labels that are due and the events that have come, in one transaction."""
        label_files = self._label_files
        if label_files is not None:
            label_files.prepare(self._deadline())
        waits_for_labels = label_files is not None and label_files.is_starting
        may_read = not self._source.ended and not waits_for_labels

        has_read = False
        with self._monitor.transaction():
            if label_files is not None and not waits_for_labels:
                label_files.log_due(self._deadline(), has_times=self._events.has_times)
            if may_read:
                has_read = self._read_events(self._deadline())
            self.bad_lines.check_and_print(self._events.predictions)
            self._save_position()

        if has_read or (label_files is not None and label_files.has_logged_since_asked()):
            self._quiet_time.end()
        elif may_read and not self._source.ended:
            # Before the first prediction, nothing shows whether the stream is a replay.
            may_advance = self._source.caught_up and self._events.predictions > 0
            self._quiet_time.go_on(may_advance=may_advance, has_times=self._events.has_times)

    def _deadline(self) -> float:
        """Return the monotonic time by which a step that starts at this moment should end."""
        return time.monotonic() + self._turn_length

    def _read_events(self, deadline: float) -> bool:
        """Log lines until the source pauses or time is up. Return whether there were any."""
        source = self._source
        has_read = False
        while True:
            is_quiet = True
            for line in source.read():
                is_quiet = False
                self._log_line(line)
            if is_quiet:
                return has_read
            has_read = True
            if source.ended or self._is_stopped or time.monotonic() >= deadline:
                return True

    def _log_line(self, line: bytes) -> None:
        """Log the event on a line, or count the line as malformed. A blank line is skipped."""
        try:
            if line.strip():
                self._events.log(line, self._source.timestamp)
        except MisreadingError:
            raise
        except ValueError as error:
            self.bad_lines.add(error, self._source.place)

    def _save_position(self) -> None:
        """Store how far the inputs have been read, as a part of the open transaction."""
        if not self._options.checkpoint:
            return
        # Old entries stay, so a checkpoint keeps its place in Kafka while it reads a file, and the
        # other way round.
        position = dict(self._position)
        position |= self._source.position()
        position |= restarts.remembered_flags(self._options)
        position["malformed"] = self.bad_lines.count
        position["timed"] = self._events.has_times
        if self._label_files is not None:
            position |= self._label_files.position()
        if position != self._position:
            self._monitor.position = position
            self._position = position

    def _finish(self) -> None:
        """Check the alerts at the end of the input, and tell of whatever has not been counted."""
        monitor = self._monitor
        monitor.flush()
        monitor.check_alerts()
        counts = monitor.counts()
        if counts["labels"]:
            self._events.warn_if_score_is_missing()
        if monitor.timeout_label is not None and counts["waiting"]:
            self._tell_of_waiting_rows(int(monitor.summary()["waiting_ids"]))
        if self._label_files is not None and self._label_files.pending_count:
            terminal.note(
                "no prediction has come, so the files of labels are left for the next run"
            )

    def _tell_of_waiting_rows(self, count: int) -> None:
        """Warn that some rows are left out, as their label timeout has not passed yet."""
        timeout = wording.duration(self._monitor.label_timeout.total_seconds())
        if self._options.checkpoint:
            remedy = "They stay in the checkpoint, for the next run"
        else:
            remedy = "To keep them for a later run, pass --checkpoint"
        terminal.note(
            f"Warning: the input has ended, and {count:,} rows still wait for the --label-timeout "
            f"of {timeout} to pass, as with --timeout-label a row counts only then. {remedy}"
        )

    def _show_alerts(self, display: Display) -> None:
        """Show each alert that has fired or recovered since the last call."""
        while self._alert_events:
            display.alert(self._alert_events.popleft())

    def _report(self, display: Display) -> None:
        """Show the monitor's problems and metrics, with what only the command knows."""
        parser = self._events.parser
        counts = {"malformed": self.bad_lines.count}
        fields = {"label": parser.label_fields, "score": parser.score_fields}
        if self._label_files is not None:
            counts["held_labels"] = self._label_files.pending_count
            fields["label"] = parser.label_fields or self._label_files.label_columns
        for problem in self._monitor.problems():
            self._warning_printer.show(problem)
        display.summary(counts, fields)
