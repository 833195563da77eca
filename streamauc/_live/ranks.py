"""The scores of two classes in order, with a running count of the pairs that rank right."""

from collections import Counter

import numpy as np
from sortedcontainers import SortedList

from streamauc._arrays import Bools, Floats


class Ranks:
    """All of its sums are integers, so none drifts."""

    __slots__ = ("_sorted", "_ties", "halves", "negatives", "positives")

    def __init__(self, scores: Floats, positive: Bools) -> None:
        neg, pos = np.sort(scores[~positive]), np.sort(scores[positive])
        lists = neg.tolist(), pos.tolist()
        self._sorted = [SortedList(side) for side in lists]
        # A dict finds a score's ties in a tenth of the time of a second search.
        self._ties = [dict(Counter(side)) for side in lists]
        self.negatives, self.positives = len(neg), len(pos)
        #: Twice the pairs in the right order, plus the tied ones.
        self.halves = int((neg.searchsorted(pos, "left") + neg.searchsorted(pos, "right")).sum())

    def add(self, score: float, positive: bool) -> None:
        self._count(score, positive, 1)
        self._sorted[positive].add(score)
        ties = self._ties[positive]
        ties[score] = ties.get(score, 0) + 1

    def remove(self, score: float, positive: bool) -> None:
        self._count(score, positive, -1)
        self._sorted[positive].remove(score)
        ties = self._ties[positive]
        if left := ties.pop(score) - 1:
            ties[score] = left

    def _count(self, score: float, positive: bool, step: int) -> None:
        other = not positive
        below = 2 * self._sorted[other].bisect_left(score) + self._ties[other].get(score, 0)
        if positive:
            self.halves += step * below
            self.positives += step
        else:
            self.halves += step * (2 * self.positives - below)
            self.negatives += step

    def below(self, threshold: float) -> tuple[int, int]:
        """How many negatives and positives score under the threshold."""
        return self._sorted[0].bisect_left(threshold), self._sorted[1].bisect_left(threshold)
