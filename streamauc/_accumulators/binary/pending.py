"""Rows that belong to a table, but are not in it yet."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from streamauc._arrays import Floats
from streamauc._sketch import squares
from streamauc._sketch.kernel.interface import MAX_COUNTED, Counters, Index
from streamauc._sketch.rows import Rows

_MOST_CHUNKS = 256


@dataclass(eq=False)
class PendingRows:
    """Those that the table's index finds are counted, and the others kept.

    Only the code that is building a tally changes it.
    """

    index: Index | None = None
    #: Of all these rows, if any of them or of the table's has a weight.
    weight_squares: Floats | None = None
    #: The table's `intake`, if it has one, and its number of rows.
    intake: Floats | None = None
    table_rows: int = 0
    #: Whether each chunk is held to the intake, which takes a pass over the counters. If not, a few
    #: rows are tried afterwards, and a tally that is found `overfull` must be made again with care.
    careful: bool = False
    overfull: bool = False
    counters: Counters = field(default_factory=dict)
    counted: int = 0
    misses: tuple[Rows, ...] = ()
    missed: int = 0

    def add(self, rows: Rows) -> None:
        if self.weight_squares is not None:
            self.weight_squares = self.weight_squares + squares.of_rows(rows)
        so_far = self.table_rows + self.counted + len(rows.scores)
        most = None if self.intake is None else self.intake * so_far
        others = rows
        if self.index:
            others = self.index.count(rows, self.counters, most if self.careful else None)
            if most is not None and not self.careful:
                self.overfull |= self.index.is_overfull(rows, self.counters, most)
        self.counted += len(rows.scores) - (missed := len(others.scores))
        self.misses, self.missed = self.misses + (others,) * (missed > 0), self.missed + missed

    def with_rows(self, chunks: Sequence[Rows]) -> PendingRows:
        """Return a new one that has these rows too."""
        new = self.plus([])
        for rows in chunks:
            new.add(rows)
        return replace(self, careful=True).with_rows(chunks) if new.overfull else new

    def blank(self) -> PendingRows:
        sums = None if self.weight_squares is None else np.zeros((2, 2))
        return PendingRows(self.index, sums, self.intake, self.table_rows, self.careful)

    def plus(self, others: Sequence[PendingRows]) -> PendingRows:
        """Return a new one. The others must have started as its `blank`."""
        new = replace(self, counters={key: own.copy() for key, own in self.counters.items()})
        for other in others:
            for key, counters in other.counters.items():
                new.counters[key] = new.counters.get(key, 0) + counters
            if new.weight_squares is not None and other.weight_squares is not None:
                new.weight_squares = new.weight_squares + other.weight_squares
            new.misses, new.missed = new.misses + other.misses, new.missed + other.missed
            new.counted += other.counted
        return new

    def is_full(self, most_missed: int, sharers: int = 1) -> bool:
        """Whether it has its share of the rows that may wait, or that the counters can take."""
        shares = (
            self.missed / most_missed,
            self.counted / MAX_COUNTED,
            len(self.misses) / _MOST_CHUNKS,
        )
        return max(shares) * sharers >= 1
