"""For Keras 3, on any backend: a metric for `compile`, and a callback that runs in plain Python.

The metric runs inside the compiled step, which needs fixed shapes. So it counts in fixed intervals
of scores, called cells. The callback makes a pass of its own over the validation data, and uses an
ordinary accumulator.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streamauc import BinaryAccumulator, MultilabelAccumulator, WideBoundsWarning
from streamauc._extras import needs
from streamauc._inputs.options import as_count, as_flag, check_choice
from streamauc._warnings import warn
from streamauc.integrations._outputs import AVERAGES, Evaluation

with needs("keras"):
    import keras

    from streamauc.integrations._keras import areas
    from streamauc.integrations._keras.backends import has_values, ops
    from streamauc.integrations._keras.cell_counts import BAD_VALUES, CellCounts
    from streamauc.integrations._keras.validation_data import (
        ONLY_OUTPUT,
        as_model_input,
        batches_of,
        split_by_output,
    )

__all__ = ["AUC", "AUCCallback"]

#: The metric is NaN if it may be off by more than this, and also by more than 1 / rows.
_MAX_ERROR = 0.01
# The largest values that `num_labels`, `batch_size` and `steps` accept.
_MAX_LABELS = 1 << 16
_MAX_BATCH_SIZE = 1 << 31
_MAX_STEPS = 1 << 62


class AUC(keras.metrics.Metric):  # type: ignore[misc]
    """`keras.metrics.AUC`, with thresholds that are dense wherever probabilities or logits crowd.

    Args:
        num_thresholds: Accepted and unused, as the cells are fixed.
        curve: "ROC", "PR" or "PRGAIN".
        summation_method: "interpolation", or "minoring" or "majoring" for a lower or upper sum.
        name: The name in the logs.
        dtype: The type of the result.
        thresholds: Accepted and unused.
        multi_label: Whether to average an area for each label. By default all scores are pooled.
        num_labels: With `multi_label`, how many there are; by default, as in the first batch.
        label_weights: A weight for each label. With `multi_label` it weighs the label in the
            average, and otherwise it weighs the label's scores.
        from_logits: Accepted and unused, as a sigmoid changes no ranking.
    """

    def __init__(
        self,
        num_thresholds: int = 200,
        curve: str = "ROC",
        summation_method: str = "interpolation",
        name: str | None = None,
        dtype: Any = None,
        thresholds: Any = None,
        multi_label: bool = False,
        num_labels: int | None = None,
        label_weights: Any = None,
        from_logits: bool = False,
    ) -> None:
        super().__init__(name=name, dtype=dtype)
        self._direction = "up"  # Callbacks with mode="auto" read this.
        # Keras also takes these two as members of its enums.
        self.curve = str(getattr(curve, "value", curve)).upper()
        self.summation_method = str(getattr(summation_method, "value", summation_method)).lower()
        check_choice(self.curve, "curve", *areas.CURVES)
        check_choice(self.summation_method, "summation_method", *areas.SUMMATION_METHODS)
        # Keras goes by the truth of these two, so it takes 1 for True, and 0 labels for None.
        self.multi_label = bool(multi_label)
        num_labels = num_labels or None
        self.num_labels = num_labels
        if num_labels is not None and not multi_label:
            raise ValueError("num_labels goes with multi_label=True; pass both or neither")
        self.label_weights: Any = None if label_weights is None else _as_weights(label_weights)
        #: It is None until the number of labels is known.
        self._counts: CellCounts | None = None
        if num_labels is not None or not multi_label:
            self._counts = CellCounts(self, as_count(num_labels or 1, "num_labels", _MAX_LABELS))

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        """Add a batch. A bad value in it makes the result NaN until the next reset.

        Args:
            y_true: A 0 or 1 for each score.
            y_pred: Probabilities or logits, which are read as float32.
            sample_weight: A weight for each score, or for each place on the axes before the last.
                As in Keras, fewer axes are matched from the right. So for labels of shape
                (rows, steps, columns), a weight for each row has the shape (rows, 1).
        """
        scores = ops.cast(y_pred, "float32")
        labels = ops.cast(y_true, "float32")
        truth = _shaped_like(scores, labels, "y_true", broadcast=False)
        if sample_weight is not None:
            # Keras drops a last axis of length 1, if only the labels or the scores have it.
            shared_shape = tuple(scores.shape)[: len(labels.shape)]
            sample_weight = _with_leading_axes(ops.cast(sample_weight, "float32"), shared_shape)
        weights = self._weights_for(scores, sample_weight)
        counts = self._counts_for(scores)
        shape = (-1, counts.num_labels)
        if weights is not None:
            weights = ops.reshape(weights, shape)
        counts.add(ops.reshape(truth, shape), ops.reshape(scores, shape), weights)

    def _weights_for(self, scores: Any, sample_weight: Any) -> Any:
        """Return a weight for each score, or None if there are no weights."""
        weights = None
        if sample_weight is not None:
            weights = _shaped_like(scores, sample_weight, "sample_weight", broadcast=True)
        if self.label_weights is None:
            return weights
        if scores.shape[-1] != len(self.label_weights):
            raise ValueError(f"y_pred has shape {scores.shape}; pass label_weights for each column")
        if self.multi_label:
            return weights  # `result` applies the labels' weights.
        if weights is None:
            weights = ops.ones_like(scores)
        return ops.convert_to_tensor(self.label_weights) * weights

    def _counts_for(self, scores: Any) -> CellCounts:
        """Return the counts, if they fit these scores. The first batch may have to make them."""
        has_columns = len(scores.shape) > 1
        num_labels = scores.shape[-1] if self.multi_label and has_columns else 1
        if self._counts is None and has_columns:
            checked = as_count(num_labels, "the number of labels", _MAX_LABELS)
            self._counts = CellCounts(self, checked)
        if self._counts is None or num_labels != self._counts.num_labels:
            raise ValueError(f"y_pred has shape {scores.shape}; pass a column for each label")
        return self._counts

    def result(self) -> Any:
        """Return the area, or NaN if it is undefined or if scores crowd too much to tell it.

        An average leaves out undefined labels.
        """
        counts = self._counts
        if counts is None:
            return ops.cast(float("nan"), self.dtype)
        cells = areas.to_shares(*counts.negatives_and_positives())
        label_areas = areas.areas(cells, self.curve, self.summation_method)
        label_errors = areas.max_errors(cells, counts.untied_shares(), self.curve)

        label_shares = self._shares_of_average(label_areas)
        area = ops.sum(label_shares * ops.where(ops.isnan(label_areas), 0.0, label_areas))
        max_error = ops.sum(label_shares * label_errors)
        share_of_one_row = 1 / ops.maximum(counts.max_row_count(), 1.0)
        is_crowded = max_error > ops.maximum(_MAX_ERROR, share_of_one_row)
        has_bad_values = counts.has_bad_values()
        if has_values(area):
            self._warn_of_nan(has_bad_values, is_crowded)
        return ops.cast(ops.where(has_bad_values | is_crowded, float("nan"), area), self.dtype)

    def _shares_of_average(self, label_areas: Any) -> Any:
        """Return each label's share of the average. It is 0 where the area is undefined."""
        if self.multi_label and self.label_weights is not None:
            weights = ops.convert_to_tensor(self.label_weights)
        else:
            weights = ops.ones_like(label_areas)
        weights = ops.where(ops.isnan(label_areas), 0.0, weights)
        return weights / ops.sum(weights)

    def _warn_of_nan(self, has_bad_values: Any, is_crowded: Any) -> None:
        """Say why the result is NaN, if it is so for one of these two reasons."""
        if has_bad_values:
            warn(f"{self.name} is NaN, as {BAD_VALUES}", RuntimeWarning)
        elif is_crowded:
            warn(
                f"{self.name} is NaN, as scores crowd into so few of its fixed cells that it "
                f"could be off by over {_MAX_ERROR}; use AUCCallback, which takes any scores",
                WideBoundsWarning,
            )

    def reset_state(self) -> None:
        """Forget all rows. Keras does so before each epoch and each evaluation."""
        if self._counts is not None:
            self._counts.reset()

    def get_config(self) -> dict[str, Any]:
        """Return the arguments, for saving a model."""
        return {
            **super().get_config(),
            "curve": self.curve,
            "summation_method": self.summation_method,
            "multi_label": self.multi_label,
            "num_labels": self.num_labels,
            "label_weights": None if self.label_weights is None else self.label_weights.tolist(),
        }

    @property
    def accumulator(self) -> BinaryAccumulator | MultilabelAccumulator:
        """A new, adaptive accumulator of the rows since the last reset, for every other metric."""
        if self._counts is None:
            raise ValueError("the metric has had no batch yet; give it one, or pass num_labels")
        columns = self._counts.to_accumulators()
        return MultilabelAccumulator.from_columns(columns) if self.multi_label else columns[0]


