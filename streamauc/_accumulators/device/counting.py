"""Counts rows into a table's buckets on their device, so that only the counts are copied.

As in the host's index, a row between a bucket's ends moves no edge. So this needs no cell mapping,
and an ordinary table comes out as on the host. The few other rows are handed to the host's kernel.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch

from streamauc._accumulators.base.buffer import BufferedState
from streamauc._accumulators.binary.state import BinaryState
from streamauc._accumulators.classes.state import MulticlassState
from streamauc._accumulators.device import checking
from streamauc._accumulators.device.checking import DeviceRows
from streamauc._arrays import Floats
from streamauc._inputs.batch import Batch
from streamauc._inputs.labels import BinaryLabels
from streamauc._inputs.scales import scale_in
from streamauc._sketch import building, squares
from streamauc._sketch.cells import Grid
from streamauc._sketch.table import Table

# So many rows go to the host to give an empty table its first buckets.
_FIRST_ROWS = 1 << 17
_MOST_ROWS = 1 << 22


def binary_plus(
    state: BinaryState, labels: BinaryLabels, batches: Sequence[Batch]
) -> tuple[BinaryState, BinaryLabels] | None:
    """Count all of these like batches, or return None to leave them to the host."""
    rows = checking.joined(batches, 1)
    if rows is None or (read := checking.binary(rows, labels)) is None:
        return None
    return BinaryState(state.settings, _plus(state.table, read[0], state.settings.grid)), read[1]


def multiclass_plus(
    buffered: BufferedState[MulticlassState], batches: Sequence[Batch]
) -> MulticlassState | None:
    """The same for several classes."""
    settings = buffered.settings
    classes, budget = settings["classes"], settings["max_buckets"]
    # A device's softmax rounds differently; and few rows are smaller than their tables.
    staged = sum(batch.scores.size for batch in batches) // len(classes)
    if settings["softmax"] or settings["one_vs_one"] or budget is None or staged < budget:
        return None
    rows = checking.joined(batches, len(classes))
    if rows is None or (truth := checking.class_numbers(rows, classes)) is None:
        return None
    if len(truth) == 0:
        return None
    state = buffered.state()
    if settings["softmax"] is None and not checking.on_scale(rows, scale_in(state.columns())):
        return None
    tables = [
        _plus(table, DeviceRows(rows.scores[:, i], truth == i, rows.weights), settings.grid_of(i))
        for i, table in enumerate(state.tables())
    ]
    notes = truth, rows.scores.argmax(dim=1), checking.ranks_of(truth, rows.scores)
    true, best, ranks = (note.numpy(force=True) for note in notes)
    weights = None if rows.weights is None else rows.weights.numpy(force=True)
    return state.holding(tables, state.rows + len(true)).noting(true, best, ranks, weights)


def _plus(table: Table, rows: DeviceRows, grid: Grid) -> Table:
    start = 0
    while start < len(rows.scores):
        # The share of rows that find no bucket falls as the table learns, so the steps grow.
        step = min(max(2 * table.rows, _FIRST_ROWS), _MOST_ROWS)
        part, start = rows.take(slice(start, start + step)), start + step
        # Only the host keeps the squares of tiny weights.
        tiny = part.weights is not None and part.weights.min().square() < squares.LEAST
        if not tiny and 0 < len(table) <= min(table.rows // 2, len(part.scores)):
            table, part = _counted(table, part, building.intake(table, grid))
        table = building.add_rows(table, part.on_host(), grid)
    return table


def _counted(table: Table, rows: DeviceRows, intake: Floats | None) -> tuple[Table, DeviceRows]:
    """Count the rows that lie within a bucket, and return the others."""
    scores, places = rows.scores.contiguous(), (~table.wide).nonzero()[0]
    fine = table.take(places)
    ends = fine.float32_ends() if scores.dtype == torch.float32 else (fine.lo, fine.hi)
    lo, hi = (torch.tensor(side, device=scores.device) for side in ends)
    buckets = (torch.searchsorted(lo, scores, right=True) - 1).clamp_(min=0)
    inside = (lo[buckets] <= scores) & (scores <= hi[buckets])
    if scores.device.type in checking.FLUSHING:  # a bucket of subnormal scores would claim 0
        inside &= scores != 0

    amounts = inside.int() if rows.weights is None else rows.weights * inside
    sums = amounts.new_zeros(2 * len(fine))
    sums.index_add_(0, buckets + len(fine) * rows.truth, amounts)
    added = sums.numpy(force=True).reshape(2, -1)
    if intake is not None:
        # A bucket that gains too much may hide a crowd, so the host must see its rows.
        takes = ~fine.spread | (intake * (table.rows + len(scores)) >= added.T).all(axis=1)
        inside &= torch.tensor(takes, device=scores.device)[buckets]
        added, amounts = added * takes, amounts * inside
    counts = table.counts.astype(np.result_type(table.counts, added))
    counts[:, places] += added
    squared = [(amounts.square() * side).sum().item() for side in (~rows.truth, rows.truth)]

    others = rows.take(~inside)
    total, weight_squares = table.rows + len(scores) - len(others.scores), table.squares.copy()
    weight_squares[0] += squared
    return Table(table.lo, table.hi, counts, total, table.level, weight_squares), others
