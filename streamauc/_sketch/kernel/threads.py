"""Spreads work over a few threads, which gain because the compiled loops release the GIL.

No thread outlives its call, so a forked process finds no pool that it would have to mend.
"""

import contextlib
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from streamauc._sketch.kernel import kernel

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")

#: More would gain little: each takes memory, and between the loops they all need the GIL.
_MAX_THREADS = 4
#: A thread pays for itself with this many scores.
_SCORES_PER_THREAD = 1 << 20


def count_for(scores: int) -> int:
    """Return how many threads to use for this many scores, counting the caller's own."""
    wanted = scores // _SCORES_PER_THREAD
    if wanted < 2 or kernel() != "compiled":
        return 1
    return min(wanted, _usable_cores(), _allowed_threads(), _MAX_THREADS)


def _usable_cores() -> int:
    """Return how many cores this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _allowed_threads() -> int:
    """Return the limit that OMP_NUM_THREADS sets. If that is a list, its first number counts."""
    setting = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return max(int(setting), 1) if setting.isdecimal() else _MAX_THREADS


def run(
    work: Callable[[_Task], Iterator[_Result]], tasks: Sequence[_Task], threads: int
) -> list[_Result]:
    """Run `work` on each task, and return the last value that it yields for each.

    `work` is a generator that yields at least once. It can be stopped at each yield, for instance
    after Ctrl-C. If another thread raises, or is lost in a fork, the caller's thread does its task
    again. So `work` must be safe to repeat, and every exception comes from the caller's thread.
    """
    results: dict[int, _Result] = {}
    unclaimed = deque(range(len(tasks)))
    is_stopped = False

    def do_tasks(numbers: Iterable[int]) -> None:
        """Do these tasks, until told to stop."""
        for number in numbers:
            for result in work(tasks[number]):  # noqa: B007
                if is_stopped:
                    return
            results[number] = result

    def do_tasks_quietly() -> None:
        """Do unclaimed tasks, and leave any that fails to the caller's thread."""
        with contextlib.suppress(Exception):
            do_tasks(_claims(unclaimed))

    workers = []
    try:
        with contextlib.suppress(RuntimeError):  # no more threads, or Python is shutting down
            for _ in range(min(threads, len(tasks)) - 1):
                worker = threading.Thread(target=do_tasks_quietly, name="streamauc")
                worker.start()
                workers.append(worker)
        do_tasks(_claims(unclaimed))
        for worker in workers:
            worker.join()
        do_tasks(number for number in range(len(tasks)) if number not in results)
    finally:
        is_stopped = True
        for worker in workers:
            worker.join()
    return [results[number] for number in range(len(tasks))]


def _claims(unclaimed: deque[int]) -> Iterator[int]:
    """Take numbers until none is left. Each goes to just one of the threads that do this.

    `popleft` is atomic. An iterator that the threads shared would be so only under the GIL.
    """
    while True:
        try:
            number = unclaimed.popleft()
        except IndexError:
            return
        yield number
