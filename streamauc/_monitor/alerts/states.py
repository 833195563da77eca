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
from streamauc._monitor.alerts.base import Alert, AlertVerdict, WindowAlert, WindowView, part_of
from streamauc._monitor.alerts.challenger import ChallengerBetter
from streamauc._monitor.alerts.on_labels import AucBelow, AucDrop, MetricBelow, NoLabels
from streamauc._monitor.alerts.on_scores import ExpectedAucBelow, ScoreDrift
from streamauc._monitor.alerts.seasonality import Seasonality
from streamauc._sketch.key_arrays import sorted_keys
from streamauc._sketch.table import Table
from streamauc._windows.timed.history import ALL_GROUPS

OK = "ok"
FIRING = "firing"
INSUFFICIENT_DATA = "insufficient_data"
#: The states that an alert can be in.
STATES = (OK, FIRING, INSUFFICIENT_DATA)

_log = logging.getLogger("streamauc")


#: Each kind of alert. It is saved under its class's name, so to rename one changes the format.
_KINDS: dict[str, type[Alert]] = {
    kind.__name__: kind
    for kind in (
        AucBelow,
        AucDrop,
        MetricBelow,
        NoLabels,
        ScoreDrift,
        ExpectedAucBelow,
        ChallengerBetter,
    )
}


def encode_alert(alert: Alert) -> Tree:
    """Give an alert as JSON values, without its callbacks."""
    kind = next(name for name, kind in _KINDS.items() if isinstance(alert, kind))
    return {"kind": kind, "name": alert.name, "rule": alert._rule}


def decode_alert(tree: Tree) -> Alert:
    """Make the alert that `encode_alert` has given, from its rule and not by its constructor."""
    kind = _KINDS[tree["kind"]]
    alert = kind.__new__(kind)
    alert._rule = dict(tree["rule"])
    Alert.__init__(alert, name=tree["name"])
    return alert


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
        group: With `per_group`, the group's key, which is None for the null group. Otherwise None.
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
    #: Each one's state, by its name.
    states: Mapping[str, str]
    #: The same alerts, by what they judge.
    on_window: tuple[WindowAlert, ...]
    on_silence: tuple[NoLabels, ...]
    #: For each alert with `per_group`, the groups for which it is firing.
    firing: Mapping[str, frozenset[Any]]
    #: For each alert on scores, what it has learned of each group's hours, or of `ALL_GROUPS`.
    seasonalities: Mapping[str, Mapping[Any, Seasonality]] = field(default_factory=dict)
    #: The changes that the checks have found, and a table whose AUC bounds are too far apart. These
    #: are not saved here: `pipeline/alert_checks.py` moves them to the store after each check.
    unannounced: tuple[AlertEvent, ...] = ()
    crowded: Table | None = None

    @classmethod
    def of(
        cls,
        alerts: Iterable[Alert],
        earlier: Mapping[str, str],
        firing: Mapping[str, frozenset[Any]] | None = None,
        seasonalities: Mapping[str, Mapping[Any, Seasonality]] | None = None,
    ) -> AlertStates:
        """Start these alerts. Each takes over what is given under its name."""
        alerts = tuple(alerts)
        on_window = tuple(alert for alert in alerts if isinstance(alert, WindowAlert))
        on_silence = tuple(alert for alert in alerts if isinstance(alert, NoLabels))
        if len(on_window + on_silence) < len(alerts):
            raise TypeError("alerts must be a list of those in streamauc.alerts")
        states = {alert.name: earlier.get(alert.name, INSUFFICIENT_DATA) for alert in alerts}
        if len(states) < len(alerts):
            raise ValueError("two alerts have one name; tell them apart with name=")
        if not set(states.values()) <= set(STATES):
            raise ValueError("an alert is in an unknown state")

        firing = firing or {}
        seasonalities = seasonalities or {}
        kept_firing = {}
        kept_seasonalities = {}
        for alert in on_window:
            if alert._per_group:
                kept_firing[alert.name] = firing.get(alert.name, frozenset())
            known = seasonalities.get(alert.name, {})
            is_by_group = ALL_GROUPS not in known
            if known and not alert._NEEDS_LABELS and alert._per_group == is_by_group:
                kept_seasonalities[alert.name] = known
        return cls(alerts, states, on_window, on_silence, kept_firing, kept_seasonalities)

    def encode(self) -> Tree:
        """Give the alerts, without their callbacks, and all that they remember, as JSON values."""
        tree = {"alerts": list(map(encode_alert, self.alerts)), "alert_states": dict(self.states)}
        if self.firing:
            tree["firing_groups"] = {
                name: list(map(encode_key, sorted_keys(keys))) for name, keys in self.firing.items()
            }
        if self.seasonalities:
            tree["rhythms"] = {  # the saved format's name for them
                name: _encode_seasonalities(known) for name, known in self.seasonalities.items()
            }
        return tree

    @classmethod
    def decode(cls, tree: Tree) -> AlertStates:
        """Read what `encode` has given."""
        alerts = list(map(decode_alert, tree["alerts"]))
        per_group = {alert.name for alert in alerts if alert._per_group}
        firing = {
            name: frozenset(map(decode_key, keys))
            for name, keys in tree.get("firing_groups", {}).items()
        }
        seasonalities = {
            name: _decode_seasonalities(known, per_group=name in per_group)
            for name, known in tree.get("rhythms", {}).items()
        }
        return cls.of(alerts, tree["alert_states"], firing, seasonalities)

    def handed_to(self, alerts: Iterable[Alert]) -> AlertStates:
        """Give other alerts what those of the same names remember."""
        return self.of(alerts, self.states, self.firing, self.seasonalities)

    def after_rows(self, view: WindowView, now: int) -> AlertStates:
        """Judge the rows in the span."""
        after = self
        for alert in self.on_window:
            if alert._NEEDS_LABELS:
                after = after._after_check(alert, view, now)
        return after

    def after_scores(self, view: WindowView, now: int) -> AlertStates:
        """Judge the scores of the newest complete panes."""
        after = self
        for alert in self.on_window:
            if not alert._NEEDS_LABELS:
                after = after._after_check(alert, view, now)
        return after

    def after_silence(self, silence: int, now: int, *, labelled: bool = False) -> AlertStates:
        """Judge the time since the last label. Only a label ends an alarm."""
        after = self
        seconds = silence / SECOND
        for alert in self.on_silence:
            limit = alert._rule["seconds"]
            is_too_long = seconds > limit
            due_state = FIRING if is_too_long else OK
            if self.states[alert.name] != due_state:
                verdict = AlertVerdict(seconds, limit, bad=is_too_long, recovered=labelled)
                after = after._after_verdicts(alert, {ALL_GROUPS: verdict}, now)
        return after

    def _after_check(self, alert: WindowAlert, view: WindowView, now: int) -> AlertStates:
        """Have one alert judge a view, and keep what it has learned."""
        result = alert._check(view, self.seasonalities.get(alert.name, {}))
        seasonalities = dict(self.seasonalities)
        seasonalities.pop(alert.name, None)
        if result.seasonalities:
            seasonalities[alert.name] = result.seasonalities

        gone = []
        unjudged = self.firing.get(alert.name, frozenset()).difference(result.verdicts)
        if unjudged:
            in_span = alert._in_span(view)
            gone = [group for group in sorted_keys(unjudged) if not _has_rows(in_span, group)]
        after = replace(self, seasonalities=seasonalities)
        return after._after_verdicts(alert, result.verdicts, now, gone)

    def _after_verdicts(
        self,
        alert: Alert,
        verdicts: Mapping[Any, AlertVerdict | None],
        now: int,
        gone: Iterable[Any] = (),
    ) -> AlertStates:
        """Take a verdict for each group, or one under `ALL_GROUPS`, and the groups that have left.

        A lack of data is no recovery.
        """
        name = alert.name
        if alert._per_group:
            firing = set(self.firing[name])
        else:
            firing = {ALL_GROUPS} if self.states[name] == FIRING else set()
        events = []
        crowded = self.crowded
        for group in gone:
            firing.remove(group)
            events.append(_event_of_leaving(alert, group, now))
        for group, verdict in verdicts.items():
            if verdict is None:
                continue
            if verdict.crowded is not None:
                crowded = verdict.crowded
            if group in firing and verdict.recovered:
                firing.remove(group)
                events.append(_event(alert, OK, verdict, group, now))
            elif group not in firing and verdict.bad:
                firing.add(group)
                events.append(_event(alert, FIRING, verdict, group, now))

        return replace(
            self,
            states={**self.states, name: _state_of(firing, verdicts)},
            firing={**self.firing, name: frozenset(firing)} if alert._per_group else self.firing,
            unannounced=self.unannounced + tuple(events),
            crowded=crowded,
        )


