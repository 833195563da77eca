import math
import pickle
import subprocess
import sys
import time
import tracemalloc
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamauc
from streamauc import BinaryAccumulator, EvictionWarning, Monitor, SlidingWindow, TimeWindow
from streamauc.alerts import AucBelow, NoLabels

pytestmark = pytest.mark.filterwarnings("ignore::streamauc.UndefinedMetricWarning")


def nonzero(monitor):
    counts = monitor.counts()
    assert (
        counts.pop("predictions") + counts.pop("labels") == sum(counts.values()) + counts["matched"]
    )
    return {name: count for name, count in counts.items() if count}


def test_either_order_files_the_row_under_the_predictions_time():
    monitor = Monitor(TimeWindow(300, 60), label_timeout=200)
    monitor.log_prediction("a", 0.9, timestamp=10)
    monitor.log_label(("b", 1), 0, timestamp=130)
    monitor.log_label("a", True, timestamp=140)
    monitor.log_prediction(("b", np.int64(1)), np.float32(0.25), timestamp=70, sample_weight=3)
    history = monitor.window.history()
    assert (history["positives"][-3], history["negatives"][-2]) == (1, 3)
    assert nonzero(monitor) == {"matched": 2}


def test_what_becomes_of_each_event():
    monitor = Monitor(TimeWindow(60, 10, ignore_label=-1), label_timeout=100)
    monitor.log_predictions([1, 2, 3, 4, 1], [0.1, 0.2, 0.3, 0.4, 0.5], timestamp=0)
    monitor.log_labels([1, 1, 4, 9], [1, 0, -1, 1], timestamp=5)
    assert nonzero(monitor) == {"matched": 2, "duplicate": 2, "waiting": 3}
    assert monitor.window.snapshot() == BinaryAccumulator(
        max_buckets=16_384, ignore_label=-1
    ).update(1, 0.1)
    monitor.log_label(2, 1, timestamp=100)  # in time for its prediction, but not for the window
    monitor.log_label(3, 1, timestamp=101)
    monitor.advance(106)
    assert nonzero(monitor) == {"matched": 2, "duplicate": 2, "late": 3, "expired": 2}
    monitor.log_prediction(1, 0.1, timestamp=106)  # forgotten by now, and so a new one
    assert monitor.counts()["waiting"] == 1


def test_early_positives_do_not_inflate_precision():
    monitor = Monitor(TimeWindow(600, 10), label_timeout=100, timeout_label=0)
    for second in range(500):
        monitor.log_predictions([(second, 0), (second, 1)], [0.9, 0.9], timestamp=second)
        monitor.log_label((second, 0), 1)
        at = monitor.window.confusion(0.5)
        assert at.tp == at.fp == max(second - 100, 0)
    with pytest.raises(ValueError, match="delay to 100 s"):
        Monitor(TimeWindow(100, 10), label_timeout=100, timeout_label=0)
    with pytest.raises(ValueError, match="timeout_label"):
        Monitor(SlidingWindow(9), label_timeout=100, timeout_label="no")


def test_an_overloaded_monitor_warns_and_still_matures_rows():
    monitor = Monitor(SlidingWindow(999), label_timeout=100, timeout_label=0, max_pending=20)
    with pytest.warns(EvictionWarning, match="max_pending"):  # noqa: PT031
        for i in range(500):
            monitor.log_prediction(i, 0.5, timestamp=i)
            if i % 2:
                monitor.log_label(i, 1)
    assert monitor.window.n == 80
    assert monitor.window.positives == pytest.approx(40, abs=2)


event = st.tuples(
    st.sampled_from("pppllal"), st.integers(0, 6), st.integers(-8, 6), st.integers(0, 1)
)


@pytest.mark.filterwarnings("ignore::streamauc.EvictionWarning")
@given(st.lists(event, max_size=40), st.booleans(), st.sampled_from([None, 0]), st.integers(1, 8))
def test_every_event_is_counted_and_a_restart_changes_nothing(events, timed, default, limit):
    def new():
        window = TimeWindow(12, 3, delay=3) if timed else SlidingWindow(5)
        alerts = [AucBelow(0.9, min_rows=2), NoLabels(4)]
        return Monitor(
            window, label_timeout=7, max_pending=limit, timeout_label=default, alerts=alerts
        )

    unbroken, restarted, now = new(), new(), 0
    for kind, key, offset, label in events:
        for monitor in (unbroken, restarted):
            if kind == "p":
                monitor.log_prediction(key, offset / 3, timestamp=now + offset)
            elif kind == "l":
                monitor.log_label(key, label, timestamp=now + offset if key % 2 else None)
            else:
                monitor.advance(now + offset)
        now += max(offset, 0)
        restarted = streamauc.from_bytes(restarted.to_bytes())
        assert nonzero(unbroken) == nonzero(restarted)
    assert restarted == unbroken == unbroken.copy() == pickle.loads(pickle.dumps(unbroken))
    assert unbroken.reset() == new()


