"""The state of binary groups, stored so that millions of small ones need no loop in Python.

A *small* group has few distinct scores and is exact. All small groups share one set of arrays,
which the kernel updates and scans in one call. A *large* group has a table of its own.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from streamauc._accumulators.base.state import State
from streamauc._accumulators.binary.state import BinaryState
from streamauc._accumulators.grouped.state import Groups, number_groups
from streamauc._arrays import Array, Bools, Floats, Ints
from streamauc._caching import cached
from streamauc._format import saved_counts
from streamauc._format.container import Tree
from streamauc._format.saved_settings import decode_keys, encode_keys
from streamauc._inputs.settings import Settings
from streamauc._metrics.bounds import BoundedValue, Bounds
from streamauc._metrics.registry import Metric
from streamauc._sketch import building, kernel, squares
from streamauc._sketch.cells import Grid
from streamauc._sketch.compact_table import CompactTable
from streamauc._sketch.kernel import threads
from streamauc._sketch.kernel.interface import RowsOfGroups
from streamauc._sketch.key_arrays import NO_KEYS, find_key, unite_keys
from streamauc._sketch.rows import Rows, concatenate_weights
from streamauc._sketch.small_tables import SmallTables
from streamauc._sketch.table import MAX_ROWS, Table

#: A group with more distinct scores gets a table of its own. This is part of the saved format.
MAX_SMALL = 4096
#: `overall` pools the small groups' buckets this many at a time.
_POOLED_BUCKETS = 1 << 18
_FLUSH_ROWS = 1 << 21
#: The kernel numbers the rows of a flush in 32 bits.
_MOST_FLUSH_ROWS = 1 << 29
_NO_ROWS = RowsOfGroups((), np.empty(0, np.int32), NO_KEYS)


class _LargeShare(NamedTuple):
    """The table that one part of a merge has for a large group, and that part's settings."""

    table: CompactTable
    settings: Settings


