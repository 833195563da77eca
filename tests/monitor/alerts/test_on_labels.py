"""Alerts on one model's labels fire and recover, once each."""

import itertools

import numpy as np
import pytest
from monitors import quick_and_slow
from processes import output
from scipy import stats

import streamauc
from streamauc import BinaryAccumulator, Monitor, SlidingWindow, TimeWindow
from streamauc.alerts import AucBelow, AucDrop, MetricBelow, NoLabels

IDS = itertools.count()


def draw(random, auc, n=2000):
    y = random.random(n) < 0.1
    return y, random.standard_normal(n) + 2**0.5 * stats.norm.ppf(auc) * y


def states(monitor, aucs, n=2000):
    """Feed a minute of rows for each AUC, and give the alert's state after each."""
    random = np.random.default_rng(1)
    found = []
    for minute, auc in enumerate(aucs):
        y, scores = draw(random, auc, n)
        ids = list(itertools.islice(IDS, n))
        monitor.log_predictions(ids, scores, timestamp=60 * minute)
        monitor.log_labels(ids, y)
        monitor.advance(60 * minute + 60)
        found += monitor.alert_states.values()
    return found


BASELINE = BinaryAccumulator().update(*draw(np.random.default_rng(0), 0.8, 100_000))


@pytest.mark.parametrize(
    "window", quick_and_slow([lambda: TimeWindow(60, 60)], [lambda: SlidingWindow(2000)])
)
@pytest.mark.parametrize(
    "make",
    [
        lambda **calls: AucBelow(0.75, **calls),
        lambda **calls: AucDrop(BASELINE, **calls),
        lambda **calls: MetricBelow("recall", 0.5, threshold=0.9, **calls),
        lambda **calls: MetricBelow("precision", 0.25, threshold=0.9, **calls),
    ],
)
def test_each_fires_once_and_recovers_once(window, make):
    events = []
    alert = make(on_fire=events.append, on_recover=events.append)
    monitor = Monitor(window(), label_timeout=60, alerts=[alert])
    assert monitor.alert_states == {alert.name: "insufficient_data"}
    found = states(monitor, [0.8] * 3 + [0.55] * 3 + [0.85] * 3)
    assert found == ["ok"] * 3 + ["firing"] * 3 + ["ok"] * 3
    assert [event.state for event in events] == ["firing", "ok"]
    assert events[0].value < events[0].limit
    assert events[0].message.startswith(f"{alert.name} is firing")


@pytest.mark.slow
def test_a_stream_at_the_edge_of_firing_does_not_flap():
    events = []
    alert = AucBelow(0.8, on_fire=events.append, on_recover=events.append)
    states(Monitor(TimeWindow(60, 60), label_timeout=60, alerts=[alert]), [0.74] * 40)
    assert len(events) == 1


def test_too_little_data_neither_fires_nor_clears():
    def new():
        return Monitor(TimeWindow(60, 60), label_timeout=60, alerts=[AucBelow(0.8)])

    assert set(states(new(), [0.1] * 3, n=100)) == {"insufficient_data"}
    monitor = new()
    states(monitor, [0.5])
    monitor.advance(600)
    monitor.advance(660)
    assert monitor.alert_states == {"auc_below_0.8": "firing"}


def test_a_callback_may_raise_or_read_and_states_outlive_a_restart(caplog):
    def failing(event):
        raise RuntimeError(monitor.counts())

    events = []
    monitor = Monitor(SlidingWindow(9), label_timeout=9, alerts=[NoLabels(60, on_fire=failing)])
    monitor.log_prediction(1, 0.5, timestamp=0)
    monitor.advance(60)
    assert monitor.alert_states == {"no_labels": "ok"}
    monitor.advance(61)
    assert "callback failed for: no_labels is firing" in caplog.text

    monitor = streamauc.from_bytes(monitor.to_bytes())
    monitor.alerts = [NoLabels(60, on_fire=events.append, on_recover=events.append)]
    monitor.advance(70)
    monitor.log_label(2, 1)
    assert [(event.state, event.timestamp) for event in events] == [("ok", 70)]


def test_thresholds_are_pinned_or_refused():
    alerts = [MetricBelow("recall", 0.5, threshold=0.3)]
    rows = draw(np.random.default_rng(0), 0.8)
    window = TimeWindow(60, 60, max_buckets=8).update([0, 1], [0.29, 0.31], timestamp=0)
    Monitor(window, label_timeout=60, alerts=alerts)
    assert window.update(*rows, timestamp=0).confusion(0.3).exact
    with pytest.raises(ValueError, match="cannot be pinned"):
        Monitor(window, label_timeout=60, alerts=[MetricBelow("recall", 0.5, threshold=0.4)])
    with pytest.raises(ValueError, match="one name"):
        Monitor(window, label_timeout=60, alerts=alerts * 2)


@pytest.mark.slow
def test_the_example_of_nightly_labels_fires_for_the_wrong_file_and_for_the_break():
    lines = [line.strip() for line in output("examples/monitor.py").splitlines()]
    changes = []
    for before, line in itertools.pairwise(lines):
        if "alert:" in line:
            changes.append((before, line.split()[3]))
    assert changes == [
        ("day 3", "firing:"),
        ("day 2's labels are sent again, corrected", "recovered:"),
        ("day 8", "firing:"),
    ]
    assert sum("2000 rows, AUC 0.8" in line for line in lines) == 7
    assert lines[-1] == "problems: []"


@pytest.mark.slow
def test_the_example_of_fraud_names_the_country_that_broke(tmp_path):
    text = output("examples/fraud_monitor.py", tmp_path / "history.png")
    fired = [line.split(":")[:2] for line in text.splitlines() if "is firing" in line]
    assert fired == [
        ["day 41", " score_drift_per_group is firing for 'pt'"],
        ["day 78", " auc_below_0.85_per_group is firing for 'pt'"],
    ]
    assert "'skewed': 1" in text
    assert (tmp_path / "history.png").exists()
