"""Alerts before labels come, for each group, and on challengers."""

import numpy as np
import pytest

import streamauc
from streamauc import BinaryAccumulator, GroupedAccumulator, Monitor, TimeWindow, alerts

pytestmark = pytest.mark.filterwarnings("ignore::streamauc.UndefinedMetricWarning")
COUNTRIES = np.array(["de", "fr", "nl", "pt"])
SHARES = [0.5, 0.3, 0.12, 0.08]


def draw(random, rows):
    """Each country's scores lie elsewhere, though all are healthy."""
    which = random.choice(4, rows, p=SHARES)
    y = random.random(rows) < 0.3
    return y, random.normal(size=rows) + 1.2 * y + which, COUNTRIES[which]


def healthy_reference(random):
    y, scores, groups = draw(random, 50_000)
    return GroupedAccumulator().update(y, scores, groups=groups)


def watching(reference, *rules):
    """Give a monitor of countries with these alerts, and the list to which their events go."""
    heard = []
    for rule in rules:
        rule.on_fire = heard.append
        rule.on_recover = heard.append
    window = TimeWindow(4, 1, of=GroupedAccumulator())
    return Monitor(window, label_timeout=2, reference=reference, alerts=rules), heard


def replay(monitor, random, panes, change=lambda scores, _: scores, labelled=False):
    """Log 5,000 predictions in each of these panes, with their scores changed by `change`."""
    for pane in panes:
        y, scores, groups = draw(random, 5000)
        ids = 5000 * pane + np.arange(5000)
        monitor.log_predictions(ids, change(scores, groups), groups=groups, timestamp=pane)
        if labelled:
            monitor.log_labels(ids, y)


@pytest.mark.slow
def test_a_small_segment_that_breaks_is_named_within_two_panes_without_labels():
    random = np.random.default_rng(0)
    rules = [alerts.ScoreDrift(per_group=True), alerts.ScoreDrift()]
    monitor, heard = watching(healthy_reference(random), *rules)
    replay(monitor, random, range(20))
    assert heard == []
    assert set(monitor.alert_states.values()) == {"ok"}
    replay(
        monitor, random, (20, 21), lambda scores, groups: scores + np.where(groups == "pt", 1.14, 0)
    )
    assert [(event.name, event.group, event.timestamp) for event in heard] == [
        ("score_drift_per_group", "pt", 21)
    ]
    assert "for 'pt'" in heard[0].message

    restarted = streamauc.from_bytes(monitor.to_bytes())
    restarted.alerts = monitor.alerts
    assert restarted.firing_groups == {"score_drift_per_group": ["pt"]}
    assert restarted.scores()["pt"].n == monitor.scores()["pt"].n
    assert restarted.scores().n == 4 * 5000
    replay(restarted, random, (22, 23))
    assert [(event.state, event.group) for event in heard[1:]] == [("ok", "pt")]


@pytest.mark.slow
def test_a_drift_needs_a_size_as_well_as_significance():
    random = np.random.default_rng(0)
    reference = streamauc.ScoreAccumulator().update(random.normal(size=200_000))
    for shift, rows, state in [(0.1, 100_000, "ok"), (0.5, 40, "ok"), (0.5, 2000, "firing")]:
        rules = [alerts.ScoreDrift(on_fire=id)]
        monitor = Monitor(TimeWindow(2, 1), label_timeout=1, reference=reference, alerts=rules)
        monitor.log_predictions(range(rows), random.normal(shift, size=rows), timestamp=0)
        monitor.check_alerts()
        assert monitor.alert_states == {"score_drift": "insufficient_data"}  # no pane is complete
        monitor.advance(1)
        assert monitor.alert_states == {"score_drift": state}
        drift = monitor.scores().drift(reference)
        assert drift.psi > 0.1 or drift.p_value < 1e-9
        assert monitor.summary()["score_psi"] == drift.psi


