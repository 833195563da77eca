"""Refuses a report whose columns have another likely reading, and names the flags for each.

The metrics raise a suspicion. Only then are the first rows of the other columns looked at, so an
ordinary file costs nothing more.
"""

from __future__ import annotations

import math
import re
import shlex
from collections import defaultdict
from typing import Any

from streamauc import BinaryAccumulator
from streamauc._cli import column_names, parsing
from streamauc._cli.flags import ReportOptions
from streamauc._cli.reading import odd_rows
from streamauc._cli.reading.inputs import Inputs
from streamauc._cli.reading.layout import Layout
from streamauc._cli.reading.sources import Source
from streamauc._cli.results import doubts
from streamauc._cli.results.report import Report

#: How many rows and columns are searched for another reading.
_SEARCHED_ROWS = 10_000
_SEARCHED_COLUMNS = 200
#: With fewer rows than this, any column may have two values by chance.
_FEW_ROWS = 20
#: A column of any name is like a prediction if its balanced accuracy reaches this.
_MIN_AGREEMENT = 0.7
_YES_AND_NO = {"yes": 1, "no": 0, "y": 1, "n": 0}


def check(report: Report, inputs: Inputs, options: ReportOptions) -> None:
    """Raise ValueError if the columns may mean something else than they were taken for."""
    layout = inputs.layout
    if inputs.confidence:
        inputs.confidence.check_spelling()
    if report.models[0].summary.get("positives") == 2:
        _check_totals(inputs)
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


def _check_totals(inputs: Inputs) -> None:
    """Refuse a last row of totals. Below a single positive row, it passes for a second one."""
    reader = inputs.readers[-1]
    totals = odd_rows.totals_error(reader.source, reader.row_count)
    if totals:
        raise ValueError(f"{totals}, or if it is a prediction after all, pass --as-is")


def _check_guessed_label(layout: Layout, perfect: bool) -> None:
    """Refuse labels that were found by their name, if another column could be the true ones.

    That column must be named like labels too, unless the scores fit the labels `perfect`ly.
    """
    source = layout.label_source
    label = layout.chosen.labels[0]
    unused = _unused_columns(layout, source)
    named_like_labels = column_names.like_labels(unused)
    if perfect:
        candidates = [name for name in unused if not column_names.like_predictions(name)]
        reason = ", and the scores fit it perfectly, as they would a predicted class"
    else:
        candidates = named_like_labels
        reason = ""
    if not candidates:
        return
    labels, *columns = _first_rows(source, [label, *candidates])
    for name, values in zip(candidates, columns, strict=True):
        if _could_be_labels(values, labels, surely_classes=name in named_like_labels):
            raise ValueError(
                f"{source.name}: {label!r} is named like the true labels{reason}, but {name!r} "
                f"could be them too. Pass --label {shlex.quote(label)} or "
                f"--label {shlex.quote(name)}"
            )


def _could_be_labels(values: list[Any], labels: list[Any], surely_classes: bool) -> bool:
    """Return whether a column has classes like the labels', but assigns them differently.

    `surely_classes` says that it is named like labels, so that even a few rows are evidence.
    """
    pairs = {pair for pair in zip(values, labels, strict=True) if None not in pair}
    column_classes = {value for value, _ in pairs}
    label_classes = {label for _, label in pairs}
    if len(column_classes) < 2:
        return False
    if column_classes <= label_classes:
        return any(value != label for value, label in pairs)
    if len(column_classes) != len(label_classes):
        return False
    # If each label always goes with the same value, the column only renames the labels.
    is_labels_renamed = len(pairs) == len(label_classes)
    return not is_labels_renamed and (surely_classes or len(labels) >= _FEW_ROWS)


def _check_guessed_score(layout: Layout, accumulator: Any) -> None:
    """Refuse scores that were found by their name, if they are just two whole numbers."""
    name = layout.chosen.scores[0]
    if column_names.is_score_name(name) and doubts.are_hard(accumulator):
        raise ValueError(
            f"{layout.source.name}: {name!r} has just two whole numbers, like predicted classes, "
            "which give a lower AUC than a model's own scores. Name those with --score, or to take "
            f"this column all the same, pass --score {shlex.quote(name)} or --as-is"
        )


def _check_logit(source: Source, name: str) -> None:
    """Refuse one logit of several. Softmax ranks the rows by their differences, not by one."""
    all_logits = _all_logits(source, name)
    if all_logits:
        raise ValueError(
            f"{source.name}: {name!r} is one class's logit, which ranks the rows otherwise than "
            f"its probability does. Pass --score {shlex.quote(all_logits)} --softmax; or if each "
            "logit stands alone, as with a sigmoid, --as-is"
        )