keras.saving.register_keras_serializable("streamauc")(AUC)


def _as_weights(label_weights: Any) -> Any:
    """Check `label_weights`, and return them as a NumPy array."""
    weights = np.array(ops.convert_to_numpy(label_weights), np.float32)
    if weights.ndim != 1 or not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("label_weights must be a list of finite weights, from 0 up")
    return weights


def _with_leading_axes(weights: Any, shape: tuple[Any, ...]) -> Any:
    """Give weights each axis but the last of this shape, by adding any that they lack in front.

    Keras matches the axes in this way, in its losses as in its metrics.
    """
    given = tuple(weights.shape)
    missing = len(shape) - 1 - len(given)
    # If only the first of the axes has a length above 1, the weights can only be for the rows.
    if missing <= 0 or all(length == 1 for length in shape[1:-1]):
        return weights

    for_each_row = given + (1,) * missing
    mismatch = f"sample_weight has shape {given} and y_true has shape {shape}"
    remedy = f"for weights by row, give sample_weight the shape {for_each_row}"
    if not _shape_fits(given, shape[missing:-1], broadcast=True):
        raise ValueError(f"{mismatch}, and Keras matches it with {shape[missing:-1]}; {remedy}")
    if given and given[0] != 1 and given[0] == shape[0]:
        warn(
            f"{mismatch}, so as in Keras it runs along axis {missing}, and not along the rows; "
            f"{remedy}",
            UserWarning,
        )
    for _ in range(missing):
        weights = ops.expand_dims(weights, 0)
    return weights


