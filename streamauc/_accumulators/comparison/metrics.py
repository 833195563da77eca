"""What a comparison needs to know of a metric: one with a name, or the caller's own function."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from streamauc._accumulators.base import results
from streamauc._accumulators.base.accumulator import accumulator_of
from streamauc._accumulators.binary.decisions import NoThresholdError
from streamauc._accumulators.binary.state import BinaryState
from streamauc._arrays import Floats
from streamauc._inputs.labels import BinaryLabels
from streamauc._inputs.settings import Settings
from streamauc._metrics import overlap
from streamauc._metrics.bounds import Bounds
from streamauc._metrics.paired import Room
from streamauc._metrics.registry import BY_NAME, Metric
from streamauc._sketch.table import Table
from streamauc._warnings import quietly

#: A function is taken to end at the nearest of these that it is never seen to pass.
_FLOORS = (0.0, -1.0, -math.inf)
_CEILINGS = (1.0, 100.0, math.inf)
#: The weight that real rows keep in an extreme table, so that no rate becomes 0 / 0.
_TRACE = 1e-9
_LOWEST, _HIGHEST = 0, -1


class NamedMetric:
    def __init__(self, metric: Metric) -> None:
        self.metric, self.title = metric, metric.title

    def measured(self, table: Table) -> tuple[float, Bounds]:
        """Give its value, and how far the buckets leave that in doubt. It may warn."""
        result = results.in_table(self.metric, table)
        return result.checked_value(), result.bounds

    def if_defined(self, table: Table) -> float:
        return float(self.metric.formula(table).value)

    def room(self, table: Table, value: float, rows: float, sizes: Floats) -> Room:
        """How far so many more rows could move it, if the classes are worth `sizes` rows."""
        span = 1 - self.metric.least
        size = float(sizes[sizes > 0].min())
        down, up = Room.of_unseen((value - self.metric.least) / span, rows, size)
        return Room(down * span, up * span)

    def limits(self, seen: Floats, tables: Iterable[Table] = ()) -> Bounds:
        """The least and the most that it can be."""
        return Bounds(self.metric.least, 1.0)


class OwnMetric:
    """Nothing is known of a function, so it is tried on tables that tell."""

    metric = None
    title = "metric"

    def __init__(
        self, function: Callable[[Any], Any], settings: Settings, labels: BinaryLabels
    ) -> None:
        self._function, self._settings, self._labels = function, settings, labels

    def _of(self, table: Table) -> float:
        value = self._function(accumulator_of(BinaryState(self._settings, table), self._labels))
        try:
            return float(value)
        except (TypeError, ValueError):
            raise TypeError(f"metric must return one number, not {value!r:.80}") from None

    def measured(self, table: Table) -> tuple[float, Bounds]:
        """Its bounds are its values on the worst and the best order of the rows."""
        tried = [self._of(table)]
        if table.spread.any():
            tried += map(self.if_defined, overlap.extremes(table))
        return tried[0], Bounds(np.fmin.reduce(tried), np.fmax.reduce(tried))

    def if_defined(self, table: Table) -> float:
        try:
            return quietly(self._of, table)
        except NoThresholdError:
            return math.nan

    def room(self, table: Table, value: float, rows: float, sizes: Floats) -> Room:
        """Add the rows to each class in turn, at each end of the scores."""
        tried = [value]
        for side, end in itertools.product(np.flatnonzero(sizes), (_LOWEST, _HIGHEST)):
            counts = table.counts.astype(np.float64)
            counts[side, end] += counts[side].sum() * rows / sizes[side]
            tried.append(self.if_defined(replace(table, counts=counts)))
        finite = list(filter(math.isfinite, tried))
        return Room(value - min(finite), max(finite) - value)

    def limits(self, seen: Floats, tables: Iterable[Table] = ()) -> Bounds:
        """Judge by the values `seen`, and by these tables with each class at one end, or gone."""
        tried = seen.tolist()
        placings = itertools.product((_LOWEST, _HIGHEST, None), repeat=2)
        for table, ends in itertools.product(tables, placings):
            counts = table.counts * _TRACE
            for side, end in enumerate(ends):
                if end is not None:
                    counts[side, end] += table.counts[side].sum()
            tried.append(self.if_defined(replace(table, counts=counts)))
        # Rounding may take a share a little past its limit.
        least, most = np.nanmin(tried) + 1e-12, np.nanmax(tried) - 1e-12
        floor = next(limit for limit in _FLOORS if limit <= least)
        ceiling = next(limit for limit in _CEILINGS if limit >= most)
        return Bounds(floor, ceiling)


def as_metric(metric: Any, settings: Settings, labels: BinaryLabels) -> NamedMetric | OwnMetric:
    """`settings` are those of the accumulators that a function is given."""
    if callable(metric):
        return OwnMetric(metric, settings, labels)
    if not isinstance(metric, str) or metric not in BY_NAME:
        raise ValueError(
            f"metric must be one of {', '.join(map(repr, BY_NAME))}, or a function from a "
            f"BinaryAccumulator to a number, not {metric!r:.60}"
        )
    return NamedMetric(BY_NAME[metric])
