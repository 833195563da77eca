"""The interval and the test for the difference between one metric in two groups of rows.

Each group has an interval of its own, which need not be symmetric. The difference's interval adds
their margins as noise, as Newcombe (1998) does for two shares, and Zou and Donner (2008) for any
two estimates. The p value is that of the level at which this interval just reaches 0, so the two
always agree.
"""

import bisect
import math
from collections.abc import Callable
from typing import NamedTuple

from streamauc._metrics import student
from streamauc._metrics.delong import Interval
from streamauc._metrics.replication import Difference

#: The critical value at which the interval reaches 0 is sought in steps of this size, up to 64.
_STEP = 2.0**-20
_STEPS = range(1 << 26)


class GroupEstimate(NamedTuple):
    """One group's metric, and its noise."""

    value: float
    standard_error: float
    #: Given a critical value, it returns the interval.
    interval: Callable[[float], Interval]
    #: The degrees of freedom for that critical value.
    freedom: float = math.inf


def difference(a: GroupEstimate, b: GroupEstimate, correlation: float, level: float) -> Difference:
    """Return a's metric less b's. `correlation` is that of their errors."""
    value = a.value - b.value
    freedom = min(a.freedom, b.freedom)

    def combined(of_a: float, of_b: float) -> float:
        return math.sqrt(max(of_a**2 + of_b**2 - 2 * correlation * of_a * of_b, 0.0))

    def ends(critical: float) -> Interval:
        ends_of_a = a.interval(critical)
        ends_of_b = b.interval(critical)
        down = combined(a.value - ends_of_a.lower, ends_of_b.upper - b.value)
        up = combined(ends_of_a.upper - a.value, b.value - ends_of_b.lower)
        return Interval(value - down, value + up)

    def holds_zero(step: int) -> bool:
        lower, upper = ends(step * _STEP)
        return bool(lower <= 0 <= upper)

    critical_for_zero = bisect.bisect_left(_STEPS, True, key=holds_zero) * _STEP
    p_value = 2 * student.tail(critical_for_zero, freedom)
    lower, upper = ends(student.quantile_above((1 - level) / 2, freedom))
    return Difference(value, combined(a.standard_error, b.standard_error), lower, upper, p_value)
