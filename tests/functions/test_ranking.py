"""Each function gives what scikit-learn's gives, and refuses what it refuses."""

import inspect
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import datasets, linear_model, metrics, model_selection

import streamauc

NAMES = ["roc_auc_score", "average_precision_score", "roc_curve", "precision_recall_curve"]
B = [0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9]


def outcome(function, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return function(*arguments, **options)
        except (ValueError, NotImplementedError) as error:
            return ValueError if isinstance(error, ValueError) else NotImplementedError


def reference(name, y, s, **options):
    """scikit-learn 1.10 rounds its counts to the scores' type, so it is given them as float64."""
    narrow = isinstance(s, np.ndarray) and s.dtype in (np.float16, np.float32)
    result = outcome(getattr(metrics, name), y, s.astype(np.float64) if narrow else s, **options)
    if narrow and name == "precision_recall_curve" and isinstance(result, tuple):
        return *result[:2], result[2].astype(s.dtype)
    return result


def assert_alike(name, y, s, **options):
    theirs = reference(name, y, s, **options)
    ours = outcome(getattr(streamauc, name), y, s, **options)
    if isinstance(theirs, type) or isinstance(ours, type):
        assert ours is theirs
        return
    assert isinstance(ours, tuple) == isinstance(theirs, tuple)
    pairs = zip(ours, theirs, strict=True) if isinstance(theirs, tuple) else [(ours, theirs)]
    for found, expected in pairs:
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)
        assert np.shape(found) == np.shape(expected)
        assert np.ndim(expected) == 0 or found.dtype == expected.dtype


@pytest.mark.parametrize("name", NAMES)
def test_the_arguments_are_the_same(name):
    ours, theirs = (
        [
            (p.name, p.kind, p.default)
            for p in inspect.signature(getattr(m, name)).parameters.values()
        ]
        for m in (streamauc, metrics)
    )
    assert ours == theirs


def column(draw, values, size):
    return np.array(draw(st.lists(st.sampled_from(values), min_size=size, max_size=size)))


def weights(draw, size):
    drawn = column(draw, [0, 0.5, 1, 3], size)
    return drawn if drawn.any() and draw(st.booleans()) else None


@pytest.mark.parametrize("name", NAMES)
@given(st.data())
def test_one_column_of_scores(name, data):
    pytest.importorskip("sklearn", minversion="1.9")  # whose conventions these follow
    draw = data.draw
    size = draw(st.integers(1, 25))
    labels = draw(st.sampled_from([[0, 1], [-1, 1], [1, 2], ["a", "b"], [False, True], [0, 1, 2]]))
    dtype = draw(st.sampled_from([np.float32, np.float64, np.int64]))
    options = {"sample_weight": weights(draw, size)}
    if name == "roc_auc_score":
        options["max_fpr"] = draw(st.sampled_from([None, 0.1, 0.5, 1]))
    elif draw(st.booleans()):
        options["pos_label"] = draw(st.sampled_from(labels))
    if "curve" in name:
        options["drop_intermediate"] = draw(st.booleans())
    y, s = column(draw, labels, size), column(draw, np.arange(-9, 9) / 3, size).astype(dtype)
    if options.get("max_fpr") and options["sample_weight"] is not None:
        options["sample_weight"] += 1  # scikit-learn crashes if one class has no weight
    assert_alike(name, y, s, **options)


