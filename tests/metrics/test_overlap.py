"""Adaptive buckets keep every promise about the truth, compared as exact fractions.

The accumulators are of two sorts: fed and merged in hostile ways, or with the rows dealt at random
into buckets, which overlap far more than any that the library makes.
"""

import itertools
import math
from unittest import mock

import numpy as np
import oracles
import pytest
import strategies
from hypothesis import given
from hypothesis import strategies as st
from strategies import any_score, feed, filled

import streamauc
from streamauc import BinaryAccumulator
from streamauc._format import container
from streamauc._sketch import adaptive_buckets
from streamauc._sketch.table import ADAPTED

pytestmark = pytest.mark.filterwarnings("ignore::streamauc.WideBoundsWarning")

any_rows = st.booleans().flatmap(
    lambda weighted: strategies.rows(weighted=weighted, both_classes=True)
)
unweighted_rows = strategies.rows(both_classes=True)
#: Rows may come as they were drawn, by rising or falling score, or one class after the other.
ORDERS = [lambda row: 0, lambda row: row[1], lambda row: -row[1], lambda row: row[0]]


def merged_in_a_tree(draw, rows, pins):
    """Feed the rows to several accumulators of mixed settings, and merge those in any order."""
    rows = sorted(rows, key=draw(st.sampled_from(ORDERS)))
    cuts = sorted(draw(st.lists(st.integers(0, len(rows)), max_size=12)))
    budget = draw(st.sampled_from([4, 9, 16, 30]))
    heavy = draw(st.sampled_from([0.3, 1, 8]))
    parts = [BinaryAccumulator(max_buckets=budget, thresholds=pins, adaptive=True)]
    with strategies.tiny_buffers(), mock.patch.object(adaptive_buckets, "_WIDE_SHARES", heavy):
        for start, stop in itertools.pairwise([0, *cuts, len(rows)]):
            if draw(st.booleans()):
                max_buckets = draw(st.sampled_from([budget, 40, None]))
                adaptive = draw(st.booleans())
                part = BinaryAccumulator(
                    max_buckets=max_buckets, thresholds=pins, adaptive=adaptive
                )
                parts.append(part)
            feed(parts[-1], rows[start:stop], narrow=draw(st.booleans()))
        while len(parts) > 1:
            part = parts.pop(draw(st.integers(0, len(parts) - 1)))
            parts[draw(st.integers(0, len(parts) - 1))].merge(part)
        (total,) = parts
        assert total.adaptive is True
        assert total.max_buckets == budget
        assert total.n_buckets <= budget + 4 * (2 + len(pins))
        return streamauc.from_bytes(total.to_bytes())


def dealt_at_random(draw, rows, pins):
    """Deal the rows into a few buckets between each two pins."""
    edges = np.array([-math.inf, math.inf, 0, 0.5, *pins])
    buckets = {}
    for row in rows:
        _, score, _ = row
        between_pins = (edges < score).sum(), (edges <= score).sum()
        buckets.setdefault((between_pins, draw(st.integers(0, 5))), []).append(row)
    return with_buckets(buckets.values(), pins)


def with_buckets(buckets, pins=()):
    """Make an adaptive accumulator with a bucket for each of these lists of rows."""
    buckets = sorted(buckets, key=lambda rows: min(scores_of(rows)))
    all_rows = list(itertools.chain.from_iterable(buckets))
    tree, _ = container.decode(filled(all_rows, thresholds=pins, adaptive=True).to_bytes())
    negatives = [weight_of(rows, 0) for rows in buckets]
    positives = [weight_of(rows, 1) for rows in buckets]
    tree["table"] |= {
        "lo": np.array([min(scores_of(rows)) for rows in buckets]) + 0.0,
        "hi": np.array([max(scores_of(rows)) for rows in buckets]) + 0.0,
        "counts": np.array([negatives, positives], tree["table"]["counts"].dtype),
        "level": ADAPTED,
    }
    return streamauc.from_bytes(container.encode(tree))


