"""How a batch is read. Bad input gets an error that names the cause, and changes nothing."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from streamauc import BinaryAccumulator, InputError

NAN = float("nan")
Y = np.array([0, 1, 0])
S = np.array([0.1, 0.2, 0.3])
#: The ways in which row 1 can be missing.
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
    ((Y, pd.Series([[0.1, 0.9]] * 3)), "positive class's column"),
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


#: A later batch may take the quick check, since the negative label is known by then.
first_or_later = pytest.mark.parametrize("rows_before", [0, 3], ids=["first batch", "later batch"])


def assert_refused(batch, message, rows_before):
    acc = BinaryAccumulator().update(Y[:rows_before], S[:rows_before])
    with pytest.raises(ValueError, match=message):
        acc.update(*batch)
    assert acc == BinaryAccumulator().update(Y[:rows_before], S[:rows_before])


@first_or_later
@pytest.mark.parametrize(("batch", "message"), BAD_BATCHES)
def test_a_bad_batch_is_refused_and_changes_nothing(batch, message, rows_before):
    assert_refused(batch, message, rows_before)


@first_or_later
@pytest.mark.parametrize("nulls", NULLS)
def test_a_null_in_any_argument_is_refused(nulls, rows_before):
    assert_refused((nulls, S), "y_true has a NaN or null label at row 1", rows_before)
    assert_refused((Y, nulls), "y_score has 1 NaN or null value, at row 1", rows_before)
    assert_refused((Y, S, nulls), "sample_weight has 1 NaN or null value, at row 1", rows_before)


@pytest.mark.skipif(np.finfo(np.longdouble).nmant <= 52, reason="long double is float64 here")
def test_a_long_double_that_float64_would_round_is_refused():
    with pytest.raises(ValueError, match="float64 cannot hold"):
        BinaryAccumulator().update(1, np.longdouble(1) / 3)


def test_a_fault_deep_in_a_large_batch_is_named_by_the_row_that_the_caller_knows():
    labels = np.arange(300_000) % 3
    weights = np.arange(300_000) % 7
    scores = np.zeros(300_000)
    scores[299_998] = NAN
    acc = BinaryAccumulator(ignore_label=2)
    with pytest.raises(InputError, match="at least 1 NaN or null value, at row 299998") as caught:
        acc.update(labels, scores, weights)
    assert caught.value.row == 299_998
    assert acc == BinaryAccumulator(ignore_label=2)


@pytest.mark.parametrize(
    "batch",
    [([], []), ([], [], []), (np.empty((0, 1)), np.empty(0)), ([9, 9], [0.1, None], [1, -1])],
)
@first_or_later
def test_a_batch_with_nothing_to_count_changes_nothing(batch, rows_before):
    acc = BinaryAccumulator(ignore_label=9).update(Y[:rows_before], S[:rows_before])
    before = acc.copy()
    assert acc.update(*batch) == before


@pytest.mark.parametrize("repeats", [1, 10_000, 70_000])
@pytest.mark.parametrize("arguments", [2, 3], ids=["plain", "weighted"])
def test_the_caller_may_overwrite_its_arrays(repeats, arguments):
    def make_batch():
        return [np.tile(column, repeats) for column in (Y == 1, S, S)[:arguments]]

    batch = make_batch()
    acc = BinaryAccumulator().update(0, 0.3).update(*batch)
    for column in batch:
        column[:] = 1
    assert acc == BinaryAccumulator().update(0, 0.3).update(*make_batch())
