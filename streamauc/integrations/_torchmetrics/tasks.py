"""The tasks: binary, multiclass and so on.

A task makes the accumulator from a metric's arguments, and turns each batch into its rows. What is
computed from those rows is the job of the metric's other base, in `values.py` or `curves.py`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import torch
from torch import Tensor

from streamauc import (
    BinaryAccumulator,
    GroupedAccumulator,
    MulticlassAccumulator,
    MultilabelAccumulator,
)
from streamauc._inputs.columns import ROUNDING, on_device
from streamauc._inputs.options import as_count, as_flag
from streamauc.integrations._torchmetrics.constructors import add_constructor, make_signature
from streamauc.integrations._torchmetrics.logits import (
    LogitDetector,
    are_classes,
    are_outside,
    as_matrix,
    beside,
    widened,
)
from streamauc.integrations._torchmetrics.stock_checkpoints import StockCheckpointLoader

_TaskClass = TypeVar("_TaskClass", bound="type[TaskBase]")

#: Every metric has these attributes. One that its constructor does not take gets the value here.
_ATTRIBUTE_DEFAULTS = {
    "average": None,
    "max_fpr": None,
    "thresholds": None,
    "ignore_index": None,
    "normalization": "sigmoid",
    "from_logits": False,
}
_MAX_CLASSES = 1 << 31


def takes(
    *names: str, with_normalization: bool = False, **defaults: Any
) -> Callable[[_TaskClass], _TaskClass]:
    """Decorate a metric's class, to give it a constructor.

    Args:
        *names: The metric's arguments between the number of classes or labels and `ignore_index`.
        with_normalization: Whether torchmetrics' class has `normalization` as its last argument.
        **defaults: Those that differ from the task's, or from the table in `constructors.py`.
    """

    def decorate(cls: _TaskClass) -> _TaskClass:
        positional = [*cls._FIRST_ARGUMENTS, *names, "ignore_index", "validate_args"]
        if with_normalization:
            positional.append("normalization")
        keyword_only = [*cls._KEYWORDS, "max_buckets", "adaptive"]
        if cls._USES_SCORE_VALUES and "softmax" not in keyword_only:
            keyword_only.insert(0, "from_logits")
        signature = make_signature(positional, keyword_only, cls._TASK_DEFAULTS | defaults)
        add_constructor(cls, "__init__", signature, cls._initialize)
        return cls

    return decorate


class TaskBase(StockCheckpointLoader):
    """What all tasks share: the body of the constructor, and `update`."""

    #: The arguments with which every constructor of the task begins.
    _FIRST_ARGUMENTS: ClassVar[tuple[str, ...]] = ()
    #: The keyword-only arguments that every constructor of the task has.
    _KEYWORDS: ClassVar[tuple[str, ...]] = ()
    #: The task's defaults, where they differ from the table in `constructors.py`.
    _TASK_DEFAULTS: ClassVar[dict[str, Any]] = {}

    if TYPE_CHECKING:  # A type checker cannot see the constructor that `takes` makes.

        def __init__(self, *args: Any, **kwargs: Any) -> None: ...

    def _initialize(self, arguments: dict[str, Any], metric_keywords: dict[str, Any]) -> None:
        """Do the work of the constructor that `takes` has made."""
        accumulator = self._make_accumulator(
            arguments,
            ignore_label=arguments["ignore_index"],
            max_buckets=arguments.pop("max_buckets"),
            adaptive=arguments.pop("adaptive"),
        )
        super().__init__(accumulator, _ATTRIBUTE_DEFAULTS | arguments, **metric_keywords)
        self._check_arguments()

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Pickles of the first release lack some of these attributes.
        super().__setstate__(_ATTRIBUTE_DEFAULTS | state)

    def _make_accumulator(self, arguments: dict[str, Any], **settings: Any) -> Any:
        """Return an empty accumulator for the constructor's arguments, with these settings."""
        raise NotImplementedError

    def update(self, preds: Tensor, target: Tensor, sample_weight: Tensor | None = None) -> None:
        """Add a batch.

        Args:
            preds: The scores, shaped as torchmetrics takes them.
            target: The true labels.
            sample_weight: A weight for each label, or with several labels, for each row.
        """
        if self._has_stock_rows:
            preds = self._on_stock_scale(torch.as_tensor(preds).detach(), torch.as_tensor(target))
        self._add_batch(preds, target, sample_weight)

    def _add_batch(self, preds: Tensor, target: Tensor, weights: Any) -> None:
        """Add a batch to the accumulator."""
        self._writable_accumulator().update(target, preds, weights)

    def _count_stock_rows(self, scores: Tensor, labels: Tensor) -> Any:
        """Count the rows as one batch."""
        return self._empty.copy().update(labels, scores)

    def _on_stock_scale(self, preds: Tensor, target: Tensor) -> Tensor:
        """Apply a sigmoid, if these are logits."""
        scores = _at_least_float32(preds)
        if self.from_logits:
            return scores.sigmoid()
        return scores.sigmoid().where(self._has_scores_outside(scores, target), scores)


