"""A `compute_metrics` for Transformers' `Trainer` that keeps no logits."""

from __future__ import annotations

import inspect
import math
import sys
from collections.abc import Iterator, Mapping, Sized
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from streamauc._inputs.columns import to_array
from streamauc._inputs.options import as_flag, check_choice
from streamauc.integrations._outputs import AVERAGES, Evaluation

__all__ = ["ComputeMetrics"]

#: The label that Transformers gives to padding.
_PADDING_LABEL = -100
#: From this many classes up, they may be a language model's vocabulary. One of bytes has 256.
_SMALLEST_VOCABULARY = 256


class _LabelMatches(NamedTuple):
    """How often a token's top class was its own label, and how often it was the next token's.

    Only tokens whose label differs from the next count. So a model that knows nothing matches both
    equally often, and a causal language model matches the next label more often. Pickles of
    `ComputeMetrics` name this class, so it cannot be renamed.
    """

    same_token: int = 0
    next_token: int = 0

    def with_batch(self, labels: Any, logits: Any) -> _LabelMatches:
        """Return these counts plus those of a batch."""
        predicted = to_array(logits.argmax(-1), "the logits")[:, :-1]
        labels = to_array(labels, "the labels")
        same_labels = labels[:, :-1]
        next_labels = labels[:, 1:]
        # A negative label is padding.
        is_counted = (same_labels != next_labels) & (same_labels >= 0) & (next_labels >= 0)
        return _LabelMatches(
            self.same_token + int(np.count_nonzero(is_counted & (predicted == same_labels))),
            self.next_token + int(np.count_nonzero(is_counted & (predicted == next_labels))),
        )

    def favour_next_token(self) -> bool:
        """Return whether the next label matches over twice as often, and not by chance."""
        lead = self.next_token - self.same_token
        # If each match is a fair coin's toss between the two, the lead has this standard error.
        standard_error = math.sqrt(self.same_token + self.next_token)
        return lead > self.same_token and lead > 3 * standard_error


class ComputeMetrics:
    """Logs `eval_auc` and the rest. Pass it as `compute_metrics`, with `batch_eval_metrics=True`.

    Two columns of logits are one binary score: the second minus the first. Labels of -100 are
    skipped. The `Trainer` has gathered every rank's rows already, so nothing is merged here.

    Args:
        task: "binary", "multiclass" or "multilabel". Needed only if the labels have the shape of
            the logits.
        softmax: Whether to apply softmax to more than two columns. Scores outside [0, 1] are an
            error until it is set. False makes the second of two columns the score as it is.
        average: How to average over several classes or labels.
        class_axis: The axis of the outputs that runs over the classes; by default, the last.
        shift: Whether the logits at each place predict the next token, as a causal language
            model's do. Those of such a model are an error until it is set.
        **settings: For the accumulator, such as `max_buckets`.

    Attributes:
        accumulator: That of the last finished evaluation, or None.
    """

    # Pickles hold the attributes by name. These defaults are for those that earlier releases lack.
    _shift: bool | None = None
    _matches = _LabelMatches()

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
        check_choice(average, "average", *AVERAGES)
        settings = {"ignore_label": _PADDING_LABEL} | settings
        #: The positional arguments of each `Evaluation`.
        self._options = (task, softmax, settings, class_axis)
        self._average = average
        self._shift = None if shift is None else as_flag(shift, "shift")
        self.accumulator: Any = None
        self.reset()
        self._evaluation.check_settings()

    def reset(self) -> None:
        """Forget an interrupted evaluation. One that ends, or fails in here, needs no reset."""
        self._evaluation = Evaluation(*self._options, logits=True)
        self._matches = _LabelMatches()

    def __call__(self, prediction: Any, compute_result: bool = True) -> dict[str, float]:
        """Add a batch. The `Trainer` calls this.

        Args:
            prediction: The `EvalPrediction` of a batch, or of a list of batches.
            compute_result: Whether this is the last batch.

        Returns:
            After the last batch the summary, and before it an empty dict.
        """
        # The evaluation is put back only if it goes on, so an error leaves no rows behind.
        evaluation = self._evaluation
        matches = self._matches
        self.reset()

        batches = list(_batches_of(prediction))
        for labels, logits in batches:
            if self._shift:
                labels, logits = _shifted(labels, logits)
            elif self._shift is None and _has_a_label_per_token(labels, logits):
                matches = _check_not_causal(labels, logits, matches)
            evaluation.update(labels, logits)
        _check_data_loader(batches)

        if not compute_result:
            self._evaluation = evaluation
            self._matches = matches
            return {}
        if matches.favour_next_token():
            raise _needs_shift("the logits predict the next label better than their own")
        self.accumulator = evaluation.accumulator
        return evaluation.summary(self._average)


def _batches_of(prediction: Any) -> Iterator[tuple[Any, Any]]:
    """Yield the labels and the logits of each batch in an `EvalPrediction`."""
    all_labels = prediction.label_ids
    all_outputs = prediction.predictions
    if not _are_lists_of_batches(all_labels, all_outputs):
        all_labels = [all_labels]
        all_outputs = [all_outputs]
    for labels, outputs in zip(all_labels, all_outputs, strict=True):
        # Some models return their hidden states after the logits.
        logits = outputs[0] if isinstance(outputs, tuple) else outputs
        yield labels, logits


