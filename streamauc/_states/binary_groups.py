"""Groups of two classes, stored so that millions of small ones need no visit each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from streamauc._arrays import Array, Floats, Ints
from streamauc._buckets import kernel, squares
from streamauc._buckets.cells import Grid
from streamauc._buckets.key_arrays import NO_KEYS, factorized, united
from streamauc._buckets.rows import Rows, joined
from streamauc._buckets.small_tables import SmallTables, join
from streamauc._buckets.table import MAX_ROWS, Table
from streamauc._format import saved_tables
from streamauc._format.container import Tree
from streamauc._format.saved_settings import decode_keys, encode_keys
from streamauc._inputs.settings import Settings
from streamauc._states.by_key import Groups
from streamauc._states.one_table import BinaryState
from streamauc._states.state import State

#: A group with more distinct scores gets a table of its own. This is part of the saved format.
MAX_SMALL = 4096
_PART_BUCKETS = 1 << 18
_FOLD_ROWS = 1 << 21


@dataclass(eq=False)
class BinaryGroups(Groups):
    """Each group is either in `small` or in `large`."""

    settings: Settings
    empty: State
    keys: Array = field(default_factory=lambda: NO_KEYS)
    small: SmallTables = field(default_factory=SmallTables)
    large: dict[int, Table] = field(default_factory=dict)
    #: Each group's number of rows.
    sizes: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    #: Each group's sums of squared weights, along the last axis; None without weights.
    weight_squares: Floats | None = None

    def __post_init__(self) -> None:
        self.rows = int(self.sizes.sum())
        self._most_small = min(self.settings["max_buckets"] or MAX_SMALL, MAX_SMALL)

    def _grid(self, number: int) -> Grid:
        return self.settings.grid_of(self.keys.item(number))

    def _squares(self) -> Floats:
        return (
            squares.of_counts(self.totals()) if self.weight_squares is None else self.weight_squares
        )

    def table(self, number: int) -> Table:
        table = self.large.get(number) or self.small.table(number, int(self.sizes[number]))
        if self.weight_squares is None:
            return table
        counts = table.counts.astype(np.float64, copy=False)
        return replace(table, counts=counts, weight_squares=self.weight_squares[..., number].copy())

    def each_table(self, stacked: bool) -> Iterator[tuple[Any, Table]]:
        """Yield every group once: alone with its table, or if allowed, in a stack with others."""
        if stacked:
            yield from self.small.stacks(self.sizes)
        for number in self.large if stacked else range(len(self.keys)):
            yield number, self.table(number)

    def totals(self) -> Array:
        """Of shape (2, groups): each class's count."""
        totals = np.zeros((2, len(self.keys)), self.small.counts.dtype)
        for side in (0, 1):
            np.add.at(totals[side], self.small.owners, self.small.counts[side])
        for number, table in self.large.items():
            totals[:, number] = table.counts.sum(axis=1)
        return totals

    def weights(self) -> Array:
        return np.asarray(self.totals().sum(axis=0))

    @property
    def rounding(self) -> float:
        return int(self.sizes.max(initial=0)) * 2.0**-52 * (self.weight_squares is not None)

    def group(self, number: int) -> BinaryState:
        return BinaryState(self.settings.of_table(self.keys.item(number)), self.table(number))

    def overall(self) -> BinaryState:
        def parts() -> Iterator[Table]:
            yield from self.large.values()
            for start in range(0, len(self.small) + 1, _PART_BUCKETS):
                which = start + self.small.scores[start : start + _PART_BUCKETS].argsort()
                part = self.small.take(which)
                yield Table(part.scores, part.scores, part.counts)

        table, sums = kernel.pool(parts(), self.settings.grid), self.weight_squares
        table.rows, table.weight_squares = self.rows, None if sums is None else sums.sum(axis=-1)
        return BinaryState(self.settings.of_table(), table)

    def tables(self) -> list[Table]:
        scores = self.small.scores
        return [Table(scores, scores, self.small.counts), *self.large.values()]

    def is_due(self, rows: int, nbytes: int) -> bool:
        # A fold rewrites all of `small`; waiting for a share of as many rows keeps the cost level.
        return rows >= min(max(_FOLD_ROWS, len(self.small) // 2), 1 << 31)

    def plus(self, pieces: Sequence[Rows]) -> BinaryGroups:
        return self.merged([self, self._unsorted(pieces)])

    def _unsorted(self, pieces: Sequence[Rows]) -> BinaryGroups:
        """These rows alone, in a form that only `merged` can take."""
        given, rows = joined(pieces).detach("group")
        keys, order = factorized(given)
        order <<= 32
        order |= np.arange(len(order))
        order.sort()  # several times faster than argsort
        owners, rows = (order >> 32).astype(np.int32), rows.take(order & 0xFFFFFFFF)
        del given, order
        new = BinaryGroups(self.settings, self.empty, keys, sizes=np.bincount(owners))
        if rows.weights is not None:
            places, size = owners + len(keys) * rows.truth, 2 * len(keys)
            both = np.square(rows.weights), squares.scaled(rows.weights)
            new.weight_squares = np.reshape(
                [np.bincount(places, w, size) for w in both], (2, 2, -1)
            )

        busy, ends, parts = new.sizes > self._most_small, new.sizes.cumsum(), []
        for number in busy.nonzero()[0].tolist():
            own = rows.take(np.arange(ends[number] - new.sizes[number], ends[number]))
            table = kernel.tabulate(own, new._grid(number))
            if table.level or len(table) > self._most_small:
                new.large[number] = table
            else:
                parts.append(
                    SmallTables(np.full(len(table), number, np.int32), table.lo, table.counts)
                )
        if busy.any():
            others = (~busy.take(owners)).nonzero()[0]
            owners, rows = owners.take(others), rows.take(others)
        singles = kernel.singles(rows)
        new.small = SmallTables(owners, singles.lo, singles.counts)
        if parts:
            new.small = join([new.small, *parts])
        return new

    def merged(self, parts: Sequence[BinaryGroups]) -> BinaryGroups:
        keys, places = united([part.keys for part in parts])
        weighted = any(part.weight_squares is not None for part in parts)
        sizes, sums = np.zeros(len(keys), np.int64), np.zeros((2, 2, len(keys) * weighted))
        smalls = [SmallTables()]
        shares: dict[int, list[tuple[Table, Settings]]] = {}
        for part, own in zip(parts, places, strict=False):
            sizes[own] += part.sizes
            if weighted:
                sums[..., own] += part._squares()
            owners = part.small.owners
            moved = owners if len(own) == len(keys) else own.astype(np.int32).take(owners)
            smalls.append(replace(part.small, owners=moved))
            for number, table in part.large.items():
                shares.setdefault(int(own[number]), []).append((table, part.settings))
        small = join(smalls)
        del smalls
        new = BinaryGroups(
            self.settings, self.empty, keys, small, {}, sizes, sums if weighted else None
        )

        # A group leaves `small` if it has outgrown it, or is large in some part.
        buckets = small.sizes(len(keys))
        leaving = buckets > self._most_small
        leaving[list(shares)] = True
        for number in leaving.nonzero()[0].tolist():
            share = shares.get(number, [])
            tables = [table for table, _ in share]
            if buckets[number]:
                rest = int(sizes[number]) - sum(table.rows for table in tables)
                tables.append(small.table(number, rest))
            as_it_is = len(share) == len(tables) == 1 and share[0][1].same_grid(self.settings)
            new.large[number] = tables[0] if as_it_is else kernel.pool(tables, new._grid(number))
        if buckets[leaving].any():
            new.small = small.take((~leaving.take(small.owners)).nonzero()[0])
        return new

    def encode(self) -> Tree:
        return {
            "keys": encode_keys(self.keys),
            "sizes": self.small.sizes(len(self.keys)).astype(np.int64),
            "scores": self.small.scores,
            "counts": self.small.counts,
            "rows": self.sizes,
            **saved_tables.encode_squares(self._squares()),
            "large": [saved_tables.encode_table(self.table(n)) for n in sorted(self.large)],
        }

    def decode(self, tree: Tree) -> BinaryGroups:
        keys = decode_keys(tree["keys"])
        buckets, scores, counts, sizes = (tree[n] for n in ("sizes", "scores", "counts", "rows"))
        if not (
            buckets.shape == sizes.shape == keys.shape
            and buckets.dtype == sizes.dtype == np.int64
            and scores.dtype == np.float64
            and ((buckets >= 0) & (buckets <= self._most_small) & (buckets <= sizes)).all()
            and sizes.sum(dtype=float) <= MAX_ROWS + 1
            and scores.shape == (buckets.sum(),)
        ):
            raise ValueError("the groups' parts do not fit together")
        saved_tables.check_counts(counts, len(scores))
        owners = np.arange(len(keys), dtype=np.int32).repeat(buckets)
        if np.isnan(scores).any() or not ((scores[:-1] < scores[1:]) | (np.diff(owners) > 0)).all():
            raise ValueError("the buckets are out of order")

        new = BinaryGroups(
            self.settings, self.empty, keys, SmallTables(owners, scores, counts), {}, sizes
        )
        for number, node in zip((buckets == 0).nonzero()[0].tolist(), tree["large"], strict=True):
            new.large[number] = table = saved_tables.decode_table(node, new._grid(number))
            fits = table.rows == sizes[number] and table.counts.dtype == counts.dtype
            if not (fits and (table.level or len(table) > self._most_small)):
                raise ValueError("a large group does not fit the rest")
        totals = new.totals()
        sums = saved_tables.decode_squares(tree, totals)
        if counts.dtype.kind == "f":
            new.weight_squares = sums
        elif (totals.sum(axis=0) != sizes).any():
            raise ValueError("the counts do not add up to the number of rows")
        return new
