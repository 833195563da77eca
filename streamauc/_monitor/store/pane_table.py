"""How many records, predictions and labels each pane has.

A pane's number is its start divided by the window's `step`. A range of panes runs from `start` up
to, but not including, `stop`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from streamauc._arrays import Array, Ints
from streamauc._monitor.store.database import Database
from streamauc._sketch.key_arrays import factorized


class PaneTotals(NamedTuple):
    """What to add to the panes' totals for some records.

    Each field is one number for all of the records, or an array with one for each. The fields are
    columns of the table `panes`, and their names and order are part of the saved format.
    """

    #: The records that are stored.
    records: Array | int = 0
    #: The predictions, and those with a label, whether or not their records are still stored.
    predictions: Array | int = 0
    labelled: Array | int = 0
    #: The stored predictions that have no label.
    unlabelled: Array | int = 0
    #: The rows that the window has.
    counted: Array | int = 0


_ADD = (
    "insert into panes {rows} on conflict (pane) do update set "
    + "".join(f"{name} = {name} + excluded.{name}, " for name in PaneTotals._fields)
    + "last_arrival = max(last_arrival, excluded.last_arrival)"
)


class PaneTable:
    """Reads and writes the panes' totals. A `name` is that of a field of `PaneTotals`."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, panes: Ints, totals: PaneTotals, *, sign: int = 1, arrival: int = 0) -> None:
        """Add to the totals, or with a `sign` of -1 take from them. `panes` has each record's pane.

        `arrival` is the newest event's number, by which `undisturbed` knows that a pane changed.
        """
        if len(panes) == 0:
            return
        distinct, places = factorized(panes)
        sizes = np.bincount(places)
        columns = []
        for amounts in totals:
            sums = np.bincount(places, amounts) if np.ndim(amounts) else amounts * sizes
            columns.append((sign * sums).astype(np.int64).tolist())
        self._database.write_rows(_ADD, [distinct.tolist(), *columns, [arrival] * len(distinct)])

    def oldest_with(self, name: str, start: int, stop: int) -> int | None:
        """Give the first pane from `start` up to `stop` whose total of this name is not 0."""
        return self._first(name, start, stop, "asc")

    def newest_with(self, name: str, start: int, stop: int) -> int | None:
        """Give the last pane from `start` up to `stop` whose total of this name is not 0."""
        return self._first(name, start, stop, "desc")

    def total(self, name: str, start: int, stop: int) -> int:
        """Add up the totals of this name over a range of panes."""
        sql = f"select sum({name}) from panes where pane >= ? and pane < ?"
        return self._database.value(sql, start, stop) or 0

    def each(self, name: str, start: int, stop: int) -> dict[int, int]:
        """Give the totals of this name that are not 0, by pane."""
        sql = f"select pane, {name} from panes where pane >= ? and pane < ? and {name} > 0"
        return dict(self._database.read(sql, start, stop))

    def undisturbed(self, stop: int, arrival: int) -> dict[int, int]:
        """Count the records of each pane before `stop` that has not changed since `arrival`."""
        sql = "select pane, records from panes where pane < ? and records > 0 and last_arrival <= ?"
        return dict(self._database.read(sql, stop, arrival))

    def seal(self, pane: int) -> None:
        """Note that a pane's records have been deleted."""
        self._database.write("update panes set records = 0, unlabelled = 0 where pane = ?", pane)

    def forget_rows(self) -> None:
        """Note that the window has been emptied."""
        self._database.write("update panes set counted = 0")

    def rows_without_records(self, stop: int) -> int:
        """Count the rows in the panes before `stop` that have no records."""
        sql = "select sum(counted) from panes where pane < ? and records = 0"
        return self._database.value(sql, stop) or 0

    def forget(self, stop: int) -> list[int]:
        """Forget the panes before `stop` that have no records, and give their numbers."""
        which = "from panes where pane < ? and records = 0"
        panes = [pane for (pane,) in self._database.read(f"select pane {which}", stop)]
        self._database.write(f"delete {which}", stop)
        return panes

    def encode(self) -> Ints:
        """Give a line for each pane: its number, and then its totals."""
        rows = self._database.read(
            f"select pane, {', '.join(PaneTotals._fields)} from panes"
            " where records > 0 or predictions > 0 order by pane"
        )
        return np.array(rows, np.int64).reshape(-1, 1 + len(PaneTotals._fields))

    def decode(self, saved: Ints) -> None:
        """Add the totals that `encode` has given."""
        panes, *totals = saved.astype(np.int64, casting="equiv").T
        if len(totals) != len(PaneTotals._fields) or (saved[:, 1:] < 0).any():
            raise ValueError("a pane has impossible totals")
        self.add(panes, PaneTotals(*totals))

    def _first(self, name: str, start: int, stop: int, order: str) -> int | None:
        """Give the first pane in this order whose total of this name is not 0."""
        sql = f"select pane from panes where pane >= ? and pane < ? and {name} > 0"
        pane: int | None = self._database.value(f"{sql} order by pane {order} limit 1", start, stop)
        return pane
