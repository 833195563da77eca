"""Turns the groups' keys into columns that pandas, Polars and Parquet all take."""

from __future__ import annotations

import datetime
from collections.abc import Iterable
from typing import Any

import numpy as np

#: A float64 holds every integer up to this.
_EXACT_IN_FLOAT = 1 << 53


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
    if not values:
        return np.empty(0, np.int64)
    known = [value for value in values if value is not None]
    has_null = len(known) < len(values)
    example = known[0] if known else None
    if isinstance(example, datetime.datetime):
        return np.array(values, "M8[us]")
    if isinstance(example, int):
        integers = _integer_column(values, min(known), max(known), has_null)
        if integers is not None:
            return integers
    texts = [None if value is None else str(value) for value in values]
    return texts if has_null else np.array(texts, object)


def _integer_column(values: list[Any], least: int, most: int, has_null: bool) -> Any:
    """Return a column that holds these integers exactly, or None if only text can."""
    if has_null:
        # Beside a null, pandas turns integers into floats.
        return values if max(-least, most) <= _EXACT_IN_FLOAT else None
    for dtype in (np.int64, np.uint64):
        if np.iinfo(dtype).min <= least and most <= np.iinfo(dtype).max:
            return np.array(values, dtype)
    return None
