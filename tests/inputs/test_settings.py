"""Which settings and options are refused, and which settings a merge has."""

import numpy as np
import pytest

from streamauc import BinaryAccumulator, TimeWindow


@pytest.mark.parametrize("max_buckets", [3, 0, -1, 1e4, True, "100"])
def test_a_bad_budget_is_refused(max_buckets):
    with pytest.raises(ValueError, match="max_buckets must be"):
        BinaryAccumulator(max_buckets=max_buckets)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"thresholds": 200}, "No grid is needed"),
        ({"thresholds": [0.1, np.nan]}, "cannot be NaN"),
        ({"thresholds": ["high"]}, "real numbers"),
        ({"pos_label": 0.5}, "pos_label must be"),
        ({"ignore_label": np.inf}, "ignore_label must be"),
        ({"ignore_label": [2, b"x"]}, "ignore_label must be"),
        ({"ignore_label": [1, 2]}, "is the positive label"),
        ({"ignore_label": True}, "is the positive label"),
        ({"pos_label": "a", "ignore_label": "a"}, "is the positive label"),
    ],
)
def test_bad_pins_and_labels_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        BinaryAccumulator(**settings)


@pytest.fixture
def acc():
    return BinaryAccumulator().update([0, 1, 0], [0.1, 0.2, 0.3])


@pytest.mark.parametrize("max_fpr", [0, -0.1, 1.1, np.nan, "0.1"])
def test_a_bad_max_fpr_is_refused(acc, max_fpr):
    with pytest.raises(ValueError, match="max_fpr must be"):
        acc.auc(max_fpr=max_fpr)


@pytest.mark.parametrize("threshold", [np.nan, None, [0.1, np.nan], "0.5", 2**53 + 1])
def test_a_bad_threshold_is_refused(acc, threshold):
    for query in (acc.confusion, acc.confusion_bounds):
        with pytest.raises(ValueError, match="threshold"):
            query(threshold)


def test_a_summary_takes_only_one_threshold(acc):
    with pytest.raises(ValueError, match="one threshold"):
        acc.summary(threshold=[0.1, 0.2])


def test_a_merge_takes_the_smallest_budget_and_is_adaptive_if_any_part_is():
    large = BinaryAccumulator(max_buckets=50, adaptive=True)
    small = BinaryAccumulator(max_buckets=9, adaptive=False)
    unlimited = BinaryAccumulator(max_buckets=None)
    for total in (large + small + unlimited, unlimited + small + large):
        assert total.max_buckets == 9
        assert total.adaptive is True


def test_a_merge_is_refused_whichever_part_lacks_a_threshold():
    fewer = BinaryAccumulator(thresholds=[0.2])
    more = BinaryAccumulator(thresholds=[0.2, 0.7])
    for first, second in ((fewer, more), (more, fewer)):
        with pytest.raises(ValueError, match="differ in thresholds"):
            first.merge(second)


def test_long_lists_that_differ_are_shown_where_they_part():
    thresholds = np.arange(100.0)
    ours = BinaryAccumulator(thresholds=thresholds)
    theirs = BinaryAccumulator(thresholds=np.where(thresholds == 60, 60.5, thresholds))
    with pytest.raises(ValueError, match=r"60\.0 and 60\.5 at position 60"):
        ours.merge(theirs)


@pytest.mark.parametrize(("rows", "kept"), [(2, (0.2,)), (40, ())], ids=["exact", "coarse"])
def test_a_merge_keeps_an_added_pin_only_if_every_part_can_be_cut_there(rows, kept):
    pinned = TimeWindow(60, 60, max_buckets=4).pin([0.2])
    other = TimeWindow(60, 60, max_buckets=4)
    other.update(np.arange(rows) % 2, np.linspace(0.1, 0.4, rows), timestamp=0)
    assert (pinned + other).thresholds == kept
