"""The AUC's default interval: a score interval, whose variance nears DeLong's as rows grow many.

DeLong's variance rests on the rows that are ranked wrongly. With few of those it is itself noisy,
and smallest just when the AUC is too high by luck. Newcombe's (2006, method 5) needs no such rows,
but fits only some shapes of score. So his is scaled, by how the two compare and how far the rows
can be trusted to tell.
"""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from streamauc._arrays import Array, Floats
from streamauc._metrics import overlap
from streamauc._metrics.delong import Interval, placements
from streamauc._sketch.table import Table

#: With this many misranked rows, the assumed variance still counts for a quarter.
_PRIOR_ROWS = 15
#: The assumed variance over Newcombe's. It allows for a few positives that look like negatives.
_PRIOR_SCALE = 3.0
#: Each step towards an end of the interval gains at least one digit.
_MOST_STEPS = 30


class AucNoise(NamedTuple):
    """How an AUC varies from sample to sample, for any true value."""

    area: float
    #: How many independent rows of equal weight each class is worth.
    negatives: float
    positives: float
    #: The variance over Newcombe's.
    scale: float = 1.0
    #: Half a row's share of the smaller class, for a continuity correction.
    half_row: float = 0.0

    @classmethod
    def measured(cls, area: float, variance: float, sizes: Floats) -> AucNoise:
        """Take the variance that the rows show, which is NaN if they are too few to show any."""
        newcombe = cls(area, *sizes.tolist())
        half_row = 0.5 / max(float(sizes.min()), 1.0)
        trust = trust_in_variance(area, sizes)
        if not trust > 0 or math.isnan(variance):
            return newcombe._replace(scale=_PRIOR_SCALE, half_row=half_row)
        ratio = variance / newcombe.variance_at(area)
        blend = trust * ratio + (1 - trust) * _PRIOR_SCALE
        return newcombe._replace(scale=max(ratio, blend), half_row=half_row)

    @classmethod
    def of_table(cls, table: Table, area: float) -> AucNoise:
        """For independent rows."""
        return cls.measured(area, sum(class_variances(table)), table.effective_rows)

    @property
    def correction(self) -> float:
        """A step towards the nearer limit, or one misranked row would rule out all AUCs near it."""
        step = self.half_row * (2 * self.area - 1)
        return min(max(step, -self.area), 1 - self.area)

    def variance_at(self, truth: float) -> float:
        return truth * (1 - truth) * self._factor(truth)

    def _factor(self, truth: float) -> float:
        """Hanley and McNeil's variance, made symmetric, over `truth * (1 - truth)`."""
        others = (self.negatives + self.positives) / 2 - 1
        shape = (1 - truth) / (2 - truth) + truth / (1 + truth)
        return self.scale * (1 + others * shape) / (self.negatives * self.positives)

    def interval(self, critical: float) -> Interval:
        """All AUCs from which this one lies within `critical` of their own standard errors."""
        if math.isnan(self.area) or not self.negatives * self.positives > 0:
            return Interval(math.nan, math.nan)
        lower = self._end_below(self.area + min(self.correction, 0), critical)
        upper = 1 - self._end_below(1 - self.area - max(self.correction, 0), critical)
        return Interval(min(lower, self.area), max(upper, self.area))

    def _end_below(self, area: float, critical: float) -> float:
        """With a fixed factor this is Wilson's quadratic, and the factor changes only slowly."""
        end = area
        for _ in range(_MOST_STEPS if area > 0 else 0):
            spread = critical**2 * self._factor(end)
            root = math.sqrt(spread * area * (1 - area) + spread**2 / 4)
            previous = end
            end = area**2 / (area + spread / 2 + root)
            if abs(end - previous) < 1e-15:
                break
        return end


def critical_z(level: float) -> float:
    """The standard errors that a two-sided normal interval reaches to each side."""
    return -NormalDist().inv_cdf((1 - level) / 2)


def trust_in_variance(area: float, sizes: Floats) -> float:
    """From 0 to 1, by how many rows of the smaller class, scored by chance, give this AUC."""
    misranked = 2 * float(sizes.min()) * min(area, 1 - area)
    return 1 - (_PRIOR_ROWS / (_PRIOR_ROWS + misranked)) ** 2


def class_variances(table: Table) -> list[float]:
    """What each class adds to DeLong's variance; NaN unless it is worth 2 rows."""
    sizes = table.effective_rows
    if not sizes.min() >= 2 - 1e-9:
        return [math.nan, math.nan]
    table = overlap.likely(table)
    variances = []
    for placed, counts, size in zip(placements(table), table.counts, sizes.tolist(), strict=True):
        shares: Array = counts / counts.sum()
        squares = _squared_shares(shares, size) if table.weighted else shares / size
        deviations = placed - (shares * placed).sum()
        variances.append(float((squares * deviations**2).sum()) * size / (size - 1))
    return variances


def _squared_shares(shares: Floats, size: float) -> Floats:
    """Estimate each bucket's sum of its rows' squared shares of the weight.

    Only their total is kept, which is 1 / `size`. It is dealt out by weight, but no bucket can have
    more than if it were one row. So this is exact where each row has a bucket of its own, even if
    weights depend on the score.
    """
    rising = np.sort(shares[shares > 0])
    from_each = rising[::-1].cumsum()[::-1]
    before_each = np.append(0.0, np.square(rising[:-1]).cumsum())
    # If the lighter buckets are single rows, the others' rows have this share each.
    row_shares = (1 / size - before_each) / from_each
    squares: Floats = shares * np.minimum(shares, row_shares.max())
    return squares
