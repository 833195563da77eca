"""Each group's figures, and their means."""

from __future__ import annotations

import datetime
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from streamauc._arrays import Array
from streamauc._caching import cached
from streamauc._inputs.labels import BinaryLabels
from streamauc._inputs.options import check_choice
from streamauc._metrics.averages import weighted_mean
from streamauc._metrics.figures import FIGURES, Figure
from streamauc._shell import findings
from streamauc._shell.accumulator import accumulator_of
from streamauc._states.binary_groups import BinaryGroups
from streamauc._states.by_key import Groups
from streamauc._warnings import UndefinedMetricWarning, quietly, warn


class GroupFigures:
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

    def _across(self, figure: Figure, weights: Array | None) -> tuple[findings.Finding, Array]:
        state = self._state
        parts: Any
        if isinstance(state, BinaryGroups):
            parts = state.estimates(figure)
        else:
            self._template._finding(figure)  # which refuses a figure that the kind lacks
            parts = ((n, self._group(n)._finding(figure)) for n in range(self._size))

        def crowd_in(worst: int) -> findings.Crowd:
            crowd: findings.Crowd = self._group(worst)._finding(figure).crowd()
            return crowd.of(f"group {state.keys.item(worst)!r}")

        return findings.across(figure, self._size, parts, weights, state.rounding, crowd_in)

    def finding(self, figure: Figure, average: str) -> findings.Finding:
        return self._mean(figure, average)[0]

    def _mean(self, figure: Figure, average: str) -> tuple[findings.Finding, Array]:
        finding, undefined = self._across(figure, self._weights(average))
        if math.isnan(finding.value):
            needs = "both classes" if figure.needs_negatives else "a positive"
            gap = f"the {figure.title} is undefined, and so NaN: no group has {needs}"
            finding = finding._replace(gap=gap)
        return finding, undefined

    def mean(self, name: str, ask: Callable[[Any], float], average: str) -> float:
        """Average any number that a group gives. A group whose own is uncertain warns."""
        weights = self._weights(average)
        groups = map(self._group, range(self._size))
        values = [quietly(ask, group, about=UndefinedMetricWarning) for group in groups]
        return _checked_mean(name, np.array(values, float), weights)

    def _in_table(self) -> list[Figure]:
        return [figure for figure in FIGURES if figure.name in self._names]

    def summary(self, average: str) -> dict[str, float]:
        means = [self._mean(figure, average) for figure in self._in_table()]
        figures = findings.summarised(finding for finding, _ in means)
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
        each = findings.summarised(self._across(figure, None)[0] for figure in self._in_table())
        columns, keys = self._columns | each, self._state.keys
        timed = len(keys) and isinstance(keys[0], datetime.datetime)
        return {"group": keys.astype("M8[us]" if timed else keys.dtype)} | {
            name: columns[name] for name in self._names
        }


def _checked_mean(name: str, values: Array, weights: Array) -> float:
    if math.isnan(mean := weighted_mean(values, weights)):
        warn(f"{name} is undefined, and so NaN: no group has it", UndefinedMetricWarning)
    return mean
