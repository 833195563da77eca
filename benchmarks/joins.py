"""Measure a monitor's store. Ids are 32 random characters, and 500,000 predictions come a day.

Each row has a number, from which its id, its time and its label are worked out.
"""

import itertools
import statistics
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from harness import (
    Experiment,
    in_fresh_process,
    option_parser,
    peak_mb,
    run_experiments,
    seconds_of,
)

from streamauc import Monitor, TimeWindow

HOUR = 3600
DAY = 86_400
START = 19_700 * DAY
ROWS_PER_DAY = 500_000
BATCH = 10_000
#: Ids are made this many at a time, outside the timing.
CHUNK = 1_000_000
#: Multiplying by this odd number scatters the rows' numbers over 128 bits, with no two alike.
SCRAMBLER = 0x9E3779B97F4A7C15F39CC0605CEDC835


def ids_of(numbers):
    """Return the rows' ids."""
    return [f"{number * SCRAMBLER % 2**128:032x}" for number in numbers.tolist()]


def times_of(numbers):
    """Return the times of the rows' predictions, in epoch seconds."""
    return START + numbers * (DAY / ROWS_PER_DAY)


def labels_of(numbers):
    """Return the rows' labels, of which 30% are positive."""
    return numbers % 10 < 3


def log_in_batches(monitor, numbers, *, labels=None, size=BATCH):
    """Log the rows' predictions, or with `labels`, log `labels(numbers)` a day after them.

    Return the seconds that this took, commits included. Each chunk is committed before the next
    one's ids are made, so the monitor's timer cannot commit anything while we are not timing.
    """
    seconds = 0
    for first in range(0, len(numbers), CHUNK):
        chunk = numbers[first : first + CHUNK]
        ids = ids_of(chunk)
        times = times_of(chunk)
        scores = np.random.default_rng(chunk[0]).normal(labels_of(chunk))
        start = time.perf_counter()
        for offset in range(0, len(chunk), size):
            part = slice(offset, offset + size)
            if labels is None:
                monitor.log_predictions(ids[part], scores[part], timestamp=times[part])
            else:
                monitor.log_labels(ids[part], labels(chunk[part]), timestamp=times[part] + DAY)
        monitor.commit()
        seconds += time.perf_counter() - start
    return seconds


def bytes_in(folder):
    """Return the total size of the files in a folder."""
    return sum(path.stat().st_size for path in Path(folder).iterdir())


def per_second(events, seconds):
    """Format a rate, to the nearest thousand."""
    return f"{round(events / seconds, -3):,.0f}"


def time_join(numbers, label_order, size):
    """Log predictions and then their labels in a new store. Return the seconds that each took."""
    with tempfile.TemporaryDirectory() as folder:
        monitor = Monitor(TimeWindow(7 * DAY, HOUR), store=f"{folder}/store")
        predicting = log_in_batches(monitor, numbers, size=size)
        labelling = log_in_batches(monitor, label_order, labels=labels_of, size=size)
        assert monitor.counts()["matched"] == len(numbers)
        monitor.close()
    return predicting, labelling


def in_batches(options):
    """Measure the rate of events in batches, with the labels in order and shuffled."""
    numbers = np.arange(int(3e6 * options.scale))
    random = np.random.default_rng(0)
    days = np.array_split(numbers, 6)
    shuffled_by_day = np.concatenate([random.permutation(day) for day in days])

    def measure(title, size, label_order):
        rounds = [time_join(numbers, label_order, size) for _ in range(options.rounds)]
        predicting, labelling = np.median(rounds, axis=0)
        return {
            "events a call": title,
            "events a second": per_second(2 * len(numbers), predicting + labelling),
            "predictions": per_second(len(numbers), predicting),
            "labels": per_second(len(numbers), labelling),
        }

    yield measure("10,000", BATCH, numbers)
    yield measure("1,000", 1000, numbers)
    yield measure("10,000, each day's labels shuffled", BATCH, shuffled_by_day)
    yield measure("10,000, all six days' labels shuffled", BATCH, random.permutation(numbers))


def time_single_events(rows, durable, query_each):
    """Return the microseconds of an event. Each label comes a sixth of the run later."""
    warnings.simplefilter("ignore")
    numbers = np.arange(rows)
    ids = ids_of(numbers)
    times = times_of(numbers).tolist()
    labels = labels_of(numbers).tolist()
    scores = np.random.default_rng(0).random(rows).tolist()
    lag = rows // 6
    with tempfile.TemporaryDirectory() as folder:
        store = f"{folder}/store" if durable else None
        with Monitor(TimeWindow(DAY, HOUR), label_timeout=DAY, store=store) as monitor:
            start = time.perf_counter()
            for row in range(rows):
                monitor.log_prediction(ids[row], scores[row], timestamp=times[row])
                if row >= lag:
                    monitor.log_label(ids[row - lag], labels[row - lag], timestamp=times[row])
                if query_each or row == 0:
                    monitor.window.auc()
            assert monitor.counts()["matched"] == rows - lag
            seconds = time.perf_counter() - start
    return seconds / (2 * rows - lag) * 1e6


def singles(options):
    """Measure the time of an event that is logged alone."""

    def measure(title, unscaled_rows, *, durable=False, query_each=False):
        rows = max(int(unscaled_rows * options.scale), 60)
        rounds = [
            in_fresh_process(time_single_events, rows, durable, query_each)
            for _ in range(options.rounds)
        ]
        return {"store": title, "an event": f"{statistics.median(rounds):.1f} us"}

    yield measure("durable", 300_000, durable=True)
    yield measure("temporary", 300_000)
    yield measure("temporary, and the AUC after each prediction", 3000, query_each=True)


