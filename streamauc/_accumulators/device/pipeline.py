"""Leads staged batches into a state, without waiting for the device until a query comes.

Once enough batches are staged, they join a queue, and take these `steps` in their order:

1. The device checks them. If they are bad or unusual, they are copied whole to the host instead,
   which counts the good ones and drops the others.
2. While the tables have too few rows to have found their buckets, the rows are sent to the host.
3. After that the device counts them, and keeps the entries that it misses.
4. Once it has missed many, or the host needs its state, the host collects all that. The next rows
   are counted in the newer buckets.

Each call goes as far as the answers that have arrived allow. While the device holds counts, nothing
else changes the host's state, so the counters always match its buckets.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from streamauc._accumulators.base.buffer import BufferedState
from streamauc._accumulators.device import checking, transfer
from streamauc._accumulators.device.copying import CopiedBatches
from streamauc._accumulators.device.kinds import kind_for
from streamauc._accumulators.device.rows import DeviceRows
from streamauc._accumulators.device.steps import (
    Checking,
    Collecting,
    Counting,
    DeviceCounts,
    GoodRows,
    Sending,
)
from streamauc._arrays import Array
from streamauc._inputs.batch import Batch, BatchContext
from streamauc._inputs.columns import on_device

if TYPE_CHECKING:
    from streamauc._accumulators.base.accumulator import Contents

# Fewer scores than this are not worth the steps, unless they are all that can be staged.
_LEAST_VALUES = 1 << 17
# A step takes this many rows. Later ones grow with the rows so far, as ever fewer are missed.
_FIRST_ROWS = 1 << 17
_GROWTH = 2
# The device counts once the tables have this many rows for each bucket.
_ROWS_PER_BUCKET = 4
# These bound the device's memory. It counts so many entries at a time, and so many in one step.
_CHUNK_ENTRIES = 1 << 22
_STEP_ENTRIES = 1 << 25
# If the device is behind by this many scores, and by this many times those that come now, then
# those are copied to the host, where they take none of its memory.
_MOST_HELD_VALUES = 1 << 26
_MOST_HELD_TIMES = 4

#: Is told of an error that made the device give up counting.
OnFailure = Callable[[RuntimeError], None]


class InFlight(NamedTuple):
    """The rows that have left the staged batches, and have yet to reach the state."""

    #: The newest rows.
    queue: tuple[Checking | CopiedBatches, ...] = ()
    #: Older rows, which have passed the checks.
    good: tuple[GoodRows, ...] = ()
    #: The oldest rows.
    counts: DeviceCounts | None = None
    #: What the device is doing with the first good rows, or with the counts.
    step: Sending | Counting | Collecting | None = None
    #: Until the state has this many rows, it is taken to have too few for its buckets.
    next_look: int = 0
    has_failed: bool = False


def with_batch(contents: Contents, batch: Batch, on_failure: OnFailure) -> Contents:
    """Stage a batch, and move earlier ones on as far as can be done without waiting."""
    transfer.detach(batch)
    staged = contents.staged.plus(batch)
    contents = contents._replace(staged=staged)
    in_flight = staged.in_flight
    if not staged.is_full and not (in_flight and (in_flight.queue or in_flight.step)):
        return contents
    return _Run(contents, on_failure, wait=False).result()


def finished(contents: Contents, on_failure: OnFailure) -> Contents:
    """Wait for the device, and return contents whose state has every good row."""
    return _Run(contents, on_failure, wait=True).result()


class _Run:
    """Builds the next contents aside, for one call."""

    def __init__(self, contents: Contents, on_failure: OnFailure, *, wait: bool) -> None:
        self._contents = contents
        self._flight: InFlight = contents.staged.in_flight or InFlight()
        self._on_failure = on_failure
        self._waits = wait

    def result(self) -> Contents:
        """Take every step that can be taken now, and return the contents."""
        staged = self._contents.staged
        if self._waits or staged.is_full:
            self._enqueue(staged.batches, staged.values)
            self._contents = self._contents._replace(staged=staged.without_batches())
        while self._move_on():
            pass
        staged = self._contents.staged
        staged = staged.finished() if self._waits else staged._replace(in_flight=self._flight)
        return self._contents._replace(staged=staged)

    def _move_on(self) -> bool:
        """Do the one thing that is next for the oldest rows, and say whether that could be done."""
        queue, good, counts, step, _, _ = self._flight
        first = queue[0] if queue else None
        if step is not None:
            return self._finish(step)
        if isinstance(first, Checking) and first.download.has_arrived(wait=self._waits):
            self._accept(first)
        elif counts is not None and self._must_collect(counts):
            self._flight = self._flight._replace(step=Collecting(counts))
        elif good:
            self._start_on(good[0])
        elif isinstance(first, CopiedBatches) and first.has_arrived(wait=self._waits):
            self._read_on_host(first)
        else:
            return False
        return True

    def _give_up(self, error: RuntimeError) -> None:
        """Leave all counting to the host, as the device lacks an operation or the memory."""
        self._flight = self._flight._replace(has_failed=True)
        self._on_failure(error)

    # From batches to good rows

    def _enqueue(self, batches: Sequence[Batch], values: int) -> None:
        """Start checking each long run of like batches, and start copying the others."""
        flight = self._flight
        held = sum(entry.values for entry in flight.queue if isinstance(entry, Checking))
        held += sum(good.rows.scores.numel() for good in flight.good)
        is_far_behind = held >= max(_MOST_HELD_VALUES, _MOST_HELD_TIMES * values)

        entries: list[Checking | CopiedBatches] = []
        for_host: list[Batch] = []
        for _, neighbours in itertools.groupby(batches, _form_of):
            run = list(neighbours)
            is_long = sum(batch.score_count for batch in run) >= _LEAST_VALUES
            is_worth_it = is_long or (len(run) == len(batches) and not self._waits)
            started = self._try_checking(run) if is_worth_it and not is_far_behind else None
            if started is None:
                for_host += run
                continue
            if for_host:
                entries.append(_copied(for_host))
                for_host = []
            entries.append(started)
        if for_host:
            entries.append(_copied(for_host))
        self._flight = self._flight._replace(queue=(*flight.queue, *entries))

    def _try_checking(self, batches: Sequence[Batch]) -> Checking | None:
        """Start checking like batches on their device, if that can be done."""
        kind = kind_for(batches[0])
        if kind is None or self._flight.has_failed:
            return None
        if not (checking.is_usual(batches[0]) and kind.takes(batches[0])):
            return None
        try:
            return Checking(kind, batches)
        except RuntimeError as error:
            self._give_up(error)
            return None

    def _accept(self, checked: Checking) -> None:
        """Take the rows of the queue's first batches as good, or else copy those to the host."""
        rest = self._flight.queue[1:]
        facts = checked.facts()
        if facts["is_good"] and facts["kept_rows"] == 0:
            self._flight = self._flight._replace(queue=rest)
            return
        context = self._context_after(checked) if facts["is_good"] else None
        if context is not None:
            try:
                good = (*self._flight.good, checked.good_rows())
            except RuntimeError as error:
                self._give_up(error)
            else:
                self._flight = self._flight._replace(queue=rest, good=good)
                self._contents = self._contents._replace(context=context)
                return
        self._flight = self._flight._replace(queue=(_copied(checked.batches), *rest))

    def _context_after(self, checked: Checking) -> BatchContext | None:
        """Return the context after these batches, or None if they may not fit the earlier rows."""
        before = self._contents.context
        context = checked.kind.accept(checked.facts(), before, self._keys_so_far)
        batch = checked.batches[0]
        if context is None or batch.pane is None:
            return context
        try:
            batch.check_pane(before.newest)
        except ValueError:
            return None
        return context.at(batch.pane)

    def _keys_so_far(self, what: str, newest: int | None) -> Array:
        return self._contents.buffered.state().distinct(what, newest)  # type: ignore[no-any-return]

    def _read_on_host(self, copied: CopiedBatches) -> None:
        """Count the queue's first batches as if they had come on the host, and drop bad ones."""
        for batch in copied.batches:
            contents = self._contents
            try:
                self._contents = contents.plus(batch)
            except (ValueError, TypeError) as error:
                self._contents = contents._replace(staged=contents.staged.dropping(error))
        self._flight = self._flight._replace(queue=self._flight.queue[1:])

    # From good rows to the state

    def _must_collect(self, counts: DeviceCounts) -> bool:
        """Say whether the counts are full, or what comes next cannot be added to them."""
        flight = self._flight
        if counts.is_full or flight.has_failed:
            return True
        if flight.good:
            return flight.good[0].form != counts.form
        if flight.queue:
            return isinstance(flight.queue[0], CopiedBatches)
        return self._waits

    def _start_on(self, first: GoodRows) -> None:
        """Start counting the first good rows, or else sending them to the host."""
        step: Counting | Sending | None = None
        if not self._flight.has_failed:
            try:
                step = self._try_counting(first)
            except RuntimeError as error:
                self._give_up(error)
                return
        if step is None:
            # In a time window, only the rows of this pane would tell how far its tables are.
            rows_before = self._contents.buffered.rows
            known_rows = rows_before if first.form.pane is None else 0
            most = min(max(known_rows, _FIRST_ROWS), _rows_in(_STEP_ENTRIES, first))
            step = Sending(first._replace(rows=first.rows.take(slice(most))), rows_before)
        self._flight = self._flight._replace(step=step)

    def _try_counting(self, first: GoodRows) -> Counting | None:
        """Start counting the first good rows, unless it would not pay."""
        counts = self._flight.counts or self._new_counts(first)
        if counts is None:
            return None
        most = max(_GROWTH * (counts.host_rows + counts.rows), _FIRST_ROWS)
        most = min(most, _rows_in(_STEP_ENTRIES, first))
        rows_before = self._contents.buffered.rows + counts.rows
        return Counting(counts, list(self._first_chunks(most)), rows_before)

    def _new_counts(self, first: GoodRows) -> DeviceCounts | None:
        """Give the device the tables' ends, if most rows would find a bucket between them."""
        buffered = self._contents.buffered
        pane = first.form.pane
        if buffered.rows < self._flight.next_look:
            return None
        state = buffered.state() if pane is None else buffered.state().live_state(pane)
        tables = [] if state is None else first.kind.tables(state)
        buckets = sum(len(table) for table in tables)
        if not 0 < buckets * _ROWS_PER_BUCKET <= sum(table.rows for table in tables):
            # Each look flushes the buffer, which is slow with many tables. Windows flush anyway.
            if pane is None:
                self._flight = self._flight._replace(next_look=buffered.rows * 3 // 2)
            return None

        # A query needs the counters at once, so they must be fewer than the scores that they save.
        values = sum(good.rows.scores.numel() for good in self._flight.good)
        if self._waits and values < buckets * first.kind.slot_count:
            return None
        return DeviceCounts.empty(first, tables, state.rows)

    def _first_chunks(self, most_rows: int) -> Iterator[DeviceRows]:
        """Yield up to so many of the first good rows in chunks, as far as they share their form."""
        first = self._flight.good[0]
        chunk_rows = _rows_in(_CHUNK_ENTRIES, first)
        for good in itertools.takewhile(lambda good: good.form == first.form, self._flight.good):
            stop = min(len(good.rows), most_rows)
            for start in range(0, stop, chunk_rows):
                yield good.rows.take(slice(start, min(start + chunk_rows, stop)))
            most_rows -= stop

    def _finish(self, step: Sending | Counting | Collecting) -> bool:
        """Take the result of the step, and say whether it had arrived."""
        if not step.download.has_arrived(wait=self._waits):
            return False
        self._flight = self._flight._replace(step=None)
        if isinstance(step, Sending):
            self._add_sent_rows(step)
        elif isinstance(step, Counting):
            self._keep_counts(step)
        else:
            self._add_counts(step)
        return True

    def _add_sent_rows(self, step: Sending) -> None:
        rows = step.rows()
        if step.pane is not None:
            rows = rows.with_column("pane", np.full(len(rows), step.pane))
        self._contents = self._contents._replace(buffered=self._contents.buffered.plus(rows))
        self._flight = self._flight._replace(good=_without_first(self._flight.good, len(rows)))

    def _keep_counts(self, step: Counting) -> None:
        try:
            counts = step.counts()
        except RuntimeError as error:
            self._give_up(error)
            return
        good = _without_first(self._flight.good, step.row_count)
        self._flight = self._flight._replace(good=good, counts=counts)

    def _add_counts(self, step: Collecting) -> None:
        state = self._contents.buffered.state()
        if step.pane is None:
            state = step.added_to(state)
        else:
            state = state.with_live_state(step.pane, step.added_to(state.live_state(step.pane)))
        self._contents = self._contents._replace(buffered=BufferedState(state))
        self._flight = self._flight._replace(counts=None)


def _form_of(batch: Batch) -> list[Any]:
    """Return what two batches must share, to be checked together."""
    form: list[Any] = [batch.pane, batch.may_have_two_columns]
    for column in batch.columns():
        # These tell a one-hot row from a label, and a value for each row from one for all.
        sizes = (column.size == batch.truth.size, column.size == batch.scores.size)
        place = column.flat.device if on_device(column.flat) else None
        form.append((column.name, place, str(column.flat.dtype), sizes))
    return [*form, batch.weights is None]


def _copied(batches: Sequence[Batch]) -> CopiedBatches:
    """Start copying these batches to the host."""
    kind = kind_for(batches[0])
    return CopiedBatches(batches if kind is None else kind.for_host(batches))


def _rows_in(entries: int, good: GoodRows) -> int:
    """Return how many rows like these make so many entries."""
    return max(entries // good.kind.table_count, 1)


def _without_first(all_good: tuple[GoodRows, ...], count: int) -> tuple[GoodRows, ...]:
    """Return the good rows that come after the first `count`."""
    rest = []
    for good in all_good:
        if count < len(good.rows):
            rest.append(good._replace(rows=good.rows.take(slice(count, None))) if count else good)
        count = max(count - len(good.rows), 0)
    return tuple(rest)
