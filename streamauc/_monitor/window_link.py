"""Keeps the window that a monitor was given in step with its store."""

from __future__ import annotations

import contextvars
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from streamauc._accumulators.base.accumulator import Contents, empty_state
from streamauc._monitor.pipeline import window_changes
from streamauc._monitor.process.dispatch import Dispatcher
from streamauc._monitor.store.contents import Store
from streamauc._monitor.store.last_rows import Bookmark
from streamauc._windows.sliding.window import SlidingWindow
from streamauc._windows.timed.window import TimeWindow

_Answer = TypeVar("_Answer")
_Result = TypeVar("_Result")

#: The link whose window is being read at one moment, and so must not be brought up to date again.
_FROZEN = contextvars.ContextVar["WindowLink | None"]("frozen", default=None)


class WindowLink:
    """It refers to both ends weakly, so that a window does not keep its monitor's store alive."""

    def __init__(self, window: Any, dispatcher: Dispatcher) -> None:
        self._window = weakref.ref(window)
        self._dispatcher = weakref.ref(dispatcher)
        self._bookmark = Bookmark()
        self._generation = ""
        window._monitor = self
        window._was_monitored = True

    def refresh(self) -> None:
        if _FROZEN.get() is not self and self._dispatcher() is not None:
            self.at_one_moment(lambda store: None, lambda window, answer: None)

    def at_one_moment(
        self, query: Callable[[Store], _Answer], use: Callable[[Any, _Answer], _Result]
    ) -> _Result:
        """Ask the store something, and use the answer beside the window of the same moment."""
        window = self._window()
        dispatcher = self._dispatcher()
        assert window is not None
        assert dispatcher is not None
        with window._lock:
            catch_up, answer = dispatcher.client.read(lambda own: (self._changes(own), query(own)))
            catch_up(window)
            context = contextvars.copy_context()
            context.run(_FROZEN.set, self)
            result = context.run(use, window, answer)
        dispatcher.notify()
        return result

    def change(self, change: Callable[[Any], object]) -> None:
        """Make a call on an empty window like this one, and add what comes of it to the store."""
        dispatcher = self._dispatcher()
        assert dispatcher is not None
        blank, newest = dispatcher.read(_blank_window)
        change(blank)
        dispatcher.change(lambda own: window_changes.change_through_window(own, blank, newest))

    def clear(self) -> None:
        dispatcher = self._dispatcher()
        assert dispatcher is not None
        dispatcher.change(window_changes.forget_rows)

    def release(self, *, refresh: bool) -> None:
        """Leave the window to stand by itself, if anybody still has it."""
        window = self._window()
        if window is None or window._monitor is not self:
            return
        try:
            if refresh:
                self.refresh()
        finally:
            window._monitor = None

    def _changes(self, store: Store) -> Callable[[Any], None]:
        """Give a function that brings the window to where the ledger is."""
        labels = store.labels
        if store.setup.is_timed:
            span = store.span()
            state = empty_state(store.setup.window) if span is None else store.window_to(span.end)
            return lambda window: setattr(window, "_value", Contents.of(state, labels))
        generation = store.generation
        new = store.last_rows.since(
            self._bookmark if generation == self._generation else Bookmark()
        )

        def catch_up(window: SlidingWindow) -> None:
            self._bookmark = Bookmark()  # until the window is sure to have them
            window._catch_up(new.rows, labels, is_whole=new.is_whole)
            self._generation = generation
            self._bookmark = new.bookmark

        return catch_up


def _blank_window(store: Store) -> tuple[Any, int | None]:
    """Give an empty window that stands where the ledger's does, and its newest pane."""
    settings = store.setup.window
    if not store.setup.is_timed:
        window = SlidingWindow._like(settings)
        window._catch_up([], store.labels, is_whole=True)
        return window, None
    state = empty_state(settings)
    span = store.span()
    if span is not None:
        state = state.advanced(span.end + store.setup.panes_in("delay"))
    return TimeWindow._holding(Contents.of(state, store.labels)), state.newest
