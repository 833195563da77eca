"""Converts whole columns of a file to labels, numbers, times, groups and ids.

Each conversion has two halves. A function named `*_sql` gives the SQL that converts the usual
values quickly, and passes the rest on as text. Its partner takes the resulting Arrow arrays, has
`parsing` decide on each distinct text, and returns `ColumnValues`.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamauc._arrays import Array, Bools
from streamauc._cli import parsing
from streamauc._cli.reading.database import literal
from streamauc._cli.zones import Zone

_INT64_LIMIT = 1 << 63


class ColumnValues(NamedTuple):
    """One column of a batch, converted."""

    values: Array
    #: The rows that have no value.
    missing: Bools
    #: The rows that have a value which cannot be read.
    bad: Bools
    #: Gives the error for a bad row, by its position. The message does not say where that is.
    fault: Callable[[int], ValueError]


def _none_bad(values: Array, missing: Bools | None = None) -> ColumnValues:
    """Return a column in which every value could be read."""
    no_rows = np.zeros(len(values), bool)
    return ColumnValues(values, no_rows if missing is None else missing, no_rows, ValueError)


def _is_null(column: pa.Array) -> Bools:
    """Return which rows of an Arrow array are null."""
    nulls: Bools = column.is_null().to_numpy(zero_copy_only=False)
    return nulls


def _distinct(column: pa.Array) -> tuple[list[str], Array]:
    """Return the distinct texts, and each row's index among them. The last, "", is for nulls."""
    encoded = column.dictionary_encode()
    texts = [*encoded.dictionary.to_pylist(), ""]
    return texts, encoded.indices.fill_null(len(texts) - 1).to_numpy()


def empty_rows(columns: list[pa.Array]) -> Bools | None:
    """Return which rows are null in every column, or None if none can be. NA is not null."""
    if not all(column.null_count for column in columns):
        return None
    return np.asarray(np.all([_is_null(column) for column in columns], axis=0))


# Labels


def label_sql(column: str, sql_type: str) -> list[str]:
    """Select small whole numbers, which most labels are, and the text of any other label."""
    if sql_type in ("BOOLEAN", "TINYINT"):
        return [f"{column}::TINYINT", "NULL::VARCHAR"]
    if sql_type.endswith(("INT", "INTEGER")):
        number = f"TRY_CAST({column} AS TINYINT)"
    else:
        number = f"CASE {column}::VARCHAR WHEN '0' THEN 0::TINYINT WHEN '1' THEN 1::TINYINT END"
    return [number, f"CASE WHEN {number} IS NULL THEN {column}::VARCHAR END"]


def labels(numbers: pa.Array, others: pa.Array, known: set[Any]) -> ColumnValues:
    """Convert what `label_sql` selects. A `known` label is not missing, even if it is "NA"."""
    if not numbers.null_count:
        return _none_bad(numbers.to_numpy())

    # The distinct numbers join the end of the distinct texts, so that one index finds either.
    texts, text_indices = _distinct(others)
    distinct_numbers = np.sort(numbers.drop_null().unique())
    number_indices = len(texts) + distinct_numbers.searchsorted(numbers.fill_null(0))
    indices = np.where(_is_null(numbers), text_indices, number_indices)
    texts += map(str, distinct_numbers)

    distinct = [parsing.label_or_none(text, known) for text in texts]
    missing = np.array([label is None for label in distinct])
    # A missing label gets a real one as its filler, which leaves the array's type as it is.
    filler = next((label for label in distinct if label is not None), 0)
    filled = [filler if label is None else label for label in distinct]
    all_integers = all(type(label) is int and abs(label) < _INT64_LIMIT for label in filled)
    values = np.array(filled, np.int64 if all_integers else object)
    return _none_bad(values.take(indices), missing.take(indices))


# Ids, groups and clusters


def id_sql(column: str) -> str:
    """Select an id as text, or null if it is empty. The ids 7.0 and 7 become the same."""
    text = f"{column}::VARCHAR"
    # Drop a fraction that is all zeros, unless it has exactly three: 1,000 may be a thousand.
    tidied = rf"regexp_replace(trim({text}), '^(-?\d+)[.,](0?0?|0000+)$', '\1')"
    is_untidy = " OR ".join(f"contains({text}, '{mark}')" for mark in " .,")
    return f"CASE WHEN {is_untidy} THEN nullif({tidied}, '') WHEN {text} <> '' THEN {text} END"


def ids(column: pa.Array) -> ColumnValues:
    """Wrap what `id_sql` selects. Ids are only compared, so they stay in Arrow."""
    return _none_bad(column)


