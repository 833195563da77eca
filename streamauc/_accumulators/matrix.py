"""The accumulator for hard labels."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import numpy as np

from streamauc._accumulators import alarms, report
from streamauc._accumulators.base import Accumulator
from streamauc._arrays import Array
from streamauc._buckets.store import check_total
from streamauc._buckets.table import Table
from streamauc._buckets.tally import Pairs, Tally, summed
from streamauc._format import tallies
from streamauc._format.container import State
from streamauc._inputs.batch import weights_for
from streamauc._inputs.columns import Column, check_shapes
from streamauc._inputs.keyed import predicted_pieces
from streamauc._inputs.keys import MAX_CLASSES, Keys, as_classes
from streamauc._inputs.labels import Label, as_label, canonical
from streamauc._inputs.options import as_flag, check_choice
from streamauc._metrics.averages import weighted_mean
from streamauc._metrics.confusion import Confusion
from streamauc._metrics.hard_labels import per_class

if TYPE_CHECKING:
    from typing_extensions import Self

#: A dense matrix of this many classes takes 2 GiB.
MAX_DENSE = 1 << 14

_NEVER = {"precision": "predicted", "recall": "the true class", "f1": "met"}


class ConfusionMatrix(Accumulator):
    """Counts pairs of true and predicted labels, exactly. Printing it gives a table.

    >>> matrix = ConfusionMatrix().update(list("AAABBBCCC"), list("AABBACCBB"))
    >>> at = matrix.confusion("B")
    >>> at.tp, at.fp, at.fn, at.tn
    (1, 3, 2, 3)

    Args:
        classes: A count, or the labels in the order wanted; any other label is then an error. With
            None, classes are met on the way, and reported in sorted order.
        ignore_label: Rows with this true label are skipped.

    Memory, and the time of a query, grow with the number of distinct pairs that have occurred.
    """

    _KIND = "confusion_matrix"

    def __init__(
        self,
        classes: int | Iterable[float | str] | None = None,
        *,
        ignore_label: float | str | None = None,
    ) -> None:
        super().__init__()
        self._given = None if classes is None else as_classes(classes, "classes", least=1)
        self._ignore_label = as_label(ignore_label, "ignore_label")
        self._hold(self._given or (), None, 0)

    def _hold(self, classes: tuple[Label, ...], pairs: Pairs | None, rows: int) -> None:
        full = f"past the limit of {MAX_CLASSES:,} classes; check that it holds class labels"
        self._keys = Keys.closed(classes) if self._given else Keys(classes, MAX_CLASSES, full)
        self._tally, self._rows = Tally(pairs), rows

    @classmethod
    def _holding(
        cls, classes: tuple[Label, ...], ignore_label: Label | None, pairs: Pairs, rows: int
    ) -> Self:
        matrix = cls._blank()
        matrix._given, matrix._ignore_label = classes, ignore_label
        matrix._hold(classes, pairs, rows)
        return matrix

    def update(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Self:
        """Add a batch of labels of one shape, or a single row. Amortised O(1) per row.

        A batch with any bad value raises ValueError and changes nothing.
        """
        return self._take(y_true, y_pred, sample_weight)

    def _check_shapes(self, *batch: Any) -> None:
        check_shapes(truth := Column(batch[0], "y_true"), Column(batch[1], "y_pred"))
        weights_for(truth, batch[2])

    def _count(self, *batch: Any) -> None:
        for piece in predicted_pieces(self._keys, self._ignore_label, *batch):
            if len(piece[0]):
                self._tally.add(*piece)
                self._rows += len(piece[0])

    def _pairs(self) -> Pairs:
        """The pairs, numbered as in `classes`."""
        return self._tally.pairs() if self._given else self._tally.renumbered(self._keys.ranks())

    def matrix(self, *, normalize: str | None = None) -> Array:
        """True classes down and predicted ones across, in the order of `classes`.

        `normalize` divides by the sums of the rows ("true"), the columns ("pred"), or "all".
        """
        check_choice(normalize, "normalize", "true", "pred", "all", None)
        with self._settled():
            size, (true, predicted, counts) = len(self._keys), self._pairs()
        if size > MAX_DENSE:
            raise ValueError(
                f"matrix() is dense, so it takes at most {MAX_DENSE:,} classes, not {size:,}; "
                "confusion() gives each class's counts"
            )
        matrix = np.zeros((size, size), counts.dtype)
        matrix[true, predicted] = counts
        if normalize is None:
            return matrix
        axis = {"true": 1, "pred": 0, "all": None}[normalize]
        with np.errstate(invalid="ignore", divide="ignore"):
            shares: Array = matrix / matrix.sum(axis=axis, keepdims=True)
        return shares

    def confusion(self, label: float | str | None = None) -> Confusion[Any]:
        """One class's counts and rates against the rest; without `label`, arrays of them all."""
        with self._settled():
            classes, each = self.classes, per_class(self._pairs(), len(self._keys))
        if label is None:
            return each
        if canonical(label) not in classes:
            raise KeyError(f"{label!r} is not among the classes {classes!r:.200}")
        number = classes.index(canonical(label))
        return Confusion(*(getattr(each, field.name)[number].item() for field in fields(each)))

    def accuracy(self) -> float:
        """The share of rows whose prediction is right."""
        return float(self._rate("recall", "micro"))

    def precision(self, *, average: str | None = "macro") -> Any:
        """Each class's TP / (TP + FP). Averages leave out undefined classes, with a warning.

        `average` is "macro", "weighted" (by each class's true rows), "micro", or None for an array.
        """
        return self._rate("precision", average)

    def recall(self, *, average: str | None = "macro") -> Any:
        """Each class's TP / (TP + FN), averaged as in `precision`."""
        return self._rate("recall", average)

    def f1(self, *, average: str | None = "macro") -> Any:
        """Each class's 2 TP / (2 TP + FP + FN), averaged as in `precision`."""
        return self._rate("f1", average)

    def _rate(self, name: str, average: str | None) -> Any:
        check_choice(average, "average", "macro", "weighted", "micro", None)
        with self._settled():
            classes, each, rows = self.classes, self.confusion(), self._rows
        rates = getattr(each, name)
        if rows == 0:
            alarms.undefined(Table(), "accuracy" if average == "micro" else name)
        elif average != "micro":
            alarms.left_out(name, classes, np.isnan(rates), f"never {_NEVER[name]}")
        if average == "micro":
            # Each mistake is one class's FP and another's FN, so all three rates are the accuracy.
            right, wrong = each.tp.sum().item(), each.fn.sum().item()
            return right / (right + wrong) if rows else math.nan
        weights = each.tp + each.fn if average == "weighted" else np.ones(len(rates))
        return rates if average is None else weighted_mean(rates, weights)

    def summary(self, *, average: str = "macro") -> dict[str, float]:
        """The main figures as plain floats, for a logger."""
        check_choice(average, "average", "macro", "weighted", "micro")
        with self._settled():
            rates = {name: self._rate(name, average) for name in _NEVER}
            return {"n": float(self._rows), "accuracy": self.accuracy(), **rates}

    @property
    def classes(self) -> tuple[Label, ...]:
        with self._settled():
            return self._given or tuple(sorted(self._keys.numbers))

    @property
    def n(self) -> int:
        """The number of rows counted, which leaves out ignored ones and those of weight 0."""
        with self._settled():
            return self._rows

    @property
    def ignore_label(self) -> Label | None:
        return self._ignore_label

    def copy(self) -> Self:
        with self._settled():
            twin = self._twin()
            twin._keys, twin._tally = self._keys.copy(), Tally(self._tally.pairs())
        return twin

    def _clear(self) -> None:
        self._hold(self._given or (), None, 0)

    def __repr__(self) -> str:
        return self._describe("n", "classes", unless_unset=("ignore_label",))

    def __str__(self) -> str:
        with self._settled():
            if self._rows == 0:
                return repr(self)
            matrix = self.matrix() if len(self._keys) <= report.MAX_COLUMNS else None
            return report.table(self.classes, matrix, self.confusion(), self.accuracy())

    def _settings(self) -> dict[str, Any]:
        return {"classes": self._given, "ignore_label": self._ignore_label}

    def _absorb(self, other: Self) -> None:
        check_total(self._rows + other._rows)
        with self._keys.all_or_nothing():
            theirs = other._tally.renumbered(self._keys.absorb(other._keys))
        self._tally = Tally(summed([self._tally.pairs(), theirs]))
        self._rows += other._rows

    def _state(self) -> State:
        return {
            "classes": self.classes,
            "classes_given": self._given is not None,
            "ignore_label": self._ignore_label,
            "rows": self._rows,
            "pairs": tallies.pairs_to_state(self._pairs()),
        }

    def _restore(self, state: State) -> None:
        given = as_flag(state["classes_given"], "classes_given")
        classes = as_classes(list(state["classes"]), "classes", least=int(given))
        self._given = classes if given else None
        self._ignore_label = as_label(state["ignore_label"], "ignore_label")
        rows = tallies.rows_from_state(state["rows"])
        self._hold(classes, tallies.pairs_from_state(state["pairs"], len(classes), rows), rows)
