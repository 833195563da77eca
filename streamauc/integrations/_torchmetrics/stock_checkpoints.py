"""Loads the checkpoint of one of torchmetrics' own metrics, which has every score and label.

torchmetrics puts logits through a sigmoid or a softmax before it keeps them. Those rows cannot be
ranked against raw logits. So until the next reset, a metric that has loaded them treats each new
batch as torchmetrics would have.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torchmetrics.utilities.data import dim_zero_cat

from streamauc import BinaryAccumulator
from streamauc._warnings import warn
from streamauc.integrations._torchmetrics.logits import are_outside
from streamauc.integrations._torchmetrics.values import ClassificationMetric
from streamauc.integrations.torch import ONLY_RANK, rank_in

#: Our checkpoint has this key if its rows began as a stock metric's. It cannot be renamed.
_MARK = "has_stock_rows"


class StockCheckpointLoader(ClassificationMetric):
    """Counts the rows of a stock checkpoint, and keeps later batches on their scale."""

    #: Whether the rows began as a stock metric's probabilities.
    _has_stock_rows = False

    # A task implements these two.

    def _count_stock_rows(self, scores: Tensor, labels: Tensor) -> Any:
        """Return a new accumulator with the rows that this task's stock metrics keep."""
        raise NotImplementedError

    def _on_stock_scale(self, preds: Tensor, target: Tensor) -> Tensor:
        """Return a batch's scores in a form that can be ranked against a stock metric's."""
        raise NotImplementedError

    def _has_scores_outside(self, preds: Tensor, target: Tensor) -> Tensor:
        """Say whether a score that is not ignored lies outside [0, 1], without waiting."""
        outside = are_outside(preds)
        if outside.ndim == target.ndim + 1 and target.ndim:
            outside = outside.any(dim=1)
        # The accumulator checks the shapes, and has the better message.
        if self.ignore_index is not None and outside.numel() == target.numel():
            labels = target.to(outside.device).reshape(outside.shape)
            outside = outside & (labels != self.ignore_index)
        return outside.any()

    def _scores_are_logits(self, columns: list[BinaryAccumulator]) -> bool:
        """Say no for a stock metric's rows, whatever `from_logits` is."""
        return not self._has_stock_rows and super()._scores_are_logits(columns)

    def reset(self) -> None:
        """Forget all rows."""
        super().reset()
        self._has_stock_rows = False

    def state_dict(  # type: ignore[override]
        self, destination: Any = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """Return the checkpoint. If its rows began as a stock metric's, it says so."""
        state = super().state_dict(destination, prefix, keep_vars)
        if self._saves and self._has_stock_rows:
            state[prefix + _MARK] = torch.tensor(True)
        return state

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        """Load our own checkpoint, or that of a stock metric."""
        if self._has_states(state_dict, prefix, self._STOCK_STATES):
            scores, labels = (state_dict.pop(prefix + name) for name in self._STOCK_STATES)
            self._take_stock_rows(scores, labels)
        elif self._STOCK_STATES and self._has_states(state_dict, prefix, ("confmat",)):
            _check_is_empty(state_dict.pop(f"{prefix}confmat"), f"{prefix}confmat")
            self._take_stock_rows([], [])
        is_marked = state_dict.pop(prefix + _MARK, None) is not None
        super()._load_from_state_dict(state_dict, prefix, *rest)
        if is_marked:
            self._has_stock_rows = True

    def _has_states(self, state_dict: dict[str, Any], prefix: str, names: tuple[str, ...]) -> bool:
        """Say whether a checkpoint has these states, and no subclass has its own of their names."""
        found = [prefix + name in state_dict and name not in self._defaults for name in names]
        return bool(found) and all(found)

    def _take_stock_rows(self, saved_scores: Any, saved_labels: Any) -> None:
        """Replace the rows with a stock metric's. Each state is a tensor or a list of them."""
        if len(saved_scores) == 0:
            self._take_saved_rows(self._empty.copy(), *ONLY_RANK)
            return
        scores = dim_zero_cat(saved_scores).detach().cpu()
        labels = dim_zero_cat(saved_labels).detach().cpu()
        try:
            accumulator = self._count_stock_rows(scores, labels)
        except ValueError as error:
            raise ValueError(
                f"the rows in this torchmetrics checkpoint do not fit {type(self).__name__}; give "
                f"it the task and the arguments of the metric that was saved. The cause: {error}"
            ) from error

        _, world_size = rank_in(self.process_group) or ONLY_RANK
        if world_size > 1:
            warn(
                "a torchmetrics checkpoint does not say which ranks' rows it has, so only the one "
                "that rank 0 loads is counted. Unless that was saved inside metric.sync_context(), "
                "the other ranks' rows are missing until the next reset",
                RuntimeWarning,
            )
        self._take_saved_rows(accumulator, *ONLY_RANK)
        # With `normalization=None`, torchmetrics keeps the scores as they came.
        were_kept_raw = self.normalization is None or bool(self._has_scores_outside(scores, labels))
        self._has_stock_rows = accumulator.n > 0 and not were_kept_raw


def _check_is_empty(counts: Tensor, key: str) -> None:
    """Refuse the counts that a stock metric keeps for its `thresholds`, unless all are 0."""
    if counts.any():
        raise ValueError(
            f"the checkpoint's {key!r} has counts on a grid of thresholds and no scores, so they "
            "cannot be ranked against new rows. Finish that epoch with torchmetrics' own class, or "
            "delete this key to start without its rows"
        )
