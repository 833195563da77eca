"""The SQLite file of a store: opening it, transactions, and moving columns in and out in bulk."""

from __future__ import annotations

import contextlib
import functools
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from streamauc._format import container
from streamauc._format.container import SavedStateError

#: "SAUC", which tells a store from any other SQLite file.
_APPLICATION_ID = 0x53415543
#: How many seconds to wait for another process to finish its commit.
LOCK_WAIT = 120.0
#: A store of up to this many bytes is checked when opened. In a larger one, damage shows when read.
_SMALL_STORE = 32 << 20
#: The write-ahead log is cut back to this many bytes after a large transaction.
_LOG_SIZE_LIMIT = 64 << 20
#: The seconds to wait after each failed try to turn that log on.
_RETRY_PAUSES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
#: Each insert has one of these numbers of rows. Before SQLite 3.32, it could have only 999 values.
_ROWS_AT_ONCE = (512, 32, 1) if sqlite3.sqlite_version_info >= (3, 32) else (64, 8, 1)

#: This is part of the saved format. `state` belongs to `contents.py`, as does `known_keys`. The
#: records and their ids are in `record_table.py`, `panes` in `pane_table.py`, `parts` in
#: `pane_counts.py`, and `last_rows` in `last_rows.py`.
_SCHEMA = """
create table state (name text primary key, value blob) without rowid;
create table records (
    time integer, arrival integer, flags integer default 0, lag integer default 0,
    label_arrival integer default 0, id text default '', numbers blob, keys text default '',
    label text default '', history text default '',
    primary key (time, arrival)) without rowid;
create table new_ids (
    hash integer, time integer, arrival integer, primary key (hash, time, arrival)) without rowid;
create table old_ids (
    hash integer, time integer, arrival integer, primary key (hash, time, arrival)) without rowid;
create table panes (
    pane integer primary key, records integer, predictions integer, labelled integer,
    unlabelled integer, counted integer, last_arrival integer);
create table parts (
    number integer primary key autoincrement, layer text, pane integer, form text, data blob);
create index parts_by_pane on parts (pane, layer);
create table last_rows (
    number integer primary key autoincrement, time integer, arrival integer, numbers blob,
    label text);
create table known_keys (what text, key text, pane integer, primary key (what, key)) without rowid
"""
#: The tables that hold events and counts, which is all of them but `state`.
_TABLES = ("records", "new_ids", "old_ids", "panes", "parts", "last_rows", "known_keys")


class MustWriteError(Exception):
    """A transaction that began as a read has something to write, and must begin again."""


