"""The metrics by which models of several classes or labels can be compared."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streamauc._accumulators.comparison.at_threshold import rate_limits
from streamauc._accumulators.comparison.metrics import check_name, one_number
from streamauc._metrics.averages import weighted_mean
from streamauc._metrics.bounds import Bounds
from streamauc._metrics.registry import BY_NAME, Metric

#: The metrics of the highest-scoring class, which `ConfusionMatrix` has under the same names.
_OF_PREDICTIONS = ("accuracy", "precision", "recall", "f1")
#: Where one of these is undefined for a class that occurs or is flagged, it counts as 0 in a mean.
_ZERO_IF_UNDEFINED = ("precision", "recall", "f1")


class ClassMetric(NamedTuple):
    """A metric of a multiclass or a multilabel accumulator."""

    title: str
    #: It takes the accumulator, and may warn.
    function: Callable[[Any], float]
    #: The least and the most that it can be, or None for a user's function.
    limits: Bounds | None
    #: The registry's metric that it is the mean of, if there is one.
    mean_of: Metric | None = None
    needs_tables: bool = True
    #: Whether each row counts the same in it, and not each class.
    is_mean_of_rows: bool = False


def as_class_metric(metric: Any, threshold: float | None, is_multiclass: bool) -> ClassMetric:
    """Check the argument `metric`. With a threshold, it is already known to be one of `RATES`."""
    if threshold is not None:
        return ClassMetric(metric, partial(_mean_rate, metric, threshold), rate_limits(metric))
    if callable(metric):
        return ClassMetric("metric", lambda acc: one_number(metric(acc)), limits=None)

    names = [*BY_NAME, *_OF_PREDICTIONS] if is_multiclass else list(BY_NAME)
    check_name(metric, names, given_to_functions="an accumulator like the template")
    if metric in BY_NAME:
        named = BY_NAME[metric]
        return ClassMetric(named.title, partial(_mean, named), Bounds(named.least, 1.0), named)
    return ClassMetric(
        metric,
        lambda acc: float(getattr(acc.confusion_matrix(), metric)()),
        Bounds(0.0, 1.0),
        needs_tables=False,
        is_mean_of_rows=metric == "accuracy",
    )


def _mean(metric: Metric, acc: Any) -> float:
    """Return the mean of one of the registry's metrics over the columns."""
    values = acc._result(metric, None).checked_value()
    return weighted_mean(values, np.ones(len(values)))


def _mean_rate(rate: str, threshold: float, acc: Any) -> float:
    """Return the mean of a rate over the columns, as scikit-learn's macro average has it."""
    counts = acc.confusion(threshold)
    rates = getattr(counts, rate)
    if rate in _ZERO_IF_UNDEFINED:
        is_met = counts.tp + counts.fp + counts.fn > 0
        rates = np.where(is_met, np.nan_to_num(rates), np.nan)
    return weighted_mean(rates, np.ones(len(rates)))
