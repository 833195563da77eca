"""Counts of (true, predicted) pairs of class numbers. Only pairs that occur take memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamauc._arrays import Array, Floats, Ints

_FOLD_ROWS = 1 << 16
# What a waiting batch costs beyond its rows, counted in rows.
_BATCH_ROWS = 16


class Pairs(NamedTuple):
    true: Ints
    predicted: Ints
    #: float64 with weights, or int64.
    counts: Array


def summed(parts: Sequence[Pairs]) -> Pairs:
    """Add up equal pairs, and sort them."""
    true, predicted, counts = (np.concatenate(column) for column in zip(*parts, strict=True))
    side = int(max(true.max(initial=0), predicted.max(initial=0))) + 1
    places = true * side + predicted
    if side * side <= 4 * len(places):
        keys = np.arange(side * side)
    else:
        keys, places = np.unique(places, return_inverse=True)
    sums = np.zeros(len(keys), counts.dtype)
    np.add.at(sums, places, counts)
    met = sums > 0
    return Pairs(keys[met] // side, keys[met] % side, sums[met])


class Tally:
    """Its arrays are never changed in place, so tallies may share them."""

    def __init__(self, pairs: Pairs | None = None) -> None:
        none = np.zeros(0, np.int64)
        self._parts = [Pairs(none, none, none) if pairs is None else pairs]
        self._waiting = 0

    def add(self, true: Array, predicted: Array, weights: Floats | None) -> None:
        """Take rows, keeping no reference to their arrays."""
        counts = np.ones(len(true), np.int64) if weights is None else weights.copy()
        self._parts.append(Pairs(true.astype(np.int64), predicted.astype(np.int64), counts))
        self._waiting += len(true) + _BATCH_ROWS
        if self._waiting >= max(_FOLD_ROWS, len(self._parts[0].counts)):
            self.pairs()

    def pairs(self) -> Pairs:
        if self._waiting:
            self._parts, self._waiting = [summed(self._parts)], 0
        return self._parts[0]

    def renumbered(self, numbers: Ints) -> Pairs:
        true, predicted, counts = self.pairs()
        return summed([Pairs(numbers[true], numbers[predicted], counts)])
