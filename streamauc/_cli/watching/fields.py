"""Parses a line of JSON into the label, score, id and other parts of an event.

The flags name the fields to read, and a field without a flag is found by its usual names. The
functions at the top read those flags, for the rest of `watch` as well. A *labelled list* is a list
of scores that names their classes, as `labelled_scores` explains.
"""

import json
import unicodedata
from functools import lru_cache
from typing import Any, NamedTuple

from streamauc._cli import column_names, parsing
from streamauc._cli.flags import WatchOptions
from streamauc._cli.reading import labelled_scores
from streamauc._cli.watching.sources.lines import MAX_LINE

#: The paths are remembered for this many different sets of fields.
_MOST_LAYOUTS = 256

#: The keys, list indexes and `[label=cat]` steps that lead from an event to a value within it. The
#: path is empty if the event lacks that value.
_FieldPath = list[Any]


class MisreadingError(ValueError):
    """The flags misread the whole stream, so it is no use to go on to the next line."""


class IdNames(NamedTuple):
    """What `--id` calls the ids. With `--id A=B`, they are A in events and B in files of labels."""

    in_events: str | None
    in_label_files: str | None


def id_names(options: WatchOptions) -> IdNames:
    """Read `--id`."""
    if options.id and options.label_file and "=" in options.id:
        in_events, _, in_label_files = options.id.partition("=")
        return IdNames(in_events, in_label_files)
    return IdNames(options.id, options.id)


def split_at_commas(values: tuple[str, ...]) -> list[str]:
    """List the names in a flag that may be repeated, and may have several names each time."""
    names = [name.strip() for value in values for name in value.split(",")]
    if "" in names:
        raise ValueError(f"{','.join(values)!r} has an empty name; put commas only between names")
    return names


def score_names(options: WatchOptions) -> list[str]:
    """List the fields that `--score` names."""
    return split_at_commas(options.score)


def named_labels(options: WatchOptions) -> set[Any]:
    """Return the labels that flags name. Those count even if spelled like a missing value."""
    return {options.pos_label, options.ignore_label, *class_labels(options)}


def class_labels(options: WatchOptions) -> list[Any]:
    """List the labels that `--classes` names."""
    if not options.classes:
        return []
    return [parsing.as_label(text) for text in options.classes.split(",")]


class JsonEvent(NamedTuple):
    """The parts of one event. A part that the event lacks is None."""

    label: Any
    #: One number, or a list with a number for each model or class.
    score: Any
    id: Any
    #: The time as the event spells it.
    time: Any
    weight: Any
    #: The `group` and the `cluster`, if any, as keyword arguments for a monitor.
    group_and_cluster: dict[str, Any]
    #: The names of all the event's fields.
    field_names: list[str]


class _EventPaths(NamedTuple):
    """Where each part lies, in events that have a certain set of fields."""

    label: _FieldPath
    id: _FieldPath
    time: _FieldPath
    weight: _FieldPath
    cluster: _FieldPath
    groups: list[_FieldPath]
    scores: list[_FieldPath]


class JsonEventParser:
    """Parses the lines of one stream."""

    def __init__(self, options: WatchOptions) -> None:
        self._options = options
        self._named_labels = named_labels(options)
        self._group_names = split_at_commas(options.by)
        self._score_names = score_names(options)
        self._cached_paths = lru_cache(_MOST_LAYOUTS)(self._find_paths)
        #: For each `--score` that is a place in a labelled list, the first label that was there.
        self._first_labels: dict[str, Any] = {}
        #: The fields that the latest label and the latest scores were in, for the display.
        self.label_fields: list[Any] = []
        self.score_fields: list[Any] = self._score_names

    def parse(self, line: bytes) -> JsonEvent:
        """Find the parts of the event on a line, or raise ValueError if the line is malformed."""
        event = _json_object(line)
        paths = self._cached_paths(tuple(event))
        label = _value_at(event, paths.label)
        event_id = _value_at(event, paths.id)
        time = _value_at(event, paths.time)
        weight = _value_at(event, paths.weight)
        cluster = _value_at(event, paths.cluster)
        groups = [_group_at(event, path) for path in paths.groups]
        if label is not None:
            is_nested = len(paths.label) > 1
            self.label_fields = [self._options.label] if is_nested else paths.label
        scores = self._scores_in(event, paths.scores)
        _check_single_values([label, event_id, time, weight, cluster, *groups, *scores])

        if isinstance(label, str):
            label = parsing.label_or_none(label, self._named_labels)
        if all(score is None for score in scores):
            return JsonEvent(label, None, event_id, time, None, {}, list(event))

        self._check_complete(scores, groups, weight, cluster)
        weight = _parsed_if_text(weight)
        scores = [_parsed_if_text(score) for score in scores]
        score = scores if len(scores) > 1 or self._options.classes else scores[0]
        group_and_cluster = _as_keywords(groups, cluster)
        return JsonEvent(label, score, event_id, time, weight, group_and_cluster, list(event))

    def _scores_in(self, event: dict[str, Any], paths: list[_FieldPath]) -> list[Any]:
        """List an event's scores: one for each `--score`, or with a list, one for each class."""
        options = self._options
        scores = [_value_at(event, path) for path in paths]
        if not self._score_names and scores[0] is not None:
            self.score_fields = paths[0]
        if options.classes and len(scores) == 1 and isinstance(scores[0], list):
            labels_beside = _value_at(event, [*paths[0][:-1], "labels"])
            return labelled_scores.in_order(scores[0], labels_beside, options.classes.split(","))
        if self._score_names and not options.as_is:
            for name, path in zip(self._score_names, paths, strict=True):
                self._check_same_class(event, name, path)
        return scores

    def _check_same_class(self, event: dict[str, Any], name: str, path: _FieldPath) -> None:
        """Refuse a `--score` that is a place in a labelled list, if the label there changes."""
        found = _label_at(event, path)
        if found is None:
            return
        key, label = found
        first_label = self._first_labels.setdefault(name, label)
        if label != first_label:
            raise MisreadingError(
                labelled_scores.moving_position_message(name, key, first_label, label)
            )

    def _check_complete(
        self, scores: list[Any], groups: list[Any], weight: Any, cluster: Any
    ) -> None:
        """Refuse a prediction that lacks a field which the flags name."""
        # There are more scores than names if one field has a list, or if no `--score` is given.
        named_values: list[tuple[str | None, Any]] = [
            *zip(self._score_names, scores, strict=False),
            *zip(self._group_names, groups, strict=True),
            (self._options.weight, weight),
            (self._options.cluster, cluster),
        ]
        for name, value in named_values:
            if name and value is None:
                raise ValueError(f"it has no {name!r}")

    def _find_paths(self, fields: tuple[str, ...]) -> _EventPaths:
        """Find the path to each part of an event that has these fields."""
        options = self._options
        return _EventPaths(
            label=_find_path("label", options.label, fields),
            id=_find_path("id", id_names(options).in_events, fields),
            time=_find_path("time", options.time, fields),
            weight=_find_path("weight", options.weight, fields),
            cluster=_find_path("cluster", options.cluster, fields),
            groups=[_find_path("by", name, fields) for name in self._group_names],
            scores=[_find_path("score", name, fields) for name in self._score_names or [""]],
        )


