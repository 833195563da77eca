"""Changes that come through the window and not as events: rows without records, and new pins."""

from __future__ import annotations

import uuid
from dataclasses import replace
from typing import Any

import numpy as np

from streamauc._arrays import Floats
from streamauc._inputs.settings import Settings
from streamauc._messages import say
from streamauc._monitor import intake
from streamauc._monitor.forms import key_of, key_text
from streamauc._monitor.join import Change
from streamauc._monitor.ledger import Ledger
from streamauc._monitor.pane_counts import BASE, SCORES
from streamauc._monitor.pane_table import PaneTotals
from streamauc._monitor.progress import Progress
from streamauc._monitor.record_table import DAWN, DUSK
from streamauc._monitor.records import WHOLE, objects
from streamauc._sketch.key_arrays import sort_of
from streamauc._windows.sliding.window import SlidingWindow
from streamauc._windows.timed.state import Panes
from streamauc._windows.timed.window import CannotPinError

#: The facts of which a store keeps only an example. Later keys must be of its sort.
_EXAMPLES = ("groups", "classes")


def new_generation() -> str:
    return uuid.uuid4().hex


def settle(ledger: Ledger, facts: dict[str, Any]) -> None:
    """Record what a process's first events have settled, or refuse it if it is unlike the rest."""
    for name, value in facts.items():
        stored = key_of(ledger.progress.facts.setdefault(name, key_text(value)))
        is_alike = sort_of(stored) == sort_of(value) if name in _EXAMPLES else stored == value
        if not is_alike:
            text = (
                "the store has {stored!r:.60} where this event has {value!r:.60}; make them alike"
            )
            raise ValueError(say(text, stored=stored, value=value))


def add_window(ledger: Ledger, window: Any) -> None:
    """Add the rows of a window like the ledger's to its base, and take on that window's pins."""
    if isinstance(window, SlidingWindow):
        log, _, labels = window._copied()
        ledger.last_rows.append_rows(log.rows)
    else:
        state, labels = window._current()
        change_settings(ledger, state.settings)
        _add_panes(ledger, state)
    if labels.negative is not None:
        settle(ledger, {"negative_label": labels.negative})


def _add_panes(ledger: Ledger, window: Panes) -> None:
    counts = ledger.progress.counts
    counts.rows += window.rows
    counts.late_rows += window.late
    facts = [*window.settings.key_limits]
    if window.settings.get("softmax", False) is None:
        facts.append("scales")
    for pane, state in window.states():
        ledger.counts.add_state(BASE, pane, state)
        rows = state.rows
        ledger.panes.add(
            np.array([pane]), PaneTotals(predictions=rows, labelled=rows, counted=rows)
        )
        for what in facts:
            keys = state.distinct(what).tolist()
            if keys:
                settle(ledger, {what: keys[0]})
            if what in _EXAMPLES:
                ledger.note_keys(what, objects(list(map(key_text, keys))), np.full(len(keys), pane))
        ledger.progress.housekeeping.evidence.predictions += rows


def change_through_window(ledger: Ledger, window: Any, newest_before: int | None) -> None:
    """Take what a call has done to an empty window that stood where the ledger's does."""
    add_window(ledger, window)
    newest = window._state().newest if ledger.setup.is_timed else None
    if newest is not None and newest != newest_before:
        intake.advance(ledger, newest * ledger.setup.step)
    else:
        intake.follow_rules(ledger)


def change_settings(ledger: Ledger, settings: Settings) -> None:
    """Give the window other pins, another budget or another `keep`."""
    old = ledger.setup.window
    if _comparable(settings) == _comparable(old):
        return
    new_pins: Floats = np.setdiff1d(settings.grid.pins, old.grid.pins)
    old_counts = ledger.counts
    if len(new_pins) and not all(state.exact for _, state in old_counts.states(BASE)):
        raise CannotPinError.of(new_pins)
    ledger.renew(replace(ledger.setup, window=settings), new_generation())
    if not settings.same_grid(old):
        old_counts.move_base_to(ledger.counts)


def clear(ledger: Ledger) -> None:
    """Forget all events and rows, and keep the settings and alerts."""
    negative = ledger.progress.facts.get("negative_label")
    ledger.database.clear()
    ledger.progress = Progress()
    if ledger.setup.timeout_label is not None and negative is not None:
        ledger.progress.facts["negative_label"] = negative
    ledger.alerts = ledger.alerts.of(ledger.alerts.alerts, {})
    ledger.news = []
    ledger.renew(replace(ledger.setup, seed=None), new_generation())


def forget_rows(ledger: Ledger) -> None:
    """Empty the window. The events that wait go on waiting."""
    oldest = ledger.progress.oldest_waiting
    for records in ledger.records.between(DAWN, DUSK):
        is_row = records.has(WHOLE)
        if ledger.setup.timeout_label is not None:
            is_row = records.time < oldest
        counts = replace(ledger.progress.counts)
        ledger.apply(Change(records[is_row], ledger.no_records()))
        ledger.progress.counts = counts
    ledger.progress.counts.rows = 0
    ledger.progress.counts.late_rows = 0
    ledger.progress.earliest_end = None
    ledger.progress.housekeeping.last_rows = 0
    ledger.panes.forget_rows()
    ledger.database.write("delete from parts where layer != ?", SCORES)
    ledger.database.write("delete from last_rows")
    ledger.renew(ledger.setup, new_generation())


def _comparable(settings: Settings) -> list[Any]:
    pins = settings.all_pins
    return [
        settings.options,
        settings.innermost.options,
        pins.thresholds.tolist(),
        pins.added.tolist(),
    ]
