"""A sliding window's rows in order of score, which a batch changes in one pass."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from streamauc._caching import cached
from streamauc._sketch import kernel, squares
from streamauc._sketch.cells import EXACT
from streamauc._sketch.kernel.interface import PairSums
from streamauc._sketch.rows import Event, Rows
from streamauc._sketch.table import Table


@dataclass(frozen=True, eq=False)
class SortedRows:
    """Rows are numbered as they come."""

    #: A bucket for each row, whose `hi` is its number.
    rows: Table = field(default_factory=Table)
    sums: PairSums = field(default_factory=lambda: PairSums(0, 0, 0, 0))
    #: The number after the newest row's, and that of the newest row with a weight.
    end: int = 0
    last_weighted: int = -1

    def plus(self, events: Sequence[Event], end: int, size: int) -> SortedRows:
        """Take the rows before `end` that it lacks, and keep the last `size`."""
        rows, old, last_weighted = Rows.of_events(events), self.rows, self.last_weighted
        if rows.weights is not None:
            last_weighted = end - next(k for k, row in enumerate(reversed(events), 1) if row[2])
        oldest = max(end - size, 0)
        if old.weighted and last_weighted < oldest:
            old = replace(old, counts=(old.counts > 0).astype(np.int64))
        order = rows.scores.argsort(kind="stable")
        new = Table.of_each(rows.take(order))
        new.hi = (order + (end - len(order))).astype(np.float64)
        return SortedRows(*kernel.slide(old, new, oldest), end, last_weighted)

    @cached
    def table(self) -> Table:
        each = self.rows
        table = kernel.merge(replace(each, hi=each.lo), Table(), EXACT)
        if table.weighted:
            table.weight_squares = squares.of_rows(Rows(each.lo, each.pos > 0, each.neg + each.pos))
        return table
