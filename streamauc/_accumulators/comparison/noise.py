"""How much a comparison's AUCs would vary from one sample of rows to another.

A *unit* is a part of the rows that is taken to be independent of the rest: a row or a cluster while
the rows are kept, and a fold after that.
"""

from __future__ import annotations

import math

import numpy as np

from streamauc._accumulators.comparison.kept_rows import KeptRows
from streamauc._accumulators.comparison.row_sample import RowSample
from streamauc._accumulators.comparison.state import ComparisonState
from streamauc._arrays import Floats
from streamauc._metrics import delong, replication
from streamauc._metrics.auc_interval import class_variances, trust_in_variance
from streamauc._metrics.paired import SamplingNoise
from streamauc._metrics.registry import AUC

#: With fewer clusters than this, the normal p value of Obuchowski's test is far too small.
_FEW_CLUSTERS = 10
#: With fewer rows of a class than this, a sample tells the variance no better than the folds do.
_LEAST_SAMPLED = 256


def effective_units(state: ComparisonState) -> Floats:
    """For each class, return how many units of equal size its units are worth."""
    return replication.effective_counts(state.rows_or_folds.unit_amounts)


def least_units(state: ComparisonState) -> float:
    """Return the effective number of units in the class that has fewer, among those with rows."""
    units = effective_units(state)
    return float(units[units > 0].min())


def freedom_of(units: Floats) -> float:
    """Return the degrees of freedom of an error that rests on so many units of each class."""
    return max(round(units[units > 0].min()) - 1.0, 1.0)


def auc_noise(state: ComparisonState, model: int, other: int | None = None) -> SamplingNoise:
    """Return the noise of a model's AUC, or with `other`, of the difference between two AUCs.

    Each class must have several units.
    """
    data = state.rows_or_folds
    table = data.finest_tables[model]
    if other is None and not state.clustered and not table.weighted:
        # For independent rows of equal weight, the table alone gives DeLong's variance.
        return SamplingNoise(math.sqrt(sum(class_variances(table))))
    if state.sample is not None and _is_large_enough(state.sample, table.effective_rows):
        models = [model] if other is None else [model, other]
        return SamplingNoise(_error_from_sample(state, state.sample, models))

    influences = data.influences(model)
    if other is not None:
        influences = influences - data.influences(other)
    units = effective_units(state)
    has_rows = isinstance(data, KeptRows)
    if has_rows and not state.clustered:
        return SamplingNoise(delong.clustered_standard_error(influences, units))

    error = delong.clustered_standard_error(influences, np.count_nonzero(data.unit_amounts, axis=1))
    freedom = freedom_of(units)
    has_normal_test = has_rows and round(units.min()) >= _FEW_CLUSTERS
    return SamplingNoise(error, freedom, math.inf if has_normal_test else freedom)


def _is_large_enough(sample: RowSample, class_sizes: Floats) -> bool:
    """Say whether the sample has many rows of each class, or all that there are."""
    counts = np.bincount(sample.rows.truth, minlength=2)
    # With weights, the sizes are effective numbers of rows, and 1e-6 allows for their rounding.
    needed = np.minimum(class_sizes - 1e-6, _LEAST_SAMPLED)
    return bool((counts >= needed).all() and class_sizes.min() >= 2)


def _error_from_sample(state: ComparisonState, sample: RowSample, models: list[int]) -> float:
    """Return DeLong's standard error of one model's AUC, or of that less a second model's."""
    tables = [state.table(model) for model in models]
    known_variances = np.sum([class_variances(table) for table in tables], axis=0)
    all_deviations = np.stack(
        [
            delong.placement_deviations(state.table(model), sample.rows.scores[:, model])
            for model in models
        ]
    )

    variance = 0.0
    for side, class_size in enumerate(tables[0].effective_rows):
        deviations = all_deviations[:, side, sample.of_class(side)]
        shares = sample.shares(side)
        # With one model, `deviations[1:]` is empty and nothing is subtracted.
        of_difference = (shares * np.square(deviations[0] - deviations[1:].sum(axis=0))).sum()
        of_each_alone = (shares * np.square(deviations)).sum()
        if tables[0].weighted or of_each_alone == 0:
            variance += of_difference / (class_size - 1)
        else:
            # The tables have each model's own variance, so the sample need only tell how much of
            # that cancels. This takes out most of the luck in which rare rows it holds.
            variance += known_variances[side] * of_difference / of_each_alone
    return math.sqrt(variance)


def independent_rows(state: ComparisonState, model: int) -> Floats:
    """For each class, return how many independent rows would tell as much as these do.

    With clusters, that lies between the number of clusters and the number of rows. Where it lies
    is measured by how much the clusters add to the AUC's variance. While few rows are misranked
    that cannot be measured, so the answer stays near the number of clusters.
    """
    table = state.rows_or_folds.finest_tables[model]
    rows = table.effective_rows
    if not state.clustered:
        return rows
    units = np.minimum(effective_units(state), rows)
    if not units.min() > 1:
        return units
    variance = auc_noise(state, model).error ** 2
    unclustered_variance = sum(class_variances(table))
    if not (variance > 0 and unclustered_variance > 0):
        return units
    measured = np.clip(rows * unclustered_variance / variance, units, rows)
    trust = trust_in_variance(AUC.formula(table).value, rows)
    # This is a geometric mean of the two, weighted by the trust.
    return np.asarray(measured**trust * units ** (1 - trust))
