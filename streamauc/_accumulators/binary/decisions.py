"""Queries of one table that have warnings of their own: thresholds, intervals and calibration."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from streamauc._accumulators.base import results
from streamauc._accumulators.binary.state import BinaryState
from streamauc._arrays import Array
from streamauc._inputs.settings import Settings
from streamauc._messages import say
from streamauc._metrics import calibration, delong, rates
from streamauc._metrics.auc_interval import AucNoise, critical_z
from streamauc._metrics.confusion import Confusion, confusion
from streamauc._metrics.registry import AUC
from streamauc._metrics.thresholds import FLAGGED, Goal, choose, leads_anywhere
from streamauc._sketch.table import Table
from streamauc._warnings import UndefinedMetricWarning, WideBoundsWarning, warn

#: How much better than an operating point a threshold inside a bucket may be, unannounced.
_HIDDEN_GAIN = 0.005
#: How far a calibration metric may be off, unannounced.
_WIDE_CALIBRATION = 0.01
#: The share of the rows by which a bin of the gains may end late, unannounced.
_WIDE_BINS = 0.005


class NoThresholdError(ValueError):
    """No threshold meets the limits given to `operating_point`.

    Attributes:
        is_certain: False if a threshold inside a bucket, which the counts cannot tell apart, might
            still meet the limits.
    """

    is_certain: bool = True


class ComparedModel(BinaryState):
    """One model of a comparison, which knows more of the AUC's noise than the table tells."""

    def __init__(
        self,
        settings: Settings,
        table: Table,
        interval: Callable[[float], delong.Interval],
        clustered: bool,
    ) -> None:
        super().__init__(settings, table)
        self.clustered = clustered
        self.interval = interval


def operating_point(table: Table, goal: Goal) -> Confusion[float]:
    if not table.pos.any():
        # Anomaly detectors are tuned on normal rows alone.
        only_caps = goal.limits.keys() <= {"max_fpr", "max_flagged"}
        if not (len(table) and only_caps and goal.limits and goal.maximize == "recall"):
            raise NoThresholdError("no threshold qualifies: no positive rows have been seen")
        goal = replace(goal, maximize=FLAGGED)
    choice = choose(table, goal)
    where, remedy = results.Crowd.around(table, choice.hidden_at)
    crowd = f"among the scores {where}, which share one bucket"
    if choice.threshold is None:
        limits = " and ".join(f"{name}={limit:g}" for name, limit in goal.limits.items())
        cause = f"none has {limits}; ask for less"
        is_certain = True
        if not table.neg.any():
            cause = "no negative rows have been seen"
        elif choice.hidden > -math.inf:
            cause += f". One might lie {crowd}; to find out, {{remedy}}"
            is_certain = False
        error = NoThresholdError(say(f"no threshold qualifies: {cause}", remedy=remedy))
        error.is_certain = is_certain
        raise error
    if (gain := choice.hidden - choice.merit) > _HIDDEN_GAIN:
        better = f"{goal.maximize} is higher by up to {gain:.2g}"
        if goal.costs:
            better = f"cost is lower by up to {min(gain / -choice.merit, 1):.1%}"
        text = f"a threshold whose {better} might lie {crowd}. To find out, {{remedy}}."
        warn(say(text, remedy=remedy), WideBoundsWarning)
    _check_sense(table, goal)
    return confusion(table, np.array(choice.threshold))


def _check_sense(table: Table, goal: Goal) -> None:
    sizes = table.effective_rows
    if goal.max_fpr and 0 < sizes[0] * goal.max_fpr < 1 - 1e-9:
        warn(
            f"there are too few negatives to measure max_fpr={goal.max_fpr:g}: it takes at least "
            f"{1 / goal.max_fpr:,.0f}, so new rows may well have a higher rate",
            UserWarning,
        )
    area = AUC.formula(table).bounds.upper
    if area < 0.5 and (
        not leads_anywhere(table) or AucNoise(area, *sizes).interval(critical_z(0.999)).upper < 0.5
    ):
        text = (
            "the scores seem reversed: the AUC is under 0.5, and a higher score must mean more "
            "likely positive. Negate them, or check {pos_label}"
        )
        warn(say(text), UserWarning)


def auc_interval(state: BinaryState, level: float, method: str) -> delong.Interval:
    if isinstance(state, ComparedModel):
        if method == "auto":
            return state.interval(level)
        if state.clustered:
            raise ValueError(
                f"method={method!r} would ignore the clusters that these rows came with; leave it "
                "out, or ask the comparison for its interval()"
            )
    table = state.table
    area = results.in_table(AUC, table).checked_value()
    if method == "auto":
        return AucNoise.of_table(table, area).interval(critical_z(level))
    if method == "score":
        return AucNoise(area, *table.effective_rows.tolist()).interval(critical_z(level))
    variance = delong.auc_variance(table)
    if math.isnan(variance) and not math.isnan(area):
        warn(
            "DeLong's interval is undefined, and so NaN: it needs at least 2 rows "
            "of each class, or with weights, an effective sample size of 2",
            UndefinedMetricWarning,
        )
    return delong.interval(area, variance, critical_z(level))


def checked_gains(table: Table, bins: int) -> dict[str, Array]:
    if not table.pos.any():
        results.warn_undefined(table, "the lift")
    thresholds = rates.gains_thresholds(table, bins)
    # A bin would have ended inside the bucket from which its threshold flags.
    mass = table.neg + table.pos
    last = table.lo.searchsorted(thresholds[:-1]).clip(max=len(table) - 1)
    doubts = (mass * table.spread)[last] / mass.sum()
    if doubts.max(initial=0) > _WIDE_BINS:
        crowd = results.Crowd.in_bucket(table, int(last[doubts.argmax()]))
        results.warn_wide("where a bin of the gains ends", doubts.max(), crowd)
    results.check_cuts(table, thresholds)
    return rates.gains(table, thresholds)


def checked_calibration(
    table: Table, bins: int, by_quantile: bool, from_logits: bool
) -> calibration.Calibration:
    if len(table) and not from_logits and not (table.lo[0] >= 0 and table.hi.max() <= 1):
        raise ValueError(
            f"calibration needs probabilities, but the scores run from {table.lo[0]} to "
            f"{table.hi.max()}; if they are logits, pass from_logits=True for a sigmoid"
        )
    result = calibration.calibration(
        calibration.of_logits(table) if from_logits else table, bins, by_quantile
    )
    if not table.pos.any():
        results.warn_undefined(table, "predicted_over_observed" if len(table) else "calibration")
    worst = max(("ece", "brier", "log_loss"), key=result.max_errors.__getitem__)
    if (error := result.max_errors[worst]) > _WIDE_CALIBRATION:
        bucket = int(((table.neg + table.pos) * table.spread).argmax())
        results.warn_wide(f"calibration's {worst}", error, results.Crowd.in_bucket(table, bucket))
    return result
