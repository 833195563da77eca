"""How each task turns a metric's arguments into an accumulator, and its batches into rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor

from streamauc import (
    BinaryAccumulator,
    GroupedAccumulator,
    MulticlassAccumulator,
    MultilabelAccumulator,
)
from streamauc._inputs.columns import ROUNDING
from streamauc._inputs.options import as_count, as_flag
from streamauc.integrations._torchmetrics.answers import Answer
from streamauc.integrations._torchmetrics.constructors import with_signature
from streamauc.integrations._torchmetrics.logits import TellsLogits

#: What a metric has for the arguments that it does not take.
_NOT_TAKEN: dict[str, Any] = {
    "average": None,
    "max_fpr": None,
    "thresholds": None,
    "ignore_index": None,
    "normalization": "sigmoid",
    "from_logits": False,
}


class Task(Answer):
    """An entry names its task, its answer, and the arguments that come before `ignore_index`."""

    #: The arguments that every metric of the task has at the start, and at the end.
    _FIRST: ClassVar[str] = ""
    _LAST: ClassVar[str] = ""
    _DEFAULTS: ClassVar[dict[str, Any]] = {}

    def __init_subclass__(cls, takes: str | None = None, then: str = "", **defaults: Any) -> None:
        if takes is None:
            return
        reports = "from_logits" * (cls._SHOWS_SCORES and "softmax" not in cls._LAST)
        names = f"{cls._FIRST} {takes} ignore_index validate_args {then} * {reports} {cls._LAST}"
        names += " max_buckets adaptive"
        with_signature(cls, "__init__", names.split(), cls._DEFAULTS | defaults, Task._build)

    def _build(self, named: dict[str, Any], rest: dict[str, Any]) -> None:
        settings = {name: named.pop(name) for name in ("max_buckets", "adaptive")}
        accumulator = self._start(named, ignore_label=named["ignore_index"], **settings)
        super().__init__(accumulator, _NOT_TAKEN | named, **rest)
        self._check()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(_NOT_TAKEN | state)

    def _start(self, named: dict[str, Any], **settings: Any) -> Any:
        raise NotImplementedError

    def update(self, preds: Tensor, target: Tensor, sample_weight: Tensor | None = None) -> None:
        """Add a batch.

        Args:
            preds: The scores, shaped as torchmetrics takes them.
            target: The true labels.
            sample_weight: A weight for each label, or with several labels, for each row.
        """
        self._feed(self._to_feed(), preds, target, sample_weight)

    def _feed(self, accumulator: Any, preds: Tensor, target: Tensor, weights: Any) -> None:
        accumulator.update(target, preds, weights)


class Binary(Task):
    _TASK = "binary"
    _DEFAULTS: ClassVar[dict[str, Any]] = {"max_buckets": 65_536}

    def _start(self, named: dict[str, Any], **settings: Any) -> Any:
        return BinaryAccumulator(**settings)


class Multiclass(TellsLogits, Task):
    _TASK, _FIRST, _LAST = "multiclass", "num_classes", "softmax"
    plot_legend_name = "Class"

    def _start(self, named: dict[str, Any], **settings: Any) -> Any:
        classes = _count(named, "num_classes")
        return MulticlassAccumulator(classes, softmax=named["softmax"], **settings)

    def _decides(self) -> bool:
        return self._empty.softmax is None

    def _empty_for_logits(self) -> Any:
        names = "max_buckets", "adaptive", "ignore_label"
        settings = {name: getattr(self._empty, name) for name in names}
        return MulticlassAccumulator(len(self._empty), softmax=True, **settings)

    def _holds_logits(self, accumulator: Any) -> bool:
        return bool(getattr(accumulator, "softmax", False))

    def _restored(self, saved: bytes) -> Any:
        restored = super()._restored(saved)
        # Earlier releases saved the default as False, which would let logits in unread.
        if self._decides() and restored.softmax is False:
            restored._unset_softmax()  # noqa: SLF001
        return restored

    def _add(self, accumulator: Any, preds: Tensor, target: Tensor, weights: Any) -> None:
        accumulator.update(target, preds, weights, class_axis=_class_axis(preds, len(accumulator)))


class Multilabel(Task):
    _TASK, _FIRST = "multilabel", "num_labels"
    plot_legend_name = "Label"

    def _start(self, named: dict[str, Any], **settings: Any) -> Any:
        return MultilabelAccumulator(_count(named, "num_labels"), **settings)

    def _feed(self, accumulator: Any, preds: Tensor, target: Tensor, weights: Any) -> None:
        accumulator.update(target, preds, weights, class_axis=_class_axis(preds, len(accumulator)))


class TopClass(TellsLogits, Binary):
    """Each row's highest probability, and whether its class was the right one."""

    _TASK, _FIRST, _LAST = "top class", "num_classes", "softmax"
    if TYPE_CHECKING:  # TorchScript would try to read these
        num_classes: int
        softmax: bool | None

    def _start(self, named: dict[str, Any], **settings: Any) -> Any:
        as_count(_count(named, "num_classes"), "num_classes", 1 << 31, least=2)
        if named["softmax"] is not None:
            as_flag(named["softmax"], "softmax")
        del settings["ignore_label"]  # which is of the classes
        return BinaryAccumulator(**settings)

    def _form(self) -> str:
        return f"{super()._form()} {self.softmax=} {self.ignore_index=}"

    def _decides(self) -> bool:
        return self.softmax is None

    def _empty_for_logits(self) -> Any:
        # Naming the usual positive label changes no count, and marks the rows as those of logits.
        settings = {name: getattr(self._empty, name) for name in ("max_buckets", "adaptive")}
        return BinaryAccumulator(pos_label=1, **settings)

    def _holds_logits(self, accumulator: Any) -> bool:
        return getattr(accumulator, "pos_label", None) is not None

    def _add(self, accumulator: Any, preds: Tensor, target: Tensor, weights: Any) -> None:
        if preds.shape != (*target.shape[:1], self.num_classes, *target.shape[1:]):
            raise ValueError(
                f"preds has shape {tuple(preds.shape)} and target {tuple(target.shape)}; pass "
                f"(N, {self.num_classes}, ...) and (N, ...)"
            )
        kept = target == target if self.ignore_index is None else target != self.ignore_index
        if weights is not None:
            weights = torch.as_tensor(weights, device=kept.device)
            kept &= weights != 0
            weights = weights[kept]
        truth, scores = target[kept], preds.movedim(1, -1)[kept]
        if not torch.isin(truth, torch.arange(self.num_classes, device=truth.device)).all():
            raise ValueError(f"target must hold classes from 0 to {self.num_classes - 1}")
        if self.softmax or self._holds_logits(accumulator):
            scores = scores.softmax(1, dtype=torch.promote_types(scores.dtype, torch.float32))
        if ((scores < -ROUNDING) | (scores > 1 + ROUNDING)).any():
            raise ValueError("preds has scores outside [0, 1]; for logits, pass softmax=True")
        highest, guess = scores.max(1)
        accumulator.update(guess == truth, highest.clamp(0, 1), weights)


class Grouped(Binary):
    _TASK, _LAST = "grouped", "max_groups"
    _AVERAGES = ("macro", "weighted", "positives")
    _DEFAULTS: ClassVar[dict[str, Any]] = {"max_buckets": GroupedAccumulator().max_buckets}

    def _start(self, named: dict[str, Any], **settings: Any) -> Any:
        return GroupedAccumulator(max_groups=named["max_groups"], **settings)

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
        self._to_feed().update(target, preds, sample_weight, groups=groups)


def _count(named: dict[str, Any], name: str) -> Any:
    if named[name] is None:
        raise ValueError(f"this task needs {name}; pass it")
    return named[name]


def _class_axis(preds: Tensor, width: int) -> int:
    if preds.ndim > 2 and preds.shape[1] != width:
        raise ValueError(f"preds has shape {tuple(preds.shape)}; pass (N, {width}, ...)")
    return 1 if preds.ndim > 2 else -1
