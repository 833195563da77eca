"""What the benchmarks share: options, batching, timing, peak memory and Markdown tables."""

import argparse
import ctypes
import functools
import importlib
import itertools
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import families

LARGE_BATCH = 65_536
#: A run of this many seconds has averaged out the noise by itself, so it is not repeated.
LONG_RUN_SECONDS = 12


class Experiment(NamedTuple):
    """One table of results. `measure` takes the parsed options, and yields a dict for each row."""

    title: str
    measure: Callable


def option_parser(description, *, default_families=None, rounds=None, tables=None):
    """Make a parser with `--scale`, and with each other usual option that is given a default."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every row count")
    if default_families:
        parser.add_argument(
            "--families", nargs="+", choices=families.NAMES, default=default_families
        )
    if rounds:
        parser.add_argument("--rounds", type=int, default=rounds)
    if tables:
        parser.add_argument("--tables", nargs="+", choices=list(tables), default=list(tables))
    return parser


@functools.cache
def with_numpy_kernel():
    """Import a second copy of the package, so that both kernels can take turns in one run."""
    if importlib.import_module("streamauc").kernel() != "compiled":
        sys.exit("the compiled kernel is not running; install with a C compiler")
    with mock.patch.dict(sys.modules), mock.patch.dict(os.environ, STREAMAUC_KERNEL="numpy"):
        for name in list(sys.modules):
            if name.split(".")[0] == "streamauc":
                del sys.modules[name]
        return importlib.import_module("streamauc")


def batches(size, *columns):
    """Cut columns of equal length into a list of batches. Each is a tuple of the columns' parts."""
    starts = range(0, len(columns[0]), size)
    return [tuple(column[start : start + size] for column in columns) for start in starts]


def feed(metric, parts):
    """Update an accumulator, or a peer's metric, with each batch. Return the metric."""
    for part in parts:
        metric.update(*part)
    return metric


def stepper(update, query, parts, steps):
    """Return a function that takes the next `steps` batches, with a query after each."""
    remaining = iter(parts)

    def run():
        for part in itertools.islice(remaining, steps):
            update(*part)
            query()

    return run


def seconds_of(work):
    """Call `work`, and return how many seconds it took."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def race(contenders, rounds):
    """Time a dict of functions, and return each one's median seconds under its key.

    They take turns, so that a slow spell of the machine hits them all.
    """
    times = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            if not times[name] or times[name][0] <= LONG_RUN_SECONDS:
                times[name].append(seconds_of(run))
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def in_fresh_process(function, *arguments):
    """Call a function in a new process, so that earlier work cannot affect its peak memory."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def peak_mb():
    """Return this process's peak resident memory, in megabytes. This needs Linux."""
    lines = Path("/proc/self/status").read_text().splitlines()
    status = dict(line.split(":", 1) for line in lines)
    kibibytes = int(status["VmHWM"].split()[0])
    return kibibytes * 1024 / 1e6


def restart_peak():
    """Lower the recorded peak to the memory that is in use, and return it in megabytes."""
    # Without a trim, reusing memory that was freed earlier would count as nothing.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Linux's code for "reset the peak"
    return peak_mb()


def half_width(bounds):
    """Return half of the distance between a lower and an upper bound."""
    return (bounds.upper - bounds.lower) / 2


def times_over(theirs, ours):
    """Format the ratio of two times, with one more digit if it is under 1."""
    digits = 2 if theirs < ours else 1
    return f"{theirs / ours:.{digits}f}x"


def print_table(title, rows):
    """Print dicts with the same keys as a Markdown table, each row as soon as it comes."""
    print(f"\n{title}\n")
    for number, row in enumerate(rows):
        if number == 0:
            print("|", " | ".join(row), "|")
            print("|---" * len(row) + "|")
        print("|", " | ".join(map(str, row.values())), "|", flush=True)


def run_experiments(experiments, options):
    """Run the experiments that `--tables` names, and print a table for each."""
    for name in options.tables:
        experiment = experiments[name]
        print_table(experiment.title, experiment.measure(options))
