"""The metrics whose results are curves, and the equal error rate, which is read from a curve.

Each class here lays an accumulator's curves out as its namesake in torchmetrics does. It works for
every task in `tasks.py`. A "column" is the binary accumulator of one class or label.
"""

from __future__ import annotations

import itertools
import math
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torchmetrics.utilities.plot import plot_curve

from streamauc import BinaryAccumulator, Confusion, merge_all
from streamauc.integrations._torchmetrics.undefined import each_column
from streamauc.integrations._torchmetrics.values import ClassificationMetric


class TensorCurve(NamedTuple):
    """One curve. Its `x` and `y` are the FPR and the TPR, or the precision and the recall."""

    x: Tensor
    y: Tensor
    thresholds: Tensor


class CurveBase(ClassificationMetric):
    """Makes each column's curve, and then averages or stacks them."""

    _AVERAGES = ("macro", "micro", "none", None)
    _USES_SCORE_VALUES = True
    #: Whether the points run from the highest threshold down.
    _THRESHOLDS_FALL: ClassVar[bool]

    def _whole_curve(self, column: BinaryAccumulator, are_logits: bool) -> TensorCurve:
        """Return a column's curve with a point for each of its buckets."""
        raise NotImplementedError

    def _points(self, confusion: Confusion[Any]) -> tuple[Any, Any]:
        """Return a curve's `x` and `y`, from the counts at each threshold."""
        raise NotImplementedError

    def _plot_axes(self, x: Any, y: Any) -> dict[str, Any]:
        """Return the values for a plot's horizontal and vertical axes, by their titles."""
        raise NotImplementedError

    def _compute_from(self, accumulator: Any) -> Any:
        """Return a plain tuple of x, y and thresholds, as torchmetrics does."""
        columns = self._columns(accumulator)
        are_logits = self._scores_are_logits(columns)
        if self.thresholds is None:
            curves = [self._whole_curve(column, are_logits) for column in columns]
        else:
            curves = self._curves_at_thresholds(columns, are_logits)

        # A binary metric or a micro average gives one curve. A single label still gives a list.
        if len(curves) == 1 and self._TASK != "multilabel":
            return tuple(curves[0])
        if self.average == "macro":
            has_both_classes = [column.positives and column.negatives for column in columns]
            defined = list(itertools.compress(curves, has_both_classes))
            return tuple(self._mean_curve(defined or curves[:1]))
        xs = [curve.x for curve in curves]
        ys = [curve.y for curve in curves]
        if self.thresholds is None:
            return xs, ys, [curve.thresholds for curve in curves]
        return torch.stack(xs), torch.stack(ys), curves[0].thresholds

    def _columns(self, accumulator: Any) -> list[BinaryAccumulator]:
        """Return the columns that each get a curve. A micro average pools them into one."""
        columns = list(each_column(accumulator))
        return [merge_all(columns)] if self.average == "micro" else columns

    def _curves_at_thresholds(
        self, columns: list[BinaryAccumulator], are_logits: bool
    ) -> list[TensorCurve]:
        """Return each column's curve, with a point at each of the metric's `thresholds`."""
        thresholds = self.thresholds.flip(0) if self._THRESHOLDS_FALL else self.thresholds
        as_scores = self._as_scores(thresholds, are_logits).numpy(force=True)
        curves = []
        for column in columns:
            x, y = self._points(column.confusion(as_scores))
            curves.append(TensorCurve(self._tensor(x), self._tensor(y), thresholds.to(self.device)))
        return curves

    def _as_scores(self, thresholds: Tensor, are_logits: bool) -> Tensor:
        """Turn thresholds, which are probabilities, into scores as the accumulator has them."""
        if are_logits:
            return _least_that_rounds_to(thresholds).clamp(0, 1).logit()
        if getattr(self.accumulator, "softmax", False):
            return _least_that_rounds_to(thresholds)
        return thresholds

    def _mean_curve(self, curves: list[TensorCurve]) -> TensorCurve:
        """Average the curves' `y` at every `x` that any of them has."""
        x = torch.cat([curve.x for curve in curves]).sort().values
        total = torch.zeros_like(x)
        for curve in curves:
            total = total + _interpolate(curve, x)
        thresholds = torch.cat([curve.thresholds for curve in curves])
        thresholds = thresholds.sort(descending=self._THRESHOLDS_FALL).values
        return TensorCurve(x, total / len(curves), thresholds)

    def plot(  # type: ignore[override]
        self, curve: Any = None, score: Any = None, ax: Any = None, labels: Any = None
    ) -> Any:
        """Plot the curve, as torchmetrics does. `score=True` shows its area."""
        x, y, thresholds = curve or self.compute()
        axes = self._plot_axes(x, y)
        horizontal, vertical = axes.values()
        if score is True:
            score = _areas_under(horizontal, vertical)
        elif score is False:
            score = None
        # Older versions of torchmetrics have no `labels`.
        keywords = {} if labels is None else {"labels": labels}
        titles: Any = tuple(axes)
        points = (horizontal, vertical, thresholds)
        return plot_curve(points, score, ax, titles, name=type(self).__name__, **keywords)


