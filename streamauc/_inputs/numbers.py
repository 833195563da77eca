"""Checks scores, weights and thresholds, and converts them to floats.

A conversion never rounds, since rounding could tie scores that differ. The one exception is a
`Decimal` fraction, which is taken as the nearest float.
"""

from __future__ import annotations

import math
import numbers
from decimal import Decimal
from typing import Any

import numpy as np

from streamauc._arrays import Array, Bools, Floats
from streamauc._inputs.chunk import Chunk
from streamauc._inputs.columns import MAX_INTEGER, is_null, to_array

#: Up to this weight, sums of squared weights stay finite for any number of rows.
MAX_WEIGHT = 1e100


def as_scores(values: Array, chunk: Chunk, name: str = "y_score") -> Array:
    """Return the values as float32 or float64, and refuse any NaN. Infinite scores are fine."""
    scores = _as_floats(values, name, chunk)
    # This is `np.isnan(scores).any()` without a temporary array: `argmin` points at any NaN.
    if len(scores) and math.isnan(scores.item(scores.argmin())):
        remedy = "drop those rows or fix the model's output"
        chunk.refuse(name, np.isnan(scores), "NaN or null value{s}", remedy)
    return scores


def as_weights(values: Array, chunk: Chunk) -> Floats:
    """Return the values as float64, and refuse any that is not from 0 to `MAX_WEIGHT`."""
    name = "sample_weight"
    weights = _as_floats(values, name, chunk).astype(np.float64, copy=False)
    if len(weights) == 0 or (weights.min() >= 0 and weights.max() <= MAX_WEIGHT):
        return weights
    remedy = "weights must be finite and at least 0, where 0 leaves a row out"
    chunk.refuse(name, np.isnan(weights), "NaN or null value{s}", remedy)
    chunk.refuse(name, weights < 0, "negative value{s}", remedy)
    chunk.refuse(name, np.isinf(weights), "infinite value{s}", remedy)
    remedy = "divide all weights by one constant, which changes no rate"
    chunk.refuse(name, weights > MAX_WEIGHT, f"value{{s}} above {MAX_WEIGHT:g}", remedy)
    return weights


def as_thresholds(values: Any, name: str) -> Floats:
    """Return the values as a new float64 array of the same shape, and refuse any NaN."""
    array = to_array(values, name)
    thresholds = _as_floats(array.reshape(-1), name, Chunk()).astype(np.float64)
    if np.isnan(thresholds).any():
        raise ValueError(f"{name} cannot be NaN or None; pass a score, or inf to flag nothing")
    thresholds += 0.0  # -0.0 becomes 0.0.
    return thresholds.reshape(array.shape)


def as_threshold(value: Any) -> float:
    """Check an argument `threshold` that must be a single score."""
    thresholds = as_thresholds(value, "threshold")
    if thresholds.ndim:
        raise ValueError(f"threshold must be one score, not {value!r:.60}")
    return float(thresholds)


def _as_floats(values: Array, name: str, chunk: Chunk) -> Array:
    """Convert to float32 or float64, and refuse any value that this would round."""
    dtype = values.dtype
    if dtype == np.float32 or dtype == np.float64:
        return values
    if dtype.kind in "biuf" and dtype.itemsize <= 2:  # float32 holds all such values exactly.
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
        floats, rounded = _objects_as_floats(values, name, chunk)
    elif len(values):
        raise _not_a_number(name, values, 0, chunk)
    else:
        return np.empty(0)
    what = "value{s} that float64 cannot hold (such as an integer past 2^53)"
    chunk.refuse(name, rounded, what, "cast to float64 yourself, or subtract an offset")
    return floats


def _objects_as_floats(values: Array, name: str, chunk: Chunk) -> tuple[Floats, Bools]:
    """Convert Python objects one by one, with NaN for a null. Also return which were rounded."""
    floats = np.full(len(values), np.nan)
    rounded = np.zeros(len(values), bool)
    for index, item in enumerate(values):
        value: Any = item.item() if isinstance(item, np.ndarray | np.generic) else item
        if is_null(value):
            continue
        if not isinstance(value, numbers.Real | Decimal):
            raise _not_a_number(name, values, index, chunk)
        if isinstance(value, int) and abs(value) > MAX_INTEGER:
            rounded[index] = True
            continue
        nearest = float(value)
        floats[index] = nearest
        # Hardly any decimal fraction is a float, so those are taken as the nearest.
        may_round = isinstance(value, Decimal) and abs(value) <= MAX_INTEGER
        if nearest != value and not may_round:
            rounded[index] = True
    return floats, rounded


def _not_a_number(name: str, values: Array, index: int, chunk: Chunk) -> ValueError:
    """Make the error for the value at `index`."""
    text = "must hold real numbers but has {value!r:.60} {at}; convert it to floats"
    return chunk.error(name, index, text, value=values[index])
