"""A metric's value with certain bounds, and the helpers that the formulas share.

A bucket that holds several distinct scores is called spread. The order of its rows is lost, so a
metric is known only to lie between its values for the worst and the best order. The bounds also
allow for the rounding of floats.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from streamauc._arrays import Array, Floats

#: So many buckets fit the processor's cache.
_BLOCK_BUCKETS = 1 << 15

#: How much each bucket adds to the width of some bounds, in any unit. Where that is costly to work
#: out, it is given as a function, which is called only if a warning needs it.
BucketWidths: TypeAlias = Array | Callable[[], Array]


class Bounds(NamedTuple):
    """Limits between which the exact value certainly lies.

    Attributes:
        lower: The least that it can be: a float, or an array with one for each class.
        upper: The most that it can be.
    """

    lower: Any
    upper: Any


class BoundedValue(NamedTuple):
    """A metric's estimate and its bounds. For several tables at once, these are arrays."""

    value: Any
    bounds: Bounds
    width_by_bucket: BucketWidths

    def most_in_doubt(self) -> int:
        """Return the number of the bucket that adds most to the width of the bounds."""
        widths = self.width_by_bucket
        if callable(widths):
            widths = widths()
        return int(widths.argmax())

    def without_widths(self) -> "BoundedValue":
        """Return only the estimate and its bounds, which hold no reference to a table."""
        return self._replace(width_by_bucket=UNDEFINED.width_by_bucket)

    @property
    def half_width(self) -> Any:
        """Half the distance between the bounds."""
        return (self.bounds.upper - self.bounds.lower) / 2


UNDEFINED = BoundedValue(math.nan, Bounds(math.nan, math.nan), np.empty(0))


def rounding_error(buckets: int, count_error: float = 0.0) -> float:
    """Return the most by which floating point can move a metric that lies in [0, 1].

    Each metric is a sum of one term per bucket. It is off by at most a few times the relative error
    of the counts (`Table.rounding`), plus the error of its terms and of NumPy's pairwise sum.
    """
    return 8 * count_error + (64 + buckets // 4096) * 2.0**-52


def widened(
    margin: float, value: Any, lower: Any, upper: Any, width_by_bucket: BucketWidths
) -> BoundedValue:
    """Move each bound outwards by `margin`, but not out of [0, 1]. Keep the value between them."""
    lower = np.maximum(lower - margin, 0.0)
    upper = np.minimum(upper + margin, 1.0)
    value = np.minimum(np.maximum(value, lower), upper)
    bounds = Bounds(number_if_single(lower), number_if_single(upper))
    return BoundedValue(number_if_single(value), bounds, width_by_bucket)


def number_if_single(values: Any) -> Any:
    """Return a single NumPy value as a Python number, and an array as it is."""
    return values.item() if values.ndim == 0 else values


def running_sums(counts: Array) -> Array:
    """Return the sums of the first 0, 1, ... n counts, along the last axis.

    With weights, the difference of two such sums can lose a light bucket altogether. So a formula
    that needs sums from the other end reverses the counts, and never subtracts from the total.
    """
    sums = np.zeros((*counts.shape[:-1], counts.shape[-1] + 1), counts.dtype)
    np.cumsum(counts, axis=-1, out=sums[..., 1:])
    return sums


def write_running_sums(counts: Array, out: Floats) -> None:
    """Write the `running_sums` of counts as floats, without a copy of all of them in that type.

    On a table of millions of buckets, fresh memory takes longer than the arithmetic.
    """
    out[..., 0] = 0
    for start in range(0, counts.shape[-1], _BLOCK_BUCKETS):
        block = counts[..., start : start + _BLOCK_BUCKETS].astype(np.float64)
        block[..., 0] += out[..., start]
        np.cumsum(block, axis=-1, out=out[..., start + 1 : start + 1 + _BLOCK_BUCKETS])
