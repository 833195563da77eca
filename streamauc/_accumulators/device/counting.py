"""Counts rows into a table's buckets on their device, so that only the counts are copied.

A row whose score lies between a bucket's ends only raises that bucket's count. So this needs no
cell mapping, and a table that is not adaptive comes out just as on the host. The few other rows
are handed to the host's kernel.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from streamauc._accumulators.device import checking
from streamauc._accumulators.device.checking import DeviceRows
from streamauc._arrays import Floats
from streamauc._sketch import building, squares
from streamauc._sketch.cells import Grid
from streamauc._sketch.table import Table

# This many rows go to the host to give an empty table its first buckets.
_FIRST_ROWS = 1 << 17
# At most this many rows are counted in one step.
_MOST_ROWS = 1 << 22


def add_rows(table: Table, rows: DeviceRows, grid: Grid) -> Table:
    """Return a table that has these binary rows too."""
    start = 0
    while start < len(rows.scores):
        # The share of rows that find no bucket falls as the table learns, so the steps grow.
        step = min(max(2 * table.rows, _FIRST_ROWS), _MOST_ROWS)
        chunk = rows.take(slice(start, start + step))
        start += step
        if _pays_on_device(table, chunk):
            table, chunk = _count_inside_buckets(
                table, chunk, building.gain_limits_per_row(table, grid)
            )
        table = building.add_rows(table, chunk.on_host(), grid)
    return table


def _pays_on_device(table: Table, rows: DeviceRows) -> bool:
    """Say whether these rows can be counted there, and most of them would find a bucket."""
    # Only the host can keep the squares of tiny weights.
    if rows.weights is not None and rows.weights.min().square() < squares.MIN_PLAIN_SUM:
        return False
    return 0 < len(table) <= min(table.rows // 2, len(rows.scores))


def _count_inside_buckets(
    table: Table, rows: DeviceRows, gain_limit: Floats | None
) -> tuple[Table, DeviceRows]:
    """Return the table with the rows that lie inside a bucket, and the other rows."""
    # A search needs buckets that do not overlap, so it leaves out any that reach into the next.
    places = np.flatnonzero(~table.wide)
    searched = table.take(places)
    buckets, is_inside = _find_buckets(searched, rows.scores.contiguous())

    amounts = is_inside.int() if rows.weights is None else rows.weights * is_inside
    # The negatives' sums come first, and then the positives'.
    sums = amounts.new_zeros(2 * len(searched))
    sums.index_add_(0, buckets + len(searched) * rows.truth, amounts)
    gains = sums.numpy(force=True).reshape(2, -1)

    if gain_limit is not None:
        # A bucket that gains too much may hide a crowd, so the host must see its rows.
        most = gain_limit * (table.rows + len(rows.scores))
        may_gain = ~searched.overfilled_by(gains.T, most)
        is_inside &= torch.tensor(may_gain, device=is_inside.device)[buckets]
        gains = gains * may_gain
        amounts = amounts * is_inside

    counts = table.counts.astype(np.result_type(table.counts, gains))
    counts[:, places] += gains
    weight_squares = table.squares.copy()
    for side, is_of_class in enumerate((~rows.truth, rows.truth)):
        weight_squares[0, side] += (amounts.square() * is_of_class).sum().item()

    others = rows.take(~is_inside)
    total_rows = table.rows + len(rows.scores) - len(others.scores)
    return Table(table.lo, table.hi, counts, total_rows, table.level, weight_squares), others


def _find_buckets(table: Table, scores: Tensor) -> tuple[Tensor, Tensor]:
    """Return the bucket that each score would be in, and whether it lies between its ends."""
    ends = table.float32_ends() if scores.dtype == torch.float32 else (table.lo, table.hi)
    lo = torch.tensor(ends[0], device=scores.device)
    hi = torch.tensor(ends[1], device=scores.device)
    buckets = (torch.searchsorted(lo, scores, right=True) - 1).clamp_(min=0)
    is_inside = (lo[buckets] <= scores) & (scores <= hi[buckets])
    if scores.device.type in checking.WITHOUT_SUBNORMALS:
        # There, a bucket of subnormal scores would claim a score of 0.
        is_inside &= scores != 0
    return buckets, is_inside
