"""The rules for lists such as [{"label": "cat", "score": 0.9}, ...], for `report` and `watch`.

Classifiers sort such a list by its scores, so a position in it belongs to no one class. The scores
are therefore always found by their labels. `labelled_lists` finds these lists in a file.
"""

import re
from typing import Any, NamedTuple

from streamauc._cli import column_names, parsing
from streamauc._cli.flags import ReportOptions

_LABEL_KEYS = ("label", "class", "classname", "category", "name")
_BINARY_CLASSES = {"neg": 0, "negative": 0, "pos": 1, "positive": 1}
#: The [1] of out[1].score.
_POSITION_BEFORE_KEY = re.compile(r"\[\d+\](?=\.[^.\[]+$)")


class EntryKeys(NamedTuple):
    """The keys under which an entry of such a list has its class and its score."""

    label: str
    score: str


def keys_of(entry: Any) -> EntryKeys | None:
    """Return an entry's keys, or None if it is no object with a label and a score."""
    if not isinstance(entry, dict):
        return None
    for name in _LABEL_KEYS:
        labels = column_names.named(name, entry)
        if labels:
            scores = column_names.like_scores(entry)
            return EntryKeys(labels[0], scores[0]) if scores else None
    return None


def at_label(name: str, key: str, label: Any) -> str:
    """Turn out[1].score into out[label=cat].score."""
    # A function is used so that a backslash in the label is not taken for an escape.
    return _POSITION_BEFORE_KEY.sub(lambda _: f"[{key}={label}]", name)


def moving_position_message(name: str, key: str | None, one: Any, other: Any) -> str:
    """Return the message for a position that has the score of `one` class and of an `other`.

    `key` is where the entries have their labels, or None if the labels are in a list beside them.
    """
    whole_list = name[: name.rindex("[")]
    one_class = f"; for one class, --score '{at_label(name, key, one)}'" if key else ""
    return (
        f"{name!r} is the score of {one!r:.80} in some rows and of {other!r:.80} in others, as in "
        f"lists that are sorted by score. For all classes, pass --score '{whole_list}'{one_class}; "
        "or to take that place as it stands, --as-is"
    )


def classes_for(labels: list[str], sample: list[str], options: ReportOptions) -> list[Any]:
    """Return the true class for each of a list's `labels`. `sample` has some true labels."""
    names = [parsing.as_label(label) for label in labels]
    true = {parsing.label_or_none(text, names) for text in sample} - {None, options.ignore_label}
    for classes in (names, *_numberings(labels, options)):
        if true <= set(classes):
            return classes
    stray = min(true - set(names), key=str)
    raise ValueError(
        f"the scores are for {labels!r:.200}, but the true labels have {stray!r:.80}. Write the "
        "classes alike in both, or if the true ones are numbered from 0, list the others in that "
        "order with --classes"
    )


def _numberings(labels: list[str], options: ReportOptions) -> list[list[Any]]:
    """Return the other ways in which the true classes may be written, each in `labels`' order."""
    if options.classes is not None:
        return [list(range(len(labels)))]
    # LABEL_1 stands for 1.
    by_stem = [parsing.as_label(stem) for stem in column_names.stems(labels)]
    zero_and_one = [_BINARY_CLASSES.get(label.casefold()) for label in labels]
    if zero_and_one == [0, 1]:
        return [by_stem, [0, 1], [-1, 1]]
    if zero_and_one == [1, 0]:
        return [by_stem, [1, 0], [1, -1]]
    return [by_stem]


def in_order(scores: list[Any], labels: Any, classes: list[str]) -> list[Any]:
    """Put one event's scores in the order of the `classes`.

    `labels` is the value called "labels" beside the list, if any. A list of plain numbers that
    has no labels is returned as it is.
    """
    keys = keys_of(scores[0]) if scores else None
    if keys is not None and all(isinstance(entry, dict) for entry in scores):
        labels = [entry.get(keys.label) for entry in scores]
        scores = [entry.get(keys.score) for entry in scores]
    elif not isinstance(labels, list) or len(labels) != len(scores):
        return scores
    names = [parsing.as_label(str(label)) for label in labels]
    score_of = dict(zip(names, scores, strict=True))
    wanted = [parsing.as_label(name) for name in classes]
    if len(scores) != len(wanted) or set(score_of) != set(wanted):
        raise ValueError(f"its scores are for {labels!r:.200}, and not one for each of --classes")
    return [score_of[name] for name in wanted]
