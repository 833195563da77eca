"""Finds a threshold whose limits hold on new rows, although it is chosen on these.

A threshold qualifies only if the confidence interval of each limited rate lies within its limit.
The chance of a mistake is shared out equally among the limits.

Recall, the false positive rate and the share flagged all fall as the threshold rises. So a wrong
threshold can qualify only if the nearest wrong one does, and trying them all costs nothing.

Precision can go up and down, and noise has many chances to lift it. So its thresholds are tested
from the top down, by the fallback procedure of Wiens (2003). They are cut into *stretches*, over
each of which the flagged rows double. Each stretch has an equal part of the chance, and its tests
stop at the first that fails. If none fails, it hands its chance on to the next stretch.
"""

import bisect
import functools
import math

import numpy as np

from streamauc._arrays import Bools, Ints
from streamauc._metrics import overlap, student
from streamauc._metrics.confusion import confusion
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
#: The first stretch starts at so many flagged rows. Fewer could hardly prove any precision.
_LEAST_FLAGGED = 4


class ConfidentSearch:
    """The search for one goal's threshold in one table.

    The *candidates* are the thresholds at the buckets' edges, in rising order.
    """

    def __init__(self, table: Table, goal: Goal, confidence: float, dependence: Dependence) -> None:
        self._table = table
        self._goal = goal
        self._chance = (1 - confidence) / len(goal.limits)
        self._candidates = np.append(overlap.worst(table).lo, np.inf)
        self._rates = RatesAt(table, self._candidates, dependence)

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
        for name in self._goal.limits:
            if name == "min_precision":
                masks.append(self._proven_precise(more_rows))
            else:
                masks.append(self._passing(name, self._chance, more_rows))
        return np.asarray(np.all(masks, axis=0))

    def _passing(self, name: str, chance: float, more_rows: float) -> Bools:
        """Test one limit at each candidate by itself, with this chance of a mistake."""
        limit = self._goal.limits[name]
        critical = max(student.quantile_above(chance, self._rates.freedom), 0.0)
        lower, upper = self._rates.interval(_RATE_OF_LIMIT[name], critical, more_rows)
        return np.asarray(lower >= limit if name.startswith("min_") else upper <= limit)

    def _proven_precise(self, more_rows: float) -> Bools:
        """Say which candidates are proven to have the least precision, all at once."""
        stretches = self._stretches(more_rows)
        count = int(stretches.max()) + 1

        @functools.cache
        def passing_with(parts: int) -> Bools:
            return self._passing("min_precision", self._chance * parts / count, more_rows)

        proven = np.zeros(len(stretches), bool)
        parts = 0
        for stretch in range(count):
            parts += 1
            downwards = np.flatnonzero(stretches == stretch)[::-1]
            if len(downwards) > 0:
                proven[downwards] = np.logical_and.accumulate(passing_with(parts)[downwards])
            if not proven[downwards].all():
                parts = 0
        return proven

    def _stretches(self, more_rows: float) -> Ints:
        """Return each candidate's stretch. It is -1 for those that flag too few rows."""
        counts = confusion(self._table, self._candidates)
        weights = self._rates.row_weights
        flagged = (counts.tp / weights.tp + counts.fp / weights.fp) * more_rows
        # With weights these numbers are estimates, which need not rise as the threshold falls.
        flagged = np.maximum.accumulate(flagged[::-1])[::-1]
        doublings = np.log2(np.maximum(flagged / _LEAST_FLAGGED, 0.5))
        return np.asarray(np.floor(doublings).astype(np.int64))
