"""Reads the classes and the groups that come with rows, as keys.

A key is a value in its one canonical form, so that 1, 1.0 and True name the same group. A class's
key is an int or a str. A group's key may also be a time, an interval, a tuple of keys, or None
for any null. All keys of one accumulator must be of one sort, such as all strings, so that they can
be put in order. A null goes with every sort.
"""

from __future__ import annotations

import contextlib
import datetime
import itertools
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamauc._arrays import Array, Ints
from streamauc._inputs.chunk import Chunk
from streamauc._inputs.coding import NULL_CODE, coded_by_library, distinct_items, key_column
from streamauc._inputs.columns import Column, Shaped, check_shapes, is_null, on_device, shapes_match
from streamauc._inputs.labels import NULL_LABEL, Label, canonical
from streamauc._messages import InputError, say
from streamauc._sketch import kernel
from streamauc._sketch.key_arrays import (
    CodedKeys,
    RowKeys,
    factorized,
    first_unlike,
    has_null,
    key_array,
    plain_keys,
)

MAX_CLASSES = 1 << 18
#: The end of the message for a key that cannot be compared with the others.
OF_ANOTHER_SORT = "beside {example!r:.60}; make them all strings or all numbers, or otherwise alike"

#: What stands for the key of a value that can have none. It is found among no keys.
NOT_A_KEY: Any = object()

#: Up to this many labels or keys are taken one by one. For more, only the distinct ones are.
_FEW_ROWS = 64
#: An error lists this many classes, and then the last one.
_CLASSES_SHOWN = 4

# These complete the message for a value that can be no key.
_CLASS_WANTED = "a whole number, a bool or a string must be; scores do not do"
_GROUP_WANTED = (
    "a key must be: a whole number, a string, a time to the microsecond, a period, an "
    "interval or a tuple of those"
)


# Classes


def as_classes(value: Any, name: str, least: int) -> tuple[Label, ...]:
    """Check a setting that is a count of classes, or their labels in order. Return the labels."""
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        value = range(int(value))
    if isinstance(value, str | bytes | Set | Mapping) or not isinstance(value, Iterable):
        raise ValueError(f"{name} must be a count, or a list in column order, not {value!r:.60}")
    given = list(itertools.islice(value, MAX_CLASSES + 1))
    if not least <= len(given) <= MAX_CLASSES:
        amount = "more" if len(given) > MAX_CLASSES else len(given)
        raise ValueError(f"there must be from {least} to {MAX_CLASSES:,} {name}, not {amount}")
    return as_distinct(given, name)


def as_distinct(values: Iterable[Any], name: str) -> tuple[Label, ...]:
    """Check a list of labels that must all differ, and be all strings or all numbers."""
    labels: list[Label] = []
    met: set[Label] = set()
    for value in values:
        is_arrow_scalar = hasattr(value, "as_py")
        label = canonical(value.as_py() if is_arrow_scalar else value)
        if label is None:
            raise ValueError(f"{name} must be whole numbers, bools or strings, not {value!r:.60}")
        if label in met:
            raise ValueError(f"{name} has {label!r} twice; list each once")
        labels.append(label)
        met.add(label)
    if len(set(map(type, labels))) > 1:
        raise ValueError(f"{name} must be all strings or all numbers")
    return tuple(labels)


def class_keys(values: Array, name: str, chunk: Chunk) -> Array:
    """Return the key of each class label, or raise an error for one that can be no class."""
    if len(values) and values.dtype.kind not in "biufUTO":
        text = "holds {dtype}; convert it to integers or strings"
        raise chunk.error(name, 0, text, len(values), dtype=values.dtype)
    return plain_keys(_as_keys(values, name, chunk, _class_key, _CLASS_WANTED))


def _class_key(value: Any) -> Any:
    """Return a class's key, or `NOT_A_KEY`."""
    label = canonical(value)
    return NOT_A_KEY if label is None else label


