"""The queries that the multiclass and multilabel accumulators share."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from streamauc._accumulators.base import results
from streamauc._accumulators.base.accumulator import Accumulator, accumulator_of
from streamauc._accumulators.base.stateful import Setting
from streamauc._accumulators.binary.accumulator import BinaryAccumulator
from streamauc._accumulators.classes.state import ColumnTables
from streamauc._arrays import Array
from streamauc._inputs.labels import BinaryLabels, Label, canonical
from streamauc._inputs.numbers import as_thresholds
from streamauc._inputs.options import check_choice
from streamauc._metrics import confusion
from streamauc._metrics.auc_interval import interval_of_mean
from streamauc._metrics.bounds import Bounds
from streamauc._metrics.confusion import Confusion
from streamauc._metrics.registry import AUC, AVERAGE_PRECISION, METRICS, Metric
from streamauc._sketch.pins import automatic_pins, pins_per_table
from streamauc._sketch.table import Table

if TYPE_CHECKING:
    from typing_extensions import Self

_State = TypeVar("_State", bound=ColumnTables)


#: `max_buckets="auto"` shares this many buckets among the tables: 256 MiB, at 32 bytes each.
_AUTO_TOTAL = 1 << 23
_AUTO_LEAST = 256
_AUTO_MOST = 65_536


def budget_for(table_count: int, max_buckets: Any) -> Any:
    """Return each table's `max_buckets`, working it out if it is "auto"."""
    if isinstance(max_buckets, str) and max_buckets == "auto":
        return min(max(_AUTO_TOTAL // table_count, _AUTO_LEAST), _AUTO_MOST)
    return max_buckets


class ColumnAccumulator(Accumulator[_State]):
    """An accumulator with a binary table for each column of scores."""

    #: The values that `average` may have.
    _AVERAGES: ClassVar[tuple[str | None, ...]] = ("macro", "weighted", "micro", None)
    #: The setting that names the columns.
    _COLUMNS_SETTING: ClassVar[str]

    max_buckets = Setting[int | None]("The budget of each table.")
    adaptive = BinaryAccumulator.adaptive
    ignore_label = BinaryAccumulator.ignore_label
    thresholds = BinaryAccumulator.thresholds

    def _result(self, metric: Metric, average: str | None = "macro") -> results.MetricResult:
        check_choice(average, "average", *self._AVERAGES)
        if average == "micro":
            return results.in_table(metric, self._state().pooled())
        tables = self._state().columns()
        weights = [1] * len(tables)
        if average == "weighted":
            weights = [table.pos.sum() for table in tables]
        return results.in_tables(metric, tables, tuple(self), weights if average else None)

    def average_precision(self, *, average: str | None = "macro") -> Any:
        """Give scikit-learn's average precision for each column.

        Args:
            average: As in `auc`.

        Returns:
            The average, or with `average=None`, an array in column order.
        """
        return self._result(AVERAGE_PRECISION, average).checked_value()

    def average_precision_bounds(self, *, average: str | None = "macro") -> Bounds:
        """Give limits on the average precision that keeping every score would have given.

        Args:
            average: As in `auc`.

        Returns:
            The two limits, which always hold.
        """
        return self._result(AVERAGE_PRECISION, average).checked_bounds()

    def confusion(self, threshold: Any) -> Confusion[Array]:
        """Give each column's counts and rates when its scores from a threshold up are flagged.

        Args:
            threshold: One score for all columns, or one for each.

        Returns:
            The counts, with an array over the columns in each field.
        """
        parts = []
        for table, table_threshold in self._with_thresholds(threshold):
            results.warn_of_cut_buckets(table, table_threshold)
            parts.append(confusion.confusion(table, table_threshold))
        return confusion.side_by_side(parts)

    def confusion_bounds(self, threshold: Any) -> tuple[Confusion[Array], Confusion[Array]]:
        """Give limits on each column's counts.

        Args:
            threshold: One score for all columns, or one for each.

        Returns:
            The counts with the fewest rows flagged, and those with the most.
        """
        bounds = [
            confusion.confusion_bounds(table, table_threshold)
            for table, table_threshold in self._with_thresholds(threshold)
        ]
        fewest, most = zip(*bounds, strict=True)
        return confusion.side_by_side(fewest), confusion.side_by_side(most)

    def _with_thresholds(self, threshold: Any) -> list[tuple[Table, Array]]:
        """Pair each column's table with its threshold."""
        tables = self._state().columns()
        thresholds = as_thresholds(threshold, "threshold")
        width = len(tables)
        if thresholds.shape not in ((), (width,)):
            raise ValueError(
                f"threshold has shape {thresholds.shape}; pass one number, or one for each of the "
                f"{width} columns. For many thresholds of one column, use acc[label].confusion()"
            )
        one_each = [np.array(score) for score in np.broadcast_to(thresholds, width)]
        return list(zip(tables, one_each, strict=True))

    def summary(self, *, average: str = "macro") -> dict[str, float]:
        """Give the main metrics as plain floats, for a logger.

        Args:
            average: As in `auc`, but not None.

        Returns:
            `n`, `auc`, `auc_lower`, `auc_upper`, `average_precision`, and for classes `accuracy`.
        """
        averages = [name for name in self._AVERAGES if name is not None]
        check_choice(average, "average", *averages)
        return self.copy()._summary(average)

    def _summary(self, average: str) -> dict[str, float]:
        summary = {"n": float(self.n)}
        # Each metric gives its own warning, as each may leave out other columns.
        for metric in METRICS:
            summary |= results.summarised([self._result(metric, average)])
        return summary

    def _table_row(self, level: float | None, threshold: float | None = None) -> dict[str, float]:
        summary = super()._table_row(level, threshold)
        if level is None:
            return summary
        areas = self._result(AUC, average=None).value
        interval = interval_of_mean(self._state().columns(), areas, level)
        return results.with_interval(summary, interval)

    def second_pass(self) -> Self:
        """Return an empty accumulator that is finer wherever these rows are crowded.

        Feed it the same rows again. With several workers, merge first and start them all from the
        one result.
        """
        state = self._state()
        tables = state.tables()
        count = pins_per_table(len(tables))
        by_table = {
            number: automatic_pins(table, count)
            for number, table in enumerate(tables)
            if table.level
        }
        # Only pins that all columns have can survive their pooling for a micro average.
        shared = automatic_pins(state.pooled(), count)
        return self._restarted(
            replace(state.settings.all_pins, automatic=shared, by_table=by_table)
        )

    def __getitem__(self, label: float | str) -> BinaryAccumulator:
        """Give one column, for every query of two classes.

        Args:
            label: The column's class or name.

        Returns:
            A copy of its rows.
        """
        names = self._column_names
        if canonical(label) not in names:
            raise KeyError(f"{label!r} is not among {names!r:.200}")
        column = names.index(canonical(label))
        state, labels = self._current()
        if "pos_label" not in state.settings.options:
            # One class against the rest has the labels 1 and 0.
            labels = BinaryLabels(negative=0)
        acc: BinaryAccumulator = accumulator_of(state.column(column), labels)
        return acc

    @property
    def _column_names(self) -> tuple[Label, ...]:
        names: tuple[Label, ...] = self._settings[self._COLUMNS_SETTING]
        return names

    def __iter__(self) -> Iterator[Label]:
        """Return the columns' classes or names, in order."""
        return iter(self._column_names)

    def __len__(self) -> int:
        """Return the number of columns."""
        return len(self._column_names)
