"""How much a comparison's AUCs vary from sample to sample, and how many rows its own are worth."""

from __future__ import annotations

import math

import numpy as np

from streamauc._accumulators.comparison.kept_rows import KeptRows
from streamauc._accumulators.comparison.row_sample import RowSample
from streamauc._accumulators.comparison.state import PairedState
from streamauc._arrays import Floats
from streamauc._metrics import half_samples, paired
from streamauc._metrics.auc_interval import class_variances, trust_in_variance
from streamauc._metrics.paired import Noise
from streamauc._metrics.registry import AUC

#: With fewer clusters than this, the normal p value of Obuchowski's test is far too small.
_FEW_CLUSTERS = 10
#: With fewer rows of a class than this, a sample tells the variance no better than the folds do.
_LEAST_SAMPLED = 256


def effective_units(state: PairedState) -> Floats:
    """For each class, the independent parts that can be told apart: rows, clusters or folds."""
    return half_samples.effective_counts(state.store.unit_amounts)


def freedom_of(units: Floats) -> float:
    """The degrees of freedom of an error that rests on so many parts of each class."""
    return max(round(units[units > 0].min()) - 1.0, 1.0)


def auc_noise(state: PairedState, a: int, b: int | None = None) -> Noise:
    """Of one model's AUC, or of that less another's. Each class must have several units."""
    store = state.store
    table = store.finest_tables[a]
    if b is None and not state.clustered and not table.weighted:
        return Noise(math.sqrt(sum(class_variances(table))))
    if state.sample is not None and _suffices(state.sample, table.effective_rows):
        return Noise(_sampled_error(state, state.sample, [a] if b is None else [a, b]))

    influences = store.influences(a) if b is None else store.influences(a) - store.influences(b)
    units = effective_units(state)
    is_kept = isinstance(store, KeptRows)
    if is_kept and not state.clustered:
        return Noise(paired.standard_error(influences, units))
    error = paired.standard_error(influences, np.count_nonzero(store.unit_amounts, axis=1))
    freedom = freedom_of(units)
    is_normal = is_kept and round(units.min()) >= _FEW_CLUSTERS
    return Noise(error, freedom, math.inf if is_normal else freedom)


def _suffices(sample: RowSample, sizes: Floats) -> bool:
    counts = np.bincount(sample.rows.truth, minlength=2)
    return bool((counts >= np.minimum(sizes - 1e-6, _LEAST_SAMPLED)).all() and sizes.min() >= 2)


def _sampled_error(state: PairedState, sample: RowSample, models: list[int]) -> float:
    tables = [state.table(model) for model in models]
    known = np.sum([class_variances(table) for table in tables], axis=0)
    each = np.stack(
        [paired.deviations(state.table(model), sample.rows.scores[:, model]) for model in models]
    )
    variance = 0.0
    for side, size in enumerate(tables[0].effective_rows):
        own = each[:, side, sample.of_class(side)]
        shares = sample.shares(side)
        together = (shares * np.square(own[0] - own[1:].sum(axis=0))).sum()
        apart = (shares * np.square(own)).sum()
        if tables[0].weighted or apart == 0:
            variance += together / (size - 1)
        else:
            # The tables have each model's own variance, so the sample need only tell how much of
            # that cancels. This takes out most of the luck in which rare rows it holds.
            variance += known[side] * together / apart
    return math.sqrt(variance)


def independent_rows(state: PairedState, model: int) -> Floats:
    """For each class, how many independent rows would tell as much.

    With clusters that lies between their number and the rows', by how much they add to the AUC's
    variance. While few rows are misranked that cannot be measured, and it stays near the former.
    """
    table = state.store.finest_tables[model]
    rows = table.effective_rows
    if not state.clustered:
        return rows
    units = np.minimum(effective_units(state), rows)
    if not units.min() > 1:
        return units
    variance = auc_noise(state, model).error ** 2
    unclustered = sum(class_variances(table))
    if not (variance > 0 and unclustered > 0):
        return units
    measured = np.clip(rows * unclustered / variance, units, rows)
    trust = trust_in_variance(AUC.formula(table).value, rows)
    return np.asarray(measured**trust * units ** (1 - trust))
