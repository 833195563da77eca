"""A `compute_metrics` for Transformers' `Trainer` that keeps no logits."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamauc._inputs.options import as_flag, check_choice
from streamauc._warnings import warn
from streamauc.integrations._outputs import Evaluation

__all__ = ["ComputeMetrics"]


class ComputeMetrics:
    """Pass as `compute_metrics`, with `batch_eval_metrics=True`. Logs `eval_auc` and the rest.

    Two columns of logits are one binary score: the second minus the first. Labels of -100 are
    skipped. The `Trainer` has gathered every rank's rows already, so nothing is merged here.

    Args:
        task: "binary", "multiclass" or "multilabel". Needed only if the labels have the shape of
            the logits.
        softmax: Whether to apply softmax to more than two columns. Scores outside [0, 1] are an
            error until it is set. False makes the second of two columns the score as it is.
        average: For several classes or labels.
        class_axis: The axis of the outputs that runs over the classes; by default, the last.
        shift: Whether the logits at each place predict the next token, as a causal language
            model's do. Labels for each token give a warning until it is set.
        **settings: For the accumulator, such as `max_buckets`.

    Attributes:
        accumulator: That of the last finished evaluation, or None.
    """

    _shift: bool | None = None

    def __init__(
        self,
        *,
        task: str | None = None,
        softmax: bool | None = None,
        average: str = "macro",
        class_axis: int | None = None,
        shift: bool | None = None,
        **settings: Any,
    ) -> None:
        check_choice(average, "average", "macro", "weighted", "micro", "samples")
        self._options, self._average = (
            (task, softmax, {"ignore_label": -100} | settings, class_axis),
            average,
        )
        self._shift = None if shift is None else as_flag(shift, "shift")
        self.accumulator: Any = None
        self.reset()
        self._evaluation.check_settings()

    def reset(self) -> None:
        """Forget an evaluation that was interrupted. One that ends, or fails here, is forgotten."""
        self._evaluation = Evaluation(*self._options, logits=True)

    def __call__(self, prediction: Any, compute_result: bool = True) -> dict[str, float]:
        """Add a batch. The `Trainer` calls this.

        Args:
            prediction: The batch's `EvalPrediction`.
            compute_result: Whether this is the last batch.

        Returns:
            After the last batch the summary, and before it nothing.
        """
        evaluation, logits = self._evaluation, prediction.predictions
        self.reset()
        # Some models return their hidden states after the logits.
        logits = logits[0] if isinstance(logits, tuple) else logits
        evaluation.update(*self._aligned(prediction.label_ids, logits))
        if not compute_result:
            self._evaluation = evaluation
            return {}
        self.accumulator = evaluation.accumulator
        return evaluation.summary(self._average)

    def _aligned(self, labels: Any, logits: Any) -> tuple[Any, Any]:
        shape = tuple(getattr(logits, "shape", ()))
        by_token = len(shape) == 3 and np.shape(labels) == shape[:2] and shape[1] > 1
        if self._shift and not by_token:
            raise ValueError(
                "shift=True needs labels of shape (rows, tokens), and logits with a further axis "
                "for the vocabulary; leave it out for other models"
            )
        if self._shift is None and by_token:
            self._shift = False
            warn(
                "each token's label is scored against the logits at the same place; pass "
                "shift=True for a causal language model, or shift=False to say that this is right",
                UserWarning,
            )
        return (labels[:, 1:], logits[:, :-1]) if self._shift else (labels, logits)
