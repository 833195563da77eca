"""Writes the largest groups' rates and gaps at many thresholds, which `gaps.js` reads.

A *gap* is a group's rate less that of the largest group.
"""

from typing import Any

import numpy as np

from streamauc import BinaryAccumulator, Buckets, GroupedAccumulator
from streamauc._arrays import Array
from streamauc._cli.rendering.json_report import JsonObject
from streamauc._cli.rendering.page.packing import FLOAT32, packed, packed_bytes
from streamauc._cli.rendering.page.stop_choice import evenly_spread, round_numbers
from streamauc._cli.results.report import GAP_RATES, ModelReport
from streamauc._cli.results.thresholds import groups_at, largest_groups

#: More thresholds than this would be finer than the slider.
_MOST_THRESHOLDS = 600
#: With clusters each gap is measured by itself, in some milliseconds. A page gets about so many.
_MOST_CLUSTERED_GAPS = 300
#: Each rate of each group has its value, and the two ends of its gap's interval.
_NUMBERS = 3


def thresholds_for(
    model: ModelReport, buckets: Buckets, reported: list[float], byte_limit: float, model_count: int
) -> Array:
    """Return the rising thresholds at which a model gets gaps. It may have none."""
    if model.by_group is None or model.sampled_groups is None or len(model.by_group.segments) < 2:
        return np.empty(0)
    rates = len(largest_groups(model.by_group)) * len(GAP_RATES)
    most = min(int(byte_limit / packed_bytes(rates * _NUMBERS, FLOAT32)), _MOST_THRESHOLDS)
    if _is_clustered(model):
        most = min(most, _MOST_CLUSTERED_GAPS // (rates * model_count))

    chosen = reported[: max(most, 1)]
    spare = max(most - len(chosen), 0)
    if len(buckets.lowest) <= spare:
        return np.union1d(chosen, buckets.lowest)
    # Two thirds are spread over the rows, and the rest are round numbers, which people type.
    spread = buckets.lowest[evenly_spread(buckets, spare - spare // 3)]
    return np.unique([*chosen, *spread, *round_numbers(spread, spare // 3)])


def gaps_at(model: ModelReport, thresholds: Array) -> JsonObject | None:
    """Return the groups' names, and their numbers by threshold, by group and by rate."""
    if len(thresholds) == 0:
        return None
    assert model.by_group is not None
    keys = largest_groups(model.by_group)
    if _is_clustered(model):
        values = np.array([_clustered_gaps(model, threshold) for threshold in thresholds.tolist()])
    else:
        assert model.groups is not None
        values = _independent_gaps(model.groups, keys, thresholds)
    return {
        "names": [model.by_group.name_of_key(key) for key in keys],
        "groupCount": len(model.by_group.segments),
        "rates": list(GAP_RATES),
        "thresholds": packed(thresholds),
        "values": packed(values, FLOAT32),
    }


def _is_clustered(model: ModelReport) -> bool:
    """Whether the groups' intervals come from comparisons, which know the clusters."""
    return model.sampled_groups is not model.groups


def _clustered_gaps(model: ModelReport, threshold: float) -> Array:
    """Return the numbers at one threshold, as the report's own table of gaps has them."""
    assert model.groups is not None
    assert model.sampled_groups is not None
    assert model.by_group is not None
    groups = groups_at(threshold, model.groups, model.sampled_groups, model.by_group)
    values = np.full((len(groups), len(GAP_RATES), _NUMBERS), np.nan)
    for of_group, group in zip(values, groups, strict=True):
        for of_rate, rate in zip(of_group, GAP_RATES, strict=True):
            of_rate[0] = getattr(group.counts, rate)
            if rate in group.gaps:
                of_rate[1:] = group.gaps[rate].lower, group.gaps[rate].upper
    return values


def _independent_gaps(groups: GroupedAccumulator, keys: list[Any], thresholds: Array) -> Array:
    """Return what `GroupedAccumulator.gap` would, for all thresholds at once.

    Without clusters the groups' errors are unrelated, so their margins add as noise (Zou and
    Donner, 2008).
    """
    estimates = [_rates_with_intervals(groups[key], thresholds) for key in keys]
    rates, lower, upper = np.stack(estimates, axis=2)
    down = rates - lower
    up = upper - rates
    gaps = rates - rates[:, :1]
    gap_lower = gaps - np.hypot(down, up[:, :1])
    gap_upper = gaps + np.hypot(up, down[:, :1])
    return np.stack([rates, gap_lower, gap_upper], axis=-1)


def _rates_with_intervals(rows: BinaryAccumulator, thresholds: Array) -> Array:
    """Return one group's rates, lower ends and upper ends, each by threshold and by rate."""
    counts = rows.confusion(thresholds)
    intervals = rows.confusion_ci(thresholds)
    by_rate = [[getattr(counts, rate), *getattr(intervals, rate)] for rate in GAP_RATES]
    return np.stack(by_rate, axis=-1)
