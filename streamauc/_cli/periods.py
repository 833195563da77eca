"""The periods of `--every`: equal lengths of time, or months of the calendar. All are in UTC."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from streamauc._arrays import Array
from streamauc._cli import parsing

#: From the day of the week on which the epoch fell.
WEEKDAYS = ("thursday", "friday", "saturday", "sunday", "monday", "tuesday", "wednesday")
_MONTHS = {"mo": 1, "q": 3, "y": 12}
_DAY = 86_400 * 10**6


@dataclass(frozen=True)
class Periods:
    #: In months, or else in microseconds.
    length: int
    by_calendar: bool = False
    #: The microseconds by which they start after the epoch.
    shift: int = 0

    @classmethod
    def of(cls, every: str, week_start: str | None) -> Periods:
        if found := re.fullmatch(r"(\d{1,4})\s*(mo|q|y)", every.strip()):
            periods = cls(int(found[1]) * _MONTHS[found[2]], by_calendar=True)
        else:
            try:
                length = round(1e6 * min(parsing.as_seconds(every), 1e12))
            except ValueError as error:
                raise ValueError(f"--every {error}, or by the calendar 1mo, 1q or 1y") from None
            periods = cls(length, shift=WEEKDAYS.index(week_start or WEEKDAYS[0]) * _DAY)
        if not 0 < periods.length <= 10**17:
            raise ValueError("--every must be above 0, and under 3,000 years")
        if week_start and not periods.week_start:
            raise ValueError("--week-start needs whole weeks, such as --every 1w")
        return periods

    @property
    def week_start(self) -> str | None:
        whole = not self.by_calendar and self.length % (7 * _DAY) == 0
        return WEEKDAYS[self.shift // _DAY] if whole else None

    def numbers(self, seconds: Array) -> Array:
        """The number of the period that each time is in."""
        moments: Array = (seconds * 1e6).round().astype(np.int64) - self.shift
        if self.by_calendar:
            moments = moments.astype("M8[us]").astype("M8[M]").astype(np.int64)
        return moments // self.length

    def start(self, number: int) -> str:
        moment = np.datetime64(number * self.length + self.shift, "M" if self.by_calendar else "us")
        return f"{moment.astype('M8[s]')}Z"
