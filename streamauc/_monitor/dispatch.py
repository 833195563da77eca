"""Decides when logged events are committed, and tells the caller what has come of them."""

from __future__ import annotations

import contextlib
import logging
import math
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from streamauc._accumulators.base import results
from streamauc._metrics.registry import AUC
from streamauc._monitor.alerts.kinds import decode_alert, encode_alert
from streamauc._monitor.alerts.rules import Alert
from streamauc._monitor.alerts.states import announce
from streamauc._monitor.ledger import Ledger
from streamauc._monitor.outlook import Outlook
from streamauc._monitor.problems import Problem
from streamauc._monitor.reader import Call
from streamauc._monitor.store import Batch, Entry, Store
from streamauc._warnings import EvictionWarning, warn

_Result = TypeVar("_Result")

#: The seconds after which a timer commits the events that no call has.
COMMIT_AFTER = 0.5
#: A problem is not warned of until it has cost about this many events.
_FEW = 10

_log = logging.getLogger("streamauc")


class _Transaction(threading.local):
    #: While this thread is inside one, its calls so far.
    calls: list[Call] | None = None


class Dispatcher:
    def __init__(self, store: Store) -> None:
        self.store = store
        #: The alerts that this process was given, by name.
        self.alerts: dict[str, Alert] = {}
        #: The kinds of problem that have been warned of.
        self.warned: set[str] = set()
        self._told: Outlook | None = None
        self._transaction = _Transaction()
        self._buffered = 0
        #: How many events a commit needs before a time calls for it. It grows while the clock
        #: stays put, so that a host which is ahead does not have each of its events committed.
        self._least_for_time = 1
        self.make_locks()

    def make_locks(self) -> None:
        self._announcer = threading.Lock()
        self._timer: threading.Timer | None = None
        #: Until this moment of `time.monotonic`, a timer is sure to commit what is logged.
        self._timer_due = -math.inf

    def listen_for(self, alerts: Iterable[Alert]) -> None:
        """Announce the changes of these alerts from now on."""
        self.alerts = {alert.name: alert for alert in alerts}
        # Callbacks may refer to the monitor, which the store must not keep alive.
        self.store.alerts = tuple(decode_alert(encode_alert(own)) for own in self.alerts.values())

    # Logging

    def log(self, call: Call) -> None:
        calls = self._transaction.calls
        if calls is None:
            self._buffer([call.entry], call, is_batch=type(call.entry) is Batch)
        else:
            calls.append(call)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """One inside another is part of it, and an exception drops only its own calls."""
        outer = self._transaction.calls
        calls: list[Call] = []
        try:
            self._transaction.calls = calls
            yield
        finally:
            self._transaction.calls = outer
        if outer is not None:
            outer += calls
        elif calls:
            together = Call(
                entry=(),
                events=sum(call.events for call in calls),
                time=max(call.time for call in calls),
                has_label=any(call.has_label for call in calls),
            )
            self._buffer([call.entry for call in calls], together, is_batch=False)

    def _buffer(self, entries: list[Entry], call: Call, *, is_batch: bool) -> None:
        store = self.store
        if store.is_stuck or store.is_closed:
            store.commit()  # which raises, so that events do not pile up in memory
        store.buffer.append(entries)
        self._buffered += call.events
        outlook = store.outlook
        is_time = call.time >= outlook.time and self._buffered >= self._least_for_time
        is_due = (
            is_time
            or self._buffered >= (outlook.batched_events if is_batch else outlook.events)
            or (call.has_label and outlook.label)
        )
        if not is_due:
            needs_timer = store.path is not None or outlook.has_alerts
            if needs_timer and time.monotonic() >= self._timer_due:
                self._start_timer()
        else:
            try:
                self._commit()
            except OSError:
                if store.take_back(entries):
                    raise
            if store.outlook.time != outlook.time:
                self._least_for_time = 1
            elif is_time:
                self._least_for_time *= 2
        if store.outlook is not self._told:
            self.tell()

    # Committing

    def commit(self) -> None:
        self._commit()
        self.tell()

    def read(self, query: Callable[[Ledger], _Result]) -> _Result:
        self._buffered = 0
        result = self.store.read(query)
        self.tell()
        return result

    def change(self, change: Callable[[Ledger], _Result]) -> _Result:
        self._buffered = 0
        result = self.store.change(change)
        self.tell()
        return result

    def stop_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()

    def _commit(self) -> None:
        self._buffered = 0
        self.store.commit()

    def _start_timer(self) -> None:
        due = time.monotonic() + COMMIT_AFTER
        timer = threading.Timer(COMMIT_AFTER, _on_time, [weakref.ref(self)])
        # A process that ends waits for it, even one that runs no exit handlers.
        timer.daemon = False
        try:
            timer.start()
        except RuntimeError:  # Python is shutting down
            self._commit()
        else:
            self._timer = timer
            self._timer_due = due

    def _on_time(self) -> None:
        if self.store.is_closed:
            return
        try:
            self._commit()
        except (OSError, ValueError) as error:
            if not self.store.is_closed:
                _log.error("events could not be committed; the next call tries again: %s", error)
        self.announce()

    # Telling

    def tell(self) -> None:
        """Make the alerts' calls, and warn of what is new."""
        store = self.store
        outlook = self._told = store.outlook
        self.announce()
        table = store.crowded
        if table is not None:
            store.crowded = None
            results.in_table(AUC, table).checked_value()
        for problem in outlook.problems:
            if problem.kind not in self.warned and _is_worth_a_warning(problem, outlook):
                self.warned.add(problem.kind)
                category = EvictionWarning if problem.kind == "evicted" else UserWarning
                if not warn(problem, category):
                    self.warned.discard(problem.kind)
                    self._told = None

    def announce(self) -> None:
        """Make the calls in order, on one thread at a time, and leave them to any that is at it."""
        news = self.store.news
        while news and not self._announcer.locked():
            with self._announcer:
                event = news.popleft() if news else None
                if event is not None and event.name in self.alerts:
                    announce(self.alerts[event.name], event)


def _on_time(reference: weakref.ref[Dispatcher]) -> None:
    dispatcher = reference()
    if dispatcher is not None:
        dispatcher._on_time()


def _is_worth_a_warning(problem: Problem, outlook: Outlook) -> bool:
    if problem.kind == "unmatched" and not outlook.has_predictions:
        return False  # the labels may simply have been loaded first
    return problem.kind == "evicted" or problem.events >= _FEW
