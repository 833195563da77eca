"""One process's use of a store: the events that it has yet to commit, and its transactions."""

from __future__ import annotations

import itertools
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from streamauc._arrays import Ints
from streamauc._inputs import times
from streamauc._monitor.alerts.base import Alert
from streamauc._monitor.alerts.states import AlertEvent
from streamauc._monitor.events.codec import key_text
from streamauc._monitor.events.records import Records
from streamauc._monitor.pipeline import alert_checks, ingest, subscribers
from streamauc._monitor.process.status import StoreStatus, status_of
from streamauc._monitor.process.worker import Worker
from streamauc._monitor.store.contents import Store
from streamauc._monitor.store.database import Database, MustWriteError
from streamauc._sketch.table import Table

_Result = TypeVar("_Result")

#: Events are joined this many at a time, which bounds the memory that it takes.
_EVENTS_AT_ONCE = 1 << 15


class EventBatch(NamedTuple):
    """The events of a call that logs several."""

    events: Records
    #: The wall clock's time when each was logged.
    wall_times: Ints


#: What waits in the buffer: a batch, a single event, or another change that must commit with them.
#: A single event is the fields of its `Record` and then the wall clock's time. It is a plain tuple,
#: since one is made at every call.
BufferEntry: TypeAlias = EventBatch | tuple[Any, ...] | Callable[[Store], None]


class StoreClient:
    """Runs each transaction on a worker thread. Any thread may call its public methods."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.database = Database(path)
        #: Lists of entries, each of which must commit whole. Any thread may append one.
        self.buffer = deque[list[BufferEntry]]()
        #: The alerts that this process announces, without callbacks. `Dispatcher` sets them.
        self.alerts: tuple[Alert, ...] = ()
        #: Their changes that have been committed, and that this process has yet to announce.
        self.unannounced = deque[AlertEvent]()
        #: A table whose AUC bounds an alert has found too far apart, until `Dispatcher` warns.
        self.crowded: Table | None = None
        #: What the store was like after the last transaction.
        self.status = StoreStatus()
        #: What this process's events have settled, such as the negative label. `CallChecker` adds
        #: to it.
        self.facts: dict[str, Any] = {}
        #: Whether the last try to commit the buffer has failed.
        self.is_stuck = False
        self.is_closed = False
        #: The store as the last transaction left it, or None if that failed.
        self._store: Store | None = None
        self._running_since = times.now()
        self._worker = Worker()
        OPEN_CLIENTS.add(self)

    def read(self, query: Callable[[Store], _Result]) -> _Result:
        """Commit the buffer, and then answer from one moment of the store."""
        return self._on_worker(lambda: self._read(query))

    def change(self, change: Callable[[Store], _Result]) -> _Result:
        """Commit the buffer, and then make a change whole or not at all."""

        def work() -> _Result:
            self._commit_buffer()
            return self._transaction(change, write=True)

        return self._on_worker(work)

    def commit(self) -> None:
        """Commit the buffer."""
        self._on_worker(self._commit_buffer)

    def create(self, begin: Callable[[Database], Store]) -> bool:
        """Start the store with `begin` unless it exists already, and return whether it was new."""

        def work() -> bool:
            with self.database.transaction(write=False):
                if not self.database.is_empty():
                    self.database.check_if_small()
                    return False
            with self.database.transaction(write=True):
                if not self.database.is_empty():  # another process was quicker
                    return False
                self.database.create()
                store = begin(self.database)
                store.write()
            self._store = store
            return True

        return self._on_worker(work)

    def copy_to(self, other: StoreClient) -> None:
        """Commit the buffer, and fill a new store that nobody uses yet with all that this holds."""

        def work() -> None:
            self._commit_buffer()
            self.database.copy_to(other.database)

        self._on_worker(work)

    def take_back(self, entries: list[BufferEntry]) -> bool:
        """Remove a call's entries from the buffer, and return whether they were still there."""

        def work() -> bool:
            for place in range(len(self.buffer)):
                if self.buffer[place] is entries:
                    del self.buffer[place]
                    return True
            return False

        return self._on_worker(work)

    def close(self) -> None:
        """Let go of the file. What is still in the buffer is dropped."""

        def work() -> None:
            self.is_closed = True
            self._store = None
            self.database.close()

        if not self.is_closed:
            self._worker.run(work)
            self._worker.stop()
            OPEN_CLIENTS.discard(self)

    def _on_worker(self, work: Callable[[], _Result]) -> _Result:
        """Have the worker do something, unless the store is closed by the time of its turn."""

        def if_open() -> _Result:
            if self.is_closed:
                raise ValueError("this monitor is closed; make a new one, with its store to go on")
            return work()

        return if_open() if self.is_closed else self._worker.run(if_open)

    # On the worker's thread

    def _read(self, query: Callable[[Store], _Result]) -> _Result:
        """Commit the buffer and answer a query, as a reader if that is enough."""
        self._commit_buffer()
        try:
            return self._transaction(query, write=False)
        except MustWriteError:  # a pane must be counted again, or an alert's change taken
            return self._transaction(query, write=True)

    def _commit_buffer(self) -> None:
        """Commit the calls that are in the buffer now. If that fails, they stay there."""
        calls = self.buffer.copy()
        if not calls:
            self.is_stuck = False
            return
        self.is_stuck = True
        entries = itertools.chain.from_iterable(calls)
        self._transaction(lambda store: _apply_entries(store, entries, self.facts), write=True)
        for _ in calls:
            self.buffer.popleft()
        self.is_stuck = False

    def _transaction(self, work: Callable[[Store], _Result], *, write: bool) -> _Result:
        """Load the store, do some work on it, and commit."""
        # Until the commit has succeeded, what is in memory may differ from what is stored.
        known = self._store
        self._store = None
        alerts = self.alerts
        changes = []
        with self.database.transaction(write=write):
            store = Store.read(self.database, known)
            store.running_since = self._running_since
            try:
                _attend_to_alerts(store, alerts, may_write=write)
                result = work(store)
            except MustWriteError:
                self._store = store
                raise
            if write:
                ingest.finish_commit(store)
                changes = alert_checks.take_unannounced(store, _names_of(alerts))
                store.write()
            status = status_of(store)
        self._store = store
        self.status = status
        self.unannounced += sorted(changes, key=lambda event: event.timestamp)
        if store.crowded is not None:
            self.crowded = store.crowded
            store.crowded = None
        return result

    # Forks

    def pause_for_fork(self) -> None:
        """Commit a durable store's buffer, and keep the worker idle until the fork is over."""
        if self.path is not None and self.buffer:
            try:
                self.commit()
            except (OSError, ValueError):
                self.is_stuck = True  # so the parent's next call raises it
        self._worker.busy.acquire()
        self.database.before_fork()

    def resume_in_parent(self) -> None:
        """Let the worker go on."""
        self._worker.busy.release()

    def resume_in_child(self) -> None:
        """Start a new worker, and leave to the parent what it has yet to commit or announce."""
        self._worker = Worker()
        self.unannounced.clear()
        if self.path is not None:
            self.buffer.clear()


