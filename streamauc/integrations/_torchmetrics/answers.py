"""What torchmetrics' metrics return, from an accumulator's queries."""

from __future__ import annotations

import math
import numbers
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torchmetrics.utilities import data

from streamauc import (
    BinaryAccumulator,
    NoThresholdError,
    UndefinedMetricWarning,
    WideBoundsWarning,
)
from streamauc._inputs.columns import ROUNDING
from streamauc._inputs.options import as_count, as_flag, as_max_fpr, check_choice
from streamauc._warnings import quietly, warn
from streamauc.integrations._torchmetrics.metric import AccumulatorMetric

#: How far a figure that is worked out here may be off, unannounced.
_WIDE = 0.01


class Answer(AccumulatorMetric):
    """Its constructor's arguments are its attributes."""

    plot_lower_bound = 0.0
    plot_upper_bound = 1.0

    _AVERAGES: ClassVar[tuple[str | None, ...]] = ("macro", "weighted", "micro", "none", None)
    #: Whether the result depends on the scores themselves, and not only on their order.
    _SHOWS_SCORES: ClassVar[bool] = False

    average: str | None
    thresholds: Any
    ignore_index: int | None
    normalization: str | None
    from_logits: bool | None

    def _check(self) -> None:
        check_choice(self.average, "average", *self._AVERAGES)
        check_choice(self.normalization, "normalization", "sigmoid", None)
        if self.from_logits is not None:
            as_flag(self.from_logits, "from_logits")
        if isinstance(self.thresholds, int):
            count = as_count(self.thresholds, "thresholds", 1 << 24, least=2)
            self.thresholds = torch.linspace(0, 1, count)
        elif self.thresholds is not None:
            self.thresholds = torch.as_tensor(self.thresholds)
            if self.thresholds.ndim != 1 or self.thresholds.isnan().any():
                raise ValueError("thresholds must be a count, or a list of scores")

    def _tensor(self, values: Any) -> Tensor:
        dtype = torch.float64 if self.dtype == torch.float64 else torch.float32
        return torch.as_tensor(np.array(values), dtype=dtype, device=self.device)

    def _scores(self, values: Any, logits: bool) -> Tensor:
        """Thresholds keep the scores' own precision, or they would flag other rows."""
        if logits:
            return self._tensor(sigmoid(values))
        if _is_float32(values) or self.device.type == "mps":
            return self._tensor(values)
        return torch.as_tensor(np.array(values), device=self.device)

    def _has_logits(self, columns: list[BinaryAccumulator]) -> bool:
        if self.from_logits is not None or self.normalization is None:
            return bool(self.from_logits)
        lowest, highest = _extremes(columns)
        return (lowest < 0 or highest > 1) and not _is_rounding(lowest, highest)


def _extremes(columns: list[BinaryAccumulator]) -> tuple[float, float]:
    """The lowest score or 0, and the highest or 0."""
    buckets = [column.buckets() for column in columns]
    lowest = min(own.lowest.min(initial=0) for own in buckets)
    highest = max(own.highest.max(initial=0) for own in buckets)
    return float(lowest), float(highest)


def _is_rounding(lowest: float, highest: float) -> bool:
    """Whether probabilities have only just left [0, 1]. A new model's logits all lie near 0."""
    near = lowest >= -ROUNDING and 0.5 < highest <= 1 + ROUNDING
    return near and (lowest < 0 or highest > 1)


def columns_of(accumulator: Any) -> list[BinaryAccumulator]:
    if isinstance(accumulator, BinaryAccumulator):
        return [accumulator]
    return [accumulator[name] for name in accumulator]


def sigmoid(logits: Any) -> Any:
    return np.exp(-np.logaddexp(0, -np.asarray(logits)))


def _is_float32(values: Any) -> bool:
    with np.errstate(over="ignore"):
        return np.array_equal(values, np.asarray(values, np.float32), equal_nan=True)


