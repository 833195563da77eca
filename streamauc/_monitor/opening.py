"""Opens a monitor's store: starts a new one, resumes one, or migrates a checkpoint at its path."""

from __future__ import annotations

import contextlib
import hashlib
import inspect
import os
import shutil
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from streamauc._accumulators.base.stateful import KINDS
from streamauc._arrays import Floats
from streamauc._format import container, files
from streamauc._inputs.batch import BatchContext
from streamauc._inputs.settings import Settings
from streamauc._messages import say, term
from streamauc._monitor import holders, intake, window_changes
from streamauc._monitor.alerts.rules import Alert, MetricBelow
from streamauc._monitor.alerts.states import AlertStates
from streamauc._monitor.database import Database, one_process_at_a_time
from streamauc._monitor.ids import HASHES
from streamauc._monitor.ledger import Ledger
from streamauc._monitor.settings import (
    Rules,
    Setup,
    check_reference,
    check_rows_can_mature,
    step_for,
)
from streamauc._monitor.store import Store, commit_others_at
from streamauc._sketch.key_arrays import NO_KEYS
from streamauc._windows.timed.window import CannotPinError, TimeWindow, with_pins


@dataclass
class Request:
    """What a caller has passed to `Monitor`. What was left out is absent, or None."""

    #: A copy of the window.
    window: Any
    #: Whether a monitor has had that window, so that its rows may be those of the store.
    was_monitored: bool
    #: Arguments of `Rules`, and of `Setup`.
    rules: dict[str, Any]
    setup: dict[str, Any]
    alerts: tuple[Alert, ...] | None


def opened_store(path: Path | None, request: Request, load: Callable[[Path], Store]) -> Store:
    """`load` opens a saved monitor on a temporary store."""
    if path is not None:
        commit_others_at(path)
        if _is_checkpoint(path):
            _migrate(path, request, load)
    store = Store(path)
    try:
        if not store.create(lambda database: _begin(database, request)):
            store.change(lambda ledger: _resume(ledger, request))
    except BaseException:
        store.close()
        raise
    return store


def temporary_store(fill: Callable[[Database], Ledger]) -> Store:
    store = Store(None)
    try:
        store.create(fill)
    except BaseException:
        store.close()
        raise
    return store


def copy_of(source: Store) -> Store:
    """Give a temporary store with all that another holds, but for its alerts' unannounced news."""
    store = Store(None)
    try:
        source.copy_to(store)
        store.change(_make_private)
    except BaseException:
        store.close()
        raise
    return store


def _make_private(ledger: Ledger) -> None:
    ledger.news = []
    ledger.holders = {}


def copy_at(path: Path) -> Store:
    commit_others_at(path)
    with contextlib.closing(Store(path)) as source:
        source.create(_refuse_empty)
        return copy_of(source)


def change_rules(ledger: Ledger, changes: dict[str, Any]) -> None:
    rules = replace(ledger.rules, **changes)
    check_rows_can_mature(ledger.setup, rules)
    if rules.max_pending > ledger.rules.max_pending:
        ledger.progress.sample.cutoff = HASHES
    if rules != ledger.rules:
        ledger.rules = rules
        intake.follow_rules(ledger)


def change_alerts(ledger: Ledger, alerts: tuple[Alert, ...]) -> None:
    for alert in AlertStates.of(alerts, {}).on_window:
        alert._check_fits(ledger.setup.window, ledger.setup.reference)
    holders.replace_alerts(ledger, alerts)
    _pin_if_possible(ledger, _thresholds_of(alerts))


def _begin(database: Database, request: Request) -> Ledger:
    has_timeout_label = request.setup.get("timeout_label") is not None
    if has_timeout_label and "label_timeout" not in request.rules:
        raise ValueError(
            say("{timeout_label} needs a {label_timeout}; say how long a label may take")
        )
    window = request.window
    rules = Rules(**request.rules)
    seed = _seed_of(window)
    if isinstance(window, TimeWindow):
        window._pin(_thresholds_of(request.alerts or ()), for_good=True)
    setup = Setup(window._settings, step_for(window._settings, rules), seed=seed, **request.setup)
    check_reference(setup)
    check_rows_can_mature(setup, rules)

    ledger = Ledger(database, setup, window_changes.new_generation())
    ledger.rules = rules
    take_filled_window(ledger, window)
    if has_timeout_label:
        settle_timeout_label(ledger)
    end = ledger.progress.earliest_end
    if end is not None:
        intake.advance(ledger, (end + setup.panes_in("delay")) * setup.step)
    change_alerts(ledger, request.alerts or ())
    return ledger


