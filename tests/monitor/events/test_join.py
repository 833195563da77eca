"""Which events make a row, and what becomes of the rest."""

import numpy as np
import pytest
from monitors import outcomes
from sklearn.metrics import roc_auc_score

import streamauc
from streamauc import BinaryAccumulator, Monitor, SlidingWindow, TimeWindow

pytestmark = pytest.mark.filterwarnings("ignore::streamauc.UndefinedMetricWarning")
HOUR = 3600
DAY = 86_400
START = 19_700 * DAY


def test_either_order_files_the_row_under_the_predictions_time():
    monitor = Monitor(TimeWindow(300, 60))
    monitor.log_prediction("a", 0.9, timestamp=10)
    monitor.log_label(("b", 1), 0, timestamp=130)
    monitor.log_label("a", True, timestamp=140)
    monitor.log_prediction(("b", np.int64(1)), np.float32(0.25), timestamp=70, sample_weight=3)
    history = monitor.history()
    assert history["time"][-2:].astype("M8[s]").astype(int).tolist() == [0, 60]
    assert (history["positives"][-2], history["negatives"][-1]) == (1, 3)
    assert outcomes(monitor) == {"matched": 2}


def test_what_becomes_of_each_event():
    monitor = Monitor(TimeWindow(600, 10, ignore_label=-1), label_timeout=100)
    monitor.log_predictions([1, 2, 3, 4, 1], [0.1, 0.2, 0.3, 0.4, 0.5], timestamp=0)
    monitor.log_labels([1, 1, 4, 9], [1, 1, -1, 1], timestamp=5)
    assert outcomes(monitor) == {"matched": 2, "duplicate": 2, "waiting": 3}
    expected = BinaryAccumulator(max_buckets=16_384, ignore_label=-1).update(1, 0.1)
    assert monitor.window.snapshot() == expected
    monitor.log_label(2, 1, timestamp=100)
    monitor.log_label(3, 1, timestamp=101)
    monitor.advance(106)
    assert outcomes(monitor) == {"matched": 3, "duplicate": 2, "late": 1, "expired": 2}
    assert monitor.summary()["conflicting"] == 1
    monitor.log_prediction(3, 0.1, timestamp=106)  # its id is free again
    assert monitor.counts()["waiting"] == 1


def test_labels_three_days_later_all_match():
    random = np.random.default_rng(0)
    monitor = Monitor(TimeWindow(7 * DAY, HOUR))
    truth = random.random((7, 3000)) < 0.2
    scores = random.normal(truth)
    for day in range(7):
        times = START + DAY * (day + np.arange(3000) / 3000)
        monitor.log_predictions(3000 * day + np.arange(3000), scores[day], timestamp=times)
        if day >= 3:
            monitor.log_labels(3000 * (day - 3) + np.arange(3000), truth[day - 3])
    assert outcomes(monitor) == {"matched": 12_000, "waiting": 9000}
    assert monitor.window.auc() == pytest.approx(roc_auc_score(truth[:4].flat, scores[:4].flat))
    assert monitor.problems() == []


@pytest.mark.parametrize("labelled", [1.0, 0.8])
def test_a_correction_and_a_backfill_count_at_once(labelled):
    random = np.random.default_rng(0)
    truth = random.random((9, 1000)) < 0.3
    scores = random.normal(1.3 * truth)
    known = np.flatnonzero(random.random(1000) < labelled)
    monitor = Monitor(TimeWindow(14 * DAY, DAY))
    for day in range(9):
        monitor.log_predictions(
            1000 * day + np.arange(1000), scores[day], timestamp=START + DAY * day
        )
        labels = random.permutation(truth[day]) if day == 1 else truth[day]
        if day != 2:
            monitor.log_labels(
                1000 * day + known, labels[known], timestamp=START + DAY * day + HOUR
            )

    def of_day(day, column):
        history = monitor.history()
        return history[column][history["time"] == np.datetime64(START + DAY * day, "s")].item()

    assert of_day(1, "auc") < 0.6
    assert of_day(2, "n") == 0
    for day in (1, 2):
        monitor.log_labels(1000 * day + known, truth[day, known])
        assert of_day(day, "auc") == pytest.approx(
            roc_auc_score(truth[day, known], scores[day, known])
        )
    days = round((monitor.coverage().end - START) / DAY)
    if labelled < 1:
        assert days >= 2
    else:
        assert days == 9
    assert monitor.summary()["auc"] == pytest.approx(
        roc_auc_score(truth[:days, known].flat, scores[:days, known].flat)
    )
    assert monitor.summary()["corrected"] > 200


