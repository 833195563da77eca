"""Which panes a time window keeps and reports as time moves. Times are in microseconds."""

from __future__ import annotations

import numpy as np

from streamauc._arrays import Ints
from streamauc._buckets.cells import Grid
from streamauc._buckets.rows import Rows
from streamauc._buckets.store import Store
from streamauc._inputs import times
from streamauc._live.panes import Panes

MAX_PANES = 100_000
_MOST_SINGLES = 4096


class Timeline:
    def __init__(self, span: int, step: int, delay: int, panes: Panes) -> None:
        if not span or span % step or delay % step:
            span_s, step_s, delay_s = (f"{t / times.SECOND:g} s" for t in (span, step, delay))
            raise ValueError(
                f"span ({span_s}) and delay ({delay_s}) must be whole multiples of step ({step_s})"
            )
        if (count := (span + delay) // step) > MAX_PANES:
            raise ValueError(
                f"span and delay make {count:,} panes, past the limit of {MAX_PANES:,}; raise step"
            )
        self.span, self.step, self.delay, self.panes = span, step, delay, panes
        self.newest: int | None = None
        self.kept = self.reported = range(0)
        self.late = self.aged_out = 0
        # The sum of the reported panes, kept up to date from a query until the next pane.
        self._inside: Store | None = None
        # Single rows wait as Python objects, since each NumPy call costs as much as many of them.
        self._singles: list[tuple[float, bool, float | None, int]] = []

    def holding(self, panes: Panes) -> Timeline:
        """A timeline at the same time, with other panes."""
        line = Timeline(self.span, self.step, self.delay, panes)
        line.newest, line.kept, line.reported = self.newest, self.kept, self.reported
        line.late, line.aged_out = self.late, self.aged_out
        return line

    @classmethod
    def merged(cls, first: Timeline, second: Timeline, grid: Grid) -> Timeline:
        """Both must be settled."""
        line = cls(first.span, first.step, first.delay, Panes(grid))
        for part in (first, second):
            if part.newest is not None:
                line.advance(part.newest)
        for part in (first, second):
            line.late += part.late
            line.aged_out += part.aged_out
            for pane, store in part.panes.stores():
                if pane in line.kept:
                    line.panes.put(pane, line.panes.store(pane).merged(store))
                else:
                    line.aged_out += store.table().rows
        return line

    @property
    def seen(self) -> int:
        return sum(self.panes.rows.values()) + len(self._singles) + self.late + self.aged_out

    def check_jumps(self, panes: list[int]) -> None:
        """`panes` rise."""
        newest, step = self.newest, self.step
        if ahead := [pane * step for pane in panes if newest is None or pane > newest]:
            times.check_jumps(newest and newest * step, ahead, self.span + self.delay)

    def advance(self, pane: int) -> None:
        if self.newest is None or pane > self.newest:
            self.settle()
            start = pane + 1 - (self.span + self.delay) // self.step
            self.aged_out += self.panes.drop(self.kept.start, start)
            self.newest, self._inside = pane, None
            self.kept = range(start, pane + 1)
            self.reported = range(start, start + self.span // self.step)

    def add_one(self, score: float, positive: bool, weight: float | None, time: int) -> bool:
        """Say whether the row came in time."""
        self.advance(pane := time // self.step)
        if pane < self.kept.start:
            self.late += 1
            return False
        self._singles.append((score, positive, weight, pane))
        if len(self._singles) >= _MOST_SINGLES:
            self.settle()
        return True

    def add(self, rows: Rows, panes: Ints) -> None:
        """A row is late, or ages out, just as if each had come alone."""
        if len(panes) == 0:
            return
        reached = np.maximum.accumulate(panes)
        if self.newest is not None:
            np.maximum(reached, self.newest, out=reached)
        self.advance(int(reached[-1]))
        if (old := panes < self.kept.start).any():
            late = int(np.count_nonzero(panes <= reached - len(self.kept)))
            self.late += late
            self.aged_out += int(np.count_nonzero(old)) - late
            rows, panes = rows.take((~old).nonzero()[0]), panes[~old]
        self._place(rows, panes)

    def settle(self) -> None:
        singles, self._singles = self._singles, []
        for weighted in (False, True) if singles else ():
            if chosen := [row for row in singles if (row[2] is not None) == weighted]:
                scores, positive, weights, panes = map(np.array, zip(*chosen, strict=True))
                self._place(Rows(scores, positive, weights if weighted else None), panes)

    def inside(self) -> Store:
        self.settle()
        self._inside = self._inside or self.panes.total(self.reported.start, self.reported.stop)
        return self._inside

    def _place(self, rows: Rows, panes: Ints) -> None:
        if len(panes) == 0:
            return
        parts = [(int(panes[0]), rows)]
        if (panes != panes[0]).any():
            order = panes.argsort(kind="stable")
            numbers, starts = np.unique(panes.take(order), return_index=True)
            parts = list(
                zip(numbers.tolist(), map(rows.take, np.split(order, starts[1:])), strict=True)
            )
        for pane, own in parts:
            self.panes.add(pane, own)
            if self._inside and pane in self.reported:
                self._inside.add(own)
