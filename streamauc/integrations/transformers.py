"""A `compute_metrics` for Transformers' `Trainer` that keeps no logits."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamauc._inputs.options import as_flag, check_choice
from streamauc.integrations import _tokens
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
            model's do. Those of such a model are an error until it is set.
        **settings: For the accumulator, such as `max_buckets`.

    Attributes:
        accumulator: That of the last finished evaluation, or None.
    """

    _shift: bool | None = None
    _hits = _tokens.Hits()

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
        self._hits = _tokens.Hits()

    def __call__(self, prediction: Any, compute_result: bool = True) -> dict[str, float]:
        """Add a batch. The `Trainer` calls this.

        Args:
            prediction: The batch's `EvalPrediction`.
            compute_result: Whether this is the last batch.

        Returns:
            After the last batch the summary, and before it nothing.
        """
        evaluation, logits = self._evaluation, prediction.predictions
        hits = self._hits
        self.reset()
        # Some models return their hidden states after the logits.
        logits = logits[0] if isinstance(logits, tuple) else logits
        labels = prediction.label_ids
        if self._shift:
            labels, logits = _shifted(labels, logits)
        elif self._shift is None and _is_by_token(labels, logits):
            hits = _checked_not_causal(labels, logits, hits)
        evaluation.update(labels, logits)
        if not compute_result:
            self._evaluation = evaluation
            self._hits = hits
            return {}
        if hits.predict_the_next:
            raise _needs_shift("the logits predict the next label better than their own")
        self.accumulator = evaluation.accumulator
        return evaluation.summary(self._average)


def _is_by_token(labels: Any, logits: Any) -> bool:
    shape = tuple(getattr(logits, "shape", ()))
    if isinstance(labels, dict | tuple):
        return False
    return len(shape) == 3 and np.shape(labels) == shape[:2] and shape[1] > 1


def _shifted(labels: Any, logits: Any) -> tuple[Any, Any]:
    if not _is_by_token(labels, logits):
        raise ValueError(
            "shift=True needs labels of shape (rows, tokens), and logits with a further axis "
            "for the vocabulary; leave it out for other models"
        )
    return labels[:, 1:], logits[:, :-1]


def _checked_not_causal(labels: Any, logits: Any, hits: _tokens.Hits) -> _tokens.Hits:
    """Where the model cannot say what it is, also count this batch's hits."""
    causal = _tokens.model_is_causal()
    if causal:
        raise _needs_shift("the model is a causal language model")
    if causal is not None:
        return hits
    if logits.shape[-1] >= _tokens.LEAST_VOCABULARY:
        raise _needs_shift(f"the {logits.shape[-1]:,} classes may be a vocabulary")
    return hits.plus(labels, logits)


def _needs_shift(cause: str) -> ValueError:
    # Shifting unasked would be wrong where the caller has shifted already.
    return ValueError(
        f"{cause}; pass shift=True if the logits at each place predict the next token, or "
        "shift=False if they belong to the label at the same place"
    )
