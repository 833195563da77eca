"""Checks the values of a single event: its score, label, weight and id.

A NumPy call costs more than all the rest of an event's work. So the usual Python and NumPy scalars
are checked here directly, and anything else goes through the checks of a batch.
"""

import uuid
from typing import Any, TypeAlias

import numpy as np

from streamauc._arrays import Array
from streamauc._inputs.chunk import Chunk
from streamauc._inputs.columns import MAX_INTEGER, Column
from streamauc._inputs.labels import BinaryLabels, canonical
from streamauc._inputs.numbers import as_scores, as_weights

Id: TypeAlias = "int | str | tuple[Id, ...]"

_USUAL_SCORE_TYPES = {float, np.float64, np.float32}
#: Python compares these exactly, so they need no conversion.
_PYTHON_LABEL_TYPES = {int, bool, str, float}
_USUAL_LABEL_TYPES = {*_PYTHON_LABEL_TYPES, np.int64, np.bool_, np.float64}


def usual_event(labels: BinaryLabels, label: Any, score: Any) -> tuple[float, bool, None] | None:
    """Return a `rows.Event`: the score, whether the row is positive, and None for no weight.

    This is a fast path, for plain scalars with one of the two known labels. It returns None to
    leave the row to the full checks.
    """
    if type(score) not in _USUAL_SCORE_TYPES or type(label) not in _USUAL_LABEL_TYPES:
        return None
    if score != score:  # It is NaN.
        return None
    if type(label) not in _PYTHON_LABEL_TYPES:
        label = canonical(label)
    # Adding 0.0 turns -0.0 into 0.0.
    if label == labels.positive:
        return float(score) + 0.0, True, None
    if label is not None and label == labels.negative:
        return float(score) + 0.0, False, None
    return None


def as_score(value: Any) -> float:
    """Check one score, and return it as a float. -0.0 becomes 0.0."""
    if type(value) not in _USUAL_SCORE_TYPES or value != value:
        value = as_scores(single(value, "score"), Chunk(), "score")[0]
    return float(value) + 0.0


def as_weight(value: Any) -> float | None:
    """Check one weight. It may be None, for no weight, or 0, for a row to be left out."""
    if value is None:
        return None
    weights = as_weights(single(value, "sample_weight"), Chunk())
    return float(weights[0])


def single(value: Any, name: str) -> Array:
    """Return one value as an array of length 1, and refuse several."""
    column = Column(value, name)
    if column.size != 1:
        raise ValueError(
            f"{name} has shape {column.shape}; pass one value, or use the batch method"
        )
    return column.read(0)


def as_id(value: Any) -> Id:
    """Check the id that joins a prediction with its label, and return it in canonical form."""
    if type(value) is int or type(value) is str:
        return value
    if isinstance(value, tuple):
        return tuple(map(as_id, value))
    if isinstance(value, uuid.UUID):
        return str(value)
    key = canonical(value)
    # Where floats lie more than 1 apart, another id may have been rounded to this one.
    may_be_rounded = isinstance(value, float | np.floating) and not abs(np.spacing(value)) <= 1
    if key is None or may_be_rounded:
        raise ValueError(
            f"an id is an integer (as a float, under {MAX_INTEGER:.0e}), a string, a UUID or a "
            f"tuple of those, not {value!r:.60}"
        )
    return key
