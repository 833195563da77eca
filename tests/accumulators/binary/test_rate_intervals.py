"""`confusion_ci`, the curves' bands and confident thresholds, against SciPy's exact intervals."""

import re

import families
import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from streamauc import (
    BinaryAccumulator,
    NoThresholdError,
    SlidingWindow,
    TimeWindow,
    UndefinedMetricWarning,
    WideBoundsWarning,
)


def with_counts(tp, fp, fn, tn):
    """Return an accumulator that has these counts at a threshold of 0.5."""
    counts = [tp, fp, fn, tn]
    labels = np.repeat([1, 0, 1, 0], counts)
    return BinaryAccumulator().update(labels, np.repeat([0.9, 0.9, 0.1, 0.1], counts))


def exact_interval(hits, misses, level=0.95):
    return tuple(stats.binomtest(hits, hits + misses).proportion_ci(level))


def drawn(rows, seed=0):
    return families.draw("balanced", rows, seed)


@pytest.mark.parametrize("level", [0.8, 0.95, 0.99])
@pytest.mark.parametrize("counts", [(14, 1, 16, 200), (5, 5, 25, 40), (900, 300, 2100, 70_000)])
def test_each_share_has_the_interval_of_clopper_and_pearson(counts, level):
    tp, fp, fn, tn = counts
    found = with_counts(*counts).confusion_ci(0.5, level)
    shares = {
        "precision": (tp, fp),
        "recall": (tp, fn),
        "fpr": (fp, tn),
        "specificity": (tn, fp),
        "accuracy": (tp + tn, fp + fn),
        "flagged": (tp + fp, fn + tn),
    }
    for rate, (hits, misses) in shares.items():
        lower, upper = exact_interval(hits, misses, level)
        assert getattr(found, rate) == pytest.approx((lower, upper), abs=0.02 * (upper - lower))


def test_f1_and_mcc_have_the_intervals_of_a_bootstrap():
    counts = np.array([600, 250, 400, 3750])
    tp, fp, fn, tn = np.random.default_rng(0).multinomial(5000, counts / 5000, 20_000).T
    f1 = 2 * tp / (2 * tp + fp + fn)
    mcc = (tp * tn - fp * fn) / np.sqrt(1.0 * (tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))
    found = with_counts(*counts).confusion_ci(0.5)
    assert found.f1 == pytest.approx(np.quantile(f1, [0.025, 0.975]), abs=0.002)
    assert found.mcc == pytest.approx(np.quantile(mcc, [0.025, 0.975]), abs=0.002)


def test_one_flagged_row_says_next_to_nothing_about_the_precision():
    lower, upper = with_counts(1, 0, 50, 500).confusion_ci(0.5).precision
    assert lower <= 0.025
    assert upper == 1


def test_an_undefined_rate_has_no_interval():
    found = with_counts(0, 0, 5, 9).confusion_ci(0.5)
    assert np.isnan(found.precision).all()
    assert found.recall == pytest.approx(exact_interval(0, 5), abs=0.01)
    assert np.isnan(BinaryAccumulator().confusion_ci(0.5)).all()


def test_many_thresholds_give_what_each_gives_alone():
    acc = BinaryAccumulator().update(*drawn(500), np.arange(500) % 7)
    thresholds = np.array([[0.2, 0.9], [0.5, 0.4]])
    together = np.array(acc.confusion_ci(thresholds))
    for place, threshold in np.ndenumerate(thresholds):
        alone = np.array(acc.confusion_ci(threshold))
        assert together[:, :, place[0], place[1]] == pytest.approx(alone)


@pytest.mark.parametrize("weight", [1e-9, 3.0, 1e12])
def test_equal_weights_change_no_interval(weight):
    y, scores = drawn(300)
    plain = BinaryAccumulator().update(y, scores)
    weighted = BinaryAccumulator().update(y, scores, np.full(300, weight))
    assert np.array(weighted.confusion_ci(0.5)) == pytest.approx(np.array(plain.confusion_ci(0.5)))
    # Where the curve rises straight up, rounding decides which end of the step an x meets.
    differs = ~np.isclose(weighted.roc_band()["lower"], plain.roc_band()["lower"])
    assert np.count_nonzero(differs) <= 3
    goal = {"min_precision": 0.5, "confidence": 0.9}
    assert weighted.operating_point(**goal).threshold == plain.operating_point(**goal).threshold


