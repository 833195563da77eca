"""How far a monitor has come, and what expires, is filed and is checked as events move it on."""

from __future__ import annotations

import bisect
from typing import Any, NamedTuple

import numpy as np

from streamauc._arrays import Array
from streamauc._buckets.rows import Event
from streamauc._inputs import events, times
from streamauc._inputs.events import Id
from streamauc._inputs.labels import Label
from streamauc._live import logged
from streamauc._live.alert_rules import MetricBelow
from streamauc._live.alert_states import AlertStates
from streamauc._live.join import Join
from streamauc._shell.accumulator import Held

# Alerts on a sliding window are checked this many times in its length.
_SLIDING_LOOKS = 10
_LEAST_REACH = 600 * times.SECOND


class Progress(NamedTuple):
    """All that a monitor knows, but for its window's rows."""

    window: Any
    timeout_label: Label | None
    join: Join
    alerts: AlertStates
    #: The newest event time, and whether the last prediction took it from the wall clock.
    now: int | None = None
    live: bool = False
    last_label: int = 0
    #: The rows filed in a sliding window since its last check.
    unchecked: int = 0


class Draft:
    """One call's work on a monitor and its window. None of it counts until it is committed."""

    def __init__(self, before: Progress) -> None:
        (
            self.window,
            self._timeout_label,
            join,
            self.alerts,
            self.now,
            self.live,
            self.last_label,
            self.unchecked,
        ) = before
        self.join = join.draft()
        #: The window's value, and the rows that have yet to go into it.
        self.rows = self.window._value
        self._new: list[Event] = []
        self._timed = type(self.rows) is Held
        if self._timed:
            self._lengths, self._newest = self.rows.buffered.settings.options, self.rows.seen.newest

    def finished(self) -> tuple[Any, Progress]:
        """Give the window's next value, and the monitor's."""
        clock = self.now, self.live, self.last_label, self.unchecked
        join = self.join.finished()
        return self._flushed(), Progress(
            self.window, self._timeout_label, join, self.alerts, *clock
        )

    def watch_for(self, alerts: AlertStates) -> None:
        rules = [alert._rule for alert in alerts.alerts if isinstance(alert, MetricBelow)]
        thresholds = np.array([rule["threshold"] for rule in rules])
        self.rows, self.alerts = self.window._pinned(self.rows, thresholds, for_good=True), alerts

    def classes(self, values: Array) -> list[int]:
        """Check labels, and give 1, 0 or IGNORED for each."""
        window = self.window
        ignored, before = window._settings.ignored, window._labels_of(self.rows)
        classes, labels = logged.classes_of(values, before, ignored)
        self.rows = window._with_labels(self.rows, labels)
        return classes

    def class_of(self, label: Any) -> int:
        if usual := events.usual_event(self.window._labels_of(self.rows), label, 0.0):
            return int(usual[1])
        return self.classes(events.single(label, "label"))[0]

    def check_jumps(self, stamps: list[int]) -> None:
        """A clock that is far enough ahead would time out every later event as it came."""
        if stamps and (self.now is None or max(stamps) > self.now):
            ahead = sorted(stamps)
            if self.now is not None:
                del ahead[: bisect.bisect(ahead, self.now)]
            times.check_jumps(self.now, ahead, max(self.join.timeout, _LEAST_REACH))
            if self._timed and ahead[-1] // self._lengths["step"] != self._newest:
                panes = [stamp // self._lengths["step"] for stamp in ahead]
                times.check_pane_jumps(self.window._settings, self._newest, panes)

    def prediction(
        self, key: Id, score: float, weight: float | None, time: int, live: bool
    ) -> None:
        self.live = live
        self.join.prediction(key, score, weight, time, self.advance(time), self._file)

    def label(self, key: Id, label: int, time: int | None) -> None:
        if time is None:
            # The wall clock would rush a replay to today. Before any time, 0 stands in for one.
            time = times.now() if self.live else self.now
        if time is None:
            self.join.label(key, label, 0, 0, self._file)
            return
        now = self.advance(time)
        self.join.label(key, label, time, now, self._file)
        self._labelled(now)

    def pair(
        self, key: Id, score: float, weight: float | None, label: int, time: int, live: bool
    ) -> None:
        self.live, now = live, self.advance(time)
        self.join.pair(key, score, weight, label, time, now, self._file)
        self._labelled(now)

    def received(self, stamp: Any) -> None:
        if stamp is not None:
            self.last_label = max(self.last_label, times.as_time(stamp))

    def _labelled(self, now: int) -> None:
        self.last_label = now
        if self.alerts.on_silence:
            self.alerts = self.alerts.after_silence(0, now, labelled=True)

    def advance(self, time: int) -> int:
        """Return the time that it is then, which never goes back."""
        if self.now is None:
            self.last_label = time
            self.join.date(time)
        elif time <= self.now:
            return self.now
        self.now = time
        if self._timed and (self._newest is None or time // self._lengths["step"] > self._newest):
            step = self._lengths["step"]
            # Checking before the window moves on means that its newest pane is complete.
            if self._newest is not None and self.alerts.on_window:
                self.join.expire((self._newest + 1) * step, self._file)
                self.check()
            self.join.expire(time, self._file)
            self.rows, self._newest = (
                self.window._advanced(self._flushed(), time // step),
                time // step,
            )
        else:
            self.join.expire(time, self._file)
        if self.alerts.on_silence:
            self.alerts = self.alerts.after_silence(time - self.last_label, time)
        return time

    def check(self) -> None:
        looks = self._lengths["span"] // self._lengths["step"] if self._timed else _SLIDING_LOOKS
        table = self.window._table_of(self._flushed())
        self.alerts = self.alerts.after_window(table, looks, self.now or 0)

    def _file(self, score: float, positive: bool, weight: float | None, time: int) -> bool:
        # Rows with and without weights stay apart, so that only the panes of the first get any.
        if self._new and (weight is None) != (self._new[-1][2] is None):
            self._flushed()
        if self._timed:
            lengths = self._lengths
            pane = time // lengths["step"]
            if self._newest is None or pane > self._newest:
                self._newest = pane
            self._new.append((score, positive, weight, pane))
            return bool(
                (self._newest - pane) * lengths["step"] < lengths["span"] + lengths["delay"]
            )
        self._new.append((score, positive, weight))
        if self.alerts.on_window:
            self.unchecked += 1
            if self.unchecked * _SLIDING_LOOKS >= self.rows[0].size:
                self.unchecked = 0
                self.check()
        return True

    def _flushed(self) -> Any:
        if self._new:
            self.rows = self.window._filed(self.rows, self._new)
            self._new = []
        return self.rows
