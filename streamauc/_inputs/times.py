"""Reads timestamps and durations, and refuses times that would make a window lose its rows.

Inside the library every time is a whole number of microseconds since 1970 in UTC, so that the edges
of panes, the steps of a time window, are exact. A time without a zone is taken to be in UTC.
"""

import datetime
import numbers
import time
from typing import Any

import numpy as np

from streamauc._arrays import Array, Ints
from streamauc._inputs.chunk import Chunk
from streamauc._inputs.columns import Column, Shaped, check_shapes, is_null, on_device
from streamauc._inputs.settings import Settings
from streamauc._messages import say, term

SECOND = 1_000_000
#: This is in the year 5138. A time given in milliseconds by mistake has been past it since 1973.
MAX_SECONDS = 10**11

_YEAR = 365 * 86_400 * SECOND
#: A time without a zone that is this near the local time has just come from `datetime.now()`.
_JUST_NOW = datetime.timedelta(seconds=10)
_EPOCH = datetime.datetime(1970, 1, 1)
_MICROSECOND = datetime.timedelta(microseconds=1)
#: An integer much larger than this cannot be converted to a float.
_HUGE = 1e300


class Duration(int):
    """A number of microseconds, which a message shows as seconds."""

    def __repr__(self) -> str:
        return f"{self / SECOND:.15g} s"


def now() -> int:
    """Return the time on this machine's clock."""
    return time.time_ns() // 1000


def as_duration(value: Any, name: str, *, zero: bool = False) -> int:
    """Check a setting that is a timedelta or seconds. It may be 0 only if `zero` is true."""
    seconds = value
    if isinstance(value, np.timedelta64):
        seconds = value / np.timedelta64(1, "s")
    elif isinstance(value, datetime.timedelta):
        seconds = value.total_seconds()
    is_number = isinstance(seconds, numbers.Real) and not isinstance(seconds, bool)
    in_range = is_number and 0 <= seconds <= MAX_SECONDS
    if not in_range or (not zero and round(seconds * SECOND) == 0):
        least = "0 or more" if zero else "above 0"
        text = "{name} must be a timedelta or seconds, {least}, not {value!r}"
        raise ValueError(say(text, name=term(name), least=least, value=value))
    return round(float(seconds) * SECOND)


# Reading timestamps


def as_time(value: Any) -> int:
    """Read one timestamp. None means now."""
    if value is None:
        return now()
    if type(value) in (float, int) and abs(value) <= MAX_SECONDS:
        return round(float(value) * SECOND)
    column = Column(value, "timestamp")
    if column.size != 1:
        raise ValueError(f"timestamp has shape {column.shape}; pass a single one")
    return int(as_times(column.read(0), Chunk())[0])


def times_for(rows: Shaped, timestamp: Any) -> Column | int:
    """Take a batch's `timestamp`. Return its one time, or a column with each row's timestamp."""
    if timestamp is None or np.isscalar(timestamp):
        return as_time(timestamp)
    if _is_zoned_series(timestamp):
        # This gives the times in UTC. By default pandas would give objects, which are slow.
        timestamp = timestamp.to_numpy("M8[us]")
    column = Column(timestamp, "timestamp")
    if not column.shape and on_device(timestamp):
        # Reading it now would wait for the device.
        return Column(timestamp.expand(rows.shape), "timestamp")
    if not column.shape:
        return as_time(timestamp)
    check_shapes(rows, column)
    return column


def times_in(timestamps: Column | int, chunk: Chunk, row_count: int) -> Ints:
    """Read the times of the `row_count` rows that the chunk has not dropped."""
    if isinstance(timestamps, int):
        return np.full(row_count, timestamps)
    return as_times(chunk.read(timestamps), chunk)


def as_times(values: Array, chunk: Chunk) -> Ints:
    """Convert epoch seconds, dates or times to microseconds. Refuse nulls and absurd times."""
    if values.dtype.kind == "O":
        values = np.array([_object_in_seconds(value) for value in values])
    are_datetimes = values.dtype.kind == "M"
    if are_datetimes:
        whole_seconds = values.astype("M8[s]").view(np.int64)
        seconds = np.where(np.isnat(values), np.nan, whole_seconds)
    elif len(values) and values.dtype.kind not in "iuf":
        raise _not_a_time(values[0])
    else:
        seconds = values.astype(np.float64)

    chunk.refuse("timestamp", np.isnan(seconds), "NaN or null value{s}", "drop those rows")
    too_far = np.abs(seconds) > MAX_SECONDS
    remedy = "epoch times are in seconds, so {convert_milliseconds}"
    chunk.refuse("timestamp", too_far, "value{s} thousands of years away", remedy)

    if are_datetimes:
        return values.astype("M8[us]").view(np.int64)
    times: Ints = (seconds * SECOND).round().astype(np.int64)
    return times


