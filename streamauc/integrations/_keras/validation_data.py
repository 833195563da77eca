"""Reads a callback's validation data, in any form that `fit` takes, as batches."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from operator import itemgetter
from typing import Any

import keras

from streamauc._inputs.columns import to_array


def batches_of(data: Any, size: int, outputs: int) -> Iterable[Any]:
    """`outputs` is how many the model is known to have."""
    if isinstance(data, tuple) or (isinstance(data, list) and not isinstance(data[0], tuple)):
        return _slices(tuple(data), size, outputs)
    if isinstance(data, keras.utils.PyDataset):  # which before Keras 3.11 iterates for ever
        count = data.num_batches
        return map(data.__getitem__, itertools.count() if count is None else range(count))
    batches: Iterable[Any] = data
    return batches


def _slices(data: tuple[Any, ...], size: int, outputs: int) -> Iterator[Any]:
    x, *rest = (part for part in data if part is not None)
    x = keras.tree.map_structure(lambda own: own.tocsr() if hasattr(own, "tocsr") else own, x)
    sizes = set(map(_length, keras.tree.flatten(x)))
    # A plain list of labels or weights is an array, unless it has one for each output.
    nested = [
        isinstance(part, Mapping)
        or (
            isinstance(part, list | tuple)
            and all(getattr(own, "shape", ()) for own in part)
            and (len(part) == outputs > 1 or len(part) not in sizes)
        )
        for part in rest
    ]
    for part, nest in zip(rest, nested, strict=True):
        sizes.update(map(_length, keras.tree.flatten(part) if nest else [part]))
    if len(sizes) > 1:
        raise ValueError(f"the arrays of validation_data differ in length: {sorted(sizes)}")
    for start in range(0, sizes.pop(), size):
        rows = itemgetter(slice(start, start + size))
        parts = zip([x, *rest], [True, *nested], strict=True)
        yield tuple(keras.tree.map_structure(rows, p) if nest else rows(p) for p, nest in parts)


def _length(array: Any) -> int:
    return int(array.shape[0]) if hasattr(array, "shape") else len(array)


def plain(inputs: Any) -> Any:
    """`predict_on_batch` takes no frames, SciPy matrices or, on every backend, torch tensors."""
    if hasattr(inputs, "iloc"):
        array = inputs.to_numpy()
        mixed = array.dtype == object and not any(isinstance(x, str) for x in array[:1].flat)
        return array.astype(keras.config.floatx()) if mixed else array
    if hasattr(inputs, "tocsr"):
        return inputs.toarray()
    return to_array(inputs, "x") if hasattr(inputs, "requires_grad") else inputs


def by_output(values: Any, names: list[str]) -> dict[str, Any]:
    """Name each of several outputs, or their labels or weights. One array serves for all."""
    if isinstance(values, Mapping):
        return dict(values)
    if isinstance(values, list | tuple) and len(values) == len(names):
        return dict(zip(names, values, strict=True))
    return dict.fromkeys(names, values)
