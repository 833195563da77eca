"""How many independent rows some clustered ones are worth, for a share such as the recall."""

import math
from typing import NamedTuple

import numpy as np

from streamauc._arrays import Floats
from streamauc._metrics.auc_interval import trust_in_variance


class ShareSize(NamedTuple):
    """What a share of clustered rows rests on."""

    #: The independent rows that would tell as much.
    rows: float
    #: The effective number of clusters or folds from which that was measured.
    units: float


def share_size(hits: Floats, trials: Floats, rows: float, are_clusters: bool) -> ShareSize | None:
    """Find the effective size of a share (Kish, 1965), or None if it rests on a single unit.

    The size lies between the number of clusters and that of rows. While hits or misses are rare it
    cannot be measured, and it stays near the former.

    Args:
        hits: The hits in each cluster or fold.
        trials: The hits and misses in each.
        rows: The size that the share would have if its rows were independent.
        are_clusters: False if the amounts go by fold.
    """
    if np.count_nonzero(trials) < 2:
        return None
    shares = trials / trials.sum()
    units = 1 / float(np.square(shares).sum())
    if not units > 1:
        return None
    clusters = min(units if are_clusters else clusters_in_folds(trials), rows)

    rate = float(hits.sum() / trials.sum())
    residuals = hits / trials.sum() - rate * shares
    variance = float(np.square(residuals).sum()) * units / (units - 1)
    measured = rate * (1 - rate) / variance if variance > 0 else math.inf
    measured = min(max(measured, clusters), rows)
    trust = trust_in_variance(rate, np.array([clusters]))
    return ShareSize(measured**trust * clusters ** (1 - trust), units)


def clusters_in_folds(amounts: Floats) -> float:
    """Estimate how many equal clusters were dealt into folds that hold these amounts.

    Each cluster goes to a fold by chance. With n of them in k folds, the squared distances of the
    folds' shares from 1/k add up to (1 - 1/k) / n on average. This solves that for n, but gives at
    least the effective number of folds.
    """
    shares = amounts / amounts.sum()
    even = 1 / len(shares)
    spread = float(np.square(shares - even).sum())
    estimate = (1 - even) / spread if spread > 0 else math.inf
    return max(estimate, 1 / float(np.square(shares).sum()))