def measure_waiting(rows):
    """Fill a store with predictions in 300 timed steps, and then label the oldest of them."""
    with tempfile.TemporaryDirectory() as folder:
        window = TimeWindow(7 * DAY, HOUR)
        monitor = Monitor(window, store=f"{folder}/store", label_timeout=90 * DAY)
        step_seconds = []
        for start, stop in itertools.pairwise(np.linspace(0, rows, 301, dtype=int)):
            step_seconds.append(log_in_batches(monitor, np.arange(start, stop)))
        assert monitor.counts()["waiting"] == rows
        size = bytes_in(folder)

        oldest = np.arange(rows // 30)
        labelling = 0
        for numbers in np.array_split(oldest, 10):
            labelling += log_in_batches(monitor, numbers, labels=labels_of)
        monitor.close()
    return {
        "waiting ids": f"{rows:,}",
        "peak memory": f"{peak_mb():.0f} MB",
        "on disk": f"{size / rows:.0f} bytes each",
        "predictions a second": per_second(rows, sum(step_seconds)),
        "in the last tenth": per_second(rows / 10, sum(step_seconds[-30:])),
        "then labels": per_second(len(oldest), labelling),
    }


def waiting(options):
    """Measure a store in which 30M predictions wait for their labels."""
    yield in_fresh_process(measure_waiting, int(30e6 * options.scale))


def flat(options):
    """Measure the store's size every third day, to show that it stops growing."""
    rows_logged = int(ROWS_PER_DAY * options.scale)
    first_day = np.linspace(0, ROWS_PER_DAY, rows_logged, endpoint=False, dtype=int)
    sizes = {}
    with tempfile.TemporaryDirectory() as folder:
        for day in range(15):
            numbers = day * ROWS_PER_DAY + first_day
            window = TimeWindow(DAY, HOUR)
            with Monitor(window, store=f"{folder}/store", label_timeout=3 * DAY) as monitor:
                log_in_batches(monitor, numbers)
                if day > 0:
                    log_in_batches(monitor, numbers - ROWS_PER_DAY, labels=labels_of)
            if day % 3 == 2:
                sizes[f"day {day + 1}"] = f"{bytes_in(folder) / 1e6:.0f} MB"
    yield sizes


def measure_restart(store, span, step, stored_rows, stored_bytes):
    """Open a full store, and time its first summary and the worst of ten scrapes."""
    from prometheus_client import CollectorRegistry, generate_latest

    from streamauc.integrations.prometheus import Collector

    start = time.perf_counter()
    monitor = Monitor(TimeWindow(span, step), store=store)
    rows_in_span = monitor.summary()["n"]
    restart = time.perf_counter() - start

    registry = CollectorRegistry()
    registry.register(Collector(monitor))
    scrapes = []
    for hour in range(10):
        numbers = stored_rows + hour * ROWS_PER_DAY // 24 + np.arange(1000)
        log_in_batches(monitor, numbers)
        log_in_batches(monitor, numbers, labels=labels_of)
        scrapes.append(seconds_of(lambda: generate_latest(registry)))
    monitor.close()
    return {
        "rows in the span": f"{rows_in_span:,.0f}",
        "on disk": f"{stored_bytes / stored_rows:.0f} bytes a row",
        "restart": f"{restart:.2f} s",
        "scrape": f"{max(scrapes) * 1e3:.0f} ms",
    }


def stored(options):
    """Measure corrections, restarts and scrapes on a store of 10M rows, with three windows."""
    rows = int(10e6 * options.scale)
    days = np.array_split(np.arange(rows), max(rows // ROWS_PER_DAY, 2))
    corrected = days[-1][::100]
    for span, step in ((30 * DAY, DAY), (7 * DAY, HOUR), (30 * DAY, HOUR)):
        with tempfile.TemporaryDirectory() as folder:
            store = f"{folder}/store"
            monitor = Monitor(TimeWindow(span, step), store=store)
            for numbers in days:
                log_in_batches(monitor, numbers)
                labelling_last_day = log_in_batches(monitor, numbers, labels=labels_of)
            monitor.summary()

            correcting = log_in_batches(monitor, corrected, labels=lambda part: ~labels_of(part))
            correcting += seconds_of(monitor.summary)
            assert monitor.summary()["corrected"] == len(corrected)
            monitor.close()
            restart = in_fresh_process(measure_restart, store, span, step, rows, bytes_in(folder))
        yield {
            "span, step": f"{span // DAY} d, {step // HOUR} h",
            **restart,
            "correcting 1% of a day": f"{correcting:.2f} s",
            "logging its labels": f"{labelling_last_day:.2f} s",
        }


EXPERIMENTS = {
    "batches": Experiment("3M predictions in a durable store, and then their labels", in_batches),
    "singles": Experiment("Single events", singles),
    "waiting": Experiment("Predictions that wait in a durable store", waiting),
    "flat": Experiment("The store's size, with a label_timeout of 3 days", flat),
    "stored": Experiment(
        "10M stored rows; a restart with its summary, and the worst of 10 scrapes", stored
    ),
}

if __name__ == "__main__":
    run_experiments(EXPERIMENTS, option_parser(__doc__, rounds=3, tables=EXPERIMENTS).parse_args())
