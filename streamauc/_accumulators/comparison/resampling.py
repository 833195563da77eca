"""A comparison's intervals and tests."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from streamauc._accumulators.comparison import noise as comparison_noise
from streamauc._accumulators.comparison.kept_rows import KeptRows
from streamauc._accumulators.comparison.metrics import as_metric
from streamauc._accumulators.comparison.state import PairedState
from streamauc._arrays import Floats
from streamauc._inputs.labels import BinaryLabels
from streamauc._messages import say
from streamauc._metrics import half_samples, paired, sides, student
from streamauc._metrics.auc_interval import AucNoise
from streamauc._metrics.bounds import Bounds
from streamauc._metrics.half_samples import Difference, Estimate
from streamauc._metrics.paired import Noise, Room
from streamauc._metrics.registry import AUC, GINI
from streamauc._warnings import UndefinedMetricWarning, WideBoundsWarning, warn

#: Those of each named metric and model, since several pairs need the same.
_REPLICATES = weakref.WeakKeyDictionary[PairedState, dict[tuple[str, int], Floats]]()


class Resampling:
    """The intervals and tests of one metric, on the rows of one moment.

    The AUC's noise has a formula, and so has the Gini coefficient's. Any other metric is worked out
    again with half of the folds played down.
    """

    def __init__(self, state: PairedState, labels: BinaryLabels, metric: Any) -> None:
        binary = state.settings.of_table()
        if isinstance(state.store, KeptRows):
            binary = replace(binary, options={**binary.options, "max_buckets": None})
        self._state = state
        self._tables = state.store.finest_tables
        self._metric = as_metric(metric, binary, labels)
        metric = self._metric.metric
        #: If the metric is a multiple of the AUC, but for a constant, then that multiple.
        self._per_auc = 1 - metric.least if metric and metric in (AUC, GINI) else None
        self._known = _REPLICATES.setdefault(state, {}) if metric else {}

    def interval(self, model: int, level: float) -> Estimate:
        value, _ = self._metric.measured(self._tables[model])
        noise = None if math.isnan(value) else self._noise(model)
        if noise is None:
            return Estimate(value, math.nan, math.nan, math.nan)
        chance = sides.chance_beyond(level, "two-sided")
        if self._per_auc:
            least = 1 - self._per_auc
            area = AUC.formula(self._tables[model]).value
            sizes = comparison_noise.independent_rows(self._state, model)
            of_area = AucNoise.measured(area, (noise.error / self._per_auc) ** 2, sizes)
            lower, upper = of_area.interval(student.beyond(chance, noise.freedom))
            ends = least + lower * self._per_auc, least + upper * self._per_auc
        else:
            room = self._room(model, value, paired.unseen_rows(paired.UNSEEN_IN_ONE, chance))
            ends = self._in_range(noise.ends(value, room, chance), [model], lambda own: own)
        return Estimate(value, noise.error, *ends)

    def difference(self, a: int, b: int, level: float, alternative: str) -> Difference:
        first, first_bounds = self._metric.measured(self._tables[a])
        second, second_bounds = self._metric.measured(self._tables[b])
        value = first - second
        noise = None if math.isnan(value) else self._noise(a, b)
        if noise is None:
            return Difference(value, math.nan, math.nan, math.nan, math.nan)
        if a == b:
            return Difference(0.0, 0.0, 0.0, 0.0, 1.0)

        chance = sides.chance_beyond(level, alternative)
        factor = paired.UNSEEN_IN_AUC_DIFFERENCE if self._per_auc else paired.UNSEEN_IN_DIFFERENCE
        rows = paired.unseen_rows(factor, chance)
        room = self._room(a, first, rows).less(self._room(b, second, rows))

        def ends_around(centre: float) -> tuple[float, float]:
            return sides.opened(*noise.ends(centre, room, chance), alternative)

        least = first_bounds.lower - second_bounds.upper
        most = first_bounds.upper - second_bounds.lower
        if len({(lower > 0, upper < 0) for lower, upper in map(ends_around, (least, most))}) > 1:
            self._warn_of_buckets(least, most)
        ends = ends_around(value)
        if noise.error == 0:  # the models may yet differ inside the buckets
            ends = min(ends[0], least), max(ends[1], most)
        units = comparison_noise.effective_units(self._state)
        p_value = noise.p_value(value, float(units[units > 0].min()), alternative)
        return Difference(value, noise.error, *self._in_range(ends, [a, b], _of_gaps), p_value)

    def _noise(self, a: int, b: int | None = None) -> Noise | None:
        """Of one model's metric, or of that less another's. If it cannot be told, this warns."""
        state = self._state
        amounts = state.store.unit_amounts if self._per_auc else state.store.fold_amounts
        units = half_samples.effective_counts(amounts)
        if not state.rows or not units[units > 0].min() > 1:
            self._warn_undefined("one class rests on too few {unit}")
            return None
        if self._per_auc:
            noise = comparison_noise.auc_noise(state, a, b)
            return noise._replace(error=noise.error * self._per_auc)
        less = 0.0 if b is None else self._replicates(b)
        error = half_samples.standard_error(amounts.shape[1], self._replicates(a), less)
        if math.isnan(error):
            self._warn_undefined("when resampled, it is sometimes undefined")
            return None
        freedom = comparison_noise.freedom_of(units)
        return Noise(error, freedom, freedom, half_samples.bias(self._replicates(a), less))

    def _replicates(self, model: int) -> Floats:
        key = self._metric.title, model
        if key not in self._known:
            store = self._state.store
            tables = store.replicates(model, half_samples.weightings(store.fold_amounts.shape[1]))
            self._known[key] = np.array(list(map(self._metric.if_defined, tables)))
        return self._known[key]

    def _room(self, model: int, value: float, rows: float) -> Room:
        sizes = comparison_noise.independent_rows(self._state, model)
        return self._metric.room(self._tables[model], value, rows, sizes)

    def _in_range(
        self, ends: tuple[float, float], models: list[int], range_of: Callable[[Bounds], Bounds]
    ) -> tuple[float, float]:
        """Keep an interval within its range, which `range_of` makes of the metric's limits."""
        context = (
            np.empty(0) if self._per_auc else np.concatenate(list(map(self._replicates, models)))
        )
        least, most = range_of(self._metric.limits(context))
        if ends[0] < least or ends[1] > most:  # only now is a closer look worth its time
            least, most = range_of(self._metric.limits(context, [self._tables[m] for m in models]))
        return float(max(ends[0], least)), float(min(ends[1], most))

    def _warn_undefined(self, why: str) -> None:
        unit = "clusters" if self._state.clustered else "rows"
        warn(
            f"the {self._metric.title}'s interval is undefined, and so NaN: "
            f"{why.format(unit=unit)}. It needs more {unit} of each class",
            UndefinedMetricWarning,
        )

    def _warn_of_buckets(self, least: float, most: float) -> None:
        text = (
            "the buckets leave the difference in {title} between {least:.2g} and {most:.2g}, "
            "which could change whether it is beyond noise. To settle it, {remedy}."
        )
        can_adapt = self._state.settings["adaptive"] is not False
        remedy = say("{narrow_paired_bounds}" if can_adapt else "{narrow_bounds}")
        message = say(text, title=self._metric.title, least=least, most=most, remedy=remedy)
        warn(message, WideBoundsWarning)


def _of_gaps(limits: Bounds) -> Bounds:
    """The range of the gap between two values within these limits."""
    return Bounds(limits.lower - limits.upper, limits.upper - limits.lower)
