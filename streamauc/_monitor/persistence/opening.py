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
from streamauc._monitor.alerts.base import Alert
from streamauc._monitor.alerts.on_labels import MetricBelow
from streamauc._monitor.alerts.states import AlertStates
from streamauc._monitor.events.ids import HASHES
from streamauc._monitor.pipeline import ingest, subscribers, window_changes
from streamauc._monitor.process.client import StoreClient, commit_others_at
from streamauc._monitor.store.contents import Store
from streamauc._monitor.store.database import Database, one_process_at_a_time
from streamauc._monitor.store.settings import (
    Rules,
    Setup,
    check_reference,
    check_rows_can_mature,
    step_for,
)
from streamauc._sketch.key_arrays import NO_KEYS
from streamauc._windows.timed.window import CannotPinError, TimeWindow, with_pins


@dataclass
class MonitorArguments:
    """What a caller has passed to `Monitor`. What was left out is absent, or None."""

    #: A copy of the window.
    window: Any
    #: Whether a monitor has had that window, so that its rows may be those of the store.
    was_monitored: bool
    #: Arguments of `Rules`, and of `Setup`.
    rules: dict[str, Any]
    setup: dict[str, Any]
    alerts: tuple[Alert, ...] | None


def opened_store(
    path: Path | None, arguments: MonitorArguments, load: Callable[[Path], StoreClient]
) -> StoreClient:
    """`load` opens a saved monitor on a temporary store."""
    if path is not None:
        commit_others_at(path)
        if _is_checkpoint(path):
            _migrate(path, arguments, load)
    client = StoreClient(path)
    try:
        if not client.create(lambda database: _begin(database, arguments)):
            client.change(lambda store: _resume(store, arguments))
    except BaseException:
        client.close()
        raise
    return client


def temporary_store(fill: Callable[[Database], Store]) -> StoreClient:
    client = StoreClient(None)
    try:
        client.create(fill)
    except BaseException:
        client.close()
        raise
    return client


def copy_of(source: StoreClient) -> StoreClient:
    """Give a temporary store with all that another holds, but for its alerts' unannounced news."""
    client = StoreClient(None)
    try:
        source.copy_to(client)
        client.change(_make_private)
    except BaseException:
        client.close()
        raise
    return client


def _make_private(store: Store) -> None:
    store.unannounced = []
    store.subscribers = {}


def copy_at(path: Path) -> StoreClient:
    commit_others_at(path)
    with contextlib.closing(StoreClient(path)) as source:
        source.create(_refuse_empty)
        return copy_of(source)


def change_rules(store: Store, changes: dict[str, Any]) -> None:
    rules = replace(store.rules, **changes)
    check_rows_can_mature(store.setup, rules)
    if rules.max_pending > store.rules.max_pending:
        store.progress.sample.cutoff = HASHES
    if rules != store.rules:
        store.rules = rules
        ingest.follow_rules(store)


def change_alerts(store: Store, alerts: tuple[Alert, ...]) -> None:
    for alert in AlertStates.of(alerts, {}).on_window:
        alert._check_fits(store.setup.window, store.setup.reference)
    subscribers.replace_alerts(store, alerts)
    _pin_if_possible(store, _thresholds_of(alerts))


def _begin(database: Database, arguments: MonitorArguments) -> Store:
    has_timeout_label = arguments.setup.get("timeout_label") is not None
    if has_timeout_label and "label_timeout" not in arguments.rules:
        raise ValueError(
            say("{timeout_label} needs a {label_timeout}; say how long a label may take")
        )
    window = arguments.window
    rules = Rules(**arguments.rules)
    seed = _seed_of(window)
    if isinstance(window, TimeWindow):
        window._pin(_thresholds_of(arguments.alerts or ()), for_good=True)
    setup = Setup(window._settings, step_for(window._settings, rules), seed=seed, **arguments.setup)
    check_reference(setup)
    check_rows_can_mature(setup, rules)

    store = Store(database, setup, window_changes.new_generation())
    store.rules = rules
    take_filled_window(store, window)
    if has_timeout_label:
        settle_timeout_label(store)
    end = store.progress.earliest_end
    if end is not None:
        ingest.advance(store, (end + setup.panes_in("delay")) * setup.step)
    change_alerts(store, arguments.alerts or ())
    return store


