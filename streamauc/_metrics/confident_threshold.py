"""Finds a threshold whose limits hold on new rows, although it is chosen on these.

A threshold qualifies only if the confidence interval of each limited rate lies within its limit.
The chance of a mistake is shared out equally among the limits.

Recall, the false positive rate and the share flagged all fall as the threshold rises. So a wrong
threshold can qualify only if the nearest wrong one does, and trying them all costs nothing.
Precision can go up and down, and noise has many chances to lift it. Its interval is wider for that.
"""

import bisect
import math
from statistics import NormalDist

import numpy as np

from streamauc._arrays import Bools
from streamauc._metrics import overlap, student
from streamauc._metrics.rate_interval import Dependence, RatesAt
from streamauc._metrics.thresholds import Goal, best_threshold
from streamauc._sketch.table import Table

#: The rate that each limit is on.
_RATE_OF_LIMIT = {
    "min_precision": "precision",
    "min_recall": "recall",
    "max_fpr": "fpr",
    "max_flagged": "flagged",
}
#: The rows that are needed are sought up to 2**40 times those seen, in 16 steps for each doubling.
_MOST_DOUBLINGS = 40
_STEPS_TO_DOUBLE = 16
#: A critical value is sought in thousandths, between these two.
_CRITICAL_THOUSANDTHS = range(1_000, 38_000)


class ConfidentSearch:
    """The search for one goal's threshold in one table."""

    def __init__(self, table: Table, goal: Goal, confidence: float, dependence: Dependence) -> None:
        self._table = table
        self._goal = goal
        self._chance = (1 - confidence) / len(goal.limits)
        candidates = np.append(overlap.worst(table).lo, np.inf)
        self._rates = RatesAt(table, candidates, dependence)

    def threshold(self) -> float | None:
        """Return the best threshold that qualifies, or None."""
        return best_threshold(self._table, self._goal, among=self._qualifying()).threshold

    def rows_needed(self) -> float | None:
        """Return how many rows with these rates would let a threshold qualify, if any would."""

        def is_enough(step: int) -> bool:
            return bool(self._qualifying(2 ** (step / _STEPS_TO_DOUBLE)).any())

        steps = range(_MOST_DOUBLINGS * _STEPS_TO_DOUBLE)
        step = bisect.bisect_left(steps, True, key=is_enough)
        if step == len(steps):
            return None
        return self._table.rows * math.pow(2, step / _STEPS_TO_DOUBLE)

    def _qualifying(self, more_rows: float = 1.0) -> Bools:
        """Say which candidates qualify, or would with so many times the rows."""
        masks = []
        for name, limit in self._goal.limits.items():
            rate = _RATE_OF_LIMIT[name]
            chance = self._chance
            if rate == "precision":
                chance = _chance_at_each(chance, self._table.rows * more_rows)
            critical = max(student.quantile_above(chance, self._rates.freedom), 0.0)
            lower, upper = self._rates.interval(rate, critical, more_rows)
            masks.append(lower >= limit if name.startswith("min_") else upper <= limit)
        return np.asarray(np.all(masks, axis=0))


def _chance_at_each(chance: float, rows: float) -> float:
    """Return the chance to allow at each threshold, for this chance of a mistake at any of them.

    As more rows are flagged, the precision's error, in standard errors, wanders as a process of
    Ornstein and Uhlenbeck does in the logarithm of their number. The chance that it ever passes z
    is that of Miller and Siegmund (1982), for one side.
    """
    normal = NormalDist()

    def is_rare(thousandths: int) -> bool:
        z = thousandths / 1000
        crossings = z * normal.pdf(z) * math.log(rows) / 2
        return student.tail(z, math.inf) + crossings <= chance

    place = bisect.bisect_left(_CRITICAL_THOUSANDTHS, True, key=is_rare)
    return student.tail(_CRITICAL_THOUSANDTHS[place] / 1000, math.inf)
