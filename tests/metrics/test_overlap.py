"""Adaptive buckets keep every promise about the truth, compared as exact fractions.

The accumulators are of two sorts: fed and merged in hostile ways, or with the rows dealt at random
into buckets, which overlap far more than any that the library makes.
"""

import contextlib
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
from streamauc._sketch import adapting
from streamauc._sketch.table import ADAPTED

pytestmark = pytest.mark.filterwarnings("ignore::streamauc.WideBoundsWarning")

any_rows = st.booleans().flatmap(lambda w: strategies.rows(weighted=w, both_classes=True))
ORDERS = [lambda row: 0, lambda row: row[1], lambda row: -row[1], lambda row: row[0]]


def merged_in_a_tree(draw, rows, pins):
    rows, budgets = sorted(rows, key=draw(st.sampled_from(ORDERS))), st.sampled_from([4, 9, 16, 30])
    cuts = sorted(draw(st.lists(st.integers(0, len(rows)), max_size=12)))
    budget, heavy = draw(budgets), draw(st.sampled_from([0.3, 1, 8]))
    parts = [BinaryAccumulator(max_buckets=budget, thresholds=pins, adaptive=True)]
    with strategies.tiny_buffers(), mock.patch.object(adapting, "_HEAVY", heavy):
        for start, stop in zip([0, *cuts], [*cuts, len(rows)], strict=True):
            if draw(st.booleans()):
                settings = {"max_buckets": draw(st.sampled_from([budget, 40, None]))}
                parts.append(
                    BinaryAccumulator(**settings, thresholds=pins, adaptive=draw(st.booleans()))
                )
            feed(parts[-1], rows[start:stop], narrow=draw(st.booleans()))
        while len(parts) > 1:
            one = parts.pop(draw(st.integers(0, len(parts) - 1)))
            parts[draw(st.integers(0, len(parts) - 1))].merge(one)
        assert (parts[0].adaptive, parts[0].max_buckets) == (True, budget)
        assert parts[0].n_buckets <= budget + 4 * (2 + len(pins))
        return streamauc.from_bytes(parts[0].to_bytes())


def dealt_at_random(draw, rows, pins):
    buckets, edges = {}, np.array([-math.inf, math.inf, 0, 0.5, *pins])
    for row in rows:
        between_pins = (edges < row[1]).sum(), (edges <= row[1]).sum()
        buckets.setdefault((between_pins, draw(st.integers(0, 5))), []).append(row)
    buckets = sorted(buckets.values(), key=lambda own: min(row[1] for row in own))
    tree, _ = container.decode(filled(rows, thresholds=pins, adaptive=True).to_bytes())
    counts = [[sum(w for y, _, w in own if y == side) for own in buckets] for side in (0, 1)]
    tree["table"] |= {
        "lo": np.array([min(row[1] for row in own) for own in buckets]) + 0.0,
        "hi": np.array([max(row[1] for row in own) for own in buckets]) + 0.0,
        "counts": np.array(counts, tree["table"]["counts"].dtype),
        "level": ADAPTED,
    }
    return streamauc.from_bytes(container.encode(tree))


@st.composite
def cases(draw, some_rows=any_rows):
    rows, make = draw(some_rows), draw(st.sampled_from([merged_in_a_tree, dealt_at_random]))
    return rows, make(draw, rows, draw(strategies.pins))


def counts(at):
    return at.tp, at.fp, at.fn, at.tn


def check(value, bounds, truth):
    assert 0 <= bounds.lower <= truth <= bounds.upper <= 1
    assert bounds.lower <= value <= bounds.upper


def rates(rows):
    for threshold in {row[1] for row in rows}:
        tp, fp, fn, tn = oracles.confusion(rows, threshold)
        yield tp / (tp + fn), fp / (fp + tn)


@given(cases(), st.floats(1e-30, 1))
def test_the_bounds_of_every_figure_hold(case, max_fpr):
    rows, acc = case
    check(acc.auc(), acc.auc_bounds(), oracles.pair_auc(rows))
    partial = oracles.partial_auc(rows, max_fpr)
    check(acc.auc(max_fpr=max_fpr), acc.auc_bounds(max_fpr=max_fpr), partial)
    check(acc.average_precision(), acc.average_precision_bounds(), oracles.average_precision(rows))
    check(acc.ks(), acc.ks_bounds(), ks := max(abs(tpr - fpr) for tpr, fpr in rates(rows)))
    assert acc.ks() <= ks + 1e-12


