"""Operating points, KS, confidence intervals and calibration."""

import families
import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import calibration, metrics
from strategies import budgets, filled, rows

from streamauc import (
    BinaryAccumulator,
    Buckets,
    NoThresholdError,
    UndefinedMetricWarning,
    WideBoundsWarning,
    delong_test,
)

quiet = pytest.mark.filterwarnings("ignore::streamauc.WideBoundsWarning")
B = [0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9]
limits = st.none() | st.sampled_from([0, 0.25, 0.5, 0.75, 1])


@quiet
@pytest.mark.filterwarnings("ignore:there are too few negatives", "ignore:the scores seem reversed")
@given(rows(both_classes=True), budgets, limits, limits, limits, st.data())
def test_the_operating_point_is_the_best_that_qualifies(some, budget, least_p, least_r, most, data):
    goal = data.draw(st.sampled_from(["f1", "youden", "recall", "precision"]))

    def merit(threshold):
        tp, fp, fn, tn = oracles.confusion(some, threshold)
        precision, recall, fpr = tp / (tp + fp) if tp + fp else None, tp / (tp + fn), fp / (fp + tn)
        if least_p is not None and (precision is None or precision < least_p):
            return None
        if recall < (least_r or 0) or (most is not None and fpr > most):
            return None
        f1 = 2 * tp / (2 * tp + fp + fn)
        return {"f1": f1, "youden": recall - fpr, "recall": recall, "precision": precision}[goal]

    acc = filled(some, max_buckets=budget)
    merits = [m for t in acc.roc_curve().thresholds if (m := merit(t)) is not None]
    options = {"min_precision": least_p, "min_recall": least_r, "max_fpr": most, "maximize": goal}
    if not merits:
        with pytest.raises(NoThresholdError, match="no threshold qualifies"):
            acc.operating_point(**options)
    else:
        at = acc.operating_point(**options)
        assert merit(at.threshold) == max(merits)
        assert (at.tp, at.fp, at.fn, at.tn) == oracles.confusion(some, at.threshold)
        assert at == acc.confusion(at.threshold)


def test_each_limit_implies_what_to_maximise():
    acc = BinaryAccumulator().update(*B)
    assert acc.operating_point(min_precision=0.6).threshold == 0.3
    assert acc.operating_point(min_precision=0.9).threshold == 0.9
    assert acc.operating_point(min_recall=0.5).threshold == 0.9
    assert acc.operating_point(min_recall=0.6).threshold == 0.3
    assert acc.operating_point(max_fpr=1).threshold == 0.3
    assert acc.update(0, 1).operating_point(max_fpr=0).threshold == np.inf


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "say what"), ({"maximize": "auc"}, "'f1', 'youden'"), ({"min_recall": 90}, "0 to 1")],
)
def test_bad_goals(options, message):
    with pytest.raises(ValueError, match=message):
        BinaryAccumulator().update(*B).operating_point(**options)


def test_one_class_has_no_operating_point():
    with pytest.raises(NoThresholdError, match="no positive"):
        BinaryAccumulator().update(0, 0.5).operating_point(maximize="f1")
    with pytest.raises(NoThresholdError, match="no negative"):
        BinaryAccumulator().update(1, 0.5).operating_point(maximize="youden")


def test_every_decision_warns_of_a_crowd_and_none_of_smooth_scores():
    def queries(acc):
        return [lambda: acc.operating_point(maximize="f1"), acc.ks, acc.auc_ci]

    crowded = BinaryAccumulator(adaptive=False).update(*families.draw("spike", 500_000, 0, float))
    for query in queries(crowded):
        with pytest.warns(WideBoundsWarning, match=r"0\.3.*second_pass"):
            query()
    smooth = BinaryAccumulator().update(*families.draw("balanced", 500_000))
    assert all(query() for query in [*queries(smooth), smooth.calibration])


@quiet
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@given(rows(both_classes=True), budgets)
def test_ks_is_scipys_or_bounds_it(some, budget):
    sides = ([s for y, s, _ in some if y == side] for side in (0, 1))
    exact = stats.ks_2samp(*sides, method="asymp").statistic
    acc = filled(some, max_buckets=budget)
    lower, upper = acc.ks_bounds()
    assert lower <= acc.ks() <= exact + 1e-15
    assert exact <= upper
    if acc.exact:
        assert upper - lower < 1e-12


def placements_by_pairs(y, s):
    wins = (np.sign(s[y == 1, None] - s[y == 0]) + 1) / 2
    return wins.mean(axis=1), wins.mean(axis=0)


def test_delong_agrees_with_counting_pairs():
    y, a = families.draw("logits", 400)
    a, b = a.round(), a + np.random.default_rng(1).normal(0, 3, 400)
    of_a, of_b = placements_by_pairs(y, a), placements_by_pairs(y, b)
    deviation = np.sqrt(sum(side.var(ddof=1) / len(side) for side in of_a))
    expected = stats.norm.interval(0.9, of_a[0].mean(), deviation)
    for weights in (None, np.full(400, 1e-9)):
        acc = BinaryAccumulator().update(y, a, weights)
        assert acc.auc_ci(0.9, method="delong") == pytest.approx(expected)
        assert acc.auc_ci() == pytest.approx(BinaryAccumulator().update(y, a).auc_ci())

    gaps = [first - second for first, second in zip(of_a, of_b, strict=True)]
    deviation = np.sqrt(sum(side.var(ddof=1) / len(side) for side in gaps))
    test = delong_test(y, a, b)
    assert test.difference == pytest.approx(gaps[0].mean())
    assert test.z == pytest.approx(gaps[0].mean() / deviation)
    assert test.p_value == pytest.approx(2 * stats.norm.sf(abs(test.z)))
    lower, upper = stats.norm.interval(0.95, test.difference, deviation)
    # It allows for 0.4 z^2 more positives, which the one model ranks first and the other last.
    unseen = 0.4 * stats.norm.ppf(0.975) ** 2
    share = unseen / (y.sum() + unseen)
    down = np.hypot(test.difference - lower, share * (1 + test.difference))
    up = np.hypot(upper - test.difference, share * (1 - test.difference))
    assert test.interval == pytest.approx((test.difference - down, test.difference + up))