def _names_of(alerts: tuple[Alert, ...]) -> set[str]:
    """Give the names of these alerts."""
    return {alert.name for alert in alerts}


def _attend_to_alerts(store: Store, alerts: tuple[Alert, ...], *, may_write: bool) -> None:
    """Put back any of this process's alerts that the store has lost.

    A reader can neither do that nor take their changes, so then it must begin again as a writer.
    """
    missing = subscribers.missing(store, alerts)
    if not may_write and (missing or alert_checks.has_unannounced(store, _names_of(alerts))):
        raise MustWriteError
    if missing:
        subscribers.restore(store, missing)


def _apply_entries(store: Store, entries: Iterator[BufferEntry], facts: dict[str, Any]) -> None:
    """Take the buffer's events in their order, and then make its other changes."""
    for name, value in facts.copy().items():  # as another process may have reset the store
        store.progress.facts.setdefault(name, key_text(value))

    batches = []
    other_changes = []
    for entry_type, run in itertools.groupby(entries, type):
        alike: list[Any] = list(run)
        if entry_type is EventBatch:
            batches += alike
        elif entry_type is tuple:
            batches.append(_as_batch(alike, store.codec.numbers_type))
        else:
            other_changes += alike

    if batches:
        events = Records.together([batch.events for batch in batches])
        wall_times = np.concatenate([batch.wall_times for batch in batches])
        for start in range(0, len(events), _EVENTS_AT_ONCE):
            chunk = slice(start, start + _EVENTS_AT_ONCE)
            ingest.take_events(store, events[chunk], wall_times[chunk])
    for change in other_changes:
        change(store)


def _as_batch(single_events: list[tuple[Any, ...]], numbers_type: np.dtype[Any]) -> EventBatch:
    """Gather single events, each of which ends with its wall clock's time."""
    records = Records.of([event[:-1] for event in single_events], numbers_type)
    wall_times = np.array([event[-1] for event in single_events], np.int64)
    return EventBatch(records, wall_times)


def commit_others_at(path: Path) -> None:
    """Commit what this process has logged to a store, before it opens that store once more."""
    for client in list(OPEN_CLIENTS):
        if client.path == path:
            client.commit()


#: All the clients that this process has open.
OPEN_CLIENTS = weakref.WeakSet[StoreClient]()
