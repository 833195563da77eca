"""Arrays of the keys that name groups or classes.

Such an array is int64 where that can hold the keys, and otherwise it holds Python objects.
Objects are slow to copy and to compare, so the groups of many rows travel as `CodedKeys` instead.

A group's key may be None, for a null, and so may any part of a tuple. A null goes with keys of
every sort, and comes after all others in their order.
"""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Collection, Iterable, Sequence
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
    """Make an array of keys that are all of one sort."""
    if len(keys) == 0:
        return np.empty(0, np.int64)
    are_integers = type(next(iter(keys))) is int and None not in keys
    if are_integers and min(keys) >= -_INT64_LIMIT and max(keys) < _INT64_LIMIT:
        return np.fromiter(keys, np.int64, len(keys))
    return np.fromiter(keys, object, len(keys))


def key_type(key: Any) -> Any:
    """Return a value that is equal for keys of one sort, if they have no nulls.

    That is the key's type, unless it names another value in a property `sort`, as the intervals
    of `_inputs.keys` do. For a tuple, it is a tuple of such values.
    """
    if type(key) is tuple:
        return tuple(map(key_type, key))
    return getattr(key, "sort", type(key))


def has_null(key: Any) -> bool:
    """Say whether a key is null, or has a part that is."""
    return any(map(has_null, key)) if type(key) is tuple else key is None


def are_alike(first: Any, second: Any) -> bool:
    """Say whether two keys are of one sort, and so can be put in order."""
    if first is None or second is None:
        return True
    if type(first) is tuple and type(second) is tuple:
        return len(first) == len(second) and all(map(are_alike, first, second))
    return bool(key_type(first) == key_type(second))


def filled_in(example: Any, key: Any) -> Any:
    """Replace the nulls in an example with the parts of a key that is like it."""
    if type(example) is tuple and key is not None:
        return tuple(map(filled_in, example, key))
    return key if example is None else example


def example_of(keys: RowKeys) -> Any:
    """Return a key that shows the sort of these. It has a null only where all of them have."""
    example = keys.item(0) if len(keys) else None
    if has_null(example):
        for key in occurring_keys(keys):
            example = filled_in(example, key)
            if not has_null(example):
                break
    return example


def first_unlike(keys: Sequence[Any]) -> tuple[int | None, Any]:
    """Return the place of the first key that is unlike the earlier ones, and an example of those.

    The place is None if all are of one sort.
    """
    example = None
    types_met = set()
    for place, key in enumerate(keys):
        type_of_key = key_type(key)
        if type_of_key not in types_met:
            if not are_alike(example, key):
                return place, example
            example = filled_in(example, key)
            types_met.add(type_of_key)
    return None, example


def nulls_last(key: Any) -> tuple[Any, ...]:
    """Return what to sort a key by. It keeps Python's order wherever Python has one."""
    if key is None:
        return (1,)
    return 0, tuple(map(nulls_last, key)) if type(key) is tuple else key


def sorted_keys(keys: Iterable[Any]) -> list[Any]:
    """Return distinct keys of one sort in rising order."""
    listed = list(keys)
    return [listed[place] for place in _rising_order(listed)]


def _rising_order(distinct: list[Any]) -> list[int]:
    """Return the places of these keys in their order. Only tuples with nulls need `nulls_last`."""
    places = list(range(len(distinct)))
    nulls = [places.pop(distinct.index(None))] if None in distinct else []
    try:
        places.sort(key=distinct.__getitem__)
    except TypeError:
        places.sort(key=lambda place: nulls_last(distinct[place]))
    return places + nulls


def places_among(rising: Array, keys: Array) -> Ints:
    """Return where each key is, or would go, among rising keys of its sort."""
    try:
        return rising.searchsorted(keys)
    except TypeError:  # NumPy has met a null.
        return np.fromiter((_place_among(rising, key) for key in keys.tolist()), np.int64)


def _place_among(rising: Array, key: Any) -> int:
    """Search for one key. Raise TypeError if it is of another sort."""
    places = range(len(rising))
    return bisect.bisect_left(places, nulls_last(key), key=lambda i: nulls_last(rising.item(i)))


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
    order = _rising_order(distinct)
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
    examples = [example_of(part) for part in parts]
    unlike, example = first_unlike(examples)
    if unlike is not None:
        raise ValueError(
            f"cannot merge: one part has {examples[unlike]!r:.60}, beside {example!r:.60}; make "
            "them all strings or all numbers, or otherwise alike"
        )


def find_key(key: Any, keys: Array) -> int | None:
    """Return the place of a key among rising ones, or None if it is not there."""
    try:
        place = _place_among(keys, key)
    except TypeError:
        return None
    if place < len(keys) and keys.item(place) == key:
        return place
    return None
