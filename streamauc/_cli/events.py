"""Hands lines of JSON to a monitor."""

import json
import re
from datetime import datetime
from functools import lru_cache
from typing import Any

from dateutil.parser import isoparse

from streamauc._cli import columns, words
from streamauc._cli.lines import MAX_LINE
from streamauc._inputs import times
from streamauc._inputs.events import as_id
from streamauc._live.monitor import Monitor

# A stream whose events are stamped this close to the wall clock is taken to keep up with it.
_LAG = 60 * times.SECOND


class Events:
    def __init__(self, monitor: Monitor, options: Any, position: dict[str, Any]) -> None:
        self._monitor, self._options = monitor, options
        self._fields = lru_cache(256)(self._find_fields)
        # Whether scores come with their own times.
        self._timed = position.get("timed", False) or bool(options.time)
        # Whether time goes on while no event comes, as it does not in a replay.
        self._live = position.get("live", False)
        self._hear()
        self._started = self._heard

    def position(self) -> dict[str, bool]:
        return {"timed": self._timed, "live": self._live}

    def wait(self) -> None:
        """Let time pass while the source is quiet."""
        now, engine = times.now(), self._monitor._engine
        # Stamped events that are on their way, or in a source that is still connecting after a
        # restart, must not find that their time has passed.
        lag = _LAG * self._timed
        if self._live and now - self._started >= lag:
            self._monitor.advance((now - lag) / times.SECOND)
        with self._monitor._lock:
            engine.watch.check_silence(self._silence + now - self._heard, now)
        engine.watch.announce()

    def finish(self) -> None:
        """Check the alerts on the rows that came since the last check."""
        with self._monitor._lock:
            self._monitor._engine.check()
        self._monitor._engine.watch.announce()

    def _hear(self) -> None:
        engine = self._monitor._engine
        self._heard, self._silence = times.now(), max((engine.now or 0) - engine.last_label, 0)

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
            label = words.as_label(label)
            known = label in (self._options.pos_label, self._options.ignore_label)
            label = None if str(label).lower() in words.MISSING and not known else label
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
        engine, unstamped = self._monitor._engine, stamp is None
        if self._timed and score is not None and unstamped:
            if needed:
                raise ValueError(f"it has no {self._options.time or 'time, as other scores do'}")
            stamp = (engine.now or 0) / times.SECOND

        monitor, score, weight = self._monitor, _number(score), _number(weight)
        # As text, 7, 7.0 and "7" are one id. No id from JSON is a tuple.
        key = ("row", monitor.counts()["predictions"]) if key is None else str(as_id(key))
        if label is None:
            monitor.log_prediction(key, score, timestamp=stamp, sample_weight=weight)
        elif score is None:
            monitor.log_label(key, label, timestamp=stamp)
        else:
            monitor._log_pair(key, score, label, stamp, weight)
        if score is not None and not (self._timed and unstamped):
            self._timed |= not unstamped
            self._live = stamp is None or abs(stamp * times.SECOND - times.now()) < _LAG
        elif unstamped and self._live:
            engine.last_label = max(engine.last_label, times.now())
        self._hear()

    def _find_fields(self, names: tuple[str, ...]) -> list[str | None]:
        fields = []
        for role in ("label", "score", "id", "time", "weight"):
            given = getattr(self._options, role)
            if given:
                found = columns.named(given, names)
            elif role == "weight":
                found = []
            else:
                found = columns.obvious(role, names)
            if len(found) > 1:
                raise ValueError(f"{found} could each be the {role}; name one with --{role}")
            fields.append(found[0] if found else None)
        return fields

    def _time(self, stamp: Any) -> float | None:
        """Give epoch seconds."""
        if stamp is None:
            return None
        spelling = self._options.time_format
        try:
            if spelling in words.EPOCH_UNITS:
                stamp = float(stamp) * words.EPOCH_UNITS[spelling]
            elif spelling:
                stamp = datetime.strptime(str(stamp), spelling)
            elif isinstance(stamp, str):
                stamp = float(stamp) if re.fullmatch(r"\d{9,}\.?\d*", stamp) else isoparse(stamp)
        except (ValueError, OverflowError, re.error):
            wanted = spelling or "ISO 8601"
            raise ValueError(f"{stamp!r:.60} is no time in {wanted}; set --time-format") from None
        return times.as_time(stamp) / times.SECOND


def _number(value: Any) -> Any:
    return float(value) if isinstance(value, str) else value
