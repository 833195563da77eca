"""A bucket table as part of a saved state."""

import numpy as np

from streamauc._arrays import Array, Floats
from streamauc._format.container import Tree
from streamauc._sketch import squares
from streamauc._sketch.cells import TOP_LEVEL, Grid
from streamauc._sketch.table import ADAPTED, MAX_ROWS, Table

#: The levels that a table can have, by its setting of `adaptive`.
_LEVELS = {
    True: (0, ADAPTED),
    False: tuple(range(TOP_LEVEL + 1)),
    None: (*range(TOP_LEVEL + 1), ADAPTED),
}


def encode_table(table: Table) -> Tree:
    parts = {name: getattr(table, name) for name in ("lo", "hi", "counts", "rows", "level")}
    return parts | encode_squares(table.squares)


def decode_table(tree: Tree, grid: Grid) -> Table:
    """A checksum cannot tell that the writer was right, so this checks."""
    table = Table(tree["lo"], tree["hi"], tree["counts"], tree["rows"], tree["level"])
    check_table(table, grid)
    table.weight_squares = decode_squares(tree, table.counts.sum(axis=1))
    return table


def encode_squares(sums: Floats) -> Tree:
    tiny = np.where(sums[0] < squares.LEAST, sums[1], 0.0)
    return {"squared_weights": sums[0]} | (
        {"tiny_squared_weights": tiny} if (tiny > 0).any() else {}
    )


def decode_squares(tree: Tree, totals: Array) -> Floats:
    """Format 1 lost the squares of tiny weights, and NaN stands for those."""
    plain = tree["squared_weights"]
    if plain.shape != totals.shape or not (np.isfinite(plain) & (plain >= 0)).all():
        raise ValueError("the sums of squared weights are impossible")
    lost = np.where((plain < squares.LEAST) & (totals > 0), np.nan, 0.0)
    sums: Floats = np.stack([plain, tree.get("tiny_squared_weights", lost)], dtype=np.float64)
    if (sums < 0).any():
        raise ValueError("the sums of squared weights are impossible")
    return sums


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
        and table.level in _LEVELS[grid.adaptive]
        and len(table) <= table.rows <= MAX_ROWS
    ):
        raise ValueError("the table's parts do not fit together")
    adapted = table.level == ADAPTED
    if not ((lo <= hi).all() and (lo[:-1] <= lo[1:] if adapted else hi[:-1] < lo[1:]).all()):
        raise ValueError("the buckets are out of order")
    check_counts(counts, len(table))
    if not table.weighted and (
        counts.sum() != table.rows or counts.sum(dtype=float) > 2 * MAX_ROWS
    ):
        raise ValueError("the counts do not add up to the number of rows")

    if adapted:
        pins, spread = grid.adaptive_pins, table.spread
        if (pins.searchsorted(lo[spread]) != pins.searchsorted(hi[spread], "right")).any():
            raise ValueError("a bucket lies across a pinned score")
        if grid.max_buckets is None or not grid.fits(len(table) - 4 * len(grid.pins)):
            raise ValueError("the buckets do not match their budget")
        return
    # Cutting the buckets' own ends afresh must give these very buckets.
    ends = np.unique(np.concatenate([lo, hi]))
    starts, level = grid.cut(ends, table.level)
    if level != table.level or not np.array_equal(ends[starts], lo):
        raise ValueError("the buckets do not match their level")