class ClassNumbers:
    """Numbers labels by their places among classes that were listed beforehand."""

    def __init__(self, classes: Sequence[Label]) -> None:
        self.places: dict[Any, int] = {label: place for place, label in enumerate(classes)}
        self._labels_are_numbers = list(classes) == list(range(len(classes)))

    def of(self, values: Array, name: str, chunk: Chunk) -> Ints:
        """Return each label's number, or raise an error for one that was not listed."""
        keys = class_keys(values, name, chunk)
        if len(keys) == 0 or self._are_numbers_already(keys):
            return keys
        if len(keys) <= _FEW_ROWS:
            found = self._look_up(keys)
        else:
            distinct, places = factorized(keys)
            found = self._look_up(distinct).take(places)
        lowest = int(found.argmin())
        if found[lowest] < 0:
            raise self._not_listed(keys.item(lowest), name, lowest, chunk)
        return found

    def _are_numbers_already(self, keys: Array) -> bool:
        """Say whether the classes are 0, 1, 2 and so on, and each key is one of them."""
        if not (self._labels_are_numbers and keys.dtype == np.int64):
            return False
        # Viewed as unsigned, a negative label is too large as well.
        return bool(keys.view(np.uint64).max() < len(self.places))

    def _look_up(self, keys: Array) -> Ints:
        """Return each key's number, or -1 if it was not listed."""
        return np.fromiter(map(self.places.get, keys.tolist(), itertools.repeat(-1)), np.int64)

    def _not_listed(self, key: Label, name: str, index: int, chunk: Chunk) -> InputError:
        """Make the error for a label that is not among the classes."""
        shown = [repr(label) for label in self.places]
        if len(shown) > _CLASSES_SHOWN:
            shown = [*shown[:_CLASSES_SHOWN], f"... {shown[-1]}"]
        text = (
            "has {key!r:.60} {at}, which is not among the classes ({listed}); list every label "
            "in {classes}, or pass {ignore_label} to skip one"
        )
        return chunk.error(name, index, text, key=key, listed=", ".join(shown))


# The key of one group


@dataclass(frozen=True, order=True)
class Range:
    """An interval as a group's key. It equals that of pandas, but needs no pandas to be opened."""

    left: Any
    right: Any
    #: Which ends are included: "left", "right", "both" or "neither".
    closed: str

    @property
    def sort(self) -> Any:
        """What `key_type` returns. Intervals of times cannot be compared with those of numbers."""
        return Range, isinstance(self.left, datetime.datetime)

    def __eq__(self, other: object) -> bool:
        # Any object with the same three attributes is equal, so that a pandas `Interval` is.
        return all(getattr(other, name, None) == value for name, value in vars(self).items())

    def __repr__(self) -> str:
        opening = "[" if self.closed in ("left", "both") else "("
        closing = "]" if self.closed in ("right", "both") else ")"
        return f"{opening}{self.left}, {self.right}{closing}"


def canonical_group(value: Any) -> Any:
    """Return a group's key in its canonical form, which is None for a null; or else `NOT_A_KEY`."""
    if isinstance(value, tuple):
        parts = tuple(map(canonical_group, value))
        return parts if parts and NOT_A_KEY not in parts else NOT_A_KEY
    label = canonical(value)
    if label is not None:
        return label
    if is_null(value):
        return None
    if isinstance(value, np.datetime64 | datetime.date):
        return _canonical_time(value) or NOT_A_KEY
    if hasattr(value, "freqstr"):  # This is a period of pandas, whose text sorts as it does.
        return str(value)
    if hasattr(value, "closed") and hasattr(value, "left"):
        return _canonical_interval(value) or NOT_A_KEY
    return NOT_A_KEY


def _canonical_time(value: Any) -> datetime.datetime | None:
    """Return a date or time in UTC, without a zone. Return None if a datetime cannot hold it."""
    if isinstance(value, np.datetime64):
        microseconds = value.astype("M8[us]")
        if microseconds != value:
            return None
        value = microseconds.item()
    if isinstance(value, datetime.datetime):
        if getattr(value, "nanosecond", 0):
            return None
        local = datetime.datetime.combine(value.date(), value.time().replace(fold=0))
        return local - (value.utcoffset() or datetime.timedelta())
    if isinstance(value, datetime.date):
        return datetime.datetime.combine(value, datetime.time())
    return None


def _canonical_interval(interval: Any) -> Range | None:
    """Return an interval as a `Range`, or None if one of its ends can be no key."""

    def canonical_end(end: Any) -> Any:
        # Unlike a key by itself, an end may be a fraction or infinite.
        if isinstance(end, numbers.Real) and canonical(end) is None:
            return float(end)
        return canonical_group(end)

    left = canonical_end(interval.left)
    right = canonical_end(interval.right)
    if any(end is None or end is NOT_A_KEY for end in (left, right)):
        return None
    return Range(left, right, interval.closed)


def new_keys(old_keys: list[Any], function: Callable[[Any], Any]) -> Array:
    """Return the key that a user's function gives for each old one. They must be of one sort."""
    values = list(map(function, old_keys))
    keys = list(map(canonical_group, values))
    refusal = _first_refused(values, keys, _GROUP_WANTED)
    if refusal is not None:
        place, why = refusal
        raise ValueError(
            f"for the key {old_keys[place]!r:.60}, the function gave {values[place]!r:.60}, {why}"
        )
    return key_array(keys)


# The groups of a batch


