"""Spreads work over a few threads. None outlives its call, so a fork finds no pool to mend."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from streamauc._sketch.kernel import kernel

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")

# Each takes memory, and between the loops they all need the GIL.
_MOST = 4
#: A thread pays for this many scores.
_SCORES_EACH = 1 << 20


def worth(scores: int) -> int:
    """How many threads to use for so many scores, the caller's own among them."""
    if scores < 2 * _SCORES_EACH or kernel() != "compiled":
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    allowed = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    limit = int(allowed) if allowed.isdecimal() else _MOST
    return max(min(scores // _SCORES_EACH, cores or 1, limit, _MOST), 1)


def run(
    work: Callable[[_Task], Iterator[_Result]], tasks: Sequence[_Task], threads: int
) -> list[_Result]:
    """Give the last thing that `work` yields for each task. It can be stopped at every yield.

    Whatever a helper leaves undone, for an exception or a fork, the caller's thread does again. So
    `work` must bear repeating, and every exception comes from the caller's own thread.
    """
    results: dict[int, _Result] = {}
    waiting, stop = iter(range(len(tasks))), False

    def take(numbers: Iterator[int]) -> None:
        for number in numbers:
            for result in work(tasks[number]):  # noqa: B007
                if stop:
                    return
            results[number] = result

    def help_out() -> None:
        with contextlib.suppress(Exception):
            take(waiting)

    helpers = []
    try:
        with contextlib.suppress(RuntimeError):  # no more threads, or Python is shutting down
            for _ in range(min(threads, len(tasks)) - 1):
                (helper := threading.Thread(target=help_out, name="streamauc")).start()
                helpers.append(helper)
        take(waiting)
        for helper in helpers:
            helper.join()
        take(number for number in range(len(tasks)) if number not in results)
    finally:
        stop = True
        for helper in helpers:
            helper.join()
    return [results[number] for number in range(len(tasks))]
