"""The standard error of any metric, from its values with half of the folds played down.

This is balanced repeated replication (McCarthy, 1969) in Fay's form (Judkins, 1990). Leaving out
one fold at a time would not do for a metric that jumps, such as the recall at some precision.
"""

import math
from typing import NamedTuple

import numpy as np

from streamauc._arrays import Array, Floats

#: A fold's weight moves up or down by this much. It is under 1 so that no class can vanish.
_SWING = 7 / 8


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
    """One model's metric less another's, on the same rows.

    Attributes:
        value: The difference.
        standard_error: How much it would vary from one sample to the next.
        lower: The confidence interval's lower end.
        upper: Its upper end.
        p_value: How often equal models would differ this much.
    """

    value: float
    standard_error: float
    lower: float
    upper: float
    p_value: float


def weightings(folds: int) -> Floats:
    """For each replicate, every fold's weight, with a mean of 1. The first is the plain sample."""
    signs: Array = np.ones((1, 1))
    while len(signs) < folds:  # Hadamard's matrix, so that any two folds vary independently
        signs = np.kron([[1, 1], [1, -1]], signs)
    weights = 1 + _SWING * signs[:, :folds]
    return np.asarray(weights / weights.mean(axis=1, keepdims=True))


def standard_error(folds: int, replicates: Floats, less: Floats | float = 0.0) -> float:
    """From a metric's value in each of `weightings`, perhaps less another's. It may be NaN."""
    if folds < 2 or not (np.isfinite(replicates).all() and np.isfinite(less).all()):
        return math.nan
    moves = (own := replicates - less) - own[0]
    if np.abs(moves).max() <= 1e-12 * np.abs(replicates).max():  # which is only rounding
        return 0.0
    return math.sqrt(np.square(moves).mean() * folds / (folds - 1)) / _SWING


def bias(replicates: Floats, less: Floats | float = 0.0) -> float:
    """About how far a metric lies above the truth, as does one that picks the best threshold.

    Replicates are like samples of half the size, in which such a bias is about half as much again.
    """
    values = replicates - less
    return 2 * float(values.mean() - values[0])


def effective_counts(amounts: Floats) -> Floats:
    """For each class, how many equal parts would tell as much as those with these amounts."""
    counts = np.zeros(2)
    for side, own in enumerate(amounts):
        if own.any():
            counts[side] = 1 / np.square(own / own.sum()).sum()
    return counts
