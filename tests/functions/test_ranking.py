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
LABELS = [0, 1, 0, 1]
SCORES = [0.2, 0.3, 0.6, 0.9]


def outcome(function, *arguments, **options):
    """Return the function's result, or the class of the error that it raises."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return function(*arguments, **options)
        except ValueError:
            return ValueError
        except NotImplementedError:
            return NotImplementedError


def sklearn_outcome(name, y_true, y_score, **options):
    """scikit-learn 1.10 rounds its counts to the scores' type, so it is given them as float64."""
    function = getattr(metrics, name)
    if not (isinstance(y_score, np.ndarray) and y_score.dtype in (np.float16, np.float32)):
        return outcome(function, y_true, y_score, **options)
    result = outcome(function, y_true, y_score.astype(np.float64), **options)
    if name == "precision_recall_curve" and isinstance(result, tuple):
        precision, recall, thresholds = result
        return precision, recall, thresholds.astype(y_score.dtype)
    return result


def assert_same_as_sklearn(name, y_true, y_score, **options):
    theirs = sklearn_outcome(name, y_true, y_score, **options)
    ours = outcome(getattr(streamauc, name), y_true, y_score, **options)
    if isinstance(theirs, type) or isinstance(ours, type):
        assert ours is theirs
        return
    assert isinstance(ours, tuple) == isinstance(theirs, tuple)
    pairs = zip(ours, theirs, strict=True) if isinstance(theirs, tuple) else [(ours, theirs)]
    for found, expected in pairs:
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)
        assert np.shape(found) == np.shape(expected)
        if np.ndim(expected) > 0:
            assert found.dtype == expected.dtype


def parameters_of(function):
    parameters = inspect.signature(function).parameters.values()
    return [(parameter.name, parameter.kind, parameter.default) for parameter in parameters]


@pytest.mark.parametrize("name", NAMES)
def test_the_arguments_are_the_same(name):
    assert parameters_of(getattr(streamauc, name)) == parameters_of(getattr(metrics, name))


def column(draw, values, size):
    return np.array(draw(st.lists(st.sampled_from(values), min_size=size, max_size=size)))


def weights(draw, size):
    drawn = column(draw, [0, 0.5, 1, 3], size)
    return drawn if drawn.any() and draw(st.booleans()) else None


@pytest.mark.parametrize("name", NAMES)
@given(st.data())
def test_one_column_of_scores_gives_the_same_result(name, data):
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
    y = column(draw, labels, size)
    s = column(draw, np.arange(-9, 9) / 3, size).astype(dtype)
    if options.get("max_fpr") and options["sample_weight"] is not None:
        options["sample_weight"] += 1  # scikit-learn crashes if one class has no weight
    assert_same_as_sklearn(name, y, s, **options)


@pytest.mark.parametrize("name", NAMES[:2])
@given(st.data())
def test_several_columns_of_scores_give_the_same_result(name, data):
    pytest.importorskip("sklearn", minversion="1.9")  # whose conventions these follow
    draw = data.draw
    size = draw(st.integers(4, 12))
    width = draw(st.integers(3, 4))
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
        all_classes = None if classes is None else classes[:width]
        options["labels"] = draw(st.sampled_from([None, all_classes]))
        if "sample_weight" not in options:
            options["max_fpr"] = draw(st.sampled_from([None, None, None, 0.4]))
    assert_same_as_sklearn(name, y, s, **options)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("y", "s"),
    [
        (LABELS, SCORES),
        (pd.Series(LABELS, dtype="category"), pd.Series(SCORES, index=[3, 2, 1, 0])),
        (np.array(LABELS, float)[:, None], np.array(SCORES)[:, None]),
        (LABELS, [True, True, False, True]),
        (LABELS, SCORES[:3]),
        (SCORES, SCORES),
        ([0, 1, np.nan, 1], SCORES),
        (LABELS, [0, 1, np.nan, 1]),
        (LABELS, [0, 1, np.inf, 1]),
        (LABELS, np.array([SCORES, SCORES]).T),
        ([0, 1, 2], np.ones((3, 3))),
    ],
)
def test_the_same_containers_are_taken_and_the_same_input_is_refused(name, y, s):
    assert_same_as_sklearn(name, y, s)


