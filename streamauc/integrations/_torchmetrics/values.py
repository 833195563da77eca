"""The metrics whose results are numbers, and not curves.

Each class here queries an accumulator, and shapes the result as its namesake in torchmetrics does.
It works for every task in `tasks.py`. A "column" is the binary accumulator of one class or label.
"""

from __future__ import annotations

import math
import numbers
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from streamauc import (
    BinaryAccumulator,
    NoThresholdError,
    UndefinedMetricWarning,
    WideBoundsWarning,
)
from streamauc._arrays import Floats
from streamauc._inputs.columns import ROUNDING
from streamauc._inputs.options import as_count, as_flag, as_max_fpr, check_choice
from streamauc._warnings import quietly, warn
from streamauc.integrations._torchmetrics.metric import AccumulatorMetric
from streamauc.integrations._torchmetrics.undefined import (
    each_column,
    warn_undefined,
    why_columns_are_undefined,
    why_pool_is_undefined,
)

#: A metric that is worked out in this file warns if it may be off by more than this.
_MAX_SILENT_ERROR = 0.01
_MAX_THRESHOLDS = 1 << 24
_MAX_BINS = 1_000_000


class ClassificationMetric(AccumulatorMetric):
    """Checks the arguments that many metrics have, and turns results into tensors.

    As in torchmetrics, the constructor's arguments become attributes. `TaskBase._initialize` sets
    those that are annotated here and in the subclasses, and then calls `_check_arguments`.
    """

    plot_lower_bound = 0.0
    plot_upper_bound = 1.0

    #: The values that `average` may have.
    _AVERAGES: ClassVar[tuple[str | None, ...]] = ("macro", "weighted", "micro", "none", None)
    #: Whether the result depends on more than the scores' order. If so, `takes` adds `from_logits`,
    #: unless the task has `softmax`.
    _USES_SCORE_VALUES: ClassVar[bool] = False
    #: Whether the result is undefined without negative rows.
    _NEEDS_NEGATIVES: ClassVar[bool] = False
    #: The states in which torchmetrics' class keeps the scores and the labels.
    _STOCK_STATES: ClassVar[tuple[str, ...]] = ("preds", "target")

    average: str | None
    thresholds: Any
    ignore_index: int | None
    normalization: str | None
    from_logits: bool | None

    def _check_arguments(self) -> None:
        """Refuse bad arguments, and turn `thresholds` into a tensor."""
        check_choice(self.average, "average", *self._AVERAGES)
        check_choice(self.normalization, "normalization", "sigmoid", None)
        if self.from_logits is not None:
            as_flag(self.from_logits, "from_logits")
        if isinstance(self.thresholds, int):
            count = as_count(self.thresholds, "thresholds", _MAX_THRESHOLDS, least=2)
            self.thresholds = torch.linspace(0, 1, count)
        elif self.thresholds is not None:
            self.thresholds = torch.as_tensor(self.thresholds)
            if self.thresholds.ndim != 1 or self.thresholds.isnan().any():
                raise ValueError("thresholds must be a count, or a list of scores")

    def compute(self) -> Any:
        """Return the metric of all rows since the last reset, on all ranks."""
        value = quietly(super().compute, about=UndefinedMetricWarning)
        cause = self._why_undefined(value) if self.accumulator.n else "there are no rows"
        if cause is not None:
            warn_undefined(type(self).__name__, cause, is_one_batch=self._is_one_batch)
        return value

    def _why_undefined(self, value: Any) -> str | None:
        """Say which rows this result, or a part of it, lacks. The metric has some rows."""
        if self._TASK == "binary" or self.average == "micro":
            return why_pool_is_undefined(self.accumulator, needs_negatives=self._NEEDS_NEGATIVES)
        return why_columns_are_undefined(
            self.accumulator,
            needs_negatives=self._NEEDS_NEGATIVES,
            with_names=not self._is_one_batch,
        )

    def _tensor(self, values: Any) -> Tensor:
        """Put values on the metric's device, in float32 unless the metric is in float64."""
        dtype = torch.float64 if self.dtype == torch.float64 else torch.float32
        return torch.as_tensor(np.array(values), dtype=dtype, device=self.device)

    def _threshold_tensor(self, scores: Any, are_logits: bool) -> Tensor:
        """Put thresholds on the metric's device. Logits are reported as probabilities."""
        if are_logits:
            return self._tensor(_sigmoid(scores))
        # The accumulator's softmax gives float64, whatever precision the logits had.
        if getattr(self.accumulator, "softmax", False):
            return self._tensor(scores)
        if _fits_float32(scores) or self.device.type == "mps":  # MPS has no float64.
            return self._tensor(scores)
        # Thresholds keep the precision of the scores, or they would flag other rows.
        return torch.as_tensor(np.array(scores), device=self.device)

    def _scores_are_logits(self, columns: list[BinaryAccumulator]) -> bool:
        """Follow the arguments. If they do not say, look at the range of all scores so far."""
        if self.from_logits is not None or self.normalization is None:
            return bool(self.from_logits)
        lowest, highest = _score_range(columns)
        return (lowest < 0 or highest > 1) and not _outside_by_rounding(lowest, highest)


