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


class Join:
    def __init__(self, timeout: int, limit: int, timeout_label: int | None) -> None:
        self.timeout, self.limit, self.timeout_label = timeout, limit, timeout_label
        self.counts = dict.fromkeys(("predictions", "labels", "waiting", *OUTCOMES), 0)
        self.order: SortedList[Entry] = SortedList()
        self._entries: dict[Id, Entry] = {}
        #: The ids that are done with, in the order that they were, with the time of that.
        self.closings: deque[tuple[int, Id]] = deque()
        self.closed: dict[Id, int] = {}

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
        if key in self._entries or key in self.closed:
            self.prediction(key, score, weight, time, now, file)
            self.label(key, label, time, now, file)
        else:
            self.counts["predictions"] += 1
            self.counts["labels"] += 1
            self._arrive(Entry(time, self._arrivals(), key, score, weight, label), now, file)

    def expire(self, now: int, file: File) -> None:
        oldest = now - self.timeout
        while self.order and (entry := self.order[0]).time < oldest:
            self._release(entry)
            self._finish(entry, now, file)
        while self.closings and self.closings[0][0] < oldest:
            del self.closed[self.closings.popleft()[1]]

    def date(self, time: int) -> None:
        """Give the first time known to the labels that came before it."""
        for entry in list(self.order):
            self._release(entry)
            self.hold(entry._replace(time=time))
        self.closings = deque((time, key) for _, key in self.closings)

    def hold(self, entry: Entry) -> None:
        self._entries[entry.id] = entry
        self.order.add(entry)
        self.counts["waiting"] += _events(entry)

    def _arrivals(self) -> int:
        return self.counts["predictions"] + self.counts["labels"]

    def _is_closed(self, key: Id, kind: int) -> bool:
        """Count an event whose id is done with."""
        if (seen := self.closed.get(key)) is None:
            return False
        self.counts["duplicate" if seen & kind else "late"] += 1
        self.closed[key] = seen | kind
        return True

    def _arrive(self, entry: Entry, now: int, file: File) -> None:
        whole = self.timeout_label is None and entry.score is not None and entry.label is not None
        if whole or entry.time < now - self.timeout:
            self._finish(entry, now, file)
            return
        self.hold(entry)
        if len(self._entries) > self.limit:
            # Where rows must mature, dropping the oldest would drop each just before it did.
            evicted = self.order[0 if self.timeout_label is None else -1]
            self._release(evicted)
            self.counts["evicted"] += _events(evicted)
            self._close(evicted, now)

    def _release(self, entry: Entry) -> None:
        del self._entries[entry.id]
        self.order.remove(entry)
        self.counts["waiting"] -= _events(entry)

    def _finish(self, entry: Entry, now: int, file: File) -> None:
        self._close(entry, now)
        time, _, _, score, weight, label = entry
        outcome = "expired" if score is None or label is None else "matched"
        label = self.timeout_label if label is None else label
        counts = score is not None and label not in (None, IGNORED) and weight != 0
        if counts and not file(score, label == 1, weight, time):  # type: ignore[arg-type]
            self.counts["late"] += _events(entry)
        else:
            self.counts[outcome] += 1

    def _close(self, entry: Entry, now: int) -> None:
        seen = _PREDICTED * (entry.score is not None) | _LABELLED * (entry.label is not None)
        self.closed[entry.id] = seen
        self.closings.append((now, entry.id))
        if len(self.closings) > self.limit:
            del self.closed[self.closings.popleft()[1]]


def _events(entry: Entry) -> int:
    return (entry.score is not None) + (entry.label is not None)
