"""Reads and counts one huge batch of two classes on several threads.

They share the table's index, and each has a tally. When those are full, one thread folds them in.
"""

import copy
from collections.abc import Iterator
from dataclasses import replace

from streamauc._buckets.key_arrays import NO_KEYS
from streamauc._buckets.rows import Rows
from streamauc._inputs.batch import Batch, Seen
from streamauc._inputs.columns import is_host_array
from streamauc._kernel import threads
from streamauc._messages import InputError
from streamauc._shell.accumulator import Held
from streamauc._states.one_table import BinaryState
from streamauc._states.state import Buffered
from streamauc._states.tally import Tally


def reading(held: Held, batch: Batch) -> Held | None:
    """Return None if threads would not pay, or if the batch is bad: one reader says best why."""
    count = threads.worth(batch.scores.size)
    if count == 1 or not all(flat is None or is_host_array(flat) for flat in batch.flat()):
        return None
    try:
        state, seen = _counted(held.buffered.state(), held.seen, batch, count)
    except InputError:
        return None
    return Held(Buffered(state), seen, held.staged)


def _counted(state: BinaryState, seen: Seen, batch: Batch, count: int) -> tuple[BinaryState, Seen]:
    def pieces(reader: Batch, starts: range) -> Iterator[Rows]:
        return reader.pieces(seen, lambda *_: NO_KEYS, starts)

    def fill(task: tuple[Tally, range]) -> Iterator[tuple[Tally, range]]:
        own, reader, starts = task[0].blank(), copy.copy(batch), task[1]
        yield own, starts
        while starts and not own.is_full(state.due, count):
            for rows in pieces(reader, starts[:1]):
                own.add(rows)
            starts = starts[1:]
            if own.overfull:
                own = replace(task[0].blank(), careful=True)
                starts = task[1]
            yield own, starts

    # Each thread has its own pieces, so that sums of weights come out alike in every run.
    shares = [batch.starts[number::count] for number in range(count)]
    while any(shares):
        some: list[Rows] = []
        while any(shares) and not state.is_due(sum(map(len, some)), 0):
            number = min((share[0], k) for k, share in enumerate(shares) if share)[1]
            some += pieces(batch, shares[number][:1])
            seen, shares[number] = batch.seen, shares[number][1:]
        state = state.plus(some) if some else state
        del some
        # Until both labels have been met, threads might not agree on them.
        if state.finished().parts[1].index and seen.labels.negative is not None:
            table, tally = state.parts
            filled = threads.run(fill, [(tally, share) for share in shares], count)
            shares = [share for _, share in filled]
            state = BinaryState(state.settings, table, tally.plus([own for own, _ in filled]))
            del filled, table, tally
            if any(shares):
                state.tables()
    return state.finished(), seen
