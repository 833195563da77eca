"""The confidence intervals of all binary groups, as columns. Small groups go many at a time."""

from __future__ import annotations

import numpy as np

from streamauc._accumulators.base import results
from streamauc._accumulators.grouped.binary_groups import BinaryGroups
from streamauc._arrays import Array, Floats
from streamauc._metrics.auc_interval import AucNoise, critical_z
from streamauc._metrics.bounds import running_sums
from streamauc._metrics.confusion import confusion
from streamauc._metrics.rate_interval import (
    INDEPENDENT,
    RATES,
    Outcomes,
    RatesAt,
    rate_interval,
    row_weights,
)


def auc_intervals(groups: BinaryGroups, areas: Floats, level: float) -> dict[str, Array]:
    """Return each group's `auc_ci` as `ci_lower` and `ci_upper`, given its AUC."""
    sizes = groups.effective_rows()
    critical = critical_z(level)
    ends = np.full((2, len(areas)), np.nan)
    for numbers, stack in groups.small.stacks(groups.row_counts):
        noise = AucNoise.of_table(stack, areas[numbers], sizes[:, numbers])
        ends[:, numbers] = noise.interval(critical)
    for number in groups.large:
        ends[:, number] = AucNoise.of_table(groups.table(number), areas[number]).interval(critical)
    return {"ci_lower": ends[0], "ci_upper": ends[1]}


def rates_at(groups: BinaryGroups, threshold: float, level: float | None) -> dict[str, Array]:
    """Return each group's counts and rates at a threshold, and with a level, their intervals."""
    counts, weights = _of_small_groups(groups, threshold)
    large_rates = {}
    for number in groups.large:
        table = groups.table(number)
        results.warn_of_cut_buckets(table, np.array([threshold]))
        of_group = Outcomes.of(confusion(table, np.array(threshold)))
        for column, count in zip(counts, of_group, strict=True):
            column[number] = count
        large_rates[number] = RatesAt(table, np.array([threshold]), INDEPENDENT)

    columns: dict[str, Array] = counts._asdict()
    for rate in RATES:
        columns[rate] = counts.rate(rate)
        if level is None:
            continue
        critical = critical_z(level)
        ends = np.stack(rate_interval(rate, counts, weights, critical))
        for number, rates in large_rates.items():
            ends[:, [number]] = rates.interval(rate, critical)
        columns[f"{rate}_ci_lower"] = ends[0]
        columns[f"{rate}_ci_upper"] = ends[1]
    return columns


def _of_small_groups(groups: BinaryGroups, threshold: float) -> tuple[Outcomes, Outcomes]:
    """Return the counts of each small group, and the weight of a typical row of each outcome."""
    small = groups.small
    group_count = len(groups.keys)
    dtype = np.int64 if groups.weight_squares is None else np.float64
    counts = np.zeros((len(Outcomes._fields), group_count), dtype)
    weights = np.ones(counts.shape)
    sizes = groups.effective_rows()
    first_flagged = np.diff(running_sums((small.scores < threshold).astype(np.int64))[small.starts])

    for numbers, stack in small.stacks(groups.row_counts):
        first = first_flagged[numbers, None]
        is_flagged = np.arange(len(stack)) >= first
        fp, tp = (stack.counts * is_flagged).sum(axis=-1)
        tn, fn = (stack.counts * ~is_flagged).sum(axis=-1)
        counts[:, numbers] = Outcomes(tp, fp, fn, tn)
        if stack.weighted:
            weights[:, numbers] = np.squeeze(row_weights(stack, first, sizes[:, numbers]), axis=-1)
    return Outcomes(*counts), Outcomes(*weights)
