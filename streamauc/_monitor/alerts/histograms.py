"""Scores counted in a dozen bins: small enough to keep for each hour, and quick to compare.

A histogram is an array. Its last axis has each bin's weight, and then the sum of the squared
weights, which gives its effective number of rows. So histograms add up as arrays do, and each
function here that gives an array takes whole arrays of them.
"""

from __future__ import annotations

import math
from statistics import NormalDist

import numpy as np

from streamauc._arrays import Array, Bools, Floats
from streamauc._metrics import drift, overlap
from streamauc._metrics.calibration import quantiles
from streamauc._metrics.confusion import confusion
from streamauc._sketch.table import Table

#: Bins are cut at the reference's deciles, and at these quantiles too, since a quiet night's scores
#: may lie almost wholly in the first or the last tenth.
_TAILS = np.array([0.02, 0.98])
#: A row's weight is in units of a reference row's, and is kept within this factor of 1, so that its
#: square fits the float32 in which histograms are saved.
_WIDEST_WEIGHTS = 1e9
#: Exponents are cut off here, so that a p value does not underflow.
_MOST_EXPONENT = 500


class Bins:
    """The bins that one reference gives. `reference` is its own histogram."""

    def __init__(self, reference: Table) -> None:
        with np.errstate(over="ignore", under="ignore"):
            tails = np.nextafter(quantiles(overlap.likely(reference), _TAILS), np.inf)
        self._starts = np.append(-np.inf, np.union1d(drift.bin_starts(reference), tails))
        self._unit = _weight_of_a_row(reference)
        self.reference = self.count(reference)

    def count(self, table: Table) -> Floats:
        """Give the histogram of a table that has rows, whatever their labels."""
        above = confusion(table, self._starts)
        amounts = np.maximum(-np.diff(above.tp + above.fp, append=0), 0)
        size = float(table.effective_rows.sum())
        weight = _weight_of_a_row(table) / self._unit
        weight = min(max(weight, 1 / _WIDEST_WEIGHTS), _WIDEST_WEIGHTS)
        return np.append(amounts / amounts.sum() * size * weight, size * weight**2)


def _weight_of_a_row(table: Table) -> float:
    """Give a table's total weight for each of its effective rows."""
    return float(table.counts.sum()) / max(float(table.effective_rows.sum()), 1.0)


def rows(histograms: Floats) -> Floats:
    """Give the effective number of rows."""
    return _ratio(np.square(histograms[..., :-1].sum(axis=-1)), histograms[..., -1])


def shares(histograms: Floats) -> Floats:
    """Give each bin's share of the weight."""
    amounts = histograms[..., :-1]
    return _ratio(amounts, amounts.sum(axis=-1, keepdims=True))


def with_shares(histogram: Floats, new_shares: Floats) -> Floats:
    """Give a histogram of as many rows, spread in these proportions."""
    amounts = new_shares / new_shares.sum() * histogram[:-1].sum()
    return np.append(amounts, histogram[-1])


def weighed(histograms: Floats, factors: Array) -> Floats:
    """Add up those along the first axis, with each one's weights multiplied by its factor."""
    amounts = (factors[..., None] * histograms[..., :-1]).sum(axis=0)
    squares = (np.square(factors) * histograms[..., -1]).sum(axis=0)
    return np.concatenate([amounts, squares[..., None]], axis=-1)


def psi(first: Floats, second: Floats) -> Floats:
    """Give the population stability index.

    A bin that is empty on only one side would make it infinite. So it gets half a row there, or
    the other side's share if that is less.
    """
    most = np.maximum(shares(first), shares(second))
    filled = []
    for histograms in (first, second):
        half_row = 0.5 / np.maximum(rows(histograms), 1)[..., None]
        bin_shares = shares(histograms)
        bin_shares = np.where(bin_shares > 0, bin_shares, np.minimum(half_row, most))
        filled.append(np.where(most > 0, bin_shares, 1.0))
    return np.asarray(((filled[0] - filled[1]) * np.log(filled[0] / filled[1])).sum(axis=-1))


def psi_beyond_noise(first: Floats, second: Floats) -> float:
    """Give the index of two histograms, less twice what chance alone gives on average."""
    bins = len(first) - 1
    # For n and m rows from one population, the index averages (bins - 1) x (1/n + 1/m).
    noise = (bins - 1) / max(float(_joint_rows(first, second)), 1.0)
    return float(psi(first, second)) - 2 * noise


def p_value(first: Floats, second: Floats) -> Floats:
    """Give the p value of Kolmogorov and Smirnov's test at the bins' edges. It errs high."""
    gaps = np.abs((shares(first) - shares(second)).cumsum(axis=-1)).max(axis=-1)
    exponents = 2 * _joint_rows(first, second) * np.square(gaps)
    return np.asarray(np.minimum(2 * np.exp(-np.minimum(exponents, _MOST_EXPONENT)), 1.0))


def differ(first: Floats, second: Floats, limit: float, chance: float) -> Bools:
    """Tell whether the index is over the limit, and the p value under the chance."""
    return (psi(first, second) > limit) & (p_value(first, second) < chance)


def are_mixed(histograms: Floats, chance: float) -> bool:
    """Tell whether several come from more than one population, by Pearson's test."""
    sizes = rows(histograms)
    whole = shares(histograms.sum(axis=0))
    freedom = (np.count_nonzero(sizes) - 1) * (np.count_nonzero(whole) - 1)
    if freedom < 1:
        return False
    terms = _ratio(np.square(shares(histograms) - whole), whole) * sizes[:, None]
    # The cube root of a chi-squared variable is nearly normal (Wilson and Hilferty, 1931).
    variance = 2 / (9 * freedom)
    z = (float(terms.sum() / freedom) ** (1 / 3) - 1 + variance) / math.sqrt(variance)
    return bool(NormalDist().cdf(-z) < chance)


def _joint_rows(first: Floats, second: Floats) -> Floats:
    """Give the size of one sample that is as noisy as the difference of these two."""
    return _ratio(rows(first) * rows(second), rows(first) + rows(second))


def _ratio(above: Floats, below: Floats) -> Floats:
    """Divide, and give 0 where there is nothing to divide by."""
    return np.asarray(above / np.where(below > 0, below, np.inf))
