"""The best threshold for a goal, and the greatest gap between the classes."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from streamauc._arrays import Array, Floats
from streamauc._metrics import overlap
from streamauc._metrics.bounds import UNDEFINED, Bounded, padded, running, slack
from streamauc._metrics.confusion import Confusion, confusion, confusion_bounds
from streamauc._sketch.table import Table

OBJECTIVES: dict[str, Callable[[Confusion[Array]], Floats]] = {
    "f1": lambda at: at.f1,
    "youden": lambda at: at.recall - at.fpr,
    "precision": lambda at: at.precision,
    "recall": lambda at: at.recall,
}


#: Stands for the objective of a goal with costs.
COST = "cost"
#: Stands for that of flagging as many rows as the limits allow.
FLAGGED = "flagged share"


@dataclass(frozen=True)
class Goal:
    maximize: str
    #: Of a false positive, and of a false negative.
    costs: tuple[float, float] | None
    min_precision: float | None = None
    min_recall: float | None = None
    max_fpr: float | None = None
    max_flagged: float | None = None

    @property
    def limits(self) -> dict[str, float]:
        return {
            name: x
            for name, x in vars(self).items()
            if name[:4] in ("min_", "max_") and x is not None
        }

    def merits(self, at: Confusion[Array], flagged: Floats) -> Floats:
        """The objective at each threshold; -inf where it is undefined or a limit is broken."""
        if self.costs:
            # In units of what flagging all or none would cost, whichever is less and not free.
            each = np.divide(self.costs, max(self.costs))
            simple = each[0] * (at.fp[0] + at.tn[0]), each[1] * (at.tp[0] + at.fn[0])
            merits = -(each[0] * at.fp + each[1] * at.fn) / (min(simple) or max(simple) or 1.0)
        else:
            merits = flagged if self.maximize == FLAGGED else OBJECTIVES[self.maximize](at)
        allowed = ~np.isnan(merits)
        if self.min_precision is not None:
            allowed &= at.precision >= self.min_precision
        if self.min_recall is not None:
            allowed &= at.recall >= self.min_recall
        if self.max_fpr is not None:
            allowed &= at.fpr <= self.max_fpr
        if self.max_flagged is not None:
            allowed &= flagged <= self.max_flagged
        return np.where(allowed, merits, -np.inf)


@dataclass(frozen=True)
class Choice:
    #: None if no bucket's edge qualifies.
    threshold: float | None
    merit: float
    #: The most that a threshold inside a bucket could reach, and a score in that bucket.
    hidden: float
    hidden_at: float


def choose(table: Table, goal: Goal) -> Choice:
    """Try the edge of each bucket, and `inf`, which flags nothing.

    Counts there are exact, or where buckets overlap, the worst that they can be.
    """
    at = _at_edges(overlap.worst(table))
    merits = goal.merits(
        at, _flagged(confusion_bounds(table, at.threshold)[1] if table.overlaps else at)
    )
    # Costs that are equal can differ by rounding.
    best = (merits >= merits.max() * (1 + 1e-14 * bool(goal.costs))).nonzero()[0]
    # Of equal precisions take the one with most recall; otherwise flag the fewest rows.
    winner = best[0 if goal.maximize == "precision" else -1]
    threshold, merit = float(at.threshold[winner]), float(merits[winner])

    if (kindest := overlap.best(table)) is not table:
        at = _at_edges(kindest)
    fewest = _flagged(confusion_bounds(table, at.threshold)[0] if table.overlaps else at)
    # At best, a threshold inside a bucket flags all of its positives and none of its negatives.
    corners = replace(at, fp=np.append(at.fp[1:], 0), tn=np.append(at.tn[1:], 0))
    inside = goal.merits(corners, np.append(fewest[1:], 0))[:-1]
    hidden = np.maximum(np.where(kindest.spread, inside, -np.inf), goal.merits(at, fewest)[:-1])
    where = int(hidden.argmax())
    return Choice(
        threshold if merit > -np.inf else None,
        merit,
        float(hidden[where]),
        float(kindest.lo[where]),
    )


def _flagged(at: Confusion[Array]) -> Floats:
    return np.asarray((at.tp + at.fp) / ((at.tp + at.fp) + (at.fn + at.tn)))


def leads_anywhere(table: Table) -> bool:
    """Whether some threshold may flag a greater share of the positives than of the negatives."""
    return bool(max(gaps.max() for gaps in _gaps(overlap.best(table))) > 1e-12)


def _at_edges(table: Table) -> Confusion[Array]:
    return confusion(table, np.append(table.lo, np.inf))


def ks(table: Table) -> Bounded:
    """The Kolmogorov-Smirnov statistic: the greatest |TPR - FPR|. It is read at bucket edges."""
    if not table.counts.any(axis=1).all():
        return UNDEFINED
    least = _gaps(overlap.worst(table))
    most = _gaps(overlap.best(table)) if table.overlaps else least
    value = max(least[0].max(), -most[0].min())
    by, upper = (
        slack(len(table), table.rounding),
        max(most[0].max(), most[1].max(), -least[0].min(), -least[2].min()),
    )
    doubts = (lambda: overlap.doubts(table)) if table.overlaps else np.maximum(most[1], -least[2])
    return padded(by, value, value, upper, doubts)


def _gaps(table: Table) -> tuple[Floats, Floats, Floats]:
    """TPR - FPR at each edge; and its most and its least inside each spread bucket."""
    neg, pos = (below / below[-1] for below in running(table.counts))
    return neg - pos, (neg[1:] - pos[:-1]) * table.spread, (neg[:-1] - pos[1:]) * table.spread
