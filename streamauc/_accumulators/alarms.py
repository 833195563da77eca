"""When a result deserves a warning, and what the warning says."""

import math

import numpy as np

from streamauc._arrays import Floats
from streamauc._buckets.table import Table
from streamauc._metrics.bounds import Estimate
from streamauc._metrics.confusion import edges_around
from streamauc._warnings import UndefinedMetricWarning, WideBoundsWarning, warn

WIDE_AUC = 0.001
WIDE_AVERAGE_PRECISION = 0.005
#: The share of a class that a bucket may hold before a threshold that cuts it is warned of.
CROWDED = 0.001

_REMEDIES = "feed the same rows to second_pass(), or raise max_buckets (None is always exact)"


def undefined(table: Table, what: str) -> None:
    missing = "" if len(table) == 0 else "negative " if table.pos.any() else "positive "
    hint = " (is pos_label right?)" * (missing == "positive ")
    warn(
        f"{what} is undefined, and so NaN: no {missing}rows have been seen{hint}",
        UndefinedMetricWarning,
    )


def check_defined(table: Table, what: str, estimate: Estimate) -> Estimate:
    if math.isnan(estimate.value):
        undefined(table, what)
    return estimate


def check_estimate(table: Table, what: str, estimate: Estimate, limit: float) -> Estimate:
    """Warn if the result is undefined, or if its bounds reach further than `limit`."""
    if check_defined(table, what, estimate).half_width > limit:
        crowd = _describe(table, int(estimate.doubts.argmax()))
        warn(
            f"{what} is certain only to within +-{estimate.half_width:.2g}. Scores are most "
            f"crowded {crowd}, where they share one bucket. To narrow it, {_REMEDIES}.",
            WideBoundsWarning,
        )
    return estimate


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
            f"{_describe(table, maybe[cut][first])}, so the counts are those at "
            "effective_threshold; confusion_bounds() gives their range. For exact counts, pin it "
            f"beforehand with thresholds=[...]; for closer ones, {_REMEDIES}.",
            WideBoundsWarning,
        )


def _describe(table: Table, bucket: int) -> str:
    lo, hi = float(table.lo[bucket]), float(table.hi[bucket])
    # Python shows each wording once, so needless digits would repeat the warning at every step.
    digits = next((d for d in range(3, 17) if f"{lo:.{d - 1}g}" != f"{hi:.{d - 1}g}"), 17)
    return f"between {lo:.{digits}g} and {hi:.{digits}g}"
