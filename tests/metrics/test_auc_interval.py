"""The AUC's default interval, by seeded simulation. benchmarks/intervals.py tries more designs."""

import intervals
import numpy as np
import pytest

from streamauc import BinaryAccumulator, Monitor, SlidingWindow
from streamauc.alerts import AucDrop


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
