import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import softmax
from sklearn import metrics

from streamauc import (
    BinaryAccumulator,
    MulticlassAccumulator,
    UndefinedMetricWarning,
    WideBoundsWarning,
)
from streamauc._accumulators.base import state
from streamauc._sketch import building

Y, S = [0, 1, 2], [[0.5, 0.3, 0.2], [0.6, 0.3, 0.1], [0.4, 0.2, 0.4]]


def draw(rows=2000, classes=5, seed=0):
    random = np.random.default_rng(seed)
    y = np.minimum(*random.integers(0, classes, (2, rows)))
    logits = random.standard_normal((rows, classes)) + 1.5 * np.eye(classes)[y]
    return y, logits, random.exponential(size=rows)


def test_the_worked_example():
    acc = MulticlassAccumulator(3).update(Y, S)
    assert acc.auc(average=None).tolist() == [1 / 2, 3 / 4, 1]
    assert (acc.auc(), acc.auc(average="micro")) == (3 / 4, 13 / 18)


def test_softmax_is_applied_only_on_request():
    y, logits = [0, 1], [[2, 1], [5, 6]]
    assert MulticlassAccumulator(2, softmax=True).update(y, logits).auc() == 1
    assert MulticlassAccumulator(2, softmax=False).update(y, logits).auc() == 1 / 2


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("average", ["macro", "weighted", "micro", None])
def test_one_vs_rest_matches_scikit_learn(average, weighted):
    y, logits, w = draw()
    w, p = w if weighted else None, softmax(logits, axis=1)
    acc = MulticlassAccumulator(5, softmax=True).update(y, logits, w)
    options = {"average": average, "sample_weight": w}
    expected = metrics.roc_auc_score(y, p, multi_class="ovr", **options)
    assert acc.auc(average=average) == pytest.approx(expected, abs=1e-12)
    expected = metrics.roc_auc_score(np.eye(5)[y], p, max_fpr=0.2, **options)
    assert acc.auc(average=average, max_fpr=0.2) == pytest.approx(expected, abs=1e-12)
    expected = metrics.average_precision_score(y, p, **options)
    assert acc.average_precision(average=average) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("average", ["macro", "weighted"])
def test_one_vs_one_matches_scikit_learn(average):
    y, logits, _ = draw()
    p = softmax(logits, axis=1)
    found = MulticlassAccumulator(5, one_vs_one=True).update(y, p)
    expected = metrics.roc_auc_score(y, p, multi_class="ovo", average=average)
    assert found.auc(average=average, multi_class="ovo") == pytest.approx(expected, abs=1e-12)


def test_each_class_is_the_binary_accumulator_of_its_column():
    y, scores, _ = draw()
    chosen = {"max_buckets": 100, "adaptive": False, "thresholds": [0.7]}
    acc = MulticlassAccumulator(5, softmax=False, **chosen).update(y, scores)
    assert list(acc) == [0, 1, 2, 3, 4]
    for c in acc:
        assert acc[c] == BinaryAccumulator(**chosen).update(y == c, scores[:, c])
    before = acc.to_bytes()
    acc[0].update(1, 0.1).auc_bounds()
    assert acc.to_bytes() == before
    with pytest.raises(KeyError, match="not among"):
        acc[5]


@pytest.mark.parametrize("threshold", [0.7, [0.1, 0.2, 0.3, 0.4, 0.5]])
def test_counts_for_each_class_at_a_threshold(threshold):
    y, scores, _ = draw()
    expected = metrics.multilabel_confusion_matrix(np.eye(5)[y], scores >= threshold)
    at = MulticlassAccumulator(5, softmax=False).update(y, scores).confusion(threshold)
    assert np.array_equal(np.array([at.tn, at.fp, at.fn, at.tp]).T, expected.reshape(5, 4))
    coarse = MulticlassAccumulator(5, softmax=False, max_buckets=30, adaptive=False).update(
        y, scores
    )
    fewest, most = coarse.confusion_bounds(threshold)
    assert ((fewest.tp <= at.tp) & (at.tp <= most.tp)).all()
    with pytest.warns(WideBoundsWarning, match="cuts a bucket"):
        assert not coarse.confusion(threshold).exact.all()


@pytest.mark.parametrize("weighted", [False, True])
def test_arg_max_and_top_k_match_scikit_learn(weighted):
    y, scores, w = draw()
    w = w if weighted else None
    acc = MulticlassAccumulator(5, softmax=False, max_buckets=4).update(y, scores, w)
    expected = metrics.confusion_matrix(y, scores.argmax(axis=1), sample_weight=w)
    assert acc.confusion_matrix().matrix() == pytest.approx(expected)
    for k in (1, 2, 4):
        expected = metrics.top_k_accuracy_score(y, scores, k=k, sample_weight=w)
        assert acc.top_k_accuracy(k) == pytest.approx(expected)
    assert acc.top_k_accuracy(5) == 1


