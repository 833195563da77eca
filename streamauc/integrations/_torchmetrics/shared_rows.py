"""Wraps an accumulator so that it passes for a torchmetrics state, which is a list of tensors.

Pickles name this module and its class, so neither can be renamed.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from streamauc.integrations._torchmetrics.open_choice import OpenChoice


class SharedRows(list[Tensor]):
    """A state that collections and wrappers can hand from metric to metric at no cost.

    The list itself stays empty. Tensors are made only when torchmetrics iterates over it, to
    compare two states or to move one. There are two: the description, and the accumulator's bytes.

    Attributes:
        present_accumulator: It holds the rows, unless an open choice comes to replace it.
        open_choice: Set while a device has yet to tell `LogitDetector` what its scores are.
        description: The task and the settings, as text. Metrics can share rows if this is equal.
        was_updated: Whether any update has reached this state, even one with no rows.
        has_counted: True once `LogitDetector`, which alone uses it, has seen a row that counts.
    """

    def __init__(self, accumulator: Any, description: str, was_updated: bool = False) -> None:
        self.present_accumulator = accumulator
        self.open_choice: OpenChoice | None = None
        self.description = description
        self.was_updated = was_updated
        self.has_counted = False

    @property
    def accumulator(self) -> Any:
        """The accumulator that holds the rows. This waits for any open choice."""
        self.try_to_choose(wait=True)
        return self.present_accumulator

    @accumulator.setter
    def accumulator(self, accumulator: Any) -> None:
        self.present_accumulator = accumulator
        self.open_choice = None

    def try_to_choose(self, *, wait: bool) -> None:
        """Make any open choice, if the device has answered."""
        if self.open_choice is None:
            return
        choice = self.open_choice.without_idle_answers(wait=wait)
        self.open_choice = choice
        are_logits = choice.are_logits()
        if are_logits is not None or wait:
            self.accumulator = choice.for_logits if are_logits else self.present_accumulator
            self.has_counted = are_logits is not None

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
