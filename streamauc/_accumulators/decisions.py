"""What else can be asked of one table of two classes: thresholds, intervals and calibration."""

from __future__ import annotations

import math
import threading
from abc import abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from streamauc._accumulators import alarms
from streamauc._buckets.store import Store
from streamauc._inputs.options import as_count, as_goal, as_level, check_choice
from streamauc._metrics import delong
from streamauc._metrics.bounds import Bounds
from streamauc._metrics.calibration import Calibration, calibration
from streamauc._metrics.confusion import Confusion, confusion
from streamauc._metrics.decisions import choose
from streamauc._warnings import UndefinedMetricWarning, WideBoundsWarning, warn

_MAX_BINS = 1_000_000


class NoThresholdError(ValueError):
    """No threshold meets the limits given to `operating_point`."""


class BinaryDecisions:
    if TYPE_CHECKING:

        @property
        def _store(self) -> Store: ...

    @abstractmethod
    def _settled(self) -> threading.RLock: ...

    def operating_point(
        self,
        *,
        min_precision: float | None = None,
        min_recall: float | None = None,
        max_fpr: float | None = None,
        maximize: str | None = None,
    ) -> Confusion[float]:
        """The best threshold that meets every limit given, with its exact counts.

        `maximize` is "f1", "youden" (recall - FPR), "recall" or "precision". It defaults to recall,
        or to precision if `min_recall` is the only limit.

        Raises `NoThresholdError` if none qualifies. Warns if a threshold inside a bucket, which
        cannot be tried, might be better by over 0.005.
        """
        limits = {"min_precision": min_precision, "min_recall": min_recall, "max_fpr": max_fpr}
        goal = as_goal(maximize, **limits)
        with self._settled():
            table = self._store.table()
            if not table.pos.any():
                raise NoThresholdError("no threshold qualifies: no positive rows have been seen")
            choice = choose(table, goal)
            bucket = int(choice.hidden.argmax())
            crowd = f"among the scores {alarms.describe(table, bucket)}, which share one bucket"
            if choice.threshold is None:
                wanted = [f"{name}={limit}" for name, limit in limits.items() if limit is not None]
                cause = f"none has {' and '.join(wanted)}; ask for less"
                if not table.neg.any():
                    cause = "no negative rows have been seen"
                elif choice.hidden[bucket] > -math.inf:
                    cause += f". One might lie {crowd}; to find out, {alarms.REMEDIES}"
                raise NoThresholdError(f"no threshold qualifies: {cause}")
            if (gain := choice.hidden[bucket] - choice.merit) > alarms.HIDDEN_GAIN:
                warn(
                    f"a threshold whose {goal.maximize} is higher by up to {gain:.2g} might lie "
                    f"{crowd}. To find out, {alarms.REMEDIES}.",
                    WideBoundsWarning,
                )
            return confusion(table, np.array(choice.threshold))

    def auc_ci(self, level: float = 0.95) -> delong.Interval:
        """DeLong's confidence interval for the AUC of the population that these rows came from.

        Weights are sampling weights: each class counts as (sum of weights)^2 / (sum of squares)
        rows. NaN unless that is at least 2 for both. Warns when `auc` would.
        """
        level = as_level(level)
        with self._settled():
            table = self._store.table()
            area = alarms.checked(table, alarms.AUC).value
            variance = delong.auc_variance(table, self._store.squares())
        if math.isnan(variance) and not math.isnan(area):
            warn(
                "the AUC's confidence interval is undefined, and so NaN: it needs at least 2 rows "
                "of each class, or with weights, an effective sample size of 2",
                UndefinedMetricWarning,
            )
        return delong.interval(area, variance, level, least=0.0)

    def ks(self) -> float:
        """The Kolmogorov-Smirnov statistic: the greatest |TPR - FPR| at any threshold.

        It is never above the exact value, and warns if it might be more than 0.005 below.
        """
        with self._settled():
            return float(alarms.checked(self._store.table(), alarms.KS).value)

    def ks_bounds(self) -> Bounds:
        """Limits on the KS statistic that keeping every score would have given."""
        with self._settled():
            return alarms.defined(self._store.table(), alarms.KS).bounds

    def calibration(self, *, bins: int = 10, strategy: str = "uniform") -> Calibration:
        """The reliability curve, ECE, Brier score, log loss and predicted over observed rate.

        Bins are of equal width, or with `strategy="quantile"`, of about equal weight. Scores must
        lie in [0, 1]. Warns if ECE, Brier score or log loss might be off by over 0.01.
        """
        bins = as_count(bins, "bins", _MAX_BINS)
        check_choice(strategy, "strategy", "uniform", "quantile")
        with self._settled():
            table = self._store.table()
            if len(table) and not (table.lo[0] >= 0 and table.hi[-1] <= 1):
                raise ValueError(
                    f"calibration needs probabilities, but the scores run from {table.lo[0]} to "
                    f"{table.hi[-1]}; if they are logits, apply a sigmoid before update()"
                )
            result = calibration(table, bins, strategy == "quantile")
            if not table.pos.any():
                alarms.undefined(table, "predicted_over_observed" if len(table) else "calibration")
            worst = max(("ece", "brier", "log_loss"), key=result.max_errors.__getitem__)
            if (error := result.max_errors[worst]) > alarms.WIDE_CALIBRATION:
                bucket = int(((table.neg + table.pos) * table.spread).argmax())
                alarms.wide(f"calibration's {worst}", error, table, bucket)
        return result
