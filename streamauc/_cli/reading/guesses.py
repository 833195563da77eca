"""Guesses the columns of labels and scores from their values, where no name is a usual one.

Only a guess that leaves no other reading is taken. The rest are offered in an error.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from streamauc._cli import column_names, parsing
from streamauc._cli.column_names import UnnamedColumnsError
from streamauc._cli.flags import ReportOptions
from streamauc._cli.reading.sources import Source
from streamauc._cli.wording import natural_sort_key

#: How many rows and columns are looked at.
_SEARCHED_ROWS = 10_000
_SEARCHED_COLUMNS = 200
#: A column with more distinct values than this is not suggested as the labels.
_FEW_CLASSES = 20
#: The start of a name such as p_cat or probCat, and the end of one such as cat_prob.
_SCORE_WORD = r"(?:pred(?:icted)?[\W_]*)?(?:probability|proba|prob|score|logit|conf|pred|p)"
_CLASS_AFTER = re.compile(rf"(?i)(?P<word>{_SCORE_WORD})(?:[\W_]|(?=\d)|(?-i:(?=[A-Z]))).+")
_CLASS_BEFORE = re.compile(rf"(?i).+(?P<word>[\W_]{_SCORE_WORD})")


def sure_scores(
    source: Source, label_source: Source, unnamed: UnnamedColumnsError, options: ReportOptions
) -> list[str]:
    """Return the scores, if they are a column for each class, or the only column that is left."""
    if unnamed.in_doubt != ["score"] or len(unnamed.found["label"]) != 1:
        return []
    (label,) = unnamed.found["label"]
    of_classes = scores_of_classes(source, label_source, label, options)
    if of_classes:
        return of_classes
    left = _left_over(source, unnamed)
    if len(left) != 1:
        return []
    source.type_of(left[0])  # this raises if the column cannot be used
    (texts,) = _first_texts(source, left).values()
    # Whole numbers may be the rows' numbers, so only their name can show that they are scores.
    has_fractions = not all(isinstance(value, int) for value in classes_in(texts))
    is_sure = has_fractions or column_names.like_scores(left)
    return left if is_sure and _are_scores(texts) else []


def likely_columns(
    sources: dict[str, Source], unnamed: UnnamedColumnsError, options: ReportOptions
) -> dict[str, tuple[str, ...]]:
    """Return the likeliest columns for each role in doubt, or nothing if some role has none."""
    found = dict(unnamed.found)
    if "label" in unnamed.in_doubt:
        names = found["label"] or _left_over(sources["label"], unnamed)
        found["label"] = _likely_labels(sources["label"], names)[:1]
    if "score" in unnamed.in_doubt:
        families = []
        if len(found["label"]) == 1:
            (label,) = found["label"]
            families = _families_of_classes(sources["score"], sources["label"], label, options)
        names = found["score"] or _left_over(sources["score"], unnamed)
        names = [name for name in names if name not in found["label"]]
        found["score"] = families[0] if families else _likely_scores(sources["score"], names)[:1]
    likely = {role: tuple(found[role]) for role in unnamed.in_doubt}
    return likely if all(likely.values()) else {}


def _left_over(source: Source, unnamed: UnnamedColumnsError) -> list[str]:
    """Return the columns that have no role, and are not named like ids, times or weights."""
    taken = set(unnamed.taken)
    for role, columns in unnamed.found.items():
        if role not in unnamed.in_doubt:
            taken.update(columns)
    free = [name for name in source.columns if name not in taken]
    return [name for name in free if not _is_aside(source, name)]


def _is_aside(source: Source, name: str) -> bool:
    """Return whether a column is named like ids or the like, or is an index with no name."""
    is_unnamed = source.is_text and source.has_header and name == "column0"
    return is_unnamed or column_names.has_side_role(name)


def _likely_labels(source: Source, columns: list[str]) -> list[str]:
    """Return the columns that have two classes, and then those that have a few.

    Columns that are named like a model's output are left out.
    """
    in_families = {name for family in _families(columns) for name in family}
    names = [
        name
        for name in columns
        if name not in in_families and not column_names.like_predictions(name)
    ]
    class_counts = {}
    for name, texts in _first_texts(source, names).items():
        classes = classes_in(texts)
        has_fractions = any(isinstance(label, float) for label in classes)
        if not has_fractions and 2 <= len(classes) <= _FEW_CLASSES:
            class_counts[name] = len(classes)
    return sorted(class_counts, key=class_counts.__getitem__)


def _likely_scores(source: Source, columns: list[str]) -> list[str]:
    """Return the columns of numbers that are not just two classes. Likelier names come first."""
    texts_of = _first_texts(source, columns)
    found = [name for name in texts_of if _are_scores(texts_of[name])]
    return list(dict.fromkeys(column_names.like_scores(found) + found))


def are_numbers(texts: list[str]) -> bool:
    """Return whether all these texts are numbers or missing, with either decimal mark."""
    try:
        for text in texts:
            parsing.as_number(text.replace(",", "."))
    except ValueError:
        return False
    return True


def scores_of_classes(
    source: Source, label_source: Source, label: str, options: ReportOptions
) -> list[str]:
    """Return columns such as p_cat, p_dog and p_fox, if there is just one for each true class."""
    families = _families_of_classes(source, label_source, label, options)
    if len(families) != 1:
        return []
    class_count = len(column_names.labels_in(label_source.sample(label), options))
    return families[0] if len(families[0]) == class_count else []


def _families_of_classes(
    source: Source, label_source: Source, label: str, options: ReportOptions
) -> list[list[str]]:
    """Return the families of columns whose names have all the true classes, and perhaps more."""
    families = [family for family in _families(source.columns) if label not in family]
    if not families or options.classes or options.predicted:
        return []
    sample = label_source.sample(label)
    return [family for family in families if column_names.classes_by_name(family, sample, options)]


def _families(columns: Iterable[str]) -> list[list[str]]:
    """Group the columns whose names start or end with the same word for scores."""
    by_word = defaultdict(list)
    for name in sorted(columns, key=natural_sort_key):
        for pattern in (_CLASS_AFTER, _CLASS_BEFORE):
            match = pattern.fullmatch(name)
            if match:
                by_word[match["word"]].append(name)
    return [names for names in by_word.values() if len(names) > 1]


def _first_texts(source: Source, columns: list[str]) -> dict[str, list[str]]:
    """Return the distinct values of each column's first rows."""
    names = [name for name in columns if name not in source.unusable][:_SEARCHED_COLUMNS]
    if not names:
        return {}
    arrays = source.first([f"{source.sql(name)}::VARCHAR" for name in names], _SEARCHED_ROWS)
    texts = [array.drop_null().unique().to_pylist() for array in arrays]
    return dict(zip(names, texts, strict=True))


def classes_in(texts: list[str]) -> set[Any]:
    """Parse texts as labels, and leave the missing ones out."""
    return {parsing.label_or_none(text, ()) for text in texts} - {None}


def _are_scores(texts: list[str]) -> bool:
    """Return whether these are numbers, and more than two whole ones."""
    values = classes_in(texts)
    are_classes = len(values) <= 2 and all(isinstance(value, int) for value in values)
    return not are_classes and are_numbers(texts)
