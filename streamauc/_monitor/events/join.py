"""The join: which predictions and labels make a row.

The outcome depends on the events' times, and on the order in which they arrived only where times
tie. So each time that an id has a new event, all of its events are joined afresh.
"""

from __future__ import annotations

import itertools
import json
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from streamauc._arrays import Bools, Ints
from streamauc._monitor.events.records import (
    BEHIND,
    CONFLICT,
    CORRECTED,
    FINISHED,
    LABELLED,
    LATE,
    PREDICTED,
    RETIRED,
    STRAY,
    UNTRUSTED_LABEL_TIME,
    UNTRUSTED_TIME,
    WHOLE,
    Record,
    RecordChange,
    Records,
)

#: An id that is used over and over must not make each of its events slow. So only its newest rows
#: can still change, and a row remembers only so many events.
MOST_ROWS = 100
_MOST_EVENTS = 100
#: Past this many events, a row forgets labels that only repeat their neighbours.
_FEW_EVENTS = 10


class Timeout:
    """`label_timeout`, on a clock that stands still during pauses. Times are in microseconds.

    A pause is a stretch in which a monitor of events without times was not running. Labels that
    were written meanwhile get their times only afterwards, and must not be late for that.
    """

    def __init__(self, length: int, pauses: list[list[int]]) -> None:
        self._length = length
        self._edges = np.array(pauses, np.int64).reshape(-1)
        # The time spent in pauses up to each edge.
        lengths = np.diff(self._edges, prepend=self._edges[:1])
        lengths[::2] = 0
        self._paused = lengths.cumsum()

    def allows(self, earlier: Any, later: Any) -> Any:
        """Say whether two times, or two arrays of them, are within the timeout of each other."""
        return abs(self._running(later) - self._running(earlier)) <= self._length

    def oldest_at(self, now: int) -> int:
        """Give the earliest time of an event that may still wait."""
        oldest = int(self._running(now)) - self._length
        if len(self._edges):
            oldest += int(np.interp(oldest, self._edges - self._paused, self._paused))
        return oldest

    def _running(self, time: Any) -> Any:
        if len(self._edges):
            return time - np.interp(time, self._edges, self._paused)
        return time


class _Event(NamedTuple):
    time: int
    arrival: int
    flags: int
    #: A prediction's numbers in hexadecimal, or a label's text.
    value: str
    keys: str = ""


@dataclass
class _Row:
    """The events that make one record, in the order of their times."""

    prediction: _Event | None = None
    labels: list[_Event] = field(default_factory=list)
    #: Later predictions that came while it had no label.
    rivals: list[_Event] = field(default_factory=list)
    is_late: bool = False

    @property
    def first(self) -> _Event:
        return self.prediction or self.labels[0]


def join(stored: Records, new: Records, timeout: Timeout, relabel: bool) -> RecordChange:
    """Join new events with each other, and with the stored records of their ids."""
    records = Records.together([stored, new])
    numbers: dict[str, int] = {}
    ids = records.id.tolist()
    owners = np.fromiter(map(numbers.setdefault, ids, itertools.count()), np.int64, len(ids))
    is_new = np.arange(len(records)) >= len(stored)
    sizes = np.bincount(owners)[owners]
    records = _with_labels_dated(records, owners, is_new, timeout)

    # Nearly every id has one prediction and one label, so those are paired in bulk.
    predictions, labels = _simple_pairs(records, owners, sizes == 2, timeout)
    is_paired = np.zeros(len(records), bool)
    is_paired[predictions] = True
    is_paired[labels] = True
    label_flags = np.where(
        records.has(UNTRUSTED_TIME)[labels], LABELLED | UNTRUSTED_LABEL_TIME, LABELLED
    )
    pairs = replace(
        records[predictions],
        flags=records.flags[predictions] | label_flags,
        lag=records.time[labels] - records.time[predictions],
        label_arrival=records.arrival[labels],
        label=records.label[labels],
    )

    is_tangled = (sizes > 1) & ~is_paired
    by_id: dict[str, list[Record]] = {}
    for record in records[is_tangled].each():
        by_id.setdefault(record.id, []).append(record)
    untangled = [record for own in by_id.values() for record in _join_one_id(own, timeout, relabel)]
    before = records[is_tangled & ~is_new].each()
    unchanged = set(before) & set(untangled)
    gone = Records.of([own for own in before if own not in unchanged], new.numbers.dtype)
    come = Records.of([own for own in untangled if own not in unchanged], new.numbers.dtype)

    removed = Records.together([records[is_paired & ~is_new], gone])
    added = Records.together([records[is_new & (sizes == 1)], pairs, come])
    return RecordChange(removed, added)


