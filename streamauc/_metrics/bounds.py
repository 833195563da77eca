"""Certified results, and the sums that the metrics share."""

import math
from typing import NamedTuple

import numpy as np

from streamauc._arrays import Array
from streamauc._buckets.table import Table


class Bounds(NamedTuple):
    """Limits between which the exact value certainly lies."""

    lower: float
    upper: float


class Estimate(NamedTuple):
    value: float
    bounds: Bounds
    #: How much each bucket adds to the width of the bounds, in any unit.
    doubts: Array

    @property
    def half_width(self) -> float:
        return (self.bounds.upper - self.bounds.lower) / 2


UNDEFINED = Estimate(math.nan, Bounds(math.nan, math.nan), np.empty(0))


def padded(table: Table, value: float, lower: float, upper: float, doubts: Array) -> Estimate:
    """Widen bounds on a metric in [0, 1] by all that floating point can have cost them.

    Each metric is a sum of one term per bucket, and is off by at most a few times the relative
    error of the counts, plus that of its terms and of NumPy's pairwise sum.
    """
    slack = 8 * table.rounding + (64 + len(table) // 4096) * 2.0**-52
    lower, upper = max(float(lower) - slack, 0.0), min(float(upper) + slack, 1.0)
    return Estimate(min(max(float(value), lower), upper), Bounds(lower, upper), doubts)


def running(counts: Array) -> Array:
    """Return the sums of the first 0, 1, ... n counts.

    With weights, the difference of two such sums can lose a light bucket altogether, so whatever
    is needed from the other end is summed from that end.
    """
    sums = np.zeros(len(counts) + 1, counts.dtype)
    np.cumsum(counts, out=sums[1:])
    return sums
