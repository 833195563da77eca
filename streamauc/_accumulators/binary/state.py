"""The state of two classes: one table, filled at a steady cost per row and in bounded memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streamauc._accumulators.base.state import State
from streamauc._accumulators.binary.pending import PendingRows
from streamauc._format.container import Tree
from streamauc._format.saved_tables import decode_table, encode_table
from streamauc._inputs.settings import Settings
from streamauc._sketch import building, crowding, kernel
from streamauc._sketch.kernel.interface import MAX_INDEXED, PairSums, Running
from streamauc._sketch.rows import Rows, joined
from streamauc._sketch.table import ADAPTED, Table

# An index pays for this many rows or more, once most land in buckets that exist already.
_INDEX_ROWS = 1 << 15
# Rows wait until there are this many, and so do those that no bucket holds yet.
_FLUSH_ROWS = 1 << 17
# A running count pays for up to this many rows a step, and takes some steps to pay for itself.
_STEP_ROWS, _STEPS_BEFORE_RUNNING = 1 << 12, 8
# A running count's half-width may grow by this factor, and this much more, between two folds.
_DOUBT_GROWTH = 1.1
_DOUBT_STEP = 5e-6
_NO_ROWS = PendingRows()


class BinaryState(State):
    #: Once they have been asked for, or if a running count has given them.
    _sums: PairSums | None = None
    #: The short steps in a row that have each had them asked for, since a running count failed.
    _steps = 0
    #: The AUC's half-width past which the rows that wait beside a running count are folded in.
    _most_doubt = 0.0

    def __init__(
        self,
        settings: Settings,
        table: Table | None = None,
        pending: PendingRows = _NO_ROWS,
        packed: bool = False,
    ) -> None:
        self.settings, self._packed = settings, packed
        table = Table() if table is None else table
        self.rows = table.rows + pending.counted + pending.missed
        # An exact table can outgrow any fixed size; waiting for more rows keeps the cost level.
        self.due = max(_FLUSH_ROWS, 4 * len(table) - 2 * _FLUSH_ROWS)
        self.parts = _packed(table) if packed else table, pending
        #: A cache that changes in place, so whoever pops it owns it.
        self._running: dict[None, Running] = {}
        #: For queries to keep what a short step hardly changes. Such a step passes them on.
        self.notes: dict[str, Any] = {}

    @property
    def table(self) -> Table:
        table, pending = self.parts
        if self._packed and not table.weighted:
            return replace(table, counts=table.counts.astype(np.int64))
        if pending.index:
            counts, rows = pending.index.counts(pending.counters), table.rows + pending.counted
            sums = (
                None if pending.weight_squares is None else table.squares + pending.weight_squares
            )
            table = Table(table.lo, table.hi, counts, rows, table.level, sums)
            # The index goes first, as the fold is when most memory is needed.
            misses = (joined(pending.misses),) if pending.misses else ()
            self.parts = _, pending = table, PendingRows(misses=misses, missed=pending.missed)
        if pending.misses:
            folded = building.add_rows(
                table, joined(pending.misses), self.settings.grid, lasting=False
            )
            folded.weight_squares = table.weight_squares  # which has those of the misses already
            table = folded
            self.parts = table, _NO_ROWS
        return table

    def pair_sums(self) -> PairSums | None:
        """Give the table's sums, unless its buckets are adaptive and so may overlap."""
        if self.settings.grid.adaptive:
            return None
        if self._sums is None and self.table.level != ADAPTED:
            self._sums = kernel.pair_sums(self.table)
        # A running count's sums are those of cells, and the table may have turned since.
        return None if self._has_turned else self._sums

    @property
    def _has_turned(self) -> bool:
        """Whether the rows that have been folded in so far have made the buckets adaptive."""
        return self.parts[0].level == ADAPTED

    def plus(self, chunks: Sequence[Rows]) -> BinaryState:
        count = sum(map(len, chunks))
        if count <= _STEP_ROWS and self._sums and not self._packed:
            return self._stepped(joined(chunks))
        if indexed := self._indexed(chunks):
            table, pending = indexed
            return BinaryState(self.settings, table, pending.with_rows(chunks))
        table = building.add_rows(self.table, joined(chunks), self.settings.grid)
        return BinaryState(self.settings, table, packed=self._packed)

    def _indexed(self, chunks: Sequence[Rows]) -> tuple[Table, PendingRows] | None:
        """Give its rows as a table and a tally with an index, if that pays for such chunks."""
        table, pending = self.parts
        weighted = table.weighted or any(rows.weights is not None for rows in chunks)
        if pending.index and (pending.weight_squares is not None or not weighted):
            return table, pending
        del table, pending
        if self._packed or sum(map(len, chunks)) < _INDEX_ROWS or not _is_warm(self.table, chunks):
            return None
        table, sums = self.table, np.zeros((2, 2)) if weighted else None
        intake = building.intake(table, self.settings.grid)
        careful = table.level == ADAPTED
        return table, PendingRows(building.index_of(table), sums, intake, table.rows, careful)

    def _stepped(self, rows: Rows) -> BinaryState:
        """Take a few rows between two queries of the AUC, if it can with no pass over the table."""
        running, steps, grid = self._running.pop(None, None), self._steps + 1, self.settings.grid
        if rows.weights is None and steps >= _STEPS_BEFORE_RUNNING:
            if running is None and not self.table.weighted and 0 < len(self.table) <= MAX_INDEXED:
                running = None if self._has_turned else kernel.running(self.table, grid)
            sums = running.add(rows) if running and not self._has_turned else None
            if running and sums:
                table, old = self.parts
                pending = PendingRows(
                    misses=(*old.misses, rows), missed=old.missed + len(rows.scores)
                )
                new = BinaryState(self.settings, table, pending)
                new._sums, new._steps, new._running[None] = sums, steps, running
                new.notes = self.notes
                new._most_doubt = self._most_doubt
                if grid.adaptive is None:
                    new._look_for_crowd(crowding.doubt(sums))
                return new
            # A running count that has paid for itself is worth starting again at once.
            steps = _STEPS_BEFORE_RUNNING if steps >= 2 * _STEPS_BEFORE_RUNNING else 0
        new = BinaryState(self.settings, building.add_rows(self.table, rows, grid, lasting=False))
        new._steps = steps
        return new

    def _look_for_crowd(self, doubt: float) -> None:
        """Fold early if a running count's bounds have grown, since only a fold can turn a table."""
        if doubt > self._most_doubt:
            self.tables()
            self._most_doubt = min(doubt * _DOUBT_GROWTH + _DOUBT_STEP, crowding.MOST_DOUBT)

    def is_due(self, rows: int, nbytes: int) -> bool:
        return rows >= self.due

    def finished(self) -> BinaryState:
        if self.parts[1].is_full(self.due):
            self.tables()
        return self

    def compact(self) -> BinaryState:
        return BinaryState(self.settings, self.table, packed=True)

    def merged(self, parts: Sequence[BinaryState]) -> BinaryState:
        tables = (part.table for part in parts)
        return BinaryState(self.settings, building.pool(tables, self.settings.grid))

    def tables(self) -> list[Table]:
        return [self.table]

    def encode(self) -> Tree:
        return {"table": encode_table(self.table)}

    def decode(self, tree: Tree) -> BinaryState:
        return BinaryState(self.settings, decode_table(tree["table"], self.settings.grid))


def _is_warm(table: Table, chunks: Sequence[Rows]) -> bool:
    """Whether most of these rows are likely to lie within its buckets. Sorted ones do not."""
    if not 0 < len(table) <= min(table.rows // 2, MAX_INDEXED):
        return False
    some = chunks[-1].scores[-16:]
    return bool(((table.lo[:1] <= some) & (some <= table.hi[-1:])).any())


def _packed(table: Table) -> Table:
    """The table in the least memory, since a window has thousands."""
    narrow = np.float64 if table.weighted else np.min_scalar_type(table.counts.max(initial=0))
    lo = table.lo.copy()  # or it might keep a larger block alive
    hi = table.hi.copy() if table.level else lo
    return replace(table, lo=lo, hi=hi, counts=table.counts.astype(narrow))
