"""Reads a confusion matrix: how each class fares if every row is given its likeliest class."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamauc import ConfusionMatrix
from streamauc._arrays import Array
from streamauc._cli.results.report import ConfusedPair, PredictedClass, PredictedClasses
from streamauc._cli.results.segments import rows_of

#: So many mistakes are listed for their number of rows, and so many for their share of a class.
_MOST_COMMON = 10
_MOST_GRAVE = 3
#: With more classes than this, the matrix is too large to search for those.
_MOST_CLASSES_TO_SEARCH = 3000
#: A share is ranked as if its class had so many more rows, all right. So one row of one is no news.
_BENEFIT_OF_DOUBT = 10


def of_matrix(matrix: ConfusionMatrix, weak_classes: Sequence[Any] = ()) -> PredictedClasses:
    """Return each class's counts and rates, and the main mistakes, with one for each weak class."""
    confusion = matrix.confusion()
    names = ("tp", "fp", "fn", "tn", "precision", "recall", "f1")
    rows = rows_of({name: getattr(confusion, name) for name in names})
    classes = tuple(
        PredictedClass(label=label, **row) for label, row in zip(matrix.classes, rows, strict=True)
    )
    if not matrix.n or len(classes) > _MOST_CLASSES_TO_SEARCH:
        return PredictedClasses(classes, confusions=(), gravest=None)

    counts = matrix.matrix()
    class_totals = counts.sum(axis=1)
    true, predicted = np.nonzero((counts != 0) & ~np.eye(len(classes), dtype=bool))
    amounts = counts[true, predicted]
    weight_of_a_row = class_totals.sum() / matrix.n
    gravity = amounts / (class_totals[true] + _BENEFIT_OF_DOUBT * weight_of_a_row)

    def pair(place: int) -> ConfusedPair:
        return ConfusedPair(
            true=matrix.classes[true[place]],
            predicted=matrix.classes[predicted[place]],
            rows=amounts[place].item(),
            share=float(amounts[place] / class_totals[true[place]]),
        )

    by_amount = _falling(amounts)
    gravest = _falling(gravity)[:_MOST_GRAVE].tolist()
    listed = {*by_amount[:_MOST_COMMON].tolist(), *gravest}
    for label in weak_classes:
        of_class = by_amount[true[by_amount] == matrix.classes.index(label)]
        listed.update(of_class[:1].tolist())
    confusions = tuple(pair(place) for place in by_amount[np.isin(by_amount, list(listed))])
    return PredictedClasses(classes, confusions, pair(gravest[0]) if gravest else None)


def _falling(values: Array) -> Array:
    """Return the places of the values, from the highest down."""
    return np.argsort(-values, kind="stable")
