"""Reads and counts one huge binary batch on several threads.

The threads share the table's index, and each has pending rows of its own. When those are full, one
thread adds them all to the table, and the threads start again with a new index.
"""

import copy
from collections.abc import Iterator
from typing import NamedTuple

from streamauc._accumulators.base.accumulator import Contents
from streamauc._accumulators.base.buffer import BufferedState
from streamauc._accumulators.binary.pending import PendingRows
from streamauc._accumulators.binary.state import BinaryState
from streamauc._inputs.batch import Batch, BatchContext
from streamauc._inputs.columns import is_host_array
from streamauc._messages import InputError
from streamauc._sketch.kernel import threads
from streamauc._sketch.key_arrays import NO_KEYS
from streamauc._sketch.rows import Rows


def read_on_threads(contents: Contents, batch: Batch) -> Contents | None:
    """Return contents with this batch too, or None to leave it to a single thread.

    A bad batch is left too, since a single thread finds the first bad row.
    """
    thread_count = threads.count_for(batch.scores.size)
    if thread_count == 1:
        return None
    if not all(argument is None or is_host_array(argument) for argument in batch.flat()):
        return None
    reading = _ThreadedReading(contents.buffered.state(), contents.context, batch, thread_count)
    try:
        reading.read_all()
    except InputError:
        return None
    return Contents(BufferedState(reading.state), reading.context, contents.staged)


class _Progress(NamedTuple):
    """What one thread has counted, and the first row of each chunk that it has yet to read."""

    pending: PendingRows
    starts: range


class _ThreadedReading:
    """The reading of one batch. Its `state` has the rows that have been read so far."""

    def __init__(
        self, state: BinaryState, context: BatchContext, batch: Batch, thread_count: int
    ) -> None:
        self.state = state
        self.context = context
        self._batch = batch
        self._thread_count = thread_count
        # Each thread has fixed chunks, so that sums of weights come out alike in every run.
        self._starts = [batch.starts[thread::thread_count] for thread in range(thread_count)]

    def read_all(self) -> None:
        """Read on one thread until the table has an index, then on all of them, and so on."""
        while any(self._starts):
            self._read_alone()
            self.state.finished()
            # Until both labels have been met, threads might not agree on them.
            if self.state.pending.index and self.context.labels.negative is not None:
                self._read_together()
                if any(self._starts):
                    # This adds the pending rows to the table, so the next round has a new index.
                    self.state.tables()
        self.state.finished()

    def _chunk_at(self, batch: Batch, start: range) -> Iterator[Rows]:
        """Read the chunk at the one start in this range. It yields nothing if no row counts."""
        return batch.chunks(self.context, lambda *_: NO_KEYS, start)

    def _read_alone(self) -> None:
        """Read the earliest chunks that are left, until they are worth adding to the state."""
        chunks: list[Rows] = []
        while any(self._starts) and not self.state.is_due(sum(map(len, chunks)), 0):
            unfinished = [thread for thread, starts in enumerate(self._starts) if starts]
            thread = min(unfinished, key=lambda thread: self._starts[thread][0])
            chunks += self._chunk_at(self._batch, self._starts[thread][:1])
            self.context = self._batch.context
            self._starts[thread] = self._starts[thread][1:]
        if chunks:
            self.state = self.state.plus(chunks)

    def _read_together(self) -> None:
        """Let each thread count its chunks until it has none left, or its pending rows are full."""
        table, pending = self.state.table_and_pending
        progress = threads.run(self._count, self._starts, self._thread_count)
        self._starts = [thread.starts for thread in progress]
        pending = pending.merged([thread.pending for thread in progress])
        self.state = BinaryState(self.state.settings, table, pending)

    def _count(self, starts: range) -> Iterator[_Progress]:
        """Do one thread's work. It yields after each chunk, so that it can be stopped there."""
        pending = self.state.pending.blank()
        batch = copy.copy(self._batch)
        yield _Progress(pending, starts)
        while starts and not pending.is_full(self.state.flush_rows, self._thread_count):
            pending = pending.plus(list(self._chunk_at(batch, starts[:1])))
            starts = starts[1:]
            yield _Progress(pending, starts)
