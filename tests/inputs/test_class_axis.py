"""Which axis of the scores has the classes."""

import numpy as np
import pytest

from streamauc import GroupedAccumulator, MulticlassAccumulator, MultilabelAccumulator

# One image of 2 by 2 pixels, with 2 classes on axis 1.
MASK = np.array([[[0, 0], [1, 1]]])
ONE_HOT = np.stack([1 - MASK, MASK], axis=1)
FOREGROUND = np.array([[[0.1, 0.2], [0.8, 0.9]]])
CHANNELS = np.stack([1 - FOREGROUND, FOREGROUND], axis=1)

each_layout = pytest.mark.parametrize(
    ("kind", "labels"),
    [
        (MulticlassAccumulator, MASK),
        (MulticlassAccumulator, ONE_HOT),
        (MultilabelAccumulator, ONE_HOT),
    ],
)


@each_layout
def test_the_classes_may_be_on_any_axis(kind, labels):
    weights = np.ones(MASK.shape)
    assert kind(2).update(labels, CHANNELS, weights, class_axis=1).auc() == 1

    grouped = GroupedAccumulator(of=kind(2))
    grouped.update(labels.tolist(), CHANNELS.tolist(), groups="a", class_axis=-3)
    assert grouped.auc() == 1


@each_layout
def test_an_axis_that_the_scores_lack_is_refused(kind, labels):
    with pytest.raises(ValueError, match="class_axis must be an axis"):
        kind(2).update(labels, CHANNELS, class_axis=4)


@pytest.mark.parametrize(
    ("kind", "labels"), [(MulticlassAccumulator, MASK), (MultilabelAccumulator, ONE_HOT)]
)
def test_a_last_axis_that_may_fit_by_chance_must_be_named(kind, labels):
    with pytest.raises(ValueError, match="class_axis=1 or class_axis=-1"):
        kind(2).update(labels, CHANNELS)
    assert kind(2).update(labels, CHANNELS, class_axis=-1).n == 4


def test_a_last_axis_need_not_be_named_if_no_other_fits():
    assert MulticlassAccumulator(2).update(np.zeros((2, 5)), np.zeros((2, 5, 2))).n == 10
