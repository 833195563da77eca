"""A property that is worked out once, and then kept on its instance."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

_Value = TypeVar("_Value")


class cached(Generic[_Value]):
    """Works as `functools.cached_property` does, but takes no lock.

    Before Python 3.12 that one has a lock, which can hang a forked child. Several threads may
    work the value out at once, and they all get the one that was kept first.
    """

    def __init__(self, compute: Callable[[Any], _Value]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner: type) -> _Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value = self._compute(instance)
        # From now on the instance's attribute hides this descriptor.
        kept: _Value = vars(instance).setdefault(self._compute.__name__, value)
        return kept
