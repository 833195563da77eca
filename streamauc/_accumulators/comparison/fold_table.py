"""One model's table in a comparison past its `row_limit`, with counts for each fold too."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from streamauc._arrays import Array, Floats, Ints
from streamauc._sketch import building
from streamauc._sketch.cells import Grid
from streamauc._sketch.kernel.interface import MAX_INDEXED
from streamauc._sketch.rows import Rows
from streamauc._sketch.table import ADAPTED, Table

# A step works on about this many numbers, or on an eighth of that, which bounds its memory.
_BLOCK = 1 << 21
# With fewer rows than this, every count fits a uint32.
_UINT32_ROWS = 1 << 32


@dataclass(frozen=True, eq=False)
class FoldTable:
    """A table, with each bucket's counts split by fold.

    All folds share the buckets, so the buckets' error is much the same in any weighting of them.
    """

    #: Of shape (buckets, folds, 2). They are float64 with weights, or else integers of any width.
    counts: Array
    #: The same counts, summed over the folds.
    table: Table = field(default_factory=Table)

    @classmethod
    def of_counts(cls, counts: Array, buckets: Table) -> FoldTable:
        """Give a table's buckets these counts. Any adaptive bucket that gets none is left out."""
        if counts.dtype == np.uint32 and buckets.rows < _UINT32_ROWS:
            # This is `counts.sum(axis=1)`, but quicker. A negative and a positive count are read as
            # one uint64. Neither half can overflow into the other, so both are added at once.
            sums = counts.view(np.uint64).sum(axis=1).view(np.uint32)
        else:
            sums = counts.sum(axis=1)
        totals = sums.T.astype(np.float64 if sums.dtype.kind == "f" else np.int64, order="C")
        table = replace(buckets, counts=totals)
        has_rows = totals.any(axis=0)
        if has_rows.all():
            return cls(counts, table)
        return cls(counts[has_rows], table.take(np.flatnonzero(has_rows)))

    def narrowed(self) -> FoldTable:
        """Return the same counts in the least memory."""
        if self.table.weighted:
            return self
        dtype = np.min_scalar_type(self.counts.max(initial=0))
        if dtype == np.uint64:
            dtype = np.dtype(np.int64)
        return replace(self, counts=self.counts.astype(dtype, copy=False))

    def plus(self, rows: Rows, slots: Array, grid: Grid) -> FoldTable:
        """Return a table with these rows too. A row's slot is twice its fold, plus its class."""
        if self.table.weighted or rows.weights is not None:
            dtype: type = np.float64
        elif self.table.rows + len(rows) < _UINT32_ROWS:
            dtype = np.uint32
        else:
            dtype = np.int64

        result = self
        if 0 < len(self.table) <= min(self.table.rows // 2, len(rows), MAX_INDEXED):
            result, missed = self._plus_through_index(rows, slots, grid, dtype)
            rows = rows.take(missed)
            slots = slots.take(missed)
        if len(rows):
            result = result._plus_by_sorting(rows, slots, grid, dtype)
        return result.narrowed()

    def _plus_through_index(
        self, rows: Rows, slots: Array, grid: Grid, dtype: type
    ) -> tuple[FoldTable, Ints]:
        """Count the rows that lie inside existing buckets, and return the places of the others."""
        # Buckets that follow cells seldom gain a crowd, so the rows are counted first, and are
        # counted again with checks only if one may have.
        if self.table.level != ADAPTED:
            buckets = building.index_of(self.table).locate(rows.scores)
            result, missed = self._plus_in_buckets(rows, slots, buckets, dtype)
            if not _may_have_gained_a_crowd(self.table, result.table, grid):
                return result, missed
        buckets = building.locate_rows(self.table, rows, grid)
        return self._plus_in_buckets(rows, slots, buckets, dtype)

    def _plus_in_buckets(
        self, rows: Rows, slots: Array, buckets: Ints, dtype: type
    ) -> tuple[FoldTable, Ints]:
        """Count each row in its given bucket, and return those with `len(table)` as missed."""
        size = len(self.table)
        missed = np.flatnonzero(buckets == size)
        # The missed rows are counted in a spare bucket at the end, which is then dropped.
        counts: Array = np.zeros((size + 1, *self.counts.shape[1:]), dtype)
        counts[:-1] = self.counts
        _count_in_place(counts, buckets, slots, rows.weights)
        table = replace(self.table, rows=self.table.rows + len(rows) - len(missed))
        return FoldTable.of_counts(counts[:-1], table), missed

    def _plus_by_sorting(self, rows: Rows, slots: Array, grid: Grid, dtype: type) -> FoldTable:
        """Let the rows make new buckets, and then count old and new rows in those."""
        table = building.add_rows(self.table, rows, grid)
        counts = self.counts_in(table, dtype)
        order = rows.scores.argsort()
        scores = rows.scores.take(order).astype(np.float64)
        weights = None if rows.weights is None else rows.weights[order]
        _count_in_place(counts, _buckets_holding(table, scores, scores), slots[order], weights)
        return FoldTable.of_counts(counts, table)

    def counts_in(self, coarser: Table, dtype: type) -> Array:
        """Return these counts in the buckets of a coarser table, as a new array."""
        counts: Array = np.zeros((len(coarser), *self.counts.shape[1:]), dtype)
        targets = _buckets_holding(coarser, self.table.lo, self.table.hi)
        sources = np.arange(len(targets))

        # Assigning is far quicker than adding, and few buckets share a target. Where several do,
        # one of them is assigned, and the rest are added afterwards.
        counts[targets] = self.counts
        assigned = np.empty(len(coarser), np.int64)
        assigned[targets] = sources
        rest = np.flatnonzero(assigned[targets] != sources)

        width = math.prod(counts.shape[1:])
        for block in np.array_split(rest, 1 + 8 * len(rest) * width // _BLOCK):
            places = targets[block, None] * width + np.arange(width)
            np.add.at(counts.reshape(-1), places.ravel(), self.counts[block].astype(dtype).ravel())
        return counts

    def weighed(self, weightings: Floats) -> Iterator[Floats]:
        """Yield the table's counts once for each weighting, which has a factor for each fold."""
        bucket_count, fold_count, _ = self.counts.shape
        step = _BLOCK // 8 // fold_count
        for block in np.array_split(weightings, 1 + len(weightings) * bucket_count // _BLOCK):
            counts = np.empty((len(block), 2, bucket_count))
            for start, side in itertools.product(range(0, bucket_count, step), range(2)):
                by_fold = self.counts[start : start + step, :, side].astype(np.float64)
                counts[:, side, start : start + step] = block @ by_fold.T
            yield from counts


def _count_in_place(counts: Array, buckets: Ints, slots: Array, weights: Floats | None) -> None:
    """Add rows to counts of shape (buckets, folds, 2)."""
    places = buckets * (2 * counts.shape[1]) + slots
    amounts = counts.dtype.type(1) if weights is None else weights
    np.add.at(counts.reshape(-1), places, amounts)


def _may_have_gained_a_crowd(before: Table, after: Table, grid: Grid) -> bool:
    """Say whether a bucket has gained so much that its new rows should have been sorted."""
    gain_limit = building.gain_limits_per_row(before, grid)
    if gain_limit is None:
        return False
    gains = after.counts - before.counts
    return bool(before.overfilled_by(gains.T, gain_limit * after.rows).any())


def _buckets_holding(table: Table, lo: Floats, hi: Floats) -> Ints:
    """For each range of scores, find the last bucket that holds all of it. There must be one."""
    buckets: Ints = table.lo.searchsorted(lo, "right") - 1
    if table.overlaps:
        # Where that bucket ends too soon, step back through those that reach into later ones.
        wide = np.flatnonzero(table.wide)
        too_short = np.flatnonzero(table.hi[buckets] < hi)
        while len(too_short):
            buckets[too_short] = wide[wide.searchsorted(buckets[too_short]) - 1]
            too_short = too_short[table.hi[buckets[too_short]] < hi[too_short]]
    return buckets
