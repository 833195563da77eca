"""The gains table. The ROC and precision-recall curves are in test_against_sklearn.py."""

import families
import numpy as np
import oracles
import pandas as pd
import pytest
import strategies
from hypothesis import given
from hypothesis import strategies as st
from strategies import budgets, filled

from streamauc import BinaryAccumulator, UndefinedMetricWarning


@pytest.mark.parametrize("family", ["credit", "ctr", "logits"])
def test_gains_are_the_deciles_of_pandas(family):
    labels, scores = families.draw(family, 5000, dtype=np.float64)
    frame = pd.DataFrame({"label": labels, "score": scores})
    deciles = frame.groupby(pd.qcut(-scores, 10, labels=False))
    positives = deciles["label"].sum()

    gains = BinaryAccumulator().update(labels, scores).gains()
    assert gains["threshold"].tolist() == deciles["score"].min().tolist()
    assert gains["rows"].tolist() == [500] * 10
    assert gains["positives"].tolist() == positives.tolist()
    assert gains["lift"] == pytest.approx(deciles["label"].mean() / labels.mean())
    assert gains["gain"] == pytest.approx(positives.cumsum() / labels.sum())
    assert gains["cumulative_lift"] == pytest.approx(gains["gain"] * 10 / np.arange(1, 11))


@pytest.mark.filterwarnings("ignore::streamauc.WideBoundsWarning")
@given(strategies.rows(both_classes=True), budgets, st.integers(1, 12))
def test_gains_have_the_true_counts_at_their_thresholds(rows, max_buckets, bins):
    gains = filled(rows, max_buckets=max_buckets).gains(bins)
    truths = [oracles.confusion(rows, threshold) for threshold in gains["threshold"]]
    assert gains["positives"].cumsum().tolist() == [truth.tp for truth in truths]
    assert gains["rows"].cumsum().tolist() == [truth.tp + truth.fp for truth in truths]
    assert (gains["rows"] > 0).all()
    assert gains["flagged"][-1] == 1
    assert gains["gain"][-1] == 1
    assert len(truths) <= bins


@pytest.mark.parametrize("negatives", [0, 2])
def test_the_lift_is_nan_without_positives(negatives):
    acc = BinaryAccumulator().update([0] * negatives, range(negatives))
    with pytest.warns(UndefinedMetricWarning):
        lift = acc.gains()["lift"]
    np.testing.assert_array_equal(lift, np.full(negatives, np.nan), strict=True)
