"""The accumulator for two classes."""

from __future__ import annotations

import math
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, overload

from streamauc._accumulators import alarms
from streamauc._accumulators.base import Accumulator
from streamauc._arrays import Array
from streamauc._buckets.quantiles import automatic_pins
from streamauc._buckets.store import Store
from streamauc._format.container import State
from streamauc._format.tables import store_from_state, store_to_state
from streamauc._inputs.batch import read_batch, usual_rows
from streamauc._inputs.labels import BinaryLabels, Label, as_label
from streamauc._inputs.numbers import as_max_fpr, as_thresholds
from streamauc._inputs.settings import Pins, as_max_buckets, as_pins
from streamauc._metrics import auc, confusion, curves
from streamauc._metrics.average_precision import average_precision
from streamauc._metrics.bounds import Bounds
from streamauc._metrics.confusion import Confusion

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import ArrayLike
    from typing_extensions import Self


class BinaryAccumulator(Accumulator):
    """Counts (label, score) rows in sorted buckets, and answers at any threshold at any time.

    >>> acc = BinaryAccumulator().update([0, 1], [0.2, 0.3]).update([0, 1], [0.6, 0.9])
    >>> acc.auc()
    0.75
    >>> acc.confusion(0.25).recall
    1.0

    Args:
        max_buckets: Results are exact up to this many distinct scores. Past it, close scores share
            buckets and memory stops growing. None keeps every distinct score.
        pos_label: The positive label. Without it, labels must be 0/1, -1/+1 or bools.
        ignore_label: Rows with this label are skipped.
        thresholds: Scores at which `confusion` stays exact for ever, as it does at 0 and 0.5.

    Each query first folds in any waiting rows, then takes O(buckets). Threads may share an
    accumulator.
    """

    _KIND = "binary"

    def __init__(
        self,
        *,
        max_buckets: int | None = 65_536,
        pos_label: float | str | None = None,
        ignore_label: float | str | None = None,
        thresholds: ArrayLike = (),
    ) -> None:
        super().__init__()
        self._labels = BinaryLabels(
            as_label(pos_label, "pos_label"), as_label(ignore_label, "ignore_label")
        )
        self._pins = Pins(as_pins(thresholds))
        self._store = Store(self._pins.grid(as_max_buckets(max_buckets)))

    def update(self, y_true: Any, y_score: Any, sample_weight: Any = None) -> Self:
        """Add a batch, or a single row. Amortised O(1) per row.

        The arguments are array-likes or tensors of one shape, and are not kept. A batch with any
        bad value raises ValueError and changes nothing.
        """
        with self._lock:
            if sample_weight is None and (rows := usual_rows(self._labels, y_true, y_score)):
                self._store.add(rows)
                return self
            pieces, self._labels = read_batch(self._labels, y_true, y_score, sample_weight)
            for rows in pieces:
                self._store.add(rows)
        return self

    def auc(self, *, max_fpr: float | None = None) -> float:
        """The area under the ROC curve, with a tie worth a half; NaN without both classes.

        With `max_fpr`, the area up to that false positive rate, standardised as in scikit-learn.
        Warns if the exact value is not certain to within 0.001.
        """
        with self._lock:
            table = self._store.table()
            estimate = auc.auc(table, as_max_fpr(max_fpr), enough=alarms.WIDE_AUC)
            return alarms.check_estimate(table, "the AUC", estimate, alarms.WIDE_AUC).value

    def auc_bounds(self, *, max_fpr: float | None = None) -> Bounds:
        """Limits on the AUC that keeping every score would have given."""
        with self._lock:
            table = self._store.table()
            estimate = auc.auc(table, as_max_fpr(max_fpr))
            return alarms.check_defined(table, "the AUC", estimate).bounds

    def average_precision(self) -> float:
        """scikit-learn's step sum over the precision-recall curve; NaN without positives.

        Warns if the exact value is not certain to within 0.005.
        """
        with self._lock:
            table, limit = self._store.table(), alarms.WIDE_AVERAGE_PRECISION
            estimate = average_precision(table)
            return alarms.check_estimate(table, "the average precision", estimate, limit).value

    def average_precision_bounds(self) -> Bounds:
        """Limits on the average precision that keeping every score would have given."""
        with self._lock:
            table = self._store.table()
            estimate = average_precision(table)
            return alarms.check_defined(table, "the average precision", estimate).bounds

    @overload
    def confusion(self, threshold: float) -> Confusion[float]: ...
    @overload
    def confusion(self, threshold: Sequence[float] | Array) -> Confusion[Array]: ...
    def confusion(self, threshold: Any) -> Confusion[Any]:
        """The counts and rates when rows with `score >= threshold` are flagged.

        If a threshold cuts a bucket, the counts are the true ones at the bucket's nearer edge,
        `.effective_threshold`, and `.exact` is false. That warns if the bucket holds over 0.1% of
        either class.
        """
        thresholds = as_thresholds(threshold, "threshold")
        with self._lock:
            table = self._store.table()
            alarms.check_cuts(table, thresholds)
            return confusion.confusion(table, thresholds)

    @overload
    def confusion_bounds(self, threshold: float) -> tuple[Confusion[float], Confusion[float]]: ...
    @overload
    def confusion_bounds(
        self, threshold: Sequence[float] | Array
    ) -> tuple[Confusion[Array], Confusion[Array]]: ...
    def confusion_bounds(self, threshold: Any) -> tuple[Confusion[Any], Confusion[Any]]:
        """The counts with the fewest and the most rows flagged; each exact one lies between."""
        thresholds = as_thresholds(threshold, "threshold")
        with self._lock:
            return confusion.confusion_bounds(self._store.table(), thresholds)

    def roc_curve(self) -> curves.RocCurve:
        """Return (fpr, tpr, thresholds), by falling threshold. Every point is exact."""
        with self._lock:
            table = self._store.table()
            if not table.counts.any(axis=1).all():
                alarms.undefined(table, "the ROC curve")
            return curves.roc_curve(table)

    def pr_curve(self) -> curves.PrecisionRecallCurve:
        """Return (precision, recall, thresholds), laid out as in scikit-learn.

        Thresholds rise, and every point is exact. A last point (1, 0) has no threshold.
        """
        with self._lock:
            table = self._store.table()
            if not table.pos.any():
                alarms.undefined(table, "recall")
            return curves.pr_curve(table)

    def summary(self, *, threshold: float | None = None) -> dict[str, float]:
        """The main figures as plain floats, for a logger; with `threshold`, `confusion`'s too."""
        if threshold is not None and as_thresholds(threshold, "threshold").ndim:
            raise ValueError("summary takes one threshold; confusion() takes several")
        with self._lock:
            table = self._store.table()
            area = alarms.check_estimate(table, "the AUC", auc.auc(table), alarms.WIDE_AUC)
            figures = {
                "n": self.n,
                "positives": self.positives,
                "negatives": self.negatives,
                "auc": area.value,
                "auc_lower": area.bounds.lower,
                "auc_upper": area.bounds.upper,
                # The AUC has given the warning if there are no positives.
                "average_precision": self.average_precision() if self.positives else math.nan,
            }
            if threshold is not None:
                counts = self.confusion(threshold)
                names = [field.name for field in fields(counts)] + list(confusion.RATES)
                figures |= {name: getattr(counts, name) for name in names}
        return {name: float(value) for name, value in figures.items()}

    def second_pass(self) -> Self:
        """Return an empty accumulator that is finer wherever these rows are crowded.

        Feed it the same rows again. With several workers, merge first and start them all from the
        one result. Its automatic pins replace any that this accumulator has.
        """
        with self._lock:
            again = self.copy().reset()
            again._pins = Pins(self._pins.thresholds, automatic_pins(self._store.table()))
        again._store = Store(again._pins.grid(again.max_buckets))
        return again

    @property
    def n(self) -> int:
        """The number of rows counted, which leaves out ignored ones and those of weight 0."""
        with self._lock:
            return self._store.table().rows

    @property
    def positives(self) -> float:
        """The number of positive rows, or their total weight."""
        return self._totals()[1]

    @property
    def negatives(self) -> float:
        """The number of negative rows, or their total weight."""
        return self._totals()[0]

    def _totals(self) -> list[float]:
        with self._lock:
            totals: list[float] = self._store.table().counts.sum(axis=1).tolist()
        return totals

    @property
    def n_buckets(self) -> int:
        """The buckets in use: at most `max_buckets`, plus 4 for each pinned score."""
        with self._lock:
            return len(self._store.table())

    @property
    def exact(self) -> bool:
        """Whether every distinct score has a bucket of its own, so that every result is exact."""
        with self._lock:
            return not self._store.table().spread.any()

    @property
    def max_buckets(self) -> int | None:
        return self._store.grid.max_buckets

    @property
    def pos_label(self) -> Label | None:
        return self._labels.pos_label

    @property
    def ignore_label(self) -> Label | None:
        return self._labels.ignore_label

    @property
    def thresholds(self) -> tuple[float, ...]:
        """The thresholds that were pinned at construction, in rising order."""
        return tuple(self._pins.thresholds.tolist())

    def copy(self) -> Self:
        twin = type(self).__new__(type(self))
        Accumulator.__init__(twin)
        with self._lock:
            twin._labels, twin._pins, twin._store = self._labels, self._pins, self._store.copy()
        return twin

    def reset(self) -> Self:
        with self._lock:
            self._labels = replace(self._labels, negative=None)
            self._store = Store(self._store.grid)
        return self

    def __repr__(self) -> str:
        names = ["n", "positives", "negatives", "n_buckets", "max_buckets", "exact"]
        names += [n for n in ("pos_label", "ignore_label") if getattr(self, n) is not None]
        with self._lock:
            parts = [f"{name}={getattr(self, name)!r}" for name in names]
        if pinned := len(self._pins.thresholds) + len(self._pins.automatic):
            parts.append(f"pins={pinned}")
        return f"<{type(self).__name__} {' '.join(parts)}>"

    def _settings(self) -> dict[str, Any]:
        return {
            "pos_label": self.pos_label,
            "ignore_label": self.ignore_label,
            "thresholds": self.thresholds,
            "the automatic pins of second_pass()": self._pins.fingerprint(),
        }

    def _absorb(self, other: Self) -> None:
        negative = other._labels.negative
        labels = self._labels.meeting(
            negative, f"cannot merge: one part has the label {negative!r}"
        )
        self._store, self._labels = self._store.merged(other._store), labels

    def _state(self) -> State:
        return {
            "max_buckets": self.max_buckets,
            "pos_label": self.pos_label,
            "ignore_label": self.ignore_label,
            "negative_label": self._labels.negative,
            "thresholds": self._pins.thresholds,
            "automatic_pins": self._pins.automatic,
            "table": store_to_state(self._store),
        }

    def _restore(self, state: State) -> None:
        pos, ignore, negative = (
            as_label(state[name], name) for name in ("pos_label", "ignore_label", "negative_label")
        )
        self._labels = BinaryLabels(pos, ignore).meeting(negative, f"it has the label {negative!r}")
        self._pins = Pins(as_pins(state["thresholds"]), as_pins(state["automatic_pins"]))
        grid = self._pins.grid(as_max_buckets(state["max_buckets"]))
        self._store = store_from_state(state["table"], grid)
