"""The report as a value: all that the terminal's text, the JSON and the page show.

A `Report` has a `ModelReport` for each model. That has up to three `Breakdown`s, whose `Segment`s
are the classes, the groups or the periods. `watch` prints a smaller value, the `WindowReport`.

The fields of `SegmentVerdict`, `GainsBand`, `PredictedClass`, `ConfusedPair`, `Stretch`,
`MonitorStatus` and `InputDescription` become public keys of the JSON, in their order, so do not
rename or reorder them.

To report something new, give one of these classes a field, fill it from `building.py`, and show it
in `rendering`. A metric in an accumulator's `summary()` needs none of that, since each summary is
kept and shown whole.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from statistics import fmean
from typing import Any, Literal, NamedTuple

from streamauc import Confusion, ConfusionIntervals, Difference, GroupedAccumulator, Interval
from streamauc._cli import wording
from streamauc._verdicts import winners

#: Metrics and counts by name, such as `n` and `auc`, in the order of an accumulator's `summary()`.
Summary = Mapping[str, float]
#: What a breakdown splits the rows by.
Dimension = Literal["class", "group", "time"]
#: Which way an AUC differs from the others'.
Direction = Literal["lower", "higher"]

#: The rates in which groups are set against each other at a threshold.
GAP_RATES = ("recall", "fpr", "precision", "flagged")

#: With --cluster, each group or period gets a small comparison of its own for its interval. If
#: there are more groups than this, or more periods, none of them does.
MOST_CLUSTERED_SEGMENTS = 400

_MIDNIGHT = "T00:00:00"


class WantedThresholds(NamedTuple):
    """The thresholds that the flags ask for."""

    #: Each `--threshold`.
    given: tuple[float, ...]
    #: The arguments with which `operating_point` is to choose one more. It may be empty.
    goal: Mapping[str, float]


@dataclass(frozen=True, kw_only=True, slots=True)
class BinaryDetails:
    """What rows of two classes have beyond their summary."""

    #: Whether every distinct score has a bucket of its own.
    exact: bool
    #: The counts at each `--threshold`.
    thresholds: tuple[Confusion[float], ...]
    eer: float
    ks: float
    #: The counts at the threshold with the best F1, if there is one.
    best_f1: Confusion[float] | None
    #: The counts at the threshold that flags such as `--min-precision` chose, if any did.
    chosen: Confusion[float] | None = None
    #: If those flags found no threshold, the sentence that says why.
    why_none_chosen: str | None = None
    #: The 95% intervals of the rates at each of those thresholds.
    intervals: Mapping[float, ConfusionIntervals] = field(default_factory=dict)

    @property
    def asked_for(self) -> Confusion[float] | None:
        """The counts at the chosen threshold, or else at the first `--threshold`."""
        return self.chosen or next(iter(self.thresholds), None)


@dataclass(frozen=True, kw_only=True, slots=True)
class RowResults:
    """The results of some rows: all of a model's, or those of one segment."""

    summary: Summary
    #: The 95% interval of the AUC. It is None where none was computed, and NaN where undefined.
    interval: Interval | None = None
    binary: BinaryDetails | None = None

    @property
    def n(self) -> float:
        """The number of rows."""
        return self.summary["n"]

    @property
    def has_auc(self) -> bool:
        """Whether this kind of state has an AUC. A confusion matrix, for example, has none."""
        return "auc" in self.summary

    @property
    def auc(self) -> float:
        """The AUC, which may be NaN. Check `has_auc` first."""
        return self.summary["auc"]

    @property
    def is_weighted(self) -> bool:
        """Whether the positives and negatives are sums of weights, and not numbers of rows."""
        if "positives" not in self.summary:
            return False
        return self.summary["positives"] + self.summary["negatives"] != self.n

    @property
    def metrics(self) -> Summary:
        """The summary, and then the equal error rate and KS statistic if there are any."""
        if self.binary is None:
            return self.summary
        return {**self.summary, "eer": self.binary.eer, "ks": self.binary.ks}


