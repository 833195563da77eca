"""Equal error rate, Gini, gains, costs, budgets, normalised entropy and small samples."""

from fractions import Fraction

import families
import numpy as np
import oracles
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats
from sklearn import metrics
from strategies import budgets, filled, rows

import streamauc
from streamauc import BinaryAccumulator, NoThresholdError, UndefinedMetricWarning, WideBoundsWarning

quiet = pytest.mark.filterwarnings("ignore::UserWarning")
any_rows = st.booleans().flatmap(lambda weighted: rows(weighted=weighted, both_classes=True))


def exact_eer(some):
    x0, y0 = Fraction(0), Fraction(1)
    for threshold in sorted({s for _, s, _ in some}, reverse=True):
        tp, fp, fn, tn = oracles.confusion(some, threshold)
        x, y = Fraction(fp, fp + tn), Fraction(fn, tp + fn)
        if x >= y:
            return x0 + (x - x0) * (y0 - x0) / ((y0 - x0) + (x - y))
        x0, y0 = x, y


@quiet
@given(any_rows, budgets, st.booleans())
def test_eer_and_gini_are_exact_or_bounded(some, budget, adaptive):
    acc = filled(some, max_buckets=budget, adaptive=adaptive)
    for name, exact in (("eer", exact_eer(some)), ("gini", 2 * oracles.pair_auc(some) - 1)):
        value, (lower, upper) = getattr(acc, name)(), getattr(acc, f"{name}_bounds")()
        assert lower <= exact <= upper
        assert lower <= value <= upper
        assert not acc.exact or value == pytest.approx(float(exact), abs=1e-12)


def test_eer_is_where_scikit_learns_curve_crosses():
    y, s = families.draw("logits", 300_000)
    fpr, tpr, _ = metrics.roc_curve(y, s)
    crossing = optimize.brentq(lambda x: 1 - x - np.interp(x, fpr, tpr), 0, 1)
    assert BinaryAccumulator().update(y, s).eer() == pytest.approx(crossing, abs=1e-4)


@pytest.mark.parametrize("family", ["credit", "ctr", "logits"])
def test_gains_are_the_deciles_of_pandas(family):
    y, s = families.draw(family, 5000, dtype=np.float64)
    deciles = pd.DataFrame({"y": y, "s": s}).groupby(pd.qcut(-s, 10, labels=False))
    table, found = BinaryAccumulator().update(y, s).gains(), deciles["y"].sum()
    assert table["threshold"].tolist() == deciles["s"].min().tolist()
    assert (table["rows"].tolist(), table["positives"].tolist()) == ([500] * 10, found.tolist())
    assert table["lift"] == pytest.approx(deciles["y"].mean() / y.mean())
    assert table["gain"] == pytest.approx(found.cumsum() / y.sum())
    assert table["cumulative_lift"] == pytest.approx(table["gain"] * 10 / np.arange(1, 11))


@quiet
@given(rows(both_classes=True), budgets, st.integers(1, 12))
def test_gains_have_the_true_counts_at_their_thresholds(some, budget, bins):
    table = filled(some, max_buckets=budget).gains(bins)
    counts = np.array([oracles.confusion(some, t) for t in table["threshold"]], int)
    assert table["positives"].cumsum().tolist() == counts[:, 0].tolist()
    assert table["rows"].cumsum().tolist() == counts[:, :2].sum(axis=1).tolist()
    assert (table["rows"] > 0).all()
    assert (table["flagged"][-1], table["gain"][-1]) == (1, 1)
    assert len(counts) <= bins


@quiet
@given(rows(both_classes=True), budgets, st.sampled_from([None, 0, 0.2, 0.5, 1]), st.data())
def test_the_cheapest_threshold_within_a_budget(some, budget, most, data):
    cost_fp, cost_fn = data.draw(st.sampled_from([(1, 1), (1, 10), (3, 1), (0, 1), (1, 0), (1, 3)]))
    acc = filled(some, max_buckets=budget)
    counts = {t: oracles.confusion(some, t) for t in acc.roc_curve().thresholds}
    costs = [
        (cost_fp * fp + cost_fn * fn, tp + fp)
        for tp, fp, fn, _ in counts.values()
        if most is None or (tp + fp) / len(some) <= Fraction(str(most))
    ]
    options = {"cost_fp": cost_fp / 10, "cost_fn": cost_fn / 10, "max_flagged": most}
    if not costs:  # rows at infinity are always flagged
        with pytest.raises(NoThresholdError):
            acc.operating_point(**options)
    else:
        at = acc.operating_point(**options)
        assert (cost_fp * at.fp + cost_fn * at.fn, at.tp + at.fp) == min(costs)


@quiet
@given(rows(both_classes=True), budgets, st.sampled_from([0.1, 0.5]))
def test_a_budget_is_kept_whatever_the_buckets(some, budget, most):
    finite = [(y, min(s, 1e300), w) for y, s, w in some]
    at = filled(finite, max_buckets=budget, adaptive=True).operating_point(max_flagged=most)
    assert sum(s >= at.threshold for _, s, _ in finite) <= most * len(finite) + 1e-9


def test_a_budget_is_a_share_of_the_weight():
    acc = BinaryAccumulator().update([0, 1, 1, 1], [1, 2, 3, 4], [6, 2, 1, 1])
    assert [acc.operating_point(max_flagged=x).threshold for x in (0.1, 0.39, 0.4, 1)] == [
        4,
        3,
        2,
        2,
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cost_fp": 1}, "go together"),
        ({"cost_fp": -1, "cost_fn": 1}, "at least 0"),
        ({"cost_fp": 0, "cost_fn": 0}, "not both 0"),
        ({"cost_fp": 1, "cost_fn": 1, "maximize": "f1"}, "either"),
        ({"max_flagged": 100}, "from 0 to 1"),
    ],
)
def test_bad_costs_and_budgets(options, message):
    with pytest.raises(ValueError, match=message):
        BinaryAccumulator().update([0, 1], [1, 2]).operating_point(**options)


