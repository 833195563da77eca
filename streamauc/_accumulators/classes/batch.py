"""What the batches of several classes and of several labels share: a matrix of scores."""

from __future__ import annotations

import numbers
from dataclasses import replace
from typing import Any

import numpy as np

from streamauc._arrays import Array, Bools
from streamauc._inputs.batch import Batch
from streamauc._inputs.chunk import Chunk
from streamauc._inputs.columns import Column, Shape, axis_last, check_names, names_of, shapes_match
from streamauc._inputs.numbers import as_scores
from streamauc._inputs.settings import Settings

#: A chunk has about this many scores.
_CHUNK_VALUES = 1 << 18


class MatrixBatch(Batch):
    """A batch with a score for each column in each row. It finds the axis of the columns."""

    #: The scores keep their columns, and are not flattened into one a row.
    pools_scores = False

    def __init__(
        self,
        settings: Settings,
        noun: str,
        y_true: Any,
        y_score: Any,
        sample_weight: Any,
        class_axis: Any,
    ) -> None:
        """`noun` is "classes" or "labels": the setting that names the columns."""
        names = settings[noun]
        self.width = len(names)
        self.step = max(_CHUNK_VALUES // self.width, 1)
        check_names(names_of(y_true), "y_true", names)
        check_names(names_of(y_score), "y_score", names)
        check_names(names_of(y_score), "y_score", names_of(y_true))

        self.truth = Column(y_true, "y_true")
        self.scores = Column(y_score, "y_score")
        #: The shape of the scores as they came, for messages.
        self._given_shape = self.scores.shape
        if class_axis is not None and not _is_last_axis(class_axis, self.scores.shape):
            self.scores = Column(axis_last(y_score, class_axis, "y_score"), "y_score")
            if len(self.truth.shape) == len(self.scores.shape):
                self.truth = Column(axis_last(y_true, class_axis, "y_true"), "y_true")

        #: The shape of the scores, with the columns on the last axis.
        self.shape = _with_column_axis(self.scores.shape, self.width)
        if self.shape[-1:] != (self.width,):
            raise self._wrong_width(noun, class_axis)
        if class_axis is None and self.width > 1:
            self._refuse_other_axes(noun)
        super().__init__(settings, Shape("one column of y_score", self.shape[:-1]), sample_weight)

    def _wrong_width(self, noun: str, class_axis: Any) -> ValueError:
        """Say that the scores have the wrong number of columns, and name an axis that would fit."""
        remedy = f"pass one row of {self.width} scores for each sample"
        if class_axis is None and self.width in self.shape[1:]:
            fitting = self.shape.index(self.width, 1)
            remedy = f"pass class_axis={fitting}, or moveaxis(y_score, {fitting}, -1)"
        axis = "last axis" if class_axis is None else f"axis {class_axis}"
        return ValueError(
            f"y_score has shape {self._given_shape}, but its {axis} must have one score for each "
            f"of the {self.width} {noun}; {remedy}"
        )

    def _refuse_other_axes(self, noun: str) -> None:
        """Refuse a shape in which another axis fits too, as channels often come first."""
        shape = self.shape
        for axis in range(1, len(shape) - 1):
            other_axes = shape[:axis] + shape[axis + 1 :]
            if shape[axis] != self.width:
                continue
            if shapes_match(self.truth.shape, other_axes) or shapes_match(self.truth.shape, shape):
                raise ValueError(
                    f"y_score has shape {shape}, so both axis {axis} and its last could hold the "
                    f"{noun}; say which with class_axis={axis} or class_axis=-1"
                )

    def _mismatch(self, remedy: str) -> ValueError:
        """Say that the shape of the labels does not go with that of the scores."""
        return ValueError(
            f"y_true has shape {self.truth.shape} but y_score has shape {self.shape}; {remedy}"
        )

    def _checked_scores(self, scores: Array, chunk: Chunk) -> Array:
        """Check a chunk's matrix of scores, so that an error names the row and the column."""
        flat = as_scores(scores.reshape(-1), replace(chunk, width=self.width))
        return flat.reshape(-1, self.width)

    def _whole_rows(self, is_marked: Bools) -> Bools:
        """Say which rows are marked in every column. `is_marked` is the flattened matrix."""
        return np.asarray(is_marked.reshape(-1, self.width).all(axis=1))


def _with_column_axis(shape: tuple[int, ...], width: int) -> tuple[int, ...]:
    """Add the axis of the columns, where an empty list or a single column may leave it out."""
    is_single_column = width == 1 and len(shape) < 2 and shape != (1,)
    if shape == (0,) or is_single_column:
        return (*shape, width)
    return shape


def _is_last_axis(axis: Any, shape: tuple[int, ...]) -> bool:
    """Check `class_axis`, and say whether it names the last axis."""
    is_integer = isinstance(axis, numbers.Integral) and not isinstance(axis, bool)
    if not (is_integer and (axis == -1 or -len(shape) <= axis < len(shape))):
        raise ValueError(f"class_axis must be an axis of y_score, of shape {shape}, not {axis!r}")
    return axis in (-1, len(shape) - 1)