@pytest.mark.parametrize(
    "bad",
    [
        lambda m: m.log_prediction(5, math.nan),
        lambda m: m.log_prediction(None, 0.5),
        lambda m: m.log_prediction(1e17, 0.5),
        lambda m: m.log_prediction(5, [0.5, 0.5]),
        lambda m: m.log_prediction(5, 0.5, sample_weight=-1),
        lambda m: m.log_prediction(5, 0.5, timestamp=time.time() * 1000),
        lambda m: m.log_predictions([5, 6], [0.5, 0.5], timestamp=[0, time.time() + 1e6]),
        lambda m: m.log_predictions([5], [0.5, 0.5]),
        lambda m: m.log_labels([1, 2, 3], [0, 1, 2]),
        lambda m: m.log_label(1, 0.5),
        lambda m: m.log_label(1, 0, timestamp=time.time() + 1e6),
    ],
)
def test_a_bad_event_changes_nothing(bad):
    monitor = Monitor(TimeWindow(600, 60), label_timeout=60)
    monitor.log_predictions([1, uuid.uuid4()], [0.5, 0.6])
    before = monitor.to_bytes()
    with pytest.raises(ValueError, match=r"score|id|weight|timestamp|label"):
        bad(monitor)
    assert monitor.to_bytes() == before


@pytest.mark.filterwarnings("ignore::streamauc.EvictionWarning")
def test_memory_is_flat_when_labels_never_come():
    monitor, sizes = Monitor(TimeWindow(600, 60), label_timeout=1e6, max_pending=2000), []
    tracemalloc.start()
    for start in range(0, 60_000, 1000):
        monitor.log_predictions(range(start, start + 1000), np.zeros(1000), timestamp=start)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert max(sizes[30:]) < 1.1 * max(sizes[10:30])
    assert nonzero(monitor) == {"waiting": 2000, "evicted": 58_000}


def test_threads_log_while_another_reads():
    random = np.random.default_rng(0)
    y, s = random.integers(0, 2, 4000), random.random(4000)
    monitor = Monitor(TimeWindow(3600, 60), label_timeout=3600)
    with ThreadPoolExecutor(5) as pool:
        jobs = [
            pool.submit(list, map(log, range(i, 4000, 2), values[i::2]))
            for log, values in ((monitor.log_prediction, s), (monitor.log_label, y))
            for i in (0, 1)
        ]
        while not all(job.done() for job in jobs):
            summary = monitor.summary()
            assert summary["n"] == summary["matched"]
        for job in jobs:
            job.result()
    assert monitor.window.snapshot() == BinaryAccumulator(max_buckets=16_384).update(y, s)


SAVER = """
import sys, streamauc
monitor = streamauc.Monitor(streamauc.SlidingWindow(1000), label_timeout=1e6)
monitor.log_predictions(range(20_000), [0.5] * 20_000, timestamp=0)
for i in range(20_000):
    monitor.log_label(i, i % 2)
    monitor.save(sys.argv[1], position=i)
    print(i, flush=True)
"""


def test_the_last_checkpoint_loads_after_a_kill_at_any_moment(tmp_path):
    for delay in np.random.default_rng(0).uniform(0, 0.1, 12):
        command = [sys.executable, "-c", SAVER, tmp_path / "state"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as saver:
            first = saver.stdout.readline()
            time.sleep(delay)
            saver.kill()
            last = int((first + saver.stdout.read()).split()[-1])
        monitor = streamauc.load(tmp_path / "state")
        assert monitor.position in (last, last + 1)
        assert nonzero(monitor) == {
            "matched": monitor.position + 1,
            "waiting": 19_999 - monitor.position,
        }


def test_a_clock_that_would_time_out_all_later_events_is_refused():
    monitor = Monitor(TimeWindow(86_400, 60), label_timeout=600, timeout_label=0)
    with pytest.raises(ValueError, match="far in the future"):
        monitor.log_prediction(1, 0.5, timestamp=2 * time.time())
    monitor.log_prediction(1, 0.5)
    with pytest.raises(ValueError, match="far in the future"):
        monitor.log_prediction(2, 0.5, timestamp=time.time() + 7200)
    filled = TimeWindow(60, 60).update(1, 0.5)
    with pytest.raises(ValueError, match="far in the future"):
        Monitor(filled, label_timeout=600).log_prediction(1, 0.5, timestamp=time.time() + 300)


def test_labels_that_all_miss_the_window_are_warned_of():
    monitor = Monitor(TimeWindow(60, 60), label_timeout=600)
    monitor.log_predictions(range(99), np.zeros(99), timestamp=0)
    with pytest.warns(UserWarning, match="set delay"):
        monitor.log_labels(range(99), np.zeros(99), timestamp=500)