@dataclass(frozen=True, kw_only=True, slots=True)
class SegmentVerdict:
    """Whether a segment's AUC differs from those of the other segments beyond noise."""

    #: Whether it has too few rows of one class for its AUC to say much.
    few_rows: bool = False
    #: Whether it was compared with the others at all.
    judged: bool = False
    stands_out: Direction | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class Segment(RowResults):
    """The results of one class, group or period."""

    #: The class, the group's key, or the start of the period as ISO text with its zone.
    key: Any
    #: It is None where the breakdown has no intervals to judge by.
    verdict: SegmentVerdict | None = None

    @property
    def stands_out(self) -> Direction | None:
        """Which way its AUC differs from the others' beyond noise, if it does."""
        return None if self.verdict is None else self.verdict.stands_out

    @property
    def is_judged(self) -> bool:
        """Whether its AUC was compared with the others'."""
        return self.verdict is not None and self.verdict.judged

    @property
    def is_provisional(self) -> bool:
        """Whether it still waits for labels, as only a monitor's pane can."""
        return False

    @property
    def is_unreliable(self) -> bool:
        """Whether it says too little to be shown as the others are."""
        has_few_rows = self.verdict is not None and self.verdict.few_rows
        return has_few_rows or self.is_provisional

    @property
    def weakest_first(self) -> tuple[bool, float]:
        """A sort key that gives rising AUCs, and the undefined ones last."""
        return math.isnan(self.auc), self.auc


@dataclass(frozen=True, kw_only=True, slots=True)
class PaneSegment(Segment):
    """A period that is a pane of a time window. Its fields are None if no monitor gave them."""

    #: The share of the pane's predictions that have a label.
    labelled: float | None = None
    provisional: bool | None = None

    @property
    def is_provisional(self) -> bool:
        """Whether it still waits for labels."""
        return bool(self.provisional)


@dataclass(frozen=True, kw_only=True)
class Stretch:
    """Periods in a row whose AUC differs from that of the others beyond noise."""

    direction: Direction
    #: The key of its first period, or None if it starts with the history.
    start: str | None
    #: The key of the first period after it, or None if it lasts to the end.
    end: str | None
    #: The mean AUC inside it, and that of the periods that are in no stretch.
    auc: float
    auc_elsewhere: float
    #: Whether the change came about halfway through the period of `start`, or that of `end`.
    starts_midway: bool = False
    ends_midway: bool = False

    @property
    def is_lasting_drop(self) -> bool:
        """Whether it is weak, and goes on to the end of the history."""
        return self.direction == "lower" and self.end is None


@dataclass(frozen=True)
class Breakdown:
    """One model's results for each class, each group or each period."""

    dimension: Dimension
    #: The name of the model.
    model: Any
    segments: tuple[Segment, ...]
    #: Of periods, the stretches that stand out, by time. Each period in one stands out too.
    stretches: tuple[Stretch, ...] = ()
    #: Whether the periods, once pooled, had enough rows for a stretch to be found.
    judged_in_blocks: bool = False
    #: The mean AUC of the segments that do not stand out, by which the others were judged.
    auc_elsewhere: float = math.nan

    @cached_property
    def keys_in_stretches(self) -> frozenset[str]:
        """The keys of the periods that are in any stretch."""
        if not self.stretches:
            return frozenset()
        keys = [segment.key for segment in self.segments]
        inside = []
        for stretch in self.stretches:
            start = 0 if stretch.start is None else keys.index(stretch.start)
            inside += keys[start : None if stretch.end is None else keys.index(stretch.end)]
        return frozenset(inside)

    @property
    def mean_interval(self) -> Interval:
        """An interval for the mean of the AUCs, however their errors are correlated."""
        intervals = [each.interval for each in self.segments if each.interval is not None]
        defined = [each for each in intervals if each.lower <= each.upper]
        if not defined:
            return Interval(math.nan, math.nan)
        return Interval(*map(fmean, zip(*defined, strict=True)))

    @cached_property
    def is_daily(self) -> bool:
        """Whether these are periods that all start at midnight, so that dates can name them."""
        if self.dimension != "time":
            return False
        return all(_MIDNIGHT in segment.key for segment in self.segments)

    def standing_out(self, direction: Direction) -> list[Segment]:
        """Return the segments that stand out in one direction, by rising AUC."""
        segments = [segment for segment in self.segments if segment.stands_out == direction]
        return sorted(segments, key=lambda segment: segment.auc)

    def name_of(self, segment: Segment) -> str:
        """Return what to call one of the segments."""
        return self.name_of_key(segment.key)

    def name_of_key(self, key: Any) -> str:
        """Return what to call the segment with this key."""
        if self.is_daily:
            return str(key).partition(_MIDNIGHT)[0]
        return wording.key_name(key)


