"""Lets a window answer each query as its `snapshot()` would."""

import functools
from types import MethodType
from typing import Any, TypeVar

from streamauc._accumulators.base.stateful import KINDS, Setting, Stateful
from streamauc._accumulators.binary.accumulator import BinaryAccumulator

_Window = TypeVar("_Window", bound=type)
#: These are about the window itself, or would change only a snapshot.
_OWN = {"update", "merge", "second_pass", *vars(Stateful)}


class Forwarded:
    """A member that a window has only if the kind that it holds has it."""

    def __init__(self, name: str, like: Any = None) -> None:
        self._name, self.__doc__ = name, like.__doc__ if like else "As that of the rows inside."
        self._in_class = _query(name, like) if callable(like) else self

    def __get__(self, window: Any, owner: type | None = None) -> Any:
        if window is None:
            return self._in_class
        held = window._settings.of
        kind = BinaryAccumulator if held is None else KINDS[held.kind]
        member = getattr(kind, self._name, None) or getattr(window.of, self._name)
        if callable(member):
            return MethodType(_query(self._name, member), window)
        return getattr(window.snapshot(), self._name)


def forwarded(window: Any, name: str) -> Any:
    if name.startswith("_") or name in _OWN:
        raise AttributeError(f"{type(window).__name__!r} object has no attribute {name!r}")
    return Forwarded(name).__get__(window)


@functools.lru_cache
def _query(name: str, like: Any) -> Any:
    @functools.wraps(like)
    def query(self: Any, *arguments: Any, **options: Any) -> Any:
        return getattr(self.snapshot(), name)(*arguments, **options)

    query.__name__ = name
    return query


def with_binary_queries(window: _Window) -> _Window:
    """Put the usual queries in the class itself, where `help` and subclasses can find them."""
    for name in {*dir(BinaryAccumulator)} - _OWN - {*vars(window)}:
        member = getattr(BinaryAccumulator, name)
        if not (name.startswith("_") or isinstance(member, Setting)):
            setattr(window, name, Forwarded(name, member))
    return window
