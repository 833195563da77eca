"""Tells multiclass logits from probabilities once, where torchmetrics does so for each batch."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from streamauc import from_bytes
from streamauc._inputs.columns import ROUNDING
from streamauc.integrations._torchmetrics.metric import AccumulatorMetric


class TellsLogits(AccumulatorMetric):
    """Until `softmax` is set, the first batch since the last reset decides what the scores are.

    Logits go to an accumulator with a setting of their own. So the decision is saved and sent with
    the rows, and rows that were read in different ways never merge.
    """

    if TYPE_CHECKING:  # TorchScript would try to read this
        ignore_index: int | None

    def _decides(self) -> bool:
        """Whether `softmax` is left to the first batch."""
        raise NotImplementedError

    def _empty_for_logits(self) -> Any:
        raise NotImplementedError

    def _holds_logits(self, accumulator: Any) -> bool:
        raise NotImplementedError

    def _add(self, accumulator: Any, preds: Tensor, target: Tensor, weights: Any) -> None:
        raise NotImplementedError

    def _feed(self, accumulator: Any, preds: Tensor, target: Tensor, weights: Any) -> None:
        # Looking at scores or at `n` waits for the device, so that stops once rows have counted.
        undecided = self._decides() and not self._rows.decided
        if undecided and accumulator.n == 0 and self._are_logits(preds, target, weights):
            accumulator = self._empty_for_logits()
        self._add(accumulator, preds, target, weights)
        if undecided:
            self._rows.decided = accumulator.n > 0
            self._rows.accumulator = accumulator

    def _are_logits(self, preds: Tensor, target: Tensor, weights: Any) -> bool:
        scores = torch.as_tensor(preds).detach()
        if scores.ndim == 0 or scores.numel() == 0:
            return False
        scores = scores.movedim(1, -1).flatten(0, -2) if scores.ndim > 1 else scores[None]
        outside = ((scores < 0) | (scores > 1)).any(dim=1)
        rounded = ((scores >= -ROUNDING) & (scores <= 1 + ROUNDING)).all(dim=1)
        rounded &= (scores.float().sum(dim=1) - 1).abs() <= ROUNDING
        logits = outside & ~rounded
        # Rows that do not count are often padding, and may hold anything.
        for marks, skipped in ((target, self.ignore_index), (weights, 0)):
            if marks is not None and skipped is not None:
                counted = torch.as_tensor(marks, device=scores.device).reshape(-1) != skipped
                logits = logits & counted if counted.shape == logits.shape else logits
        return bool(logits.any())

    def _blank(self) -> Any:
        return self._empty_like(self.accumulator)

    def _empty_like(self, accumulator: Any) -> Any:
        if self._decides() and self._holds_logits(accumulator):
            return self._empty_for_logits()
        return self._empty.copy()

    def _restored(self, saved: bytes) -> Any:
        accumulator = from_bytes(saved)
        return self._empty_like(accumulator) + accumulator

    def _merge_in(self, theirs: Any) -> None:
        ours = self._to_feed()
        if not self._decides() or self._holds_logits(ours) == self._holds_logits(theirs):
            ours.merge(theirs)
        elif ours.n and theirs.n:
            raise _disagreement("parts of this merge")
        elif theirs.n:
            self._rows.accumulator = self._empty_like(theirs) + theirs

    def _reduced(self, make: Callable[[], Any], group: Any) -> Any:
        if not self._decides():
            return super()._reduced(make, group)

        def both_sorts() -> list[Any]:
            ours = make()
            if self._holds_logits(ours):
                return [self._empty, ours]
            return [ours, self._empty_for_logits()]

        probabilities, logits = super()._reduced(both_sorts, group)
        if probabilities.n and logits.n:
            raise _disagreement("ranks")
        return logits if logits.n else probabilities


def _disagreement(parts: str) -> ValueError:
    return ValueError(
        f"some {parts} took their scores for logits, and others for probabilities, as their first "
        "batch lay within [0, 1]; pass softmax=True for logits, or softmax=False to rank the "
        "scores as they are"
    )