def group_columns(groups: Any, rows: Shaped, name: str = "groups") -> list[Column]:
    """Return the columns whose values make each row's key.

    With several columns, each key is a tuple. A single column of shape () has one key for all rows.
    """
    columns = [key_column(part, name) for part in _split_columns(groups, rows, name) or [groups]]
    first = columns[0]
    has_a_tuple_for_each_row = (
        len(first.shape) > 1
        and not shapes_match(first.shape, rows.shape)
        and shapes_match(first.shape[:-1], rows.shape)
    )
    if has_a_tuple_for_each_row:
        # A tensor stays on its device, since reading it would wait for that.
        values = first.flat if on_device(first.flat) else first.read(0, first.size)
        matrix = values.reshape(-1, first.shape[-1])
        return [Column(part, name) for part in matrix.T]
    for column in columns:
        if column.shape or len(columns) > 1:
            check_shapes(rows, column)
    return columns


def _split_columns(groups: Any, rows: Shaped, name: str) -> list[Any]:
    """Return the columns of a data frame, or of a list of columns. Return none for other groups."""
    is_data_frame = len(getattr(groups, "shape", ())) == 2 and hasattr(groups, "columns")
    if not is_data_frame:
        return list(groups) if _is_list_of_columns(groups, rows, name) else []
    if shapes_match(groups.shape, rows.shape):
        return []
    column_names = getattr(groups, "column_names", groups.columns)
    return [groups[column_name] for column_name in column_names]


def _is_list_of_columns(groups: Any, rows: Shaped, name: str) -> bool:
    """Say whether this is a list or tuple of the keys' columns, and not of each row's key."""
    if not (isinstance(groups, list | tuple) and groups):
        return False
    first = groups[0]
    first_shape = key_column(first, name).shape
    if not first_shape:
        # A tuple of single values is one key, if the batch is a single row.
        return isinstance(groups, tuple) and not rows.shape
    whole_shape = (len(groups), *first_shape)
    if not shapes_match(first_shape, rows.shape) or shapes_match(whole_shape, rows.shape):
        return False

    # With n items of n values for n rows, the items could be keys or columns. A list of tuples is
    # taken for keys, and a tuple of lists for columns. A list of lists, for one, could be either.
    unclear_types = (list, np.ndarray) if isinstance(groups, list) else (tuple,)
    if isinstance(first, unclear_types) and shapes_match((len(groups),), rows.shape):
        raise ValueError(
            f"{name} could be a key for each row, or the keys' columns; pass a list of tuples for "
            "the first, or a tuple of lists for the second"
        )
    is_list_of_tuples = isinstance(groups, list) and isinstance(first, tuple)
    return not is_list_of_tuples


def group_keys(columns: Sequence[Column], chunk: Chunk, row_count: int) -> RowKeys:
    """Read the keys of the `row_count` rows that the chunk has not dropped."""
    parts = [_column_keys(column, chunk) for column in columns]
    if columns[0].name == "clusters":
        for part in parts:
            _refuse_null_clusters(part, chunk)
    keys = parts[0] if len(parts) == 1 else _tuples_of(parts)
    if len(keys) == row_count:
        return keys
    return keys.take(np.zeros(row_count, np.intp))


def _refuse_null_clusters(keys: RowKeys, chunk: Chunk) -> None:
    """Refuse nulls. Taking them for one cluster, or for many, could give a wrong interval."""
    listed = keys.keys if isinstance(keys, CodedKeys) else keys
    if listed.dtype != object or set(map(type, listed)) <= {str, int}:
        return
    flags = np.fromiter(map(has_null, listed), bool, len(listed))
    remedy = (
        "it is not known which of those rows depend on each other, so give each a key of its own, "
        "give related ones the same key, or drop them"
    )
    by_row = flags.take(keys.codes) if isinstance(keys, CodedKeys) else flags
    chunk.refuse("clusters", by_row, "NaN or null value{s}", remedy)


def _column_keys(column: Column, chunk: Chunk) -> RowKeys:
    """Read the keys in one column. A column of shape () gives a single key."""
    # This is a fast path. It leaves a bad value to the full checks below, which can name its row,
    # and so too any column that its library cannot code.
    with contextlib.suppress(ValueError, NotImplementedError):
        coded = coded_by_library(column, chunk)
        if coded is not None:
            keys = _as_keys(coded.values, column.name, Chunk(), canonical_group, _GROUP_WANTED)
            return _coded_with_nulls(plain_keys(keys), coded.codes)
    values = chunk.read(column) if column.shape else column.read(0)
    if values.dtype.kind == "f":
        return _float_keys(values, column.name, chunk)
    return _as_keys(values, column.name, chunk, canonical_group, _GROUP_WANTED)


def _float_keys(values: Array, name: str, chunk: Chunk) -> RowKeys:
    """Read floats as groups. A column of integers with nulls usually comes as those."""
    is_nan = np.isnan(values)
    keys = _as_keys(np.where(is_nan, 0, values), name, chunk, canonical_group, _GROUP_WANTED)
    if not is_nan.any():
        return keys
    distinct, numbers, _ = kernel.number_keys(plain_keys(keys)[~is_nan])
    codes = np.full(len(values), NULL_CODE)
    codes[~is_nan] = numbers
    return _coded_with_nulls(distinct, codes)


