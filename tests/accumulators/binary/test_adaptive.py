"""Adaptive buckets are tight in one pass, and work wherever there is `max_buckets`."""

import contextlib
import functools
import pickle

import families
import numpy as np
import pytest
import strategies
from kinds import EVERY_KIND
from marks import mostly_slow
from released import FIXTURES
from sklearn.metrics import average_precision_score, roc_auc_score

import streamauc
from streamauc import BinaryAccumulator, GroupedAccumulator, Monitor, TimeWindow, alerts
from streamauc._format import container

ROWS = 4_000_000


def fed(labels, scores, *weights, size=65_536, **settings):
    acc = BinaryAccumulator(adaptive=True, **settings)
    for start in range(0, len(labels), size):
        acc.update(*(column[start : start + size] for column in (labels, scores, *weights)))
    return acc


def assert_near(value, bounds, truth, error, half_width):
    assert bounds.lower - 1e-13 <= truth <= bounds.upper + 1e-13
    assert abs(value - truth) <= error
    assert bounds.upper - bounds.lower <= 2 * half_width


def assert_tight(acc, exact, auc=(1e-6, 1e-4), precision=(1e-5, 1e-3)):
    assert_near(acc.auc(), acc.auc_bounds(), exact.auc(), *auc)
    found = acc.average_precision(), acc.average_precision_bounds()
    assert_near(*found, exact.average_precision(), *precision)


@pytest.mark.parametrize("family", mostly_slow(families.NAMES, quick=["spike"]))
def test_one_stream_and_64_shards_are_on_target(family):
    labels, scores = families.draw(family, ROWS)
    exact = BinaryAccumulator(max_buckets=None).update(labels, scores)
    shards = map(fed, np.split(labels, 64), np.split(scores, 64))
    for acc in (fed(labels, scores), streamauc.merge_all(shards)):
        assert_tight(acc, exact)
        assert acc.n_buckets <= 65_536 + 8


@pytest.mark.parametrize("order", families.ORDERS)
@pytest.mark.slow
def test_hostile_orders_stay_tight(order):
    labels, scores = families.ORDERS[order](*families.draw("needle", ROWS))
    exact = BinaryAccumulator(max_buckets=None).update(labels, scores)
    assert_tight(fed(labels, scores), exact, (1e-3, 1e-3), (1e-3, 1e-3))


@functools.cache
def collapse():
    return families.draw("collapse", 1_000_000, dtype=np.float64)


@pytest.mark.parametrize("scale", mostly_slow([1, 1e-200, 1e90], quick=["1e-200"]))
@pytest.mark.parametrize("size", [5000, 10**6])
@pytest.mark.slow
def test_weights_in_short_batches_or_on_threads(scale, size):
    labels, scores = collapse()
    weights = np.random.default_rng(1).exponential(size=len(labels))
    with strategies.three_threads():
        acc = fed(labels, scores, weights * scale, size=size)
    truth = roc_auc_score(labels, scores, sample_weight=weights)
    assert_near(acc.auc(), acc.auc_bounds(), truth, 2e-5, 1e-4)
    truth = average_precision_score(labels, scores, sample_weight=weights)
    assert_near(acc.average_precision(), acc.average_precision_bounds(), truth, 2e-5, 1e-3)


def test_decisions_inside_a_crowd_are_those_of_every_score():
    acc, exact = fed(*collapse()), fed(*collapse(), max_buckets=None)
    lowest, highest, *_ = acc.buckets()
    assert (highest[:-1] >= lowest[1:]).any()
    assert acc.auc_ci() == pytest.approx(exact.auc_ci(), abs=1e-5)
    assert acc.ks() == pytest.approx(exact.ks(), abs=2e-4)
    assert acc.auc(max_fpr=0.5) == pytest.approx(exact.auc(max_fpr=0.5), abs=1e-5)
    assert acc.calibration().ece == pytest.approx(exact.calibration().ece, abs=1e-4)
    at, best = acc.operating_point(min_recall=0.7), exact.operating_point(min_recall=0.7)
    assert abs(at.threshold - 0.21) < 1e-4
    assert exact.confusion(at.threshold).recall >= 0.7
    assert (at.exact, at.precision) == (False, pytest.approx(best.precision, abs=2e-4))


