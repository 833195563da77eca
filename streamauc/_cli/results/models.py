"""The accumulators from which a report is built: those of each model, and their comparisons.

`report` fills them from files, and `show` takes them from a saved state.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from streamauc import (
    FIGURE_TITLES,
    BinaryAccumulator,
    ComparisonAccumulator,
    GroupedAccumulator,
    Interval,
    Monitor,
    MultilabelAccumulator,
    SlidingWindow,
    TimeWindow,
)
from streamauc._cli.periods import Periods
from streamauc._cli.results.report import ModelDifference, MonitorStatus
from streamauc._cli.results.window_histories import WindowHistories

#: With more models than this, each is set against only the first and the best.
_MOST_FOR_ALL_PAIRS = 10
#: In groups of comparisons, intervals are computed one at a time. Past this many there are none.
_MOST_GROUP_INTERVALS = 10_000


@dataclass
class ModelAccumulators:
    """All that has been counted of one model."""

    name: Any
    #: An accumulator of any kind, a window or a monitor.
    accumulator: Any
    #: With --time, the same rows again. Each group's key is a period's number, from `every`.
    periods: GroupedAccumulator | None = None
    every: Periods | None = None
    #: Those of the saved time window that the rows are in, whose panes stand in for periods.
    histories: WindowHistories | None = None
    #: The monitor that the rows are in.
    monitor: Monitor | None = None
    #: The status of that monitor, or of the monitors that were merged into the window.
    status: MonitorStatus | None = None

    @cached_property
    def rows(self) -> Any:
        """One accumulator of all the rows. It is cached, so ask only after the last batch."""
        return pooled_rows(self.accumulator)

    @property
    def pos_label(self) -> Any:
        """The positive label, or None for a kind of state that has none."""
        if not isinstance(self.rows, BinaryAccumulator | MultilabelAccumulator):
            return None
        return 1 if self.rows.pos_label is None else self.rows.pos_label


@dataclass
class Comparisons:
    """The comparisons that give the differences between models, and intervals with clusters."""

    overall: ComparisonAccumulator
    #: Whether its intervals replace those that take the rows to be independent.
    clustered: bool
    #: With clusters, a comparison in each group, under "group", and in each period, under "time".
    #: `reporting` fills this in, and drops an entry that gets too many groups or periods.
    by_segment: dict[str, GroupedAccumulator] = field(default_factory=dict)
    #: If Python or `watch` has saved a comparison in each group, those groups.
    groups: GroupedAccumulator | None = None

    @cached_property
    def table_of_groups(self) -> dict[str, Any]:
        """Every model's results in each of `groups`. Very many go without intervals."""
        assert self.groups is not None
        has_intervals = len(self.groups) * len(self.overall) <= _MOST_GROUP_INTERVALS
        return self.groups.by_group(level=0.95 if has_intervals else None)

    def differences(self, best: Any = None) -> tuple[ModelDifference, ...]:
        """Return each later model's metrics, less each earlier one's. `best` is a model's name."""
        names: list[Any] = list(self.overall)
        pairs = list(itertools.combinations(names, 2))
        if len(names) > _MOST_FOR_ALL_PAIRS:
            pairs = [pair for pair in pairs if names[0] in pair or best in pair]
        differences = []
        for metric in FIGURE_TITLES:
            for earlier, later in pairs:
                estimate = self.overall.difference(later, earlier, metric)
                difference = ModelDifference(
                    a=later, b=earlier, metric=metric, estimate=estimate, models=len(names)
                )
                differences.append(difference)
        return tuple(differences)

    def interval(self, model: Any) -> Interval:
        """Return the interval of a model's AUC over all rows."""
        estimate = self.overall.interval(model=model)
        return Interval(estimate.lower, estimate.upper)


def current_rows(accumulator: Any) -> Any:
    """Return an accumulator of what a monitor or a window covers. Any other comes back as it is."""
    if isinstance(accumulator, Monitor):
        accumulator = accumulator.window
    if isinstance(accumulator, SlidingWindow | TimeWindow):
        return accumulator.snapshot()
    return accumulator


def pooled_rows(accumulator: Any) -> Any:
    """Return the `current_rows`, with all groups together. That takes a pass over the groups."""
    rows = current_rows(accumulator)
    if isinstance(rows, GroupedAccumulator):
        return rows.overall()
    return rows
