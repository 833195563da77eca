"""Marks the classes, groups or periods whose AUC differs from the others' beyond noise.

Each is set against the weighted median of the others, so that a few broken ones do not make the
rest look good. Bonferroni's rule keeps the chance of any false mark in a table to `FALSE_MARKS`.
"""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from streamauc._arrays import Floats

FALSE_MARKS = 0.05
#: With fewer rows than this of either class, an AUC says little.
FEW_ROWS = 10
_INTERVAL_WIDTH = 2 * NormalDist().inv_cdf(0.975)


class Noise(NamedTuple):
    """Of one AUC: its standard error, what that usually goes by, and the rarer side's rows."""

    error: float
    usual: float
    fewest: float

    @classmethod
    def of(cls, figures: dict[str, Any], rows: tuple[float, float]) -> Noise:
        """`rows` has the effective number on each side."""
        if not min(rows) > 0:
            return cls(math.nan, math.nan, 0)
        error = (figures["ci_upper"] - figures["ci_lower"]) / _INTERVAL_WIDTH
        return cls(error, math.sqrt(1 / rows[0] + 1 / rows[1]), round(min(rows), 6))


def mark(rows: list[dict[str, Any]], noises: list[list[Noise]]) -> None:
    """Add `few_rows`, `judged` and `stands_out`. An AUC that is a mean has several `noises`."""
    errors, usual, fewest = np.moveaxis(np.array(noises), 2, 0)
    known = ~np.isnan(errors)
    if known.any():
        # A lucky small sample has a narrow interval too, so none may beat what its size suggests.
        errors = np.maximum(errors, usual * _median((errors / usual)[known], usual[known] ** -2))
    # The error of a mean is at most the mean of the errors, however they are correlated.
    counted = fewest > 0
    with np.errstate(invalid="ignore"):
        errors = np.where(counted, errors, 0).sum(axis=1) / counted.sum(axis=1)
    few = np.where(counted, fewest, 0).max(axis=1) < FEW_ROWS
    for row, tiny in zip(rows, few.tolist(), strict=True):
        row |= {"few_rows": tiny, "judged": False, "stands_out": None}

    aucs = np.array([row["auc"] for row in rows])
    judged = np.flatnonzero((errors > 0) & ~few)
    judged = judged[np.argsort(aucs[judged], kind="stable")]
    if len(judged) > 1:
        limit = -NormalDist().inv_cdf(FALSE_MARKS / 2 / len(judged))
        for place, gap in zip(judged, _gaps(aucs[judged], errors[judged]), strict=True):
            rows[place]["judged"] = True
            if abs(gap) > limit:
                rows[place]["stands_out"] = "higher" if gap > 0 else "lower"


def _median(values: Floats, weights: Floats) -> float:
    order = values.argsort()
    return float(values[order][weights[order].cumsum().searchsorted(weights.sum() / 2)])


def _gaps(rising: Floats, errors: Floats) -> Floats:
    """How many standard errors each value is above the weighted median of the others."""
    weights = errors**-2
    running, others = weights.cumsum(), weights.sum() - weights
    middle = running.searchsorted(others / 2)
    beyond = running.searchsorted(others / 2 + weights).clip(max=len(rising) - 1)
    middle = np.where(middle < np.arange(len(rising)), middle, beyond)
    # A median's variance is about pi / 2 times a mean's.
    return np.asarray((rising - rising[middle]) / np.sqrt(errors**2 + math.pi / 2 / others))
