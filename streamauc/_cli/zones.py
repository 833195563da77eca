"""The time zone of --zone, which turns epoch seconds into the times on its clocks, and back.

A *clock time* counts the seconds from 1970-01-01 00:00 on the zone's clocks, so that each local day
is 86,400 of them, even when daylight saving starts or ends.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from streamauc._arrays import Array

_OFFSET = re.compile(r"(?P<sign>[-+])(?P<hours>[01]?\d|2[0-3])(:?(?P<minutes>[0-5]\d))?")
_NAMES_OF_UTC = ("utc", "etc/utc", "z")
_DAY = 86_400
_EPOCH = datetime(1970, 1, 1)
#: Python's dates start in the year 1. Earlier times take the offset of this one, in the year 69.
_EARLIEST = -6e10


class Zone:
    """A zone of the IANA database, or a fixed offset from UTC."""

    def __init__(self, name: str) -> None:
        """Parse a name such as Asia/Tokyo, or an offset such as +09:00."""
        self.rules = _rules_of(name.strip())
        #: The one spelling that is shown and saved.
        self.name = str(self.rules).removeprefix("UTC") or "UTC"

    def offsets_at(self, epoch_seconds: Array) -> Array:
        """Return by how many seconds the clocks are ahead of UTC at each moment."""
        return _offsets(epoch_seconds, self._offset_at)

    def to_epoch(self, clock_times: Array) -> Array:
        """Convert clock times to epoch seconds. Of two moments with one time, take the first."""
        return np.asarray(clock_times - _offsets(clock_times, self._offset_on_clock))

    def iso(self, epoch_seconds: int) -> str:
        """Write a moment in ISO 8601, as the zone's clocks show it and with their offset."""
        offset = self._offset_at(max(epoch_seconds, _EARLIEST))
        suffix = str(timezone(offset)).removeprefix("UTC") or "+00:00"
        clock_time = epoch_seconds + int(offset.total_seconds())
        return f"{np.datetime64(clock_time, 's')}{suffix}"

    def _offset_at(self, epoch_seconds: float) -> timedelta:
        """Return the offset from UTC at one moment."""
        moment = _EPOCH.replace(tzinfo=timezone.utc) + timedelta(seconds=epoch_seconds)
        return moment.astimezone(self.rules).utcoffset() or timedelta()

    def _offset_on_clock(self, clock_time: float) -> timedelta:
        """Return the offset from UTC when the clocks show one time."""
        return self.rules.utcoffset(_EPOCH + timedelta(seconds=clock_time)) or timedelta()


def zone_named(name: str | None) -> Zone | None:
    """Parse --zone. UTC gives None, as no flag does, so that their saved states merge."""
    if name is None or name.casefold() in _NAMES_OF_UTC:
        return None
    zone = Zone(name)
    return None if zone.name == "UTC" else zone


def _rules_of(name: str) -> tzinfo:
    """Return Python's object for a zone."""
    offset = _OFFSET.fullmatch(name)
    if offset:
        size = timedelta(hours=int(offset["hours"]), minutes=int(offset["minutes"] or 0))
        return timezone(-size if offset["sign"] == "-" else size)
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(
            f"{name!r:.80} is no time zone; give --zone a name such as Asia/Tokyo, or an offset "
            "such as +09:00"
        ) from None


def _offsets(times: Array, offset_of: Callable[[float], timedelta]) -> Array:
    """Return each time's offset in seconds. It asks twice for each day, unless the clocks change.

    That relies on no zone changing its clocks and changing them back within one day.
    """

    def look_up(seconds: Array) -> Array:
        return np.array([offset_of(time).total_seconds() for time in seconds.tolist()], np.int64)

    times = np.maximum(times, _EARLIEST)
    days, day_of_row = np.unique(times // _DAY, return_inverse=True)
    at_start = look_up(days * _DAY)
    at_end = look_up((days + 1) * _DAY)
    offsets: Array = at_start[day_of_row]

    on_day_of_change = (at_start != at_end)[day_of_row]
    seconds, second_of_row = np.unique(np.floor(times[on_day_of_change]), return_inverse=True)
    offsets[on_day_of_change] = look_up(seconds)[second_of_row]
    return offsets
