"""Lets a window answer each query as its `snapshot()` would."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from streamauc._accumulators.binary import BinaryAccumulator
from streamauc._shell.base import KINDS, Setting, Shell

_Window = TypeVar("_Window", bound=type)
#: These are about the window itself, or would change only a snapshot.
_OWN = {"update", "merge", "second_pass", *vars(Shell)}


def forwarded(window: Any, name: str) -> Any:
    """The member of this name, if the kind that the window holds has one."""
    if name.startswith("_") or name in _OWN:
        raise AttributeError(f"{type(window).__name__!r} object has no attribute {name!r}")
    held = window._settings.of
    kind = BinaryAccumulator if held is None else KINDS[held.kind]
    if callable(getattr(kind, name, None) or getattr(window.of, name)):
        # A method answers for the moment at which it is called.
        return functools.partial(_query(name), window)
    return getattr(window.snapshot(), name)


def _query(name: str) -> Callable[..., Any]:
    def query(self: Any, *arguments: Any, **options: Any) -> Any:
        return getattr(self.snapshot(), name)(*arguments, **options)

    return query


class _Forwarded:
    def __init__(self, name: str, member: Any) -> None:
        self._name, self.__doc__ = name, member.__doc__
        self._in_class = functools.wraps(member)(_query(name)) if callable(member) else self

    def __get__(self, window: Any, owner: type) -> Any:
        return self._in_class if window is None else forwarded(window, self._name)


def with_binary_queries(window: _Window) -> _Window:
    """Put the usual queries in the class itself, where `help` and subclasses can find them."""
    for name in {*dir(BinaryAccumulator)} - _OWN - {*vars(window)}:
        member = getattr(BinaryAccumulator, name)
        if not (name.startswith("_") or isinstance(member, Setting)):
            setattr(window, name, _Forwarded(name, member))
    return window
