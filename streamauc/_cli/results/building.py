"""Builds a `Report` from the accumulators of its models.

The library's warnings are caught on the way, and become the report's, in terms of the flags.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from warnings import WarningMessage

from streamauc import (
    BinaryAccumulator,
    ConfusionMatrix,
    GroupedAccumulator,
    MulticlassAccumulator,
    MultilabelAccumulator,
    WideBoundsWarning,
)
from streamauc._cli import wording
from streamauc._cli.results import breakdowns, doubts, history, predictions, segments, thresholds
from streamauc._cli.results.caught import caught_warnings
from streamauc._cli.results.judging import FALSE_MARKS, Judge
from streamauc._cli.results.models import (
    Comparisons,
    ModelAccumulators,
    current_rows,
)
from streamauc._cli.results.monitors import without_status
from streamauc._cli.results.report import (
    GainsBand,
    InputDescription,
    ModelDifference,
    ModelReport,
    Report,
    WantedThresholds,
    best_of,
)

#: The gains are also given for the first of so many bins, if that has enough rows.
_TOP_BINS = (1000, 100)
_FEWEST_TOP_ROWS = 10


def build_report(
    models: Sequence[ModelAccumulators],
    comparisons: Comparisons | None,
    wanted: WantedThresholds,
    *,
    read: InputDescription | None = None,
    left_out: Mapping[str, int] | None = None,
    input_warnings: Sequence[str] = (),
) -> Report:
    """Compute all that is reported. The keyword arguments are for a report from files."""
    model_reports = []
    doubt_warnings = []
    library_warnings = []
    for model in models:
        with caught_warnings() as caught:
            model_report = _model_report(model, wanted, comparisons, FALSE_MARKS / len(models))
        model_reports.append(model_report)
        prefix = f"{model.name}: " if len(models) > 1 else ""
        doubt_warnings += [prefix + doubt for doubt in doubts.about(model_report, read)]
        library_warnings += [prefix + wording.in_flags(warning.message) for warning in caught]

    differences: tuple[ModelDifference, ...] = ()
    if comparisons is not None:
        with caught_warnings() as caught:
            differences = comparisons.differences(best_of(model_reports).name)
        library_warnings += [f"comparing models: {text}" for text in _with_one_of_bounds(caught)]

    without_repeats = dict.fromkeys(library_warnings)
    return Report(
        models=tuple(model_reports),
        differences=differences,
        clustered=comparisons is not None and comparisons.clustered,
        warnings=(*doubt_warnings, *input_warnings, *without_repeats),
        read=read,
        left_out=left_out or {},
        goal=wanted.goal,
    )


def _with_one_of_bounds(caught: Sequence[WarningMessage]) -> list[str]:
    """Word the warnings. Each pair of models may have one of wide bounds, so one stands for all."""
    of_bounds = [each for each in caught if issubclass(each.category, WideBoundsWarning)]
    texts = [wording.in_flags(each.message) for each in caught if each not in of_bounds]
    if of_bounds:
        more = f" The like holds for {len(of_bounds) - 1:,} more." if len(of_bounds) > 1 else ""
        texts.append(wording.in_flags(of_bounds[0].message) + more)
    return texts


def _model_report(
    model: ModelAccumulators,
    wanted: WantedThresholds,
    comparisons: Comparisons | None,
    chance: float,
) -> ModelReport:
    """Start with the model's summary, and add each part that its kind of state has.

    `chance` is that of a false mark in each of its tables.
    """
    report = ModelReport(
        summary=_summary(model),
        name=model.name,
        rows=model.rows,
        monitor=model.status,
        span=None if model.histories is None else model.histories.window.span,
        pos_label=model.pos_label,
    )
    clusters = comparisons if comparisons is not None and comparisons.clustered else None
    current = current_rows(model.accumulator)
    if isinstance(current, GroupedAccumulator):
        report = _with_pooled_summary(report)
    if isinstance(model.rows, BinaryAccumulator):
        report = _with_binary_results(report, wanted, clusters)

    judge = Judge(chance, clustered_rows=None if clusters is None else report)
    if isinstance(current, GroupedAccumulator):
        report = _with_groups(report, current, clusters, judge)
    elif comparisons is not None and comparisons.groups is not None:
        by_group = breakdowns.by_compared_group(model.name, comparisons, judge)
        report = replace(report, by_group=by_group)
    if isinstance(model.rows, MulticlassAccumulator | MultilabelAccumulator):
        report = _with_classes(report, wanted, judge)
    if isinstance(model.rows, ConfusionMatrix):
        report = replace(report, predicted=predictions.of_matrix(model.rows))
    return _with_history(report, model, clusters, judge)


def _summary(model: ModelAccumulators) -> dict[str, float]:
    """Return the summary of a model's accumulator, window or monitor."""
    summary = segments.with_whole_counts(without_status(model.accumulator.summary()))
    if model.monitor is None or model.monitor is model.accumulator:
        return summary
    # The model is one of several that a monitor compares. Its own accumulator has neither the
    # counts of events nor the groups, so those come from the monitor.
    summary.update(model.monitor.counts())
    all_models = current_rows(model.monitor)
    if isinstance(all_models, GroupedAccumulator):
        summary["gauc"] = all_models.figures()[f"auc/{model.name}"]
    return summary


