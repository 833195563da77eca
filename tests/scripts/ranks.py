"""Run on three gloo ranks, of which the last has no rows. Each rank checks its results."""

import sys
import warnings
from pathlib import Path
from unittest import mock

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

random = np.random.default_rng(0)
y = random.integers(0, 2, 601)
scores = random.standard_normal(601) + y
whole = streamauc.BinaryAccumulator().update(y, scores)
ROWS_OF_RANK = [slice(100), slice(100, None), slice(0)]


def local_accumulator():
    return streamauc.BinaryAccumulator().update(y[local], scores[local])


def local_batch():
    return torch.tensor(scores[local]), torch.tensor(y[local])


def every_kind_gives_the_bytes_of_one_process():
    rows = [(int(label), float(score), 1) for label, score in zip(y, scores, strict=True)]
    for kind in KINDS:
        settings = {"max_buckets": 50}
        if kind.has_buckets:
            settings["adaptive"] = False
        acc = kind.filled(rows[local], **settings)
        before = acc.to_bytes()
        for _ in range(2):
            assert all_reduce(acc) == kind.filled(rows, **settings)
        assert acc.to_bytes() == before
    assert all_reduce(streamauc.BinaryAccumulator()).n == 0


def a_subgroup_merges_its_members_only():
    group = dist.new_group([1, 2])
    merged = all_reduce(local_accumulator(), group)
    assert merged.n == (100 if rank == 0 else 501)


def several_heads_merge_by_their_keys():
    acc = local_accumulator()
    matrix = streamauc.ConfusionMatrix().update(y[local], y[local])
    heads = {"a": acc, "b": [matrix, acc]}
    merged = all_reduce(dict(reversed(heads.items())) if rank == 1 else heads)
    assert merged == {"a": whole, "b": [streamauc.ConfusionMatrix().update(y, y), whole]}
    if rank == 2:
        heads["c"] = acc
    with pytest.raises(ValueError, match=r"only some ranks have acc\['c'\]"):
        all_reduce(heads)


def a_collection_syncs_whether_or_not_its_rows_are_shared():
    metrics = MetricCollection([BinaryAUROC(), BinaryAveragePrecision()])
    for _ in range(2):
        metrics.reset()
        if rank < 2:
            metrics.update(*local_batch())
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The ``compute`` method")
            values = [float(value) for value in metrics.compute().values()]
        assert values == pytest.approx([whole.auc(), whole.average_precision()])
    assert metrics["BinaryAveragePrecision"].accumulator.n == len(y[local])


def a_subclass_has_its_own_states_synced_too():
    class Counting(BinaryAUROC):
        def compute(self):
            return self.rank_sum

    metric = Counting()
    metric.add_state("rank_sum", torch.tensor(rank), "sum")
    metric.update(torch.tensor([0.5]), torch.tensor([1]))
    assert metric.compute() == 0 + 1 + 2
    assert metric.rank_sum == rank


def a_dtensor_is_refused_and_costs_no_rows():
    acc = whole.copy()
    mesh = init_device_mesh("cpu", (3,))
    spread = DTensor.from_local(torch.tensor([0.2, 0.3]), mesh, [Shard(0)])
    with pytest.raises(TypeError, match=r"y_score.to_local\(\)"):
        acc.update([0, 1] * 3, spread)
    assert acc == whole


def an_error_on_one_rank_raises_on_all():
    with pytest.raises(ValueError, match="differ in thresholds"):
        all_reduce(streamauc.BinaryAccumulator(thresholds=[0.3] if rank == 2 else []))
    with pytest.raises(ValueError, match="rank 2: a NoneType cannot be merged"):
        all_reduce(None if rank == 2 else streamauc.BinaryAccumulator())
    with pytest.raises(ValueError, match=r"rank 1: .*NaN"):
        BinaryAUROC(dist_sync_on_step=True)(
            torch.tensor([np.nan if rank == 1 else 0]), torch.ones(1)
        )


def a_bad_batch_on_one_device_raises_on_all_ranks_once():
    with mock.patch.object(columns, "_CPU_IS_A_DEVICE", True):
        metric = BinaryAUROC()
        metric.update(*local_batch())
        if rank == 1:
            metric.update(torch.tensor([np.nan]), torch.tensor([1]))
        else:
            metric.update(torch.tensor([]), torch.tensor([]))
    with pytest.raises(ValueError, match=r"rank 1: a batch was dropped.*NaN"):
        metric.compute()
    assert metric.compute() == pytest.approx(whole.auc())


def the_sampler_repeats_no_row():
    data = torch.utils.data.TensorDataset(torch.tensor(y), torch.tensor(scores))
    acc = streamauc.BinaryAccumulator()
    for batch in torch.utils.data.DataLoader(data, 50, sampler=UnpaddedSampler(data)):
        acc.update(*batch)
    assert all_reduce(acc) == whole


def a_checkpoint_of_rank_0_counts_once():
    metric = BinaryAUROC()
    metric.persistent(True)
    metric.update(*local_batch())
    with metric.sync_context():
        synced = metric.state_dict()
    checkpoints = [synced, metric.state_dict()]
    assert metric.accumulator.n == len(y[local])
    dist.broadcast_object_list(checkpoints)
    of_all_ranks, of_rank_0 = checkpoints
    metric.load_state_dict(of_all_ranks)
    assert all_reduce(metric.accumulator) == whole
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        metric.load_state_dict(of_rank_0)
    if rank == 0:
        assert caught == []
    else:
        (warning,) = caught
        assert "only the rows of rank 0" in str(warning.message)


def ranks_must_agree_on_what_are_logits():
    preds = torch.tensor(np.column_stack([-scores, scores]) * 3)
    target = torch.tensor(y)
    for cls in (MulticlassAUROC, MulticlassCalibrationError):
        expected = cls(2, softmax=True, sync_on_compute=False)(preds, target).item()
        metric = cls(2)
        metric.update(preds[local], target[local])
        assert metric.compute().item() == pytest.approx(expected)
        assert cls(2, dist_sync_on_step=True)(preds[local], target[local]) == pytest.approx(
            expected
        )
        metric = cls(2)
        metric.update(preds[local].softmax(1) if rank == 1 else preds[local], target[local])
        with pytest.raises(ValueError, match="some ranks took their scores for logits"):
            metric.compute()


def loaded_before_the_group():
    saved = BinaryAUROC()
    saved.persistent(True)
    saved.update(torch.tensor([0.2, 0.3]), torch.tensor([0, 1]))
    metric = BinaryAUROC()
    metric.load_state_dict(saved.state_dict())
    return metric


if __name__ == "__main__":
    early = loaded_before_the_group()
    dist.init_process_group("gloo")
    with pytest.raises(ValueError, match="load after init_process_group"):
        early.compute()
    rank = dist.get_rank()
    local = ROWS_OF_RANK[rank]
    every_kind_gives_the_bytes_of_one_process()
    a_subgroup_merges_its_members_only()
    several_heads_merge_by_their_keys()
    a_collection_syncs_whether_or_not_its_rows_are_shared()
    a_subclass_has_its_own_states_synced_too()
    a_dtensor_is_refused_and_costs_no_rows()
    an_error_on_one_rank_raises_on_all()
    a_bad_batch_on_one_device_raises_on_all_ranks_once()
    the_sampler_repeats_no_row()
    a_checkpoint_of_rank_0_counts_once()
    ranks_must_agree_on_what_are_logits()
    dist.destroy_process_group()
    print(f"rank {rank} passed")
