"""The noise in AUCs of the same rows, and intervals that allow for rows which were not drawn."""

import math
from typing import NamedTuple

import numpy as np

from streamauc._arrays import Floats
from streamauc._metrics import overlap, sides, student
from streamauc._metrics.delong import placements
from streamauc._sketch.table import Table

#: An interval allows for this many unseen rows, times the square of its critical z. For one rate,
#: 1 gives Wilson's interval where no row has failed. The others are the least that cover in
#: benchmarks/intervals.py: a row scored by chance costs an AUC only half of its pairs.
UNSEEN_IN_ONE = 1.0
UNSEEN_IN_DIFFERENCE = 0.7
UNSEEN_IN_AUC_DIFFERENCE = 0.4


class Room(NamedTuple):
    """How far something could move a metric, each way."""

    down: float
    up: float

    @classmethod
    def of_unseen(cls, value: float, rows: float, size: float) -> "Room":
        """For a mean from 0 to 1 over `size` rows, if so many more were all 0, or all 1."""
        share = rows / (size + rows)
        return cls(value * share, (1 - value) * share)

    def less(self, other: "Room") -> "Room":
        """That of this metric less the other."""
        return Room(self.down + other.up, self.up + other.down)


class Noise(NamedTuple):
    """A standard error, and how well it is known."""

    error: float
    #: The degrees of freedom of its interval.
    freedom: float = math.inf
    #: Those of its p value.
    test_freedom: float = math.inf
    #: How far the value may lie above the truth on average. The interval reaches that much further.
    bias: float = 0.0

    def ends(self, value: float, unseen: Room, chance: float) -> tuple[float, float]:
        """Give the ends beyond each of which the truth lies with this chance.

        A standard error knows only the rows that were drawn, and the rare ones that would move the
        value most are often not among them. So the room for those is added, as independent noise.
        """
        critical = student.beyond(chance, self.freedom)
        down, up = (math.hypot(critical * self.error, room) for room in unseen)
        down += max(self.bias, 0.0)
        up += max(-self.bias, 0.0)
        return value - math.copysign(down, critical), value + math.copysign(up, critical)

    def p_value(self, value: float, units: float, alternative: str) -> float:
        """Against a true value of 0. The smaller class has so many independent `units`."""
        if self.error == 0:
            if value == 0:
                return 1.0
            # Every unit differs in the same way, so this is the sign test.
            return sides.p_value(value, lambda side: 0.5**units if side > 0 else 1.0, alternative)
        return sides.p_value(
            value / self.error, lambda t: student.tail(t, self.test_freedom), alternative
        )


def unseen_rows(factor: float, chance: float) -> float:
    """How many an interval allows for, at an end that the truth passes with this chance."""
    return factor * student.beyond(chance, math.inf) ** 2


def deviations(table: Table, scores: Floats) -> Floats:
    """For a negative and for a positive at each of these scores, its placement less the AUC."""
    table = overlap.likely(table)
    placed = placements(table)
    means = (placed * (table.counts / table.counts.sum(axis=1, keepdims=True))).sum(axis=1)
    homes = (table.lo.searchsorted(scores, "right") - 1).clip(min=0)
    return np.asarray((placed - means[:, None]).take(homes, axis=1))


def standard_error(influences: Floats, units: Floats) -> float:
    """Obuchowski's (1997), which is DeLong's where each cluster is one row.

    `influences` has shape (2, clusters): for each class, the sum of a cluster's deviations, each
    times its row's share of the class. `units` has the number of clusters that hold each class.
    """
    clusters = influences.shape[1]
    within = np.square(influences).sum(axis=1) * units / (units - 1)
    between = (influences[0] * influences[1]).sum() * clusters / (clusters - 1)
    return beyond_rounding(math.sqrt(max(within.sum() + 2 * between, 0.0)))


def beyond_rounding(error: float) -> float:
    """Give an AUC's standard error, or 0 if rounding alone could have made it."""
    return error if error > 1e-14 else 0.0
