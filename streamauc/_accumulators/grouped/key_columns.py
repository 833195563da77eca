"""Turns the groups' keys into columns that pandas, Polars and Parquet all take."""

from __future__ import annotations

import datetime
from collections.abc import Iterable
from typing import Any

import numpy as np

from streamauc._inputs.keys import Range
from streamauc._sketch.key_arrays import key_array


def key_columns(keys: list[Any], names: str | Iterable[str] | None) -> dict[str, Any]:
    """Return a column for each part of the keys, under the given names or else the default ones."""
    parts = _parts_of(keys)
    if names is None:
        names = ["group"] if len(parts) == 1 else [f"group_{place}" for place in range(len(parts))]
    names = [names] if isinstance(names, str) else list(names)
    if not keys:
        parts = [[] for _ in names]
    are_texts = all(isinstance(name, str) for name in names)
    if not (are_texts and len(names) == len(set(names)) == len(parts)):
        raise ValueError(
            f"names must be {len(parts)} different strings, one for each part of a key, not "
            f"{names!r:.200}"
        )
    return {name: _column(part) for name, part in zip(names, parts, strict=True)}


def _parts_of(keys: list[Any]) -> list[list[Any]]:
    """Split keys into lists of single values. A null in place of a tuple is null in every part."""
    example = next((key for key in keys if key is not None), None)
    if not isinstance(example, tuple):
        return [keys]
    parts = []
    for place in range(len(example)):
        parts += _parts_of([None if key is None else key[place] for key in keys])
    return parts


def _column(values: list[Any]) -> Any:
    """Return an array, or a list if there is a null, as Polars finds no type for such arrays."""
    known = [value for value in values if value is not None]
    example = known[0] if known else None
    if isinstance(example, datetime.datetime):
        return np.array(values, "M8[us]")
    is_too_large = isinstance(example, int) and key_array(known).dtype == object
    if isinstance(example, Range) or is_too_large:
        values = [None if value is None else str(value) for value in values]
    return key_array(values) if len(known) == len(values) else values
