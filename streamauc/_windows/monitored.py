"""What a window needs of the monitor that it has been given to."""

from collections.abc import Callable
from typing import Any, Protocol


class MonitorLink(Protocol):
    """While a monitor has a window, the rows are in its store, and the window only shows them."""

    def refresh(self) -> None:
        """Bring the window up to date."""

    def change(self, change: Callable[[Any], object]) -> None:
        """Make a call on an empty window like this one, and add what comes of it to the store."""

    def clear(self) -> None:
        """Forget the window's rows."""
