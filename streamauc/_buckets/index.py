"""Counts the rows that fall within existing buckets, by table lookup, so that few need sorting.

A row between a bucket's lowest and highest score moves no edge at any level. So this needs no cell
mapping: it guesses a bucket, checks the guess, and a wrong guess only costs time.
"""

from functools import cached_property

import numpy as np

from streamauc._arrays import Array, Ints
from streamauc._buckets.rows import Rows
from streamauc._buckets.table import Table

_NUMBER_BITS = 20
#: The largest table that an index can number.
MAX_BUCKETS = 1 << _NUMBER_BITS
#: How many rows an index may count before it has to be closed; its counters have 32 bits.
MAX_ROWS = 1 << 30

_PAGE_BITS = 14
_PAGE_SIZE = 1 << _PAGE_BITS
_PAGES = 1 << (32 - _PAGE_BITS)
_SHIFT_BITS = 4
# The slots to share out among the pages by their rows, on top of one for each bucket.
_SPARE_SLOTS = 1 << 19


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

        pages = _pages_between(first, last)
        self._pages = np.empty(_PAGES, np.uint32)
        self._pages[pages] = np.arange(len(pages))
        places = self._pages.take(first >> _PAGE_BITS).astype(np.intp)
        shifts = _shifts(len(pages), places, first, mass / mass.sum(), table.rows)
        sizes = 1 << (_PAGE_BITS - shifts)
        self._pages.fill(_PAGE_BITS)
        self._pages[pages] = (sizes.cumsum() - sizes) << _SHIFT_BITS | shifts
        self._page_of_slot = (pages << _PAGE_BITS).astype(np.uint32).repeat(sizes)

        first, last = (self._slots(end.astype(np.uint32)).astype(np.intp) for end in (first, last))
        best = numbers.repeat(np.diff(first[1:], prepend=0, append=sizes.sum()))
        # The bits of a positive float sort as it does, and its low ones can carry the number.
        ranks = mass.view(np.int64) & -MAX_BUCKETS | numbers
        np.maximum.at(best, first, ranks)
        np.maximum.at(best, last, ranks)
        self._buckets = best & (MAX_BUCKETS - 1)
        self._counters: dict[type, Array] = {}
        self.rows = 0

    def count(self, rows: Rows) -> Rows:
        """Count the rows that their slot's bucket holds, and return the others."""
        bits = _bits(rows.scores)
        slots = self._slots(bits)
        if rows.scores.dtype == np.float32:
            spans = _gather(self._spans, slots)
            # The subtraction wraps around, so a score below the span also comes out too far.
            distances = bits - spans
            distances &= _PAGE_SIZE - 1
            spans >>= _PAGE_BITS
            others = (distances >= spans).nonzero()[0]
        else:
            wide = slots.astype(np.intp)
            lo, hi = (_gather(ends, wide) for ends in self._ends)
            others = ((rows.scores < lo) | (rows.scores > hi)).nonzero()[0]

        slots += slots
        slots += rows.positive
        cells = slots.astype(np.intp)
        cells[others] = -1
        if rows.weights is None:
            np.add.at(self._counter(np.int32), cells, np.int32(1))
        else:
            np.add.at(self._counter(np.float64), cells, rows.weights)
        self.rows += len(slots) - len(others)
        return rows.take(others)

    def close(self) -> None:
        """Add what was counted to the table, whose buckets must not have changed meanwhile."""
        table = self._table
        for counter in self._counters.values():
            dtype = np.result_type(table.counts, counter)
            table.counts = table.counts.astype(dtype, copy=False)
            for side in (0, 1):
                np.add.at(table.counts[side], self._buckets, counter[side:-1:2].astype(dtype))
        table.rows += self.rows

    def _slots(self, bits: Array) -> Array:
        pages = _gather(self._pages, bits >> _PAGE_BITS)
        slots: Array = bits & (_PAGE_SIZE - 1)
        slots >>= pages & ((1 << _SHIFT_BITS) - 1)
        pages >>= _SHIFT_BITS
        slots += pages
        return slots

    @cached_property
    def _spans(self) -> Array:
        """For each slot, the float32 values of its page that its bucket holds.

        An entry's high bits say how many they are, and its low bits which is the first.
        """
        table = self._table
        lo, hi = (_bits(ends).view(np.float32) for ends in (table.lo, table.hi))
        with np.errstate(over="ignore", under="ignore"):
            np.nextafter(lo, np.float32(np.inf), out=lo, where=lo < table.lo)
            np.nextafter(hi, np.float32(-np.inf), out=hi, where=hi > table.hi)
        first = np.minimum(_bits(lo), _bits(hi))
        stop = np.where(lo <= hi, np.maximum(_bits(lo), _bits(hi)) + 1, first)

        pages = self._page_of_slot
        first, stop = (
            np.minimum(np.maximum(ends.take(self._buckets), pages) - pages, _PAGE_SIZE)
            for ends in (first, stop)
        )
        spans: Array = (stop - first) << _PAGE_BITS
        spans |= first & (_PAGE_SIZE - 1)
        return spans

    @cached_property
    def _ends(self) -> tuple[Array, Array]:
        """For each slot, its bucket's lowest and highest score."""
        return self._table.lo.take(self._buckets), self._table.hi.take(self._buckets)

    def _counter(self, dtype: type) -> Array:
        """Two counts per slot, and a last one that takes the rows to leave out."""
        if dtype not in self._counters:
            self._counters[dtype] = np.zeros(2 * len(self._buckets) + 1, dtype)
        return self._counters[dtype]


def _gather(values: Array, where: Array) -> Array:
    # Every index is in range, and "wrap" is the mode that spends least on checking that.
    return values.take(where.astype(np.intp, copy=False), mode="wrap")


def _bits(scores: Array) -> Array:
    if scores.dtype != np.float32:
        with np.errstate(over="ignore", under="ignore"):
            scores = scores.astype(np.float32)
    return scores.view(np.uint32)


def _pages_between(first: Ints, last: Ints) -> Ints:
    """The pages that get slots: those of each sign from its first bucket to its last.

    They follow a page of NaNs, whose one slot holds nothing and serves all other pages.
    """
    runs = [np.array([_PAGES - 1])]
    for side in (first < 1 << 31, first >= 1 << 31):
        if side.any():
            runs.append(np.arange(first[side][0] >> _PAGE_BITS, (last[side][-1] >> _PAGE_BITS) + 1))
    return np.concatenate(runs)


def _shifts(n_pages: int, pages: Ints, first: Ints, shares: Array, rows: int) -> Ints:
    """Choose each page's slot width, as a power of 2, so that busy buckets get a slot each.

    For each bucket, the arguments give its page's number, its first key and its share of the rows.
    """
    buckets, share = np.bincount(pages, None, n_pages), np.bincount(pages, shares, n_pages)
    busy = (shares >= max(4 / rows, shares.mean() / 8)).nonzero()[0]
    gaps = np.full(n_pages, _PAGE_SIZE)
    np.minimum.at(gaps, pages[busy[:-1]], np.maximum(np.diff(first[busy]), 1))

    slots = np.clip(_PAGE_SIZE / gaps, buckets / 3, buckets + share * _SPARE_SLOTS)
    shifts: Ints = _PAGE_BITS - np.log2(slots.clip(1, _PAGE_SIZE)).round().astype(np.int64)
    return shifts
