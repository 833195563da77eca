"""Pairs predictions with their labels, in bounded memory. Times are in microseconds."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from sortedcontainers import SortedList

from streamauc._inputs.events import Id

#: What a label can be, besides 0 for negative and 1 for positive.
IGNORED = -1
#: What becomes of an event. A `matched` counts two, and the others one.
OUTCOMES = ("matched", "expired", "evicted", "duplicate", "late")
# Which events of a closed id have come.
_PREDICTED, _LABELLED = 1, 2
# A closed id has one integer, to save memory: its time, then its turn, then those two bits.
_TIME_SHIFT, _TURN_SHIFT = 64, 2


class Entry(NamedTuple):
    """A prediction, a label, or a pair that is maturing. Entries sort by time, then by arrival."""

    time: int
    arrival: int
    id: Id
    score: float | None
    weight: float | None
    label: int | None


#: Takes a row's score, class, weight and time, and says whether it came in time for the window.
File = Callable[[float, bool, float | None, int], bool]
#: An id that is done with: the time of that, the id, and which of its events have come.
Closed = tuple[int, Id, int]


class Join:
    """Its ids are too many to copy for each change, so a `draft` changes them in place.

    The draft first notes what each id was, in the join that it came from. So that join keeps its
    meaning if the draft is abandoned, or is still under way.
    """

    __slots__ = (
        *("_closed", "_closings", "_entries", "_notes", "_order", "_turn", "_were"),
        *("counts", "limit", "timeout", "timeout_label"),
    )

    def __init__(self, timeout: int, limit: int, timeout_label: int | None) -> None:
        self.timeout, self.limit, self.timeout_label = timeout, limit, timeout_label
        self.counts = dict.fromkeys(("predictions", "labels", "waiting", *OUTCOMES), 0)
        self.hold_all([], [])

    def hold_all(self, waiting: list[Entry], closed: list[Closed]) -> None:
        self._entries = {entry.id: entry for entry in waiting}
        self._closed = {
            key: time << _TIME_SHIFT | turn << _TURN_SHIFT | seen
            for turn, (time, key, seen) in enumerate(closed)
        }
        self._turn = len(closed)
        # These two only put the ids in order.
        self._order: SortedList[Entry] = SortedList(waiting)
        self._closings = deque(self._closed)
        # What a draft's ids were here, and where this one notes its own changes.
        self._were: tuple[dict[Id, Entry | None], dict[Id, int | None]] = {}, {}
        self._notes: tuple[dict[Id, Entry | None], dict[Id, int | None]] = {}, {}

    def contents(self) -> tuple[list[Entry], list[Closed]]:
        """The waiting entries and the closed ids, oldest first, whatever a draft has done."""
        if any(self._were):
            waiting = sorted(filter(None, (self._entries | self._were[0]).values()))
            marks = {k: m for k, m in (self._closed | self._were[1]).items() if m is not None}
            turns = sorted(marks, key=lambda key: marks[key] % (1 << _TIME_SHIFT))
        else:
            waiting, marks, turns = list(self._order), self._closed, list(self._closings)
        return waiting, [(marks[key] >> _TIME_SHIFT, key, marks[key] & 3) for key in turns]

    def copy(self) -> Join:
        twin = Join(self.timeout, self.limit, self.timeout_label)
        twin.counts = self.counts.copy()
        twin.hold_all(*self.contents())
        return twin

    def draft(self) -> Join:
        if self._were[0] or self._were[1]:  # the last draft was abandoned
            return self.copy()
        new = Join.__new__(Join)
        new.timeout, new.limit, new.timeout_label = self.timeout, self.limit, self.timeout_label
        new._entries, new._order, new.counts = self._entries, self._order, self.counts.copy()
        new._closed, new._closings, new._turn = self._closed, self._closings, self._turn
        new._were, new._notes = ({}, {}), self._were
        return new

    def finished(self) -> Join:
        """End a draft, so that it does not keep the old entries alive."""
        self._notes = self._were
        return self

    def prediction(
        self, key: Id, score: float, weight: float | None, time: int, now: int, file: File
    ) -> None:
        self.counts["predictions"] += 1
        known = self._entries.get(key)
        if known is None:
            if not self._is_closed(key, _PREDICTED):
                self._arrive(Entry(time, self._arrivals(), key, score, weight, None), now, file)
        elif known.score is not None:
            self.counts["duplicate"] += 1
        else:
            self._release(known)
            entry = Entry(time, self._arrivals(), key, score, weight, known.label)
            # Had the prediction come first, it would have timed out before this label.
            if self.timeout_label is not None and known.time > time + self.timeout:
                self.counts["late"] += 1
                entry = entry._replace(label=None)
            self._arrive(entry, now, file)

    def label(self, key: Id, label: int, time: int, now: int, file: File) -> None:
        self.counts["labels"] += 1
        known = self._entries.get(key)
        if known is None:
            if not self._is_closed(key, _LABELLED):
                self._arrive(Entry(time, self._arrivals(), key, None, None, label), now, file)
        elif known.label is not None:
            self.counts["duplicate"] += 1
        else:
            self._release(known)
            self._arrive(Entry(*known[:5], label), now, file)

    def pair(
        self,
        key: Id,
        score: float,
        weight: float | None,
        label: int,
        time: int,
        now: int,
        file: File,
    ) -> None:
        """Take both at once, so that the prediction cannot time out in between."""
        if key in self._entries or key in self._closed:
            self.prediction(key, score, weight, time, now, file)
            self.label(key, label, time, now, file)
        else:
            self.counts["predictions"] += 1
            self.counts["labels"] += 1
            self._arrive(Entry(time, self._arrivals(), key, score, weight, label), now, file)

    def expire(self, now: int, file: File) -> None:
        oldest = now - self.timeout
        while self._entries and (entry := self._order[0]).time < oldest:
            self._release(entry, 0)
            self._finish(entry, now, file)
        while self._closings and self._closed[self._closings[0]] >> _TIME_SHIFT < oldest:
            self._forget()

    def date(self, time: int) -> None:
        """Give the first time known to the labels that came before it."""
        for entry in list(self._order):
            self._release(entry)
            self._hold(entry._replace(time=time))
        for key in self._closings:
            self._mark(key, time << _TIME_SHIFT | self._closed[key] % (1 << _TIME_SHIFT))

    def _hold(self, entry: Entry) -> None:
        self._notes[0].setdefault(entry.id, None)
        self._entries[entry.id] = entry
        self._order.add(entry)
        self.counts["waiting"] += events_in(entry)

    def _arrivals(self) -> int:
        return self.counts["predictions"] + self.counts["labels"]

    def _is_closed(self, key: Id, kind: int) -> bool:
        """Count an event whose id is done with."""
        if (seen := self._closed.get(key)) is None:
            return False
        self.counts["duplicate" if seen & kind else "late"] += 1
        self._mark(key, seen | kind)
        return True

    def _arrive(self, entry: Entry, now: int, file: File) -> None:
        whole = self.timeout_label is None and entry.score is not None and entry.label is not None
        if whole or entry.time < now - self.timeout:
            self._finish(entry, now, file)
            return
        self._hold(entry)
        if len(self._entries) > self.limit:
            # Where rows must mature, dropping the oldest would drop each just before it did.
            end = 0 if self.timeout_label is None else -1
            self._release(evicted := self._order[end], end)
            self.counts["evicted"] += events_in(evicted)
            self._close(evicted, now)

    def _release(self, entry: Entry, place: int | None = None) -> None:
        """`place` is where it is in the order, which saves a search."""
        self._notes[0].setdefault(entry.id, entry)
        del self._entries[entry.id]
        if place is None:
            self._order.remove(entry)
        else:
            self._order.pop(place)
        self.counts["waiting"] -= events_in(entry)

    def _finish(self, entry: Entry, now: int, file: File) -> None:
        self._close(entry, now)
        time, _, _, score, weight, label = entry
        outcome = "expired" if score is None or label is None else "matched"
        label = self.timeout_label if label is None else label
        counts = score is not None and label not in (None, IGNORED) and weight != 0
        if counts and not file(score, label == 1, weight, time):  # type: ignore[arg-type]
            self.counts["late"] += events_in(entry)
        else:
            self.counts[outcome] += 1

    def _close(self, entry: Entry, now: int) -> None:
        seen = _PREDICTED * (entry.score is not None) | _LABELLED * (entry.label is not None)
        self._mark(entry.id, now << _TIME_SHIFT | self._turn << _TURN_SHIFT | seen)
        self._turn += 1
        self._closings.append(entry.id)
        if len(self._closings) > self.limit:
            self._forget()

    def _mark(self, key: Id, mark: int) -> None:
        self._notes[1].setdefault(key, self._closed.get(key))
        self._closed[key] = mark

    def _forget(self) -> None:
        """Forget the oldest closed id."""
        key = self._closings[0]
        self._notes[1].setdefault(key, self._closed[key])
        del self._closed[self._closings.popleft()]


def events_in(entry: Entry) -> int:
    return (entry.score is not None) + (entry.label is not None)
