"""A thread that does one job at a time for others.

Signals and `KeyboardInterrupt` reach only the main thread. So they cannot cut a job short, and a
signal handler's own job simply waits its turn.
"""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable
from typing import Any, TypeVar

_Result = TypeVar("_Result")


class _Job:
    """Some work, and what came of it."""

    def __init__(self, work: Callable[[], Any]) -> None:
        self.work = work
        self.result: Any = None
        self.error: BaseException | None = None
        #: This is locked until the work is done, so the caller can wait on it.
        self.running = threading.Lock()
        self.running.acquire()

    def do(self) -> None:
        """Do the work, and keep its result or its error for the caller."""
        try:
            self.result = self.work()
        except BaseException as error:
            self.error = error


class Worker:
    """A thread with a queue of jobs."""

    def __init__(self) -> None:
        self._jobs = queue.SimpleQueue[_Job | None]()
        #: This is locked during each job. Whoever else takes it keeps the worker idle.
        self.busy = threading.Lock()
        self._thread = threading.Thread(target=self._serve, name="streamauc store", daemon=True)
        self._thread.start()

    def run(self, work: Callable[[], _Result]) -> _Result:
        """Wait for some work to be done, and give its result or raise its error."""
        if threading.current_thread() is self._thread:  # as when garbage is collected there
            return work()
        job = _Job(work)
        self._jobs.put(job)
        while not job.running.acquire(timeout=1):
            if not self._thread.is_alive() and job.running.locked():
                raise ValueError("this monitor was closed by another thread")
        if job.error is not None:
            try:
                raise job.error
            finally:
                job.error = None  # or a cycle would keep the caller's frames alive
        result: _Result = job.result
        return result

    def stop(self) -> None:
        """Let the thread end once the jobs before this are done."""
        self._jobs.put(None)

    def _serve(self) -> None:
        """Do jobs until `stop` is called."""
        while True:
            job = self._jobs.get()
            if job is None:
                return
            with self.busy:
                job.do()
            job.running.release()
            del job  # or it would keep its monitor alive until the next one
