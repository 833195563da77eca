"""The scores of two classes in order, with a running count of the pairs that rank right."""

from bisect import bisect_left, bisect_right, insort
from collections import Counter

import numpy as np
from sortedcontainers import SortedList

from streamauc._arrays import Bools, Floats

# Up to this size, moving a list's tail costs less than a SortedList's own bookkeeping.
_SHORT = 8192


class ShortRanks:
    """Its sums are integers, so none drifts."""

    __slots__ = ("halves", "neg", "pairs", "pos")

    def __init__(self, neg: Floats, pos: Floats) -> None:
        self.neg: list[float] = neg.tolist()
        self.pos: list[float] = pos.tolist()
        #: Twice the pairs in the right order, plus the tied ones; and all pairs.
        self.halves, self.pairs = _halves(neg, pos), len(neg) * len(pos)

    def add(self, score: float, positive: bool) -> None:
        other = self.neg if positive else self.pos
        size, below = len(other), bisect_left(other, score)
        below += bisect_right(other, score) if below < size and other[below] == score else below
        self.halves += below if positive else 2 * size - below
        self.pairs += size
        insort(self.pos if positive else self.neg, score)

    def remove(self, score: float, positive: bool) -> None:
        own, other = (self.pos, self.neg) if positive else (self.neg, self.pos)
        size, below = len(other), bisect_left(other, score)
        below += bisect_right(other, score) if below < size and other[below] == score else below
        self.halves -= below if positive else 2 * size - below
        self.pairs -= size
        del own[bisect_left(own, score)]

    def below(self, threshold: float) -> tuple[int, int]:
        """How many negatives and positives score under the threshold."""
        return bisect_left(self.neg, threshold), bisect_left(self.pos, threshold)


class LongRanks:
    """The same, in O(log size) for each row."""

    __slots__ = ("_ties", "halves", "neg", "pairs", "pos")

    def __init__(self, neg: Floats, pos: Floats) -> None:
        lists: list[list[float]] = [neg.tolist(), pos.tolist()]
        self.neg, self.pos = (SortedList(side) for side in lists)
        # A dict finds a score's ties in a fraction of the time of a second search.
        self._ties = [dict(Counter(side)) for side in lists]
        self.halves, self.pairs = _halves(neg, pos), len(neg) * len(pos)

    def add(self, score: float, positive: bool) -> None:
        self._count(score, positive, 1)
        (self.pos if positive else self.neg).add(score)

    def remove(self, score: float, positive: bool) -> None:
        self._count(score, positive, -1)
        (self.pos if positive else self.neg).remove(score)

    def below(self, threshold: float) -> tuple[int, int]:
        return self.neg.bisect_left(threshold), self.pos.bisect_left(threshold)

    def _count(self, score: float, positive: bool, step: int) -> None:
        other = self.neg if positive else self.pos
        below = 2 * other.bisect_left(score) + self._ties[not positive].get(score, 0)
        self.halves += step * (below if positive else 2 * len(other) - below)
        self.pairs += step * len(other)
        if ties := self._ties[positive].pop(score, 0) + step:
            self._ties[positive][score] = ties


def ranks_of(scores: Floats, positive: Bools, most: int) -> ShortRanks | LongRanks:
    """Start from these rows, for a window that holds at most `most`."""
    kind = ShortRanks if most <= _SHORT else LongRanks
    return kind(np.sort(scores[~positive]), np.sort(scores[positive]))


def _halves(neg: Floats, pos: Floats) -> int:
    return int((neg.searchsorted(pos, "left") + neg.searchsorted(pos, "right")).sum())
