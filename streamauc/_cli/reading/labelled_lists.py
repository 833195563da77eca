"""Finds in a file the lists of scores that name their classes, and gives the SQL to read them.

There are two forms: [{"label": "cat", "score": 0.9}, ...], and a list of scores beside a list
called "labels". The rules that `watch` shares, which need no DuckDB, are in `labelled_scores`.
"""

from __future__ import annotations

import json
import re
from typing import Any, NamedTuple

from streamauc._cli import column_names
from streamauc._cli.column_names import ReportColumns
from streamauc._cli.flags import ReportOptions
from streamauc._cli.reading import labelled_scores
from streamauc._cli.reading.database import literal
from streamauc._cli.reading.sources import EXAMPLE_ROWS, Source
from streamauc._cli.wording import natural_sort_key

#: A position in a list, and perhaps a key after it: out[1].score, or scores[1].
_ITEM = re.compile(r"(?P<list>.+)(?P<position>\[\d+\])(?P<key>\.[^.\[]+)?")


class LabelledList(NamedTuple):
    """How to read a column of lists that name their classes."""

    #: The classes' names in the lists, in the order in which their scores are wanted.
    labels: list[str]
    #: What to call the score of each of them.
    names: list[str]
    #: The SQL for each row's list of scores, and for its list of labels.
    expressions: list[str]


def find(source: Source, chosen: ReportColumns, options: ReportOptions) -> LabelledList | None:
    """Return how to read the chosen scores, or None if they are not lists that name classes."""
    column = chosen.scores[0]
    if len(chosen.scores) > 1 or not source.list_length(column):
        return None

    entries = _first_value(source, column)
    keys = labelled_scores.keys_of(entries[0]) if isinstance(entries, list) else None
    if keys is not None:
        found = [entry.get(keys.label) for entry in entries if isinstance(entry, dict)]
        labels = _ordered_labels(found, source, column, options)
        names = [f"{column}[{keys.label}={label}].{keys.score}" for label in labels]
        scores_sql = _items_sql(source, column, keys.score, "DOUBLE")
        labels_sql = _items_sql(source, column, keys.label, "VARCHAR")
        return LabelledList(labels, names, [scores_sql, labels_sql])

    beside = _labels_beside(source, column)
    if beside is None or beside in chosen.labels or options.as_is:
        return None
    labels = _ordered_labels(_first_value(source, beside), source, column, options)
    names = [f"{column} of {label}" for label in labels]
    scores_sql = f"TRY_CAST({source.sql(column)} AS DOUBLE[])"
    labels_sql = _items_sql(source, beside, None, "VARCHAR")
    return LabelledList(labels, names, [scores_sql, labels_sql])


def name_by_label(source: Source, name: str) -> str:
    """Turn a name such as out[1].score into out[label=cat].score. Other names stay as they are.

    The new name finds that class's score even where a later row has it at another position. If
    the first rows already have several classes at that position, it is an error.
    """
    item = _ITEM.fullmatch(name)
    if item is None or name in source.columns:
        return name
    if item["key"]:
        entry = item["list"] + item["position"]
        keys = labelled_scores.keys_of(_first_value(source, entry))
        if keys is None:
            return name
        label_key = keys.label
        labels = source.sample(f"{entry}.{label_key}")
    else:
        beside = _labels_beside(source, item["list"])
        if beside is None:
            return name
        label_key = None
        labels = source.sample(beside + item["position"])

    if len(labels) > 1:
        cause = labelled_scores.moving_position_message(name, label_key, labels[0], labels[1])
        raise ValueError(f"{source.name}: {cause}")
    if label_key and labels:
        return labelled_scores.at_label(name, label_key, labels[0])
    return name


def _ordered_labels(
    found: list[Any], source: Source, column: str, options: ReportOptions
) -> list[str]:
    """Return the first row's labels as text, in the order of --classes or else sorted."""
    labels = {label if isinstance(label, str) else json.dumps(label) for label in found}
    if len(labels) < 2:
        raise ValueError(
            f"{source.name}: {column!r} has the score of one class only. Save those of all, or "
            f"name that score with --score, and its class with --predicted, as in "
            f"'{column}[0].label'"
        )
    if options.classes is None:
        return sorted(labels, key=natural_sort_key)
    listed = [label.strip() for label in options.classes.split(",")]
    if sorted(listed) != sorted(labels):
        raise ValueError(
            f"{source.name}: the scores in {column!r} are for {sorted(labels)!r:.200}, so "
            "--classes must list just those, or be left out"
        )
    return listed


def _labels_beside(source: Source, scores: str) -> str | None:
    """Return the name of a list called "labels" next to a list of scores, if it names each one."""
    beside = _sibling_called_labels(source, scores)
    if beside is None:
        return None
    labels = _first_value(source, beside)
    # The true labels of a multilabel task are such a list too, but of numbers or booleans.
    if not isinstance(labels, list) or not all(isinstance(label, str) for label in labels):
        return None
    return beside if len(set(labels)) == source.list_length(scores) else None


def _sibling_called_labels(source: Source, name: str) -> str | None:
    """Return the column called "labels", or for a nested value, that key of the same object."""
    if name in source.columns:
        return next(iter(column_names.named("labels", source.columns)), None)
    parent = name.rpartition(".")[0]
    if not parent or name.endswith("]"):
        return None
    fields = _first_value(source, parent)
    if isinstance(fields, dict) and "labels" in fields:
        return f"{parent}.labels"
    return None


def _first_value(source: Source, name: str) -> Any:
    """Return a column's first value that reads as JSON and is not empty, or else None."""
    (texts,) = source.first([f"TRY_CAST({source.sql(name)} AS JSON)::VARCHAR"], EXAMPLE_ROWS)
    for text in texts.drop_null().to_pylist():
        value = json.loads(text)
        if value:
            return value
    return None


def _items_sql(source: Source, name: str, key: str | None, sql_type: str) -> str:
    """Return the SQL for the list of what each entry has under `key`, or of the entries."""
    path = "$[*]" if key is None else f"$[*].{json.dumps(key, ensure_ascii=False)}"
    entries = f"TRY_CAST({source.sql(name)} AS JSON)"
    return f"TRY_CAST(json_extract_string({entries}, {literal(path)}) AS {sql_type}[])"
