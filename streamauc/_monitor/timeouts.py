"""How long events wait for each other."""

from typing import Any

import numpy as np


class Timeout:
    """`label_timeout`, on a clock that stands still during pauses. Times are in microseconds.

    A pause is a stretch in which a monitor of events without times was not running. Labels that
    were written meanwhile get their times only afterwards, and must not be late for that.
    """

    def __init__(self, length: int, pauses: list[list[int]]) -> None:
        self._length = length
        self._edges = np.array(pauses, np.int64).reshape(-1)
        # The time spent in pauses up to each edge.
        lengths = np.diff(self._edges, prepend=self._edges[:1])
        lengths[::2] = 0
        self._paused = lengths.cumsum()

    def allows(self, earlier: Any, later: Any) -> Any:
        """Say whether two times, or two arrays of them, are within the timeout of each other."""
        return abs(self._running(later) - self._running(earlier)) <= self._length

    def oldest_at(self, now: int) -> int:
        """Give the earliest time of an event that may still wait."""
        oldest = int(self._running(now)) - self._length
        if len(self._edges):
            oldest += int(np.interp(oldest, self._edges - self._paused, self._paused))
        return oldest

    def _running(self, time: Any) -> Any:
        if len(self._edges):
            return time - np.interp(time, self._edges, self._paused)
        return time
