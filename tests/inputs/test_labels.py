"""Which rows are positive, which are ignored, and which labels are refused."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streamauc
from streamauc import (
    BinaryAccumulator,
    ConfusionMatrix,
    MulticlassAccumulator,
    MultilabelAccumulator,
    SlidingWindow,
)

LABELS = np.array([0, 1, 0, 1])
SCORES = np.array([0.125, 0.25, 0.5, 0.875])
#: The last two are those of ignored rows, which may hold anything.
PADDED_SCORES = np.append(SCORES, [np.nan, np.nan])


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int8, np.uint64, np.float32])
def test_a_label_is_the_same_in_any_type(dtype):
    labels = LABELS.astype(dtype)
    expected = BinaryAccumulator(ignore_label=-100.0).update(LABELS, SCORES)
    assert BinaryAccumulator(ignore_label=-100).update(labels, SCORES) == expected
    assert BinaryAccumulator(pos_label=False).update(labels, SCORES).auc() == 1 / 4


def test_the_negative_label_may_be_minus_one():
    assert BinaryAccumulator().update(2 * LABELS - 1, SCORES).auc() == 3 / 4


@pytest.mark.parametrize(
    "wrap",
    [list, np.array, pd.Series, pd.Categorical, pl.Series, pa.array],
    ids=lambda wrap: wrap.__module__,
)
def test_labels_may_be_strings(wrap):
    acc = BinaryAccumulator(pos_label=np.str_("yes"), ignore_label="?")
    acc.update(wrap(["no", "yes", "no", "yes", "?", "?"]), PADDED_SCORES)
    assert acc.n == 4
    assert acc.auc() == 3 / 4
    assert acc.pos_label == "yes"


@pytest.mark.parametrize(
    ("ignored", "padding"), [([255, 254], [254, 255]), (0.5, [0.5, 0.5]), ({0.1, 7}, [0.1, 7])]
)
def test_every_kind_ignores_several_labels_and_fractions(ignored, padding):
    labels = np.append(LABELS, padding).astype(np.float32)
    for kind in (BinaryAccumulator, partial(SlidingWindow, 9), partial(MultilabelAccumulator, 1)):
        reopened = streamauc.from_bytes(kind(ignore_label=ignored).to_bytes())
        assert reopened.update(labels, PADDED_SCORES).auc() == 3 / 4

    columns = np.stack([-PADDED_SCORES, PADDED_SCORES], axis=1)
    classes = MulticlassAccumulator(2, softmax=False, ignore_label=ignored)
    assert classes.update(labels, columns).auc() == 3 / 4
    assert ConfusionMatrix(ignore_label=ignored).update(labels, [0] * 6).n == 4


def test_a_fraction_that_rounds_to_a_label_does_not_hide_that_label():
    acc = BinaryAccumulator(ignore_label=0.99999)
    assert acc.update(LABELS.astype(np.float16), SCORES).n == 4


def test_ignored_labels_are_kept_in_one_form():
    assert BinaryAccumulator(ignore_label=[255, 254.0]).ignore_label == (254, 255)
    assert BinaryAccumulator(ignore_label=[9]) == BinaryAccumulator(ignore_label=9)


@pytest.mark.parametrize(
    ("pos_label", "labels", "message"),
    [
        ("poor", ["Good", "Poor", "Good"], "third label.*pos_label is right"),
        (1, ["1", "1", "1"], "all strings or all numbers"),
        ("1", [1, 1, 1], "all strings or all numbers"),
        ("a", ["a", np.nan, "a"], "null label at row 1"),
        ("a", pd.Series(["a", None, "b"], dtype="string"), "null label at row 1"),
        ("a", pl.Series(["a", None, "b"]), "null label at row 1"),
        (1, [1, 0.7, 1], "soft labels"),
        (2**24 + 1, np.array([2**24, 0, 0], np.float32), "third label"),
    ],
)
def test_labels_that_do_not_fit_the_pos_label_are_refused(pos_label, labels, message):
    acc = BinaryAccumulator(pos_label=pos_label)
    with pytest.raises(ValueError, match=message):
        acc.update(labels, SCORES[:3])


def test_a_third_label_in_a_later_batch_is_refused():
    acc = BinaryAccumulator(pos_label="a").update("b", 0.1)
    with pytest.raises(ValueError, match="'c' at row 0, a third label beside 'a'"):
        acc.update("c", 0.2)
