"""One-sided and two-sided tests and intervals, for any symmetric distribution."""

import math
from collections.abc import Callable

ALTERNATIVES = ("two-sided", "less", "greater")


def p_value(statistic: float, tail: Callable[[float], float], alternative: str) -> float:
    """`tail` gives the chance of a value above its argument."""
    if alternative == "two-sided":
        return 2 * tail(abs(statistic))
    return tail(-statistic if alternative == "less" else statistic)


def ends(
    centre: float, reach: Callable[[float], float], level: float, alternative: str
) -> tuple[float, float]:
    """`reach` gives the distance beyond which some chance lies on one side."""
    far = reach((1 - level) / (1 + (alternative == "two-sided")))
    below, above = (math.inf if alternative == side else far for side in ("less", "greater"))
    return (math.nan, math.nan) if math.isnan(far) else (centre - below, centre + above)
