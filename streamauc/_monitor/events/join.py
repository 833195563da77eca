"""The join: which predictions and labels make a row.

The outcome depends on the events' times, and on the order in which they arrived only where times
tie. So each time that an id has a new event, all of its events are joined afresh.

`records.py` explains the flags, and an event's `arrival`. A time is "untrusted" if it has the flag
`UNTRUSTED_TIME`, usually because the event came without one.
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
#: can still change, and a row remembers only about this many labels, and as many rivals.
_MOST_ROWS = 100
_MOST_EVENTS = 100
#: Past this many events, a row forgets labels that only repeat their neighbours.
_FEW_EVENTS = 10
#: The flags of a label that stands alone, and whose time is not trusted.
_UNTRUSTED_LABEL = LABELLED | UNTRUSTED_TIME


class Timeout:
    """`label_timeout`, on a clock that stands still during pauses. Times are in microseconds.

    A pause is a stretch in which a monitor of events without times was not running. Labels that
    were written meanwhile get their times only afterwards, and must not be late for that.
    """

    def __init__(self, length: int, pauses: list[list[int]]) -> None:
        """Each of the `pauses` is a start and an end, and they are in order."""
        self._length = length
        self._edges = np.array(pauses, np.int64).reshape(-1)
        # The edges are starts and ends in turn. Only the time before an end was spent in a pause.
        lengths = np.diff(self._edges, prepend=self._edges[:1])
        lengths[::2] = 0
        #: The time spent in pauses up to each edge.
        self._paused = lengths.cumsum()

    def allows(self, earlier: Any, later: Any) -> Any:
        """Say whether two times, or two arrays of them, are within the timeout of each other."""
        return abs(self._running(later) - self._running(earlier)) <= self._length

    def oldest_at(self, now: int) -> int:
        """Give the earliest time of an event that may still wait."""
        oldest = int(self._running(now)) - self._length
        if len(self._edges):  # undo `_running`, by adding back the pauses before that moment
            oldest += int(np.interp(oldest, self._edges - self._paused, self._paused))
        return oldest

    def _running(self, time: Any) -> Any:
        """Take from a time, or an array of them, all that was spent in pauses before it."""
        if len(self._edges):
            return time - np.interp(time, self._edges, self._paused)
        return time


class _Event(NamedTuple):
    """A prediction or a label. A record's `history` is a JSON list of these.

    So the order of the fields is part of the saved format. Events also sort by it.
    """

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
        """The event that gives the record its time."""
        return self.prediction or self.labels[0]


def join(stored: Records, new: Records, timeout: Timeout, relabel: bool) -> RecordChange:
    """Join new events with each other, and with the stored records of their ids.

    Nearly every id has one prediction and one label, so those are paired in bulk. The others are
    joined one id at a time, by `_join_one_id`, which has the rules in full.
    """
    records = Records.together([stored, new])
    is_new = np.arange(len(records)) >= len(stored)
    id_numbers = _id_numbers(records)
    records_of_id = np.bincount(id_numbers)[id_numbers]
    records = _with_labels_dated(records, id_numbers, is_new, timeout)

    predictions, labels = _simple_pairs(records, id_numbers, records_of_id == 2, timeout)
    pairs = _paired(records, predictions, labels)
    is_paired = np.zeros(len(records), bool)
    is_paired[predictions] = True
    is_paired[labels] = True

    is_alone = records_of_id == 1
    is_other = ~is_alone & ~is_paired
    others = _join_each_id(records[is_other], records[is_other & ~is_new], timeout, relabel)
    return RecordChange(
        removed=Records.together([records[is_paired & ~is_new], others.removed]),
        added=Records.together([records[is_new & is_alone], pairs, others.added]),
    )


def _id_numbers(records: Records) -> Ints:
    """Number each record by the place of the first record that has its id."""
    first_places: dict[str, int] = {}
    places = map(first_places.setdefault, records.id.tolist(), itertools.count())
    return np.fromiter(places, np.int64, len(records))


def _with_labels_dated(
    records: Records, id_numbers: Ints, is_new: Bools, timeout: Timeout
) -> Records:
    """Settle the times of the new labels whose times are not trusted.

    Such a label is never earlier than the prediction that it followed, which may be ahead of the
    clock. Nor is it made late by a jump of the clock that is still in doubt. `ingest` has put the
    size of that jump in its `lag`, which is set back to 0 here.
    """
    is_untrusted = is_new & (records.flags == _UNTRUSTED_LABEL)
    if not is_untrusted.any():
        return records

    # With the records sorted by id and arrival, find the last prediction before each.
    is_prediction = records.has(PREDICTED)
    order = np.lexsort((records.arrival, id_numbers))
    latest = np.maximum.accumulate(np.where(is_prediction[order], np.arange(len(order)), 0))
    followed = np.empty_like(order)
    followed[order] = order[latest]
    follows_one = is_untrusted & is_prediction[followed] & (id_numbers[followed] == id_numbers)

    predicted_at = records.time[followed]
    is_in_time = timeout.allows(predicted_at, records.time)
    times = np.where(is_in_time, records.time, records.time - records.lag)
    times = np.maximum(times, predicted_at)
    return replace(
        records,
        time=np.where(follows_one, times, records.time),
        lag=np.where(is_untrusted, 0, records.lag),
    )


def _simple_pairs(
    records: Records, id_numbers: Ints, is_one_of_two: Bools, timeout: Timeout
) -> tuple[Ints, Ints]:
    """Find the ids that have just a prediction and a label in time, and give the places of both."""
    second = np.flatnonzero(is_one_of_two & (id_numbers != np.arange(len(id_numbers))))
    first = id_numbers[second]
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


def _paired(records: Records, predictions: Ints, labels: Ints) -> Records:
    """Make one record of each prediction and its label, given the places of both."""
    is_untrusted = records.has(UNTRUSTED_TIME)[labels]
    label_flags = np.where(is_untrusted, LABELLED | UNTRUSTED_LABEL_TIME, LABELLED)
    return replace(
        records[predictions],
        flags=records.flags[predictions] | label_flags,
        lag=records.time[labels] - records.time[predictions],
        label_arrival=records.arrival[labels],
        label=records.label[labels],
    )


def _join_each_id(
    records: Records, stored: Records, timeout: Timeout, relabel: bool
) -> RecordChange:
    """Join records one id at a time, and say how the result differs from the `stored` ones."""
    by_id: dict[str, list[Record]] = {}
    for record in records.each():
        by_id.setdefault(record.id, []).append(record)
    after: list[Record] = []
    for records_of_id in by_id.values():
        after += _join_one_id(records_of_id, timeout, relabel)

    before = stored.each()
    unchanged = set(before) & set(after)
    removed = [record for record in before if record not in unchanged]
    added = [record for record in after if record not in unchanged]
    numbers_type = records.numbers.dtype
    return RecordChange(Records.of(removed, numbers_type), Records.of(added, numbers_type))


def _join_one_id(records: list[Record], timeout: Timeout, relabel: bool) -> list[Record]:
    """Take the records of one id apart into events, and give the records that those now make."""
    events = [event for record in records for event in _events_of(record)]
    untrusted = {record.arrival for record in records if record.flags == _UNTRUSTED_LABEL}
    if untrusted:
        events = _with_corrections_last(events, untrusted, timeout)

    finished = [record for record in records if record.flags & FINISHED]
    for record in finished:
        # An earlier release counted this id's row. Drop its events up to a timeout after that.
        events = [
            event
            for event in events
            if event.time > record.time and not timeout.allows(record.time, event.time)
        ]

    rows = _rows_of(_in_order(events), timeout)
    joined = [_record_of(row, records[0], relabel) for row in rows]
    retired = [record._replace(id=RETIRED) for record in joined[:-_MOST_ROWS]]
    return finished + retired + joined[-_MOST_ROWS:]


def _with_corrections_last(
    events: list[_Event], untrusted: set[int], timeout: Timeout
) -> list[_Event]:
    """Move each label with an untrusted time up to the time of the labels that it corrects.

    So it beats the labels that arrived before it, and falls in the same row as they do. `_latest`
    has the other half of the rule, by which it loses to those that arrive after it. `untrusted` has
    the arrivals of such labels.
    """
    dated = []
    predicted_at = None
    labelled_at = None
    for event in sorted(events, key=lambda event: event.arrival):
        if event.flags & PREDICTED:
            predicted_at = event.time
        elif event.arrival in untrusted and labelled_at is not None and labelled_at > event.time:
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
    """Share out one id's events, which are in order, among rows. Repeats are dropped."""
    rows: list[_Row] = []
    # The labels from before any prediction, and those that came too long after one.
    early: list[_Event] = []
    late: dict[tuple[int, str], _Event] = {}
    predictions: set[tuple[int, str, str]] = set()
    for event in events:
        last_row_is_open = bool(rows) and timeout.allows(rows[-1].first.time, event.time)
        if event.flags & LABELLED:
            if last_row_is_open:
                rows[-1].labels.append(event)
            elif rows:
                late.setdefault((event.time, event.value), event)
            else:
                early.append(event)
            continue

        fields = (event.time, event.value, event.keys)
        is_repeat = fields in predictions
        predictions.add(fields)
        if last_row_is_open and event.flags & UNTRUSTED_TIME:
            is_repeat = is_repeat or _says_the_same(event, rows[-1].first)
        if is_repeat:
            continue
        if last_row_is_open and not rows[-1].labels:
            rows[-1].rivals.append(event)
            continue
        near = [label for label in early if timeout.allows(label.time, event.time)]
        early = early[: len(early) - len(near)]
        rows.append(_Row(event, near))

    late_rows = [_Row(labels=[label], is_late=True) for label in late.values()]
    return sorted(_waiting_labels(early, timeout) + rows + late_rows, key=lambda row: row.first)