def scores_of(rows):
    return [score for _, score, _ in rows]


def weight_of(rows, wanted):
    return sum(weight for label, _, weight in rows if label == wanted)


@st.composite
def cases(draw, some_rows=any_rows):
    """Draw some rows, and an adaptive accumulator that holds them."""
    rows = draw(some_rows)
    make = draw(st.sampled_from([merged_in_a_tree, dealt_at_random]))
    return rows, make(draw, rows, draw(strategies.pins))


def seeded_cases():
    """Return cases that surely overlap: two wide buckets, over many of a single score."""
    found = []
    for seed in range(12):
        random = np.random.default_rng(seed)
        labels = [0, 1, *random.integers(0, 2, 22).tolist()]
        scores = random.uniform(0.1, 0.4, 24).tolist()
        rows = [(label, score, 1) for label, score in zip(labels, scores, strict=True)]
        buckets = [rows[:3], rows[3:6], *([row] for row in rows[6:])]
        found.append((rows, with_buckets(buckets)))
    return found


def assert_bounded(value, bounds, truth):
    assert 0 <= bounds.lower <= truth <= bounds.upper <= 1
    assert bounds.lower <= value <= bounds.upper


def assert_metrics_are_bounded(rows, acc, max_fpr):
    assert_bounded(acc.auc(), acc.auc_bounds(), oracles.pair_auc(rows))
    partial_auc = oracles.partial_auc(rows, max_fpr)
    assert_bounded(acc.auc(max_fpr=max_fpr), acc.auc_bounds(max_fpr=max_fpr), partial_auc)
    average_precision = oracles.average_precision(rows)
    assert_bounded(acc.average_precision(), acc.average_precision_bounds(), average_precision)
    assert_bounded(acc.eer(), acc.eer_bounds(), oracles.equal_error_rate(rows))
    ks = oracles.ks(rows)
    assert_bounded(acc.ks(), acc.ks_bounds(), ks)
    assert acc.ks() <= ks + 1e-12


def assert_counts_are_bounded(rows, acc, threshold):
    found = acc.confusion(threshold)
    truth = oracles.confusion(rows, threshold)
    fewest, most = acc.confusion_bounds(threshold)
    for counts in (truth, found):
        assert fewest.tp <= counts.tp <= most.tp
        assert fewest.fp <= counts.fp <= most.fp
        assert fewest.fn >= counts.fn >= most.fn
        assert fewest.tn >= counts.tn >= most.tn
    assert found.tp + found.fn == pytest.approx(acc.positives)
    assert found.fp + found.tn == pytest.approx(acc.negatives)

    buckets = acc.buckets()
    cuts_a_bucket = ((buckets.lowest < threshold) & (threshold <= buckets.highest)).any()
    assert found.exact == (not cuts_a_bucket)
    if threshold in (0, 0.5, *acc.thresholds):
        assert found.exact
    if found.exact:
        expected = pytest.approx([float(count) for count in truth], rel=1e-13, abs=0)
        assert [found.tp, found.fp, found.fn, found.tn] == expected


def assert_limit_is_met(rows, acc, name, limit):
    try:
        found = acc.operating_point(**{name: limit})
    except streamauc.NoThresholdError:
        return
    assert found == acc.confusion(found.threshold)
    fewest, most = acc.confusion_bounds(found.threshold)
    truth = oracles.confusion(rows, found.threshold)
    for tp, fp in [(fewest.tp, most.fp), (truth.tp, truth.fp)]:
        if name == "min_precision":
            assert float(tp / (tp + fp)) >= limit
        elif name == "min_recall":
            assert float(tp / acc.positives) >= limit
        else:
            assert float(fp / acc.negatives) <= limit