def test_tied_scores_go_to_the_first_column_in_both_accuracies():
    acc = MulticlassAccumulator(3).update([0, 1, 2, 2], np.ones((4, 3)))
    assert [acc.top_k_accuracy(k) for k in (1, 2, 3)] == [0.25, 0.5, 1]
    assert acc.confusion_matrix().accuracy() == acc.summary()["accuracy"] == 0.25


def test_a_class_that_never_occurs_is_nan_and_named():
    acc = MulticlassAccumulator(["a", "b", "c"], one_vs_one=True).update(["a", "b"], S[:2])
    with pytest.warns(UndefinedMetricWarning, match="for 'c'"):
        assert acc.auc(average=None) == pytest.approx([0, 0.5, np.nan], nan_ok=True)
    with pytest.warns(UndefinedMetricWarning, match="for 'c'"):
        assert acc.auc() == 0.25
    with pytest.warns(UndefinedMetricWarning, match=r"\('a', 'c'\)"):
        assert acc.auc(multi_class="ovo") == 0.25


def test_every_spelling_of_the_input_gives_the_same_state():
    y, logits, _ = draw(24, 3)
    scores = softmax(logits, axis=1)
    expected = MulticlassAccumulator(3).update(y, scores)
    for labels, values in [
        (y.tolist(), scores.tolist()),
        (y[:, None], np.asfortranarray(scores)),
        (y.astype(float), pd.DataFrame(scores)),
        (pl.Series(y), pl.DataFrame(scores, orient="row")),
        (np.eye(3)[y], scores),
        (np.eye(3, dtype=bool)[y], scores),
        (y.reshape(4, 6), scores.reshape(4, 6, 3)),
    ]:
        assert MulticlassAccumulator(3).update(labels, values) == expected
    one_by_one = MulticlassAccumulator([0, 1, 2])
    for row in zip(y, scores, strict=True):
        one_by_one.update(*row)
    assert one_by_one == expected


def test_tensors_with_gradients_in_bfloat16():
    torch = pytest.importorskip("torch")
    y, scores, _ = draw(30_000, 12)
    tensor = torch.tensor(scores, requires_grad=True).bfloat16().softmax(1)
    expected = MulticlassAccumulator(12).update(y, tensor.detach().float().numpy())
    assert MulticlassAccumulator(12).update(torch.tensor(y), tensor) == expected


def test_columns_keep_their_order_whatever_their_names():
    frame = pd.DataFrame(np.eye(11), columns=[f"p_{i}" for i in range(11)])
    assert MulticlassAccumulator(11).update(range(11), frame).auc() == 1
    assert MulticlassAccumulator(frame.columns).update(frame.columns, frame).auc() == 1
    with pytest.raises(ValueError, match="select them in that order"):
        MulticlassAccumulator(sorted(frame.columns)).update(frame.columns, frame)


def test_ignored_rows_are_not_even_checked():
    expected = MulticlassAccumulator(3, ignore_label=-100).update(Y, S)
    scores = [*S, [np.nan] * 3]
    for y in ([*Y, -100], [*np.eye(3), [-100] * 3]):
        assert MulticlassAccumulator(3, ignore_label=-100).update(y, scores) == expected
    assert MulticlassAccumulator(3, ignore_label=2).update(np.eye(3), S).n == 2


