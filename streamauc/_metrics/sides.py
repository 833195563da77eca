"""One-sided and two-sided tests and intervals, for any symmetric distribution."""

import math
from collections.abc import Callable

ALTERNATIVES = ("two-sided", "less", "greater")


def p_value(statistic: float, tail: Callable[[float], float], alternative: str) -> float:
    """`tail` gives the chance of a value above its argument."""
    if alternative == "two-sided":
        return 2 * tail(abs(statistic))
    return tail(-statistic if alternative == "less" else statistic)


def chance_beyond(level: float, alternative: str) -> float:
    """The chance that the truth lies past one end of an interval."""
    return (1 - level) / 2 if alternative == "two-sided" else 1 - level


def opened(lower: float, upper: float, alternative: str) -> tuple[float, float]:
    """Drop the end that a one-sided interval lacks."""
    if alternative == "less":
        return -math.inf, upper
    return lower, math.inf if alternative == "greater" else upper
