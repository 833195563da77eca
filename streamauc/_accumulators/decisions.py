"""Queries of one table that have warnings of their own: thresholds, intervals and calibration."""

import math

import numpy as np

from streamauc._buckets.table import Table
from streamauc._messages import say
from streamauc._metrics import calibration, delong
from streamauc._metrics.confusion import Confusion, confusion
from streamauc._metrics.figures import AUC
from streamauc._metrics.thresholds import Goal, choose
from streamauc._shell import findings
from streamauc._warnings import UndefinedMetricWarning, WideBoundsWarning, warn

#: How much better than an operating point a threshold inside a bucket may be, unannounced.
_HIDDEN_GAIN = 0.005
#: How far a calibration figure may be off, unannounced.
_WIDE_CALIBRATION = 0.01


class NoThresholdError(ValueError):
    """No threshold meets the limits given to `operating_point`."""


def operating_point(table: Table, goal: Goal) -> Confusion[float]:
    if not table.pos.any():
        raise NoThresholdError("no threshold qualifies: no positive rows have been seen")
    choice = choose(table, goal)
    where, remedy = findings.Crowd.around(table, choice.hidden_at)
    crowd = f"among the scores {where}, which share one bucket"
    if choice.threshold is None:
        limits = {name: x for name, x in vars(goal).items() if name != "maximize" and x is not None}
        cause = f"none has {' and '.join(f'{n}={x:g}' for n, x in limits.items())}; ask for less"
        if not table.neg.any():
            cause = "no negative rows have been seen"
        elif choice.hidden > -math.inf:
            cause += f". One might lie {crowd}; to find out, {{remedy}}"
        raise NoThresholdError(say(f"no threshold qualifies: {cause}", remedy=remedy))
    if (gain := choice.hidden - choice.merit) > _HIDDEN_GAIN:
        text = (
            f"a threshold whose {goal.maximize} is higher by up to {gain:.2g} might lie {crowd}. "
            "To find out, {remedy}."
        )
        warn(say(text, remedy=remedy), WideBoundsWarning)
    return confusion(table, np.array(choice.threshold))


def auc_interval(table: Table, level: float) -> delong.Interval:
    area, variance = findings.in_table(AUC, table).checked_value(), delong.auc_variance(table)
    if math.isnan(variance) and not math.isnan(area):
        warn(
            "the AUC's confidence interval is undefined, and so NaN: it needs at least 2 rows "
            "of each class, or with weights, an effective sample size of 2",
            UndefinedMetricWarning,
        )
    return delong.interval(area, variance, level, least=0.0)


def checked_calibration(table: Table, bins: int, by_quantile: bool) -> calibration.Calibration:
    if len(table) and not (table.lo[0] >= 0 and table.hi.max() <= 1):
        raise ValueError(
            f"calibration needs probabilities, but the scores run from {table.lo[0]} to "
            f"{table.hi.max()}; if they are logits, apply a sigmoid before update()"
        )
    result = calibration.calibration(table, bins, by_quantile)
    if not table.pos.any():
        findings.warn_undefined(table, "predicted_over_observed" if len(table) else "calibration")
    worst = max(("ece", "brier", "log_loss"), key=result.max_errors.__getitem__)
    if (error := result.max_errors[worst]) > _WIDE_CALIBRATION:
        bucket = int(((table.neg + table.pos) * table.spread).argmax())
        findings.warn_wide(f"calibration's {worst}", error, findings.Crowd.in_bucket(table, bucket))
    return result
