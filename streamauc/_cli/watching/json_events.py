"""Logs the event on each line of JSON with a monitor, under the right time.

`fields` finds the parts of an event. This module decides whether they make a prediction, a label
or a whole row, and which time the event has.
"""

import math
import time
from collections.abc import Callable
from typing import Any

from streamauc import Monitor
from streamauc._cli import column_names, parsing
from streamauc._cli.flags import WatchOptions
from streamauc._cli.rendering import terminal
from streamauc._cli.watching.fields import JsonEvent, JsonEventParser


class SmallTimeError(ValueError):
    """A time is a number so small that its unit cannot be told."""


class EventLogger:
    """Logs the lines of one stream.

    It keeps what it needs to know of the monitor in its attributes, since each read of the monitor
    would cost a commit.
    """

    def __init__(self, monitor: Monitor, options: WatchOptions, *, has_times: bool) -> None:
        """Start on a stream. `has_times` is whether the predictions of earlier runs had times."""
        self._monitor = monitor
        self._options = options
        self.parser = JsonEventParser(options)
        #: How many predictions the monitor has had.
        self.predictions = monitor.counts()["predictions"]
        #: Whether predictions carry their times.
        self.has_times = has_times or bool(options.time)
        #: This is called with the id and the time of each prediction that comes without its label.
        #: The main loop sets it if there is a `--label-file`.
        self.after_prediction: Callable[[str, float | None], None] | None = None

        #: Whether some event has had the `--score`, or its lack has been warned of.
        self._has_checked_score = self.predictions > 0
        self._has_warned_of_dates = False
        now = monitor.now
        self._last_time = now
        # If a checkpoint's time is a small number, its stream counts seconds from a start of its
        # own, so more such times are expected.
        self._accepts_small_times = now is not None and now < parsing.sure_epochs()[0]

    def time_of(self, line: bytes) -> float | None:
        """Return the time of the event on a line, or None if it has none or is malformed."""
        try:
            return self._epoch_seconds(self.parser.parse(line).time)
        except ValueError:
            return None

    def log(self, line: bytes, sent_at: float | None) -> None:
        """Log all of an event, or raise ValueError and log none of it.

        `sent_at` is Kafka's timestamp of the message, if there is one.
        """
        event = self.parser.parse(line)
        has_score = event.score is not None
        has_label = event.label is not None
        if not self._has_checked_score:
            self._check_score_name(event)
        is_whole_row = has_score and has_label
        can_be_joined = event.id is not None and (has_score or has_label)
        if not (is_whole_row or can_be_joined):
            raise ValueError(
                "it needs a score and a label, or either one and an id; name those fields with "
                f"--score, --label and --id. It has {event.field_names!r:.200}"
            )

        timestamp = self._timestamp(event, sent_at, is_whole_row)
        event_id = None if event.id is None else parsing.as_id(event.id)
        if not has_score:
            self._monitor.log_label(event_id, event.label, timestamp=timestamp)
            return

        keywords = {"timestamp": timestamp, "sample_weight": event.weight}
        keywords |= event.group_and_cluster
        if is_whole_row:
            self._monitor.log_row(event_id, event.score, event.label, **keywords)
        else:
            self._monitor.log_prediction(event_id, event.score, **keywords)
        self.predictions += 1
        if timestamp is not None:
            self.has_times = True
            self._last_time = timestamp
        if self.after_prediction is not None and not is_whole_row and event_id is not None:
            self.after_prediction(event_id, timestamp)

    def warn_if_score_is_missing(self, hint: str = "") -> None:
        """Warn, at most once, if no event so far has had the `--score`."""
        if self._options.score and not self._has_checked_score:
            names = ", ".join(self._options.score)
            terminal.note(
                f"Warning: no event has had the --score {names!r}, so check its name{hint}"
            )
        self._has_checked_score = True

    def _check_score_name(self, event: JsonEvent) -> None:
        """Warn if the first event that seems to have a score lacks the one of `--score`."""
        if event.score is not None:
            self._has_checked_score = True
        elif column_names.obvious("score", event.field_names):
            self.warn_if_score_is_missing(f"; one has {event.field_names!r:.200}")

    def _timestamp(
        self, event: JsonEvent, sent_at: float | None, is_whole_row: bool
    ) -> float | None:
        """Choose the time to log an event under. None stands for the time of its arrival."""
        options = self._options
        # A window of rows has no use for the time of a row that waits for no label.
        needs_time = options.span or options.time or not is_whole_row
        try:
            seconds = self._epoch_seconds(event.time)
        except ValueError:
            if needs_time:
                raise
            seconds = None
        if seconds is not None:
            return seconds

        # A label may always do without a time, and so may a prediction if no other has one.
        if event.score is None or not self.has_times:
            return sent_at
        if sent_at is not None and not options.time:
            return sent_at
        if needs_time:
            raise ValueError(f"it has no {options.time or 'time, as other scores do'}")
        return self._last_time

    def _epoch_seconds(self, value: Any) -> float | None:
        """Read a time as an event spells it. Return None if it is missing."""
        if value is None:
            return None
        try:
            seconds = parsing.as_time(value, self._options.time_format)
        except parsing.DoubtfulTimeError as doubt:
            seconds = self._resolve_doubt(value, doubt)
        return None if math.isnan(seconds) else seconds

    def _resolve_doubt(self, value: Any, doubt: parsing.DoubtfulTimeError) -> float:
        """Take the likeliest reading of a doubtful time, or refuse it if there is no safe one."""
        if doubt.is_small_number:
            if self._accepts_small_times:
                return doubt.seconds
            if doubt.like_a_date:
                raise doubt
            raise SmallTimeError(
                f"the time {value!r:.80} is too small to show its unit; pass --time-format s for "
                "seconds, or ms, us or ns"
            )
        if not self._has_warned_of_dates:
            reading = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(doubt.seconds))
            terminal.note(f"Warning: {doubt}. It is taken as {reading}")
            self._has_warned_of_dates = True
        return doubt.seconds
