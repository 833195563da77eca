"""The metrics that alerts watch, each with its noise. That allows for a comparison's clusters."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from streamauc._accumulators.base.state import State
from streamauc._accumulators.comparison import noise as comparison_noise
from streamauc._accumulators.comparison.kept_rows import KeptRows
from streamauc._accumulators.comparison.state import ComparisonState
from streamauc._metrics import clusters, repeated_tests, student
from streamauc._metrics.auc import auc
from streamauc._metrics.auc_interval import AucNoise, class_variances
from streamauc._metrics.confusion import confusion
from streamauc._metrics.registry import AUC
from streamauc._monitor.alerts.base import ROUNDING, AlertVerdict, tables_of
from streamauc._sketch.table import Table

#: A baseline's noise is taken from the lower end of its 95% interval.
BASELINE_LEVEL = 0.95


class MeanAuc(NamedTuple):
    """The AUC of two classes, or the mean of several, with its bounds and its noise."""

    value: float
    lower: float
    upper: float
    noises: list[AucNoise]
    #: A table whose AUC bounds are far enough apart to warn of.
    crowded: Table | None
    #: The degrees of freedom of its standard error.
    freedom: float = math.inf
    #: Its variance over that of as many independent rows, and at least 1.
    design_effect: float = 1.0

    @classmethod
    def of(cls, state: State, least_rows: float) -> MeanAuc | None:
        """Measure the AUC of a state's rows, or give None if they or their clusters are too few."""
        area = cls.of_tables(tables_of(state), least_rows)
        if area is not None and isinstance(state, ComparisonState) and state.clustered:
            return area._with_clusters(state)
        return area

    @classmethod
    def of_tables(cls, tables: list[Table], least_rows: float) -> MeanAuc | None:
        """Take the tables that have enough rows of each class, if any has, as independent rows."""
        least_rows = max(least_rows, 2 - ROUNDING)
        areas = []
        noises = []
        crowded = None
        for table in tables:
            if table.effective_rows.min() < least_rows:
                continue
            area = auc(table)
            areas.append((area.value, *area.bounds))
            noises.append(AucNoise.of_table(table, area.value))
            if crowded is None and area.half_width > AUC.wide:
                crowded = table
        if not areas:
            return None
        value, lower, upper = np.mean(areas, axis=0).tolist()
        if math.isnan(value):
            return None
        return cls(value, lower, upper, noises, crowded)

    def _with_clusters(self, state: ComparisonState) -> MeanAuc | None:
        """Take the noise of the comparison's own `interval`."""
        if not comparison_noise.effective_units(state).min() > 1:
            return None
        measured = comparison_noise.auc_noise(state, 0)
        variance = measured.error**2
        sizes = comparison_noise.independent_rows(state, 0)
        unclustered = sum(class_variances(state.rows_or_folds.finest_tables[0]))
        return self._replace(
            noises=[AucNoise.measured(self.value, variance, sizes)],
            freedom=measured.freedom,
            design_effect=variance / unclustered if variance > unclustered > 0 else 1.0,
        )

    def against(
        self, limit: float, critical: float, *, limit_variance: float = 0.0, leeway: float = 0.0
    ) -> AlertVerdict:
        """Set it against a limit.

        It is bad at `critical` standard errors under the limit, and has recovered within `leeway`
        of them. Neither may rest on the order within a bucket, so both go by its bounds.
        """
        variance = self._variance_down_from(limit) + limit_variance
        correction = float(np.mean([max(noise.correction, 0.0) for noise in self.noises]))
        most_shortfall = repeated_tests.shortfall(self.lower, limit, variance)
        least_shortfall = repeated_tests.shortfall(self.upper + correction, limit, variance)
        return AlertVerdict(
            value=self.value,
            limit=limit,
            bad=least_shortfall > critical,
            recovered=most_shortfall <= leeway,
            crowded=self.crowded,
        )

    def _variance_down_from(self, limit: float) -> float:
        """Give the variance that `auc_ci` would use if the truth were at the limit.

        Near 1, an AUC falls far short more often than a normal variable does. So its variance at
        its own value stands if that is greater.
        """
        errors = []
        for noise in self.noises:
            truth = min(max(noise.area + limit - self.value, 0.0), 1.0)
            errors.append(math.sqrt(max(noise.variance_at(truth), noise.variance_at(noise.area))))
        # The tables share their rows, so their errors are taken to add up, which is the worst case.
        return float(np.mean(errors) ** 2)

    def variance_as_baseline(self) -> float:
        """Give the variance that `auc_ci` has at its lower end, as a baseline may be lucky."""
        critical = student.quantile_above((1 - BASELINE_LEVEL) / 2, self.freedom)
        reaches = [noise.area - noise.interval(critical).lower for noise in self.noises]
        return variance_of_reach(float(np.mean(reaches)))


def variance_of_reach(reach: float) -> float:
    """Give the variance of a normal estimate whose interval at `BASELINE_LEVEL` reaches so far."""
    return (reach / student.quantile_above((1 - BASELINE_LEVEL) / 2, math.inf)) ** 2


class Rate(NamedTuple):
    """Precision or recall at a threshold."""

    value: float
    #: How many independent rows of equal weight it rests on.
    size: float
    #: The degrees of freedom with which that is known.
    freedom: float = math.inf

    @classmethod
    def of(
        cls, state: State, metric: str, threshold: float, floor: float, least_rows: float
    ) -> Rate | None:
        """Measure a rate at a threshold, or give None if the rows or clusters are too few."""
        (table,) = tables_of(state)
        counts = confusion(table, np.array(threshold))
        if metric == "recall":
            rate = cls(counts.recall, table.effective_rows[1])
        else:
            rate = cls(counts.precision, (counts.tp + counts.fp) / _flagged_weight(table, floor))
        if rate.size < least_rows:
            return None
        if not (isinstance(state, ComparisonState) and state.clustered):
            return rate
        false_positives, true_positives = state.rows_or_folds.flagged_amounts(0, threshold)
        if metric == "recall":
            trials = state.rows_or_folds.unit_amounts[1]
        else:
            trials = true_positives + false_positives
        are_clusters = isinstance(state.rows_or_folds, KeptRows)
        size = clusters.share_size(true_positives, trials, rate.size, are_clusters)
        if size is None:
            return None
        return cls(rate.value, size.rows, comparison_noise.freedom_of(np.array([size.units])))


def _flagged_weight(table: Table, floor: float) -> float:
    """Give the weight that counts as one flagged row, if precision is at the floor.

    Let a negative row weigh w0, a positive w1, and all flagged rows W. A precision p then has the
    variance p(1 - p) / n, where n = W / (p w0 + (1 - p) w1). This is that divisor.
    """
    per_row = np.nan_to_num(table.counts.sum(axis=1) / np.maximum(table.effective_rows, 1e-300))
    per_row[per_row == 0] = per_row.max() or 1
    return float(floor * per_row[0] + (1 - floor) * per_row[1])
