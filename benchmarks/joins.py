"""Measure a monitor's store. Ids are 32 random characters, and 500,000 predictions come a day."""

import argparse
import itertools
import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
from harness import print_table, times_over
from memory import in_fresh_process, peak_mb

from streamauc import Monitor, TimeWindow

HOUR, DAY = 3600, 86_400
START, DAILY, BATCH = 19_700 * DAY, 500_000, 10_000


def ids_of(numbers):
    return [f"{n * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128:032x}" for n in numbers.tolist()]


def times_of(numbers):
    return START + numbers * (DAY / DAILY)


def labels_of(numbers):
    return numbers % 10 < 3


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def log_in_batches(monitor, numbers, *, labels=None, size=BATCH):
    """Log predictions, or else these labels a day after them. Give the seconds, commit included.

    The ids are made a million at a time, and the timer commits nothing meanwhile.
    """
    spent = 0
    for first in range(0, len(numbers), 1_000_000):
        own = numbers[first : first + 1_000_000]
        ids = ids_of(own)
        times = times_of(own)
        scores = np.random.default_rng(own[0]).normal(labels_of(own))
        start = time.perf_counter()
        for place in range(0, len(own), size):
            part = slice(place, place + size)
            if labels is None:
                monitor.log_predictions(ids[part], scores[part], timestamp=times[part])
            else:
                monitor.log_labels(ids[part], labels(own[part]), timestamp=times[part] + DAY)
        monitor.commit()
        spent += time.perf_counter() - start
    return spent


def bytes_in(folder):
    return sum(path.stat().st_size for path in Path(folder).iterdir())


def a_second(events, spent):
    return f"{round(events / spent, -3):,.0f}"


def batches(scale, rounds):
    numbers = np.arange(int(3e6 * scale))
    random = np.random.default_rng(0)
    days = np.array_split(numbers, 6)
    shuffled_by_day = np.concatenate([random.permutation(day) for day in days])
    cases = [
        ("10,000", BATCH, numbers),
        ("1,000", 1000, numbers),
        ("10,000, each day's labels shuffled", BATCH, shuffled_by_day),
        ("10,000, all six days' labels shuffled", BATCH, random.permutation(numbers)),
    ]
    for title, size, order in cases:
        spent = []
        for _ in range(rounds):
            with tempfile.TemporaryDirectory() as folder:
                monitor = Monitor(TimeWindow(7 * DAY, HOUR), store=f"{folder}/store")
                predicting = log_in_batches(monitor, numbers, size=size)
                labelling = log_in_batches(monitor, order, labels=labels_of, size=size)
                assert monitor.counts()["matched"] == len(numbers)
                monitor.close()
                spent.append((predicting, labelling))
        predicting, labelling = np.median(spent, axis=0)
        yield {
            "events a call": title,
            "events a second": a_second(2 * len(numbers), predicting + labelling),
            "predictions": a_second(len(numbers), predicting),
            "labels": a_second(len(numbers), labelling),
        }


def _one_by_one(rows, durable, read_every):
    """Give the microseconds of an event. Each label comes a sixth of the run later."""
    warnings.simplefilter("ignore")
    numbers = np.arange(rows)
    ids = ids_of(numbers)
    times = times_of(numbers).tolist()
    labels = labels_of(numbers).tolist()
    scores = np.random.default_rng(0).random(rows).tolist()
    lag = rows // 6
    with tempfile.TemporaryDirectory() as folder:
        # A checkout from before stores came runs in memory.
        store = {"store": f"{folder}/store"} if durable and hasattr(Monitor, "commit") else {}
        monitor = Monitor(TimeWindow(DAY, HOUR), label_timeout=DAY, **store)
        start = time.perf_counter()
        for row in range(rows):
            monitor.log_prediction(ids[row], scores[row], timestamp=times[row])
            if row >= lag:
                monitor.log_label(ids[row - lag], labels[row - lag], timestamp=times[row])
            if row % read_every == 0:
                monitor.window.auc()
        assert monitor.counts()["matched"] == rows - lag
        spent = time.perf_counter() - start
        del monitor
    return spent / (2 * rows - lag) * 1e6


def singles(scale, rounds):
    cases = [
        ("durable", 300_000, True, sys.maxsize),
        ("temporary", 300_000, False, sys.maxsize),
        ("temporary, and the AUC after each prediction", 3000, False, 1),
    ]
    for title, rows, *options in cases:
        found = [[] for _ in PATHS]
        for _ in range(rounds):
            for own, path in zip(found, PATHS, strict=True):
                with mock.patch.object(sys, "path", path):
                    own.append(in_fresh_process(_one_by_one, max(int(rows * scale), 60), *options))
        ours, *other = map(statistics.median, found)
        row = {"store": title, "an event": f"{ours:.1f} us"}
        if other:
            row["the other's time over ours"] = times_over(other[0], ours)
        yield row


