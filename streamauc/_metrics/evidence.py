"""How many standard errors make a shortfall real, when it is looked for again and again."""

import bisect
import math
from functools import lru_cache
from statistics import NormalDist

from streamauc._metrics import student

_NORMAL = NormalDist()
#: More degrees of freedom than this change a critical value by under 0.5%, and take long.
MOST_FREEDOM = 1000


def critical_value(chance: float, looks: int, freedom: float = math.inf) -> float:
    """The t that noise crosses with this chance in one window's length, at `looks` evenly spaced.

    Looks a step apart share all but 1/looks of their rows, which is their correlation. A crossing
    needs one look below t and the next above. With endless looks, each window has about t squared
    times the chance of a single look (Slepian, 1961).

    A standard error that has few degrees of freedom moves from look to look as well. So it is not
    enough to take the t that one look passes as rarely as it would pass the normal value.
    """
    if freedom < math.inf:
        freedom = min(freedom, MOST_FREEDOM)
    return _critical_value(chance, looks, freedom)


@lru_cache(maxsize=4096)
def _critical_value(chance: float, looks: int, freedom: float) -> float:
    def is_rare(thousandths: int) -> bool:
        t = thousandths / 1000
        fresh = 2 * _NORMAL.cdf(t / math.sqrt(2 * looks - 1)) - 1
        tries = min(looks * fresh, t**2 + 1)
        return tries * student.tail(t, freedom) <= chance

    return bisect.bisect_left(range(10**9), True, 1000, key=is_rare) / 1000


def shortfall(value: float, limit: float, variance: float) -> float:
    """How many standard errors `value` lies under `limit`."""
    if variance == 0:
        return math.copysign(math.inf, limit - value) if value != limit else 0.0
    return (limit - value) / math.sqrt(variance)


def rate_shortfall(rate: float, limit: float, size: float) -> float:
    """The same for a share of `size` rows, by likelihood ratio, which holds up near 0 and 1."""
    pairs = [(rate, limit), (1 - rate, 1 - limit)]
    divergence = sum(p * math.log(p / q) for p, q in pairs if p > 0)
    return math.copysign(math.sqrt(2 * size * max(divergence, 0)), limit - rate)


def skewed_margin(critical: float, skew: float) -> float:
    """The standard errors that a sum needs to be above 0, if its terms have this skew.

    `skew` is their sum of cubes, over their sum of squares to the power 1.5. Where rare terms pull
    the sum down, a sample that has too few of them has both a high sum and a small standard error.
    This is the likelihood ratio's margin to the second order, as for a count of rare events.
    """
    shift = critical**2 * max(-skew, 0.0) / 3
    return shift + math.hypot(shift, critical)


def margin_with_unseen(margin: float, unseen: float) -> float:
    """Widen a margin, for terms that were not drawn at all and could take `unseen` from the sum.

    They explain a lead better than noise does only while the noise is small (Honda and Takemura,
    2010, to the second order). So a margin of twice their size stays as it is.
    """
    if margin >= 2 * unseen:
        return margin
    return unseen + margin**2 / (4 * unseen)
