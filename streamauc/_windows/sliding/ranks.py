"""A sliding window's negative and positive scores, sorted, with running counts for their AUC.

The AUC is `half_wins / (2 * pairs)`, where a (positive, negative) pair in the right order counts 2
and a tied pair counts 1. Both are integers, so no rounding builds up.

`ListRanks` and `SortedListRanks` are interchangeable. For a window of 1,000 rows the first is
nearly twice as quick, but its cost grows with the size. Either belongs to a `RowLog`, which lists
the window's rows in the order that they came.

A row is an `Event`. Its weight is None if it came without one, and is never 0.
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
        #: The index in `RowLog.rows` after the newest of these rows. Only the `RowLog` sets it.
        self.stop = 0
        #: The counts ignore weights, so they give the AUC only while this is 0. The `RowLog` sets
        #: the first value, and `swap` keeps it up to date.
        self.weighted_rows = 0

    def swap(self, old: Event | None, new: Event) -> None:
        """Remove the old row, if there is one, and add the new one.

        Both steps are written out, since a function call for each would add 10% to the time.
        `halves` counts 2 for each row of the other class that scores lower, and 1 for each tie.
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
    """The same as `ListRanks`, in O(log size) for each row, for a large window."""

    __slots__ = ("_counts", "half_wins", "negatives", "pairs", "positives", "stop", "weighted_rows")

    def __init__(self, negatives: Floats, positives: Floats) -> None:
        self.negatives: SortedList[float] = SortedList(negatives.tolist())
        self.positives: SortedList[float] = SortedList(positives.tolist())
        # For each class, how many rows have each score. This counts ties without a second search.
        self._counts = dict(Counter(self.negatives)), dict(Counter(self.positives))
        self.half_wins = _half_wins(negatives, positives)
        self.pairs = len(negatives) * len(positives)
        self.stop = 0
        self.weighted_rows = 0

    def swap(self, old: Event | None, new: Event) -> None:
        """Remove the old row, if there is one, and add the new one."""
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
        halves = 2 * rivals.bisect_left(score) + self._counts[not is_positive].get(score, 0)
        self.half_wins += sign * (halves if is_positive else 2 * size - halves)
        self.pairs += sign * size
        if weight:
            self.weighted_rows += sign

        counts = self._counts[is_positive]
        count = counts.pop(score, 0) + sign
        if count:
            counts[score] = count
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
