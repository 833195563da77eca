"""The AUC's default confidence interval: a score interval, which nears DeLong's as rows grow many.

A score interval holds each true AUC from which the measured one is within so many standard errors,
taking the standard error at that true AUC. The name has nothing to do with a model's scores.

DeLong's variance rests on the rows that are ranked wrongly. With few of those it is itself noisy,
and it is smallest just when the AUC is too high by luck. Newcombe's variance (2006, method 5) needs
no such rows, but fits only some shapes of score. So this interval scales Newcombe's variance. The
scale moves from a cautious constant towards DeLong's as more rows are ranked wrongly.
"""

from __future__ import annotations

from collections.abc import Iterable
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from streamauc._arrays import Array, Floats
from streamauc._metrics import overlap
from streamauc._metrics.bounds import number_if_single, running_sums
from streamauc._metrics.delong import LEAST_ROWS, Interval, placements
from streamauc._sketch.table import Table

#: The scale that is assumed while few rows are misranked. It allows for a few positives that look
#: like negatives.
_PRIOR_SCALE = 3.0
#: With this many misranked rows, the assumed scale still counts for a quarter.
_PRIOR_ROWS = 15
#: Each step towards an end of the interval gains at least one digit, so this many are plenty.
_MOST_STEPS = 30
#: A step this short has found the end.
_LAST_STEP = 1e-15


class AucNoise(NamedTuple):
    """A measured AUC, and how an AUC would vary from sample to sample for any true value.

    The fields are numbers, or for many tables at once, arrays.
    """

    area: Any
    #: How many independent rows of equal weight each class is worth.
    negatives: Any
    positives: Any
    #: The variance, as a multiple of Newcombe's.
    scale: Any = 1.0
    #: Half a row's share of the smaller class, for a continuity correction.
    half_row: Any = 0.0

    @classmethod
    def of_table(cls, table: Table, area: Any, sizes: Floats | None = None) -> AucNoise:
        """Measure the noise in a table of independent rows, whose AUC is `area`.

        A stack of tables needs `sizes`, as in `measured`.
        """
        if sizes is None:
            sizes = table.effective_rows
        return cls.measured(area, sum(class_variances(table, sizes)), sizes)

    @classmethod
    def measured(cls, area: Any, variance: Any, sizes: Floats) -> AucNoise:
        """Set the scale by the variance that the rows show, which is NaN if they are too few.

        `sizes` has the effective numbers of negatives and of positives.
        """
        negatives, positives = sizes
        trust = trust_in_variance(area, sizes)
        with np.errstate(invalid="ignore", divide="ignore"):
            measured_scale = variance / cls(area, negatives, positives).variance_at(area)
            blend = trust * measured_scale + (1 - trust) * _PRIOR_SCALE
        is_measured = (trust > 0) & ~np.isnan(variance)
        scale = np.where(is_measured, np.maximum(measured_scale, blend), _PRIOR_SCALE)
        half_row = 0.5 / np.maximum(sizes.min(axis=0), 1.0)
        return cls(area, negatives, positives, number_if_single(scale), half_row)

    def variance_at(self, truth: Any) -> Any:
        """Return the variance that a sample's AUC would have, if this were the true AUC."""
        return truth * (1 - truth) * self._factor(truth)

    @property
    def correction(self) -> Any:
        """The continuity correction: a small step towards the nearer of 0 and 1.

        Without it, one misranked row would rule out all AUCs near that limit.
        """
        step = self.half_row * (2 * self.area - 1)
        return np.minimum(np.maximum(step, -self.area), 1 - self.area)

    def interval(self, critical: float) -> Interval:
        """Return the true AUCs that have this one within `critical` of their standard errors."""
        correction = self.correction
        with np.errstate(invalid="ignore", divide="ignore"):
            lower = self._lower_end(self.area + np.minimum(correction, 0), critical)
            # The variance is symmetric about 1/2, so the upper end is a lower end seen from 1.
            upper = 1 - self._lower_end(1 - self.area - np.maximum(correction, 0), critical)
        has_both_classes = self.negatives * self.positives > 0
        lower = np.where(has_both_classes, np.minimum(lower, self.area), np.nan)
        upper = np.where(has_both_classes, np.maximum(upper, self.area), np.nan)
        return Interval(number_if_single(lower), number_if_single(upper))

    def _factor(self, truth: Any) -> Any:
        """Return the variance over `truth * (1 - truth)`.

        This is the formula of Hanley and McNeil (1982), which Newcombe made symmetric.
        """
        others = (self.negatives + self.positives) / 2 - 1
        shape = (1 - truth) / (2 - truth) + truth / (1 + truth)
        return self.scale * (1 + others * shape) / (self.negatives * self.positives)

    def _lower_end(self, area: Any, critical: float) -> Any:
        """Find the true AUC that lies `critical` of its standard errors below `area`.

        With a fixed factor this is the quadratic of Wilson's interval (1927). The factor changes
        only slowly, so solving that again and again soon settles.
        """
        end = area
        for _ in range(_MOST_STEPS):
            spread = critical**2 * self._factor(end)
            root = (spread * area * (1 - area) + spread**2 / 4) ** 0.5
            previous = end
            # This is the lower root of (area - end)**2 = spread * end * (1 - end), in a form that
            # subtracts nothing, and so stays precise near 0.
            end = area**2 / (area + spread / 2 + root)
            if not np.count_nonzero(abs(end - previous) >= _LAST_STEP):
                break
        return np.where(area > 0, end, area)


