"""What a comparison's units show of the noise in a model's rates, such as the effect of clusters.

A unit's *influence* is what its own counts add to a rate's error. A rate's *design effect* is its
variance, divided by the variance that it would have if the rows were independent.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from streamauc._accumulators.comparison.kept_rows import KeptRows
from streamauc._accumulators.comparison.noise import effective_units, freedom_of
from streamauc._accumulators.comparison.state import ComparisonState
from streamauc._arrays import Floats
from streamauc._metrics import clusters
from streamauc._metrics.auc_interval import trust_in_rows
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

#: Of more thresholds than twice this, so many are measured from each end, ever further apart. The
#: others are interpolated.
_MEASURED_THRESHOLDS = 16


def rates_at(state: ComparisonState, model: int, threshold: float) -> RatesAt:
    """Return a model's rates at one threshold, with noise that allows for the clusters."""
    table = state.rows_or_folds.finest_tables[model]
    return RatesAt(table, np.array([threshold]), dependence_of(state, model, table))


def rate_influences(state: ComparisonState, model: int, rate: str, threshold: float) -> Floats:
    """Return what each unit adds to the error of a model's rate."""
    by_unit = _outcomes_by_unit(state, model, threshold)
    totals = _totals(by_unit)
    influences = np.zeros(len(by_unit.tp))
    for slope, amounts, total in zip(totals.sensitivities(rate), by_unit, totals, strict=True):
        if total > 0:
            influences += slope * (amounts / total)
    return influences


def dependence_of(state: ComparisonState, model: int, table: Table) -> Dependence:
    """Return what a model's units show of the noise in its rates, beyond what `table` shows.

    That is the effect of clusters, and of weights that shared buckets hide.
    """
    hides_weights = table.weighted and table.level != 0
    if not (state.rows and (state.clustered or hides_weights)):
        return INDEPENDENT

    def design_effects(rate: str, thresholds: Floats) -> Floats:
        return _at_each(thresholds, partial(_design_effect, state, model, table, rate))

    def correlations(share: str, other: str, thresholds: Floats) -> Floats:
        return _at_each(thresholds, partial(_correlation, state, model, share, other))

    return Dependence(design_effects, correlations, freedom_of(effective_units(state)))


def _outcomes_by_unit(state: ComparisonState, model: int, threshold: float) -> Outcomes:
    """Return each unit's counts."""
    negatives, positives = state.rows_or_folds.unit_amounts
    fp, tp = state.rows_or_folds.flagged_amounts(model, threshold)
    # With weights, rounding could leave a difference just under 0.
    return Outcomes(tp, fp, np.maximum(positives - tp, 0), np.maximum(negatives - fp, 0))


def _totals(by_unit: Outcomes) -> Outcomes:
    return Outcomes(*(amounts.sum() for amounts in by_unit))


def _at_each(thresholds: Floats, measure: Callable[[float], float]) -> Floats:
    """Measure something that changes slowly with the threshold. Among many, interpolate."""
    rising, ranks = np.unique(thresholds, return_inverse=True)
    measured_ranks = np.arange(len(rising))
    if len(rising) > 2 * _MEASURED_THRESHOLDS:
        from_end = np.geomspace(1, len(rising) / 2, _MEASURED_THRESHOLDS).astype(np.int64)
        measured_ranks = np.union1d(from_end - 1, len(rising) - from_end)
    if len(measured_ranks) == 0:
        return np.empty(0)
    measured = [measure(rising[rank]) for rank in measured_ranks]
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

    totals = _totals(by_unit)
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
    counts = _totals(_outcomes_by_unit(state, model, threshold))
    if min(counts) == 0:
        return cautious

    weights = RatesAt(table, np.array([threshold]), INDEPENDENT).single_row_weights()
    variance = np.square(rate_influences(state, model, "mcc", threshold)).sum()
    measured = max(variance / standard_error("mcc", counts, weights) ** 2, 1.0)
    trust = trust_in_rows(np.divide(counts, weights).min() / cautious)
    return float(measured**trust * max(cautious, measured) ** (1 - trust))


def _correlation(
    state: ComparisonState, model: int, share: str, other: str, threshold: float
) -> float:
    """Return the correlation of two shares' errors. It is drawn towards 0 if few units show it."""
    by_unit = _outcomes_by_unit(state, model, threshold)
    influences = []
    units = len(by_unit.tp)
    for name in (share, other):
        hits, misses = map(by_unit.total, HITS_AND_MISSES[name])
        units = min(units, int(np.count_nonzero(hits)), int(np.count_nonzero(misses)))
        if units == 0:
            return 0.0
        influences.append(hits / hits.sum() - misses / misses.sum())
    first, second = influences
    scale = np.linalg.norm(first) * np.linalg.norm(second)
    return float(trust_in_rows(units) * (first @ second) / scale) if scale > 0 else 0.0
