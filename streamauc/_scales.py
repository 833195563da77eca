"""Chooses the axis on which scores are drawn, and bins them along it.

The plots and the report's page both use this, so that they show scores alike.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from streamauc._arrays import Floats

#: The share of each class that an axis may leave out at each end.
_TAIL = 0.001
_QUANTILES_PER_CLASS = 200
#: Scores beyond this size are left off an axis, whose arithmetic could overflow on them.
_HUGE = 1e300
#: An axis is cut into this many equal parts. Its crowding is the number of scores in the fullest.
_PARTS_OF_AXIS = 10


class Scale(NamedTuple):
    """A mapping from scores to positions on an axis."""

    to_position: Callable[[Floats], Floats]
    to_score: Callable[[Floats], Floats]
    #: It shows the scores that lie strictly between these two.
    lower_limit: float
    upper_limit: float
    #: Its crowding is multiplied by this, so that a plainer scale wins a close contest.
    crowding_factor: float

    def shown(self, scores: Floats) -> Floats:
        """Return those of the scores that this scale can show."""
        return scores[(scores > self.lower_limit) & (scores < self.upper_limit)]

    def edges(self, left: float, right: float, bins: int) -> Floats:
        """Return the edges of bins from `left` to `right` that look equally wide."""
        start, end = self.to_position(np.array([left, right]))
        return self.to_score(np.linspace(start, end, bins + 1))


def _logit(probabilities: Floats) -> Floats:
    """Return the log odds."""
    return np.log(probabilities) - np.log1p(-probabilities)


def _sigmoid(logits: Floats) -> Floats:
    """Undo `_logit`, without overflow."""
    return np.exp(-np.logaddexp(0, -logits))


#: The scales, by their names in matplotlib.
SCALES = {
    "linear": Scale(np.asarray, np.asarray, -_HUGE, _HUGE, crowding_factor=0.7),
    "log": Scale(np.log, np.exp, 0, _HUGE, crowding_factor=0.9),
    "logit": Scale(_logit, _sigmoid, 0, 1, crowding_factor=1.0),
}


def quantiles(all_buckets: Iterable[Any]) -> Floats:
    """Return evenly spaced quantiles of each class of each `Buckets`, in one sorted array.

    They stand in for the scores when an axis is chosen, so that a rare class counts as much.
    """
    levels = np.linspace(_TAIL, 1 - _TAIL, _QUANTILES_PER_CLASS)
    found = [np.empty(0)]
    for lowest, _, negatives, positives in all_buckets:
        for counts in (negatives, positives):
            if counts.any():
                cumulative_shares = (counts / counts.sum()).cumsum()
                found.append(lowest[cumulative_shares.searchsorted(levels)])
    return np.sort(np.concatenate(found))


def best_scale(scores: Floats) -> str:
    """Return the name of the scale on which these sorted scores crowd least."""
    crowding = {"linear": 0.0}
    for name, scale in SCALES.items():
        within_limits = (scores >= scale.lower_limit) & (scores <= scale.upper_limit)
        if name == "linear" or within_limits.all():
            fullest = _scores_in_fullest_part(scores, scale)
            if fullest is not None:
                crowding[name] = fullest * scale.crowding_factor
    return min(crowding, key=lambda name: crowding[name])


def _scores_in_fullest_part(scores: Floats, scale: Scale) -> int | None:
    """Count the scores in the fullest part of an axis. Return None if the axis has no length."""
    shown = scale.shown(scores)
    if len(shown) == 0:
        return None
    positions = scale.to_position(scores.clip(shown[0], shown[-1]))
    length = positions[-1] - positions[0]
    if not length > 0:
        return None
    counts, _ = np.histogram((positions - positions[0]) / length, _PARTS_OF_AXIS)
    return int(counts.max())


def shares(lowest: Floats, counts: Any, edges: Floats) -> Floats:
    """Return a class's share in each bin, from its buckets' lowest scores and their counts.

    The outer bins take in the scores beyond them.
    """
    bins = edges[1:-1].searchsorted(lowest, "right")
    total = counts.sum() or 1
    return np.asarray(np.bincount(bins, counts / total, minlength=len(edges) - 1))
