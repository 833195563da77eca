"""The state of two classes: one table, filled at a steady cost per row and in bounded memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamauc import _kernel
from streamauc._arrays import Floats
from streamauc._buckets import squares
from streamauc._buckets.rows import Rows, joined
from streamauc._buckets.table import Table
from streamauc._format.container import Tree
from streamauc._format.saved_tables import decode_table, encode_table
from streamauc._inputs.settings import Settings
from streamauc._kernel.interface import MAX_COUNTED, MAX_INDEXED, Counters, Index, PairSums, Running
from streamauc._states.state import State

# An index pays for this many rows or more, once most land in buckets that exist already.
_INDEX_ROWS = 1 << 15
# Rows wait until there are this many, and so do those that no bucket holds yet.
_FOLD_ROWS = 1 << 17
_MOST_PIECES = 256
# A running count pays for up to this many rows a step, and takes some steps to pay for itself.
_STEP_ROWS, _STEPS_BEFORE_RUNNING = 1 << 12, 8


class _Lookups(NamedTuple):
    """Rows that an index has counted, and that are not yet in its table."""

    finder: Index
    counters: Counters
    rows: int
    #: Of all the state's rows, wherever they are; None while none has a weight.
    weight_squares: Floats | None


class BinaryState(State):
    #: Once they have been asked for, or if a running count has given them.
    _sums: PairSums | None = None
    #: The short steps in a row that have each had them asked for, since a running count failed.
    _steps = 0

    def __init__(
        self, settings: Settings, table: Table | None = None, packed: bool = False
    ) -> None:
        self.settings, self._packed = settings, packed
        table = Table() if table is None else table
        self.rows = table.rows
        # An exact table can outgrow any fixed size; waiting for more rows keeps the cost level.
        self._due = max(_FOLD_ROWS, len(table) * (4 if len(table) > _FOLD_ROWS // 2 else 1))
        #: The table, the rows that the index counted, and the others.
        self._parts: tuple[Table, _Lookups | None, tuple[Rows, ...]]
        self._parts = _packed(table) if packed else table, None, ()
        #: A cache that changes in place, so whoever pops it owns it.
        self._running: dict[None, Running] = {}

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
            folded = _kernel.fold(table, joined(misses), self.settings.grid)
            table = replace(folded, weight_squares=table.weight_squares)
            self._parts = table, None, ()
        return table

    def pair_sums(self) -> PairSums:
        sums = self._sums = self._sums or _kernel.pair_sums(self.table)
        return sums

    def plus(self, pieces: Sequence[Rows]) -> BinaryState:
        count = sum(map(len, pieces))
        if count <= _STEP_ROWS and self._sums and not self._packed:
            return self._stepped(joined(pieces))
        table, lookups, misses = self._parts
        weighted = table.weighted or any(rows.weights is not None for rows in pieces)
        if lookups is None or (weighted and lookups.weight_squares is None):
            table, misses = self.table, ()
            if self._packed or count < _INDEX_ROWS or not _is_warm(table, pieces):
                table = _kernel.fold(table, joined(pieces), self.settings.grid)
                return BinaryState(self.settings, table, self._packed)
            lookups = _Lookups(_kernel.index_of(table), {}, 0, table.squares if weighted else None)
        counters = {key: counter.copy() for key, counter in lookups.counters.items()}
        missed = [lookups.finder.count(rows, counters) for rows in pieces]
        counted = lookups.rows + count - sum(map(len, missed))
        if (sums := lookups.weight_squares) is not None:
            sums = sum(map(squares.of_rows, pieces), sums)
        lookups = _Lookups(lookups.finder, counters, counted, sums)
        new = BinaryState(self.settings, table)
        new.rows, new._parts = self.rows + count, (table, lookups, (*misses, *filter(len, missed)))
        return new

    def _stepped(self, rows: Rows) -> BinaryState:
        """Take a few rows between two queries of the AUC, if it can with no pass over the table."""
        running, steps, grid = self._running.pop(None, None), self._steps + 1, self.settings.grid
        if rows.weights is None and steps >= _STEPS_BEFORE_RUNNING:
            if running is None and not self.table.weighted and 0 < len(self.table) <= MAX_INDEXED:
                running = _kernel.running(self.table, grid)
            if running and (sums := running.add(rows)):
                table, _, misses = self._parts
                new = BinaryState(self.settings, table)
                new.rows, new._parts = self.rows + len(rows), (table, None, (*misses, rows))
                new._sums, new._steps, new._running[None] = sums, steps, running
                return new
            steps = 0
        new = BinaryState(self.settings, _kernel.fold(self.table, rows, grid))
        new._steps = steps
        return new

    def is_due(self, rows: int, nbytes: int) -> bool:
        return rows >= self._due

    def _is_worn(self) -> bool:
        """Whether many rows lie outside the table and the index, or its counters are filling up."""
        table, lookups, misses = self._parts
        counted = lookups.rows if lookups else 0
        missed = self.rows - table.rows - counted
        return counted >= MAX_COUNTED or missed >= self._due or len(misses) >= _MOST_PIECES

    def finished(self) -> BinaryState:
        if self._is_worn():
            self.tables()
        return self

    def blank(self) -> BinaryState:
        """A state with no rows that knows where to expect them. It is only for merging back."""
        table = self.table if len(self.table) <= MAX_INDEXED else Table()
        counts = np.zeros_like(table.counts)
        return BinaryState(self.settings, Table(table.lo, table.hi, counts, 0, table.level))

    def compact(self) -> BinaryState:
        return BinaryState(self.settings, self.table, packed=True)

    def merged(self, parts: Sequence[BinaryState]) -> BinaryState:
        tables = (part.table for part in parts)
        return BinaryState(self.settings, _kernel.pool(tables, self.settings.grid))

    def tables(self) -> list[Table]:
        return [self.table]

    def encode(self) -> Tree:
        return {"table": encode_table(self.table)}

    def decode(self, tree: Tree) -> BinaryState:
        return BinaryState(self.settings, decode_table(tree["table"], self.settings.grid))


def _is_warm(table: Table, pieces: Sequence[Rows]) -> bool:
    """Whether most of these rows are likely to lie within its buckets. Sorted ones do not."""
    if not 0 < len(table) <= min(table.rows // 2, MAX_INDEXED):
        return False
    some = pieces[-1].scores[-16:]
    return bool(((table.lo[:1] <= some) & (some <= table.hi[-1:])).any())


def _packed(table: Table) -> Table:
    """The table in the least memory, since a window has thousands."""
    narrow = np.float64 if table.weighted else np.min_scalar_type(table.counts.max(initial=0))
    counts = table.counts.astype(narrow, copy=False)
    return replace(table, hi=table.hi if table.level else table.lo, counts=counts)
