"""Keeps the window that a monitor was given in step with its store.

The rows are in the store. The window calls `refresh` before it is read, and passes any change of
itself to `change` or `clear`.
"""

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

#: The link that is inside `at_one_moment`. Its window must not be refreshed until that ends.
_FROZEN = contextvars.ContextVar["WindowLink | None"]("frozen", default=None)


class WindowLink:
    """The `MonitorLink` through which a window reaches its monitor's store.

    It refers to both ends weakly, so that a window does not keep that store alive.
    """

    def __init__(self, window: Any, dispatcher: Dispatcher) -> None:
        self._window = weakref.ref(window)
        self._dispatcher = weakref.ref(dispatcher)
        #: How far a sliding window has read, and the `Store.generation` in which that holds.
        self._bookmark = Bookmark()
        self._generation = ""
        window._monitor = self
        window._was_monitored = True

    def refresh(self) -> None:
        """Bring the window up to date, unless it is being read at one moment."""
        if _FROZEN.get() is not self and self._dispatcher() is not None:
            self.at_one_moment(lambda store: None, lambda window, answer: None)

    def at_one_moment(
        self, query: Callable[[Store], _Answer], use: Callable[[Any, _Answer], _Result]
    ) -> _Result:
        """Ask the store something, and use the answer beside the window of the same moment."""
        window = self._window()
        assert window is not None
        dispatcher = self._live_dispatcher()

        def changes_and_answer(store: Store) -> tuple[Callable[[Any], None], _Answer]:
            return self._changes(store), query(store)

        with window._lock:
            catch_up, answer = dispatcher.client.read(changes_and_answer)
            catch_up(window)
            # In a copy of the context, no interruption can leave the window frozen.
            context = contextvars.copy_context()
            context.run(_FROZEN.set, self)
            result = context.run(use, window, answer)
        dispatcher.notify()
        return result

    def change(self, change: Callable[[Any], object]) -> None:
        """Make a call on an empty window like this one, and add what comes of it to the store."""
        dispatcher = self._live_dispatcher()
        blank, newest = dispatcher.read(_blank_window)
        change(blank)
        # The store's thread is about to read it, and must not warn.
        blank._saturation.is_due = False
        dispatcher.change(lambda store: window_changes.change_through_window(store, blank, newest))

    def clear(self) -> None:
        """Forget the window's rows."""
        self._live_dispatcher().change(window_changes.forget_rows)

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

    def _live_dispatcher(self) -> Dispatcher:
        """Give the dispatcher. It is still alive, as a monitor that closes releases its window."""
        dispatcher = self._dispatcher()
        assert dispatcher is not None
        return dispatcher

    def _changes(self, store: Store) -> Callable[[Any], None]:
        """Read what the window lacks, and give a function for the caller that applies it."""
        if store.setup.is_timed:
            return self._time_window_changes(store)
        return self._sliding_window_changes(store)

    def _time_window_changes(self, store: Store) -> Callable[[TimeWindow], None]:
        """A time window takes the store's whole state."""
        labels = store.labels
        span = store.span()
        state = empty_state(store.setup.window) if span is None else store.window_to(span.end)

        def catch_up(window: TimeWindow) -> None:
            window._value = Contents.of(state, labels)

        return catch_up

    def _sliding_window_changes(self, store: Store) -> Callable[[SlidingWindow], None]:
        """A sliding window takes the rows that have come since its bookmark."""
        labels = store.labels
        generation = store.generation
        bookmark = self._bookmark if generation == self._generation else Bookmark()
        new = store.last_rows.since(bookmark)

        def catch_up(window: SlidingWindow) -> None:
            self._bookmark = Bookmark()  # so that after an interruption it reads all again
            window._catch_up(new.rows, labels, is_whole=new.is_whole)
            self._generation = generation
            self._bookmark = new.bookmark

        return catch_up


def _blank_window(store: Store) -> tuple[Any, int | None]:
    """Give an empty window with the store's settings and time, and its newest pane's number."""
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