def _encode_seasonalities(known: Mapping[Any, Seasonality]) -> list[Any]:
    """Give pairs of a key and a seasonality. That of all rows is saved with a null for its key."""
    if ALL_GROUPS in known:
        return [[None, known[ALL_GROUPS].encoded]]
    return [[encode_key(group), known[group].encoded] for group in sorted_keys(known)]


def _decode_seasonalities(pairs: list[Any], *, per_group: bool) -> dict[Any, Seasonality]:
    """Read what `_encode_seasonalities` has given. The alert says what a null stands for."""
    known = {}
    for key, saved in pairs:
        group = decode_key(key) if per_group else ALL_GROUPS
        known[group] = Seasonality.decode(saved)
    return known


def _state_of(firing: set[Any], verdicts: Mapping[Any, AlertVerdict | None]) -> str:
    """Give an alert's state, from the groups for which it is firing and its last verdicts."""
    if firing:
        return FIRING
    if any(verdict is not None for verdict in verdicts.values()):
        return OK
    return INSUFFICIENT_DATA


def _has_rows(state: State, group: Any) -> bool:
    """Say whether a group has any rows in a state."""
    part = part_of(state, group)
    return part is not None and part.rows > 0


def _event(alert: Alert, state: str, verdict: AlertVerdict, group: Any, now: int) -> AlertEvent:
    """Describe an alert's change to this state."""
    change = "is firing" if state == FIRING else "has recovered"
    if group is ALL_GROUPS:
        group = None
    else:
        change += f" for {_name_of(group)}"
    message = (
        f"{alert.name} {change}: {alert._subject()} is {_readable(verdict.value)}, "
        f"against a limit of {_readable(verdict.limit)}"
    )
    value = float(verdict.value)
    return AlertEvent(alert.name, state, value, verdict.limit, now / SECOND, message, group)


def _event_of_leaving(alert: Alert, group: Any, now: int) -> AlertEvent:
    """Describe the end of an alarm whose group has left the window."""
    name = _name_of(group)
    message = f"{alert.name} has ended for {name}: the group has no rows left in the window"
    return AlertEvent(alert.name, OK, math.nan, math.nan, now / SECOND, message, group)


def _name_of(group: Any) -> str:
    """Write a group's key for a message."""
    return "the null group" if group is None else repr(group)


def _readable(number: float) -> str:
    """Write a number for a message."""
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
