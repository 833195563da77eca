"""From pairs of classes to each one's confusion counts."""

import math

import numpy as np

from streamauc._arrays import Array
from streamauc._metrics.confusion import Confusion
from streamauc._sketch.pairs import Pairs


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
