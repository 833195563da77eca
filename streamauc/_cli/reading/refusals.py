"""Puts an accumulator's refusal of a batch in terms of a file's rows, columns and flags."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any

from streamauc import InputError
from streamauc._cli import wording
from streamauc._cli.flags import MissingFlagError, ReportOptions
from streamauc._cli.reading import odd_rows
from streamauc._cli.reading.file_rows import CleanRows
from streamauc._cli.reading.layout import Layout

_FOR_MORE_CLASSES = (
    ". For several classes, give each a --score and pass --multiclass, or if the score is the "
    "confidence in a predicted class, name its column with --predicted"
)


def explained(
    error: ValueError, batch: CleanRows, layout: Layout, options: ReportOptions, is_binary: bool
) -> ValueError:
    """Return the error to show. `is_binary` is whether each row has one label of two."""
    terms = {"for_more_classes": _FOR_MORE_CLASSES} if len(layout.labels) == 1 else {}
    if not isinstance(error, InputError):
        return ValueError(f"{layout.source.name}: {wording.in_flags(error, **terms)}")

    is_about_labels = error.argument == "y_true"
    source = layout.label_source if is_about_labels else layout.source
    row_numbers = batch.label_row_numbers if is_about_labels else batch.row_numbers
    row_number = int(row_numbers[error.row])
    totals = odd_rows.totals_error(source, row_number)
    if totals:
        return totals

    names = " or ".join(map(repr, _columns_at_fault(error, layout)))
    terms["argument"] = f"column {names:.200}"
    terms["at"] = f"at row {row_number:,}"
    message = f"{source.name}: {wording.in_flags(error, **terms)}"
    if not is_about_labels or not is_binary:
        return ValueError(message)

    mistyped = odd_rows.mistyped_label(batch.labels)
    if mistyped:
        row, cause = mistyped
        return ValueError(
            f"{source.name}: column {names:.200} has the label {batch.labels[row]!r:.80} at row "
            f"{row_numbers[row]:,}, {cause}, or skip such rows with --ignore-label"
        )
    classes = Counter(batch.labels.tolist())
    are_of_one_type = len(set(map(type, classes))) == 1
    if options.pos_label is None and len(classes) == 2 and are_of_one_type:
        return MissingFlagError(message, pos_label=_likely_positive(classes, layout.scores[0]))
    if odd_rows.is_last(source, row_number):
        message += ". If that last row holds totals, remove it"
    return ValueError(message)


def _likely_positive(counts: Counter[Any], score: str) -> Any:
    """Return the label after which the scores are named, or else the rarer one.

    Of two that are as common, it is the later in the alphabet, as "yes" is.
    """
    labels = sorted(counts, key=str, reverse=True)
    words = re.split(r"[\W_]+", score.casefold())
    named = [label for label in labels if str(label).casefold() in words]
    return min(named or labels, key=counts.__getitem__)


def _columns_at_fault(error: InputError, layout: Layout) -> list[Any]:
    """Return the names of the columns that an accumulator's error is about."""
    chosen = layout.chosen
    if error.argument == "y_score" and error.column is None:
        return chosen.scores  # a whole list goes by its column's name
    by_argument: dict[str, list[Any]] = {
        "y_true": layout.labels,
        "y_score": layout.scores,
        "groups": chosen.by,
    }
    names = by_argument.get(error.argument, [chosen.weight])
    return names if error.column is None else [names[error.column]]
