"""Counts the rows that fall within existing buckets, by table lookup, so that few need sorting.

A row between a bucket's lowest and highest score moves no edge at any level. So this needs no cell
mapping: it guesses a bucket, checks the guess, and a wrong guess only costs time.
"""

import numpy as np

from streamauc._arrays import Array, Ints
from streamauc._buckets.table import Rows, Table

_NUMBER_BITS = 20
#: The largest table that an index can number.
MAX_BUCKETS = 1 << _NUMBER_BITS

_PAGE_BITS = 16
_PAGES = 1 << (32 - _PAGE_BITS)
_SHIFT_BITS = 5
_MOST_SLOTS_PER_BUCKET = 16


class Index:
    """A two-level radix table over the buckets that a table has now, with counters of its own.

    The high bits of a score, rounded to float32, choose a page. Each page is cut into equal slots,
    and each slot stands for the fullest bucket that touches it. Slots are as wide as they can be,
    since the lookup is only fast while the busy ones fit the processor's cache.
    """

    def __init__(self, table: Table) -> None:
        self._table = table
        ends = np.stack([_bits(table.lo), _bits(table.hi)]).astype(np.int64)
        first, last = ends.min(axis=0), ends.max(axis=0)
        numbers = first.argsort(kind="stable")  # negative scores come last, and backwards
        first, last = first[numbers], last[numbers]
        mass = (table.neg + table.pos)[numbers].astype(np.float64)

        shifts = _shifts(first, mass / mass.sum() * table.rows)
        sizes = 1 << (_PAGE_BITS - shifts)
        self._pages = ((sizes.cumsum() - sizes) << _SHIFT_BITS | shifts).astype(np.uint32)

        first, last = self._slots(first.astype(np.uint32)), self._slots(last.astype(np.uint32))
        best = numbers.repeat(np.diff(first[1:], prepend=0, append=sizes.sum()))
        # The bits of a positive float sort as it does, and its low ones can carry the number.
        ranks = mass.view(np.int64) & -MAX_BUCKETS | numbers
        np.maximum.at(best, first, ranks)
        np.maximum.at(best, last, ranks)
        self._buckets = best & (MAX_BUCKETS - 1)
        self._ranges: dict[type, tuple[Array, Array]] = {}
        self._counters: dict[type, Array] = {}
        self._rows = 0

    def count(self, rows: Rows) -> Rows:
        """Count the rows whose slot's bucket holds them, and return a copy of the others."""
        slots = self._slots(_bits(rows.scores))
        lo, hi = self._range(rows.scores.dtype.type)
        outside = rows.scores < lo.take(slots)
        outside |= rows.scores > hi.take(slots)
        others = outside.nonzero()[0]

        slots += slots
        slots += rows.positive
        slots[others] = -1
        if rows.weights is None:
            np.add.at(self._counter(np.int64), slots, 1)
        else:
            np.add.at(self._counter(np.float64), slots, rows.weights)
        self._rows += len(slots) - len(others)
        return rows.take(others)

    def close(self) -> None:
        """Add what was counted to the table, whose buckets must not have changed meanwhile."""
        table = self._table
        for counter in self._counters.values():
            dtype = np.result_type(table.counts, counter)
            table.counts = table.counts.astype(dtype, copy=False)
            for side in (0, 1):
                np.add.at(table.counts[side], self._buckets, counter[side:-1:2].astype(dtype))
        table.rows += self._rows

    def _slots(self, bits: Array) -> Ints:
        pages = self._pages.take((bits >> _PAGE_BITS).astype(np.intp))
        slots: Array = bits & ((1 << _PAGE_BITS) - 1)
        slots >>= pages & ((1 << _SHIFT_BITS) - 1)
        pages >>= _SHIFT_BITS
        slots += pages
        return slots.astype(np.int64)

    def _range(self, dtype: type) -> tuple[Array, Array]:
        """Each slot's lowest and highest score, rounded inwards to the scores' own type."""
        if dtype not in self._ranges:
            table = self._table
            with np.errstate(over="ignore", under="ignore"):
                lo: Array = table.lo.astype(dtype)
                hi: Array = table.hi.astype(dtype)
                np.nextafter(lo, dtype(np.inf), out=lo, where=lo < table.lo)
                np.nextafter(hi, dtype(-np.inf), out=hi, where=hi > table.hi)
            self._ranges[dtype] = lo.take(self._buckets), hi.take(self._buckets)
        return self._ranges[dtype]

    def _counter(self, dtype: type) -> Array:
        """Two counts per slot, and a last one that takes the rows to leave out."""
        if dtype not in self._counters:
            self._counters[dtype] = np.zeros(2 * len(self._buckets) + 1, dtype)
        return self._counters[dtype]


def _bits(scores: Array) -> Array:
    if scores.dtype != np.float32:
        with np.errstate(over="ignore", under="ignore"):
            scores = scores.astype(np.float32)
    return scores.view(np.uint32)


def _shifts(first: Ints, rows: Array) -> Ints:
    """Choose each page's slot width, as a power of 2, so that busy buckets get a slot each."""
    pages = first >> _PAGE_BITS
    buckets = np.bincount(pages, minlength=_PAGES)
    busy = first[rows >= max(4, rows.mean() / 16)]
    gaps = np.full(_PAGES, 1 << _PAGE_BITS)
    np.minimum.at(gaps, busy[:-1] >> _PAGE_BITS, np.maximum(np.diff(busy), 1))

    used = buckets.nonzero()[0]
    most = _MOST_SLOTS_PER_BUCKET * buckets[used]
    slots = np.clip((1 << _PAGE_BITS) / gaps[used], buckets[used] / 3, most)
    shifts = np.full(_PAGES, _PAGE_BITS, np.int64)
    shifts[used] -= np.log2(slots).round().clip(0, _PAGE_BITS).astype(np.int64)
    return shifts
