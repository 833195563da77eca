"""When a monitor's alerts are checked. Whichever process commits an event checks all of them.

A time window is checked at each pane that its span passes, and a sliding window after each tenth of
its rows. A "silence" is the time since the last label. The alerts' changes wait in the store until
a process that has their callbacks "announces" them, by calling those.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from streamauc._accumulators.base.state import State
from streamauc._arrays import Bools, Ints
from streamauc._format.container import Tree
from streamauc._inputs.times import SECOND
from streamauc._monitor.alerts.base import WindowView
from streamauc._monitor.alerts.states import FIRING, AlertEvent, AlertStates
from streamauc._monitor.events.codec import key_of, key_text
from streamauc._monitor.events.records import MIN_TIME
from streamauc._monitor.store.contents import Store
from streamauc._monitor.store.span import Span
from streamauc._windows.sliding.window import SlidingWindow

#: A sliding window is checked this many times in its length. A span is judged again once one in
#: this many of its rows has come since its last check.
_CHECKS_PER_WINDOW = 10
#: While no process that was given their alerts is running, only so many changes wait for one.
_MOST_UNANNOUNCED = 10_000
#: The fields of an `AlertEvent` that are saved as text, since JSON has no NaN.
_FLOAT_FIELDS = ("value", "limit", "timestamp")


# Alerts on the window


def judges_rows(store: Store) -> bool:
    """Say whether any alert judges the labelled rows in the window."""
    return any(alert._NEEDS_LABELS for alert in store.alerts.on_window)


def rows_until_check(store: Store) -> int:
    """Give the rows that a sliding window may take before its next check."""
    every = math.ceil(store.setup.window["size"] / _CHECKS_PER_WINDOW)
    return max(every - store.progress.checked.new_rows, 1)


def check_what_is_due(store: Store, span: Span | None, has_changed: bool) -> None:
    """Judge each pane that has been passed, and the current span again if its rows have changed."""
    if span is not None:
        if store.setup.reference is not None:
            _check_scores_passed(store)
        _check_spans_passed(store, span)
        has_changed = has_changed or _has_many_late_rows(store, span)
    if has_changed:
        _check_again(store)


def check_now(store: Store) -> None:
    """Judge whatever the window has, as at the end of a stream."""
    now = store.progress.clock.time or 0
    if not store.setup.is_timed:
        check_sliding(store, now)
        return
    span = store.span()
    if span is not None:
        _keep(store, _states_after_span(store, span.end, now))
        if store.setup.reference is not None:
            _check_scores(store, now // store.setup.step - 1, now)


def check_sliding(store: Store, now: int) -> None:
    """Judge the rows that a sliding window has."""
    if store.judged_window is None:
        store.judged_window = SlidingWindow._like(store.setup.window)
    window = store.judged_window
    new = store.last_rows.since(store.judged_bookmark)
    window._catch_up(new.rows, store.labels, is_whole=new.is_whole)
    store.judged_bookmark = new.bookmark
    view = WindowView(
        rows=window.snapshot()._state(),
        labels=store.labels,
        checks_per_window=_CHECKS_PER_WINDOW,
        scores=_no_scores,
        reference=None,
    )
    _keep(store, store.alerts.after_rows(view, now))


def _check_scores_passed(store: Store) -> None:
    """Judge the scores at each pane that the clock has passed, in order."""
    checked = store.progress.checked
    step = store.setup.step
    assert store.progress.clock.time is not None
    last_complete = store.progress.clock.time // step - 1
    if not all(alert._NEEDS_LABELS for alert in store.alerts.on_window):
        for pane in _panes_to_judge(store, "predictions", checked.scores_pane, last_complete):
            _check_scores(store, pane, (pane + 1) * step)
    checked.scores_pane = last_complete


def _check_spans_passed(store: Store, span: Span) -> None:
    """Judge the rows at each pane that the span has passed, in order."""
    checked = store.progress.checked
    if span.complete is None:
        return
    if checked.rows_pane is not None and span.complete <= checked.rows_pane:
        return
    now = store.progress.clock.time
    assert now is not None
    if judges_rows(store):
        for pane in _panes_to_judge(store, "counted", checked.rows_pane, span.complete):
            ready_at = (pane + 1) * store.setup.step + span.wait
            _keep(store, _states_after_span(store, pane, min(ready_at, now)))
    checked.rows_pane = span.complete
    checked.new_rows = 0


def _has_many_late_rows(store: Store, span: Span) -> bool:
    """Say whether enough rows have come into panes already judged to call for another check."""
    new_rows = store.progress.checked.new_rows
    if new_rows == 0:
        return False
    start = span.end + 1 - store.setup.panes_in("span")
    return _CHECKS_PER_WINDOW * new_rows >= store.panes.total("counted", start, span.end + 1)


def _check_again(store: Store) -> None:
    """Judge the current span, as rows in it have changed."""
    checked = store.progress.checked
    checked.new_rows = 0
    if not judges_rows(store):
        return
    now = store.progress.clock.time or 0
    span = store.span()
    if span is None:
        check_sliding(store, now)
        return
    if span.is_provisional:
        return
    after = _states_after_span(store, span.end, now)
    # The span can move back to wait for slow labels. An alert that fired on newer rows must not
    # recover on those older ones.
    has_drawn_back = checked.rows_pane is not None and span.end < checked.rows_pane
    has_recovered = any(event.state != FIRING for event in after.unannounced)
    if not (has_drawn_back and has_recovered):
        _keep(store, after)


def _panes_to_judge(store: Store, total: str, checked: int | None, last: int) -> list[int]:
    """List the panes after `checked`, up to `last`, at which the span has rows or has just emptied.

    `total` names the field of `PaneTotals` that counts those rows.
    """
    length = store.setup.panes_in("span")
    first = MIN_TIME if checked is None else checked + 1
    panes: list[int] = []
    for filled in sorted(store.panes.each(total, first - length, last + 1)):
        first_unlisted = panes[-1] + 1 if panes else first
        panes += range(max(filled, first_unlisted), min(filled + length, last) + 1)
    return panes


def _states_after_span(store: Store, end: int, now: int) -> AlertStates:
    """Give the states that the alerts would have after judging the span that ends with `end`."""
    if not judges_rows(store):
        return store.alerts
    view = _view_at(store, end, store.window_to(end).inside(), _no_scores)
    return store.alerts.after_rows(view, now)


def _check_scores(store: Store, last: int, now: int) -> None:
    """Judge the newest scores, taking `last` for the newest complete pane."""
    window = store.scores.window_at(last + 1)

    def newest_scores(count: int) -> State:
        states = [state for pane, state in window.states() if 0 <= last - pane < count]
        return window.empty.merged(states)

    view = _view_at(store, last, window.empty, newest_scores)
    _keep(store, store.alerts.after_scores(view, now))


def _view_at(store: Store, pane: int, rows: State, scores: Callable[[int], State]) -> WindowView:
    """Gather what the alerts of a time window are shown at the end of a pane."""
    setup = store.setup
    return WindowView(
        rows=rows,
        labels=store.labels,
        checks_per_window=setup.panes_in("span"),
        scores=scores,
        reference=None if setup.reference is None else setup.reference._state(),
        step=setup.step,
        time=(pane + 1) * setup.step,
    )


def _no_scores(count: int) -> State:
    """Stand in for the scores in a view that only alerts on rows are shown."""
    raise AssertionError("alerts on rows do not read the scores")


# Alerts on silence


def check_silences(store: Store, clock_times: Ints, is_label: Bools) -> None:
    """Follow the time since the last label through some events, given the clock's time at each."""
    checked = store.progress.checked
    # For each event, find the last label up to it, and the silence just before it.
    label_places = np.maximum.accumulate(np.where(is_label, np.arange(len(clock_times)), -1))
    label_times = np.where(label_places >= 0, clock_times[label_places], checked.last_label)
    silences = clock_times - np.append(checked.last_label, label_times[:-1])
    checked.last_label = int(label_times[-1])
    if not store.alerts.on_silence:
        return
    for place in _places_of_change(store, silences, is_label):
        now = int(clock_times[place])
        check_silence(store, max(int(silences[place]), 0), now)
        if is_label[place]:
            _keep(store, store.alerts.after_silence(0, now, labelled=True))


