"""The answers to those queries of `BinaryAccumulator` that have warnings of their own.

The formulas are in `_metrics`. This module calls them, and says when the rows or the buckets cannot
support an answer.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamauc._accumulators.base import results
from streamauc._accumulators.base.results import Crowd, MetricResult
from streamauc._accumulators.binary.state import BinaryState, ComparedModel
from streamauc._arrays import Array, Floats
from streamauc._messages import say
from streamauc._metrics import calibration, curves, delong, student
from streamauc._metrics.auc_interval import AucNoise, critical_z
from streamauc._metrics.bounds import Bounds, number_if_single
from streamauc._metrics.confident_threshold import ConfidentSearch
from streamauc._metrics.confusion import Confusion, confusion
from streamauc._metrics.rate_interval import RATES, ConfusionIntervals, RatesAt
from streamauc._metrics.registry import AUC, Metric
from streamauc._metrics.separation import leads_anywhere
from streamauc._metrics.thresholds import FLAGGED, BestThreshold, Goal, best_threshold
from streamauc._sketch.table import Table
from streamauc._warnings import UndefinedMetricWarning, WideBoundsWarning, warn

#: There is a warning if a threshold inside a bucket might beat the operating point by this much.
_HIDDEN_GAIN = 0.005
#: There is a warning if a metric of calibration might be off by this much.
_WIDE_CALIBRATION = 0.01
#: There is a warning if a bin of the gains might end late by this share of the rows.
_WIDE_BINS = 0.005
#: Scores are called reversed if the AUC is under 0.5 with this confidence.
_REVERSED_LEVEL = 0.999


class NoThresholdError(ValueError):
    """No threshold meets the limits given to `operating_point`.

    Attributes:
        is_certain: False if a threshold inside a bucket, which the counts cannot tell apart, might
            still meet the limits.
    """

    is_certain: bool = True


# The AUC and its like


def metric_of(metric: Metric, state: BinaryState) -> MetricResult:
    """Work out a metric from the state's table, unless it is the AUC, which the state keeps."""
    if metric is AUC:
        value, bounds, _ = state.auc()
        if not math.isnan(value):
            return MetricResult(metric, value, bounds, None, lambda: _crowd(metric, state, bounds))
    return results.in_table(metric, state.table)


class _LastCrowd(NamedTuple):
    """A crowd, and the width of the bounds when it was found."""

    crowd: Crowd
    width: float


def _crowd(metric: Metric, state: BinaryState, bounds: Bounds) -> Crowd:
    """Find the crowd. That takes a pass over the table, so it is reused while the bounds stay."""
    width = bounds.upper - bounds.lower
    last: _LastCrowd | None = state.last_crowd
    if last is None or not math.isclose(width, last.width, rel_tol=0.01):
        last = _LastCrowd(results.in_table(metric, state.table).find_crowd(), width)
        state.last_crowd = last
    return last.crowd


def auc_interval(state: BinaryState, level: float, method: str) -> delong.Interval:
    """Answer `auc_ci`."""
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


# Thresholds


def confusion_intervals(state: BinaryState, thresholds: Floats, level: float) -> ConfusionIntervals:
    """Answer `confusion_ci`."""
    results.warn_of_cut_buckets(state.table, thresholds)
    rates = RatesAt(state.table, thresholds.reshape(-1), state.dependence)
    critical = student.quantile_above((1 - level) / 2, state.dependence.freedom)
    intervals = []
    for rate in RATES:
        ends = [end.reshape(thresholds.shape) for end in rates.interval(rate, critical)]
        intervals.append(delong.Interval(*map(number_if_single, ends)))
    return ConfusionIntervals(*intervals)


def operating_point(state: BinaryState, goal: Goal, confidence: float | None) -> Confusion[float]:
    """Answer `operating_point`."""
    table = state.table
    if not table.pos.any():
        goal = _goal_without_positives(table, goal)
    choice = best_threshold(table, goal)
    if choice.threshold is None:
        raise _no_threshold_error(table, goal, choice)
    if confidence is None:
        threshold = choice.threshold
        _warn_of_few_negatives(table, goal)
    else:
        threshold = _confident_threshold(state, goal, confidence)
    _warn_of_hidden_gain(table, goal, choice)
    _warn_if_reversed(table)
    return confusion(table, np.array(threshold))


def _confident_threshold(state: BinaryState, goal: Goal, confidence: float) -> float:
    """Return the best threshold whose limits hold on new rows, or say how many rows that takes."""
    search = ConfidentSearch(state.table, goal, confidence, state.dependence)
    threshold = search.threshold()
    if threshold is not None:
        return threshold

    needed = search.rows_needed()
    if needed is None:
        remedy = "No number of rows like these would do, so ask for less"
    else:
        remedy = (
            f"It would take about {_rounded_up(needed):,} rows if their rates stayed as they are, "
            f"and there are {state.rows:,}; count more rows, or ask for less"
        )
    text = "no threshold qualifies: none is {sure:g}% sure to have {limits} on new rows. {remedy}"
    message = say(text, sure=100 * confidence, limits=_limits_text(goal), remedy=remedy)
    raise NoThresholdError(message)


def _rounded_up(rows: float) -> int:
    """Round a number of rows up to two significant digits."""
    unit: int = 10 ** max(math.floor(math.log10(rows)) - 1, 0)
    return math.ceil(rows / unit) * unit


