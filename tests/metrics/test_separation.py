"""The equal error rate and the Gini coefficient."""

import families
import numpy as np
import oracles
import pytest
import strategies
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize
from sklearn import metrics
from strategies import budgets, filled

import streamauc
from streamauc import BinaryAccumulator, UndefinedMetricWarning, WideBoundsWarning

any_rows = st.booleans().flatmap(
    lambda weighted: strategies.rows(weighted=weighted, both_classes=True)
)


@pytest.mark.filterwarnings("ignore::streamauc.WideBoundsWarning")
@given(any_rows, budgets, st.booleans())
def test_each_is_exact_or_bounded(rows, max_buckets, adaptive):
    acc = filled(rows, max_buckets=max_buckets, adaptive=adaptive)
    eer = acc.eer(), acc.eer_bounds(), oracles.equal_error_rate(rows)
    gini = acc.gini(), acc.gini_bounds(), 2 * oracles.pair_auc(rows) - 1
    for value, bounds, truth in (eer, gini):
        assert bounds.lower <= truth <= bounds.upper
        assert bounds.lower <= value <= bounds.upper
        if acc.exact:
            assert value == pytest.approx(float(truth), abs=1e-12)


def test_the_equal_error_rate_is_where_scikit_learns_curve_crosses():
    labels, scores = families.draw("logits", 300_000)
    fpr, tpr, _ = metrics.roc_curve(labels, scores)
    crossing = optimize.brentq(lambda rate: 1 - rate - np.interp(rate, fpr, tpr), 0, 1)
    assert BinaryAccumulator().update(labels, scores).eer() == pytest.approx(crossing, abs=1e-4)


def test_each_warns_of_crowded_scores():
    crowded = BinaryAccumulator(adaptive=False).update(*families.draw("spike", 500_000, 0, float))
    for query in (crowded.eer, crowded.gini, crowded.gains):
        with pytest.warns(WideBoundsWarning):
            query()


@pytest.mark.parametrize("name", ["eer", "gini"])
@pytest.mark.parametrize("negatives", [0, 2])
def test_each_is_nan_without_positives(name, negatives):
    acc = BinaryAccumulator().update([0] * negatives, range(negatives))
    with pytest.warns(UndefinedMetricWarning):
        assert np.isnan(getattr(acc, name)())


def test_classes_groups_and_windows_have_them_and_the_gains_too():
    labels, scores = families.draw("balanced", 400)
    plain = BinaryAccumulator().update(labels, scores)
    grouped = streamauc.GroupedAccumulator().update(labels, scores, groups="all")
    classes = streamauc.MulticlassAccumulator(2, softmax=False)
    classes.update(labels, np.stack([-scores, scores], axis=1))
    window = streamauc.SlidingWindow(400).update(labels, scores)
    for acc in (grouped, grouped["all"], classes[1], window):
        assert acc.eer() == plain.eer()
        assert acc.gini() == plain.gini()
    for acc in (grouped["all"], classes[1], window):
        np.testing.assert_equal(acc.gains(), plain.gains())