@dataclass(frozen=True, kw_only=True)
class GroupAtThreshold:
    """One group's counts at a threshold, and how its rates differ from the largest group's."""

    key: Any
    counts: Confusion[float]
    #: Its rate less that group's, for each of `GAP_RATES`. That group itself has none.
    gaps: Mapping[str, Difference]


@dataclass(frozen=True, kw_only=True)
class GainsBand:
    """One band of a gains and lift table. The fields are the columns of the library's `gains()`."""

    threshold: float
    rows: float
    positives: float
    rate: float
    lift: float
    flagged: float
    gain: float
    cumulative_lift: float


@dataclass(frozen=True, kw_only=True)
class PredictedClass:
    """The counts and rates of one class, when each row is given its likeliest class."""

    label: Any
    tp: float
    fp: float
    fn: float
    tn: float
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True, kw_only=True)
class ConfusedPair:
    """The rows of one class that are taken for another, and their share of the true class."""

    true: Any
    predicted: Any
    rows: float
    share: float


@dataclass(frozen=True)
class PredictedClasses:
    """What a confusion matrix says of each class, and its main mistakes."""

    classes: tuple[PredictedClass, ...]
    #: The commonest mistakes, and those that take much of a class, by falling number of rows.
    confusions: tuple[ConfusedPair, ...]
    #: The mistake that takes the most of its class.
    gravest: ConfusedPair | None


@dataclass(frozen=True, kw_only=True)
class MonitorStatus:
    """What a monitor says of its results: what is being lost, and which times they cover.

    `merge` saves these fields under their names, so to rename one is to change the saved format.
    """

    problems: tuple[str, ...]
    #: Both times are in epoch seconds. They are NaN until the monitor has a span.
    covers_from: float
    covers_until: float
    #: Whether no pane has waited long enough for its labels, so that the results use early ones.
    provisional: bool
    #: The share of the predictions that have a label, or NaN.
    labelled: float

    @property
    def has_span(self) -> bool:
        """Whether the times are known."""
        return not math.isnan(self.covers_from)


@dataclass(frozen=True, kw_only=True, slots=True)
class ModelReport(RowResults):
    """All that is reported of one model. A field is None where its kind of state has none."""

    name: Any
    #: The accumulator of all its rows together. The page draws its curves from this.
    rows: Any
    #: For two classes, the same rows in the accumulator that gives their intervals and bands. It
    #: is `rows`, unless there are clusters. Then its buckets are fewer.
    sampled_rows: Any = None
    #: The accumulator of its groups, if it has any.
    groups: GroupedAccumulator | None = None
    #: For two classes with groups, the groups that give intervals and gaps. With clusters, each
    #: holds a comparison of all models in few buckets, and it is None if they were too many.
    sampled_groups: GroupedAccumulator | None = None
    monitor: MonitorStatus | None = None
    #: If the rows are in a time window, its length.
    span: timedelta | None = None
    pos_label: Any = None
    gains: tuple[GainsBand, ...] | None = None
    #: The gains of the top 0.1% and 1% of the rows, where those are enough rows to tell.
    top_gains: tuple[GainsBand, ...] = ()
    #: The largest groups, at the threshold that was `asked_for`.
    gaps: tuple[GroupAtThreshold, ...] = ()
    #: Of several classes or labels, the averages of their AUCs other than the summary's.
    averages: Summary = field(default_factory=dict)
    predicted: PredictedClasses | None = None
    by_class: Breakdown | None = None
    by_group: Breakdown | None = None
    by_time: Breakdown | None = None
    #: In a time window of groups, the periods of each of the largest and the weak groups, by key.
    group_histories: Mapping[Any, Breakdown] = field(default_factory=dict)

    def breakdown(self, dimension: Dimension) -> Breakdown | None:
        """Return `by_class`, `by_group` or `by_time`."""
        return {"class": self.by_class, "group": self.by_group, "time": self.by_time}[dimension]


