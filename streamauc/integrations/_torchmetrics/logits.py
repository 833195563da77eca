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
from streamauc._accumulators.device import transfer
from streamauc._inputs.columns import ROUNDING, Column, on_device
from streamauc.integrations._torchmetrics.metric import AccumulatorMetric
from streamauc.integrations._torchmetrics.open_choice import OpenChoice


class LogitDetector(AccumulatorMetric):
    """Unless `softmax` is set, the first batch since the last reset decides what the scores are.

    Logits go to an accumulator whose settings differ from those for probabilities. So the decision
    is saved and sent with the rows, and rows that were read in different ways never merge.
    """

    if TYPE_CHECKING:  # TorchScript would try to read these annotations.
        # `TaskBase._initialize` sets them.
        ignore_index: int | None
        num_classes: int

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

    def _add_batch(self, preds: Tensor, target: Tensor, weights: Any) -> None:
        """Add a batch. If it is the first to count and it has logits, switch accumulators."""
        rows = self._writable_rows()
        can_put_off = on_device(preds) and preds.numel() > 0
        rows.try_to_choose(wait=not can_put_off)
        accumulator = rows.present_accumulator
        # Reading `n` waits for any staged batch, so it is not done while the choice is open.
        if self._first_batch_decides() and not rows.has_counted and rows.open_choice is None:
            rows.has_counted = accumulator.n > 0

        if rows.has_counted or not self._first_batch_decides():
            self._add_rows(accumulator, preds, target, weights)
        elif can_put_off:
            self._add_to_both(preds, target, weights)
        else:
            scores = torch.as_tensor(preds).detach()
            if scores.ndim and scores.numel() and self._has_logits(scores, target, weights):
                accumulator = self._empty_for_logits()
            self._add_rows(accumulator, preds, target, weights)
            rows.has_counted = accumulator.n > 0
            rows.accumulator = accumulator

    def _add_to_both(self, preds: Tensor, target: Tensor, weights: Any) -> None:
        """Add a batch both as probabilities and as logits, and ask its device which it has."""
        rows = self._rows
        choice = rows.open_choice or OpenChoice(self._empty_for_logits())
        self._add_rows(rows.present_accumulator, preds, target, weights)
        self._add_rows(choice.for_logits, preds, target, weights)

        scores = preds.detach()
        decides = self._decides(scores, target, weights)
        rows.open_choice = choice.with_answer(decides, self._has_logits(scores, target, weights))

    def _decides(self, scores: Tensor, target: Tensor, weights: Any) -> Tensor:
        """Say whether a batch has a row that counts, and none for which it will be dropped."""
        # The greatest score is NaN if any is. If it is infinite, the row has no softmax.
        is_good = as_matrix(scores).amax(dim=1).isfinite()
        labels = beside(is_good, target)
        if labels is not None:
            is_good &= are_classes(labels, self.num_classes)
        row_weights = beside(is_good, weights)
        if row_weights is not None:
            is_good &= row_weights.isfinite() & (row_weights >= 0)
        has_good_rows = self._any_that_counts(is_good, target, weights)
        return has_good_rows & ~self._any_that_counts(~is_good, target, weights)

    def _has_logits(self, scores: Tensor, target: Tensor, weights: Any) -> Tensor:
        """Say whether any row that counts has scores which cannot be probabilities."""
        return self._any_that_counts(_rows_of_logits(scores), target, weights)

    def _any_that_counts(self, flags: Tensor, target: Tensor, weights: Any) -> Tensor:
        """Say whether a flagged row counts. The others are often padding, and may hold anything."""
        if self.ignore_index is not None:
            flags = _except_where(flags, target, equals=self.ignore_index)
        return _except_where(flags, weights, equals=0).any()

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


def as_matrix(scores: Tensor) -> Tensor:
    """Return a row for each place on the axes other than axis 1, which has the classes."""
    # Few operations take float8.
    scores = scores.float() if scores.element_size() == 1 else scores
    return scores.movedim(1, -1).flatten(0, -2) if scores.ndim > 1 else scores[None]


def _rows_of_logits(scores: Tensor) -> Tensor:
    """Flag each row with a score outside [0, 1], unless rounding of probabilities explains it."""
    matrix = as_matrix(scores)
    outside = ((matrix < 0) | (matrix > 1)).any(dim=1)
    nearly_inside = ((matrix >= -ROUNDING) & (matrix <= 1 + ROUNDING)).all(dim=1)
    sums_to_one = (matrix.float().sum(dim=1) - 1).abs() <= ROUNDING
    return outside & ~(nearly_inside & sums_to_one)


def _except_where(flags: Tensor, values: Any, equals: Any) -> Tensor:
    """Clear the flag of each row whose value is `equals`."""
    by_row = beside(flags, values)
    return flags if by_row is None else flags & (by_row != equals)


def beside(flags: Tensor, values: Any) -> Tensor | None:
    """Return the values on the device of the flags, if there is one for each row."""
    if values is None:
        return None
    if on_device(values):
        by_row: Tensor = values.detach().to(flags.device).reshape(-1)
    else:
        array = Column(values, "a label or weight").copied()
        if array.dtype.kind not in "biuf":
            return None
        by_row = transfer.upload(array, flags.device)
    # The accumulator checks types and shapes, and has the better message.
    return widened(by_row) if by_row.shape == flags.shape else None


def widened(values: Tensor) -> Tensor:
    """Return integers as int64, since in uint8 torch would take -1 for 255, and 256 for 0."""
    if not values.is_floating_point():
        return values.long()
    # Few operations take float8.
    return values.float() if values.element_size() == 1 else values


def are_outside(scores: Tensor) -> Tensor:
    """Say which scores lie outside [0, 1] by more than rounding explains."""
    return (scores < -ROUNDING) | (scores > 1 + ROUNDING)


def are_classes(labels: Tensor, num_classes: int) -> Tensor:
    """Say which labels are whole numbers from 0 to `num_classes - 1`."""
    whole = labels.long()
    return (whole == labels) & (whole >= 0) & (whole < num_classes)


def _disagreement(parts: str) -> ValueError:
    """Return the error for rows that were read in both ways. `parts` says who read them."""
    return ValueError(
        f"some {parts} took their scores for logits, and others for probabilities, as their first "
        "batch lay within [0, 1]; pass softmax=True for logits, or softmax=False to rank the "
        "scores as they are"
    )
