"""Makes the accumulators that the flags of `report` call for, and feeds them each batch."""

from __future__ import annotations

from collections.abc import Callable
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
from streamauc._arrays import Array
from streamauc._cli.flags import ReportOptions, softmax_of
from streamauc._cli.periods import Periods
from streamauc._cli.reading.file_rows import CleanRows, mark_of_missing_entries
from streamauc._cli.results.checks import NEEDS_SEVERAL_MODELS
from streamauc._cli.results.models import Comparisons, ModelAccumulators
from streamauc._cli.results.report import MOST_CLUSTERED_SEGMENTS

_MOST_PERIODS = 10_000
#: The limits on the buckets of each class in one period.
_MOST_PERIOD_BUCKETS = 8192
_FEWEST_PERIOD_BUCKETS = 1024
#: Between those limits, a period's classes share this many.
_SHARED_PERIOD_BUCKETS = 4 * _MOST_PERIOD_BUCKETS
#: A comparison's buckets are costly, as each has counts for every resampling fold. So even with
#: --exact, its models share this many.
_COMPARISON_BUCKETS = 1 << 19
#: With --cluster, the buckets of the small comparison that each group or period gets.
_CLUSTERED_SEGMENT_BUCKETS = 512


def empty_models(
    scores: list[str],
    classes: list[Any] | None,
    labels: list[Any] | None,
    every: Periods | None,
    options: ReportOptions,
) -> list[ModelAccumulators]:
    """Return a model for each of the `scores`, or one for all `classes` or multilabel `labels`."""
    if (classes or labels) and options.cluster:
        raise ValueError("--cluster needs two classes; report one class or label at a time")
    make: Callable[..., Any]
    if classes:
        make = partial(MulticlassAccumulator, classes, softmax=softmax_of(options))
        names = ["multiclass"]
    elif labels:
        make = partial(MultilabelAccumulator, labels, pos_label=options.pos_label)
        names = ["multilabel"]
    else:
        make = partial(BinaryAccumulator, pos_label=options.pos_label)
        names = scores

    settings = _settings(options)
    if labels and options.drop_missing:
        settings["ignore_label"] = mark_of_missing_entries(options)
    class_count = len(classes or labels or ["positive"])
    models = []
    for name in names:
        model = ModelAccumulators(name, make(**settings), every=every)
        if options.by:
            model.accumulator = GroupedAccumulator(of=model.accumulator)
        if every:
            period_settings = {"max_buckets": _period_buckets(class_count), **settings}
            model.periods = GroupedAccumulator(of=make(**period_settings), max_groups=_MOST_PERIODS)
        models.append(model)
    return models


def _settings(options: ReportOptions) -> dict[str, Any]:
    """Return the keyword arguments that every kind of accumulator takes."""
    settings: dict[str, Any] = {
        "ignore_label": options.ignore_label,
        "thresholds": options.thresholds,
        "adaptive": options.adaptive or None,
    }
    if options.exact:
        settings["max_buckets"] = None
    elif options.max_buckets:
        settings["max_buckets"] = options.max_buckets
    return settings


def _period_buckets(class_count: int) -> int:
    """Return how many buckets each class has in a period, unless a flag says otherwise."""
    share = _SHARED_PERIOD_BUCKETS // class_count
    return max(min(share, _MOST_PERIOD_BUCKETS), _FEWEST_PERIOD_BUCKETS)


def empty_comparisons(
    models: list[ModelAccumulators], options: ReportOptions
) -> Comparisons | None:
    """Return the comparisons that several models or `--cluster` need, or None if neither is so."""
    if len(models) == 1 and options.fail_if_worse:
        raise ValueError(NEEDS_SEVERAL_MODELS)
    if len(models) == 1 and not options.cluster:
        return None

    make = partial(
        ComparisonAccumulator,
        [model.name for model in models],
        pos_label=options.pos_label,
        ignore_label=options.ignore_label,
    )
    first = models[0].accumulator
    # Unless a flag says otherwise, the settings are the library's, and so the answers are too.
    settings: dict[str, Any] = {
        "adaptive": options.adaptive or None,
        "thresholds": first.thresholds,
    }
    if options.exact or options.max_buckets:
        asked_for = first.max_buckets or _COMPARISON_BUCKETS
        settings["max_buckets"] = min(asked_for, _COMPARISON_BUCKETS // len(models))
    comparisons = Comparisons(make(**settings), clustered=bool(options.cluster))

    if options.cluster:
        template = make(max_buckets=_CLUSTERED_SEGMENT_BUCKETS, adaptive=True)
        for dimension, column in (("group", options.by), ("time", options.time)):
            if column:
                grouped = GroupedAccumulator(of=template, max_groups=MOST_CLUSTERED_SEGMENTS)
                comparisons.by_segment[dimension] = grouped
    return comparisons


def feed(
    models: list[ModelAccumulators], comparisons: Comparisons | None, batch: CleanRows
) -> None:
    """Add a batch to every accumulator."""
    scores = batch.scores
    if len(scores) > len(models):
        # The one model has a column of scores for each class or label.
        scores = [np.stack(scores).T]
    every = models[0].every
    period_numbers = None
    if every is not None and batch.seconds is not None:
        period_numbers = every.numbers(batch.seconds)

    for model, model_scores in zip(models, scores, strict=True):
        _feed_model(model, batch, model_scores, period_numbers)
    if comparisons is not None:
        _feed_comparisons(comparisons, batch, scores, period_numbers)


def _feed_model(
    model: ModelAccumulators, batch: CleanRows, scores: Array, period_numbers: Array | None
) -> None:
    """Add a batch to one model, and to its periods."""
    if batch.groups is None:
        model.accumulator.update(batch.labels, scores, batch.weights)
    else:
        model.accumulator.update(batch.labels, scores, batch.weights, groups=batch.groups)
    if model.periods is None:
        return
    try:
        model.periods.update(batch.labels, scores, batch.weights, groups=period_numbers)
    except ValueError:
        # The rows themselves have just been accepted, so only the periods can be at fault.
        raise ValueError(f"there are over {_MOST_PERIODS:,} periods; raise --every") from None


def _feed_comparisons(
    comparisons: Comparisons, batch: CleanRows, scores: list[Array], period_numbers: Array | None
) -> None:
    """Add a batch to the comparison of all rows, and to those of its groups and periods."""
    by_model = dict(zip(comparisons.overall, scores, strict=True))
    comparisons.overall.update(batch.labels, by_model, batch.weights, clusters=batch.clusters)
    for dimension, grouped in list(comparisons.by_segment.items()):
        keys = batch.groups if dimension == "group" else period_numbers
        try:
            grouped.update(
                batch.labels, by_model, batch.weights, groups=keys, clusters=batch.clusters
            )
        except ValueError:
            # There are too many groups or periods, so their clusters go uncounted.
            del comparisons.by_segment[dimension]
