"""The intervals and tests of a comparison of classes or labels."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from streamauc._accumulators.base.accumulator import accumulator_of
from streamauc._accumulators.binary.queries import NoThresholdError
from streamauc._accumulators.classes.state import ColumnTables
from streamauc._accumulators.comparison.inference import Inference, cut_to, range_for
from streamauc._accumulators.comparison.metrics import guessed_limits
from streamauc._accumulators.comparison.noise import freedom_of, independent_rows
from streamauc._accumulators.comparison.of_classes.metrics import ClassMetric
from streamauc._accumulators.comparison.of_classes.replicates import (
    replicate_states,
    weighted_state,
)
from streamauc._accumulators.comparison.of_classes.state import ClassComparisonState
from streamauc._arrays import Floats
from streamauc._caching import cached
from streamauc._inputs.labels import BinaryLabels
from streamauc._metrics import replication
from streamauc._metrics.averages import weighted_mean
from streamauc._metrics.bounds import Bounds
from streamauc._metrics.paired import Margins, SamplingNoise
from streamauc._sketch.table import Table
from streamauc._warnings import quietly

#: So many unseen rows, for each that was seen, take a function to about the end of its range.
_FLOOD = 1e6


class ClassResampling(Inference):
    """One metric's replicates for each model. Methods without a docstring are `Inference`'s."""

    def __init__(
        self, state: ClassComparisonState, labels: BinaryLabels, metrics: Mapping[int, ClassMetric]
    ) -> None:
        """`metrics` has each model's by its place. They differ at most in their thresholds."""
        self._metric = next(iter(metrics.values()))
        super().__init__(state.settings, state.clustered, self._metric.title)
        self._state = state
        self._labels = labels
        self._metrics = metrics
        self._known_replicates: dict[int, Floats] = {}

    def _accumulator(self, state: ColumnTables) -> Any:
        return accumulator_of(state, self._labels)

    def _measured(self, model: int) -> tuple[float, Bounds]:
        acc = self._accumulator(self._state.models[model])
        metric = self._metrics[model]
        value = metric.function(acc)
        if metric.mean_of is None:
            return value, Bounds(value, value)
        by_column = acc._result(metric.mean_of, None).bounds
        return value, Bounds(*(weighted_mean(ends, np.ones(len(ends))) for ends in by_column))

    def _if_defined(self, model: int, state: ColumnTables) -> float:
        """Return a model's metric on other counts than its own, or NaN, without a warning."""
        try:
            return quietly(self._metrics[model].function, self._accumulator(state))
        except NoThresholdError:
            return math.nan

    # The noise that the rows show

    @cached
    def _units(self) -> Floats:
        """The effective number of folds that the negatives, and the positives, are spread over."""
        amounts = np.zeros((2, self._settings["folds"]))
        for column in self._state.folds.columns:
            amounts[:, column.unit_keys] += column.fold_amounts
        return replication.effective_counts(amounts)

    def _least_units(self) -> float:
        return float(self._units[self._units > 0].min())

    def _noise(self, model: int, other: int | None = None) -> SamplingNoise | None:
        if not self._state.rows or not self._least_units() > 1:
            self._warn_undefined()
            return None
        subtracted = 0.0 if other is None else self._replicates(other)
        replicates = self._replicates(model)
        fold_count = int(np.count_nonzero(self._state.folds.fold_rows))
        error = replication.standard_error(fold_count, replicates, subtracted)
        if math.isnan(error):
            self._warn_undefined("when resampled, it is sometimes undefined")
            return None
        freedom = freedom_of(self._units)
        return SamplingNoise(error, freedom, freedom, replication.bias(replicates, subtracted))

    def _replicates(self, model: int) -> Floats:
        """Return a model's metric under each weighting of the folds."""
        if model not in self._known_replicates:
            folds = self._state.folds
            filled = np.flatnonzero(folds.fold_rows)
            of_filled = replication.weightings(len(filled))
            weightings = np.zeros((len(of_filled), self._settings["folds"]))
            weightings[:, filled] = of_filled
            needs_tables = self._metric.needs_tables
            states = replicate_states(folds, model, weightings, with_tables=needs_tables)
            values = [self._if_defined(model, state) for state in states]
            self._known_replicates[model] = np.array(values)
        return self._known_replicates[model]

    # The room for unseen rows

    def _class_sizes(self, model: int) -> Floats:
        """Return how many independent rows each column's negatives and positives are worth."""
        sizes = np.zeros((len(self._state.folds.columns), 2))
        for number, column in enumerate(self._state.folds.columns):
            if column.rows:
                sizes[number] = independent_rows(self._state.column(number), model)
        return sizes

    def _room(self, model: int, value: float, extra_rows: float) -> Margins:
        sizes = self._class_sizes(model)
        if self._metric.is_mean_of_rows:
            size = sizes[:, 1].sum()
        else:
            # The unseen rows would move a mean of the columns most in the column with the fewest.
            has_positives = sizes[:, 1] > 0
            size = max(np.count_nonzero(has_positives), 1) * sizes[sizes > 0].min()

        least, most = self._metric.limits or guessed_limits(self._replicates(model))
        room = Margins(0.0, 0.0)
        if math.isfinite(most - least):
            down, up = Margins.of_unseen((value - least) / (most - least), extra_rows, size)
            room = Margins(down * (most - least), up * (most - least))
        if self._metric.limits is None:
            # A user's function may rest on a single column.
            in_one = self._room_in_one_column(model, extra_rows / sizes.clip(min=1))
            room = Margins(max(room.down, in_one.down), max(room.up, in_one.up))
        return room

    def _room_in_one_column(self, model: int, extra_shares: Floats) -> Margins:
        """Find, by halving, the column in which unseen rows move a function most, and try them."""
        plain = self._replicates(model)[0]

        def move(columns: range, are_right: bool = False) -> float:
            changed = self._with_unseen(model, columns, extra_shares, are_right)
            return float(np.nan_to_num(changed - plain, posinf=0, neginf=0))

        columns = range(len(extra_shares))
        while len(columns) > 1:
            middle = len(columns) // 2
            columns = max(columns[:middle], columns[middle:], key=lambda half: abs(move(half)))
        moves = [0.0, move(columns), move(columns, are_right=True)]
        return Margins(-min(moves), max(moves))

    def _with_unseen(self, model: int, columns: range, shares: Floats, are_right: bool) -> float:
        """Return the metric once the smaller class of some columns has grown by its share.

        The new rows are all ranked rightly, or all wrongly.
        """
        folds = self._state.folds
        tables = [column.table(model) for column in folds.columns]
        for number in columns:
            tables[number] = _with_rows_at_an_end(tables[number], shares[number], are_right)
        unweighted = np.ones(self._settings["folds"])
        return self._if_defined(model, weighted_state(folds, model, unweighted, tables))

    def _within_range(self, ends: tuple[float, float], models: list[int]) -> tuple[float, float]:
        limits = self._metric.limits
        if limits is None:
            width = len(self._state.folds.columns)
            flood = np.full((width, 2), _FLOOD)
            tried: list[float] = []
            for model in models:
                tried += self._replicates(model).tolist()
                tried.append(self._with_unseen(model, range(width), flood, are_right=False))
                tried.append(self._with_unseen(model, range(width), flood, are_right=True))
            limits = guessed_limits(np.array(tried))
        return cut_to(ends, range_for(models, limits))


def _with_rows_at_an_end(table: Table, shares: Floats, are_right: bool) -> Table:
    """Add its share to the class with less weight, in the table's lowest or its highest bucket."""
    if len(table) == 0:
        return table
    counts = table.counts.astype(np.float64)
    side = int(counts.sum(axis=1).argmin())
    is_at_the_top = bool(side) == are_right
    counts[side, -1 if is_at_the_top else 0] += counts[side].sum() * shares[side]
    return replace(table, counts=counts)