def _json_object(line: bytes) -> dict[str, Any]:
    """Decode a line, which must be one JSON object."""
    if len(line) > MAX_LINE:
        raise ValueError(f"it is longer than {MAX_LINE:,} bytes")
    try:
        event = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not JSON ({error})") from None
    if not isinstance(event, dict):
        raise ValueError("it is not a JSON object")
    return event


def _find_path(flag: str, name: str | None, fields: tuple[str, ...]) -> _FieldPath:
    """Find the value that a flag names. Without a name, find a field that has a usual one."""
    if name:
        matches = column_names.named(name, fields)
    elif flag in ("weight", "cluster"):
        matches = []
    else:
        matches = column_names.obvious(flag, fields)
    if len(matches) > 1:
        raise ValueError(f"{matches} could each be the {flag}; name one with --{flag}")
    if matches or not name:
        return matches

    nested = column_names.nested(name, fields)
    if nested is None:
        return []
    field, steps = nested
    return [field, *steps]


def _value_at(event: dict[str, Any], path: _FieldPath) -> Any:
    """Follow a path into an event. Return None if the path is empty, or leads nowhere."""
    if not path:
        return None
    value: Any = event
    for step in path:
        if isinstance(step, column_names.LabelStep):
            value = _entry_with_label(value, step)
        elif isinstance(value, dict):
            value = value.get(str(step))
        elif isinstance(value, list) and str(step).isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            return None
    return value


def _group_at(event: dict[str, Any], path: _FieldPath) -> Any:
    """Do as `_value_at` does, but give a field that is there and null as an empty text."""
    value = _value_at(event, path)
    if value is not None or not path:
        return value
    holder = _value_at(event, path[:-1]) if len(path) > 1 else event
    return "" if isinstance(holder, dict) and str(path[-1]) in holder else None


def _entry_with_label(entries: Any, step: column_names.LabelStep) -> Any:
    """Take a step such as `[label=cat]`, to the first object in a list that has that label."""
    if not isinstance(entries, list):
        return None
    for entry in entries:
        if isinstance(entry, dict) and str(entry.get(step.key)) == step.label:
            return entry
    return None


def _label_at(event: dict[str, Any], path: _FieldPath) -> tuple[str | None, Any] | None:
    """If a path leads to a place in a labelled list, return the label's key and the label there."""
    # The path is like out[0].score, and the entry has its label under some key.
    if len(path) > 2 and isinstance(path[-2], int):
        entry = _value_at(event, path[:-1])
        keys = labelled_scores.keys_of(entry)
        if keys is not None:
            return keys.label, entry[keys.label]
    # The path is like scores[0], and a list called "labels" lies beside it. The key is then None.
    if len(path) > 1 and isinstance(path[-1], int):
        label = _value_at(event, [*path[:-2], "labels", path[-1]])
        if isinstance(label, str):
            return None, label
    return None


def _check_single_values(values: list[Any]) -> None:
    """Refuse a list or an object among an event's parts."""
    for value in values:
        if isinstance(value, (list, dict)):
            raise ValueError(
                "it has a list or an object where one value must be; name a value within it, as in "
                "--score 'out[0].score', or for a score of each class, pass --classes"
            )


def _parsed_if_text(value: Any) -> Any:
    """Read a number that is written as text. Any other value is left for the monitor to check."""
    return parsing.as_number(value) if isinstance(value, str) else value


def _as_keywords(groups: list[Any], cluster: Any) -> dict[str, Any]:
    """Turn the values of `--by` and `--cluster` into a monitor's `group` and `cluster`."""
    keywords: dict[str, Any] = {}
    if cluster is not None:
        keywords["cluster"] = parsing.as_id(cluster)
    if len(groups) == 1:
        keywords["group"] = _group_text(groups[0])
    elif groups:
        keywords["group"] = tuple(_group_text(value) for value in groups)
    return keywords


def _group_text(value: Any) -> str | None:
    """Spell a group as `report --by` does, so that it matches a saved `--reference`'s groups."""
    text = value if isinstance(value, str) else json.dumps(value)
    return unicodedata.normalize("NFC", text.strip()) or None
