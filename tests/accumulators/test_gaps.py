"""The gaps between groups, against fairlearn, SciPy and a bootstrap of the users."""

import math

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from streamauc import (
    ComparisonAccumulator,
    GroupedAccumulator,
    MulticlassAccumulator,
    UndefinedMetricWarning,
)
from streamauc._accumulators.comparison import row_limit

ROWS = 4000
USER_COUNT = 200
_random = np.random.default_rng(0)
USERS = _random.integers(0, USER_COUNT, ROWS)
GROUPS = _random.choice(["app", "web"], ROWS, p=[0.4, 0.6])
Y = _random.random(ROWS) < 0.3
SCORES = _random.normal(np.where(GROUPS == "app", 1.0, 1.5) * Y)
SCORES += 2 * _random.normal(size=USER_COUNT)[USERS]
WEIGHTS = _random.lognormal(0, 0.5, ROWS)


def filled(weights=None):
    return GroupedAccumulator().update(Y, SCORES, weights, groups=GROUPS)


def with_users():
    acc = GroupedAccumulator(of=ComparisonAccumulator(["model"]))
    return acc.update(Y, {"model": SCORES}, groups=GROUPS, clusters=USERS)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_the_rates_and_their_gaps_are_fairlearns(weights):
    fairlearn = pytest.importorskip("fairlearn.metrics")
    oracles = {
        "flagged": fairlearn.selection_rate,
        "recall": fairlearn.true_positive_rate,
        "fpr": fairlearn.false_positive_rate,
        "specificity": fairlearn.true_negative_rate,
        "precision": metrics.precision_score,
    }
    rows = {"y_true": 1 * Y, "y_pred": 1 * (SCORES >= 0.5), "sensitive_features": GROUPS}
    sample_params = {rate: {"sample_weight": weights} for rate in oracles}
    expected = fairlearn.MetricFrame(metrics=oracles, sample_params=sample_params, **rows).by_group

    acc = filled(weights)
    table = acc.by_group(threshold=0.5)
    gaps = {rate: acc.gap("app", "web", rate, threshold=0.5).value for rate in oracles}
    for rate in oracles:
        assert table[rate] == pytest.approx(expected[rate].to_numpy())
        assert gaps[rate] == pytest.approx(expected[rate]["app"] - expected[rate]["web"])
    parity = fairlearn.demographic_parity_difference(**rows, sample_weight=weights)
    odds = fairlearn.equalized_odds_difference(**rows, sample_weight=weights)
    assert abs(gaps["flagged"]) == pytest.approx(parity)
    assert max(abs(gaps["recall"]), abs(gaps["fpr"])) == pytest.approx(odds)


def test_a_gap_in_recall_has_about_the_p_value_of_fishers_test():
    found = filled().gap("app", "web", "recall", threshold=0.5)
    counts = stats.contingency.crosstab(GROUPS[Y], SCORES[Y] >= 0.5).count
    assert stats.norm.isf(found.p_value / 2) == pytest.approx(
        stats.norm.isf(stats.fisher_exact(counts).pvalue / 2), abs=0.1
    )


def test_a_gap_in_auc_adds_the_two_groups_delong_variances():
    acc = filled()
    aucs = []
    errors = []
    for group in ("app", "web"):
        aucs.append(metrics.roc_auc_score(Y[group == GROUPS], SCORES[group == GROUPS]))
        lower, upper = acc[group].auc_ci(method="delong")
        errors.append((upper - lower) / 2 / 1.959964)
    found = acc.gap("app", "web")
    assert found.value == pytest.approx(aucs[0] - aucs[1])
    assert found.standard_error == pytest.approx(math.hypot(*errors), rel=1e-5)
    assert found.upper - found.lower == pytest.approx(2 * 1.96 * found.standard_error, rel=0.05)


@pytest.mark.parametrize("make", [filled, with_users])
def test_the_interval_reaches_0_at_the_level_of_the_p_value(make):
    acc = make()
    found = acc.gap("app", "web", "precision", threshold=0.5)
    at_p = acc.gap("app", "web", "precision", threshold=0.5, level=1 - found.p_value)
    assert min(abs(at_p.lower), abs(at_p.upper)) < 1e-6
    reverse = acc.gap("web", "app", "precision", threshold=0.5)
    assert (-reverse.upper, reverse.p_value) == pytest.approx((found.lower, found.p_value))


@pytest.mark.parametrize(("limit", "tolerance"), [(row_limit.ROW_LIMIT, 0.06), (100, 0.25)])
def test_users_with_rows_in_both_groups_cancel_as_they_do_in_a_bootstrap(
    limit, tolerance, monkeypatch
):
    monkeypatch.setattr(row_limit, "ROW_LIMIT", limit)
    times = np.random.default_rng(1).multinomial(USER_COUNT, [1 / USER_COUNT] * USER_COUNT, 3000)
    app, web = (
        (times @ np.bincount(USERS, (group == GROUPS) & (SCORES >= 0.5)))
        / (times @ np.bincount(USERS, group == GROUPS))
        for group in ("app", "web")
    )
    found = with_users().gap("app", "web", "flagged", threshold=0.5)
    assert found.standard_error == pytest.approx(np.std(app - web), rel=tolerance)
    assert found.standard_error < 0.5 * math.hypot(np.std(app), np.std(web))


def test_a_few_rows_make_no_gap_certain():
    acc = GroupedAccumulator().update([0, 1, 0, 1], [0.1, 0.9, 0.9, 0.1], groups=list("aabb"))
    found = acc.gap("a", "b")
    assert found.value == 1
    assert found.lower < 0
    assert found.p_value > 0.05


def test_a_group_without_the_metric_gives_nan_and_a_warning():
    acc = GroupedAccumulator().update([0, 1, 0], [0.1, 0.9, 0.5], groups=list("aab"))
    with pytest.warns(UndefinedMetricWarning):
        assert np.isnan(acc.gap("a", "b")).all()
    with pytest.warns(UndefinedMetricWarning, match="recall"):
        assert np.isnan(acc.gap("a", "b", "recall", threshold=0.5)).all()


def test_a_group_of_one_user_has_a_gap_but_no_interval():
    acc = GroupedAccumulator(of=ComparisonAccumulator(["model"]))
    acc.update(Y, {"model": SCORES}, groups=USERS == 7, clusters=USERS)
    with pytest.warns(UndefinedMetricWarning, match="single cluster"):
        value, *others = acc.gap(1, 0)
    assert np.isfinite(value)
    assert np.isnan(others).all()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda acc: acc.gap("app", "tv"), KeyError, "no row of the group 'tv'"),
        (lambda acc: acc.gap("app", "app"), ValueError, "two different groups"),
        (lambda acc: acc.gap("app", "web", "recall"), ValueError, "with a threshold"),
        (lambda acc: acc.gap("app", "web", threshold=0.5), ValueError, "with a threshold"),
        (lambda acc: acc.gap("app", "web", model="new"), ValueError, "leave it out"),
        (lambda acc: acc.gap("app", "web", level=95), ValueError, "level"),
        (
            lambda _: GroupedAccumulator(of=MulticlassAccumulator(3)).gap("a", "b"),
            TypeError,
            "groups of two classes",
        ),
    ],
)
def test_a_gap_that_means_nothing_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call(filled())
