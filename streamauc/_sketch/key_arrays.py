"""Arrays of the keys of groups or classes: int64 where that will do, or else Python objects."""

import bisect
import itertools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from streamauc._arrays import Array, Ints

NO_KEYS = np.empty(0, np.int64)


def key_array(keys: Collection[Any]) -> Array:
    """The keys must be of one sort."""
    first = next(iter(keys), 0)
    fits = (
        type(first) is int and -(1 << 63) <= min(keys, default=0) <= max(keys, default=0) < 1 << 63
    )
    return np.fromiter(keys, np.int64 if fits else object, len(keys))


def sort_of(key: Any) -> Any:
    """Keys of one sort can be compared with each other."""
    if type(key) is tuple:
        return tuple(map(sort_of, key))
    return getattr(key, "sort", type(key))


def factorized(keys: Array) -> tuple[Array, Ints]:
    """Return the distinct keys in rising order, and where among them each key is."""
    if keys.dtype == object:
        firsts: dict[Any, int] = {}
        first = np.fromiter(map(firsts.setdefault, keys.tolist(), itertools.count()), np.intp)
        distinct, places = sorted(firsts), np.empty(len(keys), np.int64)
        places[[firsts[key] for key in distinct]] = np.arange(len(distinct))
        return key_array(distinct), places.take(first)
    if len(keys) and int(keys.max()) - (least := int(keys.min())) < 4 * len(keys):
        offsets = keys - least
        met = np.bincount(offsets) > 0
        return met.nonzero()[0] + least, (met.cumsum() - 1).take(offsets)
    return np.unique(keys, return_inverse=True)


def united(parts: Sequence[Array]) -> tuple[Array, list[Ints]]:
    """Return the keys of all parts in rising order, and where among them each part's are."""
    examples = list({sort_of(part.item(0)): part.item(0) for part in parts if len(part)}.values())
    if len(examples) > 1:
        raise ValueError(
            f"cannot merge: one part has {examples[1]!r:.60}, beside {examples[0]!r:.60}; make "
            "them all strings or all numbers, or otherwise alike"
        )
    keys, places = factorized(np.concatenate([NO_KEYS, *parts]))
    return keys, np.split(places, np.cumsum([len(part) for part in parts[:-1]], dtype=np.intp))


def place_of(key: Any, keys: Array) -> int | None:
    """Find a key among rising ones."""
    if len(keys) == 0 or sort_of(key) != sort_of(keys.item(0)):
        return None
    place = bisect.bisect_left(range(len(keys)), key, key=keys.item)
    return place if place < len(keys) and keys.item(place) == key else None


def interned(items: list[Any]) -> tuple[list[Any], Array]:
    """Give the distinct items, and an array in which equal ones share their memory."""
    distinct: dict[Any, Any] = {}
    array = np.fromiter(map(distinct.setdefault, items, items), object, len(items))
    return list(distinct), array
