"""Takes the usual batches of two classes in one call to the kernel each."""

from __future__ import annotations

import itertools
from typing import Any, Generic, TypeVar

import numpy as np
from numpy import ndarray

from streamauc._accumulators.base.state import State
from streamauc._inputs.columns import CHUNK_ROWS, if_plain_tensor
from streamauc._inputs.labels import BinaryLabels
from streamauc._inputs.settings import Settings
from streamauc._sketch.kernel import read
from streamauc._sketch.key_arrays import interned
from streamauc._sketch.rows import Event, Rows, joined

# Short batches are joined this many at a time, so that each costs little beyond its rows.
_MOST_LOOSE, _LOOSE_BYTES = 128, 1 << 16
_SCORE_TYPES = (np.dtype(np.float32), np.dtype(np.float64))


class AppendBuffer:
    """Rows are copied in past a mark, which then moves. Those before it never change.

    It takes vectors of small whole labels and float scores, and only ever says yes. Anything else,
    and every error, is left to `BinaryBatch`. It needs its owner's lock.
    """

    __slots__ = ("_negative", "_positive", "_scores", "_truth", "filled")

    def __init__(self, labels: tuple[int, int], dtype: np.dtype[Any], room: int) -> None:
        self._negative, self._positive = labels
        self._scores, self._truth = np.empty(room, dtype), np.empty(room, bool)
        self.filled = 0

    @classmethod
    def holding(
        cls, labels: BinaryLabels, y: Any, s: Any, last: AppendBuffer | None
    ) -> AppendBuffer | None:
        """Start one with this batch. It has twice the room that the last one used."""
        s = if_plain_tensor(s)
        if not (labels.small and type(s) is ndarray and s.dtype in _SCORE_TYPES):
            return None
        append_buffer = cls(
            labels.small, s.dtype, min(max(s.size, 2 * last.filled if last else 0), CHUNK_ROWS)
        )
        return append_buffer if append_buffer.take(y, s) else None

    def take(self, y: Any, s: Any) -> int:
        """Return how many rows it has taken: all or none."""
        if type(y) is not ndarray and type(y := if_plain_tensor(y)) is not ndarray:
            return 0
        if type(s) is not ndarray and type(s := if_plain_tensor(s)) is not ndarray:
            return 0
        count = read(y, s, self._negative, self._positive, self.filled, self._truth, self._scores)
        self.filled += count
        return count

    def rows(self, start: int, stop: int) -> Rows:
        return Rows(self._scores[start:stop], self._truth[start:stop])


_State = TypeVar("_State", bound=State)


class BufferedState(Generic[_State]):
    """A state, and the rows that wait to go into it. It too is a value, but for its tray."""

    __slots__ = ("_parts", "append_buffer")

    def __init__(
        self,
        state: _State,
        chunks: tuple[Rows, ...] = (),
        loose: tuple[Rows | Event, ...] = (),
        rows: int = 0,
        nbytes: int = 0,
        append_buffer: AppendBuffer | None = None,
        taken: int = 0,
    ) -> None:
        """The tray's rows from `taken` on wait too, beyond the `rows` that are counted here."""
        self._parts, self.append_buffer = (state, chunks, loose, rows, nbytes, taken), append_buffer

    @property
    def settings(self) -> Settings:
        return self._parts[0].settings

    @property
    def rows(self) -> int:
        state, _, _, rows, _, taken = self._parts
        return state.rows + rows + (self.append_buffer.filled - taken if self.append_buffer else 0)

    def plus(self, new: Rows | Event) -> BufferedState[_State]:
        """Return one in which these rows wait too."""
        state, chunks, loose, rows, nbytes, taken = self._parts
        # Folding first, in place, frees the old state while the caller still holds this object.
        if rows and state.is_due(rows, nbytes):
            del state, chunks, loose
            self.state()
            state, chunks, loose, rows, nbytes, taken = self._parts
        count, size = 1, 9
        if type(new) is Rows:
            count, size = len(new.scores), new.scores.nbytes + new.truth.nbytes
        if size >= _LOOSE_BYTES or len(loose) >= _MOST_LOOSE:
            chunks, loose = (*chunks, *_runs(loose), *_runs((new,))), ()
        else:
            loose += (new,)
        return BufferedState(
            state, chunks, loose, rows + count, nbytes + size, self.append_buffer, taken
        )

    def with_tray(self, append_buffer: AppendBuffer) -> BufferedState[_State]:
        """Return one in which the rows of this tray wait too, and any that it takes later."""
        old = self.append_buffer
        if old and self._parts[0].is_due(self._parts[3] + old.filled - self._parts[5], 0):
            self.state()
        state, chunks, loose, rows, nbytes, taken = self._parts
        new = BufferedState(state, chunks, loose, rows, nbytes, append_buffer)
        return new.plus(old.rows(taken, old.filled)) if old and taken < old.filled else new

    def trimmed(self) -> BufferedState[_State]:
        """Fold now if the waiting rows take much memory beside the state, which is one of many."""
        state, _, _, _, nbytes, _ = self._parts
        if nbytes >= max(_LOOSE_BYTES // 4, 4 * state.n_buckets):
            self.state()
        return self

    def state(self) -> _State:
        """Fold in every waiting row."""
        state, chunks, loose, rows, _, taken = self._parts
        waiting = [*chunks, *_runs(loose)] if rows else []
        if (append_buffer := self.append_buffer) and taken < append_buffer.filled:
            waiting.append(append_buffer.rows(taken, taken := append_buffer.filled))
        if waiting:
            state = state.plus(waiting)
            self._parts = state, (), (), 0, 0, taken
            del chunks, loose, waiting
            state.finished()
        return state


def _runs(items: tuple[Any, ...]) -> list[Rows]:
    """Join neighbours, but not those with weights to those without."""

    def form(item: Any) -> tuple[bool, bool]:
        return (True, item.weights is None) if type(item) is Rows else (False, item[2] is None)

    runs = itertools.groupby(items, form)
    return [(_joined if arrays else Rows.of_events)(list(run)) for (arrays, _), run in runs]


def _joined(chunks: list[Rows]) -> Rows:
    """Let equal keys share their memory too, as each batch brought its own."""
    rows = joined(chunks)
    if (
        len(chunks) > 1
        and rows.extra
        and "group" in rows.extra
        and rows.extra["group"].dtype == object
    ):
        return rows.beside("group", interned(rows.extra["group"].tolist())[1])
    return rows
