"""Finds the segments whose AUC differs from the others' beyond noise.

Each is set against the mean of all the others, however small those are. The most extreme are marked
and taken out of that mean, and the rest are tested again. So a large broken segment gets one mark,
and does not make all the others look good.
"""

import numpy as np

from streamauc._arrays import Bools, Ints
from streamauc._verdicts.aucs import Aucs, critical_score, z_scores

#: A score counts as about the most extreme if it is at least this share of that one.
_NEARLY = 0.8


def outliers(aucs: Aucs, can_stand_out: Bools, chance: float) -> Ints:
    """Return -1 for each weak segment, 1 for each strong one, and 0 for the rest.

    Args:
        aucs: The segments.
        can_stand_out: Those to test. The others count only in the mean.
        chance: If all are alike, there is any mark with at most this chance.
    """
    marks = np.zeros(len(aucs.values), np.int64)
    unmarked = aucs.known
    tests = int(np.count_nonzero(can_stand_out[unmarked]))
    # To stand out is to differ from most, so no more than half of the segments can.
    marks_left = len(unmarked) // 2
    while tests > 0 and marks_left > 0:
        each = aucs.sums(unmarked)
        scores = z_scores(each, each.total().less(each), aucs.most_size) * can_stand_out[unmarked]
        limit = max(critical_score(chance, tests), _NEARLY * np.abs(scores).max())
        # Of two large segments, each is as far from the other. The weak one is then the news.
        side = -1 if scores.min() < -limit else 1
        beyond = np.flatnonzero(side * scores > limit)
        if len(beyond) == 0:
            break
        chosen = beyond[np.argsort(-side * scores[beyond], kind="stable")[:marks_left]]
        marks[unmarked[chosen]] = side
        marks_left -= len(chosen)
        unmarked = np.delete(unmarked, chosen)
    return marks
