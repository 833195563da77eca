"""Finds the segments whose AUC differs from the others' beyond noise.

Each is set against the mean of all the others, however small those are. Some are marked and taken
out of that mean, and the rest are tested again. So a large broken segment gets one mark, and does
not make all the others look good.

Weak segments are the news, so they are taken out first. But one strong segment makes all the others
look weak. So if that marks nearly all of them, the search starts again from the most extreme.
"""

import numpy as np

from streamauc._arrays import Bools, Ints
from streamauc._verdicts.aucs import Aucs, critical_score, z_scores

#: A score counts as about the most extreme if it is at least this share of that one.
_NEARLY = 0.8
#: The weak segments may be this share of all. Each counts by the square root of its weight, which
#: lies between counting segments and counting rows.
_MOST_WEAK = 0.7


def outliers(aucs: Aucs, can_stand_out: Bools, chance: float) -> Ints:
    """Return -1 for each weak segment, 1 for each strong one, and 0 for the rest.

    Args:
        aucs: The segments.
        can_stand_out: Those to test. The others count only in the mean.
        chance: If all are alike, there is any mark with at most this chance.
    """
    known = aucs.known
    tested = known[can_stand_out[known]]
    if len(tested) == 0:
        return np.zeros(len(aucs.values), np.int64)
    critical = critical_score(chance, len(tested))

    marks = _marks(aucs, can_stand_out, critical, weak_first=True)
    shares = np.sqrt(aucs.weights[tested])
    if shares[marks[tested] < 0].sum() > _MOST_WEAK * shares.sum():
        marks = _marks(aucs, can_stand_out, critical, weak_first=False)

    # An early mark may have been owed to others that have since been taken out.
    for side in (1, -1):
        marked = np.flatnonzero(marks == side)
        usual = aucs.sums(known[marks[known] == 0]).total()
        scores = z_scores(aucs.sums(marked), usual, aucs.most_size)
        marks[marked[side * scores <= critical]] = 0
    return marks


def _marks(aucs: Aucs, can_stand_out: Bools, critical: float, *, weak_first: bool) -> Ints:
    """Mark the segments whose scores are beyond `critical`, a few at a time."""
    marks = np.zeros(len(aucs.values), np.int64)
    unmarked = aucs.known
    # Where all segments differ, marks on about half of them tell the most.
    marks_left = len(unmarked) if weak_first else len(unmarked) // 2 + 1
    while marks_left > 0:
        each = aucs.sums(unmarked)
        scores = z_scores(each, each.total().less(each), aucs.most_size) * can_stand_out[unmarked]
        # Of two large segments, each is as far from the other. The weak one is then the news.
        is_weak_next = weak_first or -scores.min() > _NEARLY * scores.max()
        side = -1 if is_weak_next and scores.min() < -critical else 1
        distances = side * scores
        beyond = np.flatnonzero(distances > max(critical, _NEARLY * distances.max()))
        if len(beyond) == 0:
            break
        chosen = beyond[np.argsort(-distances[beyond], kind="stable")[:marks_left]]
        marks[unmarked[chosen]] = side
        marks_left -= len(chosen)
        unmarked = np.delete(unmarked, chosen)
    return marks
