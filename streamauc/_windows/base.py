"""What both windows share: they answer queries through a snapshot, and a monitor may have them."""

import functools
from collections.abc import Callable
from types import MethodType
from typing import Any, Protocol, TypeVar

from streamauc._accumulators.base.stateful import KINDS, Setting, Stateful
from streamauc._accumulators.binary.accumulator import BinaryAccumulator

_WindowClass = TypeVar("_WindowClass", bound=type)

#: These members are about the window itself, or would change only a snapshot.
_NEVER_FORWARDED = {"update", "merge", "second_pass", *vars(Stateful)}


class MonitorLink(Protocol):
    """What a window needs of the monitor that it has been given to.

    While a monitor has a window, the rows are in the monitor's store. The window only shows them.
    """

    def refresh(self) -> None:
        """Bring the window up to date."""

    def change(self, change: Callable[[Any], object]) -> None:
        """Call `change` on an empty window like this one, and add that window to the store."""

    def clear(self) -> None:
        """Forget the window's rows."""


class Forwarded:
    """A member of a window that gives the member of the same name of its `snapshot()`.

    A window has it only if the kind that the window holds has it.
    """

    def __init__(self, name: str, original: Any = None) -> None:
        """`original` is the binary accumulator's member, whose signature and docs this takes."""
        self._name = name
        self.__doc__ = original.__doc__ if original else "As that of the rows inside."
        self._seen_from_class = _forwarding_method(name, original) if callable(original) else self

    def __get__(self, window: Any, owner: type | None = None) -> Any:
        if window is None:
            return self._seen_from_class
        template = window._settings.of
        kind = BinaryAccumulator if template is None else KINDS[template.kind]
        # Groups have some of their queries only on an instance.
        member = getattr(kind, self._name, None) or getattr(window.of, self._name)
        if callable(member):
            return MethodType(_forwarding_method(self._name, member), window)
        return getattr(window.snapshot(), self._name)


@functools.lru_cache
def _forwarding_method(name: str, original: Any) -> Any:
    """Return a method that takes a new snapshot at each call, and asks that."""

    @functools.wraps(original)
    def method(self: Any, *arguments: Any, **options: Any) -> Any:
        return getattr(self.snapshot(), name)(*arguments, **options)

    method.__name__ = name
    return method


def forwarded_attribute(window: Any, name: str) -> Any:
    """Look up a member that the window's class lacks, for its `__getattr__`."""
    if name.startswith("_") or name in _NEVER_FORWARDED:
        raise AttributeError(f"{type(window).__name__!r} object has no attribute {name!r}")
    return Forwarded(name).__get__(window)


def with_binary_queries(window_class: _WindowClass) -> _WindowClass:
    """Give a window class `BinaryAccumulator`'s queries, so that `help` and subclasses see them."""
    for name in dir(BinaryAccumulator):
        if name.startswith("_") or name in _NEVER_FORWARDED or name in vars(window_class):
            continue
        member = getattr(BinaryAccumulator, name)
        if not isinstance(member, Setting):
            setattr(window_class, name, Forwarded(name, member))
    return window_class
