"""`ConfusionMatrix`, the public class for predicted labels, which have no scores."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import numpy as np

from streamauc._accumulators.base import results
from streamauc._accumulators.base.accumulator import Accumulator
from streamauc._accumulators.binary.accumulator import BinaryAccumulator
from streamauc._accumulators.matrix.state import MatrixState
from streamauc._accumulators.matrix.text import MAX_COLUMNS, matrix_text
from streamauc._arrays import Array, Bools
from streamauc._inputs.batch import PredictionBatch
from streamauc._inputs.keys import as_classes
from streamauc._inputs.labels import IgnoreLabel, Label, canonical
from streamauc._inputs.options import check_choice
from streamauc._metrics.averages import weighted_mean
from streamauc._metrics.confusion import Confusion, per_class
from streamauc._sketch.table import Table
from streamauc._warnings import UndefinedMetricWarning, warn

if TYPE_CHECKING:
    from typing_extensions import Self

#: A dense matrix of this many classes takes 2 GiB.
MAX_DENSE = 1 << 14

#: Each rate, and why it may be undefined for a class.
_WHY_UNDEFINED = {
    "precision": "never predicted",
    "recall": "never the true class",
    "f1": "never met",
}
#: A warning names at most this many classes.
_MOST_NAMED = 5


class ConfusionMatrix(Accumulator[MatrixState]):
    """Counts pairs of true and predicted labels, exactly. Printing it gives a table.

    Memory, and the time of a query, grow with the number of distinct pairs that have occurred.

    Args:
        classes: A count, or the labels in the order wanted; any other label is then an error. With
            None, classes are met on the way, and reported in sorted order.
        ignore_label: Rows with this true label, or with any in this list, are skipped.

    Example:
        >>> at = ConfusionMatrix().update(list("AAABBBCCC"), list("AABBACCBB")).confusion("B")
        >>> at.tp, at.fp, at.fn, at.tn
        (1, 3, 2, 3)
    """

    _KIND = "confusion_matrix"
    _STATE = MatrixState
    _BATCH = PredictionBatch
    _SHOWN = ("n", "classes")

    ignore_label = BinaryAccumulator.ignore_label

    def __init__(
        self,
        classes: int | Iterable[float | str] | None = None,
        *,
        ignore_label: IgnoreLabel = None,
    ) -> None:
        given = None if classes is None else as_classes(classes, "classes", least=1)
        super().__init__(classes=given, ignore_label=ignore_label)

    def update(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Self:
        """Add a batch, or a single row, in amortised O(1) a row.

        Args:
            y_true: The true labels, of any shape.
            y_pred: A predicted label for each.
            sample_weight: A weight for each.

        Returns:
            This matrix.

        Raises:
            ValueError: If any value is bad. None of the batch counts then.
        """
        return self._update(y_true, y_pred, sample_weight)

    def matrix(self, *, normalize: str | None = None) -> Array:
        """Give the matrix itself, for up to 16,384 classes.

        Args:
            normalize: Divide by the sums of the rows ("true"), of the columns ("pred"), or "all".

        Returns:
            True classes down and predicted ones across, in the order of `classes`.
        """
        check_choice(normalize, "normalize", "true", "pred", "all", None)
        state = self._state()
        size = len(state.classes)
        if size > MAX_DENSE:
            raise ValueError(
                f"matrix() is dense, so it takes at most {MAX_DENSE:,} classes, not {size:,}; "
                "confusion() gives each class's counts"
            )
        true, predicted, counts = state.pairs
        matrix = np.zeros((size, size), counts.dtype)
        matrix[true, predicted] = counts
        if normalize is None:
            return matrix
        axis = {"true": 1, "pred": 0, "all": None}[normalize]
        with np.errstate(invalid="ignore", divide="ignore"):
            shares: Array = matrix / matrix.sum(axis=axis, keepdims=True)
        return shares

    def confusion(self, label: float | str | None = None) -> Confusion[Any]:
        """Give a class's counts and rates against the rest.

        Args:
            label: The class, or None for all of them.

        Returns:
            The counts; for all classes, with an array in each field.
        """
        state = self._state()
        classes = state.classes
        by_class = per_class(state.pairs, len(classes))
        if label is None:
            return by_class
        if canonical(label) not in classes:
            raise KeyError(f"{label!r} is not among the classes {classes!r:.200}")
        number = classes.index(canonical(label))
        columns = [getattr(by_class, field.name) for field in fields(by_class)]
        return Confusion(*(column[number].item() for column in columns))

    def accuracy(self) -> float:
        """Return the share of rows whose prediction is right."""
        return float(_rate(self._state(), "recall", "micro"))

    def precision(self, *, average: str | None = "macro") -> Any:
        """Give TP / (TP + FP) of the classes.

        A class that is never predicted has NaN, and as in scikit-learn it counts as 0 in an
        average. Only a class that neither occurs nor is predicted is left out.

        Args:
            average: "macro", "weighted" (by each class's true rows), "micro", or None.

        Returns:
            The average, or with `average=None`, an array in the order of `classes`.
        """
        return _rate(self._state(), "precision", average)

    def recall(self, *, average: str | None = "macro") -> Any:
        """Give TP / (TP + FN) of the classes.

        Args:
            average: As in `precision`.

        Returns:
            The average, or an array.
        """
        return _rate(self._state(), "recall", average)

    def f1(self, *, average: str | None = "macro") -> Any:
        """Give 2 TP / (2 TP + FP + FN) of the classes.

        Args:
            average: As in `precision`.

        Returns:
            The average, or an array.
        """
        return _rate(self._state(), "f1", average)

    def summary(self, *, average: str = "macro") -> dict[str, float]:
        """Give the main metrics as plain floats, for a logger.

        Args:
            average: As in `precision`, but not None.

        Returns:
            `n`, `accuracy`, `precision`, `recall` and `f1`.
        """
        check_choice(average, "average", "macro", "weighted", "micro")
        state = self._state()
        rates = {name: _rate(state, name, average) for name in _WHY_UNDEFINED}
        return {"n": float(state.rows), "accuracy": _rate(state, "recall", "micro"), **rates}

    @property
    def classes(self) -> tuple[Label, ...]:
        """The classes as they were listed, or else those met so far, in sorted order."""
        return self._state().classes

    def __str__(self) -> str:
        snapshot = self.copy()
        if snapshot.n == 0:
            return repr(snapshot)
        matrix = snapshot.matrix() if len(snapshot.classes) <= MAX_COLUMNS else None
        return matrix_text(snapshot.classes, matrix, snapshot.confusion(), snapshot.accuracy())


def _rate(state: MatrixState, name: str, average: str | None) -> Any:
    """Give the precision, the recall or the F1: for each class, or as an average."""
    check_choice(average, "average", "macro", "weighted", "micro", None)
    classes = state.classes
    by_class = per_class(state.pairs, len(classes))
    rates = getattr(by_class, name)

    if state.rows == 0:
        results.warn_undefined(Table(), "accuracy" if average == "micro" else name)
        return rates if average is None else math.nan
    if average == "micro":
        # Each mistake is one class's FP and another's FN, so all three rates are the accuracy.
        right = by_class.tp.sum().item()
        wrong = by_class.fn.sum().item()
        return right / (right + wrong)
    if average is None:
        _warn_undefined(name, classes, np.isnan(rates), "so it is NaN")
        return rates

    true_rows = by_class.tp + by_class.fn
    is_met = true_rows + by_class.fp > 0
    weights = true_rows if average == "weighted" else is_met.astype(np.float64)
    # Leaving such a class out would reward a model for never predicting it.
    counts_as_zero = np.isnan(rates) & (weights > 0)
    _warn_undefined(name, classes, counts_as_zero, "so it counts as 0 in the average")
    return weighted_mean(np.where(is_met, np.nan_to_num(rates), np.nan), weights)


def _warn_undefined(name: str, classes: tuple[Label, ...], undefined: Bools, outcome: str) -> None:
    """Name the classes for which a rate is undefined, if there are any."""
    places = np.flatnonzero(undefined)
    if len(places) == 0:
        return
    listed = ", ".join(f"{classes[place]!r:.60}" for place in places[:_MOST_NAMED])
    if len(places) > _MOST_NAMED:
        listed += " and others"
    text = f"{name} is undefined for {listed} ({_WHY_UNDEFINED[name]}), {outcome}"
    warn(text, UndefinedMetricWarning)