def _with_labels_dated(records: Records, owners: Ints, is_new: Bools, timeout: Timeout) -> Records:
    """Settle the times of new labels that came without one, and so have the clock's.

    None is earlier than the prediction that it followed, which may be ahead of the clock. And none
    is late by a jump of the clock that is still in doubt. Its `lag` has the size of that jump.
    """
    is_undated = is_new & (records.flags == LABELLED | UNTRUSTED_TIME)
    if not is_undated.any():
        return records
    is_prediction = records.has(PREDICTED)
    order = np.lexsort((records.arrival, owners))
    latest = np.maximum.accumulate(np.where(is_prediction[order], np.arange(len(order)), 0))
    followed = np.empty_like(order)
    followed[order] = order[latest]
    follows_one = is_undated & is_prediction[followed] & (owners[followed] == owners)
    predicted_at = records.time[followed]
    is_in_time = timeout.allows(predicted_at, records.time)
    times = np.maximum(np.where(is_in_time, records.time, records.time - records.lag), predicted_at)
    return replace(
        records,
        time=np.where(follows_one, times, records.time),
        lag=np.where(is_undated, 0, records.lag),
    )


def _simple_pairs(
    records: Records, owners: Ints, is_one_of_two: Bools, timeout: Timeout
) -> tuple[Ints, Ints]:
    """Find the ids that have just a prediction and a label in time, and give the places of both."""
    second = np.flatnonzero(is_one_of_two & (owners != np.arange(len(owners))))
    first = owners[second]
    first_is_label = records.flags[first] & PREDICTED == 0
    predictions = np.where(first_is_label, second, first)
    labels = np.where(first_is_label, first, second)
    is_simple = (
        (records.flags[predictions] & WHOLE == PREDICTED)
        & (records.flags[labels] & WHOLE == LABELLED)
        & (records.history[predictions] == "")
        & (records.history[labels] == "")
        & timeout.allows(records.time[predictions], records.time[labels])
    )
    return predictions[is_simple], labels[is_simple]


def _join_one_id(records: list[Record], timeout: Timeout, relabel: bool) -> list[Record]:
    spent = [record for record in records if record.flags & FINISHED]
    events = [event for record in records for event in _events_of(record)]
    undated = {record.arrival for record in records if record.flags == LABELLED | UNTRUSTED_TIME}
    if undated:
        events = _with_corrections_last(events, undated, timeout)
    for record in spent:
        # What came for it before was counted, so more of the same must not be.
        events = [
            event
            for event in events
            if event.time > record.time and not timeout.allows(record.time, event.time)
        ]
    rows = _rows_of(_in_order(events), timeout)
    joined = [_record_of(row, records[0], relabel) for row in rows]
    retired = [record._replace(id=RETIRED) for record in joined[:-MOST_ROWS]]
    return spent + retired + joined[-MOST_ROWS:]


def _with_corrections_last(
    events: list[_Event], undated: set[int], timeout: Timeout
) -> list[_Event]:
    """Date no label that came without a time before one that it corrects."""
    dated = []
    predicted_at = None
    labelled_at = None
    for event in sorted(events, key=lambda own: own.arrival):
        if event.flags & PREDICTED:
            predicted_at = event.time
        elif event.arrival in undated and labelled_at is not None and labelled_at > event.time:
            event = event._replace(time=labelled_at)
        elif predicted_at is None or timeout.allows(predicted_at, event.time):
            labelled_at = event.time if labelled_at is None else max(labelled_at, event.time)
        dated.append(event)
    return dated


def _in_order(events: list[_Event]) -> list[_Event]:
    """Sort by time and arrival, but let no label come before the first prediction of its time."""
    events = sorted(events)
    firsts = {event.time: event for event in reversed(events) if event.flags & PREDICTED}
    return sorted(events, key=lambda event: (event.time, event is not firsts.get(event.time)))