def _are_lists_of_batches(labels: Any, outputs: Any) -> bool:
    """Return whether these are what the `Trainer` gives with `eval_do_concat_batches=False`."""
    if not (isinstance(labels, list) and isinstance(outputs, list)):
        return False
    return len(labels) == len(outputs) and all(isinstance(batch, Sized) for batch in labels)


def _check_data_loader(batches: list[tuple[Any, Any]]) -> None:
    """Refuse an evaluation that the `Trainer` gets wrong, as Accelerate did not prepare its loader.

    The `Trainer` asks Accelerate whether a batch is the last, and how much of that is padding. For
    an unprepared loader, the answers are about no loader, or about the training one. So the last
    batch never comes, or else every batch counts as the last and is cut short.
    """
    loop = _locals_of_evaluation_loop()
    if loop is None:
        return
    trainer = loop["self"]
    loader = trainer.callback_handler.eval_dataloader
    if hasattr(loader, "end_of_dataloader"):  # Only a prepared loader has this.
        return

    state = trainer.accelerator.gradient_state
    if trainer.args.batch_eval_metrics:
        is_plain = isinstance(loader, sys.modules["torch"].utils.data.DataLoader)
        # Any other iterable may wrap a prepared loader, which is then the active one.
        training_loader = trainer.callback_handler.train_dataloader
        wraps_prepared = state.in_dataloader and state.active_dataloader is not training_loader
        if is_plain or not wraps_prepared:
            raise _needs_prepared_loader("cannot tell which batch is the last")
    elif state.end_of_dataloader:
        kept_rows = sum(len(labels) for labels, _ in batches)
        loaded_rows = loop.get("observed_num_examples", 0)
        if kept_rows < loaded_rows:
            raise _needs_prepared_loader(f"has kept only {kept_rows:,} of {loaded_rows:,} rows")


def _needs_prepared_loader(consequence: str) -> ValueError:
    """Return the error that asks for a loader which Accelerate has prepared."""
    return ValueError(
        f"Accelerate has not prepared the evaluation's DataLoader, so the Trainer {consequence}; "
        "return self.accelerator.prepare(loader) from get_eval_dataloader and get_test_dataloader"
    )


def _has_a_label_per_token(labels: Any, logits: Any) -> bool:
    """Return whether labels are (rows, tokens), and logits are (rows, tokens, classes)."""
    shape = tuple(getattr(logits, "shape", ()))
    if isinstance(labels, dict | tuple) or len(shape) != 3:
        return False
    rows, tokens, _ = shape
    return bool(np.shape(labels) == (rows, tokens) and tokens > 1)


def _shifted(labels: Any, logits: Any) -> tuple[Any, Any]:
    """Pair the logits of each token with the label of the next."""
    if not _has_a_label_per_token(labels, logits):
        raise ValueError(
            "shift=True needs labels of shape (rows, tokens), and logits with a further axis "
            "for the vocabulary; leave it out for other models"
        )
    return labels[:, 1:], logits[:, :-1]


def _check_not_causal(labels: Any, logits: Any, matches: _LabelMatches) -> _LabelMatches:
    """Refuse the logits of a causal language model, which belong to the next token's label.

    They have the same shape as those of token classification, so this looks at the model. If that
    cannot be found, it returns the matches with this batch added, to be judged after the last one.
    """
    model = _model_of_calling_trainer()
    if model is not None:
        if model.can_generate() and not model.config.is_encoder_decoder:
            raise _needs_shift("the model is a causal language model")
        return matches
    classes = logits.shape[-1]
    if classes >= _SMALLEST_VOCABULARY:
        raise _needs_shift(f"the {classes:,} classes may be a vocabulary")
    return matches.with_batch(labels, logits)


def _model_of_calling_trainer() -> Any:
    """Return the Transformers model of a `Trainer` on the call stack, or else None."""
    for frame in _trainer_frames():
        model = getattr(frame.f_locals.get("self"), "model", None)
        if hasattr(model, "can_generate"):
            return model
    return None


def _locals_of_evaluation_loop() -> Mapping[str, Any] | None:
    """Return the variables of a `Trainer`'s evaluation loop on the call stack, or else None."""
    for frame in _trainer_frames():
        if frame.f_code.co_name == "evaluation_loop":
            return frame.f_locals
    return None


def _trainer_frames() -> Iterator[FrameType]:
    """Yield the frames of the call stack that run the `Trainer`'s code, the innermost first.

    The `Trainer` does not pass itself to `compute_metrics`, so there is no other way to it.
    """
    trainer_module = sys.modules.get("transformers.trainer")
    if trainer_module is None:
        return
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_globals is vars(trainer_module):
            yield frame
        frame = frame.f_back


def _needs_shift(cause: str) -> ValueError:
    """Return the error that asks for `shift`. It is not assumed, as the caller may shift too."""
    return ValueError(
        f"{cause}; pass shift=True if the logits at each place predict the next token, or "
        "shift=False if they belong to the label at the same place"
    )
