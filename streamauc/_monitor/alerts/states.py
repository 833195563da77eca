"""The states of a monitor's alerts, and the calls that announce their changes."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamauc._arrays import Bools, Ints
from streamauc._buckets.table import Table
from streamauc._format.container import Tree
from streamauc._format.saved_settings import decode_key, encode_key
from streamauc._inputs.times import SECOND
from streamauc._monitor.alerts.kinds import decode_alert, encode_alert
from streamauc._monitor.alerts.rules import Alert, NoLabels, Reading, Scene, WindowAlert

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
        group: With `per_group`, the group's key.
    """

    name: str
    state: str
    value: float
    limit: float
    timestamp: float
    message: str
    group: Any = None


@dataclass(frozen=True)
class AlertStates:
    alerts: tuple[Alert, ...]
    states: Mapping[str, str]
    on_window: tuple[WindowAlert, ...]
    on_silence: tuple[NoLabels, ...]
    #: For each alert with `per_group`, the groups for which it is firing.
    firing: Mapping[str, frozenset[Any]]
    #: Callbacks and warnings may raise, so these wait until the monitor's state is whole.
    news: tuple[tuple[Alert, AlertEvent], ...] = ()
    crowded: Table | None = None

    @classmethod
    def of(
        cls,
        alerts: Iterable[Alert],
        earlier: Mapping[str, str],
        firing: Mapping[str, frozenset[Any]] | None = None,
    ) -> AlertStates:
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
        groups = {a.name: (firing or {}).get(a.name, frozenset()) for a in alerts if a._per_group}
        return cls(alerts, states, on_window, on_silence, groups)

    def encode(self) -> Tree:
        """Give the alerts, without their callbacks, and all that they remember, as JSON values."""
        tree = {"alerts": list(map(encode_alert, self.alerts)), "alert_states": dict(self.states)}
        if self.firing:
            tree["firing_groups"] = {
                name: list(map(encode_key, sorted(keys))) for name, keys in self.firing.items()
            }
        return tree

    @classmethod
    def decode(cls, tree: Tree) -> AlertStates:
        firing = {
            name: frozenset(map(decode_key, keys)) - {None}
            for name, keys in tree.get("firing_groups", {}).items()
        }
        return cls.of(map(decode_alert, tree["alerts"]), tree["alert_states"], firing)

    def handed_to(self, alerts: Iterable[Alert]) -> AlertStates:
        return self.of(alerts, self.states, self.firing)

    def after_rows(self, scene: Scene, now: int) -> AlertStates:
        """Judge the rows in the span."""
        after = self
        for alert in self.on_window:
            if alert._NEEDS_LABELS:
                after = after._noting(alert, alert._readings(scene), now)
        return after

    def after_scores(self, scene: Scene, now: int) -> AlertStates:
        """Judge the scores of the newest complete panes."""
        after = self
        for alert in self.on_window:
            if not alert._NEEDS_LABELS:
                after = after._noting(alert, alert._readings(scene), now)
        return after

    def after_silence(self, silence: int, now: int, *, labelled: bool = False) -> AlertStates:
        after = self
        for alert in self.on_silence:
            seconds, limit = silence / SECOND, alert._rule["seconds"]
            if self.states[alert.name] != (FIRING if seconds > limit else OK):
                reading = Reading(seconds, limit, seconds > limit, labelled)
                after = after._noting(alert, {None: reading}, now)
        return after

    def too_long(self, silences: Ints, *, labelled: bool) -> Bools:
        """Which of these would change an alert's state, if a label ended each or none did."""
        odd = np.zeros(len(silences), bool)
        for alert in self.on_silence:
            if (state := self.states[alert.name]) == OK:
                odd |= silences / SECOND > alert._rule["seconds"]
            else:
                odd |= labelled or state == TOO_LITTLE
        return odd

    def _noting(
        self, alert: Alert, readings: Mapping[Any, Reading | None], now: int
    ) -> AlertStates:
        """Take a reading for each group, or one under None. A lack of data is no recovery."""
        name, news, crowded = alert.name, list(self.news), self.crowded
        firing = set(self.firing.get(name, [None] * (self.states[name] == FIRING)))
        for group, reading in readings.items():
            if reading is None:
                continue
            crowded = crowded if reading.crowded is None else reading.crowded
            if reading.recovered if group in firing else reading.bad:
                firing ^= {group}
                state, verb = (FIRING, "is firing") if group in firing else (OK, "has recovered")
                message = (
                    f"{name} {verb}{'' if group is None else f' for {group!r}'}: {alert._subject} "
                    f"is {reading.value:.4g}, against a limit of {reading.limit:.4g}"
                )
                numbers = float(reading.value), reading.limit, now / SECOND
                news.append((alert, AlertEvent(name, state, *numbers, message, group)))
        state = FIRING if firing else OK if any(readings.values()) else TOO_LITTLE
        groups = {**self.firing, name: frozenset(firing)} if name in self.firing else self.firing
        states = {**self.states, name: state}
        return replace(self, states=states, firing=groups, news=tuple(news), crowded=crowded)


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
