"""Checks buckets that were counted elsewhere, for `BinaryAccumulator.from_buckets`."""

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

_COLUMN_NAMES = ("lowest", "highest", "negatives", "positives")


def given_table(buckets: Sequence[Any], rows: Any, squared_weights: Any, grid: Grid) -> Table:
    """Check the arguments of `from_buckets`, and return a table for this adaptive grid."""
    table = _sorted_table(buckets)
    _check_ends(table, grid)
    if rows is None and squared_weights is None:
        table = _with_whole_counts(table)
    else:
        table = _with_weights(table, rows, squared_weights)
    if (table.hi[:-1] >= table.lo[1:]).any():
        raise ValueError("the buckets overlap; make an accumulator of each layer, and merge those")
    level = ADAPTED if table.spread.any() else 0
    return building.pool([replace(table, level=level)], grid)


def _sorted_table(buckets: Sequence[Any]) -> Table:
    """Return the four columns as a table, in rising order and without empty buckets."""
    # Not strict, since the wrong number of columns gets a better message below.
    named_columns = zip(buckets, _COLUMN_NAMES, strict=False)
    columns = [as_thresholds(column, name) for column, name in named_columns]
    if len(buckets) != 4 or any(column.shape != (columns[0].size,) for column in columns):
        raise ValueError(f"buckets must be four columns of one length: {', '.join(_COLUMN_NAMES)}")
    lowest, highest, negatives, positives = columns
    counts = np.stack([negatives, positives])
    if not (np.isfinite(counts.sum()) and (counts >= 0).all()):
        raise ValueError("the negatives and positives must be finite and at least 0")
    order = lowest.argsort()
    has_rows = counts[:, order].any(axis=0)
    return Table(lowest, highest, counts, level=ADAPTED).take(order[has_rows])


def _check_ends(table: Table, grid: Grid) -> None:
    """Refuse a bucket whose ends fall, or that shares a pinned score with other scores."""
    pins = grid.adaptive_pins
    # The two searches differ if any pin lies from `lo` to `hi`.
    holds_pin = pins.searchsorted(table.lo) != pins.searchsorted(table.hi, "right")
    is_bad = (table.lo > table.hi) | (table.spread & holds_pin)
    if is_bad.any():
        raise ValueError(
            f"a bucket runs from {table.lo[is_bad][0]} to {table.hi[is_bad][0]}; its ends must "
            "rise, and scores of 0, 0.5 and the infinities must each have a bucket to themselves"
        )


def _with_whole_counts(table: Table) -> Table:
    """Take the counts as numbers of rows."""
    total = table.counts.sum()
    if (table.counts % 1).any() or total > MAX_INTEGER:
        raise ValueError("the counts are weights, so pass rows and squared_weights too")
    return replace(table, counts=table.counts.astype(np.int64), rows=int(total))


def _with_weights(table: Table, rows: Any, squared_weights: Any) -> Table:
    """Take the counts as the weights of so many rows."""
    sums = np.asarray(squared_weights, np.float64)
    if sums.shape != (2,) or not (np.isfinite(sums) & (sums >= 0)).all():
        raise ValueError("squared_weights must be two finite sums, one for each class")
    rows = as_count(rows, "rows", MAX_ROWS, least=int(np.count_nonzero(table.counts)))
    # `squares` keeps a second, scaled sum for tiny weights. NaN marks that as unknown.
    scaled_sums = np.where(table.counts.any(axis=1), np.nan, 0.0)
    return replace(table, rows=rows, weight_squares=np.stack([sums, scaled_sums]))
