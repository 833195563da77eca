"""Hands lines of JSON to a monitor."""

import math
import time
from collections.abc import Callable
from typing import Any

from streamauc import Monitor
from streamauc._cli import column_names, parsing
from streamauc._cli.flags import WatchOptions
from streamauc._cli.rendering import terminal
from streamauc._cli.watching.fields import Fields, Parts


class SmallTimeError(ValueError):
    """A time is a number so small that its unit cannot be told."""


class Events:
    """It never reads the monitor for an event, since each read costs a commit."""

    def __init__(self, monitor: Monitor, options: WatchOptions, position: dict[str, Any]) -> None:
        self._monitor = monitor
        self._options = options
        self._fields = Fields(options)
        self.read = self._fields.read
        #: How many predictions the monitor has had.
        self.predictions = monitor.counts()["predictions"]
        #: Whether predictions come with their own times.
        self.timed: bool = position.get("timed", False) or bool(options.time)
        #: Called with the id and the time of each prediction that comes without its label.
        self.after_prediction: Callable[[str, float | None], None] | None = None
        # Whether any event has had the --score, or its lack has been told of.
        self._scored = self.predictions > 0
        self._has_warned_of_dates = False
        now = monitor.now
        self._last_time = now
        # A checkpoint that has been counting seconds from its own start goes on so.
        self._takes_small_times = now is not None and now < parsing.sure_epochs()[0]

    def time_of(self, line: bytes) -> float | None:
        try:
            return self._time(self._fields.of(line).time)
        except ValueError:
            return None

    def log(self, line: bytes, sent: float | None) -> None:
        """Log all of an event, or raise ValueError and log none of it. `sent` is Kafka's time."""
        event = self._fields.of(line)
        label = event.label
        score = event.score
        if not self._scored and (score is not None or column_names.obvious("score", event.names)):
            self.check_scored(event)
        is_whole = score is not None and label is not None
        if not is_whole and (event.id is None or (score is None and label is None)):
            raise ValueError(
                "it needs a score and a label, or either one and an id; name those fields with "
                f"--score, --label and --id. It has {event.names!r:.200}"
            )

        stamp = self._stamp(event, sent, is_whole)
        key = None if event.id is None else parsing.as_id(event.id)
        if score is None:
            self._monitor.log_label(key, label, timestamp=stamp)
            return
        given = {"timestamp": stamp, "sample_weight": event.weight, **event.keys}
        if is_whole:
            self._monitor.log_row(key, score, label, **given)
        else:
            self._monitor.log_prediction(key, score, **given)
        self.predictions += 1
        if stamp is not None:
            self.timed = True
            self._last_time = stamp
        if self.after_prediction is not None and not is_whole and key is not None:
            self.after_prediction(key, stamp)

    def check_scored(self, event: Parts | None = None) -> None:
        """Warn, once, if neither this event nor any before it has had the --score."""
        if self._options.score and not self._scored and (event is None or event.score is None):
            hint = f"; one has {event.names!r:.200}" if event else ""
            names = ", ".join(self._options.score)
            terminal.note(
                f"Warning: no event has had the --score {names!r}, so check its name{hint}"
            )
        self._scored = True

    def _stamp(self, event: Parts, sent: float | None, is_whole: bool) -> float | None:
        """The time to log an event under, or None for that of its arrival."""
        options = self._options
        # A window of rows has no use for the time of a row that waits for nothing.
        is_needed = options.span or options.time or not is_whole
        try:
            stamp = self._time(event.time)
        except ValueError:
            if is_needed:
                raise
            stamp = None
        if stamp is not None:
            return stamp
        if event.score is None or not self.timed:
            return sent
        if sent is not None and not options.time:
            return sent
        if is_needed:
            raise ValueError(f"it has no {options.time or 'time, as other scores do'}")
        return self._last_time

    def _time(self, stamp: Any) -> float | None:
        """Give epoch seconds."""
        if stamp is None:
            return None
        try:
            seconds = parsing.as_time(stamp, self._options.time_format)
        except parsing.DoubtfulTimeError as doubt:
            seconds = self._likely_time(stamp, doubt)
        return None if math.isnan(seconds) else seconds

    def _likely_time(self, stamp: Any, doubt: parsing.DoubtfulTimeError) -> float:
        if doubt.is_small_number:
            if self._takes_small_times:
                return doubt.seconds
            if doubt.like_a_date:
                raise doubt
            raise SmallTimeError(
                f"the time {stamp!r:.80} is too small to show its unit; pass --time-format s for "
                "seconds, or ms, us or ns"
            )
        if not self._has_warned_of_dates:
            taken = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(doubt.seconds))
            terminal.note(f"Warning: {doubt}. It is taken as {taken}")
            self._has_warned_of_dates = True
        return doubt.seconds
