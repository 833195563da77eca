"""Gives the histories of a saved time window: of all rows or one group, by pane or in blocks."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from streamauc import ComparisonAccumulator, GroupedAccumulator, Monitor, TimeWindow
from streamauc._arrays import Array
from streamauc._cli.results.caught import caught_warnings
from streamauc._cli.results.report import MonitorStatus

#: Stands for all rows where a group is named, since None is the key of the null group.
ALL_ROWS: Any = object()

History = dict[str, Array]


@dataclass
class WindowHistories:
    """Each history is worked out once, since the models of a comparison all share it."""

    window: TimeWindow
    #: The monitor that the window is in.
    monitor: Monitor | None
    #: The status of that monitor, or of the monitors that were merged into the window.
    status: MonitorStatus | None
    _known: dict[tuple[Any, int], History] = field(default_factory=dict)

    @cached_property
    def has_groups(self) -> bool:
        """Whether each pane holds groups."""
        return isinstance(self.window.of, GroupedAccumulator)

    @cached_property
    def model_count(self) -> int:
        """The number of models in each pane."""
        template = self.window.of.of if self.has_groups else self.window.of
        return len(template) if isinstance(template, ComparisonAccumulator) else 1

    @cached_property
    def group_sizes(self) -> dict[Any, int]:
        """The rows that each group has in the window's span."""
        with caught_warnings():
            groups = self.window.snapshot()
            return dict(zip(groups, groups.by_group(level=None)["n"].tolist(), strict=True))

    def history(self, group: Any, panes: int = 1) -> History:
        """Return the history of one group, or of `ALL_ROWS`, in steps of so many panes."""
        if (group, panes) not in self._known:
            with caught_warnings():
                self._known[group, panes] = self._marked(self._unmarked(group, panes))
        return self._known[group, panes]

    def _unmarked(self, group: Any, panes: int) -> History:
        """Ask the window, or for single panes its monitor, which adds those that await labels."""
        chosen = {} if group is ALL_ROWS else {"group": group}
        if self.monitor is not None and panes == 1:
            return self.monitor.history(**chosen)
        return self.window.history(step=self.window.step * panes, pooled=self.has_groups, **chosen)

    def _marked(self, history: History) -> History:
        """Mark all panes as provisional if the status says so, as a window by itself cannot."""
        if self.status is None or not self.status.provisional:
            return history
        return {**history, "provisional": np.full(len(history["n"]), True)}
