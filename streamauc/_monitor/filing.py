"""Puts finished rows into a window's next value, and scores into that of the newest span."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from streamauc._arrays import Array, Bools, Ints
from streamauc._buckets.key_arrays import NO_KEYS, key_array
from streamauc._buckets.rows import IGNORED, Event, Rows
from streamauc._monitor.event_forms import Forms, objects, weights_at
from streamauc._monitor.id_log import Columns
from streamauc._shell.accumulator import Held

#: Alerts on a sliding window are checked this many times in its length.
SLIDING_LOOKS = 10


class Filing:
    """`check` is called when a sliding window has had enough new rows, with the time if known."""

    def __init__(self, window: Any, forms: Forms, unchecked: int) -> None:
        self.window, self._forms, self._rows = window, forms, window._value
        #: The rows filed in a sliding window since its last check.
        self.unchecked = unchecked
        self.check: Callable[[int | None], None] | None = None
        self._new: list[Event] = []
        self.timed = type(self._rows) is Held
        if self.timed:
            lengths, self.newest = self._rows.buffered.settings.options, self._rows.seen.newest
            self.step = lengths["step"]
            self._live = (lengths["span"] + lengths["delay"]) // self.step

    @property
    def rows(self) -> Any:
        """The window's value."""
        if self._new:
            self._rows, self._new = self.window._filed(self._rows, self._new), []
        return self._rows

    @rows.setter
    def rows(self, value: Any) -> None:
        self._rows = value

    def file(self, columns: Columns, slot: int, label: Any) -> bool:
        if not self._forms.plain:
            return bool(self.file_all(columns, np.array([slot]), objects([label]), NO_KEYS)[0])
        weight = float(columns["weight"][slot]) if "weight" in columns else None
        if label == IGNORED or weight == 0:
            return False
        row = float(columns["score"][slot]), label == 1, weight if weight == weight else None
        # Rows with and without weights stay apart, so that only the panes of the first get any.
        if self._new and (row[2] is None) != (self._new[-1][2] is None):
            self.rows = self.rows
        if not self.timed:
            self._slide([row], None)
            return False
        pane = int(columns["time"][slot]) // self.step
        if self.newest is None or pane > self.newest:
            self.newest = pane
        self._new.append((*row, pane))
        return bool(self.newest - pane >= self._live)

    def file_all(self, columns: Columns, slots: Ints, labels: Array, nows: Ints) -> Bools:
        counted = labels != IGNORED if self._forms.two_classes else np.ones(len(slots), bool)
        for run in _runs(columns, slots, counted):
            if self.timed:
                self._file_timed(columns, slots[run], labels[run])
                continue
            weights = weights_at(columns, slots[run])
            sides = columns["score"][slots[run]].tolist(), (labels[run] == 1).tolist()
            each = [None] * len(run) if weights is None else weights.tolist()
            self._slide(list(zip(*sides, each, strict=True)), nows[run])
        if not (self.timed and counted.any()):
            return np.zeros(len(slots), bool)
        return np.asarray(
            counted & (self.newest - columns["time"][slots] // self.step >= self._live)
        )

    def _file_timed(self, columns: Columns, slots: Ints, labels: Array) -> None:
        held, latest = self.rows, int(columns["time"][slots].max()) // self.step
        self.newest = latest if self.newest is None else max(self.newest, latest)
        if self._forms.two_classes:
            seen = held.seen.at(latest)._replace(keys={})
            self.rows = Held(held.buffered.plus(self._forms.rows(columns, slots, labels)), seen)
        else:
            held = held._replace(seen=held.seen.at(latest))
            self.rows = self.window._reading(held, **self._forms.arguments(columns, slots, labels))

    def _slide(self, rows: list[Event], nows: Ints | None) -> None:
        start = 0
        while self.check:
            room = max(-(-self._rows[0].size // SLIDING_LOOKS) - self.unchecked, 1)
            if room > len(rows) - start:
                self.unchecked += len(rows) - start
                break
            self._new += rows[start : start + room]
            start, self.unchecked = start + room, 0
            self.check(None if nows is None else int(nows[start - 1]))
        self._new += rows[start:]


def _runs(columns: Columns, slots: Ints, counted: Bools) -> list[Ints]:
    """Split the rows that count into runs with weights and without. Those of weight 0 do not."""
    if "weight" not in columns:
        return [counted.nonzero()[0]] if counted.any() else []
    weights = columns["weight"][slots]
    counted &= weights != 0
    plain = np.isnan(weights[kept := counted.nonzero()[0]])
    return np.split(kept, (plain[1:] != plain[:-1]).nonzero()[0] + 1) if len(kept) else []


def with_scores(scores: Held, values: Mapping[str, Array], times: Ints, chosen: Bools) -> Held:
    """Add the chosen ones of some predictions to a window of scores alone."""
    chosen = chosen & (values["weight"][: len(chosen)] > 0) if "weight" in values else chosen
    if len(slots := chosen.nonzero()[0]) == 0:
        return scores
    extra = {"pane": times[slots] // scores.buffered.settings["step"]}
    if "group" in values:
        extra["group"] = key_array(values["group"][slots].tolist())
    rows = Rows(
        values["score"][slots], np.zeros(len(slots), bool), weights_at(values, slots), extra
    )
    return scores._replace(buffered=scores.buffered.plus(rows))
