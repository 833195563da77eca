"""Pairs predictions with their labels, in bounded memory. Times are in microseconds."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from streamauc._arrays import Array, Bools, Ints
from streamauc._inputs.events import Id
from streamauc._monitor.id_log import BOTH, CLOSED, LABELLED, PREDICTED, Columns, IdLog

#: What becomes of an event. A `matched` counts two, and the others one.
OUTCOMES = ("matched", "expired", "evicted", "duplicate", "late")
COUNTS = ("predictions", "labels", "waiting", *OUTCOMES)
#: The events in an entry of each state.
EVENTS_IN = (0, 1, 1, 2)
# Up to this many entries, a loop is quicker than NumPy.
_FEW = 8


class Rules(NamedTuple):
    timeout: int
    limit: int
    #: As the window's forms have it, or None.
    timeout_label: Any
    relabel: bool

    @property
    def maturing(self) -> bool:
        """Whether every row waits out its timeout."""
        return self.relabel or self.timeout_label is not None


class Filer(Protocol):
    """Takes finished rows, and says which of them came too late for the window."""

    def file(self, columns: Columns, slot: int, label: Any) -> bool: ...
    def file_all(self, columns: Columns, slots: Ints, labels: Array, nows: Ints) -> Bools: ...


class Join:
    """The rules for one event. `bulk.py` follows them for many at once."""

    __slots__ = ("counts", "log", "maturing", "rules")

    def __init__(self, rules: Rules, log: IdLog, counts: dict[str, int]) -> None:
        self.rules, self.log, self.counts, self.maturing = rules, log, counts, rules.maturing

    def draft(self) -> Join:
        return Join(self.rules, self.log.draft(), self.counts.copy())

    def prediction(
        self, key: Id, values: Mapping[str, Any], time: int, now: int, filer: Filer
    ) -> bool:
        """Return whether it is its id's first."""
        log, counts = self.log, self.counts
        counts["predictions"] += 1
        log.reserve(1)
        slot, state, place = log.find(key)
        if state & (CLOSED | PREDICTED):
            self._repeated(slot, state, PREDICTED)
            return not state & PREDICTED
        if state:
            log.withdraw(slot, 1)
            counts["waiting"] -= 1
            # Had the prediction come first, it would have timed out before this label.
            if self.maturing and log.columns["time"].item(slot) > time + self.rules.timeout:
                counts["late"] += 1
                state = 0
            else:
                values = {**values, **{name: log.columns[name][slot] for name in self.of_label}}
        self._arrive(key, place, state | PREDICTED, values, time, now, filer)
        return True

    def label(self, key: Id, label: Any, time: int, now: int, filer: Filer) -> None:
        log, counts = self.log, self.counts
        counts["labels"] += 1
        log.reserve(1)
        slot, state, place = log.find(key)
        if state == PREDICTED:
            log.change("state", slot, BOTH)
            self._label(slot, label, time)
            counts["waiting"] += 1
            if not self.maturing:
                self._finish(slot, BOTH, now, filer)
        elif state:
            self._repeated(slot, state, LABELLED)
            if self.rules.relabel and state < CLOSED and time >= log.columns["label_time"][slot]:
                self._label(slot, label, time)
        else:
            self._arrive(key, place, LABELLED, self._labelling(label, time), time, now, filer)

    def pair(
        self, key: Id, values: Mapping[str, Any], label: Any, time: int, now: int, filer: Filer
    ) -> bool:
        """Take both at once, so that the prediction cannot time out in between."""
        self.log.reserve(1)
        _, state, place = self.log.find(key)
        if state:
            first = self.prediction(key, values, time, now, filer)
            self.label(key, label, time, now, filer)
            return first
        self.counts["predictions"] += 1
        self.counts["labels"] += 1
        self._arrive(key, place, BOTH, {**values, **self._labelling(label, time)}, time, now, filer)
        return True

    def nameless(self, columns: Columns, label: Any, filer: Filer) -> None:
        """Take a whole row that has no id, and need not mature. Nothing is remembered of it."""
        self.counts["predictions"] += 1
        self.counts["labels"] += 1
        late = filer.file(columns, 0, label)
        self.counts["late" if late else "matched"] += 1 + late

    def expire(self, now: int, filer: Filer) -> None:
        log, oldest = self.log, now - self.rules.timeout
        for _ in range(_FEW):
            if oldest <= log.earliest:
                break
            log.reserve(0)
            slot, state = log.next_due(oldest)
            if state:
                self._finish(slot, state, now, filer)
        else:
            if len(slots := log.due(oldest)):
                self.finish_all(slots, np.full(len(slots), now), filer)
            log.none_before(oldest)
        log.forget(oldest, self.rules.limit)

    def date(self, time: int) -> None:
        """Give the first time known to the labels that came before it."""
        if self.log.used:
            columns, closings, _ = contents = self.log.contents()
            dated = {
                n: np.full(self.log.used, time) for n in ("time", "label_time") if n in columns
            }
            times = np.full(len(closings), time)
            self.log = IdLog(contents._replace(columns={**columns, **dated}, closing_times=times))

    @property
    def of_label(self) -> tuple[str, ...]:
        """The columns that a label fills."""
        return ("label", "label_time") if self.rules.relabel else ("label",)

    def _labelling(self, label: Any, time: int) -> dict[str, Any]:
        return {"label": label, "label_time": time} if self.rules.relabel else {"label": label}

    def _label(self, slot: int, label: Any, time: int) -> None:
        self.log.change("label", slot, label)
        if self.rules.relabel:
            self.log.change("label_time", slot, time)

    def _repeated(self, slot: int, state: int, event: int) -> None:
        """Count an event whose id has had one like it, or is done with."""
        self.counts["duplicate" if state & event else "late"] += 1
        self.log.change("state", slot, state | event)

    def _arrive(
        self,
        key: Id,
        place: int,
        state: int,
        values: Mapping[str, Any],
        time: int,
        now: int,
        filer: Filer,
    ) -> None:
        log, counts = self.log, self.counts
        arrival = counts["predictions"] + counts["labels"]
        slot = log.append(
            place, {**values, "id": key, "state": state, "time": time, "arrival": arrival}
        )
        counts["waiting"] += EVENTS_IN[state]
        if (state == BOTH and not self.maturing) or time < now - self.rules.timeout:
            self._finish(slot, state, now, filer)
        elif log.waiting > self.rules.limit:
            self.evict(now)

    def evict(self, now: int) -> None:
        # Where rows must mature, dropping the oldest would drop each just before it did.
        slot = self.log.outermost(newest=self.maturing)
        self.counts["evicted"] += self._close(slot, self.log.columns["state"].item(slot), now)

    def _close(self, slot: int, state: int, now: int) -> int:
        self.counts["waiting"] -= EVENTS_IN[state]
        self.log.close(slot, state, now)
        if self.log.closed > self.rules.limit:
            self.log.forget(-(1 << 63), self.rules.limit)
        return EVENTS_IN[state]

    def _finish(self, slot: int, state: int, now: int, filer: Filer) -> None:
        events, columns = self._close(slot, state, now), self.log.columns
        label = columns["label"].item(slot) if state & LABELLED else self.rules.timeout_label
        if state & PREDICTED and label is not None and filer.file(columns, slot, label):
            self.counts["late"] += events
        else:
            self.counts["matched" if state == BOTH else "expired"] += 1

    def finish_all(self, slots: Ints, nows: Ints, filer: Filer) -> None:
        """The caller sees to it that closed ids are forgotten."""
        columns, counts, default = self.log.columns, self.counts, self.rules.timeout_label
        states, labels = columns["state"][slots], columns["label"][slots]
        self.log.close_all(slots, nows)
        whole, late = states == BOTH, np.zeros(len(slots), bool)
        rows = whole if default is None else states & PREDICTED > 0
        if default is not None:
            labels[~whole] = default
        if rows.any():
            late[rows] = filer.file_all(columns, slots[rows], labels[rows], nows[rows])
        counts["waiting"] -= len(slots) + int(whole.sum())
        counts["late"] += int(late.sum() + (late & whole).sum())
        counts["matched"] += int((whole & ~late).sum())
        counts["expired"] += int((~whole & ~late).sum())
