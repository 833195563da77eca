"""Reads the callback's validation data, in any form that `fit` takes.

It cuts the data into batches, and a batch into the rows of each of the model's outputs.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import keras

from streamauc._inputs.columns import to_array

#: The name that stands for the output of a model that has only one.
ONLY_OUTPUT = ""


def batches_of(data: Any, batch_size: int, known_outputs: int) -> Iterable[Any]:
    """Return the data as batches of `(x, y)` or `(x, y, sample_weight)`.

    `known_outputs` is the number of the model's outputs, or 0 if the model does not say.
    """
    is_list_of_arrays = isinstance(data, list) and not isinstance(data[0], tuple)
    if isinstance(data, tuple) or is_list_of_arrays:
        return _batches_of_arrays(data, batch_size, known_outputs)
    if isinstance(data, keras.utils.PyDataset):
        # Before Keras 3.11, iterating over one never ends.
        indices = itertools.count() if data.num_batches is None else range(data.num_batches)
        return (data[index] for index in indices)
    batches: Iterable[Any] = data
    return batches


class _Arrays(NamedTuple):
    """The inputs, the labels or the weights of all rows."""

    values: Any
    #: Whether `values` is a dict or a list of several arrays, and not one array.
    is_nested: bool

    def lengths(self) -> set[int]:
        """Return the numbers of rows that the arrays have."""
        arrays = keras.tree.flatten(self.values) if self.is_nested else [self.values]
        return {int(array.shape[0]) if hasattr(array, "shape") else len(array) for array in arrays}

    def take(self, rows: slice) -> Any:
        """Return some rows of each array."""
        if self.is_nested:
            return keras.tree.map_structure(itemgetter(rows), self.values)
        return self.values[rows]


def _batches_of_arrays(data: Sequence[Any], batch_size: int, known_outputs: int) -> Iterator[Any]:
    """Cut `(x, y)` or `(x, y, sample_weight)` into batches."""
    x, *labels_and_weights = [values for values in data if values is not None]
    inputs = _Arrays(keras.tree.map_structure(_as_sliceable, x), is_nested=True)
    parts = [inputs]
    for values in labels_and_weights:
        is_nested = _has_an_array_per_output(values, known_outputs, inputs.lengths())
        parts.append(_Arrays(values, is_nested))

    lengths = {length for part in parts for length in part.lengths()}
    if len(lengths) > 1:
        raise ValueError(f"the arrays of validation_data differ in length: {sorted(lengths)}")
    for start in range(0, lengths.pop(), batch_size):
        rows = slice(start, start + batch_size)
        yield tuple(part.take(rows) for part in parts)


def _as_sliceable(array: Any) -> Any:
    """Turn a SciPy matrix into the format whose rows can be sliced."""
    return array.tocsr() if hasattr(array, "tocsr") else array


def _has_an_array_per_output(values: Any, known_outputs: int, input_lengths: set[int]) -> bool:
    """Tell labels or weights for several outputs from a plain list with an item for each row."""
    if isinstance(values, Mapping):
        return True
    if not isinstance(values, list | tuple):
        return False
    if not all(getattr(item, "shape", ()) for item in values):
        return False  # Some items are numbers or lists, and not arrays.
    if known_outputs > 1 and len(values) == known_outputs:
        return True
    return len(values) not in input_lengths  # A list as long as the inputs has an array per row.


def as_model_input(x: Any) -> Any:
    """Convert what `predict_on_batch` cannot take: frames, SciPy matrices and torch tensors."""
    if hasattr(x, "iloc"):
        array = x.to_numpy()
        # A frame with several types of number gives objects, and so does one with text.
        if array.dtype == object and not any(isinstance(value, str) for value in array[:1].flat):
            return array.astype(keras.config.floatx())
        return array
    if hasattr(x, "tocsr"):
        return x.toarray()
    if hasattr(x, "requires_grad"):
        return to_array(x, "x")
    return x


class OutputRows(NamedTuple):
    """One batch's rows for one of a model's outputs."""

    labels: Any
    scores: Any
    weights: Any


def split_by_output(
    labels: Any, scores: Any, weights: Any, model_names: list[str], chosen: Sequence[str] | None
) -> dict[str, OutputRows]:
    """Return a batch's rows by the name of their output, which is `ONLY_OUTPUT` if it is alone.

    `model_names` are the names that the model has for its outputs, if any. `chosen` are the names
    of the outputs to return. By default, those are all that have labels.
    """
    if not (keras.tree.is_nested(scores) or isinstance(labels, Mapping)):
        return {ONLY_OUTPUT: OutputRows(labels, scores, weights)}
    names = _output_names(scores, model_names)
    labels = _by_name(labels, names)
    scores = _by_name(scores, names)
    weights = _by_name(weights, names)
    by_output = {}
    for name in chosen or labels:
        if name not in labels or name not in scores:
            raise ValueError(
                f"{name!r} must name both an output, of {list(scores)}, and labels, of "
                f"{list(labels)}"
            )
        key = name if len(scores) > 1 else ONLY_OUTPUT
        by_output[key] = OutputRows(labels[name], scores[name], weights.get(name))
    return by_output


def _output_names(scores: Any, model_names: list[str]) -> list[str]:
    """Return the outputs' names in order. They are the model's, if those fit the scores."""
    if isinstance(scores, Mapping):
        return model_names if set(model_names) == set(scores) else sorted(scores)
    count = len(keras.tree.flatten(scores))
    if len(model_names) == count:
        return model_names
    return [f"output_{number}" for number in range(count)]


def _by_name(values: Any, names: list[str]) -> dict[str, Any]:
    """Return scores, labels or weights as a dict by output. One array serves for all outputs."""
    if isinstance(values, Mapping):
        return dict(values)
    if isinstance(values, list | tuple) and len(values) == len(names):
        return dict(zip(names, values, strict=True))
    return dict.fromkeys(names, values)
