"""When a monitor's alerts are checked. Whichever process commits an event checks all of them."""

from __future__ import annotations

import math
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
from streamauc._monitor.store.last_rows import Bookmark
from streamauc._monitor.store.span import Span
from streamauc._windows.sliding.window import SlidingWindow

#: A sliding window is checked this many times in its length. So is any span that late rows fill.
CHECKS_PER_WINDOW = 10
#: While no process that was given their alerts is running, only so many changes wait for one.
_MOST_UNANNOUNCED = 10_000


def judges_rows(store: Store) -> bool:
    return any(alert._NEEDS_LABELS for alert in store.alerts.on_window)


def rows_until_check(store: Store) -> int:
    """Give the rows that a sliding window may take before its next check."""
    every = math.ceil(store.setup.window["size"] / CHECKS_PER_WINDOW)
    return max(every - store.progress.checked.new_rows, 1)


def check_panes_passed(store: Store, span: Span) -> None:
    """Judge a time window at each pane that its span or the clock has passed, in order."""
    checked = store.progress.checked
    now = store.progress.clock.time
    assert now is not None
    step = store.setup.step
    if store.setup.reference is not None:
        last = now // step - 1
        if len(store.alerts.on_window) > sum(own._NEEDS_LABELS for own in store.alerts.on_window):
            for pane in _panes_to_judge(store, "predictions", checked.scores_pane, last):
                _judge_scores(store, pane, (pane + 1) * step)
        checked.scores_pane = last
    if span.complete is None or (
        checked.rows_pane is not None and span.complete <= checked.rows_pane
    ):
        return
    if judges_rows(store):
        for pane in _panes_to_judge(store, "counted", checked.rows_pane, span.complete):
            time = min((pane + 1) * step + span.wait, now)
            _take(store, _after_span(store, pane, time))
    checked.rows_pane = span.complete
    checked.new_rows = 0


def check_again(store: Store) -> None:
    """Judge the current span, as rows in it have changed."""
    store.progress.checked.new_rows = 0
    now = store.progress.clock.time or 0
    span = store.span()
    if not judges_rows(store) or (span is not None and span.is_provisional):
        return
    if span is None:
        check_sliding(store, now)
        return
    after = _after_span(store, span.end, now)
    # The span can draw back to wait for slow labels. Its older rows cannot end a later incident.
    last_checked = store.progress.checked.rows_pane
    has_drawn_back = last_checked is not None and span.end < last_checked
    if not (has_drawn_back and any(event.state != FIRING for _, event in after.unannounced)):
        _take(store, after)


