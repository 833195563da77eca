import re

import pytest
from processes import on_ranks

from streamauc import BinaryAccumulator

integration = pytest.importorskip("streamauc.integrations.torch")


def test_three_gloo_ranks_of_which_one_is_empty():
    text = on_ranks(3, "tests/scripts/ranks.py")
    assert all(f"rank {rank} passed" in text for rank in range(3))


def test_without_a_process_group_it_is_a_copy_of_all_rows():
    acc = BinaryAccumulator().update([0, 1], [0.2, 0.3])
    assert integration.all_reduce(acc) == acc
    assert integration.all_reduce(acc) is not acc
    assert list(integration.UnpaddedSampler("abc")) == [0, 1, 2]


def test_the_example():
    *_, last = on_ranks(2, "examples/torch_ranks.py").splitlines()
    assert last.startswith("epoch 5: 719 rows, AUC 0.9")


def test_the_example_of_the_last_100_steps():
    lines = [line.split() for line in on_ranks(2, "examples/recent_steps.py").splitlines()]
    assert [int(line[2]) for line in lines] == [2 * 32 * 50] + [2 * 32 * 100] * 5
    assert float(lines[0][-1]) < 0.95 < float(lines[-1][-1])


def test_the_recommender_example():
    lines = on_ranks(2, "examples/recommender.py").splitlines()
    assert [line.split(":")[0] for line in lines[-4:]] == [
        f"{span}, {task}" for span in ("epoch 3", "last 50 steps") for task in ("click", "purchase")
    ]
    rows, auc, gauc, entropy = map(float, re.findall(r"[\d.]{5,}", lines[-1]))
    assert rows == 2 * 50 * 256
    assert 0.7 < gauc < auc < 0.95
    assert 0.5 < entropy < 0.95


def test_without_a_process_group_a_nest_keeps_its_form():
    acc = BinaryAccumulator().update([0, 1], [0.2, 0.3])
    assert integration.all_reduce({"a": [acc, (acc,)], 2: {}}) == {"a": [acc, (acc,)], 2: {}}
