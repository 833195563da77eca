"""The hot loops, behind one interface. They are compiled if the install could build them.

`reference` says what each does, in plain NumPy. Without weights, both give the very same results.
"""

import importlib
import os
from collections.abc import Iterable
from typing import Literal

from streamauc._buckets import squares
from streamauc._buckets.cells import Grid
from streamauc._buckets.rows import Rows
from streamauc._buckets.table import Table

__all__ = [
    "fold",
    "index_of",
    "join_small",
    "kernel",
    "merge",
    "numbered",
    "pair_sums",
    "pair_sums_each",
    "pool",
    "rank_classes",
    "rank_labels",
    "read",
    "running",
    "slide",
    "tabulate",
]


def _can_use_compiled() -> bool:
    wanted = os.environ.get("STREAMAUC_KERNEL", "").strip().lower()
    if wanted not in ("", "compiled", "numpy"):
        raise ValueError(f"STREAMAUC_KERNEL is {wanted!r}; make it numpy or compiled, or unset it")
    try:
        return wanted != "numpy" and bool(importlib.import_module("streamauc._kernel._loops"))
    except ImportError as error:
        if wanted:
            raise ImportError(
                "STREAMAUC_KERNEL asks for the compiled kernel, which this install lacks; install "
                "a C compiler and Python's headers, and then streamauc again from its checkout"
            ) from error
        return False


_COMPILED = _can_use_compiled()
if _COMPILED:
    from streamauc._kernel.compiled import (
        index_of,
        join_small,
        merge,
        numbered,
        pair_sums,
        pair_sums_each,
        rank_classes,
        rank_labels,
        read,
        running,
        slide,
        tabulate,
    )
else:
    from streamauc._kernel.reference import (
        index_of,
        join_small,
        merge,
        numbered,
        pair_sums,
        pair_sums_each,
        rank_classes,
        rank_labels,
        read,
        running,
        slide,
        tabulate,
    )


def kernel() -> Literal["compiled", "numpy"]:
    """Say which kernel counts the rows. Without weights, both give the same bytes.

    Returns:
        "compiled"; or "numpy" if the install found no C compiler, or if the environment had
        `STREAMAUC_KERNEL=numpy` at import.
    """
    return "compiled" if _COMPILED else "numpy"


def fold(table: Table, rows: Rows, grid: Grid) -> Table:
    """Return a table with these rows too."""
    if len(rows) == 0:
        return table
    result = merge(table, tabulate(rows), grid)
    if result.weighted:
        result.weight_squares = table.squares + squares.of_rows(rows)
    return result


def pool(tables: Iterable[Table], grid: Grid) -> Table:
    """Make one new table of any number. Those of like size merge first, to keep the cost level."""

    def merge_last() -> None:
        both = waiting[-2:]
        waiting[-2:] = [total := merge(both[0], both[1], grid)]
        if total.weighted:
            total.weight_squares = both[0].squares + both[1].squares

    waiting: list[Table] = []
    count = 0
    for table in tables:
        waiting.append(table)
        count += 1
        while len(waiting) > 1 and len(waiting[-2]) <= 2 * len(waiting[-1]):
            merge_last()
    waiting += [Table()] * (2 - count)  # a lone table too must be cut for this grid
    while len(waiting) > 1:
        merge_last()
    return waiting[0]
