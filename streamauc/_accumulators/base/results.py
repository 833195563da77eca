"""Figures of tables and their averages, when those deserve a warning, and what it says."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streamauc._accumulators.binary.state import BinaryState
from streamauc._arrays import Array, Bools, Floats
from streamauc._inputs.options import as_max_fpr
from streamauc._messages import say
from streamauc._metrics import averages
from streamauc._metrics.bounds import Bounded, Bounds
from streamauc._metrics.confusion import confusion_bounds, edges_around
from streamauc._metrics.registry import AUC, Metric
from streamauc._sketch.table import ADAPTED, Table
from streamauc._warnings import UndefinedMetricWarning, WideBoundsWarning, warn

#: The share of a class that a bucket may hold before a threshold that cuts it is warned of.
CROWDED = 0.001


class Crowd(NamedTuple):
    """Where the scores are most crowded, and the way out."""

    where: str
    remedy: str

    @classmethod
    def in_bucket(cls, table: Table, bucket: int) -> Crowd:
        lo, hi = float(table.lo[bucket]), float(table.hi[bucket])
        # Python shows each wording once, so needless digits would repeat the warning at every step.
        digits = next((d for d in range(3, 17) if f"{lo:.{d - 1}g}" != f"{hi:.{d - 1}g}"), 17)
        remedy = "{narrow_adaptive_bounds}" if table.level == ADAPTED else "{narrow_bounds}"
        return cls(f"between {lo:.{digits}g} and {hi:.{digits}g}", say(remedy))

    @classmethod
    def around(cls, table: Table, score: float) -> Crowd:
        """That in the fullest spread bucket which holds this score."""
        holds = (table.lo <= score) & (score <= table.hi) & table.spread
        return cls.in_bucket(table, int(((table.neg + table.pos) * holds).argmax()))

    def of(self, owner: str) -> Crowd:
        return self._replace(where=f"for {owner}, {self.where}")


class MetricResult(NamedTuple):
    """A metric's value, and what there is to warn of. Making one never warns."""

    metric: Metric
    value: Any
    bounds: Bounds
    #: Why it, or a part of it, is undefined.
    gap: str | None = None
    crowd: Callable[[], Crowd] = lambda: Crowd("in one of its tables", say("{narrow_bounds}"))

    def checked_bounds(self) -> Bounds:
        if self.gap:
            warn(self.gap, UndefinedMetricWarning)
        return self.bounds

    def checked_value(self) -> Any:
        lower, upper = self.checked_bounds()
        width = upper - lower
        half_width = (width if type(width) is float else np.nan_to_num(width).max(initial=0)) / 2
        if half_width > self.metric.wide:
            warn_wide(f"the {self.metric.title}", half_width, self.crowd())
        return self.value


def auc_up_to(max_fpr: float | None) -> Metric:
    if max_fpr is None:
        return AUC
    formula = partial(AUC.formula, max_fpr=as_max_fpr(max_fpr))  # type: ignore[call-arg]
    return AUC._replace(formula=formula, of_pairs=None)


def in_table(metric: Metric, table: Table) -> MetricResult:
    value, bounds, _ = estimate = metric.formula(table)
    gap = why_undefined(table, f"the {metric.title}") if math.isnan(value) else None
    return MetricResult(
        metric, value, bounds, gap, lambda: Crowd.in_bucket(table, estimate.most_in_doubt())
    )


def in_state(metric: Metric, state: BinaryState) -> MetricResult:
    """The same, but from the state's running sums where those will do."""
    sums = state.pair_sums() if metric.of_pairs else None
    if metric.of_pairs and sums:
        value, bounds, _ = metric.of_pairs(sums)
        if not math.isnan(value):
            return MetricResult(metric, value, bounds, None, lambda: _crowd(metric, state, bounds))
    return in_table(metric, state.table)


def _crowd(metric: Metric, state: BinaryState, bounds: Bounds) -> Crowd:
    """Finding it takes a pass over the table, so short steps reuse it while the bounds stay."""
    crowd: Crowd | None
    width, (before, crowd) = bounds.upper - bounds.lower, state.notes.get("crowd", (0.0, None))
    if crowd is None or not math.isclose(width, before, rel_tol=0.01):
        crowd = in_table(metric, state.table).crowd()
        state.notes["crowd"] = width, crowd
    return crowd


