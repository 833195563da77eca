"""Keeps on disk the labels that have been read from files, until they are due.

`loader` adds the labels, and `schedule` takes them: by id, by time, or in the order of their file.
Each file has a bitmap of the rows that have been logged with the monitor, so none is taken twice.
"""

from __future__ import annotations

import base64
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from streamauc._arrays import Array
from streamauc._cli.watching.label_files.rows import LabelBatch

#: A label's key is its file's number times this, plus its row. So keys sort in the files' order.
_KEYS_PER_FILE = 1 << 40
#: The most labels that one call takes by time, or from one file.
_MOST_TAKEN = 50_000
_CACHE_KIB = 32_000


class NoRoomError(OSError):
    """The temporary folder cannot take the labels. That is not the fault of their file."""


@dataclass
class RowBitmap:
    """A set of row numbers. Row `r` is bit `r % 8` of byte `r // 8`."""

    bits: bytearray = field(default_factory=bytearray)

    @classmethod
    def of_first(cls, count: int) -> RowBitmap:
        """Make the set of the rows before `count`."""
        full_bytes, more_bits = divmod(count, 8)
        bits = bytearray(b"\xff" * full_bytes)
        bits.append((1 << more_bits) - 1)
        return cls(bits)

    @classmethod
    def from_text(cls, text: str) -> RowBitmap:
        """Read what `to_text` returned."""
        return cls(bytearray(zlib.decompress(base64.b64decode(text))))

    def to_text(self) -> str:
        """Compress the set for a checkpoint. This form and the order of bits must not change."""
        return base64.b64encode(zlib.compress(self.bits, level=1)).decode()

    def make_room_for(self, row: int) -> None:
        """Grow the bitmap so that it has a bit for this row, and for all before it."""
        missing_bytes = row // 8 + 1 - len(self.bits)
        if missing_bytes > 0:
            self.bits.extend(bytes(missing_bytes))

    def lacks(self, rows: Array) -> Array:
        """Return whether each of these rows is absent. There must be room for them."""
        row_bytes = np.frombuffer(self.bits, np.uint8)[rows // 8]
        row_bits = (row_bytes >> (rows % 8)) & 1
        return np.asarray(row_bits == 0)

    def add(self, row: int) -> bool:
        """Add a row for which there is room. Return whether it is new."""
        index = row // 8
        bit = 1 << (row % 8)
        is_new = not self.bits[index] & bit
        self.bits[index] |= bit
        return is_new

    def discard(self, row: int) -> None:
        """Remove a row, if it is in the set."""
        if 0 <= row < 8 * len(self.bits):
            self.bits[row // 8] &= ~(1 << (row % 8))


@dataclass
class PendingFile:
    """One reading of a file of labels."""

    path: str
    #: It differs for each reading, so the labels of a replaced file are never taken for new ones.
    number: int
    #: The rows that the monitor has had, in this run or an earlier one.
    logged: RowBitmap
    #: The rows that have been read, counting those that lack an id or a label.
    row_count: int = 0
    #: How many of its labels have not been taken yet.
    pending_count: int = 0
    #: All rows before this one have been taken.
    next_row: int = 0

    @property
    def first_key(self) -> int:
        """The key of the label in row 0."""
        return self.number * _KEYS_PER_FILE


class PendingLabel(NamedTuple):
    """A label that has been taken, and must be logged."""

    file: PendingFile
    id: str
    value: Any
    #: In epoch seconds, if the file gives one.
    time: float | None


class PendingLabels:
    """Holds the labels in a private, temporary database, of which even a kill leaves no trace."""

    def __init__(self) -> None:
        self._database: sqlite3.Connection | None = None
        self._has_indexes = False
        self._files_started = 0
        #: The files whose labels may be taken, by their numbers.
        self._released_files: dict[int, PendingFile] = {}
        #: The earliest time of any label in the database, if any has one.
        self.earliest_time: float | None = None

    def start_file(self, path: str, logged: RowBitmap) -> PendingFile:
        """Begin a file. None of its labels is given out until it is released, as it may be bad."""
        self._files_started += 1
        return PendingFile(path, self._files_started, logged)

    def add(self, file: PendingFile, batch: LabelBatch) -> None:
        """Store those of a batch's labels that the monitor has not had."""
        if len(batch.rows):
            file.logged.make_room_for(int(batch.rows[-1]))
        is_new = file.logged.lacks(batch.rows)
        keys = file.first_key + batch.rows[is_new]
        times = batch.times[is_new]
        rows = zip(
            keys.tolist(),
            batch.ids[is_new].tolist(),
            batch.labels[is_new].tolist(),
            times.tolist(),  # SQLite stores NaN as NULL.
            strict=True,
        )
        with _reporting_full_disk(), self._connection() as database:
            database.executemany("INSERT INTO labels VALUES (?, ?, ?, ?)", rows)
        file.row_count = batch.end_row
        file.pending_count += len(keys)

        if not np.isnan(times).all():
            earliest_time = float(np.nanmin(times))
            if self.earliest_time is None or earliest_time < self.earliest_time:
                self.earliest_time = earliest_time

    def release(self, file: PendingFile) -> None:
        """Let the labels of a file be taken, once it has been read to its end."""
        self._released_files[file.number] = file

    def drop(self, file: PendingFile) -> None:
        """Give out no more of a file's labels."""
        self._released_files.pop(file.number, None)

    def take_by_id(self, event_id: str) -> list[PendingLabel]:
        """Take the labels that have this id, and no time."""
        query = "SELECT * FROM labels WHERE id = ? AND time IS NULL ORDER BY key"
        try:
            rows = self._indexed_connection().execute(query, (event_id,)).fetchall()
        except UnicodeEncodeError:  # JSON can spell ids that no file of labels can.
            return []
        return self._mark_as_logged(rows)

    def take_until(self, time: float) -> list[PendingLabel]:
        """Take a batch of the labels with times up to this one.

        This deletes them, so no file may be half read: its labels would be lost.
        """
        database = self._indexed_connection()
        query = "SELECT * FROM labels WHERE time <= ? ORDER BY time, key LIMIT ?"
        rows = database.execute(query, (time, _MOST_TAKEN)).fetchall()
        with _reporting_full_disk(), database:
            keys = [(key,) for key, _, _, _ in rows]
            database.executemany("DELETE FROM labels WHERE key = ?", keys)
        query = "SELECT min(time) FROM labels WHERE time IS NOT NULL"
        (self.earliest_time,) = database.execute(query).fetchone()
        return self._mark_as_logged(rows)

    def take_from(self, file: PendingFile) -> list[PendingLabel]:
        """Take the next batch of a file's labels, in their order."""
        start_key = file.first_key + file.next_row
        stop_key = file.first_key + _KEYS_PER_FILE
        query = "SELECT * FROM labels WHERE key >= ? AND key < ? ORDER BY key LIMIT ?"
        rows = self._connection().execute(query, (start_key, stop_key, _MOST_TAKEN)).fetchall()
        if rows:
            last_key, _, _, _ = rows[-1]
            file.next_row = last_key - file.first_key + 1
        return self._mark_as_logged(rows)

    def clear(self) -> None:
        """Free the disk space. Call this when no file is waiting or being read."""
        if self._database is not None:
            self._database.close()
        self._database = None
        self._has_indexes = False
        self.earliest_time = None

    def _mark_as_logged(self, rows: list[Any]) -> list[PendingLabel]:
        """Mark the database's rows in their files' bitmaps, and return those not marked before."""
        labels = []
        for key, event_id, value, time in rows:
            file_number, row = divmod(key, _KEYS_PER_FILE)
            file = self._released_files.get(file_number)
            if file is not None and file.logged.add(row):
                file.pending_count -= 1
                labels.append(PendingLabel(file, event_id, value, time))
        return labels

    def _connection(self) -> sqlite3.Connection:
        """Return the database, which is made when it is first needed."""
        if self._database is None:
            self._database = sqlite3.connect("")  # With no name, SQLite uses a temporary file.
            self._database.execute("PRAGMA journal_mode = OFF")
            self._database.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
            self._database.execute("CREATE TABLE labels (key INTEGER PRIMARY KEY, id, label, time)")
        return self._database

    def _indexed_connection(self) -> sqlite3.Connection:
        """Return the database with its indexes.

        Only a backlog needs those, and they are made far faster once the rows are in.
        """
        database = self._connection()
        if not self._has_indexes:
            with _reporting_full_disk():
                database.execute("CREATE INDEX by_id ON labels (id) WHERE time IS NULL")
                database.execute("CREATE INDEX by_time ON labels (time) WHERE time IS NOT NULL")
            self._has_indexes = True
        return database


@contextmanager
def _reporting_full_disk() -> Iterator[None]:
    """Turn SQLite's failure to write into a `NoRoomError`."""
    try:
        yield
    except sqlite3.OperationalError as error:
        raise NoRoomError(
            f"the temporary folder cannot hold the labels ({error}); free some room, or set TMPDIR"
        ) from None
