"""Writes and reads the files of saved states, and tells them from a monitor's SQLite store."""

import os
import shutil
import uuid
from pathlib import Path
from typing import TypeAlias

from streamauc._format.container import PREFIX_SIZE, check_prefix, has_magic

PathLike: TypeAlias = str | os.PathLike[str]

_SQLITE_MAGIC = b"SQLite format 3\0"


def write(path: PathLike, data: bytes) -> None:
    """Replace the file in one step, so that a crash leaves either the old state or the new one."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise OSError(f"cannot save to {os.fspath(path)!r}: it is not a regular file; name one")
    if _has_write_ahead_log(target):
        raise OSError(
            f"cannot save to {os.fspath(path)!r}: it is a monitor's store that is in use, or was "
            "not closed; name another file"
        )
    temporary = target.with_name(f".streamauc-{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        # The temporary file's name would mean nothing to the caller.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if temporary.exists():
            temporary.unlink()


def read(path: PathLike) -> bytes:
    """Read a saved state. A large file of another sort is refused after its first bytes."""
    with open(path, "rb") as file:
        prefix = file.read(PREFIX_SIZE)
        check_prefix(prefix, os.fstat(file.fileno()).st_size)
        return prefix + file.read()


def is_store(path: PathLike) -> bool:
    """Say whether a file is an SQLite database, as a monitor's store is."""
    # Closing a file drops all of a process's locks on it. So never open one that SQLite has open.
    if _has_write_ahead_log(Path(path).resolve()) and os.path.exists(path):
        return True
    with open(path, "rb") as file:
        return file.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC


def is_saved_state(path: PathLike) -> bool:
    """Say whether a file starts as a container or a store does. It may yet be damaged."""
    if is_store(path):
        return True
    with open(path, "rb") as file:
        return has_magic(file.read(PREFIX_SIZE))


def _has_write_ahead_log(path: Path) -> bool:
    """Say whether SQLite's "-wal" file lies beside this one. It stays until the store is closed."""
    return os.path.exists(f"{path}-wal")
