"""Which times a monitor's metrics cover, when its alerts are checked, and its history."""

import math

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from streamauc import GroupedAccumulator, Monitor, SlidingWindow, TimeWindow
from streamauc.alerts import AucBelow, NoLabels

pytestmark = pytest.mark.filterwarnings("ignore::streamauc.UndefinedMetricWarning")
HOUR, DAY = 3600, 86_400
START = 19_700 * DAY


def with_a_slow_label(stamp=lambda now, lag: now, **options):
    """Each day's last label takes ten days, and the others one. Yield the monitor each day."""
    monitor = Monitor(TimeWindow(7 * DAY, DAY), label_timeout=14 * DAY, **options)
    for day in range(30):
        now = START + day * DAY
        monitor.log_predictions(
            [(day, row) for row in range(4)], [0.8, 0.4, 0.1, 0.6], timestamp=now
        )
        if day >= 1:
            monitor.log_labels(
                [(day - 1, row) for row in range(3)], [1, 1, 0], timestamp=stamp(now, DAY)
            )
        if day >= 10:
            monitor.log_label((day - 10, 3), 0, timestamp=stamp(now, 10 * DAY))
        yield monitor


@pytest.mark.parametrize(
    "stamp",
    [lambda now, lag: now, lambda now, lag: None, lambda now, lag: now - lag],
    ids=["stamped as they come", "not stamped", "stamped as their predictions"],
)
def test_the_span_waits_for_slow_labels_as_soon_as_one_has_come(stamp):
    summaries = [monitor.summary() for monitor in with_a_slow_label(stamp)]
    assert [summary["auc"] for summary in summaries[10:]] == [0.75] * 20
    assert summaries[9]["labelled"] == 0.75
    last = summaries[-1]
    assert (last["n"], last["labelled"], last["provisional"]) == (28, 1, 0)
    assert (last["covers_from"], last["covers_until"]) == (START + 13 * DAY, START + 20 * DAY)


def test_without_waiting_the_span_ends_at_the_newest_pane():
    *_, monitor = with_a_slow_label(wait_for_labels=False)
    with pytest.warns(UserWarning, match="too late for the window"):
        monitor.commit()
    assert (monitor.summary()["auc"], monitor.coverage().end) == (1, START + 30 * DAY)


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


def test_the_span_catches_up_once_labels_are_quick_again():
    monitor = Monitor(TimeWindow(HOUR, HOUR), label_timeout=4 * DAY)
    behind = []
    for hour in range(24 * 8):
        now = START + hour * HOUR
        monitor.log_predictions(range(99 * hour, 99 * hour + 99), np.zeros(99), timestamp=now)
        hours = range(24, 49) if hour == 48 else [] if 24 <= hour < 48 else [hour]
        for own in hours:
            monitor.log_labels(
                range(99 * own, 99 * own + 96), np.arange(96) % 2, timestamp=now + 60
            )
        behind.append((now - monitor.coverage().end) / HOUR)
    assert max(behind[5:24]) == max(behind[-72:]) == 0
    assert max(behind) <= 24


@pytest.mark.parametrize("step", [DAY, 600])
def test_a_backfill_does_not_hold_the_span_back(step):
    monitor = Monitor(TimeWindow(2 * DAY, step))
    rows = np.arange(500)

    def send_labels(day, now):
        for part in np.split(rows[rows % 100 != 50], 3):
            monitor.log_labels(500 * day + part, part % 2, timestamp=now)
            monitor.commit()

    for day in range(24):
        now = START + day * DAY
        for own in {1: [0], 6: [], 7: [], 20: [19, 5, 6]}.get(day, [day - 1] if day else []):
            send_labels(own, now)
        monitor.log_predictions(500 * day + rows, rows, timestamp=now + rows * DAY / 500)
        assert day < 9 or now - monitor.coverage().end <= DAY


@pytest.mark.parametrize("step", [DAY, HOUR])
@pytest.mark.parametrize("cut_at", [200, 700])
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
        assert day < 3 or now - monitor.coverage().end <= DAY
    assert monitor.counts()["matched"] == 11 * 1000


