"""Lets a monitor's time pass while no event comes."""

import time

from streamauc import Monitor

#: Events with their own times may be on their way for so many seconds.
_LAG = 60
#: Each step is a commit, so they are so many seconds apart.
_BETWEEN_STEPS = 0.25


class QuietTime:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._started = time.time()
        self._heard = self._started
        self._next_step = 0.0
        #: How long no label had come when the quiet began, by the monitor's time.
        self._silence_before: float | None = None
        #: Whether the alerts have been checked since the quiet began.
        self._has_checked = False

    def end(self) -> None:
        """An event has come."""
        self._heard = time.time()
        self._silence_before = None
        self._has_checked = False

    def go_on(self, *, may_advance: bool, timed: bool) -> None:
        """Move a live stream on by the wall clock. In a replay, only the alerts hear of it."""
        if time.monotonic() < self._next_step:
            return
        self._next_step = time.monotonic() + _BETWEEN_STEPS
        monitor = self._monitor
        if self._silence_before is None:
            self._silence_before = monitor.silence
        # Events that are on their way, or in a source that is still connecting after a restart,
        # must not find that their time has passed.
        now = time.time()
        lag = _LAG if timed else 0
        if may_advance and now - self._started >= lag and monitor.live:
            monitor.advance(now - lag)
        monitor.check_silence(self._silence_before + max(now - self._heard, 0))
        if may_advance and now - self._heard >= _LAG and not self._has_checked:
            self._has_checked = True
            # The last pane of a daily batch would otherwise not end until the next batch came.
            if not monitor.live and not monitor.coverage().provisional:
                monitor.check_alerts()
