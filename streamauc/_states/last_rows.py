"""The state of a sliding window: its rows, and their ranks as a cache."""

from __future__ import annotations

from collections.abc import Collection

from streamauc._buckets import kernel
from streamauc._buckets.cells import EXACT
from streamauc._buckets.rows import Event, Rows
from streamauc._buckets.table import Table
from streamauc._inputs.settings import Settings
from streamauc._states.sorted_scores import Ranks, ranks_of

# Sorting the window afresh costs about as much as replacing one row in this many.
_REBUILD = 8


class RowLog:
    """Rows in the order that they came. With a `stop`, it stands for the last `size` before that.

    Whoever holds it keeps the stop. Rows are added past the stop, so they count only once the
    holder has taken the new one. It needs the holder's lock.
    """

    __slots__ = ("_most", "_ranks", "_table", "rows", "settings", "size")

    def __init__(self, settings: Settings, rows: list[Event]) -> None:
        self.settings, self.rows = settings, rows
        self.size: int = settings["size"]
        self._most = self.size + self.size // _REBUILD + 1000
        self._ranks: Ranks | None = None
        self._table: tuple[int, Table] | None = None

    def inside(self, stop: int) -> list[Event]:
        return self.rows[max(stop - self.size, 0) : stop]

    def plus(self, stop: int, new: Collection[Event]) -> tuple[RowLog, int]:
        """Return the log and the stop that have these rows too."""
        rows, end = self.rows, stop + len(new)
        if len(rows) > stop:  # they were never taken
            self._table = None
            del rows[stop:]
        rows += new
        if end <= self._most:
            return self, end
        log = RowLog(self.settings, rows[-self.size :])
        if (ranks := self._ranks) and self._is_near(ranks, end):
            # The ranks move to the new log, and this one would have to work them out again.
            ranks = self.ranks(end, keep=False)
            ranks.stop, log._ranks = self.size, ranks
        return log, self.size

    def _is_near(self, ranks: Ranks, stop: int) -> bool:
        return 0 <= _REBUILD * (stop - ranks.stop) <= min(stop, self.size) + 100

    def ranks(self, stop: int, keep: bool = True) -> Ranks:
        # While the ranks change, the log has none, so an exception costs only a rebuild.
        ranks, self._ranks = self._ranks, None
        rows, size = self.rows, self.size
        if ranks is not None and ranks.stop == stop - 1 >= size:
            ranks.swap(rows[stop - 1 - size], rows[stop - 1])
        elif ranks is not None and self._is_near(ranks, stop):
            for new in range(ranks.stop, stop):
                ranks.swap(rows[new - size] if new >= size else None, rows[new])
        else:
            inside = self.inside(stop)
            ranks = ranks_of(Rows.of_events(inside), self.size)
            ranks.weighted = sum(row[2] is not None for row in inside)
        ranks.stop = stop
        if keep:
            self._ranks = ranks
        return ranks

    def table(self, stop: int) -> Table:
        cached = self._table
        if cached is None or cached[0] != stop:
            self._table = cached = (
                stop,
                kernel.fold(Table(), Rows.of_events(self.inside(stop)), EXACT),
            )
        return cached[1]


def as_tuples(rows: Rows, last: int) -> list[Event]:
    scores, positive = (rows.scores[-last:] + 0.0).tolist(), rows.truth[-last:].tolist()
    weights = [None] * len(scores) if rows.weights is None else rows.weights[-last:].tolist()
    return list(zip(scores, positive, weights, strict=True))