def integer_id_sql(id_text: str) -> str:
    """Select an id as the integer that it spells, or else as its hash, cut to fit a BIGINT."""
    number = f"TRY_CAST({id_text} AS BIGINT)"
    hashed = f"(md5_number_lower({id_text}) >> 1)::BIGINT"
    return f"CASE WHEN {number}::VARCHAR = {id_text} THEN {number} ELSE {hashed} END"


def integer_ids(column: pa.Array) -> ColumnValues:
    """Convert what `integer_id_sql` selects."""
    return _none_bad(column.fill_null(0).to_numpy(), _is_null(column))


def group_sql(column: str, sql_type: str) -> str:
    """Select a group's key as text. A float's NaN counts as empty."""
    if sql_type in ("FLOAT", "DOUBLE"):
        return f"(CASE WHEN NOT isnan({column}) THEN {column} END)::VARCHAR"
    return f"{column}::VARCHAR"


def groups(column: pa.Array, empty_is_missing: bool) -> ColumnValues:
    """Convert what `group_sql` selects. An empty text is null, but "NA" is also a country."""
    texts, indices = _distinct(column)
    keys = np.array([unicodedata.normalize("NFC", text.strip()) for text in texts], object)
    is_empty = keys == ""
    keys[is_empty] = None
    missing = is_empty.take(indices) if empty_is_missing else None
    return _none_bad(keys.take(indices), missing)


# Numbers and times


def number_sql(column: str, sql_type: str, decimal: str) -> list[str]:
    """Select a number, and its text wherever SQL finds none or may have rounded an integer."""
    if sql_type in ("FLOAT", "DOUBLE"):
        return [column, "NULL::VARCHAR"]
    text = column
    if decimal == "," and sql_type == "VARCHAR":
        # A point becomes "!", so that a number which has one fails to convert.
        text = f"translate({column}, ',.', '.!')"
    number = f"TRY_CAST({text} AS DOUBLE)"
    is_usual = f"abs({number}) < {parsing.MAX_INTEGER}"
    return [number, f"CASE WHEN {is_usual} THEN NULL ELSE {column}::VARCHAR END"]


def time_sql(column: str, sql_type: str, spelling: str | None) -> list[str]:
    """Select epoch seconds, and the text wherever SQL finds none. `spelling` is --time-format."""
    text = f"trim({column}::VARCHAR)"
    number = f"TRY_CAST({text} AS DOUBLE)"
    if spelling in parsing.EPOCH_UNITS:
        seconds = f"{number} / {parsing.EPOCH_UNITS[spelling]}"
    elif spelling is not None:
        seconds = f"epoch(try_strptime({text}, {literal(spelling)}))"
    elif sql_type.startswith(("TIMESTAMP", "DATE")):
        seconds = f"epoch({column})"
    else:
        earliest, latest = parsing.sure_epochs()
        seconds = (
            f"CASE WHEN regexp_matches({text}, '^\\d{{4}}[-/]') "
            f"THEN epoch(TRY_CAST({text} AS TIMESTAMPTZ)) "
            f"WHEN {number} BETWEEN {earliest} AND {latest:.0f} THEN {number} "
            # Without this test for a whole year, 31.01.24 would be in the year 24.
            f"WHEN regexp_matches({text}, '\\d{{4}}') "
            f"THEN epoch(try_strptime({text}, {parsing.UNAMBIGUOUS_SPELLINGS})) END"
        )
    is_usual = f"abs({seconds}) < {parsing.MAX_SECONDS}"
    return [seconds, f"CASE WHEN {is_usual} THEN NULL ELSE {text} END"]


def lacks_offset_sql(column: str, sql_type: str, spelling: str | None) -> str:
    """Select whether a time needs a zone. It is null for no time, so that empty rows stay empty."""
    return f"CASE WHEN {column} IS NOT NULL THEN {_lacks_offset(column, sql_type, spelling)} END"


def _lacks_offset(column: str, sql_type: str, spelling: str | None) -> str:
    """Return SQL for whether a time is written without an offset, and is no epoch number."""
    text = f"trim({column}::VARCHAR)"
    if spelling in parsing.EPOCH_UNITS:
        return "false"
    if spelling is not None:
        return "false" if re.search("%z|(Z|UTC|GMT)$", spelling) else "true"
    if sql_type.startswith(("TIMESTAMP", "DATE")):
        return "false" if sql_type.endswith("WITH TIME ZONE") else "true"
    return (
        f"CASE WHEN regexp_matches({text}, '^\\d{{4}}[-/]') "
        f"THEN regexp_full_match({text}, '[\\d/-]+([ T]+[\\d:.]+)?') "
        f"ELSE TRY_CAST({text} AS DOUBLE) IS NULL END"
    )


