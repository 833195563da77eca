"""Means of a metric over classes, pairs of classes or groups, with the bounds on those means."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from streamauc._arrays import Array, Bools, Floats
from streamauc._metrics.bounds import BoundedValue, Bounds, rounding_error, widened


def across(
    size: int, parts: Iterable[tuple[Any, Any]], weights: Array | None, rounding: float = 0.0
) -> tuple[BoundedValue, Bools]:
    """Average a metric over the tables in which it is defined.

    Args:
        size: The number of tables.
        parts: Pairs of a table's number and its result, which has a `value` and `bounds`. A pair
            may also have an array of numbers, with arrays in its result.
        weights: Each table's weight. With None nothing is averaged, and the result holds arrays.
        rounding: A limit on the weights' relative error.

    Returns:
        The mean, and which tables were left out. The mean's `width_by_bucket` has an entry for
        each table and not for each bucket, so its `most_in_doubt` gives a table's number.
    """
    values, lowers, uppers = np.full((3, size), math.nan)
    for where, part in parts:
        values[where] = part.value
        lowers[where] = part.bounds.lower
        uppers[where] = part.bounds.upper
    widths = np.nan_to_num(uppers - lowers)
    undefined = np.isnan(values)
    if weights is None:
        return BoundedValue(values, Bounds(lowers, uppers), widths), undefined

    value = weighted_mean(values, weights)
    lower = weighted_mean(lowers, weights)
    upper = weighted_mean(uppers, weights)
    return widened(rounding_error(0, rounding), value, lower, upper, widths * weights), undefined


def weighted_mean(values: Floats, weights: Array) -> float:
    """Return the mean of the values that are not NaN, or NaN if those have no weight.

    The sums are exact, so the result does not depend on the order of the values.
    """
    counted = ~np.isnan(values) & (weights > 0)
    if not counted.any():
        return math.nan
    # Scaling by a power of 2 is exact, and keeps products with tiny weights from vanishing.
    _, exponent = math.frexp(weights[counted].max())
    shares = np.ldexp(weights[counted], -exponent)
    return math.fsum(shares * values[counted]) / math.fsum(shares)