def test_the_expected_auc_falls_when_scores_bunch_up():
    random = np.random.default_rng(0)
    rule = alerts.ExpectedAucBelow(0.75, panes=2, per_group=True)
    monitor, heard = watching(healthy_reference(random), rule)
    replay(monitor, random, range(4))
    replay(monitor, random, range(4, 7), lambda s, groups: np.where(groups == "de", s / 4 + 0.3, s))
    assert [event.group for event in heard] == ["de"]
    assert "estimate" in heard[0].message
    assert 0.5 < monitor.summary()["expected_auc"] < 1


def test_a_group_without_a_reference_has_too_little_data():
    random = np.random.default_rng(0)
    monitor, heard = watching(healthy_reference(random), alerts.ScoreDrift(per_group=True))
    monitor.log_predictions(range(999), np.full(999, 77), groups="new", timestamp=0)
    monitor.advance(1)
    assert heard == []
    assert list(monitor.alert_states.values()) == ["insufficient_data"]


@pytest.mark.slow
def test_alerts_on_labels_name_the_group_that_the_whole_hides():
    random = np.random.default_rng(0)
    healthy = healthy_reference(random)
    monitor, heard = watching(
        healthy,
        alerts.AucDrop(healthy, per_group=True),
        alerts.AucDrop(healthy, by=0.02),
        alerts.AucBelow(0.7, per_group=True),
        alerts.MetricBelow("recall", 0.65, threshold=0.25, per_group=True),
    )
    replay(monitor, random, range(6), labelled=True)
    assert heard == []

    def shuffled(scores, groups):
        scores[groups == "pt"] = random.permutation(scores[groups == "pt"])
        return scores

    replay(monitor, random, range(6, 11), shuffled, labelled=True)
    assert {(event.name, event.group) for event in heard} == {
        ("auc_drop_per_group", "pt"),
        ("auc_below_0.7_per_group", "pt"),
    }
    assert streamauc.from_bytes(monitor.to_bytes()) == monitor


