"""The standard error of any metric, by balanced repeated replication over a comparison's folds.

A fold is one of the parts into which a comparison deals its rows.

A replicate is the sample with half of its folds weighted up, and the other half weighted down. How
much a metric moves between replicates shows how much it would move between samples. The method is
McCarthy's (1969), in Fay's form (Judkins, 1990). Leaving out one fold at a time would not do for a
metric that jumps, such as the recall at some precision.
"""

import math
from typing import NamedTuple

import numpy as np

from streamauc._arrays import Array, Floats

#: A fold's weight moves up or down by this much. It is under 1 so that no class can vanish.
_SWING = 7 / 8
#: Replicates that differ by no more than this share of their size differ only by rounding.
_ROUNDING = 1e-12


class Estimate(NamedTuple):
    """A metric, with a confidence interval for the population behind the rows.

    Attributes:
        value: The metric of all rows.
        standard_error: How much it would vary from one sample to the next.
        lower: The interval's lower end.
        upper: Its upper end.
    """

    value: float
    standard_error: float
    lower: float
    upper: float


class Difference(NamedTuple):
    """One model's metric less another's on the same rows, or one group's less another's.

    Attributes:
        value: The difference.
        standard_error: How much it would vary from one sample to the next.
        lower: The confidence interval's lower end.
        upper: Its upper end.
        p_value: How often equal models or groups would differ this much.
    """

    value: float
    standard_error: float
    lower: float
    upper: float
    p_value: float


def weightings(folds: int) -> Floats:
    """Return every fold's weight in each replicate. The first replicate is the plain sample."""
    # The signs are Sylvester's Hadamard matrix, so that any two folds vary independently.
    signs: Array = np.ones((1, 1))
    while len(signs) < folds:
        signs = np.kron([[1, 1], [1, -1]], signs)
    weights = 1 + _SWING * signs[:, :folds]
    return np.asarray(weights / weights.mean(axis=1, keepdims=True))


def standard_error(folds: int, replicates: Floats, less: Floats | float = 0.0) -> float:
    """Return a metric's standard error, from its value under each of the `weightings`.

    For the error of a difference, pass the other model's values as `less`. The result is NaN with
    fewer than 2 folds, or if any value is not finite.
    """
    if folds < 2 or not (np.isfinite(replicates).all() and np.isfinite(less).all()):
        return math.nan
    values = replicates - less
    moves = values - values[0]
    if np.abs(moves).max() <= _ROUNDING * np.abs(replicates).max():
        return 0.0
    # A smaller swing moves the metric less in proportion, which the last division undoes.
    return math.sqrt(np.square(moves).mean() * folds / (folds - 1)) / _SWING


def bias(replicates: Floats, less: Floats | float = 0.0) -> float:
    """Estimate how far a metric lies above the truth. Picking the best threshold causes this.

    A replicate is like a sample of half the size, whose bias is about 1.5 times as large. So the
    replicates' mean lies above the plain sample's value by about half of the bias.
    """
    values = replicates - less
    return 2 * float(values.mean() - values[0])


def effective_counts(amounts: Floats) -> Floats:
    """For each class, return how many equal parts would tell as much as these unequal ones.

    `amounts` has the weight of each part, with shape (2, parts). The formula is Kish's (1965).
    """
    counts = np.zeros(2)
    for label, weights in enumerate(amounts):
        if weights.any():
            counts[label] = 1 / np.square(weights / weights.sum()).sum()
    return counts
