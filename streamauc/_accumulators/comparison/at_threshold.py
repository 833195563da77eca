"""A comparison's rates at a threshold, such as precision, with their intervals and tests.

A rate is a smooth function of four counts, so its noise needs no replicates. It comes from each
unit's influence, which `dependence` gives.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from streamauc._accumulators.base import results
from streamauc._accumulators.comparison.dependence import rate_influences, rates_at
from streamauc._accumulators.comparison.inference import Inference, cut_to, range_for
from streamauc._accumulators.comparison.noise import effective_units, freedom_of, least_units
from streamauc._accumulators.comparison.state import ComparisonState
from streamauc._metrics import student
from streamauc._metrics.bounds import Bounds
from streamauc._metrics.confusion import confusion
from streamauc._metrics.paired import Margins, SamplingNoise
from streamauc._metrics.rate_interval import (
    Outcomes,
)
from streamauc._warnings import UndefinedMetricWarning, warn


class AtThreshold(Inference):
    """A rate of each model at its threshold. Methods without a docstring are `Inference`'s."""

    def __init__(self, state: ComparisonState, rate: str, thresholds: Mapping[int, float]) -> None:
        """`thresholds` has one for each model that will be asked about, by its place."""
        super().__init__(state.settings, state.clustered, rate)
        self._state = state
        self._rate = rate
        self._thresholds = thresholds
        self._tables = state.rows_or_folds.finest_tables
        self._rates = {
            model: rates_at(state, model, threshold) for model, threshold in thresholds.items()
        }

    def _counts(self, model: int) -> Outcomes:
        return Outcomes.of(confusion(self._tables[model], np.array(self._thresholds[model])))

    def _measured(self, model: int) -> tuple[float, Bounds]:
        threshold = self._thresholds[model]
        results.warn_of_cut_buckets(self._tables[model], np.array([threshold]))
        value = self._counts(model).rate(self._rate)
        if math.isnan(value):
            warn_of_undefined_rate(self._rate, threshold)
        extremes = self._rates[model].extreme_counts(self._rate)
        values = [value, *(counts.rate(self._rate).item() for counts in extremes)]
        return value, Bounds(np.fmin.reduce(values), np.fmax.reduce(values))

    def _least_units(self) -> float:
        return least_units(self._state)

    def _noise(self, model: int, other: int | None = None) -> SamplingNoise | None:
        units = self._least_units()
        if not units > 1:
            self._warn_undefined()
            return None
        influences = rate_influences(self._state, model, self._rate, self._thresholds[model])
        if other is not None:
            influences -= rate_influences(self._state, other, self._rate, self._thresholds[other])
        error = math.sqrt(np.square(influences).sum() * units / (units - 1))
        freedom = freedom_of(effective_units(self._state))
        return SamplingNoise(error, freedom, freedom)

    def _ends(
        self, model: int, value: float, noise: SamplingNoise, chance: float
    ) -> tuple[float, float]:
        rates = self._rates[model]
        lower, upper = rates.interval(self._rate, student.quantile_above(chance, rates.freedom))
        return lower.item(), upper.item()

    def _room(self, model: int, value: float, extra_rows: float) -> Margins:
        # The extra rows are tried as each outcome in turn.
        rates = self._rates[model]
        counts = self._counts(model)
        extra_rows *= np.asarray(rates.design_effects(self._rate)).item()
        tried = [value]
        weights = rates.single_row_weights()
        for outcome, count, weight in zip(Outcomes._fields, counts, weights, strict=True):
            tried.append(counts.with_count(outcome, count + extra_rows * weight).rate(self._rate))
        return Margins(value - np.fmin.reduce(tried), np.fmax.reduce(tried) - value)

    def _within_range(self, ends: tuple[float, float], models: list[int]) -> tuple[float, float]:
        return cut_to(ends, range_for(models, rate_limits(self._rate)))


def rate_limits(rate: str) -> Bounds:
    """Return the least and the most that a rate can be."""
    return Bounds(-1.0 if rate == "mcc" else 0.0, 1.0)


def warn_of_undefined_rate(rate: str, threshold: float) -> None:
    """Warn that a rate is NaN."""
    warn(
        f"the {rate} at the threshold {threshold:g} is undefined, and so NaN: it would divide by a "
        "count of 0, as when no row is flagged or a class has no rows",
        UndefinedMetricWarning,
    )