def check_saved(time: Any) -> int:
    """Return a saved time, or refuse it if no timestamp could have given it."""
    if type(time) is not int or abs(time) > MAX_SECONDS * SECOND:
        raise ValueError(f"it has the impossible time {time!r:.60}")
    return time


def _object_in_seconds(value: Any) -> float:
    """Convert one Python object to epoch seconds. A null becomes NaN."""
    if is_null(value):
        return np.nan
    if isinstance(value, np.datetime64):
        return float((value - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    if isinstance(value, datetime.datetime):
        offset = value.utcoffset() or datetime.timedelta()
        since_epoch = value.replace(tzinfo=None) - offset - _EPOCH
        return since_epoch // _MICROSECOND / SECOND
    if isinstance(value, datetime.date):
        return (value - _EPOCH.date()).total_seconds()
    if isinstance(value, numbers.Real) and not isinstance(value, bool | np.timedelta64):
        return float(value) if abs(value) < _HUGE else np.inf  # type: ignore[operator]
    raise _not_a_time(value)


def _not_a_time(value: object) -> ValueError:
    """Make the error for a value that is no timestamp."""
    return ValueError(
        f"timestamp has {value!r:.60}; pass epoch seconds, datetimes or datetime64 values, and "
        "parse text first"
    )


def _is_zoned_series(timestamp: Any) -> bool:
    """Say whether this is a pandas series or index of times with a zone."""
    dtype = getattr(timestamp, "dtype", None)
    return bool(getattr(dtype, "tz", None))


# Refusing times that would empty a window


def check_new_panes(
    window: Settings, newest: int | None, panes: list[int], *, unstamped: bool
) -> None:
    """Refuse a batch so far ahead that the window's rows, and those of now, would be too old.

    Args:
        window: The time window's settings.
        newest: The window's newest pane before the batch, or None if it has none.
        panes: The batch's distinct panes, in rising order.
        unstamped: Whether the batch came without a timestamp, and so was given the time now.
    """
    step = window["step"]
    new_times = [pane * step for pane in panes if newest is None or pane > newest]
    if not new_times:
        return
    # `reach` is the longest move that keeps the newest pane within the span and the delay. A move
    # of one pane is always allowed.
    reach = max(window["span"] + window["delay"] - step, step)
    reached = now() if newest is None else newest * step
    if unstamped and new_times[0] - reached > max(_YEAR, reach):
        raise ValueError(
            f"rows without a timestamp are filed now, over a year past the window's newest pane "
            f"at {np.datetime64(reached // SECOND, 's')}Z, and would make all its rows too old; "
            "pass timestamp=, or if time has really come that far, call advance() first"
        )
    check_jumps(reached, new_times, reach)


def check_jumps(reached: int | None, times: list[int], reach: int) -> None:
    """Refuse a leap into the future, such as a wrong clock makes.

    A time is refused if it is more than `reach` past both the time before it and the time now. So
    a long gap is allowed in the past, and short steps may run into the future, as in a simulation.

    Args:
        reached: The newest time so far. If it is None, the first time may be a year ahead.
        times: The new times, in rising order.
        reach: The longest step into the future that is allowed.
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


def check_not_local(timestamp: Any) -> None:
    """Refuse the `datetime.now()` of a machine that is not on UTC, as it would be read as UTC."""
    if not isinstance(timestamp, datetime.datetime) or timestamp.tzinfo is not None:
        return
    local = datetime.datetime.now().astimezone()
    if local.utcoffset() and abs(timestamp - local.replace(tzinfo=None)) <= _JUST_NOW:
        raise ValueError(
            f"timestamp {timestamp:%Y-%m-%d %H:%M:%S} has no zone, which means UTC, but it is the "
            f"time now in this machine's zone, {local:%Z (UTC%z)}; pass time.time(), or give it a "
            "zone, as datetime.now(timezone.utc) does"
        )


def has_no_zone(timestamp: Any) -> bool:
    """Say whether a batch's timestamps are dates or times without a zone, judging by the first."""
    if timestamp is None or isinstance(timestamp, float | int) or _is_zoned_series(timestamp):
        return False
    if on_device(timestamp):
        return False
    if isinstance(timestamp, list):
        timestamp = timestamp[:1]
    values = Column(timestamp, "timestamp").read(0, 1)
    if len(values) == 0:
        return False
    first = values[0]
    return isinstance(first, np.datetime64 | datetime.date) and not getattr(first, "tzinfo", None)
