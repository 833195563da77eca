"""Merges accumulators across the ranks of `torch.distributed`, and deals rows out to them."""

from __future__ import annotations

import marshal
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from streamauc import Accumulator, from_bytes
from streamauc._extras import needs

with needs("torch"):
    import torch
    import torch.distributed as dist
    from torch.utils.data import DistributedSampler

__all__ = ["UnpaddedSampler", "all_reduce"]

#: An accumulator, or dicts and lists of them to any depth. Each has a path, such as `['a'][0]`.
_Nested = TypeVar("_Nested")


class RankInGroup(NamedTuple):
    """A process's rank in its group, and how many ranks the group has."""

    rank: int
    world_size: int


#: What stands in for the rank of a process that is in no group.
ONLY_RANK = RankInGroup(rank=0, world_size=1)


def rank_in(group: dist.ProcessGroup | None) -> RankInGroup | None:
    """Return this process's rank in the group, or None if it is not a member or there is none."""
    if dist.is_available() and dist.is_initialized() and dist.get_rank(group) >= 0:
        return RankInGroup(dist.get_rank(group), dist.get_world_size(group))
    return None


def all_reduce(acc: _Nested, group: dist.ProcessGroup | None = None) -> _Nested:
    """Merge accumulators over the ranks, in O(log(ranks) x buckets) time.

    Every rank of `group` must call it, with rows or without.

    Args:
        acc: This rank's accumulator or time window. It may also be a dict or list of them, nested
            to any depth, and then all go in one exchange. None of them is changed.
        group: The process group; by default, all ranks.

    Returns:
        The merge, in the form of `acc`, and the same on every rank. With no process group, a copy.

    Raises:
        ValueError: On all ranks, if there is an error on any.
    """
    if rank_in(group) is None:
        copied: _Nested = _map_accumulators(acc, lambda path, accumulator: accumulator.copy())
        return copied
    return all_reduce_result(lambda: acc, group)


def all_reduce_result(function: Callable[[], _Nested], group: dist.ProcessGroup | None) -> _Nested:
    """Call a function on each rank, and merge what it returns. If it raises on one rank, all raise.

    The ranks form a binary tree. Each merges what its children send, and sends that to its parent.
    Rank 0 is the root, and broadcasts the result.
    """
    rank, world_size = rank_in(group) or ONLY_RANK
    partial_merge = _PartialMerge(rank)
    nested = partial_merge.start(function)

    # A batch that involves only some ranks must not be a group's first operation, as NCCL would
    # wait for all ranks to make the communicator. Any collective of the whole group makes it.
    dist.all_reduce(torch.zeros(1, device=_message_device(group)), group=group)

    # Ranks pair off at a distance of 1, then 2, 4 and so on. The lower one receives, and goes on.
    # The higher one leaves the loop, and its parent is `rank - distance`.
    distance = 1
    while rank % (2 * distance) == 0 and distance < world_size:
        child = rank + distance
        if child < world_size:
            partial_merge.add(_receive(_recv_from, child, group))
        distance *= 2

    message = partial_merge.finish()
    if rank == 0:
        _send(dist.broadcast, message, 0, group)
        merged = marshal.loads(message)
    else:
        _send(_send_to, message, rank - distance, group)
        merged = _receive(dist.broadcast, 0, group)

    if isinstance(merged, str):
        raise ValueError(merged) from partial_merge.cause
    result: _Nested = _map_accumulators(nested, lambda path, _: from_bytes(merged[path]))
    return result


class _PartialMerge:
    """What one rank has merged so far, or the first failure that it knows of.

    No method raises, since a rank must go on sending and receiving while others wait for it. A
    message is either a dict of saved accumulators by their paths, or the text of a failure.
    """

    def __init__(self, rank: int) -> None:
        self._rank = rank
        self._by_path: dict[str, Any] = {}
        self._failure = ""
        #: The exception behind the failure, if that happened on this rank.
        self.cause: Exception | None = None

    def start(self, function: Callable[[], Any]) -> Any:
        """Copy the accumulators that the function returns. Return them, or None on failure."""
        with self._catching_failure():
            nested = function()
            _map_accumulators(nested, self._keep_copy)
            return nested
        return None

    def _keep_copy(self, path: str, accumulator: Any) -> None:
        """Copy an accumulator, so that merging does not change the caller's."""
        self._by_path[path] = accumulator.copy()

    def add(self, message: dict[str, bytes] | str) -> None:
        """Merge in the message of another rank."""
        if self._failure:
            return
        if isinstance(message, str):
            self._failure = message
            return
        with self._catching_failure():
            unmatched = sorted(self._by_path.keys() ^ message.keys())
            if unmatched:
                raise ValueError(
                    f"only some ranks have acc{unmatched[0]}; pass the same keys on all"
                )
            for path, accumulator in self._by_path.items():
                accumulator.merge(from_bytes(message.pop(path)))

    def finish(self) -> bytes:
        """Return this rank's message as bytes, and free the accumulators."""
        by_path = self._by_path
        self._by_path = {}
        if not self._failure:
            with self._catching_failure():
                return marshal.dumps({path: by_path[path].to_bytes() for path in by_path})
        return marshal.dumps(self._failure)

    @contextmanager
    def _catching_failure(self) -> Iterator[None]:
        """Turn an exception in the block into this rank's failure, and go on after the block."""
        try:
            yield
        except Exception as error:
            self._failure = f"all_reduce failed on rank {self._rank}: {str(error) or repr(error)}"
            self.cause = error


