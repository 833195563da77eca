"""Builds a `Report` from the accumulators of its models.

The library's warnings are caught on the way, and become the report's, in terms of the flags.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from streamauc import (
    BinaryAccumulator,
    ConfusionMatrix,
    GroupedAccumulator,
    MulticlassAccumulator,
    MultilabelAccumulator,
)
from streamauc._cli import wording
from streamauc._cli.results import breakdowns, doubts
from streamauc._cli.results.models import (
    Comparisons,
    ModelAccumulators,
    caught_warnings,
    current_rows,
)
from streamauc._cli.results.monitors import without_status
from streamauc._cli.results.report import (
    ConfusedPair,
    GainsBand,
    InputDescription,
    ModelDifference,
    ModelReport,
    PredictedClass,
    PredictedClasses,
    Report,
    WantedThresholds,
)

#: How many pairs of classes are listed as confused.
_MOST_CONFUSIONS = 10
#: With more classes than this, the matrix is too large to search for those pairs.
_MOST_CLASSES_TO_SEARCH = 3000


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
    clusters = comparisons if comparisons is not None and comparisons.clustered else None
    model_reports = []
    doubt_warnings = []
    library_warnings = []
    for model in models:
        with caught_warnings() as caught:
            model_report = _model_report(model, wanted.given, clusters)
        model_reports.append(model_report)
        prefix = f"{model.name}: " if len(models) > 1 else ""
        doubt_warnings += [prefix + doubt for doubt in doubts.about(model_report, read)]
        library_warnings += [prefix + wording.in_flags(warning.message) for warning in caught]

    differences: tuple[ModelDifference, ...] = ()
    if comparisons is not None:
        with caught_warnings() as caught:
            differences = comparisons.differences()
        for warning in caught:
            library_warnings.append(f"comparing models: {wording.in_flags(warning.message)}")

    without_repeats = dict.fromkeys(library_warnings)
    return Report(
        models=tuple(model_reports),
        differences=differences,
        clustered=clusters is not None,
        warnings=(*doubt_warnings, *input_warnings, *without_repeats),
        read=read,
        left_out=left_out or {},
    )


def _model_report(
    model: ModelAccumulators, thresholds: tuple[float, ...], clusters: Comparisons | None
) -> ModelReport:
    """Start with the model's summary, and add each part that its kind of state has."""
    report = ModelReport(
        summary=_summary(model),
        name=model.name,
        rows=model.rows,
        monitor=model.status,
        span=None if model.window is None else model.window.span,
        pos_label=model.pos_label,
    )
    current = current_rows(model.accumulator)
    if isinstance(current, GroupedAccumulator):
        report = _with_groups(report, current, clusters)
    if isinstance(model.rows, BinaryAccumulator):
        report = _with_binary_results(report, thresholds, clusters)
    if isinstance(model.rows, MulticlassAccumulator | MultilabelAccumulator):
        report = _with_classes(report, thresholds)
    if isinstance(model.rows, MulticlassAccumulator):
        report = replace(report, predicted=_predicted_classes(model.rows.confusion_matrix()))
    if isinstance(model.rows, ConfusionMatrix):
        report = replace(report, predicted=_predicted_classes(model.rows))
    return replace(report, by_time=breakdowns.by_time(model, clusters))


def _summary(model: ModelAccumulators) -> dict[str, float]:
    """Return the summary of a model's accumulator, window or monitor."""
    summary = breakdowns.with_whole_counts(without_status(model.accumulator.summary()))
    if model.monitor is None or model.monitor is model.accumulator:
        return summary
    # The model is one of several that a monitor compares. Its own accumulator has neither the
    # counts of events nor the groups, so those come from the monitor.
    summary.update(model.monitor.counts())
    all_models = current_rows(model.monitor)
    if isinstance(all_models, GroupedAccumulator):
        summary["gauc"] = all_models.figures()[f"auc/{model.name}"]
    return summary


def _with_groups(
    report: ModelReport, grouped: GroupedAccumulator, clusters: Comparisons | None
) -> ModelReport:
    """Add each group's results, and replace the summary's means over groups with pooled metrics."""
    summary = dict(report.summary)
    # The mean of the AUCs stays as `gauc`. A monitor's summary is pooled, and has that already.
    if report.has_auc and "gauc" not in summary:
        summary["gauc"] = report.auc
    by_group = breakdowns.by_group(report.name, grouped, clusters)
    summary.update(breakdowns.with_whole_counts(report.rows.summary()))
    sampled = grouped if clusters is None else clusters.by_segment.get("group")
    return replace(report, summary=summary, by_group=by_group, sampled_groups=sampled)


def _with_binary_results(
    report: ModelReport, thresholds: tuple[float, ...], clusters: Comparisons | None
) -> ModelReport:
    """Add the thresholds, the interval and the gains of a model of two classes."""
    rows: BinaryAccumulator = report.rows
    results = breakdowns.binary_results(rows, thresholds)
    interval = rows.auc_ci() if clusters is None else clusters.interval(report.name)
    gains = []
    if not math.isnan(results.auc):
        gains = [GainsBand(**band) for band in breakdowns.rows_of(rows.gains())]
    return replace(
        report,
        summary={**report.summary, **results.summary},
        binary=results.binary,
        interval=interval,
        sampled_rows=rows if clusters is None else clusters.overall[report.name],
        gains=tuple(gains),
    )


def _with_classes(report: ModelReport, thresholds: tuple[float, ...]) -> ModelReport:
    """Add each class's results, and the other averages of their AUCs."""
    by_class = breakdowns.by_class(report.name, report.rows, thresholds)
    averages = {
        "auc_weighted": report.rows.auc(average="weighted"),
        "auc_micro": report.rows.auc(average="micro"),
    }
    return replace(report, by_class=by_class, averages=averages)


def _predicted_classes(matrix: ConfusionMatrix) -> PredictedClasses:
    """Return each class's counts and rates, and the commonest mistakes."""
    confusion = matrix.confusion()
    names = ("tp", "fp", "fn", "tn", "precision", "recall", "f1")
    rows = breakdowns.rows_of({name: getattr(confusion, name) for name in names})
    classes = [
        PredictedClass(label=label, **row) for label, row in zip(matrix.classes, rows, strict=True)
    ]
    return PredictedClasses(tuple(classes), _commonest_mistakes(matrix))


def _commonest_mistakes(matrix: ConfusionMatrix) -> tuple[ConfusedPair, ...]:
    """Return the largest counts off the matrix's diagonal, the largest first."""
    classes = matrix.classes
    if not 0 < len(classes) <= _MOST_CLASSES_TO_SEARCH:
        return ()
    counts = matrix.matrix()
    is_mistake = (counts != 0) & ~np.eye(len(classes), dtype=bool)
    commonest = np.argsort(-counts[is_mistake], kind="stable")[:_MOST_CONFUSIONS]
    mistakes = []
    for true, predicted in np.argwhere(is_mistake)[commonest]:
        count = counts[true, predicted]
        mistake = ConfusedPair(
            true=classes[true],
            predicted=classes[predicted],
            rows=count.item(),
            share=float(count / counts[true].sum()),
        )
        mistakes.append(mistake)
    return tuple(mistakes)
