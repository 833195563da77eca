"""Counts of (true, predicted) pairs of class numbers. Only pairs that occur take memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamauc._arrays import Array, Floats, Ints
from streamauc._sketch.key_arrays import factorized


class Pairs(NamedTuple):
    true: Ints
    predicted: Ints
    #: float64 with weights, or int64.
    counts: Array

    @classmethod
    def of_rows(cls, true: Ints, predicted: Ints, weights: Floats | None) -> Pairs:
        return cls(true, predicted, np.ones(len(true), np.int64) if weights is None else weights)

    def renumbered(self, numbers: Ints) -> Pairs:
        return Pairs(numbers.take(self.true), numbers.take(self.predicted), self.counts)


NO_PAIRS = Pairs(*np.zeros((3, 0), np.int64))


def summed(parts: Sequence[Pairs]) -> Pairs:
    """Add up equal pairs, and sort them."""
    true, predicted, counts = map(np.concatenate, zip(NO_PAIRS, *parts, strict=True))
    side = int(predicted.max(initial=0)) + 1
    keys, places = factorized(true * side + predicted)
    sums = np.zeros(len(keys), counts.dtype)
    np.add.at(sums, places, counts)
    return Pairs(keys // side, keys % side, sums)
