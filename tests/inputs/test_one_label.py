"""A single label serves a whole batch, as when positive and negative edges are scored apart."""

import numpy as np
import pytest

import streamauc
from streamauc import BinaryAccumulator


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (BinaryAccumulator, {}),
        (streamauc.GroupedAccumulator, {"groups": ["a", "a"]}),
        (lambda: streamauc.TimeWindow(60, 10), {"timestamp": [0, 10]}),
        (lambda: streamauc.SlidingWindow(4), {"sample_weight": [2, 2]}),
    ],
)
@pytest.mark.parametrize("convert", [lambda values: values, np.array])
def test_one_label_serves_a_batch(make, options, convert):
    acc = make().update(convert(1), convert([0.8, 0.4]), **options)
    acc.update(convert(0), convert([0.1, 0.6]), **options)
    assert acc.auc() == 0.75
    assert acc == make().update([1, 1], [0.8, 0.4], **options).update([0, 0], [0.1, 0.6], **options)


@pytest.mark.parametrize("shape", [(0,), (3,), (5, 2), (2, 3, 4), (70_000,)])
def test_the_scores_may_have_any_shape(shape):
    scores = np.random.default_rng(0).random(shape)
    acc = BinaryAccumulator().update(np.array([0, 1]), np.array([0.1, 0.2]))
    expected = acc.copy().update(np.ones(scores.size), scores.ravel())
    assert acc.update(np.array(1), scores) == expected


@pytest.mark.parametrize(
    "scores", [[0.3, 0.7], [[0.3, 0.7]], [[0.3, 0.7], [0.9, 0.1]], np.log([0.3, 0.7])]
)
def test_the_probabilities_of_two_classes_are_still_refused(scores):
    acc = BinaryAccumulator()
    with pytest.raises(ValueError, match=r"sum to 1.*positive class.*a label for each"):
        acc.update(1, scores)
    assert acc.n == 0


def test_a_list_of_one_label_is_not_repeated():
    with pytest.raises(ValueError, match="shape"):
        BinaryAccumulator().update([1], [0.1, 0.2, 0.3])


def test_one_class_serves_a_batch():
    scores = [[0.5, 0.3, 0.2], [0.1, 0.8, 0.1], [0.3, 0.3, 0.4]]
    empty = streamauc.MulticlassAccumulator(list("abc"))
    assert empty.copy().update("b", scores) == empty.copy().update(["b"] * 3, scores)
    matrix = streamauc.ConfusionMatrix().update("a", list("aab"))
    assert matrix.matrix().tolist() == [[2, 1], [0, 0]]
    with pytest.raises(ValueError, match="a 0 or 1 for each score"):
        streamauc.MultilabelAccumulator(3).update(1, scores)


@pytest.mark.parametrize("by_name", [False, True])
def test_one_label_serves_the_models_of_a_comparison(by_name):
    def scores(old, new):
        return {"old": old, "new": new} if by_name else np.c_[old, new]

    positives = scores([0.8, 0.4], [0.9, 0.7])
    negatives = scores([0.1, 0.6], [0.2, 0.3])
    empty = streamauc.ComparisonAccumulator(["old", "new"])
    acc = empty.copy().update(1, positives).update(0, negatives)
    assert (acc["old"].auc(), acc["new"].auc()) == (0.75, 1)
    assert acc == empty.copy().update([1, 1], positives).update([0, 0], negatives)
    with pytest.raises(ValueError, match="sum to 1"):
        acc.update(1, scores([0.8, 0.4], [0.3, 0.7]))


def test_one_class_serves_the_models_of_a_comparison():
    scores = {"old": [[0.5, 0.3, 0.2], [0.1, 0.8, 0.1]], "new": [[0.2, 0.7, 0.1], [0.3, 0.3, 0.4]]}
    empty = streamauc.ComparisonAccumulator(list(scores), of=streamauc.MulticlassAccumulator(3))
    assert empty.copy().update(1, scores) == empty.copy().update([1, 1], scores)


def test_one_label_serves_a_monitors_ids():
    with streamauc.Monitor(streamauc.SlidingWindow(4)) as monitor:
        monitor.log_predictions(range(4), [0.8, 0.4, 0.1, 0.6])
        monitor.log_labels([0, 1], 1)
        monitor.log_labels([2, 3], 0)
        monitor.log_labels([], 0)
        assert monitor.window.auc() == 0.75


@pytest.mark.parametrize("is_tensor", [False, True])
def test_one_label_serves_a_batch_on_a_device_without_a_wait(is_tensor, monkeypatch):
    torch = pytest.importorskip("torch")
    import devices

    link = devices.Link(monkeypatch)
    devices.shrink_limits(monkeypatch)
    scores = np.random.default_rng(0).integers(0, 20, (10, 400)) / 20
    labels = np.arange(10) % 2
    acc = BinaryAccumulator()
    for label, batch in zip(labels.tolist(), scores, strict=True):
        acc.update(torch.tensor(label) if is_tensor else label, torch.tensor(batch))
    assert link.waits == 0
    assert acc == BinaryAccumulator().update(labels.repeat(400), scores.ravel())
    acc.update(1, torch.tensor([0.3, 0.7]))
    with pytest.raises(ValueError, match=r"dropped.*sum to 1"):
        acc.auc()
