"""Refuses a report whose columns have another likely reading, and names the flags for each.

The figures raise a suspicion. Only then are the first rows of the other columns looked at, so an
ordinary file costs nothing more.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from typing import Any

from streamauc import BinaryAccumulator
from streamauc._cli import column_names, parsing
from streamauc._cli.flags import ReportOptions
from streamauc._cli.reading.inputs import Inputs
from streamauc._cli.reading.layout import Layout
from streamauc._cli.reading.sources import Source
from streamauc._cli.results import doubts
from streamauc._cli.results.report import Report

#: How many rows and columns are searched for another reading.
_ROWS, _COLUMNS = 10_000, 200
#: With fewer rows than this, any column may have two values by chance.
_FEW_ROWS = 20
#: A column of any name is like a prediction if it matches this much of each class, on average.
_AGREEMENT = 0.7
_YES_AND_NO = {"yes": 1, "no": 0, "y": 1, "n": 0}


def check(report: Report, inputs: Inputs, options: ReportOptions) -> None:
    """Raise ValueError if the columns may mean something else than they were taken for."""
    layout = inputs.layout
    if inputs.confidence:
        inputs.confidence.check_spelling()
    if not options.label and len(layout.labels) == 1:
        perfect = doubts.fits_perfectly(report.models[0]) and not options.predicted
        _check_guessed_label(layout, perfect)
    if options.predicted or options.positives:
        return
    if not options.score:
        _check_guessed_score(layout, report.models[0].rows)
    for model in report.models:
        if isinstance(model.rows, BinaryAccumulator):
            _check_logit(layout.source, model.name)
            if doubts.confidence_scale(model.rows):
                _check_confidence(layout, model.name, report.pos_label, options)


def _check_guessed_label(layout: Layout, perfect: bool) -> None:
    """Another column could be the truth: by its name, or as the labels fit like predictions."""
    source, label = layout.label_source, layout.chosen.labels[0]
    unused = _unused(layout, source)
    rivals = column_names.rivals(label, unused)
    others = [name for name in unused if not column_names.like_predictions(name)]
    candidates = others if perfect else rivals
    if not candidates:
        return
    labels, *columns = _first_rows(source, [label, *candidates])
    for name, values in zip(candidates, columns, strict=True):
        if _could_be_labels(values, labels, surely_classes=name in rivals):
            reason = ", and the scores fit it perfectly, as they would a predicted class"
            raise ValueError(
                f"{source.name}: {label!r} is named like the true labels{reason if perfect else ''}"
                f", but {name!r} could be them too. Pass --label {shlex.quote(label)} or "
                f"--label {shlex.quote(name)}"
            )


def _could_be_labels(values: list[Any], labels: list[Any], surely_classes: bool) -> bool:
    """Whether a column has classes like those of the labels, and yet tells another story."""
    pairs = {pair for pair in zip(values, labels, strict=True) if None not in pair}
    theirs = {value for value, _ in pairs}
    ours = {label for _, label in pairs}
    if len(theirs) < 2:
        return False
    if theirs <= ours:
        return any(value != label for value, label in pairs)
    renamed = len(pairs) == len(theirs) == len(ours)
    enough = surely_classes or len(labels) >= _FEW_ROWS
    return enough and len(theirs) == len(ours) and not renamed


def _check_guessed_score(layout: Layout, rows: Any) -> None:
    name = layout.chosen.scores[0]
    if column_names.is_score_name(name) and doubts.are_hard(rows):
        raise ValueError(
            f"{layout.source.name}: {name!r} has just two whole numbers, like predicted classes, "
            "which give a lower AUC than a model's own scores. Name those with --score, or to take "
            f"this column all the same, pass --score {shlex.quote(name)} or --as-is"
        )


def _check_logit(source: Source, name: str) -> None:
    """Softmax goes by the differences between logits, so one alone ranks the rows otherwise."""
    whole = None
    in_a_list = re.fullmatch(r"(?i)(.*logits?)\[\d+\]", name)
    if in_a_list and name not in source.columns and (source.list_length(in_a_list[1]) or 0) > 1:
        whole = in_a_list[1]
    elif re.fullmatch(r"(?i).*logits?_?1", name) and f"{name[:-1]}0" in source.columns:
        whole = f"{name[:-1]}*"
    if whole:
        raise ValueError(
            f"{source.name}: {name!r} is one class's logit, which ranks the rows otherwise than "
            f"its probability does. Pass --score {shlex.quote(whole)} --softmax; or if each logit "
            "stands alone, as with a sigmoid, --as-is"
        )


def _check_confidence(layout: Layout, score: str, positive: Any, options: ReportOptions) -> None:
    """Scores of at least a half are a confidence, if a predicted class lies beside them."""
    name = next(_predicted_columns(layout, score, positive), None)
    if name is None:
        return
    other = shlex.quote(name)
    swapped = ""
    if not options.label and not column_names.like_predictions(name):
        label = shlex.quote(layout.chosen.labels[0])
        swapped = f"; if it is the true class, --label {other} --predicted {label}"
    raise ValueError(
        f"{layout.source.name}: {score!r} is never under a half, like a confidence in a predicted "
        f"class. If {name!r} is that class, pass --predicted {other}{swapped}. If the scores are "
        "the positive class's own, pass --as-is"
    )


def _predicted_columns(layout: Layout, score: str, positive: Any) -> Iterator[str]:
    source = layout.source
    names = _unused(layout, source)
    if score not in source.columns and "." in score:
        beside = f"{score.rpartition('.')[0]}.label"
        if _exists(source, beside):
            names = [beside, *names]
    if not names:
        return
    scores, *columns = _first_rows(source, [score, *names])
    labels = None
    if layout.label_source is source:
        (labels,) = _first_rows(source, layout.chosen.labels)
    for name, values in zip(names, columns, strict=True):
        classes = set(values) - {None}
        if not 0 < len(classes) <= 2 or _go_by_threshold(values, scores, positive):
            continue
        named_so = column_names.like_predictions(name) or name.casefold().endswith("label")
        if named_so or (labels is not None and _agreement(values, labels) >= _AGREEMENT):
            yield name


def _go_by_threshold(classes: list[Any], scores: list[Any], positive: Any) -> bool:
    """Whether the classes are what a threshold makes of the scores of the positive class."""
    scores_of: dict[Any, list[float]] = {}
    for name, score in zip(classes, scores, strict=True):
        if name is not None and isinstance(score, int | float):
            scores_of.setdefault(name, []).append(score)
    if len(scores_of) < 2:
        return _plain(positive) in scores_of
    low, high = sorted(scores_of, key=lambda name: min(scores_of[name]))
    return low != _plain(positive) and max(scores_of[low]) <= min(scores_of[high])


def _agreement(values: list[Any], labels: list[Any]) -> float:
    """The balanced accuracy that the values have as predictions of the labels."""
    hits: dict[Any, list[bool]] = {}
    for value, label in zip(values, labels, strict=True):
        if label is not None:
            hits.setdefault(label, []).append(value == label)
    return sum(sum(own) / len(own) for own in hits.values()) / max(len(hits), 1)


def _unused(layout: Layout, source: Source) -> list[str]:
    """The columns of this file that no flag or guess has given a part."""
    chosen = layout.chosen
    used = {*chosen.by, chosen.weight, chosen.time, chosen.cluster, chosen.predicted}
    used.update(chosen.ids or ())
    if source is layout.source:
        used.update(chosen.scores)
    if source is layout.label_source:
        used.update(chosen.labels)
    return [name for name in source.columns if name not in used][:_COLUMNS]


def _exists(source: Source, name: str) -> bool:
    try:
        source.type_of(name)
    except ValueError:
        return False
    return True


def _first_rows(source: Source, names: list[str]) -> list[list[Any]]:
    """Each column's first values, read as labels are. None is a missing one."""
    columns = []
    for column in source.first([f"{source.sql(name)}::VARCHAR" for name in names], _ROWS):
        texts = column.fill_null("").to_pylist()
        read = {text: _plain(parsing.label_or_none(text, ())) for text in set(texts)}
        columns.append([read[text] for text in texts])
    return columns


def _plain(label: Any) -> Any:
    return _YES_AND_NO.get(label.casefold(), label) if isinstance(label, str) else label