def _warn_if_wide(name: str, error: float) -> None:
    if error > _WIDE:
        text = f"{name} may be off by {error:.2g}, as scores crowd into few buckets"
        warn(f"{text}; raise max_buckets, and leave adaptive at its default", WideBoundsWarning)


class _Averaged(Answer):
    higher_is_better = True

    def _averaging(self, accumulator: Any) -> dict[str, Any]:
        if isinstance(accumulator, BinaryAccumulator):
            return {}
        return {"average": None if self.average == "none" else self.average}


class Auc(_Averaged):
    max_fpr: float | None

    def _check(self) -> None:
        super()._check()
        as_max_fpr(self.max_fpr)

    def _value(self, accumulator: Any) -> Tensor:
        return self._tensor(accumulator.auc(max_fpr=self.max_fpr, **self._averaging(accumulator)))


class Ap(_Averaged):
    def _value(self, accumulator: Any) -> Tensor:
        return self._tensor(accumulator.average_precision(**self._averaging(accumulator)))


class LogAuc(_Averaged):
    _AVERAGES = ("macro", "weighted", "none", None)
    fpr_range: tuple[float, float]

    def _check(self) -> None:
        super()._check()
        if np.shape(self.fpr_range) != (2,) or not 0 < self.fpr_range[0] < self.fpr_range[1] <= 1:
            raise ValueError(
                f"fpr_range must be two rising rates above 0 and at most 1, not {self.fpr_range!r}"
            )

    def _value(self, accumulator: Any) -> Tensor:
        columns = columns_of(accumulator)
        areas = np.array([self._area(column) for column in columns])
        if isinstance(accumulator, BinaryAccumulator):
            return self._tensor(areas[0])
        if self.average in ("none", None):
            return self._tensor(areas)
        weights = [column.positives if self.average == "weighted" else 1 for column in columns]
        known = ~np.isnan(areas)
        mean = np.average(areas[known], weights=np.array(weights)[known]) if known.any() else np.nan
        return self._tensor(mean)

    def _area(self, column: BinaryAccumulator) -> float:
        (low, high), (fpr, tpr, _) = self.fpr_range, column.roc_curve()
        if not (column.positives and column.negatives):
            return math.nan
        width = math.log(high / low)
        if not column.exact:
            # From a rate up to twice that, the logarithm magnifies an area by at most 1 / rate.
            rates = np.geomspace(low, high, math.ceil(width / math.log(2)) + 1)
            bounds = np.array([column.auc_bounds(max_fpr=rate) for rate in rates])
            doubts = (bounds[:, 1] - bounds[:, 0]) * rates * (2 - rates)
            _warn_if_wide("LogAUC", float((np.diff(doubts).clip(0) / rates[:-1]).sum()) / width)
        # The two ends are placed on the curve by torchmetrics' own rule, for the same last digits.
        x, y, ends = (torch.tensor(own, dtype=torch.float32) for own in (fpr, tpr, self.fpr_range))
        y = torch.cat([y, data.interp(ends, x, y)]).sort().values
        x = torch.cat([x, ends]).sort().values
        inside = (ends[0] <= x) & (x <= ends[1])
        return float(torch.trapezoid(y[inside].double(), x[inside].double().log())) / width


