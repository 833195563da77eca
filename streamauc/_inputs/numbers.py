"""Checks for scores, weights and thresholds."""

from __future__ import annotations

import numbers
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from streamauc._arrays import Array, Bools, Floats
from streamauc._inputs.columns import MAX_INTEGER, is_null, to_array

#: Keeps sums of squared weights finite for any number of rows.
MAX_WEIGHT = 1e100


@dataclass(slots=True)
class Place:
    """Where in the caller's batch a piece lies, so that an error can give the caller's own row."""

    start: int = 0
    #: Whether the piece is all of the batch.
    whole: bool = True
    #: Which rows of the piece are left, once some have been dropped.
    kept: Array | None = None

    def row(self, bad: Bools) -> int:
        first = int(bad.argmax())
        return self.start + (first if self.kept is None else int(self.kept[first]))

    def refuse(self, name: str, bad: Bools, what: str, remedy: str) -> None:
        """Raise if any value is marked bad. `what` has `{s}` where a plural needs one."""
        if count := int(np.count_nonzero(bad)):
            amount = f"{count}" if self.whole else f"at least {count}"
            what, first = what.format(s="s" * (count > 1)), "first " * (count > 1)
            raise ValueError(f"{name} has {amount} {what}, {first}at row {self.row(bad)}; {remedy}")


def as_scores(values: Array, place: Place) -> Array:
    scores = _as_floats(values, "y_score", place)
    remedy = "drop those rows or fix the model's output"
    place.refuse("y_score", np.isnan(scores), "NaN or null value{s}", remedy)
    return scores


def as_weights(values: Array, place: Place) -> Floats:
    name = "sample_weight"
    weights = _as_floats(values, name, place).astype(np.float64, copy=False)
    if len(weights) and not (weights.min() >= 0 and weights.max() <= MAX_WEIGHT):
        remedy = "weights must be finite and at least 0, where 0 leaves a row out"
        place.refuse(name, np.isnan(weights), "NaN or null value{s}", remedy)
        place.refuse(name, weights < 0, "negative value{s}", remedy)
        place.refuse(name, np.isinf(weights), "infinite value{s}", remedy)
        remedy = "divide all weights by one constant, which changes no rate"
        place.refuse(name, weights > MAX_WEIGHT, f"value{{s}} above {MAX_WEIGHT:g}", remedy)
    return weights


def as_thresholds(values: Any, name: str) -> Floats:
    """Convert to a new float64 array of the same shape."""
    array = to_array(values, name)
    thresholds = _as_floats(array.reshape(-1), name, Place()).astype(np.float64)
    if np.isnan(thresholds).any():
        raise ValueError(f"{name} cannot be NaN or None; pass a score, or inf to flag nothing")
    thresholds += 0.0  # -0.0 becomes 0.0
    return thresholds.reshape(array.shape)


def _as_floats(values: Array, name: str, place: Place) -> Array:
    """Convert to float32 or float64, refusing whatever that would round."""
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
        pairs = [_object_as_float(value, name) for value in values]
        floats = np.array([pair[0] for pair in pairs], dtype=np.float64)
        rounded = np.array([pair[1] for pair in pairs], dtype=bool)
    elif len(values):
        raise _not_numbers(name, values[0])
    else:
        return np.empty(0)
    what = "value{s} that float64 cannot hold (such as an integer past 2^53)"
    place.refuse(name, rounded, what, "subtract an offset, or round to float64 yourself")
    return floats


def _object_as_float(value: Any, name: str) -> tuple[float, bool]:
    """Return the value as a float, and whether it has to be refused as too fine for one."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.item()
    if is_null(value):
        return np.nan, False
    if isinstance(value, int) and abs(value) > MAX_INTEGER:
        return 0.0, True
    if not isinstance(value, numbers.Real | Decimal):
        raise _not_numbers(name, value)
    return float(value), float(value) != value


def _not_numbers(name: str, example: object) -> ValueError:
    return ValueError(
        f"{name} must hold real numbers but has {example!r:.60}; convert it to floats"
    )


def as_max_fpr(max_fpr: float | None) -> float:
    if max_fpr is None:
        return 1.0
    if not isinstance(max_fpr, numbers.Real) or not 0 < float(max_fpr) <= 1:
        raise ValueError(f"max_fpr must be above 0 and at most 1, not {max_fpr!r}")
    return float(max_fpr)