@pytest.mark.parametrize("name", NAMES)
def test_empty_input_is_refused(name):
    # scikit-learn mostly fails here with an IndexError.
    with pytest.raises(ValueError, match="with some rows"):
        getattr(streamauc, name)([], [])


@pytest.mark.parametrize("curve", [streamauc.roc_curve, streamauc.precision_recall_curve])
@pytest.mark.parametrize("wrap", [list, np.array])
def test_labels_that_are_bytes_raise_both_a_type_error_and_a_value_error(curve, wrap):
    with pytest.raises(TypeError, match="labels represented as bytes") as caught:
        curve(wrap([b"no", b"yes"]), [0.1, 0.2])
    assert isinstance(caught.value, ValueError)


def test_unlike_in_scikit_learn_negative_weights_and_rounded_scores_are_refused():
    with pytest.raises(ValueError, match="negative"):
        streamauc.roc_auc_score(LABELS, SCORES, sample_weight=[1, -1, 1, 1])
    with pytest.raises(ValueError, match=r"2\^53"):
        streamauc.roc_auc_score([0, 1], [2**53, 2**53 + 1])


def test_unlike_in_scikit_learn_a_weighted_average_without_positives_is_nan():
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
def test_it_is_exact_with_far_more_distinct_scores_than_the_default_budget(name):
    random = np.random.default_rng(0)
    y = random.integers(0, 2, 200_000)
    assert_same_as_sklearn(name, y, random.standard_normal(200_000) + y)


@pytest.mark.parametrize("name", NAMES)
def test_it_is_exact_with_more_rows_than_float16_can_count(name):
    random = np.random.default_rng(0)
    y = random.integers(0, 2, 200_000)
    assert_same_as_sklearn(name, y, (random.standard_normal(200_000) + y).astype(np.float16))


@pytest.mark.parametrize("average", ["macro", "weighted"])
@pytest.mark.parametrize("multi_class", ["ovr", "ovo"])
def test_classes_of_unequal_sizes_are_averaged_alike(multi_class, average):
    labels = np.repeat([0, 1, 2], [30, 10, 3])
    scores = np.random.default_rng(0).dirichlet([1, 1, 1], len(labels))
    options = {"multi_class": multi_class, "average": average}
    expected = metrics.roc_auc_score(labels, scores, **options)
    assert streamauc.roc_auc_score(labels, scores, **options) == pytest.approx(expected, abs=1e-12)


def test_it_works_as_a_scorer():
    x, y = datasets.make_classification(random_state=0)
    scorer = metrics.make_scorer(streamauc.roc_auc_score, response_method="decision_function")
    model = linear_model.LogisticRegression()
    ours = model_selection.cross_val_score(model, x, y, scoring=scorer)
    theirs = model_selection.cross_val_score(model, x, y, scoring="roc_auc")
    assert ours == pytest.approx(theirs)


@pytest.mark.parametrize("score", [0.25, 0.5])
def test_input_with_several_faults_gets_the_same_error(score):
    assert_same_as_sklearn(
        "roc_auc_score", [0, 1, 2], np.full((3, 4), score), multi_class="ovo", average=None
    )


@pytest.mark.parametrize("weighted", [False, True])
def test_results_match_on_more_scores_than_are_summed_at_a_time(weighted):
    random = np.random.default_rng(0)
    labels = random.integers(0, 2, 100_000)
    scores = random.standard_normal(len(labels)) + labels
    weights = random.random(len(labels)) if weighted else None
    for name in ("roc_curve", "precision_recall_curve"):
        options = {"sample_weight": weights, "drop_intermediate": not weighted}
        ours = getattr(streamauc, name)(labels, scores, **options)
        theirs = getattr(metrics, name)(labels, scores, **options)
        for our_column, their_column in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(our_column, their_column, rtol=1e-11)
    ours = streamauc.average_precision_score(labels, scores, sample_weight=weights)
    theirs = metrics.average_precision_score(labels, scores, sample_weight=weights)
    assert ours == pytest.approx(theirs, rel=1e-11)
