"""Finds the real cause of a refused row: it may hold totals, or its label may be mistyped.

This runs only once a row has been refused, so an ordinary file costs nothing more.
"""

from __future__ import annotations

from collections import Counter
from typing import Any

from streamauc._arrays import Array
from streamauc._cli import wording
from streamauc._cli.reading.guesses import are_numbers
from streamauc._cli.reading.plain_text import TOTALS
from streamauc._cli.reading.sources import Source

#: This many of a row's first values are searched for a word such as "Total".
_SEARCHED_COLUMNS = 20
_USUAL_LABELS = {0, 1, -1}


def totals_error(source: Source, row_number: int) -> ValueError | None:
    """Return an error if a row of a text table, counted from 1, is marked as one of totals."""
    if not source.is_text or row_number < 1:
        return None
    for text in _texts_of(source, row_number):
        if TOTALS.fullmatch(text):
            return ValueError(
                f"{source.name}: row {row_number:,} has {text!r:.80}, so it seems to hold totals "
                "and no prediction; remove it"
            )
    return None


def starts_with_words(source: Source) -> bool:
    """Return whether a text table's first row has no number, as more of its header would not."""
    return source.is_text and not any(are_numbers([text]) for text in _texts_of(source, 1))


def _texts_of(source: Source, row_number: int) -> list[str]:
    """Return the first values of a text table's row, without the empty ones."""
    columns = [source.sql(name) for name in list(source.columns)[:_SEARCHED_COLUMNS]]
    return [text for text in source.row(columns, row_number) if text]


def is_last(source: Source, row_number: int) -> bool:
    """Return whether a row is the last of a text table, where totals would be."""
    return source.is_text and not source.row(["1"], row_number + 1)


def mistyped_label(labels: Array) -> tuple[int, str] | None:
    """Find a lone word among labels that otherwise have two classes.

    The library would blame the first label of a third kind, which may be a good one. Return the
    word's position and what is wrong with it, or None if there is no such word.
    """
    values = labels.tolist()
    counts = Counter(values)
    if len(counts) not in (2, 3) or len(values) < 3:
        return None
    for label, count in counts.items():
        others = [other for other in counts if other != label]
        if count == 1 and isinstance(label, str) and _stands_out(label, others):
            listed = wording.listing(sorted(map(repr, others)))
            return values.index(label), f"but the other rows have {listed}; correct it"
    return None


def _stands_out(label: str, others: list[Any]) -> bool:
    """Return whether a label that occurs once is unlike the others, or one of them with more."""
    if set(others) <= _USUAL_LABELS:
        return True
    return len(others) == 2 and any(str(other) in label for other in others)
