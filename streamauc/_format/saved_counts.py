"""Counts of hard labels, and means over rows, as part of a saved state."""

from fractions import Fraction
from typing import Any

import numpy as np

from streamauc._arrays import Array
from streamauc._format.container import Tree
from streamauc._metrics.averages import RowMean
from streamauc._sketch.pairs import Pairs
from streamauc._sketch.table import MAX_ROWS


def decode_count(rows: Any) -> int:
    if type(rows) is not int or not 0 <= rows <= MAX_ROWS:
        raise ValueError("the number of rows is impossible")
    return rows


def check_amounts(counts: Array, size: int, rows: int) -> None:
    """Raise ValueError unless these could be `size` counts that share out `rows` rows."""
    possible = counts.dtype in (np.int64, np.float64) and counts.shape == (size,)
    if not (possible and (np.isfinite(counts) & (counts >= 0)).all()):
        raise ValueError("a count is impossible")
    if counts.dtype == np.int64 and sum(counts.tolist()) != rows:
        raise ValueError("the counts do not add up to the number of rows")


def decode_pairs(tree: Tree, classes: int, rows: int) -> Pairs:
    true, predicted, counts = pairs = Pairs(**tree)
    check_amounts(counts, len(true), rows)
    for side in (true, predicted):
        possible = side.dtype == np.int64 and side.shape == counts.shape
        if not (possible and ((side >= 0) & (side < classes)).all()):
            raise ValueError("a pair of classes is impossible")
    if not ((np.diff(true * classes + predicted) > 0).all() and counts.all()):
        raise ValueError("the pairs of classes are out of order")
    return pairs


def encode_mean(mean: RowMean) -> Tree:
    weight, total = mean.weight.as_integer_ratio(), mean.total.as_integer_ratio()
    return {"rows": mean.rows, "weight": weight, "total": total}


def decode_mean(tree: Tree) -> RowMean:
    rows, weight, total = tree["rows"], Fraction(*tree["weight"]), Fraction(*tree["total"])
    if not (0 <= total <= weight and bool(decode_count(rows)) == bool(weight)):
        raise ValueError("a mean over rows is impossible")
    return RowMean(rows, weight, total)