def check_silence_now(store: Store) -> None:
    """Judge the time since the last label, when the clock has moved without any event."""
    check_silences(store, np.array([store.progress.clock.time]), is_label=np.zeros(1, bool))


def check_silence(store: Store, silence: int, now: int) -> None:
    """Judge a silence of this length."""
    _keep(store, store.alerts.after_silence(silence, now))


def silence_of(store: Store) -> int:
    """Give the microseconds since the last label, by the monitor's time."""
    progress = store.progress
    return max((progress.clock.time or 0) - progress.checked.last_label, 0)


def note_label(store: Store, time: int) -> None:
    """Note that a label was received at this time, which may be ahead of the clock."""
    checked = store.progress.checked
    checked.last_label = max(checked.last_label, time)


def _places_of_change(store: Store, silences: Ints, is_label: Bools) -> list[int]:
    """List the events at which an alert on silence can change its state.

    Those are the first event, the first label, and wherever a long silence starts or ends.
    """
    matters = np.zeros(len(silences), bool)
    matters[0] = True
    matters[is_label.argmax()] = True
    for alert in store.alerts.on_silence:
        is_too_long = silences > alert._rule["seconds"] * SECOND
        was_too_long = np.append(False, (is_too_long & ~is_label)[:-1])
        matters |= is_too_long & ~was_too_long
        matters |= is_label & (is_too_long | was_too_long)
    places: list[int] = np.flatnonzero(matters).tolist()
    return places


# The changes that wait to be announced


def has_unannounced(store: Store, names: set[str]) -> bool:
    """Say whether any of these alerts has a change that nobody has announced."""
    return any(saved["name"] in names for saved in store.unannounced)


def take_unannounced(store: Store, names: set[str]) -> list[AlertEvent]:
    """Give the changes of these alerts that nobody has announced. No other process gets them."""
    taken = [saved for saved in store.unannounced if saved["name"] in names]
    store.unannounced = [saved for saved in store.unannounced if saved["name"] not in names]
    return list(map(_decode_event, taken))


def _keep(store: Store, after: AlertStates) -> None:
    """Make these the alerts' states, and queue their changes."""
    if after is store.alerts:
        return
    unannounced = store.unannounced + [_encode_event(event) for event in after.unannounced]
    store.unannounced = unannounced[-_MOST_UNANNOUNCED:]
    if after.crowded is not None:
        store.crowded = after.crowded
    store.alerts = replace(after, unannounced=(), crowded=None)


def _encode_event(event: AlertEvent) -> Tree:
    """Give an alert's change as JSON values."""
    saved = dict(vars(event))
    for name in _FLOAT_FIELDS:
        saved[name] = repr(float(saved[name]))
    saved["group"] = key_text(event.group)
    return saved


def _decode_event(saved: Tree) -> AlertEvent:
    """Read what `_encode_event` has given."""
    fields = dict(saved)
    for name in _FLOAT_FIELDS:
        fields[name] = float(saved[name])
    fields["group"] = key_of(saved["group"])
    return AlertEvent(**fields)
