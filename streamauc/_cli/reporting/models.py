"""The accumulators that a report fills."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamauc import (
    BinaryAccumulator,
    ComparisonAccumulator,
    GroupedAccumulator,
    MulticlassAccumulator,
    MultilabelAccumulator,
)
from streamauc._cli.flags import ReportOptions
from streamauc._cli.reading.file_rows import Batch
from streamauc._cli.rendering.contents import Model
from streamauc._cli.rendering.paired import Paired

MAX_PERIODS = 10_000
_PERIOD_BUCKETS = 8192
# A comparison's buckets have counts for every fold, so all of its models share a limit.
_PAIRED_BUCKETS = 1 << 19
_MOST_CLUSTERED_PARTS, _PART_BUCKETS = 400, 512


def feed(models: list[Model], paired: Paired | None, batch: Batch) -> None:
    """Each model has a column of scores, unless one has them all."""
    groups = {} if batch.groups is None else {"groups": batch.groups}
    several = isinstance(models[0].state, MulticlassAccumulator | MultilabelAccumulator)
    columns = [np.stack(batch.scores, axis=1)] if several else batch.scores
    numbers = None
    if batch.seconds is not None:
        numbers = (batch.seconds * 1e6).round().astype(np.int64) // models[0].every
    for model, scores in zip(models, columns, strict=True):
        model.state.update(batch.labels, scores, batch.weights, **groups)
        if model.periods is not None:
            try:
                model.periods.update(batch.labels, scores, batch.weights, groups=numbers)
            except ValueError:  # the rows themselves have just been accepted
                raise ValueError(f"there are over {MAX_PERIODS:,} periods; raise --every") from None
    if paired:
        rows = batch.labels, dict(zip(paired.overall, columns, strict=True)), batch.weights
        paired.overall.update(*rows, clusters=batch.clusters)
        for sort, acc in list(paired.parts.items()):
            keys = batch.groups if sort == "group" else numbers
            try:
                acc.update(*rows, groups=keys, clusters=batch.clusters)
            except ValueError:  # there are too many, and they go without intervals
                del paired.parts[sort]


def paired_for(models: list[Model], options: ReportOptions) -> Paired | None:
    names, first = [model.name for model in models], models[0].state
    if options.fail_if_worse and len(names) == 1:
        raise ValueError("--fail-if-worse needs several models of two classes, each a --score")
    if len(names) == 1 and not options.cluster:
        return None
    budget = min(first.max_buckets or _PAIRED_BUCKETS, _PAIRED_BUCKETS // len(names))
    labels: dict[str, Any] = {"pos_label": options.pos_label, "ignore_label": options.ignore_label}
    overall = ComparisonAccumulator(
        names, max_buckets=budget, adaptive=options.adaptive, thresholds=first.thresholds, **labels
    )
    part = ComparisonAccumulator(names, max_buckets=_PART_BUCKETS, adaptive=True, **labels)
    parts = {
        sort: GroupedAccumulator(of=part, max_groups=_MOST_CLUSTERED_PARTS)
        for sort, column in (("group", options.by), ("time", options.time))
        if column and options.cluster
    }
    return Paired(overall, bool(options.cluster), parts)


def models_for(
    labels: list[str], scores: list[str], classes: list[Any] | None, options: ReportOptions
) -> list[Model]:
    """`labels` and `scores` are the names of columns."""
    settings: dict[str, Any] = {
        "ignore_label": options.ignore_label,
        "thresholds": options.thresholds,
        "adaptive": options.adaptive,
    }
    if options.exact or options.max_buckets:
        settings["max_buckets"] = None if options.exact else options.max_buckets
    if classes or len(labels) > 1:
        if options.by or options.time:
            raise ValueError(
                "--by and --time need two classes; report one class or label at a time"
            )
        if options.cluster:
            raise ValueError("--cluster needs two classes; report one class or label at a time")
        if classes:
            return [
                Model(
                    "multiclass",
                    MulticlassAccumulator(classes, softmax=options.softmax, **settings),
                )
            ]
        return [
            Model(
                "multilabel", MultilabelAccumulator(labels, pos_label=options.pos_label, **settings)
            )
        ]

    settings["pos_label"] = options.pos_label
    kind = GroupedAccumulator if options.by else BinaryAccumulator
    models = [Model(name, kind(**settings)) for name in scores]
    for model in models if options.time else ():
        model.every = round(1e6 * (86_400 if options.every is None else options.every))
        if not 0 < model.every <= 10**17:
            raise ValueError("--every must be above 0, and under 3,000 years")
        limits: dict[str, Any] = {"max_groups": MAX_PERIODS, "max_buckets": _PERIOD_BUCKETS}
        model.periods = GroupedAccumulator(**limits | settings)
    return models
