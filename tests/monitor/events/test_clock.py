"""A host with a wrong clock costs only its own rows, and a real gap costs none."""

import time
from unittest import mock

import numpy as np
import pytest
from monitors import quick_and_slow

import streamauc
from streamauc import Monitor, SlidingWindow, TimeWindow
from streamauc._monitor.events.clock import Clock, ClockLimits, EventTimes
from streamauc.alerts import AucBelow, NoLabels

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
HOUR = 3600
DAY = 86_400
START = 19_700 * DAY


def pairs(monitor, times, first=0, *, stamped=True):
    """Log a prediction at each time, and its label just after it."""
    for key, moment in enumerate(times, first):
        monitor.log_prediction(key, key % 7, timestamp=moment)
        monitor.log_label(key, key % 2, timestamp=moment + 0.05 if stamped else None)


def test_one_prediction_a_day_ahead_does_not_cost_the_rows_before_it():
    monitor = Monitor(TimeWindow(HOUR, 60), label_timeout=600)
    monitor.log_predictions([1, 2], [0.2, 0.9], timestamp=1000)
    monitor.log_prediction(3, 0.5, timestamp=1000 + DAY)
    monitor.log_labels([1, 2], [0, 1], timestamp=1010)
    assert monitor.summary()["n"] == 2


@pytest.fixture(scope="module")
def window_without_a_wrong_time():
    monitor = Monitor(TimeWindow(600, 60), label_timeout=60)
    pairs(monitor, START + np.arange(1000) / 10)
    return monitor.window.copy()


@pytest.mark.parametrize("before", quick_and_slow([0, 500], [1, 5]))
@pytest.mark.parametrize("wrong", [START + HOUR, START + 400 * DAY, 9e10, 0])
def test_one_wrong_time_changes_nothing_else(before, wrong, window_without_a_wrong_time):
    monitor = Monitor(TimeWindow(600, 60), label_timeout=60)
    times = START + np.arange(1000) / 10
    pairs(monitor, times[:before])
    monitor.log_prediction("odd", 0.5, timestamp=wrong)
    monitor = streamauc.from_bytes(monitor.to_bytes())
    pairs(monitor, times[before:], before)
    assert monitor.counts()["matched"] == 1000
    assert monitor.window == window_without_a_wrong_time
    assert monitor.problems() == []


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("stamped", quick_and_slow([False], [True]))
@pytest.mark.parametrize(
    ("offset", "one_in", "at_a_time"),
    [
        pytest.param(2 * HOUR, 20, 1, marks=pytest.mark.slow),
        (3 * DAY, 4, 5),
        (400 * DAY, 4, 500),
        pytest.param(-3 * DAY, 4, 5, marks=pytest.mark.slow),
    ],
)
def test_a_host_with_a_wrong_clock_costs_only_its_own_rows(
    offset, one_in, at_a_time, stamped, live
):
    rows = 6000
    is_wrong = np.arange(rows) // at_a_time % one_in == 1
    times = (time.time() - 300 if live else START) + np.arange(rows) / 20
    times[is_wrong] += offset
    monitor = Monitor(TimeWindow(HOUR, 60), label_timeout=HOUR)
    for first in range(0, rows, 250):
        pairs(monitor, times[first : first + 250], first, stamped=stamped)
        monitor.commit()
    assert monitor.summary()["n"] == np.count_nonzero(~is_wrong)
    if one_in < 20 and at_a_time < 32:
        assert "skewed" in [problem.kind for problem in monitor.problems()]


def test_an_event_that_is_ahead_counts_when_the_clock_reaches_it():
    monitor = Monitor(TimeWindow(HOUR, 60))
    pairs(monitor, START + np.arange(100))
    monitor.log_row("ahead", 0.5, 1, timestamp=START + DAY)
    pairs(monitor, START + np.arange(100, 200), 100)
    assert (monitor.window.n, monitor.summary()["delayed"]) == (200, 1)
    assert monitor.counts()["skewed"] == 1
    monitor.advance(START + DAY)
    assert monitor.window.n == 1


@pytest.mark.parametrize("commits", [False, True])
def test_a_label_from_a_host_that_is_ahead_does_not_outrank_its_correction(commits):
    monitor = Monitor(TimeWindow(DAY, HOUR))
    monitor.log_predictions(range(100), np.zeros(100))
    monitor.log_labels(range(100), np.zeros(100), timestamp=time.time() + 9 * HOUR)
    if commits:
        monitor.commit()
    monitor.log_labels(range(40), np.ones(40), timestamp=time.time())
    assert (monitor.window.n, monitor.window.positives) == (100, 40)


def test_rows_that_a_wrong_burst_times_out_push_none_out_of_a_sliding_window_for_good():
    monitor = Monitor(SlidingWindow(1000), timeout_label=0, label_timeout=600)
    for ids, ahead in [
        (np.arange(3000), 0),
        (np.arange(5000, 5100), DAY),
        (np.arange(3000, 3200), 0),
    ]:
        monitor.log_predictions(ids, ids, timestamp=START + ahead + ids)
        assert monitor.window.n == 1000
    assert monitor.coverage()[:2] == (START + 1599, START + 2598)


