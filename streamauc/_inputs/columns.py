"""Reads array-likes as NumPy arrays, chunk by chunk, without importing their libraries."""

import itertools
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from streamauc._arrays import Array

#: Longer inputs are read in chunks of this many values, so that no copy grows with the batch.
CHUNK_ROWS = 1 << 16
#: Up to here float64 holds every integer.
MAX_INTEGER = 1 << 53
#: How far rounding may take a probability out of [0, 1]. The next bfloat16 after 1 is 1.0078.
ROUNDING = 0.01
# Lets the accelerators' path be tested without one.
_CPU_IS_A_DEVICE = False


class Column:
    """An argument of any shape, read flat in C order."""

    __slots__ = ("flat", "name", "shape", "size")

    def __init__(self, values: Any, name: str) -> None:
        self.name = name
        self.flat: Any
        if hasattr(type(values), "device_mesh"):
            raise TypeError(
                f"{name} is a DTensor; pass {name}.to_local() if each rank has rows of its own, "
                f"and merge with all_reduce; or {name}.full_tensor() for all of them"
            )
        if type(values) is np.ndarray or not _is_long(values):
            array = _unwrap(values, name)
            self.shape: tuple[int, ...] = array.shape
            # `reshape` would copy all of a strided array of several dimensions.
            strided = array.size > CHUNK_ROWS and array.squeeze().ndim > 1 and not array.flags["C"]
            self.flat = array.flat if strided else array.reshape(-1)
        elif _is_tensor(values):
            self.shape, self.flat = tuple(values.shape), values.detach().reshape(-1)
        else:
            self.shape, self.flat = (len(values),), getattr(values, "iloc", values)
        self.size = math.prod(self.shape)

    def read(self, start: int, size: int = CHUNK_ROWS) -> Array:
        values = to_array(self.flat[start : start + size], self.name)
        if values.ndim != 1:
            raise ValueError(f"{self.name} mixes single values with sequences; pass one array")
        return values

    def detach(self) -> None:
        """Keep a copy, on the accelerator if that is where the values are."""
        self.flat = self.flat.clone() if on_device(self.flat) else self.read(0, self.size).copy()


class Shape(NamedTuple):
    name: str
    shape: tuple[int, ...]


Shaped: TypeAlias = Column | Shape


def axis_last(values: Any, axis: int, name: str) -> Any:
    """Move an axis to the end, without a copy."""
    if _is_tensor(values):
        return values.movedim(axis, -1)
    return np.moveaxis(_unwrap(values, name), axis, -1)


def if_plain_tensor(values: Any) -> Any:
    """View a tensor on the host as an array, where that is simple. Leave anything else as it is."""
    try:
        if not _CPU_IS_A_DEVICE and values.is_cpu:
            return (values.detach() if values.requires_grad else values).numpy()
    except (AttributeError, TypeError, RuntimeError):
        pass
    return values


def on_device(values: Any) -> bool:
    """Whether this is a torch tensor on an accelerator."""
    return _is_tensor(values) and (_CPU_IS_A_DEVICE or not values.is_cpu)


def is_host_array(values: Any) -> bool:
    return type(values) is np.ndarray or (_is_tensor(values) and not on_device(values))


def _is_tensor(values: Any) -> bool:
    return hasattr(values, "requires_grad")


def _is_long(values: Any) -> bool:
    """Whether this is a tensor to read only when needed, or a long sequence that can be sliced."""
    if _is_tensor(values):
        return bool(values.numel() > CHUNK_ROWS or on_device(values))
    if isinstance(values, list | tuple | range):
        return len(values) > CHUNK_ROWS and np.isscalar(values[0])
    is_series = hasattr(values, "to_numpy") and len(getattr(values, "shape", (0,))) == 1
    return is_series and hasattr(values, "__len__") and len(values) > CHUNK_ROWS


def to_array(values: Any, name: str) -> Array:
    """Convert without changing a value. A null comes out as None or NaN."""
    array = _unwrap(values, name)
    if array.dtype.kind == "V" and np.can_cast(array.dtype, np.float32):
        return array.astype(np.float32)  # bfloat16 and its kin, as JAX and TensorFlow give them
    return array


