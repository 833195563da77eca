"""Tables for numbered stretches of time, and the sum of any range of them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamauc._arrays import Array, Floats
from streamauc._buckets import kernel
from streamauc._buckets.cells import Grid
from streamauc._buckets.rows import Queue, Rows
from streamauc._buckets.store import Store
from streamauc._buckets.table import Table

# Sums are kept for aligned blocks of 4, 16, 64... panes: a third more tables than the panes' own.
_FAN = 4
_MOST_WAITING = 4096


class Packed(NamedTuple):
    """A table in the least memory, since a window has thousands. It is never changed."""

    lo: Floats
    hi: Floats
    counts: Array
    rows: int
    level: int
    squares: Floats

    @classmethod
    def of(cls, store: Store) -> Packed:
        table = store.table()
        narrow = np.float64 if table.weighted else np.min_scalar_type(table.counts.max(initial=0))
        hi = table.hi if table.level else table.lo
        return cls(
            table.lo, hi, table.counts.astype(narrow), table.rows, table.level, store.squares()
        )

    def store(self, grid: Grid) -> Store:
        """It shares the scores, so add to it only with `plus` or `merged`."""
        counts = self.counts if self.counts.dtype.kind == "f" else self.counts.astype(np.int64)
        return Store(grid, Table(self.lo, self.hi, counts, self.rows, self.level), self.squares)


class Panes:
    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        #: The number of rows in each pane that has any.
        self.rows: dict[int, int] = {}
        self._tables: dict[int, Packed] = {}
        self._waiting: dict[int, Queue] = {}
        # By a block's width and first pane.
        self._sums: dict[tuple[int, int], Packed] = {}
        self._widest = 1

    def add(self, pane: int, rows: Rows) -> None:
        """Take rows, keeping no reference to their arrays."""
        self._changed(pane)
        self.rows[pane] = self.rows.get(pane, 0) + len(rows.scores)
        queue = self._waiting.setdefault(pane, Queue())
        queue.push(rows)
        if queue.size >= max(_MOST_WAITING, len(self._tables.get(pane, [()])[0]) // 2):
            self.store(pane)

    def put(self, pane: int, store: Store) -> None:
        self._changed(pane)
        self._tables[pane], self.rows[pane] = Packed.of(store), store.table().rows

    def store(self, pane: int) -> Store:
        store = self._tables[pane].store(self.grid) if pane in self._tables else Store(self.grid)
        if pane in self._waiting:
            for rows in self._waiting.pop(pane).drain():
                store = store.plus(rows)
            self._tables[pane] = Packed.of(store)
        return store

    def stores(self) -> Iterator[tuple[int, Store]]:
        return ((pane, self.store(pane)) for pane in sorted(self.rows))

    def drop(self, start: int, stop: int) -> int:
        """Forget the panes from `start`, which is the oldest, to `stop`. Count their rows."""
        count, panes = 0, range(start, stop)
        for pane in panes if len(panes) < len(self.rows) else list(self.rows):
            if pane in panes and pane in self.rows:
                self._changed(pane)
                count += self.rows.pop(pane)
                self._tables.pop(pane, None)
                self._waiting.pop(pane, None)
        return count

    def total(self, start: int, stop: int) -> Store:
        """A new store of the panes from `start` to `stop`: O(log panes) tables, amortised."""
        parts = []
        while start < stop:
            width = 1
            while start % (width * _FAN) == 0 and start + width * _FAN <= stop:
                width *= _FAN
            parts.append(self._block(width, start))
            start += width
        return self._joined(parts)

    def copy(self) -> Panes:
        twin = Panes(self.grid)
        for pane in list(self._waiting):
            self.store(pane)
        twin.rows, twin._tables = self.rows.copy(), self._tables.copy()
        twin._sums, twin._widest = self._sums.copy(), self._widest
        return twin

    def _block(self, width: int, start: int) -> Store | None:
        if width == 1:
            return self.store(start) if start in self.rows else None
        if (width, start) in self._sums:
            return self._sums[width, start].store(self.grid)
        # Empty blocks are not kept, as no pane's leaving would remove them.
        if self.rows.keys().isdisjoint(range(start, start + width)):
            return None
        step = width // _FAN
        store = self._joined([self._block(step, i) for i in range(start, start + width, step)])
        self._sums[width, start], self._widest = Packed.of(store), max(self._widest, width)
        return store

    def _joined(self, parts: list[Store | None]) -> Store:
        stores = [Store(self.grid), *filter(None, parts)]
        table = kernel.combine([store.table() for store in stores], self.grid)
        return Store(self.grid, table, np.sum([store.squares() for store in stores], axis=0))

    def _changed(self, pane: int) -> None:
        width = self._widest
        while width > 1:
            self._sums.pop((width, pane - pane % width), None)
            width //= _FAN
