"""Reads lists, series, tensors and other array-likes as NumPy arrays, and checks their shapes.

The libraries that they come from are known by their attributes. A column with a list in each row is
read as a matrix. Nothing here knows of any state, so the integrations use this module too.
"""

import copy
import itertools
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from streamauc._arrays import Array, Bools
from streamauc._inputs.libraries import has_list_type, joined_lists, plain_arrow
from streamauc._messages import InputError, say

#: Longer inputs are read in chunks of this many values, so that no copy grows with the batch.
CHUNK_ROWS = 1 << 16
#: Up to here float64 holds every integer.
MAX_INTEGER = 1 << 53
#: How far rounding may take a probability out of [0, 1]. The next bfloat16 after 1 is 1.0078.
ROUNDING = 0.01
#: Tests set this, to take the path of an accelerator's tensors on a machine without one.
_CPU_IS_A_DEVICE = False


class Column:
    """One argument of a batch. It may have any shape, and is read flat, in C order.

    Short arguments are converted to an array at once. Long ones, and tensors on a device, stay as
    they are, and each part is converted when it is read.
    """

    __slots__ = ("flat", "name", "shape", "size")

    #: The values, as anything that can be sliced.
    flat: Any
    shape: tuple[int, ...]

    def __init__(self, values: Any, name: str) -> None:
        if hasattr(type(values), "device_mesh"):  # This is PyTorch's distributed tensor.
            raise TypeError(
                f"{name} is a DTensor; pass {name}.to_local() if each rank has rows of its own, "
                f"and merge with all_reduce; or {name}.full_tensor() for all of them"
            )
        if type(values) is np.ndarray or not _is_read_lazily(values):
            array = _unwrap(values, name)
            self.shape = array.shape
            # `reshape` would copy all of a large array that is not contiguous. A slice of `flat`
            # copies only the part that is read.
            if array.size > CHUNK_ROWS and array.squeeze().ndim > 1 and not array.flags["C"]:
                self.flat = array.flat
            else:
                self.flat = array.reshape(-1)
        elif _is_tensor(values):
            self.shape = tuple(values.shape)
            self.flat = values.detach().reshape(-1)
        else:
            self.shape = (len(values),)
            # A pandas series is sliced by position only through `iloc`.
            self.flat = getattr(values, "iloc", values)
        self.name = name
        self.size = math.prod(self.shape)

    def read(self, start: int, size: int = CHUNK_ROWS) -> Array:
        """Return up to `size` values from `start` on. They may share memory with the argument."""
        values = to_array(self.flat[start : start + size], self.name)
        if values.ndim != 1:
            raise ValueError(f"{self.name} mixes single values with sequences; pass one array")
        return values

    def copied(self) -> Array:
        """Return all the values in a new, flat array."""
        return self.read(0, self.size).copy()

    def repeated(self, shape: tuple[int, ...]) -> "Column":
        """Return a column of this shape that has this one's single value throughout."""
        column = copy.copy(self)
        column.shape = shape
        column.size = math.prod(shape)
        if _is_tensor(self.flat):
            column.flat = self.flat.expand(column.size)
        else:
            column.flat = np.broadcast_to(self.flat, column.size)
        return column


def _is_read_lazily(values: Any) -> bool:
    """Say whether this is a tensor on a device, or something long that can be sliced."""
    if _is_tensor(values):
        return bool(values.numel() > CHUNK_ROWS or on_device(values))
    if isinstance(values, list | tuple | range):
        return len(values) > CHUNK_ROWS and np.isscalar(values[0])
    is_series = hasattr(values, "to_numpy") and len(getattr(values, "shape", (0,))) == 1
    is_long = is_series and hasattr(values, "__len__") and len(values) > CHUNK_ROWS
    return is_long and not _holds_lists(values)


# Converting to NumPy


def to_array(values: Any, name: str) -> Array:
    """Convert to an array without changing any value. A null comes out as None or NaN."""
    array = _unwrap(values, name)
    # JAX and TensorFlow give bfloat16 and its kin as types that NumPy does not know.
    if array.dtype.kind == "V" and np.can_cast(array.dtype, np.float32):
        return array.astype(np.float32)
    return array


def axis_last(values: Any, axis: int, name: str) -> Any:
    """Move an axis to the end, without a copy. A tensor stays a tensor."""
    if _is_tensor(values):
        return values.movedim(axis, -1)
    return np.moveaxis(_unwrap(values, name), axis, -1)


