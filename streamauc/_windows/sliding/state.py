"""The state of a sliding window: its rows, and as caches, their order."""

from __future__ import annotations

from collections.abc import Collection

from streamauc._inputs.settings import Settings
from streamauc._sketch.rows import Event, Rows
from streamauc._windows.sliding.sorted_rows import SortedRows
from streamauc._windows.sliding.sorted_scores import Ranks, ranks_of

# Sorting the window afresh costs about as much as replacing one row in this many.
_REBUILD = 8
# A pass over the sorted rows costs about as much as replacing a few, and one in this many.
_FEW, _PASS = 32, 2048


class RowLog:
    """Rows in the order that they came. With a `stop`, it stands for the last `size` before that.

    Whoever holds it keeps the stop. Rows are added past the stop, so they count only once the
    holder has taken the new one. It needs the holder's lock.
    """

    __slots__ = (
        "_asked",
        "_few",
        "_most",
        "_offset",
        "_ranks",
        "_sorted",
        "rows",
        "settings",
        "size",
    )

    def __init__(self, settings: Settings, rows: list[Event]) -> None:
        self.settings, self.rows = settings, rows
        self.size: int = settings["size"]
        self._most = self.size + self.size // _REBUILD + 1000
        self._few = _FEW + self.size // _PASS
        #: How many rows came before the first that is here, and the stop of the last query.
        self._offset = self._asked = 0
        self._ranks: Ranks | None = None
        self._sorted = SortedRows()

    def inside(self, stop: int) -> list[Event]:
        return self.rows[max(stop - self.size, 0) : stop]

    def plus(self, stop: int, new: Collection[Event]) -> tuple[RowLog, int]:
        """Return the log and the stop that have these rows too."""
        rows, end = self.rows, stop + len(new)
        if len(rows) > stop:  # they were never taken
            self._sorted = SortedRows()
            del rows[stop:]
        rows += new
        if end <= self._most:
            return self, end
        log = RowLog(self.settings, rows[-self.size :])
        log._offset, log._sorted = self._offset + end - self.size, self._sorted
        log._asked = self._asked - (end - self.size)
        if (ranks := self._ranks) and self._is_near(ranks, end):
            # The ranks move to the new log, and this one would have to work them out again.
            ranks = self._taken_ranks(end)
            ranks.stop, log._ranks = self.size, ranks
        return log, self.size

    def _is_near(self, ranks: Ranks, stop: int) -> bool:
        return 0 <= _REBUILD * (stop - ranks.stop) <= min(stop, self.size) + 100

    def ranks(self, stop: int) -> Ranks | None:
        """Give the ranks, unless so many rows have come that `sorted_rows` is quicker."""
        ranks = self._ranks
        if ranks is not None and ranks.stop == stop - 1 >= self.size:
            self._ranks = None
            ranks.swap(self.rows[stop - 1 - self.size], self.rows[stop - 1])
            ranks.stop = stop
        elif ranks is None or ranks.stop != stop:
            step, self._asked = stop - max(self._asked, ranks.stop if ranks else self._asked), stop
            if not 0 < step <= self._few:
                return None
            ranks = self._taken_ranks(stop)
        self._ranks = ranks
        return ranks

    def _taken_ranks(self, stop: int) -> Ranks:
        # While the ranks change, the log has none, so an exception costs only a rebuild.
        ranks, self._ranks = self._ranks, None
        rows, size = self.rows, self.size
        if ranks is not None and self._is_near(ranks, stop):
            for new in range(ranks.stop, stop):
                ranks.swap(rows[new - size] if new >= size else None, rows[new])
        else:
            inside = self.inside(stop)
            ranks = ranks_of(Rows.of_events(inside), self.size)
            ranks.weighted = sum(row[2] is not None for row in inside)
        ranks.stop = stop
        return ranks

    def sorted_rows(self, stop: int) -> SortedRows:
        known, end = self._sorted, self._offset + stop
        if known.end > end:  # it has rows that were never taken
            known = SortedRows()
        if known.end < end:
            new = self.rows[max(known.end - self._offset, stop - self.size, 0) : stop]
            self._sorted = known = known.plus(new, end, self.size)
        return known


def as_tuples(rows: Rows, last: int) -> list[Event]:
    scores, positive = (rows.scores[-last:] + 0.0).tolist(), rows.truth[-last:].tolist()
    weights = [None] * len(scores) if rows.weights is None else rows.weights[-last:].tolist()
    return list(zip(scores, positive, weights, strict=True))
