"""The states of a monitor's alerts, and the calls that announce their changes."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from streamauc._accumulators.base.state import State
from streamauc._format.container import Tree
from streamauc._format.saved_settings import decode_key, encode_key
from streamauc._inputs.times import SECOND
from streamauc._monitor.alerts.base import Alert, Reading, Scene, WindowAlert, part_of
from streamauc._monitor.alerts.kinds import decode_alert, encode_alert
from streamauc._monitor.alerts.rhythm import Rhythm
from streamauc._monitor.alerts.rules import NoLabels
from streamauc._sketch.table import Table

OK = "ok"
FIRING = "firing"
TOO_LITTLE = "insufficient_data"
#: The states that an alert can be in.
STATES = (OK, FIRING, TOO_LITTLE)

_log = logging.getLogger("streamauc")


@dataclass(frozen=True)
class AlertEvent:
    """An alert has started to fire, or has recovered.

    Attributes:
        name: The alert's name.
        state: "firing" or "ok".
        value: What was measured; NaN if it has ended because its group has left the window.
        limit: What it was compared with; NaN then too.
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
    """A monitor's alerts, and all that they remember. Each check gives a new value."""

    alerts: tuple[Alert, ...]
    states: Mapping[str, str]
    on_window: tuple[WindowAlert, ...]
    on_silence: tuple[NoLabels, ...]
    #: For each alert with `per_group`, the groups for which it is firing.
    firing: Mapping[str, frozenset[Any]]
    #: For each alert on scores, what it has learned of each group's hours, or of all under None.
    rhythms: Mapping[str, Mapping[Any, Rhythm]] = field(default_factory=dict)
    #: Callbacks and warnings may raise, so these wait until the monitor's state is whole.
    news: tuple[tuple[Alert, AlertEvent], ...] = ()
    crowded: Table | None = None

    @classmethod
    def of(
        cls,
        alerts: Iterable[Alert],
        earlier: Mapping[str, str],
        firing: Mapping[str, frozenset[Any]] | None = None,
        rhythms: Mapping[str, Mapping[Any, Rhythm]] | None = None,
    ) -> AlertStates:
        """Start these alerts. Each takes over what is given under its name."""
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

        groups = {}
        kept_rhythms = {}
        for alert in on_window:
            if alert._per_group:
                groups[alert.name] = (firing or {}).get(alert.name, frozenset())
            known = (rhythms or {}).get(alert.name, {})
            if known and not alert._NEEDS_LABELS and alert._per_group == (None not in known):
                kept_rhythms[alert.name] = known
        return cls(alerts, states, on_window, on_silence, groups, kept_rhythms)

    def encode(self) -> Tree:
        """Give the alerts, without their callbacks, and all that they remember, as JSON values."""
        tree = {"alerts": list(map(encode_alert, self.alerts)), "alert_states": dict(self.states)}
        if self.firing:
            tree["firing_groups"] = {
                name: list(map(encode_key, sorted(keys))) for name, keys in self.firing.items()
            }
        if self.rhythms:
            tree["rhythms"] = {
                name: [[encode_key(group), known[group].encoded] for group in sorted(known)]
                for name, known in self.rhythms.items()
            }
        return tree

    @classmethod
    def decode(cls, tree: Tree) -> AlertStates:
        firing = {
            name: frozenset(map(decode_key, keys)) - {None}
            for name, keys in tree.get("firing_groups", {}).items()
        }
        rhythms = {
            name: {decode_key(group): Rhythm.decode(saved) for group, saved in known}
            for name, known in tree.get("rhythms", {}).items()
        }
        return cls.of(map(decode_alert, tree["alerts"]), tree["alert_states"], firing, rhythms)

    def handed_to(self, alerts: Iterable[Alert]) -> AlertStates:
        """Give other alerts what those of the same names remember."""
        return self.of(alerts, self.states, self.firing, self.rhythms)

    def after_rows(self, scene: Scene, now: int) -> AlertStates:
        """Judge the rows in the span."""
        after = self
        for alert in self.on_window:
            if alert._NEEDS_LABELS:
                after = after._after_check(alert, scene, now)
        return after

    def after_scores(self, scene: Scene, now: int) -> AlertStates:
        """Judge the scores of the newest complete panes."""
        after = self
        for alert in self.on_window:
            if not alert._NEEDS_LABELS:
                after = after._after_check(alert, scene, now)
        return after

    def after_silence(self, silence: int, now: int, *, labelled: bool = False) -> AlertStates:
        """Judge the time since the last label. Only a label ends an alarm."""
        after = self
        seconds = silence / SECOND
        for alert in self.on_silence:
            limit = alert._rule["seconds"]
            if self.states[alert.name] != (FIRING if seconds > limit else OK):
                reading = Reading(seconds, limit, seconds > limit, labelled)
                after = after._after_readings(alert, {None: reading}, now)
        return after

    def _after_check(self, alert: WindowAlert, scene: Scene, now: int) -> AlertStates:
        check = alert._check(scene, self.rhythms.get(alert.name, {}))
        rhythms = {name: known for name, known in self.rhythms.items() if name != alert.name}
        if check.rhythms:
            rhythms[alert.name] = check.rhythms

        gone = []
        unread = self.firing.get(alert.name, frozenset()).difference(check.readings)
        if unread:
            in_span = alert._in_span(scene)
            gone = [group for group in sorted(unread) if not _has_rows(in_span, group)]
        return replace(self, rhythms=rhythms)._after_readings(alert, check.readings, now, gone)

    def _after_readings(
        self,
        alert: Alert,
        readings: Mapping[Any, Reading | None],
        now: int,
        gone: Iterable[Any] = (),
    ) -> AlertStates:
        """Take a reading for each group, or one under None, and the groups that have left.

        A lack of data is no recovery.
        """
        name = alert.name
        if alert._per_group:
            firing = set(self.firing[name])
        else:
            firing = {None} if self.states[name] == FIRING else set()
        events = []
        crowded = self.crowded
        for group in gone:
            firing.remove(group)
            message = f"{name} has ended for {group!r}: the group has no rows left in the window"
            events.append(AlertEvent(name, OK, math.nan, math.nan, now / SECOND, message, group))
        for group, reading in readings.items():
            if reading is None:
                continue
            if reading.crowded is not None:
                crowded = reading.crowded
            if group in firing and reading.recovered:
                firing.remove(group)
                events.append(_event(alert, OK, reading, group, now))
            elif group not in firing and reading.bad:
                firing.add(group)
                events.append(_event(alert, FIRING, reading, group, now))

        if firing:
            state = FIRING
        elif any(reading is not None for reading in readings.values()):
            state = OK
        else:
            state = TOO_LITTLE
        return replace(
            self,
            states={**self.states, name: state},
            firing={**self.firing, name: frozenset(firing)} if alert._per_group else self.firing,
            news=self.news + tuple((alert, event) for event in events),
            crowded=crowded,
        )


def _has_rows(state: State, group: Any) -> bool:
    part = part_of(state, group)
    return part is not None and part.rows > 0


def _event(alert: Alert, state: str, reading: Reading, group: Any, now: int) -> AlertEvent:
    change = "is firing" if state == FIRING else "has recovered"
    if group is not None:
        change += f" for {group!r}"
    message = (
        f"{alert.name} {change}: {alert._subject()} is {_readable(reading.value)}, "
        f"against a limit of {_readable(reading.limit)}"
    )
    value = float(reading.value)
    return AlertEvent(alert.name, state, value, reading.limit, now / SECOND, message, group)


def _readable(number: float) -> str:
    return f"{number:,.0f}" if number >= 1000 else f"{number:.4g}"


def announce(alert: Alert, event: AlertEvent) -> None:
    """Call the alert's callback. If it has none, or that raises, log the event."""
    firing = event.state == FIRING
    callback = alert.on_fire if firing else alert.on_recover
    if callback is None:
        _log.log(logging.WARNING if firing else logging.INFO, "%s", event.message)
        return
    try:
        callback(event)
    except Exception:
        _log.exception("the callback failed for: %s", event.message)
