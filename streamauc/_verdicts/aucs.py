"""The AUCs of many segments, and the test between the means of two sets of them.

An AUC's noise is given as its *size*: it varies as the share of hits in so many trials would. That
stays about the same wherever the AUC lies, as a standard error does not. It is read off the AUC's
confidence interval, so it allows for weights and clusters if the interval does.

Segments are set against a mean of the others' AUCs, and not against the AUC of their pooled rows.
That one would also reflect how the scores of one segment lie beside those of the next.
"""

from __future__ import annotations

from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from streamauc._arrays import Array, Floats

#: The standard errors that a 95% interval reaches to each side.
_CRITICAL = NormalDist().inv_cdf(0.975)


def size_from_interval(auc: Any, lower: Any, upper: Any) -> Any:
    """Return the number of trials for which Wilson's 95% interval would reach as far as this."""
    far_end = np.where(auc - lower > upper - auc, lower, upper)
    with np.errstate(invalid="ignore", divide="ignore"):
        size = _CRITICAL**2 * far_end * (1 - far_end) / (auc - far_end) ** 2
    # No AUC varies more than a single trial does.
    return np.maximum(size, 1.0)


class Sums(NamedTuple):
    """What the weighted mean of some AUCs needs. Those of two sets add and subtract."""

    weight: Any
    weighted_aucs: Any
    #: The sum of each squared weight over its size.
    spread: Any

    def less(self, other: Sums) -> Sums:
        """Return the sums of a set without the other, which is a part of it."""
        return Sums(*(mine - theirs for mine, theirs in zip(self, other, strict=True)))

    def take(self, places: Array) -> Sums:
        """Pick from arrays of sums."""
        return Sums(*(values[places] for values in self))

    def total(self) -> Sums:
        """Add up arrays of sums."""
        return Sums(*(values.sum() for values in self))

    @property
    def mean(self) -> Any:
        """The mean AUC."""
        return self.weighted_aucs / self.weight

    @property
    def size(self) -> Any:
        """The size of the mean."""
        return self.weight**2 / self.spread


class Aucs(NamedTuple):
    """An entry for each segment. One whose AUC or size is NaN takes no part in anything."""

    values: Floats
    sizes: Floats
    #: How much each counts in a mean. That must not depend on its AUC, or the mean of many small
    #: segments would be biased. The size does.
    weights: Floats
    #: No mean has a greater size than this. If clusters span the segments, it is that of all rows.
    most_size: float = np.inf

    @property
    def known(self) -> Array:
        """The places of the segments that take part."""
        return np.flatnonzero(np.isfinite(self.values + self.sizes) & (self.weights > 0))

    def sums(self, places: Array) -> Sums:
        """Return the sums of each of these segments by itself."""
        weights = self.weights[places]
        return Sums(weights, weights * self.values[places], weights**2 / self.sizes[places])

    def mean_of(self, places: Array) -> float:
        """Return the mean AUC of these segments, or NaN if there are none."""
        return float(self.sums(places).total().mean) if len(places) else np.nan


def z_scores(some: Sums, others: Sums, most_size: float) -> Floats:
    """Return how far the first mean is above the second, as a normal score. No rows give 0.

    A mean of few rows has a long tail on the side that is far from 0 and 1. So this goes by the
    smaller of the two divergences of Kullback and Leibler, where a t test would square a distance.
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        first = _off_the_ends(some.mean, some.size)
        second = _off_the_ends(others.mean, others.size)
        size = 1 / (1 / np.minimum(some.size, most_size) + 1 / np.minimum(others.size, most_size))
        divergence = np.minimum(_divergence(first, second), _divergence(second, first))
        # If both are perfect, only their sizes set them apart.
        direction = np.where((first - second) * (some.mean - others.mean) > 0, first - second, 0)
        scores = np.sign(direction) * np.sqrt(2 * size * np.maximum(divergence, 0))
    return np.where((some.weight > 0) & (others.weight > 0), np.nan_to_num(scores), 0.0)


def critical_score(chance: float, tests: float) -> float:
    """Return the score that any of so many tests passes, up or down, with at most this chance."""
    return -NormalDist().inv_cdf(chance / 2 / tests)


def _off_the_ends(share: Floats, size: Floats) -> Floats:
    """Keep a share half a trial from 0 and 1, since a few trials cannot show that it is there."""
    margin = 0.5 / (size + 1)
    return np.asarray(np.clip(share, margin, 1 - margin))


def _divergence(share: Floats, other: Floats) -> Floats:
    return share * np.log(share / other) + (1 - share) * np.log((1 - share) / (1 - other))
