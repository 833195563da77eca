"""With every distinct score in a bucket of its own, each metric is scikit-learn's."""

import numpy as np
import pytest
from sklearn import metrics

from streamauc import BinaryAccumulator


@pytest.fixture(params=["counts", "weights"])
def case(request):
    """An accumulator filled in batches, and scikit-learn's arguments for the same tied scores."""
    random = np.random.default_rng(3)
    labels = random.integers(0, 2, 3000)
    scores = (random.standard_normal(3000) + labels).round(2)
    weights = random.exponential(size=3000) if request.param == "weights" else None
    acc = BinaryAccumulator()
    for part in np.array_split(np.arange(3000), 7):
        acc.update(labels[part], scores[part], None if weights is None else weights[part])
    return acc, labels, scores, {"sample_weight": weights}


@pytest.mark.parametrize("max_fpr", [None, 1, 0.5, 0.1, 1e-3])
def test_the_auc_and_the_partial_auc_agree(case, max_fpr):
    acc, labels, scores, weights = case
    expected = metrics.roc_auc_score(labels, scores, max_fpr=max_fpr, **weights)
    assert acc.auc(max_fpr=max_fpr) == pytest.approx(expected, abs=1e-13)


def test_average_precision_agrees(case):
    acc, labels, scores, weights = case
    expected = metrics.average_precision_score(labels, scores, **weights)
    assert acc.average_precision() == pytest.approx(expected, abs=1e-13)


def test_the_curves_agree(case):
    acc, labels, scores, weights = case
    expected = metrics.roc_curve(labels, scores, drop_intermediate=False, **weights)
    expected += metrics.precision_recall_curve(labels, scores, **weights)
    for ours, theirs in zip(acc.roc_curve() + acc.pr_curve(), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-13)


@pytest.mark.parametrize("threshold", [-1, 0, 0.37, 2.005])
def test_counts_and_rates_agree(case, threshold):
    acc, labels, scores, weights = case
    flagged = (scores >= threshold).astype(int)
    tn, fp, fn, tp = metrics.confusion_matrix(labels, flagged, **weights).ravel()
    specificity = metrics.recall_score(labels, flagged, pos_label=0, **weights)
    expected = {
        "tp": tp,
        "fp": fp,
        "fn": fn,
        "tn": tn,
        "precision": metrics.precision_score(labels, flagged, **weights),
        "recall": metrics.recall_score(labels, flagged, **weights),
        "specificity": specificity,
        "fpr": 1 - specificity,
        "accuracy": metrics.accuracy_score(labels, flagged, **weights),
        "f1": metrics.f1_score(labels, flagged, **weights),
        "mcc": metrics.matthews_corrcoef(labels, flagged, **weights),
    }
    single = acc.confusion(threshold)
    several = acc.confusion([[9, threshold]])
    for name, value in expected.items():
        assert getattr(single, name) == pytest.approx(value, rel=1e-12), name
        assert getattr(several, name)[0, 1] == pytest.approx(value, rel=1e-12), name
