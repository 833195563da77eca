"""Run on three gloo ranks, of which the last has no rows. Each checks its own results."""

import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Shard
from torchmetrics import MetricCollection

import streamauc
from streamauc._inputs import columns
from streamauc.integrations.torch import UnpaddedSampler, all_reduce
from streamauc.integrations.torchmetrics import (
    BinaryAUROC,
    BinaryAveragePrecision,
    MulticlassAUROC,
    MulticlassCalibrationError,
)

sys.path.insert(0, str(Path(__file__).parents[1]))
from kinds import KINDS


def every_kind_gives_the_bytes_of_one_process():
    rows = [(int(label), float(score), 1) for label, score in zip(y, s, strict=True)]
    for kind in KINDS:
        settings = {"max_buckets": 50} | ({"adaptive": False} if kind.has_buckets else {})
        local = kind.filled(rows[own], **settings)
        before = local.to_bytes()
        assert all_reduce(local) == all_reduce(local) == kind.filled(rows, **settings)
        assert local.to_bytes() == before
    assert all_reduce(streamauc.BinaryAccumulator()).n == 0


def a_subgroup_merges_its_members_only():
    group = dist.new_group([1, 2])
    merged = all_reduce(streamauc.BinaryAccumulator().update(y[own], s[own]), group)
    assert merged.n == (100 if rank == 0 else 501)


def several_heads_go_in_one_exchange():
    acc, sent = streamauc.BinaryAccumulator().update(y[own], s[own]), []
    matrix = streamauc.ConfusionMatrix().update(y[own], y[own])
    heads = {"a": acc, "b": [matrix, acc]}
    send, dist.send = dist.send, lambda *arguments: sent.append(send(*arguments))
    merged = all_reduce(dict(reversed(heads.items())) if rank == 1 else heads)
    dist.send = send
    assert merged == {"a": whole, "b": [streamauc.ConfusionMatrix().update(y, y), whole]}
    assert len(sent) == 2 * (rank > 0)  # a size, and the states
    with pytest.raises(ValueError, match=r"only some ranks have acc\['c'\]"):
        all_reduce(heads | ({"c": acc} if rank == 2 else {}))


def a_collection_syncs_whether_or_not_its_rows_are_shared():
    metrics = MetricCollection([BinaryAUROC(), BinaryAveragePrecision()])
    for _ in range(2):
        metrics.reset()
        if rank < 2:
            metrics.update(torch.tensor(s[own]), torch.tensor(y[own]))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The ``compute`` method")
            values = [float(value) for value in metrics.compute().values()]
        assert values == pytest.approx([whole.auc(), whole.average_precision()])
    assert metrics["BinaryAveragePrecision"].accumulator.n == len(y[own])


def a_subclass_has_its_own_states_synced_too():
    class Counting(BinaryAUROC):
        def compute(self):
            return self.seen

    metric = Counting()
    metric.add_state("seen", torch.tensor(rank), "sum")
    metric.update(torch.tensor([0.5]), torch.tensor([1]))
    assert (metric.compute(), metric.seen) == (0 + 1 + 2, rank)


def a_dtensor_is_refused_and_costs_no_rows():
    acc, mesh = whole.copy(), init_device_mesh("cpu", (3,))
    spread = DTensor.from_local(torch.tensor([0.2, 0.3]), mesh, [Shard(0)])
    with pytest.raises(TypeError, match=r"y_score.to_local\(\)"):
        acc.update([0, 1] * 3, spread)
    assert acc == whole


def an_error_on_one_rank_raises_on_all():
    with pytest.raises(ValueError, match="differ in thresholds"):
        all_reduce(streamauc.BinaryAccumulator(thresholds=[0.3] * (rank == 2)))
    with pytest.raises(ValueError, match="rank 2: a NoneType cannot be merged"):
        all_reduce(None if rank == 2 else streamauc.BinaryAccumulator())
    with pytest.raises(ValueError, match=r"rank 1: .*NaN"):
        BinaryAUROC(dist_sync_on_step=True)(
            torch.tensor([np.nan if rank == 1 else 0]), torch.ones(1)
        )
    columns._CPU_IS_A_DEVICE = True
    metric = BinaryAUROC()
    metric.update(torch.tensor(s[own]), torch.tensor(y[own]))
    metric.update(torch.tensor([np.nan] * (rank == 1)), torch.tensor([1] * (rank == 1)))
    columns._CPU_IS_A_DEVICE = False
    with pytest.raises(ValueError, match=r"rank 1: a batch was dropped.*NaN"):
        metric.compute()
    assert metric.compute() == pytest.approx(whole.auc())


def the_sampler_repeats_no_row():
    data = torch.utils.data.TensorDataset(torch.tensor(y), torch.tensor(s))
    acc = streamauc.BinaryAccumulator()
    for batch in torch.utils.data.DataLoader(data, 50, sampler=UnpaddedSampler(data)):
        acc.update(*batch)
    assert all_reduce(acc) == whole


def a_checkpoint_of_rank_0_counts_once():
    metric = BinaryAUROC()
    metric.persistent(True)
    metric.update(torch.tensor(s[own]), torch.tensor(y[own]))
    with metric.sync_context():
        states = [metric.state_dict()]
    states.append(metric.state_dict())
    assert metric.accumulator.n == len(y[own])
    dist.broadcast_object_list(states)
    metric.load_state_dict(states[0])
    assert all_reduce(metric.accumulator) == whole
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        metric.load_state_dict(states[1])
    assert ["only the rows of rank 0" in str(w.message) for w in caught] == [True] * (rank > 0)


def ranks_must_agree_on_what_are_logits():
    preds, target = torch.tensor(np.c_[-s, s] * 3), torch.tensor(y)
    for kind in (MulticlassAUROC, MulticlassCalibrationError):
        expected = kind(2, softmax=True, sync_on_compute=False)(preds, target).item()
        metric = kind(2)
        metric.update(preds[own], target[own])
        assert metric.compute().item() == pytest.approx(expected)
        assert kind(2, dist_sync_on_step=True)(preds[own], target[own]) == pytest.approx(expected)
        metric = kind(2)
        metric.update(preds[own].softmax(1) if rank == 1 else preds[own], target[own])
        with pytest.raises(ValueError, match="some ranks took their scores for logits"):
            metric.compute()


def loaded_before_the_group():
    saved, metric = BinaryAUROC(), BinaryAUROC()
    saved.persistent(True)
    saved.update(torch.tensor([0.2, 0.3]), torch.tensor([0, 1]))
    metric.load_state_dict(saved.state_dict())
    return metric


if __name__ == "__main__":
    early = loaded_before_the_group()
    dist.init_process_group("gloo")
    with pytest.raises(ValueError, match="load after init_process_group"):
        early.compute()
    rank, random = dist.get_rank(), np.random.default_rng(0)
    y = random.integers(0, 2, 601)
    s = random.standard_normal(601) + y
    own = [slice(100), slice(100, None), slice(0)][rank]
    whole = streamauc.BinaryAccumulator().update(y, s)
    every_kind_gives_the_bytes_of_one_process()
    a_subgroup_merges_its_members_only()
    several_heads_go_in_one_exchange()
    a_collection_syncs_whether_or_not_its_rows_are_shared()
    a_subclass_has_its_own_states_synced_too()
    a_dtensor_is_refused_and_costs_no_rows()
    an_error_on_one_rank_raises_on_all()
    the_sampler_repeats_no_row()
    a_checkpoint_of_rank_0_counts_once()
    ranks_must_agree_on_what_are_logits()
    dist.destroy_process_group()
    print(f"rank {rank} passed")
