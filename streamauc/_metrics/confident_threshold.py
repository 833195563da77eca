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

from streamauc._arrays import Array, Bools, Floats, Ints
from streamauc._metrics import overlap, student
from streamauc._metrics.confusion import confusion
from streamauc._metrics.delong import Interval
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


def proven_rates(table: Table, confidence: float, dependence: Dependence) -> dict[str, Array]:
    """Return each candidate with the highest precision, and recall, for which it would qualify."""
    candidates = _Candidates(table, dependence)
    chance = 1 - confidence
    columns = {
        "threshold": candidates.thresholds,
        "precision": candidates.proven_precisions(chance),
        "recall": candidates.interval("recall", chance).lower,
    }
    # The last candidate flags nothing.
    return {name: column[:-1] for name, column in columns.items()}


class ConfidentSearch:
    """The search for one goal's threshold in one table."""

    def __init__(self, table: Table, goal: Goal, confidence: float, dependence: Dependence) -> None:
        self._table = table
        self._goal = goal
        self._chance = (1 - confidence) / len(goal.limits)
        self._candidates = _Candidates(table, dependence)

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
            if name == "min_precision":
                proven = self._candidates.proven_precisions(self._chance, more_rows, least=limit)
                masks.append(proven >= limit)
            else:
                ends = self._candidates.interval(_RATE_OF_LIMIT[name], self._chance, more_rows)
                masks.append(ends.lower >= limit if name == "min_recall" else ends.upper <= limit)
        return np.asarray(np.all(masks, axis=0))


class _Candidates:
    """The thresholds at the buckets' edges, in rising order, and what can be proven of each.

    `chance` is that of a mistake, and `more_rows` answers as if there were so many times the rows.
    """

    def __init__(self, table: Table, dependence: Dependence) -> None:
        self._table = table
        self.thresholds = np.append(overlap.worst(table).lo, np.inf)
        self._rates = RatesAt(table, self.thresholds, dependence)

    def interval(self, rate: str, chance: float, more_rows: float = 1.0) -> Interval:
        """Return a rate's interval at each candidate by itself. Each end has the whole chance."""
        critical = max(student.quantile_above(chance, self._rates.freedom), 0.0)
        return self._rates.interval(rate, critical, more_rows)

    def proven_precisions(self, chance: float, more_rows: float = 1.0, least: float = 0) -> Floats:
        """Return the highest precision that each candidate is proven to have, all at once, or NaN.

        To save time, a precision under `least` may come out lower than it could be.
        """
        stretches = self._stretches(more_rows)
        count = int(stretches.max()) + 1

        @functools.cache
        def lower_ends(parts: int) -> Floats:
            return np.asarray(self.interval("precision", chance * parts / count, more_rows).lower)

        proven = np.full(len(stretches), np.nan)
        # For each number of parts of the chance, this has the highest precision whose tests would
        # leave the next stretch with so many.
        ceilings = {1: math.inf}
        for stretch in range(count):
            downwards = np.flatnonzero(stretches == stretch)[::-1]
            next_ceilings = {1: math.inf}
            for parts, ceiling in ceilings.items():
                ends = lower_ends(parts)[downwards] if len(downwards) > 0 else np.empty(0)
                passed = np.minimum.accumulate(np.append(ceiling, ends))
                proven[downwards] = np.fmax(proven[downwards], passed[1:])
                if passed[-1] >= least:
                    next_ceilings[parts + 1] = passed[-1]
            ceilings = next_ceilings
        return proven

    def _stretches(self, more_rows: float) -> Ints:
        """Return each candidate's stretch. It is -1 for those that flag too few rows."""
        counts = confusion(self._table, self.thresholds)
        weights = self._rates.row_weights
        flagged = (counts.tp / weights.tp + counts.fp / weights.fp) * more_rows
        # With weights these numbers are estimates, which need not rise as the threshold falls.
        flagged = np.maximum.accumulate(flagged[::-1])[::-1]
        doublings = np.log2(np.maximum(flagged / _LEAST_FLAGGED, 0.5))
        return np.asarray(np.floor(doublings).astype(np.int64))
