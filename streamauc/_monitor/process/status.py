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
#: With alerts, a batch is committed at once, unless the store has over this many records for each
#: event in the buffer.
_CHEAP_COMMIT = 50
#: However many ids wait, the buffer may hold `max_pending` divided by this.
_PARTS_OF_LIMIT = 10


class StoreStatus(NamedTuple):
    """What the store was like after a transaction."""

    #: A commit is due once this many events are in the buffer.
    due_after_events: int = 1
    #: The same, for a call that logs a batch.
    due_after_batched_events: int = 1
    #: It is also due at an event of this time or later.
    due_at_time: int = MAX_TIME
    #: Whether it is due at the next label, as that may end a silence.
    due_at_label: bool = False
    has_alerts: bool = False
    problems: tuple[Problem, ...] = ()
    #: Whether any prediction has come.
    has_predictions: bool = False
    #: How far an event may leap into the future, or None if there is a `max_skew`.
    most_leap: int | None = None
    #: The clock's time, once it has started.
    now: int | None = None


def status_of(store: Store) -> StoreStatus:
    """Sum the store up at the end of a transaction."""
    progress = store.progress
    alerts = store.alerts
    events = _events_until_commit(store)
    batched_events = events
    if alerts.alerts:
        batched_events = min(events, progress.housekeeping.index.records // _CHEAP_COMMIT)
    return StoreStatus(
        due_after_events=events,
        due_after_batched_events=batched_events,
        due_at_time=_time_of_next_check(store),
        due_at_label=any(alerts.states[alert.name] != OK for alert in alerts.on_silence),
        has_alerts=bool(alerts.alerts),
        problems=tuple(progress.losses.problems()),
        has_predictions=progress.counts.predictions > 0,
        most_leap=store.rules.label_timeout if store.rules.max_skew is None else None,
        now=progress.clock.time,
    )


def _events_until_commit(store: Store) -> int:
    """Give how many events may wait, by memory, by `max_pending` and by the alerts."""
    if store.alerts.alerts and store.progress.clock.time is None:
        return 1
    limit = store.rules.max_pending
    room = max(limit - store.progress.counts.waiting_ids, limit // _PARTS_OF_LIMIT)
    events = min(_MOST_BUFFERED, _MOST_BYTES // store.codec.numbers_type.itemsize + 1, room + 1)
    if not store.setup.is_timed and alert_checks.judges_rows(store):
        events = min(events, alert_checks.rows_until_check(store))
    return events


def _time_of_next_check(store: Store) -> int:
    """Give the earliest time that may change an alert: a pane's end, or a silence's limit."""
    now = store.progress.clock.time
    if now is None:
        return MAX_TIME
    alerts = store.alerts
    step = store.setup.step
    due_times = [MAX_TIME]
    if alerts.on_window and store.setup.is_timed:
        due_times.append(now - now % step + step)
    for alert in alerts.on_silence:
        if alerts.states[alert.name] == OK:
            longest_silence = round(alert._rule["seconds"] * SECOND)
            due_times.append(store.progress.checked.last_label + longest_silence + 1)
    return min(due_times)
