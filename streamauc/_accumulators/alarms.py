"""When a result deserves a warning, and what the warning says."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streamauc._arrays import Bools, Floats
from streamauc._buckets.table import Table
from streamauc._inputs.options import as_max_fpr
from streamauc._metrics.auc import auc
from streamauc._metrics.average_precision import average_precision
from streamauc._metrics.bounds import Estimate
from streamauc._metrics.confusion import edges_around
from streamauc._metrics.decisions import ks
from streamauc._warnings import UndefinedMetricWarning, WideBoundsWarning, warn

#: How much better than an operating point a threshold inside a bucket may be, unannounced.
HIDDEN_GAIN = 0.005
#: How far a calibration figure may be off, unannounced.
WIDE_CALIBRATION = 0.01
#: The share of a class that a bucket may hold before a threshold that cuts it is warned of.
CROWDED = 0.001

REMEDIES = "feed the same rows to second_pass(), or raise max_buckets (None is always exact)"


class Metric(NamedTuple):
    name: str
    estimate: Callable[[Table], Estimate]
    #: The half-width past which a result is warned of.
    wide: float


AUC = Metric("the AUC", auc, 0.001)
AVERAGE_PRECISION = Metric("the average precision", average_precision, 0.005)
KS = Metric("the KS statistic", ks, 0.0025)


def auc_up_to(max_fpr: float | None) -> Metric:
    if max_fpr is None:
        return AUC
    return AUC._replace(estimate=partial(auc, max_fpr=as_max_fpr(max_fpr)))


def undefined(table: Table, what: str) -> None:
    missing = "" if len(table) == 0 else "negative " if table.pos.any() else "positive "
    hint = " (is pos_label right?)" * (missing == "positive ")
    warn(
        f"{what} is undefined, and so NaN: no {missing}rows have been seen{hint}",
        UndefinedMetricWarning,
    )


def left_out(what: str, names: Sequence[Any], missing: Bools, reason: str) -> None:
    """Warn that a metric is undefined for some classes."""
    if count := int(np.count_nonzero(missing)):
        listed = ", ".join(repr(names[i]) for i in missing.nonzero()[0][:10])
        more = f" and {count - 10} more" * (count > 10)
        warn(
            f"{what} is undefined, and so NaN and left out of averages, for {listed}{more}: "
            f"{reason}",
            UndefinedMetricWarning,
        )


def defined(table: Table, metric: Metric) -> Estimate:
    """Work out a metric, and warn if it is undefined."""
    estimate = metric.estimate(table)
    if math.isnan(estimate.value):
        undefined(table, metric.name)
    return estimate


def checked(table: Table, metric: Metric) -> Estimate:
    """Work out a metric, and warn if it is undefined or its bounds are wide."""
    estimate = defined(table, metric)
    if estimate.half_width > metric.wide:
        wide(metric.name, estimate.half_width, table, int(estimate.doubts.argmax()))
    return estimate


def wide(what: str, half_width: float, table: Table, bucket: int, whose: str = "") -> None:
    warn(
        f"{what} is certain only to within +-{half_width:.2g}. Scores are most crowded {whose}"
        f"{describe(table, bucket)}, where they share one bucket. To narrow it, {REMEDIES}.",
        WideBoundsWarning,
    )


def check_cuts(table: Table, thresholds: Floats) -> None:
    """Warn if a threshold falls within a crowded bucket."""
    sure, maybe = edges_around(table, thresholds)
    cut = sure != maybe
    limits = CROWDED * table.counts.sum(axis=1, keepdims=True)
    crowded = (table.counts[:, maybe[cut]] > limits).any(axis=0)
    if crowded.any():
        first = np.argmax(crowded)
        warn(
            f"threshold {thresholds[cut][first]} cuts a bucket of crowded scores "
            f"{describe(table, maybe[cut][first])}, so the counts are those at "
            "effective_threshold; confusion_bounds() gives their range. For exact counts, pin it "
            f"beforehand with thresholds=[...]; for closer ones, {REMEDIES}.",
            WideBoundsWarning,
        )


def describe(table: Table, bucket: int) -> str:
    lo, hi = float(table.lo[bucket]), float(table.hi[bucket])
    # Python shows each wording once, so needless digits would repeat the warning at every step.
    digits = next((d for d in range(3, 17) if f"{lo:.{d - 1}g}" != f"{hi:.{d - 1}g}"), 17)
    return f"between {lo:.{digits}g} and {hi:.{digits}g}"