def _waiting(rows):
    with tempfile.TemporaryDirectory() as folder:
        monitor = Monitor(
            TimeWindow(7 * DAY, HOUR), store=f"{folder}/store", label_timeout=90 * DAY
        )
        steps = np.linspace(0, rows, 301, dtype=int)
        spent = [log_in_batches(monitor, np.arange(*ends)) for ends in itertools.pairwise(steps)]
        assert monitor.counts()["waiting"] == rows
        size = bytes_in(folder)
        oldest = np.arange(rows // 30)
        labelling = sum(
            log_in_batches(monitor, own, labels=labels_of) for own in np.array_split(oldest, 10)
        )
        monitor.close()
    return {
        "waiting ids": f"{rows:,}",
        "peak memory": f"{peak_mb():.0f} MB",
        "on disk": f"{size / rows:.0f} bytes each",
        "predictions a second": a_second(rows, sum(spent)),
        "in the last tenth": a_second(rows / 10, sum(spent[-30:])),
        "then labels": a_second(len(oldest), labelling),
    }


def waiting(scale, rounds):
    yield in_fresh_process(_waiting, int(30e6 * scale))


def flat(scale, rounds):
    daily = int(DAILY * scale)
    row = {}
    with tempfile.TemporaryDirectory() as folder:
        for day in range(15):
            window = TimeWindow(DAY, HOUR)
            with Monitor(window, store=f"{folder}/store", label_timeout=3 * DAY) as monitor:
                numbers = day * DAILY + np.linspace(0, DAILY, daily, endpoint=False, dtype=int)
                log_in_batches(monitor, numbers)
                if day:
                    log_in_batches(monitor, numbers - DAILY, labels=labels_of)
            if day % 3 == 2:
                row[f"day {day + 1}"] = f"{bytes_in(folder) / 1e6:.0f} MB"
    yield row


def _restart(path, span, step, first):
    from prometheus_client import CollectorRegistry, generate_latest

    from streamauc.integrations.prometheus import Collector

    start = time.perf_counter()
    monitor = Monitor(TimeWindow(span, step), store=path)
    rows = monitor.summary()["n"]
    restart = time.perf_counter() - start
    registry = CollectorRegistry()
    registry.register(Collector(monitor))
    scrapes = []
    for hour in range(10):
        numbers = first + hour * DAILY // 24 + np.arange(1000)
        log_in_batches(monitor, numbers)
        log_in_batches(monitor, numbers, labels=labels_of)
        scrapes.append(seconds(lambda: generate_latest(registry)))
    monitor.close()
    return rows, restart, max(scrapes)


def stored(scale, rounds):
    rows = int(10e6 * scale)
    days = np.array_split(np.arange(rows), max(rows // DAILY, 2))
    for span, step in ((30 * DAY, DAY), (7 * DAY, HOUR), (30 * DAY, HOUR)):
        with tempfile.TemporaryDirectory() as folder:
            monitor = Monitor(TimeWindow(span, step), store=f"{folder}/store")
            for numbers in days:
                log_in_batches(monitor, numbers)
                counting = log_in_batches(monitor, numbers, labels=labels_of)
            monitor.summary()
            correcting = log_in_batches(
                monitor, days[-1][::100], labels=lambda own: ~labels_of(own)
            )
            correcting += seconds(monitor.summary)
            assert monitor.summary()["corrected"] == len(days[-1][::100])
            monitor.close()
            size = bytes_in(folder)
            inside, restart, scrape = in_fresh_process(
                _restart, f"{folder}/store", span, step, rows
            )
        yield {
            "span, step": f"{span // DAY} d, {step // HOUR} h",
            "rows in the span": f"{inside:,.0f}",
            "on disk": f"{size / rows:.0f} bytes a row",
            "restart": f"{restart:.2f} s",
            "scrape": f"{scrape * 1e3:.0f} ms",
            "correcting 1% of a day": f"{correcting:.2f} s",
            "logging its labels": f"{counting:.2f} s",
        }


TABLES = {
    "batches": (batches, "3M predictions in a durable store, and then their labels"),
    "singles": (singles, "Single events"),
    "waiting": (waiting, "Predictions that wait in a durable store"),
    "flat": (flat, "The store's size, with a label_timeout of 3 days"),
    "stored": (
        stored,
        "10M stored rows; a restart with its summary, and the worst of 10 scrapes",
    ),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every row count")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--beside", metavar="FOLDER", help="another checkout, for single events")
    args = parser.parse_args()
    PATHS = [sys.path] if args.beside is None else [sys.path, [args.beside, *sys.path]]
    for measure, title in map(TABLES.get, args.tables):
        print_table(title, measure(args.scale, args.rounds))
