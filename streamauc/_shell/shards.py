"""Counts one huge batch of two classes on several threads, as workers would, and merges."""

import copy
from collections.abc import Iterator

from streamauc._buckets.key_arrays import NO_KEYS
from streamauc._inputs.batch import Batch
from streamauc._inputs.columns import is_host_array
from streamauc._inputs.labels import BinaryLabels
from streamauc._kernel import threads
from streamauc._messages import InputError
from streamauc._shell.accumulator import Held
from streamauc._states.one_table import BinaryState
from streamauc._states.state import Buffered


def reading(held: Held, batch: Batch) -> Held | None:
    """Return None if threads would not pay, or if the batch is bad: one reader says best why."""
    count = threads.worth(batch.scores.size)
    if count == 1 or not all(flat is None or is_host_array(flat) for flat in batch.flat()):
        return None
    before: BinaryState = held.buffered.state()
    blank = before.blank()

    def read(number: int) -> Iterator[tuple[BinaryState, BinaryLabels] | None]:
        own, buffered = copy.copy(batch), Buffered(blank if number else before)
        for rows in own.pieces(held.seen, lambda *_: NO_KEYS, (number, count)):
            buffered = buffered.plus(rows)
            yield None
        yield BinaryState(before.settings, buffered.state().table), own.seen.labels

    try:
        states, labels = zip(*threads.run(read, range(count), count), strict=True)
    except InputError:
        return None
    met = {own for own in labels if own.negative is not None} or {held.seen.labels}
    if len(met) > 1:
        return None
    return Held.of(before.merged(states), met.pop())._replace(staged=held.staged)