def check_now(store: Store) -> None:
    """Judge whatever the window has, as at the end of a stream."""
    now = store.progress.clock.time or 0
    if not store.setup.is_timed:
        check_sliding(store, now)
        return
    span = store.span()
    if span is not None:
        _take(store, _after_span(store, span.end, now))
        if store.setup.reference is not None:
            _judge_scores(store, now // store.setup.step - 1, now)


def check_sliding(store: Store, now: int) -> None:
    if store.judged_window is None:
        store.judged_window = SlidingWindow._like(store.setup.window), Bookmark()
    window, bookmark = store.judged_window
    new = store.last_rows.since(bookmark)
    window._catch_up(new.rows, store.labels, is_whole=new.is_whole)
    store.judged_window = window, new.bookmark
    view = WindowView(window.snapshot()._state(), store.labels, CHECKS_PER_WINDOW, _no_scores, None)
    _take(store, store.alerts.after_rows(view, now))


def check_silences(store: Store, clock_times: Ints, is_label: Bools) -> None:
    """Follow the time since the last label through some events, given the clock's time at each."""
    checked = store.progress.checked
    places = np.maximum.accumulate(np.where(is_label, np.arange(len(clock_times)), -1))
    last_labels = np.where(places >= 0, clock_times[places], checked.last_label)
    silences = clock_times - np.append(checked.last_label, last_labels[:-1])
    checked.last_label = int(last_labels[-1])
    if not store.alerts.on_silence:
        return

    # A state can change only at the first event or label, or where a long silence starts or ends.
    matters = np.zeros(len(clock_times), bool)
    matters[0] = True
    matters[is_label.argmax()] = True
    for alert in store.alerts.on_silence:
        is_too_long = silences > alert._rule["seconds"] * SECOND
        was_too_long = np.append(False, (is_too_long & ~is_label)[:-1])
        matters |= is_too_long & ~was_too_long
        matters |= is_label & (is_too_long | was_too_long)
    for place in np.flatnonzero(matters).tolist():
        now = int(clock_times[place])
        check_silence(store, max(int(silences[place]), 0), now)
        if is_label[place]:
            _take(store, store.alerts.after_silence(0, now, labelled=True))


def check_silence(store: Store, silence: int, now: int) -> None:
    _take(store, store.alerts.after_silence(silence, now))


def silence_of(store: Store) -> int:
    progress = store.progress
    return max((progress.clock.time or 0) - progress.checked.last_label, 0)


def note_label(store: Store, time: int) -> None:
    checked = store.progress.checked
    checked.last_label = max(checked.last_label, time)


def has_unannounced(store: Store, names: set[str]) -> bool:
    return any(saved["name"] in names for saved in store.unannounced)


def take_unannounced(store: Store, names: set[str]) -> list[AlertEvent]:
    """Give the changes of these alerts that nobody has announced. No other process gets them."""
    taken = [saved for saved in store.unannounced if saved["name"] in names]
    store.unannounced = [saved for saved in store.unannounced if saved["name"] not in names]
    return list(map(_decode_event, taken))


def _panes_to_judge(store: Store, total: str, checked: int | None, last: int) -> list[int]:
    """List the panes after `checked` at which the span has rows, or has just lost its last."""
    length = store.setup.panes_in("span")
    first = MIN_TIME if checked is None else checked + 1
    panes: list[int] = []
    for filled in sorted(store.panes.each(total, first - length, last + 1)):
        start = max(filled, panes[-1] + 1 if panes else first)
        panes += range(start, min(filled + length, last) + 1)
    return panes


def _after_span(store: Store, end: int, now: int) -> AlertStates:
    if not judges_rows(store):
        return store.alerts
    setup = store.setup
    reference = None if setup.reference is None else setup.reference._state()
    rows = store.window_to(end).inside()
    checks_per_window = setup.panes_in("span")
    time = (end + 1) * setup.step
    view = WindowView(
        rows, store.labels, checks_per_window, _no_scores, reference, setup.step, time
    )
    return store.alerts.after_rows(view, now)


def _judge_scores(store: Store, last: int, now: int) -> None:
    """`last` is the newest complete pane."""
    setup = store.setup
    window = store.scores.window_at(last + 1)

    def newest_scores(count: int) -> State:
        return window.empty.merged(
            [own for pane, own in window.states() if 0 <= last - pane < count]
        )

    checks_per_window = setup.panes_in("span")
    time = (last + 1) * setup.step
    reference = setup.reference._state()
    view = WindowView(
        window.empty, store.labels, checks_per_window, newest_scores, reference, setup.step, time
    )
    _take(store, store.alerts.after_scores(view, now))


def _no_scores(count: int) -> State:
    raise AssertionError("alerts on rows do not read the scores")


def _take(store: Store, after: AlertStates) -> None:
    if after is store.alerts:
        return
    unannounced = store.unannounced + [_encode_event(event) for _, event in after.unannounced]
    store.unannounced = unannounced[-_MOST_UNANNOUNCED:]
    if after.crowded is not None:
        store.crowded = after.crowded
    store.alerts = replace(after, unannounced=(), crowded=None)


_NUMBERS = ("value", "limit", "timestamp")


def _encode_event(event: AlertEvent) -> Tree:
    numbers = {name: repr(float(getattr(event, name))) for name in _NUMBERS}
    return vars(event) | numbers | {"group": key_text(event.group)}


def _decode_event(saved: Tree) -> AlertEvent:
    numbers: Tree = {name: float(saved[name]) for name in _NUMBERS}
    return AlertEvent(**(saved | numbers | {"group": key_of(saved["group"])}))
