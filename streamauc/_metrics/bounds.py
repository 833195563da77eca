"""Certified results, and the sums that the metrics share."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from streamauc._arrays import Array


class Bounds(NamedTuple):
    """Limits between which the exact value certainly lies.

    Attributes:
        lower: The least that it can be: a float, or an array with one for each class.
        upper: The most that it can be.
    """

    lower: Any
    upper: Any


class Bounded(NamedTuple):
    """A metric of one table, or with arrays for its value and bounds, of each of several."""

    value: Any
    bounds: Bounds
    #: How much each bucket adds to the width of the bounds, in any unit; or how to work that out.
    doubts: Array | Callable[[], Array]

    def most_in_doubt(self) -> int:
        return int((self.doubts() if callable(self.doubts) else self.doubts).argmax())

    @property
    def half_width(self) -> Any:
        return (self.bounds.upper - self.bounds.lower) / 2


UNDEFINED = Bounded(math.nan, Bounds(math.nan, math.nan), np.empty(0))


def slack(buckets: int, rounding: float = 0.0) -> float:
    """All that floating point can cost a metric in [0, 1].

    Each metric is a sum of one term per bucket, and is off by at most a few times the relative
    error of the counts, plus that of its terms and of NumPy's pairwise sum.
    """
    return 8 * rounding + (64 + buckets // 4096) * 2.0**-52


def padded(
    by: float, value: Any, lower: Any, upper: Any, doubts: Array | Callable[[], Array]
) -> Bounded:
    """Widen the bounds on a metric in [0, 1]."""
    lower, upper = np.maximum(lower - by, 0.0), np.minimum(upper + by, 1.0)
    value = np.minimum(np.maximum(value, lower), upper)
    return Bounded(plain(value), Bounds(plain(lower), plain(upper)), doubts)


def plain(values: Any) -> Any:
    """Give a Python number for a single value."""
    return values.item() if values.ndim == 0 else values


def running(counts: Array) -> Array:
    """Return the sums of the first 0, 1, ... n counts, along the last axis.

    With weights, the difference of two such sums can lose a light bucket altogether, so whatever
    is needed from the other end is summed from that end.
    """
    sums = np.zeros((*counts.shape[:-1], counts.shape[-1] + 1), counts.dtype)
    np.cumsum(counts, axis=-1, out=sums[..., 1:])
    return sums
