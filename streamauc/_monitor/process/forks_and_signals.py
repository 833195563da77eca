"""Keeps logged events safe when their process forks, or is ended by SIGTERM.

SIGTERM is how services are stopped, and how a `multiprocessing.Pool` ends its workers. By default
it runs no exit handlers. A program that handles the signal itself is left alone.

Importing this module installs the hooks for forks.
"""

import gc
import os
import signal
import threading
from typing import Any

from streamauc._monitor.process.client import OPEN_CLIENTS, StoreClient

#: The most seconds by which a commit may put the end off.
_GRACE = 5.0


def commit_on_sigterm() -> None:
    """Set a handler that commits all durable stores, unless the program has one of its own."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if is_main_thread and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _commit_and_end)


def _commit_and_end(number: int, _: Any) -> None:
    """Commit for as long as the grace allows, and then let the signal end the process."""
    signal.signal(number, signal.SIG_DFL)
    try:
        committer = threading.Thread(target=_commit_durable_stores, daemon=True)
        committer.start()
        committer.join(_GRACE)
    finally:
        os.kill(os.getpid(), number)


def _commit_durable_stores() -> None:
    """Commit what this process has logged to any store that outlives it."""
    for client in list(OPEN_CLIENTS):
        if client.path is not None:
            client.commit()


class _ForkHooks:
    """Keeps all workers idle during a fork, so that the child inherits no store in mid-change."""

    def __init__(self) -> None:
        self._one_at_a_time = threading.Lock()
        self._paused: list[StoreClient] = []
        self._was_collecting = False

    def before(self) -> None:
        """Pause every open store."""
        self._one_at_a_time.acquire()
        # A monitor that was collected now would wait for its worker for ever.
        self._was_collecting = gc.isenabled()
        gc.disable()
        for client in list(OPEN_CLIENTS):
            client.pause_for_fork()
            self._paused.append(client)

    def in_parent(self) -> None:
        """Let the parent's stores go on."""
        while self._paused:
            self._paused.pop().resume_in_parent()
        self._finish()

    def in_child(self) -> None:
        """Let the child's stores go on."""
        while self._paused:
            self._paused.pop().resume_in_child()
        self._finish()

    def _finish(self) -> None:
        """Allow garbage collection, and other forks, again."""
        if self._was_collecting:
            gc.enable()
        self._one_at_a_time.release()


if hasattr(os, "register_at_fork"):
    _HOOKS = _ForkHooks()
    os.register_at_fork(
        before=_HOOKS.before, after_in_parent=_HOOKS.in_parent, after_in_child=_HOOKS.in_child
    )
