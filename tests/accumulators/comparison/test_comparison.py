"""Paired comparisons, against resampling worked out from the rows with scikit-learn and SciPy."""

import datetime
import math
import warnings
from unittest import mock

import families
import intervals
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import real
import strategies
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import linalg, stats
from sklearn import metrics
from strategies import budgets, rows

import streamauc
from streamauc import (
    BinaryAccumulator,
    ComparisonAccumulator,
    GroupedAccumulator,
    TimeWindow,
    UndefinedMetricWarning,
    WideBoundsWarning,
)
from streamauc._accumulators.comparison import row_limit
from streamauc._inputs.hashing import folds_of, hashes_of
from streamauc._metrics import student
from streamauc._sketch.key_arrays import key_array

MODELS = ["a", "b"]
ROWS = intervals.users(np.random.default_rng(0), np.full(150, 12))
Y, SCORES, USERS = ROWS.values()


def filled(**options):
    return ComparisonAccumulator(MODELS, **options).update(**ROWS)


@pytest.fixture
def in_folds(monkeypatch):
    """Let a few rows be counted as those past the limit are."""
    monkeypatch.setattr(row_limit, "ROW_LIMIT", 1)


def folds_of_keys(keys, folds):
    return folds_of(hashes_of(key_array(keys)), folds).tolist()


def fold_of(number, folds):
    """As docs/format.md gives it, in Python's own integers."""
    z = (number + 1) * 0x9E3779B97F4A7C15 % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return (z >> 32) * folds >> 32


def recall_at_fpr(y, s, sample_weight):
    fpr, tpr, _ = metrics.roc_curve(y, s, sample_weight=sample_weight, drop_intermediate=False)
    return tpr[fpr <= 0.1001].max()