@pytest.mark.parametrize("design", ["none", "exponential", "downsampled", "by score"])
@pytest.mark.slow
def test_the_interval_covers_the_true_auc_about_95_times_in_100(design):
    random, truth, covered = np.random.default_rng(0), stats.norm.cdf(1.2 / 2**0.5), 0
    for _ in range(1000):
        y = random.random(2000) < 0.3
        s = random.standard_normal(2000) + 1.2 * y
        chance = {"downsampled": np.where(y, 1, 0.1), "by score": np.where(s > 0.5, 1, 0.25)}
        if design in chance:
            kept = random.random(2000) < chance[design]
            y, s, w = y[kept], s[kept], 1 / chance[design][kept]
        else:
            w = random.exponential(size=2000) if design == "exponential" else None
        lower, upper = BinaryAccumulator().update(y, s, w).auc_ci()
        covered += lower <= truth <= upper
    assert 930 <= covered <= 970


def test_intervals_at_the_edges():
    assert BinaryAccumulator().update(*B).auc_ci(method="delong").upper == 1
    with pytest.warns(UndefinedMetricWarning, match="at least 2 rows"):
        assert np.isnan(
            BinaryAccumulator().update([0, 0, 1], [1, 2, 3]).auc_ci(method="delong")
        ).all()
    with pytest.warns(UndefinedMetricWarning, match="no positive"):
        assert np.isnan(BinaryAccumulator().update([0, 0], [1, 2]).auc_ci()).all()
    with pytest.raises(ValueError, match=r"such as 0\.95"):
        BinaryAccumulator().auc_ci(95)
    same = delong_test(*B, B[1])
    assert (same.z, same.p_value) == (0, 1)
    assert same.interval.lower == -same.interval.upper < 0
    four = delong_test([0, 0, 1, 1], [1, 2, 3, 4], [1, 1, 1, 1])
    assert four.p_value == stats.binomtest(2, 2).pvalue
    assert four.interval.lower < 0
    for y in ([], [1, 1], [0, 1]):
        with pytest.warns(UndefinedMetricWarning):
            assert np.isnan(delong_test(y, y, y).p_value)
    with pytest.raises(ValueError, match="score_b has 1 NaN"):
        delong_test(*B, [0, 1, 2, np.nan])


def exact_calibration(y, s, w):
    homes = np.linspace(0, 1, 11)[1:-1].searchsorted(s)
    return {
        "ece": np.abs(np.bincount(homes, w * (y - s))).sum() / w.sum(),
        "brier": metrics.brier_score_loss(y, s, sample_weight=w),
        "log_loss": metrics.log_loss(y, s, sample_weight=w),
        "predicted_over_observed": (w @ s) / (w @ y),
    }


@quiet
@pytest.mark.parametrize("budget", [20, 1000, None])
@pytest.mark.parametrize("family", ["balanced", "ctr", "bimodal", "clipped", "extreme", "atom"])
def test_calibration_is_within_its_stated_error(family, budget):
    y, s = families.draw(family, 20_000, dtype=np.float64)
    w = np.random.default_rng(0).exponential(size=len(y))
    result = BinaryAccumulator(max_buckets=budget).update(y, s, w).calibration()
    for name, exact in exact_calibration(y, s, w).items():
        assert abs(getattr(result, name) - exact) <= result.max_errors[name] + 1e-9 * exact
    assert (set(result.max_errors.values()) == {0}) == (budget is None)


@pytest.mark.parametrize("strategy", ["uniform", "quantile"])
def test_the_reliability_curve_is_scikit_learns(strategy):
    y, s = families.draw("balanced", 3000, dtype=np.float64)
    s = s.round(2) if strategy == "uniform" else s
    result = BinaryAccumulator().update(y, s).calibration(strategy=strategy)
    observed, predicted = calibration.calibration_curve(y, s, n_bins=10, strategy=strategy)
    assert result.observed == pytest.approx(observed)
    assert result.predicted == pytest.approx(predicted)
    assert result.counts.sum() == 3000


def test_calibration_refuses_what_is_no_probability_and_warns_when_unsure():
    with pytest.raises(ValueError, match=r"from -2\.0 to 0\.5.*sigmoid"):
        BinaryAccumulator().update([0, 1], [-2, 0.5]).calibration()
    with pytest.warns(UndefinedMetricWarning):
        assert np.isnan(BinaryAccumulator().calibration().brier)
    with pytest.warns(UndefinedMetricWarning):
        assert np.isnan(BinaryAccumulator().update(0, 0.5).calibration().predicted_over_observed)
    with pytest.warns(WideBoundsWarning, match="calibration"):
        BinaryAccumulator(max_buckets=12).update(*families.draw("balanced", 999)).calibration()


def test_no_threshold_says_whether_one_might_hide_in_a_bucket():
    crowd = Buckets(lowest=[0.6], highest=[0.9], negatives=[50], positives=[50])
    with pytest.raises(NoThresholdError) as in_a_bucket:
        BinaryAccumulator.from_buckets(crowd).operating_point(min_precision=0.9)
    with pytest.raises(NoThresholdError) as all_tied:
        BinaryAccumulator().update([0, 1], [0.7, 0.7]).operating_point(min_precision=0.9)
    assert not in_a_bucket.value.is_certain
    assert all_tied.value.is_certain
