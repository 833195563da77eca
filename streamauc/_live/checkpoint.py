"""A saved state that also holds the caller's position in its source."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from streamauc._accumulators.saveable import Saveable
from streamauc._format import container, files
from streamauc._format.container import State

if TYPE_CHECKING:
    from typing_extensions import Self


class Checkpointed(Saveable):
    #: The `position` of the checkpoint that this was loaded from, or None.
    position: Any = None

    def save(self, path: files.PathLike, *, position: Any = None) -> None:
        """Write a checkpoint for `streamauc.load`. The file is replaced whole or not at all.

        `position` is any JSON value, such as offsets in the source. It comes back as `.position`.
        """
        try:
            own = {} if position is None else {"position": json.dumps(position, default=_plain)}
        except TypeError as error:
            raise ValueError(f"position must be a JSON value: {error}") from None
        with self._settled():
            data = container.encode({"kind": self._KIND, **self._state(), **own})
        files.write(path, data)

    def _load(self, state: State) -> Self:
        try:
            self.position = json.loads(state.get("position", "null"))
        except (ValueError, TypeError) as error:
            raise container.damaged("its position is unreadable") from error
        return super()._load(state)


def _plain(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"it has a {type(value).__name__}; use numbers, strings, lists and dicts")
    return value.tolist()
