"""The window that a monitor was given shows its store, and still takes its own calls."""

import gc
import pickle

import numpy as np
import pytest

import streamauc
from streamauc import Monitor, SlidingWindow, TimeWindow
from streamauc.alerts import MetricBelow

pytestmark = pytest.mark.filterwarnings("ignore::streamauc.UndefinedMetricWarning")
WINDOWS = {"sliding": lambda: SlidingWindow(99), "timed": lambda: TimeWindow(600, 60)}
each_window = pytest.mark.parametrize("make", WINDOWS.values(), ids=WINDOWS)


def update(window, labels, scores):
    times = {"timestamp": 0} if isinstance(window, TimeWindow) else {}
    return window.update(labels, scores, **times)


def log_two(monitor, labels=(0, 1)):
    monitor.log_predictions([1, 2], [0.3, 0.4], timestamp=0)
    monitor.log_labels([1, 2], labels)
    return monitor


@each_window
def test_it_is_the_object_passed_in_and_is_up_to_date_when_read(make):
    window = make()
    monitor = log_two(Monitor(window))
    assert monitor.window is window
    assert (window.n, window.auc(), window.confusion(0.35).tp) == (2, 1, 1)
    assert "n=2" in repr(window)


@each_window
def test_rows_without_records_outlive_a_correction(make):
    monitor = log_two(Monitor(update(make(), [0, 1], [0.1, 0.2])))
    update(monitor.window, [1], [0.9])
    monitor.log_row(None, 0.8, 0, timestamp=0)
    assert monitor.window.n == 6
    log_two(monitor, (1, 0))
    expected = update(make(), [0, 1, 1, 0, 1, 0], [0.1, 0.2, 0.3, 0.4, 0.9, 0.8])
    for each in (monitor, monitor.copy(), pickle.loads(pickle.dumps(monitor))):
        assert each.window == expected


@each_window
def test_a_copy_of_it_belongs_to_no_monitor(make):
    monitor = log_two(Monitor(make()))
    copies = [
        monitor.window.copy(),
        monitor.snapshot().window,
        pickle.loads(pickle.dumps(monitor.window)),
    ]
    monitor.log_row(None, 0.5, 1, timestamp=0)
    assert [update(copy, [0, 0], [0.1, 0.1]).n for copy in copies] == [4, 4, 4]
    assert monitor.window.n == 3


@each_window
def test_it_keeps_its_rows_when_its_monitor_goes(make):
    window = make()
    log_two(Monitor(window))
    gc.collect()
    assert update(window, [1], [0.5]).n == 3


@each_window
def test_a_second_monitor_takes_it_with_its_rows(make):
    first = log_two(Monitor(make()))
    window = first.window
    second = Monitor(window)
    second.log_row(None, 0.5, 1, timestamp=0)
    assert (window.n, first.window.n) == (3, 2)


@each_window
def test_resetting_it_leaves_the_events_that_wait(make):
    monitor = log_two(Monitor(make()))
    monitor.log_prediction(3, 0.5, timestamp=0)
    assert monitor.window.reset().n == 0
    monitor.log_label(3, 1)
    assert monitor.window.n == streamauc.from_bytes(monitor.to_bytes()).window.n == 1
    assert monitor.reset() == Monitor(make())
    assert log_two(monitor, (-1, 1)).window.auc() == 1


def test_it_merges_and_advances():
    monitor = log_two(Monitor(TimeWindow(120, 60)))
    other = TimeWindow(120, 60).update(1, 0.1, timestamp=60)
    assert (other + monitor.window).n == 3
    assert monitor.window.merge(other).auc() == 0.5
    assert monitor.window.advance(120).n == 1
    assert monitor.now == 120


def test_a_threshold_can_be_pinned_late_in_rows_that_are_stored():
    random = np.random.default_rng(0)
    labels = random.random(3000) < 0.5
    scores = random.random(3000)
    monitor = Monitor(TimeWindow(60, 60, max_buckets=8, adaptive=False))
    monitor.log_predictions(range(3000), scores, timestamp=0)
    monitor.log_labels(range(3000), labels)
    monitor.alerts = [MetricBelow("recall", 0.5, threshold=0.3)]
    monitor.window.pin([0.7])
    for threshold in (0.3, 0.7):
        true_positives = np.count_nonzero(labels & (scores >= threshold))
        assert monitor.window.confusion(threshold).tp == true_positives
    monitor.window.update(labels, scores, timestamp=0)
    with pytest.raises(ValueError, match="cannot be pinned"):
        monitor.window.pin([0.9])
    assert monitor.window.n == 6000


def test_a_window_that_one_batch_took_far_ahead_says_so():
    start = 1.7e9
    window = TimeWindow(86_400, 3600).update([0, 1], [0.1, 0.2], timestamp=start + 300 * 86_400)
    window.update(np.arange(1000) % 2, np.arange(1000), timestamp=start)
    with pytest.warns(UserWarning, match="most rows were too old.*2024-09-09"):
        window.auc()
