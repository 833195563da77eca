"""The sampling variance of the AUC (DeLong, DeLong and Clarke-Pearson, 1988), and its intervals."""

import math
from typing import NamedTuple

import numpy as np

from streamauc._arrays import Array, Floats
from streamauc._metrics import overlap
from streamauc._metrics.bounds import running
from streamauc._sketch.table import Table


class Interval(NamedTuple):
    """A confidence interval: it allows for the luck of which rows were sampled.

    Attributes:
        lower: Its lower end.
        upper: Its upper end.
    """

    lower: float
    upper: float


def placements(table: Table) -> Floats:
    """For a negative and for a positive in each bucket, the share of its pairs in the right order.

    The mean over either class is the AUC. The table must have both.
    """
    neg, pos = (counts / counts.sum() for counts in table.counts)
    return np.stack([running(pos[::-1])[-2::-1] + pos / 2, running(neg)[:-1] + neg / 2])


def variance_of_mean(values: Floats, weights: Array, size: float) -> float:
    """The variance of a weighted mean over `size` independent rows; NaN with fewer than 2."""
    if not size >= 2 - 1e-9:
        return math.nan
    shares = weights / weights.sum()
    return float((shares * (values - (shares * values).sum()) ** 2).sum() / (size - 1))


def auc_variance(table: Table) -> float:
    sizes = table.effective_rows
    if not sizes.all():
        return math.nan
    table = overlap.likely(table)
    return sum(map(variance_of_mean, placements(table), table.counts, sizes))


def interval(area: float, variance: float, critical: float) -> Interval:
    """The normal interval, kept between 0 and 1."""
    reach = critical * math.sqrt(variance)
    return Interval(*np.clip([area - reach, area + reach], 0, 1).tolist())