def _all_logits(source: Source, name: str) -> str | None:
    """If a name such as logits[1] or logit_1 is one of several, return the name for them all."""
    item = re.fullmatch(r"(?i)(?P<list>.*logits?)\[\d+\]", name)
    if item and name not in source.columns:
        length = source.list_length(item["list"]) or 0
        return item["list"] if length > 1 else None
    if re.fullmatch(r"(?i).*logits?_?1", name):
        stem = name.removesuffix("1")
        return f"{stem}*" if f"{stem}0" in source.columns else None
    return None


def _check_confidence(layout: Layout, score: str, positive: Any, options: ReportOptions) -> None:
    """Refuse scores of at least a half beside a predicted class, as they may be a confidence."""
    name = _find_predicted_column(layout, score, positive)
    if name is None:
        return
    quoted = shlex.quote(name)
    if_swapped = ""
    if not options.label and not column_names.like_predictions(name):
        label = shlex.quote(layout.chosen.labels[0])
        if_swapped = f"; if it is the true class, --label {quoted} --predicted {label}"
    raise ValueError(
        f"{layout.source.name}: {score!r} is never under a half, like a confidence in a predicted "
        f"class. If {name!r} is that class, pass --predicted {quoted}{if_swapped}. If the scores "
        "are the positive class's own, pass --as-is"
    )


def _find_predicted_column(layout: Layout, score: str, positive: Any) -> str | None:
    """Return a column that looks like the class in which the scores are a confidence."""
    source = layout.source
    names = _unused_columns(layout, source)
    if score not in source.columns and "." in score:
        # A nested score, such as out.score, may have its class beside it in out.label.
        beside = f"{score.rpartition('.')[0]}.label"
        if _exists(source, beside):
            names = [beside, *names]
    if not names:
        return None
    columns = _first_rows(source, names)
    scores = layout.first_scores(score, _SEARCHED_ROWS).tolist()
    labels = None
    if layout.label_source is source:
        (labels,) = _first_rows(source, layout.chosen.labels)

    for name, values in zip(names, columns, strict=True):
        class_count = len(set(values) - {None})
        if class_count not in (1, 2) or _follow_a_threshold(values, scores, positive):
            continue
        if column_names.like_predictions(name) or name.casefold().endswith("label"):
            return name
        if labels is not None and _balanced_accuracy(values, labels) >= _MIN_AGREEMENT:
            return name
    return None


def _follow_a_threshold(classes: list[Any], scores: list[float], positive: Any) -> bool:
    """Return whether the classes are what a threshold makes of the positive class's scores."""
    scores_of: dict[Any, list[float]] = defaultdict(list)
    for name, score in zip(classes, scores, strict=True):
        if name is not None and not math.isnan(score):
            scores_of[name].append(score)
    positive = _yes_and_no_as_numbers(positive)
    if len(scores_of) < 2:
        return positive in scores_of
    low, high = sorted(scores_of, key=lambda name: min(scores_of[name]))
    return low != positive and max(scores_of[low]) <= min(scores_of[high])


def _balanced_accuracy(predictions: list[Any], labels: list[Any]) -> float:
    """Return the mean over the classes of the share of their rows that is predicted right."""
    hits_of: dict[Any, list[bool]] = defaultdict(list)
    for prediction, label in zip(predictions, labels, strict=True):
        if label is not None:
            hits_of[label].append(prediction == label)
    recalls = [sum(hits) / len(hits) for hits in hits_of.values()]
    return sum(recalls) / len(recalls) if recalls else 0.0


def _unused_columns(layout: Layout, source: Source) -> list[str]:
    """Return the columns of a file that no flag or guess has given a role."""
    chosen = layout.chosen
    used = {*chosen.by, chosen.weight, chosen.time, chosen.cluster, chosen.predicted}
    used.update(chosen.ids or ())
    if source is layout.source:
        used.update(chosen.scores)
    if source is layout.label_source:
        used.update(chosen.labels)
    return [name for name in source.columns if name not in used][:_SEARCHED_COLUMNS]


def _exists(source: Source, name: str) -> bool:
    """Return whether a file can have this nested value."""
    try:
        source.type_of(name)
    except ValueError:
        return False
    return True


def _first_rows(source: Source, names: list[str]) -> list[list[Any]]:
    """Return each column's first values, parsed as labels are. A missing value is None."""
    columns = []
    for column in source.first([f"{source.sql(name)}::VARCHAR" for name in names], _SEARCHED_ROWS):
        texts = column.fill_null("").to_pylist()
        value_of = {
            text: _yes_and_no_as_numbers(parsing.label_or_none(text, ())) for text in set(texts)
        }
        columns.append([value_of[text] for text in texts])
    return columns


def _yes_and_no_as_numbers(label: Any) -> Any:
    """Turn yes and no into 1 and 0, so that columns of either spelling can be compared."""
    return _YES_AND_NO.get(label.casefold(), label) if isinstance(label, str) else label
