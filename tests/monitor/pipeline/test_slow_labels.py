"""The span waits for slow labels, and not for backfills."""

import numpy as np
import pytest

from streamauc import Monitor, TimeWindow

pytestmark = pytest.mark.filterwarnings("ignore::streamauc.UndefinedMetricWarning")
HOUR = 3600
DAY = 86_400
START = 19_700 * DAY


def test_a_shuffled_file_of_quick_labels_after_all_predictions_is_not_slow():
    monitor = Monitor(TimeWindow(DAY, HOUR))
    times = START + np.arange(3000) * 300
    monitor.log_predictions(range(3000), np.zeros(3000), timestamp=times)
    for ids in np.split(np.random.default_rng(0).permutation(3000)[:2000], 4):
        monitor.log_labels(ids, ids % 2, timestamp=times[ids] + 60)
        monitor.commit()
    assert times[-1] - monitor.coverage().end < 2 * HOUR


def test_a_rare_slow_class_is_waited_for():
    random = np.random.default_rng(0)
    times = START + np.arange(60_000) * 30.0
    truth = random.random(len(times)) < 0.02
    arrivals = times + np.where(truth, random.uniform(3 * DAY, 5 * DAY, len(times)), 60)
    arrivals[random.random(len(times)) < 0.1] = np.inf
    monitor = Monitor(TimeWindow(2 * DAY, HOUR))
    for start in np.arange(START, times[-1], 6 * HOUR):
        new = np.flatnonzero((times >= start) & (times < start + 6 * HOUR))
        monitor.log_predictions(new, np.zeros(len(new)), timestamp=times[new])
        new = np.flatnonzero((arrivals >= start) & (arrivals < start + 6 * HOUR))
        monitor.log_labels(new, truth[new], timestamp=arrivals[new])
    start, end, provisional, labelled = monitor.coverage()
    inside = (times >= start) & (times < end) & np.isfinite(arrivals)
    assert monitor.window.positives >= 0.95 * truth[inside].sum() > 50
    assert times[-1] - end < 5.5 * DAY
    assert (provisional, labelled) == (False, pytest.approx(0.9, abs=0.02))


@pytest.mark.slow
def test_the_span_catches_up_once_labels_are_quick_again():
    monitor = Monitor(TimeWindow(HOUR, HOUR), label_timeout=4 * DAY)
    behind = []
    for hour in range(24 * 8):
        now = START + hour * HOUR
        monitor.log_predictions(range(99 * hour, 99 * hour + 99), np.zeros(99), timestamp=now)
        # The second day's labels all come at its end.
        if hour == 48:
            labelled_hours = range(24, 49)
        elif 24 <= hour < 48:
            labelled_hours = []
        else:
            labelled_hours = [hour]
        for labelled in labelled_hours:
            ids = 99 * labelled + np.arange(96)
            monitor.log_labels(ids, np.arange(96) % 2, timestamp=now + 60)
        behind.append((now - monitor.coverage().end) / HOUR)
    assert max(behind[5:24]) == max(behind[-72:]) == 0
    assert max(behind) <= 24


@pytest.mark.parametrize("step", [DAY, pytest.param(600, marks=pytest.mark.slow)])
def test_a_backfill_does_not_hold_the_span_back(step):
    monitor = Monitor(TimeWindow(2 * DAY, step))
    rows = np.arange(500)

    def send_labels(day, now):
        for part in np.split(rows[rows % 100 != 50], 3):
            monitor.log_labels(500 * day + part, part % 2, timestamp=now)
            monitor.commit()

    # Each day brings the labels of the day before, but two files are missed and come on day 20.
    unusual_files = {0: [], 6: [], 7: [], 20: [19, 5, 6]}
    for day in range(24):
        now = START + day * DAY
        for labelled_day in unusual_files.get(day, [day - 1]):
            send_labels(labelled_day, now)
        monitor.log_predictions(500 * day + rows, rows, timestamp=now + rows * DAY / 500)
        if day >= 9:
            assert now - monitor.coverage().end <= DAY


@pytest.mark.parametrize("step", [DAY, HOUR])
@pytest.mark.parametrize("cut_at", [200, 700])
@pytest.mark.slow
def test_a_file_that_was_cut_short_and_comes_again_does_not_hold_the_span_back(step, cut_at):
    monitor = Monitor(TimeWindow(2 * DAY, step))
    rows = np.arange(2000)
    sample = np.random.default_rng(0).permutation(rows)[:1000]
    for day in range(12):
        now = START + day * DAY
        if day:
            sent = sample[:cut_at] if day == 2 else sample
            monitor.log_labels(2000 * (day - 1) + sent, sent % 2, timestamp=now)
        if day == 6:
            monitor.commit()
            monitor.log_labels(2000 + sample, sample % 2, timestamp=now)
        monitor.log_predictions(2000 * day + rows, rows, timestamp=now + rows * DAY / 2000)
        if day >= 3:
            assert now - monitor.coverage().end <= DAY
    assert monitor.counts()["matched"] == 11 * 1000


@pytest.mark.parametrize("step", [DAY, HOUR])
@pytest.mark.slow
def test_large_files_of_slow_labels_are_not_taken_for_backfills(step):
    monitor = Monitor(TimeWindow(2 * DAY, step))
    rows = np.arange(2000)
    is_slow = np.random.default_rng(0).random((12, 2000)) < 0.5
    for day in range(12):
        now = START + day * DAY
        if day >= 1:
            quick = rows[~is_slow[day - 1]]
            monitor.log_labels(2000 * (day - 1) + quick, quick % 2, timestamp=now)
        if day >= 5:
            slow = rows[is_slow[day - 5]]
            monitor.log_labels(2000 * (day - 5) + slow, slow % 2, timestamp=now)
        monitor.log_predictions(2000 * day + rows, rows, timestamp=now + rows * DAY / 2000)
        if day >= 5:
            assert monitor.coverage().labelled >= 0.95
