"""A column with a list in each row is read as a matrix."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score

import streamauc
from streamauc import MulticlassAccumulator, MultilabelAccumulator
from streamauc._inputs.columns import CHUNK_ROWS

random = np.random.default_rng(0)
SCORES = random.dirichlet([1, 1, 1], 50)
CLASSES = random.integers(0, 3, 50)
ENTRIES = random.integers(0, 2, (50, 3))


def series_of_arrays(rows):
    arrays = [None if row is None else np.array(row) for row in rows]
    return pd.Series(arrays, index=range(len(rows), 0, -1))


def arrow_slice(rows):
    return pa.array([rows[-1], *rows])[1:]


#: Each makes a column from a list of lists, whose lengths may differ.
ANY_LENGTHS = {
    "polars": pl.Series,
    "arrow": pa.array,
    "arrow slice": arrow_slice,
    "arrow chunks": lambda rows: pa.chunked_array([arrow_slice(rows)[:1], arrow_slice(rows)[1:]]),
    "arrow view": lambda rows: pa.array(rows, pa.list_view(pa.float64())),
    "pandas lists": pd.Series,
    "pandas arrays": series_of_arrays,
    "pandas arrow": lambda rows: pd.Series(rows, dtype=pd.ArrowDtype(pa.list_(pa.float64()))),
    "objects": lambda rows: series_of_arrays(rows).to_numpy(),
}
COLUMNS = ANY_LENGTHS | {
    "polars array": lambda rows: pl.Series(rows).list.to_array(3),
    "arrow fixed": lambda rows: pa.array(rows, pa.list_(pa.float64(), 3)),
}


@pytest.mark.parametrize("make", COLUMNS.values(), ids=COLUMNS)
def test_lists_are_the_scores_of_classes_or_labels(make):
    scores = make(SCORES.tolist())
    expected = roc_auc_score(CLASSES, SCORES, multi_class="ovr")
    assert MulticlassAccumulator(3).update(CLASSES, scores).auc() == pytest.approx(expected)
    assert streamauc.roc_auc_score(CLASSES, scores, multi_class="ovr") == pytest.approx(expected)
    multilabel = MultilabelAccumulator(3).update(make(ENTRIES.tolist()), scores)
    assert multilabel.auc() == pytest.approx(roc_auc_score(ENTRIES, SCORES))
    assert MulticlassAccumulator(3).update([], scores[:0]).n == 0


@pytest.mark.parametrize("name", ["polars", "polars array", "arrow", "pandas lists"])
def test_a_column_may_be_longer_than_a_chunk(name):
    repeats = CHUNK_ROWS // len(SCORES) + 1
    scores = np.tile(SCORES, (repeats, 1))
    classes = np.tile(CLASSES, repeats)
    found = MulticlassAccumulator(3).update(classes, COLUMNS[name](scores.tolist()))
    assert found == MulticlassAccumulator(3).update(classes, scores)


@pytest.mark.parametrize("make", ANY_LENGTHS.values(), ids=ANY_LENGTHS)
def test_uneven_lists_are_refused_though_their_values_would_fill_the_rows(make):
    scores = make([[0.2, 0.3, 0.5], [0.5, 0.5], [0.1, 0.2, 0.3, 0.4]])
    with pytest.raises(streamauc.InputError, match="unequal lengths: a list of 2 at row 1"):
        MulticlassAccumulator(3).update([0, 1, 2], scores)


@pytest.mark.parametrize("make", COLUMNS.values(), ids=COLUMNS)
def test_a_null_list_is_a_row_of_nulls(make):
    scores = make([None, [0.2, 0.3, 0.5], [0.1, 0.8, 0.1]])
    with pytest.raises(streamauc.InputError, match="null values, first at row 0"):
        MulticlassAccumulator(3).update([0, 1, 2], scores)
    assert MulticlassAccumulator(3, ignore_label=-1).update([-1, 1, 2], scores).n == 2


def test_a_wrong_width_is_named():
    with pytest.raises(ValueError, match=r"shape \(50, 3\).*4 classes"):
        MulticlassAccumulator(4).update(CLASSES, pl.Series(SCORES.tolist()))
    with pytest.raises(ValueError, match="positive class's column"):
        streamauc.BinaryAccumulator().update([0, 1], pl.Series([[0.3, 0.7], [0.4, 0.6]]))


def test_a_monitor_takes_lists():
    window = streamauc.TimeWindow(60, 10, of=MultilabelAccumulator(3))
    with streamauc.Monitor(window) as monitor:
        monitor.log_predictions(range(50), pl.Series(SCORES.tolist()), timestamp=0)
        monitor.log_labels(range(50), pd.Series(ENTRIES.tolist()))
        assert window.auc() == pytest.approx(roc_auc_score(ENTRIES, SCORES))


def test_arrows_decimals_become_the_nearest_floats():
    decimals = pa.array([Decimal(number) / 1000 for number in range(1000)], pa.decimal128(10, 3))
    found = streamauc.ScoreAccumulator().update(decimals)
    assert found == streamauc.ScoreAccumulator().update(np.arange(1000) / 1000)
    with pytest.raises(ValueError, match="float64 cannot hold"):
        found.update(pa.array([Decimal(2**70 + 1)]))
