"""Explains a missing optional dependency, by naming the extra that installs it."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs(extra: str) -> Iterator[None]:
    """Turn a failed import in this block into an error that names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this part of streamauc needs its '{extra}' extra, and {error.name} is missing. "
            f'In a clone of streamauc, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error