def _limits_text(goal: Goal) -> str:
    """Write the limits, with their names as terms that the command can replace by its flags."""
    template = " and ".join(f"{{{name}}}={limit:g}" for name, limit in goal.limits.items())
    return say(template)


def _goal_without_positives(table: Table, goal: Goal) -> Goal:
    """Flag as many rows as the limits allow, as an anomaly detector is tuned on normal rows."""
    only_caps_flagging = goal.limits and goal.limits.keys() <= {"max_fpr", "max_flagged"}
    if len(table) and only_caps_flagging and goal.maximize == "recall":
        return replace(goal, maximize=FLAGGED)
    raise NoThresholdError("no threshold qualifies: no positive rows have been seen")


def _no_threshold_error(table: Table, goal: Goal, choice: BestThreshold) -> NoThresholdError:
    """Say why no threshold qualifies, and whether a *hidden* one, inside a bucket, might."""
    if not table.neg.any():
        return NoThresholdError("no threshold qualifies: no negative rows have been seen")
    text = "no threshold qualifies: none has {limits}; ask for less"
    limits = _limits_text(goal)
    if choice.hidden_merit == -math.inf:
        return NoThresholdError(say(text, limits=limits))

    crowd = Crowd.around(table, choice.hidden_score)
    text += (
        ". One might lie among the scores {where}, which share one bucket; to find out, {remedy}"
    )
    error = NoThresholdError(say(text, limits=limits, where=crowd.where, remedy=crowd.remedy))
    error.is_certain = False
    return error


def _warn_of_hidden_gain(table: Table, goal: Goal, choice: BestThreshold) -> None:
    """Warn if a threshold inside a bucket, which cannot be tried, might be much better."""
    gain = choice.hidden_merit - choice.merit
    if not gain > _HIDDEN_GAIN:
        return
    if goal.costs:
        better = f"cost is lower by up to {min(gain / -choice.merit, 1):.1%}"
    else:
        better = f"{goal.maximize} is higher by up to {gain:.2g}"
    crowd = Crowd.around(table, choice.hidden_score)
    text = (
        "a threshold whose {better} might lie among the scores {where}, which share one bucket. "
        "To find out, {remedy}."
    )
    warn(say(text, better=better, where=crowd.where, remedy=crowd.remedy), WideBoundsWarning)


def _warn_of_few_negatives(table: Table, goal: Goal) -> None:
    """Warn if even one false positive would be more than `max_fpr`."""
    negatives, _ = table.effective_rows
    if goal.max_fpr and 0 < negatives * goal.max_fpr < 1 - 1e-9:
        text = (
            "there are too few negatives to measure {max_fpr}={limit:g}: it takes at least "
            "{needed:,.0f}, so new rows may well have a higher rate"
        )
        warn(say(text, limit=goal.max_fpr, needed=1 / goal.max_fpr), UserWarning)


def _warn_if_reversed(table: Table) -> None:
    """Warn if a higher score seems to mean a less likely positive."""
    area = AUC.formula(table).bounds.upper
    if not area < 0.5:
        return
    # If TPR is above FPR at some threshold, the low AUC must also be beyond chance.
    if leads_anywhere(table):
        interval = AucNoise(area, *table.effective_rows).interval(critical_z(_REVERSED_LEVEL))
        if not interval.upper < 0.5:
            return
    text = (
        "the scores seem reversed: the AUC is under 0.5, and a higher score must mean more "
        "likely positive. Negate them, or check {pos_label}"
    )
    warn(say(text), UserWarning)


# Gains and calibration


def checked_gains(table: Table, bins: int) -> dict[str, Array]:
    """Answer `gains`."""
    if not table.pos.any():
        results.warn_undefined(table, "the lift")
    thresholds = curves.gains_thresholds(table, bins)

    # With every score kept, a bin might have ended anywhere inside its last bucket.
    amounts = table.neg + table.pos
    last_buckets = table.lo.searchsorted(thresholds[:-1]).clip(max=len(table) - 1)
    late_shares = (amounts * table.spread)[last_buckets] / amounts.sum()
    if late_shares.max(initial=0) > _WIDE_BINS:
        crowd = Crowd.in_bucket(table, int(last_buckets[late_shares.argmax()]))
        results.warn_wide("where a bin of the gains ends", late_shares.max(), crowd)

    results.warn_of_cut_buckets(table, thresholds)
    return curves.gains(table, thresholds)


def checked_calibration(
    table: Table, bins: int, *, by_quantile: bool, from_logits: bool
) -> calibration.Calibration:
    """Answer `calibration`."""
    if from_logits:
        probabilities = calibration.of_logits(table)
    elif len(table) == 0 or (table.lo[0] >= 0 and table.hi.max() <= 1):
        probabilities = table
    else:
        raise ValueError(
            f"calibration needs probabilities, but the scores run from {table.lo[0]} to "
            f"{table.hi.max()}; if they are logits, pass from_logits=True for a sigmoid"
        )
    result = calibration.calibration(probabilities, bins, by_quantile)

    if not table.pos.any():
        results.warn_undefined(table, "predicted_over_observed" if len(table) else "calibration")
    worst = max(("ece", "brier", "log_loss"), key=lambda name: result.max_errors[name])
    if result.max_errors[worst] > _WIDE_CALIBRATION:
        fullest = int(((table.neg + table.pos) * table.spread).argmax())
        crowd = Crowd.in_bucket(table, fullest)
        results.warn_wide(f"calibration's {worst}", result.max_errors[worst], crowd)
    return result