class BinaryTask(TaskBase):
    """Each row has one score, and a label of 0 or 1."""

    _TASK = "binary"
    _TASK_DEFAULTS: ClassVar[dict[str, Any]] = {"max_buckets": 65_536}

    def _make_accumulator(self, arguments: dict[str, Any], **settings: Any) -> Any:
        """Return an empty `BinaryAccumulator`."""
        return BinaryAccumulator(**settings)

    def _count_stock_rows(self, scores: Tensor, labels: Tensor) -> Any:
        """Refuse the columns of another task, which the accumulator would pool."""
        if scores.ndim != 1:
            raise ValueError(f"the scores have shape {tuple(scores.shape)}, and not (N,)")
        return super()._count_stock_rows(scores, labels)


class _TaskOfClasses(LogitDetector, TaskBase):
    """What the two tasks share whose batches have a score for every class."""

    _FIRST_ARGUMENTS = ("num_classes",)
    _KEYWORDS = ("softmax",)

    def _applies_softmax(self) -> bool:
        """Return whether `softmax` was set to True."""
        raise NotImplementedError

    def _on_stock_scale(self, preds: Tensor, target: Tensor) -> Tensor:
        """Apply softmax if these are logits, unless every batch gets it anyway."""
        if self._applies_softmax() or preds.ndim < 2:
            return preds
        scores = _at_least_float32(preds)
        return scores.softmax(1).where(self._has_scores_outside(scores, target), scores)


class MulticlassTask(_TaskOfClasses):
    """Each row has a score for every class, and belongs to one class."""

    _TASK = "multiclass"
    plot_legend_name = "Class"

    def _make_accumulator(self, arguments: dict[str, Any], **settings: Any) -> Any:
        """Return an empty `MulticlassAccumulator`."""
        num_classes = _required(arguments, "num_classes")
        return MulticlassAccumulator(num_classes, softmax=arguments["softmax"], **settings)

    def _first_batch_decides(self) -> bool:
        """Ask the accumulator, as pickles of the first release have no `softmax` attribute."""
        return self._empty.softmax is None

    def _applies_softmax(self) -> bool:
        """Ask the accumulator, for the same reason."""
        return bool(self._empty.softmax)

    def _count_stock_rows(self, scores: Tensor, labels: Tensor) -> Any:
        """Count a matrix of probabilities."""
        classes = len(self._empty)
        if self.average == "micro" and scores.ndim == 1 and len(scores) % classes == 0:
            # For that average, torchmetrics keeps a flat list with a 0 or 1 for each score.
            scores = scores.reshape(-1, classes)
            labels = labels.reshape(-1, classes).argmax(dim=1)
        if self._applies_softmax():
            # The accumulator's softmax undoes the logarithm. torchmetrics applied none to a batch
            # of logits that lay within [0, 1].
            scores = scores.double()
            had_softmax = (scores.sum(dim=-1, keepdim=True) - 1).abs() <= ROUNDING
            scores = scores.log().where(had_softmax, scores)
        return super()._count_stock_rows(scores, labels)

    def _empty_for_logits(self) -> Any:
        """Return an empty accumulator that applies softmax."""
        return MulticlassAccumulator(
            len(self._empty),
            softmax=True,
            max_buckets=self._empty.max_buckets,
            adaptive=self._empty.adaptive,
            ignore_label=self._empty.ignore_label,
        )

    def _holds_logits(self, accumulator: Any) -> bool:
        """Return whether the accumulator applies softmax."""
        return bool(getattr(accumulator, "softmax", False))

    def _load_accumulator(self, saved: bytes) -> Any:
        """Return the saved rows, with `softmax` unset if this metric has it unset."""
        accumulator = super()._load_accumulator(saved)
        # Earlier releases saved the default as False, which would let logits in unnoticed.
        if self._first_batch_decides() and accumulator.softmax is False:
            accumulator._unset_softmax()  # noqa: SLF001
        return accumulator

    def _add_rows(self, accumulator: Any, preds: Tensor, target: Tensor, weights: Any) -> None:
        """Add a batch whose classes are on axis 1."""
        accumulator.update(target, preds, weights, class_axis=_class_axis(preds, len(accumulator)))


