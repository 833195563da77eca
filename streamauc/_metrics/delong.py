"""The sampling variance of the AUC (DeLong, DeLong and Clarke-Pearson, 1988), and its intervals."""

import bisect
import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from streamauc._arrays import Array, Floats
from streamauc._buckets.table import Table
from streamauc._metrics import overlap, sides
from streamauc._metrics.bounds import running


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


def interval(
    centre: float, variance: float, level: float, least: float, alternative: str = "two-sided"
) -> Interval:
    """The normal interval, kept between `least` and 1."""

    def reach(chance: float) -> float:
        return -NormalDist().inv_cdf(chance) * math.sqrt(variance)

    return Interval(*np.clip(sides.ends(centre, reach, level, alternative), least, 1).tolist())


def score_interval(area: float, sizes: Floats, level: float) -> Interval:
    """All AUCs within whose own noise this one lies (Newcombe, 2006, method 5).

    `sizes` has the rows of each class. The variance is Hanley and McNeil's, made symmetric.
    """
    if math.isnan(area) or not sizes.all():
        return Interval(math.nan, math.nan)
    z, pairs = -NormalDist().inv_cdf((1 - level) / 2), float(sizes.prod())
    others, steps = float(sizes.mean()) - 1, 2**52

    def lower_end(found: float) -> float:
        def fits(step: int) -> bool:
            x = found * step / steps
            variance = x * (1 - x) * (1 + others * ((1 - x) / (2 - x) + x / (1 + x))) / pairs
            return (found - x) ** 2 <= z * z * variance

        return found * bisect.bisect_left(range(steps), True, key=fits) / steps

    return Interval(lower_end(area), 1 - lower_end(1 - area))
