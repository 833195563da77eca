"""The truth lies inside every bound, compared as exact fractions with no tolerance."""

import math
from fractions import Fraction

import numpy as np
import oracles
import pytest
import strategies
from hypothesis import given
from hypothesis import strategies as st
from strategies import any_score, budgets, feed, filled, pins

from streamauc import BinaryAccumulator

pytestmark = pytest.mark.filterwarnings("ignore::streamauc.WideBoundsWarning")

any_rows = st.booleans().flatmap(
    lambda weighted: strategies.rows(weighted=weighted, both_classes=True)
)


def counts_of(confusion):
    return confusion.tp, confusion.fp, confusion.fn, confusion.tn


def assert_bounded(acc, value, bounds, truth):
    assert 0 <= bounds.lower <= truth <= bounds.upper <= 1
    assert bounds.lower <= value <= bounds.upper
    if acc.exact:
        assert bounds.upper - bounds.lower < 1e-12


@given(any_rows, budgets, pins)
def test_auc_bounds_hold(rows, budget, thresholds):
    acc = filled(rows, max_buckets=budget, thresholds=thresholds)
    assert_bounded(acc, acc.auc(), acc.auc_bounds(), oracles.pair_auc(rows))


@given(any_rows, budgets, st.one_of(st.floats(1e-30, 1), st.sampled_from([0.1, 0.25, 0.5, 1.0])))
def test_partial_auc_bounds_hold(rows, budget, max_fpr):
    acc = filled(rows, max_buckets=budget)
    truth = oracles.partial_auc(rows, max_fpr)
    assert_bounded(acc, acc.auc(max_fpr=max_fpr), acc.auc_bounds(max_fpr=max_fpr), truth)


@given(any_rows, budgets)
def test_average_precision_bounds_hold(rows, budget):
    acc = filled(rows, max_buckets=budget)
    truth = oracles.average_precision(rows)
    assert_bounded(acc, acc.average_precision(), acc.average_precision_bounds(), truth)


@given(any_rows, budgets, st.data())
def test_confusion_bounds_hold(rows, budget, data):
    threshold = data.draw(any_score | st.sampled_from([row[1] for row in rows]))
    fewest, most = filled(rows, max_buckets=budget).confusion_bounds(threshold)
    truth = oracles.confusion(rows, threshold)
    assert fewest.tp <= truth.tp <= most.tp
    assert fewest.fp <= truth.fp <= most.fp
    assert fewest.fn >= truth.fn >= most.fn
    assert fewest.tn >= truth.tn >= most.tn


@given(any_rows, budgets, st.data())
def test_confusion_gives_the_true_counts_at_its_effective_threshold(rows, budget, data):
    threshold = data.draw(any_score | st.sampled_from([row[1] for row in rows]))
    result = filled(rows, max_buckets=budget).confusion(threshold)
    truth = oracles.confusion(rows, result.effective_threshold)
    assert counts_of(result) == pytest.approx([float(n) for n in truth], rel=1e-13, abs=0)
    assert result.threshold == threshold
    assert result.exact == (result.effective_threshold == threshold)


@given(strategies.rows(), pins)
def test_pinned_thresholds_stay_exact(rows, thresholds):
    acc = filled(rows, max_buckets=4, thresholds=thresholds)
    for threshold in [0, 0.5, *thresholds]:
        assert acc.confusion(threshold).exact
        assert counts_of(acc.confusion(threshold)) == oracles.confusion(rows, threshold)


@given(strategies.rows(both_classes=True))
def test_an_exact_auc_is_the_correctly_rounded_pair_count_and_rank_sum(rows):
    labels, scores, _ = zip(*rows, strict=True)
    truth = oracles.pair_auc(rows)
    acc = filled(rows)
    assert acc.auc() == float(truth) == float(oracles.rank_sum_auc(labels, scores))
    lower, upper = acc.auc_bounds()
    if Fraction(acc.auc()) == truth:
        assert upper == lower
    else:
        assert upper == math.nextafter(lower, 2)