def _unwrap(values: Any, name: str) -> Array:
    if type(values) is np.ndarray:
        return values
    if _is_tensor(values):
        return _from_tensor(values)
    if isinstance(values, list | tuple):
        return _from_sequence(values, name)
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        return np.where(values.mask, np.array(None), values.data.astype(object))
    array = np.asarray(values)
    if array.dtype == object and array.ndim == 0 and hasattr(values, "__iter__"):
        raise TypeError(
            f"{name} is a {type(values).__name__}; pass a list, an array or a single value"
        )
    return array


def _from_tensor(tensor: Any) -> Array:
    try:
        array: Array = tensor.numpy(force=True)
    except TypeError:
        if not tensor.is_floating_point():
            raise
        array = tensor.detach().float().numpy(force=True)  # NumPy has no bfloat16
    return array


def _from_sequence(values: list[Any] | tuple[Any, ...], name: str) -> Array:
    if values and _is_tensor(values[0]):
        values = [to_array(value, name) for value in values]
    try:
        # NumPy would give every text the room of the longest, and spell numbers as text too.
        array = np.asarray(values, object if _has_text(values) else None)
    except ValueError as error:
        raise ValueError(
            f"{name} has rows of unequal lengths; concatenate them, or update with each in turn"
        ) from error
    # To find one type for mixed values, NumPy rounds large integers.
    kind = array.dtype.kind
    if kind in "US" or (kind == "f" and (np.abs(array) >= np.float64(MAX_INTEGER)).any()):
        return np.asarray(values, dtype=object)
    return array


def _has_text(values: list[Any] | tuple[Any, ...]) -> bool:
    """Raise ValueError if nested lists are of unequal lengths."""
    kinds = set(map(type, values))
    if kinds and kinds <= {list, tuple}:
        if len(set(map(len, values))) > 1:
            raise ValueError
        return _has_text(list(itertools.chain.from_iterable(values)))
    return any(issubclass(kind, str | bytes) for kind in kinds)


def is_null(value: Any) -> bool:
    """Whether this is None, a NaN or pandas' NA."""
    try:
        return value is None or (np.ndim(value) == 0 and bool(value != value))
    except TypeError:  # NA is neither equal nor unequal to anything
        return True


def alike(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    """Whether two shapes are both empty, or differ only by axes of length 1."""
    if first == second or (0 in first and 0 in second):
        return True
    return [n for n in first if n != 1] == [n for n in second if n != 1]


def check_shapes(labels: Shaped, other: Shaped) -> None:
    """Refuse shapes that are not alike. Nothing is broadcast."""
    if alike(labels.shape, other.shape):
        return
    remedy = "pass one value for each label"
    if other.name == "y_score" and alike((*labels.shape, 2), other.shape):
        remedy = "pass only the positive class's column, such as y_score[:, 1]"
    elif other.name == "sample_weight":
        remedy = "pass one weight for each row"
    elif other.name in ("groups", "clusters"):
        remedy = "pass a key for each row. To give them all one tuple, repeat it in a list"
    elif other.name == "y_pred" and alike(labels.shape, other.shape[:-1]):
        remedy = "pass predicted labels, such as y_score.argmax(-1), or use MulticlassAccumulator"
    raise ValueError(
        f"{other.name} has shape {other.shape} but {labels.name} has shape {labels.shape}; {remedy}"
    )


def check_names(found: list[str], name: str, names: Sequence[object]) -> None:
    """Columns are read by position, so refuse those whose own names say otherwise."""
    expected = list(map(str, names)) if found else []
    for meant in (found, [re.sub(r"^\D*(?=\d+$)", "", column) for column in found]):
        if meant != expected and set(meant) == set(expected):
            raise ValueError(
                f"{name} has its columns in the order {found!r:.200}, where {list(names)!r:.200} "
                "is expected; select them in that order"
            )


def names_of(values: Any) -> list[str]:
    """A data frame's column names, unless they are only pandas' default numbers."""
    columns = getattr(values, "column_names", None) or getattr(values, "columns", None)
    return [] if columns is None or hasattr(columns, "step") else list(map(str, columns))
