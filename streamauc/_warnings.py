"""The library's warnings."""

import inspect
import os
import warnings

_PACKAGE = os.path.dirname(__file__) + os.sep


class UndefinedMetricWarning(UserWarning):
    """A metric is NaN because the rows seen so far do not define it."""


class WideBoundsWarning(UserWarning):
    """A result is an estimate, and the exact value may be noticeably different."""


class EvictionWarning(UserWarning):
    """A monitor has dropped waiting events to stay within `max_pending`."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the caller's own line, however deep in the package this is."""
    frame, depth = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, depth = frame.f_back, depth + 1
    warnings.warn(message, category, stacklevel=depth)
