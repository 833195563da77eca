"""Reads arguments by scikit-learn's rules, which tell the task from the labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streamauc._arrays import Array, Bools, Floats
from streamauc._inputs.chunk import Chunk
from streamauc._inputs.columns import to_array
from streamauc._inputs.keys import ClassNumbers, class_keys
from streamauc._inputs.labels import Label, as_label, equal
from streamauc._inputs.numbers import as_scores, as_weights
from streamauc._sketch.key_arrays import factorized
from streamauc._sketch.rows import Rows


class BytesLabelError(TypeError, ValueError):
    """scikit-learn raises the first, and all other bad input here is the second."""


@dataclass(frozen=True, eq=False)
class Arguments:
    #: Of shape (rows,), or (rows, labels) for multilabel.
    truth: Array
    #: The distinct values of `truth`, sorted.
    classes: list[Label]
    #: Of shape (rows,) or (rows, columns): float32 or float64.
    scores: Array
    #: The type that the scores came in.
    score_type: np.dtype[Any]
    weights: Floats | None

    @property
    def multilabel(self) -> bool:
        return self.truth.ndim == 2

    def positives(self, pos_label: Any) -> Bools:
        """Which rows have `pos_label`; for None, the labels must be 0/1 or -1/+1."""
        if self.multilabel:
            raise ValueError(f"y_true has shape {self.truth.shape}; pass one label for each row")
        if pos_label is None and not _is_plain(self.classes):
            raise ValueError(
                f"y_true has the labels {self.classes!r:.100}, and pos_label is not given; make "
                "them 0/1 or -1/+1, or pass pos_label"
            )
        label = as_label(pos_label, "pos_label")
        return equal(self.truth, 1 if label is None else label)

    def rows(self, positive: Bools) -> Rows:
        if self.scores.ndim != 1:
            raise ValueError(
                f"y_score has shape {self.scores.shape}, but two classes need one score for each "
                "row; pass only the positive class's column, such as y_score[:, 1]"
            )
        rows = Rows(self.scores, positive, self.weights)
        return rows if self.weights is None else rows.take(self.weights.nonzero()[0])

    def matrix(self, classes: list[Label]) -> Rows:
        """The rows of a multilabel task, or of a multiclass one with these classes as columns."""
        width = self.truth.shape[1] if self.multilabel else len(classes)
        if self.scores.shape != (len(self.truth), width):
            raise ValueError(
                f"y_score has shape {self.scores.shape}, but there are {width} classes; pass a "
                "column for each. If y_true lacks some, roc_auc_score takes them all as labels="
            )
        truth: Array
        if self.multilabel:
            truth = equal(self.truth.reshape(-1), 1).reshape(self.truth.shape).view(np.int8)
        else:
            truth = ClassNumbers(classes).of(self.truth, "y_true", Chunk())
        if self.weights is None:
            return Rows(self.scores, truth)
        kept = self.weights > 0
        return Rows(self.scores[kept], truth[kept], self.weights[kept])


def read(y_true: Any, y_score: Any, sample_weight: Any, name: str = "y_score") -> Arguments:
    truth, given = _table(y_true, "y_true"), _table(y_score, name)
    weights = None if sample_weight is None else _table(sample_weight, "sample_weight")
    if len(given) != len(truth) or (weights is not None and weights.shape != (len(truth),)):
        other = f" and sample_weight {weights.shape}" if weights is not None else ""
        raise ValueError(
            f"y_true has shape {truth.shape}, {name} {given.shape}{other}; "
            "pass one of each for every row"
        )

    chunk = Chunk(width=given.shape[1] if given.ndim == 2 else None)
    scores = as_scores(given.reshape(-1), chunk, name)
    remedy = "scikit-learn refuses those too, but the accumulators take them"
    chunk.refuse(name, np.isinf(scores), "infinite value{s}", remedy)
    if weights is not None:
        weights = as_weights(weights, Chunk())
        if not weights.any():
            raise ValueError("sample_weight is 0 for every row; give some row a weight")

    classes = _classes(truth)
    if truth.ndim == 2 and not _is_plain(classes):
        raise ValueError(f"a y_true of several columns must be 0/1 or -1/+1, not {classes!r:.100}")
    return Arguments(truth, classes, scores.reshape(given.shape), given.dtype, weights)


def _is_plain(classes: list[Label]) -> bool:
    return set(classes) - {1} in ({0}, {-1}, set())


def _table(values: Any, name: str) -> Array:
    """Give a vector, or a matrix of several columns."""
    array = to_array(values, name)
    if array.ndim not in (1, 2) or array.size == 0:
        raise ValueError(f"{name} has shape {array.shape}; pass a vector or matrix with some rows")
    return array[:, 0] if array.shape[1:] == (1,) else array


def _classes(truth: Array) -> list[Label]:
    flat = truth.reshape(-1)
    if flat.dtype.kind in "biuf":
        # Two labels are the usual case, and these passes are far quicker than a lookup.
        ends = np.unique([flat.min(), flat.max()])
        if sum(np.count_nonzero(flat == end) for end in ends) == len(flat) and all(
            float(end).is_integer() for end in ends
        ):
            return [int(end) for end in ends]
    if isinstance(flat[0], bytes):
        raise BytesLabelError(
            "y_true has labels represented as bytes, which is not supported; convert the labels "
            "to strings or integers"
        )
    chunk = Chunk(width=truth.shape[1] if truth.ndim == 2 else None)
    classes: list[Label] = factorized(class_keys(flat, "y_true", chunk))[0].tolist()
    return classes