@given(any_rows, budgets, pins)
def test_a_second_pass_keeps_the_truth_inside_bounds_that_are_no_wider(rows, budget, thresholds):
    first = filled(rows, max_buckets=budget, thresholds=thresholds)
    second = feed(first.second_pass(), rows)
    before = first.auc_bounds()
    after = second.auc_bounds()
    assert_bounded(second, second.auc(), after, oracles.pair_auc(rows))
    assert before.lower - 1e-13 <= after.lower <= after.upper <= before.upper + 1e-13
    assert second.thresholds == first.thresholds


@pytest.mark.parametrize("weight", [1, 1.0])
def test_bounds_are_reached_by_the_best_and_the_worst_order_within_a_bucket(weight):
    ends = [(1, 2.0, weight), (0, 2.9, weight)]
    ends += [(0, score, weight) for score in (-1.0, -2.0, -3.0)]
    inside = np.linspace(2.1, 2.8, 40).tolist()
    worst = [(int(i < 20), s, weight) for i, s in enumerate(inside)] + ends
    best = [(int(i >= 20), s, weight) for i, s in enumerate(inside)] + ends
    acc = filled(worst, max_buckets=6, adaptive=False)
    assert acc == filled(best, max_buckets=6, adaptive=False)
    assert acc.auc_bounds() == pytest.approx([oracles.pair_auc(worst), oracles.pair_auc(best)])
    extremes = [oracles.partial_auc(rows, 0.5) for rows in (worst, best)]
    assert acc.auc_bounds(max_fpr=0.5) == pytest.approx(extremes)
    assert acc.gini_bounds() == pytest.approx([2 * end - 1 for end in acc.auc_bounds()])
    fewest, most = acc.confusion_bounds(2.5)
    assert counts_of(fewest) == pytest.approx((0, 1, 21, 23))
    assert counts_of(most) == pytest.approx((20, 21, 1, 3))
    # The lower bound is an integral, which with weights also covers finer rows than these.
    gap = float(oracles.average_precision(worst)) - acc.average_precision_bounds().lower
    assert 0 <= gap < (1e-4 if type(weight) is int else 0.02)


def test_a_light_bucket_is_not_lost_beside_a_heavy_one():
    acc = filled([(1, 0.1, 1e-9), (1, 0.2, 1e18), (1, 0.3, 1e-9), (0, 0.4, 1.0)])
    assert acc.confusion(0.15).fn == acc.confusion(0.25).tp == 1e-9


def test_a_perfect_weighted_ranking_is_exactly_one():
    weights = np.random.default_rng(0).random(1000).tolist()
    acc = filled([(int(i >= 300), float(i), w) for i, w in enumerate(weights)])
    assert acc.auc() == acc.auc(max_fpr=0.3) == acc.average_precision() == 1


@pytest.mark.parametrize(("threshold", "effective", "flagged"), [(2.11, 2.1, 5), (2.17, 2.2, 3)])
def test_a_threshold_that_cuts_a_bucket_moves_to_its_nearer_edge(threshold, effective, flagged):
    acc = BinaryAccumulator(max_buckets=4, adaptive=False)
    acc.update([0, 1, 0, 1, 0, 1], [2.0, 2.1, 2.18, 2.2, 2.3, 2.3])
    result = acc.confusion(threshold)
    assert result.effective_threshold == effective
    assert result.tp + result.fp == flagged


def test_buckets_are_a_read_only_snapshot():
    acc = BinaryAccumulator(max_buckets=4, adaptive=False)
    acc.update([0, 1, 1, 0, 1], [2.0, 2.1, 2.2, 2.3, 2.3])
    buckets = acc.update(0, 2.15).buckets()
    acc.update(1, 2.0).auc_bounds()
    assert buckets.lowest.tolist() == [2, 2.1, 2.2, 2.3]
    assert buckets.highest.tolist() == [2, 2.15, 2.2, 2.3]
    assert buckets.negatives.tolist() == [1, 1, 0, 1]
    assert buckets.positives.tolist() == [0, 1, 1, 1]
    assert not any(column.flags.writeable for column in buckets)
