"""The sampling variance of the AUC, by the method of DeLong, DeLong and Clarke-Pearson (1988).

A row's placement is the share of its pairs with the other class that are in the right order. The
AUC is the mean placement of either class, and its variance follows from how the placements vary.
Obuchowski (1997) extends that to rows that come in clusters.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from streamauc._arrays import Array, Floats
from streamauc._metrics import overlap
from streamauc._metrics.bounds import running_sums
from streamauc._sketch.table import Table

#: A variance needs 2 rows. Rounding can leave the effective size of 2 weighted rows just short.
LEAST_ROWS = 2 - 1e-9
#: Rounding alone can give an AUC a standard error up to this.
_ROUNDING_ERROR = 1e-14


class Interval(NamedTuple):
    """A confidence interval: it allows for the luck of which rows were sampled.

    Attributes:
        lower: Its lower end: a float, or for several thresholds or classes, an array.
        upper: Its upper end.
    """

    lower: Any
    upper: Any


def placements(table: Table) -> Floats:
    """Return the placement of a negative and of a positive in each bucket, of shape (2, buckets).

    The table must have both classes. For a stack, its tables are on a middle axis.
    """
    neg, pos = table.counts / table.counts.sum(axis=-1, keepdims=True)
    # Entry i of these two is sum(pos[i + 1 :]), and sum(neg[:i]).
    positives_above = running_sums(pos[..., ::-1])[..., -2::-1]
    negatives_below = running_sums(neg)[..., :-1]
    return np.stack([positives_above + pos / 2, negatives_below + neg / 2])


def auc_variance(table: Table) -> float:
    """Return DeLong's variance for independent rows. It is NaN without 2 rows of each class."""
    negatives, positives = table.effective_rows
    if negatives == 0 or positives == 0:
        return math.nan
    table = overlap.likely(table)
    of_negatives, of_positives = placements(table)
    from_negatives = variance_of_mean(of_negatives, table.neg, negatives)
    from_positives = variance_of_mean(of_positives, table.pos, positives)
    return from_negatives + from_positives


def variance_of_mean(values: Floats, weights: Array, size: float) -> float:
    """Return the variance of a weighted mean of `size` independent rows, or NaN for under 2."""
    if not size >= LEAST_ROWS:
        return math.nan
    shares = weights / weights.sum()
    mean = (shares * values).sum()
    return float((shares * (values - mean) ** 2).sum() / (size - 1))


def interval(area: float, variance: float, critical: float) -> Interval:
    """Return the interval of `critical` standard errors to each side, kept within 0 and 1."""
    half_width = critical * math.sqrt(variance)
    lower, upper = np.clip([area - half_width, area + half_width], 0, 1).tolist()
    return Interval(lower, upper)


def placement_deviations(table: Table, scores: Floats) -> Floats:
    """Return the placement less the AUC, for a negative and for a positive at each score."""
    table = overlap.likely(table)
    by_bucket = placements(table)
    shares = table.counts / table.counts.sum(axis=1, keepdims=True)
    means = (by_bucket * shares).sum(axis=1)
    # Each score is given the last bucket that starts at or below it, or else the first.
    buckets = (table.lo.searchsorted(scores, "right") - 1).clip(min=0)
    return np.asarray((by_bucket - means[:, None]).take(buckets, axis=1))


def clustered_standard_error(influences: Floats, units: Floats) -> float:
    """Return Obuchowski's standard error, which is DeLong's where each cluster is one row.

    Args:
        influences: Of shape (2, clusters). For each class, it has the sum of a cluster's placement
            deviations, each times its row's share of the class.
        units: For each class, the number of clusters that have rows of it.
    """
    clusters = influences.shape[1]
    variances = np.square(influences).sum(axis=1) * units / (units - 1)
    covariance = (influences[0] * influences[1]).sum() * clusters / (clusters - 1)
    return standard_error_of(max(variances.sum() + 2 * covariance, 0.0))


def standard_error_of(variance: float) -> float:
    """Return the root of an AUC's variance, or 0 if rounding alone could have made it."""
    error = math.sqrt(variance)
    return error if error > _ROUNDING_ERROR else 0.0
