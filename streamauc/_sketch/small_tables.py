"""Many small exact tables in one set of arrays, so that no step visits them one by one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from streamauc._arrays import Array, Bools, Floats, Ints
from streamauc._sketch.table import Table

_STACK_BUCKETS = 1 << 17


@dataclass(frozen=True, eq=False)
class SmallTables:
    """Buckets of one score each, in order: by table, then by score."""

    #: Where each table starts, and then where the last one ends.
    starts: Ints = field(default_factory=lambda: np.zeros(1, np.int64))
    scores: Floats = field(default_factory=lambda: np.empty(0))
    counts: Array = field(default_factory=lambda: np.empty((2, 0), np.int64))

    @classmethod
    def of_sizes(cls, sizes: Ints, scores: Floats, counts: Array) -> SmallTables:
        return cls(np.append(0, sizes.cumsum(dtype=np.int64)), scores, counts)

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def sizes(self) -> Ints:
        return np.diff(self.starts)

    def as_one(self) -> Table:
        """All the buckets, whose scores do not rise throughout."""
        return Table(self.scores, self.scores, self.counts)

    def rounding(self, rows: Ints) -> float:
        """The greatest `Table.rounding`. `rows` has each table's rows."""
        return int(rows.max(initial=0, where=self.sizes > 0)) * 2.0**-52 * self.as_one().weighted

    def totals(self) -> Array:
        """Of shape (2, tables): each class's count."""
        totals, held = np.zeros((2, len(self.starts) - 1), self.counts.dtype), self.sizes > 0
        totals[:, held] = np.add.reduceat(self.counts, self.starts[:-1][held], axis=1)
        return totals

    def emptied(self, which: Bools) -> SmallTables:
        """Without the buckets of these tables."""
        stay = (~which).repeat(self.sizes)
        return self.of_sizes(self.sizes * ~which, self.scores[stay], self.counts.compress(stay, 1))

    def table(self, number: int, rows: int) -> Table:
        """Copy one table out."""
        span = slice(self.starts[number], self.starts[number + 1])
        scores = self.scores[span].copy()
        return Table(scores, scores, self.counts[:, span].copy(), rows)

    def stacks(self, rows: Ints) -> Iterator[tuple[Ints, Table]]:
        """Yield the owners of tables of like size, and their stack. `rows` has each one's rows."""
        sizes, starts = self.sizes, self.starts
        widths = np.where(sizes > 0, 1 << np.frexp(sizes - 1)[1], 0)
        for width in np.unique(widths[widths > 0]).tolist():
            alike, steps = (widths == width).nonzero()[0], np.arange(width)
            for owners in np.array_split(alike, -(-len(alike) * width // _STACK_BUCKETS)):
                counts = self.counts.take(starts[owners, None] + steps, axis=1, mode="clip")
                counts *= steps < sizes[owners, None]
                yield owners, Table.stack(counts, int(rows[owners].max()))
