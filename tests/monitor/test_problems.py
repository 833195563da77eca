"""Whatever is being lost is said, and eviction leaves a fair sample."""

import warnings

import numpy as np
import pytest

import streamauc
from streamauc import EvictionWarning, Monitor, SlidingWindow, TimeWindow

HOUR, DAY = 3600, 86_400
IDS = np.arange(400)


def unmatched(monitor):
    monitor.log_predictions(IDS, IDS, timestamp=0)
    monitor.log_labels([f"id-{key}" for key in IDS], IDS % 2)


def unlabelled(monitor):
    monitor.log_predictions(IDS, IDS, timestamp=0)
    monitor.advance(2 * HOUR)


def late(monitor):
    monitor.log_predictions(IDS, IDS, timestamp=0)
    monitor.log_labels(IDS, IDS % 2, timestamp=0)
    monitor.log_labels(IDS, 1 - IDS % 2, timestamp=2 * HOUR)


def too_old(monitor):
    monitor.wait_for_labels = False
    monitor.log_predictions(IDS, IDS, timestamp=0)
    monitor.log_labels(IDS, IDS % 2, timestamp=1000)


def skewed(monitor):
    monitor.log_predictions(IDS, IDS, timestamp=DAY * (IDS % 10 == 9))


def future(monitor):
    monitor.log_predictions(IDS, IDS, timestamp=5e9)


def conflict(monitor):
    monitor.log_predictions(IDS // 2, IDS, timestamp=0)


def evicted(monitor):
    monitor.max_pending = 100
    monitor.log_predictions(IDS, IDS, timestamp=0)


LOSSES = {
    unmatched: "spell their ids alike",
    unlabelled: "raise label_timeout",
    late: "raise label_timeout",
    too_old: "set delay",
    skewed: "fix their sender's clock",
    future: "check the clocks",
    conflict: "an id of its own",
    evicted: "raise max_pending",
}


def test_each_kind_of_problem_has_a_test():
    assert [lose.__name__ for lose in LOSSES] == list(Monitor.PROBLEMS)


@pytest.mark.parametrize("lose", LOSSES)
def test_a_loss_is_told_with_its_remedy_and_warned_of_once(lose):
    monitor = Monitor(TimeWindow(120, 60), label_timeout=HOUR)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        lose(monitor)
        (problem,) = monitor.problems()
        monitor.advance(monitor.now)
        monitor.counts()
    assert problem.kind == lose.__name__
    assert problem.startswith(f"{problem.share:.0%} of recent")
    assert LOSSES[lose] in problem
    assert [str(own.message) for own in caught] == [problem]
    assert caught[0].category is (EvictionWarning if lose is evicted else UserWarning)
    assert caught[0].filename == __file__
    assert streamauc.from_bytes(monitor.to_bytes()).problems() == [problem]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_problem_ends_when_its_cause_does_and_not_before():
    monitor = Monitor(TimeWindow(120, 60))
    unmatched(monitor)
    good = np.arange(1000, 9000)
    monitor.log_predictions(good, good, timestamp=0)
    assert len(monitor.problems()) == 1
    assert "--label-timeout" in streamauc.reword(
        monitor.problems()[0], label_timeout="--label-timeout"
    )
    monitor.log_labels(good, good % 2)
    assert monitor.problems() == []


def test_labels_that_come_first_and_a_few_losses_are_no_problem():
    monitor = Monitor(TimeWindow(120, 60))
    monitor.log_labels(IDS, IDS % 2, timestamp=0)
    monitor.commit()
    monitor.log_predictions(IDS[12:], IDS[12:], timestamp=0)
    assert monitor.problems() == []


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
        for own in np.split(ids, 100):
            monitor.log_predictions(own, np.zeros(50), timestamp=own)
            monitor.log_labels(own[::2], np.ones(25))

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
