"""The saved form of what states count: bucket tables, pairs of classes, and means over rows.

A checksum shows that the bytes are as they were written, but not that the writer was right. So each
`decode_*` checks every property that merging, the metrics and the C loops rely on. It raises a
ValueError, which `container.refusing_damage` reports as damage.

The keys of the dicts here are a part of the saved format, and must not be renamed.
"""

from fractions import Fraction
from typing import Any

import numpy as np

from streamauc._arrays import Array, Floats
from streamauc._format.container import Tree
from streamauc._metrics.per_row import RowMean
from streamauc._sketch import squares
from streamauc._sketch.cells import TOP_LEVEL, Grid
from streamauc._sketch.class_pairs import ClassPairs
from streamauc._sketch.table import ADAPTED, MAX_ROWS, Table

#: The levels that a table can have, by its setting of `adaptive`. Level 0 is exact, those up to
#: `TOP_LEVEL` have ever coarser cells, and `ADAPTED` marks adaptive buckets.
_LEVELS = {
    True: (0, ADAPTED),
    False: tuple(range(TOP_LEVEL + 1)),
    None: (*range(TOP_LEVEL + 1), ADAPTED),
}
#: Counts are int64, or float64 if the rows have weights.
_COUNT_TYPES = (np.int64, np.float64)
#: An adaptive table may go over its budget by this many buckets for each pin.
_BUCKETS_PER_PIN = 4


# Bucket tables


def encode_table(table: Table) -> Tree:
    """Return a table's part of a saved state."""
    tree = {
        "lo": table.lo,
        "counts": table.counts,
        "rows": table.rows,
        "level": table.level,
        **encode_squares(table.squares),
    }
    if table.level != 0:
        tree["hi"] = table.hi
    return tree


def decode_table(tree: Tree, grid: Grid) -> Table:
    """Return a saved table, after checking that this grid could have made it."""
    # At level 0 each bucket has one score, so `hi` may be left out.
    is_left_out = tree["level"] == 0 and "hi" not in tree
    hi = tree["lo"] if is_left_out else tree["hi"]
    table = Table(tree["lo"], hi, tree["counts"], tree["rows"], tree["level"])
    check_table(table, grid)
    table.weight_squares = decode_squares(tree, table.counts.sum(axis=1))
    return table


def check_table(table: Table, grid: Grid) -> None:
    """Raise ValueError unless the table is well formed, and this grid could have made it."""
    parts_fit = (
        table.lo.dtype == table.hi.dtype == np.float64
        and table.lo.shape == table.hi.shape == (len(table),)
        and type(table.rows) is int
        and type(table.level) is int
        and table.level in _LEVELS[grid.adaptive]
        and len(table) <= table.rows <= MAX_ROWS
    )
    if not parts_fit:
        raise ValueError("the table's parts do not fit together")
    _check_order(table)
    check_counts(table.counts, len(table))
    if not table.weighted:
        # A sum of int64 can overflow and still land on the right number. A sum of floats cannot.
        has_overflowed = table.counts.sum(dtype=float) > 2 * MAX_ROWS
        if has_overflowed or table.counts.sum() != table.rows:
            raise ValueError("the counts do not add up to the number of rows")
    if table.level == ADAPTED:
        _check_adaptive_buckets(table, grid)
    else:
        _check_cells(table, grid)


def check_counts(counts: Array, buckets: int) -> None:
    """Raise ValueError unless these could be the counts of so many buckets, none of them empty."""
    if counts.dtype not in _COUNT_TYPES or counts.shape != (2, buckets):
        raise ValueError("the table's parts do not fit together")
    if not (_are_amounts(counts) and counts.any(axis=0).all()):
        raise ValueError("a bucket has an impossible count")


def _check_order(table: Table) -> None:
    """Refuse buckets that do not rise. Only adaptive ones may overlap."""
    if table.level == ADAPTED:
        rises = table.lo[:-1] <= table.lo[1:]
    else:
        rises = table.hi[:-1] < table.lo[1:]
    if not ((table.lo <= table.hi).all() and rises.all()):
        raise ValueError("the buckets are out of order")


