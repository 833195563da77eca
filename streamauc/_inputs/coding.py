"""Finds the distinct values in a column, so that only those need to be made into keys.

Turning each row's text into a Python string would take far longer than counting the row. So a
column of pandas, Arrow or Polars is left to its own library, and an array to the kernel.
"""

import datetime
from typing import Any, NamedTuple

import numpy as np

from streamauc._arrays import Array, Ints
from streamauc._inputs.chunk import Chunk
from streamauc._inputs.columns import Column, to_array
from streamauc._inputs.libraries import library_of, plain_arrow
from streamauc._sketch import kernel
from streamauc._sketch.key_arrays import factorized, first_seen

#: The code of a row whose value is null. pandas uses it too.
NULL_CODE = -1

#: With fewer values than this, it is quicker to look at each of them.
_FEW_VALUES = 1024
_ARROW_TEXT = ("string", "large_string", "string_view", "dictionary<")
_ARROW_INTEGERS = ("int", "uint")
_POLARS_TEXT = ("String", "Categorical", "Enum")


class CodedValues(NamedTuple):
    """Some values, and for each row the place of its own among them, or else `NULL_CODE`."""

    values: Array
    codes: Ints


class LibraryColumn(Column):
    """A column that its own library can code. It is converted only if `read` asks for that."""

    __slots__ = ()

    def __init__(self, values: Any, name: str) -> None:
        self.shape = (len(values),)
        self.size = len(values)
        # A pandas series is sliced by position only through `iloc`.
        self.flat = getattr(values, "iloc", values)
        self.name = name


def key_column(values: Any, name: str) -> Column:
    """Wrap an argument whose values are to become keys."""
    if _library_of(values) and (len(values) >= _FEW_VALUES or _has_nulls(values)):
        return LibraryColumn(values, name)
    return Column(values, name)


def _library_of(values: Any) -> str | None:
    """Name the library of a column that NumPy would have to convert value by value.

    That includes integers with nulls, which NumPy would round to floats.
    """
    library = library_of(values)
    if library == "pandas" and getattr(values, "ndim", None) == 1:
        return None if isinstance(values.dtype, np.dtype) else library
    if library == "pyarrow" and hasattr(values, "dictionary_encode"):
        type_name = str(values.type)
        has_holes = type_name.startswith(_ARROW_INTEGERS) and _has_nulls(values)
        return library if has_holes or type_name.startswith(_ARROW_TEXT) else None
    if library == "polars" and hasattr(values, "dtype"):
        has_holes = values.dtype.is_integer() and _has_nulls(values)
        return library if has_holes or str(values.dtype).startswith(_POLARS_TEXT) else None
    return None


def _has_nulls(values: Any) -> bool:
    """Say whether a column of pandas, Arrow or Polars has any null."""
    if library_of(values) == "pandas":
        return bool(values.isna().any())
    return bool(values.null_count if library_of(values) == "pyarrow" else values.null_count())


def coded_by_library(column: Column, chunk: Chunk) -> CodedValues | None:
    """Code a chunk of a `LibraryColumn`. Any other column gives None."""
    if not isinstance(column, LibraryColumn):
        return None
    part = column.flat[chunk.start : chunk.start + chunk.size]
    library = _library_of(part)
    if library == "pandas":
        codes, distinct = part.factorize()
    elif library == "pyarrow":
        plain = plain_arrow(part)
        if hasattr(plain, "combine_chunks"):
            plain = plain.combine_chunks()
        encoded = plain.dictionary_encode()
        codes = encoded.indices.fill_null(NULL_CODE)
        distinct = encoded.dictionary
    elif library == "polars":
        plain = part if part.dtype.is_integer() else part.cast(str)
        unique = plain.unique().drop_nulls()
        codes = plain.replace_strict(unique, np.arange(len(unique)), default=NULL_CODE)
        distinct = unique.to_list()
    else:
        return None

    values = to_array(distinct, column.name)
    codes = np.asarray(codes, np.int64)
    if chunk.kept is None:
        return CodedValues(values, codes)
    # Some values may belong to dropped rows alone.
    used, codes = factorized(chunk.remaining(codes))
    if used[0] == NULL_CODE:
        return CodedValues(values.take(used[1:]), codes - 1)
    return CodedValues(values.take(used), codes)


def distinct_items(values: Array) -> tuple[list[Any], Ints]:
    """Return the values as Python objects, with few repeats or none, and each one's place there."""
    if values.dtype.kind in "Mm":
        times, places = np.unique(values, return_inverse=True)
        return list(times), places
    if len(values) < _FEW_VALUES or values.dtype.kind not in "OU":
        return _without_repeats(values.tolist())
    some, numbers, _ = kernel.number_keys(values)
    items, places = _without_repeats(some.tolist())
    return items, places.take(numbers)


def _without_repeats(items: list[Any]) -> tuple[list[Any], Ints]:
    """Keep one of each set of equal items, where that is safe. Also return each item's place."""
    try:
        distinct, places = first_seen(items)
    except TypeError:  # Some item cannot be hashed, and is about to be refused.
        return items, np.arange(len(items))
    # When clocks go back, 02:30 comes twice, and Python calls those two times equal.
    if set(map(type, distinct)) != {str} and any(map(_has_zone, distinct)):
        return items, np.arange(len(items))
    return distinct, places


def _has_zone(item: Any) -> bool:
    """Say whether this is a time with a zone, or a tuple that has one."""
    if type(item) is tuple:
        return any(map(_has_zone, item))
    return type(item) is datetime.datetime and item.tzinfo is not None
