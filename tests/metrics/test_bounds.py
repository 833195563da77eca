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

pytestmark = pytest.mark.filterwarnings("ignore::streamauc.WideBoundsWarning")

any_rows = st.booleans().flatmap(lambda w: strategies.rows(weighted=w, both_classes=True))


def counts(confusion):
    return confusion.tp, confusion.fp, confusion.fn, confusion.tn


def check(acc, value, bounds, truth):
    assert 0 <= bounds.lower <= truth <= bounds.upper <= 1
    assert bounds.lower <= value <= bounds.upper
    if acc.exact:
        assert bounds.upper - bounds.lower < 1e-12


@given(any_rows, budgets, pins)
def test_auc_bounds_hold(rows, budget, thresholds):
    acc = filled(rows, max_buckets=budget, thresholds=thresholds)
    check(acc, acc.auc(), acc.auc_bounds(), oracles.pair_auc(rows))


@given(any_rows, budgets, st.one_of(st.floats(1e-30, 1), st.sampled_from([0.1, 0.25, 0.5, 1.0])))
def test_partial_auc_bounds_hold(rows, budget, max_fpr):
    acc = filled(rows, max_buckets=budget)
    truth = oracles.partial_auc(rows, max_fpr)
    check(acc, acc.auc(max_fpr=max_fpr), acc.auc_bounds(max_fpr=max_fpr), truth)


@given(any_rows, budgets)
def test_average_precision_bounds_hold(rows, budget):
    acc = filled(rows, max_buckets=budget)
    truth = oracles.average_precision(rows)
    check(acc, acc.average_precision(), acc.average_precision_bounds(), truth)


@given(any_rows, budgets, st.data())
def test_confusion_bounds_hold(rows, budget, data):
    threshold = data.draw(any_score | st.sampled_from([row[1] for row in rows]))
    fewest, most = map(counts, filled(rows, max_buckets=budget).confusion_bounds(threshold))
    tp, fp, fn, tn = oracles.confusion(rows, threshold)
    assert fewest[0] <= tp <= most[0]
    assert fewest[1] <= fp <= most[1]
    assert fewest[2] >= fn >= most[2]
    assert fewest[3] >= tn >= most[3]


@given(any_rows, budgets, st.data())
def test_confusion_gives_the_true_counts_at_its_effective_threshold(rows, budget, data):
    threshold = data.draw(any_score | st.sampled_from([row[1] for row in rows]))
    result = filled(rows, max_buckets=budget).confusion(threshold)
    truth = oracles.confusion(rows, result.effective_threshold)
    assert counts(result) == pytest.approx([float(n) for n in truth], rel=1e-13, abs=0)
    assert result.threshold == threshold
    assert result.exact == (result.effective_threshold == threshold)


@given(strategies.rows(), pins)
def test_pinned_thresholds_stay_exact(rows, thresholds):
    acc = filled(rows, max_buckets=4, thresholds=thresholds)
    for threshold in [0, 0.5, *thresholds]:
        assert acc.confusion(threshold).exact
        assert counts(acc.confusion(threshold)) == oracles.confusion(rows, threshold)


@given(strategies.rows(both_classes=True))
def test_an_exact_auc_is_the_correctly_rounded_pair_count_and_rank_sum(rows):
    labels, scores, _ = zip(*rows, strict=True)
    truth = oracles.pair_auc(rows)
    acc = filled(rows)
    assert acc.auc() == float(truth) == float(oracles.rank_sum_auc(labels, scores))
    lower, upper = acc.auc_bounds()
    assert upper == (lower if Fraction(acc.auc()) == truth else math.nextafter(lower, 2))


@given(any_rows, budgets, pins)
def test_a_second_pass_keeps_the_truth_inside_bounds_that_are_no_wider(rows, budget, thresholds):
    first = filled(rows, max_buckets=budget, thresholds=thresholds)
    second = feed(first.second_pass(), rows)
    before, after = first.auc_bounds(), second.auc_bounds()
    check(second, second.auc(), after, oracles.pair_auc(rows))
    assert before.lower - 1e-13 <= after.lower <= after.upper <= before.upper + 1e-13
    assert second.thresholds == first.thresholds


@pytest.mark.parametrize("weight", [1, 1.0])
def test_bounds_are_reached_by_the_best_and_the_worst_order_within_a_bucket(weight):
    ends = [(1, 2.0, weight), (0, 2.9, weight), *[(0, -float(s), weight) for s in range(1, 4)]]
    inside = np.linspace(2.1, 2.8, 40).tolist()
    worst = [(int(i < 20), s, weight) for i, s in enumerate(inside)] + ends
    best = [(int(i >= 20), s, weight) for i, s in enumerate(inside)] + ends
    acc = filled(worst, max_buckets=6, adaptive=False)
    assert acc == filled(best, max_buckets=6, adaptive=False)
    assert acc.auc_bounds() == pytest.approx([oracles.pair_auc(worst), oracles.pair_auc(best)])
    extremes = [oracles.partial_auc(rows, 0.5) for rows in (worst, best)]
    assert acc.auc_bounds(max_fpr=0.5) == pytest.approx(extremes)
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
