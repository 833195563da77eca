"""For Keras 3, on any backend: a metric for `compile`, and a callback that runs in plain Python."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from streamauc import BinaryAccumulator, MultilabelAccumulator, WideBoundsWarning
from streamauc._extras import needs
from streamauc._inputs.options import as_count, as_flag, check_choice
from streamauc._warnings import warn
from streamauc.integrations._outputs import Evaluation

with needs("keras"):
    import keras

    from streamauc.integrations._keras import areas
    from streamauc.integrations._keras.backends import has_values, ops
    from streamauc.integrations._keras.cell_counts import BAD_VALUES, CellCounts
    from streamauc.integrations._keras.validation_data import batches_of, by_output, plain

__all__ = ["AUC", "AUCCallback"]

#: The metric is NaN if it may be off by more than this, and by more than one row's share.
_WIDE = 0.01


class AUC(keras.metrics.Metric):  # type: ignore[misc]
    """`keras.metrics.AUC`, with cells that are fine wherever probabilities or logits crowd.

    Args:
        num_thresholds: Accepted and unused, as the cells are fixed.
        curve: "ROC", "PR" or "PRGAIN".
        summation_method: "interpolation", or "minoring" or "majoring" for a lower or upper sum.
        name: In the logs.
        dtype: Of the result.
        thresholds: Accepted and unused.
        multi_label: Whether to average the labels' own areas. By default all scores are pooled.
        num_labels: With `multi_label`, how many there are; by default, as in the first batch.
        label_weights: A weight for each label: in that average, or else for its scores.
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
        self._direction = "up"  # for callbacks with mode="auto"
        self.curve = str(getattr(curve, "value", curve)).upper()
        self.summation_method = str(getattr(summation_method, "value", summation_method)).lower()
        check_choice(self.curve, "curve", *areas.CURVES)
        check_choice(self.summation_method, "summation_method", *areas.HEIGHTS)
        self.multi_label, self.num_labels = as_flag(multi_label, "multi_label"), num_labels
        if num_labels is not None and not multi_label:
            raise ValueError("num_labels goes with multi_label=True; pass both or neither")
        self.label_weights: Any = None
        if label_weights is not None:
            self.label_weights = weights = np.array(ops.convert_to_numpy(label_weights), np.float32)
            if weights.ndim != 1 or not (np.isfinite(weights) & (weights >= 0)).all():
                raise ValueError("label_weights must be a list of finite weights, from 0 up")
        self._counts: CellCounts | None = None
        if num_labels is not None or not multi_label:
            self._counts = CellCounts(self, as_count(num_labels or 1, "num_labels", 1 << 16))

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        """Add a batch. A bad value in it makes the result NaN until the next reset.

        Args:
            y_true: A 0 or 1 for each score.
            y_pred: Probabilities or logits, which are read as float32.
            sample_weight: A weight for each row, or for each score.
        """
        scores = ops.cast(y_pred, "float32")
        truth, weights = _shaped_as(scores, y_true, "y_true", repeats=False), None
        if sample_weight is not None:
            weights = _shaped_as(scores, sample_weight, "sample_weight", repeats=True)
        if self.label_weights is not None and scores.shape[-1] != len(self.label_weights):
            raise ValueError(f"y_pred has shape {scores.shape}; pass label_weights for each column")
        if self.label_weights is not None and not self.multi_label:
            each = ops.convert_to_tensor(self.label_weights)
            weights = each * (ops.ones_like(scores) if weights is None else weights)

        labels = scores.shape[-1] if self.multi_label and len(scores.shape) > 1 else 1
        if self._counts is None and len(scores.shape) > 1:
            self._counts = CellCounts(self, as_count(labels, "the number of labels", 1 << 16))
        if self._counts is None or labels != self._counts.labels:
            raise ValueError(f"y_pred has shape {scores.shape}; pass a column for each label")
        matrices = (
            x if x is None else ops.reshape(x, (-1, labels)) for x in (truth, scores, weights)
        )
        self._counts.add(*matrices)

    def result(self) -> Any:
        """Return the area, or NaN if it is undefined or if scores crowd too much to tell it.

        An average leaves out undefined labels.
        """
        counts = self._counts  # TensorFlow's AutoGraph cannot read a := in a compiled step
        if counts is None:
            return ops.cast(float("nan"), self.dtype)
        cells = areas.Shares.of(*counts.counts())
        each = areas.areas(cells, self.curve, self.summation_method)
        weighed = self.multi_label and self.label_weights is not None
        weights = ops.convert_to_tensor(self.label_weights) if weighed else ops.ones_like(each)
        weights = ops.where(ops.isnan(each), 0.0, weights)
        shares, bad = weights / ops.sum(weights), counts.has_bad_values()
        area = ops.sum(shares * ops.where(ops.isnan(each), 0.0, each))
        doubt = ops.sum(shares * areas.doubts(cells, counts.untied(), self.curve))
        crowded = doubt > ops.maximum(_WIDE, 1 / ops.maximum(counts.rows(), 1.0))
        if has_values(area):
            if bad:
                warn(f"{self.name} is NaN, as {BAD_VALUES}", RuntimeWarning)
            elif crowded:
                warn(
                    f"{self.name} is NaN, as scores crowd into so few of its fixed cells that it "
                    f"could be off by over {_WIDE}; use AUCCallback, which takes any scores",
                    WideBoundsWarning,
                )
        return ops.cast(ops.where(bad | crowded, float("nan"), area), self.dtype)

    def reset_state(self) -> None:
        """Forget all rows. Keras does so before each epoch and each evaluation."""
        if self._counts is not None:
            self._counts.reset()

    def get_config(self) -> dict[str, Any]:
        """Return the arguments, for saving a model."""
        names = "curve", "summation_method", "multi_label", "num_labels"
        weights = None if self.label_weights is None else self.label_weights.tolist()
        own = {name: getattr(self, name) for name in names} | {"label_weights": weights}
        return {**super().get_config(), **own}

    @property
    def accumulator(self) -> BinaryAccumulator | MultilabelAccumulator:
        """A new, adaptive accumulator of the rows since the last reset, for every other figure."""
        if self._counts is None:
            raise ValueError("the metric has had no batch yet; give it one, or pass num_labels")
        columns = self._counts.columns()
        return MultilabelAccumulator.from_columns(columns) if self.multi_label else columns[0]


