"""The part of a batch that is being read.

A chunk remembers where it starts, and which of its rows have been dropped. So a check can work on
the values that are left, and its error still names the row as the caller would count it.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from streamauc._arrays import Array, Bools
from streamauc._inputs.columns import CHUNK_ROWS, Column
from streamauc._messages import InputError, say


@dataclass(slots=True)
class Chunk:
    """A range of a batch's rows. To check a whole array at once, pass a plain `Chunk()`.

    `width` and `column` only help an error to name its place. Code that checks a matrix sets them
    on a copy, as in `replace(chunk, width=3)`.
    """

    #: The first row, and the most rows that there can be.
    start: int = 0
    size: int = CHUNK_ROWS
    #: Whether the chunk is all of the batch. If not, an error says "at least" before its count.
    whole: bool = True
    #: The rows that are left, counted from `start`. It is None until some are dropped.
    kept: Array | None = None
    #: If the values being checked are a flattened matrix, the number of them in a row.
    width: int | None = None
    #: If the values being checked are one column of a matrix, the number of that column.
    column: int | None = None

    def read(self, column: Column, width: int | None = None) -> Array:
        """Read the rows that are left. Each has one value, or `width` values if that is given."""
        if width is None:
            values = column.read(self.start, self.size)
        else:
            values = column.read(self.start * width, self.size * width).reshape(-1, width)
        return self.remaining(values)

    def remaining(self, values: Array) -> Array:
        """Take values for all of the chunk's rows, and leave out those of the dropped rows."""
        return values if self.kept is None else values[self.kept]

    def keep_only(self, wanted: Bools) -> None:
        """Drop more rows. `wanted` has a flag for each row that is left."""
        places = wanted.nonzero()[0]
        self.kept = places if self.kept is None else self.kept[places]

    def error(self, name: str, index: int, text: str, count: int = 1, **values: Any) -> InputError:
        """Make the error for a bad value.

        Args:
            name: The argument that has the value. The message starts with it.
            index: The value's place among those being checked.
            text: The rest of the message, as a template for `say`. `{at}` stands for the row.
            count: How many such values were found.
            **values: The other values that the template needs.
        """
        if self.width is None:
            row = int(index)
            column = self.column
        else:
            row, column = divmod(int(index), self.width)
        if self.kept is not None:
            row = int(self.kept[row])
        row += self.start

        at = f"at row {row}" if column is None else f"at row {row}, column {column}"
        error = InputError(say("{argument} " + text, argument=name, at=at, **values))
        error.argument = name
        error.row = row
        error.column = column
        error.count = count
        return error

    def refuse(self, name: str, bad: Bools, what: str, remedy: str) -> None:
        """Raise an error if any value is bad, saying how many there are and where the first is.

        Args:
            name: The argument that has the values.
            bad: A flag for each value being checked.
            what: What a bad value is, with `{s}` for the plural's ending: "negative value{s}".
            remedy: What the user can do about it. Like `what`, it is a template for `say`.
        """
        count = int(np.count_nonzero(bad))
        if count == 0:
            return
        amount = str(count) if self.whole else f"at least {count}"
        where = "first {at}" if count > 1 else "{at}"
        ending = "s" if count > 1 else ""
        text = f"has {amount} {what}, {where}; {remedy}"
        raise self.error(name, int(bad.argmax()), text, count, s=ending)
