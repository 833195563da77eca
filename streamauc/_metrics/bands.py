"""Pointwise confidence bands for the ROC curve and the precision-recall curve.

A curve is read at a fixed x, such as a false positive rate of 0.1. Its height there is uncertain
for two reasons: the threshold that truly gives this x is not known, and nor is the height at any
one threshold. The first moves the curve sideways, and the second up or down. The two effects are
added as noise, which gives the variance of Hsieh and Turnbull (1996) with no estimate of a density.
They are correlated only if the rows come in clusters.
"""

import numpy as np

from streamauc._arrays import Array, Floats
from streamauc._metrics import overlap, student
from streamauc._metrics.confusion import confusion
from streamauc._metrics.delong import Interval
from streamauc._metrics.rate_interval import Dependence, RatesAt, share_interval
from streamauc._sketch.table import Table

#: The x of each row of a band. The steps are finer near 0, where work with rare positives is done.
_RARE = np.outer([1, 10, 100], [1, 2, 5]).ravel() / 1e6
_X = np.union1d(_RARE, np.arange(1001) / 1000)


class _Points:
    """The points of a table's curves, from flagging no row to flagging all."""

    def __init__(self, table: Table, level: float, dependence: Dependence) -> None:
        table = overlap.likely(table)
        # Every threshold flags a score of inf, so ranks stand in for the scores.
        ranks = np.arange(len(table) + 1.0)
        ranked = Table(ranks[:-1], ranks[:-1], table.counts, table.rows, 0, table.weight_squares)
        self._scores = np.append(np.inf, table.lo[::-1])
        self._dependence = dependence
        by_score = dependence._replace(
            design_effects=lambda rate, _: dependence.design_effects(rate, self._scores)
        )
        self.counts = confusion(ranked, ranks[::-1].copy())
        self.rates = RatesAt(ranked, ranks[::-1].copy(), by_score)
        self.critical = student.quantile_above((1 - level) / 2, dependence.freedom)

    def correlation_with_recall(self, share: str) -> Floats:
        """Return how a share's error goes with the recall's, at each point."""
        correlations = self._dependence.correlations("recall", share, self._scores)
        return np.broadcast_to(correlations, self._scores.shape)

    def rising_interval(self, rate: str) -> Interval:
        """Return a rising rate's intervals, widened where that is needed for their ends to rise."""
        lower, upper = self.rates.interval(rate, self.critical)
        rising_lower = np.minimum.accumulate(np.flip(lower))[::-1]
        return Interval(rising_lower, np.maximum.accumulate(upper))


def roc_band(table: Table, level: float, dependence: Dependence) -> dict[str, Array]:
    """Return the true positive rate at each false positive rate, with its interval."""
    x = _X.copy()
    if not (table.neg.any() and table.pos.any()):
        return _undefined(x)
    points = _Points(table, level, dependence)
    fpr = points.counts.fpr
    tpr = points.counts.recall
    fpr_ends = points.rising_interval("fpr")
    tpr_ends = points.rising_interval("recall")

    band = _band(
        x,
        value=np.interp(x, fpr, tpr),
        lowers=[np.interp(x, fpr_ends.upper, tpr, left=0), np.interp(x, fpr, tpr_ends.lower)],
        uppers=[np.interp(x, fpr_ends.lower, tpr, right=1), np.interp(x, fpr, tpr_ends.upper)],
        correlation=np.interp(x, fpr, points.correlation_with_recall("specificity")),
    )
    # Every ROC curve ends at (1, 1).
    band["lower"][-1] = 1.0
    return band


def pr_band(table: Table, level: float, dependence: Dependence) -> dict[str, Array]:
    """Return the precision at each recall above 0, with its interval."""
    x = _X[1:].copy()
    if not table.pos.any():
        return _undefined(x)
    points = _Points(table, level, dependence)
    recall = points.counts.recall
    recall_ends = points.rising_interval("recall")

    def at_x(recalls: Floats | float, values: Floats | float) -> Floats:
        """Interpolate between the points. Of those that have the same recall, take the first."""
        values = np.broadcast_to(values, recall.shape)
        return np.asarray(np.interp(-x, -np.flip(recalls), np.flip(values)))

    # Between two points the counts grow in a straight line, and so the precision does not.
    tp = x * table.pos.sum()
    fp = at_x(recall, points.counts.fp)
    most_fp = at_x(recall_ends.lower, points.counts.fp)
    least_fp = at_x(recall_ends.upper, points.counts.fp)

    # At a fixed recall, the true positives are as uncertain as the number of all positives is.
    weights = points.rates.row_weights
    effects = points.rates.design_effects("precision_at_full_recall")
    _, positives = table.effective_rows
    from_counts = share_interval(
        hits=tp,
        misses=fp,
        hit_weight=tp / positives * at_x(recall, effects),
        miss_weight=at_x(recall, weights.fp * effects),
        critical=points.critical,
    )
    return _band(
        x,
        value=tp / (tp + fp),
        lowers=[tp / (tp + most_fp), from_counts.lower],
        uppers=[tp / (tp + least_fp), from_counts.upper],
        correlation=at_x(recall, points.correlation_with_recall("precision_at_full_recall")),
    )


def _band(
    x: Floats,
    value: Floats,
    lowers: list[Floats | float],
    uppers: list[Floats | float],
    correlation: Floats,
) -> dict[str, Array]:
    """Make a band's columns, given the ends that each of the two sorts of noise has by itself."""

    def added(first: Floats, second: Floats) -> Floats:
        return np.sqrt(first**2 + second**2 + 2 * correlation * first * second)

    down = added(*(value - lower for lower in lowers))
    up = added(*(upper - value for upper in uppers))
    return {
        "x": x,
        "value": value,
        "lower": np.maximum(value - down, 0),
        "upper": np.minimum(value + up, 1),
    }


def _undefined(x: Floats) -> dict[str, Array]:
    """Return a band that is NaN at every x."""
    return {"x": x} | {name: np.full(len(x), np.nan) for name in ("value", "lower", "upper")}
