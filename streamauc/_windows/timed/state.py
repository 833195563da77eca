"""The state of a time window: a state for each pane, and sums of the panes in its span."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from streamauc._accumulators.base.buffer import BufferedState
from streamauc._accumulators.base.state import State
from streamauc._accumulators.comparison import row_limit
from streamauc._accumulators.grouped.state import merged_or_shared
from streamauc._arrays import Array
from streamauc._format.container import Tree
from streamauc._format.saved_counts import decode_count
from streamauc._inputs import times
from streamauc._inputs.settings import Settings
from streamauc._sketch.key_arrays import unite_keys
from streamauc._sketch.rows import Rows
from streamauc._sketch.table import Table
from streamauc._windows.timed.paged_dict import PagedDict

# A block is 4, 16, 64... panes, and starts at a multiple of its width. Its *sum* is the merge of
# its panes' states. Keeping the sums adds 1/4 + 1/16 + ..., or a third, to the number of states.
_BLOCK_GROWTH = 4
_FLUSH_ROWS = 1 << 16
_FLUSH_BYTES = 1 << 22


class Panes(State):
    """A state for each pane of time. A pane's number is its start divided by `step`.

    From the oldest to the newest, the panes lie in three stretches:

        | kept for the history | reported (the span) | delayed |
                               |------------- live ------------|
        |------------------------ retained --------------------|

    `rows` counts every row that has come, the late and the aged out included. The methods that
    change one in place are private, and are only called on a fresh `_copy`. Those without a
    docstring keep the contract in `State`.
    """

    def __init__(self, settings: Settings, empty: State) -> None:
        self.settings = settings
        #: The state that each pane starts as.
        self.empty = empty
        self.retained = range(0)
        self.live = range(0)
        self.reported = range(0)
        #: The rows that were too old to be live when they came.
        self.late = 0
        #: The rows that have become too old since.
        self.aged_out = 0
        self._panes = PagedDict[BufferedState[State]]()
        # Two caches: each block's sum by its `_block_key`, and the sum of the reported panes.
        self._block_sums = PagedDict[State]()
        self._span_sum: BufferedState[State] | None = None

    def _copy(self) -> Panes:
        """Return a copy to build the next state in."""
        new = self._shallow_copy()
        new._panes = self._panes.copy()
        new._block_sums = self._block_sums.copy()
        return new

    def states(self) -> Iterator[tuple[int, State]]:
        """Yield the number and the state of each pane that has rows, oldest first."""
        for pane, buffered in self._panes.among(self.retained):
            yield pane, buffered.state()

    # Time

    def advanced(self, pane: int) -> Panes:
        """Return a state in which time has moved on to this pane."""
        new = self._copy()
        new._advance(pane)
        return new

    def _advance(self, newest: int) -> None:
        """Move the three stretches on, unless that would be moving back."""
        if self.newest is not None and newest <= self.newest:
            return
        span = self.settings["span"] // self.settings["step"]
        delay = self.settings["delay"] // self.settings["step"]
        keep = self.settings["keep"] // self.settings["step"]
        first_live = newest + 1 - delay - span
        first_retained = first_live - keep

        no_longer_live = range(self.live.start, min(first_live, self.live.stop))
        for pane, buffered in self._panes.among(no_longer_live):
            self.aged_out += buffered.rows
            self._forget_block_sums(pane)
        no_longer_retained = range(self.retained.start, min(first_retained, self.retained.stop))
        for pane, _ in self._panes.among(no_longer_retained):
            self._panes.discard(pane)

        self.newest = newest
        self.retained = range(first_retained, newest + 1)
        self.live = range(first_live, newest + 1)
        self.reported = range(first_live, first_live + span)
        self._span_sum = None

    # Taking rows

    def is_due(self, rows: int, nbytes: int) -> bool:
        return rows >= _FLUSH_ROWS or nbytes >= _FLUSH_BYTES

    def plus(self, chunks: Sequence[Rows]) -> Panes:
        total = self.rows + sum(map(len, chunks))
        # Only panes that hold comparisons have a limit of rows. See `row_limit`.
        is_past_limit = row_limit.is_past_limit(self.settings, total)
        if is_past_limit and not row_limit.is_past_limit(self.settings, self.rows):
            filled, chunks = row_limit.filled_to_limit(self, chunks)
            (new,) = row_limit.all_in_folds([filled._without_block_sums()])
        else:
            new = self._copy()

        for chunk in chunks:
            row_panes, rows = chunk.separate_column("pane")
            new._add(row_panes, rows)

        # Thinning the comparisons' samples visits every pane, so it is done once per `ROW_LIMIT`.
        if is_past_limit and total // row_limit.ROW_LIMIT > self.rows // row_limit.ROW_LIMIT:
            return row_limit.with_shared_sample(new)
        return new

    def _add(self, row_panes: Array, rows: Rows) -> None:
        """Add each row to its pane. A row is late, or ages out, as if it had come alone."""
        newest_before = int(row_panes[0]) if self.newest is None else self.newest
        self.rows += len(rows)
        self._advance(int(row_panes.max()))

        too_old = int(np.count_nonzero(row_panes < self.live.start))
        if too_old:
            # A row is late if the rows before it had already left its pane behind.
            newest_at_arrival = np.maximum(np.maximum.accumulate(row_panes), newest_before)
            late = int(np.count_nonzero(row_panes <= newest_at_arrival - len(self.live)))
            self.late += late
            self.aged_out += too_old - late
            retained = np.flatnonzero(row_panes >= self.retained.start)
            if len(retained) == 0:
                return
            rows = rows.take(retained)
            row_panes = row_panes.take(retained)

        for pane, pane_rows in rows.split(row_panes):
            earlier = self._panes.get(pane) or BufferedState(self.empty.compact())
            self._panes[pane] = earlier.plus(pane_rows).trimmed()
            self._forget_block_sums(pane)
            if self._span_sum and pane in self.reported:
                self._span_sum = self._span_sum.plus(pane_rows)

    def with_panes(
        self, panes: Mapping[int, BufferedState[State]], *, live: int, late: int, aged_out: int
    ) -> Panes:
        """Return a state in which these panes hold these rows instead, with these totals.

        A monitor uses this, since a corrected label changes a pane that has been counted.
        """
        new = self._copy()
        new.rows = live + late + aged_out
        new.late = late
        new.aged_out = aged_out
        for pane, buffered in panes.items():
            if buffered.rows:
                new._panes[pane] = buffered
            else:
                new._panes.discard(pane)
            new._forget_block_sums(pane)
            if pane in self.reported:
                new._span_sum = None
        return new

    # For rows that a device has counted

    def live_state(self, pane: int) -> State | None:
        """Return the state of a pane, if that is live and has rows."""
        buffered = self._panes.get(pane) if pane in self.live else None
        return None if buffered is None else buffered.state()

    def with_live_state(self, pane: int, state: State) -> Panes:
        """Return a state in which a live pane has grown into this state."""
        before = self.live_state(pane)
        assert before is not None
        live = self.rows - self.late - self.aged_out + state.rows - before.rows
        panes = {pane: BufferedState(state.compact())}
        new = self.with_panes(panes, live=live, late=self.late, aged_out=self.aged_out)
        if row_limit.is_past_limit(self.settings, new.rows):
            return row_limit.with_shared_sample(new)
        return new

    # The sum of the span

    def inside(self) -> State:
        """Return the sum of the reported panes. It takes O(log panes) merges, amortised."""
        span_sum = self._span_sum
        if span_sum is None:
            parts = []
            for block in _aligned_blocks(self.reported):
                parts += self._sum_of(block)
            span_sum = BufferedState(self.empty.merged(parts))
            self._span_sum = span_sum
        return span_sum.state()

    def _sum_of(self, block: range) -> list[State]:
        """Return a list with the sum of a block, or an empty list if the block has no rows."""
        if len(block) == 1:
            buffered = self._panes.get(block.start)
            return [buffered.state()] if buffered else []

        key = _block_key(block.start, len(block))
        total = self._block_sums.get(key)
        if total is None:
            # An empty block's sum is not kept, as no pane's leaving would ever remove it.
            if not self._panes.has_any(block):
                return []
            width = len(block) // _BLOCK_GROWTH
            parts = []
            for start in block[::width]:
                parts += self._sum_of(range(start, start + width))
            total = merged_or_shared(self.empty, parts).compact()
            self._block_sums[key] = total
        return [total]

    def _forget_block_sums(self, pane: int) -> None:
        """Drop the sum of each block that includes this pane."""
        width = _BLOCK_GROWTH
        while width <= len(self.reported):
            self._block_sums.discard(_block_key(pane - pane % width, width))
            width *= _BLOCK_GROWTH

    def _without_block_sums(self) -> Panes:
        new = self._copy()
        new._block_sums = PagedDict()
        return new

    # Merging

    def merged(self, parts: Sequence[Panes]) -> Panes:
        if not row_limit.is_past_limit(self.settings, sum(part.rows for part in parts)):
            return self._merged(parts)
        all_states = [state._without_block_sums() for state in (self, *parts)]
        empty, *parts = row_limit.all_in_folds(all_states)
        return row_limit.with_shared_sample(empty._merged(parts))

    def _merged(self, parts: Sequence[Panes]) -> Panes:
        """Move on to the newest pane of any part, and merge the states of each pane."""
        new = self._copy()
        for part in parts:
            if part.newest is not None:
                new._advance(part.newest)

        states_by_pane: dict[int, list[State]] = {}
        for part in parts:
            new.rows += part.rows
            new.late += part.late
            new.aged_out += part.aged_out
            for pane, state in part.states():
                if pane in part.live and pane not in new.live:
                    new.aged_out += state.rows
                if pane in new.retained:
                    states_by_pane.setdefault(pane, []).append(state)
        for pane, states in states_by_pane.items():
            new._panes[pane] = BufferedState(merged_or_shared(self.empty, states).compact())
        return new

    # The rest of the contract

    def leaves(self) -> Iterable[Any]:
        for _, state in self.states():
            yield from state.leaves()

    def mapped(self, change: Callable[[Any], Any]) -> Panes:
        new = self._copy()
        new.empty = self.empty.mapped(change)
        new._span_sum = None
        for pane, state in self.states():
            new._panes[pane] = BufferedState(state.mapped(change))
        # The blocks' sums are changed too, as it would take long to work them out again.
        for key, total in self._block_sums.among(self.retained):
            new._block_sums[key] = total.mapped(change)
        return new

    def tables(self) -> Iterable[Table]:
        for _, state in self.states():
            yield from state.tables()

    def distinct(self, what: str, newest: int | None = None) -> Array:
        panes = self if newest is None else self.advanced(newest)
        keys, _ = unite_keys([state.distinct(what) for _, state in panes.states()])
        return keys

    def encode(self) -> Tree:
        return {
            "newest": self.newest,
            "late": self.late,
            "aged_out": self.aged_out,
            "panes": [pane for pane, _ in self._panes.among(self.retained)],
            "states": [state.encode() for _, state in self.states()],
        }

    def decode(self, tree: Tree) -> Panes:
        new = self._copy()
        newest = tree["newest"]
        if newest is not None:
            # A pane may reach past the range of valid times, so only its end nearer 0 is checked.
            nearer_end = newest + 1 if newest < 0 else newest
            times.check_saved(nearer_end * self.settings["step"])
            new._advance(newest)
        new.late = decode_count(tree["late"])
        new.aged_out = decode_count(tree["aged_out"])
        new.rows = new.late + new.aged_out

        for pane, saved in zip(tree["panes"], tree["states"], strict=True):
            if type(pane) is not int or pane not in new.retained or new._panes.get(pane):
                raise ValueError("a pane lies outside the window")
            state = self.empty.decode(saved)
            new._panes[pane] = BufferedState(state.compact())
            if pane in new.live:
                new.rows += state.rows
        if row_limit.is_past_limit(self.settings, new.rows):
            (new,) = row_limit.all_in_folds([new])
        return new


def _aligned_blocks(panes: range) -> Iterator[range]:
    """Cut some panes into the fewest blocks, each of which starts at a multiple of its width."""
    start = panes.start
    while start < panes.stop:
        width = 1
        wider = _BLOCK_GROWTH
        while start % wider == 0 and start + wider <= panes.stop:
            width = wider
            wider *= _BLOCK_GROWTH
        yield range(start, start + width)
        start += width


def _block_key(start: int, width: int) -> int:
    """Return a key for a block: its middle pane, which is the middle of no other block."""
    return start + width // 2
