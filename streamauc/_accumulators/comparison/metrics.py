"""What a comparison needs to know of a metric: one with a name, or the caller's own function."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from streamauc._accumulators.base import results
from streamauc._accumulators.base.accumulator import accumulator_of
from streamauc._accumulators.binary.queries import NoThresholdError
from streamauc._accumulators.binary.state import BinaryState
from streamauc._arrays import Floats
from streamauc._inputs.labels import BinaryLabels
from streamauc._inputs.settings import Settings
from streamauc._metrics import overlap
from streamauc._metrics.bounds import Bounds
from streamauc._metrics.paired import Margins
from streamauc._metrics.rate_interval import RATES
from streamauc._metrics.registry import BY_NAME, Metric
from streamauc._sketch.table import Table
from streamauc._warnings import quietly

#: The range of a user's function is guessed as the tightest floor and ceiling that it never passes.
_FLOORS = (0.0, -1.0, -math.inf)
_CEILINGS = (1.0, 100.0, math.inf)
#: Rounding may take a share this far past its limit.
_ROUNDING = 1e-12
#: The weight that real rows keep in an extreme table, so that no rate becomes 0 / 0.
_TRACE = 1e-9
_LOWEST_BUCKET = 0
_HIGHEST_BUCKET = -1


class NamedMetric:
    """A metric of the registry, whose bounds and range are known."""

    def __init__(self, metric: Metric) -> None:
        self.metric = metric
        self.title = metric.title

    def measured(self, table: Table) -> tuple[float, Bounds]:
        """Return its value, and how far the buckets leave that in doubt. It may warn."""
        result = results.in_table(self.metric, table)
        return result.checked_value(), result.bounds

    def if_defined(self, table: Table) -> float:
        """Return its value or NaN, without a warning."""
        return float(self.metric.formula(table).value)

    def room(self, table: Table, value: float, extra_rows: float, class_sizes: Floats) -> Margins:
        """Say how far `extra_rows` could move it, if each class has these independent rows."""
        width = 1 - self.metric.least
        smaller_class = float(class_sizes[class_sizes > 0].min())
        down, up = Margins.of_unseen((value - self.metric.least) / width, extra_rows, smaller_class)
        return Margins(down * width, up * width)

    def limits(self, known_values: Floats, tables: Iterable[Table] = ()) -> Bounds:
        """Return the least and the most that it can be. The arguments are `FunctionMetric`'s."""
        return Bounds(self.metric.least, 1.0)


class FunctionMetric:
    """A user's function of an accumulator. It has the same methods as `NamedMetric`.

    Nothing is known of the function, so its bounds and its range are found by trying it on tables
    that are made for the purpose.
    """

    metric = None
    title = "metric"

    def __init__(
        self, function: Callable[[Any], Any], settings: Settings, labels: BinaryLabels
    ) -> None:
        self._function = function
        self._settings = settings
        self._labels = labels

    def _value_of(self, table: Table) -> float:
        acc = accumulator_of(BinaryState(self._settings, table), self._labels)
        return one_number(self._function(acc))

    def measured(self, table: Table) -> tuple[float, Bounds]:
        """Return its value, and its values on the worst and the best order inside the buckets."""
        value = self._value_of(table)
        tried = [value]
        if table.spread.any():
            tried += [self.if_defined(extreme) for extreme in overlap.extremes(table)]
        return value, Bounds(np.fmin.reduce(tried), np.fmax.reduce(tried))

    def if_defined(self, table: Table) -> float:
        """Return its value or NaN, without a warning."""
        try:
            return quietly(self._value_of, table)
        except NoThresholdError:
            return math.nan

    def room(self, table: Table, value: float, extra_rows: float, class_sizes: Floats) -> Margins:
        """Try the extra rows in each class in turn, at each end of the scores."""
        tried = [value]
        for side in np.flatnonzero(class_sizes):
            for bucket in (_LOWEST_BUCKET, _HIGHEST_BUCKET):
                counts = table.counts.astype(np.float64)
                counts[side, bucket] += counts[side].sum() * extra_rows / class_sizes[side]
                tried.append(self.if_defined(replace(table, counts=counts)))
        finite = [result for result in tried if math.isfinite(result)]
        return Margins(value - min(finite), max(finite) - value)

    def limits(self, known_values: Floats, tables: Iterable[Table] = ()) -> Bounds:
        """Guess its range from values that it has given, and from the extremes of these tables."""
        tried = known_values.tolist()
        for table in tables:
            tried += [self.if_defined(extreme) for extreme in _with_classes_at_the_ends(table)]
        return guessed_limits(np.array(tried))


def one_number(value: Any) -> float:
    """Check what a user's function has returned."""
    try:
        return float(value)
    except (TypeError, ValueError):
        raise TypeError(f"metric must return one number, not {value!r:.80}") from None


def guessed_limits(values: Floats) -> Bounds:
    """Guess the range of a user's function from values that it has given."""
    least = np.nanmin(values) + _ROUNDING
    most = np.nanmax(values) - _ROUNDING
    floor = next(limit for limit in _FLOORS if limit <= least)
    ceiling = next(limit for limit in _CEILINGS if limit >= most)
    return Bounds(floor, ceiling)


def _with_classes_at_the_ends(table: Table) -> Iterator[Table]:
    """Yield the table with each class in the lowest bucket, in the highest, or all but gone."""
    for buckets in itertools.product((_LOWEST_BUCKET, _HIGHEST_BUCKET, None), repeat=2):
        counts = table.counts * _TRACE
        for side, bucket in enumerate(buckets):
            if bucket is not None:
                counts[side, bucket] += table.counts[side].sum()
        yield replace(table, counts=counts)


def as_metric(
    metric: Any, settings: Settings, labels: BinaryLabels
) -> NamedMetric | FunctionMetric:
    """Check the argument `metric`. A function will be given accumulators with these settings."""
    if callable(metric):
        return FunctionMetric(metric, settings, labels)
    check_name(metric, BY_NAME, given_to_functions="a BinaryAccumulator")
    return NamedMetric(BY_NAME[metric])


def check_name(metric: Any, names: Collection[str], given_to_functions: str) -> None:
    """Refuse a `metric` that has no threshold and is no function, unless it is one of the names."""
    if isinstance(metric, str) and metric in names:
        return
    if metric in RATES:
        raise ValueError(f"the {metric} needs a threshold; pass threshold=0.5, for example")
    raise ValueError(
        f"metric must be one of {', '.join(map(repr, names))}, a rate with a threshold, or a "
        f"function from {given_to_functions} to a number, not {metric!r:.60}"
    )