def interval_of_mean(tables: Iterable[Table], areas: Iterable[float], level: float) -> Interval:
    """Return an interval for the mean AUC of some tables, leaving out those that have none.

    It is the mean of their intervals, which is wide enough however their errors are correlated.
    """
    pairs = zip(tables, areas, strict=True)
    noises = [AucNoise.of_table(table, area) for table, area in pairs if not np.isnan(area)]
    if not noises:
        return Interval(np.nan, np.nan)
    lower, upper = AucNoise(*np.array(noises, float).T).interval(critical_z(level))
    return Interval(float(np.mean(lower)), float(np.mean(upper)))


def critical_z(level: float) -> float:
    """Return how many standard errors a two-sided normal interval reaches to each side."""
    return -NormalDist().inv_cdf((1 - level) / 2)


def trust_in_variance(area: Any, sizes: Floats) -> Any:
    """Return how far a measured variance can be trusted, from 0 to 1.

    It grows with the misranked rows: those of the smaller class that would have to be scored by
    chance, with all others ranked perfectly, to give this AUC.
    """
    return trust_in_rows(2 * sizes.min(axis=0) * np.minimum(area, 1 - area))


def trust_in_rows(rows: Any) -> Any:
    """Return how far a variance that rests on so many rows can be trusted, from 0 to 1."""
    return 1 - (_PRIOR_ROWS / (_PRIOR_ROWS + rows)) ** 2


def class_variances(table: Table, sizes: Floats | None = None) -> list[Any]:
    """Return what each class adds to DeLong's variance, or NaNs unless each is worth 2 rows.

    Unlike `delong.auc_variance`, this allows for weights that depend on the score. A stack of
    tables needs `sizes`: the effective number of rows of each class in each.
    """
    if sizes is None:
        sizes = table.effective_rows
    table = overlap.likely(table)
    with np.errstate(invalid="ignore", divide="ignore"):
        placed = placements(table)
        shares: Array = table.counts / table.counts.sum(axis=-1, keepdims=True)
        if table.weighted:
            squares = squared_shares(shares, sizes[..., None])
        else:
            squares = shares / sizes[..., None]
        deviations = placed - (shares * placed).sum(axis=-1, keepdims=True)
        variances = (squares * deviations**2).sum(axis=-1) * sizes / (sizes - 1)
    variances = np.where(sizes.min(axis=0) >= LEAST_ROWS, variances, np.nan)
    return [number_if_single(variance) for variance in variances]


def squared_shares(shares: Floats, sizes: Floats) -> Floats:
    """Estimate, for each bucket on the last axis, the sum of its rows' squared shares.

    Only the total over all buckets is known, which is 1 over the class's size. That is dealt out by
    weight, but no bucket gets more than it would have as a single row. So the result is exact where
    each row has a bucket to itself, even if the weights depend on the score.
    """
    rising = np.sort(shares)
    # Entry i of these two is sum(rising[i:]), and sum(rising[:i] ** 2).
    weight_from_each = rising[..., ::-1].cumsum(axis=-1)[..., ::-1]
    squares_before_each = running_sums(np.square(rising))[..., :-1]
    # If all lighter buckets are single rows, the rows of the others have this share each.
    row_shares = (1 / sizes - squares_before_each) / weight_from_each
    squares: Floats = shares * np.minimum(shares, row_shares.max(-1, keepdims=True, initial=0))
    return squares
