"""A real `torchmetrics.Metric` whose state is an accumulator."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric

from streamauc import from_bytes
from streamauc._warnings import warn
from streamauc.integrations.torch import all_reduce, place_in, reduce_made


class AccumulatorMetric(Metric):
    """It declares no tensor state, so no change of device or type can cost it precision."""

    is_differentiable = False
    higher_is_better = True
    full_state_update = False
    plot_lower_bound = 0.0
    plot_upper_bound = 1.0

    def __init__(
        self, accumulator: Any, query: str, options: dict[str, Any], **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if self.dist_sync_fn is not None:
            raise ValueError("dist_sync_fn cannot gather this state; pass process_group instead")
        #: The rows of this process, or while synced, of all.
        self.accumulator = accumulator
        self._query, self._options = query, options
        self._empty, self._local = accumulator.copy(), None
        self._saves = self._loaded_alone = self._fed = False

    def _feed(self, accumulator: Any, preds: Tensor, target: Tensor) -> Any:
        return accumulator.update(target, preds)

    def _value(self, accumulator: Any) -> Tensor:
        value = getattr(accumulator, self._query)(**self._options)
        dtype = torch.float64 if self.dtype == torch.float64 else torch.float32
        return torch.as_tensor(value, dtype=dtype, device=self.device)

    def update(self, preds: Tensor, target: Tensor) -> None:
        """Add a batch, without waiting for the device.

        Args:
            preds: The scores, shaped as torchmetrics takes them.
            target: The true labels.
        """
        self._fed = True
        self._feed(self.accumulator, preds, target)

    def compute(self) -> Tensor:
        """Return the metric of all rows since the last reset, on all ranks."""
        if self.update_called and not self._fed:
            raise RuntimeError(
                "this metric has no tensor state for Running or compute_groups to share; let it "
                "get every update itself, or use streamauc.SlidingWindow for recent rows"
            )
        return self._value(self.accumulator)

    def forward(self, preds: Tensor, target: Tensor) -> Tensor:
        """Add a batch and return its own value, which means waiting for the device."""
        if self._is_synced:
            raise RuntimeError("the metric is synced, so it takes no rows; call unsync() first")

        def batch() -> Any:
            return self._feed(self._empty.copy(), preds, target)

        together = self.dist_sync_on_step and place_in(self.process_group)
        value = self._value(reduce_made(batch, self.process_group) if together else batch())
        self.update(preds, target)
        self._forward_cache = value  # type: ignore[assignment]
        return value

    def reset(self) -> None:
        super().reset()
        self.accumulator, self._local = self._empty.copy(), None
        self._loaded_alone = self._fed = False

    def merge_state(self, incoming_state: Any) -> None:
        if not isinstance(incoming_state, type(self)):
            raise ValueError(f"merge_state takes another {type(self).__name__}")
        self.accumulator.merge(incoming_state.accumulator)
        self._update_count += incoming_state.update_count
        self._computed, self._fed = None, True

    def sync(
        self,
        dist_sync_fn: Any = None,
        process_group: Any = None,
        should_sync: bool = True,
        distributed_available: Any = None,
    ) -> None:
        super().sync(dist_sync_fn, process_group, should_sync, distributed_available)
        if not (should_sync and self._is_synced):
            return
        group = process_group or self.process_group
        try:
            if self._loaded_alone and (place_in(group) or (0, 1))[0]:
                warn(
                    "this metric's rows were loaded before the process group began, so they count "
                    "once for each rank that loaded them; load after init_process_group",
                    RuntimeWarning,
                )
            self.accumulator, self._local = all_reduce(self.accumulator, group), self.accumulator
        except BaseException:
            super().unsync()
            raise

    def unsync(self, should_unsync: bool = True) -> None:
        super().unsync(should_unsync)
        if should_unsync:
            self.accumulator, self._local = self._local, None

    def persistent(self, mode: bool = False) -> None:
        self._saves = mode

    def state_dict(  # type: ignore[override]
        self, destination: Any = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        state = super().state_dict(destination, prefix, keep_vars)
        if self._saves:
            data = bytearray(self.accumulator.to_bytes())
            place = None if self._is_synced else place_in(self.process_group)
            state[f"{prefix}accumulator"] = torch.frombuffer(data, dtype=torch.uint8)
            state[f"{prefix}rank_and_ranks"] = torch.tensor(place or (0, 1))
        return state

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        if f"{prefix}accumulator" in state_dict:
            saved = from_bytes(state_dict.pop(f"{prefix}accumulator").numpy(force=True).tobytes())
            restored = self._empty + saved
            owner, owners = state_dict.pop(f"{prefix}rank_and_ranks").tolist()
            place = place_in(self.process_group)
            rank, ranks = place or (0, 1)
            if saved.n and owners > 1 and (rank, ranks) != (owner, owners):
                warn(
                    f"the checkpoint has only the rows of rank {owner} of {owners}, so the others' "
                    "are missing until the next reset; save it inside metric.sync_context()",
                    RuntimeWarning,
                )
            self.reset()
            # Every rank loads the one checkpoint, and its rows must count once.
            if saved.n and rank == owner % ranks:
                self.accumulator, self._loaded_alone = restored, place is None
            self._update_count, self._fed = int(saved.n > 0), True
        super()._load_from_state_dict(state_dict, prefix, *rest)

    def plot(self, val: Any = None, ax: Any = None) -> Any:
        """Plot values, as torchmetrics does. `streamauc.plot` draws the accumulator's curves."""
        return self._plot(val, ax)
