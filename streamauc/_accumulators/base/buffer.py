"""Where checked rows wait until there are enough of them to be worth adding to a state.

Adding rows to a state takes a pass over its buckets, which would be too slow for each small batch.
So rows are buffered, and flushed when the state says that they are due, or when a query comes.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy import ndarray

from streamauc._accumulators.base.state import State
from streamauc._inputs.columns import CHUNK_ROWS, if_plain_tensor
from streamauc._inputs.labels import BinaryLabels
from streamauc._inputs.settings import Settings
from streamauc._sketch.kernel import read_batch
from streamauc._sketch.rows import Event, Rows, concatenate_rows

_State = TypeVar("_State", bound=State)

# A batch under this many bytes is short.
_SHORT_BYTES = 1 << 16
# Once this many short batches wait, they are joined, since each has an overhead in memory.
_MOST_SHORT_BATCHES = 128
# A single row has a float64 score and a bool label.
_EVENT_BYTES = 9
_SCORE_TYPES = (np.dtype(np.float32), np.dtype(np.float64))


@dataclass(slots=True)
class _Parts(Generic[_State]):
    """A state and its buffered rows. They are one object, so that one assignment replaces both."""

    state: _State
    chunks: tuple[Rows, ...] = ()
    #: Short batches and single rows that came after the chunks, and have not been joined yet.
    short_batches: tuple[Rows | Event, ...] = ()
    #: The number and the size of the rows in `chunks` and `short_batches`.
    buffered_rows: int = 0
    buffered_bytes: int = 0
    #: How many rows of the append buffer have been flushed into the state.
    flushed_appends: int = 0


class BufferedState(Generic[_State]):
    """A state, and the rows that wait to be flushed into it.

    Like a state it is a value: flushing changes where its rows are, but not which rows it has. The
    one exception is its append buffer, which takes rows in place.
    """

    __slots__ = ("_parts", "append_buffer")

    def __init__(self, state: _State) -> None:
        self._parts = _Parts(state)
        self.append_buffer: AppendBuffer | None = None

    @property
    def settings(self) -> Settings:
        """The settings of the state."""
        return self._parts.state.settings

    @property
    def rows(self) -> int:
        """The number of rows, flushed or not."""
        parts = self._parts
        return parts.state.rows + self._unflushed_rows(parts)

    def _unflushed_rows(self, parts: _Parts[_State]) -> int:
        if self.append_buffer is None:
            return parts.buffered_rows
        return parts.buffered_rows + self.append_buffer.filled - parts.flushed_appends

    def plus(self, new: Rows | Event) -> BufferedState[_State]:
        """Return a buffered state that has these rows too."""
        parts = self._parts
        if parts.buffered_rows and parts.state.is_due(parts.buffered_rows, parts.buffered_bytes):
            # The caller still holds this object, so only a flush in place can free the old state.
            del parts
            self.state()
            parts = self._parts

        if type(new) is Rows:
            new_rows = len(new.scores)
            new_bytes = new.scores.nbytes + new.truth.nbytes
        else:
            new_rows = 1
            new_bytes = _EVENT_BYTES

        chunks = parts.chunks
        short_batches = parts.short_batches
        if new_bytes < _SHORT_BYTES and len(short_batches) < _MOST_SHORT_BATCHES:
            short_batches += (new,)
        else:
            chunks = (*chunks, *_as_chunks(short_batches), *_as_chunks((new,)))
            short_batches = ()

        result: BufferedState[_State] = object.__new__(BufferedState)
        result.append_buffer = self.append_buffer
        result._parts = _Parts(
            parts.state,
            chunks,
            short_batches,
            parts.buffered_rows + new_rows,
            parts.buffered_bytes + new_bytes,
            parts.flushed_appends,
        )
        return result

    def with_append_buffer(self, new_buffer: AppendBuffer) -> BufferedState[_State]:
        """Return a buffered state that also has this buffer's rows, and any that it takes later."""
        old_buffer = self.append_buffer
        if old_buffer and self._parts.state.is_due(self._unflushed_rows(self._parts), 0):
            self.state()

        parts = self._parts
        result: BufferedState[_State] = object.__new__(BufferedState)
        result.append_buffer = new_buffer
        result._parts = _Parts(
            parts.state,
            parts.chunks,
            parts.short_batches,
            parts.buffered_rows,
            parts.buffered_bytes,
        )
        if old_buffer and parts.flushed_appends < old_buffer.filled:
            return result.plus(old_buffer.rows(parts.flushed_appends, old_buffer.filled))
        return result

    def trimmed(self) -> BufferedState[_State]:
        """Flush early, so that the buffers of a time window's many panes take little memory.

        It flushes once the buffer has 16 KiB, and 4 bytes for each of the state's buckets.
        """
        parts = self._parts
        is_large = parts.buffered_bytes >= max(_SHORT_BYTES // 4, 4 * parts.state.n_buckets)
        del parts
        if is_large:
            self.state()
        return self

    def state(self) -> _State:
        """Flush every buffered row, and return the state."""
        parts = self._parts
        chunks = [*parts.chunks, *_as_chunks(parts.short_batches)] if parts.buffered_rows else []
        appends = self.append_buffer.filled if self.append_buffer else 0
        if self.append_buffer and parts.flushed_appends < appends:
            chunks.append(self.append_buffer.rows(parts.flushed_appends, appends))
        if not chunks:
            return parts.state

        state = parts.state.plus(chunks)
        self._parts = _Parts(state, flushed_appends=appends)
        # The old state must be freed before the new one does the work that it put off.
        del parts, chunks
        state.finished()
        return state


def _as_chunks(batches: tuple[Any, ...]) -> list[Rows]:
    """Join neighbouring batches and single rows, but not those with weights to those without."""
    chunks = []
    for (are_arrays, _), neighbours in itertools.groupby(batches, _form_of):
        if are_arrays:
            chunks.append(concatenate_rows(list(neighbours)))
        else:
            chunks.append(Rows.of_events(list(neighbours)))
    return chunks


def _form_of(batch: Any) -> tuple[bool, bool]:
    """Say whether this is a batch of arrays and not a single row, and whether it is unweighted."""
    if type(batch) is Rows:
        return True, batch.weights is None
    weight = batch[2]
    return False, weight is None


class AppendBuffer:
    """A fast path that checks and copies a usual binary batch in one call to the kernel.

    It takes vectors of small whole labels and float scores, without weights. It declines any other
    batch, and any bad one, which leaves that to the full checks of `BinaryBatch`.

    Rows are copied in past `filled`, which then moves. So the rows before it never change, and an
    exception leaves no half batch. The caller must hold the accumulator's lock.
    """

    __slots__ = ("_negative", "_positive", "_scores", "_truth", "filled")

    def __init__(self, labels: tuple[int, int], dtype: np.dtype[Any], capacity: int) -> None:
        self._negative, self._positive = labels
        self._scores = np.empty(capacity, dtype)
        self._truth = np.empty(capacity, bool)
        self.filled = 0

    @classmethod
    def starting_with(
        cls, labels: BinaryLabels, y_true: Any, y_score: Any, previous: AppendBuffer | None
    ) -> AppendBuffer | None:
        """Return a new buffer that has this batch, or None if it declines the batch.

        The new buffer has room for twice the rows that the previous one took.
        """
        y_score = if_plain_tensor(y_score)
        if not (labels.small and type(y_score) is ndarray and y_score.dtype in _SCORE_TYPES):
            return None
        wanted = 2 * previous.filled if previous else 0
        capacity = min(max(y_score.size, wanted), CHUNK_ROWS)
        buffer = cls(labels.small, y_score.dtype, capacity)
        return buffer if buffer.append(y_true, y_score) else None

    def append(self, y_true: Any, y_score: Any) -> int:
        """Take all of a batch or none of it, and return the number of rows taken."""
        if type(y_true) is not ndarray:
            y_true = if_plain_tensor(y_true)
            if type(y_true) is not ndarray:
                return 0
        if type(y_score) is not ndarray:
            y_score = if_plain_tensor(y_score)
            if type(y_score) is not ndarray:
                return 0
        count = read_batch(
            y_true, y_score, self._negative, self._positive, self.filled, self._truth, self._scores
        )
        self.filled += count
        return count

    def rows(self, start: int, stop: int) -> Rows:
        """Return some of the rows, without copying them."""
        return Rows(self._scores[start:stop], self._truth[start:stop])
