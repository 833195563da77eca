"""Wraps an accumulator so that it passes for a torchmetrics state, which is a list of tensors.

Pickles name this module and its class, so neither can be renamed.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor


class SharedRows(list[Tensor]):
    """A state that collections and wrappers can hand from metric to metric at no cost.

    The list itself stays empty. Tensors are made only when torchmetrics iterates over it, to
    compare two states or to move one. There are two: the description, and the accumulator's bytes.

    Attributes:
        accumulator: It holds the rows.
        description: The task and the settings, as text. Metrics can share rows if this is equal.
        was_updated: Whether any update has reached this state, even one with no rows.
        has_counted: True once `LogitDetector`, which alone uses it, has seen `accumulator.n > 0`.
    """

    def __init__(self, accumulator: Any, description: str, was_updated: bool = False) -> None:
        self.accumulator = accumulator
        self.description = description
        self.was_updated = was_updated
        self.has_counted = False

    def __iter__(self) -> Iterator[Tensor]:
        yield bytes_to_tensor(self.description.encode())
        yield bytes_to_tensor(self.accumulator.to_bytes())

    def clear(self) -> None:
        """Forget all rows. torchmetrics resets a list state by calling this."""
        self.accumulator = self.accumulator.copy().reset()
        self.was_updated = False
        self.has_counted = False

    def __deepcopy__(self, memo: dict[int, Any]) -> SharedRows:
        return SharedRows(self.accumulator.copy(), self.description, self.was_updated)

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedRows, (self.accumulator, self.description, self.was_updated)

    def __repr__(self) -> str:
        return repr(self.accumulator)


def bytes_to_tensor(data: bytes) -> Tensor:
    """Copy bytes into a tensor on the CPU."""
    return torch.frombuffer(bytearray(data), dtype=torch.uint8)


def tensor_to_bytes(tensor: Tensor) -> bytes:
    """Undo `bytes_to_tensor`, even if the tensor has changed its device or its type since."""
    return tensor.to("cpu", torch.uint8).numpy().tobytes()
