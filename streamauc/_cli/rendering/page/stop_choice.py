"""Chooses the thresholds that the page keeps, where it has no room for all of them."""

from collections.abc import Sequence

import numpy as np

from streamauc import Buckets
from streamauc._arrays import Array


def stop_thresholds(buckets: Buckets, wanted: Sequence[float], most: int) -> Array:
    """Return each bucket's lowest score, or else about `most` of those.

    The counts at the `wanted` thresholds can then still be told exactly.
    """
    lowest = buckets.lowest
    if len(lowest) <= most:
        return np.unique(lowest)

    # Three quarters of the stops are spread over the rows. People type round numbers, so the rest
    # go to the buckets on both sides of those: an eighth as many numbers, at two stops each.
    spread = evenly_spread(buckets, most * 3 // 4)
    typed = round_numbers(lowest[spread], most // 8)
    above = lowest.searchsorted([0, 0.5, *wanted, *typed])
    indices = np.concatenate([[0], spread, above - 1, above]).clip(0, len(lowest) - 1)
    return np.unique(lowest[indices])


def evenly_spread(buckets: Buckets, count: int) -> Array:
    """Return the indices of buckets at even steps through the rows. Both classes weigh the same."""
    classes = (buckets.negatives, buckets.positives)
    class_shares = [counts / counts.sum() for counts in classes if counts.any()]
    cumulative = np.mean(class_shares, axis=0).cumsum()
    return np.asarray(cumulative.searchsorted((np.arange(count) + 0.5) / count))


def round_numbers(scores: Array, most: int) -> Array:
    """Return at most so many round numbers near these scores. The roundest come first."""
    chosen: list[float] = []
    for digits in (1, 2, 3):
        rounded = {float(f"{score:.{digits}g}") for score in scores.tolist()}
        # With too little room, those of the larger scores are kept, as they are the rounder.
        chosen += sorted(rounded.difference(chosen), key=abs, reverse=True)
        if len(chosen) >= most:
            break
    return np.array(chosen[:most])