def across(
    metric: Metric,
    size: int,
    parts: Iterable[tuple[Any, Bounded | MetricResult]],
    weights: Array | None,
    rounding: float,
    crowd_in: Callable[[int], Crowd],
) -> tuple[MetricResult, Bools]:
    """The one average: over classes, pairs or groups. The arguments are as in `averages.across`."""
    mean, undefined = averages.across(size, parts, weights, rounding)
    result = MetricResult(
        metric, mean.value, mean.bounds, None, lambda: crowd_in(mean.most_in_doubt())
    )
    return result, undefined


def in_tables(
    metric: Metric, tables: Sequence[Table], names: Sequence[Any], weights: Sequence[float] | None
) -> MetricResult:
    """Average over named tables, or without weights give each one's value."""
    result, undefined = across(
        metric,
        len(tables),
        enumerate(map(metric.formula, tables)),
        None if weights is None else np.array(weights),
        max(table.rounding for table in tables),
        lambda worst: in_table(metric, tables[worst]).crowd().of(repr(names[worst])),
    )
    reason = "only one side has rows" if metric.needs_negatives else "no positive rows"
    reason = reason if any(map(len, tables)) else "no rows have been seen"
    return result._replace(gap=why_left_out(f"the {metric.title}", names, undefined, reason))


def summarised(results: Iterable[MetricResult]) -> dict[str, Any]:
    """The keys that figures add to a summary. One warning says that any are undefined."""
    summary, warned = {}, False
    for result in results:
        name = result.metric.name
        summary[name] = (result._replace(gap=None) if warned else result).checked_value()
        warned |= result.gap is not None
        if result.metric.shows_bounds:
            summary[f"{name}_lower"], summary[f"{name}_upper"] = result.bounds
    return summary


def why_undefined(table: Table, what: str) -> str:
    missing = "" if len(table) == 0 else "negative " if table.pos.any() else "positive "
    hint = " (is {pos_label} right?)" * (missing == "positive ")
    return say(f"{what} is undefined, and so NaN: no {missing}rows have been seen{hint}")


def warn_undefined(table: Table, what: str) -> None:
    warn(why_undefined(table, what), UndefinedMetricWarning)


def why_left_out(what: str, names: Sequence[Any], missing: Bools, reason: str) -> str | None:
    if not (count := int(np.count_nonzero(missing))):
        return None
    listed = ", ".join(repr(names[i]) for i in missing.nonzero()[0][:10])
    more = f" and {count - 10} more" * (count > 10)
    return f"{what} is undefined, and so NaN and left out of averages, for {listed}{more}: {reason}"


def warn_wide(what: str, half_width: float, crowd: Crowd) -> None:
    text = (
        "{what} is certain only to within +-{half_width:.2g}. Scores are most crowded {where}, "
        "where they share one bucket. To narrow it, {remedy}."
    )
    warn(say(text, what=what, half_width=half_width, **crowd._asdict()), WideBoundsWarning)


def check_cuts(table: Table, thresholds: Floats) -> None:
    """Warn if a threshold falls within crowded buckets."""
    cuts = thresholds[np.not_equal(*edges_around(table, thresholds))]
    if len(cuts) == 0:
        return
    (fewest, most), limits = confusion_bounds(table, cuts), CROWDED * table.counts.sum(axis=1)
    crowded = cuts[(most.fp - fewest.fp > limits[0]) | (most.tp - fewest.tp > limits[1])]
    if len(crowded):
        text = (
            "threshold {threshold} cuts a bucket of crowded scores {where}, so the counts are "
            "those at effective_threshold{see_count_bounds}. For closer ones, {remedy}. For exact "
            "counts, pin it beforehand with {pin_thresholds}."
        )
        crowd = Crowd.around(table, crowded[0])
        warn(say(text, threshold=crowded[0], **crowd._asdict()), WideBoundsWarning)
