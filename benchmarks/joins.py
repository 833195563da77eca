"""Measure a monitor's join. With --beside, another checkout takes turns with this one."""

import argparse
import statistics
import sys
import tempfile
import threading
import time
import warnings
from unittest import mock

import numpy as np
from harness import print_table, times_over
from memory import in_fresh_process, peak_mb, restart_peak

from streamauc import Monitor, TimeWindow

DAY = 86_400
IDS = {
    "integers": lambda numbers: numbers + 10**9,
    "32 characters": lambda numbers: [f"{n:032x}" for n in numbers.tolist()],
}


def _monitor(**options):
    warnings.simplefilter("ignore")
    return Monitor(TimeWindow(DAY, 3600), **options)


def speed(ids, rows, size, timeout_label):
    """A hundred predictions a second, each with its label a sixth of the run later."""
    random, lag = np.random.default_rng(0), rows // 6 // size * size
    keys, stamps = IDS[ids](np.arange(rows)), np.arange(rows) / 100
    labels, scores = random.integers(0, 2, rows), random.random(rows)
    monitor = _monitor(label_timeout=rows / 300, timeout_label=timeout_label)
    if size == 1:
        keys, stamps, labels, scores = (
            np.array(own).tolist() for own in (keys, stamps, labels, scores)
        )
    predict, label = (
        (monitor.log_predictions, monitor.log_labels)
        if size > 1
        else (monitor.log_prediction, monitor.log_label)
    )
    start = time.perf_counter()
    for first in range(0, rows, size):
        new, old = (slice(at, at + size) if size > 1 else at for at in (first, first - lag))
        predict(keys[new], scores[new], timestamp=stamps[new])
        if first >= lag:
            label(keys[old], labels[old], timestamp=stamps[new])
    return (time.perf_counter() - start) / (2 * rows - lag) * 1e6


def waiting(ids, rows):
    """Give the bytes of an id, at rest and at the peak, and its microseconds."""
    monitor, before, spent = _monitor(label_timeout=DAY, max_pending=rows), restart_peak(), 0
    for first in range(0, rows, 10_000):
        keys = IDS[ids](np.arange(first, min(first + 10_000, rows)))
        start = time.perf_counter()
        monitor.log_predictions(keys, np.linspace(0, 1, len(keys)))
        spent += time.perf_counter() - start
    peak = peak_mb()
    return [(own - before) * 1e6 / rows for own in (restart_peak(), peak)] + [spent / rows * 1e6]


def checkpoint(rows):
    """Give the seconds that it takes, and the longest that a logging thread waits meanwhile."""
    monitor, longest = _monitor(label_timeout=DAY, max_pending=2 * rows), 0
    monitor.log_predictions(IDS["32 characters"](np.arange(rows)), np.linspace(0, 1, rows))
    with tempfile.TemporaryDirectory() as folder:
        saver = threading.Thread(target=monitor.save, args=[f"{folder}/state"])
        start = last = time.perf_counter()
        saver.start()
        while True:
            monitor.log_prediction(repr(last), 0.5)
            longest, last = max(longest, time.perf_counter() - last), time.perf_counter()
            if not saver.is_alive():
                return last - start, longest
            time.sleep(0.001)


def in_turns(rounds, function, *arguments):
    """Give the median results of this checkout, and of the other if there is one."""
    found = [[] for _ in PATHS]
    for _ in range(rounds):
        for own, path in zip(found, PATHS, strict=True):
            with mock.patch.object(sys, "path", path):
                own.append(np.ravel(in_fresh_process(function, *arguments)))
    return [list(map(statistics.median, np.transpose(own))) for own in found]


def speeds(scale, rounds):
    for ids in IDS:
        for size in (10_000, 1_000, 1):
            row = {"ids": ids, "events a call": f"{size:,}"}
            for title, label in (("", None), (", with timeout_label", 0)):
                rows = max(int((600_000 if size > 1 else 60_000) * scale), size)
                (ours,), *other = in_turns(rounds, speed, ids, rows, size, label)
                row[f"us an event{title}"] = f"{ours:.2f}" + "".join(
                    f" ({times_over(own, ours)})" for (own,) in other
                )
            yield row


def memory(scale, rounds):
    for ids in IDS:
        for rows in (int(1e6 * scale), int(10e6 * scale)):
            each = in_turns(1, waiting, ids, rows)
            cells = (
                " / ".join(f"{x:.{2 * (x < 30)}f}" for x in own) for own in zip(*each, strict=True)
            )
            titles = "bytes each", "at the peak", "us each"
            yield {"ids": ids, "waiting": f"{rows:,}"} | dict(zip(titles, cells, strict=True))


def checkpoints(scale, rounds):
    for name, (spent, longest) in zip(
        ("this", "the other"), in_turns(rounds, checkpoint, int(1e6 * scale)), strict=False
    ):
        yield {
            "checkout": name,
            "time": f"{spent:.2f} s",
            "longest wait": f"{longest * 1e3:.0f} ms, or {longest / spent:.0%}",
        }


TABLES = {
    "speed": (speeds, "Joining; in brackets, the other checkout's time over ours"),
    "memory": (memory, "Waiting ids; after a slash, in the other checkout"),
    "checkpoint": (checkpoints, "A checkpoint of a million ids, while another thread logs"),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every row count")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--beside", metavar="FOLDER", help="another checkout of streamauc")
    args = parser.parse_args()
    PATHS = [sys.path, *[[args.beside, *sys.path]] * bool(args.beside)]
    for measure, title in map(TABLES.get, args.tables):
        print_table(title, measure(args.scale, args.rounds))