def _map_accumulators(nested: Any, function: Callable[[str, Any], Any], path: str = "") -> Any:
    """Rebuild dicts and lists, with `function(path, accumulator)` in place of each accumulator."""
    if isinstance(nested, Accumulator):
        return function(path, nested)
    if isinstance(nested, Mapping):
        return {
            key: _map_accumulators(item, function, f"{path}[{key!r}]")
            for key, item in nested.items()
        }
    if not isinstance(nested, list | tuple):
        raise TypeError(
            f"a {type(nested).__name__} cannot be merged; pass an accumulator, or a dict or list "
            "of them"
        )
    items = [_map_accumulators(item, function, f"{path}[{i}]") for i, item in enumerate(nested)]
    if isinstance(nested, list):
        return items
    make_tuple = getattr(nested, "_make", tuple)  # A named tuple keeps its class.
    return make_tuple(items)


def _send(
    operation: Callable[..., Any], message: bytes, peer: int, group: dist.ProcessGroup | None
) -> None:
    """Send a message's size and then its bytes, with `_send_to` or `dist.broadcast`."""
    device = _message_device(group)
    peer = _global_rank(peer, group)
    operation(torch.tensor([len(message)], device=device), peer, group)
    operation(torch.frombuffer(bytearray(message), dtype=torch.uint8).to(device), peer, group)


def _receive(operation: Callable[..., Any], peer: int, group: dist.ProcessGroup | None) -> Any:
    """Receive what `_send` sent, with `_recv_from` or `dist.broadcast`, and decode it."""
    device = _message_device(group)
    peer = _global_rank(peer, group)
    size = torch.tensor([0], device=device)
    operation(size, peer, group)
    message = torch.empty(int(size), dtype=torch.uint8, device=device)
    operation(message, peer, group)
    return marshal.loads(message.numpy(force=True).data)


def _send_to(tensor: torch.Tensor, peer: int, group: dist.ProcessGroup | None) -> None:
    """Do as `dist.send` does, but in a batch."""
    _run_as_batch(dist.P2POp(dist.isend, tensor, peer, group))


def _recv_from(tensor: torch.Tensor, peer: int, group: dist.ProcessGroup | None) -> None:
    """Do as `dist.recv` does, but in a batch."""
    _run_as_batch(dist.P2POp(dist.irecv, tensor, peer, group))


def _run_as_batch(operation: dist.P2POp) -> None:
    """Run one operation between two ranks, and wait for it.

    On NCCL, a batch uses the group's communicator. A lone `send` or `recv` would make another for
    each pair of ranks, and each of those would keep its own buffers on the device.
    """
    for request in dist.batch_isend_irecv([operation]):
        request.wait()


def _message_device(group: dist.ProcessGroup | None) -> str:
    """Return the type of device whose tensors the group can send, the CPU if possible."""
    # The configuration reads like "cpu:gloo,cuda:nccl". A bare type means its current device.
    entries = dist.get_backend_config(group).split(",")
    devices = [entry.partition(":")[0] for entry in entries]
    return "cpu" if "cpu" in devices else devices[0]


def _global_rank(rank: int, group: dist.ProcessGroup | None) -> int:
    """Turn a rank within the group into a rank among all processes, as torch's calls take it."""
    return rank if group is None else dist.get_global_rank(group, rank)


class UnpaddedSampler(DistributedSampler[Any]):
    """Deals each row to exactly one rank, in order, for evaluation.

    `DistributedSampler` repeats rows to even the ranks out, and this does not. A rank may therefore
    get one batch fewer, so an evaluation step must not run a collective operation. With no process
    group, it gives all rows.

    Args:
        dataset: The rows, of which only the length is used.
        group: The process group; by default, all ranks.
    """

    def __init__(self, dataset: Any, *, group: dist.ProcessGroup | None = None) -> None:
        rank, world_size = rank_in(group) or ONLY_RANK
        super().__init__(dataset, num_replicas=world_size, rank=rank, shuffle=False)
        self._rows = range(rank, len(dataset), world_size)

    def __iter__(self) -> Iterator[int]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)