keras.saving.register_keras_serializable("streamauc")(AUC)


def _shaped_as(scores: Any, values: Any, name: str, *, repeats: bool) -> Any:
    """A last axis of length 1 may come or go. With `repeats`, a value serves for a whole row."""
    values = ops.cast(values, "float32")
    given, wanted = tuple(values.shape), tuple(scores.shape)
    if len(given) == len(wanted) + 1 and given[-1] == 1:
        values = ops.squeeze(values, -1)
    while len(values.shape) < len(wanted):
        values = ops.expand_dims(values, -1)
    if len(values.shape) != len(wanted) or any(
        None not in (own, size) and own != size and not (repeats and own == 1)
        for own, size in zip(values.shape, wanted, strict=True)
    ):
        remedy = "a weight for each row or score" if repeats else "a 0 or 1 for each score"
        raise ValueError(f"{name} has shape {given} but y_pred has shape {wanted}; pass {remedy}")
    return ops.broadcast_to(values, ops.shape(scores)) if repeats else values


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
        average: For several classes or labels.
        class_axis: The axis of the outputs that runs over the classes; by default, the last.
        batch_size: For arrays.
        steps: The most batches to read, for a dataset that never ends.
        prefix: Of the names in the logs. Several outputs each add their own name to it.
        outputs: The names of those to evaluate, of a model with several; by default, all.
        ema: Whether to evaluate the optimizer's moving average of the weights, as Keras does under
            `SwapEMAWeights`, which must then come later in the list. If the optimizer keeps one,
            this must be set.
        **settings: For the accumulator, such as `ignore_label`.

    Attributes:
        accumulator: That of the last epoch, or None. With several outputs, a dict of them.
    """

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
        check_choice(average, "average", "macro", "weighted", "micro", "samples")
        self._options = task, softmax, settings, class_axis
        Evaluation(*self._options, logits=False).check_settings()
        self._data, self._average, self._prefix = validation_data, average, prefix
        self._batch_size = as_count(batch_size, "batch_size", 1 << 31)
        self._steps = None if steps is None else as_count(steps, "steps", 1 << 62)
        self._outputs = [outputs] if isinstance(outputs, str) else outputs
        self._ema = None if ema is None else as_flag(ema, "ema")
        self.accumulator: Any = None

    def on_train_begin(self, logs: dict[str, Any] | None = None) -> None:
        """Refuse now what would otherwise fail only after an epoch. Keras calls this.

        Args:
            logs: Unused.
        """
        self._check_ema()

    def _check_ema(self) -> None:
        # A callback cannot see the others, and so not whether SwapEMAWeights is among them.
        if self._ema is None and getattr(getattr(self.model, "optimizer", None), "use_ema", False):
            raise ValueError(
                "the optimizer keeps a moving average of the weights; pass ema=True to evaluate "
                "that, as Keras does under SwapEMAWeights, or ema=False for the plain weights"
            )

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        """Evaluate the model. Keras calls this.

        Args:
            epoch: The epoch's number.
            logs: Gains the two figures.
        """
        self._check_ema()
        swaps = keras.callbacks.CallbackList(
            [keras.callbacks.SwapEMAWeights()] if self._ema else [], model=self.model
        )
        swaps.on_test_begin()
        try:
            evaluations = self._evaluate()
        finally:
            swaps.on_test_end()

        figures = {}
        for output, evaluation in evaluations.items():
            summary, prefix = evaluation.summary(self._average), f"{output}_" * bool(output)
            for name in ("auc", "average_precision"):
                figures[self._prefix + prefix + name] = summary[name]
        accumulators = {output: own.accumulator for output, own in evaluations.items()}
        self.accumulator = accumulators.get("", accumulators)
        if logs is not None:
            if taken := sorted(figures.keys() & logs.keys()):
                text = f"AUCCallback overwrites {taken[0]} in the logs"
                warn(f"{text}; to keep both, give it another prefix=", UserWarning)
            logs.update(figures)

    def _evaluate(self) -> dict[str, Evaluation]:
        evaluations: dict[str, Evaluation] = {}
        names = list(getattr(self.model, "output_names", None) or ())
        # On JAX, predict_on_batch fails if several steps are compiled as one.
        whole = getattr(self.model, "steps_per_execution", 1) == 1
        predict = self.model.predict_on_batch if whole else partial(self.model, training=False)
        batches = batches_of(self._data, self._batch_size, len(names))
        for batch in itertools.islice(batches, self._steps):
            x, y, weights = keras.utils.unpack_x_y_sample_weight(batch)
            if y is None:
                raise ValueError("validation_data has no labels; pass (x, y), or batches of that")
            scores = predict(keras.tree.map_structure(plain, x))
            for output, rows in self._paired(y, scores, weights, names).items():
                if output not in evaluations:
                    evaluations[output] = Evaluation(*self._options, logits=False)
                evaluations[output].update(*rows)
        return evaluations or {"": Evaluation(*self._options, logits=False)}

    def _paired(self, y: Any, scores: Any, weights: Any, names: list[str]) -> dict[str, Any]:
        """Give each output's labels, scores and weights by its name, or if it is alone, by ""."""
        if not (keras.tree.is_nested(scores) or isinstance(y, Mapping)):
            return {"": (y, scores, weights)}
        if isinstance(scores, Mapping):
            names = names if set(names) == set(scores) else sorted(scores)
        elif len(names) != (count := len(keras.tree.flatten(scores))):
            names = [f"output_{number}" for number in range(count)]
        labels, scores, weights = (by_output(own, names) for own in (y, scores, weights))
        chosen = self._outputs or list(labels)
        if missing := [name for name in chosen if name not in labels or name not in scores]:
            raise ValueError(
                f"{missing[0]!r} must name both an output, of {list(scores)}, and labels, of "
                f"{list(labels)}"
            )
        return {
            name * (len(scores) > 1): (labels[name], scores[name], weights.get(name))
            for name in chosen
        }
