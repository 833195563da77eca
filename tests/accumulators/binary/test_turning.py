"""With no options, buckets turn adaptive where scores crowd, and only there."""

import functools
import pickle

import families
import numpy as np
import pytest
import strategies
from hypothesis import given
from hypothesis import strategies as st
from marks import mostly_slow
from sklearn.metrics import average_precision_score, roc_auc_score

import streamauc
from streamauc import (
    BinaryAccumulator,
    ComparisonAccumulator,
    GroupedAccumulator,
    Monitor,
    MultilabelAccumulator,
    ScoreAccumulator,
    TimeWindow,
    alerts,
)

ROWS = 4_000_000


def exact_auc(labels, scores):
    """Count pairs by binary search, which at this size is much quicker than ranking."""
    negatives = np.sort(scores[labels == 0])
    positives = np.sort(scores[labels == 1])
    halves = sum(int(negatives.searchsorted(positives, side).sum()) for side in ("left", "right"))
    return halves / (2 * len(negatives) * len(positives))


def fed(acc, *columns, size=65_536, query=None):
    for start in range(0, len(columns[0]), size):
        acc.update(*(column[start : start + size] for column in columns))
        if query:
            query(acc)
    return acc


def in_shards(count, labels, scores):
    parts = zip(np.split(labels, count), np.split(scores, count), strict=True)
    return [fed(BinaryAccumulator(), *part) for part in parts]


def assert_right(acc, truth, error=1e-5, half_width=1e-3):
    lower, upper = acc.auc_bounds()
    assert lower - 1e-13 <= truth <= upper + 1e-13
    assert upper - lower <= 2 * half_width
    assert acc.auc() == pytest.approx(truth, abs=error)


@functools.cache
def collapse():
    return families.draw("collapse", 1_000_000, dtype=np.float64)


@pytest.mark.parametrize("family", mostly_slow(families.NAMES, quick=["ctr", "collapse"]))
def test_a_stream_and_its_shards_are_right_and_only_crowds_turn(family):
    labels, scores = families.draw(family, ROWS)
    truth = exact_auc(labels, scores)
    stream = fed(BinaryAccumulator(), labels, scores)
    merged = sum(in_shards(16, labels, scores)), streamauc.merge_all(in_shards(128, labels, scores))
    for acc in (stream, *merged):
        assert_right(acc, truth)
        assert acc.adaptive is (True if family in families.CROWDED else None)
        assert family in families.CROWDED or acc == stream


@pytest.mark.parametrize("order", ["by rising score", "by falling score", "positives first"])
def test_smooth_scores_keep_their_bytes_in_any_order(order):
    labels, scores = families.draw("logits", 1_000_000)
    ordered = fed(BinaryAccumulator(), *families.ORDERS[order](labels, scores))
    assert ordered == BinaryAccumulator().update(labels, scores)


def test_smooth_scores_keep_their_bytes_when_asked_after_each_batch():
    labels, scores = families.draw("drift", 600_000)
    acc = fed(BinaryAccumulator(), labels, scores, size=4096, query=BinaryAccumulator.auc)
    assert acc == BinaryAccumulator().update(labels, scores)


