"""A bucket table as part of a saved state."""

import numpy as np

from streamauc._arrays import Array
from streamauc._buckets.cells import TOP_LEVEL, Grid
from streamauc._buckets.store import MAX_ROWS, Store
from streamauc._buckets.table import Table
from streamauc._format.container import State


def store_to_state(store: Store) -> State:
    table = store.table()
    return {
        "lo": table.lo,
        "hi": table.hi,
        "counts": table.counts,
        "rows": table.rows,
        "level": table.level,
        "squared_weights": store.squares(),
    }


def store_from_state(state: State, grid: Grid) -> Store:
    """Undo `store_to_state`. A checksum cannot tell that the writer was right, so this checks."""
    table = Table(state["lo"], state["hi"], state["counts"], state["rows"], state["level"])
    squares = state["squared_weights"]
    check_table(table, grid)
    if squares.shape != (2,) or not (np.isfinite(squares) & (squares >= 0)).all():
        raise ValueError("the sums of squared weights are impossible")
    return Store(grid, table, squares.astype(np.float64))


def check_counts(counts: Array, buckets: int) -> None:
    if counts.dtype not in (np.int64, np.float64) or counts.shape != (2, buckets):
        raise ValueError("the table's parts do not fit together")
    if not ((counts >= 0).all() and np.isfinite(counts).all() and counts.any(axis=0).all()):
        raise ValueError("a bucket has an impossible count")


def check_table(table: Table, grid: Grid) -> None:
    """Raise ValueError unless the table has the properties that merging and the metrics rely on."""
    lo, hi, counts = table.lo, table.hi, table.counts
    if not (
        lo.dtype == hi.dtype == np.float64
        and lo.shape == hi.shape == (len(table),)
        and type(table.rows) is type(table.level) is int
        and 0 <= table.level <= TOP_LEVEL
        and len(table) <= table.rows <= MAX_ROWS
    ):
        raise ValueError("the table's parts do not fit together")
    if not ((lo <= hi).all() and (hi[:-1] < lo[1:]).all()):
        raise ValueError("the buckets are out of order")
    check_counts(counts, len(table))
    if not table.weighted and (
        counts.sum() != table.rows or counts.sum(dtype=float) > 2 * MAX_ROWS
    ):
        raise ValueError("the counts do not add up to the number of rows")

    # Cutting the buckets' own ends afresh must give these very buckets.
    ends = np.unique(np.concatenate([lo, hi]))
    starts, level = grid.cut(ends, table.level)
    if level != table.level or not np.array_equal(ends[starts], lo):
        raise ValueError("the buckets do not match their level")
