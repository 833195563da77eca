"""When a monitor's alerts are checked. Whichever process commits an event checks all of them."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from streamauc._accumulators.base.state import State
from streamauc._arrays import Bools, Ints
from streamauc._format.container import Tree
from streamauc._inputs.times import SECOND
from streamauc._monitor.alerts.rules import Scene
from streamauc._monitor.alerts.states import FIRING, AlertEvent, AlertStates
from streamauc._monitor.forms import key_of, key_text
from streamauc._monitor.last_rows import Bookmark
from streamauc._monitor.ledger import Ledger
from streamauc._monitor.record_table import DAWN
from streamauc._monitor.span import Span
from streamauc._windows.sliding.window import SlidingWindow

#: A sliding window is checked this many times in its length. So is any span that late rows fill.
LOOKS = 10
#: While no process that was given their alerts is running, only so many changes wait for one.
_MOST_NEWS = 10_000


def judges_rows(ledger: Ledger) -> bool:
    return any(alert._NEEDS_LABELS for alert in ledger.alerts.on_window)


def rows_until_check(ledger: Ledger) -> int:
    """Give the rows that a sliding window may take before its next check."""
    every = math.ceil(ledger.setup.window["size"] / LOOKS)
    return max(every - ledger.progress.checked.new_rows, 1)


def check_panes_passed(ledger: Ledger, span: Span) -> None:
    """Judge a time window at each pane that its span or the clock has passed, in order."""
    checked = ledger.progress.checked
    now = ledger.progress.clock.time
    assert now is not None
    step = ledger.setup.step
    if ledger.setup.reference is not None:
        last = now // step - 1
        if len(ledger.alerts.on_window) > sum(own._NEEDS_LABELS for own in ledger.alerts.on_window):
            for pane in _panes_to_judge(ledger, "predictions", checked.scores_pane, last):
                _judge_scores(ledger, pane, (pane + 1) * step)
        checked.scores_pane = last
    if span.complete is None or (
        checked.rows_pane is not None and span.complete <= checked.rows_pane
    ):
        return
    if judges_rows(ledger):
        for pane in _panes_to_judge(ledger, "counted", checked.rows_pane, span.complete):
            time = min((pane + 1) * step + span.wait, now)
            _take(ledger, _after_span(ledger, pane, time))
    checked.rows_pane = span.complete
    checked.new_rows = 0


def check_again(ledger: Ledger) -> None:
    """Judge the current span, as rows in it have changed."""
    ledger.progress.checked.new_rows = 0
    now = ledger.progress.clock.time or 0
    span = ledger.span()
    if not judges_rows(ledger) or (span is not None and span.is_provisional):
        return
    if span is None:
        check_sliding(ledger, now)
        return
    after = _after_span(ledger, span.end, now)
    # The span can draw back to wait for slow labels. Its older rows cannot end a later incident.
    last_checked = ledger.progress.checked.rows_pane
    has_drawn_back = last_checked is not None and span.end < last_checked
    if not (has_drawn_back and any(event.state != FIRING for _, event in after.news)):
        _take(ledger, after)


def check_now(ledger: Ledger) -> None:
    """Judge whatever the window has, as at the end of a stream."""
    now = ledger.progress.clock.time or 0
    if not ledger.setup.is_timed:
        check_sliding(ledger, now)
        return
    span = ledger.span()
    if span is not None:
        _take(ledger, _after_span(ledger, span.end, now))
        if ledger.setup.reference is not None:
            _judge_scores(ledger, now // ledger.setup.step - 1, now)


def check_sliding(ledger: Ledger, now: int) -> None:
    if ledger.judged_window is None:
        ledger.judged_window = SlidingWindow._like(ledger.setup.window), Bookmark()
    window, bookmark = ledger.judged_window
    new = ledger.last_rows.since(bookmark)
    window._catch_up(new.rows, ledger.labels, is_whole=new.is_whole)
    ledger.judged_window = window, new.bookmark
    scene = Scene(window.snapshot()._state(), ledger.labels, LOOKS, _no_scores, None)
    _take(ledger, ledger.alerts.after_rows(scene, now))


def check_silences(ledger: Ledger, nows: Ints, is_label: Bools) -> None:
    """Follow the time since the last label through some events, given the clock's time at each."""
    checked = ledger.progress.checked
    places = np.maximum.accumulate(np.where(is_label, np.arange(len(nows)), -1))
    last_labels = np.where(places >= 0, nows[places], checked.last_label)
    silences = nows - np.append(checked.last_label, last_labels[:-1])
    checked.last_label = int(last_labels[-1])
    if not ledger.alerts.on_silence:
        return

    # A state can change only at the first event or label, or where a long silence starts or ends.
    matters = np.zeros(len(nows), bool)
    matters[0] = True
    matters[is_label.argmax()] = True
    for alert in ledger.alerts.on_silence:
        is_too_long = silences > alert._rule["seconds"] * SECOND
        was_too_long = np.append(False, (is_too_long & ~is_label)[:-1])
        matters |= is_too_long & ~was_too_long
        matters |= is_label & (is_too_long | was_too_long)
    for place in np.flatnonzero(matters).tolist():
        now = int(nows[place])
        check_silence(ledger, max(int(silences[place]), 0), now)
        if is_label[place]:
            _take(ledger, ledger.alerts.after_silence(0, now, labelled=True))


