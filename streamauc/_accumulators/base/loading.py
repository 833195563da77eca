"""`load` and `from_bytes`, which open a saved accumulator, window or monitor of any kind."""

import os
from typing import Any

from streamauc._accumulators.base.stateful import KINDS, kind_of
from streamauc._format import container, files
from streamauc._format.container import SavedStateError


def from_bytes(data: bytes | bytearray | memoryview) -> Any:
    """Rebuild an accumulator, a window or a monitor. No code in the bytes is run.

    Args:
        data: What its `to_bytes()` gave.

    Returns:
        An object of the same kind, with the same settings and rows.

    Raises:
        SavedStateError: If the bytes are cut short, damaged, foreign or from a newer release.
    """
    if isinstance(data, str | os.PathLike):
        raise TypeError("from_bytes takes bytes; to open a file, use streamauc.load(path)")
    tree, version = container.decode(data)
    blank = object.__new__(kind_of(tree))
    return blank._open(tree, version)


def load(path: str | os.PathLike[str]) -> Any:
    """Open a saved accumulator, window or monitor. No code in the file is run.

    Args:
        path: The file that its `save` wrote, or a monitor's store.

    Returns:
        An object of the same kind, with the same settings, rows and `position`. A monitor is
        independent of the file, and has a temporary store.

    Raises:
        SavedStateError: If the file is cut short, damaged, foreign or from a newer release.
    """
    if isinstance(path, bytes):
        raise TypeError("load takes a path; for bytes, use streamauc.from_bytes(data)")
    if files.is_store(path):
        return KINDS["monitor"]._from_store(path)
    try:
        return from_bytes(files.read(path))
    except SavedStateError as error:
        raise SavedStateError(f"{os.fspath(path)}: {error}") from None
