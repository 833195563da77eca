"""The state of the binary kind: one table, filled at a steady cost per row and in bounded memory.

`BinaryState.plus` takes rows in one of three ways, which all come to the same table of cells:

- The plain way sorts the rows and merges them into the table.
- Many rows that mostly fall inside existing buckets are counted through an index. See `pending`.
- A few rows between two queries of the AUC are a *short step*. They update *running sums* of the
  (positive, negative) pairs, which give the AUC with no pass over the table. See `running`.

The last two leave rows *pending* beside the table. Reading `BinaryState.table` adds them to it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streamauc._accumulators.base.state import State
from streamauc._accumulators.binary.pending import PendingRows
from streamauc._accumulators.binary.running import RunningAuc
from streamauc._format.container import Tree
from streamauc._format.saved_counts import decode_table, encode_table
from streamauc._inputs.settings import Settings
from streamauc._metrics.bounds import BoundedValue
from streamauc._metrics.delong import Interval
from streamauc._metrics.rate_interval import INDEPENDENT, Dependence
from streamauc._metrics.registry import AUC
from streamauc._sketch import building, crowding
from streamauc._sketch.compact_table import compacted, expanded
from streamauc._sketch.kernel.interface import MAX_INDEXED, Index
from streamauc._sketch.rows import Rows, concatenate_rows
from streamauc._sketch.table import ADAPTED, Table

# Rows are buffered until there are this many, and so are the rows that the index misses.
_FLUSH_ROWS = 1 << 17
# An index is worth building for this many rows or more, if most land in existing buckets.
_INDEX_ROWS = 1 << 15
# This many of the newest rows are tried, to see whether any lies within the table's range.
_TRIED_ROWS = 16
# A short step has at most this many rows.
_STEP_ROWS = 1 << 12
# Running sums are costly to start, so they start only after this many short steps.
_STEPS_BEFORE_RUNNING = 8
# With running sums, the half-width of the AUC's bounds may grow by this factor, plus this amount,
# before the pending rows are added to the table. See `_look_for_crowd`.
_HALF_WIDTH_GROWTH = 1.1
_HALF_WIDTH_STEP = 5e-6

_NOTHING_PENDING = PendingRows()


class BinaryState(State):
    """One table and its pending rows. Methods without a docstring keep `State`'s contract."""

    #: The AUC, once it has been asked for or running sums have given it.
    _auc: BoundedValue | None = None
    #: How many short steps in a row have each been followed by a query of the AUC.
    _short_steps = 0
    #: Running sums change in place, so only one later state can use them. See `_take_running`.
    _running: RunningAuc | None = None
    #: The AUC's half-width past which the rows beside running sums are added to the table.
    _half_width_limit = 0.0
    #: The crowd that `queries._crowd` last found, which it caches here. A short step hardly changes
    #: the crowd, so the next state inherits it.
    last_crowd: Any = None
    #: What the intervals of rates must allow for, beyond what the table shows.
    dependence = INDEPENDENT

    def __init__(
        self,
        settings: Settings,
        table: Table | None = None,
        pending: PendingRows = _NOTHING_PENDING,
        is_compact: bool = False,
    ) -> None:
        if table is None:
            table = Table()
        self.settings = settings
        self.rows = table.rows + pending.counted_rows + pending.missed_rows
        # A flush passes over every bucket. So a table far beyond the default budget waits for
        # nearly 4 rows a bucket, which keeps the cost per row constant.
        self.flush_rows = max(_FLUSH_ROWS, 4 * len(table) - 2 * _FLUSH_ROWS)
        self._is_compact = is_compact
        #: These are one tuple, so that one assignment moves rows from the second to the first.
        self.table_and_pending = (compacted(table) if is_compact else table), pending

    # Taking rows

    def plus(self, chunks: Sequence[Rows]) -> BinaryState:
        count = sum(len(rows) for rows in chunks)
        if count <= _STEP_ROWS and self._auc and not self._is_compact:
            return self._plus_short_step(concatenate_rows(chunks))
        indexed = self._indexed_for(chunks)
        if indexed is not None:
            table, pending = indexed
            return BinaryState(self.settings, table, pending.plus(chunks))
        table = building.add_rows(self.table, concatenate_rows(chunks), self.settings.grid)
        return BinaryState(self.settings, table, is_compact=self._is_compact)

    def _indexed_for(self, chunks: Sequence[Rows]) -> tuple[Table, PendingRows] | None:
        """Return the table and pending rows with an index, or None if an index would not pay."""
        table, pending = self.table_and_pending
        is_weighted = table.weighted or any(rows.weights is not None for rows in chunks)
        if pending.index and (pending.weight_squares is not None or not is_weighted):
            return table, pending
        # These must be freed before `self.table` builds what replaces them.
        del table, pending

        if self._is_compact or sum(len(rows) for rows in chunks) < _INDEX_ROWS:
            return None
        table = self.table
        if not _would_mostly_hit(table, chunks):
            return None
        gain_limit = building.gain_limits_per_row(table, self.settings.grid)
        return table, PendingRows(
            index=building.index_of(table),
            weight_squares=np.zeros((2, 2)) if is_weighted else None,
            gain_limit=gain_limit,
            table_rows=table.rows,
        )

    def _plus_short_step(self, rows: Rows) -> BinaryState:
        """Take a few rows between two queries of the AUC, by running sums if those can be used."""
        running = self._take_running()
        steps = self._short_steps + 1
        if rows.weights is not None or steps < _STEPS_BEFORE_RUNNING:
            return self._plus_plain_step(rows, steps)

        if running is None:
            running = RunningAuc.start(self.table, self.settings.grid)
        if running is not None:
            auc = running.add(rows)
            if auc is not None:
                return self._with_running(rows, running, auc)

        # Running sums that had paid for themselves are worth starting again at the next step.
        had_paid = steps >= 2 * _STEPS_BEFORE_RUNNING
        return self._plus_plain_step(rows, _STEPS_BEFORE_RUNNING if had_paid else 0)

    def _plus_plain_step(self, rows: Rows, short_steps: int) -> BinaryState:
        """Merge a short step's rows into the table."""
        old_table, pending = self.table_and_pending
        if pending.keeps_buckets:
            # These rows may be the start of a crowd, which only `add_rows` would give new buckets.
            rows = concatenate_rows([*pending.missed_chunks, rows])
        else:
            old_table = self.table
        table = building.add_rows(old_table, rows, self.settings.grid, trim=False)
        new = BinaryState(self.settings, table)
        new._short_steps = short_steps
        return new

    def _take_running(self) -> RunningAuc | None:
        """Take the running sums away from this state.

        Copies of an accumulator share a state but not a lock. `pop` is atomic, so that only one of
        them can get the sums.
        """
        running: RunningAuc | None = vars(self).pop("_running", None)
        return running

    def _with_running(self, rows: Rows, running: RunningAuc, auc: BoundedValue) -> BinaryState:
        """Return the next state, whose running sums have just taken these rows."""
        table, pending = self.table_and_pending
        pending = PendingRows(
            missed_chunks=(*pending.missed_chunks, rows),
            missed_rows=pending.missed_rows + len(rows.scores),
            keeps_buckets=running.is_adaptive,
        )
        new = BinaryState(self.settings, table, pending)
        new._auc = auc
        new._short_steps = self._short_steps + 1
        new._running = running
        new._half_width_limit = self._half_width_limit
        new.last_crowd = self.last_crowd
        if self.settings.grid.adaptive is None and not running.is_adaptive:
            new._look_for_crowd(auc.half_width)
        return new

    def _look_for_crowd(self, half_width: float) -> None:
        """Update the table early if the bounds have grown, since only that can turn it adaptive."""
        if half_width > self._half_width_limit:
            self._add_pending()
            next_limit = half_width * _HALF_WIDTH_GROWTH + _HALF_WIDTH_STEP
            self._half_width_limit = min(next_limit, crowding.MAX_HALF_WIDTH)

    def is_due(self, rows: int, nbytes: int) -> bool:
        # Each flush through an index copies and checks its counters, so a long stream waits longer.
        is_long = self.rows >= 4 * _FLUSH_ROWS
        return rows >= max(self.flush_rows, 2 * _FLUSH_ROWS if is_long else 0)

    def finished(self) -> BinaryState:
        if self.pending.is_full(self.flush_rows):
            self._add_pending()
        return self

    # Giving the table to queries

    @property
    def pending(self) -> PendingRows:
        """The rows that have not been added to the table yet."""
        return self.table_and_pending[1]

    @property
    def table(self) -> Table:
        """The table with all rows in it."""
        table = self._add_pending()
        return expanded(table) if self._is_compact else table

    def _add_pending(self) -> Table:
        """Add the pending rows to the table, and return it."""
        table, pending = self.table_and_pending
        if pending.index:
            # The counters go first, so that the index is freed before the misses are merged in.
            table = _with_counted_rows(table, pending, pending.index)
            pending = PendingRows(
                missed_chunks=(concatenate_rows(pending.missed_chunks),)
                if pending.missed_chunks
                else (),
                missed_rows=pending.missed_rows,
            )
            self.table_and_pending = table, pending
        if pending.missed_chunks:
            table = self._with_missed_rows(table, pending)
            self.table_and_pending = table, _NOTHING_PENDING
        return table

    def _with_missed_rows(self, table: Table, pending: PendingRows) -> Table:
        """Return the table with the pending rows that no index has counted.

        If that moves adaptive buckets, it also drops the AUC and the running sums of the old ones.
        """
        missed = concatenate_rows(pending.missed_chunks)
        grid = self.settings.grid
        if pending.keeps_buckets:
            new = building.insert_rows(table, missed)
            if grid.fits(len(new)):
                return new
        new = building.add_rows(table, missed, grid, trim=False)
        # `add_rows` has counted the missed rows' squared weights a second time.
        new.weight_squares = table.weight_squares
        if new.level == ADAPTED:
            self._auc = None
            self._take_running()
        return new

    def auc(self) -> BoundedValue:
        """Return the AUC. Asking for it makes a few rows that come next a short step."""
        auc = self._auc or AUC.formula(self.table).without_widths()
        self._auc = auc
        return auc

    # The rest of the contract

    def compact(self) -> BinaryState:
        return BinaryState(self.settings, self.table, is_compact=True)

    def merged(self, parts: Sequence[BinaryState]) -> BinaryState:
        tables = (part.table for part in parts)
        return BinaryState(self.settings, building.pool(tables, self.settings.grid))

    def tables(self) -> list[Table]:
        return [self.table]

    def encode(self) -> Tree:
        return {"table": encode_table(self.table)}

    def decode(self, tree: Tree) -> BinaryState:
        return BinaryState(self.settings, decode_table(tree["table"], self.settings.grid))


