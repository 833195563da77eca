"""The contract that a kind keeps, to have its rows counted on a device."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from torch import Tensor

from streamauc._accumulators.device.checking import CheckedRows, Checks, Facts
from streamauc._accumulators.device.counting import Entries, TableGains
from streamauc._accumulators.device.rows import DeviceRows
from streamauc._arrays import Array
from streamauc._inputs.batch import Batch, BatchContext, FindKeys
from streamauc._inputs.key_limits import KnownKeys
from streamauc._sketch.cells import Grid
from streamauc._sketch.key_arrays import key_array
from streamauc._sketch.table import Table

#: What a kind keeps of its rows besides the tables, by name. No tensor in it is ever changed.
Totals = Mapping[str, Tensor]


class DeviceKind(ABC):
    """Says how one kind's batches become rows, its rows entries, and its counts a state.

    No method may wait for the device. A `state` is the kind's own, or that of one pane.
    """

    #: The number of tables, and of counters in each of their buckets.
    table_count = 1
    slot_count = 2
    #: The host takes the counts after this many rows, before any can overflow an int32.
    most_rows = 1 << 30

    def __init__(self, batch: Batch) -> None:
        """Serve batches like this one, without keeping it."""
        self.settings = batch.settings.innermost

    # From batches to rows

    @abstractmethod
    def takes(self, batch: Batch) -> bool:
        """Say whether `check` can read this batch, which is usual in all that kinds share."""

    @abstractmethod
    def check(self, checks: Checks) -> CheckedRows:
        """Read and test the batches that `checks` has."""

    @abstractmethod
    def accept(self, facts: Facts, context: BatchContext, keys: FindKeys) -> BatchContext | None:
        """Return the context after rows with these facts, or None if they may not fit it."""

    def completed(self, rows: DeviceRows, rows_before: int) -> DeviceRows:
        """Return checked rows just as the kind's batch gives them on the host."""
        return rows

    def for_host(self, batches: Sequence[Batch]) -> Sequence[Batch]:
        """Return these batches as the host is to read them, where the device does not."""
        return batches

    # From rows to counts

    def tables(self, state: Any) -> list[Table]:
        """Return the tables to count into, or none if the state still needs every row."""
        return list(state.tables())

    def grids(self) -> list[Grid]:
        """Return the grid of each table."""
        return [self.settings.grid] * self.table_count

    @abstractmethod
    def entries(self, rows: DeviceRows) -> Entries:
        """Return completed rows as each table sees them."""

    def totals_with(self, totals: Totals, rows: DeviceRows) -> Totals:
        """Return the totals with these completed rows too. They start as an empty mapping."""
        return totals

    # From counts to a state

    @abstractmethod
    def state_with(
        self, state: Any, rows: int, gains: Iterable[TableGains], totals: Mapping[str, Array]
    ) -> Any:
        """Return the state with so many more rows, which gave these gains and totals."""


def added(totals: Totals, more: Totals) -> dict[str, Tensor]:
    """Return each tensor in `more`, plus any of the same name in `totals`."""
    return {name: totals[name] + value if name in totals else value for name, value in more.items()}


def weights_by_table(rows: DeviceRows, table_count: int) -> Tensor | None:
    """Return a view that has the rows' weights once for each table."""
    return None if rows.weights is None else rows.weights.expand(table_count, -1)


def meet_key(context: BatchContext, what: str, key: str, keys: FindKeys) -> BatchContext | None:
    """Note the rows' scale or sort of cluster, or return None if earlier rows had another."""
    known = context.keys.get(what)
    earlier = keys(what, context.newest) if known is None else known.keys
    if len(earlier) and earlier[0] != key:
        return None
    return context._replace(keys={**context.keys, what: KnownKeys(key_array([key]), key)})
