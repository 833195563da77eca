"""Keeps tables in little memory, for the states that hold hundreds or thousands of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import overload

import numpy as np

from streamauc._sketch.table import Table


def compacted(table: Table) -> Table:
    """Return a copy whose counts have the narrowest type. Sums of those would overflow."""
    dtype = np.float64 if table.weighted else np.min_scalar_type(table.counts.max(initial=0))
    # Views are copied, as one might keep a larger block alive. At level 0, `hi` equals `lo`.
    lo = table.lo.copy()
    hi = table.hi.copy() if table.level else lo
    return replace(table, lo=lo, hi=hi, counts=table.counts.astype(dtype))


def expanded(table: Table) -> Table:
    """Undo `compacted`."""
    if table.counts.dtype.kind != "u":
        return table
    return replace(table, counts=table.counts.astype(np.int64))


class CompactTable:
    """Holds a `compacted` table, so that nothing can compute with its narrow counts."""

    __slots__ = ("_narrow", "level")

    def __init__(self, table: Table, *, is_worth_it: bool = True) -> None:
        """Pass `is_worth_it=False` for a table that will soon be replaced, to hold it as it is."""
        self._narrow = compacted(table) if is_worth_it else table
        self.level = table.level

    def __len__(self) -> int:
        return len(self._narrow)

    def expanded(self) -> Table:
        """Return the table as it was given."""
        return expanded(self._narrow)


class ExpandingTables(Sequence[Table]):
    """Gives compact tables in full, but each only when it is asked for."""

    def __init__(self, tables: Sequence[CompactTable]) -> None:
        self._tables = tables

    def __len__(self) -> int:
        return len(self._tables)

    @overload
    def __getitem__(self, which: int) -> Table: ...
    @overload
    def __getitem__(self, which: slice) -> ExpandingTables: ...
    def __getitem__(self, which: int | slice) -> Table | ExpandingTables:
        if isinstance(which, slice):
            return ExpandingTables(self._tables[which])
        return self._tables[which].expanded()
