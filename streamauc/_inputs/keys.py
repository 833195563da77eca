"""Reads the classes and the groups that come with rows, in one spelling each."""

from __future__ import annotations

import datetime
import itertools
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamauc._arrays import Array, Ints
from streamauc._inputs.chunk import Chunk
from streamauc._inputs.columns import Column, Shaped, alike, check_shapes, is_null
from streamauc._inputs.labels import Label, canonical
from streamauc._sketch.key_arrays import factorized, interned, key_array, sort_of

MAX_CLASSES = 1 << 18
UNLIKE = "beside {example!r:.60}; make them all strings or all numbers, or otherwise alike"
_FEW = 64


@dataclass(frozen=True, order=True)
class Range:
    """An interval as a group's key. It equals that of pandas, but needs no pandas to be opened."""

    left: Any
    right: Any
    closed: str

    @property
    def sort(self) -> Any:
        return Range, isinstance(self.left, datetime.datetime)

    def __eq__(self, other: object) -> bool:
        return all(getattr(other, name, None) == value for name, value in vars(self).items())

    def __repr__(self) -> str:
        marks = {"right": "(]", "left": "[)", "both": "[]", "neither": "()"}[self.closed]
        return f"{marks[0]}{self.left}, {self.right}{marks[1]}"


def canonical_group(value: Any) -> Any:
    """One spelling per key of a group. None if it can be no key."""
    if isinstance(value, tuple):
        parts = tuple(map(canonical_group, value))
        return parts if parts and None not in parts else None
    if (label := canonical(value)) is not None or is_null(value):
        return label
    if isinstance(value, np.datetime64):
        rounded = value.astype("M8[us]")
        value = rounded.item() if rounded == value else None
    if isinstance(value, datetime.datetime):
        fine = getattr(value, "nanosecond", 0)
        plain = datetime.datetime.combine(value.date(), value.time().replace(fold=0))
        return None if fine else plain - (value.utcoffset() or datetime.timedelta())
    if isinstance(value, datetime.date):
        return datetime.datetime.combine(value, datetime.time())
    if hasattr(value, "freqstr"):  # a period of pandas, whose text sorts as it does
        return str(value)
    if hasattr(value, "closed") and hasattr(value, "left"):
        ends = [
            float(end)
            if isinstance(end, numbers.Real) and canonical(end) is None
            else canonical_group(end)
            for end in (value.left, value.right)
        ]
        left, right = ends
        return None if left is None or right is None else Range(left, right, value.closed)
    return None


def as_classes(value: Any, name: str, least: int) -> tuple[Label, ...]:
    """Check a setting that is a count of classes, or their labels in order."""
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
    labels: dict[Label, None] = {}
    for value in values:
        label = canonical(value.as_py() if hasattr(value, "as_py") else value)
        if label is None:
            raise ValueError(f"{name} must be whole numbers, bools or strings, not {value!r:.60}")
        if label in labels:
            raise ValueError(f"{name} has {label!r} twice; list each once")
        labels[label] = None
    if len(set(map(type, labels))) > 1:
        raise ValueError(f"{name} must be all strings or all numbers")
    return tuple(labels)


def class_keys(values: Array, name: str, chunk: Chunk) -> Array:
    if len(values) and values.dtype.kind not in "biufUTO":
        text = "holds {dtype}; convert it to integers or strings"
        raise chunk.error(name, 0, text, len(values), dtype=values.dtype)
    wanted = "a whole number, a bool or a string must be; scores do not do"
    return _keys(values, name, chunk, canonical, wanted)


class ClassNumbers:
    """Gives labels their places among classes that were listed beforehand."""

    def __init__(self, classes: Sequence[Label]) -> None:
        self.places: dict[Any, int] = {label: place for place, label in enumerate(classes)}
        self._counted_from_0 = list(classes) == list(range(len(classes)))

    def of(self, values: Array, name: str, chunk: Chunk) -> Ints:
        keys = class_keys(values, name, chunk)
        plain = self._counted_from_0 and keys.dtype == np.int64
        # As unsigned, a negative label is too large as well.
        if len(keys) == 0 or (plain and keys.view(np.uint64).max() < len(self.places)):
            return keys
        distinct, which = (keys, None) if len(keys) <= _FEW else factorized(keys)
        found = np.fromiter(map(self.places.get, distinct.tolist(), itertools.repeat(-1)), np.int64)
        found = found if which is None else found.take(which)
        if found[first := int(found.argmin())] < 0:
            *listed, last = map(repr, self.places)
            listed = [*listed[:4], f"... {last}" if len(listed) > 3 else last]
            text = (
                "has {key!r:.60} {at}, which is not among the classes ({listed}); list every label "
                "in {classes}, or pass {ignore_label} to skip one"
            )
            raise chunk.error(name, first, text, key=keys.item(first), listed=", ".join(listed))
        return found


