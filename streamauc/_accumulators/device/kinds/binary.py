"""Two classes, and scores without labels, on a device. Each has one table and nothing else."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import torch

from streamauc._accumulators.binary.state import BinaryState
from streamauc._accumulators.device import checking
from streamauc._accumulators.device.checking import CheckedRows, Checks, Facts
from streamauc._accumulators.device.counting import Entries, TableGains
from streamauc._accumulators.device.kinds.base import DeviceKind, weights_by_table
from streamauc._accumulators.device.rows import DeviceRows
from streamauc._arrays import Array
from streamauc._inputs.batch import Batch, BatchContext, FindKeys


class BinaryKind(DeviceKind):
    """A label and a score in each row. The methods keep the contract in `DeviceKind`."""

    def takes(self, batch: Batch) -> bool:
        return checking.fits_int64(self.settings.labels.positive)

    def check(self, checks: Checks) -> CheckedRows:
        labels = checks.labels()
        weights, is_kept = checks.weights(checks.are_counted(labels))
        is_positive = checks.positives(labels, is_kept)
        return checks.result(DeviceRows(checks.scores(), is_positive, weights), is_kept)

    def accept(self, facts: Facts, context: BatchContext, keys: FindKeys) -> BatchContext | None:
        return checking.meet_labels(context, facts)

    def entries(self, rows: DeviceRows) -> Entries:
        slots = rows.truth.to(torch.int8)
        return Entries(rows.scores[None], slots[None], weights_by_table(rows, 1))

    def state_with(
        self,
        state: BinaryState,
        rows: int,
        gains: Iterable[TableGains],
        totals: Mapping[str, Array],
    ) -> BinaryState:
        (only_gains,) = gains
        return BinaryState(state.settings, only_gains.added_to(state.table, state.settings.grid))


class ScoreKind(BinaryKind):
    """A score in each row, which counts as a negative."""

    def check(self, checks: Checks) -> CheckedRows:
        scores = checks.scores()
        is_positive = torch.zeros_like(scores, dtype=torch.bool)
        weights, is_kept = checks.weights(~is_positive)
        return checks.result(DeviceRows(scores, is_positive, weights), is_kept)

    def accept(self, facts: Facts, context: BatchContext, keys: FindKeys) -> BatchContext | None:
        return context
