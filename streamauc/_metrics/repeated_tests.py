"""The statistics behind alerts, which test a moving window again and again.

An alert compares a `shortfall`, measured in standard errors, with a `critical_value`. Noise has
many chances to pass that value, so it must be higher than for a single test.
"""

import bisect
import math
from functools import lru_cache
from statistics import NormalDist

from streamauc._metrics import student

#: More degrees of freedom than this change a critical value by under 0.5%, and take long.
MOST_FREEDOM = 1000

_NORMAL = NormalDist()


def critical_value(chance: float, looks: int, freedom: float = math.inf) -> float:
    """Return the t that noise passes with this chance, while a window moves on by its length.

    In that time there are `looks` evenly spaced tests. Two in a row share all but 1/looks of their
    rows, which gives their correlation. A crossing needs one look below t, and the next above it.
    With endless looks, the chance is about t squared times that of a single look (Slepian, 1961).

    A standard error that has few degrees of freedom moves from look to look as well. So it is not
    enough to take the t that one look passes as rarely as it would pass the normal value.
    """
    if freedom < math.inf:
        freedom = min(freedom, MOST_FREEDOM)
    return _critical_value(chance, looks, freedom)


@lru_cache(maxsize=4096)
def _critical_value(chance: float, looks: int, freedom: float) -> float:
    """Search for the least t that is rare enough, in thousandths, from 1 up."""

    def is_rare(thousandths: int) -> bool:
        t = thousandths / 1000
        # This is the chance that a look above t follows one below it, and so is a new crossing.
        share_that_are_new = 2 * _NORMAL.cdf(t / math.sqrt(2 * looks - 1)) - 1
        independent_looks = min(looks * share_that_are_new, t**2 + 1)
        return independent_looks * student.tail(t, freedom) <= chance

    return bisect.bisect_left(range(10**9), True, lo=1000, key=is_rare) / 1000


def shortfall(value: float, limit: float, variance: float) -> float:
    """Return how many standard errors `value` lies under `limit`."""
    if variance != 0:
        return (limit - value) / math.sqrt(variance)
    if value == limit:
        return 0.0
    return math.copysign(math.inf, limit - value)


def rate_shortfall(rate: float, limit: float, size: float) -> float:
    """Return the `shortfall` of a share of `size` rows.

    It is the signed root of the likelihood ratio statistic, which holds up near 0 and 1.
    """
    divergence = 0.0
    for observed, expected in ((rate, limit), (1 - rate, 1 - limit)):
        if observed > 0:
            divergence += observed * math.log(observed / expected)
    return math.copysign(math.sqrt(2 * size * max(divergence, 0)), limit - rate)


def skewed_margin(critical: float, skew: float) -> float:
    """Return how many standard errors a sum must be above 0, if its terms have this skew.

    `skew` is their sum of cubes, over their sum of squares to the power 1.5. Where rare terms pull
    the sum down, a sample that has too few of them has both a high sum and a small standard error.
    This is the likelihood ratio's margin to the second order, as for a count of rare events.
    """
    shift = critical**2 * max(-skew, 0.0) / 3
    return shift + math.hypot(shift, critical)


def margin_with_unseen(margin: float, unseen: float) -> float:
    """Widen a margin, for terms that were not drawn at all and could take `unseen` from the sum.

    Such terms explain a lead better than noise does only while the noise is small (Honda and
    Takemura, 2010, to the second order). So a margin of twice their size stays as it is.
    """
    if margin >= 2 * unseen:
        return margin
    return unseen + margin**2 / (4 * unseen)
