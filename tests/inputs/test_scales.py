"""What `softmax=None` takes as it is, and what it refuses."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import streamauc
from streamauc import GroupedAccumulator, InputError, Monitor, MulticlassAccumulator, TimeWindow

RANDOM = np.random.default_rng(0)
Y = RANDOM.integers(0, 3, 300)
LOGITS = 3 * RANDOM.standard_normal((300, 3)) + 2 * np.eye(3)[Y]
P = np.exp(LOGITS) / np.exp(LOGITS).sum(axis=1, keepdims=True)
LOGS = np.log(P)

#: Each has a way to make an accumulator, and the further arguments of its `update`.
HOLDERS = {
    "plain": (lambda: MulticlassAccumulator(3), {}),
    "groups": (lambda: GroupedAccumulator(of=MulticlassAccumulator(3)), {"groups": "a"}),
    "window": (lambda: TimeWindow(60, 60, of=MulticlassAccumulator(3)), {"timestamp": 0}),
}


def exact_auc(scores):
    one_hot = np.eye(3)[Y]
    return roc_auc_score(one_hot, scores)


@pytest.mark.parametrize("holder", HOLDERS)
def test_logits_are_refused(holder):
    make, options = HOLDERS[holder]
    acc = make()
    with pytest.raises(InputError, match=r"2 rows with scores outside.*softmax=True") as caught:
        acc.update([0, 1, 2], [[1, 0, 0], [5, 6, 5], [2, 2, 3]], **options)
    assert caught.value.argument == "y_score"
    assert caught.value.row == 1
    assert acc.n == 0


def test_logits_count_once_softmax_is_set():
    rows = [0, 1, 2], [[1, 0, 0], [5, 6, 5], [2, 2, 3]]
    assert MulticlassAccumulator(3, softmax=True).update(*rows).auc() == 1
    assert MulticlassAccumulator(3, softmax=False).update(*rows).auc() == 0.5


@pytest.mark.parametrize(
    "scores",
    [
        P,
        P * 1.00001,
        P * 1.0078125 - 1e-7,
        P.astype(np.float16),
        1 / (1 + np.exp(-LOGITS)),
        LOGS,
        LOGS.round(2),
        LOGS.astype(np.float16),
        np.where(P < 1e-4, -np.inf, LOGS),
    ],
)
def test_probabilities_and_their_logs_are_taken_as_they_are(scores):
    acc = MulticlassAccumulator(3).update(Y[:1], scores[:1]).update(Y[1:], scores[1:])
    assert acc.auc() == pytest.approx(exact_auc(np.maximum(scores, -999)))
    assert acc.softmax is None


@pytest.mark.parametrize("width", [2, 10, 1000, pytest.param(50_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("spread", [0, 0.01, 5])
def test_log_probabilities_in_bfloat16_are_taken(width, spread):
    torch = pytest.importorskip("torch")
    logits = spread * torch.randn(20, width, generator=torch.Generator().manual_seed(0))
    logs = logits.bfloat16().log_softmax(1)
    assert MulticlassAccumulator(width).update([0] * 20, logs).n == 20


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize(("first", "second"), [(P, LOGS), (LOGS, P)])
def test_a_stream_cannot_mix_probabilities_with_their_logs(holder, first, second):
    make, options = HOLDERS[holder]
    with pytest.raises(InputError, match="at row 300; the two do not rank together"):
        make().update(np.r_[Y, Y], np.r_[first, second], **options)
    acc = make().update(Y, first, **options)
    for same in (acc, acc.copy(), streamauc.from_bytes(acc.to_bytes()), make() + acc):
        with pytest.raises(InputError, match="do not rank together"):
            same.update(Y, second, **options)
        assert same.update(Y, first, **options).n == 600
    with pytest.raises(ValueError, match="cannot merge probabilities with log-probabilities"):
        acc.merge(make().update(Y, second, **options))
    assert acc.reset().update(Y, second, **options).auc() == pytest.approx(exact_auc(P))


def test_ignored_rows_may_hold_anything():
    acc = MulticlassAccumulator(3, ignore_label=-1)
    assert acc.update(np.r_[Y, -1], np.r_[P, [[9, -9, 9]]]).n == 300


@pytest.mark.parametrize("scores", [P, LOGS])
def test_a_monitor_takes_either_across_a_restart_and_refuses_logits(scores):
    monitor = Monitor(TimeWindow(60, 60, of=MulticlassAccumulator(3)), label_timeout=60)
    monitor.log_labels([0], Y[:1], timestamp=0)
    monitor.log_predictions(range(100), scores[:100], timestamp=0)
    monitor = streamauc.from_bytes(monitor.to_bytes())
    with pytest.raises(InputError, match="softmax=True"):
        monitor.log_predictions(range(100, 300), LOGITS[100:], timestamp=0)
    monitor.log_predictions(range(100, 300), scores[100:], timestamp=0)
    monitor.log_labels(range(1, 300), Y[1:], timestamp=0)
    assert monitor.window.auc() == pytest.approx(exact_auc(P))
