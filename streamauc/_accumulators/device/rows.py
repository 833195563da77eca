"""Rows as tensors, and a way to pick some of them that never waits for the device."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor

from streamauc._arrays import Array
from streamauc._sketch.rows import Rows


@dataclass(frozen=True, eq=False)
class DeviceRows:
    """The same as `Rows`, in tensors."""

    scores: Tensor
    truth: Tensor
    weights: Tensor | None = None
    extra: Mapping[str, Tensor] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.scores)

    def take(self, which: Tensor | slice) -> DeviceRows:
        """Return the rows at these indices."""
        return self.of_tensors({name: tensor[which] for name, tensor in self.tensors().items()})

    def tensors(self) -> dict[str, Tensor]:
        """Return every tensor by name, as for a `Download`."""
        tensors = {"scores": self.scores, "truth": self.truth, **self.extra}
        if self.weights is not None:
            tensors["weights"] = self.weights
        return tensors

    @classmethod
    def of_tensors(cls, tensors: Mapping[str, Tensor]) -> DeviceRows:
        """Undo `tensors`."""
        extra = dict(tensors)
        return cls(extra.pop("scores"), extra.pop("truth"), extra.pop("weights", None), extra)


def host_rows(arrays: Mapping[str, Array]) -> Rows:
    """Return the rows whose `tensors` have arrived as these arrays."""
    # Pinned memory is scarce, and a state may keep its rows for long.
    extra = {name: array.copy() for name, array in arrays.items()}
    return Rows(extra.pop("scores"), extra.pop("truth"), extra.pop("weights", None), extra or None)


def places_of(is_marked: Tensor, count: int) -> Tensor:
    """Return the flat indices of the marked values. Unlike `nonzero`, it is told their number."""
    running = is_marked.reshape(-1).cumsum(0)
    return torch.searchsorted(running, torch.arange(1, count + 1, device=running.device))


def sums_by_place(places: Tensor, weights: Tensor | None, size: int) -> Tensor:
    """Do as `bincount` does, without its wait for the greatest place. Counts are int32."""
    amounts = torch.ones_like(places, dtype=torch.int32) if weights is None else weights
    return amounts.new_zeros(size).scatter_add_(0, places, amounts)
