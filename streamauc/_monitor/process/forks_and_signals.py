"""Commits the last events of a process that SIGTERM ends.

That is how services are stopped, and how a `multiprocessing.Pool` ends its workers. By default it
runs no exit handlers. A program that handles the signal itself is left alone.
"""

import os
import signal
import threading
from typing import Any

from streamauc._monitor.process.client import commit_durable_stores

#: The most seconds by which a commit may put the end off.
_GRACE = 5.0


def commit_on_sigterm() -> None:
    is_main_thread = threading.current_thread() is threading.main_thread()
    if is_main_thread and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _commit_and_end)


def _commit_and_end(number: int, _: Any) -> None:
    signal.signal(number, signal.SIG_DFL)
    try:
        committer = threading.Thread(target=commit_durable_stores, daemon=True)
        committer.start()
        committer.join(_GRACE)
    finally:
        os.kill(os.getpid(), number)
