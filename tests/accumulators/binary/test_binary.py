"""Inputs with known answers, many of which other libraries get wrong."""

import dataclasses
import math

import numpy as np
import pytest
import strategies
from hypothesis import given

from streamauc import BinaryAccumulator, UndefinedMetricWarning

Y, S = [0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9]
INF = math.inf


def of(*batch, **settings):
    return BinaryAccumulator(**settings).update(*batch)


def test_the_four_row_example():
    acc = of(Y, S)
    assert (acc.auc(), acc.auc_bounds()) == (0.75, (0.75, 0.75))
    assert acc.average_precision() == pytest.approx(5 / 6)
    assert repr(acc) == (
        "<BinaryAccumulator n=4 positives=2 negatives=2 n_buckets=4 max_buckets=65536 exact=True>"
    )


def test_rates_along_a_perfect_ranking():
    acc = of([1, 0, 1, 0, 0, 1, 0], [0.7, 0.2, 0.9, 0.6, 0.3, 0.8, 0.5])
    at = acc.confusion([0.1, 0.2, 0.3, 0.4, 0.65, 0.75, 0.85, 0.95])
    assert acc.auc() == 1
    assert at.fpr.tolist() == [1, 1, 0.75, 0.5, 0, 0, 0, 0]
    assert at.recall.tolist() == [1, 1, 1, 1, 1, 2 / 3, 1 / 3, 0]


def test_counts_and_rates_of_a_hundred_rows():
    at = of([1] * 60 + [0] * 40, [1] * 40 + [0] * 20 + [1] * 10 + [0] * 30).confusion(0.5)
    assert (at.tp, at.fp, at.fn, at.tn) == (40, 10, 20, 30)
    assert (at.accuracy, at.precision, at.recall) == (0.7, 0.8, 2 / 3)
    assert (type(at.tp), type(at.f1), type(at.mcc), at.exact) == (int, float, float, True)
    with pytest.raises(dataclasses.FrozenInstanceError):
        at.tp = 0


def test_hanley_and_mcneil_1982():
    labels, ratings = np.repeat([0, 1], 5), np.tile(np.arange(1, 6), 2)
    patients = [33, 6, 6, 11, 2, 3, 2, 2, 11, 33]
    assert of(labels.repeat(patients), ratings.repeat(patients)).auc() == 2642 / 2958
    assert of(labels, ratings, patients).auc() == 2642 / 2958


@pytest.mark.parametrize(
    ("labels", "scores", "auc"),
    [
        ([0, 1], [40, 41], 1),
        ([0, 1], [2e-30, 5e-30], 1),
        ([0, 1], [5e-324, 1e-323], 1),
        ([0, 1], [2**53 - 1, 2**53], 1),
        (Y, [-30, -2, 5, 1200], 3 / 4),
        (Y, [-INF, 0.3, INF, INF], 5 / 8),
        ([0, 1], [-0.0, 0.0], 1 / 2),
    ],
)
def test_scores_are_taken_as_they_are(labels, scores, auc):
    assert of(labels, scores).auc() == auc


def test_no_sigmoid_is_applied_to_a_batch_that_looks_like_logits():
    assert of(0, 0.9).update(1, 1.5).auc() == 1


def test_a_constant_score():
    acc = of([0, 0, 1, 0, 0], [0.4] * 5)
    assert (acc.auc(), acc.average_precision()) == (1 / 2, 1 / 5)


def test_thresholds_are_compared_as_float64():
    acc = of(1, np.float32(0.7))
    assert (acc.confusion(0.7).tp, acc.confusion(np.float32(0.7)).tp) == (0, 1)


def test_partial_auc_is_standardised():
    assert of([1, 0, 0, 1], [0.8, 0.6, 0.4, 0.2]).auc(max_fpr=0.25) == pytest.approx(5 / 7)


def test_every_float16_value_fits_the_default_budget():
    scores = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    scores = scores[~np.isnan(scores)]
    acc = of(scores > 3, scores)
    assert (acc.exact, acc.n_buckets, acc.auc()) == (True, len(scores) - 1, 1)


def test_exact_up_to_the_budget_and_no_further():
    acc = of(np.arange(100) % 2, np.arange(100) + 1000, max_buckets=100)
    assert (acc.exact, acc.n_buckets) == (True, 100)
    assert not acc.update(0, 1100).exact
    assert of(np.arange(200_000) % 2, np.arange(200_000), max_buckets=None).n_buckets == 200_000


@given(strategies.rows(both_classes=True), strategies.budgets)
def test_each_threshold_of_a_curve_reproduces_its_point(rows, budget):
    acc = strategies.filled(rows, max_buckets=budget)
    fpr, tpr, thresholds = acc.roc_curve()
    at = acc.confusion(thresholds)
    np.testing.assert_array_equal([at.fpr, at.recall], [fpr, tpr])
    assert at.exact.all()
    precision, recall, thresholds = acc.pr_curve()
    at = acc.confusion(thresholds)
    np.testing.assert_array_equal([at.precision, at.recall], [precision[:-1], recall[:-1]])


def test_results_do_not_share_memory_with_the_state_or_the_caller():
    acc, thresholds = of(Y, S), np.array([0.25])
    at = acc.confusion(thresholds)
    thresholds[0] = 9
    for array in (*acc.roc_curve(), *acc.pr_curve()):
        array[:] = 0
    assert acc == of(Y, S)
    assert at == acc.confusion([0.25]) != acc.confusion([0.35])


