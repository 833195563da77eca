"""An attribute that is worked out once."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

_Value = TypeVar("_Value")


class cached(Generic[_Value]):
    """Before Python 3.12, `functools.cached_property` has a lock, which can hang a forked child."""

    def __init__(self, work_out: Callable[[Any], _Value]) -> None:
        self._work_out = work_out

    def __get__(self, instance: Any, owner: type) -> _Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value = vars(instance)[self._work_out.__name__] = self._work_out(instance)
        return value
