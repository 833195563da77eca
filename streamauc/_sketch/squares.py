"""Sums of squared weights, which give each class's effective number of rows (Kish, 1965).

The squares of tiny weights underflow, so two sums are kept for each class (Blue, 1978). In an array
of the shape (2, classes), the first row has the plain sums, and the second has those of the weights
scaled up. A scaled sum is read only where the plain one is below `MIN_PLAIN_SUM`. Both sums are
saved, so that limit and the scale are part of the saved format.
"""

import numpy as np

from streamauc._arrays import Array, Bools, Floats
from streamauc._sketch.rows import Rows

#: A plain sum below this may have lost terms to underflow.
MIN_PLAIN_SUM = 1e-290
_SCALE = 2.0**600
#: Weights are clipped to this in the scaled sum, lest it overflow. The square of a greater weight
#: is above `MIN_PLAIN_SUM`, so the scaled sum is then never read.
_MAX_SCALED_WEIGHT = 2.0**-450


def of_counts(totals: Array) -> Floats:
    """Return the sums for rows without weights, from each class's number of rows."""
    return np.stack([totals, np.zeros_like(totals)]).astype(np.float64)


def scaled(weights: Floats) -> Floats:
    """Return each weight's term in the scaled sum."""
    return np.square(np.minimum(weights, _MAX_SCALED_WEIGHT) * _SCALE)


def of_rows(rows: Rows) -> Floats:
    """Return the sums for rows of two classes. A row without a weight counts as 1."""
    sums = np.zeros((2, 2))
    if rows.weights is None:
        positives = np.count_nonzero(rows.truth)
        sums[0] = len(rows) - positives, positives
        return sums
    sums[0] = _sum_by_class(np.square(rows.weights), rows.truth)
    if sums[0].min() < MIN_PLAIN_SUM:
        sums[1] = _sum_by_class(scaled(rows.weights), rows.truth)
    return sums


def _sum_by_class(terms: Floats, truth: Bools) -> tuple[float, float]:
    """Return the sums of the negatives' terms and of the positives'. This overwrites `terms`."""
    of_positives = terms * truth
    terms -= of_positives
    return terms.sum(), of_positives.sum()


def effective_rows(totals: Array, sums: Floats) -> Floats:
    """Return (sum of weights)^2 / (sum of squares) for each class, or 0 if `sums` has 0 or NaN."""
    is_tiny = sums[0] < MIN_PLAIN_SUM
    roots = np.sqrt(np.where(is_tiny, sums[1], sums[0]))
    totals = totals * np.where(is_tiny, _SCALE, 1.0)
    ratios: Floats = np.divide(totals, roots, out=np.zeros(roots.shape), where=roots > 0)
    return ratios**2
