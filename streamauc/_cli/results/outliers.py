"""Finds the classes, groups or periods whose AUC differs from the others' beyond noise.

Each such *segment* is set against the weighted median of the others, so that a few broken ones do
not make the rest look good. Bonferroni's rule keeps the chance that any segment of a table is
wrongly marked as different to `FALSE_MARKS`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from streamauc import Interval
from streamauc._arrays import Floats
from streamauc._cli.results.report import Direction, SegmentVerdict

FALSE_MARKS = 0.05
#: With fewer rows than this of either class, an AUC says little.
_FEW_ROWS = 10
#: The width of a 95% interval, in standard errors.
_INTERVAL_WIDTH = 2 * NormalDist().inv_cdf(0.975)


class SamplingError(NamedTuple):
    """How uncertain one AUC is."""

    standard_error: float
    #: sqrt(1 / negatives + 1 / positives), to which a standard error is usually in proportion.
    size_factor: float
    #: The effective number of rows in the smaller class.
    rarer_rows: float

    @classmethod
    def of(cls, interval: Interval, class_sizes: tuple[float, float]) -> SamplingError:
        """Work it out from the AUC's interval and the effective number of rows in each class."""
        negatives, positives = class_sizes
        rarer_rows = min(negatives, positives)
        if not rarer_rows > 0:
            return cls(math.nan, math.nan, 0)
        return cls(
            standard_error=(interval.upper - interval.lower) / _INTERVAL_WIDTH,
            size_factor=math.sqrt(1 / negatives + 1 / positives),
            rarer_rows=round(rarer_rows, 6),  # so that 9.999999999 does not count as few
        )


def judge(
    aucs: Sequence[float], sampling_errors: Sequence[Sequence[SamplingError]]
) -> list[SegmentVerdict]:
    """Return a verdict on each segment's AUC.

    A segment has one sampling error, or if its AUC is a mean over classes, one for each class.
    """
    # Split the fields into three matrices, with a row for each segment and a column for each class.
    errors, size_factors, rarer_rows = np.moveaxis(np.array(sampling_errors), 2, 0)
    errors = _at_least_usual(errors, size_factors)
    has_rows = rarer_rows > 0
    # The error of a mean is at most the mean of the errors, however they are correlated.
    with np.errstate(invalid="ignore"):
        mean_errors = np.where(has_rows, errors, 0).sum(axis=1) / has_rows.sum(axis=1)
    few_rows = rarer_rows.max(axis=1) < _FEW_ROWS
    verdicts = [SegmentVerdict(few_rows=few) for few in few_rows.tolist()]

    judged = np.flatnonzero((mean_errors > 0) & ~few_rows)
    if len(judged) < 2:
        return verdicts
    values = np.array(aucs)
    judged = judged[np.argsort(values[judged], kind="stable")]
    z_scores = _z_scores(values[judged], mean_errors[judged])
    critical = -NormalDist().inv_cdf(FALSE_MARKS / 2 / len(judged))
    for index, z_score in zip(judged, z_scores, strict=True):
        verdicts[index] = SegmentVerdict(judged=True, stands_out=_direction(z_score, critical))
    return verdicts


def _at_least_usual(errors: Floats, size_factors: Floats) -> Floats:
    """Raise each standard error to what is usual for a sample of its size.

    A small sample that was lucky has a narrow interval too, and would otherwise stand out.
    """
    known = ~np.isnan(errors)
    if not known.any():
        return errors
    ratios = errors[known] / size_factors[known]
    usual_ratio = _weighted_median(ratios, size_factors[known] ** -2)
    return np.maximum(errors, size_factors * usual_ratio)


def _weighted_median(values: Floats, weights: Floats) -> float:
    """Return the lowest value that has half of the weight at or below it."""
    order = values.argsort()
    middle = weights[order].cumsum().searchsorted(weights.sum() / 2)
    return float(values[order][middle])


def _z_scores(sorted_values: Floats, errors: Floats) -> Floats:
    """Return how many standard errors each value is above the weighted median of the others."""
    weights = errors**-2
    cumulative = weights.cumsum()
    weight_of_others = weights.sum() - weights
    # One running total serves for every value. The others' median is where their weight reaches
    # half. If that is above the value, the total there includes the value's own weight as well.
    median_if_below = cumulative.searchsorted(weight_of_others / 2)
    median_if_above = cumulative.searchsorted(weight_of_others / 2 + weights)
    median_if_above = median_if_above.clip(max=len(sorted_values) - 1)
    is_below = median_if_below < np.arange(len(sorted_values))
    medians = sorted_values[np.where(is_below, median_if_below, median_if_above)]
    # A median's variance is about pi / 2 times a mean's.
    median_variances = math.pi / 2 / weight_of_others
    return np.asarray((sorted_values - medians) / np.sqrt(errors**2 + median_variances))


def _direction(z_score: float, critical: float) -> Direction | None:
    """Return the side on which a z-score lies beyond the critical value, if it does."""
    if z_score > critical:
        return "higher"
    if z_score < -critical:
        return "lower"
    return None
