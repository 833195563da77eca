"""Checks for scores, weights and thresholds."""

from __future__ import annotations

import math
import numbers
from decimal import Decimal
from typing import Any

import numpy as np

from streamauc._arrays import Array, Floats
from streamauc._inputs.chunk import Chunk
from streamauc._inputs.columns import MAX_INTEGER, is_null, to_array

#: Keeps sums of squared weights finite for any number of rows.
MAX_WEIGHT = 1e100


def as_scores(values: Array, chunk: Chunk, name: str = "y_score") -> Array:
    scores = _as_floats(values, name, chunk)
    if len(scores) and math.isnan(scores.item(scores.argmin())):  # which finds any NaN
        remedy = "drop those rows or fix the model's output"
        chunk.refuse(name, np.isnan(scores), "NaN or null value{s}", remedy)
    return scores


def as_weights(values: Array, chunk: Chunk) -> Floats:
    name = "sample_weight"
    weights = _as_floats(values, name, chunk).astype(np.float64, copy=False)
    if len(weights) and not (weights.min() >= 0 and weights.max() <= MAX_WEIGHT):
        remedy = "weights must be finite and at least 0, where 0 leaves a row out"
        chunk.refuse(name, np.isnan(weights), "NaN or null value{s}", remedy)
        chunk.refuse(name, weights < 0, "negative value{s}", remedy)
        chunk.refuse(name, np.isinf(weights), "infinite value{s}", remedy)
        remedy = "divide all weights by one constant, which changes no rate"
        chunk.refuse(name, weights > MAX_WEIGHT, f"value{{s}} above {MAX_WEIGHT:g}", remedy)
    return weights


def as_thresholds(values: Any, name: str) -> Floats:
    """Convert to a new float64 array of the same shape."""
    array = to_array(values, name)
    thresholds = _as_floats(array.reshape(-1), name, Chunk()).astype(np.float64)
    if np.isnan(thresholds).any():
        raise ValueError(f"{name} cannot be NaN or None; pass a score, or inf to flag nothing")
    thresholds += 0.0  # -0.0 becomes 0.0
    return thresholds.reshape(array.shape)


def _as_floats(values: Array, name: str, chunk: Chunk) -> Array:
    """Convert to float32 or float64, refusing whatever that would round, decimals aside."""
    dtype = values.dtype
    if dtype == np.float32 or dtype == np.float64:
        return values
    if dtype.kind in "biuf" and dtype.itemsize <= 2:
        return values.astype(np.float32)

    if dtype.kind in "iu":
        floats = values.astype(np.float64)
        rounded = values > MAX_INTEGER
        if dtype.kind == "i":
            rounded |= values < -MAX_INTEGER
    elif dtype.kind == "f":
        with np.errstate(over="ignore"):
            floats = values.astype(np.float64)
        rounded = (floats != values) & ~np.isnan(floats)
    elif dtype.kind == "O":
        pairs = [_object_as_float(value) for value in values]
        if None in pairs:
            raise _not_numbers(name, values, pairs.index(None), chunk)
        floats = np.array([pair[0] for pair in pairs if pair], dtype=np.float64)
        rounded = np.array([pair[1] for pair in pairs if pair], dtype=bool)
    elif len(values):
        raise _not_numbers(name, values, 0, chunk)
    else:
        return np.empty(0)
    what = "value{s} that float64 cannot hold (such as an integer past 2^53)"
    chunk.refuse(name, rounded, what, "cast to float64 yourself, or subtract an offset")
    return floats


def _object_as_float(value: Any) -> tuple[float, bool] | None:
    """Return a number as a float, and whether it has to be refused as too fine for one."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.item()
    if is_null(value):
        return np.nan, False
    if not isinstance(value, numbers.Real | Decimal):
        return None
    if isinstance(value, int) and abs(value) > MAX_INTEGER:
        return 0.0, True
    # Hardly any decimal fraction is a float, so those are taken as the nearest.
    fraction = isinstance(value, Decimal) and abs(value) <= MAX_INTEGER
    return float(value), float(value) != value and not fraction


def _not_numbers(name: str, values: Array, index: int, chunk: Chunk) -> ValueError:
    text = "must hold real numbers but has {value!r:.60} {at}; convert it to floats"
    return chunk.error(name, index, text, value=values[index])
