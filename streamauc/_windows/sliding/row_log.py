"""A sliding window's log: its rows in the order that they came, with two caches of their ranking.

`Ranks` catch up by one *swap* for each new row, which adds it and removes the row that left.
`SortedRows` catch up by one *pass* over the whole window, however many rows are new.
"""

from __future__ import annotations

from collections.abc import Collection

from streamauc._inputs.settings import Settings
from streamauc._sketch.rows import Event, Rows
from streamauc._windows.sliding.ranks import Ranks, ranks_of
from streamauc._windows.sliding.sorted_rows import SortedRows

# One swap costs about as much as sorting this many rows.
_ROWS_PER_SWAP_IN_SORT = 8
# A pass costs about as much as `_SWAPS_IN_PASS + size / _ROWS_PER_SWAP_IN_PASS` swaps.
_SWAPS_IN_PASS = 32
_ROWS_PER_SWAP_IN_PASS = 2048
# Any log has room for this many more rows, so that a small window's is not cut every few rows.
_SPARE_ROWS = 1000


class RowLog:
    """A list of rows. The window holds it with an index `stop`, and has the last `size` before it.

    A window is too large to copy for each row, so the list changes in place. New rows are appended
    past the stop, and count only once the window has taken the new stop. So an exception leaves no
    half batch. The caller must hold the window's lock.
    """

    __slots__ = (
        "_cut_rows",
        "_last_asked",
        "_most_rows",
        "_most_swaps",
        "_ranks",
        "_sorted",
        "rows",
        "settings",
        "size",
    )

    def __init__(self, settings: Settings, rows: list[Event]) -> None:
        self.settings = settings
        self.rows = rows
        self.size: int = settings["size"]
        #: Past this length, the rows that have left the window are cut off.
        self._most_rows = self.size + self.size // _ROWS_PER_SWAP_IN_SORT + _SPARE_ROWS
        #: With more new rows than this, a pass over the sorted rows is quicker than the ranks.
        self._most_swaps = _SWAPS_IN_PASS + self.size // _ROWS_PER_SWAP_IN_PASS
        #: How many rows have been cut off before the first that is here.
        self._cut_rows = 0
        #: The stop at the last query that found the ranks missing or out of date.
        self._last_asked = 0
        self._ranks: Ranks | None = None
        self._sorted = SortedRows()

    def inside(self, stop: int) -> list[Event]:
        """Return the rows that are inside the window."""
        return self.rows[max(stop - self.size, 0) : stop]

    def plus(self, stop: int, new: Collection[Event]) -> tuple[RowLog, int]:
        """Return the log and the stop that have these rows too."""
        rows = self.rows
        if len(rows) > stop:
            # An exception kept the window from taking the last rows that were appended.
            self._sorted = SortedRows()
            del rows[stop:]
        rows += new
        new_stop = stop + len(new)
        if new_stop <= self._most_rows:
            return self, new_stop
        return self._cut(new_stop), self.size

    def _cut(self, stop: int) -> RowLog:
        """Return a new log with just the rows inside, and hand the caches over to it."""
        cut_rows = stop - self.size
        log = RowLog(self.settings, self.rows[-self.size :])
        log._cut_rows = self._cut_rows + cut_rows
        log._last_asked = self._last_asked - cut_rows
        log._sorted = self._sorted
        if self._ranks and self._can_catch_up(self._ranks, stop):
            ranks = self._take_ranks(stop)
            ranks.stop = self.size
            log._ranks = ranks
        return log

    def ranks(self, stop: int) -> Ranks | None:
        """Return the ranks, or None if so many rows have come that `sorted_rows` is quicker."""
        ranks = self._ranks
        if ranks is not None and ranks.stop == stop - 1 >= self.size:
            # This is the usual case: one row has come into a full window.
            self._ranks = None
            ranks.swap(self.rows[stop - 1 - self.size], self.rows[stop - 1])
            ranks.stop = stop
        elif ranks is None or ranks.stop != stop:
            # Ranks pay only if queries come every few rows, so this goes by the gap since the last.
            last_query = max(self._last_asked, ranks.stop) if ranks else self._last_asked
            self._last_asked = stop
            if not 0 < stop - last_query <= self._most_swaps:
                return None
            ranks = self._take_ranks(stop)
        self._ranks = ranks
        return ranks

    def _can_catch_up(self, ranks: Ranks, stop: int) -> bool:
        """Say whether swapping in the rows that these ranks lack is quicker than sorting afresh."""
        # This is in rows. The 100 stands for the fixed cost of any sort.
        sort_cost = min(stop, self.size) + 100
        return 0 <= _ROWS_PER_SWAP_IN_SORT * (stop - ranks.stop) <= sort_cost

    def _take_ranks(self, stop: int) -> Ranks:
        """Take the ranks out of the log, and bring them up to this stop.

        The log has none while they change, so an exception costs only a new sort.
        """
        ranks = self._ranks
        self._ranks = None
        if ranks is not None and self._can_catch_up(ranks, stop):
            for place in range(ranks.stop, stop):
                leaving = self.rows[place - self.size] if place >= self.size else None
                ranks.swap(leaving, self.rows[place])
        else:
            inside = self.inside(stop)
            ranks = ranks_of(Rows.of_events(inside), self.size)
            ranks.weighted_rows = sum(weight is not None for _, _, weight in inside)
        ranks.stop = stop
        return ranks

    def sorted_rows(self, stop: int) -> SortedRows:
        """Return the rows inside the window in order of score."""
        known = self._sorted
        end = self._cut_rows + stop
        if known.end > end:
            # It has rows that the window never took.
            known = SortedRows()
        if known.end < end:
            first_new = max(known.end - self._cut_rows, stop - self.size, 0)
            known = known.plus(self.rows[first_new:stop], end, self.size)
            self._sorted = known
        return known


def as_events(rows: Rows, last: int) -> list[Event]:
    """Return the last so many of these rows in the form that the log keeps."""
    # Adding zero turns -0.0 into 0.0.
    scores = (rows.scores[-last:] + 0.0).tolist()
    are_positive = rows.truth[-last:].tolist()
    weights = [None] * len(scores) if rows.weights is None else rows.weights[-last:].tolist()
    return list(zip(scores, are_positive, weights, strict=True))
