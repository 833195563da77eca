"""Lets a monitor's time pass while no event comes.

A monitor tells the time by its events. Without this, a stream that had stopped would keep its old
rows in the window, and no alert would notice the silence.
"""

import time

from streamauc import Monitor

#: An event that carries its time may be on its way for this many seconds.
_TRANSIT_TIME = 60
#: The seconds between two steps of the monitor's time. Each step costs a commit.
_BETWEEN_STEPS = 0.25


class QuietTime:
    """Measures each quiet spell by the wall clock, and passes that on to the monitor."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._started_at = time.time()
        self._last_event_at = self._started_at
        self._next_step_at = 0.0
        #: The monitor's seconds without a label when the quiet began. It is None until measured.
        self._silence_before: float | None = None
        #: Whether the alerts have been checked since the quiet began.
        self._has_checked_alerts = False

    def end(self) -> None:
        """Note that an event has come."""
        self._last_event_at = time.time()
        self._silence_before = None
        self._has_checked_alerts = False

    def go_on(self, *, may_advance: bool, has_times: bool) -> None:
        """Note that it is still quiet.

        A live stream's time moves on with the wall clock. A replay's time stands still, and only
        the alerts hear of the silence.

        Args:
            may_advance: Whether the source has caught up, and has given a prediction.
            has_times: Whether the events carry their times.
        """
        if time.monotonic() < self._next_step_at:
            return
        self._next_step_at = time.monotonic() + _BETWEEN_STEPS
        monitor = self._monitor
        if self._silence_before is None:
            self._silence_before = monitor.silence

        # Events that are on their way, or in a source that is still connecting after a restart,
        # must not find that their time has passed.
        now = time.time()
        lag = _TRANSIT_TIME if has_times else 0
        if may_advance and now - self._started_at >= lag and monitor.live:
            monitor.advance(now - lag)

        quiet_seconds = max(now - self._last_event_at, 0)
        monitor.check_silence(self._silence_before + quiet_seconds)

        if may_advance and quiet_seconds >= _TRANSIT_TIME and not self._has_checked_alerts:
            self._has_checked_alerts = True
            # The last pane of a daily batch would otherwise not end until the next batch came.
            if not monitor.live and not monitor.coverage().provisional:
                monitor.check_alerts()
