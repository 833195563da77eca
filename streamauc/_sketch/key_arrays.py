"""Arrays of the keys that name groups or classes.

Such an array is int64 where that can hold the keys, and otherwise it holds Python objects.
"""

import bisect
import itertools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from streamauc._arrays import Array, Ints

NO_KEYS = np.empty(0, np.int64)

_INT64_LIMIT = 1 << 63
#: Integer keys are counted instead of sorted if their range is under this many times their number.
_DENSE_RANGE = 4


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
    first_rows: dict[Any, int] = {}
    # Each key gives the row where it first came. Through `map`, no Python code runs for each key.
    first_row_of_each = np.fromiter(
        map(first_rows.setdefault, keys.tolist(), itertools.count()), np.intp
    )
    distinct = sorted(first_rows)
    places = np.empty(len(keys), np.int64)
    places[[first_rows[key] for key in distinct]] = np.arange(len(distinct))
    return key_array(distinct), places.take(first_row_of_each)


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


def interned(items: list[Any]) -> tuple[list[Any], Array]:
    """Return the distinct items, and an array of all items in which equal ones are one object."""
    distinct: dict[Any, Any] = {}
    array = np.fromiter(map(distinct.setdefault, items, items), object, len(items))
    return list(distinct), array