def test_a_pin_inside_a_crowd_stays_exact():
    labels, scores = collapse()
    at = fed(labels, scores, thresholds=[0.21]).confusion(0.21)
    assert (at.exact, at.tp) == (True, labels[scores >= 0.21].sum())


@pytest.mark.slow
def test_a_window_stays_tight_and_an_alert_sees_a_crowd_that_ranks_badly():
    labels, scores = families.draw("collapse", ROWS)
    times = np.arange(ROWS) * 24 * 3600 // ROWS
    window = TimeWindow(24 * 3600, 3600, adaptive=True).update(labels, scores, timestamp=times)
    exact = BinaryAccumulator(max_buckets=None).update(labels, scores)
    assert_near(window.auc(), window.auc_bounds(), exact.auc(), 1e-4, 1e-3)

    # After the break, 90% of the scores crowd and say nothing.
    labels, scores = (column[1_880_000:2_120_000] for column in (labels, scores.astype(float)))
    noise = np.random.default_rng(1).normal(0.21, 1e-6, 120_000)
    scores[120_000:] = np.where(abs(scores[120_000:] - 0.21) < 1e-4, noise, scores[120_000:])
    for adaptive, state in ((True, "firing"), (None, "firing"), (False, "ok")):
        rule = alerts.AucDrop(
            BinaryAccumulator().update(labels[:120_000], scores[:120_000]), by=0.1
        )
        window = TimeWindow(24, 1, max_buckets=8192, adaptive=adaptive)
        monitor = Monitor(window, label_timeout=1, alerts=[rule])
        with pytest.warns() if adaptive is False else contextlib.nullcontext():
            for pane, ids in enumerate(np.arange(108_000, 240_000).reshape(33, -1)):
                monitor.log_predictions(ids, scores[ids], timestamp=pane)
                monitor.log_labels(ids, labels[ids], timestamp=pane)
        assert monitor.alert_states == {"auc_drop": state}


@pytest.mark.slow
def test_classes_labels_and_groups_are_tight():
    labels, scores = collapse()
    truth, both = roc_auc_score(labels, scores), np.stack([-scores, scores], axis=1)
    classes = streamauc.MulticlassAccumulator(2, softmax=False, one_vs_one=True, adaptive=True)
    columns = streamauc.MultilabelAccumulator(1, adaptive=True)
    groups = GroupedAccumulator(adaptive=True).update(labels, scores, groups=np.arange(10**6) % 3)
    columns.update(labels[:, None], scores[:, None])
    for acc in (classes.update(labels, both), classes[0], columns, groups.overall()):
        assert_near(acc.auc(), acc.auc_bounds(), truth, 1e-5, 1e-4)
        assert acc.adaptive
    assert_near(
        columns.auc(average="micro"), columns.auc_bounds(average="micro"), truth, 1e-5, 1e-4
    )
    each = np.mean([roc_auc_score(labels[k::3], scores[k::3]) for k in range(3)])
    assert_near(groups.auc(), groups.auc_bounds(), each, 1e-5, 1e-4)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", [k for k in EVERY_KIND if k.has_buckets], ids=lambda k: k.name)
def test_every_kind_saves_and_merges_with_ordinary_ones(kind):
    rows = [(int(y), float(s), 1) for y, s in zip(*families.draw("collapse", 1500), strict=True)]

    def figures(state):
        if not kind.has_auc:
            comparison = state.overall() if hasattr(state, "overall") else state
            state = comparison[comparison.models[0]]
        return state.summary()

    acc, truth = kind.new(40, adaptive=True), figures(kind.filled(rows))["auc"]
    for start in range(0, 1200 if kind.merges else 1500, 300):
        kind.feed(acc, rows[start : start + 300]).summary()
    for total in (
        (acc + (plain := kind.filled(rows[1200:], max_buckets=30)), plain + acc)
        if kind.merges
        else [acc]
    ):
        again = pickle.loads(pickle.dumps(total))
        assert (again == total, total.to_bytes()[8]) == (True, 3)
        assert getattr(again, "window", again).adaptive
        assert figures(again)["auc_lower"] <= truth <= figures(again)["auc_upper"]


