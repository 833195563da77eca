"""Opens a monitor's store: starts a new one, resumes one, or migrates a checkpoint at its path.

A checkpoint is a file that `Monitor.save` has written. To migrate it is to replace it by a store.
"""

from __future__ import annotations

import contextlib
import hashlib
import inspect
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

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
from streamauc._monitor.events.codec import no_known_keys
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


class _Difference(NamedTuple):
    """A setting whose stored value is not the one given."""

    name: str
    stored: Any
    given: Any


def opened_store(
    path: Path | None, arguments: MonitorArguments, load: Callable[[Path], StoreClient]
) -> StoreClient:
    """Start, resume or migrate the store at a path, or with none, start a temporary one.

    `load` opens a saved monitor on a temporary store.
    """
    if path is not None:
        commit_others_at(path)
        if _is_checkpoint(path):
            _migrate(path, arguments, load)
    with _new_client(path) as client:
        is_new = client.create(lambda database: _start_store(database, arguments))
        if not is_new:
            client.change(lambda store: _resume(store, arguments))
    return client


def temporary_store(fill: Callable[[Database], Store]) -> StoreClient:
    """Give a temporary store with what `fill` puts into it."""
    with _new_client(None) as client:
        client.create(fill)
    return client


def copy_of_store(source: StoreClient) -> StoreClient:
    """Give a temporary store with all that another holds, but for the unannounced alerts."""
    with _new_client(None) as client:
        source.copy_to(client)
        client.change(_make_private)
    return client


def copy_of_store_at(path: Path) -> StoreClient:
    """Give a temporary copy of the store at a path."""
    commit_others_at(path)
    with contextlib.closing(StoreClient(path)) as source:
        source.create(_refuse_empty)
        return copy_of_store(source)


def change_rules(store: Store, changes: dict[str, Any]) -> None:
    """Give some of the rules new values, and apply those to what the store has."""
    rules = replace(store.rules, **changes)
    check_rows_can_mature(store.setup, rules)
    if rules.max_pending > store.rules.max_pending:
        store.progress.sample.cutoff = HASHES
    if rules != store.rules:
        store.rules = rules
        ingest.follow_rules(store)


def change_alerts(store: Store, alerts: tuple[Alert, ...]) -> None:
    """Check that these alerts suit the window, and make them this process's alerts."""
    for alert in AlertStates.of(alerts, {}).on_window:
        alert._check_fits(store.setup.window, store.setup.reference)
    subscribers.replace_alerts(store, alerts)
    _pin_if_possible(store, _thresholds_of(alerts))


@contextlib.contextmanager
def _new_client(path: Path | None) -> Iterator[StoreClient]:
    """Open a store. It is closed again only if the `with` block fails."""
    client = StoreClient(path)
    try:
        yield client
    except BaseException:
        client.close()
        raise


def _make_private(store: Store) -> None:
    """Drop what a copy must leave to the processes of the original."""
    store.unannounced = []
    store.subscribers = {}


def _start_store(database: Database, arguments: MonitorArguments) -> Store:
    """Fill a new store from the caller's arguments."""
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

    store = Store(database, setup)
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
    """Add a window's rows to the store, without records. Its span stays put until time moves on."""
    window_changes.add_window(store, window)
    if isinstance(window, TimeWindow) and window._state().newest is not None:
        store.progress.earliest_end = window._state().reported.stop - 1


def settle_timeout_label(store: Store) -> None:
    """Check the `timeout_label`. If it is a negative one, later negatives must be the same."""
    context = BatchContext(store.labels)
    try:
        _, context = store.codec.encode_label(store.setup.timeout_label, context, no_known_keys)
    except ValueError as error:
        # The message is passed on whole, and not as a plain string, so that it can be reworded.
        (message,) = error.args
        text = "{timeout_label} is not one of the window's labels: {why}"
        raise ValueError(say(text, why=message)) from None
    if context.labels.negative is not None:
        window_changes.settle_facts(store, {"negative_label": context.labels.negative})