def times_in_zone(
    numbers: pa.Array, others: pa.Array, lacks_offset: pa.Array, spelling: str | None, zone: Zone
) -> ColumnValues:
    """Convert what `time_sql` and `lacks_offset_sql` select. SQL has read clock times as UTC."""
    times = parsed(numbers, others, partial(parsing.as_time, spelling=spelling, zone=zone.rules))
    is_clock_time = lacks_offset.fill_null(False).to_numpy(zero_copy_only=False)
    to_move = is_clock_time & _is_null(others) & ~times.missing
    seconds = times.values.copy()
    seconds[to_move] = zone.to_epoch(seconds[to_move])
    return times._replace(values=seconds)


def parsed(numbers: pa.Array, others: pa.Array, parse: Callable[[str], float]) -> ColumnValues:
    """Convert what `number_sql` or `time_sql` selects. `parse` reads the texts that SQL left."""
    values = numbers.to_numpy(zero_copy_only=False)
    if others.null_count == len(others):
        return _none_bad(values, np.isnan(values))

    texts, indices = _distinct(others)
    parsed_texts = np.full(len(texts), np.nan)
    faults: dict[int, ValueError] = {}
    for index, text in enumerate(texts):
        try:
            parsed_texts[index] = parse(text)
        except ValueError as error:
            faults[index] = error.with_traceback(None)
    values = np.where(_is_null(others), values, parsed_texts.take(indices))
    bad = np.isin(indices, list(faults))
    return ColumnValues(values, np.isnan(values) & ~bad, bad, lambda row: faults[indices[row]])


# Lists of numbers


def list_sql(column: str, sql_type: str) -> list[str]:
    """Select a list of numbers, and a marker that is null where the row has no value at all."""
    numbers = column if sql_type == "FLOAT[]" else f"TRY_CAST({column} AS DOUBLE[])"
    return [numbers, f"nullif({column} IS NOT NULL, false)"]


def list_items(lists: pa.Array, present: pa.Array, length: int) -> list[ColumnValues]:
    """Convert what `list_sql` selects, to a column for each position in the lists."""
    fits = _has_length(lists, length)
    if fits.all():
        columns = _as_matrix(lists, length).T.copy()
    else:
        matrix = _as_matrix(lists.filter(fits), length)
        columns = np.full((length, len(lists)), np.nan, matrix.dtype)
        columns[:, fits] = matrix.T
    bad = ~fits & ~_is_null(present)
    return _item_columns(columns, bad, f"it is no list of {length} numbers, as the first row's is")


def labelled_items(scores: pa.Array, names: pa.Array, wanted: list[str]) -> list[ColumnValues]:
    """Convert lists of scores and of their classes' names, to a column for each `wanted` name.

    Each row must list all the wanted names, in any order.
    """
    count = len(wanted)
    fits = _has_length(scores, count) & _has_length(names, count)

    # For each item of each list, find the column that it belongs in, or -1.
    texts, indices = _distinct(names.filter(fits).flatten())
    column_of = {name: position for position, name in enumerate(wanted)}
    targets = np.array([column_of.get(text, -1) for text in texts]).take(indices)
    targets = targets.reshape(-1, count)

    matrix = _as_matrix(scores.filter(fits), count)
    columns = np.full((count, len(scores)), np.nan)
    # Sorting each row's scores by their targets puts them in the order of `wanted`.
    columns[:, fits] = np.take_along_axis(matrix, targets.argsort(axis=1), axis=1).T

    has_each_name = np.zeros(len(scores), bool)
    has_each_name[fits] = (np.sort(targets, axis=1) == np.arange(count)).all(axis=1)
    bad = ~has_each_name & ~_is_null(scores)
    fault = (
        f"it does not have one score for each of {wanted!r:.200}, as the first row does; save the "
        "scores of all classes, and not only the highest"
    )
    return _item_columns(columns, bad, fault)


def _has_length(lists: pa.Array, length: int) -> Bools:
    """Return which rows have a list of this length."""
    fits: Bools = np.asarray(lists.value_lengths().fill_null(0)) == length
    return fits


def _as_matrix(lists: pa.Array, length: int) -> Array:
    """Return lists of one length as the rows of a matrix."""
    matrix: Array = lists.flatten().to_numpy(zero_copy_only=False).reshape(-1, length)
    return matrix


def _item_columns(columns: Array, bad: Bools, fault: str) -> list[ColumnValues]:
    """Wrap the columns that came from lists. All of them are bad in the same rows."""
    error = ValueError(fault)
    return [
        ColumnValues(values, np.isnan(values) & ~bad, bad, lambda row: error) for values in columns
    ]