def _shaped_like(scores: Any, values: Any, name: str, *, broadcast: bool) -> Any:
    """Return labels or weights in the shape of the scores.

    A last axis of length 1 may be added or dropped. With `broadcast`, one value may serve for a
    whole row.
    """
    given = tuple(values.shape)
    wanted = tuple(scores.shape)
    if len(given) == len(wanted) + 1 and given[-1] == 1:
        values = ops.squeeze(values, -1)
    while len(values.shape) < len(wanted):
        values = ops.expand_dims(values, -1)
    if not _shape_fits(tuple(values.shape), wanted, broadcast):
        remedy = "a weight for each row or score" if broadcast else "a 0 or 1 for each score"
        raise ValueError(f"{name} has shape {given} but y_pred has shape {wanted}; pass {remedy}")
    return ops.broadcast_to(values, ops.shape(scores)) if broadcast else values


def _shape_fits(shape: tuple[Any, ...], wanted: tuple[Any, ...], broadcast: bool) -> bool:
    """Compare two shapes. A length is None while a step is being compiled, and then it fits."""
    if len(shape) != len(wanted):
        return False
    for length, wanted_length in zip(shape, wanted, strict=True):
        if length is None or wanted_length is None:
            continue
        if length != wanted_length and not (broadcast and length == 1):
            return False
    return True


