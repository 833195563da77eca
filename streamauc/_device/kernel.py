"""Counts rows into a table's buckets on their device, so that only the counts are copied.

As in the host's index, a row between a bucket's ends moves no edge. So this needs no cell mapping,
and the table comes out as it would on the host. The few other rows are handed to the host's kernel.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from streamauc._buckets.rows import Rows
from streamauc._buckets.store import Store
from streamauc._buckets.table import Table

# So many rows go to the host to give an empty table its first buckets.
_FIRST_ROWS = 1 << 17
_MOST_ROWS = 1 << 22


class DeviceRows(NamedTuple):
    """As `Rows`, in tensors."""

    scores: Tensor
    positive: Tensor
    weights: Tensor | None

    def take(self, which: Tensor | slice) -> DeviceRows:
        weights = None if self.weights is None else self.weights[which]
        return DeviceRows(self.scores[which], self.positive[which], weights)

    def on_host(self) -> Rows:
        weights = None if self.weights is None else self.weights.numpy(force=True)
        return Rows(self.scores.numpy(force=True), self.positive.numpy(force=True), weights)


def plus(store: Store, rows: DeviceRows) -> Store:
    """Return a new store with these rows too."""
    start = 0
    while start < len(rows.scores):
        table = store.table()
        # The share of rows that find no bucket falls as the table learns, so the steps grow.
        step = min(max(2 * table.rows, _FIRST_ROWS), _MOST_ROWS)
        part, start = rows.take(slice(start, start + step)), start + step
        if 0 < len(table) <= min(table.rows // 2, len(part.scores)):
            store, part = _counted(store, part)
        store = store.plus(part.on_host())
    return store


def _counted(store: Store, rows: DeviceRows) -> tuple[Store, DeviceRows]:
    """Count the rows that lie within a bucket, and return the others."""
    table, scores = store.table(), rows.scores.contiguous()
    ends = table.float32_ends() if scores.dtype == torch.float32 else (table.lo, table.hi)
    lo, hi = (torch.tensor(side, device=scores.device) for side in ends)
    buckets = (torch.searchsorted(lo, scores, right=True) - 1).clamp_(min=0)
    inside = (lo[buckets] <= scores) & (scores <= hi[buckets])

    amounts = inside.int() if rows.weights is None else rows.weights * inside
    sums = amounts.new_zeros(2 * len(table))
    sums.index_add_(0, buckets + len(table) * rows.positive, amounts)
    counts = table.counts + sums.numpy(force=True).reshape(2, -1)
    squared = [(amounts.square() * side).sum().item() for side in (~rows.positive, rows.positive)]

    others = rows.take(~inside)
    total = table.rows + len(scores) - len(others.scores)
    table = Table(table.lo.copy(), table.hi.copy(), counts, total, table.level)
    return Store(store.grid, table, store.squares() + np.array(squared)), others
