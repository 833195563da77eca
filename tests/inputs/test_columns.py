"""The same rows give the same bytes, whatever they come in."""

import array
import gc
import weakref
from collections import deque
from decimal import Decimal

import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from streamauc import BinaryAccumulator, roc_auc_score
from streamauc._inputs.columns import CHUNK_ROWS

LABELS = np.array([0, 1, 0, 1])
SCORES = np.array([0.125, 0.25, 0.5, 0.875])


def counted(*batch):
    return BinaryAccumulator().update(*batch)


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


CONTAINERS = {
    "list": lambda a: a.tolist(),
    "tuple": lambda a: tuple(a.tolist()),
    "deque": lambda a: deque(a.tolist()),
    "array.array": lambda a: array.array(a.dtype.char, a),
    "numpy scalars": list,
    "column": lambda a: a[:, None],
    "nested lists": lambda a: a[:, None].tolist(),
    "read-only": read_only,
    "strided": lambda a: a.repeat(2)[::2],
    "backwards": lambda a: a[::-1].copy()[::-1],
    "big-endian": lambda a: a.astype(a.dtype.newbyteorder(">")),
    "objects": lambda a: a.astype(object),
    "decimals": lambda a: [Decimal(v) for v in a.tolist()],
    "masked, with no mask": np.ma.array,
    "float16": lambda a: a.astype(np.float16),
    "bfloat16": lambda a: a.astype(ml_dtypes.bfloat16),
    "float32": lambda a: a.astype(np.float32),
    "longdouble": lambda a: a.astype(np.longdouble),
    "pandas": lambda a: pd.Series(a, index=np.arange(len(a))[::-1] / 2),
    "pandas nullable": lambda a: pd.Series(a).convert_dtypes(),
    "pandas categories": lambda a: pd.Series(a, dtype="category"),
    "pandas frame": pd.DataFrame,
    "polars": pl.Series,
    "arrow": pa.array,
    "arrow chunks": lambda a: pa.chunked_array([a[:1], a[1:]]),
}


#: A long argument stays in its container, and is read in chunks. These cover each way of slicing.
QUICK_WHEN_LONG = ("list", "strided", "pandas", "polars")
LONG = CHUNK_ROWS // len(LABELS) + 100


def container_cases():
    for name in CONTAINERS:
        yield pytest.param(name, 1, id=f"short {name}")
        marks = [] if name in QUICK_WHEN_LONG else [pytest.mark.slow]
        yield pytest.param(name, LONG, id=f"long {name}", marks=marks)


@pytest.mark.parametrize(("container", "repeats"), list(container_cases()))
def test_any_container_gives_the_same_state(container, repeats):
    wrap = CONTAINERS[container]
    labels = np.tile(LABELS, repeats)
    scores = np.tile(SCORES, repeats)
    # The first batch teaches the negative label, so the second may take the quick check.
    twice = counted(wrap(labels), scores).update(wrap(labels), wrap(scores))
    assert twice == counted(labels, scores).update(labels, scores)
    assert counted(labels, wrap(scores), wrap(scores)) == counted(labels, scores, scores)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int32, np.int64, np.uint64])
def test_scores_may_be_whole_numbers(dtype):
    assert counted(LABELS, LABELS.astype(dtype)) == counted(LABELS, LABELS.astype(float))


def test_decimal_scores_are_taken_as_the_nearest_float():
    scores = [Decimal(text) for text in ("0.123", "0.3", "0.6", "0.9")]
    assert roc_auc_score(LABELS, scores) == 0.75
    assert counted(LABELS, scores).buckets().lowest[0] == 0.123


def test_a_single_row_may_come_in_any_form():
    acc = BinaryAccumulator()
    acc.update(False, 0.125)
    acc.update(np.int8(1), np.float32(0.25))
    acc.update(np.array(0), [0.5])
    acc.update([[1.0]], 0.875)
    assert acc == counted(LABELS, SCORES)


@pytest.mark.parametrize("shape", [(2, 3, 4), (3, 200, 300)])
def test_masks_and_score_maps_pair_up_whatever_their_memory_order(shape):
    random = np.random.default_rng(0)
    labels = random.integers(0, 2, shape)
    scores = random.random(shape).round(2)
    expected = counted(labels.ravel(), scores.ravel())
    assert counted(np.asfortranarray(labels), scores[:, None]) == expected


@pytest.mark.parametrize("values", [iter([0, 1]), {0, 1}, {"a": 1}])
def test_iterators_sets_and_dicts_are_refused(values):
    with pytest.raises(TypeError, match=r"y_true is a .*pass a list"):
        counted(values, [0.1, 0.2])


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32", "float64"])
@pytest.mark.parametrize("repeats", [1, LONG])
def test_a_tensor_may_have_any_float_type_and_gradients(torch, dtype, repeats):
    labels = np.tile(LABELS, repeats)
    scores = np.tile(SCORES, repeats)
    label_tensor = torch.tensor(labels)
    score_tensor = torch.tensor(scores, requires_grad=True).to(getattr(torch, dtype)) * 1

    twice = counted(label_tensor, score_tensor[:, None]).update(label_tensor, score_tensor)
    assert twice == counted(labels, scores).update(labels, scores)
    weighted = counted(label_tensor.to(score_tensor.dtype), score_tensor, score_tensor)
    assert weighted == counted(labels, scores, scores)


def test_tensors_may_come_singly_or_in_lists(torch):
    labels = torch.tensor(LABELS)
    scores = torch.tensor(SCORES, requires_grad=True).bfloat16()
    acc = counted(labels[0], scores[0]).update(list(labels[1:]), list(scores[1:]))
    assert acc == counted(LABELS, SCORES)
    assert acc.confusion(scores[1]) == acc.confusion(0.25)


def test_no_autograd_graph_is_kept_alive(torch):
    leaf = torch.tensor(SCORES, requires_grad=True)
    leaf_reference = weakref.ref(leaf)
    acc = counted(torch.tensor(LABELS), leaf * 2).update(torch.tensor(LABELS), leaf * 2)
    del leaf
    gc.collect()
    assert leaf_reference() is None
    assert acc.auc() == 3 / 4
