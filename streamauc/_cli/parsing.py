"""Parses single values: labels, ids, numbers, times and durations.

The columns of a file, the fields of an event and the flags all go through here, so that every
command reads a value alike.
"""

import contextlib
import math
import re
import time
from collections.abc import Container, Iterable
from datetime import datetime, timezone, tzinfo
from decimal import Decimal, InvalidOperation

from streamauc._cli.flags import MissingFlagError

#: The spellings of a missing value, in lower case. The last is the \N of database dumps.
MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "\\n"}
#: Up to here a float holds every integer.
MAX_INTEGER = 1 << 53
#: How many units of epoch time make a second, by the names that --time-format takes.
EPOCH_UNITS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
#: A time that is this many seconds from the epoch, or about 3,000 years, is refused.
MAX_SECONDS = 1e11

_DAY = 86_400
_SECONDS_IN = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": _DAY, "w": 7 * _DAY}
#: In epoch seconds, this is in 1973.
_EARLIEST_SURE_EPOCH = 1e8

_NUMERIC_LABEL = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?")
_INTEGER = re.compile(r"[-+]?\d+")
_FRACTION = re.compile(r"[-+]?\d*[.,]\d+([eE][-+]?\d+|\s*%)?")
_NUMERIC_TIME = re.compile(r"[-+]?\d+\.?\d*([eE][-+]?\d+)?")
_DATE_AS_DIGITS = re.compile(r"(19|20)\d\d[01]\d[0-3]\d")
_DURATION = re.compile(r"(?P<count>\d+\.?\d*)\s*(?P<unit>[a-z]*)")

_HOURS = ("", " %H:%M:%S", " %H:%M")
_HOURS_WITH_AM_PM = (*_HOURS, " %I:%M:%S %p", " %I:%M %p")
_DATES = ("%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y")
_AMBIGUOUS_DATES = ("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y")
#: A *spelling* is a format for `strptime`. These read only one way, as those of ISO 8601 do.
UNAMBIGUOUS_SPELLINGS = [date + hour for date in _DATES for hour in _HOURS]
#: Those in which a single date, such as 01/02/2024, may not show which part is the day.
_AMBIGUOUS_SPELLINGS = [date + hour for date in _AMBIGUOUS_DATES for hour in _HOURS_WITH_AM_PM]
#: Those with two digits for the year. That might also come first, so they are only ever suggested.
_SHORT_YEAR_SPELLINGS = [spelling.replace("%Y", "%y") for spelling in _AMBIGUOUS_SPELLINGS]
_NAME_A_FORMAT = "say how with --time-format, such as %d/%m/%Y, %m/%d/%Y, %Y%m%d, s or ms"


class DoubtfulTimeError(ValueError):
    """A time has a likely reading, but no sure one."""

    def __init__(
        self, message: str, seconds: float, *, is_small_number: bool, like_a_date: bool
    ) -> None:
        super().__init__(message)
        #: The likely reading.
        self.seconds = seconds
        #: Whether that reading is a small number of seconds. If not, it is a date such as 20240131.
        self.is_small_number = is_small_number
        #: Whether it has the digits of a date, as 20240131 has.
        self.like_a_date = like_a_date


def as_label(text: str) -> int | float | str:
    """Parse a label, so that 1, 1.0 and TRUE are the same. Other words stay text."""
    text = text.strip()
    lower = text.lower()
    if lower == "true":
        return 1
    if lower == "false":
        return 0
    if not _NUMERIC_LABEL.fullmatch(text):
        return text
    try:
        number = Decimal(text.replace(",", "."))
    except InvalidOperation:
        return text
    return int(number) if number == number.to_integral_value() else float(number)


def label_or_none(text: str, known: Container[object]) -> int | float | str | None:
    """Parse a label, or return None if it is missing. A `known` label is never missing."""
    label = as_label(text)
    if str(label).lower() in MISSING and label not in known:
        return None
    return label


def as_id(value: object) -> str:
    """Return an id as text, so that 7, 7.0 and "7" are the same."""
    if isinstance(value, float) and not (value.is_integer() and abs(value) < MAX_INTEGER):
        raise ValueError(f"an id is a string or an integer, not {value!r}")
    if isinstance(value, float | bool):
        return str(int(value))
    return str(value)


def as_number(text: str, decimal: str | None = None) -> float:
    """Parse a number, or return NaN if it is missing. 80% is 0.8.

    `decimal` is the decimal mark. It is None for a command that has no --decimal to suggest.
    """
    text = text.strip()
    if text.lower() in MISSING:
        return math.nan
    with_point = text
    if decimal == ",":
        # A point becomes "!", so that a number which has one fails to convert.
        with_point = text.replace(".", "!").replace(",", ".")
    if with_point.endswith("%"):
        # An exponent gives just the float that 0.07 does, where 7 / 100 may be rounded otherwise.
        with_point = with_point.removesuffix("%").rstrip() + "e-2"
    try:
        number = float(with_point)
    except ValueError:
        message = f"{text!r:.80} is no number"
        if decimal and _FRACTION.fullmatch(text):
            mark = "," if "," in text else "."
            message += f"; if {mark!r} is the decimal mark, pass --decimal {mark}"
            raise MissingFlagError(message, decimal=mark) from None
        raise ValueError(message) from None
    if math.isinf(number) and "inf" not in text.lower():
        raise ValueError(f"{text!r:.80} is too large for a float")
    if _INTEGER.fullmatch(text) and abs(Decimal(text)) > MAX_INTEGER:
        raise ValueError(f"{text!r:.80} is an integer past 2^53, which a float cannot hold")
    return number


