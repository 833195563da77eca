"""The best threshold for a goal, and the greatest gap between the classes."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from streamauc._arrays import Array, Floats
from streamauc._buckets.table import Table
from streamauc._metrics.bounds import UNDEFINED, Estimate, padded, running, slack
from streamauc._metrics.confusion import Confusion, confusion

OBJECTIVES: dict[str, Callable[[Confusion[Array]], Floats]] = {
    "f1": lambda at: at.f1,
    "youden": lambda at: at.recall - at.fpr,
    "precision": lambda at: at.precision,
    "recall": lambda at: at.recall,
}


@dataclass(frozen=True)
class Goal:
    maximize: str
    min_precision: float | None = None
    min_recall: float | None = None
    max_fpr: float | None = None

    def merits(self, at: Confusion[Array]) -> Floats:
        """The objective at each threshold; -inf where it is undefined or a limit is broken."""
        merits = OBJECTIVES[self.maximize](at)
        allowed = ~np.isnan(merits)
        if self.min_precision is not None:
            allowed &= at.precision >= self.min_precision
        if self.min_recall is not None:
            allowed &= at.recall >= self.min_recall
        if self.max_fpr is not None:
            allowed &= at.fpr <= self.max_fpr
        return np.where(allowed, merits, -np.inf)


@dataclass(frozen=True)
class Choice:
    #: None if no bucket's edge qualifies.
    threshold: float | None
    merit: float
    #: For each bucket, the most that a threshold inside it could reach.
    hidden: Floats


def choose(table: Table, goal: Goal) -> Choice:
    """Try the edge of each bucket, where counts are exact, and `inf`, which flags nothing."""
    at = confusion(table, np.append(table.lo, np.inf))
    merits = goal.merits(at)
    best = (merits == merits.max()).nonzero()[0]
    # Of equal precisions take the one with most recall; otherwise flag the fewest rows.
    winner = best[0 if goal.maximize == "precision" else -1]
    # At best, a threshold inside a bucket flags all of its positives and none of its negatives.
    corners = replace(at, fp=np.append(at.fp[1:], 0), tn=np.append(at.tn[1:], 0))
    hidden = np.where(table.spread, goal.merits(corners)[:-1], -np.inf)
    merit = float(merits[winner])
    return Choice(float(at.threshold[winner]) if merit > -np.inf else None, merit, hidden)


def ks(table: Table) -> Estimate:
    """The Kolmogorov-Smirnov statistic: the greatest |TPR - FPR|. It is read at bucket edges."""
    if not table.counts.any(axis=1).all():
        return UNDEFINED
    neg, pos = (below / below[-1] for below in running(table.counts))
    value = np.abs(neg - pos).max()
    hidden = np.maximum(neg[1:] - pos[:-1], pos[1:] - neg[:-1]) * table.spread
    return padded(slack(len(table), table.rounding), value, value, max(value, hidden.max()), hidden)
