"""A table for each of any number of groups, which are numbered from 0."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from streamauc._arrays import Array, Floats, Ints
from streamauc._buckets import kernel
from streamauc._buckets.cells import Grid
from streamauc._buckets.flat import Flat, join
from streamauc._buckets.rows import Rows
from streamauc._buckets.store import Store, check_total, smaller_budget
from streamauc._buckets.table import Table

#: Leaves room in an int64 for a group's number and a row's.
MAX_GROUPS = 1 << 30
#: A group with more distinct scores gets a table of its own. This is part of the saved format.
MAX_FLAT = 4096
_PART_BUCKETS = 1 << 18
_FOLD_ROWS = 1 << 21

#: Gives the pins of a group.
PinsOf = Callable[[int], Floats]


@dataclass(frozen=True, eq=False)
class Groups:
    """Each group is either in `flat` or in `large`. Nothing here is changed in place."""

    max_buckets: int | None
    flat: Flat = field(default_factory=Flat)
    large: dict[int, Table] = field(default_factory=dict)
    #: Each group's number of rows.
    rows: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    #: Of shape (2, groups): each class's sum of squared weights.
    squares: Floats = field(default_factory=lambda: np.zeros((2, 0)))

    @property
    def weighted(self) -> bool:
        return self.flat.counts.dtype.kind == "f"

    @property
    def flat_limit(self) -> int:
        return min(self.max_buckets or MAX_FLAT, MAX_FLAT)

    def table(self, group: int) -> Table:
        if group not in self.large:
            return self.flat.table(group, int(self.rows[group]))
        table = self.large[group]
        return replace(table, counts=table.counts.astype(self.flat.counts.dtype, copy=False))

    def tables(self) -> Iterator[tuple[Ints | int, Table]]:
        """Yield every group once: alone with its table, or with others and their stack."""
        yield from self.flat.stacks(self.rows)
        for group in self.large:
            yield group, self.table(group)

    def totals(self) -> Array:
        """Of shape (2, groups): each class's count."""
        totals = np.zeros((2, len(self.rows)), self.flat.counts.dtype)
        for side in (0, 1):
            np.add.at(totals[side], self.flat.owners, self.flat.counts[side])
        for group, table in self.large.items():
            totals[:, group] = table.counts.sum(axis=1)
        return totals

    def overall(self, grid: Grid) -> Store:
        def parts() -> Iterator[Table]:
            yield from self.large.values()
            for start in range(0, len(self.flat) + 1, _PART_BUCKETS):
                which = start + self.flat.scores[start : start + _PART_BUCKETS].argsort()
                part = self.flat.take(which)
                yield Table(part.scores, part.scores, part.counts)

        table = replace(kernel.pool(parts(), grid), rows=int(self.rows.sum()))
        return Store(grid, table, self.squares.sum(axis=1))

    def plus(self, owners: Array, rows: Rows, pins_of: PinsOf) -> Groups:
        """Add rows. `owners` has each one's group."""
        keys = owners.astype(np.int64) << 32 | np.arange(len(owners))
        keys.sort()  # several times faster than argsort
        owners, rows = (keys >> 32).astype(np.int32), rows.take(keys & 0xFFFFFFFF)
        size = max(len(self.rows), int(owners[-1]) + 1)
        added = np.bincount(owners, minlength=size)
        weights = None if rows.weights is None else np.square(rows.weights)
        squares = _widened(self.squares, size)
        squares += np.bincount(owners + size * rows.positive, weights, 2 * size).reshape(2, size)

        alone = added > self.flat_limit
        alone[list(self.large)] = True
        large, pieces, ends = self.large.copy(), [self.flat], added.cumsum()
        for group in (alone & (added > 0)).nonzero()[0].tolist():
            own = rows.take(np.arange(ends[group] - added[group], ends[group]))
            store = Store(Grid(self.max_buckets, pins_of(group)), large.get(group))
            table = store.plus(own).table()
            if table.level or len(table) > self.flat_limit:
                large[group] = table
            else:
                pieces.append(Flat(np.full(len(table), group, np.int32), table.lo, table.counts))
        if alone.any():
            others = (~alone.take(owners)).nonzero()[0]
            owners, rows = owners.take(others), rows.take(others)
        singles = kernel.singles(rows)
        pieces.append(Flat(owners, singles.lo, singles.counts))

        added += _widened(self.rows, size)
        return Groups(self.max_buckets, join(pieces), large, added, squares)._settled(pins_of)

    def merged(self, other: Groups, numbers: Ints, pins_of: PinsOf) -> Groups:
        """Add the rows of `other`, whose groups have these `numbers` here."""
        check_total(int(self.rows.sum()) + int(other.rows.sum()))
        budget = smaller_budget(self.max_buckets, other.max_buckets)
        size = max(len(self.rows), int(numbers.max(initial=-1)) + 1)
        rows, squares = _widened(self.rows, size), _widened(self.squares, size)
        rows[numbers] += other.rows
        squares[:, numbers] += other.squares

        theirs = {int(numbers[group]): table for group, table in other.large.items()}
        large = self.large | theirs
        for group in large:
            parts = [side[group] for side in (self.large, theirs) if group in side]
            if len(parts) > 1 or self.max_buckets != other.max_buckets:
                large[group] = kernel.combine(parts, Grid(budget, pins_of(group)))
        owners = numbers.astype(np.int32).take(other.flat.owners)
        flat = join([self.flat, replace(other.flat, owners=owners)])
        return Groups(budget, flat, large, rows, squares)._settled(pins_of)

    def _settled(self, pins_of: PinsOf) -> Groups:
        """Move groups out of `flat` that have outgrown it, or that are in `large` too."""
        sizes = self.flat.sizes(len(self.rows))
        leaving = sizes > self.flat_limit
        leaving[list(self.large)] = sizes[list(self.large)] > 0
        if not leaving.any():
            return self
        large = self.large.copy()
        for group in leaving.nonzero()[0].tolist():
            known = large.get(group, Table())
            rest = self.flat.table(group, int(self.rows[group]) - known.rows)
            large[group] = kernel.combine([known, rest], Grid(self.max_buckets, pins_of(group)))
        flat = self.flat.take((~leaving.take(self.flat.owners)).nonzero()[0])
        return replace(self, flat=flat, large=large)


