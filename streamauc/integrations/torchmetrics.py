"""torchmetrics' AUROC and average precision classes, in bounded memory.

They take torchmetrics' arguments, `max_buckets` and `adaptive`. Their rows are in `.accumulator`.
"""

from __future__ import annotations

from typing import Any, ClassVar, Literal

from streamauc import BinaryAccumulator, MultilabelAccumulator
from streamauc._extras import needs
from streamauc._inputs.options import as_max_fpr, check_choice
from streamauc.integrations._outputs import multiclass

with needs("torchmetrics"):
    import torchmetrics  # noqa: F401
    from torch import Tensor

    from streamauc.integrations._metric import AccumulatorMetric

__all__ = [
    "BinaryAUROC",
    "BinaryAveragePrecision",
    "MulticlassAUROC",
    "MulticlassAveragePrecision",
    "MultilabelAUROC",
    "MultilabelAveragePrecision",
]


class BinaryAUROC(AccumulatorMetric):
    """The area under the ROC curve. Scores may be probabilities or logits.

    Args:
        max_fpr: Take the area only up to this false positive rate.
        thresholds: Accepted and unused, as no grid is needed.
        ignore_index: A label to skip.
        validate_args: Accepted and unused, as input is always checked.
        max_buckets: As for the accumulator.
        adaptive: As for the accumulator.
        **kwargs: For `torchmetrics.Metric`.
    """

    def __init__(
        self,
        max_fpr: float | None = None,
        thresholds: Any = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        *,
        max_buckets: int | None = 65_536,
        adaptive: bool = False,
        **kwargs: Any,
    ) -> None:
        as_max_fpr(max_fpr)
        accumulator = BinaryAccumulator(
            max_buckets=max_buckets, adaptive=adaptive, ignore_label=ignore_index
        )
        super().__init__(accumulator, "auc", {"max_fpr": max_fpr}, **kwargs)


class BinaryAveragePrecision(AccumulatorMetric):
    """Average precision. Scores may be probabilities or logits.

    Args:
        thresholds: Accepted and unused, as no grid is needed.
        ignore_index: A label to skip.
        validate_args: Accepted and unused, as input is always checked.
        normalization: Accepted and unused, as a sigmoid changes no ranking.
        max_buckets: As for the accumulator.
        adaptive: As for the accumulator.
        **kwargs: For `torchmetrics.Metric`.
    """

    def __init__(
        self,
        thresholds: Any = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        normalization: str | None = "sigmoid",
        *,
        max_buckets: int | None = 65_536,
        adaptive: bool = False,
        **kwargs: Any,
    ) -> None:
        check_choice(normalization, "normalization", "sigmoid", None)
        accumulator = BinaryAccumulator(
            max_buckets=max_buckets, adaptive=adaptive, ignore_label=ignore_index
        )
        super().__init__(accumulator, "average_precision", {}, **kwargs)


class _Multiclass(AccumulatorMetric):
    _QUERY: ClassVar[str]
    plot_legend_name = "Class"

    def __init__(
        self,
        num_classes: int,
        average: str | None = "macro",
        thresholds: Any = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        *,
        softmax: bool | None = None,
        max_buckets: int | Literal["auto"] | None = "auto",
        adaptive: bool = False,
        **kwargs: Any,
    ) -> None:
        settings = {"max_buckets": max_buckets, "adaptive": adaptive, "ignore_label": ignore_index}
        accumulator = multiclass(num_classes, softmax, **settings)
        super().__init__(accumulator, self._QUERY, _averaging(average), **kwargs)
        self.num_classes = num_classes

    def _feed(self, accumulator: Any, preds: Tensor, target: Tensor) -> Any:
        return accumulator.update(target, preds, class_axis=_class_axis(preds, self.num_classes))


class MulticlassAUROC(_Multiclass):
    """Each class's AUC against the rest.

    Args:
        num_classes: How many classes there are.
        average: "macro", "weighted", "micro", or "none" for each one's own.
        thresholds: Accepted and unused, as no grid is needed.
        ignore_index: A label to skip.
        validate_args: Accepted and unused, as input is always checked.
        softmax: Whether scores are logits. Any outside [0, 1] are an error until it is set.
        max_buckets: As for the accumulator.
        adaptive: As for the accumulator.
        **kwargs: For `torchmetrics.Metric`.
    """

    _QUERY = "auc"


class MulticlassAveragePrecision(_Multiclass):
    """Each class's average precision.

    Args:
        num_classes: How many classes there are.
        average: "macro", "weighted", "micro", or "none" for each one's own.
        thresholds: Accepted and unused, as no grid is needed.
        ignore_index: A label to skip.
        validate_args: Accepted and unused, as input is always checked.
        softmax: Whether scores are logits. Any outside [0, 1] are an error until it is set.
        max_buckets: As for the accumulator.
        adaptive: As for the accumulator.
        **kwargs: For `torchmetrics.Metric`.
    """

    _QUERY = "average_precision"


class _Multilabel(AccumulatorMetric):
    _QUERY: ClassVar[str]
    plot_legend_name = "Label"

    def __init__(
        self,
        num_labels: int,
        average: str | None = "macro",
        thresholds: Any = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        *,
        max_buckets: int | Literal["auto"] | None = "auto",
        adaptive: bool = False,
        **kwargs: Any,
    ) -> None:
        accumulator = MultilabelAccumulator(
            num_labels, max_buckets=max_buckets, adaptive=adaptive, ignore_label=ignore_index
        )
        super().__init__(accumulator, self._QUERY, _averaging(average), **kwargs)
        self.num_labels = num_labels

    def _feed(self, accumulator: Any, preds: Tensor, target: Tensor) -> Any:
        return accumulator.update(target, preds, class_axis=_class_axis(preds, self.num_labels))


class MultilabelAUROC(_Multilabel):
    """Each label's AUC. Scores may be probabilities or logits.

    Args:
        num_labels: How many labels there are.
        average: "macro", "weighted", "micro", or "none" for each one's own.
        thresholds: Accepted and unused, as no grid is needed.
        ignore_index: A label to skip.
        validate_args: Accepted and unused, as input is always checked.
        max_buckets: As for the accumulator.
        adaptive: As for the accumulator.
        **kwargs: For `torchmetrics.Metric`.
    """

    _QUERY = "auc"


class MultilabelAveragePrecision(_Multilabel):
    """Each label's average precision. Scores may be probabilities or logits.

    Args:
        num_labels: How many labels there are.
        average: "macro", "weighted", "micro", or "none" for each one's own.
        thresholds: Accepted and unused, as no grid is needed.
        ignore_index: A label to skip.
        validate_args: Accepted and unused, as input is always checked.
        max_buckets: As for the accumulator.
        adaptive: As for the accumulator.
        **kwargs: For `torchmetrics.Metric`.
    """

    _QUERY = "average_precision"


def _averaging(average: str | None) -> dict[str, str | None]:
    check_choice(average, "average", "macro", "weighted", "micro", "none", None)
    return {"average": None if average == "none" else average}


def _class_axis(preds: Tensor, width: int) -> int:
    if preds.ndim > 2 and preds.shape[1] != width:
        raise ValueError(f"preds has shape {tuple(preds.shape)}; pass (N, {width}, ...)")
    return 1 if preds.ndim > 2 else -1
