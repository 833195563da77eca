"""Merging across the ranks of `torch.distributed`."""

from __future__ import annotations

import marshal
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from streamauc import Accumulator, from_bytes
from streamauc._extras import needs

with needs("torch"):
    import torch
    import torch.distributed as dist
    from torch.utils.data import DistributedSampler

__all__ = ["UnpaddedSampler", "all_reduce"]

_Nest = TypeVar("_Nest")


def all_reduce(acc: _Nest, group: dist.ProcessGroup | None = None) -> _Nest:
    """Merge accumulators over the ranks, in O(log(ranks) x buckets) time.

    Every rank of `group` must call it, with rows or without.

    Args:
        acc: This rank's accumulator or time window; or a dict or list of them, which may be
            nested, and goes in one exchange. They stay as they are.
        group: The process group; by default, all ranks.

    Returns:
        The merge, in the form of `acc`, and the same on every rank. With no process group, a copy.

    Raises:
        ValueError: On all ranks, if there is an error on any.
    """
    if place_in(group) is None:
        copied: _Nest = _mapped(acc, lambda _, own: own.copy())
        return copied
    return reduce_made(lambda: acc, group)


def reduce_made(make: Callable[[], _Nest], group: dist.ProcessGroup | None) -> _Nest:
    """Merge what `make` gives on each rank. If it raises on one, all do.

    States meet in pairs, up a tree to the first rank, which broadcasts the result. A message is
    either saved states by their places in the nest, or the text of an error.
    """
    rank, ranks = place_in(group) or (0, 1)
    held: dict[str, Any] = {}
    failure, cause = "", None

    def attempt(step: Callable[[], Any]) -> Any:
        """After a failure this rank still sends and receives, as the others wait for it."""
        nonlocal failure, cause
        try:
            return None if failure else step()
        except Exception as error:
            failure = f"all_reduce failed on rank {rank}: {str(error) or repr(error)}"
            cause = error

    def start() -> _Nest:
        _mapped(made := make(), lambda place, own: held.update({place: own.copy()}))
        return made

    def merge_in() -> None:
        if odd := sorted(held.keys() ^ theirs.keys()):
            raise ValueError(f"only some ranks have acc{odd[0]}; pass the same keys on all")
        for place, own in held.items():
            own.merge(from_bytes(theirs.pop(place)))

    nest, reach = attempt(start), 1
    while rank % (2 * reach) == 0 and reach < ranks:
        if rank + reach < ranks:
            theirs = _passed(dist.recv, None, rank + reach, group)
            failure = failure or (theirs if isinstance(theirs, str) else "")
            attempt(merge_in)
        reach *= 2
    saved = attempt(lambda: marshal.dumps({place: own.to_bytes() for place, own in held.items()}))
    message = marshal.dumps(failure) if failure else saved
    held.clear()
    if rank:
        _passed(dist.send, message, rank - reach, group)
    merged = _passed(dist.broadcast, None if rank else message, 0, group)
    if isinstance(merged, str):
        raise ValueError(merged) from cause
    result: _Nest = _mapped(nest, lambda place, _: from_bytes(merged[place]))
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


def _mapped(nest: Any, change: Callable[[str, Any], Any], place: str = "") -> Any:
    """Rebuild dicts and lists with each accumulator changed. Its place reads like `['a'][0]`."""
    if isinstance(nest, Accumulator):
        return change(place, nest)
    if isinstance(nest, Mapping):
        return {key: _mapped(own, change, f"{place}[{key!r}]") for key, own in nest.items()}
    if isinstance(nest, list | tuple):
        parts = [_mapped(own, change, f"{place}[{key}]") for key, own in enumerate(nest)]
        return parts if isinstance(nest, list) else getattr(nest, "_make", tuple)(parts)
    raise TypeError(
        f"a {type(nest).__name__} cannot be merged; pass an accumulator, or a dict or list of them"
    )


def _passed(
    how: Callable[..., Any], message: bytes | None, peer: int, group: dist.ProcessGroup | None
) -> Any:
    """Send, receive or broadcast a message, after its size, and return what it says."""
    # The configuration reads like "cpu:gloo,cuda:nccl". A bare type means its current device.
    kinds = [pair.partition(":")[0] for pair in dist.get_backend_config(group).split(",")]
    device = "cpu" if "cpu" in kinds else kinds[0]
    peer = peer if group is None else dist.get_global_rank(group, peer)
    how(size := torch.tensor([len(message or b"")], device=device), peer, group)
    if message is None:
        how(buffer := torch.empty(int(size), dtype=torch.uint8, device=device), peer, group)
        return marshal.loads(buffer.numpy(force=True).data)
    how(torch.frombuffer(bytearray(message), dtype=torch.uint8).to(device), peer, group)
    return marshal.loads(message)
