"""Time the windows, and simulate the alerts."""

import itertools
import logging
import multiprocessing
import time
from statistics import NormalDist

import families
import numpy as np
from harness import (
    Experiment,
    batches,
    in_fresh_process,
    option_parser,
    peak_mb,
    race,
    restart_peak,
    run_experiments,
    stepper,
    times_over,
    with_numpy_kernel,
)

from streamauc import BinaryAccumulator, Monitor, SlidingWindow, TimeWindow
from streamauc.alerts import AucDrop

DAY = 86_400
#: The time window's benchmark times batches of this many rows, in this many new panes.
TIMED_BATCH = 1000
TIMED_PANES = 48


def event_stepper(update, query, events, steps):
    """Return a function that takes the next `steps` events, with a query after each.

    Unlike `harness.stepper`, this passes plain arguments: a step is only a few microseconds.
    """
    remaining = iter(events)

    def run():
        for label, score in itertools.islice(remaining, steps):
            update(label, score)
            query()

    return run


def sliding(options):
    """Time one event and the AUC in a full sliding window, beside river."""
    from river.metrics import RollingROCAUC

    for size, unscaled_steps in ((1_000, 20_000), (100_000, 2_000)):
        steps = int(unscaled_steps * options.scale)
        labels, scores = families.draw("balanced", size + options.rounds * steps)
        events = list(zip(labels.astype(bool).tolist(), scores.tolist(), strict=True))
        ours = SlidingWindow(size)
        river = RollingROCAUC(size)
        for event in events[:size]:
            ours.update(*event)
            river.update(*event)

        contenders = {
            "ours": event_stepper(ours.update, ours.auc, events[size:], steps),
            "river": event_stepper(river.update, river.get, events[size:], steps),
        }
        times = race(contenders, options.rounds)
        yield {
            "size": f"{size:,}",
            "streamauc": f"{times['ours'] / steps * 1e6:.1f} us",
            "river's time over ours": f"{times['river'] / times['ours']:.1f}x",
            "difference": f"{abs(ours.auc() - river.get()):.0e}",
        }


def sliding_batches(options):
    """Time a batch and the AUC in a full sliding window, beside scikit-learn on as many rows."""
    from sklearn.metrics import roc_auc_score

    size = int(200_000 * options.scale)
    steps = 50
    batch_size = 1024
    labels, scores = families.draw("balanced", size + options.rounds * steps * batch_size)
    weights = np.random.default_rng(1).exponential(size=len(labels))

    def window_run(window_class, columns):
        window = window_class(size).update(*(column[:size] for column in columns))
        window.auc()
        later = batches(batch_size, *(column[size:] for column in columns))
        return stepper(window.update, window.auc, later, steps)

    def measure(case, columns, sample_weight):
        def scikit_learn():
            for _ in range(steps):
                roc_auc_score(labels[:size], scores[:size], sample_weight=sample_weight)

        contenders = {
            "ours": window_run(SlidingWindow, columns),
            "NumPy kernel": window_run(with_numpy_kernel().SlidingWindow, columns),
            "scikit-learn": scikit_learn,
        }
        times = race(contenders, options.rounds)
        return {
            "rows": case,
            "streamauc": f"{times['ours'] / steps * 1e3:.2f} ms",
            "scikit-learn": times_over(times["scikit-learn"], times["ours"]),
            "NumPy kernel: scikit-learn": times_over(times["scikit-learn"], times["NumPy kernel"]),
        }

    yield measure("plain", (labels, scores), sample_weight=None)
    yield measure("weighted", (labels, scores, weights), sample_weight=weights[:size])