class ComparedModel(BinaryState):
    """One model out of a comparison. Its intervals come from there, and not the table alone."""

    def __init__(
        self,
        settings: Settings,
        table: Table,
        interval: Callable[[float], Interval],
        dependence: Dependence,
        clustered: bool,
    ) -> None:
        super().__init__(settings, table)
        #: Gives the comparison's interval for this model's AUC, at some level.
        self.interval = interval
        self.dependence = dependence
        self.clustered = clustered


def _would_mostly_hit(table: Table, chunks: Sequence[Rows]) -> bool:
    """Guess whether most of these rows lie inside the table's buckets.

    They will not if the table has under 2 rows a bucket, or if they come sorted and lie beyond it.
    """
    if not 0 < len(table) <= min(table.rows // 2, MAX_INDEXED):
        return False
    newest = chunks[-1].scores[-_TRIED_ROWS:]
    return bool(((table.lo[:1] <= newest) & (newest <= table.hi[-1:])).any())


def _with_counted_rows(table: Table, pending: PendingRows, index: Index) -> Table:
    """Return the table with the rows that the index has counted."""
    weight_squares = None
    if pending.weight_squares is not None:
        weight_squares = table.squares + pending.weight_squares
    return replace(
        table,
        counts=index.counts(pending.counters),
        rows=table.rows + pending.counted_rows,
        weight_squares=weight_squares,
    )