@pytest.mark.slow
def test_one_event_far_ahead_moves_no_alert():
    def alerts_with(odd):
        random = np.random.default_rng(0)
        heard = []
        rules = [AucBelow(0.75, on_fire=heard.append), NoLabels(HOUR, on_fire=heard.append)]
        monitor = Monitor(TimeWindow(DAY, HOUR), alerts=rules)
        for row in range(36 * 100):
            label = row % 2
            score = random.normal(1.3 * label if row < 2400 else -label)
            monitor.log_row(None, score, label, timestamp=START + 36 * row)
            if odd and row == 2300:
                monitor.log_row(None, 0.5, 1, timestamp=START + 36 * row + 11 * HOUR)
        return [(event.name, event.timestamp) for event in heard]

    assert len(alerts_with(odd=False)) == 1
    assert alerts_with(odd=True) == alerts_with(odd=False)


def test_a_label_from_the_future_turns_no_fraud_into_a_negative():
    monitor = Monitor(TimeWindow(7 * DAY, DAY), label_timeout=30 * DAY, timeout_label=0)
    monitor.log_predictions(range(2000), np.zeros(2000), timestamp=START + np.arange(2000) * 864)
    monitor.log_label(7, 1, timestamp=START + 49 * DAY)
    monitor.log_labels(range(10, 20), [1] * 10, timestamp=START + 20 * DAY)
    counts = monitor.counts()
    assert (counts["waiting"], counts["late"], counts["expired"]) == (2010, 1, 0)


@pytest.mark.parametrize("stamped", [False, True])
@pytest.mark.parametrize(
    "times",
    [
        np.repeat([0, 5000, 9000], 10),
        np.repeat([0, 5000, 90_000], [200, 3, 50]),
        np.arange(0, 90_000, 3000),
        np.random.default_rng(0).exponential(2000, 200).cumsum(),
    ],
    ids=["bursts", "uneven bursts", "sparse", "random"],
)
def test_a_real_gap_loses_nothing(times, stamped):
    monitor = Monitor(TimeWindow(30 * DAY, 60), label_timeout=60)
    pairs(monitor, START + times, stamped=stamped)
    monitor.flush()
    assert monitor.window.n == monitor.counts()["matched"] == len(times)
    assert monitor.problems() == []


@pytest.mark.parametrize("rows", quick_and_slow([20], [200, 2000]))
def test_predictions_in_any_order_all_count(rows):
    for seed in range(20):
        times = START + np.random.default_rng(seed).random(rows) * 20 * DAY
        monitor = Monitor(TimeWindow(30 * DAY, HOUR))
        monitor.log_predictions(range(rows), np.zeros(rows), timestamp=times)
        monitor.log_labels(range(rows), np.arange(rows) % 2)
        monitor.flush()
        assert monitor.window.n == rows, seed
        assert monitor.problems() == [], seed


def test_a_backfill_of_old_predictions_does_not_turn_the_clock_back():
    monitor = Monitor(TimeWindow(DAY, HOUR))
    pairs(monitor, START + 100 * np.arange(5000))
    now = monitor.now
    pairs(monitor, START + np.arange(1000), 5000)
    assert monitor.now == now


@pytest.mark.parametrize(("rows", "lag"), [(1000, DAY), (100, 20 * DAY)])
def test_labels_that_are_logged_before_their_times_make_no_prediction_skewed(rows, lag):
    monitor = Monitor(TimeWindow(7 * DAY, DAY))
    for day in range(6):
        ids = rows * day + np.arange(rows)
        monitor.log_predictions(ids, ids, timestamp=START + ids * DAY / rows)
        monitor.log_labels(ids, ids % 2, timestamp=START + lag + ids * DAY / rows)
        assert (monitor.window.n, monitor.counts()["skewed"]) == (rows * day + rows, 0)
        assert monitor.problems() == []


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("seed", quick_and_slow(range(2), range(2, 8)))
def test_the_clock_takes_a_batch_as_it_would_take_its_events_one_by_one(seed, live):
    random = np.random.default_rng(seed)
    in_batches = Clock()
    singly = Clock()
    limits = ClockLimits(skew=50, slack=20)
    for first in range(0, 6000, 200):
        times = first + np.arange(200) + random.integers(-9, 10, 200)
        times[random.random(200) < random.choice([0, 0, 0, 0.02])] += random.choice([-999, 999])
        wall_times = first + np.arange(200) + (0 if live else 10**6)
        is_prediction = random.random(200) < (random.choice([0, 0.5, 1]) if first else 1)
        has_no_time = ~is_prediction & (random.random(200) < 0.5)
        events = EventTimes(times, wall_times, is_prediction, has_no_time)
        found = in_batches.take(events, limits)
        one_by_one = []
        for place in range(200):
            event = EventTimes._make(column[[place]] for column in events)
            one_by_one.append(singly.take(event, limits))
        np.testing.assert_array_equal(found, np.concatenate(one_by_one, axis=1))
        assert in_batches == singly