@dataclass(eq=False)
class BinaryGroups(Groups):
    """Binary groups. Each has its buckets either in `small` or in `large`.

    `Groups` says what keys and numbers are. Methods without a docstring keep its contract.
    """

    settings: Settings
    empty: State
    keys: Array = field(default_factory=lambda: NO_KEYS)
    #: This has an entry for every group, which is empty for a large one.
    small: SmallTables = field(default_factory=SmallTables)
    #: The tables of the large groups, by their numbers.
    large: dict[int, CompactTable] = field(default_factory=dict)
    #: Each group's number of rows.
    row_counts: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    #: The sums of squared weights as in `squares`, in shape (2, 2, groups); None without weights.
    weight_squares: Floats | None = None

    def __post_init__(self) -> None:
        self.rows = int(self.row_counts.sum())
        self._most_small_buckets = min(self.settings["max_buckets"] or MAX_SMALL, MAX_SMALL)

    def _grid(self, number: int) -> Grid:
        return self.settings.grid_of(self.keys.item(number))

    def _is_large(self, table: CompactTable) -> bool:
        return table.level != 0 or len(table) > self._most_small_buckets

    def _squares(self) -> Floats:
        """Return each group's sums of squared weights, where a row without one has weight 1."""
        if self.weight_squares is None:
            return squares.of_counts(self.totals())
        return self.weight_squares

    # Queries

    def table(self, number: int) -> Table:
        """Return the table of one group."""
        if number in self.large:
            table = self.large[number].expanded()
        else:
            table = self.small.table(number, int(self.row_counts[number]))
        if self.weight_squares is None:
            return table
        counts = table.counts.astype(np.float64, copy=False)
        return replace(table, counts=counts, weight_squares=self.weight_squares[..., number].copy())

    def estimates(self, metric: Metric) -> Iterator[tuple[Any, BoundedValue]]:
        """Yield a group's number with its metric, or a mask or numbers with arrays of it.

        Small groups come many at a time, if the metric allows that.
        """
        one_by_one: Iterable[int] = self.large
        if metric.of_pairs:
            is_small = self.small.sizes > 0
            estimate = metric.of_pairs(kernel.pair_sums_each(self.small, self.row_counts))
            lower, upper = estimate.bounds
            bounds = Bounds(lower[is_small], upper[is_small])
            yield is_small, estimate._replace(value=estimate.value[is_small], bounds=bounds)
        elif metric.takes_stacks:
            for numbers, stack in self.small.stacks(self.row_counts):
                yield numbers, metric.formula(stack)
        else:
            one_by_one = range(len(self.keys))
        for number in one_by_one:
            yield number, metric.formula(self.table(number))

    def totals(self) -> Array:
        """Return each class's count in each group, in shape (2, groups)."""
        totals = self.small.totals()
        for number, table in self.large.items():
            totals[:, number] = table.expanded().counts.sum(axis=1)
        return totals

    def effective_rows(self) -> Floats:
        """Return each class's effective number of rows in each group, in shape (2, groups)."""
        return squares.effective_rows(self.totals(), self._squares())

    def weights(self) -> Array:
        return np.asarray(self.totals().sum(axis=0))

    @property
    def rounding(self) -> float:
        if self.weight_squares is None:
            return 0.0
        return int(self.row_counts.max(initial=0)) * sys.float_info.epsilon

    def group(self, number: int) -> BinaryState:
        return BinaryState(self.settings.of_table(self.keys.item(number)), self.table(number))

    def overall(self) -> BinaryState:
        table = building.pool(self._sorted_parts(), self.settings.grid)
        table.rows = self.rows
        table.weight_squares = None
        if self.weight_squares is not None:
            table.weight_squares = self.weight_squares.sum(axis=-1)
        return BinaryState(self.settings.of_table(), table)

    def _sorted_parts(self) -> Iterator[Table]:
        """Yield sorted tables of bounded size that together have every bucket."""
        yield from map(CompactTable.expanded, self.large.values())
        for start in range(0, len(self.small) + 1, _POOLED_BUCKETS):
            order = start + self.small.scores[start : start + _POOLED_BUCKETS].argsort()
            scores = self.small.scores.take(order)
            yield Table(scores, scores, self.small.counts.take(order, axis=1))

    def tables(self) -> Iterator[Table]:
        yield self.small.as_one()
        yield from map(CompactTable.expanded, self.large.values())

    # Taking rows

    def is_due(self, rows: int, nbytes: int) -> bool:
        # A flush rewrites all of `small`. Waiting for 2 rows a bucket keeps the cost per row flat.
        # It rewrites large tables too, but to wait as long for those would double their memory.
        for_small = 2 * len(self.small)
        for_large = 2 * min(self._large_buckets, _FLUSH_ROWS)
        return rows >= min(max(_FLUSH_ROWS, for_small, for_large), _MOST_FLUSH_ROWS)

    @cached
    def _large_buckets(self) -> int:
        """The number of buckets in the large groups' tables."""
        return sum(map(len, self.large.values()))

    def plus(self, chunks: Sequence[Rows]) -> BinaryGroups:
        """Make a state of the new rows alone, and merge that with this one."""
        keys, row_groups, row_counts = number_groups(chunks)
        chunks = [Rows(rows.scores, rows.truth, rows.weights) for rows in chunks]
        # Its keys may be in any order, so this state is of use only to `merged`.
        new = BinaryGroups(self.settings, self.empty, keys, row_counts=row_counts)
        new.weight_squares = _squares_by_group(chunks, row_groups, len(keys))

        # A group is *busy* if it has enough new rows that it might be large.
        is_busy = row_counts > self._most_small_buckets
        busy, other_rows = _separate(RowsOfGroups(chunks, row_groups, row_counts), is_busy)
        tasks = [(keys.item(number), rows) for number, rows in busy.items()]
        thread_count = threads.count_for(int(row_counts[is_busy].sum()))
        tables = dict(zip(busy, threads.run(self._count_busy, tasks, thread_count), strict=True))
        del busy, tasks  # They hold a copy of the rows, and the merge needs the memory.

        # The table of a group that was large has its old rows too, so it replaces the old table.
        # The count of its new rows stays in `new`, as for every group.
        old = replace(self, large=dict(self.large))
        still_small = {}
        for number, table in tables.items():
            old_number = self._number_if_large(keys.item(number))
            if old_number is not None:
                old.large[old_number] = table
            elif self._is_large(table):
                new.large[number] = table
            else:
                still_small[number] = table.expanded()
        new.small = SmallTables.of_tables(still_small, len(keys))
        return self.merged([old, new], other_rows)

    def _count_busy(self, key_and_rows: tuple[Any, Rows]) -> Iterator[CompactTable]:
        """Yield a table with a busy group's new rows. For a large group, it has the old too."""
        key, rows = key_and_rows
        number = self._number_if_large(key)
        if number is None:
            yield CompactTable(building.add_rows(Table(), rows, self.settings.grid_of(key)))
        else:
            yield CompactTable(self.group(number).plus([rows]).table)

    def _number_if_large(self, key: Any) -> int | None:
        """Return the number of the group with this key, if there is one and it is large."""
        number = find_key(key, self.keys)
        return number if number in self.large else None

    def merged(
        self, parts: Sequence[BinaryGroups], other_rows: RowsOfGroups = _NO_ROWS
    ) -> BinaryGroups:
        """Merge parts. `other_rows` are in the last one's `row_counts`, but not in its buckets."""
        keys, numbers_by_part = unite_keys([part.keys for part in parts])
        is_weighted = any(part.weight_squares is not None for part in parts)
        row_counts = np.zeros(len(keys), np.int64)
        weight_squares = np.zeros((2, 2, len(keys))) if is_weighted else None
        large_shares: dict[int, list[_LargeShare]] = {}
        small_parts = []
        # Not strict, since `unite_keys` gives one empty array of numbers for no parts.
        for part, numbers in zip(parts, numbers_by_part, strict=False):
            row_counts[numbers] += part.row_counts
            if weight_squares is not None:
                weight_squares[..., numbers] += part._squares()
            for number, table in part.large.items():
                share = _LargeShare(table, part.settings)
                large_shares.setdefault(int(numbers[number]), []).append(share)
            small_parts.append((part.small, numbers))

        # These are all of the last part's numbers, or none if there are no `other_rows`.
        other_numbers = numbers_by_part[-1][: len(other_rows.sizes)]
        small = kernel.merge_small_tables(len(keys), small_parts, other_rows, other_numbers)
        new = BinaryGroups(self.settings, self.empty, keys, small, {}, row_counts, weight_squares)
        new._make_large_tables(large_shares)
        return new

    def regrouped(self, keys: Array, numbers: Ints) -> BinaryGroups:
        # The pins that a second pass gave to single groups do not fit the new ones.
        settings = self.settings.with_pins(replace(self.settings.all_pins, by_table={}))
        new = BinaryGroups(
            settings,
            self.empty,
            keys,
            small=self.small.regrouped(numbers, len(keys)),
            row_counts=_summed_by(numbers, self.row_counts, len(keys)),
        )
        if self.weight_squares is not None:
            new.weight_squares = _summed_by(numbers, self.weight_squares, len(keys))

        large_shares: dict[int, list[_LargeShare]] = {}
        for number, table in self.large.items():
            if self.keys.item(number) in self.settings.all_pins.by_table:
                table = CompactTable(building.pool([table.expanded()], settings.grid))
            large_shares.setdefault(int(numbers[number]), []).append(_LargeShare(table, settings))
        new._make_large_tables(large_shares)
        return new

    def _make_large_tables(self, large_shares: dict[int, list[_LargeShare]]) -> None:
        """Complete a merge: a group is large if it was so in some part, or has outgrown `small`."""
        small_sizes = self.small.sizes
        is_large = small_sizes > self._most_small_buckets
        is_large[list(large_shares)] = True

        for number in np.flatnonzero(is_large).tolist():
            shares = large_shares.get(number, [])
            is_alone = len(shares) == 1 and not small_sizes[number]
            if is_alone and shares[0].settings.same_grid(self.settings):
                self.large[number] = shares[0].table
                continue
            tables = [share.table.expanded() for share in shares]
            if small_sizes[number]:
                small_rows = int(self.row_counts[number]) - sum(table.rows for table in tables)
                tables.append(self.small.table(number, small_rows))
            self.large[number] = CompactTable(building.pool(tables, self._grid(number)))

        if small_sizes[is_large].any():
            self.small = self.small.emptied(is_large)

    # Saving

    def encode(self) -> Tree:
        large_tables = [self.table(number) for number in sorted(self.large)]
        return {
            "keys": encode_keys(self.keys),
            "sizes": self.small.sizes.astype(np.int64),
            "scores": self.small.scores,
            "counts": self.small.counts,
            "rows": self.row_counts,
            **saved_counts.encode_squares(self._squares()),
            "large": [saved_counts.encode_table(table) for table in large_tables],
        }

    def decode(self, tree: Tree) -> BinaryGroups:
        keys = decode_keys(tree["keys"])
        small = self._decode_small(tree, len(keys))
        row_counts = tree["rows"]
        new = BinaryGroups(self.settings, self.empty, keys, small, {}, row_counts)

        large_numbers = np.flatnonzero(small.sizes == 0).tolist()
        for number, saved in zip(large_numbers, tree["large"], strict=True):
            table = saved_counts.decode_table(saved, new._grid(number))
            fits = table.rows == row_counts[number] and table.counts.dtype == small.counts.dtype
            new.large[number] = CompactTable(table)
            if not (fits and self._is_large(new.large[number])):
                raise ValueError("a large group does not fit the rest")

        totals = new.totals()
        weight_squares = saved_counts.decode_squares(tree, totals)
        if small.counts.dtype.kind == "f":
            new.weight_squares = weight_squares
        elif (totals.sum(axis=0) != row_counts).any():
            raise ValueError("the counts do not add up to the number of rows")
        return new

    def _decode_small(self, tree: Tree, group_count: int) -> SmallTables:
        """Check and return the saved buckets of the small groups."""
        sizes = tree["sizes"]
        scores = tree["scores"]
        row_counts = tree["rows"]
        fits = (
            sizes.shape == row_counts.shape == (group_count,)
            and sizes.dtype == row_counts.dtype == np.int64
            and scores.dtype == np.float64
            and ((sizes >= 0) & (sizes <= self._most_small_buckets) & (sizes <= row_counts)).all()
            and row_counts.sum(dtype=float) <= MAX_ROWS + 1
            and scores.shape == (sizes.sum(),)
        )
        if not fits:
            raise ValueError("the groups' parts do not fit together")
        saved_counts.check_counts(tree["counts"], len(scores))

        bucket_groups = np.arange(group_count, dtype=np.int32).repeat(sizes)
        starts_group = np.diff(bucket_groups) > 0
        if np.isnan(scores).any() or not ((scores[:-1] < scores[1:]) | starts_group).all():
            raise ValueError("the buckets are out of order")
        return SmallTables.of_sizes(sizes, scores, tree["counts"])


