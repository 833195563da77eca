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

from streamauc import BinaryAccumulator

Y, S = np.array([0, 1, 0, 1]), np.array([0.125, 0.25, 0.5, 0.875])


def of(*batch, **settings):
    return BinaryAccumulator(**settings).update(*batch)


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


@pytest.mark.parametrize("wrap", CONTAINERS.values(), ids=CONTAINERS)
@pytest.mark.parametrize("repeats", [1, 17_000], ids=["short", "long"])
def test_containers(wrap, repeats):
    y, s = np.tile(Y, repeats), np.tile(S, repeats)
    # The first batch teaches the negative label, so the second may take the quick check.
    assert of(wrap(y), s).update(wrap(y), wrap(s)) == of(y, s).update(y, s)
    assert of(y, wrap(s), wrap(s)) == of(y, s, s)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int8, np.uint64, np.float32])
def test_label_types(dtype):
    assert of(Y.astype(dtype), S, ignore_label=-100) == of(Y, S, ignore_label=-100.0)
    assert of(Y.astype(dtype), S, pos_label=False).auc() == 1 / 4


def test_labels_of_minus_and_plus_one():
    assert of(2 * Y - 1, S).auc() == 3 / 4


@pytest.mark.parametrize(
    "wrap",
    [list, np.array, pd.Series, pd.Categorical, pl.Series, pa.array],
    ids=lambda wrap: wrap.__module__,
)
def test_string_labels(wrap):
    labels = wrap(["no", "yes", "no", "yes", "?"])
    acc = of(labels, [*S, np.nan], pos_label=np.str_("yes"), ignore_label="?")
    assert (acc.n, acc.auc(), acc.pos_label) == (4, 3 / 4, "yes")


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int32, np.int64, np.uint64])
def test_whole_number_scores(dtype):
    assert of(Y, Y.astype(dtype)) == of(Y, Y.astype(float))


def test_single_values():
    acc = of(False, 0.125).update(np.int8(1), np.float32(0.25))
    assert acc.update(np.array(0), [0.5]).update([[1.0]], 0.875) == of(Y, S)


@pytest.mark.parametrize("shape", [(2, 3, 4), (3, 200, 300)])
def test_masks_and_score_maps_pair_up_whatever_their_memory_order(shape):
    random = np.random.default_rng(0)
    y, s = random.integers(0, 2, shape), random.random(shape).round(2)
    assert of(np.asfortranarray(y), s[:, None]) == of(y.ravel(), s.ravel())


@pytest.mark.parametrize(
    "batch",
    [([], []), ([], [], []), (np.empty((0, 1)), np.empty(0)), ([9, 9], [0.1, None], [1, -1])],
)
def test_a_batch_with_nothing_to_count_changes_nothing(batch):
    assert of(*batch, ignore_label=9) == BinaryAccumulator(ignore_label=9)
    assert of(Y, S, ignore_label=9).update(*batch) == of(Y, S, ignore_label=9)


@pytest.mark.parametrize("repeats", [1, 10_000, 50_000])
@pytest.mark.parametrize("columns", [2, 3])
def test_the_caller_may_overwrite_its_arrays(repeats, columns):
    def batch():
        return [np.tile(column, repeats) for column in (Y == 1, S, S)[:columns]]

    acc, mine = of(0, 0.3), batch()
    acc.update(*mine)
    for column in mine:
        column[:] = 1
    assert acc == of(0, 0.3).update(*batch())


class TestTensors:
    @pytest.fixture
    def torch(self):
        return pytest.importorskip("torch")

    @pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32", "float64"])
    @pytest.mark.parametrize("repeats", [1, 17_000])
    def test_any_float_type_with_gradients(self, torch, dtype, repeats):
        y, s = np.tile(Y, repeats), np.tile(S, repeats)
        scores = torch.tensor(s, requires_grad=True).to(getattr(torch, dtype)) * 1
        labels = torch.tensor(y)
        assert of(labels, scores[:, None]).update(labels, scores) == of(y, s).update(y, s)
        assert of(labels.to(scores.dtype), scores, scores) == of(y, s, s)

    def test_single_tensors_and_lists_of_them(self, torch):
        labels, scores = torch.tensor(Y), torch.tensor(S, requires_grad=True).bfloat16()
        acc = of(labels[0], scores[0]).update(list(labels[1:]), list(scores[1:]))
        assert acc == of(Y, S)
        assert acc.confusion(scores[1]) == acc.confusion(0.25)

    def test_no_graph_is_kept_alive(self, torch):
        leaf = torch.tensor(S, requires_grad=True)
        watch = weakref.ref(leaf)
        acc = of(torch.tensor(Y), leaf * 2).update(torch.tensor(Y), leaf * 2)
        del leaf
        gc.collect()
        assert watch() is None
        assert acc.auc() == 3 / 4
