"""Each group's figures, and their means."""

from __future__ import annotations

import datetime
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from streamauc._accumulators.base import results
from streamauc._accumulators.base.accumulator import accumulator_of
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
    """Of one moment."""

    def __init__(self, state: Groups, labels: BinaryLabels) -> None:
        self._state, self._labels, self._size = state, labels, len(state.keys)
        self._template = accumulator_of(state.empty, labels)

    def _group(self, number: int) -> Any:
        return accumulator_of(self._state.group(number), self._labels)

    @cached
    def _names(self) -> list[str]:
        """The keys of the template's summary."""
        return list(quietly(self._template.summary))

    @cached
    def _columns(self) -> dict[str, Array]:
        """At least those keys of each group's summary that are not in the table of figures."""
        if isinstance(self._state, BinaryGroups):
            negatives, positives = self._state.totals()
            return {"n": self._state.sizes.copy(), "positives": positives, "negatives": negatives}
        rows = [quietly(self._group(number).summary) for number in range(self._size)]
        columns = {name: np.array([row[name] for row in rows], float) for name in self._names}
        return columns | {
            "n": np.array([self._state.group(n).rows for n in range(self._size)], int)
        }

    def _weights(self, average: str) -> Array:
        by_positives = ["positives"] * (average != "macro" and "positives" in self._names)
        check_choice(average, "across groups, average", "macro", "weighted", *by_positives)
        if average == "macro":
            return np.ones(self._size)
        return self._state.weights() if average == "weighted" else self._columns["positives"]

    def _across(self, metric: Metric, weights: Array | None) -> tuple[results.MetricResult, Array]:
        state = self._state
        parts: Any
        if isinstance(state, BinaryGroups):
            parts = state.estimates(metric)
        else:
            self._template._result(metric)  # which refuses a metric that the kind lacks
            parts = ((n, self._group(n)._result(metric)) for n in range(self._size))

        def crowd_in(worst: int) -> results.Crowd:
            crowd: results.Crowd = self._group(worst)._result(metric).crowd()
            return crowd.of(f"group {state.keys.item(worst)!r}")

        return results.across(metric, self._size, parts, weights, state.rounding, crowd_in)

    def result(self, metric: Metric, average: str) -> results.MetricResult:
        return self._mean(metric, average)[0]

    def _mean(self, metric: Metric, average: str) -> tuple[results.MetricResult, Array]:
        result, undefined = self._across(metric, self._weights(average))
        if math.isnan(result.value):
            needs = "both classes" if metric.needs_negatives else "a positive"
            gap = f"the {metric.title} is undefined, and so NaN: no group has {needs}"
            result = result._replace(gap=gap)
        return result, undefined

    def mean(self, name: str, ask: Callable[[Any], float], average: str) -> float:
        """Average any number that a group gives. A group whose own is uncertain warns."""
        weights = self._weights(average)
        groups = map(self._group, range(self._size))
        values = [quietly(ask, group, about=UndefinedMetricWarning) for group in groups]
        return _checked_mean(name, np.array(values, float), weights)

    def _in_table(self) -> list[Metric]:
        return [metric for metric in METRICS if metric.name in self._names]

    def summary(self, average: str) -> dict[str, float]:
        means = [self._mean(metric, average) for metric in self._in_table()]
        figures = results.summarised(result for result, _ in means)
        totals = {n: self._columns[n].sum() for n in self._names if n in self._template._TOTALS}
        others = [name for name in self._names if name not in totals and name not in figures]
        for name in others:
            figures[name] = _checked_mean(name, self._columns[name], self._weights(average))
        undefined = [mask for _, mask in means] + [np.isnan(self._columns[n]) for n in others] + [0]
        counts: dict[str, Any] = {
            "groups": self._size,
            "groups_left_out": np.count_nonzero(undefined[0]),
        }
        return {name: float(value) for name, value in (totals | counts | figures).items()}

    def by_group(self) -> dict[str, Array]:
        each = results.summarised(self._across(metric, None)[0] for metric in self._in_table())
        columns, keys = self._columns | each, self._state.keys
        timed = len(keys) and isinstance(keys[0], datetime.datetime)
        return {"group": keys.astype("M8[us]" if timed else keys.dtype)} | {
            name: columns[name] for name in self._names
        }


def _checked_mean(name: str, values: Array, weights: Array) -> float:
    if math.isnan(mean := weighted_mean(values, weights)):
        warn(f"{name} is undefined, and so NaN: no group has it", UndefinedMetricWarning)
    return mean
