"""Moves values between the host and a device, without making the host wait.

On CUDA all our work runs on the device's default stream, which keeps it in order whichever stream
the caller is on. Other accelerators get plain copies, which do wait.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol, TypeVar

import torch
from torch import Tensor

from streamauc._arrays import Array
from streamauc._inputs.batch import Batch
from streamauc._inputs.columns import on_device

_Result = TypeVar("_Result")

#: These devices have no float64.
WITHOUT_FLOAT64 = ("mps",)
#: These devices treat subnormal numbers as 0.
WITHOUT_SUBNORMALS = ("mps",)


def uncompiled(function: Callable[..., _Result]) -> Callable[..., _Result]:
    """Return the function in a form that `torch.compile` does not trace."""
    # Importing the compiler takes seconds, and nothing can be traced until someone else has.
    if "torch._dynamo" not in sys.modules:
        return function
    if function not in _UNCOMPILED:
        _UNCOMPILED[function] = torch.compiler.disable(function)
    return _UNCOMPILED[function]


_UNCOMPILED: dict[Callable[..., Any], Callable[..., Any]] = {}


@contextmanager
def working_on(device: torch.device) -> Iterator[None]:
    """Run a block on our stream of this device, and without the caller's autocast."""
    with ExitStack() as stack:
        if device.type == "cuda":
            stack.enter_context(torch.cuda.stream(torch.cuda.default_stream(device)))
        if device.type in ("cuda", "cpu"):
            stack.enter_context(torch.autocast(device.type, enabled=False))
        yield


def detach(batch: Batch) -> None:
    """Give a batch copies of its arguments, so that the caller may reuse or change them."""
    for column in set(batch.columns()):
        column.flat = _copy_of(column.flat) if on_device(column.flat) else column.copied()


def _copy_of(tensor: Tensor) -> Tensor:
    """Copy a tensor on the caller's stream, and let our stream read the copy once it is written."""
    if _is_capturing(tensor):
        raise RuntimeError(
            "update was called while a CUDA graph is being captured, so replays would not be "
            "counted; call it outside the graph, on the graph's outputs after each replay"
        )
    # Few operations take float8, and float16 cannot hold all its values.
    is_float8 = tensor.is_floating_point() and tensor.element_size() == 1
    copy = tensor.float() if is_float8 else tensor.clone()
    if copy.is_cuda:
        ours = torch.cuda.default_stream(copy.device)
        theirs = torch.cuda.current_stream(copy.device)
        if ours != theirs:
            ours.wait_stream(theirs)
            # Otherwise their stream could reuse the memory while ours is still reading it.
            copy.record_stream(ours)
    return copy


def _is_capturing(tensor: Tensor) -> bool:
    return tensor.is_cuda and torch.cuda.is_current_stream_capturing()


def upload(array: Array, device: torch.device) -> Tensor:
    """Return a tensor on the device with these values. The array must not change afterwards."""
    tensor = torch.from_numpy(array)
    if device.type != "cuda":
        return tensor.to(device)
    # A copy from memory that is not pinned would wait for all earlier work on the stream.
    return tensor.pin_memory().to(device, non_blocking=True)


class Download:
    """Tensors of one device on their way to the host. They are copied on its current stream."""

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        sources = [_in_numpy_type(tensor) for tensor in tensors.values()]
        targets = [
            torch.empty(source.shape, dtype=source.dtype, device="cpu", pin_memory=source.is_cuda)
            for source in sources
        ]
        #: The values by name. They must not be read until they have arrived.
        self.arrays = {name: target.numpy() for name, target in zip(tensors, targets, strict=True)}
        self._event = _start_copies(sources, targets)

    def has_arrived(self, *, wait: bool) -> bool:
        """Say whether the arrays can be read. With `wait`, return only once they can."""
        if self._event is None:
            return True
        if wait:
            self._event.synchronize()
            return True
        return self._event.query()


def _in_numpy_type(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype == torch.bfloat16 else tensor


class _Event(Protocol):
    """The end of some copies, as `torch.cuda.Event` marks it."""

    def query(self) -> bool:
        """Say whether they have ended."""

    def synchronize(self) -> None:
        """Wait until they have."""


class _NeverEnding:
    """The end of a copy from the meta device, whose tensors have no values."""

    def query(self) -> bool:
        return False

    def synchronize(self) -> None:
        raise RuntimeError("tensors on the meta device have no values to count; call reset()")


def _start_copies(sources: list[Tensor], targets: list[Tensor]) -> _Event | None:
    """Start copying to the host. Return the event of their end, or None if they have ended."""
    device = sources[0].device
    if device.type == "meta":
        return _NeverEnding()
    is_cuda = device.type == "cuda"
    for source, target in zip(sources, targets, strict=True):
        target.copy_(source, non_blocking=is_cuda)
    if not is_cuda:
        return None
    event: _Event = torch.cuda.current_stream(device).record_event()
    return event