class AtLimit(Answer):
    """The best of one rate where another is high enough, and its threshold."""

    _SHOWS_SCORES = True
    #: The argument that sets the limit, and the rate that is given.
    _LIMIT: ClassVar[str]
    _RATE: ClassVar[str]

    def _check(self) -> None:
        super()._check()
        limit = getattr(self, self._LIMIT)
        if not isinstance(limit, numbers.Real) or not 0 <= float(limit) <= 1:
            raise ValueError(f"{self._LIMIT} must be from 0 to 1, not {limit!r}")

    def _goal(self, limit: float) -> dict[str, Any]:
        raise NotImplementedError

    def _value(self, accumulator: Any) -> tuple[Tensor, Tensor]:
        columns = columns_of(accumulator)
        rates, scores = np.array([self._best(column) for column in columns]).T
        thresholds = self._scores(scores, self._has_logits(columns))
        # In torchmetrics, the threshold that flags nothing is 1.
        thresholds = thresholds.where(thresholds != math.inf, thresholds.new_ones(()))
        if isinstance(accumulator, BinaryAccumulator):
            return self._tensor(rates[0]), thresholds[0]
        return self._tensor(rates), thresholds

    def _best(self, column: BinaryAccumulator) -> tuple[float, float]:
        needs_negatives = "specificity" in self._LIMIT + self._RATE
        if not column.positives or (needs_negatives and not column.negatives):
            missing = "negative" if column.positives else "positive"
            text = f"{type(self).__name__} is undefined, and so NaN: there are no {missing} rows"
            warn(text, UndefinedMetricWarning)
            return math.nan, math.nan
        goal = self._goal(getattr(self, self._LIMIT))
        try:
            best = column.operating_point(**goal)
        except NoThresholdError as error:
            if not error.is_certain:
                warn(str(error), WideBoundsWarning)
            return 0.0, math.nan
        rate = getattr(best, self._RATE)
        return rate, best.threshold if rate or needs_negatives else math.nan

    def plot(self, val: Any = None, ax: Any = None) -> Any:
        return self._plot(self.compute()[0] if val is None else val, ax)


class RecallAtPrecision(AtLimit):
    _LIMIT, _RATE = "min_precision", "recall"

    def _goal(self, limit: float) -> dict[str, Any]:
        return {"min_precision": limit}


class PrecisionAtRecall(AtLimit):
    _LIMIT, _RATE = "min_recall", "precision"

    def _goal(self, limit: float) -> dict[str, Any]:
        return {"min_recall": limit}


class SensitivityAt(AtLimit):
    _LIMIT, _RATE = "min_specificity", "recall"

    def _goal(self, limit: float) -> dict[str, Any]:
        return {"max_fpr": min((1 - limit) * (1 + 1e-12), 1.0)}  # as 1 - 0.9 is less than 0.1


class SpecificityAt(AtLimit):
    _LIMIT, _RATE = "min_sensitivity", "specificity"

    def _goal(self, limit: float) -> dict[str, Any]:
        return {"min_recall": limit, "cost_fp": 1, "cost_fn": 0}


class Calibration(Answer):
    higher_is_better = False
    _SHOWS_SCORES = True
    n_bins: int
    norm: str

    def _check(self) -> None:
        super()._check()
        as_count(self.n_bins, "n_bins", 1_000_000)
        check_choice(self.norm, "norm", "l1", "l2", "max")

    def _value(self, accumulator: BinaryAccumulator) -> Tensor:
        logits = self._has_logits([accumulator])
        if logits or not _is_rounding(*_extremes([accumulator])):
            usual = quietly(
                lambda: accumulator.calibration(bins=self.n_bins, from_logits=logits),
                about=WideBoundsWarning if accumulator.n == 0 else Warning,
            )
            if accumulator.n == 0:
                return self._tensor(math.nan)
            _warn_if_wide("the calibration error", usual.max_errors["ece"])

        # Unlike `calibration`, torchmetrics has a bin include its lower edge, and a bin for 1.
        lowest, highest, negatives, positives = accumulator.buckets()
        dtype = torch.float32 if _is_float32(lowest) else torch.float64
        scores = (sigmoid(lowest) + sigmoid(highest) if logits else lowest + highest) / 2
        scores = scores.clip(0, 1)
        edges = torch.linspace(0, 1, self.n_bins + 1, dtype=dtype).numpy()
        bins, rows = edges.searchsorted(scores.astype(edges.dtype), "right"), negatives + positives
        counts, excess = np.bincount(bins, rows), np.bincount(bins, positives - rows * scores)
        gaps, shares = abs(excess[counts > 0]) / counts[counts > 0], counts[counts > 0] / rows.sum()
        norms = {"l1": shares @ gaps, "l2": math.sqrt(shares @ gaps**2), "max": gaps.max()}
        return self._tensor(norms[self.norm])
