"""Counts the rows that fall within existing buckets, by table lookup, so that few need sorting.

A row between a bucket's lowest and highest score moves no edge at any level. So this needs no cell
mapping: it guesses a bucket, checks the guess, and a wrong guess only costs time.
"""

import numpy as np

from streamauc._arrays import Array
from streamauc._buckets.rows import Rows
from streamauc._buckets.slots import PAGE_BITS, PAGE_SIZE, Slots, gather, keys_of
from streamauc._buckets.table import Table
from streamauc._caching import cached

_NUMBER_BITS = 20
#: The largest table that an index can number.
MAX_BUCKETS = 1 << _NUMBER_BITS
#: How many rows its counters may take, as they have 32 bits.
MAX_ROWS = 1 << 30

#: By their type: two counts for each slot, and a last one that takes the rows to leave out.
Counters = dict[type, Array]


class Index:
    """Finds the buckets that a table has now. A slot counts for its fullest bucket."""

    def __init__(self, table: Table) -> None:
        self._table = table
        lo, hi = keys_of(table.lo), keys_of(table.hi)
        numbers = np.minimum(lo, hi).argsort(kind="stable")
        first, last = np.minimum(lo, hi).take(numbers), np.maximum(lo, hi).take(numbers)
        mass = (table.neg + table.pos).take(numbers).astype(np.float64)
        shares = mass / mass.sum()
        self._slots = Slots(first.astype(np.int64), last.astype(np.int64), shares, table.rows)

        first, last = (self._slots.find(keys).astype(np.intp) for keys in (first, last))
        best = numbers.repeat(np.diff(first[1:], prepend=0, append=len(self._slots)))
        # The bits of a positive float sort as it does, and its low ones can carry the number.
        ranks = mass.view(np.int64) & -MAX_BUCKETS | numbers
        np.maximum.at(best, first, ranks)
        np.maximum.at(best, last, ranks)
        self._buckets = best & (MAX_BUCKETS - 1)

    def count(self, rows: Rows, counters: Counters) -> Rows:
        """Add the rows that their slot's bucket holds to `counters`, and return the others."""
        keys = keys_of(rows.scores)
        slots = self._slots.find(keys)
        if rows.scores.dtype == np.float32:
            spans = gather(self._spans, slots)
            # The subtraction wraps around, so a score below the span also comes out too far.
            distances = keys - spans
            distances &= PAGE_SIZE - 1
            spans >>= PAGE_BITS
            others = (distances >= spans).nonzero()[0]
        else:
            wide = slots.astype(np.intp)
            lo, hi = (gather(ends, wide) for ends in self._ends)
            others = ((rows.scores < lo) | (rows.scores > hi)).nonzero()[0]

        slots += slots
        slots += rows.truth
        places = slots.astype(np.intp)
        places[others] = spare = 2 * len(self._buckets)
        dtype = np.int32 if rows.weights is None else np.float64
        if dtype not in counters:
            counters[dtype] = np.zeros(spare + 1, dtype)
        np.add.at(counters[dtype], places, np.int32(1) if rows.weights is None else rows.weights)
        return rows.take(others)

    def counts(self, counters: Counters) -> Array:
        """Return the table's counts with those of `counters` added."""
        counts = self._table.counts.astype(np.result_type(self._table.counts, *counters), order="C")
        for counter in counters.values():
            for side in (0, 1):
                np.add.at(counts[side], self._buckets, counter[side:-1:2].astype(counts.dtype))
        return counts

    @cached
    def _spans(self) -> Array:
        """For each slot, the float32 values of its page that its bucket holds.

        An entry's high bits say how many they are, and its low bits which is the first.
        """
        lo, hi = self._table.float32_ends()
        first = np.minimum(keys_of(lo), keys_of(hi))
        stop = np.where(lo <= hi, np.maximum(keys_of(lo), keys_of(hi)) + 1, first)

        pages = self._slots.page_keys
        first, stop = (
            np.minimum(np.maximum(ends.take(self._buckets), pages) - pages, PAGE_SIZE)
            for ends in (first, stop)
        )
        spans: Array = (stop - first) << PAGE_BITS
        spans |= first & (PAGE_SIZE - 1)
        return spans

    @cached
    def _ends(self) -> tuple[Array, Array]:
        """For each slot, its bucket's lowest and highest score."""
        return self._table.lo.take(self._buckets), self._table.hi.take(self._buckets)
