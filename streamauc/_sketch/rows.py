"""Rows that have been read and checked, on their way into a state."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from streamauc._arrays import Array, Floats
from streamauc._sketch.key_arrays import RowKeys, concatenate_keys, plain_keys

#: A single row, as its score, whether it is positive, its weight or None, and in a time window its
#: pane. A weight is never 0. It is a plain tuple, since even a tiny array costs far more to make.
Event: TypeAlias = tuple[Any, ...]
_SCORE, _IS_POSITIVE, _WEIGHT, _PANE = range(4)

#: In the truth of a multilabel row, this marks an entry that counts for neither class.
IGNORED = -1


@dataclass(slots=True, eq=False)
class Rows:
    """Arrays whose first axis runs over the rows. Once they are read, they are never changed."""

    #: Native float32 or float64, without NaN. With several classes or labels, each has a column.
    scores: Array
    #: With two classes, this says whether each row is positive. With several, it has the column of
    #: each row's class. With several labels, each score has an int8 that is 1, 0 or `IGNORED`.
    truth: Array
    #: Each row's weight, which is above 0. With several labels, each entry may have one instead,
    #: which is 0 where the entry is ignored.
    weights: Floats | None = None
    #: Further columns by name, such as each row's "group". Only that one may be `CodedKeys`.
    extra: Mapping[str, RowKeys] | None = None

    @classmethod
    def of_events(cls, events: Sequence[Event]) -> Rows:
        """Gather single rows into arrays. If any has a weight, the others count 1 each."""

        def column(field: int, dtype: type) -> Array:
            return np.fromiter(map(itemgetter(field), events), dtype, len(events))

        rows = cls(column(_SCORE, np.float64), column(_IS_POSITIVE, bool))
        if any(map(itemgetter(_WEIGHT), events)):
            rows.weights = np.array([event[_WEIGHT] or 1.0 for event in events])
        if events and len(events[0]) > _PANE:
            rows.extra = {"pane": column(_PANE, np.int64)}
        return rows

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def entry_weights(self) -> Floats | None:
        """The weights if each entry of a multilabel row has one, or else None."""
        if self.weights is not None and self.weights.ndim == 2:
            return self.weights
        return None

    @property
    def row_weights(self) -> Floats | None:
        """One weight for each row. Where entries have weights, it is the mean of those above 0."""
        weights = self.entry_weights
        if weights is None:
            return self.weights
        return np.asarray(weights.sum(axis=1) / np.count_nonzero(weights, axis=1))

    def take(self, which: Array) -> Rows:
        """Return the rows at these indices."""
        weights = None if self.weights is None else self.weights.take(which, axis=0)
        extra = self.extra
        if extra:
            extra = {name: column.take(which, axis=0) for name, column in extra.items()}
        return Rows(self.scores.take(which, axis=0), self.truth.take(which, axis=0), weights, extra)

    def between(self, start: int, stop: int) -> Rows:
        """Return a view of some neighbouring rows, without their further columns."""
        weights = None if self.weights is None else self.weights[start:stop]
        return Rows(self.scores[start:stop], self.truth[start:stop], weights)

    def column(self, name: str) -> Array:
        """Return one of the further columns."""
        return plain_keys((self.extra or {})[name])

    @property
    def groups(self) -> RowKeys:
        """The further column "group", in the form in which it is kept."""
        return (self.extra or {})["group"]

    def with_column(self, name: str, column: RowKeys) -> Rows:
        """Return the same rows with one more of the further columns."""
        extra = dict(self.extra or {})
        extra[name] = column
        return Rows(self.scores, self.truth, self.weights, extra)

    def separate_column(self, name: str) -> tuple[Array, Rows]:
        """Return one of the further columns, and the rows without it."""
        return self.column(name), self.without_column(name)

    def without_column(self, name: str) -> Rows:
        """Return the same rows without one of the further columns."""
        extra = dict(self.extra or {})
        del extra[name]
        return Rows(self.scores, self.truth, self.weights, extra or None)

    def split(self, numbers: Array) -> Iterator[tuple[int, Rows]]:
        """Given a number for each row, yield each that occurs, with its rows in their order."""
        if (numbers == numbers[0]).all():
            yield int(numbers[0]), self
            return
        order = numbers.argsort(kind="stable")
        rising = numbers.take(order)
        changes = (rising[1:] != rising[:-1]).nonzero()[0] + 1
        for members in np.split(order, changes):
            yield int(numbers[members[0]]), self.take(members)


def concatenate_rows(chunks: Sequence[Rows]) -> Rows:
    """Concatenate one or more chunks, which all have the same further columns."""
    first = chunks[0]
    if len(chunks) == 1:
        return first
    extra = None
    if first.extra:
        extras = [rows.extra or {} for rows in chunks]
        extra = {}
        for name in first.extra:
            extra[name] = concatenate_keys([columns[name] for columns in extras])
    scores = np.concatenate([rows.scores for rows in chunks])
    truth = np.concatenate([rows.truth for rows in chunks])
    return Rows(scores, truth, concatenate_weights(chunks), extra)


def concatenate_weights(chunks: Sequence[Rows]) -> Floats | None:
    """Concatenate the chunks' weights. If any chunk has some, the others' rows count 1 each.

    If any chunk has a weight for each entry, so does the result.
    """
    if all(rows.weights is None for rows in chunks):
        return None
    by_entry = any(rows.entry_weights is not None for rows in chunks)
    parts = []
    for rows in chunks:
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        if by_entry:
            weights = np.where(rows.truth == IGNORED, 0.0, weights.reshape(len(rows), -1))
        parts.append(weights)
    return np.concatenate(parts)
