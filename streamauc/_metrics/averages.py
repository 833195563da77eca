"""Means of a metric over classes, groups or rows."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from streamauc._arrays import Array, Bools, Floats
from streamauc._metrics.bounds import UNDEFINED, Bounded, Bounds, padded, slack

_UNIT_BITS = 52


def across(
    size: int, parts: Iterable[tuple[Any, Any]], weights: Array | None, rounding: float = 0.0
) -> tuple[Bounded, Bools]:
    """Average the estimates that are defined, and say which are not.

    Each part is the index or indices where it belongs, and something with a `value` and `bounds`.
    Without `weights` the result has arrays,
    with each one's own value. `rounding` limits the weights' relative error.
    """
    columns = np.full((3, size), math.nan)
    for where, part in parts:
        columns[:, where] = part.value, *part.bounds
    doubts, undefined = np.nan_to_num(columns[2] - columns[1]), np.isnan(columns[0])
    if weights is None:
        return Bounded(columns[0], Bounds(*columns[1:]), doubts), undefined
    value, lower, upper = (weighted_mean(column, weights) for column in columns)
    return padded(slack(0, rounding), value, lower, upper, doubts * weights), undefined


def weighted_mean(values: Floats, weights: Array) -> float:
    """The mean of the values that are not NaN, whatever their order; NaN if they have no weight."""
    counted = ~np.isnan(values) & (weights > 0)
    if not counted.any():
        return math.nan
    # Scaling by a power of 2 is exact, and keeps products with tiny weights from vanishing.
    shares = np.ldexp(weights[counted], -math.frexp(weights[counted].max())[1])
    return math.fsum(shares * values[counted]) / math.fsum(shares)


@dataclass(frozen=True)
class RowMean:
    """The running mean of a metric of each row. Its sums are exact, and so have no order."""

    #: The rows for which the metric is defined, their weight, and their weighted sum of it.
    rows: int = 0
    weight: Fraction = Fraction(0)
    total: Fraction = Fraction(0)

    @classmethod
    def of(cls, values: Floats, weights: Floats | None) -> RowMean:
        defined = ~np.isnan(values)
        rows = int(np.count_nonzero(defined))
        if rows == 0:
            return cls()
        if weights is None:
            units = np.ldexp(values[defined], _UNIT_BITS).round().astype(np.int64)
            return cls(rows, Fraction(rows), Fraction(sum(units.tolist()), 1 << _UNIT_BITS))
        weight = Fraction(math.fsum(weights[defined]))
        return cls(rows, weight, weight * Fraction(weighted_mean(values, weights)))

    def __add__(self, other: RowMean) -> RowMean:
        return RowMean(self.rows + other.rows, self.weight + other.weight, self.total + other.total)

    def estimate(self, width: int) -> Bounded:
        """The mean, for rows of `width` scores."""
        if self.rows == 0:
            return UNDEFINED
        value = float(self.total / self.weight)
        return padded(2 * slack(width), value, value, value, np.zeros(0))