@pytest.mark.parametrize(
    "query",
    [
        BinaryAccumulator.auc,
        pytest.param(BinaryAccumulator.average_precision, marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize("width", mostly_slow([0, 1e-7], quick=["1e-07"]))
def test_a_late_crowd_is_caught_in_its_first_short_batch(query, width):
    labels, scores = families.draw("balanced", 2_300_000, dtype=np.float64)
    scores[2_100_000:] = 0.21 + width * scores[2_100_000:]
    acc = BinaryAccumulator().update(labels[:2_050_000], scores[:2_050_000])
    fed(acc, labels[2_050_000:], scores[2_050_000:], size=2000, query=query)
    assert_right(acc, exact_auc(labels, scores), half_width=1e-4)


def test_the_auc_is_right_at_every_step_into_a_crowd():
    labels, scores = families.draw("collapse", 600_000)
    acc = BinaryAccumulator().update(labels[:290_000], scores[:290_000])
    for stop in range(290_500, 306_000, 500):
        acc.update(labels[stop - 500 : stop], scores[stop - 500 : stop])
        assert_right(acc, exact_auc(labels[:stop], scores[:stop]), error=2e-5)


@pytest.mark.parametrize("weighted", mostly_slow([False, True], quick=["False"]))
@pytest.mark.parametrize("size", [65_536, 10**6])
def test_a_crowd_that_falls_inside_known_buckets_is_not_counted_blindly(size, weighted):
    labels, scores = families.draw("balanced", 1_000_000, dtype=np.float64)
    scores[800_000:] = 0.21 + 1e-9 * scores[800_000:]
    weights = [np.random.default_rng(1).exponential(size=len(labels))] if weighted else []
    with strategies.three_threads():
        acc = fed(BinaryAccumulator(), labels, scores, *weights, size=size)
    assert_right(acc, roc_auc_score(labels, scores, sample_weight=weights[0] if weighted else None))


def test_a_crowd_of_rare_positives_turns_the_buckets_for_average_precision():
    labels = np.repeat([0, 1, 0], [200_000, 50, 50])
    scores = np.append(np.linspace(0.01, 0.4, 200_000), 7.3 + np.arange(100) * 1e-9)
    acc = BinaryAccumulator().update(labels, scores)
    truth = average_precision_score(labels, scores)
    assert acc.average_precision() == pytest.approx(truth, abs=0.005)


@pytest.mark.filterwarnings("ignore::streamauc.WideBoundsWarning")
@given(
    strategies.rows(both_classes=True),
    strategies.budgets,
    st.lists(st.tuples(strategies.rows(), st.sampled_from(["ask", "wait", "merge"])), max_size=4),
)
def test_the_bounds_hold_whenever_the_buckets_turn(rows, budget, steps):
    acc = strategies.filled(rows, max_buckets=budget)
    for more, how in steps:
        rows = rows + more
        if how == "merge":
            acc.merge(strategies.filled(more, max_buckets=budget, adaptive=False))
        with strategies.tiny_buffers():
            for start in range(0, len(more) if how != "merge" else 0, 3):
                strategies.feed(acc, more[start : start + 3])
                if how == "ask":
                    acc.auc()
        truth = strategies.filled(rows, max_buckets=None).auc()
        for same in (acc, streamauc.from_bytes(acc.to_bytes())):
            assert same.auc_bounds().lower <= truth <= same.auc_bounds().upper
            assert same.n == len(rows)


def test_turning_is_saved_apart_from_the_setting():
    acc = BinaryAccumulator().update(*collapse())
    for same in (acc, pickle.loads(pickle.dumps(acc)), acc.copy()):
        assert same.adaptive is True
        assert "adaptive=True" in repr(same)
        assert same.reset() == BinaryAccumulator()
        assert same.adaptive is None


@pytest.mark.parametrize(
    ("first", "second", "merged"),
    [(None, False, None), (None, True, True), (False, True, True), (False, False, False)],
)
def test_the_setting_of_a_merge(first, second, merged):
    parts = BinaryAccumulator(adaptive=first), BinaryAccumulator(adaptive=second)
    assert sum(parts).adaptive is sum(reversed(parts)).adaptive is merged


def test_a_turned_part_merges_with_cells():
    labels, scores = collapse()
    cells = BinaryAccumulator(adaptive=False).update(labels[:500_000], scores[:500_000])
    turned = BinaryAccumulator().update(labels[500_000:], scores[500_000:])
    for total in (cells + turned, turned + cells):
        assert_right(total, exact_auc(labels, scores))
        assert total.reset().adaptive is None


def test_a_second_pass_keeps_its_cells_and_so_its_bytes():
    labels, scores = collapse()
    for first in (BinaryAccumulator(), BinaryAccumulator(adaptive=True)):
        empty = first.update(labels, scores).second_pass()
        assert empty.adaptive is False
    backwards = fed(empty.copy(), labels[::-1], scores[::-1])
    assert fed(empty, labels, scores) == backwards


def test_groups_panes_and_labels_turn_singly():
    both = families.draw("balanced", 500_000), families.draw("needle", 500_000)
    labels, scores = map(np.concatenate, zip(*both, strict=True))
    halves = np.arange(len(labels)) * 2 // len(labels)
    groups = GroupedAccumulator().update(labels, scores, groups=halves)
    assert [groups[0].adaptive, groups[1].adaptive, groups.of.adaptive] == [None, True, None]
    assert_right(groups.overall(), exact_auc(labels, scores))

    window = TimeWindow(1, 1).update(labels[::-1], scores[::-1], timestamp=1 - halves[::-1])
    assert (window.snapshot().adaptive, window.of.adaptive) == (None, None)

    columns = MultilabelAccumulator(2).update(labels.reshape(2, -1).T, scores.reshape(2, -1).T)
    assert [columns[0].adaptive, columns[1].adaptive, columns.adaptive] == [None, True, True]


@pytest.mark.parametrize("family", mostly_slow(["drift", "spike", "collapse"], quick=["spike"]))
def test_a_window_and_a_comparison_are_certified_without_a_warning(family):
    labels, scores = families.draw(family, 1_000_000)
    truth = exact_auc(labels, scores)
    window = TimeWindow(24, 1).update(labels, scores, timestamp=np.arange(10**6) * 24 // 10**6)
    comparison = fed(ComparisonAccumulator(["a"]), labels, scores)
    assert_right(window, truth, error=1e-3)
    assert_right(comparison["a"], truth, error=1e-3)
    assert comparison.summary()["auc/a"] == pytest.approx(window.summary()["auc"], abs=1e-3)


def test_the_ks_of_crowded_scores_is_right():
    labels, scores = families.draw("spike", 1_000_000)
    negatives, positives = (ScoreAccumulator().update(scores[labels == side]) for side in (0, 1))
    fpr, tpr, _ = streamauc.roc_curve(labels, scores)
    assert positives.drift(negatives).ks == pytest.approx(np.abs(tpr - fpr).max(), abs=1e-3)


@pytest.mark.slow
def test_a_monitor_sees_a_crowd_that_ranks_badly():
    labels, scores = families.draw("needle", 50_000)
    crowded = np.abs(scores - 0.37) < 1e-5
    scores[crowded] = np.random.default_rng(1).normal(0.37, 1e-7, crowded.sum())
    assert roc_auc_score(labels, scores) < 0.65
    monitor = Monitor(TimeWindow(60, 10), label_timeout=60, alerts=[alerts.AucBelow(0.75)])
    monitor.log_predictions(np.arange(50_000), scores, timestamp=0)
    monitor.log_labels(np.arange(50_000), labels, timestamp=0)
    monitor.advance(10)
    assert list(monitor.alert_states.values()) == ["firing"]


@pytest.mark.slow
def test_many_short_steps_do_not_loosen_adaptive_buckets():
    labels, scores = families.draw("needle", 1_500_000)
    acc = BinaryAccumulator(max_buckets=4096)
    fed(acc, labels, scores, size=4096, query=lambda acc: acc.n_buckets)
    assert_right(acc, exact_auc(labels, scores), error=1e-4)
