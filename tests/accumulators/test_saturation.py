"""Probabilities that half precision has rounded to 1 give a warning, and healthy scores none.

Any warning that a test does not expect is an error.
"""

import ml_dtypes
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import streamauc
from streamauc import BinaryAccumulator

random = np.random.default_rng(0)
LABELS = random.integers(0, 2, 20_000)
HEALTHY_LOGITS = random.normal(2.6 * LABELS - 1.3, 2)
LARGE_LOGITS = HEALTHY_LOGITS + 8


def sigmoid(logits, dtype):
    return (1 / (1 + np.exp(-logits))).astype(dtype)


SATURATED = sigmoid(LARGE_LOGITS, np.float16)


def warns():
    return pytest.warns(RuntimeWarning, match="saturated in half precision.*Logits would not")


def two_columns(scores):
    return np.stack([1 - scores, scores], axis=1)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_the_auc_is_that_of_the_rounded_scores_with_one_warning(dtype):
    scores = sigmoid(LARGE_LOGITS, dtype)
    expected = roc_auc_score(LABELS, scores.astype(float))
    assert roc_auc_score(LABELS, LARGE_LOGITS) - expected > 0.01
    acc = BinaryAccumulator().update(LABELS, scores)
    acc.figures()
    with warns() as caught:
        assert acc.auc() == pytest.approx(expected)
    assert caught[0].filename == __file__
    assert acc.update(LABELS, scores).auc() == pytest.approx(expected)
    assert acc == BinaryAccumulator().update([LABELS] * 2, [scores.astype(np.float32)] * 2)
    with warns():
        assert streamauc.roc_auc_score(LABELS, scores) == pytest.approx(expected)


@pytest.mark.parametrize(
    "scores",
    [
        sigmoid(HEALTHY_LOGITS, np.float16),
        sigmoid(HEALTHY_LOGITS, ml_dtypes.bfloat16),
        sigmoid(HEALTHY_LOGITS + 9 * LABELS, ml_dtypes.bfloat16),
        LARGE_LOGITS.astype(ml_dtypes.bfloat16),
        (HEALTHY_LOGITS > 0).astype(np.float16),
        HEALTHY_LOGITS.round().clip(0, 5).astype(np.float16),
        SATURATED.astype(np.float32),
    ],
    ids=["float16", "bfloat16", "only positives at 1", "logits", "labels", "ratings", "float32"],
)
def test_healthy_scores_and_full_precision_give_no_warning(scores):
    acc = BinaryAccumulator().update(LABELS, scores)
    assert acc.auc() == pytest.approx(streamauc.roc_auc_score(LABELS, scores))


def test_saturation_is_found_after_a_healthy_start_and_forgotten_at_a_reset():
    acc = BinaryAccumulator().update(LABELS, sigmoid(HEALTHY_LOGITS, np.float16))
    acc.auc()
    with warns():
        acc.update(LABELS, SATURATED).auc()
    acc.update(LABELS, SATURATED).reset().update(LABELS, SATURATED.astype(float)).auc()
    with warns():
        acc.update(LABELS, SATURATED).to_bytes()


def logged(window):
    with streamauc.Monitor(window) as monitor:
        monitor.log_predictions(range(2000), SATURATED[:2000])
        monitor.log_labels(range(2000), LABELS[:2000])
        return monitor.summary()


def through_monitor(window):
    with streamauc.Monitor(window):
        return window.update(LABELS[:2000], SATURATED[:2000]).summary()


QUERIES = {
    "multiclass": lambda: (
        streamauc.MulticlassAccumulator(2).update(LABELS, two_columns(SATURATED)).auc()
    ),
    "multilabel": lambda: streamauc.MultilabelAccumulator(1).update(LABELS, SATURATED).auc(),
    "grouped": lambda: streamauc.GroupedAccumulator().update(LABELS, SATURATED, groups=1).auc(),
    "comparison": lambda: (
        streamauc.ComparisonAccumulator(["full", "half"])
        .update(LABELS, {"full": LARGE_LOGITS, "half": SATURATED})
        .difference("full", "half")
    ),
    "timed": lambda: streamauc.TimeWindow(60, 10).update(LABELS, SATURATED).auc(),
    "sliding": lambda: streamauc.SlidingWindow(500).update(LABELS, SATURATED).auc(),
    "monitor": lambda: logged(streamauc.TimeWindow(600, 10)),
    "sliding monitor": lambda: logged(streamauc.SlidingWindow(500)),
    "a monitor's window": lambda: through_monitor(streamauc.TimeWindow(600, 10)),
    "a monitor's sliding window": lambda: through_monitor(streamauc.SlidingWindow(500)),
    "function": lambda: streamauc.roc_auc_score(two_columns(LABELS), two_columns(SATURATED)),
}


@pytest.mark.parametrize("name", QUERIES)
def test_every_kind_warns_once(name):
    with warns() as caught:
        QUERIES[name]()
    assert len(caught) == 1


def test_our_own_softmax_of_half_precision_logits_gives_no_warning():
    logits = two_columns(HEALTHY_LOGITS + 20).astype(np.float16)
    streamauc.MulticlassAccumulator(2, softmax=True).update(LABELS, logits).to_bytes()


@pytest.mark.parametrize("on_device", [False, True])
def test_tensors_warn_and_update_never_waits(on_device, monkeypatch):
    torch = pytest.importorskip("torch")
    import devices

    link = devices.Link(monkeypatch) if on_device else None
    devices.shrink_limits(monkeypatch)
    four = torch.tensor([7.0, 10, 9, 8]).bfloat16().sigmoid()
    with warns():
        assert BinaryAccumulator().update([0, 1, 1, 0], four).auc() == 0.5

    waits_before = link.waits if link else 0
    acc = BinaryAccumulator()
    for part in np.split(np.arange(20_000), 20):
        acc.update(
            torch.tensor(LABELS[part]), torch.tensor(LARGE_LOGITS[part]).bfloat16().sigmoid()
        )
    assert link is None or link.waits == waits_before
    with warns():
        acc.auc()


@pytest.mark.slow
@pytest.mark.parametrize("on_device", [False, True])
def test_the_warning_reaches_users_of_torchmetrics(on_device, monkeypatch):
    torch = pytest.importorskip("torch")
    ours = pytest.importorskip("streamauc.integrations.torchmetrics")
    import devices
    import torchmetrics

    if on_device:
        devices.Link(monkeypatch)
    labels = torch.tensor(LABELS)
    logits = torch.tensor(LARGE_LOGITS).bfloat16()
    both_classes = torch.stack([torch.zeros_like(logits), logits], dim=1)
    collection = torchmetrics.MetricCollection([ours.BinaryAUROC(), ours.BinaryAveragePrecision()])
    cases = [
        (ours.BinaryAUROC(), logits, logits.sigmoid()),
        (ours.BinaryROC(), logits, logits.sigmoid()),
        (ours.MulticlassAUROC(2), both_classes, both_classes.softmax(1)),
        (collection, logits, logits.sigmoid()),
    ]
    for metric, healthy, saturated in cases:
        metric.update(healthy, labels)
        metric.compute()
        metric.reset()
        with warns():
            metric.update(saturated, labels)
            metric.compute()
    with warns():
        ours.BinaryAUROC()(logits.sigmoid(), labels)
