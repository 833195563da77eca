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
    """The rows inside a window, sorted, as a value. Rows are numbered from 0 as they come."""

    #: This has a bucket for each row. Its `lo` is the row's score, and its `hi` the row's number.
    rows: Table = field(default_factory=Table)
    pair_sums: PairSums = field(default_factory=lambda: PairSums(0, 0, 0, 0))
    #: The number after that of the newest row.
    end: int = 0
    #: The number of the newest row that has a weight.
    last_weighted: int = -1

    def plus(self, events: Sequence[Event], end: int, size: int) -> SortedRows:
        """Add new rows, the last of which has the number `end - 1`, and keep the last `size`."""
        rows = Rows.of_events(events)
        first_number = end - len(events)
        oldest_inside = max(end - size, 0)

        last_weighted = self.last_weighted
        if rows.weights is not None:
            last_weighted = first_number + _place_of_last_weight(events)
        old = self.rows
        if old.weighted and last_weighted < oldest_inside:
            # The last weight has left, so the counts are whole numbers again.
            old = replace(old, counts=(old.counts > 0).astype(np.int64))

        order = rows.scores.argsort(kind="stable")
        new = Table.of_each(rows.take(order))
        new.hi = (order + first_number).astype(np.float64)
        merged, pair_sums = kernel.slide(old, new, oldest_inside)
        return SortedRows(merged, pair_sums, end, last_weighted)

    @cached
    def table(self) -> Table:
        """The rows as an ordinary exact table, in which tied rows share a bucket."""
        rows = self.rows
        table = kernel.merge(replace(rows, hi=rows.lo), Table(), EXACT)
        if table.weighted:
            table.weight_squares = squares.of_rows(Rows(rows.lo, rows.pos > 0, rows.neg + rows.pos))
        return table


def _place_of_last_weight(events: Sequence[Event]) -> int:
    """Return the index of the last row whose weight is not None, or -1. No weight is 0."""
    for place in reversed(range(len(events))):
        _, _, weight = events[place]
        if weight:
            return place
    return -1
