"""The index of the NumPy kernel."""

import numpy as np

from streamauc._arrays import Array, Floats, Ints
from streamauc._sketch.kernel.interface import PROBE_STEP, Counters
from streamauc._sketch.rows import Rows
from streamauc._sketch.table import Table

_PAGE_BITS = 14


class SlotIndex:
    """A score's high bits pick a page, and its low bits one of the page's slots.

    A page has slots by its buckets and its rows, and a slot stands for its fullest bucket.
    """

    def __init__(self, table: Table) -> None:
        self._table, mass = table, table.neg + table.pos
        wanted = 1 + mass / mass.sum() * len(table)
        wanted = np.bincount(_keys(table.lo) >> _PAGE_BITS, wanted, 1 << 32 - _PAGE_BITS)
        bits = np.minimum(np.frexp(wanted)[1], _PAGE_BITS).astype(np.uint32)
        sizes = np.uint32(1) << bits
        # A key's slot is its high bits plus an offset, which wraps around.
        self._shifts = (_PAGE_BITS - bits).astype(np.uint8)
        self._offsets = sizes.cumsum(dtype=np.uint32) - sizes
        self._offsets -= np.arange(len(bits), dtype=np.uint32) << bits

        ends = np.stack([self._slots(table.lo), self._slots(table.hi)], axis=1)
        self._buckets = np.bincount(ends[1:, 0], minlength=int(sizes.sum())).cumsum()
        fullest_last = mass.argsort()
        self._buckets[ends[fullest_last]] = fullest_last[:, None]
        self._ends = {8: (table.lo, table.hi), 4: table.float32_ends()}

    def _slots(self, scores: Array) -> Array:
        slots = _keys(scores)
        pages = (slots >> _PAGE_BITS).astype(np.intp)
        slots >>= _at(self._shifts, pages)
        slots += _at(self._offsets, pages)
        return slots.astype(np.intp)

    def locate(self, scores: Array) -> Ints:
        homes = _at(self._buckets, self._slots(scores))
        lo, hi = (_at(ends, homes) for ends in self._ends[scores.itemsize])
        homes[((scores < lo) | (scores > hi)).nonzero()] = len(self._table)
        return homes

    def count(self, rows: Rows, counters: Counters, most: Floats | None = None) -> Rows:
        places, spare = self.locate(rows.scores), 2 * len(self._table)
        others = (places == len(self._table)).nonzero()[0]
        places += places
        places += rows.truth
        places[others] = spare
        amounts = np.int32(1) if rows.weights is None else rows.weights
        if amounts.dtype not in counters:
            counters[amounts.dtype] = np.zeros(spare + 1, amounts.dtype)
        if most is not None:
            wanted = counters[amounts.dtype] + np.bincount(places, rows.weights, spare + 1)
            full = (wanted[:-1].reshape(-1, 2) > most).any(axis=1) & self._table.spread
            others = _at(np.append(full, True), places >> 1).nonzero()[0]
            places[others] = spare
        np.add.at(counters[amounts.dtype], places, amounts)
        return rows.take(others)

    def is_overfull(self, rows: Rows, counters: Counters, most: Floats) -> bool:
        homes = self.locate(rows.scores[::PROBE_STEP])
        homes = homes[homes < len(self._table)]
        homes = homes[self._table.lo[homes] < self._table.hi[homes]]
        gains = sum(counter[:-1].reshape(-1, 2)[homes] for counter in counters.values())
        return bool(np.any(gains > most))

    def counts(self, counters: Counters) -> Array:
        added = (counter[:-1].reshape(-1, 2).T for counter in counters.values())
        return np.ascontiguousarray(sum(added, self._table.counts))


def _at(values: Array, places: Array) -> Array:
    return values.take(places, mode="wrap")  # all are in range, and this mode checks that quickest


def _keys(scores: Array) -> Array:
    """Integers that rise with the scores: the bits of the nearest float32."""
    with np.errstate(over="ignore", under="ignore"):
        bits = scores.astype(np.float32, copy=False).view(np.int32)
    keys: Array = (bits ^ (bits >> 31 | -1 << 31)).view(np.uint32)
    return keys
