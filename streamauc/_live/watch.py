"""The states of a monitor's alerts, and the calls that announce their changes."""

from __future__ import annotations

import logging
import threading
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

from streamauc._accumulators import alarms
from streamauc._buckets.store import Store
from streamauc._buckets.table import Table
from streamauc._inputs.times import SECOND
from streamauc._live.alerts import Alert, NoLabels, Reading, WindowAlert

OK, FIRING, TOO_LITTLE = STATES = ("ok", "firing", "insufficient_data")

_log = logging.getLogger("streamauc")


@dataclass(frozen=True)
class AlertEvent:
    """An alert has started to fire, or has recovered."""

    name: str
    #: "firing" or "ok".
    state: str
    value: float
    limit: float
    #: The monitor's time, in epoch seconds.
    timestamp: float
    message: str


class Watch:
    """Only `announce` may be called without the monitor's lock."""

    def __init__(self, alerts: Iterable[Alert], states: dict[str, str]) -> None:
        self.alerts = tuple(alerts)
        if not all(isinstance(alert, WindowAlert | NoLabels) for alert in self.alerts):
            raise TypeError("alerts must be a list of those in streamauc.alerts")
        self.states = {alert.name: states.get(alert.name, TOO_LITTLE) for alert in self.alerts}
        if len(self.states) < len(self.alerts):
            raise ValueError("two alerts have one name; tell them apart with name=")
        if not set(self.states.values()) <= set(STATES):
            raise ValueError("an alert is in an unknown state")
        self.on_window = [alert for alert in self.alerts if isinstance(alert, WindowAlert)]
        self.on_silence = [alert for alert in self.alerts if isinstance(alert, NoLabels)]
        self.news: deque[tuple[Alert, AlertEvent]] = deque()
        self._announcing = threading.Lock()
        # A warning may be set to raise, so it too waits until the monitor's state is whole.
        self._crowded: Table | None = None

    def check_window(self, store: Store, looks: int, now: int) -> None:
        for alert in self.on_window:
            self._note(alert, reading := alert._read(store, looks), now)
            if reading and reading.wide:
                self._crowded = store.table().copy()

    def check_silence(self, silence: int, now: int, *, labelled: bool = False) -> None:
        for alert in self.on_silence:
            seconds, limit = silence / SECOND, alert._rule["seconds"]
            if self.states[alert.name] != (FIRING if seconds > limit else OK):
                self._note(alert, Reading(seconds, limit, seconds > limit, labelled), now)

    def _note(self, alert: Alert, reading: Reading | None, now: int) -> None:
        was_firing = self.states[alert.name] == FIRING
        if reading is None:
            # A lack of data is no sign of recovery.
            self.states[alert.name] = FIRING if was_firing else TOO_LITTLE
            return
        firing = not reading.recovered if was_firing else reading.bad
        self.states[alert.name] = state = FIRING if firing else OK
        if firing != was_firing:
            message = (
                f"{alert.name} {'is firing' if firing else 'has recovered'}: {alert._subject} is "
                f"{reading.value:.4g}, against a limit of {reading.limit:.4g}"
            )
            numbers = float(reading.value), reading.limit, now / SECOND
            self.news.append((alert, AlertEvent(alert.name, state, *numbers, message)))

    def announce(self) -> None:
        """Make the calls in order, on one thread at a time, and never wait for another's."""
        while self.news and self._announcing.acquire(blocking=False):
            try:
                if self.news:
                    _call(*self.news.popleft())
            finally:
                self._announcing.release()
        if (table := self._crowded) is not None:
            self._crowded = None
            alarms.checked(table, alarms.AUC)


def _call(alert: Alert, event: AlertEvent) -> None:
    firing = event.state == FIRING
    callback = alert.on_fire if firing else alert.on_recover
    if callback is None:
        _log.log(logging.WARNING if firing else logging.INFO, "%s", event.message)
        return
    try:
        callback(event)
    except Exception:
        _log.exception("the callback failed for: %s", event.message)
