"""A sparse confusion matrix, as counts of (true, predicted) pairs of class numbers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamauc._arrays import Array, Floats, Ints
from streamauc._sketch.key_arrays import factorized


class ClassPairs(NamedTuple):
    """Three arrays with an item for each pair. Only the pairs that occur take memory."""

    true: Ints
    predicted: Ints
    #: These are int64, or with weights float64.
    counts: Array

    @classmethod
    def of_rows(cls, true: Ints, predicted: Ints, weights: Floats | None) -> ClassPairs:
        """Make one pair for each row. Equal pairs are not yet added up."""
        counts = np.ones(len(true), np.int64) if weights is None else weights
        return cls(true, predicted, counts)

    def renumbered(self, numbers: Ints) -> ClassPairs:
        """Return the same pairs, with `numbers[k]` in place of each class k."""
        return ClassPairs(numbers.take(self.true), numbers.take(self.predicted), self.counts)


NO_CLASS_PAIRS = ClassPairs(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.int64))


def sum_class_pairs(parts: Sequence[ClassPairs]) -> ClassPairs:
    """Add up the equal pairs of any number of parts, and sort them by true, then predicted."""
    parts = [NO_CLASS_PAIRS, *parts]
    true = np.concatenate([part.true for part in parts])
    predicted = np.concatenate([part.predicted for part in parts])
    counts = np.concatenate([part.counts for part in parts])

    width = int(predicted.max(initial=0)) + 1
    keys, places = factorized(true * width + predicted)
    sums = np.zeros(len(keys), counts.dtype)
    np.add.at(sums, places, counts)
    return ClassPairs(keys // width, keys % width, sums)
