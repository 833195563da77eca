"""A column for each of two classes is refused where it would be pooled."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import streamauc
from streamauc import BinaryAccumulator, InputError
from streamauc._inputs import columns

P = np.array([0.1, 0.2, 0.3, 0.15])
Y = np.eye(2)[[0, 0, 0, 1]]
BOTH = np.c_[1 - P, P]

UPDATES = {
    "binary": lambda y, s: BinaryAccumulator().update(y, s),
    "after a batch": lambda y, s: BinaryAccumulator().update(Y[:, 1], P).update(y, s),
    "groups": lambda y, s: streamauc.GroupedAccumulator().update(y, s, groups=1),
    "time window": lambda y, s: streamauc.TimeWindow(60, 60).update(y, s),
    "sliding window": lambda y, s: streamauc.SlidingWindow(99).update(y, s),
    "comparison": lambda y, s: streamauc.ComparisonAccumulator(["a", "b"]).update(
        y, {"a": s, "b": s}
    ),
    "scores": lambda _, s: streamauc.ScoreAccumulator().update(s),
}


@pytest.mark.parametrize("update", UPDATES)
@pytest.mark.parametrize("scores", [BOTH, BOTH.astype(np.float16), np.log(BOTH)])
def test_both_columns_of_probabilities_are_refused(update, scores):
    with pytest.raises(InputError, match=r"pass one column.*y_score\[:, 1\]"):
        UPDATES[update](Y, scores)
    rows_before = len(P) if update == "after a batch" else 0
    assert UPDATES[update](Y.ravel(), scores.ravel()).n == rows_before + Y.size


def test_delongs_test_refuses_them_too():
    with pytest.raises(InputError, match="pass one column"):
        streamauc.delong_test(Y, BOTH, BOTH)


def test_the_remedy_gives_the_right_auc():
    assert BinaryAccumulator().update(Y[:, 1], BOTH[:, 1]).auc() == 1 / 3


@pytest.mark.parametrize("rows", [8, pytest.param(3_000_000, marks=pytest.mark.slow)])
def test_two_columns_of_logits_are_refused_once_they_are_no_chance(rows):
    random = np.random.default_rng(0)
    y = np.eye(2, dtype=np.int8)[random.integers(0, 2, rows)]
    acc = BinaryAccumulator()
    with pytest.raises(InputError, match="pass one column"):
        acc.update(y, random.standard_normal((rows, 2), np.float32))
    assert acc.n == 0


def test_padding_does_not_hide_them():
    with pytest.raises(InputError, match="pass one column"):
        BinaryAccumulator(ignore_label=-1).update(np.r_[[[-1, -1]], Y], np.r_[[[0, 0]], BOTH])


def test_they_are_refused_on_a_device(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(columns, "_CPU_IS_A_DEVICE", True)
    acc = BinaryAccumulator().update(torch.tensor(Y), torch.tensor(BOTH))
    with pytest.raises(ValueError, match="pass one column"):
        acc.auc()
    assert acc.n == 0


@pytest.mark.parametrize("shape", [(50, 2), (2, 50), (5, 10, 2), (25, 4), (5, 2, 10)])
def test_masks_still_count(shape):
    random = np.random.default_rng(0)
    y = random.integers(0, 2, shape)
    scores = random.random(shape)
    expected = roc_auc_score(y.ravel(), scores.ravel())
    assert BinaryAccumulator().update(y, scores).auc() == pytest.approx(expected)


def test_pairs_of_a_positive_and_a_negative_still_count():
    scores = np.random.default_rng(0).standard_normal((100, 2))
    y = np.tile([1, 0], (100, 1))
    expected = roc_auc_score(y.ravel(), scores.ravel())
    assert BinaryAccumulator().update(y, scores).auc() == pytest.approx(expected)
