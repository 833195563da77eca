"""Many small exact tables in one set of arrays, so that no step has to visit them one by one.

A grouped accumulator keeps its small groups this way. `kernel.merge_small_tables` builds them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from streamauc._arrays import Array, Bools, Floats, Ints
from streamauc._sketch.table import ROUNDING_PER_ROW, Table

#: A stack has about this many buckets at most, which limits the memory that a metric of it takes.
_STACK_BUCKETS = 1 << 17


@dataclass(frozen=True, eq=False)
class SmallTables:
    """Buckets of one score each, in order of table and then of score. A table may be empty."""

    #: Where each table starts, and then where the last one ends.
    starts: Ints = field(default_factory=lambda: np.zeros(1, np.int64))
    scores: Floats = field(default_factory=lambda: np.empty(0))
    #: The negatives and then the positives, as in a `Table`.
    counts: Array = field(default_factory=lambda: np.empty((2, 0), np.int64))

    @classmethod
    def of_sizes(cls, sizes: Ints, scores: Floats, counts: Array) -> SmallTables:
        """Divide these buckets into tables, given how many each table has."""
        return cls(np.append(0, sizes.cumsum(dtype=np.int64)), scores, counts)

    @classmethod
    def of_tables(cls, tables: dict[int, Table], count: int) -> SmallTables:
        """Make `count` tables, given those that are not empty by rising number."""
        sizes = np.zeros(count, np.int64)
        sizes[list(tables)] = [len(table) for table in tables.values()]
        parts = [Table(), *tables.values()]
        scores = np.concatenate([table.lo for table in parts])
        counts = np.concatenate([table.counts for table in parts], axis=1)
        return cls.of_sizes(sizes, scores, counts)

    def __len__(self) -> int:
        """Return the number of buckets in all the tables."""
        return len(self.scores)

    @property
    def sizes(self) -> Ints:
        """Each table's number of buckets."""
        return np.diff(self.starts)

    @property
    def weighted(self) -> bool:
        """Whether the counts are sums of weights."""
        return self.counts.dtype.kind == "f"

    def as_one(self) -> Table:
        """View all the buckets as one `Table`, whose scores rise only within each small table."""
        return Table(self.scores, self.scores, self.counts)

    def rounding(self, rows: Ints) -> float:
        """Return the greatest `Table.rounding` of any table, given each table's number of rows."""
        if not self.weighted:
            return 0.0
        return int(rows.max(initial=0, where=self.sizes > 0)) * ROUNDING_PER_ROW

    def totals(self) -> Array:
        """Return each table's count of each class, in the shape (2, tables)."""
        has_buckets = self.sizes > 0
        starts = self.starts[:-1][has_buckets]
        totals = np.zeros((2, len(has_buckets)), self.counts.dtype)
        totals[:, has_buckets] = np.add.reduceat(self.counts, starts, axis=1)
        return totals

    def emptied(self, which: Bools) -> SmallTables:
        """Return a copy in which these tables have no buckets."""
        is_kept = (~which).repeat(self.sizes)
        sizes = np.where(which, 0, self.sizes)
        return self.of_sizes(sizes, self.scores[is_kept], self.counts.compress(is_kept, axis=1))

    def regrouped(self, numbers: Ints, count: int) -> SmallTables:
        """Make `count` tables, each of which pools those that have its number."""
        bucket_numbers = numbers.repeat(self.sizes)
        order = np.lexsort([self.scores, bucket_numbers])
        bucket_numbers = bucket_numbers.take(order)
        scores = self.scores.take(order)
        is_first = np.ones(len(order), bool)
        is_first[1:] = (bucket_numbers[1:] != bucket_numbers[:-1]) | (scores[1:] != scores[:-1])
        firsts = np.flatnonzero(is_first)
        counts = np.add.reduceat(self.counts.take(order, axis=1), firsts, axis=1)
        sizes = np.bincount(bucket_numbers.take(firsts), minlength=count)
        return self.of_sizes(sizes, scores.take(firsts), counts)

    def table(self, number: int, rows: int) -> Table:
        """Copy one table out, given its number of rows."""
        buckets = slice(self.starts[number], self.starts[number + 1])
        scores = self.scores[buckets].copy()
        return Table(scores, scores, self.counts[:, buckets].copy(), rows)

    def stacks(self, rows: Ints) -> Iterator[tuple[Ints, Table]]:
        """Yield the numbers of some tables of like size, and a `Table.stack` of them.

        Each table that has buckets is in one stack. `rows` has each table's number of rows.
        """
        sizes = self.sizes
        # Each table is padded to the next power of 2. The exponent from `frexp` is the bit length.
        _, bit_lengths = np.frexp(sizes - 1)
        widths = np.where(sizes > 0, 1 << bit_lengths, 0)
        for width in np.unique(widths[widths > 0]).tolist():
            alike = (widths == width).nonzero()[0]
            n_stacks = math.ceil(len(alike) * width / _STACK_BUCKETS)
            offsets = np.arange(width)
            for numbers in np.array_split(alike, n_stacks):
                counts = self.counts.take(self.starts[numbers, None] + offsets, axis=1, mode="clip")
                counts *= offsets < sizes[numbers, None]  # this clears the padding
                yield numbers, Table.stack(counts, int(rows[numbers].max()))
