"""The ROC curve, the precision-recall curve and the gains table.

Their points lie at the edges of buckets, so each one is exact. The exception is adaptive buckets
that overlap, whose rows are first placed by `overlap.likely`.
"""

from typing import NamedTuple

import numpy as np

from streamauc._arrays import Array, Bools, Floats
from streamauc._metrics import overlap
from streamauc._metrics.bounds import running_sums, write_running_sums
from streamauc._metrics.confusion import confusion
from streamauc._sketch.table import Table

#: This is taken off a share before it is looked up in a running sum. Otherwise a sum that rounding
#: has left just short of the share would be passed over, and the next bucket chosen.
SHARE_TOLERANCE = 1e-13


class RocCurve(NamedTuple):
    """The false and the true positive rate at each threshold, by falling threshold."""

    fpr: Floats
    tpr: Floats
    thresholds: Floats

    def columns(self) -> dict[str, Array]:
        """Return `fpr`, `tpr` and `threshold`, ready for a DataFrame."""
        return {"fpr": self.fpr, "tpr": self.tpr, "threshold": self.thresholds}


class PrecisionRecallCurve(NamedTuple):
    """Precision and recall by rising threshold. The last point, (1, 0), has no threshold."""

    precision: Floats
    recall: Floats
    thresholds: Floats

    def columns(self) -> dict[str, Array]:
        """Return `precision`, `recall` and `threshold`, whose last is `inf`, for a DataFrame."""
        thresholds = np.append(self.thresholds, np.inf)
        return {"precision": self.precision, "recall": self.recall, "threshold": thresholds}


def roc_curve(table: Table) -> RocCurve:
    """Return a point for each bucket, after the origin, whose threshold is `inf`."""
    table = overlap.likely(table)
    thresholds = np.append(np.inf, table.lo[::-1])
    fpr = np.empty(len(thresholds))
    tpr = np.empty(len(thresholds))
    for rates, counts in ((fpr, table.neg), (tpr, table.pos)):
        write_running_sums(counts[::-1], rates)
        _divide_in_place(rates, total=rates[-1])
    # If some score is inf, every threshold flags it, and so the origin cannot be reached.
    if len(table) and table.lo[-1] == np.inf:
        return RocCurve(fpr[1:], tpr[1:], thresholds[1:])
    return RocCurve(fpr, tpr, thresholds)


def pr_curve(table: Table) -> PrecisionRecallCurve:
    """Return a point for each bucket, and then the one with precision 1 and recall 0."""
    table = overlap.likely(table)
    tp = np.empty(len(table) + 1)
    flagged = np.empty(len(table) + 1)
    write_running_sums(table.pos[::-1], tp[::-1])
    write_running_sums(table.neg[::-1], flagged[::-1])
    flagged += tp

    # The results take the memory of those two.
    precision = flagged
    np.divide(tp[:-1], flagged[:-1], out=precision[:-1])
    precision[-1] = 1
    recall = tp
    _divide_in_place(recall, total=tp[0])
    return PrecisionRecallCurve(precision, recall, table.lo.copy())


def roc_corners(table: Table) -> Bools:
    """Return which points of `roc_curve` scikit-learn's `drop_intermediate` keeps."""
    steps = table.counts[:, ::-1]
    if table.weighted:
        # scikit-learn takes the steps from running sums, and so they must be rounded as there.
        steps = np.diff(running_sums(steps))
    kept = np.ones(len(table) + 1, bool)
    # A point is dropped if the steps to it and from it are equal. The origin, the first point after
    # it and the last point always stay.
    kept[2:-1] = (steps[:, 1:-1] != steps[:, 2:]).any(axis=0)
    return kept


def pr_corners(table: Table) -> Bools:
    """Return which points of `pr_curve` scikit-learn's `drop_intermediate` keeps."""
    tp = running_sums(table.pos[::-1])[1:]
    recall_moves = np.diff(tp)[::-1] != 0
    kept = np.ones(len(table) + 1, bool)
    # A point is dropped if both its neighbours have the same recall as it has. The first point and
    # the last two always stay.
    kept[1:-2] = recall_moves[:-1] | recall_moves[1:]
    return kept


def _divide_in_place(sums: Floats, total: float) -> None:
    """Divide running sums by their total. They become NaN if that is 0."""
    with np.errstate(invalid="ignore", divide="ignore"):
        sums /= total


def gains_thresholds(table: Table, bins: int) -> Floats:
    """Return the highest edges that flag 1/bins of the weight, 2/bins, and so on up to all of it.

    An edge that would come twice is given once.
    """
    if len(table) == 0:
        return np.empty(0)
    table = overlap.likely(table)
    flagged = (table.neg + table.pos)[::-1].cumsum()
    wanted = (np.arange(1, bins) / bins - SHARE_TOLERANCE) * flagged[-1]
    places = np.union1d(flagged.searchsorted(wanted), [len(table) - 1])
    return np.asarray(table.lo[::-1].take(places))


def gains(table: Table, thresholds: Floats) -> dict[str, Array]:
    """Return the columns of the gains table. Each of the falling thresholds ends one bin."""
    counts = confusion(table, thresholds)
    negatives, positives = table.counts.sum(axis=1)
    total = negatives + positives
    flagged = counts.tp + counts.fp
    rows_in_bin = np.diff(flagged, prepend=0)
    positives_in_bin = np.diff(counts.tp, prepend=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        overall_rate = positives / total
        rate_in_bin = positives_in_bin / rows_in_bin
        return {
            "threshold": thresholds,
            "rows": rows_in_bin,
            "positives": positives_in_bin,
            "rate": rate_in_bin,
            "lift": rate_in_bin / overall_rate,
            "flagged": flagged / total,
            "gain": counts.tp / positives,
            "cumulative_lift": counts.tp / flagged / overall_rate,
        }
