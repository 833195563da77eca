"""What can be asked of one table of two classes: ranking metrics, counts and curves."""

from __future__ import annotations

import math
import threading
from abc import abstractmethod
from dataclasses import fields
from functools import partial
from typing import TYPE_CHECKING, Any, overload

from streamauc._accumulators import alarms
from streamauc._arrays import Array
from streamauc._buckets.store import Store
from streamauc._inputs.numbers import as_thresholds
from streamauc._metrics import auc, confusion, curves
from streamauc._metrics.bounds import Bounds
from streamauc._metrics.confusion import Confusion

if TYPE_CHECKING:
    from collections.abc import Sequence

# Where only the value is wanted, the bounds need only be tight enough to rule out a warning.
_QUICK_AUC = alarms.AUC._replace(estimate=partial(auc.auc, enough=alarms.AUC.wide))


class BinaryQueries:
    if TYPE_CHECKING:

        @property
        def _store(self) -> Store: ...

    @abstractmethod
    def _settled(self) -> threading.RLock: ...

    def auc(self, *, max_fpr: float | None = None) -> float:
        """The area under the ROC curve, with a tie worth a half; NaN without both classes.

        With `max_fpr`, the area up to that false positive rate, standardised as in scikit-learn.
        Warns if the exact value is not certain to within 0.001.
        """
        metric = _QUICK_AUC if max_fpr is None else alarms.auc_up_to(max_fpr)
        with self._settled():
            return float(alarms.checked(self._store.table(), metric).value)

    def auc_bounds(self, *, max_fpr: float | None = None) -> Bounds:
        """Limits on the AUC that keeping every score would have given."""
        with self._settled():
            return alarms.defined(self._store.table(), alarms.auc_up_to(max_fpr)).bounds

    def average_precision(self) -> float:
        """scikit-learn's step sum over the precision-recall curve; NaN without positives.

        Warns if the exact value is not certain to within 0.005.
        """
        with self._settled():
            return float(alarms.checked(self._store.table(), alarms.AVERAGE_PRECISION).value)

    def average_precision_bounds(self) -> Bounds:
        """Limits on the average precision that keeping every score would have given."""
        with self._settled():
            return alarms.defined(self._store.table(), alarms.AVERAGE_PRECISION).bounds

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
        with self._settled():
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
        with self._settled():
            return confusion.confusion_bounds(self._store.table(), thresholds)

    def roc_curve(self) -> curves.RocCurve:
        """Return (fpr, tpr, thresholds), by falling threshold. Every point is exact."""
        with self._settled():
            table = self._store.table()
            if not table.counts.any(axis=1).all():
                alarms.undefined(table, "the ROC curve")
            return curves.roc_curve(table)

    def pr_curve(self) -> curves.PrecisionRecallCurve:
        """Return (precision, recall, thresholds), laid out as in scikit-learn.

        Thresholds rise, and every point is exact. A last point (1, 0) has no threshold.
        """
        with self._settled():
            table = self._store.table()
            if not table.pos.any():
                alarms.undefined(table, "recall")
            return curves.pr_curve(table)

    def summary(self, *, threshold: float | None = None) -> dict[str, float]:
        """The main figures as plain floats, for a logger; with `threshold`, `confusion`'s too."""
        if threshold is not None and as_thresholds(threshold, "threshold").ndim:
            raise ValueError("summary takes one threshold; confusion() takes several")
        with self._settled():
            table = self._store.table()
            area = alarms.checked(table, alarms.AUC)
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

    @property
    def n(self) -> int:
        """The number of rows counted, which leaves out ignored ones and those of weight 0."""
        with self._settled():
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
        with self._settled():
            totals: list[float] = self._store.table().counts.sum(axis=1).tolist()
        return totals

    @property
    def n_buckets(self) -> int:
        """The buckets in use: at most `max_buckets`, plus 4 for each pinned score."""
        with self._settled():
            return len(self._store.table())

    @property
    def exact(self) -> bool:
        """Whether every distinct score has a bucket of its own, so that every result is exact."""
        with self._settled():
            return not self._store.table().spread.any()
