"""A comparison's intervals and tests."""

from __future__ import annotations

import math
import weakref
from dataclasses import replace
from typing import Any

import numpy as np

from streamauc._accumulators.comparison.kept_rows import KeptRows
from streamauc._accumulators.comparison.metrics import as_metric
from streamauc._accumulators.comparison.noise import (
    auc_noise,
    effective_units,
    freedom_of,
    independent_rows,
)
from streamauc._accumulators.comparison.state import ComparisonState
from streamauc._arrays import Floats
from streamauc._inputs.labels import BinaryLabels
from streamauc._messages import say
from streamauc._metrics import paired, replication, student
from streamauc._metrics.auc_interval import AucNoise
from streamauc._metrics.bounds import Bounds
from streamauc._metrics.paired import Margins, SamplingNoise
from streamauc._metrics.registry import AUC, GINI
from streamauc._metrics.replication import Difference, Estimate
from streamauc._sketch.table import Table
from streamauc._warnings import UndefinedMetricWarning, WideBoundsWarning, warn

#: Each state's replicates, by a named metric and a model. Several pairs of models need the same.
_REPLICATES = weakref.WeakKeyDictionary[ComparisonState, dict[tuple[str, int], Floats]]()


class Resampling:
    """The intervals and tests of one metric, on the rows of one moment.

    The AUC's noise has a formula, which also serves the Gini coefficient. Any other metric is
    worked out many times, each time with less weight on half of the folds. Those values are its
    *replicates*.
    """

    def __init__(self, state: ComparisonState, labels: BinaryLabels, metric: Any) -> None:
        binary = state.settings.of_table()
        if isinstance(state.rows_or_folds, KeptRows):
            binary = replace(binary, options={**binary.options, "max_buckets": None})
        self._state = state
        self._tables = state.rows_or_folds.finest_tables
        self._metric = as_metric(metric, binary, labels)

        named = self._metric.metric
        #: The width of the metric's range: 1 for the AUC and 2 for Gini. It is None for any other
        #: metric, whose noise must come from replicates.
        self._auc_scale = 1 - named.least if named and named in (AUC, GINI) else None
        self._known_replicates = _REPLICATES.setdefault(state, {}) if named else {}

    def interval(self, model: int, level: float) -> Estimate:
        """Answer `ComparisonAccumulator.interval`."""
        value, _ = self._metric.measured(self._tables[model])
        noise = None if math.isnan(value) else self._noise(model)
        if noise is None:
            return Estimate(value, math.nan, math.nan, math.nan)

        chance = paired.chance_beyond(level, "two-sided")
        if self._auc_scale:
            lower, upper = self._scaled_auc_interval(model, noise, chance, self._auc_scale)
        else:
            room = self._room(model, value, paired.unseen_rows(paired.UNSEEN_IN_ONE, chance))
            lower, upper = self._within_range(noise.ends(value, room, chance), [model])
        return Estimate(value, noise.error, lower, upper)

    def _scaled_auc_interval(
        self, model: int, noise: SamplingNoise, chance: float, scale: float
    ) -> tuple[float, float]:
        """Return the AUC's score interval, stretched to the metric's range."""
        area = AUC.formula(self._tables[model]).value
        class_sizes = independent_rows(self._state, model)
        area_noise = AucNoise.measured(area, (noise.error / scale) ** 2, class_sizes)
        lower, upper = area_noise.interval(student.quantile_above(chance, noise.freedom))
        least = 1 - scale
        return least + lower * scale, least + upper * scale

    def difference(self, a: int, b: int, level: float, alternative: str) -> Difference:
        """Answer `ComparisonAccumulator.difference`."""
        value_a, bounds_a = self._metric.measured(self._tables[a])
        value_b, bounds_b = self._metric.measured(self._tables[b])
        value = value_a - value_b
        noise = None if math.isnan(value) else self._noise(a, b)
        if noise is None:
            return Difference(value, math.nan, math.nan, math.nan, math.nan)
        if a == b:
            return Difference(0.0, 0.0, 0.0, 0.0, 1.0)

        chance = paired.chance_beyond(level, alternative)
        factor = paired.UNSEEN_IN_AUC_DIFFERENCE if self._auc_scale else paired.UNSEEN_IN_DIFFERENCE
        extra_rows = paired.unseen_rows(factor, chance)
        room = self._room(a, value_a, extra_rows).less(self._room(b, value_b, extra_rows))

        def ends_around(centre: float) -> tuple[float, float]:
            lower, upper = noise.ends(centre, room, chance)
            return paired.ends_for_alternative(lower, upper, alternative)

        # With every score kept, the difference would lie between these two.
        least = bounds_a.lower - bounds_b.upper
        most = bounds_a.upper - bounds_b.lower
        if _side_of_zero(*ends_around(least)) != _side_of_zero(*ends_around(most)):
            self._warn_of_buckets(least, most)

        lower, upper = ends_around(value)
        if noise.error == 0:
            # The models may yet differ inside the buckets.
            lower = min(lower, least)
            upper = max(upper, most)
        lower, upper = self._within_range((lower, upper), [a, b])

        units = effective_units(self._state)
        p_value = noise.p_value(value, float(units[units > 0].min()), alternative)
        return Difference(value, noise.error, lower, upper, p_value)

    def _noise(self, model: int, other: int | None = None) -> SamplingNoise | None:
        """Return the noise of a model's metric, or of that less another model's.

        If it cannot be told, this warns and returns None.
        """
        state = self._state
        amounts = (
            state.rows_or_folds.unit_amounts
            if self._auc_scale
            else state.rows_or_folds.fold_amounts
        )
        units = replication.effective_counts(amounts)
        if not state.rows or not units[units > 0].min() > 1:
            self._warn_undefined("one class rests on too few {unit}")
            return None
        if self._auc_scale:
            noise = auc_noise(state, model, other)
            return noise._replace(error=noise.error * self._auc_scale)

        subtracted = 0.0 if other is None else self._replicates(other)
        replicates = self._replicates(model)
        error = replication.standard_error(amounts.shape[1], replicates, subtracted)
        if math.isnan(error):
            self._warn_undefined("when resampled, it is sometimes undefined")
            return None
        freedom = freedom_of(units)
        return SamplingNoise(error, freedom, freedom, replication.bias(replicates, subtracted))

    def _replicates(self, model: int) -> Floats:
        """Return a model's metric under each weighting of the folds."""
        key = self._metric.title, model
        if key not in self._known_replicates:
            data = self._state.rows_or_folds
            weightings = replication.weightings(data.fold_amounts.shape[1])
            values = [
                self._metric.if_defined(table) for table in data.replicates(model, weightings)
            ]
            self._known_replicates[key] = np.array(values)
        return self._known_replicates[key]

    def _room(self, model: int, value: float, extra_rows: float) -> Margins:
        """Say how far a model's metric could move down and up, given `extra_rows` unseen rows."""
        class_sizes = independent_rows(self._state, model)
        return self._metric.room(self._tables[model], value, extra_rows, class_sizes)

    def _within_range(self, ends: tuple[float, float], models: list[int]) -> tuple[float, float]:
        """Cut an interval to the range of the metric, or for two models, of its differences."""
        if self._auc_scale:
            known_values = np.empty(0)
        else:
            known_values = np.concatenate([self._replicates(model) for model in models])

        def range_by(tables: list[Table]) -> Bounds:
            least, most = self._metric.limits(known_values, tables)
            return Bounds(least, most) if len(models) == 1 else Bounds(least - most, most - least)

        lower, upper = ends
        least, most = range_by([])
        if lower < least or upper > most:
            # A function's range is only a guess. Before cutting, try extreme tables, which is slow.
            least, most = range_by([self._tables[model] for model in models])
        return float(max(lower, least)), float(min(upper, most))

    def _warn_undefined(self, why: str) -> None:
        """Warn that there is no interval. `why` may have the field `{unit}`."""
        unit = "clusters" if self._state.clustered else "rows"
        warn(
            f"the {self._metric.title}'s interval is undefined, and so NaN: "
            f"{why.format(unit=unit)}. It needs more {unit} of each class",
            UndefinedMetricWarning,
        )

    def _warn_of_buckets(self, least: float, most: float) -> None:
        """Warn that the verdict depends on the order of the rows inside the buckets."""
        text = (
            "the buckets leave the difference in {title} between {least:.2g} and {most:.2g}, "
            "which could change whether it is beyond noise. To settle it, {remedy}."
        )
        can_adapt = self._state.settings["adaptive"] is not False
        remedy = say("{narrow_paired_bounds}" if can_adapt else "{narrow_bounds}")
        message = say(text, title=self._metric.title, least=least, most=most, remedy=remedy)
        warn(message, WideBoundsWarning)


def _side_of_zero(lower: float, upper: float) -> tuple[bool, bool]:
    """Say whether an interval lies wholly above 0, and whether wholly below."""
    return lower > 0, upper < 0