@pytest.mark.parametrize(
    ("y", "s", "message"),
    [
        ([0, 1, 3], S, r"3 at row 2, which is not among the classes \(0, 1, 2\)"),
        (["0", "1", "2"], S, "'0' at row 0, which is not among"),
        ([0, 1], S, "one label, or one one-hot row"),
        (Y, [[0.5, 0.5]] * 3, "one score for each of the 3 classes"),
        (np.zeros((2, 4)), np.zeros((2, 3, 4)), r"moveaxis\(y_score, 1, -1\)"),
        ([[1, 1, 0], [0, 1, 0], [0, 0, 1]], S, "malformed one-hot row, at row 0"),
        (S, S, "soft labels"),
        (Y, [*S[:2], [0, np.nan, 0]], "at row 2, column 1"),
        (Y, [*S[:2], [0, np.inf, 0]], "greatest logit is infinite, at row 2"),
    ],
)
def test_bad_batches(y, s, message):
    with pytest.raises(ValueError, match=message):
        MulticlassAccumulator(3, softmax=True).update(y, s)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MulticlassAccumulator(1), "from 2 to"),
        (lambda: MulticlassAccumulator(10**12), "not more"),
        (lambda: MulticlassAccumulator({"a", "b"}), "in column order"),
        (lambda: MulticlassAccumulator(["a", "a"]), "twice"),
        (lambda: MulticlassAccumulator(["a", 1]), "all strings or all numbers"),
        (lambda: MulticlassAccumulator(3, softmax="no"), "True, False or None"),
        (lambda: MulticlassAccumulator(101, one_vs_one=True), "at most 100"),
        (lambda: MulticlassAccumulator(3).auc(multi_class="ovo"), "one_vs_one=True"),
        (lambda: MulticlassAccumulator(3).auc(average="samples"), "average must be"),
        (lambda: MulticlassAccumulator(3).top_k_accuracy(4), "from 1 to 3"),
        (lambda: MulticlassAccumulator(3).confusion([0.1, 0.2]), "one for each of the 3"),
        (lambda: MulticlassAccumulator(3) + MulticlassAccumulator([0, 2, 1]), "differ in classes"),
        (lambda: MulticlassAccumulator(99) + MulticlassAccumulator(98), "99 of them and 98"),
        (lambda: MulticlassAccumulator(2) + MulticlassAccumulator(2, softmax=True), "in softmax"),
    ],
)
def test_bad_options(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_default_budget_shrinks_as_classes_grow():
    budgets = [MulticlassAccumulator(c).max_buckets for c in (2, 128, 1000, 100_000)]
    assert budgets == [65_536, 65_536, 8388, 256]
    assert MulticlassAccumulator(32, one_vs_one=True).max_buckets == 8192


def test_further_passes_narrow_the_micro_average_too():
    y, scores, _ = draw(60_000)
    scores = np.where(np.arange(60_000)[:, None] % 5, 0.37 + 1e-8 * scores, scores)
    first = MulticlassAccumulator(5, softmax=False, max_buckets=2000, adaptive=False)
    first.update(y, scores)
    exact = metrics.roc_auc_score(np.eye(5)[y], scores, average="micro")
    assert np.ptp(first.auc_bounds(average="micro")) > 0.1
    second = first.second_pass().update(y, scores)
    lower, upper = second.second_pass().update(y, scores).auc_bounds(average="micro")
    assert lower <= exact <= upper < lower + 1e-3


def test_memory_does_not_grow_with_the_stream_or_the_batch(monkeypatch):
    monkeypatch.setattr(state, "_FLUSH_BYTES", 1 << 21)
    y, scores, _ = draw(200_000, 20)
    acc = MulticlassAccumulator(20, softmax=True, max_buckets=500)
    tracemalloc.start()
    acc.update(y, scores).auc_bounds()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < scores.nbytes / 2


def test_counts_that_are_kept_narrow_do_not_overflow():
    labels = np.arange(5100) % 2
    scores = np.column_stack([np.arange(5100) // 510 / 10, np.full(5100, 0.5)])
    acc = MulticlassAccumulator(2).update(labels, scores)
    # Each of its buckets has 255 rows of each class, which just fit a byte.
    assert acc[0].buckets().positives.tolist() == [255] * 10
    doubled = acc + acc
    assert doubled[0].buckets().positives.tolist() == [510] * 10
    assert acc.average_precision() == pytest.approx(0.5)
    assert acc.update(labels, scores) == doubled


def test_an_interrupted_query_loses_and_repeats_nothing(monkeypatch):
    y, logits, _ = draw()
    scores = softmax(logits, axis=1)
    acc = MulticlassAccumulator(5).update(y, scores)
    add_rows = building.add_rows
    calls = iter(range(99))

    def interrupted(*arguments, **options):
        if next(calls) == 2:
            raise KeyboardInterrupt
        return add_rows(*arguments, **options)

    monkeypatch.setattr(building, "add_rows", interrupted)
    with pytest.raises(KeyboardInterrupt):
        acc.auc()
    assert acc == MulticlassAccumulator(5).update(y, scores)


def test_numbered_columns_in_another_order_are_refused():
    frame = pd.DataFrame(np.eye(11))
    for wrong in (frame[[1, 0, *range(2, 11)]], frame.add_prefix("p_").sort_index(axis=1)):
        with pytest.raises(ValueError, match="in that order"):
            MulticlassAccumulator(11).update(range(11), wrong)
    assert MulticlassAccumulator(range(10, -1, -1)).update(range(10, -1, -1), frame).auc() == 1