@pytest.mark.parametrize("step", [DAY, HOUR])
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
        assert day < 5 or monitor.coverage().labelled >= 0.95


def test_until_a_pane_is_ready_the_span_is_provisional():
    monitor = Monitor(TimeWindow(HOUR, 60))
    assert all(map(math.isnan, monitor.coverage()[:2]))
    monitor.log_predictions([1, 2, 3, 4], [0.1, 0.2, 0.3, 0.4], timestamp=[0, 1, 2, 70])
    monitor.log_labels([1, 2], [0, 1], timestamp=100)
    assert monitor.coverage() == (60 - HOUR, 60, True, 2 / 3)
    assert monitor.history()["provisional"][-1]
    monitor.advance(160)  # a label that is due at this very moment may be yet to come
    assert monitor.coverage().provisional
    monitor.advance(161)
    assert monitor.coverage() == (60 - HOUR, 60, False, 2 / 3)


def nightly(monitor, shifts, *, own_times=False, share=1.0):
    """Log a day for each shift of the positives, with its labels at 03:00 on the next."""
    random = np.random.default_rng(0)
    labels = None
    for day, shift in enumerate([*shifts, 0]):
        times = START + DAY * day + np.arange(2400) * 36
        truth = random.random(2400) < 0.3
        scores = random.normal(shift * truth)
        ids = 2400 * day + np.arange(2400)
        monitor.log_predictions(ids[:300], scores[:300], timestamp=times[:300])
        if labels is not None:
            monitor.log_labels(*labels[:2], timestamp=labels[2] + 5 if own_times else None)
        if day < len(shifts):
            monitor.log_predictions(ids[300:], scores[300:], timestamp=times[300:])
        known = random.random(2400) < share
        labels = ids[known], truth[known], times[known]


@pytest.mark.parametrize("share", [1.0, 0.97])
@pytest.mark.parametrize("own_times", [False, True])
def test_after_a_nights_labels_each_pane_passed_is_checked_in_order(own_times, share):
    heard = []
    alert = AucBelow(0.7, on_fire=heard.append, on_recover=heard.append)
    monitor = Monitor(TimeWindow(4 * HOUR, HOUR), alerts=[alert])
    nightly(monitor, [1.5, 1.5, 0, 1.5, 1.5], own_times=own_times, share=share)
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


def test_groups_are_pooled_and_each_has_a_history():
    random = np.random.default_rng(0)
    versions = np.where(random.random(14_800) < 800 / 14_800, "canary", "stable")
    truth = random.random(14_800) < 0.3
    scores = random.normal(1.3 * truth * (versions == "stable"))
    monitor = Monitor(TimeWindow(120, 60, of=GroupedAccumulator()))
    monitor.log_predictions(range(14_800), scores, groups=versions, timestamp=60)
    monitor.log_labels(range(14_800), truth)
    each = {
        own: roc_auc_score(truth[versions == own], scores[versions == own]) for own in set(versions)
    }
    pooled = pytest.approx(roc_auc_score(truth, scores))
    mean = pytest.approx(np.mean(list(each.values())))

    summary = monitor.summary(threshold=0.5)
    assert (summary["auc"], summary["gauc"], monitor.window.auc()) == (pooled, mean, mean)
    assert summary["tp"] == np.count_nonzero(truth & (scores >= 0.5))
    history = monitor.history()
    assert (history["auc"][-1], history["gauc"][-1]) == (pooled, mean)
    assert history["ci_lower"][-1] < history["auc"][-1] < history["ci_upper"][-1]
    for source in (monitor, monitor.window, monitor.window.copy()):
        own = source.history(group="canary")
        assert own["n"].tolist() == [0, np.count_nonzero(versions == "canary")]
        assert own["auc"][-1] == pytest.approx(each["canary"])
        with pytest.raises(KeyError, match="'beta'"):
            source.history(group="beta")


def test_a_history_needs_a_time_window_and_a_group_needs_groups():
    with pytest.raises(TypeError, match="sliding window has no history"):
        Monitor(SlidingWindow(9)).history()
    with pytest.raises(TypeError, match="GroupedAccumulator"):
        Monitor(TimeWindow(9, 1)).history(group="a")
