"""A Keras 3 callback that logs the validation AUC. It runs in plain Python, on any backend."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import Any

from streamauc._extras import needs
from streamauc._inputs.columns import to_array
from streamauc._inputs.options import as_count, check_choice
from streamauc.integrations._outputs import Evaluation

with needs("keras"):
    import keras

__all__ = ["AUCCallback"]


class AUCCallback(keras.callbacks.Callback):  # type: ignore[misc]
    """Streams `validation_data` after each epoch, and logs `val_auc` and `val_average_precision`.

    List it before the callbacks that monitor those, and give them `mode="max"`.

    Args:
        validation_data: `(x, y)` or `(x, y, sample_weight)`, or a dataset or loader of such
            batches that can be read again each epoch.
        task: "binary", "multiclass" or "multilabel". Needed only if the labels have the shape of
            several columns of outputs.
        softmax: Whether a column for each class holds logits. Scores outside [0, 1] are an error
            until it is set. Of two columns the score is the second, or with True, the second
            minus the first.
        average: For several classes or labels.
        class_axis: The axis of the outputs that runs over the classes; by default, the last.
        batch_size: For arrays.
        steps: The most batches to read, for a dataset that never ends.
        prefix: Of the names in the logs.
        **settings: For the accumulator, such as `ignore_label`.

    Attributes:
        accumulator: That of the last epoch, or None.
    """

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
        self.accumulator: Any = None

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        """Evaluate the model. Keras calls this.

        Args:
            epoch: The epoch's number.
            logs: Gains the two figures.
        """
        evaluation = Evaluation(*self._options, logits=False)
        for batch in itertools.islice(self._batches(), self._steps):
            x, y, weights = keras.utils.unpack_x_y_sample_weight(batch)
            if y is None:
                raise ValueError("validation_data has no labels; pass (x, y), or batches of that")
            evaluation.update(
                y, self.model.predict_on_batch(keras.tree.map_structure(_plain, x)), weights
            )
        summary, self.accumulator = evaluation.summary(self._average), evaluation.accumulator
        if logs is not None:
            for name in ("auc", "average_precision"):
                logs[self._prefix + name] = summary[name]

    def _batches(self) -> Iterable[Any]:
        data = self._data
        if isinstance(data, tuple) or (isinstance(data, list) and not isinstance(data[0], tuple)):
            return self._slices(tuple(data))
        batches: Iterable[Any] = data
        return batches

    def _slices(self, data: tuple[Any, ...]) -> Iterator[Any]:
        # Plain lists of labels or weights are arrays, not nests of inputs.
        x, *rest = (part for part in data if part is not None)
        sizes = {len(array) for array in [*keras.tree.flatten(x), *rest]}
        if len(sizes) > 1:
            raise ValueError(f"the arrays of validation_data differ in length: {sorted(sizes)}")
        for start in range(0, sizes.pop(), self._batch_size):
            rows = itemgetter(slice(start, start + self._batch_size))
            yield keras.tree.map_structure(rows, x), *map(rows, rest)


def _plain(inputs: Any) -> Any:
    """`predict_on_batch` takes neither data frames nor, on every backend, torch's tensors."""
    if hasattr(inputs, "iloc"):
        array = inputs.to_numpy()
        mixed = array.dtype == object and not any(isinstance(x, str) for x in array[:1].flat)
        return array.astype(keras.config.floatx()) if mixed else array
    return to_array(inputs, "x") if hasattr(inputs, "requires_grad") else inputs
