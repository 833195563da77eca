"""A `compute_metrics` for Transformers' `Trainer` that keeps no logits."""

from __future__ import annotations

from typing import Any

from streamauc._inputs.options import check_choice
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
        **settings: For the accumulator, such as `max_buckets`.

    Attributes:
        accumulator: That of the last finished evaluation, or None.
    """

    def __init__(
        self,
        *,
        task: str | None = None,
        softmax: bool | None = None,
        average: str = "macro",
        class_axis: int | None = None,
        **settings: Any,
    ) -> None:
        check_choice(average, "average", "macro", "weighted", "micro", "samples")
        self._options, self._average = (
            (task, softmax, {"ignore_label": -100} | settings, class_axis),
            average,
        )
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
        evaluation.update(prediction.label_ids, logits[0] if isinstance(logits, tuple) else logits)
        if not compute_result:
            self._evaluation = evaluation
            return {}
        self.accumulator = evaluation.accumulator
        return evaluation.summary(self._average)