def assert_curves_enclose_the_auc(acc):
    fpr, tpr, thresholds = acc.roc_curve()
    assert (thresholds[:-1] > thresholds[1:]).all()
    assert (np.diff(fpr) >= 0).all()
    assert (np.diff(tpr) >= 0).all()
    fpr = np.append(0, fpr)
    tpr = np.append(0, tpr)
    area = (np.diff(fpr) * (tpr[1:] + tpr[:-1])).sum() / 2
    assert area == pytest.approx(acc.auc(), abs=1e-9)
    assert acc.pr_curve().recall[0] == 1


LIMITS = ["min_precision", "min_recall", "max_fpr"]
ignore_senseless_goals = pytest.mark.filterwarnings(
    "ignore:there are too few negatives", "ignore:the scores seem reversed"
)


@ignore_senseless_goals
def test_every_promise_holds_in_a_few_seeded_cases():
    for rows, acc in seeded_cases():
        assert_metrics_are_bounded(rows, acc, max_fpr=0.3)
        assert_curves_enclose_the_auc(acc)
        for threshold in scores_of(rows[::3]):
            assert_counts_are_bounded(rows, acc, threshold)
        for name in LIMITS:
            assert_limit_is_met(rows, acc, name, 0.6)


@given(cases(), st.floats(1e-30, 1))
def test_the_bounds_of_every_metric_hold(case, max_fpr):
    rows, acc = case
    assert_metrics_are_bounded(rows, acc, max_fpr)


@pytest.mark.slow
@given(cases(), any_score)
def test_counts_lie_within_their_bounds_and_are_true_where_they_say_so(case, anywhere):
    rows, acc = case
    for threshold in [anywhere, 0, 0.5, *acc.thresholds, *scores_of(rows[::7])]:
        assert_counts_are_bounded(rows, acc, threshold)


@pytest.mark.slow
@ignore_senseless_goals
@given(cases(unweighted_rows), st.sampled_from(LIMITS), st.floats(0.01, 0.99))
def test_an_operating_point_meets_its_limit_at_the_worst_bound(case, name, limit):
    rows, acc = case
    assert_limit_is_met(rows, acc, name, limit)


@pytest.mark.slow
@given(cases(unweighted_rows))
def test_an_operating_point_warns_unless_it_is_near_the_best(case):
    rows, acc = case
    with mock.patch("warnings.warn") as warn:
        threshold = acc.operating_point(maximize="youden").threshold
    if not warn.called:
        tp, fp, fn, tn = oracles.confusion(rows, threshold)
        best = max(tpr - fpr for fpr, tpr in oracles.roc_points(rows))
        assert tp / (tp + fn) - fp / (fp + tn) >= best - 0.005 - 1e-12


@pytest.mark.slow
@given(cases())
def test_curves_rise_and_enclose_the_auc(case):
    _, acc = case
    assert_curves_enclose_the_auc(acc)


probabilities = st.lists(st.tuples(st.integers(0, 1), st.floats(0, 1), st.just(1)), max_size=60)


@given(cases(probabilities.map(lambda rows: [*rows, (0, 0.3, 1), (1, 0.7, 1)])))
def test_calibration_is_within_its_errors(case):
    rows, acc = case
    found = acc.calibration()
    truth = filled(rows).calibration()
    assert len(found.max_errors) == 5
    for name, error in found.max_errors.items():
        assert abs(getattr(found, name) - getattr(truth, name)) <= error + 1e-9
    for curve in (found, acc.calibration(strategy="quantile")):
        assert curve.counts.sum() == len(rows)
        assert (np.diff(curve.predicted) >= -1e-15).all()


@given(strategies.rows(), st.integers(0, 3))
def test_it_is_exact_up_to_the_budget(rows, spare):
    budget = max(len(set(scores_of(rows))), 4) + spare
    with strategies.tiny_buffers():
        acc = sum(filled(rows[start::3], max_buckets=budget, adaptive=True) for start in range(3))
        np.testing.assert_equal(acc.buckets(), filled(rows).buckets())
    assert acc.exact