def check_silence(ledger: Ledger, silence: int, now: int) -> None:
    _take(ledger, ledger.alerts.after_silence(silence, now))


def silence_of(ledger: Ledger) -> int:
    progress = ledger.progress
    return max((progress.clock.time or 0) - progress.checked.last_label, 0)


def note_label(ledger: Ledger, time: int) -> None:
    checked = ledger.progress.checked
    checked.last_label = max(checked.last_label, time)


def has_news(ledger: Ledger, names: set[str]) -> bool:
    return any(saved["name"] in names for saved in ledger.news)


def take_news(ledger: Ledger, names: set[str]) -> list[AlertEvent]:
    """Give the changes of these alerts that nobody has announced. No other process gets them."""
    taken = [saved for saved in ledger.news if saved["name"] in names]
    ledger.news = [saved for saved in ledger.news if saved["name"] not in names]
    return list(map(_decode_event, taken))


def _panes_to_judge(ledger: Ledger, total: str, checked: int | None, last: int) -> list[int]:
    """List the panes after `checked` at which the span has rows, or has just lost its last."""
    length = ledger.setup.panes_in("span")
    first = DAWN if checked is None else checked + 1
    panes: list[int] = []
    for filled in sorted(ledger.panes.each(total, first - length, last + 1)):
        start = max(filled, panes[-1] + 1 if panes else first)
        panes += range(start, min(filled + length, last) + 1)
    return panes


def _after_span(ledger: Ledger, end: int, now: int) -> AlertStates:
    if not judges_rows(ledger):
        return ledger.alerts
    setup = ledger.setup
    reference = None if setup.reference is None else setup.reference._state()
    rows = ledger.window_to(end).inside()
    looks = setup.panes_in("span")
    time = (end + 1) * setup.step
    scene = Scene(rows, ledger.labels, looks, _no_scores, reference, setup.step, time)
    return ledger.alerts.after_rows(scene, now)


def _judge_scores(ledger: Ledger, last: int, now: int) -> None:
    """`last` is the newest complete pane."""
    setup = ledger.setup
    window = ledger.scores.window_at(last + 1)

    def newest_scores(count: int) -> State:
        return window.empty.merged(
            [own for pane, own in window.states() if 0 <= last - pane < count]
        )

    looks = setup.panes_in("span")
    time = (last + 1) * setup.step
    reference = setup.reference._state()
    scene = Scene(window.empty, ledger.labels, looks, newest_scores, reference, setup.step, time)
    _take(ledger, ledger.alerts.after_scores(scene, now))


def _no_scores(count: int) -> State:
    raise AssertionError("alerts on rows do not read the scores")


def _take(ledger: Ledger, after: AlertStates) -> None:
    if after is ledger.alerts:
        return
    news = ledger.news + [_encode_event(event) for _, event in after.news]
    ledger.news = news[-_MOST_NEWS:]
    if after.crowded is not None:
        ledger.crowded = after.crowded
    ledger.alerts = replace(after, news=(), crowded=None)


_NUMBERS = ("value", "limit", "timestamp")


def _encode_event(event: AlertEvent) -> Tree:
    numbers = {name: repr(float(getattr(event, name))) for name in _NUMBERS}
    return vars(event) | numbers | {"group": key_text(event.group)}


def _decode_event(saved: Tree) -> AlertEvent:
    numbers: Tree = {name: float(saved[name]) for name in _NUMBERS}
    return AlertEvent(**(saved | numbers | {"group": key_of(saved["group"])}))
