"""Reads timestamps and durations as whole microseconds, so that pane edges are exact."""

import datetime
import numbers
import time
from typing import Any

import numpy as np

from streamauc._arrays import Array, Ints
from streamauc._inputs.chunk import Chunk
from streamauc._inputs.columns import Column, Shaped, check_shapes
from streamauc._inputs.settings import Settings
from streamauc._messages import say, term

SECOND = 1_000_000
#: In the year 5138. Epoch milliseconds have been past this since 1973.
MAX_SECONDS = 10**11

_YEAR = 365 * 86_400 * SECOND
#: A time without a zone that is this near the local time has just come from `datetime.now()`.
_JUST_NOW = datetime.timedelta(seconds=10)
_EPOCH = datetime.datetime(1970, 1, 1)
_MICROSECOND = datetime.timedelta(microseconds=1)


class Duration(int):
    """Microseconds, which a message shows as seconds."""

    def __repr__(self) -> str:
        return f"{self / SECOND:.15g} s"


def now() -> int:
    return time.time_ns() // 1000


def as_duration(value: Any, name: str, *, zero: bool = False) -> int:
    seconds = value
    if isinstance(value, np.timedelta64):
        seconds = value / np.timedelta64(1, "s")
    elif isinstance(value, datetime.timedelta):
        seconds = value.total_seconds()
    real = isinstance(seconds, numbers.Real) and not isinstance(seconds, bool)
    if not (real and 0 <= seconds <= MAX_SECONDS and (zero or round(seconds * SECOND))):
        least = "0 or more" if zero else "above 0"
        text = "{name} must be a timedelta or seconds, {least}, not {value!r}"
        raise ValueError(say(text, name=term(name), least=least, value=value))
    return round(float(seconds) * SECOND)


def as_time(value: Any) -> int:
    """Read one timestamp. None is now, and a time without a zone is in UTC."""
    if value is None:
        return now()
    if type(value) in (float, int) and abs(value) <= MAX_SECONDS:
        return round(float(value) * SECOND)
    column = Column(value, "timestamp")
    if column.size != 1:
        raise ValueError(f"timestamp has shape {column.shape}; pass a single one")
    return int(as_times(column.read(0), Chunk())[0])


def check_saved(time: Any) -> int:
    """Refuse a saved time that no timestamp could have given."""
    if type(time) is not int or abs(time) > MAX_SECONDS * SECOND:
        raise ValueError(f"it has the impossible time {time!r:.60}")
    return time


def times_for(rows: Shaped, timestamp: Any) -> Column | int:
    """Give the one time of a batch, or the column with that of each row."""
    if timestamp is None or np.isscalar(timestamp):
        return as_time(timestamp)
    if getattr(getattr(timestamp, "dtype", None), "tz", None):
        timestamp = timestamp.to_numpy("M8[us]")  # in UTC, where pandas would give slow objects
    column = Column(timestamp, "timestamp")
    if not column.shape:
        return as_time(timestamp)
    check_shapes(rows, column)
    return column


def times_in(stamps: Column | int, chunk: Chunk, rows: int) -> Ints:
    """Read the time of each of the `rows` that are left of the chunk."""
    return np.full(rows, stamps) if isinstance(stamps, int) else as_times(chunk.of(stamps), chunk)


def as_times(values: Array, chunk: Chunk) -> Ints:
    if values.dtype.kind == "O":
        values = np.array([_object_in_seconds(value) for value in values])
    kind, seconds = values.dtype.kind, values
    if kind == "M":
        seconds = np.where(np.isnat(values), np.nan, values.astype("M8[s]").view(np.int64))
    elif len(values) and kind not in "iuf":
        raise _not_a_time(values[0])
    seconds = seconds.astype(np.float64)
    chunk.refuse("timestamp", np.isnan(seconds), "NaN or null value{s}", "drop those rows")
    remedy = "epoch times are in seconds, so {convert_milliseconds}"
    far = np.abs(seconds) > MAX_SECONDS
    chunk.refuse("timestamp", far, "value{s} thousands of years away", remedy)
    if kind == "M":
        return values.astype("M8[us]").view(np.int64)
    times: Ints = (seconds * SECOND).round().astype(np.int64)
    return times


def check_jumps(reached: int | None, times: list[int], reach: int) -> None:
    """Refuse rising times that leap over `reach` into the future, as a wrong clock does.

    A gap in the past is a quiet spell, and a steady run into the future is a simulation.
    """
    before = now() + _YEAR if reached is None else reached
    for after in times:
        if after - before > reach and after - now() > reach:
            text = (
                "timestamp {time}Z is far in the future, and would make all other rows too old; "
                "check the sender's clock and time zone{for_real_gap}"
            )
            raise ValueError(say(text, time=np.datetime64(after // SECOND, "s")))
        before = after


def check_new_panes(
    window: Settings, newest: int | None, panes: list[int], *, unstamped: bool
) -> None:
    """Refuse rising panes that would move a window past its rows, or past those that come now."""
    step = window["step"]
    ahead = [pane * step for pane in panes if newest is None or pane > newest]
    if not ahead:
        return
    # A whole span ahead pushes the newest pane out. The very next pane is never a leap.
    reach = max(window["span"] + window["delay"] - step, step)
    reached = now() if newest is None else newest * step
    if unstamped and ahead[0] - reached > max(_YEAR, reach):
        raise ValueError(
            f"rows without a timestamp are filed now, over a year past the window's newest pane "
            f"at {np.datetime64(reached // SECOND, 's')}Z, and would make all its rows too old; "
            "pass timestamp=, or if time has really come that far, call advance() first"
        )
    check_jumps(reached, ahead, reach)


def has_no_zone(timestamp: Any) -> bool:
    """Whether these are dates or times that are taken for UTC, to judge by the first."""
    if timestamp is None or isinstance(timestamp, float | int):
        return False
    if getattr(getattr(timestamp, "dtype", None), "tz", None):
        return False
    first = Column(timestamp[:1] if isinstance(timestamp, list) else timestamp, "timestamp")
    return any(
        isinstance(value, np.datetime64 | datetime.date) and not getattr(value, "tzinfo", None)
        for value in first.read(0, 1)
    )


def check_not_local(timestamp: Any) -> None:
    """Refuse the `datetime.now()` of a machine that is not on UTC."""
    if not isinstance(timestamp, datetime.datetime) or timestamp.tzinfo is not None:
        return
    local = datetime.datetime.now().astimezone()
    if local.utcoffset() and abs(timestamp - local.replace(tzinfo=None)) <= _JUST_NOW:
        raise ValueError(
            f"timestamp {timestamp:%Y-%m-%d %H:%M:%S} has no zone, which means UTC, but it is the "
            f"time now in this machine's zone, {local:%Z (UTC%z)}; pass time.time(), or give it a "
            "zone, as datetime.now(timezone.utc) does"
        )


def _object_in_seconds(value: Any) -> float:
    if value is None or value != value:
        return np.nan
    if isinstance(value, np.datetime64):
        return float((value - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    if isinstance(value, datetime.datetime):
        offset = value.utcoffset() or datetime.timedelta()
        return (value.replace(tzinfo=None) - offset - _EPOCH) // _MICROSECOND / SECOND
    if isinstance(value, datetime.date):
        return (value - _EPOCH.date()).total_seconds()
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return float(value) if abs(value) < 1e300 else np.inf  # type: ignore[operator]
    raise _not_a_time(value)


def _not_a_time(example: object) -> ValueError:
    return ValueError(
        f"timestamp has {example!r:.60}; pass epoch seconds, datetimes or datetime64 values, and "
        "parse text first"
    )