class MultilabelTask(TaskBase):
    """Each row has a score, and a 0 or 1, for every label."""

    _TASK = "multilabel"
    _FIRST_ARGUMENTS = ("num_labels",)
    plot_legend_name = "Label"

    def _make_accumulator(self, arguments: dict[str, Any], **settings: Any) -> Any:
        """Return an empty `MultilabelAccumulator`."""
        return MultilabelAccumulator(_required(arguments, "num_labels"), **settings)

    def _add_batch(self, preds: Tensor, target: Tensor, weights: Any) -> None:
        """Add a batch whose labels are on axis 1."""
        accumulator = self._writable_accumulator()
        accumulator.update(target, preds, weights, class_axis=_class_axis(preds, len(accumulator)))


class TopClassTask(_TaskOfClasses, BinaryTask):
    """Multiclass rows that count as binary ones, for calibration.

    A row's score is its highest probability, and it is positive if that class is the right one.
    """

    _TASK = "top class"
    if TYPE_CHECKING:  # TorchScript would try to read this annotation.
        softmax: bool | None

    def _make_accumulator(self, arguments: dict[str, Any], **settings: Any) -> Any:
        """Check the arguments that a `BinaryAccumulator` knows nothing of, and return one."""
        as_count(_required(arguments, "num_classes"), "num_classes", _MAX_CLASSES, least=2)
        if arguments["softmax"] is not None:
            as_flag(arguments["softmax"], "softmax")
        # The label to ignore is a class, and the accumulator sees only right and wrong.
        del settings["ignore_label"]
        return BinaryAccumulator(**settings)

    def _describe(self) -> str:
        """Add the arguments that change how rows are read, since the accumulator lacks them."""
        return f"{super()._describe()} {self.softmax=} {self.ignore_index=}"

    def _first_batch_decides(self) -> bool:
        """Return whether `softmax` was left unset."""
        return self.softmax is None

    def _applies_softmax(self) -> bool:
        """Return whether `softmax` was set to True."""
        return bool(self.softmax)

    def _empty_for_logits(self) -> Any:
        """Return an empty accumulator with `pos_label=1`, which here stands for logits.

        A binary accumulator has no `softmax`. This setting is saved too, and changes no count.
        """
        empty = self._empty
        return BinaryAccumulator(
            pos_label=1, max_buckets=empty.max_buckets, adaptive=empty.adaptive
        )

    def _holds_logits(self, accumulator: Any) -> bool:
        """Return whether `pos_label` is set, which is how `_empty_for_logits` marks logits."""
        return getattr(accumulator, "pos_label", None) is not None

    def _add_rows(self, accumulator: Any, preds: Tensor, target: Tensor, weights: Any) -> None:
        """Check a batch, and add each row's highest probability."""
        if preds.shape != (*target.shape[:1], self.num_classes, *target.shape[1:]):
            raise ValueError(
                f"preds has shape {tuple(preds.shape)} and target {tuple(target.shape)}; pass "
                f"(N, {self.num_classes}, ...) and (N, ...)"
            )
        if on_device(preds):
            self._add_unread_rows(accumulator, preds, target, weights)
            return

        scores, labels, weights = self._rows_that_count(preds, widened(target), weights)
        if not are_classes(labels, self.num_classes).all():
            raise ValueError(f"target must hold classes from 0 to {self.num_classes - 1}")
        scores = self._probabilities(accumulator, scores)
        if are_outside(scores).any():
            raise ValueError("preds has scores outside [0, 1]; for logits, pass softmax=True")
        highest, predicted = scores.max(1)
        accumulator.update(predicted == labels, highest.clamp(0, 1), weights)

    def _add_unread_rows(
        self, accumulator: Any, preds: Tensor, target: Tensor, weights: Any
    ) -> None:
        """Add a batch without waiting for its device, which rules out refusing or removing a row.

        So a bad row gets a score of NaN, for which the accumulator drops the batch later. An
        ignored row gets a weight of 0.
        """
        scores = self._probabilities(accumulator, as_matrix(preds.detach()))
        highest, predicted = scores.max(1)
        labels = beside(highest, target)
        assert labels is not None
        is_bad = are_outside(scores).any(dim=1) | ~are_classes(labels, self.num_classes)
        highest = highest.clamp(0, 1).masked_fill(is_bad, torch.nan)

        row_weights = beside(highest, weights)
        if weights is not None and row_weights is None:
            raise ValueError("sample_weight must have one number for each label in target")
        if self.ignore_index is not None:
            if row_weights is None:
                row_weights = torch.ones_like(highest)
            row_weights = row_weights.masked_fill(labels == self.ignore_index, 0)
        accumulator.update(predicted == labels, highest, row_weights)

    def _probabilities(self, accumulator: Any, scores: Tensor) -> Tensor:
        """Apply softmax to a matrix of scores, if they are logits."""
        if self.softmax or self._holds_logits(accumulator):
            return scores.softmax(1, dtype=torch.promote_types(scores.dtype, torch.float32))
        return scores

    def _rows_that_count(
        self, preds: Tensor, target: Tensor, weights: Any
    ) -> tuple[Tensor, Tensor, Any]:
        """Flatten the scores, labels and weights, less the rows that are ignored or weigh 0."""
        if self.ignore_index is None:
            kept = torch.ones_like(target, dtype=torch.bool)
        else:
            kept = target != self.ignore_index
        if weights is not None:
            weights = torch.as_tensor(weights, device=kept.device)
            kept &= weights != 0
            weights = weights[kept]
        return preds.movedim(1, -1)[kept], target[kept], weights