def test_an_anomaly_detector_is_tuned_on_normal_rows_alone():
    acc = BinaryAccumulator().update([0, 0, 0, 0], [1, 2, 3, 4])
    assert acc.operating_point(max_fpr=0.25).threshold == 4
    assert acc.operating_point(max_flagged=0.5).threshold == 3


def test_senseless_thresholds_are_warned_of():
    with pytest.warns(UserWarning, match="too few negatives.* 1,000,000"):
        assert (
            BinaryAccumulator().update([0, 0, 1], [1, 2, 3]).operating_point(max_fpr=1e-6).recall
            == 1
        )
    with pytest.warns(UserWarning, match="seem reversed"):
        BinaryAccumulator().update([1, 1, 0, 0], [400, 450, 600, 700]).operating_point(
            maximize="youden"
        )


@quiet
@pytest.mark.parametrize("budget", [50, None])
def test_calibration_from_logits_and_normalised_entropy(budget):
    y, logits = families.draw("logits", 5000, dtype=np.float64)
    w, p = np.random.default_rng(0).exponential(size=len(y)), special.expit(logits)
    result = (
        BinaryAccumulator(max_buckets=budget).update(y, logits, w).calibration(from_logits=True)
    )
    loss = metrics.log_loss(y, p, sample_weight=w)
    usual = metrics.log_loss(y, np.full(len(y), np.average(y, weights=w)), sample_weight=w)
    brier = metrics.brier_score_loss(y, p, sample_weight=w)
    for name, exact in {
        "log_loss": loss,
        "normalized_entropy": loss / usual,
        "brier": brier,
    }.items():
        assert abs(getattr(result, name) - exact) <= result.max_errors[name] + 1e-9
        assert (result.max_errors[name] == 0) == (budget is None)


def test_each_warns_of_a_crowd_and_is_nan_when_undefined():
    crowded = BinaryAccumulator(adaptive=False).update(*families.draw("spike", 500_000, 0, float))
    for name in ("eer", "gini", "gains"):
        with pytest.warns(WideBoundsWarning):
            getattr(crowded, name)()
        for acc in (BinaryAccumulator(), BinaryAccumulator().update([0, 0], [1, 2])):
            with pytest.warns(UndefinedMetricWarning):
                found = getattr(acc, name)()
            assert np.isnan(found["lift"] if name == "gains" else found).all()
    with pytest.warns(WideBoundsWarning, match="cost is lower"):
        crowded.operating_point(cost_fp=1, cost_fn=1)
    assert np.isnan(BinaryAccumulator().update(1, 0.5).calibration().normalized_entropy)


def test_classes_groups_and_windows_have_them_too():
    y, s = families.draw("balanced", 400)
    plain, two = BinaryAccumulator().update(y, s), np.stack([-s, s], axis=1)
    grouped = streamauc.GroupedAccumulator().update(y, s, groups="all")
    classes = streamauc.MulticlassAccumulator(2, softmax=False).update(y, two)
    for acc in (grouped["all"], classes[1], streamauc.SlidingWindow(400).update(y, s)):
        np.testing.assert_equal(acc.gains(), plain.gains())
        assert (acc.eer(), acc.gini()) == (grouped.eer(), grouped.gini())


def test_the_score_interval_solves_newcombes_equation():
    y = np.arange(23) < 8
    acc = BinaryAccumulator().update(y, np.random.default_rng(0).normal(y))
    for x in acc.auc_ci(0.9, method="score"):
        variance = x * (1 - x) * (1 + 10.5 * ((1 - x) / (2 - x) + x / (1 + x))) / (8 * 15)
        assert abs(acc.auc() - x) / variance**0.5 == pytest.approx(stats.norm.isf(0.05))


@pytest.mark.parametrize(("size", "truth"), [(3, 0.7), (5, 0.9), (10, 0.99)])
def test_the_score_interval_covers_with_few_rows(size, truth):
    random, y = np.random.default_rng(0), np.arange(2 * size) % 2
    samples = random.normal(y * stats.norm.ppf(truth) * 2**0.5, size=(400, len(y)))
    accs = [BinaryAccumulator().update(y, s) for s in samples]
    score, delong = (
        np.mean([lower <= truth <= upper for lower, upper in (a.auc_ci(method=m) for a in accs)])
        for m in ("score", "delong")
    )
    assert delong < 0.92 <= score


def test_figures_and_histories_have_no_zero_width_interval():
    for scores in ([1, 2, 3, 4, 5], [1] * 5):
        window = streamauc.TimeWindow(1, 1).update([0, 0, 1, 1, 1], scores, timestamp=0)
        ends = window.auc_ci()
        assert ends.upper - ends.lower > 0.5
        for figures in (window.figures(), window.history()):
            assert (figures["ci_lower"], figures["ci_upper"]) == ends


def test_delongs_test_can_be_one_sided():
    y, a = families.draw("logits", 400)
    b = a + np.random.default_rng(1).normal(0, 2, 400)
    both = streamauc.delong_test(y, a, b, level=0.9)
    less, greater = (streamauc.delong_test(y, a, b, alternative=x) for x in ("less", "greater"))
    assert (less.p_value, greater.p_value) == pytest.approx(stats.norm.cdf([both.z, -both.z]))
    assert (*less.interval, *greater.interval) == pytest.approx((-1, *both.interval[::-1], 1))
