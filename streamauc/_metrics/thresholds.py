"""Finds the best threshold for a goal, such as the most recall with a precision of 0.9 or more.

Only the edges of buckets are candidates, since the counts are known there. The search also reports
the most that a threshold inside a bucket might have reached, so that the caller can warn of it.

A threshold flags the rows whose scores are at or above it. Its merit is the value of the goal's
objective there, and higher is always better.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streamauc._arrays import Array, Bools, Floats
from streamauc._metrics import overlap
from streamauc._metrics.confusion import Confusion, confusion, confusion_bounds
from streamauc._sketch.table import Table

#: What users can ask to maximise. "youden" is Youden's J (Youden, 1950).
OBJECTIVES: dict[str, Callable[[Confusion[Array]], Floats]] = {
    "f1": lambda counts: counts.f1,
    "youden": lambda counts: counts.recall - counts.fpr,
    "precision": lambda counts: counts.precision,
    "recall": lambda counts: counts.recall,
    "specificity": lambda counts: counts.specificity,
}
#: The objective of a goal with costs, which is to make their total least.
COST = "cost"
#: The objective of flagging as many rows as the limits allow.
FLAGGED = "flagged share"

#: Two costs that are equal can differ by this share, through rounding.
_COST_ROUNDING = 1e-14


class Costs(NamedTuple):
    """The cost of one false positive, and of one false negative."""

    fp: float
    fn: float


@dataclass(frozen=True)
class Goal:
    """What a threshold should maximise, and the limits that it must keep to."""

    #: One of `OBJECTIVES`, or `COST` or `FLAGGED`.
    maximize: str
    costs: Costs | None
    min_precision: float | None = None
    min_recall: float | None = None
    max_fpr: float | None = None
    max_flagged: float | None = None

    @property
    def limits(self) -> dict[str, float]:
        """The limits that are set, by name."""
        limits = {
            "min_precision": self.min_precision,
            "min_recall": self.min_recall,
            "max_fpr": self.max_fpr,
            "max_flagged": self.max_flagged,
        }
        return {name: limit for name, limit in limits.items() if limit is not None}

    def merits(self, counts: Confusion[Array], flagged: Floats) -> Floats:
        """Return the objective at each threshold, or -inf where it is undefined or breaks a limit.

        `flagged` has the share of rows that each threshold flags.
        """
        if self.costs is not None:
            merits = -_relative_costs(counts, self.costs)
        elif self.maximize == FLAGGED:
            merits = flagged
        else:
            merits = OBJECTIVES[self.maximize](counts)

        allowed = ~np.isnan(merits)
        if self.min_precision is not None:
            allowed &= counts.precision >= self.min_precision
        if self.min_recall is not None:
            allowed &= counts.recall >= self.min_recall
        if self.max_fpr is not None:
            allowed &= counts.fpr <= self.max_fpr
        if self.max_flagged is not None:
            allowed &= flagged <= self.max_flagged
        return np.where(allowed, merits, -np.inf)


def _relative_costs(counts: Confusion[Array], costs: Costs) -> Floats:
    """Return each threshold's cost, in units of the cost of flagging all rows or none.

    The unit is the cheaper of those two. If that costs nothing it is the other, or else 1.
    """
    cost_fp, cost_fn = np.divide(costs, max(costs))
    flagging_all = cost_fp * (counts.fp[0] + counts.tn[0])
    flagging_none = cost_fn * (counts.tp[0] + counts.fn[0])
    unit = min(flagging_all, flagging_none) or max(flagging_all, flagging_none) or 1.0
    relative: Floats = (cost_fp * counts.fp + cost_fn * counts.fn) / unit
    return relative


@dataclass(frozen=True)
class BestThreshold:
    """The result of the search."""

    #: The best edge, or None if no edge keeps to the limits.
    threshold: float | None
    #: The objective at that edge.
    merit: float
    #: The most that any threshold might reach, counting those inside buckets.
    hidden_merit: float
    #: A score in the bucket where that might be.
    hidden_score: float


def best_threshold(table: Table, goal: Goal, among: Bools | None = None) -> BestThreshold:
    """Try the lower edge of each bucket, and `inf`, which flags nothing.

    The counts there are exact. Where buckets overlap they are the worst that they can be, so the
    threshold surely keeps to the limits. `among` may mark the only candidates that are allowed.
    """
    counts = _counts_at_edges(overlap.worst(table))
    most_flagged = counts
    if table.overlaps:
        _, most_flagged = confusion_bounds(table, counts.threshold)
    merits = goal.merits(counts, most_flagged.flagged)
    if among is not None:
        merits[~among] = -np.inf

    good_enough = merits.max()
    if goal.costs is not None:
        good_enough *= 1 + _COST_ROUNDING  # A cost's merit is negative, so this lowers it.
    tied = np.flatnonzero(merits >= good_enough)
    # Of equal precisions or specificities, take the most recall. Otherwise flag the fewest rows.
    winner = tied[0] if goal.maximize in ("precision", "specificity") else tied[-1]
    merit = float(merits[winner])
    threshold = float(counts.threshold[winner]) if merit > -np.inf else None

    hidden_merit, hidden_score = _best_conceivable(table, goal, counts)
    return BestThreshold(threshold, merit, hidden_merit, hidden_score)


def _best_conceivable(table: Table, goal: Goal, counts: Confusion[Array]) -> tuple[float, float]:
    """Return the most merit that any threshold might have, and a score in its bucket.

    `counts` are those at the table's edges, which serve again unless its buckets overlap.
    """
    best_table = overlap.best(table)
    fewest_flagged = counts
    if table.overlaps:
        counts = _counts_at_edges(best_table)
        fewest_flagged, _ = confusion_bounds(table, counts.threshold)
    flagged = fewest_flagged.flagged
    at_edges = goal.merits(counts, flagged)[:-1]

    # At best, a threshold inside a bucket flags all of its positives and none of its negatives.
    # So it has the positives of this edge, and the negatives of the next.
    best_inside = replace(counts, fp=np.append(counts.fp[1:], 0), tn=np.append(counts.tn[1:], 0))
    inside = goal.merits(best_inside, np.append(flagged[1:], 0))[:-1]

    merits = np.maximum(np.where(best_table.spread, inside, -np.inf), at_edges)
    bucket = int(merits.argmax())
    return float(merits[bucket]), float(best_table.lo[bucket])


def _counts_at_edges(table: Table) -> Confusion[Array]:
    """Return the counts at each bucket's lowest score, and then at `inf`."""
    return confusion(table, np.append(table.lo, np.inf))
