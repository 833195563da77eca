"""When a monitor checks its alerts."""

import numpy as np
import pytest
from monitors import quick_and_slow

from streamauc import Monitor, SlidingWindow, TimeWindow
from streamauc.alerts import AucBelow, NoLabels

pytestmark = pytest.mark.filterwarnings("ignore::streamauc.UndefinedMetricWarning")
HOUR = 3600
DAY = 86_400
START = 19_700 * DAY


def log_nightly(monitor, shifts, *, has_times=False, share=1.0):
    """Log a day for each shift of the positives, with its labels at 03:00 on the next."""
    random = np.random.default_rng(0)
    last_nights_file = None
    for day, shift in enumerate([*shifts, 0]):
        times = START + DAY * day + np.arange(2400) * 36
        truth = random.random(2400) < 0.3
        scores = random.normal(shift * truth)
        ids = 2400 * day + np.arange(2400)
        monitor.log_predictions(ids[:300], scores[:300], timestamp=times[:300])
        if last_nights_file is not None:
            monitor.log_labels(**last_nights_file)
        if day < len(shifts):
            monitor.log_predictions(ids[300:], scores[300:], timestamp=times[300:])
        known = random.random(2400) < share
        last_nights_file = {
            "ids": ids[known],
            "labels": truth[known],
            "timestamp": times[known] + 5 if has_times else None,
        }


@pytest.mark.parametrize("share", quick_and_slow([0.97], [1.0]))
@pytest.mark.parametrize("has_times", [False, True])
def test_after_a_nights_labels_each_pane_passed_is_checked_in_order(has_times, share):
    heard = []
    alert = AucBelow(0.7, on_fire=heard.append, on_recover=heard.append)
    monitor = Monitor(TimeWindow(4 * HOUR, HOUR), alerts=[alert])
    log_nightly(monitor, [1.5, 1.5, 0, 1.5, 1.5], has_times=has_times, share=share)
    assert [event.state for event in heard] == ["firing", "ok"]
    assert monitor.summary()["n"] > 350
    assert monitor.problems() == []


def test_a_day_with_only_some_labels_is_judged_the_night_that_they_come():
    random = np.random.default_rng(0)
    monitor = Monitor(TimeWindow(DAY, DAY), alerts=[AucBelow(0.7, on_fire=id, on_recover=id)])
    states = []
    for day, shift in enumerate([2, 2, 0, 2]):
        ids = 2000 * day + np.arange(2000)
        truth = random.random(2000) < 0.3
        monitor.log_predictions(
            ids, random.normal(shift * truth), timestamp=START + ids * DAY / 2000
        )
        monitor.log_labels(ids[::3], truth[::3], timestamp=START + (day + 1) * DAY + 3 * HOUR)
        states += monitor.alert_states.values()
    assert states == ["insufficient_data", "ok", "firing", "ok"]  # the first is provisional


def test_a_break_that_is_over_by_night_still_fires():
    random = np.random.default_rng(0)
    heard = []
    alert = AucBelow(0.7, on_fire=heard.append, on_recover=heard.append)
    monitor = Monitor(TimeWindow(HOUR, HOUR), alerts=[alert])
    hours = np.arange(12_000) / 500
    truth = random.random(12_000) < 0.3
    scores = random.normal(2 * truth * ((hours < 9) | (hours >= 11)))
    monitor.log_predictions(range(12_000), scores, timestamp=START + hours * HOUR)
    monitor.log_labels(range(12_000), truth, timestamp=START + 27 * HOUR)
    assert [event.state for event in heard] == ["firing", "ok"]


@pytest.mark.parametrize("window", [lambda: TimeWindow(60, 60), lambda: SlidingWindow(2000)])
def test_a_correction_is_judged_at_once(window):
    random = np.random.default_rng(0)
    heard = []
    alert = AucBelow(0.7, on_fire=heard.append, on_recover=heard.append)
    monitor = Monitor(window(), alerts=[alert])
    truth = random.random(2000) < 0.3
    monitor.log_predictions(range(2000), random.normal(2 * truth), timestamp=0)
    monitor.log_labels(range(2000), ~truth, timestamp=61)
    assert [event.state for event in heard] == ["firing"]
    monitor.log_labels(range(2000), truth, timestamp=62)
    assert [event.state for event in heard] == ["firing", "ok"]


def test_a_backfill_into_the_span_is_judged_at_once():
    random = np.random.default_rng(0)
    monitor = Monitor(TimeWindow(120, 60), alerts=[AucBelow(0.7, on_fire=id)])
    truth = random.random(2100) < 0.5
    times = np.repeat([0, 60], [2000, 100])
    monitor.log_predictions(range(2100), random.normal(3 * truth * (times > 0)), timestamp=times)
    monitor.log_labels(range(2000, 2100), truth[2000:], timestamp=121)
    assert monitor.alert_states == {"auc_below_0.7": "ok"}
    monitor.log_labels(range(2000), truth[:2000], timestamp=30)
    assert monitor.alert_states == {"auc_below_0.7": "firing"}


@pytest.mark.parametrize("in_steps", [False, True])
def test_each_silence_inside_one_commit_is_told_of(in_steps):
    heard = []
    alert = NoLabels(25, on_fire=heard.append, on_recover=heard.append)
    monitor = Monitor(SlidingWindow(9), alerts=[alert])
    for seconds in np.array_split(np.arange(200), 200 if in_steps else 1):
        with monitor.transaction():
            for second in seconds:
                monitor.log_prediction(second, 0.5, timestamp=second)
                if second % 100 < 50:
                    monitor.log_label(second, 1)
    found = [(event.state, event.timestamp) for event in heard]
    assert found == [("firing", 75), ("ok", 100), ("firing", 175)]


def test_a_span_that_draws_back_to_healthy_rows_ends_no_alarm():
    monitor = Monitor(TimeWindow(HOUR, HOUR), alerts=[AucBelow(0.7, on_fire=id, on_recover=id)])
    truth = np.arange(400) % 2
    for hour in range(6):
        ids = 400 * hour + np.arange(400)
        scores = truth if hour < 5 else 1 - truth
        monitor.advance(hour * HOUR)
        monitor.log_predictions(ids, scores, timestamp=hour * HOUR)
        monitor.log_labels(ids[:200], truth[:200], timestamp=hour * HOUR)
    monitor.advance(6 * HOUR)
    assert monitor.alert_states == {"auc_below_0.7": "firing"}

    # The slow labels of the third hour come, and with them a correction that calls for a check.
    monitor.log_labels(range(1000, 1200), truth[200:], timestamp=6 * HOUR)
    monitor.log_label(800, 1, timestamp=6 * HOUR)
    assert monitor.coverage().end == 3 * HOUR
    assert monitor.window.auc() > 0.99
    assert monitor.alert_states == {"auc_below_0.7": "firing"}
