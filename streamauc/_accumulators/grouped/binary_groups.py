"""Groups of two classes, stored so that millions of small ones need no visit each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from streamauc._accumulators.base.state import State
from streamauc._accumulators.binary.state import BinaryState
from streamauc._accumulators.grouped.state import Groups
from streamauc._arrays import Array, Floats, Ints
from streamauc._format import saved_tables
from streamauc._format.container import Tree
from streamauc._format.saved_settings import decode_keys, encode_keys
from streamauc._inputs.settings import Settings
from streamauc._metrics.bounds import Bounded, Bounds
from streamauc._metrics.registry import Metric
from streamauc._sketch import building, kernel, squares
from streamauc._sketch.cells import Grid
from streamauc._sketch.kernel.interface import OwnedRows
from streamauc._sketch.key_arrays import NO_KEYS, united
from streamauc._sketch.rows import Rows, joined, joined_weights
from streamauc._sketch.small_tables import SmallTables
from streamauc._sketch.table import MAX_ROWS, Table

#: A group with more distinct scores gets a table of its own. This is part of the saved format.
MAX_SMALL = 4096
_PART_BUCKETS = 1 << 18
_FLUSH_ROWS = 1 << 21
_NO_ROWS = OwnedRows((), np.empty(0, np.int32), NO_KEYS)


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

    def estimates(self, metric: Metric) -> Iterator[tuple[Any, Bounded]]:
        """Yield the numbers of groups with their metric: the small ones together, if it allows."""
        if metric.of_pairs:
            held = self.small.sizes > 0
            value, bounds, doubts = metric.of_pairs(kernel.pair_sums_each(self.small, self.sizes))
            yield held, Bounded(value[held], Bounds(*(end[held] for end in bounds)), doubts)
        elif metric.takes_stacks:
            yield from ((own, metric.formula(s)) for own, s in self.small.stacks(self.sizes))
        together = metric.of_pairs or metric.takes_stacks
        for number in self.large if together else range(len(self.keys)):
            yield number, metric.formula(self.table(number))

    def totals(self) -> Array:
        """Of shape (2, groups): each class's count."""
        totals = self.small.totals()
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
                scores = self.small.scores.take(which)
                yield Table(scores, scores, self.small.counts.take(which, axis=1))

        table, sums = building.pool(parts(), self.settings.grid), self.weight_squares
        table.rows, table.weight_squares = self.rows, None if sums is None else sums.sum(axis=-1)
        return BinaryState(self.settings.of_table(), table)

    def tables(self) -> list[Table]:
        return [self.small.as_one(), *self.large.values()]

    def is_due(self, rows: int, nbytes: int) -> bool:
        # A fold rewrites all of `small`; waiting for twice as many rows keeps the cost level.
        return rows >= min(max(_FLUSH_ROWS, 2 * len(self.small)), 1 << 29)

    def plus(self, chunks: Sequence[Rows]) -> BinaryGroups:
        given = np.concatenate([rows.detach("group")[0] for rows in chunks])
        keys, owners, sizes = kernel.numbered(given)
        del given
        chunks = [rows.detach("group")[1] for rows in chunks]
        new = BinaryGroups(self.settings, self.empty, keys, sizes=sizes)
        if (weights := joined_weights(chunks)) is not None:
            places = owners + len(keys) * np.concatenate([rows.truth for rows in chunks])
            sums = [
                np.bincount(places, f(weights), 2 * len(keys)) for f in (np.square, squares.scaled)
            ]
            new.weight_squares = np.reshape(sums, (2, 2, -1))
            del places, weights
        return self.merged([self, new], new._take_busy(chunks, owners))

    def _take_busy(self, chunks: Sequence[Rows], owners: Array) -> OwnedRows:
        """Complete a state that has just been made: the groups with many rows get their tables.

        Return the other rows. Its keys may be in any order, so only `merged` can take it.
        """
        is_busy, sizes, smalls = self.sizes > self._most_small, np.zeros_like(self.sizes), [Table()]
        if len(busy := is_busy.nonzero()[0]):
            # NumPy sorts narrow integers by radix. The other groups' rows come last.
            marks = np.full(len(self.keys), len(busy), np.min_scalar_type(len(busy)))
            marks[busy] = np.arange(len(busy))
            marks, rows = marks[owners], joined(chunks)
            for number, (_, own) in zip(busy.tolist(), rows.split(marks), strict=False):
                table = building.add_rows(Table(), own, self._grid(number))
                if table.level or len(table) > self._most_small:
                    self.large[number] = table
                else:
                    smalls.append(table)
                    sizes[number] = len(table)
            others = (marks == len(busy)).nonzero()[0]
            chunks, owners = [rows.take(others)], owners.take(others)
        scores = np.concatenate([table.lo for table in smalls])
        counts = np.concatenate([table.counts for table in smalls], axis=1)
        self.small = SmallTables.of_sizes(sizes, scores, counts)
        return OwnedRows(chunks, owners, self.sizes * ~is_busy)

    def merged(self, parts: Sequence[BinaryGroups], loose: OwnedRows = _NO_ROWS) -> BinaryGroups:
        """`loose` has rows that the last part has counted but does not hold."""
        keys, places = united([part.keys for part in parts])
        weighted = any(part.weight_squares is not None for part in parts)
        sizes, sums = np.zeros(len(keys), np.int64), np.zeros((2, 2, len(keys) * weighted))
        shares: dict[int, list[tuple[Table, Settings]]] = {}
        for part, own in zip(parts, places, strict=False):
            sizes[own] += part.sizes
            if weighted:
                sums[..., own] += part._squares()
            for number, table in part.large.items():
                shares.setdefault(int(own[number]), []).append((table, part.settings))
        smalls = [(part.small, own) for part, own in zip(parts, places, strict=False)]
        small = kernel.join_small(len(keys), smalls, loose, places[-1][: len(loose.sizes)])
        new = BinaryGroups(
            self.settings, self.empty, keys, small, {}, sizes, sums if weighted else None
        )

        # A group leaves `small` if it has outgrown it, or is large in some part.
        buckets = small.sizes
        leaving = buckets > self._most_small
        leaving[list(shares)] = True
        for number in leaving.nonzero()[0].tolist():
            share = shares.get(number, [])
            tables = [table for table, _ in share]
            if buckets[number]:
                rest = int(sizes[number]) - sum(table.rows for table in tables)
                tables.append(small.table(number, rest))
            as_it_is = len(share) == len(tables) == 1 and share[0][1].same_grid(self.settings)
            new.large[number] = tables[0] if as_it_is else building.pool(tables, new._grid(number))
        if buckets[leaving].any():
            new.small = small.emptied(leaving)
        return new

    def encode(self) -> Tree:
        return {
            "keys": encode_keys(self.keys),
            "sizes": self.small.sizes.astype(np.int64),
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

        small = SmallTables.of_sizes(buckets, scores, counts)
        new = BinaryGroups(self.settings, self.empty, keys, small, {}, sizes)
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
