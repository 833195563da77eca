"""The one parser of cells, for the columns of a file, the fields of an event, and flags."""

import contextlib
import math
import re
import time
from collections.abc import Container, Iterable
from datetime import datetime, timezone
from decimal import Decimal, InvalidOperation

MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "\\n"}
#: Up to here a float holds every integer.
MAX_INTEGER = 1 << 53
#: By the names that `--time-format` takes, how many units of epoch time make a second.
EPOCH_UNITS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
#: No time is further than this from the epoch, in seconds.
MAX_SECONDS = 1e11
_DATES = ("%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y")
_HOURS = ("", " %H:%M:%S", " %H:%M")
#: Dates that read only one way, besides ISO's.
SPELLINGS = [date + hour for date in _DATES for hour in _HOURS]
#: And those, such as 01/02/2024, of which one alone may not show its order.
_IN_EITHER_ORDER = [
    mark.join(order) + hour
    for mark in "/-"
    for order in (("%d", "%m", "%Y"), ("%m", "%d", "%Y"))
    for hour in (*_HOURS, " %I:%M:%S %p", " %I:%M %p")
]

_DURATIONS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}


class DoubtfulTimeError(ValueError):
    """A time has a likely reading, but no sure one."""

    def __init__(
        self, message: str, seconds: float, *, is_small_number: bool, like_a_date: bool
    ) -> None:
        super().__init__(message)
        #: The likely reading.
        self.seconds = seconds
        #: Whether that takes a small number for seconds. If not, it takes text for a date.
        self.is_small_number = is_small_number
        #: Whether it has the digits of a date, as 20240131 has.
        self.like_a_date = like_a_date


def as_label(text: str) -> int | float | str:
    """One reading of each label, so that 1, 1.0 and TRUE are the same."""
    text = text.strip()
    if text.lower() in ("true", "false"):
        return int(text.lower() == "true")
    if not re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?", text):
        return text
    try:
        number = Decimal(text.replace(",", "."))
    except InvalidOperation:
        return text
    return int(number) if number == number.to_integral_value() else float(number)


def label_or_none(text: str, known: Container[object]) -> int | float | str | None:
    """None if it is missing. A `known` label is not, whatever its spelling."""
    label = as_label(text)
    return None if str(label).lower() in MISSING and label not in known else label


def as_id(value: object) -> str:
    """As text, 7, 7.0 and "7" are one id."""
    if isinstance(value, float) and not (value.is_integer() and abs(value) < MAX_INTEGER):
        raise ValueError(f"an id is a string or an integer, not {value!r}")
    return str(int(value)) if isinstance(value, float | bool) else str(value)


def as_number(text: str, decimal: str | None = None) -> float:
    """NaN if it is missing. `decimal` is given by a command that has that flag."""
    text = text.strip()
    if text.lower() in MISSING:
        return math.nan
    try:
        number = float(text if decimal != "," else text.replace(".", "!").replace(",", "."))
    except ValueError:
        mark = "," if "," in text else "."
        marked = re.fullmatch(r"[-+]?\d*[.,]\d+([eE][-+]?\d+)?", text)
        hint = (
            f"; if {mark!r} is the decimal mark, pass --decimal {mark}"
            if marked and decimal
            else ""
        )
        raise ValueError(f"{text!r:.80} is no number{hint}") from None
    if math.isinf(number) and "inf" not in text.lower():
        raise ValueError(f"{text!r:.80} is too large for a float")
    if re.fullmatch(r"[-+]?\d+", text) and abs(Decimal(text)) > MAX_INTEGER:
        raise ValueError(f"{text!r:.80} is an integer past 2^53, which a float cannot hold")
    return number


def sure_epochs() -> tuple[float, float]:
    """A number before 1973 or past next year is likelier a date, such as 20240131 or 2024013112."""
    return 1e8, time.time() + 365 * 86_400


def as_time(cell: str | float, spelling: str | None) -> float:
    """Give epoch seconds, or NaN if it is missing. A time without a zone is in UTC."""
    text = str(cell).strip()
    if text.lower() in MISSING:
        return math.nan
    fault = f"{cell!r:.80} cannot be read as a time for sure; "
    remedy = "say how with --time-format, such as %d/%m/%Y, %m/%d/%Y, %Y%m%d, s or ms"
    numeric = re.fullmatch(r"[-+]?\d+\.?\d*([eE][-+]?\d+)?", text)
    try:
        if spelling in EPOCH_UNITS:
            seconds = float(text) / EPOCH_UNITS[spelling]
        else:
            seconds = float(text) if numeric and not spelling else _date(text, spelling)
    except (ValueError, OverflowError, re.error):
        if fitting := orders_that_fit([text]):
            remedy = "pass " + " or ".join(f"--time-format '{own}'" for own in fitting)
        raise ValueError(fault + remedy) from None
    if not abs(seconds) < MAX_SECONDS:
        units = "pass --time-format ms for milliseconds, or us or ns"
        raise ValueError(fault + (units if numeric else "it is thousands of years away"))
    least, most = sure_epochs()
    if spelling or not numeric or least <= seconds <= most:
        return seconds
    like_a_date = bool(re.fullmatch(r"(19|20)\d\d[01]\d[0-3]\d", text))
    if like_a_date and isinstance(cell, str):
        day = as_time(text, "%Y%m%d")
        raise DoubtfulTimeError(fault + remedy, day, is_small_number=False, like_a_date=True)
    if seconds < least:
        raise DoubtfulTimeError(
            fault + remedy, seconds, is_small_number=True, like_a_date=like_a_date
        )
    raise ValueError(fault + remedy)


def orders_that_fit(texts: Iterable[str]) -> list[str]:
    """The spellings, with the day or the month first, that read all of these dates."""
    fitting = _IN_EITHER_ORDER
    for text in map(str.strip, texts):
        if text.lower() not in MISSING:
            fitting = [spelling for spelling in fitting if _fits(text, spelling)]
    return fitting


def _fits(text: str, spelling: str) -> bool:
    with contextlib.suppress(ValueError):
        return bool(datetime.strptime(text, spelling))
    return False


def _date(text: str, spelling: str | None) -> float:
    from dateutil.parser import isoparse

    if spelling:
        moment = datetime.strptime(text, spelling)
    elif re.match(r"\d{4}", text):
        moment = isoparse(text.replace("/", "-").removesuffix(" UTC"))
    else:
        moment = _spelled(text)
    return moment.replace(tzinfo=moment.tzinfo or timezone.utc).astimezone(timezone.utc).timestamp()


def _spelled(text: str) -> datetime:
    for spelling in SPELLINGS:
        with contextlib.suppress(ValueError):
            return datetime.strptime(text, spelling)
    raise ValueError(text)


def as_seconds(text: str) -> float:
    found = re.fullmatch(r"(\d+\.?\d*)\s*([a-z]*)", text.strip())
    if found is None or found[2] not in _DURATIONS:
        raise ValueError(f"{text!r} is no duration; write one like 30s, 15m, 6h, 1d or 2w")
    return float(found[1]) * _DURATIONS[found[2]]