def as_seconds(text: str) -> float:
    """Parse a duration such as 15m."""
    duration = _DURATION.fullmatch(text.strip())
    if duration is None or duration["unit"] not in _SECONDS_IN:
        raise ValueError(f"{text!r} is no duration; write one like 30s, 15m, 6h, 1d or 2w")
    return float(duration["count"]) * _SECONDS_IN[duration["unit"]]


def sure_epochs() -> tuple[float, float]:
    """Return the least and the greatest number that is surely a time in epoch seconds.

    A number before 1973 or past next year is likelier a date, such as 20240131 or 2024013112.
    """
    return _EARLIEST_SURE_EPOCH, time.time() + 365 * _DAY


def as_time(value: str | float, spelling: str | None, zone: tzinfo = timezone.utc) -> float:
    """Parse a time as epoch seconds, or return NaN if it is missing.

    `spelling` is the --time-format, if any. A time without an offset is in the `zone`.
    """
    text = str(value).strip()
    if text.lower() in MISSING:
        return math.nan
    is_number = _NUMERIC_TIME.fullmatch(text) is not None
    is_bare_number = is_number and not spelling
    try:
        if spelling in EPOCH_UNITS:
            seconds = float(text) / EPOCH_UNITS[spelling]
        elif is_bare_number:
            seconds = float(text)
        else:
            seconds = _date_as_seconds(text, spelling, zone)
    except (ValueError, OverflowError, re.error):
        of_short_years = [spelling for spelling in _SHORT_YEAR_SPELLINGS if _fits(text, spelling)]
        fitting = orders_that_fit([text]) or of_short_years
        if not fitting:
            raise ValueError(_unsure_time(value, _NAME_A_FORMAT)) from None
        remedy = "pass " + " or ".join(f"--time-format '{order}'" for order in fitting)
        raise MissingFlagError(_unsure_time(value, remedy), time_format=fitting[0]) from None

    if not abs(seconds) < MAX_SECONDS:
        if is_number:
            remedy = "pass --time-format ms for milliseconds, or us or ns"
            units = [unit for unit in EPOCH_UNITS if abs(seconds) / EPOCH_UNITS[unit] < MAX_SECONDS]
            raise MissingFlagError(_unsure_time(value, remedy), time_format=[*units, "ns"][0])
        raise ValueError(_unsure_time(value, "it is thousands of years away"))
    if is_bare_number:
        _check_sure_epoch(value, text, seconds)
    return seconds


def orders_that_fit(texts: Iterable[str]) -> list[str]:
    """Return the spellings, with the day or the month first, that read all of these dates."""
    fitting = _AMBIGUOUS_SPELLINGS
    for text in map(str.strip, texts):
        if text.lower() not in MISSING:
            fitting = [spelling for spelling in fitting if _fits(text, spelling)]
    return fitting


def _check_sure_epoch(value: str | float, text: str, seconds: float) -> None:
    """Refuse a number that may be something else than epoch seconds."""
    earliest, latest = sure_epochs()
    if earliest <= seconds <= latest:
        return
    message = _unsure_time(value, _NAME_A_FORMAT)
    like_a_date = _DATE_AS_DIGITS.fullmatch(text) is not None
    if like_a_date and isinstance(value, str):
        day = as_time(text, "%Y%m%d")
        raise DoubtfulTimeError(message, day, is_small_number=False, like_a_date=True)
    if seconds < earliest:
        raise DoubtfulTimeError(message, seconds, is_small_number=True, like_a_date=like_a_date)
    raise ValueError(message)


def _unsure_time(value: str | float, remedy: str) -> str:
    """Return the message for a time that is refused."""
    return f"{value!r:.80} cannot be read as a time for sure; {remedy}"


def _fits(text: str, spelling: str) -> bool:
    """Return whether a date can be read in this spelling."""
    try:
        datetime.strptime(text, spelling)
    except ValueError:
        return False
    return True


def _date_as_seconds(text: str, spelling: str | None, zone: tzinfo) -> float:
    """Parse a date in the given spelling, or else in any that reads only one way."""
    from dateutil.parser import isoparse

    if spelling:
        moment = datetime.strptime(text, spelling)
    elif re.match(r"\d{4}", text):
        moment = isoparse(text.replace("/", "-").removesuffix(" UTC"))
    else:
        moment = _unambiguous_date(text)
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=timezone.utc if text.endswith(("Z", "UTC", "GMT")) else zone)
    return moment.astimezone(timezone.utc).timestamp()


def _unambiguous_date(text: str) -> datetime:
    """Parse a date that does not start with its year."""
    for spelling in UNAMBIGUOUS_SPELLINGS:
        with contextlib.suppress(ValueError):
            return datetime.strptime(text, spelling)
    raise ValueError(text)