def is_null(value: Any) -> bool:
    """Say whether this is None, a NaN or pandas' NA."""
    try:
        return value is None or (getattr(value, "ndim", 0) == 0 and bool(value != value))
    except TypeError:  # NA is neither equal nor unequal to anything.
        return True


def are_null(values: Array) -> Bools:
    """Return which values of a flat array are nulls."""
    flags: Bools
    try:
        flags = values != values
        if values.dtype == object:
            flags |= np.equal(values, np.array(None))
    except TypeError:  # NA is neither equal nor unequal to anything.
        flags = np.fromiter(map(is_null, values), bool, len(values))
    return flags


def _unwrap(values: Any, name: str) -> Array:
    """Take the values out of their container, keeping their type and shape."""
    if type(values) is np.ndarray:
        return _as_matrix_if_lists(values, name) if values.dtype.kind == "O" else values
    if _is_tensor(values):
        return _from_tensor(values)
    if isinstance(values, list | tuple):
        return _from_sequence(values, name)
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        return np.where(values.mask, np.array(None), values.data.astype(object))
    # This is a fast path. Lists that are null or uneven are looked at one by one, below.
    joined = joined_lists(values) if has_list_type(values) else None
    if joined is not None:
        flat = _unwrap(joined, name)
        return flat.reshape(len(values), -1, *flat.shape[1:])
    array = np.asarray(plain_arrow(values))
    # NumPy takes a set, a dict or an iterator for a single object.
    if array.dtype == object and array.ndim == 0 and hasattr(values, "__iter__"):
        raise TypeError(
            f"{name} is a {type(values).__name__}; pass a list, an array or a single value"
        )
    return _as_matrix_if_lists(array, name) if array.dtype.kind == "O" else array


def _holds_lists(column: Any) -> bool:
    """Say whether a series or a flat array has lists or arrays. Tuples are left to be keys."""
    if has_list_type(column):
        return True
    dtype = getattr(column, "dtype", None)
    if getattr(dtype, "kind", None) != "O":  # pandas gives this kind to Arrow's lists too.
        return False
    first = next(itertools.filterfalse(is_null, column), None)
    return _is_list(first)


def _is_list(value: Any) -> bool:
    return isinstance(value, list) or getattr(value, "ndim", 0) > 0


def _as_matrix_if_lists(objects: Array, name: str) -> Array:
    """Stack a flat array of lists or arrays. A null in place of one becomes a row of NaN."""
    if objects.ndim != 1 or not _holds_lists(objects):
        return objects
    rows = objects.tolist()
    width = len(next(filter(_is_list, rows)))
    for number, row in enumerate(rows):
        if is_null(row):
            rows[number] = [math.nan] * width
        elif not _is_list(row) or len(row) != width:
            found = f"a list of {len(row)}" if _is_list(row) else f"{row!r:.60}"
            raise _uneven_lists_error(name, number, found, width)
    return _from_sequence(rows, name)


def _uneven_lists_error(name: str, row: int, found: str, width: int) -> InputError:
    """Make the error for a row that is unlike the first list of its column."""
    text = (
        "{argument} has lists of unequal lengths: {found} {at}, after a list of {width}; give "
        "every row a value for each class or label"
    )
    error = InputError(say(text, argument=name, found=found, at=f"at row {row}", width=width))
    error.argument = name
    error.row = row
    error.column = None
    error.count = 1
    return error


def _from_sequence(values: list[Any] | tuple[Any, ...], name: str) -> Array:
    """Convert a list or tuple. It becomes an array of objects if another type would change it."""
    if values and _is_tensor(values[0]):
        values = [to_array(value, name) for value in values]
    try:
        # Text is kept as objects. NumPy would pad each string to the longest, and would turn any
        # numbers among them into strings.
        dtype = object if _has_text(values) else None
        array = np.asarray(values, dtype)
    except ValueError as error:
        raise ValueError(
            f"{name} has rows of unequal lengths; concatenate them, or update with each in turn"
        ) from error
    kind = array.dtype.kind
    # To find one type for mixed values, NumPy rounds large integers.
    may_be_rounded = kind == "f" and (np.abs(array) >= np.float64(MAX_INTEGER)).any()
    if may_be_rounded or kind in "US":
        return np.asarray(values, dtype=object)
    return array


