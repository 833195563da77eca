"""Hands lines of JSON to a monitor."""

import json
from datetime import datetime
from functools import lru_cache
from typing import Any

import numpy as np
from dateutil.parser import isoparse

from streamauc._cli import columns, words
from streamauc._cli.lines import MAX_LINE
from streamauc._inputs import times
from streamauc._inputs.events import usual_event
from streamauc._live.logged import classes_of
from streamauc._live.monitor import Monitor

# A stream whose events are stamped this close to the wall clock is taken to keep up with it.
_LIVE = 60 * times.SECOND


class Events:
    def __init__(self, monitor: Monitor, options: Any) -> None:
        self._monitor, self._options = monitor, options
        self._fields = lru_cache(256)(self._find_fields)
        #: Whether time goes on while no event comes, as it does not in a replay.
        self.live = False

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
        if self._options.time and stamp is None:
            raise ValueError(f"it has no {self._options.time!r}")
        if self._options.weight and score is not None and weight is None:
            raise ValueError(f"it has no {self._options.weight!r}")

        monitor, stamp = self._monitor, self._time(stamp)
        labels = monitor.window._labels
        if label is not None and not usual_event(labels, label, 0.0):
            classes_of(np.array([label], object), labels)  # refuses it before the score is logged
        # As text, 7 and "7" are one id. No id from JSON is a tuple.
        key = ("row", monitor.counts()["predictions"]) if key is None else str(key)
        if score is not None:
            weight = _number(weight)
            monitor.log_prediction(key, _number(score), timestamp=stamp, sample_weight=weight)
        if label is not None:
            monitor.log_label(key, label, timestamp=stamp)
        self.live = abs(times.as_time(stamp) - times.now()) < _LIVE

    def _find_fields(self, names: tuple[str, ...]) -> list[str | None]:
        fields = []
        for role in ("label", "score", "id", "time", "weight"):
            given = getattr(self._options, role)
            if given:
                found = columns.named(given, names)
            elif role == "weight" or (role == "time" and self._options.span is None):
                found = []
            else:
                found = columns.obvious(role, names)
            if len(found) > 1:
                raise ValueError(f"{found} could each be the {role}; name one with --{role}")
            fields.append(found[0] if found else None)
        return fields

    def _time(self, stamp: Any) -> Any:
        spelling = self._options.time_format
        try:
            if stamp is None or spelling in words.EPOCH_UNITS:
                return stamp and float(stamp) * words.EPOCH_UNITS[spelling]
            if spelling:
                return datetime.strptime(str(stamp), spelling)
            if not isinstance(stamp, str):
                return stamp
            return (
                float(stamp)
                if stamp.replace(".", "").isdigit() and len(stamp) > 8
                else isoparse(stamp)
            )
        except (ValueError, OverflowError):
            raise ValueError(f"{stamp!r:.60} is no ISO 8601 time; pass --time-format") from None


def _number(value: Any) -> Any:
    return float(value) if isinstance(value, str) else value
