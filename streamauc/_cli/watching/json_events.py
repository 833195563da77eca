"""Hands lines of JSON to a monitor."""

import contextlib
import math
import time
from typing import Any

from streamauc import Monitor
from streamauc._cli import column_names, parsing
from streamauc._cli.flags import WatchOptions
from streamauc._cli.rendering import terminal
from streamauc._cli.watching.fields import Fields, Parts

# A stream whose events are stamped this many seconds from the wall clock is taken to keep up.
_LAG = 60


class Events:
    def __init__(self, monitor: Monitor, options: WatchOptions, position: dict[str, Any]) -> None:
        self._monitor, self._options = monitor, options
        self._fields = Fields(options)
        self.read = self._fields.read
        # Whether any event has had the --score, or its lack has been told of.
        self._scored = bool(monitor.counts()["predictions"])
        # Whether scores come with their own times.
        self._timed = position.get("timed", False) or bool(options.time)
        # Whether time goes on while no event comes, as it does not in a replay.
        self._live = position.get("live", False)
        # Whether the default --max-skew is still that for whole rows.
        self._loose = position.get("loose", not position) and options.max_skew is None
        self._doubted, self._last = False, 0.0
        self._hear()
        self._started = self._heard

    def position(self) -> dict[str, bool]:
        return {"timed": self._timed, "live": self._live, "loose": self._loose}

    def wait(self, caught_up: bool) -> None:
        """Let time pass while the source is quiet."""
        # Stamped events that are on their way, or in a source that is still connecting after a
        # restart, must not find that their time has passed.
        now, lag = time.time(), _LAG * self._timed
        if caught_up and self._live and now - self._started >= lag:
            self._monitor.advance(now - lag)
        self._monitor.check_silence(self._silence + max(now - self._heard, 0))

    def _hear(self) -> None:
        self._heard, self._silence = time.time(), self._monitor.silence

    def time_of(self, line: bytes) -> float | None:
        with contextlib.suppress(ValueError):
            return self._time(self._fields.of(line).time)
        return None

    def log(self, line: bytes, sent: float | None) -> None:
        """Log all of an event, or raise ValueError and log none of it. `sent` is Kafka's time."""
        label, score, key, stamp, weight, keys, names = parts = self._fields.of(line)
        if not self._scored and (score is not None or column_names.obvious("score", names)):
            self.check_scored(parts)
        if (score is None and label is None) or (key is None and None in (score, label)):
            raise ValueError(
                "it needs a score and a label, or either one and an id; name those fields with "
                f"--score, --label and --id. It has {names!r:.200}"
            )
        # A count window has no use for the time of a row that waits for nothing.
        needed = self._options.span or self._options.time or None in (score, label)
        try:
            stamp = self._time(stamp)
        except ValueError:
            if needed:
                raise
            stamp = None
        stamp = sent if stamp is None and not (self._options.time and score is not None) else stamp
        monitor, unstamped = self._monitor, stamp is None
        if self._timed and score is not None and unstamped:
            if needed:
                raise ValueError(f"it has no {self._options.time or 'time, as other scores do'}")
            stamp = self._last if monitor.now is None else monitor.now

        key = None if key is None else parsing.as_id(key)
        sets_pace = score is not None and not (self._timed and unstamped)
        received = time.time() if unstamped and self._live and not sets_pace else None
        given = {"timestamp": stamp, "sample_weight": weight, **keys}
        if self._loose and None in (score, label) and monitor.max_skew:
            skew = min(self._options.label_timeout / 2, monitor.max_skew.total_seconds())
            monitor.max_skew, self._loose = skew, False
        if label is None:
            monitor.log_prediction(key, score, **given)
        elif score is None:
            monitor.log_label(key, label, timestamp=stamp, received=received)
        else:
            monitor.log_row(key, score, label, received=received, **given)
        if sets_pace:
            self._timed |= not unstamped
            # In a replay, one event with today's date must not set the wall clock going.
            clocks = (stamp,) if self._live else (stamp, monitor.now)
            self._live = all(own is None or abs(own - time.time()) < _LAG for own in clocks)
            self._last = stamp or 0
        self._hear()

    def check_scored(self, event: Parts | None = None) -> None:
        """Warn, once, if neither this event nor any before it has had the --score."""
        if self._options.score and not self._scored and (event is None or event.score is None):
            hint = f"; one has {event.names!r:.200}" if event else ""
            names = ", ".join(self._options.score)
            terminal.note(
                f"Warning: no event has had the --score {names!r}, so check its name{hint}"
            )
        self._scored = True

    def _time(self, stamp: Any) -> float | None:
        """Give epoch seconds."""
        try:
            seconds = (
                math.nan if stamp is None else parsing.as_time(stamp, self._options.time_format)
            )
        except parsing.DoubtfulTimeError as doubt:
            # A stream may well count seconds from its own start, so that must keep working.
            now = self._monitor.now
            if doubt.like_a_date and (now is None or now >= parsing.sure_epochs()[0]):
                raise
            if not self._doubted:
                taken = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(doubt.seconds))
                terminal.note(f"Warning: {doubt}. It is taken as {taken}")
            self._doubted, seconds = True, doubt.seconds
        return None if math.isnan(seconds) else seconds
