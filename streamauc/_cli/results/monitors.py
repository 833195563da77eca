"""Reads what a report needs from a monitor: its status, and for `watch`, its window's results."""

import math
from collections.abc import Mapping
from dataclasses import fields

from streamauc import BinaryAccumulator, ComparisonAccumulator, GroupedAccumulator, Monitor
from streamauc._cli import wording
from streamauc._cli.results import segments
from streamauc._cli.results.caught import caught_warnings
from streamauc._cli.results.models import Comparisons, current_rows
from streamauc._cli.results.report import Breakdown, MonitorStatus, Summary, WindowReport

#: `watch` reports on this many groups, the largest.
_MOST_WATCHED_GROUPS = 100
#: What `watch` calls its one model.
WINDOW_NAME = "window"


def status_of(monitor: Monitor) -> MonitorStatus:
    """Return a monitor's coverage, and its problems in terms of the flags."""
    coverage = monitor.coverage()
    return MonitorStatus(
        problems=tuple(wording.in_flags(problem) for problem in monitor.problems()),
        covers_from=coverage.start,
        covers_until=coverage.end,
        provisional=bool(coverage.provisional),
        labelled=coverage.labelled,
    )


def merged_status(statuses: Mapping[str, MonitorStatus]) -> MonitorStatus:
    """Return the status of the merged windows of several monitors, given each by its file name."""
    with_spans = {name: status for name, status in statuses.items() if status.has_span}
    start = max((status.covers_from for status in with_spans.values()), default=math.nan)
    end = max((status.covers_until for status in with_spans.values()), default=math.nan)

    problems = []
    for name, status in statuses.items():
        problems += [f"{problem} (in {name})" for problem in status.problems]
    for name, status in with_spans.items():
        if status.covers_until < end:
            problems.append(
                f"the span of {name} ends at {wording.moment(status.covers_until)} UTC, so its "
                "later rows are not merged; merge again when its labels have come as far as the "
                "others'"
            )

    # Shares that differ cannot be pooled without the numbers of predictions.
    shares = {status.labelled for status in with_spans.values()}
    return MonitorStatus(
        problems=tuple(problems),
        covers_from=start,
        covers_until=end,
        provisional=any(status.provisional for status in statuses.values()),
        labelled=shares.pop() if len(shares) == 1 else math.nan,
    )


def without_status(summary: Summary) -> dict[str, float]:
    """Leave out of a monitor's summary what its `MonitorStatus` has."""
    in_status = {field.name for field in fields(MonitorStatus)}
    return {name: value for name, value in summary.items() if name not in in_status}


def window_report(monitor: Monitor, thresholds: tuple[float, ...]) -> WindowReport:
    """Return the results of the rows that a monitor's window covers."""
    status = status_of(monitor)
    summary = without_status(monitor.summary())
    rows = current_rows(monitor)

    by_group = None
    if isinstance(rows, GroupedAccumulator):
        by_group = _largest_groups(rows)
        rows = rows.overall()

    interval = None
    confusions = []
    if isinstance(rows, BinaryAccumulator):
        interval = rows.auc_ci()
        confusions = [rows.confusion(threshold) for threshold in thresholds]

    differences = None
    if isinstance(rows, ComparisonAccumulator):
        # A young window has too few rows, which is no cause for a warning.
        with caught_warnings():
            differences = Comparisons(rows, rows.clustered).differences()

    return WindowReport(
        # The summary has the monitor's counts too, but as floats.
        summary={**summary, **monitor.counts()},
        interval=interval,
        monitor=status,
        thresholds=tuple(confusions),
        by_group=by_group,
        differences=differences,
    )


def _largest_groups(grouped: GroupedAccumulator) -> Breakdown:
    """Return the groups with the most rows, in the order of their keys."""
    largest = segments.largest_groups(grouped, _MOST_WATCHED_GROUPS)
    return Breakdown("group", WINDOW_NAME, tuple(largest))
