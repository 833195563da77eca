"""A metric's result, and the warnings that may go with it.

`_metrics` has the formulas, and never warns. Here a formula's answer becomes a `MetricResult`,
which also knows why it is undefined, or where the scores crowd. The warning comes only when a query
asks for the checked value, so that an average over many tables gives one warning and not many.

Bounds are *wide* if their half-width is over the metric's `wide`. Names in braces in a warning's
text are filled in by `say`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streamauc._arrays import Array, Bools, Floats
from streamauc._inputs.options import as_max_fpr
from streamauc._messages import say
from streamauc._metrics import averages
from streamauc._metrics.bounds import BoundedValue, Bounds
from streamauc._metrics.confusion import confusion_bounds, edges_around
from streamauc._metrics.registry import AUC, Metric
from streamauc._sketch.table import ADAPTED, Table
from streamauc._warnings import UndefinedMetricWarning, WideBoundsWarning, warn

#: The share of a class that a bucket may hold before a threshold that cuts it is warned of.
CROWDED = 0.001
#: A warning names at most this many of the classes that an average leaves out.
_MOST_NAMED = 10
#: This many significant digits tell any two floats apart.
_ALL_DIGITS = 17


class Crowd(NamedTuple):
    """The two parts of a warning of wide bounds: where the scores crowd, and what to do."""

    where: str
    remedy: str

    @classmethod
    def in_bucket(cls, table: Table, bucket: int) -> Crowd:
        """Describe the crowd in one bucket."""
        lowest = float(table.lo[bucket])
        highest = float(table.hi[bucket])
        digits = _digits_to_show(lowest, highest)
        remedy = "{narrow_adaptive_bounds}" if table.level == ADAPTED else "{narrow_bounds}"
        return cls(f"between {lowest:.{digits}g} and {highest:.{digits}g}", say(remedy))

    @classmethod
    def around(cls, table: Table, score: float) -> Crowd:
        """Describe the crowd in the fullest of the spread buckets whose range has this score."""
        holds_score = (table.lo <= score) & (score <= table.hi) & table.spread
        amounts = np.where(holds_score, table.neg + table.pos, 0)
        return cls.in_bucket(table, int(amounts.argmax()))

    def of(self, owner: str) -> Crowd:
        """Also say which class, model or group has the crowd."""
        return self._replace(where=f"for {owner}, {self.where}")


def _digits_to_show(lowest: float, highest: float) -> int:
    """Return one digit more than it takes to tell two scores apart.

    Python shows each wording of a warning once, so needless digits would repeat it at every step.
    """
    for digits in range(2, _ALL_DIGITS - 1):
        if f"{lowest:.{digits}g}" != f"{highest:.{digits}g}":
            return digits + 1
    return _ALL_DIGITS


def _unknown_crowd() -> Crowd:
    return Crowd("in one of its tables", say("{narrow_bounds}"))


class MetricResult(NamedTuple):
    """A metric's value and bounds, with all that a warning would need. Making one never warns."""

    metric: Metric
    #: A float, or an array with a value for each class or group.
    value: Any
    bounds: Bounds
    #: The text of the warning, if the value or a part of it is undefined.
    why_undefined: str | None = None
    #: It is a function, because the search takes a pass over the table and is seldom needed.
    find_crowd: Callable[[], Crowd] = _unknown_crowd

    def checked_bounds(self) -> Bounds:
        """Return the bounds, and warn if the metric is undefined."""
        if self.why_undefined:
            warn(self.why_undefined, UndefinedMetricWarning)
        return self.bounds

    def checked_value(self) -> Any:
        """Return the value, and warn if it is undefined or its bounds are wide."""
        lower, upper = self.checked_bounds()
        width = upper - lower
        if type(width) is not float:
            # With a value for each class or group, the widest bounds decide.
            width = np.nan_to_num(width).max(initial=0)
        if width / 2 > self.metric.wide:
            warn_wide(f"the {self.metric.title}", width / 2, self.find_crowd())
        return self.value


def auc_up_to(max_fpr: float | None) -> Metric:
    """Return the AUC as a metric, or with `max_fpr`, the partial AUC."""
    if max_fpr is None:
        return AUC
    formula = partial(AUC.formula, max_fpr=as_max_fpr(max_fpr))  # type: ignore[call-arg]
    return AUC._replace(formula=formula, of_pairs=None)


def in_table(metric: Metric, table: Table) -> MetricResult:
    """Work out a metric of one table."""
    estimate = metric.formula(table)
    why = why_undefined(table, f"the {metric.title}") if math.isnan(estimate.value) else None

    def find_crowd() -> Crowd:
        return Crowd.in_bucket(table, estimate.most_in_doubt())

    return MetricResult(metric, estimate.value, estimate.bounds, why, find_crowd)


