"""What the benchmarks share: options, batching, timing and Markdown tables."""

import argparse
import functools
import importlib
import os
import statistics
import sys
import time
from unittest import mock

import families


def options(description, *, names=families.NAMES):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--families", nargs="+", choices=families.NAMES, default=names)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every row count")
    return parser


@functools.cache
def with_numpy_kernel():
    """A second copy of the package, so that both kernels can take turns in one run."""
    first = importlib.import_module("streamauc")
    if first.kernel() != "compiled":
        sys.exit("the compiled kernel is not running; install with a C compiler")
    with mock.patch.dict(sys.modules), mock.patch.dict(os.environ, STREAMAUC_KERNEL="numpy"):
        for name in [name for name in sys.modules if name.split(".")[0] == "streamauc"]:
            del sys.modules[name]
        return importlib.import_module("streamauc")


def times_over(theirs, ours):
    return f"{theirs / ours:.{1 + (theirs < ours)}f}x"


def batches(size, *columns):
    return [tuple(c[i : i + size] for c in columns) for i in range(0, len(columns[0]), size)]


def feed(metric, parts):
    for part in parts:
        metric.update(*part)
    return metric


def race(contenders, rounds):
    """Return each one's median seconds. They take turns, so that a slow spell hits them all.

    One that takes over 12 seconds has averaged out the noise by itself, and runs only once.
    """
    times = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            if times[name] and times[name][0] > 12:
                continue
            start = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(spent) for name, spent in times.items()}


def print_table(title, rows):
    """Print dicts with the same keys, each as soon as it comes."""
    print(f"\n{title}\n")
    for number, row in enumerate(rows):
        if number == 0:
            print("|", " | ".join(row), "|\n" + "|---" * len(row) + "|")
        print("|", " | ".join(map(str, row.values())), "|", flush=True)