def _tuples_of(parts: Sequence[RowKeys]) -> RowKeys:
    """Make a tuple of each row's keys. With many rows, each distinct tuple is built only once."""
    if len(parts[0]) <= _FEW_ROWS:
        return _zipped([plain_keys(part) for part in parts])
    first = _as_coded(parts[0])
    codes = first.codes
    columns = [first.keys]
    for part in map(_as_coded, parts[1:]):
        # A pair of codes is one number, with `width` values for its second half.
        width = len(part.keys)
        row_pairs = codes.astype(np.int64) * width + part.codes
        pairs, codes, _ = kernel.number_keys(row_pairs)
        columns = [column.take(pairs // width) for column in columns]
        columns.append(part.keys.take(pairs % width))
    return CodedKeys(_zipped(columns), codes)


def _zipped(columns: Sequence[Array]) -> Array:
    """Return an array with a tuple for each row of these columns."""
    return key_array(list(zip(*(column.tolist() for column in columns), strict=True)))


def _as_coded(keys: RowKeys) -> CodedKeys:
    if isinstance(keys, CodedKeys):
        return keys
    distinct, numbers, _ = kernel.number_keys(keys)
    return CodedKeys(distinct, numbers)


def _coded(keys: Array, codes: Ints) -> RowKeys:
    """Return `keys[codes]`. Integers are quickest as they are, and other keys as codes."""
    return CodedKeys(keys, codes) if keys.dtype == object else keys.take(codes)


def _coded_with_nulls(keys: Array, codes: Ints) -> RowKeys:
    """Do as `_coded` does, where some of the codes may be `NULL_CODE`."""
    is_null_row = codes == NULL_CODE
    if not is_null_row.any():
        return _coded(keys, codes)
    return CodedKeys(key_array([*keys.tolist(), None]), np.where(is_null_row, len(keys), codes))


# From an array of values to keys


def _as_keys(
    values: Array, name: str, chunk: Chunk, as_key: Callable[[Any], Any], wanted: str
) -> RowKeys:
    """Return a key for each value, all of one sort.

    `as_key` gives one value's key or `NOT_A_KEY`, and is called once for each distinct value.
    `wanted` completes the error message for a value that has no key.
    """
    if values.dtype.kind == "f":
        _refuse_rounded_floats(values, name, chunk)
    if _fit_int64(values):
        return values.astype(np.int64)

    if len(values) <= _FEW_ROWS and set(map(type, values.tolist())) == {str}:
        return values.astype(object)

    items, places = distinct_items(values)
    if set(map(type, items)) == {str}:
        return _coded(key_array(items), places)
    # The items are in the order in which they first come, or else they are all of one type.
    keys = list(map(as_key, items))
    refusal = _first_refused(items, keys, wanted)
    if refusal is None:
        return _coded(key_array(keys), places)
    number, why = refusal
    index = int((places == number).argmax())
    if name == "y_true" and is_null(items[number]):
        raise chunk.error(name, index, NULL_LABEL)
    raise chunk.error(name, index, "has {item!r:.60} {at}, {why}", item=items[number], why=why)


def _refuse_rounded_floats(values: Array, name: str, chunk: Chunk) -> None:
    """Refuse floats so large that two integers may have been rounded to one of them."""
    # The cap of 62 bits keeps a long double within int64.
    exact_bits = min(np.finfo(values.dtype).nmant + 1, 62)
    what = f"value{{s}} too large for {values.dtype} to tell from the next"
    chunk.refuse(name, np.abs(values) > 2.0**exact_bits, what, "pass integers or strings")


def _fit_int64(values: Array) -> bool:
    """Say whether all values are whole numbers that int64 can hold."""
    kind = values.dtype.kind
    if kind == "u":
        return int(values.max(initial=0)) < 1 << 63
    if kind == "f":
        return bool((values == np.floor(values)).all())
    return kind in "bi"


def _first_refused(items: list[Any], keys: list[Any], wanted: str) -> tuple[int, str] | None:
    """Find the first item with no key, or one of another sort. Return its place and the reason."""
    keyless = keys.index(NOT_A_KEY) if NOT_A_KEY in keys else len(keys)
    unlike, example = first_unlike(keys[:keyless])
    if unlike is not None:
        return unlike, say(OF_ANOTHER_SORT, example=example)
    if keyless == len(keys):
        return None
    if is_null(items[keyless]):
        return keyless, "a NaN or null; drop such rows, or give them a value of their own"
    return keyless, f"where {wanted}"