def _with_pooled_summary(report: ModelReport) -> ModelReport:
    """Replace the summary's means over groups with the metrics of all rows together."""
    summary = dict(report.summary)
    # The mean of the AUCs stays as `gauc`. A monitor's summary is pooled, and has that already.
    if report.has_auc and "gauc" not in summary:
        summary["gauc"] = report.auc
    summary.update(segments.with_whole_counts(report.rows.summary()))
    return replace(report, summary=summary)


def _with_binary_results(
    report: ModelReport, wanted: WantedThresholds, clusters: Comparisons | None
) -> ModelReport:
    """Add the thresholds, the interval and the gains of a model of two classes."""
    rows: BinaryAccumulator = report.rows
    sampled_rows = rows if clusters is None else clusters.overall[report.name]
    results = thresholds.binary_results(rows, sampled_rows, wanted)
    gains = () if math.isnan(results.auc) else _gains(rows)
    return replace(
        report,
        summary={**report.summary, **results.summary},
        binary=results.binary,
        interval=rows.auc_ci() if clusters is None else clusters.interval(report.name),
        sampled_rows=sampled_rows,
        gains=gains,
        top_gains=_top_gains(rows, gains[0]) if gains else (),
    )


def _gains(rows: BinaryAccumulator, bins: int = 10) -> tuple[GainsBand, ...]:
    """Return the bands of the library's table of gains."""
    return tuple(GainsBand(**band) for band in segments.rows_of(rows.gains(bins)))


def _top_gains(rows: BinaryAccumulator, first_tenth: GainsBand) -> tuple[GainsBand, ...]:
    """Return the gains of the top 0.1% and 1%. Tied scores can make those the same, or a tenth."""
    # Each band says which share it really is, so there is nothing to warn of.
    with caught_warnings():
        bands = [_gains(rows, bins)[0] for bins in _TOP_BINS if rows.n >= bins * _FEWEST_TOP_ROWS]
    return tuple(band for band in dict.fromkeys(bands) if band.flagged < first_tenth.flagged)


def _with_groups(
    report: ModelReport, grouped: GroupedAccumulator, clusters: Comparisons | None, judge: Judge
) -> ModelReport:
    """Add each group's results, and the gaps between them at a threshold that was asked for."""
    by_group = breakdowns.by_group(report.name, grouped, clusters, judge)
    sampled = grouped if clusters is None else clusters.by_segment.get("group")
    report = replace(report, by_group=by_group, groups=grouped, sampled_groups=sampled)
    asked_for = None if report.binary is None else report.binary.asked_for
    if asked_for is None or sampled is None or len(grouped) < 2:
        return report
    return replace(
        report, gaps=thresholds.groups_at(asked_for.threshold, grouped, sampled, by_group)
    )


def _with_classes(report: ModelReport, wanted: WantedThresholds, judge: Judge) -> ModelReport:
    """Add each class's results, the other averages of their AUCs, and which are confused."""
    by_class = breakdowns.by_class(report.name, report.rows, wanted, judge)
    averages = {
        "auc_weighted": report.rows.auc(average="weighted"),
        "auc_micro": report.rows.auc(average="micro"),
    }
    predicted = None
    if isinstance(report.rows, MulticlassAccumulator):
        weakest = [segment.key for segment in by_class.standing_out("lower")[:1]]
        predicted = predictions.of_matrix(report.rows.confusion_matrix(), weakest)
    return replace(report, by_class=by_class, averages=averages, predicted=predicted)


def _with_history(
    report: ModelReport, model: ModelAccumulators, clusters: Comparisons | None, judge: Judge
) -> ModelReport:
    """Add the results of each period, and in a window of groups, those of each group's periods."""
    if model.histories is None or not model.histories.has_groups:
        return replace(report, by_time=history.by_time(model, clusters, judge))
    # All rows together have half of the chance of a false mark, and the groups have the other.
    judge = judge.with_share(1 / 2)
    of_groups = history.of_groups(model.name, model.histories, report.by_group, judge)
    return replace(
        report, by_time=history.by_time(model, clusters, judge), group_histories=of_groups
    )