class _AreaBase(ClassificationMetric):
    """An area that the accumulator computes and averages itself."""

    higher_is_better = True

    def _average_keyword(self, accumulator: Any) -> dict[str, str | None]:
        """Return `average` as the accumulator takes it. A binary one takes none."""
        if isinstance(accumulator, BinaryAccumulator):
            return {}
        return {"average": None if self.average == "none" else self.average}


class AurocBase(_AreaBase):
    """The area under the ROC curve."""

    _NEEDS_NEGATIVES = True
    max_fpr: float | None

    def _check_arguments(self) -> None:
        """Check `max_fpr` too."""
        super()._check_arguments()
        as_max_fpr(self.max_fpr)

    def _compute_from(self, accumulator: Any) -> Tensor:
        """Return the accumulator's AUC."""
        auc = accumulator.auc(max_fpr=self.max_fpr, **self._average_keyword(accumulator))
        return self._tensor(auc)


class AveragePrecisionBase(_AreaBase):
    """Average precision."""

    def _compute_from(self, accumulator: Any) -> Tensor:
        """Return the accumulator's average precision."""
        return self._tensor(accumulator.average_precision(**self._average_keyword(accumulator)))


class LogAucBase(ClassificationMetric):
    """The area under the ROC curve, with the false positive rate on a logarithmic axis."""

    higher_is_better = True
    _AVERAGES = ("macro", "weighted", "none", None)
    _NEEDS_NEGATIVES = True
    fpr_range: tuple[float, float]

    def _check_arguments(self) -> None:
        """Check `fpr_range` too."""
        super()._check_arguments()
        if np.shape(self.fpr_range) != (2,) or not 0 < self.fpr_range[0] < self.fpr_range[1] <= 1:
            raise ValueError(
                f"fpr_range must be two rising rates above 0 and at most 1, not {self.fpr_range!r}"
            )

    def _compute_from(self, accumulator: Any) -> Tensor:
        """Return each column's area, or the average of those that are defined."""
        columns = list(each_column(accumulator))
        areas = np.array([self._area(column) for column in columns])
        if isinstance(accumulator, BinaryAccumulator):
            return self._tensor(areas[0])
        if self.average in ("none", None):
            return self._tensor(areas)
        defined = ~np.isnan(areas)
        if not defined.any():
            return self._tensor(math.nan)
        weights = np.ones(len(columns))
        if self.average == "weighted":
            weights = np.array([column.positives for column in columns])
        return self._tensor(np.average(areas[defined], weights=weights[defined]))

    def _area(self, column: BinaryAccumulator) -> float:
        """Return one column's area, as a share of the greatest that is possible."""
        if not (column.positives and column.negatives):
            return math.nan
        low, high = self.fpr_range
        if not column.exact:
            _warn_if_wide("LogAUC", _log_auc_max_error(column, low, high))

        fpr, tpr, _ = column.roc_curve()
        # In float32, as in torchmetrics, a rate of 1 / 10 lies on an end of 0.1 and not beside it.
        x = torch.tensor(fpr, dtype=torch.float32)
        y = torch.tensor(tpr, dtype=torch.float32)
        ends = torch.tensor(self.fpr_range, dtype=torch.float32)
        y = torch.cat([y, _heights_at(ends, x, y)]).sort().values
        x = torch.cat([x, ends]).sort().values
        inside = (ends[0] <= x) & (x <= ends[1])
        area = torch.trapezoid(y[inside].double(), x[inside].double().log())
        return float(area) / math.log(high / low)


def _heights_at(rates: Tensor, fpr: Tensor, tpr: Tensor) -> Tensor:
    """Read a ROC curve at false positive rates above 0. At a vertical step, take its foot."""
    after = torch.searchsorted(fpr, rates)
    before = after - 1
    share = (rates - fpr[before]) / (fpr[after] - fpr[before])
    return torch.lerp(tpr[before], tpr[after], share)


