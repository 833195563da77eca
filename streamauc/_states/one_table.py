"""The state of two classes: one table, filled at a steady cost per row and in bounded memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamauc._arrays import Floats
from streamauc._buckets import index, kernel, squares
from streamauc._buckets.rows import Rows, joined
from streamauc._buckets.table import Table
from streamauc._format.container import Tree
from streamauc._format.saved_tables import decode_table, encode_table
from streamauc._inputs.settings import Settings
from streamauc._states.state import State

# An index pays for this many rows or more, once most land in buckets that exist already.
_INDEX_ROWS = 1 << 15
# Rows wait until there are this many, and so do those that no bucket holds yet.
_FOLD_ROWS = 1 << 17


class _Lookups(NamedTuple):
    """Rows that an index has counted, and that are not yet in its table."""

    finder: index.Index
    counters: index.Counters
    rows: int
    #: Of all the state's rows, wherever they are.
    weight_squares: Floats


class BinaryState(State):
    def __init__(
        self, settings: Settings, table: Table | None = None, packed: bool = False
    ) -> None:
        self.settings, self._packed = settings, packed
        table = Table() if table is None else table
        self.rows = table.rows
        # An exact table can outgrow any fixed size; waiting for as many rows keeps the cost level.
        self._due = max(_FOLD_ROWS, len(table))
        #: The table, the rows that the index counted, and the others.
        self._parts: tuple[Table, _Lookups | None, tuple[Rows, ...]]
        self._parts = _packed(table) if packed else table, None, ()

    @property
    def table(self) -> Table:
        table, lookups, misses = self._parts
        if self._packed and not table.weighted:
            return replace(table, counts=table.counts.astype(np.int64))
        if lookups:
            counts = lookups.finder.counts(lookups.counters)
            rows, sums = table.rows + lookups.rows, lookups.weight_squares
            table = Table(table.lo, table.hi, counts, rows, table.level, sums)
            # The index goes first, as the fold is when most memory is needed.
            self._parts = _, lookups, misses = table, None, (joined(misses),) if misses else ()
        if misses:
            folded = kernel.fold(table, misses[0], self.settings.grid)
            table = replace(folded, weight_squares=table.weight_squares)
            self._parts = table, None, ()
        return table

    def plus(self, pieces: Sequence[Rows]) -> BinaryState:
        (table, lookups, misses), count = self._parts, sum(map(len, pieces))
        if lookups is None:
            table, misses = self.table, ()
            warm = 0 < len(table) <= min(table.rows // 2, index.MAX_BUCKETS)
            if self._packed or not warm or count < _INDEX_ROWS:
                table = kernel.fold(table, joined(pieces), self.settings.grid)
                return BinaryState(self.settings, table, self._packed)
            lookups = _Lookups(index.Index(table), {}, 0, table.squares)
        counters = {dtype: counter.copy() for dtype, counter in lookups.counters.items()}
        missed = [lookups.finder.count(rows, counters) for rows in pieces]
        counted = lookups.rows + count - sum(map(len, missed))
        sums = sum(map(squares.of_rows, pieces), lookups.weight_squares)
        lookups = _Lookups(lookups.finder, counters, counted, sums)
        new = BinaryState(self.settings, table)
        new.rows, new._parts = self.rows + count, (table, lookups, (*misses, *filter(len, missed)))
        return new

    def is_due(self, rows: int, nbytes: int) -> bool:
        return rows >= self._due

    def _is_worn(self) -> bool:
        """Whether the index has missed many rows, or its counters are filling up."""
        table, lookups, _ = self._parts
        counted = lookups.rows if lookups else 0
        return counted >= index.MAX_ROWS or self.rows - table.rows - counted >= self._due

    def finished(self) -> BinaryState:
        if self._is_worn():
            self.tables()
        return self

    def compact(self) -> BinaryState:
        return BinaryState(self.settings, self.table, packed=True)

    def merged(self, parts: Sequence[BinaryState]) -> BinaryState:
        tables = (part.table for part in parts)
        return BinaryState(self.settings, kernel.pool(tables, self.settings.grid))

    def tables(self) -> list[Table]:
        return [self.table]

    def encode(self) -> Tree:
        return {"table": encode_table(self.table)}

    def decode(self, tree: Tree) -> BinaryState:
        return BinaryState(self.settings, decode_table(tree["table"], self.settings.grid))


def _packed(table: Table) -> Table:
    """The table in the least memory, since a window has thousands."""
    narrow = np.float64 if table.weighted else np.min_scalar_type(table.counts.max(initial=0))
    counts = table.counts.astype(narrow, copy=False)
    return replace(table, hi=table.hi if table.level else table.lo, counts=counts)