def _least_that_rounds_to(thresholds: Tensor) -> Tensor:
    """Return, in float64, the least probabilities that float32 rounds to these thresholds.

    The probabilities of logits are reported in float32. Without this, a threshold that was rounded
    up would miss the row that it came from.
    """
    thresholds = thresholds.cpu()
    if thresholds.dtype != torch.float32:
        return thresholds.double()
    below = thresholds.nextafter(torch.zeros_like(thresholds))
    return (below.double() + thresholds.double()) / 2


def _interpolate(curve: TensorCurve, at: Tensor) -> Tensor:
    """Return a curve's `y` at other values of `x`, by torchmetrics' rule.

    That rule picks a segment by counting the points up to the value, even where `x` does not rise.
    """
    x, y, _ = curve
    if len(x) < 2:
        return torch.full_like(at, math.nan)
    widths = x.diff()
    slopes = (y.diff() / widths).where(widths != 0, 0)
    intercepts = y[:-1] - slopes * x[:-1]
    points_up_to = torch.searchsorted(x.sort().values, at, right=True)
    segment = (points_up_to - 1).clamp(0, len(slopes) - 1)
    return slopes[segment] * at + intercepts[segment]


def _areas_under(x: Any, y: Any) -> Tensor:
    """Return the area under one curve, or under each of several."""
    if isinstance(x, list) or x.ndim == 2:
        return torch.stack([_areas_under(*curve) for curve in zip(x, y, strict=True)])
    return torch.trapezoid(y.nan_to_num(), x).abs()


class RocBase(CurveBase):
    """The ROC curve."""

    _THRESHOLDS_FALL = True
    _NEEDS_NEGATIVES = True

    def _whole_curve(self, column: BinaryAccumulator, are_logits: bool) -> TensorCurve:
        """Return the column's `roc_curve` as tensors."""
        fpr, tpr, scores = column.roc_curve()
        thresholds = self._threshold_tensor(scores, are_logits)
        if not (fpr[0] > 0 or tpr[0] > 0):
            thresholds[0] = 1  # In torchmetrics, the threshold that flags nothing is 1.
        return TensorCurve(self._tensor(fpr), self._tensor(tpr), thresholds)

    def _points(self, confusion: Confusion[Any]) -> tuple[Any, Any]:
        """Return the false and the true positive rates."""
        return confusion.fpr, confusion.recall

    def _plot_axes(self, x: Any, y: Any) -> dict[str, Any]:
        """Draw the false positive rate across."""
        return {"False positive rate": x, "True positive rate": y}


class PrecisionRecallCurveBase(CurveBase):
    """The precision-recall curve."""

    _THRESHOLDS_FALL = False

    def _whole_curve(self, column: BinaryAccumulator, are_logits: bool) -> TensorCurve:
        """Return the column's `pr_curve` as tensors."""
        precision, recall, scores = column.pr_curve()
        thresholds = self._threshold_tensor(scores, are_logits)
        return TensorCurve(self._tensor(precision), self._tensor(recall), thresholds)

    def _points(self, confusion: Confusion[Any]) -> tuple[Any, Any]:
        """Return the precisions and the recalls, with the usual last point that flags nothing."""
        return np.append(confusion.precision, 1), np.append(confusion.recall, 0)

    def _plot_axes(self, x: Any, y: Any) -> dict[str, Any]:
        """Draw the recall across, although it comes second in the result."""
        return {"Recall": y, "Precision": x}


class EerBase(RocBase):
    """The equal error rate.

    As in torchmetrics, it is read at the nearest point of the curve. So it can differ from the
    accumulator's `eer()`, which joins the points by lines.
    """

    _USES_SCORE_VALUES = False

    def _compute_from(self, accumulator: Any) -> Tensor:
        """Return each column's rate, or that of the average curve."""
        columns = self._columns(accumulator)
        # `eer()` also gives the warning about wide bounds.
        is_defined = [not math.isnan(column.eer()) for column in columns]
        defined_columns = itertools.compress(columns, is_defined)
        curves = [self._whole_curve(column, are_logits=False) for column in defined_columns]
        if self.average == "macro" and curves:
            return _equal_error_rate(self._mean_curve(curves))
        rates = self._tensor(np.full(len(columns), math.nan))
        if curves:
            rates[is_defined] = torch.stack([_equal_error_rate(curve) for curve in curves])
        if self._TASK == "binary" or self.average in ("macro", "micro"):
            return rates[0]
        return rates

    def plot(self, val: Any = None, ax: Any = None) -> Any:  # type: ignore[override]
        """Plot values, and not a curve, as torchmetrics does."""
        return self._plot(val, ax)


def _equal_error_rate(roc: TensorCurve) -> Tensor:
    """Return the mean of the two error rates at the point where they are closest."""
    fpr = roc.x
    fnr = 1 - roc.y
    closest = (fpr - fnr).abs().argmin()
    return (fpr[closest] + fnr[closest]) / 2
