"""The files of a checkpoint, which one `watch` uses at a time."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

_SQLITE_START = b"SQLite format 3\0"
_SQLITE_ENDINGS = ("", "-wal", "-shm", "-journal")


def files_of(checkpoint: Path | None) -> set[str]:
    """The real paths of a store's files. To open and close one would drop SQLite's locks."""
    if checkpoint is None:
        return set()
    return {os.path.realpath(checkpoint) + ending for ending in _SQLITE_ENDINGS}


def is_store(checkpoint: Path) -> bool:
    """Tell a store from a saved state. Ask only before this process has opened it."""
    with checkpoint.open("rb") as file:
        return file.read(len(_SQLITE_START)) == _SQLITE_START


def remove(checkpoint: Path) -> None:
    for path in files_of(checkpoint):
        Path(path).unlink(missing_ok=True)


@contextlib.contextmanager
def claimed(checkpoint: Path) -> Iterator[None]:
    """A checkpoint has one position, so two readers would repeat each other's rows."""
    real = checkpoint.resolve()
    path = real.with_name(f".{real.name}.lock")
    while True:
        with path.open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise ValueError(
                    f"another watch is using {checkpoint}; stop it, or give each its own "
                    "--checkpoint, and merge those"
                ) from None
            if not _is_at(path, lock.fileno()):  # the last holder has just removed it
                continue
            try:
                yield
            finally:
                path.unlink(missing_ok=True)
            return


def _is_at(path: Path, descriptor: int) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    except FileNotFoundError:
        return False
