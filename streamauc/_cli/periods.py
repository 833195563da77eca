"""The periods of --every, which are equal lengths of time or months of the calendar.

They are cut by the clocks of UTC or of --zone. So a day has 23 hours when daylight saving starts.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from streamauc._arrays import Array
from streamauc._cli import parsing
from streamauc._cli.zones import Zone

#: The days of the week, starting with that on which the epoch fell.
WEEKDAYS = ("thursday", "friday", "saturday", "sunday", "monday", "tuesday", "wednesday")

_CALENDAR_PERIOD = re.compile(r"(?P<count>\d{1,4})\s*(?P<unit>mo|q|y)")
_MONTHS_IN = {"mo": 1, "q": 3, "y": 12}
# These lengths are in microseconds. The last is a little over 3,000 years.
_SECOND = 10**6
_HOUR = 3600 * _SECOND
_DAY = 24 * _HOUR
_WEEK = 7 * _DAY
_MAX_LENGTH = 10**17


@dataclass(frozen=True)
class Periods:
    """A division of time into periods that are numbered from the epoch.

    These fields are saved under their names, so to rename one is to change the saved format.
    """

    #: The length of a period, in months if `by_calendar`, and otherwise in microseconds.
    length: int
    by_calendar: bool = False
    #: How many microseconds after the epoch period 0 starts. Only --week-start moves it.
    shift: int = 0
    #: The name of the time zone, or None for UTC.
    zone: str | None = None

    @classmethod
    def of(cls, every: str, week_start: str | None, zone: Zone | None = None) -> Periods:
        """Parse the flags --every and --week-start."""
        zone_name = zone.name if zone else None
        calendar = _CALENDAR_PERIOD.fullmatch(every.strip())
        if calendar:
            months = int(calendar["count"]) * _MONTHS_IN[calendar["unit"]]
            periods = cls(months, by_calendar=True, zone=zone_name)
        else:
            days_after_epoch = WEEKDAYS.index(week_start) if week_start else 0
            periods = cls(_microseconds(every), shift=days_after_epoch * _DAY, zone=zone_name)
        if not 0 < periods.length <= _MAX_LENGTH:
            raise ValueError("--every must be above 0, and under 3,000 years")
        if week_start and not periods.week_start:
            raise ValueError("--week-start needs whole weeks, such as --every 1w")
        return periods

    @property
    def week_start(self) -> str | None:
        """The weekday on which each period starts, if the periods are whole weeks."""
        if self.by_calendar or self.length % _WEEK:
            return None
        return WEEKDAYS[self.shift // _DAY]

    def numbers(self, seconds: Array) -> Array:
        """Return the number of the period that each time is in."""
        moments: Array = (seconds * _SECOND).round().astype(np.int64) - self.shift
        if self.zone:
            offsets = Zone(self.zone).offsets_at(seconds) * _SECOND
            moments += offsets % self.length if self._divides_an_hour else offsets
        if self.by_calendar:
            moments = moments.astype("datetime64[us]").astype("datetime64[M]").astype(np.int64)
        return moments // self.length

    def start(self, number: int) -> str:
        """Return when a period starts, in ISO 8601. It ends in Z, or in the zone's offset."""
        moment = np.datetime64(number * self.length + self.shift, "M" if self.by_calendar else "us")
        start = moment.astype("datetime64[s]")
        if not self.zone:
            return f"{start}Z"

        zone = Zone(self.zone)
        seconds = np.array([start.astype(np.int64)])
        if self._divides_an_hour:
            seconds -= zone.offsets_at(seconds) * _SECOND % self.length // _SECOND
        else:
            seconds = zone.to_epoch(seconds)
        return zone.iso(int(seconds[0]))

    @property
    def _divides_an_hour(self) -> bool:
        """Whether the periods are cut by elapsed time, so that a repeated hour gets its own."""
        return not self.by_calendar and _HOUR % self.length == 0


def _microseconds(every: str) -> int:
    """Parse a length of time. A huge one is capped above `_MAX_LENGTH`, as `round` refuses inf."""
    try:
        seconds = parsing.as_seconds(every)
    except ValueError as error:
        raise ValueError(f"--every {error}, or by the calendar 1mo, 1q or 1y") from None
    return round(min(seconds * _SECOND, 2 * _MAX_LENGTH))
