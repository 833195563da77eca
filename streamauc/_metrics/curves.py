"""ROC and precision-recall curves, with one point per bucket: exact, but where buckets overlap."""

from typing import NamedTuple

import numpy as np

from streamauc._arrays import Array, Bools, Floats
from streamauc._metrics import overlap
from streamauc._metrics.bounds import running
from streamauc._sketch.table import Table


class RocCurve(NamedTuple):
    fpr: Floats
    tpr: Floats
    thresholds: Floats


class PrecisionRecallCurve(NamedTuple):
    precision: Floats
    recall: Floats
    thresholds: Floats


def roc_curve(table: Table) -> RocCurve:
    """Points by falling threshold, from the origin at `inf`."""
    table = overlap.likely(table)
    thresholds = np.append(np.inf, table.lo[::-1])
    fpr, tpr = (_rate(running(counts[::-1])) for counts in table.counts)
    # If some score is inf, no threshold flags nothing.
    start = int(len(table) > 0 and table.lo[-1] == np.inf)
    return RocCurve(fpr[start:], tpr[start:], thresholds[start:])


def pr_curve(table: Table) -> PrecisionRecallCurve:
    """Points by rising threshold, then (precision 1, recall 0), which has no threshold."""
    table = overlap.likely(table)
    fp, tp = (running(counts[::-1]) for counts in table.counts)
    precision = np.append(1.0, tp[1:] / (tp[1:] + fp[1:]))
    return PrecisionRecallCurve(precision[::-1].copy(), _rate(tp)[::-1].copy(), table.lo.copy())


def roc_corners(table: Table) -> Bools:
    """Which points of `roc_curve` scikit-learn's `drop_intermediate` keeps."""
    kept = np.ones(len(table) + 1, bool)
    kept[2:-1] = np.diff(running(table.counts[:, ::-1])[:, 1:], 2).any(axis=0)
    return kept


def pr_corners(table: Table) -> Bools:
    """Which points of `pr_curve` scikit-learn's `drop_intermediate` keeps."""
    gains = np.diff(running(table.pos[::-1])[1:])[::-1] != 0
    kept = np.ones(len(table) + 1, bool)
    kept[1:-2] = gains[:-1] | gains[1:]
    return kept


def _rate(sums: Array) -> Floats:
    with np.errstate(invalid="ignore", divide="ignore"):
        rate: Floats = sums / sums[-1]
    return rate
