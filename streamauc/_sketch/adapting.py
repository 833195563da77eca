"""Adaptive buckets: how two tables become one whose buckets follow the rows.

Every step only joins buckets, so a bucket's rows always lie between its ends, and the bounds hold
whatever is chosen here. The choices decide how tight they are. They go by *mass*: the mean of a
bucket's shares of the two classes.
"""

import numpy as np

from streamauc._arrays import Array, Floats, Ints
from streamauc._sketch import kernel, squares
from streamauc._sketch.cells import EXACT, Grid, ordered_bits
from streamauc._sketch.kernel.interface import Counters
from streamauc._sketch.rows import Rows
from streamauc._sketch.table import ADAPTED, Table

#: In even shares of the budget: the mass between a bucket's ends at which it is set aside as wide.
_HEAVY = 8
#: At most one bucket in this many is wide.
_WIDE_ONE_IN = 4


def merge(
    first: Table, second: Table, grid: Grid, weight_squares: Floats | None, fill: float
) -> Table:
    """Make one new table of two of any sort. With weights, give the sums of squares of both.

    If the buckets are too many, it aims for the share `fill` of the budget.
    """
    budget, coarse = grid.max_buckets, bool(first.level or second.level)
    if budget is None or (not coarse and grid.fits(len(first) + len(second))):
        return kernel.merge(first, second, EXACT)
    totals = first.counts.sum(axis=1) + second.counts.sum(axis=1)
    scales, heavy = (
        0.5 / np.maximum(full_counts(totals, weight_squares, budget), 1e-308),
        _HEAVY / budget,
    )
    pins, most_wide = grid.adaptive_pins, budget // _WIDE_ONE_IN
    while True:
        fine, wide = kernel.overlay(first, second, scales, heavy)
        if len(wide) <= most_wide or len(wide := _joined_by_node(wide, pins)) <= most_wide:
            break
        heavy *= 2
    if len(fine) > (room := budget - len(wide)):
        aside = _mass_aside(fine, wide, scales)
        fine = kernel.thin(fine, scales, aside, max(int(room * fill), 3), pins)
        coarse = True

    return _with_wide(fine, wide, first.rows + second.rows, ADAPTED * coarse)


def _mass_aside(fine: Table, wide: Table, scales: Floats) -> Floats:
    """Deal each wide bucket's mass to the two fine buckets at its ends.

    Otherwise the few new rows beneath several wide buckets would be joined into one that is wider
    still, and the bounds would loosen with every thinning.
    """
    halves = (wide.neg * scales[0] + wide.pos * scales[1]) / 2
    places = fine.lo.searchsorted(np.concatenate([wide.lo, wide.hi])).clip(max=len(fine) - 1)
    return np.bincount(places, np.tile(halves, 2), len(fine)).astype(np.float64, copy=False)


def _with_wide(fine: Table, wide: Table, rows: int, level: int) -> Table:
    """Copy both into one table. A wide bucket comes before any other that starts where it does."""
    size, places = len(fine) + len(wide), fine.lo.searchsorted(wide.lo) + np.arange(len(wide))
    others = np.ones(size, bool)
    others[places] = False
    lo, counts = np.empty(size), np.empty((2, size), fine.counts.dtype)
    table = Table(lo, np.empty(size) if level else lo, counts, rows, level)
    for name in ("lo", "hi", "neg", "pos"):
        column = getattr(table, name)
        column[others], column[places] = getattr(fine, name), getattr(wide, name)
    return table


def full_counts(totals: Array, weight_squares: Floats | None, least_rows: float) -> Floats:
    """Give each class's total as if it had at least so many rows, or each would seem a crowd."""
    rows = totals if weight_squares is None else squares.effective_rows(totals, weight_squares)
    return np.asarray(totals * np.maximum(least_rows / np.where(rows > 0, rows, least_rows), 1))


def _joined_by_node(wide: Table, pins: Floats) -> Table:
    """Join those between the same pins whose ends first differ in the same bit. Sort them by `lo`.

    Workers cut at the same round scores, so such buckets cover much the same range.
    """
    low = ordered_bits(wide.lo)
    below: Array = low ^ ordered_bits(wide.hi)
    for step in (1, 2, 4, 8, 16, 32):
        below |= below >> np.uint64(step)
    keys = np.stack(
        [(low & ~below) | (below >> np.uint64(1)), pins.searchsorted(wide.lo).astype(np.uint64)]
    )
    order = np.lexsort(keys)
    starts = np.append(True, np.diff(keys.take(order, axis=1)).any(axis=0)).nonzero()[0]
    wide = wide.take(order)
    lo, hi = np.minimum.reduceat(wide.lo, starts), np.maximum.reduceat(wide.hi, starts)
    joined = Table(lo, hi, np.add.reduceat(wide.counts, starts, axis=1))
    return joined.take(np.lexsort((-hi, lo)))


def intake(budget: int) -> float:
    """Give the share of a class that a spread bucket may gain before it needs a closer look."""
    return 2 * _HEAVY / budget


class FineIndex:
    """The index of a table whose buckets overlap. The wide ones take no more rows."""

    def __init__(self, table: Table) -> None:
        self._table, self._fine = table, (~table.wide).nonzero()[0]
        self._index = kernel.index_of(table.take(self._fine))

    def count(self, rows: Rows, counters: Counters, most: Floats | None = None) -> Rows:
        return self._index.count(rows, counters, most)

    def is_overfull(self, rows: Rows, counters: Counters, most: Floats) -> bool:
        return self._index.is_overfull(rows, counters, most)

    def locate(self, scores: Array) -> Ints:
        return np.append(self._fine, len(self._table)).take(self._index.locate(scores))

    def counts(self, counters: Counters) -> Array:
        fine = self._index.counts(counters)
        counts = self._table.counts.astype(fine.dtype)
        for side in range(2):
            counts[side, self._fine] = fine[side]
        return counts
