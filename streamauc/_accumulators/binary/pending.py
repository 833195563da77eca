"""Rows that belong to a table, but have not been added to it yet.

Once a table has seen many rows, nearly every new row falls inside a bucket that exists already. An
index finds that bucket and raises its counter, which is far quicker than sorting the rows. The few
rows that it misses are kept, and are sorted and added to the table later.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from streamauc._arrays import Floats
from streamauc._sketch import squares
from streamauc._sketch.kernel.interface import MAX_COUNTED, Closed, Counters, Index
from streamauc._sketch.rows import Rows

_MOST_MISSED_CHUNKS = 256


@dataclass(eq=False)
class PendingRows:
    """The counters of the rows that the index found, and the rows that it missed.

    A bucket that gains too many rows may be hiding a crowd, so the index then misses its rows.
    """

    index: Index | None = None
    #: The sums of squared weights of all these rows, if they or the table's rows have weights.
    weight_squares: Floats | None = None
    #: Times the number of rows so far, this is the most of each class that a bucket may gain.
    #: None means no limit.
    gain_limit: Floats | None = None
    #: The number of rows in the table.
    table_rows: int = 0
    counters: Counters = field(default_factory=dict)
    counted_rows: int = 0
    missed_chunks: tuple[Rows, ...] = ()
    missed_rows: int = 0
    #: Whether running sums have taken the missed rows into adaptive buckets without moving any.
    #: The table must then take them in the same way, so that it gives the same AUC.
    keeps_buckets: bool = False

    def plus(self, chunks: Sequence[Rows]) -> PendingRows:
        """Return a copy that has these rows too."""
        new = self._counted(chunks, closed=None)
        if self.index is None or self.gain_limit is None:
            return new
        # A bucket seldom passes its limit. If one has, count again with that bucket closed.
        all_rows = self.table_rows + self.counted_rows + sum(map(len, chunks))
        closed = self.index.overfull(new.counters, self.gain_limit * all_rows)
        return self._counted(chunks, closed) if closed else new

    def _counted(self, chunks: Sequence[Rows], closed: Closed | None) -> PendingRows:
        """Return a copy that has counted these rows, as far as the index finds open buckets."""
        new = self._copy()
        for rows in chunks:
            if new.weight_squares is not None:
                new.weight_squares = new.weight_squares + squares.of_rows(rows)
            missed = self.index.count(rows, new.counters, closed) if self.index else rows
            new.counted_rows += len(rows) - len(missed)
            if len(missed):
                new.missed_chunks += (missed,)
                new.missed_rows += len(missed)
        return new

    def _copy(self) -> PendingRows:
        counters = {key: counts.copy() for key, counts in self.counters.items()}
        return replace(self, counters=counters)

    def blank(self) -> PendingRows:
        """Return one for the same table that has no rows, for a thread to fill."""
        return PendingRows(
            index=self.index,
            weight_squares=None if self.weight_squares is None else np.zeros((2, 2)),
            gain_limit=self.gain_limit,
            table_rows=self.table_rows,
        )

    def merged(self, others: Sequence[PendingRows]) -> PendingRows:
        """Return a copy that also has the rows of others, which started as its `blank`."""
        new = self._copy()
        for other in others:
            for key, counts in other.counters.items():
                new.counters[key] = new.counters.get(key, 0) + counts
            if new.weight_squares is not None and other.weight_squares is not None:
                new.weight_squares = new.weight_squares + other.weight_squares
            new.counted_rows += other.counted_rows
            new.missed_chunks += other.missed_chunks
            new.missed_rows += other.missed_rows
        return new

    def is_full(self, most_missed: int, threads: int = 1) -> bool:
        """Say whether the rows should now be added to the table. Threads share the limits."""
        return (
            self.missed_rows * threads >= most_missed
            or self.counted_rows * threads >= MAX_COUNTED
            or len(self.missed_chunks) * threads >= _MOST_MISSED_CHUNKS
        )
