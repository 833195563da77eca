"""Opens a saved state of any kind."""

import os
from typing import Any

from streamauc._accumulators.binary import BinaryAccumulator
from streamauc._accumulators.grouped import GroupedAccumulator
from streamauc._accumulators.matrix import ConfusionMatrix
from streamauc._accumulators.multiclass import MulticlassAccumulator
from streamauc._accumulators.multilabel import MultilabelAccumulator
from streamauc._accumulators.saveable import Saveable
from streamauc._format import container, files
from streamauc._format.container import SavedStateError
from streamauc._live.monitor import Monitor
from streamauc._live.sliding import SlidingWindow
from streamauc._live.timed import TimeWindow

_CLASSES: list[type[Saveable]] = [
    BinaryAccumulator,
    MulticlassAccumulator,
    MultilabelAccumulator,
    GroupedAccumulator,
    ConfusionMatrix,
    SlidingWindow,
    TimeWindow,
    Monitor,
]
_KINDS = {kind._KIND: kind for kind in _CLASSES}


def from_bytes(data: bytes | bytearray | memoryview) -> Any:
    """Rebuild the state whose `to_bytes()` gave `data`. No code in the bytes is run.

    Raises `SavedStateError` for bytes that are truncated, damaged, foreign or from a newer release.
    """
    if isinstance(data, str | os.PathLike):
        raise TypeError("from_bytes takes bytes; to open a file, use streamauc.load(path)")
    state = container.decode(data)
    kind = _KINDS.get(str(state.get("kind")))
    if kind is None:
        raise SavedStateError(
            f"the saved state is of kind {state.get('kind')!r:.60}, which this release does not "
            "know; upgrade streamauc"
        )
    return kind._blank()._load(state)


def load(path: files.PathLike) -> Any:
    """Open a file that `save` wrote. Raises `SavedStateError` as `from_bytes` does."""
    if isinstance(path, bytes):
        raise TypeError("load takes a path; for bytes, use streamauc.from_bytes(data)")
    try:
        return from_bytes(files.read(path))
    except SavedStateError as error:
        raise SavedStateError(f"{os.fspath(path)}: {error}") from None
