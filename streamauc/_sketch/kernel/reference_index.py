"""The NumPy kernel's index, which finds a score's bucket. `interface.Index` says what it is for."""

import numpy as np

from streamauc._arrays import Array, Floats, Ints
from streamauc._sketch.kernel.interface import Closed, Counters
from streamauc._sketch.rows import Rows
from streamauc._sketch.table import Table

#: A page covers the keys that differ only in this many low bits.
_PAGE_BITS = 14
_N_PAGES = 1 << (32 - _PAGE_BITS)


class SlotIndex:
    """The index of a table of 1 to `MAX_INDEXED` buckets, which do not overlap.

    The high bits of a score's key pick a page, and its low bits pick one of that page's slots. A
    page has more slots the more buckets and rows it has, and a slot stands for its fullest bucket.

    `Counters` maps each dtype of count to an array. Bucket i has its negatives at 2i and its
    positives at 2i + 1, and one spare counter at the end takes the rows that are left out.
    """

    def __init__(self, table: Table) -> None:
        self._table = table
        self._ends_by_itemsize = {8: (table.lo, table.hi), 4: table.float32_ends()}
        totals = table.neg + table.pos

        # Each bucket asks for one slot, and as many again are divided in proportion to the rows. A
        # page gets the next power of 2 above its buckets' total.
        wanted_by_bucket = 1 + totals / totals.sum() * len(table)
        wanted = np.bincount(_keys(table.lo) >> _PAGE_BITS, wanted_by_bucket, minlength=_N_PAGES)
        _, bit_lengths = np.frexp(wanted)
        slot_bits = np.minimum(bit_lengths, _PAGE_BITS).astype(np.uint32)
        n_slots = np.uint32(1) << slot_bits

        # A key's slot is its bits above its page's shift, plus an offset. The sum wraps around.
        self._shifts = (_PAGE_BITS - slot_bits).astype(np.uint8)
        self._offsets = n_slots.cumsum(dtype=np.uint32) - n_slots
        self._offsets -= np.arange(_N_PAGES, dtype=np.uint32) << slot_bits

        # A slot stands for the fullest bucket that has an end in it, which is written last. With
        # no such bucket, it stands for the last one that starts before it.
        end_slots = np.stack([self._slots(table.lo), self._slots(table.hi)], axis=1)
        self._buckets = np.bincount(end_slots[1:, 0], minlength=int(n_slots.sum())).cumsum()
        fullest_last = totals.argsort()
        self._buckets[end_slots[fullest_last]] = fullest_last[:, None]

    def locate(self, scores: Array) -> Ints:
        """Return each score's bucket, or the number of buckets where it finds none."""
        return self._find(scores)

    def count(self, rows: Rows, counters: Counters, closed: Closed | None = None, /) -> Rows:
        """Add the rows whose bucket it finds, unless that is closed, and return the others."""
        amounts = np.int32(1) if rows.weights is None else rows.weights
        spare = 2 * len(self._table)
        if amounts.dtype not in counters:
            counters[amounts.dtype] = np.zeros(spare + 1, amounts.dtype)
        counted = counters[amounts.dtype]

        # A row's counter is at 2 * bucket + truth. Working that out in place is quicker.
        places = self._find(rows.scores)
        is_missed = places == len(self._table)
        if closed and amounts.dtype in closed:
            is_missed |= _take(closed[amounts.dtype], places)
        missed = is_missed.nonzero()[0]
        places += places
        places += rows.truth
        places[missed] = spare
        np.add.at(counted, places, amounts)
        return rows.take(missed)

    def overfull(self, counters: Counters, limits: Floats) -> Closed:
        """Return the spread buckets whose counters are past the limit of either class."""
        closed = {}
        for key, counted in counters.items():
            is_overfull = self._table.overfilled_by(_by_bucket(counted), limits)
            if is_overfull.any():
                closed[key] = np.append(is_overfull, True)
        return closed

    def counts(self, counters: Counters) -> Array:
        """Return the table's counts, with those of `counters` added."""
        counts = self._table.counts
        for counted in counters.values():
            counts = counts + _by_bucket(counted).T
        return np.ascontiguousarray(counts)

    def _find(self, scores: Array) -> Ints:
        """Do the work of `locate`. `count` calls this, since a subclass renumbers `locate`."""
        buckets = _take(self._buckets, self._slots(scores))
        lo, hi = self._ends_by_itemsize[scores.itemsize]
        is_outside = (scores < _take(lo, buckets)) | (scores > _take(hi, buckets))
        buckets[is_outside.nonzero()] = len(self._table)
        return buckets

    def _slots(self, scores: Array) -> Array:
        """Return each score's slot."""
        slots = _keys(scores)
        pages = (slots >> _PAGE_BITS).astype(np.intp)
        slots >>= _take(self._shifts, pages)
        slots += _take(self._offsets, pages)
        return slots.astype(np.intp)


def _by_bucket(counted: Array) -> Array:
    """View an array of counters in the shape (buckets, 2), without the spare one."""
    return counted[:-1].reshape(-1, 2)


def _take(values: Array, places: Array) -> Array:
    """Return `values[places]`. No place is out of range, and "wrap" is just the fastest mode."""
    return values.take(places, mode="wrap")


def _keys(scores: Array) -> Array:
    """Return uint32s that rise with the scores, made of the bits of the nearest float32."""
    with np.errstate(over="ignore", under="ignore"):
        bits = scores.astype(np.float32, copy=False).view(np.int32)
    # Flip every bit of a negative score, and only the sign bit of any other.
    sign_bit = -1 << 31
    keys: Array = (bits ^ ((bits >> 31) | sign_bit)).view(np.uint32)
    return keys
