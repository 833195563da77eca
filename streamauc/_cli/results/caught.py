"""Catches the library's warnings, which a report either lists itself or has no use for."""

import contextlib
import warnings
from collections.abc import Iterator


@contextlib.contextmanager
def caught_warnings() -> Iterator[list[warnings.WarningMessage]]:
    """Keep all warnings from the screen, and list those that the library gives to users."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", UserWarning)
        yield caught