def _log_auc_max_error(column: BinaryAccumulator, low: float, high: float) -> float:
    """Bound the error of the LogAUC between two rates, from the bounds of partial AUCs."""
    width = math.log(high / low)
    doublings = math.ceil(width / math.log(2))
    rates = np.geomspace(low, high, doublings + 1)
    lower, upper = np.array([column.auc_bounds(max_fpr=rate) for rate in rates]).T
    # McClish's partial AUC up to a rate r stretches the areas from r**2 / 2 to r over [0.5, 1].
    # So a difference in it, times r * (2 - r), is a difference in area.
    errors_up_to_rate = (upper - lower) * rates * (2 - rates)
    errors_between_rates = np.diff(errors_up_to_rate).clip(0)
    # d(log x) is dx / x, so between two rates the axis magnifies an area by at most 1 / the lower.
    return float((errors_between_rates / rates[:-1]).sum()) / width


class OperatingPointBase(ClassificationMetric):
    """The best value of one rate while another stays high enough, and the threshold for it."""

    _USES_SCORE_VALUES = True
    #: The name of the argument that limits the other rate.
    _LIMIT: ClassVar[str]
    #: The attribute of a `Confusion` that is the result.
    _RATE: ClassVar[str]

    def _check_arguments(self) -> None:
        """Check the limit too."""
        super()._check_arguments()
        limit = getattr(self, self._LIMIT)
        if not isinstance(limit, numbers.Real) or not 0 <= float(limit) <= 1:
            raise ValueError(f"{self._LIMIT} must be from 0 to 1, not {limit!r}")

    def _goal(self, limit: float) -> dict[str, Any]:
        """Return the keywords for `operating_point`. By default it takes the limit's own name."""
        return {self._LIMIT: limit}

    def _compute_from(self, accumulator: Any) -> tuple[Tensor, Tensor]:
        """Return each column's best rate, and its threshold."""
        columns = list(each_column(accumulator))
        rates, scores = np.array([self._rate_and_threshold(column) for column in columns]).T
        thresholds = self._threshold_tensor(scores, self._scores_are_logits(columns))
        # In torchmetrics, the threshold that flags nothing is 1.
        thresholds = thresholds.where(thresholds != math.inf, thresholds.new_ones(()))
        if isinstance(accumulator, BinaryAccumulator):
            return self._tensor(rates[0]), thresholds[0]
        return self._tensor(rates), thresholds

    def _rate_and_threshold(self, column: BinaryAccumulator) -> tuple[float, float]:
        """Return one column's result. As in torchmetrics, a threshold of NaN means none serves."""
        if not column.positives or (self._NEEDS_NEGATIVES and not column.negatives):
            return math.nan, math.nan
        goal = self._goal(getattr(self, self._LIMIT))
        try:
            best = column.operating_point(**goal)
        except NoThresholdError as error:
            if not error.is_certain:
                warn(str(error), WideBoundsWarning)
            return 0.0, math.nan
        rate = getattr(best, self._RATE)
        if rate == 0 and not self._NEEDS_NEGATIVES:
            return rate, math.nan  # torchmetrics gives no threshold for such a result.
        return rate, best.threshold

    def plot(self, val: Any = None, ax: Any = None) -> Any:
        """Plot the rate without its threshold, as torchmetrics does."""
        if val is None:
            val, _ = self.compute()
        return self._plot(val, ax)


class RecallAtPrecisionBase(OperatingPointBase):
    """The best recall whose precision is at least `min_precision`."""

    _LIMIT = "min_precision"
    _RATE = "recall"


class PrecisionAtRecallBase(OperatingPointBase):
    """The best precision whose recall is at least `min_recall`."""

    _LIMIT = "min_recall"
    _RATE = "precision"


class SensitivityAtSpecificityBase(OperatingPointBase):
    """The best recall whose specificity is at least `min_specificity`."""

    _LIMIT = "min_specificity"
    _RATE = "recall"
    _NEEDS_NEGATIVES = True

    def _goal(self, limit: float) -> dict[str, Any]:
        """Limit the false positive rate, with slack for rounding: in floats, 1 - 0.9 < 0.1."""
        return {"max_fpr": min((1 - limit) * (1 + 1e-12), 1.0)}


class SpecificityAtSensitivityBase(OperatingPointBase):
    """The best specificity whose recall is at least `min_sensitivity`."""

    _LIMIT = "min_sensitivity"
    _RATE = "specificity"
    _NEEDS_NEGATIVES = True

    def _goal(self, limit: float) -> dict[str, Any]:
        """Ask for the fewest false positives at that recall."""
        return {"min_recall": limit, "cost_fp": 1, "cost_fn": 0}


