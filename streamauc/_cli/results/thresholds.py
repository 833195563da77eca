"""Computes the results of two classes at thresholds: those given, chosen, and of the best F1."""

from __future__ import annotations

import contextlib
import math
import warnings
from collections.abc import Mapping
from typing import Any

from streamauc import (
    BinaryAccumulator,
    Confusion,
    Difference,
    GroupedAccumulator,
    NoThresholdError,
    WideBoundsWarning,
)
from streamauc._cli import wording
from streamauc._cli.results.caught import caught_warnings
from streamauc._cli.results.report import (
    GAP_RATES,
    BinaryDetails,
    Breakdown,
    GroupAtThreshold,
    RowResults,
    WantedThresholds,
)
from streamauc._cli.results.segments import with_whole_counts

#: This many groups, the largest, get their rates and gaps at the threshold.
_MOST_GROUPS = 20


def binary_results(
    rows: BinaryAccumulator, sampled_rows: BinaryAccumulator, wanted: WantedThresholds
) -> RowResults:
    """Return the results of a binary model, or of one class against the rest.

    `sampled_rows` are the same rows, in the accumulator that gives their intervals.
    """
    summary = with_whole_counts(rows.summary())
    has_both_classes = not math.isnan(summary["auc"])
    given = tuple(rows.confusion(threshold) for threshold in wanted.given)
    best_f1 = _best_f1(rows)
    chosen = None
    why_none_chosen = None
    if wanted.goal:
        try:
            chosen = _chosen(rows, sampled_rows, wanted.goal)
        except NoThresholdError as error:
            why_none_chosen = wording.in_flags(error)

    reported = [counts.threshold for counts in (*given, best_f1, chosen) if counts is not None]
    # The counts themselves have warned of any threshold that cuts a bucket.
    with caught_warnings():
        intervals = {threshold: sampled_rows.confusion_ci(threshold) for threshold in reported}
    details = BinaryDetails(
        exact=rows.exact,
        thresholds=given,
        eer=rows.eer() if has_both_classes else math.nan,
        ks=rows.ks() if has_both_classes else math.nan,
        best_f1=best_f1,
        chosen=chosen,
        why_none_chosen=why_none_chosen,
        intervals=intervals,
    )
    return RowResults(summary=summary, binary=details)


def _chosen(
    rows: BinaryAccumulator, sampled_rows: BinaryAccumulator, goal: Mapping[str, Any]
) -> Confusion[float]:
    """Choose a threshold. Clusters matter only if it must hold on new rows."""
    return (sampled_rows if "confidence" in goal else rows).operating_point(**goal)


def _best_f1(rows: BinaryAccumulator) -> Confusion[float] | None:
    """Return the counts at the threshold with the best F1, or None if there is none."""
    with contextlib.suppress(NoThresholdError), warnings.catch_warnings():
        # The library would warn of reversed scores, of which `doubts.py` has more to say.
        warnings.simplefilter("ignore", UserWarning)
        warnings.simplefilter("always", WideBoundsWarning)
        return rows.operating_point(maximize="f1")
    return None


def largest_groups(by_group: Breakdown) -> list[Any]:
    """Return the keys of the groups that get gaps, by falling size."""
    by_size = sorted(by_group.segments, key=lambda segment: -segment.n)
    return [segment.key for segment in by_size[:_MOST_GROUPS]]


def groups_at(
    threshold: float,
    groups: GroupedAccumulator,
    sampled_groups: GroupedAccumulator,
    by_group: Breakdown,
) -> tuple[GroupAtThreshold, ...]:
    """Return the largest groups' counts, by falling size, and their gaps from the largest of all.

    `sampled_groups` are the same groups. With clusters, they hold comparisons in few buckets. Their
    gaps are then rougher, and are moved to lie around those of the counts.
    """
    largest, *others = largest_groups(by_group)
    model = None if sampled_groups is groups else by_group.model
    # An undefined rate shows as such, and needs no warning.
    with caught_warnings():
        reference = groups[largest].confusion(threshold)
        results = [GroupAtThreshold(key=largest, counts=reference, gaps={})]
        for key in others:
            counts = groups[key].confusion(threshold)
            gaps = {}
            for rate in GAP_RATES:
                gap = sampled_groups.gap(key, largest, rate, threshold=threshold, model=model)
                gaps[rate] = _moved_to(getattr(counts, rate) - getattr(reference, rate), gap)
            results.append(GroupAtThreshold(key=key, counts=counts, gaps=gaps))
    return tuple(results)


def _moved_to(value: float, gap: Difference) -> Difference:
    """Return the gap with another value, and with its interval moved as far."""
    shift = value - gap.value
    return gap._replace(value=value, lower=gap.lower + shift, upper=gap.upper + shift)
