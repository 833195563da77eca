"""Reads batches with a score for each class or label. Those lie along the last axis."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streamauc._arrays import Array, Bools, Floats
from streamauc._buckets.blocks import IGNORED, Block
from streamauc._inputs.batch import drop_rows, ignored_in, in_pieces
from streamauc._inputs.columns import Column, alike
from streamauc._inputs.keys import Keys
from streamauc._inputs.labels import BinaryLabels, Label, equal
from streamauc._inputs.numbers import Place, as_scores

_PIECE_VALUES = 1 << 18


class _Batch:
    def __init__(
        self, names: tuple[Label, ...], noun: str, y_true: Any, y_score: Any, sample_weight: Any
    ) -> None:
        self._width = width = len(names)
        self._step = max(_PIECE_VALUES // width, 1)
        self._truth, self._scores = Column(y_true, "y_true"), Column(y_score, "y_score")
        check_names(_names_of(y_true), "y_true", names)
        check_names(_names_of(y_score), "y_score", names)
        check_names(_names_of(y_score), "y_score", _names_of(y_true))

        shape = self._scores.shape
        if shape == (0,) or (width == 1 and shape[-1:] != (1,) and len(shape) < 2):
            shape = (*shape, width)
        if shape[-1:] != (width,):
            remedy = f"pass one row of {width} scores for each sample"
            if width in shape[1:]:
                axis = shape.index(width, 1)
                remedy = f"move that axis to the end, as with moveaxis(y_score, {axis}, -1)"
            raise ValueError(
                f"y_score has shape {shape}, but its last axis must have one score for each of "
                f"the {width} {noun}; {remedy}"
            )
        self._shape = shape
        self._weights = None
        if sample_weight is not None:
            self._weights = Column(sample_weight, "sample_weight")
            if not alike(self._weights.shape, shape[:-1]):
                raise self._mismatch(self._weights, "pass one weight for each row")

    def _mismatch(self, column: Column, remedy: str) -> ValueError:
        return ValueError(
            f"{column.name} has shape {column.shape} but y_score has shape {self._shape}; {remedy}"
        )

    def _matrix(self, column: Column, place: Place) -> Array:
        values = column.piece(place.start * self._width, self._step * self._width)
        return values.reshape(-1, self._width)

    def _checked(self, scores: Array, place: Place) -> Array:
        flat = as_scores(scores.reshape(-1), replace(place, width=self._width))
        return flat.reshape(-1, self._width)

    def _read(self, place: Place) -> Block:
        raise NotImplementedError

    def pieces(self) -> Iterable[Block]:
        """Check the whole batch, then give its rows. They may share memory with the arguments."""
        return in_pieces(self._scores.size // self._width, self._step, self._read)


class MulticlassBatch(_Batch):
    def __init__(
        self,
        classes: tuple[Label, ...],
        keys: Keys,
        ignore_label: Label | None,
        scores: str,
        *arguments: Any,
    ) -> None:
        """`scores` is "any", "logits" or "probabilities"."""
        super().__init__(classes, "classes", *arguments)
        self._keys, self._ignore_label, self._kind = keys, ignore_label, scores
        self._one_hot = not alike(self._truth.shape, self._shape[:-1])
        if self._one_hot and not alike(self._truth.shape, self._shape):
            raise self._mismatch(self._truth, "pass one label, or one one-hot row, for each row")

    def _read(self, place: Place) -> Block:
        if self._one_hot:
            y = self._matrix(self._truth, place)
            weights = drop_rows(place, self._ignored_rows(y), self._weights, self._step)
            truth = _hot_columns(place.keep(y), place)
        else:
            y = self._truth.piece(place.start, self._step)
            weights = drop_rows(place, ignored_in(y, self._ignore_label), self._weights, self._step)
            truth = self._keys.encode(place.keep(y), "y_true", place)
        scores = self._checked(place.keep(self._matrix(self._scores, place)), place)
        if self._kind == "probabilities":
            outside = np.asarray(((scores < 0) | (scores > 1)).any(axis=1))
            remedy = "pass softmax=True for logits, or softmax=False to rank them as they are"
            place.refuse("y_score", outside, "row{s} with scores outside [0, 1]", remedy)
        if self._kind == "logits":
            what = "row{s} whose greatest logit is infinite"
            remedy = "softmax is undefined there, so drop them or fix the model's output"
            place.refuse("y_score", np.isinf(scores.max(axis=1)), what, remedy)
        return Block(scores, truth.astype(np.int32), weights)

    def _ignored_rows(self, y: Array) -> Bools | None:
        """One-hot rows that are `ignore_label` throughout, or that pick it as their class."""
        if self._ignore_label is None:
            return None
        ignored = _whole_rows(equal(y.reshape(-1), self._ignore_label), self._width)
        if (column := self._keys.numbers.get(self._ignore_label)) is not None:
            ignored |= equal(y[:, column], 1)
        return ignored


class MultilabelBatch(_Batch):
    def __init__(self, names: tuple[Label, ...], labels: BinaryLabels, *arguments: Any) -> None:
        super().__init__(names, "labels", *arguments)
        #: The labels as they stand after the pieces read so far.
        self.labels = labels
        if not alike(self._truth.shape, self._shape):
            raise self._mismatch(self._truth, "pass a 0 or 1 for each score")

    def _read(self, place: Place) -> Block:
        y = self._matrix(self._truth, place)
        ignored = ignored_in(y.reshape(-1), self.labels.ignore_label)
        blank = None if ignored is None else _whole_rows(ignored, self._width)
        weights = drop_rows(place, blank, self._weights, self._step)
        scores = place.keep(self._matrix(self._scores, place))
        if ignored is not None:
            ignored = place.keep(ignored.reshape(y.shape)).reshape(-1)
            scores = np.where(ignored.reshape(scores.shape), np.zeros((), scores.dtype), scores)
        cells = replace(place, width=self._width)
        positive, self.labels = self.labels.split(place.keep(y).reshape(-1), cells, ignored)
        truth = positive.astype(np.int8)
        if ignored is not None:
            truth[ignored] = IGNORED
        return Block(self._checked(scores, place), truth.reshape(-1, self._width), weights)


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


def _hot_columns(y: Array, place: Place) -> Array:
    ones, zeros = (equal(y.reshape(-1), value).reshape(y.shape) for value in (1, 0))
    bad = (ones.sum(axis=1) != 1) | ~(ones | zeros).all(axis=1)
    remedy = (
        "a one-hot row is a single 1 among 0s. Pass soft labels as y_true.argmax(-1), and use "
        "MultilabelAccumulator for several labels a row"
    )
    place.refuse("y_true", bad, "malformed one-hot row{s}", remedy)
    columns: Array = ones.argmax(axis=1)
    return columns


def _names_of(values: Any) -> list[str]:
    """A data frame's column names, unless they are only pandas' default numbers."""
    columns = getattr(values, "column_names", None) or getattr(values, "columns", None)
    return [] if columns is None or hasattr(columns, "step") else list(map(str, columns))


def check_names(found: list[str], name: str, names: Sequence[Label]) -> None:
    """Columns are read by position, so refuse those whose own names say otherwise."""
    expected = list(map(str, names)) if found else []
    for meant in (found, [re.sub(r"^\D*(?=\d+$)", "", column) for column in found]):
        if meant != expected and set(meant) == set(expected):
            raise ValueError(
                f"{name} has its columns in the order {found!r:.200}, where {list(names)!r:.200} "
                "is expected; select them in that order"
            )