def _has_text(values: list[Any] | tuple[Any, ...]) -> bool:
    """Say whether nested lists hold any text. Raise ValueError if their lengths are unequal."""
    types = set(map(type, values))
    if types and types <= {list, tuple}:
        if len(set(map(len, values))) > 1:
            raise ValueError  # `_from_sequence` gives it a message.
        return _has_text(list(itertools.chain.from_iterable(values)))
    return any(issubclass(value_type, str | bytes) for value_type in types)


# Tensors of PyTorch


def on_device(values: Any) -> bool:
    """Say whether this is a tensor on an accelerator."""
    return _is_tensor(values) and (_CPU_IS_A_DEVICE or not values.is_cpu)


def is_host_array(values: Any) -> bool:
    """Say whether this is a NumPy array, or a tensor in the host's memory."""
    return type(values) is np.ndarray or (_is_tensor(values) and not on_device(values))


def if_plain_tensor(values: Any) -> Any:
    """View a tensor on the host as an array, where that is simple. Leave anything else as it is."""
    try:
        if not _CPU_IS_A_DEVICE and values.is_cpu:
            tensor = values.detach() if values.requires_grad else values
            return tensor.numpy()
    except (AttributeError, TypeError, RuntimeError):
        pass
    return values


def _is_tensor(values: Any) -> bool:
    return hasattr(values, "requires_grad")


def _from_tensor(tensor: Any) -> Array:
    """Bring a tensor to the host as an array."""
    try:
        array: Array = tensor.numpy(force=True)
    except TypeError:
        if not tensor.is_floating_point():
            raise
        # NumPy has no bfloat16.
        array = tensor.detach().float().numpy(force=True)
    return array


# Shapes and column names


class Shape(NamedTuple):
    """A shape with a name for messages, to check against where there is no `Column`."""

    name: str
    shape: tuple[int, ...]


Shaped: TypeAlias = Column | Shape


def shapes_match(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    """Say whether two shapes are both empty, or differ only by axes of length 1."""
    if first == second or (0 in first and 0 in second):
        return True
    return _squeezed(first) == _squeezed(second)


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [length for length in shape if length != 1]


def check_shapes(labels: Shaped, other: Shaped) -> None:
    """Refuse an argument whose shape does not match that of the labels. Nothing is repeated."""
    if shapes_match(labels.shape, other.shape):
        return
    if other.name == "y_score" and shapes_match((*labels.shape, 2), other.shape):
        remedy = "pass only the positive class's column, such as y_score[:, 1]"
    elif other.name == "sample_weight":
        remedy = "pass one weight for each row"
    elif other.name in ("groups", "clusters"):
        remedy = "pass a key for each row. To give them all one tuple, repeat it in a list"
    elif other.name == "y_pred" and shapes_match(labels.shape, other.shape[:-1]):
        remedy = "pass predicted labels, such as y_score.argmax(-1), or use MulticlassAccumulator"
    else:
        remedy = "pass one value for each label"
    raise ValueError(
        f"{other.name} has shape {other.shape} but {labels.name} has shape {labels.shape}; {remedy}"
    )


def names_of(values: Any) -> list[str]:
    """Return a data frame's column names. There are none for anything else."""
    columns = getattr(values, "column_names", None) or getattr(values, "columns", None)
    # A RangeIndex has a `step`. It holds only the numbers that pandas gives by default.
    if columns is None or hasattr(columns, "step"):
        return []
    return [str(column) for column in columns]


def check_names(found: list[str], name: str, names: Sequence[object]) -> None:
    """Refuse a data frame whose columns have the expected names in another order.

    Columns are read by position. A name such as "prob_2" is also taken to mean the class 2.

    Args:
        found: The names of the data frame's columns, from `names_of`.
        name: The argument that the data frame was passed as.
        names: The classes or labels, in the expected order.
    """
    if not found:
        return
    expected = [str(expected_name) for expected_name in names]
    without_prefixes = [re.sub(r"^\D*(?=\d+$)", "", column) for column in found]
    for meant in (found, without_prefixes):
        if meant != expected and set(meant) == set(expected):
            raise ValueError(
                f"{name} has its columns in the order {found!r:.200}, where {list(names)!r:.200} "
                "is expected; select them in that order"
            )
