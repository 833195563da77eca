"""Which axis has the classes, which labels are skipped, and numbers of unusual kinds."""

from decimal import Decimal

import numpy as np
import pytest

import streamauc
from streamauc import BinaryAccumulator, MulticlassAccumulator, MultilabelAccumulator

MASK, P = np.array([[[0, 0], [1, 1]]]), np.array([[[0.1, 0.2], [0.8, 0.9]]])
CHANNELS = np.stack([1 - P, P], 1)


@pytest.mark.parametrize(
    ("kind", "y"),
    [
        (MulticlassAccumulator, MASK),
        (MulticlassAccumulator, np.stack([1 - MASK, MASK], 1)),
        (MultilabelAccumulator, np.stack([1 - MASK, MASK], 1)),
    ],
)
def test_classes_on_another_axis(kind, y):
    assert kind(2).update(y, CHANNELS, np.ones((1, 2, 2)), class_axis=1).auc() == 1
    grouped = streamauc.GroupedAccumulator(of=kind(2))
    assert grouped.update(y.tolist(), CHANNELS.tolist(), groups="a", class_axis=-3).auc() == 1
    with pytest.raises(ValueError, match="class_axis must be an axis"):
        kind(2).update(y, CHANNELS, class_axis=4)


@pytest.mark.parametrize("kind", [MulticlassAccumulator, MultilabelAccumulator])
def test_a_last_axis_that_fits_by_chance_is_refused(kind):
    y = MASK if kind is MulticlassAccumulator else np.stack([1 - MASK, MASK], 1)
    with pytest.raises(ValueError, match="class_axis=1 or class_axis=-1"):
        kind(2).update(y, CHANNELS)
    assert kind(2).update(y, CHANNELS, class_axis=-1).n == 4
    MulticlassAccumulator(2).update(np.zeros((2, 5)), np.zeros((2, 5, 2)))  # no other axis fits


def test_several_ignored_labels_and_fractions():
    y, s = np.array([0, 1, 0, 1]), np.array([0.2, 0.3, 0.6, 0.9, np.nan, np.nan])
    for ignored, more in (([255, 254], [254, 255]), (0.5, [0.5, 0.5]), ({0.1, 7}, [0.1, 7])):
        labels = np.append(y, more).astype(np.float32)
        for kind in (BinaryAccumulator, lambda **o: streamauc.SlidingWindow(9, **o)):
            acc = streamauc.from_bytes(kind(ignore_label=ignored).to_bytes())
            assert acc.update(labels, s).auc() == 0.75
        classes = MulticlassAccumulator(2, softmax=False, ignore_label=ignored)
        assert classes.update(labels, np.stack([-s, s], 1)).auc() == 0.75
        assert MultilabelAccumulator(1, ignore_label=ignored).update(labels, s).auc() == 0.75
        assert streamauc.ConfusionMatrix(ignore_label=ignored).update(labels, [0] * 6).n == 4
    assert BinaryAccumulator(ignore_label=[255, 254.0]).ignore_label == (254, 255)
    assert BinaryAccumulator(ignore_label=[9]) == BinaryAccumulator(ignore_label=9)


def test_decimal_scores_are_taken_as_the_nearest_float():
    y, scores = [0, 1, 0, 1], [Decimal(text) for text in ("0.123", "0.3", "0.6", "0.9")]
    assert streamauc.roc_auc_score(y, scores) == 0.75
    assert BinaryAccumulator().update(y, scores).buckets().lowest[0] == 0.123


@pytest.mark.parametrize("curve", [streamauc.roc_curve, streamauc.precision_recall_curve])
@pytest.mark.parametrize("wrap", [list, np.array])
@pytest.mark.parametrize("error", [TypeError, ValueError])
def test_bytes_are_named_as_the_cause(curve, wrap, error):
    with pytest.raises(error, match="labels represented as bytes"):
        curve(wrap([b"no", b"yes"]), [0.1, 0.2])


@pytest.mark.parametrize("scale", [1e-160, 1e-300])
def test_tiny_weights_give_the_interval_of_ordinary_ones(scale):
    random = np.random.default_rng(0)
    y, w = random.integers(0, 2, 300_000), random.integers(1, 4, 300_000)
    s = (random.standard_normal(300_000) + y).round(2)
    expected = BinaryAccumulator().update(y, s, w).auc_ci()
    acc = BinaryAccumulator().update(y, s, w * scale)
    grouped = streamauc.GroupedAccumulator().update(y, s, w * scale, groups=1)
    window = streamauc.TimeWindow(9, 3).update(y, s, w * scale, timestamp=w)
    acc, grouped, window = (streamauc.from_bytes(x.to_bytes()) for x in (acc, grouped, window))
    for found in (acc, grouped[1], grouped.overall(), window, BinaryAccumulator() + acc):
        assert found.auc_ci() == pytest.approx(expected, rel=1e-9)


def test_buckets_are_a_read_only_snapshot():
    acc = BinaryAccumulator(max_buckets=4, adaptive=False)
    acc.update([0, 1, 1, 0, 1], [2.0, 2.1, 2.2, 2.3, 2.3])
    buckets = acc.update(0, 2.15).buckets()
    acc.update(1, 2.0).auc_bounds()
    assert buckets.lowest.tolist() == [2, 2.1, 2.2, 2.3]
    assert buckets.highest.tolist() == [2, 2.15, 2.2, 2.3]
    assert (buckets.negatives.tolist(), buckets.positives.tolist()) == ([1, 1, 0, 1], [0, 1, 1, 1])
    assert not any(column.flags.writeable for column in buckets)
