"""The states of a monitor's alerts, and the calls that announce their changes."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from streamauc._buckets.table import Table
from streamauc._inputs.times import SECOND
from streamauc._live.alert_rules import Alert, NoLabels, Reading, WindowAlert

OK, FIRING, TOO_LITTLE = "ok", "firing", "insufficient_data"
#: The states that an alert can be in.
STATES = (OK, FIRING, TOO_LITTLE)

_log = logging.getLogger("streamauc")


@dataclass(frozen=True)
class AlertEvent:
    """An alert has started to fire, or has recovered.

    Attributes:
        name: The alert's name.
        state: "firing" or "ok".
        value: What was measured.
        limit: What it was compared with.
        timestamp: The monitor's time, in epoch seconds.
        message: All of that as a sentence.
    """

    name: str
    state: str
    value: float
    limit: float
    timestamp: float
    message: str


@dataclass(frozen=True)
class AlertStates:
    alerts: tuple[Alert, ...]
    states: Mapping[str, str]
    on_window: tuple[WindowAlert, ...]
    on_silence: tuple[NoLabels, ...]
    #: Callbacks and warnings may raise, so these wait until the monitor's state is whole.
    news: tuple[tuple[Alert, AlertEvent], ...] = ()
    crowded: Table | None = None

    @classmethod
    def of(cls, alerts: Iterable[Alert], earlier: Mapping[str, str]) -> AlertStates:
        alerts = tuple(alerts)
        on_window = tuple(alert for alert in alerts if isinstance(alert, WindowAlert))
        on_silence = tuple(alert for alert in alerts if isinstance(alert, NoLabels))
        if len(on_window + on_silence) < len(alerts):
            raise TypeError("alerts must be a list of those in streamauc.alerts")
        states = {alert.name: earlier.get(alert.name, TOO_LITTLE) for alert in alerts}
        if len(states) < len(alerts):
            raise ValueError("two alerts have one name; tell them apart with name=")
        if not set(states.values()) <= set(STATES):
            raise ValueError("an alert is in an unknown state")
        return cls(alerts, states, on_window, on_silence)

    def after_window(self, table: Table, looks: int, now: int) -> AlertStates:
        after = self
        for alert in self.on_window:
            after = after._noting(alert, reading := alert._read(table, looks), now)
            if reading and reading.wide:
                after = replace(after, crowded=table)
        return after

    def after_silence(self, silence: int, now: int, *, labelled: bool = False) -> AlertStates:
        after = self
        for alert in self.on_silence:
            seconds, limit = silence / SECOND, alert._rule["seconds"]
            if self.states[alert.name] != (FIRING if seconds > limit else OK):
                after = after._noting(
                    alert, Reading(seconds, limit, seconds > limit, labelled), now
                )
        return after

    def _noting(self, alert: Alert, reading: Reading | None, now: int) -> AlertStates:
        was_firing, news = self.states[alert.name] == FIRING, self.news
        if reading is None:
            # A lack of data is no sign of recovery.
            state = FIRING if was_firing else TOO_LITTLE
        else:
            firing = not reading.recovered if was_firing else reading.bad
            state = FIRING if firing else OK
            if firing != was_firing:
                message = (
                    f"{alert.name} {'is firing' if firing else 'has recovered'}: {alert._subject} "
                    f"is {reading.value:.4g}, against a limit of {reading.limit:.4g}"
                )
                numbers = float(reading.value), reading.limit, now / SECOND
                news += ((alert, AlertEvent(alert.name, state, *numbers, message)),)
        return replace(self, states={**self.states, alert.name: state}, news=news)


def announce(alert: Alert, event: AlertEvent) -> None:
    firing = event.state == FIRING
    callback = alert.on_fire if firing else alert.on_recover
    if callback is None:
        _log.log(logging.WARNING if firing else logging.INFO, "%s", event.message)
        return
    try:
        callback(event)
    except Exception:
        _log.exception("the callback failed for: %s", event.message)
