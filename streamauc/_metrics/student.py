"""Student's t distribution, which NumPy lacks. With infinite degrees of freedom it is normal."""

import bisect
import math
from functools import lru_cache
from statistics import NormalDist

import numpy as np

#: The square of t is capped here, so that it stays finite.
_MOST_SQUARE = 1e300
#: Above this square of t, the tails are summed directly, which keeps tiny chances precise. Below
#: it, they are 1 less the chance of the middle.
_TAIL_SQUARE = 3


def tail(t: float, freedom: float) -> float:
    """Return the chance of a value above `t`."""
    if freedom == math.inf:
        return math.erfc(t / math.sqrt(2)) / 2
    square = min(t * t, _MOST_SQUARE)
    if square > _TAIL_SQUARE:
        both_tails = _incomplete_beta(freedom / (freedom + square), freedom / 2, 0.5)
    else:
        both_tails = 1 - _incomplete_beta(square / (freedom + square), 0.5, freedom / 2)
    one_tail = both_tails / 2
    return one_tail if t > 0 else 1 - one_tail


@lru_cache
def quantile_above(chance: float, freedom: float) -> float:
    """Return the t that a value lies above with this chance. It is the inverse of `tail`."""
    if freedom == math.inf:
        return -NormalDist().inv_cdf(chance)

    # Bisect over 2**53 angles from -90 to 90 degrees, whose tangents cover every size of t.
    def t_at(step: int) -> float:
        return math.tan(math.pi / 2 * (step / 2**52 - 1))

    def is_rare(step: int) -> bool:
        return tail(t_at(step), freedom) <= chance

    return t_at(bisect.bisect_left(range(2**53), True, key=is_rare))


def _incomplete_beta(x: float, a: float, b: float) -> float:
    """Return the regularised incomplete beta function, by its hypergeometric series.

    The number of terms is enough for the two cases in `tail`, though not for all arguments.
    """
    if x == 0:
        return 0.0
    # The terms come to shrink by about x each, and x ** (40 / (1 - x)) is under 1e-17.
    n = np.arange(60 + int(40 / (1 - x)))
    ratios = (a + b + n) / (a + 1 + n) * x
    series = 1 + float(ratios.cumprod().sum())
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta) / a * series