def test_a_threshold_inside_a_bucket_widens_the_interval_to_hold_the_exact_one():
    y, scores = drawn(20_000)
    exact = BinaryAccumulator().update(y, scores).confusion_ci(0.4321)
    coarse = BinaryAccumulator(max_buckets=64, adaptive=False).update(y, scores)
    with pytest.warns(WideBoundsWarning):
        found = coarse.confusion_ci(0.4321)
    for wide, narrow in zip(found, exact, strict=True):
        assert wide.lower < narrow.lower < narrow.upper < wide.upper


def test_windows_answer_as_their_rows_do():
    y, scores = drawn(400)
    expected = BinaryAccumulator().update(y, scores)
    windows = [
        SlidingWindow(400).update(y, scores),
        TimeWindow(60, 10).update(y, scores, timestamp=0),
    ]
    for window in windows:
        assert window.confusion_ci(0.5) == expected.confusion_ci(0.5)
        assert window.pr_band()["upper"].tolist() == expected.pr_band()["upper"].tolist()


# Bands


def test_the_roc_band_lies_around_scikit_learns_curve():
    y, scores = drawn(2000)
    band = BinaryAccumulator().update(y, scores).roc_band()
    fpr, tpr, _ = metrics.roc_curve(y, scores, drop_intermediate=False)
    assert list(band) == ["x", "value", "lower", "upper"]
    assert band["value"] == pytest.approx(np.interp(band["x"], fpr, tpr))
    assert (band["lower"][1:-1] < band["value"][1:-1]).all()
    assert (band["value"] <= band["upper"]).all()
    assert (band["lower"][-1], band["upper"][-1]) == (1, 1)


def test_the_pr_band_has_the_first_precision_at_each_recall():
    y = np.arange(1500) % 3 == 0
    scores = np.random.default_rng(0).normal(y)
    band = BinaryAccumulator().update(y, scores).pr_band()
    precision, recall, _ = metrics.precision_recall_curve(y, scores)
    for x in (0.01, 0.25, 0.9, 1.0):
        (row,) = np.flatnonzero(band["x"] == x)
        assert band["value"][row] == pytest.approx(precision[np.isclose(recall, x)].max())
        assert band["lower"][row] < band["value"][row] <= band["upper"][row]


@pytest.mark.parametrize("name", ["roc_band", "pr_band"])
def test_a_band_narrows_with_the_root_of_the_rows_and_with_the_level(name):
    def width(rows, level):
        band = getattr(BinaryAccumulator().update(*drawn(rows)), name)(level)
        return np.median(band["upper"] - band["lower"])

    assert width(3000, 0.95) / width(48_000, 0.95) == pytest.approx(4, rel=0.15)
    assert width(48_000, 0.95) / width(48_000, 0.6827) == pytest.approx(1.96, rel=0.05)


@pytest.mark.parametrize("name", ["roc_band", "pr_band"])
@pytest.mark.parametrize("scores", [[1, 1, 1, 1], [-np.inf, 0, 1, np.inf], [0, 0, 1, 1]])
def test_a_band_stays_between_0_and_1_on_ties_and_infinities(name, scores):
    band = getattr(BinaryAccumulator().update([0, 1, 0, 1], scores), name)()
    assert (
        np.diff([0 * band["x"], band["lower"], band["value"], band["upper"]], axis=0) >= 0
    ).all()
    assert band["upper"].max() <= 1


@pytest.mark.parametrize("name", ["roc_band", "pr_band"])
def test_a_band_without_positives_is_nan_and_warns(name):
    with pytest.warns(UndefinedMetricWarning):
        band = getattr(BinaryAccumulator().update([0, 0], [0.1, 0.2]), name)()
    assert np.isnan([band["value"], band["lower"], band["upper"]]).all()


# Confident thresholds


