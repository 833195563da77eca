"""A table whose counts are also kept for each fold of the rows."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from streamauc._arrays import Array, Floats, Ints
from streamauc._sketch.table import Table

# So many floats are worked on at a time.
_BLOCK = 1 << 21


@dataclass(frozen=True, eq=False)
class FoldTable:
    """All folds share the buckets, whose error is then much the same in any weighting."""

    #: Of shape (buckets, folds, 2): float64 with weights, or else integers of any width.
    counts: Array
    table: Table = field(default_factory=Table)

    @classmethod
    def summing(cls, counts: Array, edges: Table) -> FoldTable:
        """Give the buckets of `edges` these counts, which may leave some adaptive ones empty."""
        if counts.dtype == np.uint32 and edges.rows < 1 << 32:
            # No sum can carry from one class into the other, so both are added at once.
            sums = counts.view(np.uint64).sum(axis=1).view(np.uint32)
        else:
            sums = counts.sum(axis=1)
        totals = sums.T.astype(np.float64 if sums.dtype.kind == "f" else np.int64, order="C")
        table, held = replace(edges, counts=totals), totals.any(axis=0)
        return (
            cls(counts, table)
            if held.all()
            else cls(counts[held], table.take(np.flatnonzero(held)))
        )

    def packed(self) -> FoldTable:
        """The same in the least memory."""
        if self.table.weighted:
            return self
        narrow = np.min_scalar_type(self.counts.max(initial=0))
        return replace(
            self, counts=self.counts.astype(narrow if narrow.itemsize < 8 else np.int64, copy=False)
        )

    def counts_in(self, edges: Table, dtype: type) -> Array:
        """These counts in the buckets of a coarser table, as a new array."""
        counts: Array = np.zeros((len(edges), *self.counts.shape[1:]), dtype)
        homes = holders(edges, self.table.lo, self.table.hi)
        # Few buckets share a home, and assigning is far quicker than adding.
        counts[homes] = self.counts
        assigned = np.empty(len(edges), np.int64)
        assigned[homes] = np.arange(len(homes))
        rest = np.flatnonzero(assigned[homes] != np.arange(len(homes)))
        width = math.prod(counts.shape[1:])
        for some in np.array_split(rest, 1 + 8 * len(rest) * width // _BLOCK):
            places = homes[some, None] * width + np.arange(width)
            np.add.at(counts.reshape(-1), places.ravel(), self.counts[some].astype(dtype).ravel())
        return counts

    def weighed(self, weightings: Floats) -> Iterator[Floats]:
        """Yield the table's counts for each row of the folds' weights."""
        buckets, folds, _ = self.counts.shape
        step = _BLOCK // 8 // folds
        for some in np.array_split(weightings, 1 + len(weightings) * buckets // _BLOCK):
            counts = np.empty((len(some), 2, buckets))
            for start, side in itertools.product(range(0, buckets, step), range(2)):
                own = self.counts[start : start + step, :, side].astype(np.float64)
                counts[:, side, start : start + step] = some @ own.T
            yield from counts


def holders(table: Table, lo: Floats, hi: Floats) -> Ints:
    """For each range of scores, the last bucket that holds all of it. There must be one."""
    homes: Ints = table.lo.searchsorted(lo, "right") - 1
    if table.overlaps:
        wide = np.flatnonzero(table.wide)
        lost = np.flatnonzero(table.hi[homes] < hi)
        while len(lost):
            homes[lost] = wide[wide.searchsorted(homes[lost]) - 1]
            lost = lost[table.hi[homes[lost]] < hi[lost]]
    return homes
