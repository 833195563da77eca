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

    In that time there are `looks` evenly spaced tests. A false alarm starts at a crossing: a look
    above t that follows one below it. So its chance is about that of one look, times the number of
    looks, times the share of the looks above t that are crossings. However many looks there are,
    that is taken to be at most t squared + 1 times the chance of one look.

    `freedom` is the standard error's degrees of freedom. With few, that error also moves from look
    to look, which adds crossings. So they are counted at Student's t, and not at the normal value.
    """
    if freedom < math.inf:
        freedom = min(freedom, MOST_FREEDOM)
    return _critical_value(chance, looks, freedom)


@lru_cache(maxsize=4096)
def _critical_value(chance: float, looks: int, freedom: float) -> float:
    """Search for the least t that is rare enough, in thousandths, from 1 up."""

    def is_rare(thousandths: int) -> bool:
        t = thousandths / 1000
        # Two looks in a row share all but 1/looks of their rows, so their correlation is
        # r = 1 - 1/looks. The divisor here is sqrt((1 + r) / (1 - r)).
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

    It is the signed root of the likelihood ratio statistic. Unlike a plain z score, that stays
    close to normal for rates near 0 and 1.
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
    The margin m solves m**2 = critical**2 * (1 + 2/3 * |skew| * m), which approximates a likelihood
    ratio test. A skew of 0 or more gives `critical` itself.
    """
    shift = critical**2 * max(-skew, 0.0) / 3
    return shift + math.hypot(shift, critical)


def margin_with_unseen(margin: float, unseen: float) -> float:
    """Widen a margin, for terms that were not drawn at all and could take `unseen` from the sum.

    Such terms matter only while the noise is small. So the result is `unseen` for a margin of 0,
    and rises along a parabola that smoothly joins `margin` itself at twice `unseen`.
    """
    if margin >= 2 * unseen:
        return margin
    return unseen + margin**2 / (4 * unseen)
