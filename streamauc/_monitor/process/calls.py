"""Turns the arguments of a monitor's calls into events, or refuses them.

Events are committed later, when no error could reach their caller. So all is checked here.
"""

from __future__ import annotations

import threading
from typing import Any, NamedTuple

import numpy as np

from streamauc._arrays import Array, Ints
from streamauc._inputs import times
from streamauc._inputs.batch import BatchContext
from streamauc._inputs.chunk import Chunk
from streamauc._inputs.columns import Shape
from streamauc._inputs.labels import BinaryLabels
from streamauc._monitor.events.codec import PredictionArguments
from streamauc._monitor.events.ids import id_text, id_texts, whole_row_id
from streamauc._monitor.events.records import (
    LABELLED,
    PREDICTED,
    UNTRUSTED_TIME,
    WHOLE,
    Records,
    repeated,
)
from streamauc._monitor.pipeline import window_changes
from streamauc._monitor.process.client import BufferEntry, EventBatch, StoreClient
from streamauc._monitor.store.settings import Setup
from streamauc._sketch.key_arrays import are_alike, example_of, key_array

#: Without a `max_skew`, a time may leap into the future by `label_timeout`, or at least by this.
_LEAST_LEAP = 600 * times.SECOND


class CheckedCall(NamedTuple):
    """The events of one call."""

    entry: BufferEntry
    #: How many they are, the newest of their times, and whether any is a label. The time is 0 for
    #: labels that have none. `Dispatcher` decides by these when to commit.
    events: int
    time: int
    has_label: bool


