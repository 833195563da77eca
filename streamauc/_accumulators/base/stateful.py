"""What every accumulator, window and monitor is: one value, behind a lock, that can be saved."""

from __future__ import annotations

import inspect
import json
import os
import reprlib
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, overload

from streamauc._format import container, files, versions
from streamauc._format.container import SavedStateError, Tree
from streamauc._format.saved_settings import decode_pins
from streamauc._inputs.settings import Settings

if TYPE_CHECKING:
    from typing_extensions import Self

_Value = TypeVar("_Value")
_SHORT = reprlib.Repr()

#: Each public class, by its name in the saved format.
KINDS: dict[str, type[Any]] = {}

# By id. The callbacks are C functions, in which Python cannot swallow a KeyboardInterrupt.
_ALIVE: dict[int, weakref.ref[Stateful[Any]]] = {}


def _renew_locks() -> None:
    """A forked child may inherit a lock whose thread is gone."""
    for reference in list(_ALIVE.values()):
        if (instance := reference()) is not None:
            instance._make_locks()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)


class Stateful(ABC, Generic[_Value]):
    """All that it knows is in `_value`, which is replaced whole and never left half changed."""

    #: The name of this kind in the saved format.
    _KIND: ClassVar[str]
    #: The attributes that its repr always shows.
    _SHOWN: ClassVar[tuple[str, ...]] = ("n",)

    #: The `position` of the checkpoint that this was loaded from, or None.
    position: Any = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "_KIND" in vars(cls):
            KINDS[cls._KIND] = cls

    def _begin(self, value: _Value) -> Self:
        self._value = value
        self._make_locks()
        _ALIVE[id(self)] = weakref.ref(self, partial(_ALIVE.pop, id(self)))
        return self

    def _make_locks(self) -> None:
        self._lock = threading.RLock()

    @classmethod
    def _holding(cls, value: _Value) -> Self:
        return cls.__new__(cls)._begin(value)

    def _commit(self, change: Callable[..., _Value], *arguments: Any) -> Self:
        """Build the next value aside, and take it in one assignment."""
        with self._lock:
            self._value = change(self._value, *arguments)
        return self

    @property
    @abstractmethod
    def _settings(self) -> Settings: ...

    @abstractmethod
    def _copied(self) -> _Value: ...

    @abstractmethod
    def _encode(self) -> Tree: ...

    @classmethod
    @abstractmethod
    def _decode(cls, tree: Tree) -> _Value: ...

    @classmethod
    def _decode_settings(cls, tree: Tree) -> Settings:
        """Saved settings are checked as new ones are, by the constructor."""
        names = inspect.signature(cls._kind()).parameters
        settings: Settings = cls._kind()(**{name: tree[name] for name in names})._settings
        return replace(settings, pins=settings.pins and decode_pins(tree))

    @classmethod
    def _kind(cls) -> type[Any]:
        """The library's own class, of which this may be a user's subclass."""
        return KINDS[cls._KIND]

    def copy(self) -> Self:
        """Return an independent copy, with the same settings, rows and `position`."""
        twin = type(self).__new__(type(self))
        vars(twin).update(vars(self))
        return twin._begin(self._copied())

    @abstractmethod
    def reset(self) -> Self:
        """Forget all rows, and keep the settings and pins.

        Returns:
            This object.
        """

    def to_bytes(self) -> bytes:
        """Return the state as bytes, for `from_bytes`. It takes O(buckets)."""
        return container.encode(self._encode())

    def save(self, path: str | os.PathLike[str], *, position: Any = None) -> None:
        """Write the state for `load`. The file is replaced whole or not at all.

        It is safe to call this from a signal handler, or after any exception.

        Args:
            path: The file to write.
            position: Any JSON value, such as your offsets in a source. It comes back as the
                attribute `position`.
        """
        own = {} if position is None else {"position": position_text(position)}
        files.write(path, container.encode(self._encode() | own))

    def _open(self, tree: Tree, version: int) -> Self:
        with container.refusing_damage():
            position = json.loads(tree.get("position", "null"))
            self._begin(self._decode(versions.upgrade(tree, version)))
        self.position = position
        return self

    def __getstate__(self) -> bytes:
        return self.to_bytes()

    def __setstate__(self, data: bytes) -> None:
        self._open(*container.decode(data))

    def __eq__(self, other: object) -> bool:
        """Whether both would save the same bytes."""
        if not isinstance(other, Stateful):
            return NotImplemented
        return self.to_bytes() == other.to_bytes()

    def __bool__(self) -> bool:
        """True even without rows or groups."""
        return True

    def _shown(self) -> tuple[str, ...]:
        return self._SHOWN

    def __repr__(self) -> str:
        with self._lock:
            shown = {name: getattr(self, name) for name in self._shown()}
        settings = self._settings
        if settings.of is not None and not settings.holds_binary:
            shown["of"] = settings.of.kind
        for name in [*settings.innermost.options, "thresholds"]:
            value = getattr(self, name, None) if name == "adaptive" else settings.get(name)
            is_default = value is None or value == () or (value is False and name != "adaptive")
            if not is_default and name != "max_buckets":
                shown.setdefault(name, value)
        if automatic := len(settings.all_pins.automatic):
            shown["automatic_pins"] = automatic
        parts = (
            f"{name}={value if hasattr(value, 'total_seconds') else _SHORT.repr(value)}"
            for name, value in shown.items()
        )
        return f"<{type(self).__name__} {' '.join(parts)}>"


class Setting(Generic[_Value]):
    """Gives one of a shell's settings as a read-only attribute of the same name."""

    def __init__(self, doc: str) -> None:
        self.__doc__ = doc

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: Stateful[Any], owner: type) -> _Value: ...
    def __get__(self, instance: Stateful[Any] | None, owner: type) -> Any:
        return self if instance is None else self._read(instance)

    def _read(self, instance: Any) -> Any:
        try:
            return instance._settings[self._name]
        except KeyError:
            holder = type(instance).__name__
            raise AttributeError(f"what this {holder} holds has no {self._name}") from None

    def __set__(self, instance: Stateful[Any], value: None) -> None:
        raise AttributeError(f"{self._name} is fixed at construction")


def kind_of(tree: Tree) -> type[Any]:
    if (kind := KINDS.get(str(tree.get("kind")))) is None:
        raise SavedStateError(
            f"the saved state is of kind {tree.get('kind')!r:.60}, which this release does not "
            "know; upgrade streamauc"
        )
    return kind


def position_text(position: Any) -> str:
    try:
        return json.dumps(position, default=_plain)
    except TypeError as error:
        raise ValueError(f"position must be a JSON value: {error}") from None


def _plain(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"it has a {type(value).__name__}; use numbers, strings, lists and dicts")
    return value.tolist()