@pytest.mark.parametrize(("labels", "missing"), [([], ""), ([0], "positive "), ([1], "negative ")])
@pytest.mark.parametrize("weighted", [False, True])
def test_an_auc_without_both_classes_is_nan_and_later_rows_still_count(labels, missing, weighted):
    acc = of(labels, [0.5] * len(labels), [2] * len(labels) if weighted else None)
    queries = [acc.auc, acc.auc_bounds, lambda: acc.auc(max_fpr=0.5), lambda: acc.summary()["auc"]]
    queries.append(lambda: acc.roc_curve().fpr + acc.roc_curve().tpr)
    if labels != [1]:
        queries += [acc.average_precision, acc.average_precision_bounds]
        queries.append(lambda: acc.pr_curve().recall)
    for query in queries:
        with pytest.warns(UndefinedMetricWarning, match=f"no {missing}rows") as caught:
            assert np.isnan(query()).all()
        assert caught[0].filename == __file__
    assert acc.update([0, 1], [0.1, 0.9]).auc() == 1


def test_rates_with_nothing_to_divide_by_are_nan():
    at = of(Y, S).confusion(0.95)
    assert (at.tp, at.fp, at.recall, at.f1) == (0, 0, 0, 0)
    assert np.isnan([at.precision, at.mcc]).all()
    at = BinaryAccumulator().confusion(0.5)
    assert np.isnan([at.precision, at.recall, at.fpr, at.specificity, at.accuracy, at.f1]).all()


def test_weights():
    acc = of(Y, S, [1, 3, 1, 1])
    assert (acc.auc(), acc.n, acc.positives, acc.negatives) == (5 / 8, 4, 4, 2)
    for scale in (1e-300, 1e99):
        scaled = of(Y, S, np.array([1, 3, 1, 1]) * scale)
        assert scaled.auc() == pytest.approx(5 / 8)
        assert scaled.confusion(0.5).mcc == pytest.approx(acc.confusion(0.5).mcc)


def test_a_row_of_weight_zero_is_absent():
    assert of([*Y, 1, 7], [*S, 0.4, np.nan], [1, 3, 1, 1, 0, 0]) == of(Y, S, [1, 3, 1, 1])
    assert of(Y, S).update(1, 0.4, 0) == of(Y, S)


def test_counts_stay_exact_past_float32():
    rows = 2**24 + 1
    acc = of(np.broadcast_to(True, rows), np.broadcast_to(np.float32(0.3), rows)).update(0, 0.1)
    assert (acc.confusion(0.2).tp, acc.auc()) == (rows, 1)


@pytest.mark.parametrize("doublings", [29, 30, 31, 32, 59])
def test_counts_stay_exact_when_the_pairs_overflow_int64(doublings):
    acc = of(Y, S)
    for _ in range(doublings):
        acc.merge(acc)
    half = 2**doublings
    at = acc.update(1, 0.95).confusion(0.25)
    assert (at.tp, at.fp, at.fn, at.tn) == (2 * half + 1, half, 0, half)
    assert acc.auc() == (3 * half + 2) / (4 * half + 2)
    assert at.mcc == pytest.approx(3**-0.5)


def test_a_merge_that_would_overflow_is_refused():
    acc = of(Y, S)
    for _ in range(59):
        acc.merge(acc)
    with pytest.raises(ValueError, match=r"2\^62 rows"):
        acc.merge(acc)
    assert acc.n == 2**61


def test_shards_of_one_class_each_and_fresh_answers_after_a_merge():
    acc = of([0, 0], [0.2, 0.6]) + of([1, 1], [0.3, 0.9])
    assert acc.auc() == 3 / 4
    assert acc.merge(of(1, 0.1)).auc() == 1 / 2
    assert acc.merge(acc, acc).n == 15


def test_summary_is_flat_floats():
    plain = {"n": 4, "positives": 2, "negatives": 2, "auc": 0.75, "auc_lower": 0.75}
    plain |= {"auc_upper": 0.75, "average_precision": 5 / 6}
    at_zero = {"tp": 2, "fp": 2, "fn": 0, "tn": 0, "threshold": 0, "effective_threshold": 0}
    at_zero |= {"exact": 1, "precision": 0.5, "recall": 1, "fpr": 1, "specificity": 0}
    at_zero |= {"accuracy": 0.5, "f1": 2 / 3, "mcc": math.nan}
    assert of(Y, S).summary() == pytest.approx(plain)
    summary = of(Y, S).summary(threshold=0)
    assert summary == pytest.approx(plain | at_zero, nan_ok=True)
    assert {type(value) for value in summary.values()} == {float}


@pytest.mark.parametrize(("pos_label", "labels"), [(None, [1, 0, -1]), ("a", ["a", "b", "c"])])
def test_a_third_label_that_only_a_merge_reveals_is_refused(pos_label, labels):
    a, b, c = parts = [BinaryAccumulator(pos_label=pos_label).update(y, 0.3) for y in labels]
    before = [part.to_bytes() for part in parts]
    for merge in (lambda: a.merge(b, c), lambda: b.merge(a, c), lambda: a + b + c):
        with pytest.raises(ValueError, match=r"cannot merge.*third label"):
            merge()
    assert [part.to_bytes() for part in parts] == before


def test_reset_forgets_the_negative_label():
    assert BinaryAccumulator().update(0, 0.5).reset().update([-1, 1], [0.1, 0.2]).auc() == 1
