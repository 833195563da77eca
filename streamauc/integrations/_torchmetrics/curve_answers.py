"""Curves in torchmetrics' layout, and the equal error rate that it reads from one."""

from __future__ import annotations

import itertools
import math
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torchmetrics.utilities.plot import plot_curve

from streamauc import BinaryAccumulator, merge_all
from streamauc.integrations._torchmetrics.answers import Answer, columns_of

_Curve = tuple[Tensor, Tensor, Tensor]


class Curve(Answer):
    _AVERAGES = ("macro", "micro", "none", None)
    _SHOWS_SCORES = True
    #: Whether its thresholds fall, as a ROC curve's do.
    _FALLS: ClassVar[bool]

    def _whole(self, column: BinaryAccumulator, logits: bool) -> _Curve:
        raise NotImplementedError

    def _on_grid(self, counts: Any) -> tuple[Any, Any]:
        raise NotImplementedError

    def _value(self, accumulator: Any) -> Any:
        columns = self._columns(accumulator)
        logits = self._has_logits(columns)
        if self.thresholds is None:
            curves = [self._whole(column, logits) for column in columns]
        else:
            grid = self.thresholds.flip(0) if self._FALLS else self.thresholds
            cuts = (grid.double().clamp(0, 1).logit() if logits else grid).numpy(force=True)
            points = (map(self._tensor, self._on_grid(own.confusion(cuts))) for own in columns)
            curves = [(x, y, grid.to(self.device)) for x, y in points]
        if len(curves) == 1 and self._TASK != "multilabel":
            return curves[0]
        if self.average == "macro":
            known = [own.positives and own.negatives for own in columns]
            return self._mean(list(itertools.compress(curves, known)) or curves[:1])
        xs, ys, scores = map(list, zip(*curves, strict=True))
        if self.thresholds is None:
            return xs, ys, scores
        return torch.stack(xs), torch.stack(ys), scores[0]

    def _columns(self, accumulator: Any) -> list[BinaryAccumulator]:
        columns = columns_of(accumulator)
        return [merge_all(columns)] if self.average == "micro" else columns

    def _mean(self, curves: list[_Curve]) -> _Curve:
        """Average the curves at every point of each."""
        xs, ys, scores = zip(*curves, strict=True)
        x = torch.cat(xs).sort().values
        total = sum((_along(*own, x) for own in zip(xs, ys, strict=True)), torch.zeros_like(x))
        return x, total / len(xs), torch.cat(scores).sort(descending=self._FALLS).values

    def plot(  # type: ignore[override]
        self, curve: Any = None, score: Any = None, ax: Any = None, labels: Any = None
    ) -> Any:
        """Plot the curve, as torchmetrics does. `score=True` shows its area."""
        x, y, scores = curve or self.compute()
        x, y = (x, y) if self._FALLS else (y, x)
        if score is True:
            several = isinstance(x, list) or x.ndim == 2
            pairs = zip(x, y, strict=True) if several else [(x, y)]
            areas = torch.stack([torch.trapezoid(b.nan_to_num(), a).abs() for a, b in pairs])
            score = areas if several else areas[0]
        rates = "False positive rate", "True positive rate"
        names = rates if self._FALLS else ("Recall", "Precision")
        named = {} if labels is None else {"labels": labels}
        score = None if score is False else score
        return plot_curve((x, y, scores), score, ax, names, name=type(self).__name__, **named)


def _along(xs: Tensor, ys: Tensor, at: Tensor) -> Tensor:
    """Interpolate as torchmetrics does, which counts points even where `xs` does not rise."""
    if len(xs) < 2:
        return torch.full_like(at, math.nan)
    steps = xs.diff()
    slopes = (ys.diff() / steps).where(steps != 0, 0)
    before = (torch.searchsorted(xs.sort().values, at, right=True) - 1).clamp(0, len(slopes) - 1)
    return slopes[before] * at + (ys[:-1] - slopes * xs[:-1])[before]


class Roc(Curve):
    _FALLS = True

    def _whole(self, column: BinaryAccumulator, logits: bool) -> _Curve:
        fpr, tpr, thresholds = column.roc_curve()
        scores = self._scores(thresholds, logits)
        if not (fpr[0] > 0 or tpr[0] > 0):
            scores[0] = 1  # torchmetrics' threshold for flagging nothing
        return self._tensor(fpr), self._tensor(tpr), scores

    def _on_grid(self, counts: Any) -> tuple[Any, Any]:
        return counts.fpr, counts.recall


class PrecisionRecall(Curve):
    _FALLS = False

    def _whole(self, column: BinaryAccumulator, logits: bool) -> _Curve:
        precision, recall, thresholds = column.pr_curve()
        return self._tensor(precision), self._tensor(recall), self._scores(thresholds, logits)

    def _on_grid(self, counts: Any) -> tuple[Any, Any]:
        return np.append(counts.precision, 1), np.append(counts.recall, 0)


class Eer(Roc):
    """torchmetrics takes the curve's nearest point, where `eer()` joins the points by lines."""

    _SHOWS_SCORES = False

    def _value(self, accumulator: Any) -> Tensor:
        columns = self._columns(accumulator)
        known = [not math.isnan(column.eer()) for column in columns]  # which gives the warnings
        curves = [self._whole(column, False) for column in itertools.compress(columns, known)]
        if self.average == "macro" and curves:
            return _nearest(self._mean(curves))
        rates = self._tensor(np.full(len(columns), math.nan))
        if curves:
            rates[known] = torch.stack([_nearest(curve) for curve in curves])
        one = self._TASK == "binary" or self.average in ("macro", "micro")
        return rates[0] if one else rates

    def plot(self, val: Any = None, ax: Any = None) -> Any:  # type: ignore[override]
        return self._plot(val, ax)


def _nearest(curve: _Curve) -> Tensor:
    fpr, fnr = curve[0], 1 - curve[1]
    return ((fpr + fnr) / 2)[(fpr - fnr).abs().argmin()]
