"""Rows whose score is the confidence in a predicted class, and not that of one class."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from streamauc._cli import column_names, parsing, wording
from streamauc._cli.flags import ReportOptions
from streamauc._cli.reading.file_rows import Batch
from streamauc._cli.reading.layout import Layout
from streamauc._cli.reading.sources import Source

_MOST_CLASSES = 100_000
#: How far rounding may take a probability past its limits.
_ROUNDING = 0.001


@dataclass
class Confidence:
    #: With two classes, the positive one. With more there is none, and being right is positive.
    positive: Any
    _as_is: bool
    _true: set[Any] = field(default_factory=set)
    _predicted: set[Any] = field(default_factory=set)

    @classmethod
    def of(cls, layouts: list[Layout], options: ReportOptions) -> Confidence:
        if (len(layouts[0].labels), len(layouts[0].scores)) != (1, 1) or options.classes:
            raise ValueError("--predicted needs one column of labels, and one of confidences")
        true = _some_classes({(own.label_source, own.labels[0]) for own in layouts}, options)
        columns = [(own, str(own.chosen.predicted)) for own in layouts]
        predicted = _some_classes({(own.home(name), name) for own, name in columns}, options)
        many = options.multiclass or max(len(true), len(predicted)) > 2
        apart = bool(true and predicted) and true.isdisjoint(predicted)
        if apart or (not many and len(true | predicted) > 2):
            lists = (wording.listing(sorted(map(repr, own))) for own in (true, predicted))
            raise ValueError(
                "the labels have {}, but --predicted has {}; write each class alike in both".format(
                    *lists
                )
                + ", or if these are several classes, pass --multiclass" * (not apart)
            )
        if many and options.pos_label is not None:
            raise ValueError(
                "with over two classes, --predicted tells how well the confidence parts right "
                "from wrong, so leave --pos-label out"
            )
        positive = 1 if options.pos_label is None else options.pos_label
        return cls(None if many else positive, options.as_is)

    def applied(self, batch: Batch) -> Batch:
        if self.positive is None:
            if batch.predicted is not None and len(self._true | self._predicted) < _MOST_CLASSES:
                self._true.update(batch.labels.tolist())
                self._predicted.update(batch.predicted.tolist())
            return replace(batch, labels=np.asarray(batch.labels == batch.predicted))
        (sure,) = batch.scores
        outside = (sure < -_ROUNDING) | (sure > 1 + _ROUNDING)
        if outside.any():
            raise ValueError(
                f"row {batch.numbers[outside.argmax()]:,} has the confidence {sure[outside][0]}; "
                "with two classes, --predicted needs probabilities, from 0 to 1. Divide "
                "percentages by 100"
            )
        unsure = sure < 0.5 - _ROUNDING
        if unsure.any() and not self._as_is:
            raise ValueError(
                f"row {batch.numbers[unsure.argmax()]:,} has the score {sure[unsure][0]}, but a "
                "confidence in the likelier of two classes is at least 0.5. If the scores are the "
                "positive class's own, leave --predicted out; if the class was chosen by another "
                "threshold, pass --as-is"
            )
        return replace(batch, scores=[np.where(batch.predicted == self.positive, sure, 1 - sure)])

    def check_spelling(self) -> None:
        """Refuse predicted classes that seem to be the labels, written or numbered another way."""
        strays = self._predicted - self._true
        spellings = {column_names.loose(str(label)) for label in self._true}
        respelled = any(column_names.loose(str(stray)) in spellings for stray in strays)
        shifted = all(isinstance(own, int) for own in self._true | self._predicted) and any(
            {own + step for own in self._predicted} <= self._true for step in (-1, 1)
        )
        if strays and (respelled or shifted):
            raise ValueError(
                f"--predicted has {wording.listing(sorted(map(repr, strays)))}, which no label "
                "has. Write and number the classes alike in both columns, or if those predictions "
                "are all wrong, pass --as-is"
            )

    def warnings(self) -> list[str]:
        strays = sorted(map(repr, self._predicted - self._true))
        if not strays:
            return []
        return [f"--predicted has {wording.listing(strays)}, which no label has, so is never right"]


def _some_classes(columns: set[tuple[Source, str]], options: ReportOptions) -> set[Any]:
    """All the classes in these columns, or at least three."""
    met: set[Any] = set()
    for source, name in columns:
        for batch in source.batches([f"{source.sql(name)}::VARCHAR"]):
            texts = batch[0].drop_null().unique().to_pylist()
            met |= {parsing.label_or_none(text, [options.pos_label]) for text in texts}
            met -= {None, options.ignore_label}
            if len(met) > 2:
                return met
    return met
