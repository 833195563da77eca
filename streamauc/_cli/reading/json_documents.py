"""Copies the rows of a JSON *document* to JSON Lines, which are then read as any others.

A document is one object that holds a whole table. It has a list or an object for each column, as
pandas writes by default, or it has a list of all the rows.
"""

from __future__ import annotations

import io
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa

from streamauc._cli import column_names
from streamauc._cli.reading.paths import temporary_path
from streamauc._cli.reading.plain_text import FENCE, STARTS_WITH_FENCE

#: A document is read whole, and takes about ten times its size in memory.
_MAX_CHARACTERS = 100_000_000
#: This much of a file's start shows whether it is an array.
_START_CHARACTERS = 1000
#: A document does not have this, as it indents the objects within it.
_NEXT_ROW = re.compile(r"}\s*\n{")
#: The name of the column that holds pandas' index.
_INDEX = "index"

_Object = dict[str, Any]


def copy_to_lines(name: str, path: Path, scratch: Path) -> Path:
    """Return a file that has an object for each row. That is `path`, unless it is a document."""
    try:
        document = _lone_object(path)
        rows = _rows_of(document, _is_named_as_lines(path)) if document else None
        if rows is None:
            return path
        copy = temporary_path(scratch, ".jsonl")
        with copy.open("w", encoding="utf-8") as file:
            for row in rows:
                file.write(json.dumps(row) + "\n")
    except UnicodeError:
        raise ValueError(f"{name} is not UTF-8 text, as JSON must be; save it as that") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{name} cannot be read: {error}") from None
    return copy


def _lone_object(path: Path) -> _Object | None:
    """Parse a file that is a single object. Return None for any other, without reading it all."""
    with io.TextIOWrapper(pa.input_stream(path), "utf-8-sig") as file:
        text = file.read(_START_CHARACTERS).lstrip()
        if text.startswith(FENCE):
            raise ValueError(STARTS_WITH_FENCE)
        if not text.startswith("{"):
            return None
        # In JSON Lines, the start of the second row comes right after the first line.
        text += file.readline(_MAX_CHARACTERS)
        text += file.read(_START_CHARACTERS)
        if _NEXT_ROW.search(text):
            return None
        text += file.read(max(_MAX_CHARACTERS + 1 - len(text), 0))
    try:
        first, end = json.JSONDecoder().raw_decode(text)
    except json.JSONDecodeError:
        if len(text) <= _MAX_CHARACTERS:
            raise
        raise ValueError(
            f"it is one JSON object of over {_MAX_CHARACTERS // 10**6} MB. Save a line for each "
            "row, as with to_json(orient='records', lines=True)"
        ) from None
    return None if text[end:].strip() else dict(first)


def _is_named_as_lines(path: Path) -> bool:
    """Return whether a file's name says that each line is a row."""
    return any(suffix.lower() in (".jsonl", ".ndjson") for suffix in path.suffixes)


def _rows_of(document: _Object, is_named_as_lines: bool) -> Iterable[Any] | None:
    """Return a document's rows, or None if the object is itself a row."""
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return _rows_of_split(document)
    objects = [value for value in document.values() if isinstance(value, dict)]
    if len(objects) == len(document):
        return _rows_of_objects(document)

    lists = {key: value for key, value in document.items() if isinstance(value, list)}
    # Other values are notes, such as the model's name, unless they show that it is a row.
    notes = document.keys() - lists.keys()
    if not lists or (notes and is_named_as_lines) or _has_names(notes):
        return None
    if len(lists) > 1:
        return _rows_of_lists(lists)

    (items,) = lists.values()
    if items and isinstance(items[0], dict):
        return items if not notes or _has_names(items[0]) else None
    return None if notes else _rows_of_lists(lists)


def _rows_of_split(document: _Object) -> Iterable[_Object]:
    """Yield the rows of what pandas writes with orient="split"."""
    names = [str(name) for name in document["columns"]]
    if len(set(names)) < len(names):
        raise ValueError(f"some of its columns have the same name: {names!r:.200}")
    index = document.get(_INDEX)
    has_index = isinstance(index, list) and len(index) == len(document["data"])
    for position, values in enumerate(document["data"]):
        if not isinstance(values, list) or len(values) != len(names):
            raise ValueError(f"row {position + 1:,} is no list of {len(names)} values")
        row = {_INDEX: document[_INDEX][position]} if has_index else {}
        yield row | dict(zip(names, values, strict=True))


def _rows_of_objects(document: dict[str, _Object]) -> Iterable[_Object] | None:
    """Return the rows of an object for each column or for each row.

    Return None unless the objects have most of their keys in common, as those of a table do.
    """
    keys = dict.fromkeys(key for values in document.values() for key in values)
    entries = sum(map(len, document.values()))
    if keys and 2 * entries <= len(keys) * len(document):
        return None
    if _are_digits(keys):
        return _rows_of_columns(document, keys)
    # An id may be a word such as "class", so the outer names count first.
    has_inner_names = not _has_names(document) and _has_names(keys)
    if _are_digits(document) or has_inner_names:
        return ({_INDEX: key} | row for key, row in document.items())
    return _rows_of_columns(document, keys)


def _rows_of_columns(columns: dict[str, _Object], index: Iterable[str]) -> Iterable[_Object]:
    """Yield a row for each key of the index. A column that lacks the key has a missing value."""
    for key in index:
        yield {_INDEX: key} | {name: values.get(key) for name, values in columns.items()}


def _has_names(keys: Iterable[str]) -> bool:
    """Return whether any of these keys is a usual name for the labels, the scores or the ids."""
    return any(map(column_names.has_role, keys))


def _are_digits(keys: Iterable[str]) -> bool:
    """Return whether all these keys are whole numbers, as those of pandas' usual index are."""
    return all(key.isdigit() for key in keys)


def _rows_of_lists(lists: dict[str, list[Any]]) -> Iterable[_Object]:
    """Yield the rows of a list for each column. Lists of other lengths are taken for notes."""
    longest = max(
        list(filter(column_names.has_role, lists)) or lists, key=lambda key: len(lists[key])
    )
    length = len(lists[longest])
    columns = {}
    for key, values in lists.items():
        if len(values) == length:
            columns[key] = values
        elif column_names.has_role(key):
            raise ValueError(
                f"{longest!r:.80} has {length:,} values, but {key!r} has {len(values):,}; each "
                "column must have one for each row"
            )
    for position in range(length):
        yield {key: values[position] for key, values in columns.items()}