class CallChecker:
    """Checks each of the monitor's logging calls, and gives a `CheckedCall` for the buffer.

    The methods for single events run very often, so each writes its entry as a plain tuple: the
    fields of `Record` in their order, and then the wall clock's time. `ingest` sets the arrival.
    """

    def __init__(self, client: StoreClient, setup: Setup, labels: BinaryLabels) -> None:
        self._client = client
        self._setup = setup
        self._codec = setup.codec
        #: What earlier calls have settled for later ones, such as the negative label.
        self._context = BatchContext(labels)
        #: Without a `max_skew`, the newest time that has been let through.
        self._newest: int | None = None
        self.make_lock()

    def make_lock(self) -> None:
        """Make the lock that guards the context. A forked child needs a new one."""
        self._lock = threading.RLock()

    def prediction(self, key: Any, given: PredictionArguments, timestamp: Any) -> CheckedCall:
        """Check the arguments of `log_prediction`."""
        text = id_text(key)
        wall = times.now()
        time = self._time(timestamp, wall)
        with self._lock:
            numbers, keys, context = self._codec.encode_prediction(
                given, self._context, self._find_keys
            )
            self._accept(context)
        flags = PREDICTED | UNTRUSTED_TIME if timestamp is None else PREDICTED
        entry = (time, 0, flags, 0, 0, text, numbers, keys, "", "", wall)
        return CheckedCall(entry, 1, time, False)

    def label(self, key: Any, label: Any, timestamp: Any) -> CheckedCall:
        """Check the arguments of `log_label`. A label without a time gets one from the clock."""
        text = id_text(key)
        wall = times.now()
        time = 0 if timestamp is None else self._time(timestamp, wall)
        with self._lock:
            label_text, context = self._codec.encode_label(label, self._context, self._find_keys)
            self._accept(context)
        flags = LABELLED | UNTRUSTED_TIME if timestamp is None else LABELLED
        entry = (time, 0, flags, 0, 0, text, self._codec.no_numbers, "", label_text, "", wall)
        return CheckedCall(entry, 1, time, True)

    def row(self, key: Any, given: PredictionArguments, label: Any, timestamp: Any) -> CheckedCall:
        """Check the arguments of `log_row`."""
        text = "" if key is None else id_text(key)
        wall = times.now()
        time = self._time(timestamp, wall)
        with self._lock:
            numbers, keys, context = self._codec.encode_prediction(
                given, self._context, self._find_keys
            )
            label_text, context = self._codec.encode_label(label, context, self._find_keys)
            self._accept(context)
        flags = WHOLE | UNTRUSTED_TIME if timestamp is None else WHOLE
        if text:
            given_time = None if timestamp is None else time
            text = whole_row_id(text, numbers, keys, label_text, given_time)
        entry = (time, 0, flags, 0, 0, text, numbers, keys, label_text, "", wall)
        return CheckedCall(entry, 1, time, True)

    def predictions(self, ids: Any, given: PredictionArguments, timestamp: Any) -> CheckedCall:
        """Check the arguments of `log_predictions`."""
        batch = self._batch(PREDICTED, ids, timestamp)
        events = batch.events
        with self._lock:
            events.numbers, events.keys, context = self._codec.encode_predictions(
                len(events), given, self._context, self._find_keys
            )
            self._accept(context)
        newest = int(events.time.max(initial=0))
        return CheckedCall(batch, len(events), newest, has_label=False)

    def labels(self, ids: Any, labels: Any, timestamp: Any) -> CheckedCall:
        """Check the arguments of `log_labels`."""
        batch = self._batch(LABELLED, ids, timestamp)
        events = batch.events
        with self._lock:
            events.label, context = self._codec.encode_labels(
                len(events), labels, self._context, self._find_keys
            )
            self._accept(context)
        newest = 0 if timestamp is None else int(events.time.max(initial=0))
        return CheckedCall(batch, len(events), newest, has_label=True)

    def _batch(self, flags: int, ids: Any, timestamp: Any) -> EventBatch:
        """Make events that have all but their scores or labels."""
        texts = id_texts(ids)
        count = len(texts)
        wall_times = np.full(count, times.now())
        stamps = wall_times if timestamp is None else _times_of(count, timestamp)
        if self._client.status.most_leap is not None and timestamp is not None:
            self._check_leaps(np.unique(stamps).tolist())
        zeros = np.zeros(count, np.int64)
        nothing = repeated("", count)
        events = Records(
            time=stamps,
            arrival=zeros,
            flags=np.full(count, flags | UNTRUSTED_TIME if timestamp is None else flags),
            lag=zeros,
            label_arrival=zeros,
            id=texts,
            numbers=np.zeros(count, self._codec.numbers_type),
            keys=nothing,
            label=nothing,
            history=nothing,
        )
        return EventBatch(events, wall_times)

    def _time(self, timestamp: Any, wall: int) -> int:
        """Check one event's time. Without one, it has the wall clock's."""
        time = wall if timestamp is None else times.as_time(timestamp)
        if self._client.status.most_leap is not None:
            self._check_leaps([time])
        return time

    def _check_leaps(self, rising: list[int]) -> None:
        """Without a `max_skew` the clock believes any time, so refuse one that is surely wrong."""
        status = self._client.status
        known = [time for time in (status.now, self._newest) if time is not None]
        reached = max(known, default=None)
        if not rising or (reached is not None and rising[-1] <= reached):
            return
        if rising[-1] > times.now():
            ahead = [time for time in rising if reached is None or time > reached]
            times.check_jumps(reached, ahead, max(status.most_leap or 0, _LEAST_LEAP))
            if self._setup.is_timed and reached is not None:
                step = self._setup.step
                panes = [time // step for time in ahead]
                times.check_new_panes(self._setup.window, reached // step, panes, unstamped=False)
        self._newest = rising[-1]

    def _find_keys(self, what: str, _: int | None) -> Array:
        """The `FindKeys` of the checks. It ignores the pane, as the store knows its own span."""
        return self._client.read(lambda store: store.known_keys(what))

    def _accept(self, context: BatchContext) -> None:
        """Keep what a call has settled. Other processes learn of it at once, or it is refused."""
        if context is self._context:
            return
        facts = {what: known.example for what, known in context.keys.items()}
        if context.labels.negative is not None:
            facts["negative_label"] = context.labels.negative
        # An example of the groups changes when a later key fills in its nulls.
        if not facts.items() <= self._client.facts.items():
            if "groups" in facts and self._setup.reference is not None:
                _check_like_reference(facts["groups"], self._setup.copy_of_reference())
            self._client.change(lambda store: window_changes.settle_facts(store, facts))
            self._client.facts |= facts
        self._context = context


def _check_like_reference(group: Any, reference: Any) -> None:
    """Refuse a group whose key is of another type than the reference's keys."""
    theirs = example_of(key_array(list(reference)))
    if not are_alike(group, theirs):
        raise ValueError(
            f"the group {group!r:.60} is unlike the reference's, such as {theirs!r:.60}; "
            "make them alike"
        )


def _times_of(count: int, timestamp: Any) -> Ints:
    """Check the `timestamp` of a batch, and give a time for each of its events."""
    shape = np.shape(timestamp) if np.size(timestamp) == count else (count,)
    stamps = times.times_for(Shape("ids", shape), timestamp)
    if isinstance(stamps, int):
        return np.full(count, stamps)
    return times.as_times(stamps.read(0, stamps.size), Chunk()).copy()