def across(
    metric: Metric,
    size: int,
    parts: Iterable[tuple[Any, BoundedValue | MetricResult]],
    weights: Array | None,
    rounding: float,
    crowd_in: Callable[[int], Crowd],
) -> tuple[MetricResult, Bools]:
    """Average a metric over classes, pairs of classes or groups.

    Args:
        metric: The metric that the parts have.
        size: The number of parts.
        parts: Each part's index, with its value and bounds. Several parts may come together, as
            a mask or indices with arrays of values.
        weights: Each part's weight. With None, the result has each part's own value.
        rounding: A limit on the relative error of the weights.
        crowd_in: Describes the crowd in the part with this number.

    Returns:
        The result, and which parts were left out as undefined.
    """
    mean, undefined = averages.across(size, parts, weights, rounding)

    def find_crowd() -> Crowd:
        return crowd_in(mean.most_in_doubt())

    return MetricResult(metric, mean.value, mean.bounds, None, find_crowd), undefined


def in_tables(
    metric: Metric, tables: Sequence[Table], names: Sequence[Any], weights: Sequence[float] | None
) -> MetricResult:
    """Average a metric over named tables, or without weights, give each table's own value."""

    def crowd_in(number: int) -> Crowd:
        return in_table(metric, tables[number]).find_crowd().of(repr(names[number]))

    # Each table may have to be expanded, so they are visited only once.
    values = []
    rounding = 0.0
    for table in tables:
        values.append(metric.formula(table).without_widths())
        rounding = max(rounding, table.rounding)

    result, undefined = across(
        metric,
        size=len(tables),
        parts=enumerate(values),
        weights=None if weights is None else np.array(weights),
        rounding=rounding,
        crowd_in=crowd_in,
    )
    if not any(len(table) for table in tables):
        reason = "no rows have been seen"
    elif metric.needs_negatives:
        reason = "only one side has rows"
    else:
        reason = "no positive rows"
    why = why_left_out(f"the {metric.title}", names, undefined, reason)
    return result._replace(why_undefined=why)


def summarised(results: Iterable[MetricResult]) -> dict[str, Any]:
    """Return the keys that these results add to a summary. Only the first undefined one warns."""
    summary = {}
    has_warned = False
    for result in results:
        if has_warned:
            result = result._replace(why_undefined=None)
        name = result.metric.name
        summary[name] = result.checked_value()
        if result.metric.shows_bounds:
            summary[f"{name}_lower"] = result.bounds.lower
            summary[f"{name}_upper"] = result.bounds.upper
        if result.why_undefined is not None:
            has_warned = True
    return summary


# The texts of the warnings


def why_undefined(table: Table, what: str) -> str:
    """Say which rows a table lacks for `what`."""
    if len(table) == 0:
        cause = "no rows have been seen"
    elif table.pos.any():
        cause = "no negative rows have been seen"
    else:
        cause = "no positive rows have been seen (is {pos_label} right?)"
    return say(f"{what} is undefined, and so NaN: {cause}")


def warn_undefined(table: Table, what: str) -> None:
    """Warn that a table lacks the rows for `what`."""
    warn(why_undefined(table, what), UndefinedMetricWarning)


def why_left_out(what: str, names: Sequence[Any], undefined: Bools, reason: str) -> str | None:
    """Name the parts that an average leaves out, or return None if it leaves out none."""
    places = np.flatnonzero(undefined)
    if len(places) == 0:
        return None
    listed = ", ".join(repr(names[place]) for place in places[:_MOST_NAMED])
    if len(places) > _MOST_NAMED:
        listed += f" and {len(places) - _MOST_NAMED} more"
    return f"{what} is undefined, and so NaN and left out of averages, for {listed}: {reason}"


def warn_wide(what: str, half_width: float, crowd: Crowd) -> None:
    """Warn that shared buckets leave `what` uncertain."""
    text = (
        "{what} is certain only to within +-{half_width:.2g}. Scores are most crowded {where}, "
        "where they share one bucket. To narrow it, {remedy}."
    )
    message = say(text, what=what, half_width=half_width, where=crowd.where, remedy=crowd.remedy)
    warn(message, WideBoundsWarning)


def warn_of_cut_buckets(table: Table, thresholds: Floats) -> None:
    """Warn if any of these thresholds falls inside a crowded bucket."""
    edge_below, edge_above = edges_around(table, thresholds)
    cutting = thresholds[edge_below != edge_above]
    if len(cutting) == 0:
        return
    fewest, most = confusion_bounds(table, cutting)
    negatives_limit, positives_limit = CROWDED * table.counts.sum(axis=1)
    is_crowded = (most.fp - fewest.fp > negatives_limit) | (most.tp - fewest.tp > positives_limit)
    if not is_crowded.any():
        return
    threshold = cutting[is_crowded][0]
    crowd = Crowd.around(table, threshold)
    text = (
        "threshold {threshold} cuts a bucket of crowded scores {where}, so the counts are "
        "those at effective_threshold{see_count_bounds}. For closer ones, {remedy}. For exact "
        "counts, pin it beforehand with {pin_thresholds}."
    )
    warn(say(text, threshold=threshold, where=crowd.where, remedy=crowd.remedy), WideBoundsWarning)


def with_interval(summary: dict[str, float], interval: tuple[float, float]) -> dict[str, float]:
    """Return a summary that has the AUC's confidence interval right after the AUC's bounds."""
    metrics = {}
    for name, value in summary.items():
        metrics[name] = value
        if name == "auc_upper":
            metrics["ci_lower"], metrics["ci_upper"] = interval
    return metrics
