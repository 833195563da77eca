"""Stores a long array in a narrower type, and gives it back unchanged.

Tables keep float64 scores and int64 counts, though most scores came as float32 and most counts are
small. The few values that the narrow type cannot hold are *exceptions*. Each has a marker in its
place, and is stored whole in a second array. The choice of type depends on the values alone, so
equal arrays still give equal bytes.
"""

from typing import NamedTuple

import numpy as np

from streamauc._arrays import Array, Bools

#: For each type that can be narrowed, the types that it may be stored in.
NARROW_TYPES = {"<f8": ("<f4",), "<i8": ("|u1", "<u2", "<u4")}
#: A shorter array would save less than its longer description takes.
_LEAST_SIZE = 64
#: A process may be set to treat float32s nearer to 0 than this as 0, so those are exceptions.
_LEAST_NORMAL = np.finfo(np.float32).smallest_normal


class Narrowed(NamedTuple):
    """A flat array in a narrow type, and in their order the values that this type cannot hold."""

    values: Array
    exceptions: Array


def narrowed(array: Array) -> Narrowed | None:
    """Return a flat array in the type that takes fewest bytes, or None if that is its own."""
    if array.size < _LEAST_SIZE or array.dtype.str not in NARROW_TYPES:
        return None
    best = None
    fewest_bytes = array.nbytes
    for narrow_type in map(np.dtype, NARROW_TYPES[array.dtype.str]):
        size = array.size * narrow_type.itemsize
        if size >= fewest_bytes:
            break
        with np.errstate(all="ignore"):
            values = array.astype(narrow_type)
        is_exception = _are_exceptions(array, values)
        size += int(np.count_nonzero(is_exception)) * array.itemsize
        if size < fewest_bytes:
            fewest_bytes = size
            places = is_exception.nonzero()[0]
            values[places] = _marker(narrow_type)
            best = Narrowed(values, array[places])
    return best


def restored(stored: Narrowed) -> Array:
    """Return the array that `narrowed` was given, or raise ValueError if no such one exists."""
    values = stored.values
    is_marker = np.isnan(values) if values.dtype.kind == "f" else values == _marker(values.dtype)
    places = is_marker.nonzero()[0]
    if len(places) != len(stored.exceptions):
        raise ValueError("an array's exceptions do not match its markers")
    with np.errstate(invalid="ignore"):  # Converting some NaNs is reported as invalid.
        array = values.astype(stored.exceptions.dtype.newbyteorder("="))
    array[places] = stored.exceptions
    return array


def _marker(narrow_type: np.dtype[np.generic]) -> float:
    """Return what stands for an exception: NaN, or the greatest integer of the type."""
    if narrow_type.kind == "f":
        return np.nan
    return (1 << 8 * narrow_type.itemsize) - 1


def _are_exceptions(array: Array, values: Array) -> Bools:
    """Say which of an array's items are not safely held by these `values` in a narrow type."""
    is_exception: Bools
    if values.dtype.kind == "f":
        is_exception = values != array
        is_exception |= (np.abs(values) < _LEAST_NORMAL) & (array != 0)
    else:
        # Viewed as unsigned, a negative number is too large as well.
        is_exception = array.view("<u8") >= np.uint64(_marker(values.dtype))
    return is_exception
