"""The base class of every accumulator, window and monitor: one value behind a lock.

It gives them copying, saving, pickling, equality and a repr. `Accumulator` adds what the kinds that
merge have in common.
"""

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
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, overload

from streamauc._accumulators.base.saturation import SaturationCheck
from streamauc._format import container, files, versions
from streamauc._format.container import SavedStateError, Tree
from streamauc._format.saved_settings import decode_pins
from streamauc._inputs.settings import Settings

if TYPE_CHECKING:
    from typing_extensions import Self

_Value = TypeVar("_Value")

#: Each public class, by the name of its kind in the saved format.
KINDS: dict[str, type[Any]] = {}

#: Every object that has a lock, by its id.
_INSTANCES: dict[int, weakref.ref[Stateful[Any]]] = {}


def _renew_locks() -> None:
    """Give each object a new lock in a forked child, where the old one's holder may be gone."""
    for reference in list(_INSTANCES.values()):
        instance = reference()
        if instance is not None:
            instance._make_locks()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)


class Stateful(ABC, Generic[_Value]):
    """An object that keeps all its rows in `_value`.

    That value is replaced whole and is never changed in part, so no exception can leave half a
    batch behind.
    """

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

    # The value

    def _begin(self, value: _Value) -> Self:
        """Start a new object's life with this value."""
        self._value = value
        self._saturation = SaturationCheck()
        self._make_locks()
        # Python ignores any exception in a weakref's callback. One written in Python could lose a
        # KeyboardInterrupt that way, so this one is made of C functions.
        _INSTANCES[id(self)] = weakref.ref(self, partial(_INSTANCES.pop, id(self)))
        return self

    def _make_locks(self) -> None:
        self._lock = threading.RLock()

    @classmethod
    def _holding(cls, value: _Value) -> Self:
        """Return a new object with this value, without running the constructor."""
        return cls.__new__(cls)._begin(value)

    def _commit(self, change: Callable[..., _Value], *arguments: Any) -> Self:
        """Replace the value by `change(value, *arguments)`, in one assignment."""
        with self._lock:
            self._value = change(self._value, *arguments)
        return self

    # What every subclass must write

    @property
    @abstractmethod
    def _settings(self) -> Settings:
        """The checked arguments of the constructor."""

    @abstractmethod
    def _copied(self) -> _Value:
        """Return an equal value that later changes to this object cannot reach."""

    @abstractmethod
    def _encode(self) -> Tree:
        """Return the saved form of the settings and the rows."""

    @classmethod
    @abstractmethod
    def _decode(cls, tree: Tree) -> _Value:
        """Return the value that `_encode` saved, or raise ValueError if it is damaged."""

    @abstractmethod
    def reset(self) -> Self:
        """Forget all rows, and keep the settings and pins.

        Returns:
            This object.
        """

    # Copying and saving

    def copy(self) -> Self:
        """Return an independent copy, with the same settings, rows and `position`."""
        copy = type(self).__new__(type(self))
        vars(copy).update(vars(self))
        return copy._begin(self._copied())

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
        saved_position = {} if position is None else {"position": position_text(position)}
        files.write(path, container.encode(self._encode() | saved_position))

    def _open(self, tree: Tree, version: int) -> Self:
        """Start a new object's life with a state that was saved in this version of the format."""
        with container.refusing_damage():
            position = json.loads(tree.get("position", "null"))
            self._begin(self._decode(versions.upgrade(tree, version)))
        self.position = position
        return self

    @classmethod
    def _decode_settings(cls, tree: Tree) -> Settings:
        """Return saved settings. The constructor checks them, just as it checks new ones.

        So the names of its parameters are keys in the saved format.
        """
        kind = cls._library_class()
        arguments = {name: tree[name] for name in inspect.signature(kind).parameters}
        settings: Settings = kind(**arguments)._settings
        if settings.pins is None:
            return settings
        return replace(settings, pins=decode_pins(tree))

    @classmethod
    def _library_class(cls) -> type[Any]:
        """Return the library's own class for this kind. `cls` may be a user's subclass of it."""
        return KINDS[cls._KIND]

    def __getstate__(self) -> bytes:
        return self.to_bytes()

    def __setstate__(self, data: bytes) -> None:
        self._open(*container.decode(data))

    def __eq__(self, other: object) -> bool:
        """Say whether both would save the same bytes."""
        if not isinstance(other, Stateful):
            return NotImplemented
        return self.to_bytes() == other.to_bytes()

    def __bool__(self) -> bool:
        """Be true even without rows or groups."""
        return True

    # The repr

    def _shown(self) -> tuple[str, ...]:
        """Return the names of the attributes that the repr always shows."""
        return self._SHOWN

    def _unusual_settings(self) -> dict[str, Any]:
        """Return the settings that differ from their defaults, leaving out `max_buckets`."""
        settings = self._settings
        unusual: dict[str, Any] = {}
        if settings.of is not None and not settings.holds_binary:
            unusual["of"] = settings.of.kind
        for name in [*settings.innermost.options, "thresholds"]:
            if name == "adaptive":
                # The attribute, unlike the setting, tells whether the buckets have turned.
                value = getattr(self, name, None)
                is_default = value is None
            else:
                value = None if settings.get(name) is None else settings.shown(name)
                is_default = value is None or value is False or value == ()
            if not is_default and name != "max_buckets":
                unusual[name] = value
        if len(settings.all_pins.automatic):
            unusual["automatic_pins"] = len(settings.all_pins.automatic)
        return unusual

    def __repr__(self) -> str:
        with self._lock:
            shown = {name: getattr(self, name) for name in self._shown()}
        for name, value in self._unusual_settings().items():
            shown.setdefault(name, value)
        parts = [f"{name}={_short_text(value)}" for name, value in shown.items()]
        return f"<{type(self).__name__} {' '.join(parts)}>"


def _short_text(value: Any) -> str:
    return str(value) if isinstance(value, timedelta) else reprlib.repr(value)


class Setting(Generic[_Value]):
    """A read-only attribute that gives the object's setting of the same name."""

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
            return instance._settings.shown(self._name)
        except KeyError:
            holder = type(instance).__name__
            raise AttributeError(f"what this {holder} holds has no {self._name}") from None

    def __set__(self, instance: Stateful[Any], value: None) -> None:
        raise AttributeError(f"{self._name} is fixed at construction")


def kind_of(tree: Tree) -> type[Any]:
    """Return the class that a saved state belongs to."""
    kind = KINDS.get(str(tree.get("kind")))
    if kind is None:
        raise SavedStateError(
            f"the saved state is of kind {tree.get('kind')!r:.60}, which this release does not "
            "know; upgrade streamauc"
        )
    return kind


def position_text(position: Any) -> str:
    """Return a checkpoint's position as JSON."""
    try:
        return json.dumps(position, default=_as_python)
    except TypeError as error:
        raise ValueError(f"position must be a JSON value: {error}") from None


def _as_python(value: Any) -> Any:
    """Turn a NumPy or torch value, which JSON does not know, into Python's numbers and lists."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"it has a {type(value).__name__}; use numbers, strings, lists and dicts")
    return value.tolist()
