"""Checks for single events, quick for the usual Python and NumPy scalars."""

import uuid
from typing import Any, TypeAlias

import numpy as np

from streamauc._inputs.chunk import Chunk
from streamauc._inputs.columns import MAX_INTEGER, Column
from streamauc._inputs.labels import BinaryLabels, canonical
from streamauc._inputs.numbers import as_scores, as_weights

Id: TypeAlias = "int | str | tuple[Id, ...]"

_FLOATS = {float, np.float64, np.float32}
# Python compares these exactly, so they need no conversion.
_PLAIN = {int, bool, str, float}
_LABELS = {*_PLAIN, np.int64, np.bool_, np.float64}


def usual_event(labels: BinaryLabels, y: Any, s: Any) -> tuple[float, bool, None] | None:
    """Give the score, whether the row is positive, and no weight. This only ever says yes."""
    if type(s) in _FLOATS and s == s and type(y) in _LABELS:
        label = y if type(y) in _PLAIN else canonical(y)
        if label == labels.positive:
            return float(s) + 0.0, True, None
        if label is not None and label == labels.negative:
            return float(s) + 0.0, False, None
    return None


def as_score(value: Any) -> float:
    if type(value) not in _FLOATS or value != value:
        value = as_scores(single(value, "score"), Chunk(), "score")[0]
    return float(value) + 0.0


def as_weight(value: Any) -> float | None:
    return None if value is None else float(as_weights(single(value, "sample_weight"), Chunk())[0])


def single(value: Any, name: str) -> Any:
    column = Column(value, name)
    if column.size != 1:
        raise ValueError(
            f"{name} has shape {column.shape}; pass one value, or use the batch method"
        )
    return column.read(0)


def as_id(value: Any) -> Id:
    if type(value) is int or type(value) is str:
        return value
    if isinstance(value, tuple):
        return tuple(map(as_id, value))
    if isinstance(value, uuid.UUID):
        return str(value)
    key = canonical(value)
    if isinstance(value, float | np.floating) and not abs(np.spacing(value)) <= 1:
        key = None  # it may have been rounded to another's
    if key is None:
        raise ValueError(
            f"an id is an integer (as a float, under {MAX_INTEGER:.0e}), a string, a UUID or a "
            f"tuple of those, not {value!r:.60}"
        )
    return key