def _waiting_labels(labels: list[_Event], timeout: Timeout) -> list[_Row]:
    """Group labels that have no prediction. Those within the timeout of the first wait together."""
    rows: list[_Row] = []
    for label in labels:
        if rows and timeout.allows(rows[-1].first.time, label.time):
            rows[-1].labels.append(label)
        else:
            rows.append(_Row(labels=[label]))
    return rows


def _says_the_same(one: _Event, other: _Event) -> bool:
    """Say whether two events are alike in all but their times."""
    return one.value == other.value and one.keys == other.keys


def _events_of(record: Record) -> list[_Event]:
    """Give back the events that made a record."""
    if record.history:
        return [_Event(*event) for event in json.loads(record.history)]
    events = []
    if record.flags & PREDICTED:
        flags = record.flags & (PREDICTED | UNTRUSTED_TIME | STRAY | BEHIND)
        events.append(_Event(record.time, record.arrival, flags, record.numbers.hex(), record.keys))
    if record.flags & LABELLED:
        time = record.time + record.lag
        arrival = record.label_arrival or record.arrival
        is_untrusted = record.flags & UNTRUSTED_LABEL_TIME or record.flags == _UNTRUSTED_LABEL
        flags = _UNTRUSTED_LABEL if is_untrusted else LABELLED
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
        history=_history_of(row),
    )


def _history_of(row: _Row) -> str:
    """Give a row's events as JSON, or nothing if the record's other fields tell them all."""
    events = _worth_keeping(row.rivals) + _worth_keeping(row.labels)
    if not row.rivals and len(events) <= 1:
        return ""
    if row.prediction is not None:
        events = [row.prediction, *events]
    return json.dumps(events, separators=(",", ":"))


def _latest(labels: list[_Event]) -> _Event:
    """Pick the last label by time. An untrusted time cannot outrank a label that arrived later."""
    last_arrival = max(label.arrival for label in labels)
    candidates = [
        label
        for label in labels
        if not label.flags & UNTRUSTED_TIME or label.arrival == last_arrival
    ]
    return candidates[-1]


def _worth_keeping(events: list[_Event]) -> list[_Event]:
    """Thin the labels of a row, or its rivals, once they are many. The first and the last stay."""
    if len(events) <= _FEW_EVENTS:
        return events
    # Take each inner event with its two neighbours. The shortest slice ends the zip.
    middle = [
        event
        for before, event, after in zip(events, events[1:], events[2:], strict=False)
        if not (_says_the_same(before, event) and _says_the_same(event, after))
    ]
    return [events[0], *middle[-_MOST_EVENTS:], events[-1]]
