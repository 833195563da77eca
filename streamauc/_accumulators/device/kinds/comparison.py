"""Several models on a device: their tables by fold, and the rows that may join the sample."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from streamauc._accumulators.comparison import row_sample
from streamauc._accumulators.comparison.batch import CLUSTERINGS, INTEGER_CLUSTERS, NO_CLUSTERS
from streamauc._accumulators.comparison.fold_counts import FoldCounts
from streamauc._accumulators.comparison.fold_table import FoldTable
from streamauc._accumulators.comparison.state import ComparisonState
from streamauc._accumulators.device import checking
from streamauc._accumulators.device.checking import CheckedRows, Checks, Facts
from streamauc._accumulators.device.counting import Entries, TableGains
from streamauc._accumulators.device.kinds.base import (
    DeviceKind,
    Totals,
    added,
    meet_key,
    weights_by_table,
)
from streamauc._accumulators.device.rows import DeviceRows, host_rows, sums_by_place
from streamauc._arrays import Array
from streamauc._inputs import hashing
from streamauc._inputs.batch import BatchContext, FindKeys
from streamauc._sketch import squares
from streamauc._sketch.table import Table

_HALF_BITS = 32
_LOW_HALF_MASK = (1 << _HALF_BITS) - 1
# The host needs one row more than its sample has, for the cutoff. The rest allow for the rounding
# of the device's logarithms, which may swap rows whose draws are almost equal.
_SPARE_ROWS = 16
#: The totals that belong to the sample's rows have names that start with this.
_SAMPLE = "sample "


class ComparisonKind(DeviceKind):
    """A label and a score for each model. Methods without a docstring keep the contract."""

    def __init__(self, batch: Any) -> None:
        super().__init__(batch)
        self.table_count = len(self.settings["models"])
        self.slot_count = 2 * self.settings["folds"]
        self._clustering = INTEGER_CLUSTERS if batch.clusters else NO_CLUSTERS

    # From batches to rows

    def takes(self, batch: Any) -> bool:
        return (
            checking.fits_int64(self.settings.labels.positive)
            and all(checking.has_floats(column) for column in batch.named_scores)
            and len(batch.clusters) <= 1
            and all(checking.has_integers(column) for column in batch.clusters)
            and all(column.size == batch.truth.size for column in batch.clusters)
        )

    def check(self, checks: Checks) -> CheckedRows:
        batches: Any = checks.batches
        labels = checks.labels()
        weights, is_kept = checks.weights(checks.are_counted(labels))
        is_positive = checks.positives(labels, is_kept)
        if batches[0].named_scores:
            by_model = zip(*(batch.named_scores for batch in batches), strict=True)
            scores = torch.stack([checks.scores(columns) for columns in by_model], dim=1)
        else:
            scores = checks.scores().reshape(-1, self.table_count)
        extra = {}
        if self._clustering == INTEGER_CLUSTERS:
            extra["cluster"] = checks.joined([batch.clusters[0] for batch in batches]).long()
        return checks.result(DeviceRows(scores, is_positive, weights, extra), is_kept)

    def accept(self, facts: Facts, context: BatchContext, keys: FindKeys) -> BatchContext | None:
        with_labels = checking.meet_labels(context, facts)
        if with_labels is None:
            return None
        return meet_key(with_labels, "clusterings", self._clustering, keys)

    def completed(self, rows: DeviceRows, rows_before: int) -> DeviceRows:
        keys = rows.extra.get("cluster")
        if keys is None:
            keys = torch.arange(rows_before, rows_before + len(rows), device=rows.scores.device)
        clustering = torch.full_like(keys, CLUSTERINGS.index(self._clustering), dtype=torch.int8)
        return replace(rows, extra={"hash": _hashes_of(keys), "clustering": clustering})

    # From rows to counts

    def tables(self, state: ComparisonState) -> list[Table]:
        return state.tables() if isinstance(state.rows_or_folds, FoldCounts) else []

    def _slots_of(self, rows: DeviceRows) -> Tensor:
        """Return twice each row's fold, as `hashing.folds_of` gives it, plus its class."""
        high_halves = _shifted_right(rows.extra["hash"], _HALF_BITS)
        folds = (high_halves * (self.slot_count // 2)) >> _HALF_BITS
        return 2 * folds + rows.truth

    def entries(self, rows: DeviceRows) -> Entries:
        fits_int8 = self.slot_count - 1 <= torch.iinfo(torch.int8).max
        slots = self._slots_of(rows).to(torch.int8 if fits_int8 else torch.int16)
        return Entries(
            rows.scores.T.contiguous(),
            slots.expand(self.table_count, -1),
            weights_by_table(rows, self.table_count),
        )

    def totals_with(self, totals: Totals, rows: DeviceRows) -> Totals:
        slots = self._slots_of(rows)
        sums = {"rows": sums_by_place(slots, None, self.slot_count)}
        if rows.weights is not None:
            sums["squares"] = sums_by_place(slots, rows.weights.square(), self.slot_count)
        if self._clustering != NO_CLUSTERS:
            return added(totals, sums)

        tensors = replace(rows, extra={"hash": rows.extra["hash"]}).tensors()
        if totals:
            tensors = {name: torch.cat([totals[_SAMPLE + name], tensors[name]]) for name in tensors}
        sample = _lowest_draws(DeviceRows.of_tensors(tensors)).tensors()
        return added(totals, sums) | {_SAMPLE + name: tensor for name, tensor in sample.items()}

    # From counts to a state

    def state_with(
        self,
        state: ComparisonState,
        rows: int,
        gains: Iterable[TableGains],
        totals: Mapping[str, Array],
    ) -> ComparisonState:
        before = state.rows_or_folds
        assert isinstance(before, FoldCounts)
        models = [self._model_with(before, model, gained) for model, gained in enumerate(gains)]

        row_counts = totals["rows"].reshape(-1, 2)
        new_squares = squares.of_counts(row_counts)
        weight_squares = before.weight_squares
        if "squares" in totals:
            new_squares[0] = totals["squares"].reshape(-1, 2)
            if weight_squares is None:
                weight_squares = squares.of_counts(before.row_counts)
        if weight_squares is not None:
            weight_squares = weight_squares + new_squares
        counts = FoldCounts(before.settings, models, before.row_counts + row_counts, weight_squares)

        sample = state.sample
        if sample is not None:
            names = [name for name in totals if name.startswith(_SAMPLE)]
            arrays = {name.removeprefix(_SAMPLE): totals[name] for name in names}
            sample = sample.plus([host_rows(arrays)])
        return replace(state, rows_or_folds=counts, sample=sample)

    def _model_with(self, before: FoldCounts, model: int, gains: TableGains) -> FoldTable:
        """Return one model's table with its gains."""
        table = before.table(model)
        counts = before.models[model].counts + gains.counts.reshape(len(table), -1, 2)
        fold_table = FoldTable.of_counts(counts, replace(table, rows=table.rows + gains.rows))
        if len(gains.missed):
            slots = gains.missed_slots.astype(np.int16)
            fold_table = fold_table.plus(gains.missed, slots, self.settings.grid)
        return fold_table.narrowed()


def _lowest_draws(rows: DeviceRows) -> DeviceRows:
    """Return, in their order, a bounded number of rows that include all that a sample can take."""
    count = row_sample.SAMPLE_ROWS + _SPARE_ROWS
    if len(rows) <= 2 * count:
        return rows
    # These rise with the rows' draws in `RowSample`.
    draws = rows.extra["hash"] & _LOW_HALF_MASK
    if rows.weights is not None:
        draws = (draws.double() + 0.5).log() - 2 * rows.weights.log()

    is_wanted = torch.zeros_like(rows.truth, dtype=torch.int32)
    for is_of_other_class in (rows.truth, ~rows.truth):
        # No draw is as high as this.
        draws_of_class = draws.masked_fill(is_of_other_class, 1 << _HALF_BITS)
        is_wanted.index_fill_(0, draws_of_class.topk(count, largest=False).indices, 1)
    # If a class is short, other rows fill its places. The host leaves those out by their draws.
    return rows.take(is_wanted.topk(2 * count).indices.sort().values)


def _hashes_of(keys: Tensor) -> Tensor:
    """Give the bits of `hashing.hashes_of`. Signed products wrap round just as unsigned ones do."""
    mixed = (keys + 1) * _signed(hashing.FIRST_FACTOR)
    for shift, factor in hashing.SHIFTS_AND_FACTORS:
        mixed = (mixed ^ _shifted_right(mixed, shift)) * _signed(factor)
    return mixed


def _signed(number: int) -> int:
    """Return the int64 that has the bits of this uint64."""
    return number - (1 << 64) if number >> 63 else number


def _shifted_right(numbers: Tensor, shift: int) -> Tensor:
    """Shift int64s as if they were unsigned."""
    return (numbers >> shift) & ((1 << (64 - shift)) - 1)
