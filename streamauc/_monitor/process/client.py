"""One process's hold on a store: the events that it has yet to commit, and its transactions."""

from __future__ import annotations

import gc
import itertools
import os
import threading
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
    events: Records
    #: The wall clock's time when each was logged.
    wall_times: Ints


#: A call's events: a batch, or the fields of one record and then the wall clock's time. Anything
#: else that must commit with them is a function.
BufferEntry: TypeAlias = EventBatch | tuple[Any, ...] | Callable[[Store], None]


class StoreClient:
    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.database = Database(path)
        #: Lists of entries, each of which must commit whole. Any thread may append one.
        self.buffer = deque[list[BufferEntry]]()
        #: The rules of the alerts that this process announces, and the changes that it has yet to.
        self.alerts: tuple[Alert, ...] = ()
        self.unannounced = deque[AlertEvent]()
        self.crowded: Table | None = None
        self.status = StoreStatus()
        #: What this process's events have settled, such as the negative label.
        self.facts: dict[str, Any] = {}
        #: Whether the last try to commit the buffer has failed.
        self.is_stuck = False
        self.is_closed = False
        self._store: Store | None = None
        self._running_since = times.now()
        self._worker = Worker()
        _OPEN.add(self)

    def read(self, query: Callable[[Store], _Result]) -> _Result:
        """Commit the buffer, and then answer from one moment of the store."""
        return self._worker_run(lambda: self._read(query))

    def change(self, change: Callable[[Store], _Result]) -> _Result:
        """Commit the buffer, and then make a change whole or not at all."""

        def work() -> _Result:
            self._commit_buffer()
            return self._transaction(change, write=True)

        return self._worker_run(work)

    def commit(self) -> None:
        self._worker_run(self._commit_buffer)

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

        return self._worker_run(work)

    def copy_to(self, other: StoreClient) -> None:
        """Commit the buffer, and fill a new store that nobody uses yet with all that this holds."""

        def work() -> None:
            self._commit_buffer()
            self.database.copy_to(other.database)

        self._worker_run(work)

    def take_back(self, entries: list[BufferEntry]) -> bool:
        """Remove a call's entries from the buffer, and return whether they were still there."""

        def work() -> bool:
            for place in range(len(self.buffer)):
                if self.buffer[place] is entries:
                    del self.buffer[place]
                    return True
            return False

        return self._worker_run(work)

    def close(self) -> None:
        """Let go of the file. What is still in the buffer is dropped."""

        def work() -> None:
            self.is_closed = True
            self._store = None
            self.database.close()

        if not self.is_closed:
            self._worker.run(work)
            self._worker.stop()
            _OPEN.discard(self)

    def _worker_run(self, work: Callable[[], _Result]) -> _Result:
        def if_open() -> _Result:
            if self.is_closed:
                raise ValueError("this monitor is closed; make a new one, with its store to go on")
            return work()

        return if_open() if self.is_closed else self._worker.run(if_open)

    # On the worker's thread

    def _read(self, query: Callable[[Store], _Result]) -> _Result:
        self._commit_buffer()
        try:
            return self._transaction(query, write=False)
        except MustWriteError:  # a pane must be counted again, or there is news to take
            return self._transaction(query, write=True)

    def _commit_buffer(self) -> None:
        calls = self.buffer.copy()
        if not calls:
            self.is_stuck = False
            return
        self.is_stuck = True
        entries = itertools.chain.from_iterable(calls)
        self._transaction(lambda store: _take(store, entries, self.facts), write=True)
        for _ in calls:
            self.buffer.popleft()
        self.is_stuck = False

    def _transaction(self, work: Callable[[Store], _Result], *, write: bool) -> _Result:
        # Until the commit has succeeded, what is in memory may differ from what is stored.
        known = self._store
        self._store = None
        alerts = self.alerts
        names = {alert.name for alert in alerts}
        unannounced = []
        with self.database.transaction(write=write):
            store = Store.read(self.database, known)
            store.running_since = self._running_since
            try:
                missing_alerts = subscribers.missing(store, alerts)
                if not write and (missing_alerts or alert_checks.has_unannounced(store, names)):
                    raise MustWriteError
                if missing_alerts:
                    subscribers.restore(store, missing_alerts)
                result = work(store)
            except MustWriteError:
                self._store = store
                raise
            if write:
                ingest.finish_commit(store)
                unannounced = alert_checks.take_unannounced(store, names)
                store.write()
            status = status_of(store)
        self._store = store
        self.status = status
        self.unannounced += sorted(unannounced, key=lambda event: event.timestamp)
        if store.crowded is not None:
            self.crowded = store.crowded
            store.crowded = None
        return result

    # Forks

    def _before_fork(self) -> None:
        if self.path is not None and self.buffer:
            try:
                self.commit()
            except (OSError, ValueError):
                self.is_stuck = True  # so the parent's next call raises it
        self._worker.busy.acquire()
        self.database.before_fork()

    def _in_child(self) -> None:
        self._worker = Worker()
        self.unannounced.clear()
        if self.path is not None:
            self.buffer.clear()


def _take(store: Store, entries: Iterator[BufferEntry], facts: dict[str, Any]) -> None:
    for name, value in facts.copy().items():  # as another process may have reset the store
        store.progress.facts.setdefault(name, key_text(value))
    batches = []
    others = []
    for sort, run in itertools.groupby(entries, type):
        alike: list[Any] = list(run)
        if sort is EventBatch:
            batches += alike
        elif sort is tuple:
            events = Records.of([entry[:-1] for entry in alike], store.codec.numbers_type)
            batches.append(EventBatch(events, np.array([entry[-1] for entry in alike], np.int64)))
        else:
            others += alike
    if batches:
        events = Records.together([batch.events for batch in batches])
        wall_times = np.concatenate([batch.wall_times for batch in batches])
        for start in range(0, len(events), _EVENTS_AT_ONCE):
            chunk = slice(start, start + _EVENTS_AT_ONCE)
            ingest.take_events(store, events[chunk], wall_times[chunk])
    for change in others:
        change(store)


def commit_others_at(path: Path) -> None:
    """Commit what this process has logged to a store, before it opens that store once more."""
    for client in list(_OPEN):
        if client.path == path:
            client.commit()


def commit_durable_stores() -> None:
    for client in list(_OPEN):
        if client.path is not None:
            client.commit()


_OPEN = weakref.WeakSet[StoreClient]()


class _Fork:
    """Keeps all workers idle during a fork, so that the child inherits no store in mid-change."""

    def __init__(self) -> None:
        self._one_at_a_time = threading.Lock()
        self._paused: list[StoreClient] = []
        self._was_collecting = False

    def before(self) -> None:
        self._one_at_a_time.acquire()
        # A monitor that was collected now would wait for its worker for ever.
        self._was_collecting = gc.isenabled()
        gc.disable()
        for client in list(_OPEN):
            client._before_fork()
            self._paused.append(client)

    def in_parent(self) -> None:
        while self._paused:
            self._paused.pop()._worker.busy.release()
        self._finish()

    def in_child(self) -> None:
        while self._paused:
            self._paused.pop()._in_child()
        self._finish()

    def _finish(self) -> None:
        if self._was_collecting:
            gc.enable()
        self._one_at_a_time.release()


if hasattr(os, "register_at_fork"):
    _FORK = _Fork()
    os.register_at_fork(
        before=_FORK.before, after_in_parent=_FORK.in_parent, after_in_child=_FORK.in_child
    )