def _check_adaptive_buckets(table: Table, grid: Grid) -> None:
    """Refuse adaptive buckets that cross a pin, or that are too many."""
    spread = table.spread
    pins_below = grid.adaptive_pins.searchsorted(table.lo[spread])
    pins_up_to_top = grid.adaptive_pins.searchsorted(table.hi[spread], "right")
    if (pins_below != pins_up_to_top).any():
        raise ValueError("a bucket lies across a pinned score")
    within_budget = len(table) - _BUCKETS_PER_PIN * len(grid.pins)
    if grid.max_buckets is None or not grid.fits(within_budget):
        raise ValueError("the buckets do not match their budget")


def _check_cells(table: Table, grid: Grid) -> None:
    """Refuse buckets that are not the grid's cells. Cutting their ends afresh must give them."""
    if table.level == 0 and grid.fits(len(table)) and not table.spread.any():
        return
    ends = np.unique(np.concatenate([table.lo, table.hi]))
    starts, level = grid.cut(ends, table.level)
    if level != table.level or not np.array_equal(ends[starts], table.lo):
        raise ValueError("the buckets do not match their level")


# Sums of squared weights


def encode_squares(sums: Floats) -> Tree:
    """Save the plain sums, and the scaled ones (see `squares`) only if tiny weights need them."""
    plain, scaled = sums
    tree = {"squared_weights": plain}
    needed = np.where(plain < squares.MIN_PLAIN_SUM, scaled, 0.0)
    if (needed > 0).any():
        tree["tiny_squared_weights"] = needed
    return tree


def decode_squares(tree: Tree, totals: Array) -> Floats:
    """Return the plain and the scaled sums. `totals` has the sums of the weights themselves."""
    plain = tree["squared_weights"]
    if plain.shape != totals.shape or not _are_amounts(plain):
        raise ValueError("the sums of squared weights are impossible")
    # Format 1 lost the squares of tiny weights, and NaN stands for those.
    if_not_saved = np.where((plain < squares.MIN_PLAIN_SUM) & (totals > 0), np.nan, 0.0)
    scaled = tree.get("tiny_squared_weights", if_not_saved)
    sums: Floats = np.stack([plain, scaled], dtype=np.float64)
    if (sums < 0).any():
        raise ValueError("the sums of squared weights are impossible")
    return sums


# Counts of rows, and of pairs of classes


def decode_count(rows: Any) -> int:
    """Return a saved number of rows."""
    if type(rows) is not int or not 0 <= rows <= MAX_ROWS:
        raise ValueError("the number of rows is impossible")
    return rows


def check_amounts(counts: Array, size: int, rows: int) -> None:
    """Raise ValueError unless these could be `size` counts that share out `rows` rows."""
    if not (counts.dtype in _COUNT_TYPES and counts.shape == (size,) and _are_amounts(counts)):
        raise ValueError("a count is impossible")
    if counts.dtype == np.int64 and sum(counts.tolist()) != rows:
        raise ValueError("the counts do not add up to the number of rows")


def decode_pairs(tree: Tree, classes: int, rows: int) -> ClassPairs:
    """Return saved counts of (true, predicted) classes, for so many classes and rows."""
    pairs = ClassPairs(**tree)  # So the names of its fields are a part of the format.
    check_amounts(pairs.counts, len(pairs.true), rows)
    for numbers in (pairs.true, pairs.predicted):
        is_well_formed = numbers.dtype == np.int64 and numbers.shape == pairs.counts.shape
        if not (is_well_formed and ((numbers >= 0) & (numbers < classes)).all()):
            raise ValueError("a pair of classes is impossible")
    places = pairs.true * classes + pairs.predicted
    if not ((np.diff(places) > 0).all() and pairs.counts.all()):
        raise ValueError("the pairs of classes are out of order")
    return pairs


def _are_amounts(values: Array) -> bool:
    """Say whether all values are finite and at least 0."""
    return bool((np.isfinite(values) & (values >= 0)).all())


# Means over rows


def encode_mean(mean: RowMean) -> Tree:
    """Return a mean's part of a saved state. Each exact sum is a numerator and a denominator."""
    return {
        "rows": mean.rows,
        "weight": mean.weight.as_integer_ratio(),
        "total": mean.total.as_integer_ratio(),
    }


def decode_mean(tree: Tree) -> RowMean:
    """Return a saved mean, which must lie from 0 to 1."""
    rows = tree["rows"]
    weight = Fraction(*tree["weight"])
    total = Fraction(*tree["total"])
    if not 0 <= total <= weight or (decode_count(rows) > 0) != (weight > 0):
        raise ValueError("a mean over rows is impossible")
    return RowMean(rows, weight, total)
