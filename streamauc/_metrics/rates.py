"""The equal error rate, and the gains table."""

import numpy as np

from streamauc._arrays import Array, Floats
from streamauc._metrics import overlap
from streamauc._metrics.bounds import UNDEFINED, Bounded, Bounds, padded, running, slack
from streamauc._metrics.confusion import confusion
from streamauc._sketch.table import Table


def equal_error_rate(table: Table) -> Bounded:
    """The FPR where the ROC curve, with its points joined by straight lines, has FPR = 1 - TPR."""
    if not table.counts.any(axis=1).all():
        return UNDEFINED
    if table.overlaps:
        least, most = (
            equal_error_rate(placed(table)).bounds for placed in (overlap.best, overlap.worst)
        )
        value = equal_error_rate(overlap.likely(table)).value
        return overlap.within(Bounds(least.lower, most.upper), value, table)
    # From each edge up, the rows are flagged.
    flagged, missed = running(table.neg[::-1])[::-1], running(table.pos)
    fpr, fnr = flagged / flagged[0], missed / missed[-1]
    i = int((fnr >= fpr).argmax()) - 1
    before, after = fpr[i] - fnr[i], fnr[i + 1] - fpr[i + 1]
    value = least = most = (fnr[i] * after + fnr[i + 1] * before) / (before + after)
    if table.spread[i]:
        least, most = max(fpr[i + 1], fnr[i]), min(fpr[i], fnr[i + 1])
    return padded(slack(len(table), table.rounding), value, least, most, np.arange(len(table)) == i)


def gains_thresholds(table: Table, bins: int) -> Floats:
    """The highest edges that flag 1/bins of the weight, 2/bins, and so on. Repeats are left out."""
    table = overlap.likely(table)
    flagged = (table.neg + table.pos)[::-1].cumsum()
    # Less than one row's share, but enough that rounding cannot move an edge past its row.
    wanted = (np.arange(1, bins) / bins - 1e-13) * flagged[-1:] if len(table) else np.empty(0)
    places = np.union1d(flagged.searchsorted(wanted), np.arange(len(table))[-1:])
    return np.asarray(table.lo[::-1].take(places))


def gains(table: Table, thresholds: Floats) -> dict[str, Array]:
    at, (negatives, positives) = confusion(table, thresholds), table.counts.sum(axis=1)
    flagged, total = at.tp + at.fp, negatives + positives
    rows, found = np.diff(flagged, prepend=0), np.diff(at.tp, prepend=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        usual = positives / total
        return {
            "threshold": thresholds,
            "rows": rows,
            "positives": found,
            "rate": found / rows,
            "lift": found / rows / usual,
            "flagged": flagged / total,
            "gain": at.tp / positives,
            "cumulative_lift": at.tp / flagged / usual,
        }