def _rows_of(events: list[_Event], timeout: Timeout) -> list[_Row]:
    rows: list[_Row] = []
    early: list[_Event] = []
    late: dict[tuple[int, str], _Event] = {}
    predicted: set[tuple[int, str, str]] = set()
    for event in events:
        is_open = bool(rows) and timeout.allows(rows[-1].first.time, event.time)
        if event.flags & LABELLED:
            if is_open:
                rows[-1].labels.append(event)
            elif rows:
                late.setdefault((event.time, event.value), event)
            else:
                early.append(event)
            continue

        is_repeat = (event.time, event.value, event.keys) in predicted
        predicted.add((event.time, event.value, event.keys))
        if is_open and event.flags & UNTRUSTED_TIME:
            is_repeat = is_repeat or _says_the_same(event, rows[-1].first)
        if is_repeat:
            continue
        if is_open and not rows[-1].labels:
            rows[-1].rivals.append(event)
            continue
        near = [label for label in early if timeout.allows(label.time, event.time)]
        early = early[: len(early) - len(near)]
        rows.append(_Row(event, near))

    lone: list[_Row] = []
    for label in early:
        if lone and timeout.allows(lone[-1].first.time, label.time):
            lone[-1].labels.append(label)
        else:
            lone.append(_Row(labels=[label]))
    rows += [_Row(labels=[label], is_late=True) for label in late.values()]
    return sorted(lone + rows, key=lambda row: row.first)


def _says_the_same(one: _Event, other: _Event) -> bool:
    return one.value == other.value and one.keys == other.keys


def _events_of(record: Record) -> list[_Event]:
    if record.history:
        return [_Event(*event) for event in json.loads(record.history)]
    events = []
    if record.flags & PREDICTED:
        flags = record.flags & (PREDICTED | UNTRUSTED_TIME | STRAY | BEHIND)
        events.append(_Event(record.time, record.arrival, flags, record.numbers.hex(), record.keys))
    if record.flags & LABELLED:
        time = record.time + record.lag
        arrival = record.label_arrival or record.arrival
        is_unstamped = (
            record.flags & UNTRUSTED_LABEL_TIME or record.flags == LABELLED | UNTRUSTED_TIME
        )
        flags = LABELLED | UNTRUSTED_TIME if is_unstamped else LABELLED
        events.append(_Event(time, arrival, flags, record.label))
    return events


def _record_of(row: _Row, like: Record, relabel: bool) -> Record:
    """Make the record of a row. `like` is any record of the same id."""
    first = row.first
    flags = LATE if row.is_late else 0
    numbers = bytes(len(like.numbers))
    if row.prediction is not None:
        conflicts = sum(not _says_the_same(rival, first) for rival in row.rivals)
        flags |= first.flags | min(conflicts, _MOST_EVENTS) * CONFLICT
        numbers = bytes.fromhex(first.value)

    label = ""
    lag = 0
    label_arrival = 0
    if row.labels:
        flags |= LABELLED
        label = _latest(row.labels).value if relabel else row.labels[0].value
        if row.labels[0].flags & UNTRUSTED_TIME:
            flags |= UNTRUSTED_LABEL_TIME
    if row.labels and row.prediction is not None:
        first_label = min(row.labels, key=lambda event: event.arrival)
        if label != first_label.value:
            flags |= CORRECTED
        lag = first_label.time - first.time
        label_arrival = 0 if first_label.arrival == first.arrival else first_label.arrival

    others = _worth_keeping(row.rivals) + _worth_keeping(row.labels)
    history = ""
    if row.rivals or len(others) > 1:
        events = others if row.prediction is None else [row.prediction, *others]
        history = json.dumps(events, separators=(",", ":"))
    return Record(
        time=first.time,
        arrival=first.arrival,
        flags=flags,
        lag=lag,
        label_arrival=label_arrival,
        id=like.id,
        numbers=numbers,
        keys=first.keys,
        label=label,
        history=history,
    )


def _latest(labels: list[_Event]) -> _Event:
    """A time that a label was only given cannot make it outrank one that arrived after it."""
    last_arrival = max(label.arrival for label in labels)
    rivals = [
        own for own in labels if not own.flags & UNTRUSTED_TIME or own.arrival == last_arrival
    ]
    return rivals[-1]


def _worth_keeping(events: list[_Event]) -> list[_Event]:
    """Thin the labels of a row, or its rivals, once they are many. The first and the last stay."""
    if len(events) <= _FEW_EVENTS:
        return events
    middle = [
        event
        for before, event, after in zip(events, events[1:], events[2:], strict=False)
        if not (_says_the_same(before, event) and _says_the_same(event, after))
    ]
    return [events[0], *middle[-_MOST_EVENTS:], events[-1]]
