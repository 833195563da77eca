"""The scores of two classes in order, with a running count of the pairs that rank right."""

from bisect import bisect_left, bisect_right, insort
from collections import Counter

import numpy as np
from sortedcontainers import SortedList

from streamauc._arrays import Floats
from streamauc._sketch.rows import Event, Rows

# Up to this size, moving a list's tail costs less than a SortedList's own bookkeeping.
_SHORT = 8192


class ShortRanks:
    """Its sums are integers, so none drifts."""

    __slots__ = ("halves", "neg", "pairs", "pos", "stop", "weighted")

    def __init__(self, neg: Floats, pos: Floats) -> None:
        self.neg: list[float] = neg.tolist()
        self.pos: list[float] = pos.tolist()
        #: Twice the pairs in the right order, plus the tied ones; and all pairs.
        self.halves, self.pairs = _halves(neg, pos), len(neg) * len(pos)
        #: How far into a log these rows reach, and how many of them have a weight.
        self.stop = self.weighted = 0

    def swap(self, old: Event | None, new: Event) -> None:
        """Let one row go, if any, and take another."""
        halves, neg, pos = self.halves, self.neg, self.pos
        if old:
            score, positive, weight = old
            own, other = (pos, neg) if positive else (neg, pos)
            size, below = len(other), bisect_left(other, score)
            below += bisect_right(other, score) if below < size and other[below] == score else below
            halves -= below if positive else 2 * size - below
            del own[bisect_left(own, score)]
            if weight:
                self.weighted -= 1
        score, positive, weight = new
        own, other = (pos, neg) if positive else (neg, pos)
        size, below = len(other), bisect_left(other, score)
        below += bisect_right(other, score) if below < size and other[below] == score else below
        insort(own, score)
        self.halves = halves + (below if positive else 2 * size - below)
        self.pairs = size * len(own)
        if weight:
            self.weighted += 1

    def below(self, threshold: float) -> tuple[int, int]:
        """How many negatives and positives score under the threshold."""
        return bisect_left(self.neg, threshold), bisect_left(self.pos, threshold)


class LongRanks:
    """The same, in O(log size) for each row."""

    __slots__ = ("_ties", "halves", "neg", "pairs", "pos", "stop", "weighted")

    def __init__(self, neg: Floats, pos: Floats) -> None:
        lists: list[list[float]] = [neg.tolist(), pos.tolist()]
        self.neg, self.pos = (SortedList(side) for side in lists)
        # A dict finds a score's ties in a fraction of the time of a second search.
        self._ties = [dict(Counter(side)) for side in lists]
        self.halves, self.pairs = _halves(neg, pos), len(neg) * len(pos)
        self.stop = self.weighted = 0

    def swap(self, old: Event | None, new: Event) -> None:
        if old:
            self._count(old, -1)
        self._count(new, 1)

    def below(self, threshold: float) -> tuple[int, int]:
        return self.neg.bisect_left(threshold), self.pos.bisect_left(threshold)

    def _count(self, row: Event, step: int) -> None:
        score, positive, weight = row
        own, other = (self.pos, self.neg) if positive else (self.neg, self.pos)
        size, below = (
            len(other),
            2 * other.bisect_left(score) + self._ties[not positive].get(score, 0),
        )
        self.halves += step * (below if positive else 2 * size - below)
        self.pairs += step * size
        if weight:
            self.weighted += step
        if ties := self._ties[positive].pop(score, 0) + step:
            self._ties[positive][score] = ties
        (own.add if step > 0 else own.remove)(score)


Ranks = ShortRanks | LongRanks


def ranks_of(rows: Rows, most: int) -> Ranks:
    """Start from these rows, for a window that holds at most `most`."""
    kind = ShortRanks if most <= _SHORT else LongRanks
    return kind(np.sort(rows.scores[~rows.truth]), np.sort(rows.scores[rows.truth]))


def _halves(neg: Floats, pos: Floats) -> int:
    return int((neg.searchsorted(pos, "left") + neg.searchsorted(pos, "right")).sum())
