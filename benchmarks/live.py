"""Time the windows, and simulate the alerts."""

import argparse
import itertools
import logging
import multiprocessing
import time
from statistics import NormalDist

import families
import numpy as np
from harness import batches, print_table, race, times_over, with_numpy_kernel
from memory import in_fresh_process, peak_mb, restart_peak

from streamauc import BinaryAccumulator, Monitor, SlidingWindow, TimeWindow
from streamauc.alerts import AucDrop

DAY = 86_400


def sliding(scale, rounds):
    from river.metrics import RollingROCAUC

    for size, steps in ((1_000, int(20_000 * scale)), (100_000, int(2_000 * scale))):
        labels, scores = families.draw("balanced", size + rounds * steps)
        events = list(zip(labels.astype(bool).tolist(), scores.tolist(), strict=True))
        ours, theirs = SlidingWindow(size), RollingROCAUC(size)
        for event in events[:size]:
            ours.update(*event)
            theirs.update(*event)

        def stepping(update, query, later, steps=steps):
            def run():
                for label, score in itertools.islice(later, steps):
                    update(label, score)
                    query()

            return run

        contenders = {
            "ours": stepping(ours.update, ours.auc, iter(events[size:])),
            "theirs": stepping(theirs.update, theirs.get, iter(events[size:])),
        }
        times = race(contenders, rounds)
        yield {
            "size": f"{size:,}",
            "streamauc": f"{times['ours'] / steps * 1e6:.1f} us",
            "river's time over ours": f"{times['theirs'] / times['ours']:.1f}x",
            "difference": f"{abs(ours.auc() - theirs.get()):.0e}",
        }


def sliding_batches(scale, rounds):
    from sklearn.metrics import roc_auc_score

    size, steps = int(200_000 * scale), 50
    labels, scores = families.draw("balanced", size + rounds * steps * 1024)
    weights = np.random.default_rng(1).exponential(size=len(labels))
    for case, columns in (("plain", (labels, scores)), ("weighted", (labels, scores, weights))):
        first, later = [c[:size] for c in columns], batches(1024, *(c[size:] for c in columns))

        def stepping(kind, first=first, later=later):
            window, fresh = kind(size).update(*first), iter(later)
            window.auc()
            return lambda: [window.update(*part).auc() for part in itertools.islice(fresh, steps)]

        def theirs(first=first):
            options = {"sample_weight": first[2]} if first[2:] else {}
            return [roc_auc_score(*first[:2], **options) for _ in range(steps)]

        plain = stepping(with_numpy_kernel().SlidingWindow)
        times = race({"ours": stepping(SlidingWindow), "plain": plain, "theirs": theirs}, rounds)
        yield {
            "rows": case,
            "streamauc": f"{times['ours'] / steps * 1e3:.2f} ms",
            "scikit-learn": times_over(times["theirs"], times["ours"]),
            "NumPy kernel: scikit-learn": times_over(times["theirs"], times["plain"]),
        }


def _day(panes, rows):
    """Fill a window, and time 48 more panes, with one batch to a pane and then with ten."""
    labels, scores = families.draw("balanced", rows)
    before, window, per = restart_peak(), TimeWindow(DAY, DAY // panes), rows // panes
    for pane in range(panes):
        part = slice(pane * per, (pane + 1) * per)
        window.update(labels[part], scores[part], timestamp=pane * DAY // panes).auc()
    costs, numbers = [], itertools.count(panes)
    for each in (1, 10):
        start = time.perf_counter()
        for pane in itertools.islice(numbers, 48):
            for i in range(each):
                part = slice(first := (pane * 10 + i) * 1000 % (rows - 1000), first + 1000)
                window.update(labels[part], scores[part], timestamp=pane * DAY // panes).auc()
            # The rest of the pane's rows keep the window full, and are not timed.
            # Each pane takes other rows, as the same scores in all of them would be a crowd.
            pause = time.perf_counter()
            rest = slice(pane % panes * per + 1000 * each, (pane % panes + 1) * per)
            window.update(labels[rest], scores[rest], timestamp=pane * DAY // panes).auc()
            start += time.perf_counter() - pause
        costs.append((time.perf_counter() - start) / 48 / each)
    return peak_mb() - before, costs


def timed(scale, rounds):
    for panes in (24, 1440):
        peak, (alone, tenth) = in_fresh_process(_day, panes, int(10e6 * scale))
        yield {
            "panes": panes,
            "peak memory": f"{peak:.0f} MB",
            "a new pane at each batch": f"{alone * 1e3:.2f} ms",
            "at every tenth": f"{tenth * 1e3:.2f} ms",
        }


def _stream(seed, panes):
    """Whether 100 steady windows fire the alert, and whether a drop fires it within 3."""
    logging.disable()
    random = np.random.default_rng(seed)

    def draw(auc, rows):
        labels = random.random(rows) < 0.1
        return labels, random.standard_normal(rows) + 2**0.5 * NormalDist().inv_cdf(auc) * labels

    def fires(aucs):
        fired = []
        alert = AucDrop(baseline, on_fire=fired.append)
        monitor = Monitor(TimeWindow(panes, 1), label_timeout=1, alerts=[alert])
        monitor.advance(0)
        for pane, auc in enumerate(np.repeat(aucs, panes)):
            # The join has no say in the statistics, so the rows go straight into the window.
            monitor.window.update(*draw(auc, 2000 // panes), timestamp=pane)
            monitor.advance(pane + 1)
        return [event.timestamp / panes for event in fired]

    baseline = BinaryAccumulator().update(*draw(0.8, 100_000))
    return bool(fires([0.8] * 100)), any(when > 1 for when in fires([0.8, 0.72, 0.72, 0.72]))


def alerts(scale, rounds):
    streams = int(1000 * scale)
    with multiprocessing.get_context("spawn").Pool() as pool:
        for panes in (1, 10):
            results = pool.starmap(_stream, [(seed, panes) for seed in range(streams)])
            false, caught = np.mean(results, axis=0)
            yield {
                "checks per window": panes,
                "steady streams with a false alarm": f"{false:.1%}",
                "drops caught within 3 windows": f"{caught:.1%}",
            }


TABLES = {
    "sliding": (sliding, "One event and the AUC, beside river's RollingROCAUC"),
    "batches": (sliding_batches, "1,024 rows and the AUC in a SlidingWindow of 200,000"),
    "timed": (timed, "A full TimeWindow of 24 hours and 10M rows: 1,000 more rows and the AUC"),
    "alerts": (alerts, "AucDrop on 1,000 streams of 100 windows"),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every row count")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    for measure, title in map(TABLES.get, args.tables):
        print_table(title, measure(args.scale, args.rounds))
