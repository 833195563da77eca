"""The state that holds another for each pane of time, and sums those inside a window."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from streamauc._accumulators.base.buffer import BufferedState
from streamauc._accumulators.base.state import State
from streamauc._accumulators.comparison import state as paired
from streamauc._accumulators.grouped.state import merged_or_shared
from streamauc._arrays import Array
from streamauc._format.container import Tree
from streamauc._format.saved_counts import decode_count
from streamauc._inputs import times
from streamauc._inputs.settings import Settings
from streamauc._sketch.key_arrays import united
from streamauc._sketch.rows import Rows
from streamauc._sketch.table import Table
from streamauc._windows.timed.chunked import ChunkedDict

# Sums are kept for aligned blocks of 4, 16, 64... panes: a third more states than the panes' own.
_FAN = 4
_FLUSH_ROWS = 1 << 16


class Panes(State):
    """A pane's number is its start over `step`. By age, a pane is in one of these stretches:

    kept for the history | reported | delayed

    The last two together are live. Methods that start with an underscore change a new draft.
    """

    def __init__(self, settings: Settings, empty: State) -> None:
        """`empty` is how each pane starts."""
        self.settings, self.empty = settings, empty
        self.held = self.live = self.reported = range(0)
        #: The rows that were too old to be live when they came, and those that have become so.
        self.late = self.aged_out = 0
        self._panes = ChunkedDict[BufferedState[State]]()
        # These two can be worked out again. The first is by the middle of each block.
        self._sums = ChunkedDict[State]()
        self._inside: BufferedState[State] | None = None

    def _draft(self) -> Panes:
        draft = self._twin()
        draft._panes, draft._sums = self._panes.copy(), self._sums.copy()
        return draft

    def states(self) -> Iterator[tuple[int, State]]:
        """Each pane that has rows, oldest first."""
        return ((pane, own.state()) for pane, own in self._panes.among(self.held))

    def advanced(self, pane: int) -> Panes:
        draft = self._draft()
        draft._advance(pane)
        return draft

    def with_panes(
        self, panes: Mapping[int, BufferedState[State]], *, live: int, late: int, aged_out: int
    ) -> Panes:
        """Give one in which these panes hold these rows instead, and which has these totals."""
        draft = self._draft()
        draft.rows = live + late + aged_out
        draft.late = late
        draft.aged_out = aged_out
        for pane, own in panes.items():
            if own.rows:
                draft._panes[pane] = own
            else:
                draft._panes.discard(pane)
            draft._changed(pane)
            if pane in self.reported:
                draft._inside = None
        return draft

    def _advance(self, newest: int) -> None:
        if self.newest is not None and newest <= self.newest:
            return
        span, delay, keep = (
            self.settings[n] // self.settings["step"] for n in ("span", "delay", "keep")
        )
        start = newest + 1 - delay - span
        for pane, own in self._panes.among(range(self.live.start, min(start, self.live.stop))):
            self.aged_out += own.rows
            self._changed(pane)
        for pane, _ in self._panes.among(range(self.held.start, min(start - keep, self.held.stop))):
            self._panes.discard(pane)
        self.newest, self._inside = newest, None
        self.held, self.live = range(start - keep, newest + 1), range(start, newest + 1)
        self.reported = range(start, start + span)

    def _changed(self, pane: int) -> None:
        width = _FAN
        while width <= len(self.reported):
            self._sums.discard(pane - pane % width + width // 2)
            width *= _FAN

    def leaves(self) -> Iterable[Any]:
        return (leaf for _, state in self.states() for leaf in state.leaves())

    def mapped(self, change: Callable[[Any], Any]) -> Panes:
        """The sums are changed too, as it would take long to work them out again."""
        draft = self._draft()
        draft.empty = self.empty.mapped(change)
        draft._inside = None
        for pane, state in self.states():
            draft._panes[pane] = BufferedState(state.mapped(change))
        for middle, total in self._sums.among(self.held):
            draft._sums[middle] = total.mapped(change)
        return draft

    def _without_sums(self) -> Panes:
        draft = self._draft()
        draft._sums = ChunkedDict()
        return draft

    def plus(self, chunks: Sequence[Rows]) -> Panes:
        draft = self._draft()
        total = self.rows + sum(map(len, chunks))
        is_past_limit = paired.is_past_limit(self.settings, total)
        if is_past_limit and not paired.is_past_limit(self.settings, self.rows):
            draft, chunks = paired.filled_to_limit(self, chunks)
            (draft,) = paired.all_in_folds([draft._without_sums()])
        for rows in chunks:
            draft._add(*rows.detach("pane"))
        # Thinning visits every pane, so samples may first grow by a limit's worth of rows.
        if is_past_limit and total // paired.ROW_LIMIT > self.rows // paired.ROW_LIMIT:
            return paired.with_shared_sample(draft)
        return draft

    def _add(self, panes: Array, rows: Rows) -> None:
        """A row is late, or ages out, just as if each had come alone."""
        before = int(panes[0]) if self.newest is None else self.newest
        self.rows += len(rows)
        self._advance(int(panes.max()))
        if old := int(np.count_nonzero(panes < self.live.start)):
            reached = np.maximum(np.maximum.accumulate(panes), before)
            late = int(np.count_nonzero(panes <= reached - len(self.live)))
            self.late, self.aged_out = self.late + late, self.aged_out + old - late
            held = (panes >= self.held.start).nonzero()[0]
            rows, panes = rows.take(held), panes.take(held)
        for pane, own in rows.split(panes) if len(rows) else ():
            earlier = self._panes.get(pane) or BufferedState(self.empty.compact())
            self._panes[pane] = earlier.plus(own).trimmed()
            self._changed(pane)
            if self._inside and pane in self.reported:
                self._inside = self._inside.plus(own)

    def is_due(self, rows: int, nbytes: int) -> bool:
        return rows >= _FLUSH_ROWS or nbytes >= 64 * _FLUSH_ROWS

    def inside(self) -> State:
        """The sum of the reported panes. It takes O(log panes) merges, amortised."""
        inside = self._inside
        if inside is None:
            start, stop, parts = self.reported.start, self.reported.stop, []
            while start < stop:
                width = 1
                while start % (width * _FAN) == 0 and start + width * _FAN <= stop:
                    width *= _FAN
                parts += self._block(width, start)
                start += width
            self._inside = inside = BufferedState(self.empty.merged(parts))
        return inside.state()

    def _block(self, width: int, start: int) -> list[State]:
        """The sum of some panes, if they have rows."""
        if width == 1:
            return [own.state()] if (own := self._panes.get(start)) else []
        if (total := self._sums.get(start + width // 2)) is None:
            # Empty blocks are not kept, as no pane's leaving would remove them.
            if not self._panes.has_any(range(start, start + width)):
                return []
            step = width // _FAN
            parts = [s for i in range(start, start + width, step) for s in self._block(step, i)]
            total = self._sums[start + width // 2] = merged_or_shared(self.empty, parts).compact()
        return [total]

    def merged(self, parts: Sequence[Panes]) -> Panes:
        if paired.is_past_limit(self.settings, sum(part.rows for part in parts)):
            empty, *parts = paired.all_in_folds([own._without_sums() for own in (self, *parts)])
            return paired.with_shared_sample(empty._merged(parts))
        return self._merged(parts)

    def _merged(self, parts: Sequence[Panes]) -> Panes:
        new = self._draft()
        for part in parts:
            if part.newest is not None:
                new._advance(part.newest)
        shares: dict[int, list[State]] = {}
        for part in parts:
            new.rows += part.rows
            new.late += part.late
            new.aged_out += part.aged_out
            for pane, state in part.states():
                new.aged_out += state.rows * (pane in part.live and pane not in new.live)
                if pane in new.held:
                    shares.setdefault(pane, []).append(state)
        for pane, share in shares.items():
            new._panes[pane] = BufferedState(merged_or_shared(self.empty, share).compact())
        return new

    def tables(self) -> Iterable[Table]:
        return (table for _, state in self.states() for table in state.tables())

    def distinct(self, what: str, newest: int | None = None) -> Array:
        """With `newest`, as they would be once time had moved on to that pane."""
        panes = self if newest is None else self.advanced(newest)
        return united([state.distinct(what) for _, state in panes.states()])[0]

    def encode(self) -> Tree:
        return {
            **{"newest": self.newest, "late": self.late, "aged_out": self.aged_out},
            "panes": [pane for pane, _ in self._panes.among(self.held)],
            "states": [state.encode() for _, state in self.states()],
        }

    def decode(self, tree: Tree) -> Panes:
        new = self._draft()
        if tree["newest"] is not None:
            step = self.settings["step"]
            times.check_saved((tree["newest"] + (tree["newest"] < 0)) * step)
            new = self.advanced(tree["newest"])
        new.late, new.aged_out = decode_count(tree["late"]), decode_count(tree["aged_out"])
        new.rows = new.late + new.aged_out
        for pane, saved in zip(tree["panes"], tree["states"], strict=True):
            if type(pane) is not int or pane not in new.held or new._panes.get(pane):
                raise ValueError("a pane lies outside the window")
            state = self.empty.decode(saved)
            new._panes[pane] = BufferedState(state.compact())
            new.rows += state.rows * (pane in new.live)
        if paired.is_past_limit(self.settings, new.rows):
            (new,) = paired.all_in_folds([new])
        return new
