"""A comparison's intervals and tests for the AUC, and for other metrics of a whole table."""

from __future__ import annotations

import math
import weakref
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from streamauc._accumulators.comparison.inference import Inference, cut_to, range_for
from streamauc._accumulators.comparison.kept_rows import KeptRows
from streamauc._accumulators.comparison.metrics import as_metric
from streamauc._accumulators.comparison.noise import (
    auc_noise,
    freedom_of,
    independent_rows,
    least_units,
)
from streamauc._accumulators.comparison.state import ComparisonState
from streamauc._arrays import Floats
from streamauc._inputs.labels import BinaryLabels
from streamauc._metrics import paired, replication, student
from streamauc._metrics.auc_interval import AucNoise
from streamauc._metrics.bounds import Bounds
from streamauc._metrics.paired import Margins, SamplingNoise
from streamauc._metrics.registry import AUC, GINI
from streamauc._sketch.table import Table

#: Each state's replicates, by a named metric and a model. Several pairs of models need the same.
_REPLICATES = weakref.WeakKeyDictionary[ComparisonState, dict[tuple[str, int], Floats]]()


class Resampling(Inference):
    """A metric of a whole table. Methods without a docstring are `Inference`'s.

    The AUC's noise has a formula, which also serves the Gini coefficient. Any other metric is
    worked out many times, each time with less weight on half of the folds. Those values are its
    *replicates*.
    """

    def __init__(
        self,
        state: ComparisonState,
        labels: BinaryLabels,
        metric: Any,
        finer_tables: Mapping[int, Table] | None = None,
    ) -> None:
        """`finer_tables` has the same rows for some models, by place, and gives their values."""
        binary = state.settings.of_table()
        if isinstance(state.rows_or_folds, KeptRows):
            binary = replace(binary, options={**binary.options, "max_buckets": None})
        self._state = state
        self._tables = dict(enumerate(state.rows_or_folds.finest_tables)) | dict(finer_tables or {})
        self._metric = as_metric(metric, binary, labels)
        super().__init__(state.settings, state.clustered, self._metric.title)

        named = self._metric.metric
        #: The width of the metric's range: 1 for the AUC and 2 for Gini. It is None for any other
        #: metric, whose noise must come from replicates.
        self._auc_scale = 1 - named.least if named and named in (AUC, GINI) else None
        self._known_replicates = _REPLICATES.setdefault(state, {}) if named else {}
        if self._auc_scale:
            self._unseen_in_difference = paired.UNSEEN_IN_AUC_DIFFERENCE

    def _measured(self, model: int) -> tuple[float, Bounds]:
        return self._metric.measured(self._tables[model])

    def _ends(
        self, model: int, value: float, noise: SamplingNoise, chance: float
    ) -> tuple[float, float]:
        scale = self._auc_scale
        if not scale:
            return super()._ends(model, value, noise, chance)
        # This is the AUC's score interval, stretched to the metric's range.
        area = AUC.formula(self._tables[model]).value
        class_sizes = independent_rows(self._state, model)
        area_noise = AucNoise.measured(area, (noise.error / scale) ** 2, class_sizes)
        lower, upper = area_noise.interval(student.quantile_above(chance, noise.freedom))
        least = 1 - scale
        return least + lower * scale, least + upper * scale

    def _least_units(self) -> float:
        return least_units(self._state)

    def _noise(self, model: int, other: int | None = None) -> SamplingNoise | None:
        state = self._state
        amounts = (
            state.rows_or_folds.unit_amounts
            if self._auc_scale
            else state.rows_or_folds.fold_amounts
        )
        units = replication.effective_counts(amounts)
        if not state.rows or not units[units > 0].min() > 1:
            self._warn_undefined()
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
        class_sizes = independent_rows(self._state, model)
        return self._metric.room(self._tables[model], value, extra_rows, class_sizes)

    def _within_range(self, ends: tuple[float, float], models: list[int]) -> tuple[float, float]:
        if self._auc_scale:
            known_values = np.empty(0)
        else:
            known_values = np.concatenate([self._replicates(model) for model in models])

        lower, upper = ends
        least, most = range_for(models, self._metric.limits(known_values))
        if lower >= least and upper <= most:
            return float(lower), float(upper)
        # A function's range is only a guess. Before cutting, try extreme tables, which is slow.
        tables = [self._tables[model] for model in models]
        return cut_to(ends, range_for(models, self._metric.limits(known_values, tables)))
