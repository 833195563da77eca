"""The sorted scores of two classes, with a running count of the pairs that rank right.

The AUC is `half_wins / (2 * pairs)`, where a (positive, negative) pair in the right order counts 2
and a tied pair counts 1. Both are integers, so no rounding builds up.

There are two classes with the same members. For a window of 1,000 rows, plain lists are nearly
twice as quick as `SortedList`, but their cost grows with the size.
"""

from bisect import bisect_left, bisect_right, insort
from collections import Counter

import numpy as np
from sortedcontainers import SortedList

from streamauc._arrays import Floats
from streamauc._sketch.rows import Event, Rows

# Up to this size, moving a list's tail costs less than a SortedList's own bookkeeping.
_MOST_IN_LISTS = 8192


class ListRanks:
    """Ranks in plain lists, for a small window."""

    __slots__ = ("half_wins", "negatives", "pairs", "positives", "stop", "weighted_rows")

    def __init__(self, negatives: Floats, positives: Floats) -> None:
        self.negatives: list[float] = negatives.tolist()
        self.positives: list[float] = positives.tolist()
        self.half_wins = _half_wins(negatives, positives)
        self.pairs = len(negatives) * len(positives)
        #: How far into the log these rows reach.
        self.stop = 0
        #: The counts ignore weights, so they give the AUC only while this is 0.
        self.weighted_rows = 0

    def swap(self, old: Event | None, new: Event) -> None:
        """Let one row go, if there is one, and take another.

        Both steps are written out, since a call for each would cost a tenth of the time.
        """
        if old:
            score, is_positive, weight = old
            same_class = self.positives if is_positive else self.negatives
            rivals = self.negatives if is_positive else self.positives
            size = len(rivals)
            below = bisect_left(rivals, score)
            has_ties = below < size and rivals[below] == score
            halves = below + bisect_right(rivals, score) if has_ties else 2 * below
            self.half_wins -= halves if is_positive else 2 * size - halves
            del same_class[bisect_left(same_class, score)]
            if weight:
                self.weighted_rows -= 1

        score, is_positive, weight = new
        same_class = self.positives if is_positive else self.negatives
        rivals = self.negatives if is_positive else self.positives
        size = len(rivals)
        below = bisect_left(rivals, score)
        has_ties = below < size and rivals[below] == score
        halves = below + bisect_right(rivals, score) if has_ties else 2 * below
        self.half_wins += halves if is_positive else 2 * size - halves
        insort(same_class, score)
        self.pairs = size * len(same_class)
        if weight:
            self.weighted_rows += 1

    def below(self, threshold: float) -> tuple[int, int]:
        """Count the negatives and the positives that score under the threshold."""
        return bisect_left(self.negatives, threshold), bisect_left(self.positives, threshold)


class SortedListRanks:
    """Ranks that take O(log size) for each row, for a large window."""

    __slots__ = ("_ties", "half_wins", "negatives", "pairs", "positives", "stop", "weighted_rows")

    def __init__(self, negatives: Floats, positives: Floats) -> None:
        self.negatives: SortedList[float] = SortedList(negatives.tolist())
        self.positives: SortedList[float] = SortedList(positives.tolist())
        # For each class, how many rows have each score. That is quicker than a second search.
        self._ties = dict(Counter(self.negatives)), dict(Counter(self.positives))
        self.half_wins = _half_wins(negatives, positives)
        self.pairs = len(negatives) * len(positives)
        self.stop = 0
        self.weighted_rows = 0

    def swap(self, old: Event | None, new: Event) -> None:
        """Let one row go, if there is one, and take another."""
        if old:
            self._count(old, -1)
        self._count(new, 1)

    def below(self, threshold: float) -> tuple[int, int]:
        """Count the negatives and the positives that score under the threshold."""
        return self.negatives.bisect_left(threshold), self.positives.bisect_left(threshold)

    def _count(self, row: Event, sign: int) -> None:
        """Add a row, or with a sign of -1, remove it."""
        score, is_positive, weight = row
        same_class = self.positives if is_positive else self.negatives
        rivals = self.negatives if is_positive else self.positives
        size = len(rivals)
        halves = 2 * rivals.bisect_left(score) + self._ties[not is_positive].get(score, 0)
        self.half_wins += sign * (halves if is_positive else 2 * size - halves)
        self.pairs += sign * size
        if weight:
            self.weighted_rows += sign

        ties = self._ties[is_positive]
        tied_rows = ties.pop(score, 0) + sign
        if tied_rows:
            ties[score] = tied_rows
        if sign > 0:
            same_class.add(score)
        else:
            same_class.remove(score)


Ranks = ListRanks | SortedListRanks


def ranks_of(rows: Rows, size: int) -> Ranks:
    """Return the ranks of these rows, for a window of this size."""
    negatives = np.sort(rows.scores[~rows.truth])
    positives = np.sort(rows.scores[rows.truth])
    if size <= _MOST_IN_LISTS:
        return ListRanks(negatives, positives)
    return SortedListRanks(negatives, positives)


def _half_wins(negatives: Floats, positives: Floats) -> int:
    below = negatives.searchsorted(positives, "left")
    below_or_tied = negatives.searchsorted(positives, "right")
    return int((below + below_or_tied).sum())
