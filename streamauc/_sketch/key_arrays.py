"""Arrays of the keys that name groups or classes.

Such an array is int64 where that can hold the keys, and otherwise it holds Python objects.
Objects are slow to copy and to compare, so the groups of many rows travel as `CodedKeys` instead.
"""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from streamauc._arrays import Array, Ints

NO_KEYS = np.empty(0, np.int64)

_INT64_LIMIT = 1 << 63
#: Integer keys are counted instead of sorted if their range is under this many times their number.
_DENSE_RANGE = 4


@dataclass(frozen=True, eq=False)
class CodedKeys:
    """A key for each row, given by its place in a shorter array."""

    #: These are in any order. Some may repeat, and some may belong to no row.
    keys: Array
    #: These are int32 or int64.
    codes: Array

    def __len__(self) -> int:
        return len(self.codes)

    def item(self, row: int) -> Any:
        """Return one row's key."""
        return self.keys.item(self.codes[row])

    def take(self, which: Array, axis: int = 0) -> RowKeys:
        """Return the keys of some rows. A few rows do not keep all the others' keys alive."""
        taken = CodedKeys(self.keys, self.codes.take(which, axis=axis))
        return plain_keys(taken) if len(taken) < len(self.keys) else taken


#: A key for each row, in either form.
RowKeys: TypeAlias = Array | CodedKeys


def plain_keys(keys: RowKeys) -> Array:
    """Return an array with each row's key."""
    return keys.keys.take(keys.codes) if isinstance(keys, CodedKeys) else keys


def occurring_keys(keys: RowKeys) -> Array:
    """Return an array in which each key that a row has comes at least once."""
    if not isinstance(keys, CodedKeys):
        return keys
    return keys.keys.take(np.bincount(keys.codes).nonzero()[0])


def concatenate_keys(parts: Sequence[RowKeys]) -> RowKeys:
    """Join the keys of several chunks. Objects come out distinct, with int32 codes."""
    plain = [part for part in parts if not isinstance(part, CodedKeys)]
    if len(plain) == len(parts) and all(part.dtype != object for part in plain):
        return np.concatenate(plain)
    listed = [_listed_keys(part) for part in parts]
    distinct, places = first_seen(np.concatenate(listed).tolist())
    ends = np.cumsum([len(keys) for keys in listed[:-1]], dtype=np.intp)
    codes = []
    for part, part_places in zip(parts, np.split(places.astype(np.int32), ends), strict=True):
        codes.append(part_places.take(part.codes) if isinstance(part, CodedKeys) else part_places)
    return CodedKeys(key_array(distinct), np.concatenate(codes))


def _listed_keys(keys: RowKeys) -> Array:
    return keys.keys if isinstance(keys, CodedKeys) else keys


def key_array(keys: Collection[Any]) -> Array:
    """Make an array of keys that all have the same `key_type`."""
    if len(keys) == 0:
        return np.empty(0, np.int64)
    are_integers = type(next(iter(keys))) is int
    if are_integers and min(keys) >= -_INT64_LIMIT and max(keys) < _INT64_LIMIT:
        return np.fromiter(keys, np.int64, len(keys))
    return np.fromiter(keys, object, len(keys))


def key_type(key: Any) -> Any:
    """Return a value that is equal for keys that can be compared with each other.

    That is the key's type, unless it names another value in a property `sort`, as the intervals
    of `_inputs.keys` do. For a tuple, it is a tuple of such values.
    """
    if type(key) is tuple:
        return tuple(map(key_type, key))
    return getattr(key, "sort", type(key))


def factorized(keys: Array) -> tuple[Array, Ints]:
    """Return the distinct keys in rising order, and the place of each key among them."""
    if keys.dtype == object:
        return _factorize_objects(keys)
    if len(keys) > 0:
        lowest = int(keys.min())
        if int(keys.max()) - lowest < _DENSE_RANGE * len(keys):
            offsets = keys - lowest
            occurs = np.bincount(offsets) > 0
            places = occurs.cumsum() - 1
            return occurs.nonzero()[0] + lowest, places.take(offsets)
    return np.unique(keys, return_inverse=True)


def _factorize_objects(keys: Array) -> tuple[Array, Ints]:
    """Do as `factorized` does. Hashing the keys first leaves only the distinct ones to sort."""
    distinct, places = first_seen(keys.tolist())
    order = sorted(range(len(distinct)), key=distinct.__getitem__)
    ranks = np.empty(len(distinct), np.int64)
    ranks[order] = np.arange(len(distinct))
    return key_array(distinct).take(order), ranks.take(places)


def first_seen(items: list[Any]) -> tuple[list[Any], Ints]:
    """Return the distinct items as they first come, and the place of each item among them."""
    first_rows: dict[Any, int] = {}
    # Each item gives the row where it first came. Through `map`, no Python code runs for each.
    first_row_of_each = np.fromiter(map(first_rows.setdefault, items, itertools.count()), np.intp)
    places = np.empty(len(items), np.int64)
    places[list(first_rows.values())] = np.arange(len(first_rows))
    return list(first_rows), places.take(first_row_of_each)


def addresses_of(objects: Array) -> Ints:
    """Return a number for each object, which it shares only with the very same object."""
    return np.frombuffer(objects.tobytes(), np.intp).astype(np.int64, copy=False)


def unite_keys(parts: Sequence[Array]) -> tuple[Array, list[Ints]]:
    """Return the keys of all parts in rising order, and the places of each part's among them."""
    _check_comparable(parts)
    keys, places = factorized(np.concatenate([NO_KEYS, *parts]))
    ends = np.cumsum([len(part) for part in parts[:-1]], dtype=np.intp)
    return keys, np.split(places, ends)


def _check_comparable(parts: Sequence[Array]) -> None:
    """Refuse to merge arrays whose keys cannot be compared with each other."""
    first_keys = [part.item(0) for part in parts if len(part) > 0]
    example_by_type = {key_type(key): key for key in first_keys}
    if len(example_by_type) > 1:
        examples = list(example_by_type.values())
        raise ValueError(
            f"cannot merge: one part has {examples[1]!r:.60}, beside {examples[0]!r:.60}; make "
            "them all strings or all numbers, or otherwise alike"
        )


def find_key(key: Any, keys: Array) -> int | None:
    """Return the place of a key among rising ones, or None if it is not there."""
    if len(keys) == 0 or key_type(key) != key_type(keys.item(0)):
        return None
    place = bisect.bisect_left(range(len(keys)), key, key=keys.item)
    if place < len(keys) and keys.item(place) == key:
        return place
    return None
