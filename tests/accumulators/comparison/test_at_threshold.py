"""Comparisons at a threshold, against scikit-learn's rates and a bootstrap of the users."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from streamauc import BinaryAccumulator, ComparisonAccumulator, UndefinedMetricWarning
from streamauc._accumulators.comparison import row_limit

USER_COUNT = 400
_random = np.random.default_rng(0)
USERS = np.arange(6000) % USER_COUNT
Y = _random.random(6000) < 0.3
_shared = _random.normal(size=USER_COUNT)[USERS] + _random.normal(size=6000)
SCORES = {
    "old": _shared + 1.5 * Y,
    "new": _shared + 1.9 * Y + 0.5 * _random.normal(size=USER_COUNT)[USERS],
}
WEIGHTS = _random.lognormal(0, 0.5, 6000)
ORACLES = {
    "precision": metrics.precision_score,
    "recall": metrics.recall_score,
    "specificity": lambda *rows, **options: metrics.recall_score(*rows, pos_label=0, **options),
    "f1": metrics.f1_score,
    "accuracy": metrics.accuracy_score,
    "mcc": metrics.matthews_corrcoef,
}


def filled(weights=None, clusters=USERS):
    return ComparisonAccumulator(list(SCORES)).update(Y, SCORES, weights, clusters=clusters)


def bootstrapped(model, rate, weights):
    """Return a rate at the threshold 1 in each of 2,000 resamplings of the users."""
    times = np.random.default_rng(1).multinomial(USER_COUNT, [1 / USER_COUNT] * USER_COUNT, 2000)
    flagged = SCORES[model] >= 1
    outcomes = [Y & flagged, ~Y & flagged, Y & ~flagged, ~Y & ~flagged]
    tp, fp, fn, tn = (times @ np.bincount(USERS, weights * outcome) for outcome in outcomes)
    return {"precision": tp / (tp + fp), "fpr": fp / (fp + tn), "f1": 2 * tp / (2 * tp + fp + fn)}[
        rate
    ]


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("rate", ORACLES)
def test_the_rates_are_scikit_learns_at_each_models_threshold(rate, weights):
    thresholds = {"old": 0.8, "new": 1.1}
    old, new = (
        ORACLES[rate](Y, SCORES[model] >= thresholds[model], sample_weight=weights)
        for model in SCORES
    )
    acc = filled(weights)
    assert acc.interval(rate, model="old", threshold=0.8).value == pytest.approx(old)
    assert acc.difference("new", "old", rate, threshold=thresholds).value == pytest.approx(
        new - old
    )


@pytest.mark.parametrize(("limit", "tolerance"), [(row_limit.ROW_LIMIT, 0.05), (1, 0.25)])
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("rate", ["precision", "fpr", "f1"])
def test_the_noise_is_that_of_resampled_users(rate, weights, limit, tolerance, monkeypatch):
    monkeypatch.setattr(row_limit, "ROW_LIMIT", limit)
    acc = filled(weights)
    old, new = (bootstrapped(model, rate, 1.0 if weights is None else weights) for model in SCORES)
    found = acc.difference("new", "old", rate, threshold=1)
    assert found.standard_error == pytest.approx(np.std(new - old), rel=tolerance)
    one = acc.interval(rate, model="old", threshold=1)
    assert one.upper - one.lower == pytest.approx(2 * 1.96 * np.std(old), rel=tolerance + 0.07)


def test_a_difference_in_recall_has_the_p_value_of_a_paired_test():
    thresholds = {"old": 1.0, "new": 1.3}
    old, new = (1.0 * (SCORES[model][Y] >= thresholds[model]) for model in SCORES)
    found = filled(clusters=None).difference("new", "old", "recall", threshold=thresholds)
    assert found.p_value == pytest.approx(stats.ttest_rel(new, old).pvalue, rel=1e-3)


def test_a_model_taken_out_allows_for_its_clusters():
    acc = filled()
    estimate = acc.interval("fpr", model="old", threshold=1)
    assert acc["old"].confusion_ci(1).fpr == pytest.approx((estimate.lower, estimate.upper))

    independent = BinaryAccumulator().update(Y, SCORES["old"])
    lower, upper = independent.confusion_ci(1).fpr
    assert estimate.upper - estimate.lower > 1.5 * (upper - lower)
    goal = {"max_fpr": 0.1, "confidence": 0.95}
    assert acc["old"].operating_point(**goal).fp < independent.operating_point(**goal).fp


def test_a_precision_without_flagged_rows_is_nan_and_warns():
    with pytest.warns(UndefinedMetricWarning, match="precision at the threshold 99"):
        assert np.isnan(filled().difference("new", "old", "precision", threshold=99)).all()


@pytest.mark.parametrize(
    ("metric", "threshold", "message"),
    [
        ("precision", None, "needs a threshold"),
        ("auc", 0.5, "with a threshold, metric"),
        ("recall", {"old": 0.5}, "none for the model 'new'"),
        ("recall", np.nan, "NaN"),
        ("recall", [0.1, 0.2], "threshold"),
    ],
)
def test_a_threshold_that_does_not_fit_the_metric_is_refused(metric, threshold, message):
    with pytest.raises((ValueError, TypeError), match=message):
        filled().difference("new", "old", metric, threshold=threshold)
