"""Run on five gloo ranks, so that the tree of `all_reduce` is uneven and has an inner rank."""

import sys

import numpy as np
import pytest
import torch.distributed as dist
from sklearn.metrics import roc_auc_score

from streamauc import BinaryAccumulator
from streamauc.integrations.torch import all_reduce

random = np.random.default_rng(0)
y = random.integers(0, 2, 2000)
scores = random.standard_normal(2000) + y
# Rank 2 has no rows, and must still pass on those of rank 3.
rank_of_row = random.choice([0, 1, 3, 4], 2000)

OPERATIONS = ("all_reduce", "batch_isend_irecv", "broadcast", "recv", "send")
#: How many ranks each one talks to: its children, and its parent.
NEIGHBOURS = [3, 1, 2, 1, 1]


def local_accumulator(**settings):
    is_local = rank_of_row == rank
    return BinaryAccumulator(**settings).update(y[is_local], scores[is_local])


def operations_of(function, *arguments):
    """Call a function, and return the names of the operations of `torch.distributed` that ran."""
    names = []

    def note_call(frame, event, _):
        is_torch = frame.f_globals is vars(dist.distributed_c10d)
        if event == "call" and is_torch and frame.f_code.co_name in OPERATIONS:
            names.append(frame.f_code.co_name)

    sys.setprofile(note_call)
    try:
        function(*arguments)
    finally:
        sys.setprofile(None)
    return names


def it_keeps_the_rules_of_nccl_and_sends_several_heads_at_once():
    heads = {"a": local_accumulator(), "b": local_accumulator()}
    # The whole group goes first, and nothing is sent outside a batch. A message takes two
    # operations: one for its size, and one for its bytes.
    batches = ["batch_isend_irecv"] * 2 * NEIGHBOURS[rank]
    assert operations_of(all_reduce, heads) == ["all_reduce", *batches, "broadcast", "broadcast"]


def any_group_merges_the_rows_of_its_members():
    for members in ([0, 1, 2, 3, 4], [1, 2, 3, 4], [2, 3, 4], [0, 3], [4]):
        group = dist.new_group(members)
        if rank in members:
            merged = all_reduce(local_accumulator(), group)
            is_inside = np.isin(rank_of_row, members)
            assert merged.n == is_inside.sum()
            assert merged.auc() == pytest.approx(roc_auc_score(y[is_inside], scores[is_inside]))


def every_rank_gets_the_same_bytes_although_the_order_of_merges_matters():
    merged = all_reduce(local_accumulator(max_buckets=100, adaptive=True))
    assert merged.n == len(y)
    of_each_rank = [None] * dist.get_world_size()
    dist.all_gather_object(of_each_rank, merged.to_bytes())
    assert len(set(of_each_rank)) == 1


def an_error_at_a_leaf_reaches_every_rank_and_the_next_call_works():
    with pytest.raises(ValueError, match="rank 3: a NoneType cannot be merged"):
        all_reduce(None if rank == 3 else local_accumulator())
    assert all_reduce(local_accumulator()).n == len(y)


if __name__ == "__main__":
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    it_keeps_the_rules_of_nccl_and_sends_several_heads_at_once()
    any_group_merges_the_rows_of_its_members()
    every_rank_gets_the_same_bytes_although_the_order_of_merges_matters()
    an_error_at_a_leaf_reaches_every_rank_and_the_next_call_works()
    dist.destroy_process_group()
    print(f"rank {rank} passed")