@pytest.mark.parametrize(
    ("metric", "oracle"),
    [
        (lambda acc: acc.auc(), metrics.roc_auc_score),
        ("average_precision", metrics.average_precision_score),
        (lambda acc: acc.operating_point(max_fpr=0.1001).recall, recall_at_fpr),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.usefixtures("in_folds")
def test_it_is_the_balanced_replication_of_the_rows(metric, oracle, weighted, clustered):
    w = np.random.default_rng(1).exponential(size=len(Y)) if weighted else np.ones(len(Y))
    acc = ComparisonAccumulator(MODELS, folds=16)
    for part in np.array_split(np.arange(len(Y)), 7):
        clusters = USERS[part] if clustered else None
        acc.update(Y[part], SCORES[part], w[part] if weighted else None, clusters=clusters).exact  # noqa: B018
    folds = np.array([fold_of(int(k), 16) for k in (USERS if clustered else range(len(Y)))])
    whole, *rest = (
        np.array([oracle(Y, s, sample_weight=w * (1 + signs[folds] * 7 / 8)) for s in SCORES.T])
        for signs in linalg.hadamard(16)
    )
    sizes = [np.bincount(folds, w * (side == Y)) for side in (0, 1)]
    freedom = round(min(amounts.sum() ** 2 / (amounts @ amounts) for amounts in sizes)) - 1
    for found, mix in [
        (acc.interval(metric, model="b", level=0.9), [0, 1]),
        (acc.difference("a", "b", metric, level=0.9), [1, -1]),
    ]:
        value, error = whole @ mix, np.mean(((rest - whole) @ mix) ** 2) ** 0.5 * 8 / 7
        assert found[:2] == pytest.approx((value, error))
        # Room for unseen rows widens Student's interval, but with so many rows not by much.
        reach = stats.t.ppf(0.95, freedom) * error
        bias = 2 * ((rest - whole) @ mix).sum() / 16
        assert reach <= found.upper - value - max(-bias, 0) <= 1.2 * reach
        assert reach <= value - found.lower - max(bias, 0) <= 1.2 * reach
    law = stats.t(freedom, scale=error)
    chances = {
        "two-sided": 2 * law.sf(abs(value)),
        "less": law.cdf(value),
        "greater": law.sf(value),
    }
    for alternative, chance in chances.items():
        found = acc.difference("a", "b", metric, alternative=alternative)
        assert found.p_value == pytest.approx(chance)
    assert found.lower == pytest.approx(acc.difference("a", "b", metric, level=0.9).lower)
    assert found.upper == 1


def test_students_distribution_is_scipys():
    for freedom in (1, 2, 7, 63, 1023):
        for t in (-40, -2, 0, 1e-9, 0.5, 1.73, 1.74, 3, 12):
            assert student.tail(t, freedom) == pytest.approx(stats.t.sf(t, freedom), rel=1e-9)
        for chance in (1e-6, 0.025, 0.4, 0.9):
            assert student.quantile_above(chance, freedom) == pytest.approx(
                stats.t.isf(chance, freedom)
            )


def test_the_fold_of_a_key_never_changes():
    numbers = [0, 1, -1, 2**63 - 1, -(2**63), 2**70]
    for keys in (numbers[:-1], numbers):
        assert folds_of_keys(keys, 64) == [fold_of(k, 64) for k in keys]
    # The first is CRC-32's published check value.
    assert folds_of_keys(["123456789"], 1000) == [fold_of(0xCBF43926, 1000)]
    texts = {(7, "x"): "7\x1fx", datetime.datetime(2024, 1, 31): "2024-01-31T00:00:00"}
    for key, text in texts.items():
        assert folds_of_keys([key], 1000) == folds_of_keys([text], 1000)


@pytest.mark.slow
def test_clusters_make_intervals_honest():
    random, truth = np.random.default_rng(0), stats.norm.cdf(1.3 / math.sqrt(2 * 1.01 + 0.16))
    counts = np.zeros(3)
    for _ in range(100):
        y, scores, users = intervals.users(random, np.full(100, 40)).values()
        acc = ComparisonAccumulator(MODELS, folds=32).update(y, scores, clusters=users)
        _, _, lower, upper = acc.interval(model="a")
        naive = streamauc.delong_test(y, *scores.T).p_value
        counts += lower <= truth <= upper, acc.difference("a", "b").p_value < 0.05, naive < 0.05
    covered, called, called_by_delong = counts
    assert covered >= 90
    assert called <= 10 < 25 <= called_by_delong


def test_repeated_and_periodic_rows_keep_delongs_error():
    y = np.arange(64_000) % 2
    s = np.random.default_rng(0).normal(y).clip(-2, 3).round(0)
    acc = ComparisonAccumulator(["a"]).update(y, s)
    lower, upper = acc["a"].auc_ci(method="delong")
    for metric, within in (("auc", 1e-4), (lambda model: model.auc(), 0.25)):
        error = acc.interval(metric).standard_error
        assert error == pytest.approx((upper - lower) / 3.92, rel=within)


def test_real_models_differ_as_delong_says():
    frame = real.read("rocr_hiv.csv")
    acc = ComparisonAccumulator(["svm", "nn"]).update(frame["label"], frame[["nn", "svm"]])
    found, test = (
        acc.difference("svm", "nn"),
        streamauc.delong_test(*frame[["label", "svm", "nn"]].T.values),
    )
    assert found.value == pytest.approx(0.9034605781 - 0.8627967445)
    assert found.standard_error == pytest.approx(test.difference / test.z)


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=settings().max_examples // 4)
@given(st.booleans().flatmap(lambda w: rows(weighted=w, both_classes=True)), budgets, st.booleans())
def test_every_fold_keeps_its_rows_in_buckets_that_hold_them(some, budget, adaptive):
    with mock.patch.object(row_limit, "ROW_LIMIT", 1):
        check_folds(some, budget, adaptive)


def check_folds(some, budget, adaptive):
    assume(min(w for _, _, w in some) > 1e-300)  # or the oracle's own weights would underflow
    parts = [
        ComparisonAccumulator(["a"], folds=3, max_buckets=budget, adaptive=adaptive) for _ in "xy"
    ]
    with strategies.tiny_buffers():
        for start in range(0, len(some) * 3, 9):
            chosen = [(*some[i % len(some)], i % len(some)) for i in range(start, start + 9)]
            y, s, w, keys = zip(*chosen, strict=True)
            weights = None if all(type(x) is int for x in w) else w
            parts[start % 2].update(y, np.array(s, float), weights, clusters=keys).summary()
    acc = streamauc.from_bytes(sum(parts).to_bytes())
    fed = [(some[i % len(some)], fold_of(i % len(some), 3)) for i in range(start + 9)]
    present, seen = sorted({fold for _, fold in fed}), []
    assume(not math.isnan(acc.interval("ks").lower))
    # The replicates come last but for the four tables with unseen rows.
    acc.interval(lambda model: seen.append(model) or 0.0)
    del seen[-4:]
    signs = linalg.hadamard([1, 2, 4][len(present) - 1])[:, : len(present)]
    for model, factors in zip(seen[-len(signs) :], 1 + signs * 7 / 8, strict=True):
        factors = dict(zip(present, factors / factors.mean(), strict=True))
        exact = strategies.filled(
            [(y, s, w * factors[k] / 16) for (y, s, w), k in fed], max_buckets=None
        )
        assert model.positives == pytest.approx(exact.positives * 16)
        lower, upper = model.auc_bounds()
        assert lower - 1e-12 <= exact.auc() <= upper + 1e-12


@pytest.mark.parametrize("folds", [40, 64])
def test_a_count_has_the_error_of_a_sum_over_clusters(folds):
    found = filled(folds=folds).interval(lambda acc: acc.positives - acc.negatives * 0.4, model="a")
    each = np.bincount(USERS, Y - 0.4 * ~Y)
    assert found.standard_error == pytest.approx(each.std() * len(each) ** 0.5, rel=0.25)


@pytest.mark.parametrize("family", ["ctr", "drift", "spike"])
@pytest.mark.filterwarnings("ignore::streamauc.WideBoundsWarning")
def test_a_long_stream_has_the_bytes_of_its_shards_and_the_buckets_of_a_plain_one(family):
    y, s = families.draw(family, 400_000)
    users, whole = np.arange(len(y)) % 5000, ComparisonAccumulator(["a"], adaptive=False)
    shards = [whole.copy().update(y[k::8], s[k::8], clusters=users[k::8]) for k in range(8)]
    assert whole.update(y, s, clusters=users) == sum(shards)
    assert whole["a"] == BinaryAccumulator(max_buckets=12_288, adaptive=False).update(y, s)


def test_scores_come_in_any_usual_form():
    a, b = SCORES.T
    forms = [
        *({"b": b, "a": a.tolist()}, SCORES.tolist(), np.asfortranarray(SCORES)),
        *(frame({"b": b, "a": a}) for frame in (pd.DataFrame, pl.DataFrame, pa.table)),
        pd.DataFrame(SCORES),
    ]
    for scores in forms:
        assert ComparisonAccumulator(MODELS).update(Y, scores, clusters=USERS * 1.0) == filled()
    by_row, by_user = ComparisonAccumulator(MODELS), ComparisonAccumulator(MODELS)
    for row in range(24):
        by_row.update(Y[row], {"a": a[row], "b": b[row]}, clusters=USERS[row])
    for user in range(2):
        by_user.update(Y[user == USERS], SCORES[user == USERS], clusters=user)
    assert by_row == by_user


@pytest.mark.parametrize(
    ("scores", "clusters", "message"),
    [
        ({"a": [1, 2]}, [1, 2], r"names \['a'\].*just the models \['a', 'b'\]"),
        ({"a": [1, 2], "b": [1, 2, 3]}, [1, 2], r"y_score\['b'\]"),
        ({"a": [1, 2], "b": [1, np.nan]}, [1, 2], "NaN.* at row 1, column 1"),
        (pd.DataFrame({"B": [1, 2], "A": [1, 2]}), [1, 2], "just the models"),
        ([1, 2], [1, 2], "a column for each"),
        ([[1, 2, 3], [4, 5, 6]], [1, 2], "a column for each"),
        ([[1, 2], [3, 4]], [1, 2, 3], "clusters"),
        ([[1, 2], [3, 4]], [1, None], "clusters .* at row 1"),
        ([[1, 2], [3, 4]], None, "no clusters after rows with integer clusters"),
        ([[1, 2], [3, 4]], ["1", "2"], "text clusters after rows with integer clusters"),
    ],
)
def test_a_bad_batch_is_named_and_changes_nothing(scores, clusters, message):
    for acc in (filled(), streamauc.from_bytes(filled().to_bytes())):
        with pytest.raises(ValueError, match=message):
            acc.update([0, 1], scores, clusters=clusters)
        assert acc == filled()


def test_unlike_comparisons_do_not_merge():
    others = {
        "folds: 64 and 32": filled(folds=32),
        "models": ComparisonAccumulator(["b", "a"]),
        "clusters of one sort": ComparisonAccumulator(MODELS).update(Y, SCORES),
    }
    for message, other in others.items():
        with pytest.raises(ValueError, match=message):
            filled().merge(other)


def test_bad_questions():
    acc = filled()
    with pytest.raises(ValueError, match="model="):
        acc.interval()
    with pytest.raises(KeyError, match="'c' is not among"):
        acc.difference("a", "c")
    with pytest.raises(ValueError, match="'auc', 'average_precision'"):
        acc.difference("a", "b", "AUROC")
    with pytest.raises(TypeError, match="one number"):
        acc.difference("a", "b", lambda model: model.confusion(0))
    with pytest.raises(ValueError, match="alternative"):
        acc.difference("a", "b", alternative="better")
    with pytest.raises(ValueError, match="from 2 to 1,024"):
        ComparisonAccumulator(MODELS, folds=1)


def test_too_little_evidence_gives_nan_or_a_wide_interval():
    def of(y=Y, scores=SCORES, clusters=USERS):
        return ComparisonAccumulator(MODELS).update(y, scores, clusters=clusters)

    separated = np.stack([Y, Y * 2.0], axis=1)
    assert 0.9 < of(scores=separated).interval(model="a").lower < 0.99
    assert 0.9 < of(scores=separated).interval("ks", model="a").lower < 0.99
    with pytest.warns(UndefinedMetricWarning, match="too few rows"):
        of(np.arange(50) == 9, np.arange(50)[:, None] * [1, 2], None).difference("a", "b")
    for acc in (
        of(clusters=7),
        of(y=Y & (USERS == 3)),
        of(Y * 0),
        of().reset(),
    ):
        with pytest.warns(UndefinedMetricWarning):
            assert np.isnan(acc.interval(model="a")[1:]).all()
    for acc in (of(clusters=7), of(y=Y & (USERS == 3))):
        with pytest.warns(UndefinedMetricWarning):
            assert np.isnan(acc.difference("a", "b")[1:]).all()


@pytest.mark.parametrize("sizes", [[100] * 4, [600] + [10] * 30])
@pytest.mark.slow
def test_a_few_clusters_give_intervals_wide_enough(sizes):
    random, truth = np.random.default_rng(0), stats.norm.cdf(1.3 / math.sqrt(2 * 1.01 + 0.16))
    counts = np.zeros(3)
    for _ in range(200):
        acc = ComparisonAccumulator(MODELS).update(**intervals.users(random, np.array(sizes)))
        estimate, gap = acc.interval(model="a"), acc.difference("a", "b")
        counts += (
            estimate.lower <= truth <= estimate.upper,
            gap.lower <= 0 <= gap.upper,
            gap.p_value > 0.05,
        )
    assert counts.min() >= 0.92 * 200


def test_models_that_rank_alike_do_not_differ():
    acc = ComparisonAccumulator(MODELS).update(Y, {"a": SCORES[:, 0], "b": SCORES[:, 0] * 2})
    assert acc.difference("a", "a") == (0, 0, 0, 0, 1)
    # They might yet differ on rows that were not drawn.
    assert acc.difference("a", "b") == pytest.approx((0, 0, 0, 0, 1), abs=0.005)


@pytest.mark.usefixtures("in_folds")
def test_models_that_differ_only_inside_a_bucket_are_not_called_alike():
    random = np.random.default_rng(0)
    y, crowd, u = random.random(50_000) < 0.3, random.random(50_000) < 0.02, random.random(50_000)
    z = random.normal(y * 1.0)
    scores = {
        "a": np.where(crowd, 0.37 + 1e-9 * (u - y), z),
        "b": np.where(crowd, 0.37 + 1e-9 * (u + y), z),
    }
    acc = ComparisonAccumulator(MODELS, adaptive=False).update(y, scores)
    with pytest.warns(WideBoundsWarning, match="beyond noise"):
        found = acc.difference("a", "b")
    assert found.lower < streamauc.delong_test(y, *scores.values()).difference < found.value == 0


def test_a_frame_with_numbers_for_names_is_read_by_name():
    by_number = ComparisonAccumulator([1, 0]).update(Y, pd.DataFrame(SCORES), clusters=USERS)
    assert by_number.difference(0, 1) == filled().difference("a", "b")


@pytest.mark.parametrize("metric", ["auc", lambda acc: acc.auc()])
@pytest.mark.usefixtures("in_folds")
def test_it_says_when_the_buckets_could_change_the_verdict(metric):
    def verdict_warnings(acc):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", WideBoundsWarning)
            acc.difference("a", "b", metric)
        return [str(w.message) for w in caught if "beyond noise" in str(w.message)]

    y, crowded = families.draw("spike", 60_000, dtype=np.float64)
    scores = {"a": crowded, "b": np.random.default_rng(1).normal(y * 0.8)}
    first = ComparisonAccumulator(MODELS, max_buckets=2048, adaptive=False).update(y, scores)
    assert "adaptive=True" in verdict_warnings(first)[0]
    adaptive = ComparisonAccumulator(MODELS, max_buckets=2048)
    for acc in (adaptive, first.second_pass().update(y, scores).second_pass()):
        assert verdict_warnings(acc.update(y, scores)) == []
        assert acc.difference("a", "b").lower > 0


def test_groups_and_windows_hold_comparisons():
    window = TimeWindow(2, 1, of=GroupedAccumulator(of=ComparisonAccumulator(MODELS)))
    times, groups = np.arange(len(Y)) * 3 // len(Y), USERS % 2
    window.update(Y, SCORES, timestamp=times, groups=groups, clusters=USERS)
    kept = (times > 0) & (groups == 1)
    alone = ComparisonAccumulator(MODELS).update(Y[kept], SCORES[kept], clusters=USERS[kept])
    assert window[1].difference("a", "b") == alone.difference("a", "b")
    assert window.by_group()["auc/b"][1] == alone["b"].auc()
    plain = TimeWindow(5, 1, of=ComparisonAccumulator(MODELS)).update(**ROWS, timestamp=times)
    assert plain.difference("a", "b") == filled().difference("a", "b")
    assert plain["a"] == filled()["a"]
