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
from streamauc._monitor.alerts.base import Alert
from streamauc._monitor.alerts.states import announce, decode_alert, encode_alert
from streamauc._monitor.events.outcomes import Problem
from streamauc._monitor.process.calls import CheckedCall
from streamauc._monitor.process.client import BufferEntry, EventBatch, StoreClient
from streamauc._monitor.process.status import StoreStatus
from streamauc._monitor.store.contents import Store
from streamauc._warnings import EvictionWarning, warn

_Result = TypeVar("_Result")

#: The seconds after which a timer commits the buffer, if no call has done so.
COMMIT_AFTER = 0.5
#: A problem is not warned of until it has cost about this many events.
_FEW = 10

_log = logging.getLogger("streamauc")


class _Transaction(threading.local):
    """What each thread has logged inside `Monitor.transaction`."""

    #: While this thread is inside one, its calls so far.
    calls: list[CheckedCall] | None = None


class Dispatcher:
    """Stands between a monitor and its `StoreClient`, on the callers' threads.

    The worker must not warn or call a callback, so that is done here, after each transaction. To
    "announce" is to call the alerts' callbacks, and to "notify" is to do that and warn too.
    """

    def __init__(self, client: StoreClient) -> None:
        self.client = client
        #: The alerts that this process was given, by name.
        self.alerts: dict[str, Alert] = {}
        #: The kinds of problem that have been warned of.
        self.warned: set[str] = set()
        #: The store's status when the caller was last notified.
        self._notified_status: StoreStatus | None = None
        self._transaction = _Transaction()
        #: How many events have been logged since the last commit.
        self._buffered = 0
        #: An event past `due_at_time` causes a commit only once this many are in the buffer. It
        #: doubles while such commits leave that time unchanged, so that a host whose clock is
        #: ahead does not cause one with each event.
        self._least_for_time = 1
        self.make_locks()

    def make_locks(self) -> None:
        """Start with no lock taken and no timer running, as a forked child must too."""
        self._announcer = threading.Lock()
        self._timer: threading.Timer | None = None
        #: Until this moment of `time.monotonic`, a timer is sure to commit what is logged.
        self._timer_due = -math.inf

    def listen_for(self, alerts: Iterable[Alert]) -> None:
        """Announce the changes of these alerts from now on."""
        self.alerts = {alert.name: alert for alert in alerts}
        # Callbacks may refer to the monitor, which the store must not keep alive.
        self.client.alerts = tuple(
            decode_alert(encode_alert(alert)) for alert in self.alerts.values()
        )

    # Logging

    def log(self, call: CheckedCall) -> None:
        """Buffer a call's events, or inside a transaction, keep them until it ends."""
        calls = self._transaction.calls
        if calls is None:
            self._buffer([call.entry], call, is_batch=type(call.entry) is EventBatch)
        else:
            calls.append(call)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Buffer all the calls of a `with` block together, once it has ended.

        One block inside another is part of it, and an exception drops only its own calls.
        """
        outer = self._transaction.calls
        calls: list[CheckedCall] = []
        try:
            self._transaction.calls = calls
            yield
        finally:
            self._transaction.calls = outer
        if outer is not None:
            outer += calls
        elif calls:
            together = CheckedCall(
                entry=(),
                events=sum(call.events for call in calls),
                time=max(call.time for call in calls),
                has_label=any(call.has_label for call in calls),
            )
            self._buffer([call.entry for call in calls], together, is_batch=False)

    def _buffer(self, entries: list[BufferEntry], call: CheckedCall, *, is_batch: bool) -> None:
        """Buffer entries, and commit if that is due. `call` sums them up; its `entry` is unused."""
        client = self.client
        if client.is_stuck or client.is_closed:
            client.commit()  # which raises, so that events do not pile up in memory
        client.buffer.append(entries)
        self._buffered += call.events

        status = client.status
        is_time = call.time >= status.due_at_time and self._buffered >= self._least_for_time
        most_events = status.due_after_batched_events if is_batch else status.due_after_events
        if is_time or self._buffered >= most_events or (call.has_label and status.due_at_label):
            self._commit_or_take_back(entries)
            if client.status.due_at_time != status.due_at_time:
                self._least_for_time = 1
            elif is_time:
                self._least_for_time *= 2
        else:
            needs_timer = client.path is not None or status.has_alerts
            if needs_timer and time.monotonic() >= self._timer_due:
                self._start_timer()
        if client.status is not self._notified_status:
            self.notify()

    def _commit_or_take_back(self, entries: list[BufferEntry]) -> None:
        """Commit the buffer. If that fails, the call that brought these entries logs nothing."""
        try:
            self._commit()
        except OSError:
            # If they are gone, another thread has committed them meanwhile.
            if self.client.take_back(entries):
                raise

    # Committing

    def commit(self) -> None:
        """Commit the buffer, and notify the caller."""
        self._commit()
        self.notify()

    def read(self, query: Callable[[Store], _Result]) -> _Result:
        """Commit the buffer, answer a query, and notify the caller."""
        self._buffered = 0
        result = self.client.read(query)
        self.notify()
        return result

    def change(self, change: Callable[[Store], _Result]) -> _Result:
        """Commit the buffer, make a change, and notify the caller."""
        self._buffered = 0
        result = self.client.change(change)
        self.notify()
        return result

    def stop_timer(self) -> None:
        """Cancel the timer, if one is running."""
        if self._timer is not None:
            self._timer.cancel()

    def _commit(self) -> None:
        """Commit the buffer, and leave the notifying for later."""
        self._buffered = 0
        self.client.commit()

    def _start_timer(self) -> None:
        """Have the buffer committed in `COMMIT_AFTER` seconds."""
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
        """Commit on the timer's thread, where an error can only be logged."""
        if self.client.is_closed:
            return
        try:
            self._commit()
        except (OSError, ValueError) as error:
            if not self.client.is_closed:
                _log.error("events could not be committed; the next call tries again: %s", error)
        self.announce()

    # Notifying

    def notify(self) -> None:
        """Call the alerts' callbacks, and warn of what is new."""
        client = self.client
        status = client.status
        self._notified_status = status
        self.announce()
        table = client.crowded
        if table is not None:
            client.crowded = None
            results.in_table(AUC, table).checked_value()  # which warns of its bounds
        for problem in status.problems:
            if problem.kind not in self.warned and _is_worth_a_warning(problem, status):
                self.warned.add(problem.kind)
                category = EvictionWarning if problem.kind == "evicted" else UserWarning
                if not warn(problem, category):  # it was suppressed, so try again later
                    self.warned.discard(problem.kind)
                    self._notified_status = None

    def announce(self) -> None:
        """Call the callbacks in order. If another thread is doing so, leave them to it."""
        unannounced = self.client.unannounced
        while unannounced and not self._announcer.locked():
            with self._announcer:
                event = unannounced.popleft() if unannounced else None
                if event is not None and event.name in self.alerts:
                    announce(self.alerts[event.name], event)


def _on_time(reference: weakref.ref[Dispatcher]) -> None:
    """Pass the timer's call on, unless the monitor has gone. A timer must not keep it alive."""
    dispatcher = reference()
    if dispatcher is not None:
        dispatcher._on_time()


def _is_worth_a_warning(problem: Problem, status: StoreStatus) -> bool:
    """Say whether a problem is certain enough, and large enough, to warn of."""
    if problem.kind == "unmatched" and not status.has_predictions:
        return False  # the labels may simply have been loaded first
    return problem.kind == "evicted" or problem.events >= _FEW
