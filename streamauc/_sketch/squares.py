"""Sums of squared weights, which give each class's effective number of rows (Kish, 1965).

The squares of tiny weights underflow. So the sums have the shape (2, classes): the plain ones, and
then those of weights scaled up (Blue, 1978). The second are read only if the first are tiny.
"""

import numpy as np

from streamauc._arrays import Array, Floats
from streamauc._sketch.rows import Rows

#: Below this a plain sum may have lost its terms.
LEAST = 1e-290
_SCALE = 2.0**600
# A larger weight makes the plain sum good by itself, and would overflow the scaled one.
_MOST_SCALED = 2.0**-450


def of_counts(totals: Array) -> Floats:
    """For rows without weights."""
    return np.stack([totals, np.zeros_like(totals)]).astype(np.float64)


def scaled(weights: Floats) -> Floats:
    return np.square(np.minimum(weights, _MOST_SCALED) * _SCALE)


def of_rows(rows: Rows) -> Floats:
    sums = np.zeros((2, 2))
    if rows.weights is None:
        positives = np.count_nonzero(rows.truth)
        sums[0] = len(rows) - positives, positives
        return sums

    def by_class(squares: Floats) -> tuple[float, float]:
        of_positives = squares * rows.truth
        squares -= of_positives
        return squares.sum(), of_positives.sum()

    sums[0] = by_class(np.square(rows.weights))
    if sums[0].min() < LEAST:
        sums[1] = by_class(scaled(rows.weights))
    return sums


def effective_rows(totals: Array, sums: Floats) -> Floats:
    """(sum of weights)^2 / (sum of squares) for each class, or 0 if that cannot be told."""
    tiny = sums[0] < LEAST
    roots = np.sqrt(np.where(tiny, sums[1], sums[0]))
    totals = totals * np.where(tiny, _SCALE, 1.0)
    sizes: Floats = np.divide(totals, roots, out=np.zeros(2), where=roots > 0) ** 2
    return sizes
