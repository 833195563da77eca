"""Reads and counts one huge batch of two classes on several threads.

They share the table's index, and each has a tally. When those are full, one thread folds them in.
"""

import copy
from collections.abc import Iterator
from dataclasses import replace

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


def reading(held: Contents, batch: Batch) -> Contents | None:
    """Return None if threads would not pay, or if the batch is bad: one reader says best why."""
    count = threads.worth(batch.scores.size)
    if count == 1 or not all(flat is None or is_host_array(flat) for flat in batch.flat()):
        return None
    try:
        state, context = _counted(held.buffered.state(), held.context, batch, count)
    except InputError:
        return None
    return Contents(BufferedState(state), context, held.staged)


def _counted(
    state: BinaryState, context: BatchContext, batch: Batch, count: int
) -> tuple[BinaryState, BatchContext]:
    def chunks(reader: Batch, starts: range) -> Iterator[Rows]:
        return reader.chunks(context, lambda *_: NO_KEYS, starts)

    def fill(task: tuple[PendingRows, range]) -> Iterator[tuple[PendingRows, range]]:
        own, reader, starts = task[0].blank(), copy.copy(batch), task[1]
        yield own, starts
        while starts and not own.is_full(state.due, count):
            for rows in chunks(reader, starts[:1]):
                own.add(rows)
            starts = starts[1:]
            if own.overfull:
                own = replace(task[0].blank(), careful=True)
                starts = task[1]
            yield own, starts

    # Each thread has its own chunks, so that sums of weights come out alike in every run.
    shares = [batch.starts[number::count] for number in range(count)]
    while any(shares):
        some: list[Rows] = []
        while any(shares) and not state.is_due(sum(map(len, some)), 0):
            number = min((share[0], k) for k, share in enumerate(shares) if share)[1]
            some += chunks(batch, shares[number][:1])
            context, shares[number] = batch.context, shares[number][1:]
        state = state.plus(some) if some else state
        del some
        # Until both labels have been met, threads might not agree on them.
        if state.finished().parts[1].index and context.labels.negative is not None:
            table, pending = state.parts
            filled = threads.run(fill, [(pending, share) for share in shares], count)
            shares = [share for _, share in filled]
            state = BinaryState(state.settings, table, pending.plus([own for own, _ in filled]))
            del filled, table, pending
            if any(shares):
                state.tables()
    return state.finished(), context
