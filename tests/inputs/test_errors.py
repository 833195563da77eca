"""Bad input gets an error that names the cause, and changes nothing."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from streamauc import BinaryAccumulator

NAN = float("nan")
Y, S = np.array([0, 1, 0]), np.array([0.1, 0.2, 0.3])
NULLS = [
    [1, None, 0],
    np.array([1, NAN, 0]),
    np.ma.array([1, 1, 0], mask=[0, 1, 0]),
    pd.Series([1, None, 0], dtype="Int64"),
    pd.Series([True, None, False], dtype="boolean"),
    pl.Series([1, None, 0]),
    pl.Series([True, None, False]),
    pa.array([1, None, 0]),
    pa.array([1.0, None, 0.0]),
]

BAD_BATCHES = [
    *(((nulls, S), "y_true has a NaN or null label at row 1") for nulls in NULLS),
    *(((Y, nulls), "y_score has 1 NaN or null value, at row 1") for nulls in NULLS),
    *(((Y, S, nulls), "sample_weight has 1 NaN or null value, at row 1") for nulls in NULLS),
    ((Y, np.array([-np.inf, NAN, NAN])), "y_score has 2 NaN or null values, first at row 1; drop"),
    ((["a", "b", "a"], S), "label 'a' at row 0.*pos_label"),
    ((["0", "1", "0"], S), "label '0' at row 0.*pos_label"),
    ((Y + 1, S), "label 2 at row 1.*pos_label"),
    ((np.array([0, -1, 1]), S), "label -1 at row 1, a third label"),
    ((np.array([0, 0.7, 1]), S), "0.7 at row 1.*soft labels"),
    ((np.array([0, np.inf, 1]), S), "inf at row 1"),
    ((S, Y), "y_true comes before y_score"),
    ((Y.astype("datetime64[ns]"), S), "no class label"),
    ((Y.astype("timedelta64[ns]"), S), "no class label"),
    ((Y, np.ones((3, 2))), r"positive class's column, such as y_score\[:, 1\]"),
    ((1, [0.4, 0.6]), "positive class's column"),
    ((Y, S[:2]), r"y_score has shape \(2,\) but y_true has shape \(3,\)"),
    ((Y, 0.5), "shape"),
    ((Y, []), "shape"),
    ((np.ones((2, 3)), np.ones((3, 2))), "shape"),
    ((np.ones((2, 3)), np.ones(6)), "shape"),
    ((Y, S, 2.0), "sample_weight has shape"),
    (([[0], [0, 1]], S), "y_true has rows of unequal lengths"),
    ((Y, ["0.1", "0.2", "0.3"]), "y_score must hold real numbers"),
    ((Y, S.astype(str)), "y_score must hold real numbers"),
    ((Y, S + 1j), "y_score must hold real numbers"),
    ((Y, Y.astype("datetime64[s]")), "y_score must hold real numbers"),
    ((Y, pd.Series([[0.1, 0.9]] * 3)), "y_score must hold real numbers"),
    ((Y, np.array([0, 2**53 + 1, 0])), "float64 cannot hold.*row 1"),
    ((Y, np.array([0, -(2**63), 0])), "float64 cannot hold.*row 1"),
    ((Y, np.array([0, 2**64 - 1, 0], np.uint64)), "float64 cannot hold.*row 1"),
    ((Y, [0.5, 2**53 + 1, 0]), "float64 cannot hold.*row 1"),
    ((Y, [0.5, 10**400, 0]), "float64 cannot hold.*row 1"),
    ((Y, [0.5, Decimal(2**53 + 1), 0]), "float64 cannot hold.*row 1"),
    ((Y, S, [1, -1, 1]), "1 negative value, at row 1"),
    ((Y, S, [1, np.inf, 1]), "1 infinite value, at row 1"),
    ((Y, S, [1, 1e101, 1]), r"above 1e\+100, at row 1; divide"),
]


@pytest.mark.parametrize(("batch", "message"), BAD_BATCHES)
@pytest.mark.parametrize("seen", [0, 3], ids=["first batch", "later batch"])
def test_bad_batches(batch, message, seen):
    acc = BinaryAccumulator().update(Y[:seen], S[:seen])
    with pytest.raises(ValueError, match=message):
        acc.update(*batch)
    assert acc == BinaryAccumulator().update(Y[:seen], S[:seen])


@pytest.mark.skipif(np.finfo(np.longdouble).nmant <= 52, reason="long double is float64 here")
def test_a_long_double_that_float64_would_round():
    with pytest.raises(ValueError, match="float64 cannot hold"):
        BinaryAccumulator().update(1, np.longdouble(1) / 3)


@pytest.mark.parametrize("values", [iter([0, 1]), {0, 1}, {"a": 1}])
def test_things_that_are_not_arrays(values):
    with pytest.raises(TypeError, match=r"y_true is a .*pass a list"):
        BinaryAccumulator().update(values, [0.1, 0.2])


@pytest.mark.parametrize(
    ("pos_label", "labels", "message"),
    [
        ("poor", ["Good", "Poor", "Good"], "third label.*pos_label is right"),
        (1, ["1", "1", "1"], "all strings or all numbers"),
        ("1", [1, 1, 1], "all strings or all numbers"),
        ("a", ["a", NAN, "a"], "null label at row 1"),
        ("a", pd.Series(["a", None, "b"], dtype="string"), "null label at row 1"),
        ("a", pl.Series(["a", None, "b"]), "null label at row 1"),
        (1, [1, 0.7, 1], "soft labels"),
        (2**24 + 1, np.array([2**24, 0, 0], np.float32), "third label"),
    ],
)
def test_bad_labels_with_a_pos_label(pos_label, labels, message):
    with pytest.raises(ValueError, match=message):
        BinaryAccumulator(pos_label=pos_label).update(labels, S)


def test_a_third_label_in_a_later_batch():
    acc = BinaryAccumulator(pos_label="a").update("b", 0.1)
    with pytest.raises(ValueError, match="'c' at row 0, a third label beside 'a'"):
        acc.update("c", 0.2)


def test_a_fault_deep_in_a_large_batch_gives_the_callers_own_row_and_changes_nothing():
    labels, scores, weights = np.arange(300_000) % 3, np.zeros(300_000), np.arange(300_000) % 7
    scores[299_998] = NAN
    acc = BinaryAccumulator(ignore_label=2)
    with pytest.raises(ValueError, match="at row 299998"):
        acc.update(labels, scores, weights)
    assert acc == BinaryAccumulator(ignore_label=2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        *(({"max_buckets": n}, "max_buckets must be") for n in (3, 0, -1, 1e4, True, "100")),
        ({"thresholds": 200}, "No grid is needed"),
        ({"thresholds": [0.1, NAN]}, "cannot be NaN"),
        ({"thresholds": ["high"]}, "real numbers"),
        ({"pos_label": 0.5}, "pos_label must be"),
        ({"ignore_label": NAN}, "ignore_label must be"),
        ({"ignore_label": [2, None]}, "ignore_label must be"),
        ({"ignore_label": [1, 2]}, "is the positive label"),
        ({"ignore_label": True}, "is the positive label"),
        ({"pos_label": "a", "ignore_label": "a"}, "is the positive label"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        BinaryAccumulator(**settings)


def test_bad_queries():
    acc = BinaryAccumulator().update(Y, S)
    for max_fpr in (0, -0.1, 1.1, NAN, "0.1"):
        with pytest.raises(ValueError, match="max_fpr must be"):
            acc.auc(max_fpr=max_fpr)
    for threshold in (NAN, None, [0.1, NAN], "0.5", 2**53 + 1):
        for query in (acc.confusion, acc.confusion_bounds):
            with pytest.raises(ValueError, match="threshold"):
                query(threshold)
    with pytest.raises(ValueError, match="one threshold"):
        acc.summary(threshold=[0.1, 0.2])
