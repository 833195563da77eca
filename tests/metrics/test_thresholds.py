"""The best threshold by costs, or within a budget of flagged rows."""

from fractions import Fraction

import numpy as np
import oracles
import pytest
import strategies
from hypothesis import given
from hypothesis import strategies as st
from strategies import budgets, filled

from streamauc import BinaryAccumulator, NoThresholdError, WideBoundsWarning

quiet = pytest.mark.filterwarnings("ignore::UserWarning")
any_rows = strategies.rows(both_classes=True)
any_costs = st.sampled_from([(1, 1), (1, 10), (3, 1), (0, 1), (1, 0), (1, 3)])


@quiet
@given(any_rows, budgets, st.sampled_from([None, 0, 0.2, 0.5, 1]), any_costs)
def test_it_finds_the_cheapest_threshold_within_a_budget(rows, max_buckets, max_flagged, costs):
    cost_fp, cost_fn = costs

    def cost_and_flagged(counts):
        return cost_fp * counts.fp + cost_fn * counts.fn, counts.tp + counts.fp

    acc = filled(rows, max_buckets=max_buckets)
    candidates = []
    for threshold in acc.roc_curve().thresholds:
        cost, flagged = cost_and_flagged(oracles.confusion(rows, threshold))
        if max_flagged is None or flagged / len(rows) <= Fraction(str(max_flagged)):
            candidates.append((cost, flagged))

    options = {"cost_fp": cost_fp / 10, "cost_fn": cost_fn / 10, "max_flagged": max_flagged}
    if candidates:
        assert cost_and_flagged(acc.operating_point(**options)) == min(candidates)
    else:  # Rows at infinity are always flagged.
        with pytest.raises(NoThresholdError):
            acc.operating_point(**options)


@pytest.mark.parametrize(("cost_fn", "threshold"), [(0.05, 6), (0.1, 6), (0.15, 4), (0.3, 1)])
def test_dearer_misses_lower_the_threshold_and_a_tie_flags_fewer_rows(cost_fn, threshold):
    acc = BinaryAccumulator().update([1, 0, 0, 1, 0, 1], [1, 2, 3, 4, 5, 6])
    assert acc.operating_point(cost_fp=0.1, cost_fn=cost_fn).threshold == threshold


def test_costs_that_differ_only_by_rounding_are_a_tie():
    # Missing seven positives costs as much as flagging the negative, but not in floats.
    acc = BinaryAccumulator().update([1] * 7 + [0, 1], range(9))
    assert acc.operating_point(cost_fp=0.7, cost_fn=0.1).threshold == 8


def test_of_equal_precisions_the_one_with_most_recall_wins():
    acc = BinaryAccumulator().update([0, 1, 1, 1], [1, 2, 3, 4])
    assert acc.operating_point(min_recall=0.1).threshold == 2


@quiet
@given(any_rows, budgets, st.sampled_from([0.1, 0.5]))
def test_a_budget_is_kept_whatever_the_buckets(rows, max_buckets, max_flagged):
    rows = [(label, min(score, 1e300), weight) for label, score, weight in rows]
    acc = filled(rows, max_buckets=max_buckets, adaptive=True)
    truth = oracles.confusion(rows, acc.operating_point(max_flagged=max_flagged).threshold)
    assert truth.tp + truth.fp <= max_flagged * len(rows) + 1e-9


@pytest.mark.parametrize(("max_flagged", "threshold"), [(0.1, 4), (0.39, 3), (0.4, 2), (1, 2)])
def test_a_budget_is_a_share_of_the_weight(max_flagged, threshold):
    acc = BinaryAccumulator().update([0, 1, 1, 1], [1, 2, 3, 4], [6, 2, 1, 1])
    assert acc.operating_point(max_flagged=max_flagged).threshold == threshold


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
def test_bad_costs_and_budgets_are_refused(options, message):
    acc = BinaryAccumulator().update([0, 1], [1, 2])
    with pytest.raises(ValueError, match=message):
        acc.operating_point(**options)


def test_an_anomaly_detector_is_tuned_on_normal_rows_alone():
    acc = BinaryAccumulator().update([0, 0, 0, 0], [1, 2, 3, 4])
    assert acc.operating_point(max_fpr=0.25).threshold == 4
    assert acc.operating_point(max_flagged=0.5).threshold == 3


def test_a_false_positive_rate_that_the_rows_cannot_show_is_warned_of():
    acc = BinaryAccumulator().update([0, 0, 1], [1, 2, 3])
    with pytest.warns(UserWarning, match="too few negatives.* 1,000,000"):
        assert acc.operating_point(max_fpr=1e-6).recall == 1


def test_reversed_scores_are_warned_of():
    acc = BinaryAccumulator().update([1, 1, 0, 0], [400, 450, 600, 700])
    with pytest.warns(UserWarning, match="seem reversed"):
        acc.operating_point(maximize="youden")


def test_a_cheaper_threshold_that_a_bucket_may_hide_is_warned_of():
    labels = np.arange(40) >= 15
    acc = BinaryAccumulator(max_buckets=4, adaptive=False).update(labels, np.linspace(2, 2.9, 40))
    with pytest.warns(WideBoundsWarning, match="cost is lower"):
        acc.operating_point(cost_fp=1, cost_fn=1)
