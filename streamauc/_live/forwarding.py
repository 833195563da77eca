"""Lets a window answer each query as its `snapshot()` would."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from streamauc._accumulators.binary import BinaryAccumulator
from streamauc._shell.base import Setting, Shell

_Window = TypeVar("_Window", bound=type)
#: These are about the window itself, or would change only a snapshot.
_OWN = {"update", "merge", "second_pass", *vars(Shell)}


def forwarded(window: Any, template: type, name: str) -> Any:
    """The member of this name, for a window that holds the kind `template`."""
    member = getattr(template, name, None)
    if name.startswith("_") or name in _OWN or not (member or hasattr(template, "__getattr__")):
        raise AttributeError(f"{type(window).__name__!r} object has no attribute {name!r}")
    value = member if callable(member) else getattr(window.snapshot(), name)
    # A method answers for the moment at which it is called.
    return functools.partial(_query(name), window) if callable(value) else value


def _query(name: str) -> Callable[..., Any]:
    def query(self: Any, *arguments: Any, **options: Any) -> Any:
        return getattr(self.snapshot(), name)(*arguments, **options)

    return query


def with_binary_queries(window: _Window) -> _Window:
    """Put the usual queries in the class itself, where `help` and subclasses can find them."""
    for name in dir(BinaryAccumulator):
        member = getattr(BinaryAccumulator, name)
        if (
            name.startswith("_")
            or name in _OWN
            or name in vars(window)
            or isinstance(member, Setting)
        ):
            continue
        if callable(member):
            setattr(window, name, functools.wraps(member, ("__name__", "__doc__"))(_query(name)))
        else:
            getter = functools.partial(lambda name, self: getattr(self.snapshot(), name), name)
            setattr(window, name, property(getter, doc=member.__doc__))
    return window
