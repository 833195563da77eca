"""Keeps a table's AUC up to date as a few rows come at a time, with no pass over the table."""

from __future__ import annotations

from dataclasses import dataclass, replace

from streamauc._metrics import auc, overlap
from streamauc._metrics.bounds import BoundedValue
from streamauc._sketch import building, kernel
from streamauc._sketch.cells import Grid
from streamauc._sketch.kernel.interface import MAX_INDEXED, RunningPairSums
from streamauc._sketch.rows import Rows
from streamauc._sketch.table import ADAPTED, Table


@dataclass(frozen=True)
class RunningAuc:
    """The kernel's running sums for a table without weights. They change in place.

    A table of cells takes rows just as `building.add_rows` would add them. An adaptive one takes
    them as `building.insert_rows` would, until it must be thinned or a bucket has gained too much.
    """

    #: The sums of the table itself, or if its buckets overlap, of each of its `placements`.
    sums: tuple[RunningPairSums, ...]
    is_adaptive: bool

    @classmethod
    def start(cls, table: Table, grid: Grid) -> RunningAuc | None:
        """Start from this table, or return None if it cannot have running sums."""
        # The NumPy kernel has none, so it is spared the work of preparing them.
        if kernel.kernel() == "numpy":
            return None
        if table.weighted or not 0 < len(table) <= MAX_INDEXED:
            return None
        if table.level == ADAPTED:
            started = _start_adaptive(table, grid)
        else:
            started = [kernel.running_pair_sums(table, grid, None)]
        sums = tuple(running for running in started if running is not None)
        if not sums or len(sums) < len(started):
            return None
        return cls(sums, is_adaptive=table.level == ADAPTED)

    def add(self, rows: Rows) -> BoundedValue | None:
        """Add rows, and return the new AUC. After None or an exception, this is of no more use."""
        values = []
        for running in self.sums:
            pair_sums = running.add(rows)
            if pair_sums is None:
                return None
            values.append(auc.of_pairs(pair_sums))
        if len(values) == 1:
            return values[0]
        return overlap.of_placements(*values)


def _start_adaptive(table: Table, grid: Grid) -> list[RunningPairSums | None]:
    """Start the sums that an adaptive table needs. There are none if it has no room to grow."""
    room = (grid.max_buckets or 0) - len(table)
    limits_per_row = building.gain_limits_per_row(table, grid)
    if room <= 0 or limits_per_row is None:
        return []
    # Unlike an index, running sums cannot take back rows that went too far, so they stop sooner.
    limits = limits_per_row * table.rows / 2
    started = []
    for placed in overlap.placements(table) if table.overlaps else [table]:
        # At level 0, a row that lies in no bucket gets one of its own, and no buckets are joined.
        without_cells = replace(placed, level=0)
        with_room = replace(grid, max_buckets=len(placed) + room)
        started.append(kernel.running_pair_sums(without_cells, with_room, limits))
    return started