def _resume(store: Store, arguments: MonitorArguments) -> None:
    """Go on with a store that exists, and take on the settings that may change."""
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
    """Refuse arguments that differ from the store's in a setting that cannot change."""
    setup = store.setup
    differences = _window_differences(setup.window, arguments.window._settings)
    for name in ("timeout_label", "relabel"):
        stored = getattr(setup, name)
        given = arguments.setup.get(name, stored)
        if given != stored:
            differences.append(_Difference(name, stored, given))
    remedy = "use the settings that it has, or a new {store}"
    if differences:
        name, stored, given = differences[0]
        text = "the {store} has {name} {stored!r:.100}, not {given!r:.100}; " + remedy
        raise ValueError(say(text, name=term(name), stored=stored, given=given))
    if arguments.setup.get("reference", setup.reference) != setup.reference:
        raise ValueError(say("the {store} has another {reference}; " + remedy))
    seed = None if arguments.was_monitored else _seed_of(arguments.window)
    if seed not in (None, setup.seed):
        text = "the window has rows, but the {store} has its own already; pass an empty window"
        raise ValueError(say(text))


def _window_differences(stored: Settings, given: Settings) -> list[_Difference]:
    """List the settings in which a window, or what it holds, is unlike the store's."""
    if stored.kind != given.kind:
        return [_Difference("a window of", KINDS[stored.kind].__name__, KINDS[given.kind].__name__)]
    differences = []
    for name, value in given.options.items():
        if name != "keep" and value != stored.options[name] and not _is_left_out(given, name):
            differences.append(_Difference(name, stored.options[name], value))
    if stored.of is not None and given.of is not None:
        differences += _window_differences(stored.of, given.of)
    return differences


def _is_left_out(given: Settings, name: str) -> bool:
    """Say whether the budget or `softmax` has its default, so that the store keeps its own."""
    value = given.options[name]
    if name in ("adaptive", "softmax"):
        return value is None
    if name != "max_buckets":
        return False
    # The default may have come from the window, from its groups or from the kind itself.
    kinds = (TimeWindow, KINDS["grouped"], KINDS[given.kind])
    return any(value == inspect.signature(kind).parameters[name].default for kind in kinds)


def _seed_of(window: Any) -> str | None:
    """Give a checksum by which a window that came with rows is known again, or None."""
    return hashlib.sha256(window.to_bytes()).hexdigest() if window.n else None


def _thresholds_of(alerts: tuple[Alert, ...]) -> Floats:
    """Give the scores that these alerts need pinned."""
    return np.array(
        [alert._rule["threshold"] for alert in alerts if isinstance(alert, MetricBelow)]
    )


def _pin_if_possible(store: Store, thresholds: Floats) -> None:
    """Pin thresholds in a time window, unless counts without records already share buckets.

    A threshold that cannot be pinned goes by the nearest bucket's edge.
    """
    if store.setup.is_timed and len(thresholds):
        with contextlib.suppress(CannotPinError):
            settings = with_pins(store.setup.window, thresholds, for_good=True)
            window_changes.change_settings(store, settings)


def _refuse_empty(database: Database) -> Store:
    """Stand in for the filling of a store, where the file must have been one already."""
    raise container.damaged("it is a store with nothing in it")


def _is_checkpoint(path: Path) -> bool:
    """Say whether the path has a file with something other than a store in it."""
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; name a file for the store")
    return path.exists() and path.stat().st_size > 0 and not files.is_store(path)


def _migrate(path: Path, arguments: MonitorArguments, load: Callable[[Path], StoreClient]) -> None:
    """Put a store in a checkpoint's place. Until that is complete, the checkpoint stays whole."""
    temporary = path.with_name(f".streamauc-{uuid.uuid4().hex}.tmp")
    with contextlib.closing(load(path)) as old:
        old.read(lambda store: _check_same(store, arguments))
        with one_process_at_a_time(path):
            if not _is_checkpoint(path):  # another process was quicker
                return
            try:
                temporary.touch()
                shutil.copymode(path, temporary)
                with contextlib.closing(StoreClient(temporary)) as new:
                    old.copy_to(new)
                os.replace(temporary, path)
            finally:
                temporary.unlink(missing_ok=True)
