"""Comparisons of several classes or labels, against scikit-learn and a bootstrap of the users."""

import functools

import numpy as np
import pytest
from scipy import special
from sklearn import metrics

import streamauc
from streamauc import (
    ComparisonAccumulator,
    ConfusionMatrix,
    GroupedAccumulator,
    Monitor,
    MulticlassAccumulator,
    MultilabelAccumulator,
    TimeWindow,
)
from streamauc._accumulators.comparison import row_limit

ROWS = 1200
USER_COUNT = 150
_random = np.random.default_rng(0)
USERS = np.arange(ROWS) % USER_COUNT
CLASSES = _random.choice(3, ROWS, p=[0.5, 0.3, 0.2])
ONE_HOT = np.eye(3)[CLASSES]
LABELS = 1 * (_random.random((ROWS, 3)) < [0.5, 0.3, 0.2])
WEIGHTS = _random.lognormal(0, 0.5, ROWS)


def logits_for(truth):
    """Each model does better on some users than on others."""
    random = np.random.default_rng(1)
    shared = random.normal(size=(ROWS, 3))
    return {
        model: shared + truth * random.normal(shift, 1, USER_COUNT)[USERS, None]
        for model, shift in [("old", 1.0), ("new", 1.4)]
    }


PROBABILITIES = {model: special.softmax(z, axis=1) for model, z in logits_for(ONE_HOT).items()}
LOGITS = logits_for(LABELS)


def of_classes():
    return ComparisonAccumulator(["old", "new"], of=MulticlassAccumulator(3))


def of_labels():
    return ComparisonAccumulator(["old", "new"], of=MultilabelAccumulator(3))


@pytest.fixture(params=[row_limit.ROW_LIMIT, 100], ids=["kept rows", "folds"])
def either_side_of_the_limit(request, monkeypatch):
    monkeypatch.setattr(row_limit, "ROW_LIMIT", request.param)


def macro(function):
    return functools.partial(function, average="macro")


def of_top_class(function):
    return lambda y, scores, **options: function(y, scores.argmax(axis=1), **options)


@pytest.mark.usefixtures("either_side_of_the_limit")
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("metric", "oracle"),
    [
        ("auc", functools.partial(metrics.roc_auc_score, multi_class="ovr")),
        ("average_precision", metrics.average_precision_score),
        ("accuracy", of_top_class(metrics.accuracy_score)),
        ("f1", of_top_class(macro(metrics.f1_score))),
        (lambda acc: acc.top_k_accuracy(2), metrics.top_k_accuracy_score),
    ],
    ids=["auc", "average_precision", "accuracy", "f1", "function"],
)
def test_a_difference_of_classes_is_scikit_learns(metric, oracle, weights):
    old, new = (oracle(CLASSES, p, sample_weight=weights) for p in PROBABILITIES.values())
    acc = of_classes().update(CLASSES, PROBABILITIES, weights, clusters=USERS)
    found = acc.difference("new", "old", metric)
    assert found.value == pytest.approx(new - old)
    assert found.lower < found.value < found.upper


@pytest.mark.usefixtures("either_side_of_the_limit")
def test_the_metrics_of_labels_are_scikit_learns():
    acc = of_labels().update(LABELS, LOGITS, WEIGHTS)
    auc = metrics.roc_auc_score(LABELS, LOGITS["new"], sample_weight=WEIGHTS)
    f1 = metrics.f1_score(LABELS, LOGITS["new"] >= 0.5, average="macro", sample_weight=WEIGHTS)
    assert acc.interval(model="new").value == pytest.approx(auc)
    assert acc.summary()["auc/new"] == pytest.approx(auc)
    assert acc.interval("f1", model="new", threshold=0.5).value == pytest.approx(f1)
    alone = MultilabelAccumulator(3).update(LABELS, LOGITS["new"], WEIGHTS)
    assert acc["new"].summary() == pytest.approx(alone.summary())


@functools.cache
def bootstrapped_errors():
    """Return the standard errors of the gains in AUC and accuracy, and of one class's AUC."""
    random = np.random.default_rng(2)
    old, new = PROBABILITIES.values()
    gain_in_hits = 1.0 * (new.argmax(axis=1) == CLASSES) - (old.argmax(axis=1) == CLASSES)
    values = []
    for _ in range(150):
        times = random.multinomial(USER_COUNT, [1 / USER_COUNT] * USER_COUNT)[USERS]
        of_old, of_new = (
            metrics.roc_auc_score(ONE_HOT, scores, average=None, sample_weight=times)
            for scores in (old, new)
        )
        values.append(
            [np.mean(of_new - of_old), np.average(gain_in_hits, weights=times), of_old[0]]
        )
    return np.std(values, axis=0)


