"""Alerts on a comparison's window, whose rows come in clusters."""

import json
from statistics import NormalDist

import numpy as np
import pytest

from streamauc import (
    BinaryAccumulator,
    ComparisonAccumulator,
    GroupedAccumulator,
    Monitor,
    TimeWindow,
)
from streamauc._monitor.alerts.base import WindowView
from streamauc._monitor.alerts.states import AlertStates
from streamauc.alerts import AucBelow, AucDrop, ChallengerBetter, MetricBelow

NORMAL = NormalDist()
THRESHOLD = 0.6


def gap_of(auc):
    return 2**0.5 * NORMAL.inv_cdf(auc)


RECALL = NORMAL.cdf(gap_of(0.8) - THRESHOLD)
PRECISION = RECALL / (RECALL + NORMAL.cdf(-THRESHOLD))


def draw(random, users, auc=0.8, rows_each=20):
    """Each user has one label, and most of the scores' noise is the user's."""
    y = np.repeat(random.random(users) < 0.5, rows_each)
    noise = 0.8 * np.repeat(random.normal(size=users), rows_each) + 0.6 * random.normal(size=len(y))
    return y, (gap_of(auc) * y + noise)[:, None], np.arange(len(y)) // rows_each


def comparison():
    return ComparisonAccumulator(["model"], folds=32, thresholds=[THRESHOLD])


def compared(y, scores, users):
    return comparison().update(y, scores, clusters=users)


def rules_at_the_truth(baseline, **options):
    return [
        AucBelow(0.8, name="auc", **options),
        AucDrop(baseline, name="drop", **options),
        MetricBelow("recall", RECALL, threshold=THRESHOLD, name="recall", **options),
        MetricBelow("precision", PRECISION, threshold=THRESHOLD, name="precision", **options),
    ]


def fired(rules, rows, in_folds=False):
    """Give the names of those that fire at one look, after they have been saved."""
    states = AlertStates.decode(json.loads(json.dumps(AlertStates.of(rules, {}).encode())))
    state, labels = rows._current()
    if in_folds:
        state = state.in_folds(0)
    after = states.after_rows(WindowView(state, labels, 1, None, None), 0)
    return [event.name for event in after.unannounced]


@pytest.mark.slow
@pytest.mark.parametrize("in_folds", [False, True])
def test_windows_at_the_limit_keep_to_the_rate_and_a_drop_is_caught(in_folds):
    """Each look may take a chance of 1%."""
    random = np.random.default_rng(0)
    rules = rules_at_the_truth(compared(*draw(random, 3000)), false_alarm_rate=0.999)
    alarms = []
    for _ in range(150):
        alarms += fired(rules, compared(*draw(random, 100)), in_folds)
    assert all(alarms.count(rule.name) <= 5 for rule in rules)
    assert len(fired(rules, compared(*draw(random, 600, auc=0.6)), in_folds)) == 4


@pytest.mark.parametrize("per_group", [False, True])
@pytest.mark.parametrize(
    "rows_each", [10, pytest.param(100, marks=pytest.mark.slow)], ids=["under the limit", "over it"]
)
def test_a_monitor_names_only_the_real_drop(per_group, rows_each):
    random = np.random.default_rng(1)
    heard = []

    def feed(rows, aucs, **time):
        for number, (group, auc) in enumerate(aucs.items()):
            y, scores, users = draw(random, 500, auc, rows_each)
            rows.update(y, scores, groups=group, clusters=users + 500 * number, **time)
        return rows

    baseline = feed(GroupedAccumulator(of=comparison()), {"a": 0.8, "b": 0.8})
    rules = rules_at_the_truth(baseline, per_group=per_group, on_fire=heard.append)
    window = TimeWindow(1, 1, of=GroupedAccumulator(of=comparison()))
    monitor = Monitor(window, label_timeout=1, alerts=rules)
    for pane in range(4):
        feed(window, {"a": 0.8, "b": 0.8}, timestamp=pane)
        monitor.check_alerts()
    assert heard == []
    assert set(monitor.alert_states.values()) == {"ok"}
    feed(window, {"a": 0.8, "b": 0.3}, timestamp=4)
    monitor.check_alerts()
    group = "b" if per_group else None
    assert {(event.name, event.group) for event in heard} == {(rule.name, group) for rule in rules}


