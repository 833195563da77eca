"""Several labels on a device: their tables, and the means of the metrics within each row."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any, NamedTuple

import torch
from torch import Tensor

from streamauc._accumulators.classes.multilabel import MultilabelState
from streamauc._accumulators.device import checking, transfer
from streamauc._accumulators.device.checking import CheckedRows, Checks, Facts
from streamauc._accumulators.device.counting import Entries, TableGains
from streamauc._accumulators.device.kinds.base import DeviceKind, Totals, added, weights_by_table
from streamauc._accumulators.device.rows import DeviceRows
from streamauc._accumulators.device.sums import row_sums
from streamauc._arrays import Array
from streamauc._inputs.batch import Batch, BatchContext, FindKeys
from streamauc._metrics.per_row import RowMean
from streamauc._metrics.registry import AUC, AVERAGE_PRECISION
from streamauc._sketch.cells import Grid
from streamauc._sketch.rows import IGNORED

# Without weights, `RowMean` sums whole multiples of 2 ** -52. Here the two halves of their bits are
# summed apart, so that neither sum can overflow.
_HALF_BITS = 26
_UNITS_IN_ONE = 1 << (2 * _HALF_BITS)


class MultilabelKind(DeviceKind):
    """A yes or no and a score for each label. The methods keep the contract in `DeviceKind`."""

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self.table_count = len(self.settings["labels"])

    def takes(self, batch: Any) -> bool:
        return (
            batch.entry_weights is None
            and batch.scores.flat.device.type not in transfer.WITHOUT_FLOAT64
            and checking.fits_int64(self.settings.labels.positive)
        )

    def check(self, checks: Checks) -> CheckedRows:
        labels = checks.labels().reshape(-1, self.table_count)
        is_counted = checks.are_counted(labels)
        weights, is_kept = checks.weights(is_counted.any(dim=1))
        is_positive = checks.positives(labels, is_counted & is_kept[:, None])
        truth = is_positive.to(torch.int8).masked_fill(~is_counted, IGNORED)
        scores = checks.scores().reshape(labels.shape).masked_fill(~is_counted, 0)
        return checks.result(DeviceRows(scores, truth, weights), is_kept)

    def accept(self, facts: Facts, context: BatchContext, keys: FindKeys) -> BatchContext | None:
        return checking.meet_labels(context, facts)

    def grids(self) -> list[Grid]:
        return [self.settings.grid_of(number) for number in range(self.table_count)]

    def entries(self, rows: DeviceRows) -> Entries:
        weights = weights_by_table(rows, self.table_count)
        return Entries(rows.scores.T.contiguous(), rows.truth.T.contiguous(), weights)

    def totals_with(self, totals: Totals, rows: DeviceRows) -> Totals:
        sums = {}
        for name, values in _metrics_by_row(rows).items():
            is_defined = ~values.isnan()
            sums[f"{name} rows"] = is_defined.sum()
            sums[f"{name} sums"] = _sums_of(values.nan_to_num(), is_defined, rows.weights)
        return added(totals, sums)

    def state_with(
        self,
        state: MultilabelState,
        rows: int,
        gains: Iterable[TableGains],
        totals: Mapping[str, Array],
    ) -> MultilabelState:
        by_table = zip(gains, state.tables(), self.grids(), strict=True)
        tables = [table_gains.added_to(table, grid) for table_gains, table, grid in by_table]
        new = state.with_tables(tables, state.rows + rows)
        new.row_means = {
            name: mean + _mean_of(int(totals[f"{name} rows"]), totals[f"{name} sums"])
            for name, mean in state.row_means.items()
        }
        return new


def _sums_of(values: Tensor, is_defined: Tensor, weights: Tensor | None) -> Tensor:
    """Return two sums for `_mean_of`. The values are 0 where they are not defined."""
    if weights is not None:
        return torch.stack([(weights * is_defined).sum(), (weights * values).sum()])
    units = (values * _UNITS_IN_ONE).round().long()
    return torch.stack([(units >> _HALF_BITS).sum(), (units % (1 << _HALF_BITS)).sum()])


def _mean_of(rows: int, sums: Array) -> RowMean:
    """Return the mean of so many rows, from what `_sums_of` gave for them."""
    if sums.dtype.kind == "f":
        weight, total = sums.tolist()
        return RowMean(rows, Fraction(weight), Fraction(min(total, weight)))
    high, low = sums.tolist()
    return RowMean(rows, Fraction(rows), Fraction((high << _HALF_BITS) + low, _UNITS_IN_ONE))


class _Ranked(NamedTuple):
    """For each score in sorted rows, how many entries of one class lie below it or tie with it."""

    below: Tensor
    tied: Tensor
    #: The number in the whole row, as a column.
    total: Tensor

    @classmethod
    def of(cls, is_of_class: Tensor, tie_starts: Tensor, tie_stops: Tensor) -> _Ranked:
        """Count the marked entries, given where each score's run of ties starts and stops."""
        running = torch.nn.functional.pad(is_of_class.cumsum(dim=1), (1, 0)).double()
        below = running.gather(1, tie_starts)
        return cls(below, running.gather(1, tie_stops) - below, running[:, -1:])


def _metrics_by_row(rows: DeviceRows) -> dict[str, Tensor]:
    """Return each row's AUC and average precision, with the very bits that `per_row` gives."""
    scores, order = rows.scores.contiguous().sort(dim=1)
    truth = rows.truth.gather(1, order)
    tie_starts = torch.searchsorted(scores, scores)
    tie_stops = torch.searchsorted(scores, scores, right=True)
    positives = _Ranked.of(truth == 1, tie_starts, tie_stops)
    negatives = _Ranked.of(truth == 0, tie_starts, tie_stops)

    # These are whole numbers, so the order of their sum does not matter.
    half_wins = ((2 * negatives.below + negatives.tied) * (truth == 1)).sum(dim=1)
    auc = half_wins / (2 * positives.total * negatives.total)[:, 0]
    starts_ties = tie_starts == torch.arange(scores.shape[1], device=scores.device)
    average_precision = _average_precisions(positives, negatives, starts_ties)
    return {AUC.name: auc, AVERAGE_PRECISION.name: average_precision}


def _average_precisions(positives: _Ranked, negatives: _Ranked, starts_ties: Tensor) -> Tensor:
    """Return each row's average precision, or NaN if it has no positive.

    The terms are summed where they lie in the tables of `binary_problems.per_row`. In those, each
    run of ties that holds a positive is a bucket, and so is whatever lies between two such runs.
    """
    ties_a_positive = positives.tied > 0
    starts_bucket = starts_ties[:, 1:] & (ties_a_positive[:, 1:] | ties_a_positive[:, :-1])
    buckets = torch.nn.functional.pad(starts_bucket.cumsum(dim=1), (1, 0))
    places_from_top = starts_ties.shape[1] - 1 - buckets

    true_positives = positives.total - positives.below
    false_positives = negatives.total - negatives.below
    shares = positives.tied / positives.total
    terms = shares * (true_positives / (true_positives + false_positives))

    def summed(values: Tensor) -> Tensor:
        # Each place gets at most one value that is not 0, so this scatter does not round.
        values = values.masked_fill(~(starts_ties & ties_a_positive), 0)
        return row_sums(torch.zeros_like(values).scatter_add_(1, places_from_top, values))

    return summed(terms) / summed(shares)
