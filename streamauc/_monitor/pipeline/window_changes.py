"""Changes that come through the window and not as events: rows without records, and new pins.

Counts without records are the store's "base". `Progress.facts` says what a "fact" is.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from streamauc._accumulators.base.state import State
from streamauc._arrays import Floats
from streamauc._inputs.settings import Settings
from streamauc._messages import say
from streamauc._monitor.alerts.states import AlertStates
from streamauc._monitor.events.codec import key_of, key_text
from streamauc._monitor.events.records import MAX_TIME, MIN_TIME, WHOLE, objects
from streamauc._monitor.pipeline import ingest
from streamauc._monitor.store.contents import Store
from streamauc._monitor.store.pane_counts import BASE, SCORES
from streamauc._monitor.store.pane_table import PaneTotals
from streamauc._monitor.store.progress import Progress
from streamauc._sketch.key_arrays import are_alike, example_of, filled_in
from streamauc._windows.sliding.window import SlidingWindow
from streamauc._windows.timed.state import Panes
from streamauc._windows.timed.window import CannotPinError

#: The facts of which a store keeps only an example. Later keys need only be of the same sort.
_EXAMPLES = ("groups", "classes")


def settle_facts(store: Store, facts: dict[str, Any]) -> None:
    """Record what a process's first events have settled, or refuse what is unlike the rest."""
    for name, value in facts.items():
        stored = key_of(store.progress.facts.setdefault(name, key_text(value)))
        is_alike = are_alike(stored, value) if name in _EXAMPLES else stored == value
        if not is_alike:
            text = (
                "the store has {stored!r:.60} where this event has {value!r:.60}; make them alike"
            )
            raise ValueError(say(text, stored=stored, value=value))
        store.progress.facts[name] = key_text(filled_in(stored, value))


def add_window(store: Store, window: Any) -> None:
    """Add the rows of a window like the store's to its base, and take on that window's pins."""
    if isinstance(window, SlidingWindow):
        log, _, labels, _ = window._copied()
        store.last_rows.append_rows(log.rows)
    else:
        state, labels = window._current()
        change_settings(store, state.settings)
        _add_panes(store, state)
    if labels.negative is not None:
        settle_facts(store, {"negative_label": labels.negative})


def _add_panes(store: Store, window: Panes) -> None:
    """Add the counts of a time window's panes to the store's base."""
    progress = store.progress
    progress.counts.rows += window.rows
    progress.counts.late_rows += window.late
    for pane, state in window.states():
        store.counts.add_state(BASE, pane, state)
        totals = PaneTotals(predictions=state.rows, labelled=state.rows, counted=state.rows)
        store.panes.add(np.array([pane]), totals)
        _note_keys_of(store, window.settings, pane, state)
        progress.housekeeping.evidence.predictions += state.rows


def _note_keys_of(store: Store, settings: Settings, pane: int, state: State) -> None:
    """Note the groups, classes and other keys that a pane's counts have."""
    names = list(settings.key_limits)
    if settings.get("softmax", False) is None:  # a multiclass kind that checks its scores' scale
        names.append("scales")
    for what in names:
        distinct = state.distinct(what)
        keys = distinct.tolist()
        if keys:
            settle_facts(store, {what: example_of(distinct)})
        if what in _EXAMPLES:
            store.note_keys(what, objects(list(map(key_text, keys))), np.full(len(keys), pane))


def change_through_window(store: Store, window: Any, newest_before: int | None) -> None:
    """Add what a call has done to an empty window, whose newest pane was `newest_before`."""
    add_window(store, window)
    newest = window._state().newest if store.setup.is_timed else None
    if newest is not None and newest != newest_before:
        ingest.advance(store, newest * store.setup.step)
    else:
        ingest.follow_rules(store)


def change_settings(store: Store, settings: Settings) -> None:
    """Give the window other pins, another budget or another `keep`."""
    old = store.setup.window
    if _comparable(settings) == _comparable(old):
        return
    new_pins: Floats = np.setdiff1d(settings.grid.pins, old.grid.pins)
    old_counts = store.counts
    if len(new_pins) and not all(state.exact for _, state in old_counts.states(BASE)):
        raise CannotPinError.of(new_pins)
    store.renew(replace(store.setup, window=settings))
    if not settings.same_grid(old):
        old_counts.move_base_to(store.counts)


def clear(store: Store) -> None:
    """Forget all events and rows, and keep the settings and alerts."""
    negative = store.progress.facts.get("negative_label")
    store.database.clear()
    store.progress = Progress()
    if store.setup.timeout_label is not None and negative is not None:
        store.progress.facts["negative_label"] = negative
    store.alerts = AlertStates.of(store.alerts.alerts, {})
    store.unannounced = []
    store.renew(replace(store.setup, seed=None))


def forget_rows(store: Store) -> None:
    """Empty the window. The events that wait go on waiting."""
    oldest = store.progress.oldest_waiting
    for records in store.records.between(MIN_TIME, MAX_TIME):
        is_row = records.has(WHOLE)
        if store.setup.timeout_label is not None:
            is_row = records.time < oldest
        # What has become of the events stays counted, though their records go.
        counts = replace(store.progress.counts)
        store.remove(records[is_row])
        store.progress.counts = counts
    store.progress.counts.rows = 0
    store.progress.counts.late_rows = 0
    store.progress.earliest_end = None
    store.progress.housekeeping.last_rows = 0
    store.panes.forget_rows()
    store.database.write("delete from parts where layer != ?", SCORES)
    store.database.write("delete from last_rows")
    store.renew(store.setup)


def _comparable(settings: Settings) -> list[Any]:
    """Give the parts of a window's settings that can change, in a form that `==` can compare."""
    pins = settings.all_pins
    return [
        settings.options,
        settings.innermost.options,
        pins.thresholds.tolist(),
        pins.added.tolist(),
    ]
