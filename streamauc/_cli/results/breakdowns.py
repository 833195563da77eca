"""Computes one model's results for each class or group, with a verdict on each.

Each of those is a *segment*, and its *verdict* says whether its AUC stands out from the others'.
Periods are segments too, and are in `history.py`. A `model` is only the model's name.
"""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

from streamauc import (
    GroupedAccumulator,
    MulticlassAccumulator,
    MultilabelAccumulator,
    UndefinedMetricWarning,
)
from streamauc._cli import wording
from streamauc._cli.results import segments, thresholds
from streamauc._cli.results.caught import caught_warnings
from streamauc._cli.results.judging import Judge
from streamauc._cli.results.models import Comparisons
from streamauc._cli.results.report import Breakdown, Segment, WantedThresholds

#: Groups of one row are pooled if they have so many times the rows of the other small groups.
_MANY_TIMES = 4
_SMALL_GROUP = 100


def by_class(
    model: Any,
    rows: MulticlassAccumulator | MultilabelAccumulator,
    wanted: WantedThresholds,
    judge: Judge,
) -> Breakdown:
    """Return the results of each class against the rest."""
    classes = []
    with warnings.catch_warnings():
        # The model's summary has already named the classes that lack a metric.
        warnings.simplefilter("ignore", UndefinedMetricWarning)
        for label in rows:
            class_rows = rows[label]
            results = thresholds.binary_results(class_rows, class_rows, wanted)
            interval = class_rows.auc_ci()
            classes.append(
                Segment(
                    key=label, summary=results.summary, binary=results.binary, interval=interval
                )
            )
    return judge.judged(Breakdown("class", model, tuple(classes)))


def by_group(
    model: Any, grouped: GroupedAccumulator, clusters: Comparisons | None, judge: Judge
) -> Breakdown:
    """Return the results of each group. If there are `clusters`, the intervals come from them."""
    if clusters is None:
        groups = segments.of_groups(grouped)
    else:
        groups = segments.of_clustered_groups(grouped, clusters.by_segment.get("group"), model)
    groups = _in_natural_order(groups)
    rest = _pooled_rest(grouped, groups) if clusters is None else []
    judged = judge.judged(Breakdown("group", model, (*groups, *rest)), stand_ins=len(rest))
    return replace(judged, segments=judged.segments[: len(groups)])


def by_compared_group(model: Any, comparisons: Comparisons, judge: Judge) -> Breakdown:
    """Return a model's results in each group of a saved comparison."""
    groups = _in_natural_order(segments.of_compared_groups(comparisons, model))
    return judge.judged(Breakdown("group", model, tuple(groups)))


def _pooled_rest(grouped: GroupedAccumulator, groups: list[Segment]) -> list[Segment]:
    """Pool the groups of a single row, if nearly all the small groups are such.

    That is a last resort, as their pooled AUC reflects how one group lies beside the next.
    """
    single = {group.key for group in groups if group.n == 1}
    other_small_rows = sum(group.n for group in groups if 1 < group.n <= _SMALL_GROUP)
    if len(single) in (0, len(groups)) or len(single) < _MANY_TIMES * other_small_rows:
        return []
    with caught_warnings():
        _, rest = segments.of_groups(grouped.regroup(lambda key: int(key in single)))
    return [rest]


def _in_natural_order(groups: list[Segment]) -> list[Segment]:
    """Sort groups whose keys have text so that v2 comes before v10, and the null group last."""
    if not groups or not isinstance(groups[0].key, str | tuple):
        return groups
    return sorted(groups, key=lambda each: (each.key is None, wording.natural_sort_key(each.key)))
