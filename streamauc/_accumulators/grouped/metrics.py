"""Each group's metrics, and their means over the groups."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from streamauc._accumulators.base import results
from streamauc._accumulators.base.accumulator import accumulator_of
from streamauc._accumulators.base.results import MetricResult
from streamauc._accumulators.grouped import intervals
from streamauc._accumulators.grouped.binary_groups import BinaryGroups
from streamauc._accumulators.grouped.state import Groups
from streamauc._arrays import Array
from streamauc._caching import cached
from streamauc._inputs.labels import BinaryLabels
from streamauc._inputs.options import check_choice
from streamauc._metrics.averages import weighted_mean
from streamauc._metrics.registry import METRICS, Metric
from streamauc._warnings import UndefinedMetricWarning, quietly, warn


class GroupMetrics:
    """Each group's metrics at one moment.

    The registry's metrics, such as the AUC, have bounds, and so have their means. Any other key of
    the template's summary is either added up or plainly averaged.
    """

    def __init__(self, state: Groups, labels: BinaryLabels) -> None:
        self._state = state
        self._labels = labels
        self._group_count = len(state.keys)
        self._template = accumulator_of(state.empty, labels)

    def result(self, metric: Metric, average: str) -> MetricResult:
        """Return the mean of one of the registry's metrics."""
        result, _ = self._mean(metric, average)
        return result

    def mean_of(self, name: str, ask: Callable[[Any], float], average: str) -> float:
        """Average the number that `ask` gets from each group. An undefined group does not warn."""
        weights = self._weights(average)
        values = [
            quietly(ask, self._group(number), about=UndefinedMetricWarning)
            for number in range(self._group_count)
        ]
        return _checked_mean(name, np.array(values, float), weights)

    def summary(self, average: str) -> dict[str, float]:
        """Answer `GroupedAccumulator.summary`."""
        totals = {
            name: self._columns[name].sum()
            for name in self._summary_keys
            if name in self._template._TOTALS
        }
        # The masks of the groups for which each metric is undefined.
        undefined = []
        mean_results = []
        for metric in self._registry_metrics():
            result, is_undefined = self._mean(metric, average)
            mean_results.append(result)
            undefined.append(is_undefined)
        means = results.summarised(mean_results)

        for name in self._summary_keys:
            if name not in totals and name not in means:
                means[name] = _checked_mean(name, self._columns[name], self._weights(average))
                undefined.append(np.isnan(self._columns[name]))

        left_out = np.count_nonzero(undefined[0]) if undefined else 0
        summary = {**totals, "groups": self._group_count, "groups_left_out": left_out, **means}
        return {name: float(value) for name, value in summary.items()}

    def by_group(self, threshold: float | None, level: float | None) -> dict[str, Array]:
        """Return the columns of `GroupedAccumulator.by_group`, but for those of the keys."""
        per_group = (self._across(metric, weights=None)[0] for metric in self._registry_metrics())
        checked = results.summarised(per_group)
        state = self._state
        if not isinstance(state, BinaryGroups):
            return self._table_columns(level, threshold) | checked

        known = self._columns | checked
        columns = {}
        for name in self._summary_keys:
            columns[name] = known[name]
            if name == "auc_upper" and level is not None:
                columns |= intervals.auc_intervals(state, known["auc"], level)
        if threshold is not None:
            columns |= intervals.rates_at(state, threshold, level)
        return columns

    def _group(self, number: int) -> Any:
        """Return one group as a public accumulator."""
        return accumulator_of(self._state.group(number), self._labels)

    @cached
    def _summary_keys(self) -> list[str]:
        """The keys of the template's summary."""
        return list(quietly(self._template.summary))

    def _registry_metrics(self) -> list[Metric]:
        """Return those of the registry's metrics that the template's summary has."""
        return [metric for metric in METRICS if metric.name in self._summary_keys]

    @cached
    def _columns(self) -> dict[str, Array]:
        """Each group's value for the summary's keys. For binary groups, only the counts."""
        state = self._state
        if isinstance(state, BinaryGroups):
            negatives, positives = state.totals()
            return {"n": state.row_counts.copy(), "positives": positives, "negatives": negatives}
        return self._table_columns(level=None, threshold=None)

    def _table_columns(self, level: float | None, threshold: float | None) -> dict[str, Array]:
        """Ask each group for its row of the table, and return the columns."""
        names = self._template._table_row(level, threshold)
        numbers = range(self._group_count)
        rows = [self._group(number)._table_row(level, threshold) for number in numbers]
        columns = {name: np.array([row[name] for row in rows], float) for name in names}
        columns["n"] = np.array([self._state.group(number).rows for number in numbers], int)
        return columns

    def _weights(self, average: str) -> Array:
        """Return each group's weight in this average."""
        if average == "macro":
            return np.ones(self._group_count)
        averages = ["macro", "weighted"]
        if "positives" in self._summary_keys:
            averages.append("positives")
        check_choice(average, "across groups, average", *averages)
        return self._state.weights() if average == "weighted" else self._columns["positives"]

    def _mean(self, metric: Metric, average: str) -> tuple[MetricResult, Array]:
        """Return a metric's mean, and which groups are left out of it."""
        result, is_undefined = self._across(metric, self._weights(average))
        if math.isnan(result.value):
            needs = "both classes" if metric.needs_negatives else "a positive"
            why = f"the {metric.title} is undefined, and so NaN: no group has {needs}"
            result = result._replace(why_undefined=why)
        return result, is_undefined

    def _across(self, metric: Metric, weights: Array | None) -> tuple[MetricResult, Array]:
        """Call `results.across` with each group's value of a metric."""
        state = self._state
        parts: Any
        if isinstance(state, BinaryGroups):
            parts = state.estimates(metric)
        else:
            # This refuses a metric that the kind lacks, even while there are no groups.
            self._template._result(metric)
            numbers = range(self._group_count)
            parts = ((number, self._group(number)._result(metric)) for number in numbers)

        def crowd_in(number: int) -> results.Crowd:
            crowd: results.Crowd = self._group(number)._result(metric).find_crowd()
            return crowd.of(f"group {state.keys.item(number)!r}")

        return results.across(metric, self._group_count, parts, weights, state.rounding, crowd_in)


def _checked_mean(name: str, values: Array, weights: Array) -> float:
    """Average the values that are not NaN, and warn if there are none."""
    mean = weighted_mean(values, weights)
    if math.isnan(mean):
        warn(f"{name} is undefined, and so NaN: no group has it", UndefinedMetricWarning)
    return mean