@pytest.mark.slow
def test_the_false_alarm_rate_is_for_all_groups_together():
    """Each of 40 groups is just at the floor, with a chance of 1% for each window's length."""
    random = np.random.default_rng(0)
    rule = alerts.AucBelow(0.76025, false_alarm_rate=0.999, per_group=True, on_fire=id)
    y = np.arange(8000) % 2
    fired = 0
    for _ in range(60):
        window = TimeWindow(1, 1, of=GroupedAccumulator())
        window.update(y, random.normal(y), groups=np.arange(8000) // 200, timestamp=0)
        monitor = Monitor(window, label_timeout=1, alerts=[rule])
        monitor.check_alerts()
        if "firing" in monitor.alert_states.values():
            fired += 1
    assert fired <= 3  # where a chance of 1% for each group would give 20


def test_an_alert_on_labels_ends_when_its_group_leaves_the_window():
    random = np.random.default_rng(0)
    heard = []
    rule = alerts.AucBelow(0.7, per_group=True, on_fire=heard.append, on_recover=heard.append)
    monitor = Monitor(TimeWindow(2, 1, of=GroupedAccumulator()), label_timeout=1, alerts=[rule])

    def log_pane(pane, **sizes):
        for group, size in sizes.items():
            ids = [f"{pane} {group} {row}" for row in range(size)]
            monitor.log_predictions(ids, random.normal(size=size), groups=group, timestamp=pane)
            monitor.log_labels(ids, np.arange(size) % 2, timestamp=pane)
        monitor.advance(pane + 1)

    log_pane(0, gone=600, quiet=600)
    assert monitor.firing_groups == {rule.name: ["gone", "quiet"]}
    for pane in range(1, 6):
        log_pane(pane, quiet=2)
    assert monitor.firing_groups == {rule.name: ["quiet"]}
    assert monitor.alert_states == {rule.name: "firing"}
    (ended,) = heard[2:]
    assert (ended.state, ended.group) == ("ok", "gone")
    assert (
        ended.message
        == f"{rule.name} has ended for 'gone': the group has no rows left in the window"
    )
    assert np.isnan(ended.value)


def test_an_alert_on_scores_ends_when_its_group_leaves_the_span_and_not_the_newest_pane():
    random = np.random.default_rng(0)
    monitor, heard = watching(healthy_reference(random), alerts.ScoreDrift(per_group=True))
    monitor.log_predictions(range(500), random.normal(9, size=500), groups="pt", timestamp=0)
    for pane in range(1, 7):
        ids = 500 * pane + np.arange(500)
        scores = random.normal(1.2 * (random.random(500) < 0.3))
        monitor.log_predictions(ids, scores, groups="de", timestamp=pane)
        monitor.advance(pane + 1)
    assert [(event.state, event.group, event.timestamp) for event in heard] == [
        ("firing", "pt", 1),
        ("ok", "pt", 5),
    ]
    assert monitor.alert_states == {"score_drift_per_group": "ok"}


def test_a_challenger_is_called_better_only_once_it_is():
    random = np.random.default_rng(0)
    heard = []
    rule = alerts.ChallengerBetter("new", "old", on_fire=heard.append)
    window = TimeWindow(4, 1, of=streamauc.ComparisonAccumulator(["old", "new"], folds=16))
    monitor = Monitor(window, label_timeout=1, alerts=[rule, alerts.AucBelow(0.7)])
    for pane in range(30):
        y = random.random(1000) < 0.3
        ids = 1000 * pane + np.arange(1000)
        new_shift = 1.7 if pane >= 25 else 1.2
        scores = {"old": random.normal(1.2 * y), "new": random.normal(new_shift * y)}
        monitor.log_predictions(ids, scores, clusters=ids // 5, timestamp=pane)
        monitor.log_labels(ids, y)
    assert [(event.name, event.timestamp > 25) for event in heard] == [
        ("new_better_than_old", True)
    ]
    assert monitor.alert_states["auc_below_0.7"] == "ok"


def test_the_auc_of_classes_is_their_mean():
    random = np.random.default_rng(0)
    y = np.arange(3000) % 3
    healthy = streamauc.MulticlassAccumulator(3, softmax=False)
    healthy.update(y, random.normal(2 * np.eye(3)[y]))
    rules = [alerts.AucBelow(0.6, on_fire=id), alerts.AucDrop(healthy, on_fire=id)]
    monitor = Monitor(TimeWindow(1, 1, of=healthy.copy().reset()), label_timeout=1, alerts=rules)
    monitor.log_predictions(range(3000), random.normal(np.eye(3)[y]), timestamp=0)
    monitor.log_labels(range(3000), y)
    monitor.advance(1)
    assert list(monitor.alert_states.values()) == ["ok", "firing"]


BINARY = BinaryAccumulator().update([0, 1], [1, 2])


@pytest.mark.parametrize(
    ("of", "options", "cause"),
    [
        (None, {"alerts": [alerts.ScoreDrift()]}, "needs a reference"),
        (None, {"alerts": [alerts.ScoreDrift(panes=3)], "reference": BINARY}, "at most .* 2 panes"),
        (None, {"alerts": [alerts.AucBelow(0.5, per_group=True)]}, "GroupedAccumulator"),
        (None, {"alerts": [alerts.ChallengerBetter("a", "b")]}, "cannot judge"),
        (None, {"reference": BinaryAccumulator()}, "no rows"),
        (
            None,
            {
                "alerts": [alerts.ExpectedAucBelow(0.7)],
                "reference": streamauc.ScoreAccumulator().update(1),
            },
            "with labels",
        ),
        (GroupedAccumulator(), {"reference": BINARY}, "healthy groups differ"),
        (streamauc.MulticlassAccumulator(2, softmax=False), {"reference": BINARY}, "two classes"),
        (
            streamauc.ComparisonAccumulator(["a", "c"]),
            {"alerts": [alerts.ChallengerBetter("a", "b")]},
            "two of the models",
        ),
        (streamauc.ScoreAccumulator(), {}, "with labels"),
    ],
)
def test_what_does_not_suit_the_window_is_refused(of, options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        Monitor(TimeWindow(2, 1, of=of), label_timeout=1, **options)
