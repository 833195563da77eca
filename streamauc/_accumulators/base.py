"""What every accumulator can do: be copied, compared, saved and merged."""

from __future__ import annotations

import reprlib
import threading
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

from streamauc._format import container, files
from streamauc._format.container import State

if TYPE_CHECKING:
    from typing_extensions import Self

_SHORT = reprlib.Repr()


class Accumulator(ABC):
    #: The name of this kind of state in the saved format.
    _KIND: ClassVar[str]

    def __init__(self) -> None:
        # Queries fold waiting rows in, so even a thread that only reads changes the arrays.
        self._lock = threading.RLock()

    @abstractmethod
    def _settings(self) -> dict[str, Any]:
        """What two accumulators must agree on to be merged, by the names that users know."""

    @abstractmethod
    def _state(self) -> State: ...

    @abstractmethod
    def _restore(self, state: State) -> None:
        """Undo `_state`, on an instance that has only its lock."""

    @abstractmethod
    def _absorb(self, other: Self) -> None:
        """Add the rows of an accumulator with the same settings, or raise and change nothing."""

    @abstractmethod
    def copy(self) -> Self:
        """Return an independent accumulator with the same settings and rows."""

    @abstractmethod
    def reset(self) -> Self:
        """Forget all rows and keep the settings."""

    def merge(self, *others: Self) -> Self:
        """Add the rows of `others`, which stay as they are. O(buckets) for each.

        Unequal `max_buckets` merge to the smallest. Any other difference in settings is an error,
        and after an error nothing has changed.
        """
        for other in others:
            self._check_mergeable(other)
        if others:
            # Gathering first makes this all or nothing, and never holds two shared locks at once.
            gathered = others[0].copy()
            for other in others[1:]:
                with other._lock:
                    gathered._absorb(other)
            with self._lock:
                self._absorb(gathered)
        return self

    @classmethod
    def _blank(cls) -> Self:
        """An instance that has only its lock."""
        blank = cls.__new__(cls)
        Accumulator.__init__(blank)
        return blank

    def _twin(self) -> Self:
        """A shallow copy with its own lock. The caller replaces whatever changes in place."""
        twin = self._blank()
        vars(twin).update(vars(self), _lock=twin._lock)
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

    def _check_mergeable(self, other: object) -> None:
        if not isinstance(other, Accumulator) or other._KIND != self._KIND:
            hint = "; for several, write merge(*parts)" * isinstance(other, list | tuple)
            raise TypeError(
                f"a {type(self).__name__} merges only with its own kind, "
                f"not with a {type(other).__name__}{hint}"
            )
        theirs = other._settings()
        for name, ours in self._settings().items():
            if ours != theirs[name]:
                raise ValueError(
                    f"cannot merge accumulators that differ in {name}: "
                    f"{_contrast(ours, theirs[name])}; "
                    "start each part as a copy() of one empty accumulator"
                )

    def __add__(self, other: Self) -> Self:
        if not isinstance(other, Accumulator):
            return NotImplemented
        return self.copy().merge(other)

    def __radd__(self, other: int) -> Self:
        """Let `sum` start from its 0."""
        if not isinstance(other, int) or other != 0:
            return NotImplemented
        return self.copy()

    def __eq__(self, other: object) -> bool:
        """Whether both would save the same bytes."""
        if not isinstance(other, Accumulator):
            return NotImplemented
        return self.to_bytes() == other.to_bytes()

    def to_bytes(self) -> bytes:
        """Return the state, for `streamauc.from_bytes`. O(buckets)."""
        with self._lock:
            return container.encode({"kind": self._KIND, **self._state()})

    def save(self, path: files.PathLike) -> None:
        """Write the state for `streamauc.load`. The file is replaced whole or not at all."""
        files.write(path, self.to_bytes())

    def _load(self, state: State) -> Self:
        Accumulator.__init__(self)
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


def _contrast(ours: Any, theirs: Any) -> str:
    """Show two settings, or of two long lists, where they part."""
    if isinstance(ours, tuple) and isinstance(theirs, tuple) and len(repr(ours + theirs)) > 200:
        for i, (a, b) in enumerate(zip(ours, theirs, strict=False)):
            if a != b:
                return f"{a!r:.100} and {b!r:.100} at position {i}"
        return f"{len(ours)} of them and {len(theirs)}"
    return f"{ours!r:.200} and {theirs!r:.200}"