@pytest.mark.parametrize(("relabel", "positives"), [(True, [1, 0]), (False, [0, 1])])
def test_the_latest_label_by_its_time_counts_or_else_the_first(relabel, positives):
    monitor = Monitor(SlidingWindow(9), label_timeout=100, relabel=relabel)
    monitor.log_predictions(["a", "b"], [0.1, 0.2], timestamp=0)
    monitor.log_labels(["a", "a", "b", "b"], [0, 1, 0, 1], timestamp=[10, 20, 30, 25])
    assert monitor.window.snapshot().buckets().positives.tolist() == positives
    monitor.log_label("b", 1, timestamp=101)
    assert outcomes(monitor) == {"matched": 2, "duplicate": 2, "late": 1}


@pytest.mark.parametrize("commits", [False, True])
def test_a_correction_without_a_time_beats_a_label_that_is_ahead_of_the_clock(commits):
    monitor = Monitor(SlidingWindow(9))
    monitor.log_predictions(range(100), np.zeros(100), timestamp=START)
    monitor.log_label(1, 0, timestamp=START + DAY)
    for label in (1, 0, 1):
        if commits:
            monitor.commit()
        monitor.log_label(1, label)
    assert (monitor.window.positives, monitor.summary()["corrected"]) == (1, 1)


@pytest.mark.parametrize("commits", [False, True])
def test_a_correction_with_an_early_time_beats_a_label_that_had_none(commits):
    monitor = Monitor(SlidingWindow(9))
    monitor.log_predictions([1, 2], [0.1, 0.2], timestamp=[0, 500])
    monitor.log_label(1, 0)
    if commits:
        monitor.commit()
    monitor.log_label(1, 1, timestamp=60)
    assert monitor.window.positives == 1


@pytest.mark.parametrize(
    "window", [SlidingWindow(9, ignore_label=-1), TimeWindow(60, 60, ignore_label=-1)]
)
def test_a_correction_to_the_ignored_label_takes_the_row_back(window):
    monitor = Monitor(window.copy())
    monitor.log_predictions([1, 2], [0.1, 0.2], timestamp=0)
    monitor.log_labels([1, 2], [0, 1])
    assert monitor.window.n == 2
    monitor.log_label(2, -1)
    assert (monitor.window.n, monitor.window.positives) == (1, 0)


def test_whole_rows_that_share_an_id_all_count_but_for_repeats():
    monitor = Monitor(SlidingWindow(999))
    for _ in range(2):
        for row in range(100):
            monitor.log_row("same", row / 100, row % 2)
        monitor.commit()
    assert outcomes(monitor) == {"matched": 100, "duplicate": 200}


def test_an_id_may_be_used_again_and_again():
    monitor = Monitor(SlidingWindow(999))
    for row in range(500):
        monitor.log_prediction("user", row, timestamp=2 * row)
        monitor.log_label("user", row >= 250, timestamp=2 * row + 1)
        if row % 70 == 0:
            monitor = streamauc.from_bytes(monitor.to_bytes())
    assert outcomes(monitor) == {"matched": 500}
    assert monitor.window.auc() == 1


def test_a_label_that_is_sent_each_night_takes_no_more_room():
    monitor = Monitor(SlidingWindow(9))
    monitor.log_prediction(1, 0.5, timestamp=0)
    sizes = []
    for night in range(1000, 1100):
        monitor.log_label(1, 1, timestamp=night)
        sizes.append(len(monitor.to_bytes()))
    assert max(sizes[70:]) < max(sizes[40:70]) + 100
    assert outcomes(monitor) == {"matched": 1, "duplicate": 99}


def test_early_positives_do_not_inflate_precision():
    monitor = Monitor(TimeWindow(600, 10), label_timeout=100, timeout_label=0)
    for second in range(200):
        monitor.log_predictions([(second, 0), (second, 1)], [0.9, 0.9], timestamp=second)
        monitor.log_label((second, 0), 1)
        at = monitor.window.confusion(0.5)
        assert at.tp == at.fp == max(second - 100, 0)


def test_the_span_waits_for_a_timeout_label_without_a_delay():
    monitor = Monitor(TimeWindow(60, 10), label_timeout=1000, timeout_label=0)
    monitor.log_predictions(range(2000), np.arange(2000) % 2, timestamp=np.arange(2000))
    monitor.log_labels(range(1, 2000, 2), np.ones(1000), timestamp=np.arange(1, 2000, 2))
    assert monitor.coverage()[:2] == (940, 1000)
    assert (monitor.window.n, monitor.window.auc()) == (59, 1)
