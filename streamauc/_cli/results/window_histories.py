"""Gives the histories of a saved time window: of all rows or one group, by pane or in blocks."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from streamauc import GroupedAccumulator, Monitor, TimeWindow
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
    _by_pane: dict[Any, History] = field(default_factory=dict)
    _by_block: dict[tuple[Any, int], History] = field(default_factory=dict)

    @cached_property
    def has_groups(self) -> bool:
        """Whether each pane holds groups."""
        return isinstance(self.window.of, GroupedAccumulator)

    @cached_property
    def group_sizes(self) -> dict[Any, int]:
        """The rows that each group has in the window's span."""
        with caught_warnings():
            groups = self.window.snapshot()
            return dict(zip(groups, groups.by_group(level=None)["n"].tolist(), strict=True))

    def by_pane(self, group: Any) -> History:
        """Return the history of one group, or of `ALL_ROWS`."""
        if group not in self._by_pane:
            self._by_pane[group] = self._marked(self._unmarked(group))
        return self._by_pane[group]

    def by_block(self, group: Any, panes: int) -> History:
        """Return a history in steps of so many panes. It ends with the window's span."""
        if (group, panes) not in self._by_block:
            step = self.window.step * panes
            with caught_warnings():
                self._by_block[group, panes] = self.window.history(step=step, **self._rows(group))
        return self._by_block[group, panes]

    def _unmarked(self, group: Any) -> History:
        """Ask the monitor if there is one, since it knows which panes still wait for labels."""
        with caught_warnings():
            if self.monitor is None:
                return self.window.history(**self._rows(group))
            if group is ALL_ROWS:
                return self.monitor.history()
            return self.monitor.history(group=group)

    def _marked(self, history: History) -> History:
        """Mark all panes as provisional if the status says so, as a merged window cannot."""
        if self.status is None or not self.status.provisional:
            return history
        return {**history, "provisional": np.full(len(history["n"]), True)}

    def _rows(self, group: Any) -> dict[str, Any]:
        """Return the arguments of `TimeWindow.history` that choose the rows."""
        if group is ALL_ROWS:
            return {"pooled": self.has_groups}
        return {"group": group}
