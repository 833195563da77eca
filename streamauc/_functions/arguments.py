"""Reads the arguments of the functions in `ranking`, by scikit-learn's rules.

Those rules differ from the accumulators'. The labels decide whether the task is binary, multiclass
or multilabel, and infinite scores are refused.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamauc._accumulators.base import saturation
from streamauc._arrays import Array, Bools, Floats
from streamauc._inputs.chunk import Chunk
from streamauc._inputs.columns import to_array
from streamauc._inputs.keys import ClassNumbers, class_keys
from streamauc._inputs.labels import Label, as_label, equal
from streamauc._inputs.numbers import as_scores, as_weights
from streamauc._sketch import kernel
from streamauc._sketch.key_arrays import factorized
from streamauc._sketch.rows import Rows
from streamauc._sketch.table import Table


class BytesLabelError(TypeError, ValueError):
    """The labels are bytes. It is a TypeError as in scikit-learn, and a ValueError as ours are."""


@dataclass(frozen=True, eq=False)
class Arguments:
    """The checked labels, scores and weights of one call."""

    #: The labels, of shape (rows,), or (rows, labels) for multilabel.
    truth: Array
    #: The distinct values of `truth`, sorted.
    classes: list[Label]
    #: The scores as float32 or float64, of shape (rows,) or (rows, columns).
    scores: Array
    #: The type that the scores came in, which `precision_recall_curve` gives its thresholds.
    score_type: np.dtype[Any]
    #: None if no weights were given. Some may be 0, but not all.
    weights: Floats | None
    #: Whether the scores came in half precision.
    are_half: bool = False

    @property
    def is_multilabel(self) -> bool:
        """Whether each row has several labels."""
        return self.truth.ndim == 2

    def binary_rows(self, pos_label: Any) -> Rows:
        """Return the rows of a binary task, leaving out those of weight 0.

        If `pos_label` is None, the labels must be 0/1 or -1/+1.
        """
        positive = self._positives(pos_label)
        if self.scores.ndim != 1:
            raise ValueError(
                f"y_score has shape {self.scores.shape}, but two classes need one score for each "
                "row; pass only the positive class's column, such as y_score[:, 1]"
            )
        rows = Rows(self.scores, positive, self.weights)
        if self.weights is not None:
            rows = rows.take(self.weights.nonzero()[0])
        self._check_saturation([rows])
        return rows

    def matrix_rows(self, classes: list[Label]) -> Rows:
        """Return the rows of a multilabel or multiclass task, leaving out those of weight 0.

        For multiclass, `classes` has the class of each column of scores.
        """
        width = self.truth.shape[1] if self.is_multilabel else len(classes)
        if self.scores.shape != (len(self.truth), width):
            raise ValueError(
                f"y_score has shape {self.scores.shape}, but there are {width} classes; pass a "
                "column for each. If y_true lacks some, roc_auc_score takes them all as labels="
            )
        truth: Array
        if self.is_multilabel:
            positive = equal(self.truth.reshape(-1), 1)
            truth = positive.reshape(self.truth.shape).view(np.int8)
        else:
            truth = ClassNumbers(classes).of(self.truth, "y_true", Chunk())
        rows = Rows(self.scores, truth, self.weights)
        if self.weights is not None:
            rows = rows.take(self.weights.nonzero()[0])
        self._check_saturation(_one_column(rows, column) for column in range(width))
        return rows

    def _check_saturation(self, binary_tasks: Iterable[Rows]) -> None:
        """Warn if the scores came in half precision, and have saturated."""
        if self.are_half and saturation.have_saturated(map(Table.of_each, binary_tasks)):
            saturation.warn_of_saturation()

    def _positives(self, pos_label: Any) -> Bools:
        """Return which rows have the positive label."""
        if self.is_multilabel:
            raise ValueError(f"y_true has shape {self.truth.shape}; pass one label for each row")
        if pos_label is None and not _are_standard_labels(self.classes):
            raise ValueError(
                f"y_true has the labels {self.classes!r:.100}, and pos_label is not given; make "
                "them 0/1 or -1/+1, or pass pos_label"
            )
        label = as_label(pos_label, "pos_label")
        return equal(self.truth, 1 if label is None else label)


def read_arguments(y_true: Any, y_score: Any, sample_weight: Any) -> Arguments:
    """Check the shapes, then the scores, the weights and the labels."""
    truth = _as_vector_or_matrix(y_true, "y_true")
    given_scores = _as_vector_or_matrix(y_score, "y_score")
    weights = None
    if sample_weight is not None:
        weights = _as_vector_or_matrix(sample_weight, "sample_weight")
    if len(given_scores) != len(truth) or (weights is not None and weights.shape != (len(truth),)):
        of_weights = "" if weights is None else f" and sample_weight {weights.shape}"
        raise ValueError(
            f"y_true has shape {truth.shape}, y_score {given_scores.shape}{of_weights}; "
            "pass one of each for every row"
        )

    chunk = _whole(given_scores)
    scores = as_scores(given_scores.reshape(-1), chunk)
    remedy = "scikit-learn refuses those too, but the accumulators take them"
    chunk.refuse("y_score", np.isinf(scores), "infinite value{s}", remedy)

    if weights is not None:
        weights = as_weights(weights, Chunk())
        if not weights.any():
            raise ValueError("sample_weight is 0 for every row; give some row a weight")

    truth = _as_bytes_if_binary(truth)
    classes = _classes(truth)
    if truth.ndim == 2 and not _are_standard_labels(classes):
        raise ValueError(f"a y_true of several columns must be 0/1 or -1/+1, not {classes!r:.100}")
    return Arguments(
        truth=truth,
        classes=classes,
        scores=scores.reshape(given_scores.shape),
        score_type=given_scores.dtype,
        weights=weights,
        are_half=saturation.is_half_precision(getattr(y_score, "dtype", None)),
    )


def _one_column(rows: Rows, column: int) -> Rows:
    """Return the binary task of one class or label."""
    is_positive = rows.truth[:, column] == 1 if rows.truth.ndim == 2 else rows.truth == column
    return Rows(rows.scores[:, column], is_positive, rows.weights)


def _as_vector_or_matrix(values: Any, name: str) -> Array:
    """Convert an argument to an array. A matrix of one column becomes a vector."""
    array = to_array(values, name)
    if array.ndim not in (1, 2) or array.size == 0:
        raise ValueError(f"{name} has shape {array.shape}; pass a vector or matrix with some rows")
    return array[:, 0] if array.shape[1:] == (1,) else array


def _whole(array: Array) -> Chunk:
    """Return the chunk for checking all of an array once it is flattened."""
    return Chunk(width=array.shape[1]) if array.ndim == 2 else Chunk()


def _as_bytes_if_binary(truth: Array) -> Array:
    """Give labels of 0 and 1 a byte each, which makes every later pass over them far quicker."""
    is_one = np.empty(truth.size, bool)
    if kernel.read_batch(truth.reshape(-1), None, 0, 1, 0, is_one):
        return is_one.view(np.int8).reshape(truth.shape)
    return truth


def _are_standard_labels(classes: list[Label]) -> bool:
    """Say whether the labels are 0/1 or -1/+1. One of the two may be missing."""
    return set(classes) <= {0, 1} or set(classes) <= {-1, 1}


def _classes(truth: Array) -> list[Label]:
    """Return the distinct labels, sorted. Refuse any value that is no label."""
    flat = truth.reshape(-1)
    if flat.dtype.kind in "biuf":
        # A fast path for the usual case, in which every label is the least or the greatest.
        ends = np.unique([flat.min(), flat.max()])
        if flat.dtype.kind != "f" and int(ends[-1]) - int(ends[0]) <= 1:
            return [int(end) for end in ends]
        rows_at_ends = sum(np.count_nonzero(flat == end) for end in ends)
        if rows_at_ends == len(flat) and all(float(end).is_integer() for end in ends):
            return [int(end) for end in ends]
    if isinstance(flat[0], bytes):
        raise BytesLabelError(
            "y_true has labels represented as bytes, which is not supported; convert the labels "
            "to strings or integers"
        )
    distinct, _ = factorized(class_keys(flat, "y_true", _whole(truth)))
    classes: list[Label] = distinct.tolist()
    return classes
