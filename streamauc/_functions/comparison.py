"""Whether two models' AUCs on the same rows differ."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamauc._arrays import Floats
from streamauc._inputs.chunk import Chunk
from streamauc._inputs.columns import Column, check_shapes
from streamauc._inputs.labels import BinaryLabels, as_label
from streamauc._inputs.numbers import as_scores
from streamauc._inputs.options import as_level, check_choice
from streamauc._inputs.two_columns import check_not_two_columns
from streamauc._metrics import delong, paired, sides
from streamauc._metrics.auc import auc
from streamauc._metrics.paired import Noise, Room
from streamauc._sketch.kernel import tabulate
from streamauc._sketch.rows import Rows
from streamauc._warnings import UndefinedMetricWarning, warn


@dataclass(frozen=True)
class DelongTest:
    """The result of `delong_test`.

    Attributes:
        auc_a: The first model's AUC.
        auc_b: The second's.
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
        level: Of the interval for the difference.
        alternative: "two-sided"; or "greater" or "less", to ask only whether the first AUC is so.
            The interval then reaches to 1 or -1.

    Returns:
        The test. Without 2 rows of each class, z, the p-value and the interval are NaN. If the
        AUCs differ with no variance, z is NaN and the p-value is the sign test's.

    Example:
        >>> delong_test([0, 1, 0, 1], [0.1, 0.7, 0.4, 0.9], [0.2, 0.3, 0.6, 0.9]).difference
        0.25
    """
    check_choice(alternative, "alternative", *sides.ALTERNATIVES)
    level, truth = as_level(level), Column(y_true, "y_true")
    labels = BinaryLabels(as_label(pos_label, "pos_label"))
    positive, _ = labels.split(truth.read(0, truth.size), Chunk())
    models = []
    for column in (Column(score_a, "score_a"), Column(score_b, "score_b")):
        check_shapes(truth, column)
        rows = Rows(as_scores(column.read(0, column.size), Chunk(), column.name), positive)
        if len(truth.shape) > 1 and truth.shape[-1] == 2:
            check_not_two_columns(rows, Chunk(), labelled=True)
        models.append(rows)

    (auc_a, of_a), (auc_b, of_b) = map(_placed, models)
    difference = auc_a - auc_b
    each = [(of_a - of_b)[side] for side in (~positive, positive)]
    variance = sum(delong.variance_of_mean(gaps, np.ones(len(gaps)), len(gaps)) for gaps in each)
    if math.isnan(variance):
        message = "DeLong's test is undefined, and so NaN: it needs at least 2 rows of each class"
        warn(message, UndefinedMetricWarning)
        undefined = delong.Interval(math.nan, math.nan)
        return DelongTest(auc_a, auc_b, difference, math.nan, math.nan, undefined)

    noise = Noise(paired.beyond_rounding(math.sqrt(variance)))
    size = min(map(len, each))
    chance = sides.chance_beyond(level, alternative)
    unseen = paired.unseen_rows(paired.UNSEEN_IN_AUC_DIFFERENCE, chance)
    room = Room.of_unseen(auc_a, unseen, size).less(Room.of_unseen(auc_b, unseen, size))
    lower, upper = sides.opened(*noise.ends(difference, room, chance), alternative)
    interval = delong.Interval(max(lower, -1.0), min(upper, 1.0))
    p_value = noise.p_value(difference, size, alternative)
    z = difference / (noise.error or math.nan) if difference else 0.0
    return DelongTest(auc_a, auc_b, difference, z, p_value, interval)


def _placed(rows: Rows) -> tuple[float, Floats]:
    """Return the AUC, and each row's placement."""
    table = tabulate(rows)
    area, placements = auc(table).value, np.full(len(rows.scores), math.nan)
    if not math.isnan(area):
        order = rows.scores.argsort()
        buckets = np.arange(len(table)).repeat(table.neg + table.pos)
        placements[order] = delong.placements(table)[rows.truth[order].view(np.uint8), buckets]
    return area, placements
