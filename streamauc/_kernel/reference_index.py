"""The index of the NumPy kernel."""

import numpy as np

from streamauc._arrays import Array
from streamauc._buckets.rows import Rows
from streamauc._buckets.table import Table
from streamauc._kernel.interface import Counters

_PAGE_BITS = 16


class SlotIndex:
    """A score's high bits pick a page, and its low bits one of the page's slots.

    A page has a few slots for each of its buckets, and a slot stands for its fullest bucket.
    """

    def __init__(self, table: Table) -> None:
        self._table = table
        buckets = np.bincount(_keys(table.lo) >> _PAGE_BITS, minlength=1 << 32 - _PAGE_BITS)
        bits = np.minimum(np.frexp(2 * buckets)[1], _PAGE_BITS).astype(np.intp)
        sizes = 1 << bits
        self._shifts = _PAGE_BITS - bits
        self._offsets = sizes.cumsum() - sizes - (np.arange(len(bits)) << bits)

        ends = np.stack([self._slots(table.lo), self._slots(table.hi)], axis=1)
        self._buckets = np.bincount(ends[1:, 0], minlength=sizes.sum()).cumsum()
        fullest_last = (table.neg + table.pos).argsort()
        self._buckets[ends[fullest_last]] = fullest_last[:, None]

    def _slots(self, scores: Array) -> Array:
        slots = _keys(scores)
        pages = slots >> _PAGE_BITS
        slots >>= self._shifts.take(pages)
        slots += self._offsets.take(pages)
        return slots

    def count(self, rows: Rows, counters: Counters) -> Rows:
        table, buckets = self._table, self._buckets.take(self._slots(rows.scores))
        outside = (rows.scores < table.lo.take(buckets)) | (rows.scores > table.hi.take(buckets))
        others = outside.nonzero()[0]
        places = 2 * buckets + rows.truth
        places[others] = spare = 2 * len(table)
        dtype = np.int64 if rows.weights is None else np.float64
        if dtype not in counters:
            counters[dtype] = np.zeros(spare + 1, dtype)
        np.add.at(counters[dtype], places, 1 if rows.weights is None else rows.weights)
        return rows.take(others)

    def counts(self, counters: Counters) -> Array:
        added = (counter[:-1].reshape(-1, 2).T for counter in counters.values())
        return np.ascontiguousarray(sum(added, self._table.counts))


def _keys(scores: Array) -> Array:
    """Integers under 2^32 that rise with the scores: the bits of the nearest float32."""
    with np.errstate(over="ignore", under="ignore"):
        bits = scores.astype(np.float32, copy=False).view(np.int32)
    keys: Array = (bits ^ (bits >> 31 | -1 << 31)).view(np.uint32).astype(np.intp)
    return keys
