"""Reads buckets that were counted elsewhere."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streamauc._inputs.columns import MAX_INTEGER
from streamauc._inputs.numbers import as_thresholds
from streamauc._inputs.options import as_count
from streamauc._sketch import building
from streamauc._sketch.cells import Grid
from streamauc._sketch.table import ADAPTED, MAX_ROWS, Table

_NAMES = ("lowest", "highest", "negatives", "positives")


def given_table(buckets: Sequence[Any], rows: Any, squared_weights: Any, grid: Grid) -> Table:
    """Give a table for this adaptive grid."""
    columns = [as_thresholds(column, name) for column, name in zip(buckets, _NAMES, strict=False)]
    if len(buckets) != 4 or {column.shape for column in columns} != {(columns[0].size,)}:
        raise ValueError(f"buckets must be four columns of one length: {', '.join(_NAMES)}")
    lo, hi, counts = *columns[:2], np.stack(columns[2:])
    if not (np.isfinite(counts.sum()) and (counts >= 0).all()):
        raise ValueError("the negatives and positives must be finite and at least 0")
    order = lo.argsort()
    table = Table(lo, hi, counts, level=ADAPTED).take(order[counts[:, order].any(axis=0)])
    pins = grid.adaptive_pins
    across = pins.searchsorted(table.lo) != pins.searchsorted(table.hi, "right")
    if (bad := (table.lo > table.hi) | (table.spread & across)).any():
        raise ValueError(
            f"a bucket runs from {table.lo[bad][0]} to {table.hi[bad][0]}; its ends must rise, and "
            "scores of 0, 0.5 and the infinities must each have a bucket to themselves"
        )

    if rows is None and squared_weights is None:
        if (counts % 1).any() or counts.sum() > MAX_INTEGER:
            raise ValueError("the counts are weights, so pass rows and squared_weights too")
        table = replace(table, counts=table.counts.astype(np.int64), rows=int(counts.sum()))
    else:
        sums = np.asarray(squared_weights, np.float64)
        if sums.shape != (2,) or not (np.isfinite(sums) & (sums >= 0)).all():
            raise ValueError("squared_weights must be two finite sums, one for each class")
        table.rows = as_count(rows, "rows", MAX_ROWS, least=int(np.count_nonzero(counts)))
        table.weight_squares = np.stack([sums, np.where(counts.any(axis=1), np.nan, 0.0)])

    if (table.hi[:-1] >= table.lo[1:]).any():
        raise ValueError("the buckets overlap; make an accumulator of each layer, and merge those")
    return building.pool([replace(table, level=ADAPTED * bool(table.spread.any()))], grid)
