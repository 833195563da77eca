"""Many small exact tables in one set of arrays, so that no step visits them one by one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from streamauc._arrays import Array, Floats, Ints
from streamauc._buckets.table import Table

_STACK_BUCKETS = 1 << 17


@dataclass(frozen=True, eq=False)
class SmallTables:
    """Buckets of one score each. `join` puts them in order: by owner, then by score."""

    #: The number of the table that each bucket belongs to.
    owners: Array = field(default_factory=lambda: np.empty(0, np.int32))
    scores: Floats = field(default_factory=lambda: np.empty(0))
    counts: Array = field(default_factory=lambda: np.empty((2, 0), np.int64))

    def __len__(self) -> int:
        return len(self.owners)

    def take(self, which: Array) -> SmallTables:
        return SmallTables(
            self.owners.take(which), self.scores.take(which), self.counts.take(which, 1)
        )

    def sizes(self, tables: int) -> Ints:
        return np.diff(self.owners.searchsorted(np.arange(tables + 1, dtype=np.int32)))

    def table(self, owner: int, rows: int) -> Table:
        """Copy one table out."""
        span = slice(*self.owners.searchsorted(np.array([owner, owner + 1], np.int32)))
        scores = self.scores[span]
        return Table(scores.copy(), scores.copy(), self.counts[:, span].copy(), rows)

    def stacks(self, rows: Ints) -> Iterator[tuple[Ints, Table]]:
        """Yield the owners of tables of like size, and their stack. `rows` has each one's rows."""
        sizes = self.sizes(len(rows))
        starts = sizes.cumsum() - sizes
        widths = np.where(sizes > 0, 1 << np.frexp(sizes - 1)[1], 0)
        for width in np.unique(widths[widths > 0]).tolist():
            alike, steps = (widths == width).nonzero()[0], np.arange(width)
            for owners in np.array_split(alike, -(-len(alike) * width // _STACK_BUCKETS)):
                counts = self.counts.take(starts[owners, None] + steps, axis=1, mode="clip")
                counts *= steps < sizes[owners, None]
                yield owners, Table.stack(counts, int(rows[owners].max()))


def join(pieces: Sequence[SmallTables]) -> SmallTables:
    """Sort buckets, and add up those of one owner and score. Sorted runs of them join fastest."""
    owners = np.concatenate([piece.owners for piece in pieces])
    scores = np.concatenate([piece.scores for piece in pieces])
    # Complex numbers sort by their real part, then by their imaginary one.
    keys = np.empty(len(owners), np.complex128)
    keys.real, keys.imag = owners, scores
    order = keys.argsort(kind="stable")
    del keys
    owners, scores = owners.take(order), scores.take(order)

    is_repeat = np.zeros(len(order), bool)
    is_repeat[1:] = (scores[1:] == scores[:-1]) & (owners[1:] == owners[:-1])
    repeats = is_repeat.nonzero()[0]
    extra, targets = order.take(repeats), repeats - np.arange(1, len(repeats) + 1)
    if len(repeats):
        order, owners, scores = order[~is_repeat], owners[~is_repeat], scores[~is_repeat]
    counts = np.empty((2, len(order)), np.result_type(*(piece.counts for piece in pieces)))
    for side in (0, 1):
        amounts = np.concatenate([piece.counts[side] for piece in pieces], dtype=counts.dtype)
        amounts.take(order, out=counts[side], mode="wrap")
        np.add.at(counts[side], targets, amounts.take(extra))
    return SmallTables(owners, scores, counts)
