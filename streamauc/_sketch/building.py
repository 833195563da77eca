"""Builds tables: adds rows to one, or pools several, in cells or adaptively."""

from collections.abc import Iterable

import numpy as np

from streamauc._arrays import Floats, Ints
from streamauc._sketch import adapting, crowding, kernel, squares
from streamauc._sketch.cells import Grid
from streamauc._sketch.kernel import merge, tabulate
from streamauc._sketch.kernel.interface import Index
from streamauc._sketch.rows import Rows
from streamauc._sketch.table import ADAPTED, Table


def _joined(
    first: Table, second: Table, grid: Grid, sums: Floats | None, fill: float, lasting: bool = True
) -> Table:
    """Merge in cells where the grid and the scores allow that, and otherwise adaptively."""
    if not grid.adaptive and ADAPTED not in (first.level, second.level):
        table = merge(first, second, grid, lasting=lasting)
        table.weight_squares = sums
        if grid.adaptive is False or grid.max_buckets is None:
            return table
        if not crowding.is_crowded(table, second, grid.max_buckets):
            return table
        del table
    table = adapting.merge(first, second, grid, sums, fill)
    table.weight_squares = sums
    return table


def add_rows(table: Table, rows: Rows, grid: Grid, *, lasting: bool = True) -> Table:
    """Return a table with these rows too. Unless it is `lasting`, it may hold spare memory."""
    if len(rows) == 0:
        return table
    weighted = table.weighted or rows.weights is not None
    sums = table.squares + squares.of_rows(rows) if weighted else None
    # More rows will follow. With fewer buckets, more of them fall inside one, and are found sooner.
    return _joined(table, tabulate(rows), grid, sums, fill=0.5, lasting=lasting)


def index_of(table: Table) -> Index:
    """For a table of 1 to `MAX_INDEXED` buckets."""
    return adapting.FineIndex(table) if table.overlaps else kernel.index_of(table)


def intake(table: Table, grid: Grid) -> Floats | None:
    """Give how much of each class a spread bucket may gain between folds, for each row so far.

    Any more may be a crowd, so its rows must be sorted and merged in. None means no limit.
    """
    budget = grid.max_buckets
    if table.level == 0 or grid.adaptive is False or budget is None:
        return None
    share = adapting.intake(budget)
    if table.level != ADAPTED:
        share = max(share, crowding.usual_share(table, budget))
    totals = table.counts.sum(axis=1)
    full = adapting.full_counts(totals, table.squares if table.weighted else None, budget)
    # A class that has yet to come starts as if with one row of the usual weight.
    full = np.where(totals > 0, full, totals.sum() / table.rows * budget)
    return full * (share / table.rows)


def located(table: Table, rows: Rows, grid: Grid) -> Ints:
    """Each row's bucket, or the number of buckets if it must be folded in."""
    homes = index_of(table).locate(rows.scores)
    if (each := intake(table, grid)) is not None:
        gains = np.bincount(2 * homes + rows.truth, rows.weights, 2 * len(table) + 2).reshape(-1, 2)
        full = (gains > each * (table.rows + len(rows))).any(axis=1) & np.append(
            table.spread, False
        )
        homes[full.take(homes)] = len(table)
    return homes


def pool(tables: Iterable[Table], grid: Grid) -> Table:
    """Make one new table of any number. Those of like size merge first, to keep the cost level."""

    def merge_last() -> None:
        a, b = waiting[-2:]
        sums = a.squares + b.squares if a.weighted or b.weighted else None
        waiting[-2:] = [_joined(a, b, grid, sums, fill=1.0)]

    waiting: list[Table] = []
    count = 0
    for table in tables:
        waiting.append(table)
        count += 1
        while len(waiting) > 1 and len(waiting[-2]) <= 2 * len(waiting[-1]):
            merge_last()
    waiting += [Table()] * (2 - count)  # a lone table too must be cut for this grid
    while len(waiting) > 1:
        merge_last()
    return waiting[0]
