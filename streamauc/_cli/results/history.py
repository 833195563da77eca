"""Computes one model's results over time, and finds the stretches in which it was weaker.

The periods are those of `--every`, or else the panes of a saved window. To find a stretch, the rows
of neighbouring periods are pooled into *blocks*.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from streamauc import GroupedAccumulator
from streamauc._arrays import Array, Ints
from streamauc._cli.results import segments
from streamauc._cli.results.caught import caught_warnings
from streamauc._cli.results.judging import Judge
from streamauc._cli.results.models import Comparisons, ModelAccumulators
from streamauc._cli.results.report import Breakdown, PaneSegment, Segment, SegmentVerdict, Stretch
from streamauc._cli.results.window_histories import ALL_ROWS, History, WindowHistories
from streamauc._verdicts import stretches

#: The history of one of a window's groups has at most so many periods, of one pane or several.
_MOST_GROUP_PERIODS = 200
#: Between these limits, as many groups get a history as the two budgets below allow.
_FEWEST_GROUPS = 5
_MOST_GROUPS = 50
#: For all those groups together, the panes to read, and the periods of all models to work out.
_PANE_BUDGET = 100_000
_PERIOD_BUDGET = 6000


class _Blocks(NamedTuple):
    """The results of pooled periods."""

    segments: Sequence[Segment]
    #: The place of each period's block.
    of_period: Ints


#: Given periods, and the rows of the rarer class in all of them, it pools them.
_Pool = Callable[[Sequence[Segment], float], _Blocks]


def by_time(
    model: ModelAccumulators, clusters: Comparisons | None, judge: Judge
) -> Breakdown | None:
    """Return the results of each period, or None if there are none."""
    if model.periods is not None and model.every:
        counted = _CountedPeriods(model, model.periods, clusters)
        numbered = counted.segments(new_key=None)
        periods = [replace(period, key=model.every.start(period.key)) for period in numbered]
        return _judged(model.name, periods, counted.pooled, judge)
    if model.histories is None:
        return None
    return _Panes(model.name, model.histories, ALL_ROWS).judged(judge)


def of_groups(
    model: Any, histories: WindowHistories, by_group: Breakdown | None, judge: Judge
) -> dict[Any, Breakdown]:
    """Return the history of each of a window's groups. Of many, it takes the weak and the large."""
    sizes = histories.group_sizes
    weak = set() if by_group is None else {each.key for each in by_group.standing_out("lower")}
    keys = sorted(sizes, key=lambda key: (key not in weak, -sizes[key]))
    panes = max(len(histories.history(ALL_ROWS)["n"]), 1)
    in_period = math.ceil(panes / _MOST_GROUP_PERIODS)
    periods = histories.model_count * math.ceil(panes / in_period)
    affordable = min(_PANE_BUDGET // panes, _PERIOD_BUDGET // periods)
    keys = keys[: min(max(affordable, _FEWEST_GROUPS), _MOST_GROUPS)]

    found = {}
    for key in keys:
        history = _Panes(model, histories, key, in_period).judged(judge.with_share(1 / len(keys)))
        if history is not None:
            found[key] = history
    return found


class _CountedPeriods(NamedTuple):
    """The periods of `--every`, which are groups whose keys are their numbers."""

    model: ModelAccumulators
    periods: GroupedAccumulator
    clusters: Comparisons | None

    def segments(self, new_key: Callable[[int], Any] | None) -> list[Segment]:
        """Return a segment for each period, or else for each new key that the periods get."""

        def regrouped(groups: GroupedAccumulator) -> GroupedAccumulator:
            return groups if new_key is None else groups.regroup(new_key)

        if self.clusters is None:
            return segments.of_groups(regrouped(self.periods))
        comparisons = self.clusters.by_segment.get("time")
        if comparisons is None:
            # There were too many periods to count each one's clusters.
            factor = _widening(self.clusters, self.model)
            return segments.widened(segments.of_groups(regrouped(self.periods)), factor)
        periods = regrouped(self.periods)
        return segments.of_clustered_groups(periods, regrouped(comparisons), self.model.name)

    def pooled(self, periods: Sequence[Segment], rarer_rows: float) -> _Blocks:
        """Pool neighbouring periods, as far as their rows need."""
        places = np.arange(len(periods))
        in_block = stretches.periods_in_block(len(periods), rarer_rows)
        if in_block == 1:
            return _Blocks(periods, places)
        block_of = dict(zip(self.periods, (places // in_block).tolist(), strict=True))
        with caught_warnings():
            return _Blocks(self.segments(block_of.get), places // in_block)


def _widening(clusters: Comparisons, model: ModelAccumulators) -> float:
    """Say how many times as wide the clusters make the interval of all the model's rows."""
    with caught_warnings():
        clustered = clusters.interval(model.name)
        independent = model.rows.auc_ci()
    factor = (clustered.upper - clustered.lower) / (independent.upper - independent.lower)
    return float(np.maximum(factor, 1))


# The verdicts


def _judged(model: Any, periods: Sequence[Segment], pool: _Pool, judge: Judge) -> Breakdown:
    """Give each period a verdict. Those that still wait for labels come last, and are left out."""
    if not periods or periods[0].interval is None:
        return Breakdown("time", model, tuple(periods))
    ready = [period for period in periods if not period.is_provisional]
    waiting = [replace(period, verdict=SegmentVerdict()) for period in periods[len(ready) :]]
    # Stretches have half of the chance of a false mark, and single periods have the other.
    judge = judge.with_share(1 / 2)

    found = []
    marks = np.zeros(len(ready), np.int64)
    judged_in_blocks = False
    if len(ready) > 1:
        blocks = pool(ready, _rarer_rows(ready))
        judged_in_blocks = len(blocks.segments) < len(ready) and judge.can_judge(blocks.segments)
        of_blocks = judge.aucs_of(blocks.segments)
        for run in stretches.runs(judge.aucs_of(ready), of_blocks, blocks.of_period, judge.chance):
            marks[run.start : run.stop] = run.side
            found.append(_stretch(run, ready))
    judged = judge.judged(Breakdown("time", model, tuple(ready)), marks)
    return replace(
        judged,
        segments=(*judged.segments, *waiting),
        stretches=tuple(found),
        judged_in_blocks=judged_in_blocks,
    )


def _rarer_rows(periods: Sequence[Segment]) -> float:
    """Estimate the rows of the rarer class in all periods."""
    rows = sum(period.n for period in periods)
    if "positives" not in periods[0].summary or any(period.is_weighted for period in periods):
        # The counts of the classes are not known, so a tenth of the rows must do.
        return rows / 10
    positives = sum(period.summary["positives"] for period in periods)
    return min(positives, rows - positives)


def _stretch(run: stretches.Run, periods: Sequence[Segment]) -> Stretch:
    """Give a run the keys of its periods."""
    return Stretch(
        direction="lower" if run.side < 0 else "higher",
        start=periods[run.start].key if run.start > 0 else None,
        end=periods[run.stop].key if run.stop < len(periods) else None,
        auc=run.auc,
        auc_elsewhere=run.auc_elsewhere,
        starts_midway=run.starts_midway,
        ends_midway=run.stops_midway,
    )


# The panes of a time window


class _Panes(NamedTuple):
    """The periods of a saved window, of one group or of `ALL_ROWS`."""

    model: Any
    histories: WindowHistories
    group: Any
    #: How many panes make a period.
    in_period: int = 1

    def segments(self, in_block: int = 1) -> list[Segment]:
        """Return a segment for each period that has rows, or for each block of so many."""
        history = self.histories.history(self.group, self.in_period * in_block)
        return _pane_segments(history, self.model)

    def judged(self, judge: Judge) -> Breakdown | None:
        """Return the periods with their verdicts, or None if none has rows."""
        periods = self.segments()
        return _judged(self.model, periods, self.pooled, judge) if periods else None

    def pooled(self, ready: Sequence[Segment], rarer_rows: float) -> _Blocks:
        """Pool the periods that are ready, which are those of the window's own history."""
        times = _times_of(ready)
        step = np.timedelta64(self.histories.window.step * self.in_period)
        in_block = stretches.periods_in_block(int((times[-1] - times[0]) // step) + 1, rarer_rows)
        if in_block == 1:
            return _Blocks(ready, np.arange(len(ready)))
        blocks = self.segments(in_block)
        return _Blocks(blocks, _times_of(blocks).searchsorted(times, side="right") - 1)


def _times_of(panes: Sequence[Segment]) -> Array:
    """Return when each pane starts."""
    return np.array([pane.key.removesuffix("Z") for pane in panes], "M8[us]")


def _pane_segments(history: History, model: Any) -> list[Segment]:
    """Return a segment for each pane that has rows."""
    has_rows = history["n"] > 0
    columns = {name: column[has_rows] for name, column in segments.of_model(history, model).items()}
    return [_pane_segment(row) for row in segments.rows_of(columns)]


def _pane_segment(row: dict[str, Any]) -> PaneSegment:
    """Take a row of a history apart. What has no field of its own is the summary."""
    start = row.pop("time")
    labelled = row.pop("labelled", None)
    provisional = row.pop("provisional", None)
    interval = segments.pop_interval(row)
    return PaneSegment(
        key=f"{start.isoformat()}Z",
        summary=segments.with_whole_counts(row),
        interval=interval,
        labelled=labelled,
        provisional=provisional,
    )
