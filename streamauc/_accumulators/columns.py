"""What the multiclass and multilabel accumulators share: a table for each column of scores."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from streamauc._accumulators import alarms
from streamauc._accumulators.alarms import Metric
from streamauc._accumulators.base import Accumulator
from streamauc._accumulators.binary import BinaryAccumulator
from streamauc._arrays import Array
from streamauc._buckets import kernel
from streamauc._buckets.bank import Bank
from streamauc._buckets.blocks import Block
from streamauc._buckets.quantiles import automatic_pins, pins_each
from streamauc._buckets.rows import Rows
from streamauc._buckets.store import Store, check_total
from streamauc._buckets.table import Table
from streamauc._format import settings
from streamauc._format.container import State
from streamauc._format.tables import store_from_state, store_to_state
from streamauc._format.tallies import rows_from_state
from streamauc._inputs.labels import BinaryLabels, Label, canonical
from streamauc._inputs.numbers import as_thresholds
from streamauc._inputs.options import check_choice
from streamauc._inputs.settings import Pins, as_max_buckets, as_pins, automatic_budget
from streamauc._metrics import averages, confusion
from streamauc._metrics.bounds import Bounds, Estimate
from streamauc._metrics.confusion import Confusion

if TYPE_CHECKING:
    from typing_extensions import Self

#: The least budget of the table into which a micro average pools the columns.
_POOLED_BUCKETS = 1 << 18


class ColumnAccumulator(Accumulator):
    """The first tables are those of the columns, in order. A subclass may keep more after them."""

    _AVERAGES: ClassVar[tuple[str | None, ...]] = ("macro", "weighted", "micro", None)

    _names: tuple[Label, ...]

    def _configure(self, max_buckets: Any, thresholds: Any) -> None:
        automatic = isinstance(max_buckets, str) and max_buckets == "auto"
        budget = automatic_budget(self._n_tables) if automatic else as_max_buckets(max_buckets)
        self._pins = Pins(as_pins(thresholds))
        self._empty(budget)

    @property
    def _n_tables(self) -> int:
        return len(self._names)

    @abstractmethod
    def _splitter(self) -> Callable[[Block], Iterable[Rows]]: ...

    @abstractmethod
    def _column_labels(self) -> BinaryLabels: ...

    def _empty(self, max_buckets: int | None) -> None:
        """Forget all rows."""
        stores = [Store(self._pins.grid(max_buckets))] * self._n_tables
        for number in map(int, self._pins.own):
            stores[number] = Store(self._pins.of(number).grid(max_buckets))
        self._bank, self._rows, self._max_buckets = Bank(stores, self._splitter()), 0, max_buckets

    def _tables(self) -> list[Table]:
        return [store.table() for store in self._bank.stores()[: len(self._names)]]

    def _pooled(self) -> Table:
        budget = self._max_buckets and max(self._max_buckets, _POOLED_BUCKETS)
        return kernel.pool(self._tables(), self._pins.grid(budget))

    def _estimate(self, metric: Metric, average: str | None, *, checked: bool) -> Estimate:
        """Warn of undefined parts, and if `checked`, of wide bounds."""
        check_choice(average, "average", *self._AVERAGES)
        with self._settled():
            if average == "micro":
                return (alarms.checked if checked else alarms.defined)(self._pooled(), metric)
            tables = self._tables()
            weights = [table.pos.sum() if average == "weighted" else 1 for table in tables]
            return over_tables(metric, tables, self._names, weights if average else None, checked)

    def average_precision(self, *, average: str | None = "macro") -> Any:
        """scikit-learn's average precision, averaged as in `auc`."""
        return self._estimate(alarms.AVERAGE_PRECISION, average, checked=True).value

    def average_precision_bounds(self, *, average: str | None = "macro") -> Bounds:
        """Limits on the average precision that keeping every score would have given."""
        return self._estimate(alarms.AVERAGE_PRECISION, average, checked=False).bounds

    def confusion(self, threshold: Any) -> Confusion[Array]:
        """Each column's counts and rates, as arrays, at one threshold or at one for each column."""
        parts = []
        with self._settled():
            for table, at in zip(self._tables(), self._one_each(threshold), strict=True):
                alarms.check_cuts(table, at)
                parts.append(confusion.confusion(table, at))
        return confusion.side_by_side(parts)

    def confusion_bounds(self, threshold: Any) -> tuple[Confusion[Array], Confusion[Array]]:
        """Each column's counts with the fewest and with the most rows flagged."""
        with self._settled():
            parts = map(confusion.confusion_bounds, self._tables(), self._one_each(threshold))
            fewest, most = zip(*parts, strict=True)
        return confusion.side_by_side(fewest), confusion.side_by_side(most)

    def _one_each(self, threshold: Any) -> list[Array]:
        thresholds, width = as_thresholds(threshold, "threshold"), len(self._names)
        if thresholds.shape not in ((), (width,)):
            raise ValueError(
                f"threshold has shape {thresholds.shape}; pass one number, or one for each of the "
                f"{width} columns. For many thresholds of one column, use acc[label].confusion()"
            )
        return [np.array(at) for at in np.broadcast_to(thresholds, width)]

    def summary(self, *, average: str = "macro") -> dict[str, float]:
        """The main figures as plain floats, for a logger."""
        check_choice(average, "average", *filter(None, self._AVERAGES))
        with self._settled():
            area = self._estimate(alarms.AUC, average, checked=True)
            return {
                "n": float(self._rows),
                "auc": area.value,
                "auc_lower": area.bounds.lower,
                "auc_upper": area.bounds.upper,
                "average_precision": self.average_precision(average=average),
            }

    def __getitem__(self, label: float | str) -> BinaryAccumulator:
        """A copy of one column's table, which has every binary metric."""
        if canonical(label) not in self._names:
            raise KeyError(f"{label!r} is not among {self._names!r:.200}")
        column = self._names.index(canonical(label))
        with self._settled():
            store, pins = self._bank.stores()[column], self._pins.of(column)
            return BinaryAccumulator._holding(store, pins, self._column_labels())

    def __iter__(self) -> Iterator[Label]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def second_pass(self) -> Self:
        """Return an empty accumulator that is finer wherever these rows are crowded.

        Feed it the same rows again. With several workers, merge first and start them all from the
        one result.
        """
        with self._settled():
            tables, count = [s.table() for s in self._bank.stores()], pins_each(self._n_tables)
            own: dict[Label, Array] = {
                number: automatic_pins(table, count)
                for number, table in enumerate(tables)
                if table.level
            }
            # Only pins that all columns have can survive their pooling for a micro average.
            shared = automatic_pins(self._pooled(), count)
            again = self._twin()
        again._pins = Pins(self._pins.thresholds, shared, own)
        return again.reset()

    @property
    def n(self) -> int:
        """The number of rows counted, which leaves out ignored ones and those of weight 0."""
        with self._settled():
            return self._rows

    @property
    def n_buckets(self) -> int:
        """The buckets in use, in all tables together."""
        with self._settled():
            return sum(len(store.table()) for store in self._bank.stores())

    @property
    def exact(self) -> bool:
        """Whether every distinct score has a bucket of its own, in every table."""
        with self._settled():
            return not any(store.table().spread.any() for store in self._bank.stores())

    @property
    def max_buckets(self) -> int | None:
        """The budget of each table."""
        return self._max_buckets

    @property
    def thresholds(self) -> tuple[float, ...]:
        """The thresholds that were pinned at construction, in rising order."""
        return tuple(self._pins.thresholds.tolist())

    def copy(self) -> Self:
        with self._settled():
            twin = self._twin()
            twin._bank = self._bank.copy()
        return twin

    def _clear(self) -> None:
        self._empty(self._max_buckets)

    def _absorb(self, other: Self) -> None:
        check_total((self._rows + other._rows) * len(self._names))
        self._bank, self._rows = self._bank.merged(other._bank), self._rows + other._rows
        self._max_buckets = self._bank.stores()[0].grid.max_buckets

    def _state(self) -> State:
        return {
            "max_buckets": self._max_buckets,
            **settings.pins_to_state(self._pins),
            "rows": self._rows,
            "tables": [store_to_state(store) for store in self._bank.stores()],
        }

    def _restore(self, state: State) -> None:
        self._pins, self._rows = settings.pins_from_state(state), rows_from_state(state["rows"])
        numbers = range(self._n_tables)
        if len(state["tables"]) != len(numbers) or not all(n in numbers for n in self._pins.own):
            raise ValueError("its tables do not match its columns")
        self._max_buckets = budget = as_max_buckets(state["max_buckets"])
        shared = self._pins.grid(budget)
        grids = (self._pins.of(n).grid(budget) if n in self._pins.own else shared for n in numbers)
        self._bank = Bank(list(map(store_from_state, state["tables"], grids)), self._splitter())


def over_tables(
    metric: Metric,
    tables: Sequence[Table],
    names: Sequence[Any],
    weights: Sequence[float] | None,
    checked: bool,
) -> Estimate:
    """Average a metric over tables, or without weights give each one's, and warn if need be."""
    result = averages.gathered(len(tables), enumerate(map(metric.estimate, tables)))
    reason = "no positive rows" if metric is alarms.AVERAGE_PRECISION else "only one side has rows"
    if not any(map(len, tables)):
        reason = "no rows have been seen"
    alarms.left_out(metric.name, names, np.isnan(result.value), reason)
    if weights is not None:
        result = averages.mean(result, np.array(weights), max(t.rounding for t in tables))
    if checked and (half_width := np.nan_to_num(result.half_width).max()) > metric.wide:
        worst = int(result.doubts.argmax())
        bucket = int(metric.estimate(tables[worst]).doubts.argmax())
        alarms.wide(metric.name, half_width, tables[worst], bucket, f"for {names[worst]!r}, ")
    return result
