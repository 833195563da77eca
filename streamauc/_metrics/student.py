"""Student's t distribution, which NumPy lacks. With infinite freedom it is the normal one."""

import bisect
import math
from functools import lru_cache
from statistics import NormalDist

import numpy as np


def tail(t: float, freedom: float) -> float:
    """The chance of a value above `t`."""
    if freedom == math.inf:
        return math.erfc(t / math.sqrt(2)) / 2
    square = min(t * t, 1e300)
    if square > 3:
        beyond = _incomplete_beta(freedom / (freedom + square), freedom / 2, 0.5) / 2
    else:
        beyond = (1 - _incomplete_beta(square / (freedom + square), 0.5, freedom / 2)) / 2
    return beyond if t > 0 else 1 - beyond


def _incomplete_beta(x: float, a: float, b: float) -> float:
    """By its hypergeometric series, with enough terms for `tail`'s two cases."""
    if x == 0:
        return 0.0
    n = np.arange(60 + int(40 / (1 - x)))
    series = 1 + float(((a + b + n) / (a + 1 + n) * x).cumprod().sum())
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta) / a * series


@lru_cache
def beyond(chance: float, freedom: float) -> float:
    """The `t` whose `tail` is this chance."""
    if freedom == math.inf:
        return -NormalDist().inv_cdf(chance)

    def t_at(step: int) -> float:
        return math.tan(math.pi / 2 * (step / 2**52 - 1))

    def is_rare(step: int) -> bool:
        return tail(t_at(step), freedom) <= chance

    return t_at(bisect.bisect_left(range(2**53), True, key=is_rare))
