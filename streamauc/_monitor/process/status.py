"""What a process needs to know between transactions: above all, when its next commit is due.

A commit costs as much as a hundred events, so most wait for the timer. But an event that may change
an alert's state, or evict another, is committed by the call that logs it.
"""

from typing import NamedTuple

from streamauc._inputs.times import SECOND
from streamauc._monitor.alerts.states import OK
from streamauc._monitor.events.outcomes import Problem
from streamauc._monitor.events.records import MAX_TIME
from streamauc._monitor.pipeline import alert_checks
from streamauc._monitor.store.contents import Store

#: The most events that wait in memory, and about the most bytes of their scores.
_MOST_BUFFERED = 1 << 17
_MOST_BYTES = 32 << 20
#: With alerts, a batch is committed at once unless the store is over this many times as large.
_CHEAP_COMMIT = 50


class StoreStatus(NamedTuple):
    """A commit is due once any of these is reached."""

    events: int = 1
    #: The same, for a call that logs a batch.
    batched_events: int = 1
    time: int = MAX_TIME
    #: Whether the next label is due at once, as it may end a silence.
    label: bool = False
    # The rest is for other uses.
    has_alerts: bool = False
    problems: tuple[Problem, ...] = ()
    #: Whether any prediction has come.
    has_predictions: bool = False
    #: Without a `max_skew`, how far an event may leap into the future.
    most_leap: int | None = None
    now: int | None = None


def status_of(store: Store) -> StoreStatus:
    progress = store.progress
    setup = store.setup
    alerts = store.alerts
    now = progress.clock.time
    limit = store.rules.max_pending
    events = min(
        _MOST_BUFFERED,
        _MOST_BYTES // store.codec.numbers_type.itemsize + 1,
        max(limit - progress.counts.waiting_ids, limit // 10) + 1,
    )
    times = [MAX_TIME]
    if alerts.alerts and now is None:
        events = 1
    elif now is not None:
        if alerts.on_window and setup.is_timed:
            times.append(now - now % setup.step + setup.step)
        elif alert_checks.judges_rows(store):
            events = min(events, alert_checks.rows_until_check(store))
        for alert in alerts.on_silence:
            if alerts.states[alert.name] == OK:
                times.append(
                    progress.checked.last_label + round(alert._rule["seconds"] * SECOND) + 1
                )

    batched_events = events
    if alerts.alerts:
        batched_events = min(events, progress.housekeeping.index.records // _CHEAP_COMMIT)
    return StoreStatus(
        events=events,
        batched_events=batched_events,
        time=min(times),
        label=any(alerts.states[alert.name] != OK for alert in alerts.on_silence),
        has_alerts=bool(alerts.alerts),
        problems=tuple(progress.losses.problems()),
        has_predictions=progress.counts.predictions > 0,
        most_leap=store.rules.label_timeout if store.rules.max_skew is None else None,
        now=now,
    )
