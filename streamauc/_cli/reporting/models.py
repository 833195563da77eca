"""The accumulators that a report fills."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from streamauc import (
    BinaryAccumulator,
    ComparisonAccumulator,
    GroupedAccumulator,
    MulticlassAccumulator,
    MultilabelAccumulator,
)
from streamauc._cli.flags import ReportOptions, softmax_of
from streamauc._cli.periods import Periods
from streamauc._cli.reading.file_rows import Batch
from streamauc._cli.rendering.contents import Model
from streamauc._cli.rendering.paired import Paired

MAX_PERIODS = 10_000
#: For each period. Over four classes share that of four, down to the second number each.
_PERIOD_BUCKETS, _CLASS_BUCKETS = 8192, 1024
# A comparison's buckets have counts for every fold, so its models share a limit on what is asked.
_PAIRED_BUCKETS = 1 << 19
_MOST_CLUSTERED_PARTS, _PART_BUCKETS = 400, 512


def feed(models: list[Model], paired: Paired | None, batch: Batch) -> None:
    """Each model has a column of scores, unless one has them all."""
    groups = {} if batch.groups is None else {"groups": batch.groups}
    several = len(batch.scores) > len(models)
    columns = [np.stack(batch.scores).T] if several else batch.scores
    every = models[0].every
    numbers = every.numbers(batch.seconds) if every and batch.seconds is not None else None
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
    labels: dict[str, Any] = {"pos_label": options.pos_label, "ignore_label": options.ignore_label}
    # Unless a flag says otherwise, the settings are the library's, and so the answers are too.
    settings: dict[str, Any] = {
        "adaptive": options.adaptive or None,
        "thresholds": first.thresholds,
    }
    if options.exact or options.max_buckets:
        asked = first.max_buckets or _PAIRED_BUCKETS
        settings["max_buckets"] = min(asked, _PAIRED_BUCKETS // len(names))
    overall = ComparisonAccumulator(names, **settings, **labels)
    part = ComparisonAccumulator(names, max_buckets=_PART_BUCKETS, adaptive=True, **labels)
    parts = {
        sort: GroupedAccumulator(of=part, max_groups=_MOST_CLUSTERED_PARTS)
        for sort, column in (("group", options.by), ("time", options.time))
        if column and options.cluster
    }
    return Paired(overall, bool(options.cluster), parts)


def models_for(
    scores: list[str],
    classes: list[Any] | None,
    labels: list[Any] | None,
    every: Periods | None,
    options: ReportOptions,
) -> list[Model]:
    """A model for each of the `scores`, or one for all `classes`, or all multilabel `labels`."""
    settings: dict[str, Any] = {
        "ignore_label": options.ignore_label,
        "thresholds": options.thresholds,
        "adaptive": options.adaptive or None,
    }
    if options.exact or options.max_buckets:
        settings["max_buckets"] = None if options.exact else options.max_buckets
    empty: Any = partial(BinaryAccumulator, pos_label=options.pos_label)
    names = scores
    if classes:
        empty = partial(MulticlassAccumulator, classes, softmax=softmax_of(options))
        names = ["multiclass"]
    elif labels:
        empty = partial(MultilabelAccumulator, labels, pos_label=options.pos_label)
        names = ["multilabel"]
    if (classes or labels) and options.cluster:
        raise ValueError("--cluster needs two classes; report one class or label at a time")

    models = [Model(name, empty(**settings), every=every) for name in names]
    for model in models:
        if options.by:
            model.state = GroupedAccumulator(of=model.state)
        if every:
            budget = max(
                4 * _PERIOD_BUCKETS // max(len(classes or labels or ()), 4), _CLASS_BUCKETS
            )
            period = empty(**{"max_buckets": budget} | settings)
            model.periods = GroupedAccumulator(of=period, max_groups=MAX_PERIODS)
    return models
