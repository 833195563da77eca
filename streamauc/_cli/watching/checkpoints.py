"""The files of a checkpoint, and the lock that lets only one `watch` use them at a time.

A checkpoint is a monitor's SQLite store. Its position says how far the inputs have been read.
"""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from streamauc import Monitor

#: The JSON object that `watch` stores as its monitor's position. Each input has its own keys in it.
#: Checkpoints outlive releases, so those keys and the form of their values must not change.
Position = dict[str, Any]

_SQLITE_HEADER = b"SQLite format 3\0"
_SQLITE_ENDINGS = ("", "-wal", "-shm", "-journal")


def position_of(monitor: Monitor) -> Position:
    """Return the monitor's position, or an empty one if `watch` has not stored any."""
    position = monitor.position
    return position if isinstance(position, dict) else {}


def exists(checkpoint: Path) -> bool:
    """Whether there is a checkpoint to resume. An empty file is none."""
    return checkpoint.exists() and checkpoint.stat().st_size > 0


def files_of(checkpoint: Path | None) -> set[str]:
    """Return the real paths of a store's files.

    No other code in this process may open them, since closing one would drop SQLite's locks.
    """
    if checkpoint is None:
        return set()
    return {os.path.realpath(checkpoint) + ending for ending in _SQLITE_ENDINGS}


def is_store(checkpoint: Path) -> bool:
    """Tell a store from a saved state. Call this only before the process has opened the store."""
    with checkpoint.open("rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


def remove(checkpoint: Path) -> None:
    """Delete all of a store's files."""
    for path in files_of(checkpoint):
        Path(path).unlink(missing_ok=True)


@contextlib.contextmanager
def locked(checkpoint: Path) -> Iterator[None]:
    """Keep other runs off a checkpoint. Two runs would share its one position, and repeat rows."""
    real_path = checkpoint.resolve()
    lock_path = real_path.with_name(f".{real_path.name}.lock")
    while True:
        with lock_path.open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise ValueError(
                    f"another watch is using {checkpoint}; stop it, or give each its own "
                    "--checkpoint, and merge those"
                ) from None
            if not _is_at(lock_path, lock.fileno()):
                continue  # The run that had the lock has just removed its file.
            try:
                yield
            finally:
                lock_path.unlink(missing_ok=True)
            return


def _is_at(path: Path, descriptor: int) -> bool:
    """Whether an open file is still the one at a path."""
    try:
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    except FileNotFoundError:
        return False
