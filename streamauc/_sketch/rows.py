"""Checked rows on their way into a state."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from streamauc._arrays import Array, Floats

#: A single row, since a NumPy call costs as much as many of these: its score, whether it is
#: positive, its weight or None, and in a time window its pane.
Event: TypeAlias = tuple[Any, ...]
#: Marks a multilabel entry that counts for neither side.
IGNORED = -1


@dataclass(slots=True, eq=False)
class Rows:
    """Arrays whose first axis runs over the rows. Once read, they are never changed."""

    #: Native float32 or float64 without NaN: one a row, or with several classes, a row of them.
    scores: Array
    #: With two classes, whether the row is positive.
    truth: Array
    #: Above 0. Several labels may have one for each score, which is 0 where that is ignored.
    weights: Floats | None = None
    #: Further columns by name, such as each row's group.
    extra: Mapping[str, Array] | None = None

    @classmethod
    def of_events(cls, events: Sequence[Event]) -> Rows:
        def column(place: int, dtype: type) -> Array:
            return np.fromiter(map(itemgetter(place), events), dtype, len(events))

        rows = cls(column(0, np.float64), column(1, bool))
        if any(map(itemgetter(2), events)):
            rows.weights = np.array([event[2] or 1.0 for event in events])
        return rows.beside("pane", column(3, np.int64)) if events and len(events[0]) > 3 else rows

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def entry_weights(self) -> Floats | None:
        return self.weights if self.weights is not None and self.weights.ndim == 2 else None

    @property
    def row_weights(self) -> Floats | None:
        """Where each entry has a weight, the mean of those that count."""
        if (each := self.entry_weights) is None:
            return self.weights
        return np.asarray(each.sum(axis=1) / np.count_nonzero(each, axis=1))

    def take(self, which: Array) -> Rows:
        weights = None if self.weights is None else self.weights.take(which, 0)
        extra = self.extra and {name: column.take(which, 0) for name, column in self.extra.items()}
        return Rows(self.scores.take(which, 0), self.truth.take(which, 0), weights, extra)

    def column(self, name: str) -> Array:
        """Return one of the further columns."""
        return (self.extra or {})[name]

    def beside(self, name: str, column: Array) -> Rows:
        return Rows(self.scores, self.truth, self.weights, {**(self.extra or {}), name: column})

    def detach(self, name: str) -> tuple[Array, Rows]:
        """Return one of the further columns, and the rows without it."""
        extra = dict(self.extra or {})
        return extra.pop(name), Rows(self.scores, self.truth, self.weights, extra or None)

    def split(self, numbers: Array) -> Iterator[tuple[int, Rows]]:
        """Yield each number that occurs, with its rows in their order."""
        if (numbers == numbers[0]).all():
            yield int(numbers[0]), self
            return
        order = numbers.argsort(kind="stable")
        rising = numbers.take(order)
        for own in np.split(order, (rising[1:] != rising[:-1]).nonzero()[0] + 1):
            yield int(numbers[own[0]]), self.take(own)


def joined(chunks: Sequence[Rows]) -> Rows:
    first = chunks[0]
    if len(chunks) == 1:
        return first
    extras = [rows.extra or {} for rows in chunks] if first.extra else [{}]
    return Rows(
        np.concatenate([rows.scores for rows in chunks]),
        np.concatenate([rows.truth for rows in chunks]),
        joined_weights(chunks),
        {name: np.concatenate([extra[name] for extra in extras]) for name in extras[0]} or None,
    )


def joined_weights(chunks: Sequence[Rows]) -> Floats | None:
    """If any chunk has weights, the rows of the others count 1 each."""
    if all(rows.weights is None for rows in chunks):
        return None
    each = [np.ones(len(r)) if r.weights is None else r.weights for r in chunks]
    if any(weights.ndim == 2 for weights in each):
        counted = (rows.truth != IGNORED for rows in chunks)
        each = [w.reshape(len(w), -1) * own for w, own in zip(each, counted, strict=True)]
    return np.concatenate(each)
