"""Handles --predicted, where a row's score is the confidence in a predicted class.

With two classes, the confidence gives the probability of the positive one. With more it cannot, so
each label is replaced by whether the prediction is right.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from streamauc._arrays import Array
from streamauc._cli import column_names, parsing, wording
from streamauc._cli.flags import ReportOptions
from streamauc._cli.reading.file_rows import CleanRows
from streamauc._cli.reading.layout import Layout
from streamauc._cli.reading.sources import SAMPLE_ROWS, Source

#: Once this many classes are remembered for the checks at the end, later batches add none.
_MAX_CLASSES = 100_000
#: How far rounding may take a probability past its limits.
_ROUNDING = 0.001


class Confidence:
    """Turns batches of confidences into batches for a binary accumulator."""

    def __init__(self, positive: Any, as_is: bool, top: int = 1) -> None:
        #: With two classes, the positive one. With more it is None, and being right is positive.
        self.positive = positive
        self._as_is = as_is
        #: The confidence that means certainty. It is 100 for percentages.
        self._top = top
        self._true_classes: set[Any] = set()
        self._predicted_classes: set[Any] = set()

    @classmethod
    def of(cls, layouts: list[Layout], options: ReportOptions) -> Confidence:
        """Find out from the files whether there are two classes or more."""
        if len(layouts[0].labels) != 1 or len(layouts[0].scores) != 1 or options.classes:
            raise ValueError("--predicted needs one column of labels, and one of confidences")
        label_columns = {}
        predicted_columns = {}
        for layout in layouts:
            label_columns[layout.label_source] = layout.labels[0]
            name = str(layout.chosen.predicted)
            predicted_columns[layout.source_of(name)] = name
        true = _some_classes(label_columns, options)
        predicted = _some_classes(predicted_columns, options)

        is_multiclass = options.multiclass or len(true) > 2 or len(predicted) > 2
        _check_classes_match(true, predicted, is_multiclass)
        if not is_multiclass:
            positive = 1 if options.pos_label is None else options.pos_label
            return cls(positive, options.as_is, _top_of_scale(layouts))
        if options.pos_label is not None:
            raise ValueError(
                "with over two classes, --predicted tells how well the confidence parts right "
                "from wrong, so leave --pos-label out"
            )
        return cls(None, options.as_is)

    def applied(self, batch: CleanRows) -> CleanRows:
        """Return the batch with the positive class's probability, or with right and wrong."""
        if self.positive is None:
            self._remember_classes(batch)
            return replace(batch, labels=np.asarray(batch.labels == batch.predicted))
        (confidence,) = batch.scores
        self._check_range(confidence, batch.row_numbers)
        probability = np.where(batch.predicted == self.positive, confidence, self._top - confidence)
        return replace(batch, scores=[probability / self._top])

    def check_spelling(self) -> None:
        """Refuse predicted classes that seem to be the labels, written or numbered another way."""
        strays = self._predicted_classes - self._true_classes
        if not strays:
            return
        spellings = {column_names.loose(str(label)) for label in self._true_classes}
        is_respelled = any(column_names.loose(str(stray)) in spellings for stray in strays)
        if is_respelled or self._is_off_by_one():
            raise ValueError(
                f"--predicted has {_listing(strays)}, which no label has. Write and number the "
                "classes alike in both columns, or if those predictions are all wrong, pass --as-is"
            )

    def warnings(self) -> list[str]:
        """Return a warning if some predicted class is never the true one."""
        strays = self._predicted_classes - self._true_classes
        if not strays:
            return []
        return [f"--predicted has {_listing(strays)}, which no label has, so is never right"]

    def _remember_classes(self, batch: CleanRows) -> None:
        """Note the batch's true and predicted classes, for the checks at the end."""
        has_room = len(self._true_classes | self._predicted_classes) < _MAX_CLASSES
        if has_room and batch.predicted is not None:
            self._true_classes.update(batch.labels.tolist())
            self._predicted_classes.update(batch.predicted.tolist())

    def _check_range(self, confidence: Array, row_numbers: Array) -> None:
        """Refuse what cannot be the probability of the likelier of two classes."""
        share = confidence / self._top
        outside = (share < -_ROUNDING) | (share > 1 + _ROUNDING)
        if outside.any():
            row = outside.argmax()
            raise ValueError(
                f"row {row_numbers[row]:,} has the confidence {confidence[row]}; "
                "with two classes, --predicted needs probabilities, either all from 0 to 1 or all "
                "from 0 to 100"
            )
        under_half = share < 0.5 - _ROUNDING
        if under_half.any() and not self._as_is:
            row = under_half.argmax()
            raise ValueError(
                f"row {row_numbers[row]:,} has the score {confidence[row]}, but a "
                f"confidence in the likelier of two classes is at least {self._top / 2:g}. If the "
                "scores are the positive class's own, leave --predicted out; if the class was "
                "chosen by another threshold, pass --as-is"
            )

    def _is_off_by_one(self) -> bool:
        """Return whether adding or subtracting 1 makes every predicted class a true one."""
        if not all(isinstance(name, int) for name in self._true_classes | self._predicted_classes):
            return False
        one_less = {number - 1 for number in self._predicted_classes}
        one_more = {number + 1 for number in self._predicted_classes}
        return one_less <= self._true_classes or one_more <= self._true_classes


def _top_of_scale(layouts: list[Layout]) -> int:
    """Return 100 if most of the first confidences are over 1, and otherwise 1.

    It is settled once, so a later row on the other scale is an error and never a wrong score.
    """
    for layout in layouts:
        confidences = layout.first_scores(layout.scores[0], SAMPLE_ROWS)
        confidences = confidences[~np.isnan(confidences)]
        if len(confidences):
            return 100 if np.median(confidences) > 1 + _ROUNDING else 1
    return 1


def _some_classes(columns: dict[Source, str], options: ReportOptions) -> set[Any]:
    """Read a column of each file until over two classes have appeared, and return the classes."""
    classes: set[Any] = set()
    for source, name in columns.items():
        for batch in source.batches([f"{source.sql(name)}::VARCHAR"]):
            texts = batch[0].drop_null().unique().to_pylist()
            classes |= {parsing.label_or_none(text, [options.pos_label]) for text in texts}
            classes -= {None, options.ignore_label}
            if len(classes) > 2:
                return classes
    return classes


def _check_classes_match(true: set[Any], predicted: set[Any], is_multiclass: bool) -> None:
    """Refuse true and predicted classes that share nothing, or make three for a task of two."""
    message = (
        f"the labels have {_listing(true)}, but --predicted has {_listing(predicted)}; write each "
        "class alike in both"
    )
    if true and predicted and true.isdisjoint(predicted):
        raise ValueError(message)
    if not is_multiclass and len(true | predicted) > 2:
        raise ValueError(f"{message}, or if these are several classes, pass --multiclass")


def _listing(classes: Iterable[Any]) -> str:
    """List some classes for a message."""
    return wording.listing(sorted(map(repr, classes)))
