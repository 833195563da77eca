"""The library's warning classes, and the one function that issues them."""

import contextvars
import inspect
import os
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

_PACKAGE = os.path.dirname(__file__) + os.sep
#: The class of warnings that `quietly` is holding back, in this thread or task.
_QUIET = contextvars.ContextVar[type[Warning] | None]("quiet", default=None)
_Result = TypeVar("_Result")


class UndefinedMetricWarning(UserWarning):
    """A metric is NaN because the rows seen so far do not define it."""


class WideBoundsWarning(UserWarning):
    """A result is an estimate, and the exact value may be noticeably different."""


class EvictionWarning(UserWarning):
    """A monitor has dropped some of its ids to stay within `max_pending`."""


def warn(message: str, category: type[Warning]) -> bool:
    """Warn at the caller's own line, however deep in the package this is.

    Return False if the call is being made `quietly`, and so nothing was said.
    """
    quiet = _QUIET.get()
    if quiet is not None and issubclass(category, quiet):
        return False
    frame = inspect.currentframe()
    depth = 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
        depth += 1
    warnings.warn(message, category, stacklevel=depth)
    return True


def quietly(
    query: Callable[..., _Result], *arguments: Any, about: type[Warning] = Warning
) -> _Result:
    """Call a query, and hold back the library's warnings of the class `about`.

    Unlike `warnings.catch_warnings`, this is safe among threads.
    """
    context = contextvars.copy_context()
    context.run(_QUIET.set, about)
    return context.run(query, *arguments)