def test_a_last_event_that_would_empty_the_window_is_not_followed():
    monitor = Monitor(TimeWindow(HOUR, 60))
    pairs(monitor, START + np.arange(10))
    monitor.log_prediction("odd", 0.5, timestamp=START + 300 * DAY)
    monitor.flush()
    assert (monitor.window.n, monitor.counts()["skewed"]) == (10, 1)


def test_a_live_clock_does_not_pass_the_wall_clock_by_more_than_max_skew():
    monitor = Monitor(TimeWindow(DAY, 60))
    for step in range(1, 100):
        monitor.log_predictions([(step, row) for row in range(5)], np.zeros(5))
        monitor.log_prediction(step, 0.5, timestamp=time.time() + 60 * step)
    assert monitor.live
    assert monitor.now <= time.time() + 600


@pytest.mark.parametrize(("batch", "turn"), [(50, 3), (1000, 3), (50, 1)])
def test_batches_from_one_wrong_host_do_not_take_a_live_clock(batch, turn):
    heard = []
    monitor = Monitor(TimeWindow(HOUR, 60), alerts=[NoLabels(HOUR, on_fire=heard.append)])
    good = 0
    for call in range(24):
        is_wrong = call % 4 == turn
        ids = call * batch + np.arange(batch)
        offset = 3 * DAY if is_wrong else 0
        monitor.log_predictions(ids, ids, timestamp=time.time() + offset)
        monitor.log_labels(ids, ids % 2)
        if not is_wrong:
            good += batch
        # A burst as large as all that came before it is believed, until the others go on.
        if call == 1:
            heard.clear()
        else:
            assert monitor.window.n == good
    assert heard == []
    assert [problem.kind for problem in monitor.problems()][:1] == ["skewed"]


def test_a_stream_that_is_all_ahead_is_followed_and_told_of():
    monitor = Monitor(TimeWindow(HOUR, 60))
    pairs(monitor, time.time() + np.zeros(50))
    pairs(monitor, time.time() + 9 * HOUR + np.arange(500), 50)
    assert monitor.window.n == 500
    assert [problem.kind for problem in monitor.problems()] == ["future"]


def test_without_max_skew_every_time_is_believed_but_for_the_far_future():
    monitor = Monitor(TimeWindow(DAY, 60), label_timeout=600, max_skew=None)
    pairs(monitor, START + np.zeros(100))
    monitor.log_prediction("a", 0.5, timestamp=START + 9 * DAY)
    assert (monitor.now, monitor.max_skew) == (START + 9 * DAY, None)
    monitor.log_prediction("b", 0.5)
    for call in (monitor.log_prediction, monitor.log_label):
        with pytest.raises(ValueError, match="far in the future"):
            call("c", 1, timestamp=time.time() + 7200)
    with pytest.raises(ValueError, match="far in the future"):
        monitor.log_predictions([5, 6], [0.5, 0.5], timestamp=[0, time.time() + 1e6])


def test_labels_without_times_may_come_before_a_replay():
    monitor = Monitor(TimeWindow(HOUR, 60), label_timeout=60)
    monitor.log_labels([1, 2, 2], [0, 0, 1])
    assert monitor.now is None
    monitor.log_predictions([1, 2], [0.1, 0.2], timestamp=START)
    assert (monitor.window.auc(), monitor.now) == (1, START)


@pytest.mark.parametrize("stop", [True, False])
def test_between_events_without_times_only_the_time_running_counts(stop, tmp_path):
    def hours_later(hours):
        return mock.patch("time.time_ns", return_value=int((START + hours * HOUR) * 1e9))

    def reopened():
        return Monitor(SlidingWindow(9), store=tmp_path / "store", label_timeout=HOUR)

    with hours_later(0):
        monitor = reopened()
        monitor.log_predictions([1, 2], [0.1, 0.2])
        monitor.commit()
    with hours_later(5):
        if stop:
            monitor.close()
            monitor = reopened()
        monitor.advance()
        monitor.log_label(1, 1)
        assert monitor.counts()["matched"] == (1 if stop else 0)
        assert monitor.counts()["waiting"] == (1 if stop else 0)
    with hours_later(6.1):
        monitor.log_label(2, 1)
        assert monitor.counts()["late"] == (1 if stop else 2)


def test_a_timeout_label_comes_due_in_a_program_that_runs_now_and_then(tmp_path):
    rows = []
    for run in range(3):
        options = {"store": tmp_path / "store", "label_timeout": HOUR, "timeout_label": 0}
        with (
            mock.patch("time.time_ns", return_value=(START + 2 * run * HOUR) * 10**9),
            Monitor(SlidingWindow(99), **options) as monitor,
        ):
            monitor.log_predictions([(run, 0), (run, 1)], [0.1, 0.2])
            monitor.log_label((run - 1, 1), 1)
            monitor.flush()
            rows.append((monitor.window.n, monitor.window.positives))
    assert rows == [(0, 0), (2, 1), (4, 2)]