@pytest.mark.usefixtures("either_side_of_the_limit")
def test_the_noise_is_that_of_resampled_users():
    of_auc, of_accuracy, of_one_class = bootstrapped_errors()
    acc = of_classes().update(CLASSES, PROBABILITIES, clusters=USERS)
    assert acc.difference("new", "old").standard_error == pytest.approx(of_auc, rel=0.25)
    found = acc.difference("new", "old", "accuracy")
    assert found.standard_error == pytest.approx(of_accuracy, rel=0.25)
    lower, upper = acc["old"][0].auc_ci()
    assert upper - lower == pytest.approx(2 * 1.96 * of_one_class, rel=0.25)

    independent = of_classes().update(CLASSES, PROBABILITIES)
    assert independent.difference("new", "old").standard_error < 0.6 * of_auc


def test_a_model_that_takes_more_rows_no_longer_has_the_clusters():
    model = of_classes().update(CLASSES, PROBABILITIES, clusters=USERS)["old"]
    plain = MulticlassAccumulator(3).update(CLASSES, PROBABILITIES["old"])
    assert model[0].auc_ci() != plain[0].auc_ci()
    for acc in (model, plain):
        acc.update([0], [[1, 0, 0]])
    assert model[0].auc_ci() == plain[0].auc_ci()


@pytest.mark.parametrize("users", [None, USERS], ids=["rows", "users"])
def test_kept_rows_give_one_answer_in_any_order_split_and_naming(users):
    expected = of_classes().update(CLASSES, PROBABILITIES, clusters=users)
    parts = []
    for rows in np.array_split(np.random.default_rng(3).permutation(ROWS), 7):
        scores = {model: p[rows] for model, p in PROBABILITIES.items()}
        keys = None if users is None else [f"user {user}" for user in users[rows]]
        parts.append(of_classes().update(CLASSES[rows], scores, clusters=keys).to_bytes())
    merged = streamauc.merge_all(map(streamauc.from_bytes, parts))
    assert merged.difference("new", "old") == pytest.approx(expected.difference("new", "old"))


def test_past_the_limit_clusters_give_the_same_bytes_however_the_rows_are_split(monkeypatch):
    monkeypatch.setattr(row_limit, "ROW_LIMIT", 500)
    whole = of_labels().update(LABELS, LOGITS, clusters=USERS)
    parts = [
        of_labels().update(
            LABELS[rows], {model: z[rows] for model, z in LOGITS.items()}, clusters=USERS[rows]
        )
        for rows in np.split(np.arange(ROWS)[::-1], [100, 900])
    ]
    assert streamauc.merge_all(parts).to_bytes() == whole.to_bytes()
    reopened = streamauc.from_bytes(whole.to_bytes())
    assert reopened.difference("new", "old") == whole.difference("new", "old")


def test_equal_models_do_not_differ():
    acc = of_classes().update(CLASSES, dict.fromkeys(["old", "new"], PROBABILITIES["old"]))
    found = acc.difference("new", "old")
    assert (found.value, found.standard_error, found.p_value) == (0, 0, 1)


def test_groups_of_one_model_give_each_group_an_interval_for_its_classes():
    acc = GroupedAccumulator(of=ComparisonAccumulator(["old"], of=MulticlassAccumulator(3)))
    table = acc.update(CLASSES, PROBABILITIES["old"], groups=USERS % 2).by_group()
    assert (table["ci_lower/old"] < table["auc/old"]).all()
    assert table["ci_upper/old"][1] == acc[1].interval().upper


def test_a_bad_score_names_its_model_and_counts_no_row():
    acc = of_classes()
    broken = PROBABILITIES["new"].copy()
    broken[700, 1] = np.nan
    with pytest.raises(ValueError, match=r"for the model 'new'.*NaN"):
        acc.update(CLASSES, {"old": PROBABILITIES["old"], "new": broken})
    assert acc == of_classes()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: of_classes().update(CLASSES, PROBABILITIES["old"]), "pass a dict"),
        (lambda: of_classes().update(CLASSES, logits_for(ONE_HOT)), "softmax"),
        (lambda: of_labels().interval("accuracy", model="old"), "needs a threshold"),
        (lambda: of_classes() + of_labels(), "merge"),
        (lambda: of_classes() + ComparisonAccumulator(["old", "new"]), "merge"),
        (lambda: ComparisonAccumulator(["a"], of=ConfusionMatrix()), "cannot hold"),
        (
            lambda: ComparisonAccumulator(["a"], of=MulticlassAccumulator(3, one_vs_one=True)),
            "leave out one_vs_one",
        ),
        (lambda: Monitor(TimeWindow(60, 10, of=of_classes())), "only models of two classes"),
    ],
)
def test_what_cannot_be_compared_is_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