class AUCCallback(keras.callbacks.Callback):  # type: ignore[misc]
    """Streams `validation_data` after each epoch, and logs `val_auc` and `val_average_precision`.

    List it before the callbacks that monitor those, and give them `mode="max"`.

    Args:
        validation_data: `(x, y)` or `(x, y, sample_weight)`, or a dataset or loader of such
            batches that can be read again each epoch.
        task: "binary", "multiclass" or "multilabel". Needed only if the labels have the shape of
            several columns of outputs.
        softmax: Whether a column for each class holds logits. Those are an error until it is
            set. Of two columns the score is the second, or with True, the second minus the first.
        average: How to average over several classes or labels.
        class_axis: The axis of the outputs that runs over the classes; by default, the last.
        batch_size: How many rows of arrays to evaluate at once.
        steps: The most batches to read, for a dataset that never ends.
        prefix: The start of the names in the logs. Several outputs each add their name to it.
        outputs: For a model with several outputs, the names of those to evaluate; by default, all.
        ema: Whether to evaluate the optimizer's moving average of the weights, as Keras does under
            `SwapEMAWeights`, which must then come later in the list. If the optimizer keeps one,
            this must be set.
        **settings: For the accumulator, such as `ignore_label`.

    Attributes:
        accumulator: That of the last epoch, or None. With several outputs, a dict of them.
    """

    # Pickles hold the attributes by name. These defaults are for those that earlier releases lack.
    _outputs: Sequence[str] | None = None
    _ema: bool | None = None

    def __init__(
        self,
        validation_data: Any,
        *,
        task: str | None = None,
        softmax: bool | None = None,
        average: str = "macro",
        class_axis: int | None = None,
        batch_size: int = 256,
        steps: int | None = None,
        prefix: str = "val_",
        outputs: Sequence[str] | None = None,
        ema: bool | None = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        if isinstance(validation_data, Iterator) and steps is None:
            raise ValueError(
                "validation_data is an iterator, which the first epoch would use up; pass arrays "
                "or a dataset, or steps= if it never ends"
            )
        check_choice(average, "average", *AVERAGES)
        #: The positional arguments of each `Evaluation`.
        self._options = (task, softmax, settings, class_axis)
        self._new_evaluation().check_settings()
        self._data = validation_data
        self._average = average
        self._prefix = prefix
        self._batch_size = as_count(batch_size, "batch_size", _MAX_BATCH_SIZE)
        self._steps = None if steps is None else as_count(steps, "steps", _MAX_STEPS)
        self._outputs = [outputs] if isinstance(outputs, str) else outputs
        self._ema = None if ema is None else as_flag(ema, "ema")
        self.accumulator: Any = None

    def on_train_begin(self, logs: dict[str, Any] | None = None) -> None:
        """Refuse at once what would otherwise fail only after an epoch. Keras calls this.

        Args:
            logs: Unused.
        """
        self._check_ema()

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        """Evaluate the model. Keras calls this.

        Args:
            epoch: The epoch's number.
            logs: The two metrics are added to it.
        """
        self._check_ema()
        evaluations = self._evaluate_with_ema() if self._ema else self._evaluate()
        metrics = self._metrics_of(evaluations)
        if ONLY_OUTPUT in evaluations:
            self.accumulator = evaluations[ONLY_OUTPUT].accumulator
        else:
            self.accumulator = {name: evaluations[name].accumulator for name in evaluations}
        if logs is None:
            return
        overwritten = metrics.keys() & logs.keys()
        if overwritten:
            warn(
                f"AUCCallback overwrites {min(overwritten)} in the logs; to keep both, give it "
                "another prefix=",
                UserWarning,
            )
        logs.update(metrics)

    def _check_ema(self) -> None:
        """Refuse to guess which weights to evaluate, if the optimizer keeps a moving average."""
        # A callback cannot see the others, so it cannot tell whether SwapEMAWeights is among them.
        optimizer = getattr(self.model, "optimizer", None)
        if self._ema is None and getattr(optimizer, "use_ema", False):
            raise ValueError(
                "the optimizer keeps a moving average of the weights; pass ema=True to evaluate "
                "that, as Keras does under SwapEMAWeights, or ema=False for the plain weights"
            )

    def _new_evaluation(self) -> Evaluation:
        """Return an empty evaluation for one of the model's outputs."""
        return Evaluation(*self._options, logits=False)

    def _evaluate_with_ema(self) -> dict[str, Evaluation]:
        """Evaluate the moving average of the weights, and then put the plain weights back."""
        swap = keras.callbacks.CallbackList([keras.callbacks.SwapEMAWeights()], model=self.model)
        swap.on_test_begin()
        try:
            return self._evaluate()
        finally:
            swap.on_test_end()

    def _evaluate(self) -> dict[str, Evaluation]:
        """Run the model over the validation data, and return an evaluation for each output."""
        evaluations: dict[str, Evaluation] = {}
        output_names = list(getattr(self.model, "output_names", None) or ())
        batches = batches_of(self._data, self._batch_size, len(output_names))
        for batch in itertools.islice(batches, self._steps):
            x, y, weights = keras.utils.unpack_x_y_sample_weight(batch)
            if y is None:
                raise ValueError("validation_data has no labels; pass (x, y), or batches of that")
            scores = self._predict(x)
            by_output = split_by_output(y, scores, weights, output_names, self._outputs)
            for name, rows in by_output.items():
                if name not in evaluations:
                    evaluations[name] = self._new_evaluation()
                evaluations[name].update(rows.labels, rows.scores, rows.weights)
        # The summary of an empty evaluation raises the error about data with no batches.
        return evaluations or {ONLY_OUTPUT: self._new_evaluation()}

    def _predict(self, x: Any) -> Any:
        """Return the model's outputs for one batch."""
        x = keras.tree.map_structure(as_model_input, x)
        if getattr(self.model, "steps_per_execution", 1) == 1:
            return self.model.predict_on_batch(x)
        # On JAX, predict_on_batch fails if several steps are compiled as one.
        return self.model(x, training=False)

    def _metrics_of(self, evaluations: dict[str, Evaluation]) -> dict[str, float]:
        """Return each output's AUC and average precision, by their names in the logs."""
        metrics = {}
        for name, evaluation in evaluations.items():
            prefix = self._prefix if name == ONLY_OUTPUT else f"{self._prefix}{name}_"
            summary = evaluation.summary(self._average)
            metrics[f"{prefix}auc"] = summary["auc"]
            metrics[f"{prefix}average_precision"] = summary["average_precision"]
        return metrics