@given(cases(), any_score)
def test_counts_lie_within_their_bounds_and_are_true_where_they_say_so(case, anywhere):
    rows, acc = case
    lowest, highest, *_ = acc.buckets()
    for threshold in [anywhere, 0, 0.5, *acc.thresholds, *(row[1] for row in rows[::7])]:
        at, truth = acc.confusion(threshold), oracles.confusion(rows, threshold)
        fewest, most = map(counts, acc.confusion_bounds(threshold))
        for tp, fp, fn, tn in (truth, counts(at)):
            assert (fewest[0] <= tp <= most[0], fewest[1] <= fp <= most[1]) == (True, True)
            assert (fewest[2] >= fn >= most[2], fewest[3] >= tn >= most[3]) == (True, True)
        assert at.exact == (not ((lowest < threshold) & (threshold <= highest)).any())
        assert at.exact or threshold not in (0, 0.5, *acc.thresholds)
        if at.exact:
            assert counts(at) == pytest.approx([float(n) for n in truth], rel=1e-13, abs=0)
        assert (at.tp + at.fn, at.fp + at.tn) == pytest.approx((acc.positives, acc.negatives))


@pytest.mark.filterwarnings("ignore:there are too few negatives", "ignore:the scores seem reversed")
@given(cases(strategies.rows(both_classes=True)), st.floats(0.01, 0.99), st.data())
def test_an_operating_point_meets_its_limit_at_the_worst_bound(case, limit, data):
    (rows, acc), name = case, data.draw(st.sampled_from(["min_precision", "min_recall", "max_fpr"]))
    with contextlib.suppress(streamauc.NoThresholdError):
        at = acc.operating_point(**{name: limit})
        fewest, most = acc.confusion_bounds(at.threshold)
        assert at == acc.confusion(at.threshold)
        for tp, fp in [(fewest.tp, most.fp), oracles.confusion(rows, at.threshold)[:2]]:
            assert name != "min_precision" or float(tp / (tp + fp)) >= limit
            assert name != "min_recall" or float(tp / acc.positives) >= limit
            assert name != "max_fpr" or float(fp / acc.negatives) <= limit


@given(cases(strategies.rows(both_classes=True)))
def test_an_operating_point_warns_unless_it_is_near_the_best(case):
    rows, acc = case
    with mock.patch("warnings.warn") as warn:
        tp, fp, fn, tn = oracles.confusion(rows, acc.operating_point(maximize="youden").threshold)
    best = max(tpr - fpr for tpr, fpr in rates(rows))
    assert warn.called or tp / (tp + fn) - fp / (fp + tn) >= best - 0.005 - 1e-12


@given(cases())
def test_curves_rise_and_enclose_the_auc(case):
    (fpr, tpr, thresholds), acc = case[1].roc_curve(), case[1]
    assert (thresholds[:-1] > thresholds[1:]).all()
    assert min(np.diff(fpr).min(initial=0), np.diff(tpr).min(initial=0)) == 0
    fpr, tpr = np.append(0, fpr), np.append(0, tpr)
    assert (np.diff(fpr) * (tpr[1:] + tpr[:-1])).sum() / 2 == pytest.approx(acc.auc(), abs=1e-9)
    assert acc.pr_curve().recall[0] == 1


probabilities = st.lists(st.tuples(st.integers(0, 1), st.floats(0, 1), st.just(1)), max_size=60)


@given(cases(probabilities.map(lambda rows: [*rows, (0, 0.3, 1), (1, 0.7, 1)])))
def test_calibration_is_within_its_errors(case):
    rows, acc = case
    found, truth = acc.calibration(), filled(rows).calibration()
    for name, error in found.max_errors.items():
        assert abs(getattr(found, name) - getattr(truth, name)) <= error + 1e-9
    for curve in (found, acc.calibration(strategy="quantile")):
        assert curve.counts.sum() == len(rows)
        assert (np.diff(curve.predicted) >= -1e-15).all()


@given(strategies.rows(), st.integers(0, 3))
def test_it_is_exact_up_to_the_budget(rows, spare):
    budget = max(len({row[1] for row in rows}), 4) + spare
    with strategies.tiny_buffers():
        acc = sum(filled(rows[k::3], max_buckets=budget, adaptive=True) for k in range(3))
        np.testing.assert_equal(acc.buckets(), filled(rows).buckets())
    assert acc.exact