def _summed_by(numbers: Ints, values: Array, count: int) -> Array:
    """Add up, along the last axis, the values that have each of `count` numbers."""
    sums = np.zeros((*values.shape[:-1], count), values.dtype)
    np.add.at(sums.T, numbers, values.T)
    return sums


def _separate(new: RowsOfGroups, is_busy: Bools) -> tuple[dict[int, Rows], RowsOfGroups]:
    """Return the rows of each busy group, by rising number, and those of all the others."""
    if not is_busy.any():
        return {}, new
    rows = kernel.sort_by_group(new)
    stops = new.sizes.cumsum()
    starts = stops - new.sizes
    busy = {}
    for number in np.flatnonzero(is_busy).tolist():
        busy[number] = rows.between(starts[number], stops[number])

    other_rows = rows.take(np.flatnonzero((~is_busy).repeat(new.sizes)))
    other_sizes = np.where(is_busy, 0, new.sizes)
    other_groups = np.arange(len(other_sizes), dtype=np.int32).repeat(other_sizes)
    return busy, RowsOfGroups([other_rows], other_groups, other_sizes)


def _squares_by_group(chunks: Sequence[Rows], row_groups: Array, group_count: int) -> Floats | None:
    """Return each group's sums of squared weights for each class, or None without weights."""
    weights = concatenate_weights(chunks)
    if weights is None:
        return None
    is_positive = np.concatenate([rows.truth for rows in chunks])
    # Each row's index in a flattened array of shape (2, groups).
    places = row_groups + group_count * is_positive
    plain = np.bincount(places, np.square(weights), 2 * group_count)
    scaled = np.bincount(places, squares.scaled(weights), 2 * group_count)
    return np.reshape([plain, scaled], (2, 2, -1))