class GroupedTask(BinaryTask):
    """Binary rows, each of which belongs to a group, such as a user or a query."""

    _TASK = "grouped"
    _KEYWORDS = ("max_groups",)
    _STOCK_STATES = ()
    _AVERAGES = ("macro", "weighted", "positives")
    _TASK_DEFAULTS: ClassVar[dict[str, Any]] = {"max_buckets": GroupedAccumulator().max_buckets}

    def _make_accumulator(self, arguments: dict[str, Any], **settings: Any) -> Any:
        """Return an empty `GroupedAccumulator`."""
        return GroupedAccumulator(max_groups=arguments["max_groups"], **settings)

    def update(  # type: ignore[override]
        self, preds: Tensor, target: Tensor, groups: Any, sample_weight: Tensor | None = None
    ) -> None:
        """Add a batch.

        Args:
            preds: The scores.
            target: The true labels.
            groups: Each row's user or query, as an integer or a string.
            sample_weight: A weight for each row.
        """
        self._writable_accumulator().update(target, preds, sample_weight, groups=groups)

    def _why_undefined(self, value: Any) -> str | None:
        """Give a cause only if the mean is NaN, as it is usual to leave some groups out."""
        return "no group has both positive and negative rows" if value.isnan() else None


def _at_least_float32(scores: Tensor) -> Tensor:
    """Widen scores, since a sigmoid or a softmax in half precision would tie many of them."""
    return scores if scores.dtype == torch.float64 else scores.float()


def _required(arguments: dict[str, Any], name: str) -> Any:
    """Return an argument that a class such as `AUROC` leaves optional, but this task needs."""
    if arguments[name] is None:
        raise ValueError(f"this task needs {name}; pass it")
    return arguments[name]


def _class_axis(preds: Tensor, columns: int) -> int:
    """Return the axis of the classes or labels. With further axes, torchmetrics has it second."""
    if preds.ndim <= 2:
        return -1
    if preds.shape[1] != columns:
        raise ValueError(f"preds has shape {tuple(preds.shape)}; pass (N, {columns}, ...)")
    return 1
