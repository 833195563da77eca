"""Records: the form in which a monitor keeps its events.

A record is a prediction, a label, or a prediction with its label. Each new event starts as a record
of its own, and the join puts those of one id together. Times are in microseconds.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from streamauc._arrays import Array, Bools, Ints

#: These lie before and after every time. They also serve as the limits of panes' numbers.
MIN_TIME = -(1 << 62)
MAX_TIME = 1 << 62
#: The time of labels that come without one before the clock has started.
UNDATED = MIN_TIME // 2

# The bits of a record's flags. Their values are part of the saved format.
#: The record has a prediction, and it has a label.
PREDICTED = 1
LABELLED = 2
#: The event's time is not to be trusted. Either it came without one and was given the clock's, or
#: it is a label in a live stream that was stamped over `max_skew` in the future.
UNTRUSTED_TIME = 4
#: The prediction was stamped well behind those that came with it.
STRAY = 8
#: The label came over `label_timeout` after its prediction.
LATE = 16
#: The id was finished in a checkpoint of an earlier release, which kept nothing else of it.
FINISHED = 32
#: The label that counts is unlike the first to arrive.
CORRECTED = 64
#: The prediction was stamped well behind the clock. Unlike `STRAY`, this also marks a whole stream
#: of old predictions that is logged late.
BEHIND = 128
#: `UNTRUSTED_TIME` for the label of a record whose other flags describe its prediction.
UNTRUSTED_LABEL_TIME = 256
#: `flags // CONFLICT` counts the different predictions that came for its id before any label.
CONFLICT = 512

#: A prediction together with its label.
WHOLE = PREDICTED | LABELLED

#: This replaces the id of a record that later events may no longer change. No real id has it.
RETIRED = "["


class Record(NamedTuple):
    """One record. Its fields are the columns of the store's table, and keys in the saved format."""

    #: The prediction's time, or without one, the label's.
    time: int
    #: The number of that event among all that were logged, from 1. No two records have the same.
    arrival: int
    flags: int
    #: Of the first label to arrive: its time less the prediction's, and its own arrival. Both
    #: are 0 if the record has only one event, or came as a whole row. On its way from the clock to
    #: the join, a label that came without a time uses `lag` for its `ClockResult.doubts`.
    lag: int
    label_arrival: int
    #: As `ids.py` writes it. A row without an id has the empty text.
    id: str
    #: The prediction's `numbers` and `keys`, and the label that counts, as `codec.py` writes them.
    numbers: bytes
    keys: str
    label: str
    #: If there were further events, such as corrections: all of the events, as JSON.
    history: str


INTEGER_FIELDS = ("time", "arrival", "flags", "lag", "label_arrival")


@dataclass(slots=True, eq=False)
class Records:
    """Many records, as an array for each field of `Record`."""

    time: Ints
    arrival: Ints
    flags: Ints
    lag: Ints
    label_arrival: Ints
    id: Array
    numbers: Array
    keys: Array
    label: Array
    history: Array

    @classmethod
    def of(cls, records: Sequence[Sequence[Any]], numbers_type: np.dtype[Any]) -> Records:
        """Gather single records. Each of their `numbers` has the size of `numbers_type`."""
        values = list(zip(*records, strict=True)) if records else [()] * len(Record._fields)
        columns = []
        for name, column in zip(Record._fields, values, strict=True):
            if name in INTEGER_FIELDS:
                columns.append(np.array(column, np.int64))
            elif name == "numbers":
                columns.append(np.frombuffer(b"".join(column), numbers_type))
            else:
                columns.append(objects(column))
        return cls(*columns)

    @classmethod
    def together(cls, parts: Sequence[Records]) -> Records:
        """Put one or more parts end to end. The result may share their arrays."""
        parts = [part for part in parts if len(part)] or parts[:1]
        if len(parts) == 1:
            return replace(parts[0])
        columns = zip(*(part.columns() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, which: Array | slice) -> Records:
        """Pick some by a slice, a mask or their places. The result may share these arrays."""
        if not isinstance(which, slice):
            places = np.flatnonzero(which) if which.dtype == bool else which
            # Most picks are of neighbours in their order, and a slice copies nothing.
            is_run = len(places) > 0 and (places[1:] - places[:-1] == 1).all()
            which = slice(places[0], places[-1] + 1) if is_run else places
        return Records(*(column[which] for column in self.columns()))

    def columns(self) -> list[Array]:
        """Give the arrays, in the order of the fields of `Record`."""
        return [getattr(self, name) for name in Record._fields]

    def each(self) -> list[Record]:
        """Give the records one by one, with plain Python values."""
        rows = zip(*(column.tolist() for column in self.columns()), strict=True)
        return list(map(Record._make, rows))

    @property
    def joined(self) -> Ints:
        """For each record, the later arrival of its prediction and its first label."""
        return np.maximum(self.arrival, self.label_arrival)

    def has(self, flag: int) -> Bools:
        """Say which records have all the bits of `flag`."""
        return np.asarray(self.flags & flag == flag)


class RecordChange(NamedTuple):
    """Stored records that are to go, and the records that are to come."""

    removed: Records
    added: Records


def objects(items: Sequence[Any]) -> Array:
    """Make a flat array of Python objects, even if they are tuples."""
    return np.fromiter(items, object, len(items))


def repeated(text: str, count: int) -> Array:
    """Make an array that refers to one text many times."""
    array = np.empty(count, object)
    array.fill(text)
    return array
