"""From scores to predicted classes, and from pairs of classes to each one's confusion counts."""

import math

import numpy as np

from streamauc._arrays import Array, Ints
from streamauc._buckets.pairs import Pairs
from streamauc._metrics.confusion import Confusion


def ranks_of(truth: Array, scores: Array) -> Ints:
    """How many classes come before each row's true one. As in arg-max, a tie goes to the first."""
    own = scores[np.arange(len(truth)), truth, None]
    ahead, level = scores > own, scores == own
    if np.count_nonzero(level) > len(truth):
        ahead |= level & (np.arange(scores.shape[1]) < truth[:, None])
    ranks: Ints = ahead.view(np.uint8).sum(axis=1, dtype=np.int32)
    return ranks


def per_class(pairs: Pairs, classes: int) -> Confusion[Array]:
    """Each class against the rest."""
    true, predicted, counts = pairs
    right = true == predicted
    tp, fp, fn = np.zeros((3, classes), counts.dtype)
    tp[true[right]] = counts[right]
    np.add.at(fp, predicted[~right], counts[~right])
    np.add.at(fn, true[~right], counts[~right])
    tn = counts.sum() - (tp + fp + fn)
    # That difference can lose light rows, but only for the few classes that touch most weight.
    for c in (2 * tn < counts.sum()).nonzero()[0]:
        tn[c] = counts[(true != c) & (predicted != c)].sum()
    none = np.full(classes, math.nan)
    return Confusion(tp, fp, fn, tn, none, none.copy(), np.ones(classes, bool))
