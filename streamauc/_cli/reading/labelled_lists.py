"""Finds in a file the lists of scores that come with their classes' labels."""

from __future__ import annotations

import json
import re
from typing import Any, NamedTuple

from streamauc._cli import column_names
from streamauc._cli.column_names import ChosenColumns
from streamauc._cli.flags import ReportOptions
from streamauc._cli.reading import labelled_scores
from streamauc._cli.reading.database import literal
from streamauc._cli.reading.sources import Source
from streamauc._cli.wording import natural

#: A place in a list, and perhaps a key after it: out[1].score, or scores[1].
_PLACE = re.compile(r"(?P<whole>.+)(?P<place>\[\d+\])(?P<key>\.[^.\[]+)?")
_FIRST_ROWS = 100


class LabelledList(NamedTuple):
    labels: list[str]
    #: What to call the score of each label.
    names: list[str]
    #: The SQL for each row's list of scores, and for its list of labels.
    parts: list[str]


def find(source: Source, chosen: ChosenColumns, options: ReportOptions) -> LabelledList | None:
    """Lists of objects with a label and a score, or a list of scores beside one of "labels"."""
    name = chosen.scores[0]
    if len(chosen.scores) > 1 or not source.list_length(name):
        return None
    entries = _first_value(source, name)
    keys = labelled_scores.keys_of(entries[0]) if isinstance(entries, list) and entries else None
    if keys is not None:
        labels = [entry.get(keys.label) for entry in entries if isinstance(entry, dict)]
        parts = [_each(source, name, keys.score, "DOUBLE"), _each(source, name, keys.label)]
        start, end = f"{name}[{keys.label}=", f"].{keys.score}"
    else:
        beside = _labels_beside(source, name)
        if beside is None or beside in chosen.labels or options.as_is:
            return None
        labels = _first_value(source, beside)
        parts = [f"TRY_CAST({source.sql(name)} AS DOUBLE[])", _each(source, beside, None)]
        start, end = f"{name} of ", ""
    texts = {label if isinstance(label, str) else json.dumps(label) for label in labels}
    if len(texts) < 2:
        raise ValueError(
            f"{source.name}: {name!r} has the score of one class only. Save those of all, or name "
            f"that score with --score, and its class with --predicted, as in '{name}[0].label'"
        )
    ordered = sorted(texts, key=natural)
    if options.classes is not None:
        ordered = [label.strip() for label in options.classes.split(",")]
        if sorted(ordered) != sorted(texts):
            raise ValueError(
                f"{source.name}: the scores in {name!r} are for {sorted(texts)!r:.200}, so "
                "--classes must list just those, or be left out"
            )
    return LabelledList(ordered, [start + label + end for label in ordered], parts)


def by_label(source: Source, name: str) -> str:
    """Refuse a place in labelled lists, unless the first rows all have one class there.

    Then give a name that finds that class's score even if later rows have it elsewhere.
    """
    found = _PLACE.fullmatch(name)
    if found is None or name in source.columns:
        return name
    whole, place = found["whole"], found["place"]
    key = None
    if found["key"]:
        keys = labelled_scores.keys_of(_first_value(source, whole + place))
        if keys is None:
            return name
        key = keys.label
        met = source.sample(f"{whole}{place}.{key}")
    else:
        beside = _labels_beside(source, whole)
        if beside is None:
            return name
        met = source.sample(beside + place)
    if len(met) > 1:
        raise ValueError(f"{source.name}: {labelled_scores.moving_place(name, key, *met[:2])}")
    return labelled_scores.at_label(name, key, met[0]) if key and met else name


def _labels_beside(source: Source, name: str) -> str | None:
    """The list called "labels" next to a list of scores, if it has as many distinct values."""
    if name in source.columns:
        beside = next(iter(column_names.named("labels", source.columns)), None)
    else:
        parent = name.rpartition(".")[0]
        fields = _first_value(source, parent) if parent and not name.endswith("]") else None
        beside = f"{parent}.labels" if isinstance(fields, dict) and "labels" in fields else None
    labels = _first_value(source, beside) if beside else None
    # The true labels of a multilabel task are such a list too, but of numbers or bools.
    if not isinstance(labels, list) or not all(isinstance(label, str) for label in labels):
        return None
    return beside if len(set(labels)) == source.list_length(name) else None


def _first_value(source: Source, name: str) -> Any:
    """The first cell that is JSON, or of lists and structs, as a value of Python's."""
    (texts,) = source.first([f"TRY_CAST({source.sql(name)} AS JSON)::VARCHAR"], _FIRST_ROWS)
    return next(filter(None, map(json.loads, texts.drop_null().to_pylist())), None)


def _each(source: Source, name: str, key: str | None, kind: str = "VARCHAR") -> str:
    """SQL for the list of what each entry has under `key`, or of the entries themselves."""
    path = "$[*]" if key is None else f"$[*].{json.dumps(key, ensure_ascii=False)}"
    entries = f"TRY_CAST({source.sql(name)} AS JSON)"
    return f"TRY_CAST(json_extract_string({entries}, {literal(path)}) AS {kind}[])"
