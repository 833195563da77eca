"""Finds the parts of an event among the fields of a line of JSON."""

import json
import unicodedata
from functools import lru_cache
from typing import Any, NamedTuple

from streamauc._cli import column_names, parsing
from streamauc._cli.flags import WatchOptions
from streamauc._cli.reading import labelled_scores
from streamauc._cli.watching.lines import MAX_LINE


class Parts(NamedTuple):
    """None stands for what the event lacks."""

    label: Any
    score: Any
    id: Any
    time: Any
    weight: Any
    #: The `group` and the `cluster`, as a monitor takes them.
    keys: dict[str, Any]
    #: The event's fields.
    names: list[str]


class MisreadingError(ValueError):
    """The flags misread the whole stream, so it is no use to go on to the next line."""


def listed(names: tuple[str, ...]) -> list[str]:
    return [name.strip() for own in names for name in own.split(",")]


def scores_in(options: WatchOptions) -> list[str]:
    return listed(options.score)


def classes_in(options: WatchOptions) -> list[Any]:
    return list(map(parsing.as_label, options.classes.split(","))) if options.classes else []


def id_names(options: WatchOptions) -> tuple[str | None, str | None]:
    """What `--id` calls the ids in events, and in files of labels."""
    if options.id and options.label_file and "=" in options.id:
        in_events, _, in_files = options.id.partition("=")
        return in_events, in_files
    return options.id, options.id


class Fields:
    def __init__(self, options: WatchOptions) -> None:
        self._options, self._by, self._scores = options, listed(options.by), scores_in(options)
        self._find = lru_cache(256)(self._found)
        #: For each score that is a place in a labelled list, the label that was first there.
        self._first_labels: dict[str, Any] = {}
        #: The fields that the latest label and score were in.
        self.read: dict[str, Any] = {"label": [], "score": self._scores}

    def of(self, line: bytes) -> Parts:
        if len(line) > MAX_LINE:
            raise ValueError(f"it is longer than {MAX_LINE:,} bytes")
        try:
            event = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"it is not JSON ({error})") from None
        if not isinstance(event, dict):
            raise ValueError("it is not a JSON object")
        options = self._options
        paths = self._find(tuple(event))
        values = [_within(event, path) if path else None for path in paths]
        if values[0] is not None:
            self.read["label"] = [paths[0][0] if len(paths[0]) == 1 else options.label]
        if values[-1] is not None and not self._scores:
            self.read["score"] = paths[-1]
        label, key, stamp, weight, cluster, *rest = values
        groups, scores = rest[: len(self._by)], rest[len(self._by) :]
        if options.classes and len(scores) == 1 and isinstance(scores[0], list):
            beside = _within(event, [*paths[-1][:-1], "labels"])
            scores = labelled_scores.in_order(scores[0], beside, options.classes.split(","))
        elif not options.as_is:
            for flag, path in zip(self._scores, paths[5 + len(self._by) :], strict=False):
                self._check_place(event, flag, path)
        if any(isinstance(value, list | dict) for value in (*values[:5], *groups, *scores)):
            raise ValueError(
                "it has a list or an object where one value must be; name a value within it, as in "
                "--score 'out[0].score', or for a score of each class, pass --classes"
            )
        if isinstance(label, str):
            label = parsing.label_or_none(label, (options.pos_label, options.ignore_label))
        if all(score is None for score in scores):
            return Parts(label, None, key, stamp, None, {}, list(event))

        needed = [*zip(self._scores, scores, strict=False), *zip(self._by, groups, strict=True)]
        for name, value in [*needed, (options.weight, weight), (options.cluster, cluster)]:
            if name and value is None:
                raise ValueError(f"it has no {name!r}")
        weight, *scores = (
            parsing.as_number(x) if isinstance(x, str) else x for x in (weight, *scores)
        )
        keys: dict[str, Any] = {} if cluster is None else {"cluster": parsing.as_id(cluster)}
        if groups:
            texts = tuple(map(_as_group, groups))
            keys["group"] = texts if len(texts) > 1 else texts[0]
        score = scores if len(scores) > 1 or options.classes else scores[0]
        return Parts(label, score, key, stamp, weight, keys, list(event))

    def _check_place(self, event: dict[str, Any], name: str, path: list[Any]) -> None:
        """One place in a labelled list must always have the score of one class."""
        found = _label_at(event, path)
        if found is not None:
            key, label = found
            first = self._first_labels.setdefault(name, label)
            if label != first:
                raise MisreadingError(labelled_scores.moving_place(name, key, first, label))

    def _found(self, names: tuple[str, ...]) -> list[list[Any]]:
        """The steps from an event to each of its parts; none, if it lacks that."""
        options = self._options
        roles = [
            ("label", options.label),
            ("id", id_names(options)[0]),
            ("time", options.time),
            ("weight", options.weight),
            ("cluster", options.cluster),
            *(("by", name) for name in self._by),
            *(("score", name) for name in self._scores or [""]),
        ]
        fields = []
        for role, name in roles:
            if name:
                found = column_names.named(name, names)
            else:
                found = [] if role in ("weight", "cluster") else column_names.obvious(role, names)
            if len(found) > 1:
                raise ValueError(f"{found} could each be the {role}; name one with --{role}")
            inner = column_names.nested(name, names) if name and not found else None
            fields.append([inner[0], *inner[1]] if inner else found)
        return fields


def _within(value: Any, path: list[Any]) -> Any:
    for step in path:
        if isinstance(step, column_names.Entry):
            entries = value if isinstance(value, list) else []
            value = next((own for own in entries if _has_label(own, step)), None)
        elif isinstance(value, dict):
            value = value.get(str(step))
        elif isinstance(value, list) and str(step).isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            return None
    return value


def _label_at(event: dict[str, Any], path: list[Any]) -> tuple[str | None, Any] | None:
    """For a place in a labelled list: the key of its labels, if any, and the label there."""
    if len(path) > 2 and isinstance(path[-2], int):
        entry = _within(event, path[:-1])
        keys = labelled_scores.keys_of(entry)
        if keys is not None:
            return keys.label, entry[keys.label]
    if len(path) > 1 and isinstance(path[-1], int):
        label = _within(event, [*path[:-2], "labels", path[-1]])
        if isinstance(label, str):
            return None, label
    return None


def _has_label(entry: Any, step: column_names.Entry) -> bool:
    return isinstance(entry, dict) and str(entry.get(step.key)) == step.label


def _as_group(value: Any) -> str:
    """As `report --by` has it, so that its saved groups can be the reference."""
    text = value if isinstance(value, str) else json.dumps(value)
    return unicodedata.normalize("NFC", text.strip())
