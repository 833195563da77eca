"""Rows whose score is the confidence in a predicted class, and not that of one class."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from streamauc._cli import parsing, wording
from streamauc._cli.flags import ReportOptions
from streamauc._cli.reading.file_rows import Batch
from streamauc._cli.reading.layout import Layout
from streamauc._cli.reading.sources import Source

_MOST_CLASSES = 100_000


@dataclass
class Confidence:
    #: With two classes, the positive one. With more there is none, and being right is positive.
    positive: Any
    _unsure: bool = False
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
        return cls(None if many else 1 if options.pos_label is None else options.pos_label)

    def applied(self, batch: Batch) -> Batch:
        if self.positive is None:
            if batch.predicted is not None and len(self._true | self._predicted) < _MOST_CLASSES:
                self._true.update(batch.labels.tolist())
                self._predicted.update(batch.predicted.tolist())
            return replace(batch, labels=np.asarray(batch.labels == batch.predicted))
        (sure,) = batch.scores
        if (outside := (sure < 0) | (sure > 1)).any():
            raise ValueError(
                f"row {batch.numbers[outside.argmax()]:,} has the confidence {sure[outside][0]}; "
                "with two classes, --predicted needs probabilities, from 0 to 1. Divide "
                "percentages by 100"
            )
        self._unsure |= bool((sure < 0.5).any())
        return replace(batch, scores=[np.where(batch.predicted == self.positive, sure, 1 - sure)])

    def doubt(self) -> str:
        """A warning, if the rows so far are not as they should be."""
        if strays := sorted(map(repr, self._predicted - self._true)):
            return (
                f"--predicted has {wording.listing(strays)}, which no label has, so those rows all "
                "count as wrong. Check that both columns write and number the classes alike"
            )
        return self._unsure * (
            "some scores are under 0.5, which a confidence in the likelier of two classes never "
            "is. If they are the positive class's own, leave --predicted out"
        )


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
