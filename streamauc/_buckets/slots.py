"""Cuts the float32 values into slots, about one for each busy bucket of a table."""

import numpy as np

from streamauc._arrays import Array, Floats, Ints

#: Keys that agree but for this many low bits share a page.
PAGE_BITS = 14
PAGE_SIZE = 1 << PAGE_BITS
_PAGES = 1 << (32 - PAGE_BITS)
_SHIFT_BITS = 4
# The slots to share out among the pages by their rows, on top of one for each bucket.
_SPARE_SLOTS = 1 << 19
_MOST_EVEN_SLOTS = 1 << 16


def keys_of(scores: Array) -> Array:
    """The bits of each score, rounded to float32. Negative scores come last, and backwards."""
    if scores.dtype != np.float32:
        with np.errstate(over="ignore", under="ignore"):
            scores = scores.astype(np.float32)
    return scores.view(np.uint32)


def gather(values: Array, where: Array) -> Array:
    # Every index is in range, and "wrap" is the mode that spends least on checking that.
    return values.take(where.astype(np.intp, copy=False), mode="wrap")


class Slots:
    """A two-level radix table: a key's high bits choose a page, and its low bits a slot there.

    Slots are as wide as they can be, since lookups are only fast while the busy ones fit the
    processor's cache. The last slot is that of all keys far from any bucket.
    """

    def __init__(self, first: Ints, last: Ints, shares: Floats, rows: int) -> None:
        """Take each bucket's first and last key, in rising order, and its share of the rows."""
        signs = [
            np.arange(first[side][0] >> PAGE_BITS, (last[side][-1] >> PAGE_BITS) + 1)
            for side in (first < 1 << 31, first >= 1 << 31)
            if side.any()
        ]
        pages = np.concatenate(signs)
        numbers = np.empty(_PAGES, np.int32)
        numbers[pages] = np.arange(len(pages))
        homes = numbers.take(first >> PAGE_BITS).astype(np.intp)
        page_shares = np.bincount(homes, shares, len(pages))
        shifts = _shifts(page_shares, homes, first, shares, rows)

        # Where one width suits nearly all rows, arithmetic does what a lookup of the page would.
        even = int(np.bincount(shifts, page_shares).cumsum().searchsorted(0.01))
        self._even: tuple[int, int] | None = None
        if len(signs) == 1 and len(pages) << (PAGE_BITS - even) <= _MOST_EVEN_SLOTS:
            self._even = int(pages[0]) << PAGE_BITS, even
            shifts[:] = even

        sizes = 1 << (PAGE_BITS - shifts)
        ends = sizes.cumsum()
        self._entries = np.full(_PAGES, ends[-1] << _SHIFT_BITS | PAGE_BITS, np.uint32)
        self._entries[pages] = (ends - sizes) << _SHIFT_BITS | shifts
        #: The first key of each slot's page; for the last slot, of a page that holds only NaNs.
        self.page_keys = (np.append(pages.repeat(sizes), _PAGES - 1) << PAGE_BITS).astype(np.uint32)

    def __len__(self) -> int:
        return len(self.page_keys)

    def find(self, keys: Array) -> Array:
        """Return each key's slot, as a new uint32 array."""
        slots: Array
        if self._even:
            start, shift = self._even
            slots = keys - start  # a key below the start wraps around to beyond the end
            slots >>= shift
            slots.clip(np.uint32(0), np.uint32(len(self) - 1), out=slots)
        else:
            entries = gather(self._entries, keys >> PAGE_BITS)
            slots = keys & (PAGE_SIZE - 1)
            slots >>= entries & ((1 << _SHIFT_BITS) - 1)
            entries >>= _SHIFT_BITS
            slots += entries
        return slots


def _shifts(page_shares: Array, homes: Ints, first: Ints, shares: Floats, rows: int) -> Ints:
    """Choose each page's slot width, as a power of 2. `homes` gives each bucket's page."""
    buckets = np.bincount(homes, None, len(page_shares))
    busy = (shares >= max(4 / rows, shares.mean() / 8)).nonzero()[0]
    gaps = np.full(len(page_shares), PAGE_SIZE)
    np.minimum.at(gaps, homes[busy[:-1]], np.maximum(np.diff(first[busy]), 1))

    slots = np.clip(PAGE_SIZE / gaps, buckets / 3, buckets + page_shares * _SPARE_SLOTS)
    shifts: Ints = PAGE_BITS - np.log2(slots.clip(1, PAGE_SIZE)).round().astype(np.int64)
    return shifts
