"""Hands lines of JSON to a monitor."""

import json
import math
import time
from functools import lru_cache
from typing import Any

from streamauc import Monitor
from streamauc._cli import column_names, parsing
from streamauc._cli.flags import WatchOptions
from streamauc._cli.rendering import terminal
from streamauc._cli.watching.lines import MAX_LINE

# A stream whose events are stamped this many seconds from the wall clock is taken to keep up.
_LAG = 60


class Events:
    def __init__(self, monitor: Monitor, options: WatchOptions, position: dict[str, Any]) -> None:
        self._monitor, self._options = monitor, options
        self._fields = lru_cache(256)(self._find_fields)
        # Whether scores come with their own times.
        self._timed = position.get("timed", False) or bool(options.time)
        # Whether time goes on while no event comes, as it does not in a replay.
        self._live = position.get("live", False)
        self._doubted = False
        self._hear()
        self._started = self._heard

    def position(self) -> dict[str, bool]:
        return {"timed": self._timed, "live": self._live}

    def wait(self) -> None:
        """Let time pass while the source is quiet."""
        # Stamped events that are on their way, or in a source that is still connecting after a
        # restart, must not find that their time has passed.
        now, lag = time.time(), _LAG * self._timed
        if self._live and now - self._started >= lag:
            self._monitor.advance(now - lag)
        self._monitor.check_silence(self._silence + max(now - self._heard, 0))

    def _hear(self) -> None:
        self._heard, self._silence = time.time(), self._monitor.silence

    def log(self, line: bytes) -> None:
        """Log all of an event, or raise ValueError and log none of it."""
        if len(line) > MAX_LINE:
            raise ValueError(f"it is longer than {MAX_LINE:,} bytes")
        try:
            event = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"it is not JSON ({error})") from None
        if not isinstance(event, dict):
            raise ValueError("it is not a JSON object")
        values = [None if name is None else event[name] for name in self._fields(tuple(event))]
        if any(isinstance(value, list | dict) for value in values):
            raise ValueError("it has a list or an object where one value must be")
        label, score, key, stamp, weight = values
        if isinstance(label, str):
            label = parsing.label_or_none(
                label, (self._options.pos_label, self._options.ignore_label)
            )
        if (score is None and label is None) or (key is None and None in (score, label)):
            raise ValueError(
                "it needs a score and a label, or either one and an id; name those fields with "
                f"--score, --label and --id. It has {list(event)!r:.200}"
            )
        if self._options.weight and score is not None and weight is None:
            raise ValueError(f"it has no {self._options.weight!r}")
        # A count window has no use for the time of a row that waits for nothing.
        needed = self._options.span or self._options.time or None in (score, label)
        try:
            stamp = self._time(stamp)
        except ValueError:
            if needed:
                raise
            stamp = None
        monitor, unstamped = self._monitor, stamp is None
        if self._timed and score is not None and unstamped:
            if needed:
                raise ValueError(f"it has no {self._options.time or 'time, as other scores do'}")
            stamp = monitor.now or 0

        score, weight = (parsing.as_number(x) if isinstance(x, str) else x for x in (score, weight))
        # No id from JSON is a tuple.
        key = ("row", monitor.counts()["predictions"]) if key is None else parsing.as_id(key)
        sets_pace = score is not None and not (self._timed and unstamped)
        received = time.time() if unstamped and self._live and not sets_pace else None
        if label is None:
            monitor.log_prediction(key, score, timestamp=stamp, sample_weight=weight)
        elif score is None:
            monitor.log_label(key, label, timestamp=stamp, received=received)
        else:
            monitor.log_row(
                key, score, label, timestamp=stamp, sample_weight=weight, received=received
            )
        if sets_pace:
            self._timed |= not unstamped
            self._live = stamp is None or abs(stamp - time.time()) < _LAG
        self._hear()

    def _find_fields(self, names: tuple[str, ...]) -> list[str | None]:
        options, fields = self._options, []
        given = options.label, options.score, options.id, options.time, options.weight
        for role, name in zip(("label", "score", "id", "time", "weight"), given, strict=True):
            if name:
                found = column_names.named(name, names)
            else:
                found = [] if role == "weight" else column_names.obvious(role, names)
            if len(found) > 1:
                raise ValueError(f"{found} could each be the {role}; name one with --{role}")
            fields.append(found[0] if found else None)
        return fields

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
