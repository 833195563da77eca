"""Merging across ranks. The checks that need several ranks are in `scripts`."""

import re
from collections import namedtuple

import pytest
from processes import on_ranks

from streamauc import BinaryAccumulator

integration = pytest.importorskip("streamauc.integrations.torch")


@pytest.mark.slow
def test_three_gloo_ranks_of_which_one_is_empty():
    text = on_ranks(3, "tests/scripts/ranks.py")
    for rank in range(3):
        assert f"rank {rank} passed" in text


@pytest.mark.slow
def test_the_tree_on_five_gloo_ranks_and_their_subgroups():
    text = on_ranks(5, "tests/scripts/tree_of_ranks.py")
    for rank in range(5):
        assert f"rank {rank} passed" in text


def test_without_a_process_group_it_is_a_copy_of_all_rows():
    acc = BinaryAccumulator().update([0, 1], [0.2, 0.3])
    assert integration.all_reduce(acc) == acc
    assert integration.all_reduce(acc) is not acc
    assert list(integration.UnpaddedSampler("abc")) == [0, 1, 2]


@pytest.mark.slow
def test_the_example():
    *_, last = on_ranks(2, "examples/torch_ranks.py").splitlines()
    assert last.startswith("epoch 5: 719 rows, AUC 0.9")


@pytest.mark.slow
def test_the_example_of_the_last_100_steps():
    lines = [line.split() for line in on_ranks(2, "examples/recent_steps.py").splitlines()]
    rows = [int(words[2]) for words in lines]
    aucs = [float(words[-1]) for words in lines]
    rows_per_step = 2 * 32
    assert rows == [rows_per_step * steps for steps in (50, 100, 100, 100, 100, 100)]
    assert aucs[0] < 0.95 < aucs[-1]


@pytest.mark.slow
def test_the_recommender_example():
    lines = on_ranks(2, "examples/recommender.py").splitlines()
    assert [line.split(":")[0] for line in lines[-4:]] == [
        "epoch 3, click",
        "epoch 3, purchase",
        "last 50 steps, click",
        "last 50 steps, purchase",
    ]
    rows, auc, gauc, entropy = map(float, re.findall(r"[\d.]{5,}", lines[-1]))
    assert rows == 2 * 50 * 256
    assert 0.7 < gauc < auc < 0.95
    assert 0.5 < entropy < 0.95


def test_without_a_process_group_dicts_lists_and_tuples_keep_their_form():
    acc = BinaryAccumulator().update([0, 1], [0.2, 0.3])
    assert integration.all_reduce({"a": [acc, (acc,)], 2: {}}) == {"a": [acc, (acc,)], 2: {}}
    heads = namedtuple("Heads", ["click"])(acc)
    assert integration.all_reduce(heads).click == acc
    with pytest.raises(TypeError, match="a NoneType cannot be merged"):
        integration.all_reduce([acc, None])
