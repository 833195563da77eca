"""DeLong's test of whether two models' AUCs on the same rows differ.

It is the exact test for whole arrays (DeLong, DeLong and Clarke-Pearson, 1988). For streams and for
clustered rows there is `ComparisonAccumulator`. Both take their intervals from `_metrics.paired`.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamauc._arrays import Bools, Floats
from streamauc._inputs.chunk import Chunk
from streamauc._inputs.columns import Column, check_shapes
from streamauc._inputs.labels import BinaryLabels, as_label
from streamauc._inputs.numbers import as_scores
from streamauc._inputs.options import as_level, check_choice
from streamauc._inputs.two_columns import check_not_two_columns
from streamauc._metrics import delong, paired
from streamauc._metrics.auc import auc
from streamauc._metrics.paired import Margins, SamplingNoise
from streamauc._sketch.kernel import tabulate
from streamauc._sketch.rows import Rows
from streamauc._warnings import UndefinedMetricWarning, warn


@dataclass(frozen=True)
class DelongTest:
    """The result of `delong_test`.

    Attributes:
        auc_a: The first model's AUC.
        auc_b: The second model's AUC.
        difference: `auc_a - auc_b`.
        z: The difference in standard errors.
        p_value: How often equal models would differ this much.
        interval: A confidence interval for the difference. With few rows it is wider than
            DeLong's, which would cover too seldom.
    """

    auc_a: float
    auc_b: float
    difference: float
    z: float
    p_value: float
    interval: delong.Interval


def delong_test(
    y_true: Any,
    score_a: Any,
    score_b: Any,
    *,
    pos_label: float | str | None = None,
    level: float = 0.95,
    alternative: str = "two-sided",
) -> DelongTest:
    """Run DeLong's paired test of two models' AUCs. It is exact, and takes O(n log n).

    Rows are taken to be independent. If a user has many rows, it calls equal models different far
    too often: use `ComparisonAccumulator` with `clusters`, which also needs no whole arrays.

    Args:
        y_true: The labels, as `BinaryAccumulator` takes them.
        score_a: The first model's score for each row.
        score_b: The second model's, for the same rows.
        pos_label: The positive label. Without it, labels must be 0/1, -1/+1 or bools.
        level: The confidence level of the interval for the difference.
        alternative: "two-sided"; or "greater" or "less", to ask only whether the first AUC is so.
            The interval then reaches to 1 or -1.

    Returns:
        The test. Without 2 rows of each class, z, the p-value and the interval are NaN. If the
        AUCs differ with no variance, z is NaN and the p-value is the sign test's.

    Example:
        >>> delong_test([0, 1, 0, 1], [0.1, 0.7, 0.4, 0.9], [0.2, 0.3, 0.6, 0.9]).difference
        0.25
    """
    check_choice(alternative, "alternative", *paired.ALTERNATIVES)
    level = as_level(level)
    rows_a, rows_b = _read_rows(y_true, score_a, score_b, pos_label)

    auc_a, placements_a = _auc_and_placements(rows_a)
    auc_b, placements_b = _auc_and_placements(rows_b)
    difference = auc_a - auc_b
    positive = rows_a.truth
    variance = _variance_of_difference(placements_a - placements_b, positive)
    if math.isnan(variance):
        message = "DeLong's test is undefined, and so NaN: it needs at least 2 rows of each class"
        warn(message, UndefinedMetricWarning)
        undefined = delong.Interval(math.nan, math.nan)
        return DelongTest(auc_a, auc_b, difference, math.nan, math.nan, undefined)

    noise = SamplingNoise(delong.standard_error_of(variance))
    positives = int(np.count_nonzero(positive))
    smaller_class = min(positives, len(positive) - positives)
    p_value = noise.p_value(difference, smaller_class, alternative)
    z = 0.0
    if difference != 0:
        z = difference / noise.error if noise.error else math.nan

    chance = paired.chance_beyond(level, alternative)
    unseen = paired.unseen_rows(paired.UNSEEN_IN_AUC_DIFFERENCE, chance)
    margins_a = Margins.of_unseen(auc_a, unseen, smaller_class)
    margins_b = Margins.of_unseen(auc_b, unseen, smaller_class)
    lower, upper = noise.ends(difference, margins_a.less(margins_b), chance)
    lower, upper = paired.ends_for_alternative(lower, upper, alternative)
    interval = delong.Interval(max(lower, -1.0), min(upper, 1.0))
    return DelongTest(auc_a, auc_b, difference, z, p_value, interval)


def _read_rows(y_true: Any, score_a: Any, score_b: Any, pos_label: Any) -> list[Rows]:
    """Check the arguments as `BinaryAccumulator` would, and return each model's rows."""
    truth = Column(y_true, "y_true")
    labels = BinaryLabels(as_label(pos_label, "pos_label"))
    positive, _ = labels.split(truth.read(0, truth.size), Chunk())
    models = []
    for column in (Column(score_a, "score_a"), Column(score_b, "score_b")):
        check_shapes(truth, column)
        scores = as_scores(column.read(0, column.size), Chunk(), column.name)
        rows = Rows(scores, positive)
        if len(truth.shape) > 1 and truth.shape[-1] == 2:
            check_not_two_columns(rows, Chunk(), labelled=True)
        models.append(rows)
    return models


def _auc_and_placements(rows: Rows) -> tuple[float, Floats]:
    """Return the AUC, and each row's placement (see `delong`). All are NaN with one class."""
    table = tabulate(rows)
    area = auc(table).value
    placements = np.full(len(rows), math.nan)
    if not math.isnan(area):
        # In order of score, the rows fill the buckets one after another.
        order = rows.scores.argsort()
        buckets = np.arange(len(table)).repeat(table.neg + table.pos)
        classes = rows.truth[order].view(np.uint8)
        placements[order] = delong.placements(table)[classes, buckets]
    return area, placements


def _variance_of_difference(gaps: Floats, positive: Bools) -> float:
    """Return DeLong's variance, from the gap between the models' placements of each row."""
    variance = 0.0
    for in_class in (~positive, positive):
        class_gaps = gaps[in_class]
        rows = len(class_gaps)
        variance += delong.variance_of_mean(class_gaps, np.ones(rows), rows)
    return variance
