"""Reads each kind of column: the SQL that selects it, and the values that come of that."""

from __future__ import annotations

import math
import re
import time
import unicodedata
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from streamauc._arrays import Array, Bools
from streamauc._cli import words
from streamauc._inputs.columns import MAX_INTEGER

# Dates that read only one way. 01/02/2024 needs --time-format.
_DATES = ("%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y")
_SPELLINGS = [date + hour for date in _DATES for hour in ("", " %H:%M:%S", " %H:%M")]
# A number before 1973 or past next year is likelier a date such as 20240131 or 2024013112.
_LEAST_EPOCH, _YEAR = 1e8, 365 * 86_400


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


def labels(column: Any, known: set[Any]) -> Cells:
    """A `known` label is not missing, whatever its spelling."""
    texts, which = _distinct(column)
    values = list(map(words.as_label, texts))
    missing = np.array([str(v).lower() in words.MISSING and v not in known for v in values])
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
    return [number, f"CASE WHEN abs({number}) < {MAX_INTEGER} THEN NULL ELSE {column}::VARCHAR END"]


def numbers(column: Any, unusual: Any) -> Cells:
    def fault(text: str, value: float) -> str:
        if math.isnan(value):
            mark = "," if "," in text else "."
            marked = re.fullmatch(r"[-+]?\d*[.,]\d+([eE][-+]?\d+)?", text)
            return (
                "is no number"
                + f"; if {mark!r} is the decimal mark, pass --decimal {mark}" * bool(marked)
            )
        if math.isinf(value):
            return "" if "inf" in text.lower() else "is too large for a float"
        rounded = re.fullmatch(r"[-+]?\d+", text) and abs(int(text)) > MAX_INTEGER
        return "is an integer past 2^53, which a float cannot hold" if rounded else ""

    return _checked(column, unusual, fault)


def time_sql(column: str, kind: str, spelling: str | None) -> list[str]:
    """Epoch seconds, and the text where there are none. A `spelling` comes as $spelling."""
    text = f"trim({column}::VARCHAR)"
    number = f"TRY_CAST({text} AS DOUBLE)"
    if spelling in words.EPOCH_UNITS:
        seconds = f"{number} / {round(1 / words.EPOCH_UNITS[spelling])}"
    elif spelling is not None:
        seconds = f"epoch(try_strptime({text}, $spelling))"
    elif kind.startswith(("TIMESTAMP", "DATE")):
        seconds = f"epoch({column})"
    else:
        seconds = (
            f"CASE WHEN regexp_matches({text}, '^\\d{{4}}[-/]') "
            f"THEN epoch(TRY_CAST({text} AS TIMESTAMPTZ)) "
            f"WHEN {number} BETWEEN {_LEAST_EPOCH} AND {time.time() + _YEAR:.0f} THEN {number} "
            # Without this, 31.01.24 would be in the year 24.
            f"WHEN regexp_matches({text}, '\\d{{4}}') "
            f"THEN epoch(try_strptime({text}, {_SPELLINGS})) END"
        )
    return [seconds, f"CASE WHEN abs({seconds}) < 1e11 THEN NULL ELSE {text} END"]


def times(column: Any, unusual: Any) -> Cells:
    remedy = "say how with --time-format, such as %d/%m/%Y, %m/%d/%Y, %Y%m%d, s or ms"
    return _checked(column, unusual, lambda *_: f"cannot be read as a time for sure; {remedy}")


def _checked(column: Any, unusual: Any, fault: Callable[[str, float], str]) -> Cells:
    values = column.to_numpy(zero_copy_only=False)
    missing, bad, faults = np.isnan(values), np.zeros(len(values), bool), [""]
    if unusual.null_count == len(unusual):
        return Cells(values, missing, bad, str)
    texts, which = _distinct(unusual)
    examples = np.zeros(len(texts))
    examples[which] = values
    faults = [
        "" if text.strip().lower() in words.MISSING else fault(text.strip(), value)
        for text, value in zip(texts, examples.tolist(), strict=True)
    ]
    bad = np.array(list(map(bool, faults))).take(which)
    return Cells(
        values, missing & ~bad, bad, lambda row: f"{texts[which[row]]!r:.80} {faults[which[row]]}"
    )
