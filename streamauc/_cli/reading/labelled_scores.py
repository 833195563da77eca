"""Lists such as [{"label": "cat", "score": 0.9}, ...], which classifiers sort by their scores.

A place in such a list belongs to no one class, so the scores are always found by their labels.
"""

import re
from typing import Any, NamedTuple

from streamauc._cli import column_names, parsing
from streamauc._cli.flags import ReportOptions

_LABEL_KEYS = ("label", "class", "classname", "category", "name")
_SIDES = {"neg": 0, "negative": 0, "pos": 1, "positive": 1}


class Keys(NamedTuple):
    """Where an entry of such a list has its class, and its score."""

    label: str
    score: str


def keys_of(entry: Any) -> Keys | None:
    """None if this is no object with a label and a score."""
    if not isinstance(entry, dict):
        return None
    labels = [key for name in _LABEL_KEYS for key in column_names.named(name, entry)]
    scores = column_names.like_scores(entry)
    return Keys(labels[0], scores[0]) if labels and scores else None


def at_label(name: str, key: str, label: Any) -> str:
    """Turn out[1].score into out[label=cat].score."""
    return re.sub(r"\[\d+\](?=\.[^.\[]+$)", lambda _: f"[{key}={label}]", name)


def moving_place(name: str, key: str | None, one: Any, other: Any) -> str:
    """The error for a place that has the scores of several classes. `key` is that of the labels."""
    whole = name[: name.rindex("[")]
    single = f"; for one class, --score '{at_label(name, key, one)}'" if key else ""
    return (
        f"{name!r} is the score of {one!r:.80} in some rows and of {other!r:.80} in others, as in "
        f"lists that are sorted by score. For all classes, pass --score '{whole}'{single}; or to "
        "take that place as it stands, --as-is"
    )


def classes_for(labels: list[str], sample: list[str], options: ReportOptions) -> list[Any]:
    """The true class that each of a list's `labels` stands for. `sample` has some true ones."""
    names = list(map(parsing.as_label, labels))
    met = {parsing.label_or_none(text, names) for text in sample} - {None, options.ignore_label}
    readings: list[list[Any]] = [names]
    if options.classes is not None:
        readings.append(list(range(len(labels))))
    else:
        readings.append(list(map(parsing.as_label, column_names.stems(labels))))
        sides = [_SIDES.get(label.casefold()) for label in labels]
        if len(sides) == 2 and set(sides) == {0, 1}:
            readings += [sides, [side or -1 for side in sides]]
    for classes in readings:
        if met <= set(classes):
            return classes
    raise ValueError(
        f"the scores are for {labels!r:.200}, but the true labels have "
        f"{sorted(met - set(names), key=str)[0]!r:.80}. Write the classes alike in both, or if the "
        "true ones are numbered from 0, list the others in that order with --classes"
    )


def in_order(scores: list[Any], labels: Any, classes: list[str]) -> list[Any]:
    """One event's scores in the order of the `classes`. `labels` is what lies beside the list."""
    keys = keys_of(scores[0]) if scores else None
    if keys is not None and all(isinstance(entry, dict) for entry in scores):
        labels = [entry.get(keys.label) for entry in scores]
        scores = [entry.get(keys.score) for entry in scores]
    elif not isinstance(labels, list) or len(labels) != len(scores):
        return scores
    found = dict(zip((parsing.as_label(str(label)) for label in labels), scores, strict=True))
    wanted = list(map(parsing.as_label, classes))
    if len(scores) != len(wanted) or set(found) != set(wanted):
        raise ValueError(f"its scores are for {labels!r:.200}, and not one for each of --classes")
    return [found[name] for name in wanted]
