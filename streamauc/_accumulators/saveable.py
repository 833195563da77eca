"""What every accumulator, window and monitor can do: be copied, compared and saved."""

from __future__ import annotations

import reprlib
import threading
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar

from streamauc._format import container, files
from streamauc._format.container import State

if TYPE_CHECKING:
    from typing_extensions import Self

_SHORT = reprlib.Repr()


class Saveable(ABC):
    #: The name of this kind of state in the saved format.
    _KIND: ClassVar[str]

    def __init__(self) -> None:
        self._prepare()

    def _prepare(self) -> None:
        """Set what is neither saved nor shared with a copy."""
        # Queries fold waiting rows in, so even a thread that only reads changes the arrays.
        self._lock = threading.RLock()

    def _settled(self) -> threading.RLock:
        """Get ready for a query, and give the lock to hold for it."""
        return self._lock

    @abstractmethod
    def _state(self) -> State: ...

    @abstractmethod
    def _restore(self, state: State) -> None:
        """Undo `_state`, on an instance that has only its lock."""

    @abstractmethod
    def copy(self) -> Self:
        """Return an independent copy, with the same settings and rows."""

    @abstractmethod
    def _clear(self) -> None:
        """Forget the rows that have been counted."""

    def reset(self) -> Self:
        """Forget all rows and keep the settings."""
        with self._lock:
            self._clear()
        return self

    @classmethod
    def _blank(cls) -> Self:
        """An instance that has only its lock."""
        blank = cls.__new__(cls)
        blank._prepare()
        return blank

    def _twin(self) -> Self:
        """A shallow copy with its own lock. The caller replaces whatever changes in place."""
        twin = self._blank()
        vars(twin).update(vars(self) | vars(twin))
        return twin

    def _describe(self, *names: str, unless_unset: tuple[str, ...] = ()) -> str:
        """A repr that shows these attributes."""
        with self._lock:
            shown = {name: getattr(self, name) for name in names + unless_unset}
        parts = [
            f"{name}={_SHORT.repr(value)}"
            for name, value in shown.items()
            if name in names or not (value is None or value is False or value == ())
        ]
        return f"<{type(self).__name__} {' '.join(parts)}>"

    def __eq__(self, other: object) -> bool:
        """Whether both would save the same bytes."""
        if not isinstance(other, Saveable):
            return NotImplemented
        return self.to_bytes() == other.to_bytes()

    def to_bytes(self) -> bytes:
        """Return the state, for `streamauc.from_bytes`. O(buckets)."""
        with self._settled():
            return container.encode({"kind": self._KIND, **self._state()})

    def save(self, path: files.PathLike) -> None:
        """Write the state for `streamauc.load`. The file is replaced whole or not at all."""
        files.write(path, self.to_bytes())

    def _load(self, state: State) -> Self:
        self._prepare()
        try:
            self._restore(state)
        except KeyError as error:
            raise container.damaged(f"it lacks {error}") from error
        except (ValueError, TypeError, AttributeError, ArithmeticError) as error:
            raise container.damaged(str(error)) from error
        return self

    def __getstate__(self) -> bytes:
        return self.to_bytes()

    def __setstate__(self, data: bytes) -> None:
        self._load(container.decode(data))