@pytest.mark.filterwarnings("ignore::streamauc.WideBoundsWarning")
def test_a_state_of_format_1_merges_in_and_later_rows_are_tight():
    old = streamauc.load(FIXTURES / "v1-binary-counts.sauc")
    total = old + BinaryAccumulator(adaptive=True, thresholds=old.thresholds)
    assert (total.adaptive, total.n, total.confusion(0.9)) == (True, old.n, old.confusion(0.9))
    lower, upper = total.update(*collapse()).auc_bounds()
    assert upper - lower < 12 / old.max_buckets


def test_the_warning_names_adaptive_first_unless_it_is_in_use():
    with pytest.warns(streamauc.WideBoundsWarning, match="again with adaptive=True"):
        BinaryAccumulator(adaptive=False).update(*collapse()).auc()
    with pytest.warns(streamauc.WideBoundsWarning, match="To narrow it, raise max_buckets"):
        fed(*collapse(), max_buckets=20).auc()


def test_the_setting_is_checked_and_shown():
    assert "adaptive=True" in repr(TimeWindow(2, 1, of=GroupedAccumulator(adaptive=True)))
    assert "adaptive" not in repr(BinaryAccumulator())
    assert "adaptive=False" in repr(BinaryAccumulator(adaptive=False))
    with pytest.raises(ValueError, match="adaptive must be True, False or None"):
        BinaryAccumulator(adaptive="no")
    with pytest.raises(ValueError, match="adaptive belongs to the template"):
        GroupedAccumulator(of=BinaryAccumulator(), adaptive=True)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"thresholds": np.array([0.21])}, "across a pinned score"),
        ({"max_buckets": 100}, "their budget"),
        ({"adaptive": False}, "do not fit together"),
    ],
)
def test_an_impossible_saved_state_is_refused(change, cause):
    tree, _ = container.decode(fed(*collapse()).to_bytes())
    with pytest.raises(streamauc.SavedStateError, match=cause):
        streamauc.from_bytes(container.encode(tree | change))


@pytest.mark.parametrize("weight", [None, 0.3])
def test_buckets_that_were_counted_elsewhere_give_the_same_metrics(weight):
    y, s = families.draw("balanced", 5000)
    acc = BinaryAccumulator(max_buckets=500).update(y, s, weight and np.full(5000, weight))
    squares = {"rows": 5000, "squared_weights": np.bincount(y) * 0.09} if weight else {}
    given = BinaryAccumulator.from_buckets([column[::-1] for column in acc.buckets()], **squares)
    given = streamauc.from_bytes(given.to_bytes())
    assert given.figures() == pytest.approx(acc.figures(), abs=1e-9)
    assert given.merge(acc).n == 10_000


@pytest.mark.parametrize(
    ("buckets", "cause"),
    [
        (([0.1, 0.2], [0.3, 0.4], [1, 1], [1, 1]), "overlap"),
        (([0.4], [0.6], [1], [1]), "to themselves"),
        (([0.2], [0.1], [1], [1]), "must rise"),
        (([0.1], [0.1], [0.5], [1]), "squared_weights"),
        (([0.1], [0.1], [-1], [1]), "at least 0"),
        (([0.1], [0.1], [1]), "four columns"),
    ],
)
def test_bad_buckets_are_refused(buckets, cause):
    with pytest.raises(ValueError, match=cause):
        BinaryAccumulator.from_buckets(buckets)


def test_weighted_buckets_need_a_row_for_each_count():
    with pytest.raises(ValueError, match="rows must be"):
        BinaryAccumulator.from_buckets(
            ([0.1], [0.1], [0.5], [0.5]), rows=1, squared_weights=[0.25, 0.25]
        )
