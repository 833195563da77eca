"""Remembers the numbers of integer keys, since a dict takes ten times as long to find each."""

from collections.abc import Callable

import numpy as np

from streamauc._arrays import Array, Ints

_ENTRY = np.dtype([("key", np.uint64), ("number", np.int64)])
_MOST_BITS = 22
# 2^64 over the golden ratio spreads keys in any regular pattern evenly (Knuth).
_SPREAD = np.uint64(0x9E3779B97F4A7C15)


class RecentKeys:
    """A hash table in which a new key simply pushes out the one in its slot."""

    def __init__(self) -> None:
        self._entries = np.empty(0, _ENTRY)
        self._kind = ""

    def numbers(self, values: Array, known: int, look_up: Callable[[Ints], Ints]) -> Ints:
        """`look_up` gives the numbers of the values at some places. There are `known` keys."""
        bits = min((8 * known + 1).bit_length(), _MOST_BITS)
        # Signed and unsigned keys may share their bits.
        if len(self._entries) != 1 << bits or self._kind != values.dtype.kind:
            self._entries = np.full(1 << bits, np.array((0, -1), _ENTRY))
            self._kind = values.dtype.kind
        keys = values.astype(np.uint64)
        slots = (keys * _SPREAD >> np.uint64(64 - bits)).astype(np.intp)
        entries = self._entries.take(slots)
        others = ((entries["key"] != keys) | (entries["number"] < 0)).nonzero()[0]
        entries["key"], entries["number"][others] = keys, look_up(others)
        self._entries.put(slots.take(others), entries.take(others))
        return entries["number"].copy()