@dataclass(frozen=True, kw_only=True)
class ModelDifference:
    """A metric of the model `a`, less that of the model `b`."""

    a: Any
    b: Any
    metric: str
    estimate: Difference
    #: How many models were compared in all.
    models: int = 2

    @property
    def is_untested(self) -> bool:
        """Whether the rows are too few for a p value or an interval."""
        return math.isnan(self.estimate.p_value) or math.isnan(self.estimate.upper)

    @property
    def is_beyond_noise(self) -> bool:
        """Whether the difference is real, allowing for the number of models."""
        return winners.is_beyond_noise(self.estimate, self.models)


@dataclass(frozen=True, kw_only=True)
class InputDescription:
    """Which columns and files were read as what. Each field has the name of its flag."""

    label: list[str]
    score: list[str]
    #: With `predicted`, None means that the positives are the right predictions.
    pos_label: Any
    classes: list[Any] | None
    softmax: bool
    predicted: str | None
    weight: str | None
    by: list[str]
    cluster: str | None
    time: str | None
    time_format: str | None
    every: str | None
    week_start: str | None
    label_file: str | None
    id: str | None
    positives: list[str]
    negatives: list[str]
    #: It is None for UTC.
    zone: str | None = None

    @property
    def right_is_positive(self) -> bool:
        """Whether the scores are confidences, judged by whether each prediction is right."""
        return bool(self.predicted) and self.pos_label is None


def best_of(models: Sequence[ModelReport]) -> ModelReport:
    """Return the model with the highest AUC, or of equals, the first."""
    return max(models, key=lambda model: model.summary.get("auc", 0))


@dataclass(frozen=True, kw_only=True)
class Report:
    """What `report` and `show` deliver."""

    models: tuple[ModelReport, ...]
    differences: tuple[ModelDifference, ...]
    #: Whether the intervals allow for clusters of rows.
    clustered: bool
    warnings: tuple[str, ...]
    #: It is None for a saved state, which does not record its columns.
    read: InputDescription | None
    #: The number of the files' rows that were left out, for each reason.
    left_out: Mapping[str, int]
    #: The arguments with which `operating_point` chose a threshold. It is empty if it did not.
    goal: Mapping[str, float] = field(default_factory=dict)

    @property
    def best(self) -> ModelReport:
        """The model with the highest AUC."""
        return best_of(self.models)

    @property
    def pos_label(self) -> Any:
        """The label that was taken as positive, or None if no one label was."""
        return self.models[0].pos_label if self.read is None else self.read.pos_label

    def breakdowns(self, dimension: Dimension) -> list[Breakdown]:
        """Return each model's breakdown. The list is empty if there are no such segments."""
        breakdowns = [model.breakdown(dimension) for model in self.models]
        return [breakdown for breakdown in breakdowns if breakdown and breakdown.segments]

    def binary_details(self) -> list[tuple[str, BinaryDetails]]:
        """Return the name and the details of each model of two classes, or else of each class."""
        named = [(str(model.name), model.binary) for model in self.models]
        for breakdown in self.breakdowns("class"):
            suffix = f", {breakdown.model}" if len(self.models) > 1 else ""
            named += [(f"{each.key}{suffix}", each.binary) for each in breakdown.segments]
        return [(name, details) for name, details in named if details is not None]


@dataclass(frozen=True, kw_only=True, slots=True)
class WindowReport(RowResults):
    """The results of a monitor's window at one moment, which `watch` prints."""

    monitor: MonitorStatus
    #: The counts at each `--threshold`.
    thresholds: tuple[Confusion[float], ...]
    #: It has only the largest groups.
    by_group: Breakdown | None
    differences: tuple[ModelDifference, ...] | None
