"""Builds tables: adds rows to one, pools several, and finds the buckets that rows fall in.

Rows reach a table in two ways. `add_rows` sorts them and merges them in, which works for any rows.
Once a table has most of the buckets that it needs, `index_of` is quicker: it counts the rows that
fall within a bucket, and leaves only the others to `add_rows`.
"""

from collections.abc import Iterable

import numpy as np

from streamauc._arrays import Array, Floats, Ints
from streamauc._sketch import adaptive_buckets, crowding, kernel, squares
from streamauc._sketch.cells import Grid
from streamauc._sketch.kernel.interface import Counters, Index
from streamauc._sketch.rows import Rows
from streamauc._sketch.table import ADAPTED, Table

#: An adaptive table that takes rows is thinned to this share of its budget, since more rows will
#: follow. With fewer buckets, more of those fall within one, and they are found sooner.
_FILL_WHILE_ADDING = 0.5
#: Rows with over this share of distinct scores leave little spare memory in their table.
_MOSTLY_DISTINCT = 0.95


def add_rows(table: Table, rows: Rows, grid: Grid, *, trim: bool = True) -> Table:
    """Return a new table that has these rows too.

    Pass `trim=False` for a table that will soon be replaced. That saves a copy, but the table may
    then hold spare memory.
    """
    if len(rows) == 0:
        return table
    weight_squares = None
    if table.weighted or rows.weights is not None:
        weight_squares = table.squares + squares.of_rows(rows)
    added = kernel.tabulate(rows)
    # The first rows need no merge. If many tie, though, a merge frees the spare memory.
    is_first = len(table) == 0 and not table.weighted
    if is_first and grid.fits(len(added)) and len(added) > _MOSTLY_DISTINCT * len(rows):
        added.weight_squares = weight_squares
        return added
    return _merge(table, added, grid, weight_squares, fill=_FILL_WHILE_ADDING, trim=trim)


def insert_rows(table: Table, rows: Rows) -> Table:
    """Add rows without weights to an adaptive table, and move none of its buckets.

    This neither looks for a crowd nor keeps to a budget, so the caller must see to both.
    """
    return adaptive_buckets.insert(table, kernel.tabulate(rows))


def pool(tables: Iterable[Table], grid: Grid) -> Table:
    """Make one new table of any number. Those of like size merge first, to keep the cost low."""
    waiting: list[Table] = []
    n_tables = 0
    for table in tables:
        waiting.append(table)
        n_tables += 1
        while len(waiting) > 1 and len(waiting[-2]) <= 2 * len(waiting[-1]):
            _merge_last_two(waiting, grid)
    # Pad with empty tables up to two. Even a lone table needs a merge, to be cut for this grid.
    for _ in range(n_tables, 2):
        waiting.append(Table())
    while len(waiting) > 1:
        _merge_last_two(waiting, grid)
    return waiting[0]


def _merge_last_two(tables: list[Table], grid: Grid) -> None:
    """Replace the last two tables of a list by their merge."""
    second = tables.pop()
    first = tables.pop()
    weight_squares = None
    if first.weighted or second.weighted:
        weight_squares = first.squares + second.squares
    tables.append(_merge(first, second, grid, weight_squares, fill=1.0, trim=True))


def _merge(
    first: Table,
    second: Table,
    grid: Grid,
    weight_squares: Floats | None,
    *,
    fill: float,
    trim: bool,
) -> Table:
    """Merge two tables in cells if the grid and the scores allow that, and otherwise adaptively."""
    if not grid.adaptive and ADAPTED not in (first.level, second.level):
        table = kernel.merge(first, second, grid, trim=trim)
        table.weight_squares = weight_squares
        if grid.adaptive is False or grid.max_buckets is None:
            return table
        if not crowding.is_crowded(table, second, grid.max_buckets):
            return table
        del table  # the next merge needs its memory
    table = adaptive_buckets.merge(first, second, grid, weight_squares, fill)
    table.weight_squares = weight_squares
    return table


def index_of(table: Table) -> Index:
    """Build the index of a table of 1 to `MAX_INDEXED` buckets."""
    return _FineBucketIndex(table) if table.overlaps else kernel.BucketIndex(table)


class _FineBucketIndex(kernel.BucketIndex):
    """The index of a table whose buckets overlap. Only its fine buckets take more rows."""

    def __init__(self, table: Table) -> None:
        self._whole_table = table
        self._fine_buckets = (~table.wide).nonzero()[0]
        super().__init__(table.take(self._fine_buckets))

    def locate(self, scores: Array) -> Ints:
        """Return each score's bucket in the whole table, or else the number of its buckets."""
        buckets = np.append(self._fine_buckets, len(self._whole_table))
        return buckets.take(super().locate(scores))

    def counts(self, counters: Counters) -> Array:
        """Return the whole table's counts, with those of `counters` added."""
        fine_counts = super().counts(counters)
        counts = self._whole_table.counts.astype(fine_counts.dtype)
        for label in (0, 1):
            counts[label, self._fine_buckets] = fine_counts[label]
        return counts


def gain_limits_per_row(table: Table, grid: Grid) -> Floats | None:
    """Return how much of each class this table's index may count into one spread bucket.

    Multiply it by the number of rows so far, the new ones included. A bucket that gains more may
    hold a crowd, so its new rows must go through `add_rows`. None means that there is no limit.
    """
    budget = grid.max_buckets
    if table.level == 0 or grid.adaptive is False or budget is None:
        return None
    share = adaptive_buckets.allowed_gain(budget)
    if table.level != ADAPTED:
        share = max(share, crowding.allowed_gain(table, budget))

    totals = table.counts.sum(axis=1)
    weight_squares = table.squares if table.weighted else None
    padded = adaptive_buckets.padded_totals(totals, weight_squares, budget)
    # A class without rows counts as `budget` rows of the mean weight.
    mean_weight = totals.sum() / table.rows
    padded = np.where(totals > 0, padded, mean_weight * budget)
    return padded * (share / table.rows)


def locate_rows(table: Table, rows: Rows, grid: Grid) -> Ints:
    """Return each row's bucket, or the number of buckets if it must go through `add_rows`."""
    buckets = index_of(table).locate(rows.scores)
    limits_per_row = gain_limits_per_row(table, grid)
    if limits_per_row is None:
        return buckets

    nowhere = len(table)
    gains = np.bincount(2 * buckets + rows.truth, rows.weights, minlength=2 * (nowhere + 1))
    limits = limits_per_row * (table.rows + len(rows))
    is_overfull = table.overfilled_by(gains.reshape(-1, 2)[:nowhere], limits)
    buckets[np.append(is_overfull, False).take(buckets)] = nowhere
    return buckets