@pytest.mark.parametrize("name", NAMES[:2])
@given(st.data())
def test_several_columns_of_scores(name, data):
    pytest.importorskip("sklearn", minversion="1.9")  # whose conventions these follow
    draw = data.draw
    size, width = draw(st.integers(4, 12)), draw(st.integers(3, 4))
    s = column(draw, [1.0, 2.0, 3.0], size * width).reshape(size, width)
    s /= s.sum(axis=1, keepdims=True)
    classes = draw(st.sampled_from([[0, 1, 2, 3], list("abcd"), None]))
    if classes is None:
        y = column(draw, [0, 1], s.size).reshape(s.shape)
        y[0, 0] = 1
    else:
        y = column(draw, classes[:width], size)
        y[:3] = classes[:3]
    options = {"average": draw(st.sampled_from(["macro", "weighted", "micro", "samples", None]))}
    if draw(st.booleans()):
        options["sample_weight"] = np.append(1, column(draw, [0, 0.5, 3], size - 1))
    if name == "roc_auc_score":
        options["multi_class"] = draw(st.sampled_from(["ovr", "ovr", "ovo", "raise"]))
        options["labels"] = draw(st.sampled_from([None, classes and classes[:width]]))
        if "sample_weight" not in options:
            options["max_fpr"] = draw(st.sampled_from([None, None, None, 0.4]))
    assert_alike(name, y, s, **options)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("y", "s"),
    [
        B,
        (pd.Series(B[0], dtype="category"), pd.Series(B[1], index=[3, 2, 1, 0])),
        (np.array(B[0], float)[:, None], np.array(B[1])[:, None]),
        (B[0], [True, True, False, True]),
        ([], []),
        (B[0], B[1][:3]),
        (B[1], B[1]),
        ([0, 1, np.nan, 1], B[1]),
        (B[0], [0, 1, np.nan, 1]),
        (B[0], [0, 1, np.inf, 1]),
        (B[0], np.array([B[1], B[1]]).T),
        ([0, 1, 2], np.ones((3, 3))),
    ],
)
def test_containers_and_bad_input(name, y, s):
    if len(y) == 0:  # where scikit-learn mostly fails with an IndexError
        assert outcome(getattr(streamauc, name), y, s) is ValueError
    else:
        assert_alike(name, y, s)


def test_the_deliberate_differences():
    with pytest.raises(ValueError, match="negative"):
        streamauc.roc_auc_score(*B, sample_weight=[1, -1, 1, 1])
    with pytest.raises(ValueError, match="2\\^53"):
        streamauc.roc_auc_score([0, 1], [2**53, 2**53 + 1])
    with pytest.warns(streamauc.UndefinedMetricWarning):
        assert np.isnan(streamauc.roc_auc_score(np.zeros((2, 2)), np.eye(2), average="weighted"))


def test_undefined_results_follow_scikit_learn_but_are_never_silent():
    with pytest.warns(streamauc.UndefinedMetricWarning):
        assert np.isnan(streamauc.roc_auc_score([1, 1], [0.1, 0.2]))
    with pytest.warns(streamauc.UndefinedMetricWarning):
        assert streamauc.average_precision_score([0, 0], [0.1, 0.2]) == 0
    for curve in (streamauc.roc_curve, streamauc.precision_recall_curve):
        with pytest.warns(streamauc.UndefinedMetricWarning):
            curve([0, 0], [0.1, 0.2])


@pytest.mark.parametrize("name", NAMES)
def test_far_more_distinct_scores_than_the_default_budget(name):
    random = np.random.default_rng(0)
    y = random.integers(0, 2, 200_000)
    assert_alike(name, y, random.standard_normal(200_000) + y)


@pytest.mark.parametrize("name", NAMES)
def test_more_rows_than_float16_can_count(name):
    random = np.random.default_rng(0)
    y = random.integers(0, 2, 200_000)
    assert_alike(name, y, (random.standard_normal(200_000) + y).astype(np.float16))


def test_it_works_as_a_scorer():
    x, y = datasets.make_classification(random_state=0)
    scorer = metrics.make_scorer(streamauc.roc_auc_score, response_method="decision_function")
    model = linear_model.LogisticRegression()
    ours, theirs = (
        model_selection.cross_val_score(model, x, y, scoring=s) for s in (scorer, "roc_auc")
    )
    assert ours == pytest.approx(theirs)


@pytest.mark.parametrize("score", [0.25, 0.5])
def test_input_with_several_faults_gets_the_same_error(score):
    assert_alike(
        "roc_auc_score", [0, 1, 2], np.full((3, 4), score), multi_class="ovo", average=None
    )
