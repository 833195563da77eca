"""The ids that a join knows, in columns with a slot for each. Slots are in order of arrival."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from streamauc._arrays import Array, Ints
from streamauc._inputs.events import Id
from streamauc._monitor.id_index import IdIndex
from streamauc._monitor.time_order import TimeOrder

#: A slot's state: which of its id's events have come, and whether it is done with. 0 is forgotten.
PREDICTED, LABELLED, CLOSED = 1, 2, 4
BOTH = PREDICTED | LABELLED
#: Only these columns change once a slot is filled.
_CHANGING = ("state", "label", "label_time")
_GROWTH = 1.25

Columns = Mapping[str, Array]


class Contents(NamedTuple):
    """A log at one moment. Later changes do not touch it."""

    columns: Columns
    #: The closed slots, oldest first, and when each was closed.
    closings: Array
    closing_times: Array

    def waiting(self) -> Ints:
        return _waiting(self.columns["state"])


class IdLog:
    """It is too large to copy for each change, so a `draft` changes it in place.

    The draft first notes what each value was, in the log that it came from. So that log keeps its
    meaning if the draft is abandoned, or is still under way.
    """

    __slots__ = (
        *("_closing_times", "_closings", "_index", "_newest", "_notes", "_oldest", "_were"),
        *("closed", "columns", "earliest", "first_closed", "used", "waiting"),
    )

    def __init__(self, contents: Contents) -> None:
        self._were: list[tuple[str, Any, Any]] = []
        self._hold(contents, 0)

    def _hold(self, contents: Contents, spare: int) -> None:
        """Start afresh, without the forgotten slots."""
        columns, closings, closing_times = contents
        kept = columns["state"] > 0
        self.used = int(np.count_nonzero(kept))
        size = int((self.used + spare) * _GROWTH) + 16
        self.columns = {name: lengthened(column[kept], size) for name, column in columns.items()}
        self._index = IdIndex(self.columns["id"][: self.used], size)
        self._closings = (kept.cumsum(dtype=np.int32) - 1)[closings]
        self._closing_times = closing_times.copy()
        self.first_closed, self.closed = 0, len(closings)
        self.waiting = self.used - self.closed
        self._oldest, self._newest = TimeOrder(1), TimeOrder(-1)
        #: No waiting entry is before this time.
        self.earliest: float = math.inf
        if self.waiting:
            self.earliest = int(columns["time"][_waiting(columns["state"])].min())
        self._notes: list[tuple[str, Any, Any]] = []

    def _view(self) -> Contents:
        queue = slice(self.first_closed, self.first_closed + self.closed)
        columns = {name: column[: self.used] for name, column in self.columns.items()}
        return Contents(columns, self._closings[queue], self._closing_times[queue])

    def contents(self) -> Contents:
        """Whatever a draft has done. It copies only the few bytes of a slot that can change."""
        view = self._view()
        own = {name: self.columns[name].copy() for name in _CHANGING if name in self.columns}
        for name, slots, values in reversed(self._were):
            own[name][slots] = values
        changed = {name: column[: self.used] for name, column in own.items()}
        return view._replace(columns={**view.columns, **changed})

    def draft(self) -> IdLog:
        if self._were:  # the last draft was abandoned
            return IdLog(self.contents())
        new = IdLog.__new__(IdLog)
        new.columns, new._index, new.used = self.columns, self._index, self.used
        new._closings, new._closing_times = self._closings, self._closing_times
        new.first_closed, new.closed, new.waiting = self.first_closed, self.closed, self.waiting
        new._oldest, new._newest, new.earliest = self._oldest, self._newest, self.earliest
        new._were, new._notes = [], self._were
        return new

    def finish(self) -> None:
        """End a draft, so that it does not keep the old values alive."""
        self._notes = self._were

    def reserve(self, count: int) -> None:
        """Call this before a change that adds up to so many slots. It may renumber them."""
        if not self._notes:
            self._notes.append(("state", slice(0), 0))  # which marks the index as changed
        needed = self.used + count
        if count == 0 or self._index.room >= needed <= len(self.columns["id"]):
            return
        if needed > self._index.room or 4 * (self.waiting + self.closed) < 3 * self.used:
            self._hold(self._view(), count)
            return
        size = int(needed * _GROWTH)
        self.columns = {name: lengthened(own, size) for name, own in self._view().columns.items()}
        self._notes = []

    def find(self, key: Id) -> tuple[int, int, int]:
        """Give its slot, its state, and its place in the index."""
        slot, place = self._index.find(key, self.columns["id"])
        return slot, 0 if slot < 0 else self.columns["state"].item(slot), place

    def find_all(self, keys: Array) -> tuple[Ints, Array, Ints]:
        slots, places = self._index.find_all(keys, self.columns["id"])
        return slots, self.columns["state"][slots] * (slots >= 0), places

    def append(self, place: int, values: Mapping[str, Any]) -> int:
        """Add a waiting entry, whose id had this place in the index."""
        slot, columns = self.used, self._having(values)
        for name, value in values.items():
            columns[name][slot] = value
        self._index.places[place] = self.used = slot + 1
        self.waiting, time = self.waiting + 1, values["time"]
        if time < self.earliest:
            self.earliest = time
        self._oldest.add(time, slot)
        self._newest.add(time, slot)
        return slot

    def append_all(self, places: Ints, values: Columns) -> Ints:
        slots, columns = np.arange(self.used, self.used + len(places)), self._having(values)
        for name, own in values.items():
            columns[name][self.used : self.used + len(slots)] = own
        self._index.put_all(places, slots)
        self.used, self.waiting = self.used + len(slots), self.waiting + len(slots)
        if len(slots):
            self.earliest = min(self.earliest, int(values["time"].min()))
        self._oldest.add_all(values["time"], slots)
        self._newest.add_all(values["time"], slots)
        return slots

    def _having(self, values: Mapping[str, Any]) -> Columns:
        """Weights take no room until there is one."""
        if "weight" in values and "weight" not in self.columns:
            self.columns = {**self.columns, "weight": np.full(len(self.columns["id"]), np.nan)}
        return self.columns

    def change(self, name: str, slots: Any, values: Any) -> None:
        column = self.columns[name]
        self._notes.append((name, slots, column[slots]))
        column[slots] = values

    def withdraw(self, slots: Any, count: int) -> None:
        """Forget waiting entries, whose ids are about to be added again."""
        self.change("state", slots, 0)
        self.waiting -= count

    def close(self, slot: int, state: int, time: int) -> None:
        end = self._room_to_close(1)
        self._closings[end], self._closing_times[end] = slot, time
        self._notes.append(("state", slot, state))
        self.columns["state"][slot] = state | CLOSED

    def close_all(self, slots: Ints, times: Ints) -> None:
        end = self._room_to_close(count := len(slots))
        self._closings[end : end + count], self._closing_times[end : end + count] = slots, times
        self.change("state", slots, self.columns["state"][slots] | CLOSED)

    def _room_to_close(self, count: int) -> int:
        """Count so many more as closed, and give the place of the first in the queue."""
        if self.first_closed + self.closed + count > len(self._closings):
            size, (_, closings, when) = int((self.closed + count) * _GROWTH) + 16, self._view()
            self._closings, self._closing_times = lengthened(closings, size), lengthened(when, size)
            self.first_closed = 0
        self.waiting, self.closed = self.waiting - count, self.closed + count
        return self.first_closed + self.closed - count

    def to_forget(self, before: int, most: int) -> Array:
        """The slots closed before a time, and more of the oldest until at most so many are left."""
        start, count = self.first_closed, self.closed - most
        if self.closed and self._closing_times.item(start) < before:
            count = max(
                count, int(self._closing_times[start : start + self.closed].searchsorted(before))
            )
        return np.asarray(self._closings[start : start + max(min(count, self.closed), 0)])

    def forget(self, before: int, most: int) -> None:
        # Nearly always there is one or none, for which NumPy would be slow.
        for many in (False, True):
            start = self.first_closed
            if self.closed <= most and not (
                self.closed and self._closing_times.item(start) < before
            ):
                return
            self.reserve(0)
            slots = self.to_forget(before, most) if many else self._closings.item(start)
            self.change("state", slots, 0)
            count = len(slots) if many else 1
            self.first_closed, self.closed = start + count, self.closed - count

    def next_due(self, before: int) -> tuple[int, int]:
        """Take the oldest entry, which is `earliest`, out of the order. Give its slot and state.

        The state is 0 if the entry has left already, or if none is before this time.
        """
        if before > self._oldest.reach:
            self._refill(self._oldest, before)
        slot = self._oldest.pop() if self._oldest.first_time < before else None
        self.earliest = self._oldest.first_time
        state = 0 if slot is None else self.columns["state"].item(slot)
        return slot or 0, state * (state < CLOSED)

    def due(self, before: int) -> Ints:
        """The entries that wait from before a time, oldest first."""
        if before <= self.earliest:
            return np.empty(0, np.int64)
        if before > self._oldest.reach:
            self._refill(self._oldest, before)
        slots = np.array(self._oldest.before(before), np.int64)
        return slots[_waiting(self.columns["state"][slots])]

    def none_before(self, time: int) -> None:
        """Note that all that were `due` have been closed."""
        if time > self.earliest:
            self._oldest.drop_before(time)
            self.earliest = max(self._oldest.first_time, time)

    def outermost(self, *, newest: bool) -> int:
        """Give the newest or the oldest waiting entry, which must then be closed."""
        order = self._newest if newest else self._oldest
        while (slot := order.pop()) is None or not 0 < self.columns["state"].item(slot) < CLOSED:
            if slot is None:
                self._refill(order, None)
        return slot

    def _refill(self, order: TimeOrder, through: int | None) -> None:
        slots = _waiting(self.columns["state"][: self.used])
        order.refill(slots, self.columns["time"][slots], self.used, through)


def _waiting(states: Array) -> Ints:
    return ((states > 0) & (states < CLOSED)).nonzero()[0]


def lengthened(column: Array, size: int) -> Array:
    """A longer copy. NaN or None stands for what has not come."""
    longer = np.empty((size, *column.shape[1:]), column.dtype)
    longer[: len(column)] = column
    if column.dtype != object:
        longer[len(column) :] = np.nan if column.dtype.kind == "f" else 0
    return longer
