"""Confidence intervals and p values for comparing models on the same rows.

A standard error knows only the rows that were drawn. The rare rows that would move a metric most
are often not among them. So an interval here has two parts: the `SamplingNoise` that the rows show,
and `Margins` for a few unseen rows that all go the same way.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from streamauc._metrics import student

#: The sorts of test and interval. A one-sided interval has only one finite end.
ALTERNATIVES = ("two-sided", "less", "greater")

# An interval allows for one of these factors times z squared unseen rows, where z is its critical
# value. At 95%, z squared is 3.84.
#: For one model's metric. For a rate with no failed row, this gives Wilson's interval (1927).
UNSEEN_IN_ONE = 1.0
#: For a difference between models. This factor and the next were found by trial: they are the least
#: at which the intervals in benchmarks/intervals.py hold the truth often enough.
UNSEEN_IN_DIFFERENCE = 0.7
#: For a difference of AUCs. It is lower, since a row scored by chance loses only half its pairs.
UNSEEN_IN_AUC_DIFFERENCE = 0.4


def chance_beyond(level: float, alternative: str) -> float:
    """Return the chance that the truth lies past one end of an interval of this level."""
    return (1 - level) / 2 if alternative == "two-sided" else 1 - level


def unseen_rows(factor: float, chance: float) -> float:
    """Return the unseen rows to allow for, at an end that the truth passes with this chance.

    `factor` is one of the constants `UNSEEN_IN_*`.
    """
    return factor * student.quantile_above(chance, math.inf) ** 2


def ends_for_alternative(lower: float, upper: float, alternative: str) -> tuple[float, float]:
    """Return an interval's ends, with an infinite one where a one-sided interval has none."""
    if alternative == "less":
        return -math.inf, upper
    if alternative == "greater":
        return lower, math.inf
    return lower, upper


class Margins(NamedTuple):
    """How far unseen rows could move a metric down, and how far up."""

    down: float
    up: float

    @classmethod
    def of_unseen(cls, value: float, rows: float, size: float) -> Margins:
        """Take a mean in [0, 1] over `size` rows, and add `rows` more that are all 0 or all 1."""
        share = rows / (size + rows)
        return cls(down=value * share, up=(1 - value) * share)

    def less(self, other: Margins) -> Margins:
        """Return the margins of a difference: this metric less the other."""
        return Margins(down=self.down + other.up, up=self.up + other.down)


class SamplingNoise(NamedTuple):
    """A standard error, and how well it is known."""

    error: float
    #: The degrees of freedom for an interval.
    freedom: float = math.inf
    #: The degrees of freedom for a p value. With many clusters it can be infinite, which gives the
    #: usual normal test, while `freedom` is finite.
    test_freedom: float = math.inf
    #: How far the value may lie above the truth on average. The interval reaches that much further.
    bias: float = 0.0

    def ends(self, value: float, unseen: Margins, chance: float) -> tuple[float, float]:
        """Return the ends of an interval. The truth lies beyond each of them with this chance.

        The margins for unseen rows are added as independent noise.
        """
        critical = student.quantile_above(chance, self.freedom)
        from_noise = critical * self.error
        down = math.hypot(from_noise, unseen.down) + max(self.bias, 0.0)
        up = math.hypot(from_noise, unseen.up) + max(-self.bias, 0.0)
        # A one-sided level under 1/2 has a negative critical value, and its end is past the value.
        return value - math.copysign(down, critical), value + math.copysign(up, critical)

    def p_value(self, value: float, units: float, alternative: str) -> float:
        """Test a difference against a true one of 0.

        `units` is the number of independent rows or clusters in the smaller class.
        """
        if self.error != 0:
            t = value / self.error
            return _p_value(t, lambda above: student.tail(above, self.test_freedom), alternative)
        if value == 0:
            return 1.0
        # Every unit differs in the same way, so this is the sign test.
        return _p_value(value, lambda above: 0.5**units if above > 0 else 1.0, alternative)


def _p_value(statistic: float, tail: Callable[[float], float], alternative: str) -> float:
    """Return the p value for a symmetric distribution, whose `tail` is the chance of more."""
    if alternative == "two-sided":
        return 2 * tail(abs(statistic))
    if alternative == "less":
        return tail(-statistic)
    return tail(statistic)