class Database:
    """A connection to a durable store, or with no path to a temporary one.

    SQLite makes the file of a temporary one only once its cache is full. That file has no name, and
    only its owner may read it. It goes with the connection, even if the process is killed.
    """

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._connection: sqlite3.Connection | None = None
        self._may_write = False
        #: Whether a fork has given another process this temporary file too.
        self._is_shared = False
        self._has_been_open = False

    # Opening and closing

    def _connected(self) -> sqlite3.Connection:
        """Give the connection. Open it first, or after a fork, make this process its own copy."""
        if self._connection is None:
            self._connection = self._connect()
            self._has_been_open = True
        elif self._is_shared:
            private_copy = self._connect()
            self._connection.backup(private_copy)
            self._connection.close()
            self._connection = private_copy
            self._is_shared = False
        return self._connection

    def _connect(self) -> sqlite3.Connection:
        """Open a new connection, and refuse a file that is no store."""
        address = ""
        if self.path is not None:
            # A store that has been deleted meanwhile must not start again as an empty one.
            mode = "rw" if self._has_been_open else "rwc"
            address = f"{self.path.as_uri()}?mode={mode}"
        connection = sqlite3.connect(
            address, LOCK_WAIT, isolation_level=None, check_same_thread=False, uri=True
        )
        try:
            connection.executescript(
                "pragma page_size = 8192; pragma cache_size = -64000; pragma secure_delete = fast"
            )
            if self.path is not None:
                _check_is_store(connection)
                _use_write_ahead_log(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def close(self) -> None:
        """Close the connection. The next use of a durable store opens it again."""
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def before_fork(self) -> None:
        """Get ready for a fork.

        SQLite's locks do not survive one, so a durable store is closed until its next use. Two
        processes must not write one temporary file, so that is never written again, and each
        process makes its own copy when it next needs it.
        """
        if self.path is not None:
            self.close()
        elif self._connection is not None:
            self._is_shared = True

    def copy_to(self, other: Database) -> None:
        """Replace all that the other holds with one moment of this."""
        with self._errors_explained():
            self._connected().backup(other._connected())

    # Transactions

    @contextlib.contextmanager
    def transaction(self, *, write: bool) -> Iterator[None]:
        """Commit all that a `with` block does, or nothing if it raises."""
        with self._errors_explained():
            connection = self._connected()
            connection.execute("begin immediate" if write else "begin")
            self._may_write = write
            try:
                yield
                connection.execute("commit")
            finally:
                connection.rollback()

    @contextlib.contextmanager
    def _errors_explained(self) -> Iterator[None]:
        """Turn SQLite's errors into ones that name the store, and say what to do."""
        name = "the temporary store" if self.path is None else f"the store {self.path}"
        try:
            yield
        except sqlite3.OperationalError as error:
            raise OSError(
                f"cannot use {name}: {error}. What it has committed is unharmed; check that its "
                "folder exists, can be written and has room, and that no stopped process holds it"
            ) from error
        except sqlite3.DatabaseError as error:
            raise SavedStateError(
                f"{name} is damaged ({error}); restore it from another copy, or name a new file"
            ) from error
        except SavedStateError as error:
            if self.path is None:
                raise
            raise SavedStateError(f"{self.path}: {error}") from error

    # The tables

    def is_empty(self) -> bool:
        """Say whether the file has no tables yet."""
        return not self.value("select count(*) from sqlite_master")

    def create(self) -> None:
        """Make the tables, and mark the file as a store of this format."""
        for statement in _SCHEMA.split(";"):
            self.write(statement)
        self.write(f"pragma application_id = {_APPLICATION_ID}")
        self.write(f"pragma user_version = {container.VERSION}")

    def check_if_small(self) -> None:
        """Have SQLite check every page for damage, unless the store is too large for that."""
        size = self.value("pragma page_count") * self.value("pragma page_size")
        if size <= _SMALL_STORE and self.value("pragma quick_check(1)") != "ok":
            raise container.damaged("its pages do not fit together")

    def clear(self) -> None:
        """Delete all events and counts."""
        for table in _TABLES:
            self.write(f"delete from {table}")

    def read(self, sql: str, *values: Any) -> list[Any]:
        """Give all the rows that a query finds."""
        return self._connected().execute(sql, values).fetchall()

    def value(self, sql: str, *values: Any) -> Any:
        """Give the first value that a query finds, or None."""
        rows = self.read(sql, *values)
        return rows[0][0] if rows else None

    def write(self, sql: str, *values: Any) -> int:
        """Run a statement that changes the store, and return how many rows it has changed."""
        if not self._may_write:
            raise MustWriteError
        return self._connected().execute(sql, values).rowcount

    def write_rows(self, sql: str, columns: Sequence[list[Any]]) -> None:
        """Run a statement in which `{rows}` stands for a list of these columns' rows.

        Each statement releases the GIL, and getting it back can take long. So many rows go into
        each, which `executemany` would not do.
        """
        if not self._may_write:
            raise MustWriteError
        width = len(columns)
        values: list[Any] = [None] * (width * len(columns[0]))
        for place, column in enumerate(columns):
            values[place::width] = column
        start = 0
        for count in _ROWS_AT_ONCE:
            while start + width * count <= len(values):
                stop = start + width * count
                self._connected().execute(_with_rows(sql, width, count), values[start:stop])
                start = stop


@functools.lru_cache(64)
def _with_rows(sql: str, width: int, count: int) -> str:
    """Put placeholders for `count` rows of `width` values into a statement."""
    row = f"({','.join('?' * width)})"
    return sql.format(rows="values " + ",".join([row] * count))


def _check_is_store(connection: sqlite3.Connection) -> None:
    """Refuse another program's database, or a newer release's store, before anything is written."""
    query = (
        "select *, (select count(*) from sqlite_master) "
        "from pragma_application_id, pragma_user_version"
    )
    application, version, tables = connection.execute(query).fetchone()
    if tables and application != _APPLICATION_ID:
        raise SavedStateError("it is another program's database, and no store; name a new file")
    if version > container.VERSION:
        raise SavedStateError(
            f"the store has format version {version}, newer than this release can read "
            f"({container.VERSION}); upgrade streamauc"
        )


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    """Turn on the write-ahead log, with which readers and a writer do not wait for each other.

    A commit then need not wait for the disk either.
    """
    # SQLite does not wait for its lock here, and several processes may make a store at once.
    for pause in _RETRY_PAUSES:
        with contextlib.suppress(sqlite3.OperationalError):
            connection.execute("pragma journal_mode = wal").fetchall()
            break
        time.sleep(pause)
    connection.executescript(
        "pragma journal_mode = wal; pragma synchronous = normal; pragma wal_autocheckpoint = 4096;"
        f"pragma journal_size_limit = {_LOG_SIZE_LIMIT}"
    )


@contextlib.contextmanager
def one_process_at_a_time(path: Path) -> Iterator[None]:
    """Hold a lock file beside `path`, and then delete it.

    Deleting it could let two later processes in at once. So use this only for a job that the first
    process does, and the others find done.
    """
    lock = Path(f"{path}-lock")
    try:
        with contextlib.closing(
            sqlite3.connect(lock, LOCK_WAIT, isolation_level=None)
        ) as connection:
            connection.execute("pragma journal_mode = off")
            connection.execute("begin exclusive")
            yield
    except sqlite3.OperationalError as error:
        raise OSError(
            f"cannot lock {lock}: {error}; check that its folder can be written"
        ) from None
    with contextlib.suppress(OSError):
        os.remove(lock)
