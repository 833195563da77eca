"""Whatever is being lost is said."""

import warnings

import numpy as np
import pytest

import streamauc
from streamauc import EvictionWarning, Monitor, TimeWindow

HOUR = 3600
DAY = 86_400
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
    monitor.log_predictions(IDS, IDS, timestamp=np.where(IDS % 10 == 9, DAY, 0))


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
    assert [str(warning.message) for warning in caught] == [problem]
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
