"""Turns a model's outputs into an accumulator's rows, by one rule for every training framework."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamauc import BinaryAccumulator, MulticlassAccumulator, MultilabelAccumulator
from streamauc._inputs.columns import ROUNDING, axis_last, on_device, shapes_match, to_array
from streamauc._inputs.options import as_flag, check_choice


class _ProbabilityAccumulator(MulticlassAccumulator):
    """Earlier releases pickled `softmax=None` under this name, and saved it as False."""

    def __setstate__(self, data: bytes) -> None:
        super().__setstate__(data)
        self._unset_softmax()
        self.__class__ = MulticlassAccumulator  # type: ignore[assignment]


class Evaluation:
    """One pass over a model's outputs, whose first batch gives the number of classes."""

    _class_axis: int | None = None

    def __init__(
        self,
        task: str | None,
        softmax: bool | None,
        settings: dict[str, Any],
        class_axis: int | None = None,
        *,
        logits: bool,
    ) -> None:
        """`logits` says that the framework's models give nothing else."""
        check_choice(task, "task", "binary", "multiclass", "multilabel", None)
        self._softmax = None if softmax is None else as_flag(softmax, "softmax")
        self._task, self._settings, self._logits = task, settings, logits
        self._class_axis = class_axis
        self.accumulator: Any = None

    def check_settings(self) -> None:
        """Refuse now what would otherwise fail only after an epoch."""
        kind = MulticlassAccumulator if "one_vs_one" in self._settings else MultilabelAccumulator
        kind(2, **self._settings)

    def update(self, labels: Any, outputs: Any, weights: Any = None) -> None:
        if not hasattr(outputs, "shape") or isinstance(labels, dict | tuple):
            raise ValueError(
                "the model has several outputs or labels, and the AUC needs one of each; "
                "evaluate a model that returns only the scores"
            )
        if self._class_axis is not None:
            if len(np.shape(labels)) == len(outputs.shape):
                labels = axis_last(labels, self._class_axis, "the labels")
            outputs = axis_last(outputs, self._class_axis, "the outputs")
        shapes = tuple(np.shape(labels)), tuple(outputs.shape)
        if self.accumulator is None:
            self.accumulator = self._start(*shapes)
        # Sequences have their classes last in both frameworks, and any length may come by.
        classes_are_last = self._class_axis is not None or len(outputs.shape) == 3
        options = {}
        if not isinstance(self.accumulator, BinaryAccumulator):
            options["class_axis"] = -1 if classes_are_last else None
        elif _has_two_columns(*shapes):
            if not classes_are_last and outputs.shape[1:2] == (2,) and len(outputs.shape) > 2:
                raise ValueError(
                    f"the outputs have shape {shapes[1]}, so both axis 1 and their last could hold "
                    "the classes; say which with class_axis=1 or class_axis=-1"
                )
            outputs = self._one_score(outputs)
        self.accumulator.update(labels, outputs, weights, **options)

    def _one_score(self, outputs: Any) -> Any:
        column = 1 if self.accumulator.pos_label is None else self.accumulator.pos_label
        if column not in (0, 1):
            raise ValueError("with two columns of outputs, pos_label must be that of one: 0 or 1")
        if self._softmax or (self._softmax is None and self._logits):
            return _margin(outputs, column)
        if self._softmax is None and ((outputs < -ROUNDING) | (outputs > 1 + ROUNDING)).any():
            raise ValueError(
                "the two columns of outputs have scores outside [0, 1]; pass softmax=True for "
                "logits, or softmax=False to rank the positive class's column as it is"
            )
        return outputs[..., column]

    def summary(self, average: str) -> dict[str, float]:
        if self.accumulator is None:
            raise ValueError("the evaluation data has no batches; check that it is not used up")
        binary = isinstance(self.accumulator, BinaryAccumulator)
        options = {} if binary else {"average": average}
        summary: dict[str, float] = self.accumulator.summary(**options)
        return summary

    def _start(self, labels: tuple[int, ...], outputs: tuple[int, ...]) -> Any:
        task, width = self._task, outputs[-1] if len(outputs) > 1 else 1
        a_label_each = shapes_match(labels, outputs[:-1])
        if task is None and (width == 1 or a_label_each):
            task = "binary" if width <= 2 else "multiclass"
        if task is None or (task == "binary" and labels == outputs == (outputs[0], 2)):
            raise ValueError(
                f"the labels have shape {labels} and the outputs {outputs}; pass "
                "task='multiclass' for one-hot labels, task='multilabel' for several a row, or "
                "task='binary' for a mask"
            )
        if task == "multiclass":
            return MulticlassAccumulator(width, softmax=self._softmax, **self._settings)
        if self._softmax and not (task == "binary" and width == 2):
            raise ValueError("softmax=True needs a column for each rival class; leave it out")
        if task == "multilabel":
            return MultilabelAccumulator(width, **self._settings)
        return BinaryAccumulator(**self._settings)


def _has_two_columns(labels: tuple[int, ...], outputs: tuple[int, ...]) -> bool:
    return outputs[-1:] == (2,) and shapes_match(labels, outputs[:-1])


def _margin(outputs: Any, column: int) -> Any:
    """Ranks rows as that column of softmax does, but never saturates."""
    if on_device(outputs) and outputs.device.type != "mps":  # which has no float64
        outputs = outputs.double()
    else:
        outputs = to_array(outputs, "the outputs").astype(np.float64)
    with np.errstate(invalid="ignore"):  # the accumulator refuses the NaN, and says where
        return outputs[..., column] - outputs[..., 1 - column]