def take_filled_window(ledger: Ledger, window: Any) -> None:
    """Its rows become the base, and its span stays where it is until time moves on."""
    window_changes.add_window(ledger, window)
    if isinstance(window, TimeWindow) and window._state().newest is not None:
        ledger.progress.earliest_end = window._state().reported.stop - 1


def settle_timeout_label(ledger: Ledger) -> None:
    try:
        _, seen = ledger.forms.one_label(
            ledger.setup.timeout_label, BatchContext(ledger.labels), lambda *_: NO_KEYS
        )
    except ValueError as error:
        text = "{timeout_label} is not one of the window's labels: {why}"
        raise ValueError(say(text, why=error.args[0])) from None
    if seen.labels.negative is not None:
        window_changes.settle(ledger, {"negative_label": seen.labels.negative})


def _resume(ledger: Ledger, request: Request) -> None:
    window = request.window
    _check_same(ledger, request)
    if ledger.setup.is_timed:
        stored = ledger.setup.window
        if window._names_keep:
            options = {**stored.options, "keep": window._settings["keep"]}
            window_changes.change_settings(ledger, replace(stored, options=options))
        _pin_if_possible(ledger, window._settings.all_pins.chosen)
    change_rules(ledger, request.rules)
    if request.alerts is not None:
        change_alerts(ledger, request.alerts)


def _check_same(ledger: Ledger, request: Request) -> None:
    setup = ledger.setup
    differences = _window_differences(setup.window, request.window._settings)
    for name in ("timeout_label", "relabel"):
        if request.setup.get(name, getattr(setup, name)) != getattr(setup, name):
            differences.append((name, getattr(setup, name), request.setup[name]))
    remedy = "use the settings that it has, or a new {store}"
    for name, stored, given in differences:
        text = "the {store} has {name} {stored!r:.100}, not {given!r:.100}; " + remedy
        raise ValueError(say(text, name=term(name), stored=stored, given=given))
    if request.setup.get("reference", setup.reference) != setup.reference:
        raise ValueError(say("the {store} has another {reference}; " + remedy))
    seed = None if request.was_monitored else _seed_of(request.window)
    if seed not in (None, setup.seed):
        text = "the window has rows, but the {store} has its own already; pass an empty window"
        raise ValueError(say(text))


def _window_differences(stored: Settings, given: Settings) -> list[tuple[str, Any, Any]]:
    """A store keeps its own budget and `softmax` where the defaults are given."""
    if stored.kind != given.kind:
        return [("a window of", KINDS[stored.kind].__name__, KINDS[given.kind].__name__)]
    left_out: dict[str, tuple[Any, ...]] = {"adaptive": (None,), "softmax": (None,)}
    if "max_buckets" in given.options:
        kinds = (TimeWindow, KINDS["grouped"], KINDS[given.kind])
        left_out["max_buckets"] = tuple(
            inspect.signature(kind).parameters["max_buckets"].default for kind in kinds
        )
    differences = [
        (name, stored.options[name], value)
        for name, value in given.options.items()
        if name != "keep" and value != stored.options[name] and value not in left_out.get(name, ())
    ]
    if stored.of is not None and given.of is not None:
        differences += _window_differences(stored.of, given.of)
    return differences


def _seed_of(window: Any) -> str | None:
    return hashlib.sha256(window.to_bytes()).hexdigest() if window.n else None


def _thresholds_of(alerts: tuple[Alert, ...]) -> Floats:
    return np.array([own._rule["threshold"] for own in alerts if isinstance(own, MetricBelow)])


def _pin_if_possible(ledger: Ledger, thresholds: Floats) -> None:
    """Where counts without records share buckets, a threshold goes by the nearest bucket's edge."""
    if ledger.setup.is_timed and len(thresholds):
        with contextlib.suppress(CannotPinError):
            settings = with_pins(ledger.setup.window, thresholds, for_good=True)
            window_changes.change_settings(ledger, settings)


def _refuse_empty(database: Database) -> Ledger:
    raise container.damaged("it is a store with nothing in it")


def _is_checkpoint(path: Path) -> bool:
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; name a file for the store")
    return path.exists() and path.stat().st_size > 0 and not files.is_store(path)


def _migrate(path: Path, request: Request, load: Callable[[Path], Store]) -> None:
    """Put a store in a checkpoint's place. Until that is complete, the checkpoint stays whole."""
    draft = path.with_name(f".streamauc-{uuid.uuid4().hex}.tmp")
    with contextlib.closing(load(path)) as old:
        old.read(lambda ledger: _check_same(ledger, request))
        with one_process_at_a_time(path):
            if not _is_checkpoint(path):  # another process was quicker
                return
            try:
                draft.touch()
                shutil.copymode(path, draft)
                with contextlib.closing(Store(draft)) as new:
                    old.copy_to(new)
                os.replace(draft, path)
            finally:
                draft.unlink(missing_ok=True)
