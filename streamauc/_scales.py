"""Chooses the axis on which scores are drawn, for the plots and the report's page alike."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from streamauc._arrays import Floats

_TAIL = 0.001


class Scale(NamedTuple):
    forward: Callable[[Floats], Floats]
    back: Callable[[Floats], Floats]
    #: The open interval of scores that it can show.
    least: float
    most: float

    def shown(self, scores: Floats) -> Floats:
        return scores[(scores > self.least) & (scores < self.most)]

    def edges(self, left: float, right: float, bins: int) -> Floats:
        """The edges of bins that look equally wide."""
        start, end = self.forward(np.array([left, right]))
        return self.back(np.linspace(start, end, bins + 1))


SCALES = {
    "linear": Scale(np.asarray, np.asarray, -1e300, 1e300),
    "log": Scale(np.log, np.exp, 0, 1e300),
    "logit": Scale(
        lambda p: np.log(p) - np.log1p(-p), lambda x: np.exp(-np.logaddexp(0, -x)), 0, 1
    ),
}


def quantiles(each: Iterable[Any]) -> Floats:
    """Evenly spaced quantiles of every class of these `Buckets`, all in one sorted array."""
    wanted = np.linspace(_TAIL, 1 - _TAIL, 200)
    parts = [
        lowest[(counts / counts.sum()).cumsum().searchsorted(wanted)]
        for lowest, _, *classes in each
        for counts in classes
        if counts.any()
    ]
    return np.sort(np.concatenate([np.empty(0), *parts]))


def best_scale(scores: Floats) -> str:
    """The scale on which the fullest tenth of the axis is least full. Linear has a head start."""
    crowding = {"linear": 0.0}
    for name, scale in SCALES.items():
        shown = scale.shown(scores)
        fits = name == "linear" or ((scores >= scale.least) & (scores <= scale.most)).all()
        if fits and len(shown) and shown[0] < shown[-1]:
            places = scale.forward(scores.clip(shown[0], shown[-1]))
            if places[0] < places[-1]:
                fullest = np.histogram((places - places[0]) / (places[-1] - places[0]), 10)[0].max()
                crowding[name] = fullest * {"linear": 0.7, "log": 0.9, "logit": 1.0}[name]
    return min(crowding, key=crowding.__getitem__)


def shares(lowest: Floats, counts: Any, edges: Floats) -> Floats:
    """A class's share in each bin. The outer bins take in the scores beyond them."""
    homes = edges[1:-1].searchsorted(lowest, "right")
    return np.asarray(np.bincount(homes, counts / (counts.sum() or 1), len(edges) - 1))
