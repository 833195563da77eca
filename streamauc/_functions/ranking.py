"""scikit-learn's four ranking functions, with its arguments, results and conventions.

Each counts its rows into an exact table, and applies the formula that the accumulators use. A task
with several classes or labels is first split into problems of two classes. Its rows are called
`matrix` here, since each has a score for every class or label.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from streamauc._accumulators.base import results
from streamauc._arrays import Array, Floats
from streamauc._functions.arguments import Arguments, read_arguments
from streamauc._inputs.keys import as_distinct
from streamauc._inputs.labels import Label
from streamauc._inputs.options import as_flag, as_max_fpr, check_choice
from streamauc._metrics import curves
from streamauc._metrics.averages import weighted_mean
from streamauc._metrics.registry import AVERAGE_PRECISION, Metric
from streamauc._sketch import binary_problems
from streamauc._sketch.kernel import tabulate
from streamauc._sketch.rows import Rows
from streamauc._warnings import UndefinedMetricWarning, warn

_AVERAGES = ("macro", "weighted", "micro", "samples", None)
#: With average="samples", about this many scores are ranked at a time.
_SCORES_AT_ONCE = 1 << 18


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
    metric = results.auc_up_to(max_fpr)
    given = read_arguments(y_true, y_score, sample_weight)
    if given.is_multilabel:
        return _averaged(metric, given.matrix_rows(given.classes), average)
    # With three columns of scores the task is multiclass, even if some class has no rows.
    has_many_columns = given.scores.ndim == 2 and given.scores.shape[1] > 2
    if len(given.classes) <= 2 and not has_many_columns:
        return _of_binary(metric, given.binary_rows(pos_label=given.classes[-1]))
    if as_max_fpr(max_fpr) < 1:
        raise ValueError("max_fpr is for two classes; MulticlassAccumulator.auc takes it for more")
    return _multiclass_auc(metric, given, average, multi_class, labels)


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
    given = read_arguments(y_true, y_score, sample_weight)
    if given.is_multilabel or len(given.classes) > 2:
        if pos_label != 1:
            raise ValueError("pos_label is fixed to 1 for multiclass and multilabel; leave it out")
        return _averaged(AVERAGE_PRECISION, given.matrix_rows(given.classes), average)
    if len(given.classes) == 2 and pos_label not in given.classes:
        raise ValueError(
            f"pos_label={pos_label!r} is not a valid label; pass one of {given.classes}"
        )
    return _of_binary(AVERAGE_PRECISION, given.binary_rows(pos_label))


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
    given = read_arguments(y_true, y_score, sample_weight)
    table = tabulate(given.binary_rows(pos_label))
    if not table.counts.any(axis=1).all():
        results.warn_undefined(table, "the ROC curve")
    fpr, tpr, thresholds = curves.roc_curve(table)
    if as_flag(drop_intermediate, "drop_intermediate"):
        kept = curves.roc_corners(table).nonzero()[0]
        del table  # The shorter curve can use its memory.
        return curves.RocCurve(fpr[kept], tpr[kept], thresholds[kept])
    return curves.RocCurve(fpr, tpr, thresholds)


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
    given = read_arguments(y_true, y_score, sample_weight)
    table = tabulate(given.binary_rows(pos_label))
    precision, recall, thresholds = curves.pr_curve(table)
    if not table.pos.any():
        warn("no row is positive, so recall is set to 1 at every threshold", UndefinedMetricWarning)
        recall = np.append(np.ones(len(table)), 0.0)
    if as_flag(drop_intermediate, "drop_intermediate"):
        kept = curves.pr_corners(table)
        precision = precision[kept]
        recall = recall[kept]
        thresholds = thresholds[kept[:-1]]
    thresholds = thresholds.astype(given.score_type, copy=False)
    return curves.PrecisionRecallCurve(precision, recall, thresholds)


# Tasks with several classes or labels


def _multiclass_auc(
    metric: Metric, given: Arguments, average: str | None, multi_class: str, labels: Any
) -> Any:
    """Check the options of a multiclass task, and return its AUC."""
    # scikit-learn checks in this order, which settles the error for input with two faults.
    if multi_class == "raise":
        raise ValueError("multi_class must be in ('ovo', 'ovr') for more than two classes")
    if given.scores.ndim == 2 and not np.allclose(1, given.scores.sum(axis=1)):
        raise ValueError(
            "the rows of y_score must be probabilities that sum to 1; apply softmax, or use "
            "MulticlassAccumulator, which takes any scores"
        )
    if multi_class == "ovo" and average is None:
        raise NotImplementedError("average=None is not implemented for multi_class='ovo'")
    matrix = given.matrix_rows(_column_classes(given, labels))

    if multi_class == "ovr":
        check_choice(average, "for multiclass, average", "macro", "weighted", "micro", None)
        return _averaged(metric, matrix, average)
    check_choice(average, "with multi_class='ovo', average", "macro", "weighted")
    if given.weights is not None:
        raise ValueError(
            "sample_weight is not supported with multi_class='ovo'; MulticlassAccumulator takes it"
        )
    return _one_vs_one(metric, matrix, average)


def _column_classes(given: Arguments, labels: Any) -> list[Label]:
    """Return the class of each column of scores: `labels`, or else the classes in `y_true`."""
    if labels is None:
        return given.classes
    classes = list(as_distinct(labels, "labels"))
    if classes != sorted(classes):
        raise ValueError("labels must be ordered; sort them, and the columns of y_score alike")
    unlisted = set(given.classes) - set(classes)
    if unlisted:
        raise ValueError(f"y_true has {min(unlisted)!r}, which is not in labels; add it there")
    return classes


def _one_vs_one(metric: Metric, matrix: Rows, average: str | None) -> float:
    """Average over each ordered pair of classes that both have rows (Hand and Till, 2001)."""
    width = matrix.scores.shape[1]
    pairs = binary_problems.one_vs_one([matrix], range(width))
    with_both_classes = (rows for rows in pairs if 0 < rows.truth.sum() < len(rows))
    each = _solve(metric, with_both_classes)
    if average == "weighted":
        return _mean(metric, each.values, each.negatives + each.positives)
    return _mean(metric, each.values)


def _averaged(metric: Metric, matrix: Rows, average: str | None) -> Any:
    """Return the metric of each class against the rest, or of each label, or an average of it."""
    if average == "micro":
        return _of_binary(metric, _pooled(matrix))
    if average == "samples":
        return _mean(metric, _of_each_row(metric, matrix), matrix.weights)

    is_multiclass = matrix.truth.ndim == 1
    split = binary_problems.one_vs_rest if is_multiclass else binary_problems.per_label
    width = matrix.scores.shape[1]
    each = _solve(metric, split([matrix], range(width)))
    if average is None:
        return _with_undefined_filled(metric, each.values)
    if average == "weighted":
        return _mean(metric, each.values, each.positives)
    return _mean(metric, each.values)


def _one_hot(matrix: Rows) -> Array:
    """Return a 0 or a 1 for each score. Multilabel rows have those already."""
    if matrix.truth.ndim == 2:
        return matrix.truth
    width = matrix.scores.shape[1]
    is_true_class: Array = matrix.truth[:, None] == np.arange(width)
    return is_true_class.view(np.int8)


def _pooled(matrix: Rows) -> Rows:
    """Make one problem of two classes, with a row for each score."""
    width = matrix.scores.shape[1]
    weights = None if matrix.weights is None else matrix.weights.repeat(width)
    return Rows(matrix.scores.reshape(-1), _one_hot(matrix).reshape(-1) == 1, weights)


def _of_each_row(metric: Metric, matrix: Rows) -> Floats:
    """Return each row's metric across its columns."""
    truth = _one_hot(matrix)
    height, width = matrix.scores.shape
    step = max(_SCORES_AT_ONCE // width, 1)
    values = []
    for start in range(0, height, step):
        rows = Rows(matrix.scores[start : start + step], truth[start : start + step])
        values.append(metric.formula(binary_problems.per_row(rows)).value)
    return np.concatenate(values)


# Problems of two classes


class _ProblemResults(NamedTuple):
    """For each of several problems, its metric and the weight of each of its classes."""

    values: Floats
    negatives: Floats
    positives: Floats


def _solve(metric: Metric, each_problem: Iterable[Rows]) -> _ProblemResults:
    """Work out the metric of each problem. Only one table is in memory at a time."""
    values = []
    negatives = []
    positives = []
    for rows in each_problem:
        table = tabulate(rows, joins_negatives=True)
        values.append(metric.formula(table).value)
        totals = table.counts.sum(axis=1)
        negatives.append(totals[0])
        positives.append(totals[1])
    return _ProblemResults(
        values=np.array(values, np.float64),
        negatives=np.array(negatives, np.float64),
        positives=np.array(positives, np.float64),
    )


def _of_binary(metric: Metric, rows: Rows) -> float:
    """Return the metric of one problem."""
    table = tabulate(rows, joins_negatives=True)
    values = np.array([metric.formula(table).value])
    return float(_with_undefined_filled(metric, values)[0])


def _mean(metric: Metric, values: Floats, weights: Array | None = None) -> float:
    """Return the mean. Unlike an accumulator's, it is NaN if any value that has weight is NaN."""
    if weights is None:
        weights = np.ones(len(values))
    if not weights.any():
        return float(_with_undefined_filled(metric, np.array([math.nan]))[0])
    values = _with_undefined_filled(metric, values)
    if np.isnan(values[weights > 0]).any():
        return math.nan
    return weighted_mean(values, weights)


def _with_undefined_filled(metric: Metric, values: Floats) -> Floats:
    """Warn if any value is undefined, and put what scikit-learn gives in its place."""
    if not np.isnan(values).any():
        return values
    if metric is AVERAGE_PRECISION:
        message = "the average precision is undefined without positives, and is set to 0 there"
        warn(message, UndefinedMetricWarning)
        return np.nan_to_num(values)
    message = "the AUC is undefined, and so NaN, where y_true has only one class"
    warn(message, UndefinedMetricWarning)
    return values
