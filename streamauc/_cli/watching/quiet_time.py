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

    def end(self) -> None:
        """An event has come."""
        self._heard = time.time()
        self._silence_before = None

    def go_on(self, *, may_advance: bool, timed: bool) -> None:
        """Move a live stream on by the wall clock. In a replay, only `NoLabels` hears of it."""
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
