"""scikit-learn's four ranking functions, with its arguments, results and conventions."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from streamauc._accumulators.base import results
from streamauc._arrays import Array, Floats
from streamauc._functions.arguments import Arguments, read
from streamauc._inputs.keys import as_distinct
from streamauc._inputs.options import as_flag, as_max_fpr, check_choice
from streamauc._metrics import curves
from streamauc._metrics.averages import weighted_mean
from streamauc._metrics.registry import AVERAGE_PRECISION, Metric
from streamauc._sketch import problems
from streamauc._sketch.kernel import tabulate
from streamauc._sketch.rows import Rows
from streamauc._warnings import UndefinedMetricWarning, warn

_AVERAGES = ("macro", "weighted", "micro", "samples", None)
_STACK_VALUES = 1 << 18


def roc_auc_score(
    y_true: Any,
    y_score: Any,
    *,
    average: str | None = "macro",
    sample_weight: Any = None,
    max_fpr: float | None = None,
    multi_class: str = "raise",
    labels: Any = None,
) -> Any:
    """Give the exact ROC AUC, as `sklearn.metrics.roc_auc_score` does, in O(n log n).

    Args:
        y_true: A label for each row, or for multilabel, a matrix of 0s and 1s.
        y_score: A score for each row, or a matrix with a column for each class or label.
        average: For several classes or labels: "macro", "weighted", "micro", "samples" or None.
        sample_weight: A weight for each row.
        max_fpr: Take the area only up to this false positive rate, and standardise it.
        multi_class: For over two classes, "ovr" (each against the rest) or "ovo" (each pair).
        labels: The class of each column, if `y_true` lacks some.

    Returns:
        The AUC, or with `average=None`, an array. It is NaN where only one class has rows.

    Example:
        >>> roc_auc_score([0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9])
        0.75
    """
    check_choice(average, "average", *_AVERAGES)
    check_choice(multi_class, "multi_class", "raise", "ovr", "ovo")
    metric, given = results.auc_up_to(max_fpr), read(y_true, y_score, sample_weight)
    if given.multilabel:
        return _averaged(metric, given.matrix(given.classes), average)
    if len(given.classes) <= 2 and given.scores.shape[1:] < (3,):
        rows = given.rows(given.positives(given.classes[-1]))
        return _mean(metric, _values(metric, [rows])[0], np.ones(1))

    if as_max_fpr(max_fpr) < 1:
        raise ValueError("max_fpr is for two classes; MulticlassAccumulator.auc takes it for more")
    if multi_class == "raise":
        raise ValueError("multi_class must be in ('ovo', 'ovr') for more than two classes")
    # scikit-learn checks in this order, which settles the error for input with two faults.
    if given.scores.ndim == 2 and not np.allclose(1, given.scores.sum(axis=1)):
        raise ValueError(
            "the rows of y_score must be probabilities that sum to 1; apply softmax, or use "
            "MulticlassAccumulator, which takes any scores"
        )
    if multi_class == "ovo" and average is None:
        raise NotImplementedError("average=None is not implemented for multi_class='ovo'")
    matrix = _multiclass(given, labels)
    if multi_class == "ovr":
        check_choice(average, "for multiclass, average", "macro", "weighted", "micro", None)
        return _averaged(metric, matrix, average)
    check_choice(average, "with multi_class='ovo', average", "macro", "weighted")
    if sample_weight is not None:
        raise ValueError(
            "sample_weight is not supported with multi_class='ovo'; MulticlassAccumulator takes it"
        )
    pairs = (
        rows
        for rows in problems.one_vs_one([matrix], range(matrix.scores.shape[1]))
        if 0 < rows.truth.sum() < len(rows.scores)
    )
    values, totals = _values(metric, pairs)
    return _mean(
        metric, values, totals.sum(axis=1) if average == "weighted" else np.ones_like(values)
    )


def average_precision_score(
    y_true: Any,
    y_score: Any,
    *,
    average: str | None = "macro",
    pos_label: float | str = 1,
    sample_weight: Any = None,
) -> Any:
    """Give the exact average precision, as `sklearn.metrics.average_precision_score` does.

    Args:
        y_true: A label for each row, or for multilabel, a matrix of 0s and 1s.
        y_score: A score for each row, or a matrix with a column for each class or label.
        average: As in `roc_auc_score`.
        pos_label: The positive one of two labels.
        sample_weight: A weight for each row.

    Returns:
        The metric, or with `average=None`, an array. As in scikit-learn, and unlike in the
        accumulators, it is 0 without positives, with a warning.
    """
    check_choice(average, "average", *_AVERAGES)
    metric, given = AVERAGE_PRECISION, read(y_true, y_score, sample_weight)
    if given.multilabel or len(given.classes) > 2:
        if pos_label != 1:
            raise ValueError("pos_label is fixed to 1 for multiclass and multilabel; leave it out")
        return _averaged(metric, given.matrix(given.classes), average)
    if len(given.classes) == 2 and pos_label not in given.classes:
        raise ValueError(
            f"pos_label={pos_label!r} is not a valid label; pass one of {given.classes}"
        )
    return _mean(metric, _values(metric, [given.rows(given.positives(pos_label))])[0], np.ones(1))


def roc_curve(
    y_true: Any,
    y_score: Any,
    *,
    pos_label: float | str | None = None,
    sample_weight: Any = None,
    drop_intermediate: bool = True,
) -> curves.RocCurve:
    """Give the exact ROC curve, as `sklearn.metrics.roc_curve` does.

    Args:
        y_true: A label for each row.
        y_score: A score for each row.
        pos_label: The positive label. Without it, labels must be 0/1 or -1/+1.
        sample_weight: A weight for each row.
        drop_intermediate: Whether to leave out points that do not change the drawn curve.

    Returns:
        (fpr, tpr, thresholds), by falling threshold.
    """
    given = read(y_true, y_score, sample_weight)
    table = tabulate(given.rows(given.positives(pos_label)))
    if not table.counts.any(axis=1).all():
        results.warn_undefined(table, "the ROC curve")
    curve = curves.roc_curve(table)
    if as_flag(drop_intermediate, "drop_intermediate"):
        kept = curves.roc_corners(table)
        return curves.RocCurve(*(column[kept] for column in curve))
    return curve


def precision_recall_curve(
    y_true: Any,
    y_score: Any,
    *,
    pos_label: float | str | None = None,
    sample_weight: Any = None,
    drop_intermediate: bool = False,
) -> curves.PrecisionRecallCurve:
    """Give the exact curve, as `sklearn.metrics.precision_recall_curve` does.

    Args:
        y_true: A label for each row.
        y_score: A score for each row.
        pos_label: The positive label. Without it, labels must be 0/1 or -1/+1.
        sample_weight: A weight for each row.
        drop_intermediate: Whether to leave out points that do not change the drawn curve.

    Returns:
        (precision, recall, thresholds), by rising threshold. As in scikit-learn, and unlike in the
        accumulators, recall is 1 without positives, with a warning.
    """
    given = read(y_true, y_score, sample_weight)
    table = tabulate(given.rows(given.positives(pos_label)))
    precision, recall, thresholds = curves.pr_curve(table)
    if not table.pos.any():
        warn("no row is positive, so recall is set to 1 at every threshold", UndefinedMetricWarning)
        recall = np.append(np.ones(len(table)), 0.0)
    if as_flag(drop_intermediate, "drop_intermediate"):
        kept = curves.pr_corners(table)
        precision, recall, thresholds = precision[kept], recall[kept], thresholds[kept[:-1]]
    return curves.PrecisionRecallCurve(precision, recall, thresholds.astype(given.score_type))


def _multiclass(given: Arguments, labels: Any) -> Rows:
    classes = given.classes if labels is None else list(as_distinct(labels, "labels"))
    if classes != sorted(classes):
        raise ValueError("labels must be ordered; sort them, and the columns of y_score alike")
    if strangers := set(given.classes) - set(classes):
        raise ValueError(f"y_true has {min(strangers)!r}, which is not in labels; add it there")
    return given.matrix(classes)


def _averaged(metric: Metric, matrix: Rows, average: str | None) -> Any:
    height, width = matrix.scores.shape
    if average in ("micro", "samples") and matrix.truth.ndim == 1:
        matrix.truth = (matrix.truth[:, None] == np.arange(width)).view(np.int8)
    if average == "micro":
        weights = None if matrix.weights is None else matrix.weights.repeat(width)
        rows = Rows(matrix.scores.reshape(-1), matrix.truth.reshape(-1) == 1, weights)
        return _mean(metric, _values(metric, [rows])[0], np.ones(1))
    if average == "samples":
        step = max(_STACK_VALUES // width, 1)
        spans = (slice(top, top + step) for top in range(0, height, step))
        stacks = (problems.per_row(Rows(matrix.scores[span], matrix.truth[span])) for span in spans)
        values = np.concatenate([metric.formula(stack).value for stack in stacks])
        return _mean(metric, values, np.ones(height) if matrix.weights is None else matrix.weights)
    split = problems.one_vs_rest if matrix.truth.ndim == 1 else problems.per_label
    values, totals = _values(metric, split([matrix], range(width)))
    if average is None:
        return _filled(metric, values)
    return _mean(metric, values, totals[:, 1] if average == "weighted" else np.ones(width))


def _values(metric: Metric, each: Iterable[Rows]) -> tuple[Floats, Array]:
    """Each problem's metric, and its negatives and positives. Only one table is held at a time."""
    tables = (tabulate(rows) for rows in each)
    results = [(metric.formula(table).value, *table.counts.sum(axis=1)) for table in tables]
    columns = np.array(results, np.float64).reshape(-1, 3)
    return columns[:, 0].copy(), columns[:, 1:]


def _filled(metric: Metric, values: Floats) -> Floats:
    """Warn of undefined values, and give them scikit-learn's stand-in."""
    if not np.isnan(values).any():
        return values
    if metric is AVERAGE_PRECISION:
        message = "the average precision is undefined without positives, and is set to 0 there"
        warn(message, UndefinedMetricWarning)
        return np.nan_to_num(values)
    message = "the AUC is undefined, and so NaN, where y_true has only one class"
    warn(message, UndefinedMetricWarning)
    return values


def _mean(metric: Metric, values: Floats, weights: Array) -> float:
    """Unlike the accumulators' means, this is NaN if any value with a weight is."""
    if not weights.any():
        values, weights = np.array([math.nan]), np.ones(1)
    values = _filled(metric, values)
    return math.nan if np.isnan(values[weights > 0]).any() else weighted_mean(values, weights)