def take_filled_window(store: Store, window: Any) -> None:
    """Its rows become the base, and its span stays where it is until time moves on."""
    window_changes.add_window(store, window)
    if isinstance(window, TimeWindow) and window._state().newest is not None:
        store.progress.earliest_end = window._state().reported.stop - 1


def settle_timeout_label(store: Store) -> None:
    try:
        _, context = store.codec.encode_label(
            store.setup.timeout_label, BatchContext(store.labels), lambda *_: NO_KEYS
        )
    except ValueError as error:
        text = "{timeout_label} is not one of the window's labels: {why}"
        raise ValueError(say(text, why=error.args[0])) from None
    if context.labels.negative is not None:
        window_changes.settle(store, {"negative_label": context.labels.negative})


def _resume(store: Store, arguments: MonitorArguments) -> None:
    window = arguments.window
    _check_same(store, arguments)
    if store.setup.is_timed:
        stored = store.setup.window
        if window._names_keep:
            options = {**stored.options, "keep": window._settings["keep"]}
            window_changes.change_settings(store, replace(stored, options=options))
        _pin_if_possible(store, window._settings.all_pins.chosen)
    change_rules(store, arguments.rules)
    if arguments.alerts is not None:
        change_alerts(store, arguments.alerts)


def _check_same(store: Store, arguments: MonitorArguments) -> None:
    setup = store.setup
    differences = _window_differences(setup.window, arguments.window._settings)
    for name in ("timeout_label", "relabel"):
        if arguments.setup.get(name, getattr(setup, name)) != getattr(setup, name):
            differences.append((name, getattr(setup, name), arguments.setup[name]))
    remedy = "use the settings that it has, or a new {store}"
    for name, stored, given in differences:
        text = "the {store} has {name} {stored!r:.100}, not {given!r:.100}; " + remedy
        raise ValueError(say(text, name=term(name), stored=stored, given=given))
    if arguments.setup.get("reference", setup.reference) != setup.reference:
        raise ValueError(say("the {store} has another {reference}; " + remedy))
    seed = None if arguments.was_monitored else _seed_of(arguments.window)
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


def _pin_if_possible(store: Store, thresholds: Floats) -> None:
    """Where counts without records share buckets, a threshold goes by the nearest bucket's edge."""
    if store.setup.is_timed and len(thresholds):
        with contextlib.suppress(CannotPinError):
            settings = with_pins(store.setup.window, thresholds, for_good=True)
            window_changes.change_settings(store, settings)


def _refuse_empty(database: Database) -> Store:
    raise container.damaged("it is a store with nothing in it")


def _is_checkpoint(path: Path) -> bool:
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; name a file for the store")
    return path.exists() and path.stat().st_size > 0 and not files.is_store(path)


def _migrate(path: Path, arguments: MonitorArguments, load: Callable[[Path], StoreClient]) -> None:
    """Put a store in a checkpoint's place. Until that is complete, the checkpoint stays whole."""
    draft = path.with_name(f".streamauc-{uuid.uuid4().hex}.tmp")
    with contextlib.closing(load(path)) as old:
        old.read(lambda store: _check_same(store, arguments))
        with one_process_at_a_time(path):
            if not _is_checkpoint(path):  # another process was quicker
                return
            try:
                draft.touch()
                shutil.copymode(path, draft)
                with contextlib.closing(StoreClient(draft)) as new:
                    old.copy_to(new)
                os.replace(draft, path)
            finally:
                draft.unlink(missing_ok=True)
