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
    #: How many values make a row, if they are a flattened matrix.
    width: int | None = None

    def keep(self, values: Array) -> Array:
        """Leave out the rows that have been dropped."""
        return values if self.kept is None else values[self.kept]

    def narrow(self, stays: Bools) -> None:
        """Drop some of the rows that are left."""
        kept = stays.nonzero()[0]
        self.kept = kept if self.kept is None else self.kept[kept]

    def of(self, bad: Bools) -> str:
        """Say where the first bad value is."""
        first, column = divmod(int(bad.argmax()), self.width or 1)
        row = self.start + (first if self.kept is None else int(self.kept[first]))
        return f"at row {row}" if self.width is None else f"at row {row}, column {column}"

    def refuse(self, name: str, bad: Bools, what: str, remedy: str) -> None:
        """Raise if any value is marked bad. `what` has `{s}` where a plural needs one."""
        if count := int(np.count_nonzero(bad)):
            amount = f"{count}" if self.whole else f"at least {count}"
            what, first = what.format(s="s" * (count > 1)), "first " * (count > 1)
            raise ValueError(f"{name} has {amount} {what}, {first}{self.of(bad)}; {remedy}")


def as_scores(values: Array, place: Place, name: str = "y_score") -> Array:
    scores = _as_floats(values, name, place)
    remedy = "drop those rows or fix the model's output"
    place.refuse(name, np.isnan(scores), "NaN or null value{s}", remedy)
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
    what = "value{s} that float64 cannot hold (a long decimal, or an integer past 2^53)"
    place.refuse(name, rounded, what, "cast to float64 yourself, or subtract an offset")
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
