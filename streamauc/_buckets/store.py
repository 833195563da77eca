"""A table together with the rows that are waiting to go into it."""

from __future__ import annotations

import numpy as np

from streamauc._arrays import Floats
from streamauc._buckets import index, kernel
from streamauc._buckets.cells import Grid
from streamauc._buckets.rows import Queue, Rows
from streamauc._buckets.table import Table

#: Leaves room in int64 for any sum of two counts.
MAX_ROWS = (1 << 62) - 1

# Rows are looked up in blocks large enough to hide NumPy's cost per call.
_BLOCK_ROWS = 1 << 15
# Rows that no bucket holds yet are sorted in once there are this many.
_FOLD_ROWS = 1 << 17


class Store:
    """Takes rows in batches of any size, at a steady cost per row and in bounded memory."""

    def __init__(
        self, grid: Grid, table: Table | None = None, squares: Floats | None = None
    ) -> None:
        self.grid = grid
        self._table = Table() if table is None else table
        self._squares = np.zeros(2) if squares is None else squares
        self._index: index.Index | None = None
        self._staged, self._unplaced = Queue(), Queue()

    def add(self, rows: Rows) -> None:
        """Take rows, keeping no reference to their arrays."""
        if len(rows.scores) >= _BLOCK_ROWS:
            self._place(rows)
        else:
            self._staged.push(rows)
            if self._staged.size >= 2 * _BLOCK_ROWS:
                self._unstage()

    def table(self) -> Table:
        """Fold in every waiting row. The table returned may change at the next `add`."""
        if self._staged.size or self._unplaced.size or self._index:
            self._unstage()
            self._fold()
        return self._table

    def squares(self) -> Floats:
        """Each class's sum of squared weights, negatives first."""
        table = self.table()
        # Past 2^53 rows a running float total would depend on the order of the merges.
        total: Floats = self._squares if table.weighted else table.counts.sum(axis=1)
        return total.astype(np.float64)

    def copy(self) -> Store:
        return Store(self.grid, self.table().copy(), self.squares())

    def merged(self, other: Store) -> Store:
        """Return a new store with the rows of both, which must have the same pins."""
        check_total(self.table().rows + other.table().rows)
        grid = Grid(smaller_budget(self.grid.max_buckets, other.grid.max_buckets), self.grid.pins)
        table = kernel.combine([self.table(), other.table()], grid)
        return Store(grid, table, self.squares() + other.squares())

    def plus(self, rows: Rows) -> Store:
        """Return a new store with these rows folded in at once.

        This is for one of many tables, which cannot each afford buffers and an index.
        """
        table = self.table()
        if len(rows.scores) == 0:
            return self
        table = kernel.fold(table.copy() if kernel.few(rows, table) else table, rows, self.grid)
        squares = self.squares() + _squares(rows)
        return Store(self.grid, table, squares)

    def _unstage(self) -> None:
        for rows in self._staged.drain():
            self._place(rows)

    def _place(self, rows: Rows) -> None:
        self._squares += _squares(rows)
        table = self._table
        # An index pays once most rows land in buckets that exist already.
        warm = 0 < len(table) <= min(table.rows // 2, index.MAX_BUCKETS)
        if warm and len(rows.scores) >= _BLOCK_ROWS:
            self._index = self._index or index.Index(table)
            rows = self._index.count(rows)
        self._unplaced.push(rows)
        worn = self._index is not None and self._index.rows >= index.MAX_ROWS
        # An exact table can outgrow any fixed size; waiting for as many rows keeps the cost level.
        if worn or self._unplaced.size >= max(_FOLD_ROWS, len(table)):
            self._fold()

    def _fold(self) -> None:
        if self._index:
            self._index.close()
            self._index = None
        for rows in self._unplaced.drain():
            self._table = kernel.fold(self._table, rows, self.grid)


def check_total(rows: int) -> None:
    if rows > MAX_ROWS:
        raise ValueError(
            "cannot merge: the result would have 2^62 rows or more; "
            "check that the same rows are not being merged in again and again"
        )


def smaller_budget(first: int | None, second: int | None) -> int | None:
    return min((budget for budget in (first, second) if budget is not None), default=None)


def _squares(rows: Rows) -> tuple[float, float]:
    if rows.weights is None:
        positives = int(np.count_nonzero(rows.positive))
        return len(rows.scores) - positives, positives
    squares = np.square(rows.weights)
    of_positives = squares * rows.positive
    return (squares - of_positives).sum(), of_positives.sum()
