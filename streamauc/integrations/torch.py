"""Merging across the ranks of `torch.distributed`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from streamauc import Accumulator, from_bytes, merge_all
from streamauc._extras import needs

with needs("torch"):
    import torch
    import torch.distributed as dist
    from torch.utils.data import DistributedSampler

__all__ = ["UnpaddedSampler", "all_reduce"]

_State = TypeVar("_State", bound=Accumulator[Any])


def all_reduce(acc: _State, group: dist.ProcessGroup | None = None) -> _State:
    """Merge an accumulator over the ranks, in O(ranks x buckets) time.

    Every rank of `group` must call it, with rows or without.

    Args:
        acc: This rank's accumulator or time window. It stays as it is.
        group: The process group; by default, all ranks.

    Returns:
        The merge, the same on every rank. With no process group, a copy.

    Raises:
        ValueError: On all ranks, if there is an error on any.
    """
    if place_in(group) is None:
        return acc.copy()
    return reduce_made(lambda: acc, group)


def reduce_made(make: Callable[[], _State], group: dist.ProcessGroup | None) -> _State:
    """Merge what `make` gives on each rank. If it raises on one, all do."""
    data, failure = b"", None
    try:
        acc = make()
        if not isinstance(acc, Accumulator):
            raise TypeError(f"a {type(acc).__name__} cannot be merged; pass an accumulator")
        data = acc.to_bytes()
    except Exception as error:
        failure = error
    _raise_together(failure, group)

    merged: Any = None
    broadcasts = _from_each(data, group)
    try:
        merged = merge_all(map(from_bytes, broadcasts))
    except Exception as error:
        failure = error
    for _ in broadcasts:  # the other ranks still wait for this one to take part
        pass
    _raise_together(failure, group)
    result: _State = merged
    return result


class UnpaddedSampler(DistributedSampler[Any]):
    """Deals each row to exactly one rank, in order, for evaluation.

    `DistributedSampler` repeats rows to even the ranks out. Here a rank may get one batch fewer,
    so an evaluation step must have no collective of its own. With no process group it gives all.

    Args:
        dataset: The rows, of which only the length is used.
        group: The process group; by default, all ranks.
    """

    def __init__(self, dataset: Any, *, group: dist.ProcessGroup | None = None) -> None:
        rank, ranks = place_in(group) or (0, 1)
        super().__init__(dataset, num_replicas=ranks, rank=rank, shuffle=False)
        self._rows = range(rank, len(dataset), ranks)

    def __iter__(self) -> Iterator[int]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)


def place_in(group: dist.ProcessGroup | None) -> tuple[int, int] | None:
    """This process's rank in the group and the number of ranks, or None if it is in no group."""
    if dist.is_available() and dist.is_initialized() and dist.get_rank(group) >= 0:
        return dist.get_rank(group), dist.get_world_size(group)
    return None


def _from_each(data: bytes, group: dist.ProcessGroup | None) -> Iterator[bytes]:
    """Yield the bytes of each rank in turn."""
    # The configuration reads like "cpu:gloo,cuda:nccl". A bare type means its current device.
    kinds = [pair.partition(":")[0] for pair in dist.get_backend_config(group).split(",")]
    device = "cpu" if "cpu" in kinds else kinds[0]
    size = torch.tensor([len(data)], device=device)
    sizes = [torch.empty_like(size) for _ in range(dist.get_world_size(group))]
    dist.all_gather(sizes, size, group)
    for rank, length in enumerate(torch.cat(sizes).tolist()):
        if length == 0:
            yield b""
            continue
        if rank == dist.get_rank(group):
            buffer = torch.frombuffer(bytearray(data), dtype=torch.uint8).to(device)
        else:
            buffer = torch.empty(length, dtype=torch.uint8, device=device)
        dist.broadcast(buffer, rank if group is None else dist.get_global_rank(group, rank), group)
        yield buffer.numpy(force=True).tobytes()


def _raise_together(failure: Exception | None, group: dist.ProcessGroup | None) -> None:
    own = b"" if failure is None else (str(failure) or repr(failure)).encode(errors="replace")
    for rank, message in enumerate(list(_from_each(own, group))):
        if message:
            raise ValueError(f"all_reduce failed on rank {rank}: {message.decode()}") from failure
