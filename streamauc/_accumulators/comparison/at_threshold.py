"""A comparison's rates at a threshold, such as precision, with their intervals and tests.

A rate is a smooth function of four counts, so its noise needs no replicates. Each unit's
*influence* is what its own counts add to the rate's error.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import partial

import numpy as np

from streamauc._accumulators.base import results
from streamauc._accumulators.comparison.inference import Inference, cut_to, range_for
from streamauc._accumulators.comparison.kept_rows import KeptRows
from streamauc._accumulators.comparison.noise import effective_units, freedom_of, least_units
from streamauc._accumulators.comparison.state import ComparisonState
from streamauc._arrays import Floats
from streamauc._metrics import clusters, student
from streamauc._metrics.auc_interval import trust_in_rows
from streamauc._metrics.bounds import Bounds
from streamauc._metrics.confusion import confusion
from streamauc._metrics.paired import Margins, SamplingNoise
from streamauc._metrics.rate_interval import (
    HITS_AND_MISSES,
    INDEPENDENT,
    Dependence,
    Outcomes,
    RatesAt,
    pooled_weight,
    standard_error,
)
from streamauc._sketch.table import Table
from streamauc._warnings import UndefinedMetricWarning, warn

#: For more thresholds than twice this, design effects are measured at so many from each end, ever
#: further apart, and interpolated between those.
_MEASURED_THRESHOLDS = 16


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


def rates_at(state: ComparisonState, model: int, threshold: float) -> RatesAt:
    """Return a model's rates at one threshold, with noise that allows for the clusters."""
    table = state.rows_or_folds.finest_tables[model]
    return RatesAt(table, np.array([threshold]), dependence_of(state, model, table))


def _outcomes_by_unit(state: ComparisonState, model: int, threshold: float) -> Outcomes:
    """Return each unit's counts."""
    negatives, positives = state.rows_or_folds.unit_amounts
    fp, tp = state.rows_or_folds.flagged_amounts(model, threshold)
    # With weights, rounding could leave a difference just under 0.
    return Outcomes(tp, fp, np.maximum(positives - tp, 0), np.maximum(negatives - fp, 0))


def rate_influences(state: ComparisonState, model: int, rate: str, threshold: float) -> Floats:
    """Return what each unit adds to the error of a model's rate."""
    by_unit = _outcomes_by_unit(state, model, threshold)
    totals = Outcomes(*(amounts.sum() for amounts in by_unit))
    influences = np.zeros(len(by_unit.tp))
    for slope, amounts, total in zip(totals.sensitivities(rate), by_unit, totals, strict=True):
        if total > 0:
            influences += slope * (amounts / total)
    return influences


# What clusters add to a rate's variance


def dependence_of(state: ComparisonState, model: int, table: Table) -> Dependence:
    """Return what a model's units show of the noise in its rates, beyond what `table` shows.

    That is the effect of clusters, and of weights that shared buckets hide.
    """
    hides_weights = table.weighted and table.level != 0
    if not (state.rows and (state.clustered or hides_weights)):
        return INDEPENDENT
    effects = partial(_design_effects, state, model, table)
    return Dependence(effects, freedom_of(effective_units(state)))


def _design_effects(
    state: ComparisonState, model: int, table: Table, rate: str, thresholds: Floats
) -> Floats:
    """Return the factor by which a rate's variance grows, at each threshold."""
    rising, ranks = np.unique(thresholds, return_inverse=True)
    measured_ranks = np.arange(len(rising))
    if len(rising) > 2 * _MEASURED_THRESHOLDS:
        from_end = np.geomspace(1, len(rising) / 2, _MEASURED_THRESHOLDS).astype(np.int64)
        measured_ranks = np.union1d(from_end - 1, len(rising) - from_end)
    if len(measured_ranks) == 0:
        return np.empty(0)
    measured = [_design_effect(state, model, table, rate, rising[rank]) for rank in measured_ranks]
    return np.asarray(np.interp(ranks, measured_ranks, measured))


def _design_effect(
    state: ComparisonState, model: int, table: Table, rate: str, threshold: float
) -> float:
    """Return a rate's size if its rows were independent, over the size that its units show."""
    if rate == "mcc":
        return _design_effect_of_mcc(state, model, table, threshold)
    hit_outcomes, miss_outcomes = HITS_AND_MISSES[rate]
    by_unit = _outcomes_by_unit(state, model, threshold)
    hits = by_unit.total(hit_outcomes)
    trials = hits + by_unit.total(miss_outcomes)
    if not trials.any():
        return 1.0

    totals = Outcomes(*(amounts.sum() for amounts in by_unit))
    weights = RatesAt(table, np.array([threshold]), INDEPENDENT).single_row_weights()
    share = hits.sum() / trials.sum()
    from_hits = (1 - share) * pooled_weight(totals, weights, hit_outcomes)
    from_misses = share * pooled_weight(totals, weights, miss_outcomes)
    rows = float(trials.sum() / (from_hits + from_misses))

    size = clusters.share_size(hits, trials, rows, isinstance(state.rows_or_folds, KeptRows))
    return max(rows, 1.0) if size is None else rows / size.rows


def _design_effect_of_mcc(
    state: ComparisonState, model: int, table: Table, threshold: float
) -> float:
    """Measure the effect on Matthews' coefficient, which is no share.

    While an outcome is rare that cannot be measured, and it stays near the most that a share has.
    """
    shares = ("precision", "recall", "fpr")
    cautious = max(_design_effect(state, model, table, share, threshold) for share in shares)
    counts = Outcomes(*(amounts.sum() for amounts in _outcomes_by_unit(state, model, threshold)))
    if min(counts) == 0:
        return cautious

    weights = RatesAt(table, np.array([threshold]), INDEPENDENT).single_row_weights()
    variance = np.square(rate_influences(state, model, "mcc", threshold)).sum()
    measured = max(variance / standard_error("mcc", counts, weights) ** 2, 1.0)
    trust = trust_in_rows(np.divide(counts, weights).min() / cautious)
    return float(measured**trust * max(cautious, measured) ** (1 - trust))
