"""Tells whether two groups differ in their AUC, or in a rate at a threshold."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from streamauc._accumulators.base import results
from streamauc._accumulators.binary.state import BinaryState
from streamauc._accumulators.comparison import at_threshold, dependence, noise
from streamauc._accumulators.comparison.kept_rows import KeptRows
from streamauc._accumulators.comparison.state import ComparisonState
from streamauc._arrays import Floats
from streamauc._metrics import gap, rate_interval
from streamauc._metrics.auc_interval import AucNoise, class_variances
from streamauc._metrics.confusion import confusion
from streamauc._metrics.delong import Interval
from streamauc._metrics.gap import GroupEstimate
from streamauc._metrics.rate_interval import INDEPENDENT, Outcomes, RatesAt
from streamauc._metrics.registry import AUC
from streamauc._metrics.replication import Difference
from streamauc._sketch.table import Table
from streamauc._warnings import UndefinedMetricWarning, warn


class Gap:
    """One metric, which is the AUC if there is no threshold, for one model of a comparison."""

    def __init__(self, metric: str, threshold: float | None, model: int) -> None:
        self._metric = metric
        self._threshold = threshold
        self._model = model

    def between(self, a: Any, b: Any, level: float) -> Difference:
        """Answer `GroupedAccumulator.gap`, given the two groups' states."""
        value = self._value(a) - self._value(b)
        if math.isnan(value):
            return Difference(*[math.nan] * len(Difference._fields))
        is_clustered = isinstance(a, ComparisonState) and a.clustered
        if is_clustered and not min(noise.least_units(a), noise.least_units(b)) > 1:
            warn(
                "the gap's interval is undefined, and so NaN: in one group, a class rests on a "
                "single cluster. It needs more clusters of each class",
                UndefinedMetricWarning,
            )
            return Difference(value, math.nan, math.nan, math.nan, math.nan)
        correlation = self._correlation(a, b) if is_clustered else 0.0
        return gap.difference(self._estimate(a), self._estimate(b), correlation, level)

    def _table(self, state: BinaryState | ComparisonState) -> Table:
        if isinstance(state, BinaryState):
            return state.table
        return state.rows_or_folds.finest_tables[self._model]

    def _value(self, state: BinaryState | ComparisonState) -> float:
        """Return a group's metric, and warn if it is undefined or in doubt."""
        table = self._table(state)
        if self._threshold is None:
            return float(results.in_table(AUC, table).checked_value())
        results.warn_of_cut_buckets(table, np.array([self._threshold]))
        value: float = getattr(confusion(table, np.array(self._threshold)), self._metric)
        if math.isnan(value):
            at_threshold.warn_of_undefined_rate(self._metric, self._threshold)
        return value

    def _estimate(self, state: BinaryState | ComparisonState) -> GroupEstimate:
        if self._threshold is None:
            return self._auc_estimate(state)
        return self._rate_estimate(state, self._threshold)

    def _auc_estimate(self, state: BinaryState | ComparisonState) -> GroupEstimate:
        """Return a group's AUC, with the interval that the group itself would give."""
        table = self._table(state)
        area = AUC.formula(table).value
        if isinstance(state, BinaryState) or not noise.least_units(state) > 1:
            error = math.sqrt(sum(class_variances(table)))
            return GroupEstimate(area, error, AucNoise.of_table(table, area).interval)
        measured = noise.auc_noise(state, self._model)
        sizes = noise.independent_rows(state, self._model)
        interval = AucNoise.measured(area, measured.error**2, sizes).interval
        return GroupEstimate(area, measured.error, interval, measured.freedom)

    def _rate_estimate(
        self, state: BinaryState | ComparisonState, threshold: float
    ) -> GroupEstimate:
        """Return a group's rate, with the interval that the group itself would give."""
        table = self._table(state)
        if isinstance(state, BinaryState):
            rates = RatesAt(table, np.array([threshold]), INDEPENDENT)
        else:
            rates = dependence.rates_at(state, self._model, threshold)
        counts = Outcomes.of(confusion(table, np.array(threshold)))
        if isinstance(state, ComparisonState) and state.clustered:
            error = float(np.linalg.norm(self._influences(state)))
        else:
            error = rate_interval.standard_error(self._metric, counts, rates.single_row_weights())

        def interval(critical: float) -> Interval:
            return Interval(*(end.item() for end in rates.interval(self._metric, critical)))

        return GroupEstimate(counts.rate(self._metric), error, interval, rates.freedom)

    def _influences(self, state: ComparisonState) -> Floats:
        """Return what each cluster or fold adds to the error of a group's metric."""
        if self._threshold is None:
            return np.asarray(state.rows_or_folds.influences(self._model).sum(axis=0))
        return dependence.rate_influences(state, self._model, self._metric, self._threshold)

    def _correlation(self, a: ComparisonState, b: ComparisonState) -> float:
        """Return the correlation of two groups' errors, which comes from the clusters in both."""
        if isinstance(a.rows_or_folds, KeptRows) != isinstance(b.rows_or_folds, KeptRows):
            a = a.in_folds(first_row_number=0)
            b = b.in_folds(first_row_number=0)
        of_a = self._influences(a)
        of_b = self._influences(b)
        _, places_in_a, places_in_b = np.intersect1d(
            a.rows_or_folds.unit_keys, b.rows_or_folds.unit_keys, return_indices=True
        )
        scale = np.linalg.norm(of_a) * np.linalg.norm(of_b)
        return float(of_a[places_in_a] @ of_b[places_in_b] / scale) if scale > 0 else 0.0
