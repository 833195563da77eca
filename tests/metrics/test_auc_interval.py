"""The AUC's default interval, by seeded simulation. benchmarks/intervals.py tries more designs."""

import intervals
import numpy as np
import pytest
from scipy import stats

import streamauc
from streamauc import BinaryAccumulator, GroupedAccumulator, Monitor, SlidingWindow, TimeWindow
from streamauc.alerts import AucDrop


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::streamauc.UndefinedMetricWarning")
@pytest.mark.parametrize("shape", intervals.SHAPES)
@pytest.mark.parametrize(
    ("auc", "positives", "negatives", "weighted"),
    [(0.8, 5, 5, False), (0.95, 10, 300, False), (0.99, 30, 300, True), (0.999, 100, 100, False)],
)
def test_it_covers_with_few_positives_and_near_1(shape, auc, positives, negatives, weighted):
    random = np.random.default_rng(0)
    y = intervals.labels_of(positives, negatives)
    ours, delongs = intervals.auc_ci_coverage(random, shape, auc, y, 300, weighted)
    assert ours >= 0.92
    assert ours > delongs


@pytest.mark.parametrize("shape", intervals.SHAPES)
@pytest.mark.parametrize("auc", [0.6, 0.9])
def test_with_many_rows_it_is_hardly_wider_than_delongs(shape, auc):
    assert 0.99 < intervals.width_over_delongs(np.random.default_rng(0), shape, auc, 10) <= 1.03


def test_one_row_of_each_class_tells_next_to_nothing():
    lower, upper = BinaryAccumulator().update([0, 1], [1, 2]).auc_ci()
    assert lower < 0.2
    assert upper == 1


def test_a_small_baseline_that_is_perfect_by_luck_fires_no_alert():
    random = np.random.default_rng(0)
    baseline = BinaryAccumulator().update([0, 0, 0, 1, 1, 1], range(6))
    y = intervals.labels_of(1000, 1000)
    monitor = Monitor(SlidingWindow(2000), label_timeout=60, alerts=[AucDrop(baseline)])
    monitor.log_predictions(range(2000), intervals.scores_of(random, "normal", 0.9, y), timestamp=0)
    monitor.log_labels(range(2000), y)
    assert monitor.alert_states == {"auc_drop": "ok"}


def test_with_few_misranked_rows_it_is_wider_than_the_plain_score_interval():
    acc = BinaryAccumulator().update([0] * 9 + [1, 0] + [1] * 9, range(20))
    assert acc.auc_ci().lower < acc.auc_ci(method="score").lower - 0.1


def test_the_score_interval_solves_newcombes_equation():
    positive = np.arange(23) < 8
    acc = BinaryAccumulator().update(positive, np.random.default_rng(0).normal(positive))
    for end in acc.auc_ci(0.9, method="score"):
        shape = (1 - end) / (2 - end) + end / (1 + end)
        variance = end * (1 - end) * (1 + 10.5 * shape) / (8 * 15)
        assert abs(acc.auc() - end) / variance**0.5 == pytest.approx(stats.norm.isf(0.05))


@pytest.mark.parametrize(("size", "truth"), [(3, 0.7), (5, 0.9), (10, 0.99)])
def test_the_score_interval_covers_with_few_rows(size, truth):
    labels = np.arange(2 * size) % 2
    means = labels * stats.norm.ppf(truth) * 2**0.5
    samples = np.random.default_rng(0).normal(means, size=(400, len(labels)))
    accs = [BinaryAccumulator().update(labels, scores) for scores in samples]

    def coverage(method):
        ends = [acc.auc_ci(method=method) for acc in accs]
        return np.mean([lower <= truth <= upper for lower, upper in ends])

    assert coverage("delong") < 0.92 <= coverage("score")


@pytest.mark.parametrize("scores", [[1, 2, 3, 4, 5], [1] * 5], ids=["perfect", "tied"])
def test_a_window_reports_a_wide_interval_where_delongs_has_no_width(scores):
    window = TimeWindow(1, 1).update([0, 0, 1, 1, 1], scores, timestamp=0)
    lower, upper = window.auc_ci()
    assert upper - lower > 0.5
    for report in (window.figures(), window.history()):
        assert report["ci_lower"] == lower
        assert report["ci_upper"] == upper


@pytest.mark.parametrize("scale", [1e-160, 1e-300])
def test_tiny_weights_give_the_interval_of_ordinary_ones(scale):
    random = np.random.default_rng(0)
    labels = random.integers(0, 2, 300_000)
    weights = random.integers(1, 4, 300_000)
    scores = (random.standard_normal(300_000) + labels).round(2)
    expected = BinaryAccumulator().update(labels, scores, weights).auc_ci()

    def reopened(empty, **options):
        filled = empty.update(labels, scores, weights * scale, **options)
        return streamauc.from_bytes(filled.to_bytes())

    acc = reopened(BinaryAccumulator())
    grouped = reopened(GroupedAccumulator(), groups=1)
    window = reopened(TimeWindow(9, 3), timestamp=weights)
    for found in (acc, grouped[1], grouped.overall(), window, BinaryAccumulator() + acc):
        assert found.auc_ci() == pytest.approx(expected, rel=1e-9)
