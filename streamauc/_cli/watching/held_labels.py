"""Holds files' labels on disk until their turn comes.

A label joins only within the label timeout of its prediction, and a monitor forgets predictions
after that. So beside a long backlog, files can be logged neither before the events nor after them.
Instead each label is logged when its prediction is, or when the events reach the label's own time.
"""

from __future__ import annotations

import base64
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from streamauc._arrays import Array

if TYPE_CHECKING:
    from streamauc._cli.watching.label_rows import LabelBatch

#: A label's key has its file's number above this many bits, and its row below.
_ROW_BITS = 40
_BATCH_ROWS = 50_000


@dataclass
class RowSet:
    """Some rows of a file, as a bit for each."""

    bits: bytearray = field(default_factory=bytearray)

    @classmethod
    def of_first(cls, count: int) -> RowSet:
        whole_bytes, rest = divmod(count, 8)
        return cls(bytearray(b"\xff" * whole_bytes + bytes([(1 << rest) - 1])))

    @classmethod
    def from_text(cls, text: str) -> RowSet:
        return cls(bytearray(zlib.decompress(base64.b64decode(text))))

    def to_text(self) -> str:
        return base64.b64encode(zlib.compress(self.bits, 1)).decode()

    def lacks(self, rows: Array) -> Array:
        """Which of these rising rows are not in the set. It makes room for them."""
        if len(rows):
            self.bits.extend(bytes(max(int(rows[-1]) // 8 + 1 - len(self.bits), 0)))
        return np.asarray(np.frombuffer(self.bits, np.uint8)[rows >> 3] >> (rows & 7) & 1 == 0)

    def discard(self, row: int) -> None:
        if 0 <= row < 8 * len(self.bits):
            self.bits[row >> 3] &= ~(1 << (row & 7))

    def add(self, row: int) -> bool:
        """Say whether it is new."""
        bit = 1 << (row & 7)
        is_new = not self.bits[row >> 3] & bit
        self.bits[row >> 3] |= bit
        return is_new


@dataclass
class HeldFile:
    path: str
    number: int
    #: The rows that the monitor has had, in this run or an earlier one.
    logged: RowSet
    #: How many of its labels are still held.
    count: int = 0
    #: All rows before this one have been taken.
    next_row: int = 0


class Label(NamedTuple):
    file: HeldFile
    id: str
    value: Any
    time: float | None


class HeldLabels:
    """They are in a private, temporary database, of which even a kill leaves no trace."""

    def __init__(self) -> None:
        self._database: sqlite3.Connection | None = None
        self._files_opened = 0
        self._has_indexes = False
        #: The files that have been read to their end, by their numbers.
        self._files: dict[int, HeldFile] = {}
        #: The earliest time of a label that is still held, if any has one.
        self.next_time: float | None = None

    def open_file(self, path: str, logged: RowSet) -> HeldFile:
        """Start on a file. None of its labels is given out until it is admitted."""
        self._files_opened += 1
        return HeldFile(path, self._files_opened, logged)

    def add(self, file: HeldFile, batch: LabelBatch) -> None:
        """Hold those of the batch's labels that the monitor has not had."""
        new = file.logged.lacks(batch.rows)
        keys = batch.rows[new] + (file.number << _ROW_BITS)
        columns = (keys, batch.ids[new], batch.labels[new], batch.times[new])
        rows = zip(*(column.tolist() for column in columns), strict=True)
        with _as_os_error(), self._connection() as database:
            database.executemany("INSERT INTO labels VALUES (?, ?, ?, ?)", rows)  # NaN is NULL
        file.count += len(keys)
        times = batch.times[new & ~np.isnan(batch.times)]
        if len(times) and (self.next_time is None or times.min() < self.next_time):
            self.next_time = float(times.min())

    def admit(self, file: HeldFile) -> None:
        self._files[file.number] = file

    def drop(self, file: HeldFile) -> None:
        self._files.pop(file.number, None)

    def take_by_id(self, key: str) -> list[Label]:
        """Take the labels of this id that have no time."""
        query = "SELECT * FROM labels WHERE id = ? AND time IS NULL ORDER BY key"
        try:
            return self._taken(self._indexed().execute(query, (key,)).fetchall())
        except UnicodeEncodeError:  # JSON can spell ids that no file of labels can
            return []

    def take_until(self, time: float) -> list[Label]:
        """Take a batch of the labels with times up to this one. No file may be half read."""
        database = self._indexed()
        query = "SELECT * FROM labels WHERE time <= ? ORDER BY time, key LIMIT ?"
        found = database.execute(query, (time, _BATCH_ROWS)).fetchall()
        with _as_os_error(), database:
            keys = ((row[0],) for row in found)
            database.executemany("DELETE FROM labels WHERE key = ?", keys)
        query = "SELECT min(time) FROM labels WHERE time IS NOT NULL"
        (self.next_time,) = database.execute(query).fetchone()
        return self._taken(found)

    def take_from(self, file: HeldFile) -> list[Label]:
        """Take the next batch of a file's labels, in its order."""
        first = file.number << _ROW_BITS
        query = "SELECT * FROM labels WHERE key >= ? AND key < ? ORDER BY key LIMIT ?"
        bounds = (first + file.next_row, first + (1 << _ROW_BITS), _BATCH_ROWS)
        found = self._connection().execute(query, bounds).fetchall()
        if found:
            file.next_row = found[-1][0] - first + 1
        return self._taken(found)

    def clear(self) -> None:
        """Give the disk back. Call it when no file is held or being read."""
        if self._database is not None:
            self._database.close()
        self._database = None
        self._has_indexes = False
        self.next_time = None

    def _taken(self, rows: list[Any]) -> list[Label]:
        labels = []
        for key, id, value, time in rows:
            number, row = divmod(key, 1 << _ROW_BITS)
            file = self._files.get(number)
            if file is not None and file.logged.add(row):
                file.count -= 1
                labels.append(Label(file, id, value, time))
        return labels

    def _connection(self) -> sqlite3.Connection:
        if self._database is None:
            self._database = sqlite3.connect("")
            self._database.execute("PRAGMA journal_mode = OFF")
            self._database.execute("PRAGMA cache_size = -32000")
            self._database.execute("CREATE TABLE labels (key INTEGER PRIMARY KEY, id, label, time)")
        return self._database

    def _indexed(self) -> sqlite3.Connection:
        """Only a backlog needs the indexes, and they are made far faster after the rows."""
        database = self._connection()
        if not self._has_indexes:
            with _as_os_error():
                database.execute("CREATE INDEX by_id ON labels (id) WHERE time IS NULL")
                database.execute("CREATE INDEX by_time ON labels (time) WHERE time IS NOT NULL")
            self._has_indexes = True
        return database


class NoRoomError(OSError):
    """The temporary folder cannot take the labels. That is no fault of their file's."""


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise NoRoomError(
            f"the temporary folder cannot hold the labels ({error}); free some room, or set TMPDIR"
        ) from None
