"""Reads whole columns. SQL converts the usual cells quickly, and `parsing` decides on the rest."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from streamauc._arrays import Array, Bools
from streamauc._cli import parsing
from streamauc._cli.reading.database import literal


class Cells(NamedTuple):
    values: Array
    missing: Bools
    #: Which are neither missing nor readable, and what is wrong with the one in a given row.
    bad: Bools
    fault: Callable[[int], str]


def label_sql(column: str, kind: str) -> list[str]:
    """Small whole numbers, which most labels are, and the text of the others."""
    if kind in ("BOOLEAN", "TINYINT"):
        return [f"{column}::TINYINT", "NULL::VARCHAR"]
    number = f"CASE {column}::VARCHAR WHEN '0' THEN 0::TINYINT WHEN '1' THEN 1::TINYINT END"
    if kind.endswith(("INT", "INTEGER")):
        number = f"TRY_CAST({column} AS TINYINT)"
    return [number, f"CASE WHEN {number} IS NULL THEN {column}::VARCHAR END"]


def id_sql(column: str) -> str:
    """One file may have as 7.0 the user whom another has as 7."""
    text = f"{column}::VARCHAR"
    # Three zeros may be those of a thousand, and 1,000 is another user than 1.
    tidied = rf"regexp_replace(trim({text}), '^(-?\d+)[.,](0?0?|0000+)$', '\1')"
    odd = " OR ".join(f"contains({text}, '{mark}')" for mark in " .,")
    return f"CASE WHEN {odd} THEN nullif({tidied}, '') WHEN {text} <> '' THEN {text} END"


def numbered_sql(key: str) -> str:
    """An id as the integer that it spells. Any other gets 63 bits of its hash, to stay distinct."""
    number = f"TRY_CAST({key} AS BIGINT)"
    hashed = f"(md5_number_lower({key}) >> 1)::BIGINT"
    return f"CASE WHEN {number}::VARCHAR = {key} THEN {number} ELSE {hashed} END"


def numbered(column: Any) -> Cells:
    missing = column.is_null().to_numpy(zero_copy_only=False)
    return Cells(column.fill_null(0).to_numpy(), missing, np.zeros(len(column), bool), str)


def group_sql(column: str, kind: str) -> str:
    floats = kind in ("FLOAT", "DOUBLE")
    return (
        f"(CASE WHEN NOT isnan({column}) THEN {column} END)" if floats else column
    ) + "::VARCHAR"


def _distinct(column: Any) -> tuple[list[str], Array]:
    """The distinct texts, with a last empty one for nulls, and which is in each row."""
    coded = column.dictionary_encode()
    texts = [*coded.dictionary.to_pylist(), ""]
    return texts, coded.indices.fill_null(len(texts) - 1).to_numpy()


def groups(column: Any, needed: bool) -> Cells:
    """Only an empty cell can be missing, as NA is a country. Unless `needed`, it is a key too."""
    texts, which = _distinct(column)
    keys = np.array([unicodedata.normalize("NFC", text.strip()) for text in texts], object)
    missing = ((keys == "") & needed).take(which)
    return Cells(keys.take(which), missing, np.zeros(len(which), bool), str)


def ids(column: Any) -> Cells:
    """They are only compared, so they stay in Arrow."""
    nowhere = np.zeros(len(column), bool)
    return Cells(column, nowhere, nowhere, str)


def labels(numbers: Any, others: Any, known: set[Any]) -> Cells:
    if not numbers.null_count:
        nowhere = np.zeros(len(numbers), bool)
        return Cells(numbers.to_numpy(), nowhere, nowhere, str)
    texts, which = _distinct(others)
    small = np.sort(numbers.drop_null().unique())
    which = np.where(
        numbers.is_valid().to_numpy(zero_copy_only=False),
        len(texts) + small.searchsorted(numbers.fill_null(0)),
        which,
    )
    texts += map(str, small)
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


def list_sql(column: str, kind: str) -> list[str]:
    return [
        column if kind == "FLOAT[]" else f"TRY_CAST({column} AS DOUBLE[])",
        f"nullif({column} IS NOT NULL, false)",
    ]


def listed(lists: Any, present: Any, length: int) -> list[Cells]:
    """The numbers at each place of the lists, which must all be of one length."""
    fits = np.asarray(lists.value_lengths().fill_null(0)) == length
    values = (lists if fits.all() else lists.filter(fits)).flatten().to_numpy(zero_copy_only=False)
    columns = np.full((length, len(lists)), np.nan, values.dtype)
    columns[:, slice(None) if fits.all() else fits] = values.reshape(-1, length).T
    bad = ~fits & present.is_valid().to_numpy(zero_copy_only=False)
    fault = f"it is no list of {length} numbers, as the first row's is"
    return [Cells(own, np.isnan(own) & ~bad, bad, lambda _: fault) for own in columns]


def by_label(lists: Any, labels: Any, wanted: list[str]) -> list[Cells]:
    """The number for each of the `wanted` labels. Each row must list them all, in any order."""
    count = len(wanted)
    fits = np.asarray(lists.value_lengths().fill_null(0)) == count
    fits &= np.asarray(labels.value_lengths().fill_null(0)) == count
    texts, which = _distinct(labels.filter(fits).flatten())
    known = {label: place for place, label in enumerate(wanted)}
    places = np.array([known.get(text, -1) for text in texts]).take(which).reshape(-1, count)
    values = lists.filter(fits).flatten().to_numpy(zero_copy_only=False).reshape(-1, count)
    columns = np.full((count, len(lists)), np.nan)
    columns[:, fits] = np.take_along_axis(values, places.argsort(axis=1), axis=1).T
    fits[fits.nonzero()] = (np.sort(places, axis=1) == np.arange(count)).all(axis=1)
    bad = ~fits & lists.is_valid().to_numpy(zero_copy_only=False)
    fault = (
        f"it does not have one score for each of {wanted!r:.200}, as the first row does; save the "
        "scores of all classes, and not only the highest"
    )
    return [Cells(own, np.isnan(own) & ~bad, bad, lambda _: fault) for own in columns]


def time_sql(column: str, kind: str, spelling: str | None) -> list[str]:
    """Epoch seconds, and the text where there are none."""
    text = f"trim({column}::VARCHAR)"
    number = f"TRY_CAST({text} AS DOUBLE)"
    if spelling in parsing.EPOCH_UNITS:
        seconds = f"{number} / {parsing.EPOCH_UNITS[spelling]}"
    elif spelling is not None:
        seconds = f"epoch(try_strptime({text}, {literal(spelling)}))"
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


def all_null(columns: list[Any]) -> Array | None:
    """Which rows have nothing in any column, if any may. A row of NAs is not one of them."""
    if not all(column.null_count for column in columns):
        return None
    return np.asarray(np.all([c.is_null().to_numpy(zero_copy_only=False) for c in columns], axis=0))
