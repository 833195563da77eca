"""Takes the usual batches of two classes in one call to the kernel each."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import ndarray

from streamauc._buckets.rows import Rows
from streamauc._inputs.columns import PIECE, if_plain_tensor
from streamauc._inputs.labels import BinaryLabels
from streamauc._kernel import read

_SCORE_TYPES = (np.dtype(np.float32), np.dtype(np.float64))


class Tray:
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
    def holding(cls, labels: BinaryLabels, y: Any, s: Any, last: Tray | None) -> Tray | None:
        """Start one with this batch. It has twice the room that the last one used."""
        s = if_plain_tensor(s)
        if not (labels.small and type(s) is ndarray and s.dtype in _SCORE_TYPES):
            return None
        tray = cls(labels.small, s.dtype, min(max(s.size, 2 * last.filled if last else 0), PIECE))
        return tray if tray.take(y, s) else None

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
