"""The part of a batch that is being read, so that an error can give the caller's own row."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from streamauc._arrays import Array, Bools
from streamauc._inputs.columns import CHUNK_ROWS, Column
from streamauc._messages import InputError, say


@dataclass(slots=True)
class Chunk:
    start: int = 0
    size: int = CHUNK_ROWS
    #: Whether the chunk is all of the batch.
    whole: bool = True
    #: Which rows of the chunk are left, once some have been dropped.
    kept: Array | None = None
    #: How many values make a row, if they are a flattened matrix.
    width: int | None = None
    #: Or which column of a matrix they are.
    column: int | None = None

    def of(self, column: Column, width: int | None = None) -> Array:
        """Read the rows that are left: one value each, or so many."""
        if width is None:
            return self.keep(column.read(self.start, self.size))
        return self.keep(column.read(self.start * width, self.size * width).reshape(-1, width))

    def keep(self, values: Array) -> Array:
        """Leave out the rows that have been dropped."""
        return values if self.kept is None else values[self.kept]

    def narrow(self, stays: Bools) -> None:
        """Drop some of the rows that are left."""
        kept = stays.nonzero()[0]
        self.kept = kept if self.kept is None else self.kept[kept]

    def error(self, name: str, index: int, text: str, count: int = 1, **values: Any) -> InputError:
        """Describe a fault in the value at `index`. `text` is for `say`, and may have `{at}`."""
        first, place = divmod(int(index), self.width or 1)
        row = self.start + (first if self.kept is None else int(self.kept[first]))
        column = self.column if self.width is None else place
        at = f"at row {row}" + f", column {column}" * (column is not None)
        error = InputError(say("{argument} " + text, argument=name, at=at, **values))
        error.argument, error.row, error.count = name, row, count
        error.column = column
        return error

    def refuse(self, name: str, bad: Bools, what: str, remedy: str) -> None:
        """Raise if any value is marked bad. `what` has `{s}` where a plural needs one."""
        if count := int(np.count_nonzero(bad)):
            amount, first = "at least " * (not self.whole) + str(count), "first " * (count > 1)
            text = f"has {amount} {what}, {first}{{at}}; {remedy}"
            raise self.error(name, int(bad.argmax()), text, count, s="s" * (count > 1))