@pytest.mark.parametrize(
    "baseline_of",
    [
        compared,
        lambda *rows: compared(*rows)["model"],
        lambda y, scores, _: BinaryAccumulator().update(y, scores[:, 0]),
    ],
    ids=["a comparison", "its model", "the rows without their clusters"],
)
@pytest.mark.slow
def test_a_baseline_of_few_users_is_not_taken_at_its_word(baseline_of):
    """If their rows were taken for independent, some of these would be too high by luck."""
    random = np.random.default_rng(0)
    rules = [AucDrop(baseline_of(*draw(random, 80)), name=str(number)) for number in range(40)]
    assert fired(rules, compared(*draw(random, 3000))) == []
    assert len(fired(rules, compared(*draw(random, 3000, auc=0.45)))) >= 36


def test_a_recall_of_nothing_is_caught_under_a_low_floor_in_folds():
    """Its variance cannot be measured, and 32 folds alone would be too few to tell."""
    y, scores, users = draw(np.random.default_rng(0), 2000)
    rule = MetricBelow("recall", 0.05, threshold=THRESHOLD)
    assert fired([rule], compared(y, scores - 10, users), in_folds=True) == [rule.name]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("in_folds", [False, True])
def test_one_cluster_is_too_little_data(in_folds):
    random = np.random.default_rng(0)
    rules = rules_at_the_truth(compared(*draw(random, 50)))
    y, scores, _ = draw(random, 100, auc=0.2)
    state, labels = compared(y, scores, "one")._current()
    view = WindowView(state.in_folds(0) if in_folds else state, labels, 1, None, None)
    states = AlertStates.of(rules, {}).after_rows(view, 0).states
    assert set(states.values()) == {"insufficient_data"}
    for baseline in (compared(y, scores, "one"), compared(y, scores, "one")["model"]):
        with pytest.raises(ValueError, match="different clusters"):
            AucDrop(baseline)


def uneven_models(random, failing_users, users=200):
    """The two have one AUC if the challenger fails on 5% of users, as it is better on the rest."""
    auc = 0.95 * NORMAL.cdf(1.6 / 2**0.5) + 0.05 * NORMAL.cdf(-1 / 2**0.5)
    clusters = np.arange(10 * users) // 10
    y = random.random(len(clusters)) < 0.3
    noise = random.normal(size=len(y))
    scores = {
        "new": np.where(clusters < failing_users, -1, 1.6) * y + noise,
        "old": gap_of(auc) * y + noise,
    }
    return ComparisonAccumulator(["new", "old"]).update(y, scores, clusters=clusters)


@pytest.mark.parametrize("in_folds", [False, True])
def test_a_challenger_is_not_better_for_a_window_that_has_few_of_its_failures(in_folds):
    """Of 200 users, ten are expected to fail. Two or three do in 1% of windows."""
    random = np.random.default_rng(0)
    rule = ChallengerBetter("new", "old")
    lucky = [uneven_models(random, failing) for failing in (2, 3) for _ in range(15)]
    assert sum(rows.difference("new", "old").p_value < 3e-4 for rows in lucky) >= 10
    assert sum(len(fired([rule], rows, in_folds)) for rows in lucky) <= 1
    assert fired([rule], uneven_models(random, 10, users=1000), in_folds) == [rule.name]


@pytest.mark.slow
def test_equal_models_keep_to_the_rate():
    """Each of 300 looks may take a chance of 1%."""
    random = np.random.default_rng(0)
    rules = [ChallengerBetter(*names, false_alarm_rate=0.999) for names in (("a", "b"), ("b", "a"))]
    alarms = []
    for _ in range(150):
        y = random.random(1000) < 0.3
        skill = random.normal(1.2, 0.4, (100, 2)).repeat(10, axis=0)
        rows = ComparisonAccumulator(["a", "b"])
        rows.update(y, random.normal(skill * y[:, None]), clusters=np.arange(1000) // 10)
        alarms += fired(rules, rows)
    assert len(alarms) <= 6