@pytest.mark.parametrize("seed", range(5))
def test_confidence_in_a_precision_costs_at_most_three_points_of_recall(seed):
    acc = BinaryAccumulator().update(*drawn(100_000, seed))
    plain = acc.operating_point(min_precision=0.8)
    confident = acc.operating_point(min_precision=0.8, confidence=0.95)
    assert 0 < plain.recall - confident.recall <= 0.03
    assert exact_interval(confident.tp, confident.fp, level=0.9)[0] >= 0.8


def test_a_confident_recall_is_the_tolerance_limit_of_the_positives_scores():
    y, scores = drawn(2000)
    positives = np.sort(scores[y == 1])[::-1]
    # With one flagged row fewer, a true recall of 0.95 would give as many over 5% of the time.
    needed = int(stats.binom.isf(0.05, len(positives), 0.95)) + 1
    acc = BinaryAccumulator().update(y, scores)
    found = acc.operating_point(min_recall=0.95, maximize="specificity", confidence=0.95)
    assert found.tp == needed
    assert found.threshold == positives[needed - 1]


def test_the_most_specific_threshold_gives_the_fpr_at_95_percent_recall():
    y, scores = drawn(2000)
    fpr, tpr, _ = metrics.roc_curve(y, scores, drop_intermediate=False)
    acc = BinaryAccumulator().update(y, scores)
    found = acc.operating_point(min_recall=0.95, maximize="specificity")
    assert found.fpr == pytest.approx(fpr[tpr >= 0.95].min())


@pytest.mark.parametrize("level", [0.8, 0.95])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_proven_rates_lead_to_the_threshold_of_each_confident_limit(is_weighted, level):
    weights = np.random.default_rng(0).lognormal(size=3000) if is_weighted else None
    acc = BinaryAccumulator().update(*drawn(3000), weights)
    proven = acc.proven_rates(level)
    at = acc.confusion(proven["threshold"])
    most = np.nanmax(proven["precision"])
    for limit in np.linspace(0.2, most, 20):
        chosen = acc.operating_point(min_precision=limit, confidence=level)
        assert chosen.recall == at.recall[proven["precision"] >= limit].max()
        chosen = acc.operating_point(min_recall=limit, confidence=level)
        assert chosen.precision == at.precision[proven["recall"] >= limit].max()
    with pytest.raises(NoThresholdError):
        acc.operating_point(min_precision=most + 1e-9, confidence=level)


def test_a_lucky_top_row_proves_no_precision():
    y = np.arange(1000) % 10 == 9
    acc = BinaryAccumulator().update(y, np.arange(1000))
    assert acc.operating_point(min_precision=0.8).tp == 1
    with pytest.raises(NoThresholdError, match=r"95% sure to have min_precision=0\.8 on new rows"):
        acc.operating_point(min_precision=0.8, confidence=0.95)


@pytest.mark.parametrize("limit", [{"min_precision": 0.8}, {"max_fpr": 0.03}, {"min_recall": 0.99}])
def test_the_rows_that_the_error_asks_for_are_enough_and_not_far_too_many(limit):
    y, scores = drawn(100, seed=1)

    def search(times):
        acc = BinaryAccumulator().update(np.tile(y, times), np.tile(scores, times))
        return acc.operating_point(confidence=0.95, **limit)

    with pytest.raises(NoThresholdError, match="there are 100;") as caught:
        search(1)
    needed = int(re.search(r"about ([\d,]+) rows", str(caught.value))[1].replace(",", ""))
    assert search(-(-needed // 100)).tp > 0
    with pytest.raises(NoThresholdError):
        search(max(needed // 200, 1))


def test_no_number_of_rows_proves_a_perfect_rate():
    with pytest.raises(NoThresholdError, match="No number of rows"):
        with_counts(50, 0, 0, 50).operating_point(min_precision=1, confidence=0.95)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_precision": 0.5, "confidence": 95}, "confidence"),
        ({"min_precision": 0.5, "confidence": 1.0}, "confidence"),
        ({"maximize": "f1", "confidence": 0.95}, "limit"),
    ],
)
def test_a_confidence_that_means_nothing_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        with_counts(5, 5, 5, 5).operating_point(**options)