class GroupStore:
    """Groups together with the rows that are waiting to go into them."""

    def __init__(self, groups: Groups) -> None:
        self._groups, self.max_buckets = groups, groups.max_buckets
        self.rows = int(groups.rows.sum())
        # Owners, scores, labels and weights, with and without weights.
        self._waiting: dict[bool, list[bytearray]] = {}
        self._size = 0

    def add(self, owners: Ints, rows: Rows, pins: Callable[[], PinsOf]) -> None:
        """Take rows, keeping no reference to their arrays. `pins` is called only for a fold."""
        if len(owners) == 0:
            return
        buffers = self._waiting.setdefault(rows.weights is None, [bytearray() for _ in range(4)])
        parts = owners.astype(np.int32), rows.scores.astype(np.float64), rows.positive, rows.weights
        for buffer, part in zip(buffers, parts, strict=True):
            if part is not None:
                buffer += part.tobytes()
        self.rows += len(owners)
        self._size += len(owners)
        # A fold rewrites all of `flat`; waiting for a share of as many rows keeps the cost level.
        if self._size >= min(max(_FOLD_ROWS, len(self._groups.flat) // 2), 1 << 31):
            self.groups(pins)

    def groups(self, pins: Callable[[], PinsOf]) -> Groups:
        """Fold in every waiting row."""
        for kind in list(self._waiting):
            owners, scores, positive, weights = self._waiting[kind]
            rows = Rows(np.frombuffer(scores), np.frombuffer(positive, bool))
            rows.weights = np.frombuffer(weights) if weights else None
            self._groups = self._groups.plus(np.frombuffer(owners, np.int32), rows, pins())
            del self._waiting[kind]
        self._size = 0
        return self._groups


def _widened(values: Array, size: int) -> Array:
    """Copy, with zeros for the groups that are new."""
    wider = np.zeros((*values.shape[:-1], size), values.dtype)
    wider[..., : values.shape[-1]] = values
    return wider
