"""Decides whether a multiclass metric's scores are logits or probabilities.

torchmetrics guesses this anew for each batch, so one epoch can mix the two. Here the first batch
with a row that counts decides for all. A row "counts" unless its label is ignored or it weighs 0.

The tasks in `tasks.py` that take `softmax` list `LogitDetector` as their first base, so that its
`_add_batch` overrides that of `TaskBase`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from streamauc import from_bytes
from streamauc._inputs.columns import ROUNDING
from streamauc.integrations._torchmetrics.metric import AccumulatorMetric


class LogitDetector(AccumulatorMetric):
    """Unless `softmax` is set, the first batch since the last reset decides what the scores are.

    Logits go to an accumulator whose settings differ from those for probabilities. So the decision
    is saved and sent with the rows, and rows that were read in different ways never merge.
    """

    if TYPE_CHECKING:  # TorchScript would try to read this annotation.
        ignore_index: int | None  # `TaskBase._initialize` sets it.

    # A task implements these four.

    def _first_batch_decides(self) -> bool:
        """Return whether `softmax` was left unset."""
        raise NotImplementedError

    def _empty_for_logits(self) -> Any:
        """Return an empty accumulator whose settings mark its rows as logits."""
        raise NotImplementedError

    def _holds_logits(self, accumulator: Any) -> bool:
        """Return whether an accumulator has the settings of `_empty_for_logits`."""
        raise NotImplementedError

    def _add_rows(self, accumulator: Any, preds: Tensor, target: Tensor, weights: Any) -> None:
        """Add a batch to an accumulator that has been chosen for it."""
        raise NotImplementedError

    def _add_batch(self, accumulator: Any, preds: Tensor, target: Tensor, weights: Any) -> None:
        """Add a batch. If it is the first to count and it has logits, switch accumulators."""
        # Reading the scores or `n` waits for the device, so it is done only until a row counts.
        undecided = self._first_batch_decides() and not self._rows.has_counted
        if undecided and accumulator.n == 0 and self._batch_has_logits(preds, target, weights):
            accumulator = self._empty_for_logits()
        self._add_rows(accumulator, preds, target, weights)
        if undecided:
            self._rows.has_counted = accumulator.n > 0
            self._rows.accumulator = accumulator

    def _batch_has_logits(self, preds: Tensor, target: Tensor, weights: Any) -> bool:
        """Return whether any row that counts has scores which cannot be probabilities."""
        scores = torch.as_tensor(preds).detach()
        if scores.ndim == 0 or scores.numel() == 0:
            return False
        is_logits = _rows_of_logits(scores)
        # Rows that do not count are often padding, and may hold anything.
        if target is not None and self.ignore_index is not None:
            is_logits = _except_where(is_logits, target, equals=self.ignore_index)
        if weights is not None:
            is_logits = _except_where(is_logits, weights, equals=0)
        return bool(is_logits.any())

    def _empty_like(self, accumulator: Any) -> Any:
        """Return an empty accumulator for logits or for probabilities, as the given one is."""
        if self._first_batch_decides() and self._holds_logits(accumulator):
            return self._empty_for_logits()
        return self._empty.copy()

    def _new_accumulator(self) -> Any:
        """Return an empty accumulator that keeps the decision made so far."""
        return self._empty_like(self.accumulator)

    def _load_accumulator(self, saved: bytes) -> Any:
        """Return the saved rows, with the decision that was made for them."""
        accumulator = from_bytes(saved)
        return self._empty_like(accumulator) + accumulator

    def _merge_accumulator(self, other: Any) -> None:
        """Add another accumulator's rows. If this metric has none, take on the other's decision."""
        accumulator = self._writable_accumulator()
        agree = self._holds_logits(accumulator) == self._holds_logits(other)
        if agree or not self._first_batch_decides():
            accumulator.merge(other)
        elif accumulator.n and other.n:
            raise _disagreement("parts of this merge")
        elif other.n:
            self._rows.accumulator = self._empty_like(other) + other

    def _merge_over_ranks(self, get_accumulator: Callable[[], Any], group: Any) -> Any:
        """Merge probabilities and logits separately, and check that only one of them has rows."""
        if not self._first_batch_decides():
            return super()._merge_over_ranks(get_accumulator, group)

        def probabilities_and_logits() -> list[Any]:
            accumulator = get_accumulator()
            if self._holds_logits(accumulator):
                return [self._empty, accumulator]
            return [accumulator, self._empty_for_logits()]

        probabilities, logits = super()._merge_over_ranks(probabilities_and_logits, group)
        if probabilities.n and logits.n:
            raise _disagreement("ranks")
        return logits if logits.n else probabilities


def _rows_of_logits(scores: Tensor) -> Tensor:
    """Flag each row with a score outside [0, 1], unless rounding of probabilities explains it."""
    # The classes are on axis 1, and each position on the other axes is a row.
    matrix = scores.movedim(1, -1).flatten(0, -2) if scores.ndim > 1 else scores[None]
    outside = ((matrix < 0) | (matrix > 1)).any(dim=1)
    nearly_inside = ((matrix >= -ROUNDING) & (matrix <= 1 + ROUNDING)).all(dim=1)
    sums_to_one = (matrix.float().sum(dim=1) - 1).abs() <= ROUNDING
    return outside & ~(nearly_inside & sums_to_one)


def _except_where(flags: Tensor, values: Any, equals: Any) -> Tensor:
    """Clear the flag of each row whose value is `equals`."""
    kept: Tensor = torch.as_tensor(values, device=flags.device).reshape(-1) != equals
    if kept.shape != flags.shape:
        return flags  # The accumulator checks shapes, and has the better message.
    return flags & kept


def _disagreement(parts: str) -> ValueError:
    """Return the error for rows that were read in both ways. `parts` says who read them."""
    return ValueError(
        f"some {parts} took their scores for logits, and others for probabilities, as their first "
        "batch lay within [0, 1]; pass softmax=True for logits, or softmax=False to rank the "
        "scores as they are"
    )