def time_full_window(panes, rows):
    """Fill a window of a day, and time further batches, each with a query after it."""
    labels, scores = families.draw("balanced", rows)
    before = restart_peak()
    window = TimeWindow(DAY, DAY // panes)
    rows_per_pane = rows // panes

    def add(pane, start, stop):
        window.update(labels[start:stop], scores[start:stop], timestamp=pane * DAY // panes).auc()

    def top_up(pane, rows_so_far):
        # Each pane takes other rows, as the same scores in all of them would be a crowd.
        start = pane % panes * rows_per_pane
        add(pane, start + rows_so_far, start + rows_per_pane)

    def milliseconds_per_batch(first_pane, batches_per_pane):
        seconds = 0
        for pane in range(first_pane, first_pane + TIMED_PANES):
            started = time.perf_counter()
            for batch in range(batches_per_pane):
                start = (pane * 10 + batch) * TIMED_BATCH % (rows - TIMED_BATCH)
                add(pane, start, start + TIMED_BATCH)
            seconds += time.perf_counter() - started
            # The rest of the pane's rows keep the window full, and are not timed.
            top_up(pane, TIMED_BATCH * batches_per_pane)
        return seconds / TIMED_PANES / batches_per_pane * 1e3

    for pane in range(panes):
        top_up(pane, 0)
    one_per_pane = milliseconds_per_batch(panes, 1)
    ten_per_pane = milliseconds_per_batch(panes + TIMED_PANES, 10)
    return {
        "panes": panes,
        "peak memory": f"{peak_mb() - before:.0f} MB",
        "a new pane at each batch": f"{one_per_pane:.2f} ms",
        "at every tenth": f"{ten_per_pane:.2f} ms",
    }


def timed(options):
    """Measure a time window with a pane for each hour, and one with a pane for each minute."""
    for panes in (24, 1440):
        yield in_fresh_process(time_full_window, panes, int(10e6 * options.scale))


def simulate_stream(seed, panes):
    """Return whether 100 steady windows fire `AucDrop`, and whether a drop fires it within 3."""
    logging.disable()
    random = np.random.default_rng(seed)

    def draw(auc, rows):
        labels = random.random(rows) < 0.1
        gap = 2**0.5 * NormalDist().inv_cdf(auc)
        return labels, random.standard_normal(rows) + gap * labels

    baseline = BinaryAccumulator().update(*draw(0.8, 100_000))

    def firing_times(aucs):
        """Play a window of rows for each AUC. Return when the alert fired, in windows' lengths."""
        events = []
        alert = AucDrop(baseline, on_fire=events.append)
        monitor = Monitor(TimeWindow(panes, 1), label_timeout=1, alerts=[alert])
        monitor.advance(0)
        for pane, auc in enumerate(np.repeat(aucs, panes)):
            # The join has no say in the statistics, so the rows go straight into the window.
            monitor.window.update(*draw(auc, 2000 // panes), timestamp=pane)
            monitor.advance(pane + 1)
        return [event.timestamp / panes for event in events]

    false_alarm = bool(firing_times([0.8] * 100))
    caught = any(when > 1 for when in firing_times([0.8, 0.72, 0.72, 0.72]))
    return false_alarm, caught


def alerts(options):
    """Simulate many streams, with one check in each window's length and with ten."""
    seeds = range(int(1000 * options.scale))
    with multiprocessing.get_context("spawn").Pool() as pool:
        for panes in (1, 10):
            outcomes = pool.starmap(simulate_stream, [(seed, panes) for seed in seeds])
            false_alarms, caught = np.mean(outcomes, axis=0)
            yield {
                "checks per window": panes,
                "steady streams with a false alarm": f"{false_alarms:.1%}",
                "drops caught within 3 windows": f"{caught:.1%}",
            }


EXPERIMENTS = {
    "sliding": Experiment("One event and the AUC, beside river's RollingROCAUC", sliding),
    "batches": Experiment("1,024 rows and the AUC in a SlidingWindow of 200,000", sliding_batches),
    "timed": Experiment(
        "A full TimeWindow of 24 hours and 10M rows: 1,000 more rows and the AUC", timed
    ),
    "alerts": Experiment("AucDrop on 1,000 streams of 100 windows", alerts),
}

if __name__ == "__main__":
    run_experiments(EXPERIMENTS, option_parser(__doc__, rounds=3, tables=EXPERIMENTS).parse_args())
