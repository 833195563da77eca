"""Reads batches with a score for each class or label."""

from __future__ import annotations

import numbers
from dataclasses import replace
from typing import Any

import numpy as np

from streamauc._arrays import Array, Bools, Floats
from streamauc._inputs.batch import Batch
from streamauc._inputs.chunk import Chunk
from streamauc._inputs.columns import Column, Shape, alike, axis_last, check_names, names_of
from streamauc._inputs.key_limits import KnownKeys
from streamauc._inputs.labels import among, equal
from streamauc._inputs.numbers import as_scores, as_weights
from streamauc._inputs.scales import scale_of
from streamauc._inputs.settings import Settings
from streamauc._sketch import kernel
from streamauc._sketch.key_arrays import key_array
from streamauc._sketch.rows import IGNORED, Rows

_PIECE_VALUES = 1 << 18


class _MatrixBatch(Batch):
    pools_scores = False

    def __init__(
        self, settings: Settings, noun: str, y_true: Any, y_score: Any, weights: Any, axis: Any
    ) -> None:
        """`noun` is the setting that names the columns."""
        names = settings[noun]
        self.width = width = len(names)
        self.step = max(_PIECE_VALUES // width, 1)
        check_names(names_of(y_true), "y_true", names)
        check_names(names_of(y_score), "y_score", names)
        check_names(names_of(y_score), "y_score", names_of(y_true))
        self.truth, self.scores = Column(y_true, "y_true"), Column(y_score, "y_score")
        if axis is not None and _is_not_last(axis, self.scores.shape):
            self.scores = Column(axis_last(y_score, axis, "y_score"), "y_score")
            if len(self.truth.shape) == len(self.scores.shape):
                self.truth = Column(axis_last(y_true, axis, "y_true"), "y_true")

        shape = self.scores.shape
        if shape == (0,) or (width == 1 and shape[-1:] != (1,) and len(shape) < 2):
            shape = (*shape, width)
        if shape[-1:] != (width,):
            remedy = f"pass one row of {width} scores for each sample"
            if axis is None and width in shape[1:]:
                found = shape.index(width, 1)
                remedy = f"pass class_axis={found}, or moveaxis(y_score, {found}, -1)"
            raise ValueError(
                f"y_score has shape {np.shape(y_score)}, but its "
                f"{'last axis' if axis is None else f'axis {axis}'} must have one score for each "
                f"of the {width} {noun}; {remedy}"
            )
        self.shape = shape
        if axis is None and width > 1:
            self._refuse_other_axes(noun)
        super().__init__(settings, Shape("one column of y_score", shape[:-1]), weights)

    def _refuse_other_axes(self, noun: str) -> None:
        """Channels often come first, and the last axis may fit by chance."""
        shape, labels = self.shape, self.truth.shape
        for axis in range(1, len(shape) - 1):
            rest = shape[:axis] + shape[axis + 1 :]
            if shape[axis] == self.width and (alike(labels, rest) or alike(labels, shape)):
                raise ValueError(
                    f"y_score has shape {shape}, so both axis {axis} and its last could hold the "
                    f"{noun}; say which with class_axis={axis} or class_axis=-1"
                )

    def _mismatch(self, remedy: str) -> ValueError:
        return ValueError(
            f"y_true has shape {self.truth.shape} but y_score has shape {self.shape}; {remedy}"
        )

    def _checked(self, scores: Array, chunk: Chunk) -> Array:
        flat = as_scores(scores.reshape(-1), replace(chunk, width=self.width))
        return flat.reshape(-1, self.width)


class MulticlassBatch(_MatrixBatch):
    """Beside each row go its `best` column, and the `rank` of its class among the columns."""

    def __init__(
        self,
        settings: Settings,
        y_true: Any,
        y_score: Any,
        sample_weight: Any = None,
        *,
        class_axis: int | None = None,
    ) -> None:
        super().__init__(settings, "classes", y_true, y_score, sample_weight, class_axis)
        self._one_hot = not alike(self.truth.shape, self.shape[:-1])
        if self._one_hot and not alike(self.truth.shape, self.shape):
            raise self._mismatch("pass one label, or one one-hot row, for each row")

    def read(self, chunk: Chunk) -> Rows:
        if self._one_hot:
            y = chunk.of(self.truth, self.width)
            weights = self.drop_unwanted(chunk, self._ignored_rows(y))
            truth = _hot_columns(chunk.keep(y), chunk)
        else:
            y, weights = self.read_truth(chunk)
            truth = self.settings.class_numbers.of(y, "y_true", chunk)
        scores = self._checked(chunk.of(self.scores, self.width), chunk)
        if self.settings["softmax"] is None:
            self._check_scale(scores, chunk)
        # Ranks come before softmax, whose rounding can tie scores that differ.
        extra = {"best": scores.argmax(axis=1), "rank": kernel.rank_classes(truth, scores)}
        if self.settings["softmax"]:
            what = "row{s} whose greatest logit is infinite"
            remedy = "softmax is undefined there, so drop them or fix the model's output"
            chunk.refuse("y_score", np.isinf(scores.max(axis=1)), what, remedy)
            scores = softmax(scores)
        return Rows(scores, truth.astype(np.int32), weights, extra)

    def _check_scale(self, scores: Array, chunk: Chunk) -> None:
        if not scores.any():  # zeros alone tell nothing
            return
        known = self.context.keys.get("scales")
        before = self._find_keys("scales", self.context.newest) if known is None else known.keys
        scale = scale_of(scores, chunk, before.item(0) if len(before) else None)
        if known is None:
            known = KnownKeys(key_array([scale]), scale)
            self.context = self.context._replace(keys={**self.context.keys, "scales": known})

    def _ignored_rows(self, y: Array) -> Bools | None:
        """One-hot rows that are ignored labels throughout, or that pick one as their class."""
        if (entries := among(y.reshape(-1), self.settings.ignored)) is None:
            return None
        ignored = _whole_rows(entries, self.width)
        for column in map(self.settings.class_numbers.places.get, self.settings.ignored):
            if column is not None:
                ignored |= equal(y[:, column], 1)
        return ignored


class MultilabelBatch(_MatrixBatch):
    def __init__(
        self,
        settings: Settings,
        y_true: Any,
        y_score: Any,
        sample_weight: Any = None,
        *,
        class_axis: int | None = None,
    ) -> None:
        super().__init__(settings, "labels", y_true, y_score, None, class_axis)
        if not alike(self.truth.shape, self.shape):
            raise self._mismatch("pass a 0 or 1 for each score")
        self._entry_weights: Column | None = None
        if sample_weight is None:
            return
        given = weights = Column(sample_weight, "sample_weight")
        check_names(
            names_of(sample_weight), "sample_weight", names_of(y_true) or settings["labels"]
        )
        if alike(weights.shape, self.rows.shape):
            self.weights = weights
            return
        if class_axis is not None and len(weights.shape) == len(self.shape):
            weights = Column(axis_last(sample_weight, class_axis, weights.name), weights.name)
        if not alike(weights.shape, self.shape):
            raise ValueError(
                f"sample_weight has shape {given.shape} but y_score has shape {np.shape(y_score)}; "
                "pass one weight for each row, or one for each score"
            )
        self._entry_weights = weights

    def read(self, chunk: Chunk) -> Rows:
        y = chunk.of(self.truth, self.width)
        ignored = among(y.reshape(-1), self.settings.ignored)
        each = None
        if self._entry_weights is not None:
            each = chunk.of(self._entry_weights, self.width).reshape(-1)
            each = each if ignored is None else np.where(ignored, np.zeros((), each.dtype), each)
            each = as_weights(each, replace(chunk, width=self.width))
            ignored = None if each.all() else each == 0
        blank = None if ignored is None else _whole_rows(ignored, self.width)
        weights = self.drop_unwanted(chunk, blank)
        weights = weights if each is None else chunk.keep(each.reshape(y.shape))
        scores = chunk.of(self.scores, self.width)
        if ignored is not None:
            ignored = chunk.keep(ignored.reshape(y.shape)).reshape(-1)
            scores = np.where(ignored.reshape(scores.shape), np.zeros((), scores.dtype), scores)
        cells = replace(chunk, width=self.width)
        truth = self.positives(chunk.keep(y).reshape(-1), cells, ignored).astype(np.int8)
        if ignored is not None:
            truth[ignored] = IGNORED
        return Rows(self._checked(scores, chunk), truth.reshape(-1, self.width), weights)


def _is_not_last(axis: Any, shape: tuple[int, ...]) -> bool:
    whole = isinstance(axis, numbers.Integral) and not isinstance(axis, bool)
    if not (whole and (axis == -1 or -len(shape) <= axis < len(shape))):
        raise ValueError(f"class_axis must be an axis of y_score, of shape {shape}, not {axis!r}")
    return axis not in (-1, len(shape) - 1)


def softmax(logits: Array) -> Floats:
    """In float64 and C order, so that a row's result depends on neither its type nor its batch."""
    powers: Floats = logits.astype(np.float64, order="C")
    with np.errstate(over="ignore", under="ignore"):
        powers -= powers.max(axis=1, keepdims=True)
        np.exp(powers, out=powers)
        powers /= powers.sum(axis=1, keepdims=True)
    return powers


def _whole_rows(marked: Bools, width: int) -> Bools:
    return np.asarray(marked.reshape(-1, width).all(axis=1))


def _hot_columns(y: Array, chunk: Chunk) -> Array:
    ones, zeros = (equal(y.reshape(-1), value).reshape(y.shape) for value in (1, 0))
    bad = (ones.sum(axis=1) != 1) | ~(ones | zeros).all(axis=1)
    remedy = (
        "a one-hot row is a single 1 among 0s. Pass soft labels as y_true.argmax(-1), and use "
        "MultilabelAccumulator for several labels a row"
    )
    chunk.refuse("y_true", bad, "malformed one-hot row{s}", remedy)
    columns: Array = ones.argmax(axis=1)
    return columns