class CalibrationErrorBase(ClassificationMetric):
    """The gap between probabilities and the share of positives, over bins of equal width."""

    higher_is_better = False
    _USES_SCORE_VALUES = True
    _STOCK_STATES = ("confidences", "accuracies")
    n_bins: int
    norm: str

    def _check_arguments(self) -> None:
        """Check `n_bins` and `norm` too."""
        super()._check_arguments()
        as_count(self.n_bins, "n_bins", _MAX_BINS)
        check_choice(self.norm, "norm", "l1", "l2", "max")

    def _compute_from(self, accumulator: BinaryAccumulator) -> Tensor:
        """Return the norm of the gaps in the bins."""
        if accumulator.n == 0:
            return self._tensor(math.nan)
        are_logits = self._scores_are_logits([accumulator])
        self._check_and_warn(accumulator, are_logits)
        gaps, shares = self._gaps_and_shares(accumulator, are_logits)
        if self.norm == "l1":
            return self._tensor(shares @ gaps)
        if self.norm == "l2":
            return self._tensor(math.sqrt(shares @ gaps**2))
        return self._tensor(gaps.max())

    def _why_undefined(self, value: Any) -> None:
        """Return no cause, as any rows define the result."""

    def _check_and_warn(self, accumulator: BinaryAccumulator, are_logits: bool) -> None:
        """Run the accumulator's `calibration`, for its check of the scores and its error bound."""
        if not are_logits and _outside_by_rounding(*_score_range([accumulator])):
            return  # `calibration` would refuse these scores, but `_gaps_and_shares` clips them.
        calibration = quietly(
            lambda: accumulator.calibration(bins=self.n_bins, from_logits=are_logits)
        )
        _warn_if_wide("the calibration error", calibration.max_errors["ece"])

    def _gaps_and_shares(
        self, accumulator: BinaryAccumulator, are_logits: bool
    ) -> tuple[Floats, Floats]:
        """For each bin that has rows, return its gap and its share of all rows."""
        lowest, highest, negatives, positives = accumulator.buckets()
        dtype = torch.float32 if _fits_float32(lowest) else torch.float64
        if are_logits:
            lowest = _sigmoid(lowest)
            highest = _sigmoid(highest)
        scores = ((lowest + highest) / 2).clip(0, 1)
        counts = negatives + positives

        # Unlike `calibration`, torchmetrics puts a lower edge inside its bin, and has a bin for 1.
        edges = torch.linspace(0, 1, self.n_bins + 1, dtype=dtype).numpy()
        bins = edges.searchsorted(scores.astype(edges.dtype), "right")
        rows_in_bin = np.bincount(bins, counts)
        excess_positives = np.bincount(bins, positives - counts * scores)
        used = rows_in_bin > 0
        gaps = abs(excess_positives[used]) / rows_in_bin[used]
        return gaps, rows_in_bin[used] / counts.sum()


def _score_range(columns: list[BinaryAccumulator]) -> tuple[float, float]:
    """Return the lowest and the highest score of all columns, widened to include 0."""
    all_buckets = [column.buckets() for column in columns]
    lowest = min(buckets.lowest.min(initial=0) for buckets in all_buckets)
    highest = max(buckets.highest.max(initial=0) for buckets in all_buckets)
    return float(lowest), float(highest)


def _outside_by_rounding(lowest: float, highest: float) -> bool:
    """Return whether this is the range of probabilities that have only just left [0, 1]."""
    outside = lowest < 0 or highest > 1
    nearly_inside = lowest >= -ROUNDING and highest <= 1 + ROUNDING
    # An untrained model's logits lie near 0, so they too are nearly inside. 0.5 rules those out.
    return outside and nearly_inside and highest > 0.5


def _sigmoid(logits: Any) -> Any:
    """Return the probabilities for logits, without overflow."""
    return np.exp(-np.logaddexp(0, -np.asarray(logits)))


def _fits_float32(values: Any) -> bool:
    """Return whether float32 holds all of these values exactly."""
    with np.errstate(over="ignore"):
        return np.array_equal(values, np.asarray(values, np.float32), equal_nan=True)


def _warn_if_wide(name: str, max_error: float) -> None:
    """Warn if the named metric may be too far from its exact value."""
    if max_error > _MAX_SILENT_ERROR:
        warn(
            f"{name} may be off by {max_error:.2g}, as scores crowd into few buckets; raise "
            "max_buckets, and leave adaptive at its default",
            WideBoundsWarning,
        )
