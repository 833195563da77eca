"""Eviction leaves a fair sample."""

import numpy as np
import pytest

from streamauc import EvictionWarning, Monitor, SlidingWindow, TimeWindow

DAY = 86_400


@pytest.mark.filterwarnings("ignore::streamauc.EvictionWarning")
def test_under_max_pending_a_fair_sample_matches():
    """Negatives are labelled within the hour and positives after three days."""
    random = np.random.default_rng(0)
    truth = random.random((12, 8000)) < 0.5
    monitor = Monitor(TimeWindow(30 * DAY, DAY), max_pending=4000)
    for day in range(12):
        ids = 8000 * day + np.arange(8000)
        monitor.log_predictions(ids, np.zeros(8000), timestamp=day * DAY)
        monitor.log_labels(ids[~truth[day]], np.zeros((~truth[day]).sum()))
        if day >= 3:
            slow = (ids - 3 * 8000)[truth[day - 3]]
            monitor.log_labels(slow, np.ones(len(slow)))
        assert monitor.counts()["waiting"] <= 4000
    history = monitor.history()
    ready = (history["n"] > 0) & ~history["provisional"]
    assert ready.sum() == 9
    assert history["n"][ready].min() > 1200
    assert history["positives"][ready] / history["n"][ready] == pytest.approx([0.5] * 9, abs=0.04)
    assert [problem.kind for problem in monitor.problems()] == ["evicted"]


def test_an_overloaded_monitor_still_matures_rows():
    monitor = Monitor(SlidingWindow(9999), label_timeout=1000, timeout_label=0, max_pending=200)
    ids = np.arange(5000)

    def overload():
        for batch in np.split(ids, 100):
            monitor.log_predictions(batch, np.zeros(50), timestamp=batch)
            monitor.log_labels(batch[::2], np.ones(25))

    with pytest.warns(EvictionWarning, match="max_pending"):
        overload()
    assert monitor.window.n > 600
    assert monitor.window.positives / monitor.window.n == pytest.approx(0.5, abs=0.05)


@pytest.mark.filterwarnings("ignore::streamauc.EvictionWarning")
def test_every_id_is_kept_again_once_the_load_has_passed():
    monitor = Monitor(SlidingWindow(9), max_pending=500)
    monitor.log_predictions(range(2000), np.zeros(2000), timestamp=0)
    monitor.commit()
    monitor.log_labels(range(2000), np.ones(2000))
    matched = []
    for first in range(2000, 6000, 100):
        monitor.log_predictions(range(first, first + 100), np.zeros(100), timestamp=1)
        monitor.log_labels(range(first, first + 100), np.ones(100))
        matched.append(monitor.counts()["matched"])
    assert matched[1] - matched[0] < 50
    assert matched[-1] - matched[-2] == 100


@pytest.mark.filterwarnings("ignore::streamauc.EvictionWarning")
def test_a_pane_that_has_all_its_labels_loses_no_row():
    monitor = Monitor(TimeWindow(7 * DAY, DAY), max_pending=500)
    monitor.log_predictions(range(300), np.zeros(300), timestamp=0)
    monitor.log_labels(range(300), np.arange(300) % 2)
    monitor.advance(DAY)
    monitor.log_predictions(range(1000, 3000), np.zeros(2000), timestamp=DAY)
    assert monitor.counts()["evicted"] >= 1500
    assert monitor.window.n == 300
