"""How many standard errors make a shortfall real, when it is looked for again and again."""

import bisect
import math
from functools import lru_cache
from statistics import NormalDist

_NORMAL = NormalDist()


@lru_cache
def critical_value(chance: float, looks: int) -> float:
    """The z that noise crosses with this chance in one window's length, at `looks` evenly spaced.

    Looks a step apart share all but 1/looks of their rows, which is their correlation. A crossing
    needs one look below z and the next above; with endless looks, that tends to z times the normal
    density for each window (Slepian, 1961).
    """

    def rare(thousandths: int) -> bool:
        z = thousandths / 1000
        fresh = 2 * _NORMAL.cdf(z / math.sqrt(2 * looks - 1)) - 1
        return min(looks * fresh * _NORMAL.cdf(-z), z * _NORMAL.pdf(z)) <= chance

    return bisect.bisect_left(range(10_000), True, 1000, key=rare) / 1000


def shortfall(value: float, limit: float, variance: float) -> float:
    """How many standard errors `value` lies under `limit`."""
    if variance == 0:
        return math.copysign(math.inf, limit - value) if value != limit else 0.0
    return (limit - value) / math.sqrt(variance)


def rate_shortfall(rate: float, limit: float, size: float) -> float:
    """The same for a share of `size` rows, by likelihood ratio, which holds up near 0 and 1."""
    pairs = (rate, limit), (1 - rate, 1 - limit)
    divergence = sum(p * math.log(p / q) for p, q in pairs if p > 0)
    return math.copysign(math.sqrt(2 * size * max(divergence, 0)), limit - rate)
