"""Turns a model's outputs into an accumulator's rows, by one rule for Keras and for Transformers.

Pickles name this module, its two classes and their attributes, so none of them can be renamed.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from streamauc import BinaryAccumulator, MulticlassAccumulator, MultilabelAccumulator
from streamauc._inputs.columns import ROUNDING, axis_last, on_device, shapes_match, to_array
from streamauc._inputs.options import as_flag, check_choice

_Shape = tuple[int, ...]

#: The ways in which `Evaluation.summary` can average over classes or labels.
AVERAGES = ("macro", "weighted", "micro", "samples")


class _ProbabilityAccumulator(MulticlassAccumulator):
    """Opens the pickles of earlier releases, and then becomes a plain `MulticlassAccumulator`.

    Those releases used this class for `softmax=None`, and wrote `softmax=False` in its bytes.
    """

    def __setstate__(self, data: bytes) -> None:
        super().__setstate__(data)
        self._unset_softmax()
        self.__class__ = MulticlassAccumulator  # type: ignore[assignment]


class Evaluation:
    """One pass over a model's outputs. The first batch's shapes choose the accumulator.

    Args:
        task: "binary", "multiclass" or "multilabel", or None to tell it from the shapes.
        softmax: Whether a column for each class holds logits, or None if the user did not say.
        settings: The keywords for the accumulator.
        class_axis: The axis of the outputs that runs over the classes, if the user said.
        logits: Whether this framework's models always give logits.

    Attributes:
        accumulator: The rows so far, or None before the first batch.
    """

    # Pickles of the first release lack this attribute.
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
        check_choice(task, "task", "binary", "multiclass", "multilabel", None)
        self._softmax = None if softmax is None else as_flag(softmax, "softmax")
        self._task = task
        self._settings = settings
        self._logits = logits
        self._class_axis = class_axis
        self.accumulator: Any = None

    def check_settings(self) -> None:
        """Make a trial accumulator, to refuse settings that would fail only after an epoch."""
        # The task may not be known yet. Only a multiclass accumulator takes `one_vs_one`.
        if "one_vs_one" in self._settings:
            MulticlassAccumulator(2, **self._settings)
        else:
            MultilabelAccumulator(2, **self._settings)

    def update(self, labels: Any, outputs: Any, weights: Any = None) -> None:
        """Add a batch."""
        if not hasattr(outputs, "shape") or isinstance(labels, dict | tuple):
            raise ValueError(
                "the model has several outputs or labels, and the AUC needs one of each; "
                "evaluate a model that returns only the scores"
            )
        if self._class_axis is not None:
            if len(np.shape(labels)) == len(outputs.shape):
                labels = axis_last(labels, self._class_axis, "the labels")
            outputs = axis_last(outputs, self._class_axis, "the outputs")
        label_shape = tuple(np.shape(labels))
        output_shape = tuple(outputs.shape)
        if self.accumulator is None:
            self.accumulator = self._make_accumulator(label_shape, output_shape)

        # Three axes mean (rows, tokens, classes) in both frameworks. The accumulator is told so,
        # since a batch may by chance have as many tokens as classes, and so an ambiguous shape.
        classes_are_last = self._class_axis is not None or len(output_shape) == 3
        if not isinstance(self.accumulator, BinaryAccumulator):
            class_axis = -1 if classes_are_last else None
            self.accumulator.update(labels, outputs, weights, class_axis=class_axis)
            return
        if _has_two_scores_per_label(label_shape, output_shape):
            if not classes_are_last and len(output_shape) > 2 and output_shape[1] == 2:
                raise ValueError(
                    f"the outputs have shape {output_shape}, so both axis 1 and their last could "
                    "hold the classes; say which with class_axis=1 or class_axis=-1"
                )
            outputs = self._positive_class_score(outputs)
        self.accumulator.update(labels, outputs, weights)

    def summary(self, average: str) -> dict[str, float]:
        """Return the accumulator's summary. `average` applies to several classes or labels."""
        if self.accumulator is None:
            raise ValueError("the evaluation data has no batches; check that it is not used up")
        if isinstance(self.accumulator, BinaryAccumulator):
            return self.accumulator.summary()
        summary: dict[str, float] = self.accumulator.summary(average=average)
        return summary

    def _make_accumulator(self, label_shape: _Shape, output_shape: _Shape) -> Any:
        """Return an empty accumulator for batches of these shapes."""
        columns = output_shape[-1] if len(output_shape) > 1 else 1
        task = self._task
        if task is None and (columns == 1 or shapes_match(label_shape, output_shape[:-1])):
            task = "binary" if columns <= 2 else "multiclass"
        # Labels of shape (rows, 2) are refused even as binary. They are more likely one-hot than
        # a mask, which has a separate 0 or 1 for each score.
        if task is None or (
            task == "binary" and label_shape == output_shape and output_shape[1:] == (2,)
        ):
            raise ValueError(
                f"the labels have shape {label_shape} and the outputs {output_shape}; pass "
                "task='multiclass' for one-hot labels, task='multilabel' for several a row, or "
                "task='binary' for a mask"
            )
        if task == "multiclass":
            return MulticlassAccumulator(columns, softmax=self._softmax, **self._settings)
        if self._softmax and not (task == "binary" and columns == 2):
            raise ValueError("softmax=True needs a column for each rival class; leave it out")
        if task == "multilabel":
            return MultilabelAccumulator(columns, **self._settings)
        return BinaryAccumulator(**self._settings)

    def _positive_class_score(self, outputs: Any) -> Any:
        """Turn the two columns of a binary model's outputs into one score."""
        column = 1 if self.accumulator.pos_label is None else self.accumulator.pos_label
        if column not in (0, 1):
            raise ValueError("with two columns of outputs, pos_label must be that of one: 0 or 1")
        if self._softmax or (self._softmax is None and self._logits):
            return _logit_difference(outputs, column)
        if self._softmax is None and ((outputs < -ROUNDING) | (outputs > 1 + ROUNDING)).any():
            raise ValueError(
                "the two columns of outputs have scores outside [0, 1]; pass softmax=True for "
                "logits, or softmax=False to rank the positive class's column as it is"
            )
        return outputs[..., column]


def _has_two_scores_per_label(label_shape: _Shape, output_shape: _Shape) -> bool:
    """Return whether the outputs have the labels' shape, and then a last axis of length 2."""
    return output_shape[-1:] == (2,) and shapes_match(label_shape, output_shape[:-1])


def _logit_difference(logits: Any, column: int) -> Any:
    """Return one column minus the other. That ranks rows as softmax does, but never saturates."""
    if on_device(logits) and logits.device.type != "mps":  # MPS has no float64.
        logits = logits.double()
    else:
        logits = to_array(logits, "the outputs").astype(np.float64)
    with np.errstate(invalid="ignore"):  # The accumulator refuses a NaN, and says where it is.
        return logits[..., column] - logits[..., 1 - column]