def group_columns(groups: Any, rows: Shaped, name: str = "groups") -> list[Column]:
    """Give the columns whose values make each row's key. One of no shape has one key for all."""
    if len(getattr(groups, "shape", ())) == 2 and hasattr(groups, "columns"):
        names = getattr(groups, "column_names", groups.columns)
        several = [] if alike(groups.shape, rows.shape) else [groups[own] for own in names]
    else:
        several = list(groups) if _lists_columns(groups, rows, name) else []
    columns = [Column(part, name) for part in several or [groups]]
    shape = columns[0].shape
    if len(shape) > 1 and not alike(shape, rows.shape) and alike(shape[:-1], rows.shape):
        table = columns[0].read(0, columns[0].size).reshape(-1, shape[-1])
        return [Column(part, name) for part in table.T]
    for column in columns:
        if column.shape or len(columns) > 1:
            check_shapes(rows, column)
    return columns


def _lists_columns(groups: Any, rows: Shaped, name: str) -> bool:
    """Whether a list or tuple has the key's columns, and not each row's key."""
    if not (isinstance(groups, list | tuple) and groups):
        return False
    first = Column(groups[0], name).shape
    if not first:
        return isinstance(groups, tuple) and not rows.shape
    if not alike(first, rows.shape) or alike((len(groups), *first), rows.shape):
        return False
    unclear = (list, np.ndarray) if isinstance(groups, list) else (tuple,)
    if isinstance(groups[0], unclear) and alike((len(groups),), rows.shape):
        raise ValueError(
            f"{name} could be a key for each row, or the keys' columns; pass a list of tuples for "
            "the first, or a tuple of lists for the second"
        )
    return not (isinstance(groups, list) and isinstance(groups[0], tuple))


def group_keys(columns: Sequence[Column], chunk: Chunk, rows: int) -> Array:
    """Read a key for each of the `rows` that are left of the chunk."""
    wanted = (
        "a key must be: a whole number, a string, a time to the microsecond, a period, an "
        "interval or a tuple of those"
    )
    parts = []
    for column in columns:
        values = chunk.of(column) if column.shape else column.read(0)[:rows]
        parts.append(_keys(values, column.name, chunk, canonical_group, wanted))
    keys = parts[0]
    if len(parts) > 1:
        keys = interned(list(zip(*(part.tolist() for part in parts), strict=True)))[1]
    return keys if len(keys) == rows else keys.repeat(rows)


def _keys(values: Array, name: str, chunk: Chunk, spell: Callable[[Any], Any], what: str) -> Array:
    """Give keys of one sort, or raise an error that says `what` is wanted."""
    kind = values.dtype.kind
    if kind == "f":
        rounded = np.abs(values) > 2.0 ** min(np.finfo(values.dtype).nmant + 1, 62)
        text = f"value{{s}} too large for {values.dtype} to tell from the next"
        chunk.refuse(name, rounded, text, "pass integers or strings")
    if (
        kind in "bi"
        or (kind == "u" and int(values.max(initial=0)) < 1 << 63)
        or (kind == "f" and (values == np.floor(values)).all())
    ):
        return values.astype(np.int64)

    if kind in "Mm":
        times, places = np.unique(values, return_inverse=True)
        distinct, keys = list(times), None
    else:
        try:
            distinct, keys = interned(values.tolist())
        except TypeError:  # something cannot be hashed, and is about to be refused
            distinct, keys = values.tolist(), None
        if keys is not None and set(map(type, distinct)) == {str}:
            return keys
        # Python takes the two 02:30s of the night when clocks go back for equal.
        if keys is None or any(map(_has_zone, distinct)):
            distinct, places = values.tolist(), np.arange(len(values))
        else:
            numbers = {id(item): number for number, item in enumerate(distinct)}
            places = np.fromiter(map(numbers.__getitem__, map(id, keys)), np.intp)

    spelled = list(map(spell, distinct))
    for number, (item, key) in enumerate(zip(distinct, spelled, strict=True)):
        if key is None or sort_of(key) != sort_of(spelled[0]):
            why = UNLIKE if key is not None else "where {what}"
            if is_null(item) or (isinstance(item, tuple) and any(map(is_null, item))):
                why = "a NaN or null; drop such rows, or give them a value of their own"
            first, text = int((places == number).argmax()), "has {item!r:.60} {at}, " + why
            raise chunk.error(name, first, text, item=item, example=spelled[0], what=what)
    return key_array(spelled).take(places)


def _has_zone(key: Any) -> bool:
    if type(key) is tuple:
        return any(map(_has_zone, key))
    return type(key) is datetime.datetime and key.tzinfo is not None
