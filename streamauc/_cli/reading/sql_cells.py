"""Reads whole columns. SQL converts the usual cells quickly, and `parsing` decides on the rest."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from streamauc._arrays import Array, Bools
from streamauc._cli import parsing


class Cells(NamedTuple):
    values: Array
    missing: Bools
    #: Which are neither missing nor readable, and what is wrong with the one in a given row.
    bad: Bools
    fault: Callable[[int], str]


def text_sql(column: str) -> list[str]:
    return [f"CAST({column} AS VARCHAR)"]


def group_sql(column: str, kind: str) -> list[str]:
    floats = kind in ("FLOAT", "DOUBLE")
    return text_sql(f"CASE WHEN NOT isnan({column}) THEN {column} END" if floats else column)


def _distinct(column: Any) -> tuple[list[str], Array]:
    """The distinct texts, with a last empty one for nulls, and which is in each row."""
    coded = column.dictionary_encode()
    texts = [*coded.dictionary.to_pylist(), ""]
    return texts, coded.indices.fill_null(len(texts) - 1).to_numpy()


def groups(column: Any) -> Cells:
    """Only an empty cell is missing, as NA is a country."""
    texts, which = _distinct(column)
    keys = np.array([unicodedata.normalize("NFC", text.strip()) for text in texts], object)
    return Cells(keys.take(which), (keys == "").take(which), np.zeros(len(which), bool), str)


def clusters(column: Any) -> Cells:
    """One file may have as 7.0 the user whom another has as 7."""
    return groups(pc.replace_substring_regex(column, r"^\s*(-?\d+)[.,]0*\s*$", r"\1"))


def labels(column: Any, known: set[Any]) -> Cells:
    texts, which = _distinct(column)
    values = [parsing.label_or_none(text, known) for text in texts]
    missing = np.array([value is None for value in values])
    present = [value for value, gone in zip(values, missing, strict=True) if not gone] or [0]
    plain = all(type(value) is int and abs(value) < 1 << 63 for value in present)
    filled = [present[0] if gone else value for value, gone in zip(values, missing, strict=True)]
    array = np.array(filled, np.int64 if plain else object)
    return Cells(array.take(which), missing.take(which), np.zeros(len(which), bool), str)


def number_sql(column: str, kind: str, decimal: str) -> list[str]:
    """The number, and its text wherever the number alone might mislead."""
    if kind in ("FLOAT", "DOUBLE"):
        return [column, "NULL::VARCHAR"]
    text = f"translate({column}, ',.', '.!')" if decimal == "," and kind == "VARCHAR" else column
    number = f"TRY_CAST({text} AS DOUBLE)"
    return [
        number,
        f"CASE WHEN abs({number}) < {parsing.MAX_INTEGER} THEN NULL ELSE {column}::VARCHAR END",
    ]


def time_sql(column: str, kind: str, spelling: str | None) -> list[str]:
    """Epoch seconds, and the text where there are none. A `spelling` comes as $spelling."""
    text = f"trim({column}::VARCHAR)"
    number = f"TRY_CAST({text} AS DOUBLE)"
    if spelling in parsing.EPOCH_UNITS:
        seconds = f"{number} / {parsing.EPOCH_UNITS[spelling]}"
    elif spelling is not None:
        seconds = f"epoch(try_strptime({text}, $spelling))"
    elif kind.startswith(("TIMESTAMP", "DATE")):
        seconds = f"epoch({column})"
    else:
        least, most = parsing.sure_epochs()
        seconds = (
            f"CASE WHEN regexp_matches({text}, '^\\d{{4}}[-/]') "
            f"THEN epoch(TRY_CAST({text} AS TIMESTAMPTZ)) "
            f"WHEN {number} BETWEEN {least} AND {most:.0f} THEN {number} "
            # Without this, 31.01.24 would be in the year 24.
            f"WHEN regexp_matches({text}, '\\d{{4}}') "
            f"THEN epoch(try_strptime({text}, {parsing.SPELLINGS})) END"
        )
    return [seconds, f"CASE WHEN abs({seconds}) < {parsing.MAX_SECONDS} THEN NULL ELSE {text} END"]


def parsed(column: Any, unusual: Any, parse: Callable[[str], float]) -> Cells:
    """Take the numbers that SQL gave, and parse each distinct text that it left."""
    values = column.to_numpy(zero_copy_only=False)
    if unusual.null_count == len(unusual):
        return Cells(values, np.isnan(values), np.zeros(len(values), bool), str)
    texts, which = _distinct(unusual)
    numbers, faults = np.full(len(texts), np.nan), [""] * len(texts)
    for place, text in enumerate(texts):
        try:
            numbers[place] = parse(text)
        except ValueError as error:
            faults[place] = str(error)
    values = np.where(which < len(texts) - 1, numbers.take(which), values)
    bad = np.array(list(map(bool, faults))).take(which)
    return Cells(values, np.isnan(values) & ~bad, bad, lambda row: faults[which[row]])
