"""The stored rows of a sliding window, in the order in which they were joined.

A row's `numbers` are two float64s: its score, and its weight or NaN. A window has None for that
NaN. Rows of weight 0 never get here. A label is one character, "1" or "0".
"""

from __future__ import annotations

import json
from typing import Any, NamedTuple

import numpy as np

from streamauc._monitor.events.codec import NEGATIVE, POSITIVE
from streamauc._monitor.events.records import Records
from streamauc._monitor.store.database import Database
from streamauc._monitor.store.progress import Housekeeping
from streamauc._sketch.rows import Event


class Bookmark(NamedTuple):
    """How far a reader has come: the count of edits then, and the last row that it read.

    An edit corrects or takes back rows. The default matches no count, so it reads all rows.
    """

    edits: int = -1
    last_number: int = 0


class NewRows(NamedTuple):
    """The rows that a reader lacks, and its bookmark once it has them."""

    rows: list[Event]
    #: Whether they take the place of all that the reader has, as some of those have changed.
    is_whole: bool
    bookmark: Bookmark


class LastRows:
    """Reads and writes the last `size` rows to be joined."""

    def __init__(
        self, database: Database, size: int, state: Housekeeping, doubtful_from: int | None
    ) -> None:
        """`state` is updated in place.

        Rows from the time `doubtful_from` on may yet be taken back. So the older rows that they
        push out of the window stay in the table, to return if that happens.
        """
        self._database = database
        self._size = size
        self._state = state
        self._doubtful_from = doubtful_from
        self._inside = f"(select * from last_rows order by number desc limit {size})"

    def append(self, records: Records) -> None:
        """Add new rows, which push the oldest out."""
        last = records[-self._size :]
        self._append(
            [column.tolist() for column in (last.time, last.arrival, last.numbers, last.label)]
        )

    def append_rows(self, rows: list[Event]) -> None:
        """Add rows that have no records and no times, as a window holds them."""
        pairs = [(score, weight or np.nan) for score, _, weight in rows]
        numbers = np.array(pairs, "<f8").reshape(-1, 2).view("V16").reshape(-1)
        labels = [POSITIVE if is_positive else NEGATIVE for _, is_positive, _ in rows]
        nothing = [None] * len(rows)
        self._append([nothing, nothing, numbers.tolist(), labels])

    def correct(self, records: Records) -> None:
        """Give those of these rows that are still inside their new labels."""
        for label in (NEGATIVE, POSITIVE):
            self._edit(f"update last_rows set label = '{label}'", records[records.label == label])

    def withdraw(self, records: Records) -> None:
        """Take back those of these rows that are still inside."""
        self._state.last_rows -= self._edit("delete from last_rows", records)

    def since(self, bookmark: Bookmark) -> NewRows:
        """Give the rows that have come since a bookmark, or all of them if any was edited."""
        is_whole = bookmark.edits != self._state.last_rows_edits
        after = 0 if is_whole else bookmark.last_number
        # Without "limit -1", which is no limit, SQLite may drop the order of a subquery.
        ((last, numbers, labels),) = self._database.read(
            "select max(number), group_concat(hex(numbers), ''), group_concat(label, '')"
            " from (select * from (select * from last_rows where number > ?"
            " order by number desc limit ?) order by number limit -1)",
            after,
            self._size,
        )
        scores, weights = np.frombuffer(bytes.fromhex(numbers or ""), "<f8").reshape(-1, 2).T
        rows: list[Event] = []
        columns = zip(scores.tolist(), labels or "", weights.tolist(), strict=True)
        for score, label, weight in columns:
            rows.append((score, label == POSITIVE, weight if weight > 0 else None))
        return NewRows(rows, is_whole, Bookmark(self._state.last_rows_edits, last or after))

    def times(self) -> tuple[int | None, int | None]:
        """Give the times of the oldest and the newest row."""
        ((oldest, newest),) = self._database.read(
            f"select min(time), max(time) from {self._inside}"
        )
        return oldest, newest

    def encode(self) -> list[list[Any]]:
        """Give each row's time, arrival, `numbers` in hexadecimal and label, oldest first."""
        sql = f"select time, arrival, hex(numbers), label from {self._inside} order by number"
        return list(map(list, self._database.read(sql)))

    def decode(self, saved: list[list[Any]]) -> None:
        """Check the rows that `encode` has given, and add them."""
        if not saved:
            return
        times, arrivals, texts, labels = map(list, zip(*saved, strict=True))
        numbers = list(map(bytes.fromhex, texts))
        scores, weights = np.frombuffer(b"".join(numbers), "<f8").reshape(len(saved), 2).T
        is_sound = (
            not (np.isnan(scores).any() or (weights <= 0).any())
            and set(labels) <= {NEGATIVE, POSITIVE}
            and set(map(type, times + arrivals)) <= {int, type(None)}
        )
        if not is_sound or len(saved) > self._size:
            raise ValueError("its rows do not fit the window")
        self._append([times, arrivals, numbers, labels])

    def _append(self, columns: list[list[Any]]) -> None:
        """Insert columns of times, arrivals, `numbers` and labels, and drop the oldest rows."""
        sql = "insert into last_rows (time, arrival, numbers, label) {rows}"
        self._database.write_rows(sql, columns)
        self._state.last_rows += len(columns[0])
        excess = self._state.last_rows - self._size
        if excess > 0 and self._doubtful_from is not None:
            sql = "select count(*) from last_rows where time >= ?"
            excess -= self._database.value(sql, self._doubtful_from)
        if excess > 0:
            self._state.last_rows -= self._database.write(
                "delete from last_rows where number in"
                " (select number from last_rows order by number limit ?)",
                excess,
            )

    def _edit(self, statement: str, records: Records) -> int:
        """Run an update or a delete on the rows of these records, and return how many changed."""
        if len(records) == 0:
            return 0
        changed = self._database.write(
            f"{statement} where arrival in (select value from json_each(?))",
            json.dumps(records.arrival.tolist()),
        )
        if changed:
            self._state.last_rows_edits += 1
        return changed
