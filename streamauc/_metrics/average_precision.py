"""Average precision: the mean, over the positives, of the precision at their own score."""

import numpy as np

from streamauc._arrays import Floats
from streamauc._buckets.table import Table
from streamauc._metrics.bounds import UNDEFINED, Estimate, padded, running


def average_precision(table: Table) -> Estimate:
    if not table.pos.any():
        return UNDEFINED
    pos, neg = table.pos[::-1], table.neg[::-1]
    held = pos.nonzero()[0]
    # Going down, a bucket has p positives and n negatives, with a positives and b negatives above.
    # What follows are mean precisions over its p positives.
    p, n, a, b = (x[held].astype(np.float64) for x in (pos, neg, running(pos), running(neg)))
    m = b + n
    tied = (a + p) / (a + p + m)
    # At best the positives tie with each other, above the negatives.
    upper = (a + p) / (a + p + b)
    # At worst they come one by one below the negatives. An integral limits that sum from below.
    if table.weighted:
        lower = _mean_precision(a, m, p)
        middle = a + p / 2
    else:
        lower = ((a + 1) / (a + m + 1) + (p - 1) * _mean_precision(a + 1.5, m, p - 1)) / p
        middle = a + (p + 1) / 2
    with np.errstate(invalid="ignore"):  # half of the smallest weight is 0
        estimate = np.fmin(np.fmax(middle / (middle + b + n / 2), lower), upper)
    spread = table.spread[::-1][held]
    estimate, lower, upper = (np.where(spread, x, tied) for x in (estimate, lower, upper))

    share = p / p.sum()
    doubts = np.zeros(len(table))
    doubts[held] = share * (upper - lower)
    value, least, most = ((share * x).sum() / share.sum() for x in (estimate, lower, upper))
    return padded(table, value, least, most, doubts[::-1])


def _mean_precision(tp: Floats, fp: Floats, gain: Floats) -> Floats:
    """The mean of x / (x + fp) as x runs from tp to tp + gain."""
    start = np.where(fp > 0, tp + fp, 1.0)
    with np.errstate(over="ignore"):
        # Past these limits log1p(x) / x is 1 or 0 to well within rounding.
        growth = np.clip(gain / start, 1e-100, 1e100)
    mean: Floats = 1 - fp / start * (np.log1p(growth) / growth)
    return mean
