"""Whether two models' AUCs on the same rows differ."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamauc._arrays import Floats
from streamauc._buckets.cells import EXACT
from streamauc._buckets.kernel import tabulate
from streamauc._buckets.rows import Rows
from streamauc._inputs.columns import Column, check_shapes
from streamauc._inputs.labels import BinaryLabels, as_label
from streamauc._inputs.numbers import Place, as_scores
from streamauc._inputs.options import as_level
from streamauc._metrics import delong
from streamauc._metrics.auc import auc
from streamauc._warnings import UndefinedMetricWarning, warn


@dataclass(frozen=True)
class DelongTest:
    auc_a: float
    auc_b: float
    #: `auc_a - auc_b`.
    difference: float
    z: float
    #: Two-sided.
    p_value: float
    #: A confidence interval for the difference.
    interval: delong.Interval


def delong_test(
    y_true: Any,
    score_a: Any,
    score_b: Any,
    *,
    pos_label: float | str | None = None,
    level: float = 0.95,
) -> DelongTest:
    """DeLong's paired test of two models' scores for the same rows. Exact, in O(n log n).

    Labels and scores follow the rules of `BinaryAccumulator`. Without 2 rows of each class, z, the
    p-value and the interval are NaN.
    """
    level, truth = as_level(level), Column(y_true, "y_true")
    labels = BinaryLabels(as_label(pos_label, "pos_label"))
    positive, _ = labels.split(truth.piece(0, truth.size), Place())
    models = []
    for column in (Column(score_a, "score_a"), Column(score_b, "score_b")):
        check_shapes(truth, column)
        models.append(Rows(as_scores(column.piece(0, column.size), Place(), column.name), positive))

    (auc_a, of_a), (auc_b, of_b) = map(_placed, models)
    sides = [(of_a - of_b)[side] for side in (~positive, positive)]
    variance = sum(delong.variance_of_mean(gaps, np.ones(len(gaps)), len(gaps)) for gaps in sides)
    difference = auc_a - auc_b
    if math.isnan(variance):
        message = "DeLong's test is undefined, and so NaN: it needs at least 2 rows of each class"
        warn(message, UndefinedMetricWarning)
    if variance == 0:
        z = math.copysign(math.inf, difference) if difference else 0.0
    else:
        z = difference / math.sqrt(variance)
    interval = delong.interval(difference, variance, level, least=-1.0)
    return DelongTest(auc_a, auc_b, difference, z, math.erfc(abs(z) / math.sqrt(2)), interval)


def _placed(rows: Rows) -> tuple[float, Floats]:
    """Return the AUC, and each row's placement."""
    table = tabulate(rows, EXACT)
    area, placements = auc(table).value, np.full(len(rows.scores), math.nan)
    if not math.isnan(area):
        order = rows.scores.argsort()
        buckets = np.arange(len(table)).repeat(table.neg + table.pos)
        placements[order] = delong.placements(table)[rows.positive[order].view(np.uint8), buckets]
    return area, placements
