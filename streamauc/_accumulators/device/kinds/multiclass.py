"""Several classes on a device: their tables, their confusion matrix and their ranks."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from streamauc._accumulators.classes.multiclass import MulticlassState
from streamauc._accumulators.device import checking, transfer
from streamauc._accumulators.device.checking import CheckedRows, Checks, Facts
from streamauc._accumulators.device.counting import Entries, TableGains
from streamauc._accumulators.device.kinds.base import (
    DeviceKind,
    Totals,
    added,
    meet_key,
    weights_by_table,
)
from streamauc._accumulators.device.rows import DeviceRows, sums_by_place
from streamauc._accumulators.device.sums import row_sums
from streamauc._arrays import Array
from streamauc._inputs import scales
from streamauc._inputs.batch import Batch, BatchContext, FindKeys
from streamauc._inputs.columns import ROUNDING, Column
from streamauc._sketch.cells import Grid
from streamauc._sketch.class_pairs import ClassPairs, sum_class_pairs
from streamauc._sketch.rows import IGNORED

# Up to this many classes, each pair of a true and a predicted class has a counter. With more, a
# list of each row's pair is smaller, and is still tiny beside the row's scores.
_MOST_CLASSES_IN_A_MATRIX = 256
_MOST_LISTED_ROWS = 1 << 21


class MulticlassKind(DeviceKind):
    """A class and several scores in each row. Methods without a docstring keep the contract."""

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self._classes = self.settings["classes"]
        self._width = len(self._classes)
        self.table_count = self._width**2 if self.settings["one_vs_one"] else self._width
        self._lists_pairs = self._width > _MOST_CLASSES_IN_A_MATRIX
        if self._lists_pairs:
            self.most_rows = _MOST_LISTED_ROWS
        self._is_one_hot = batch.truth.size == batch.scores.size
        self._has_float64 = batch.scores.flat.device.type not in transfer.WITHOUT_FLOAT64
        self._has_integer_classes = all(checking.fits_int64(label) for label in self._classes)

    # From batches to rows

    def takes(self, batch: Batch) -> bool:
        if self.settings["softmax"] and not self._has_float64:
            return False
        if self._is_one_hot:
            # An ignored 0 or 1 could mean a class, or an entry of a one-hot row.
            return not {0, 1} & set(self.settings.ignored)
        return self._has_integer_classes

    def check(self, checks: Checks) -> CheckedRows:
        if self._is_one_hot:
            truth, is_known, is_counted = self._read_one_hot(checks)
        else:
            truth, is_known, is_counted = self._read_labels(checks)
        weights, is_kept = checks.weights(is_counted)
        checks.require(is_known | ~is_kept)

        scores = checks.scores().reshape(-1, self._width)
        if self.settings["softmax"]:
            checks.require(scores.amax(dim=1).isfinite() | ~is_kept)
        elif self.settings["softmax"] is None:
            checks.facts |= _facts_of_scale(scores, is_kept)
        return checks.result(DeviceRows(scores, truth.int(), weights), is_kept)

    def _read_labels(self, checks: Checks) -> tuple[Tensor, Tensor, Tensor]:
        """Return each row's column, whether its label has one, and whether it is not ignored."""
        labels = checks.labels()
        classes = np.array(self._classes, np.int64)
        rising = transfer.upload(np.sort(classes), checks.device)
        columns = transfer.upload(classes.argsort(), checks.device)
        places = torch.searchsorted(rising, labels).clamp(max=self._width - 1)
        return columns[places], rising[places] == labels, checks.are_counted(labels)

    def _read_one_hot(self, checks: Checks) -> tuple[Tensor, Tensor, Tensor]:
        """Return each row's column, whether the row is one-hot, and whether it is not ignored."""
        one_hot = checks.labels().reshape(-1, self._width)
        is_one_hot = ((one_hot == 1).sum(dim=1) == 1) & ((one_hot != 0).sum(dim=1) == 1)
        is_counted = checks.are_counted(one_hot).any(dim=1)
        for label in self.settings.ignored:
            column = self.settings.class_numbers.places.get(label)
            if column is not None:
                is_counted &= one_hot[:, column] != 1
        return one_hot.argmax(dim=1), is_one_hot, is_counted

    def accept(self, facts: Facts, context: BatchContext, keys: FindKeys) -> BatchContext | None:
        if self.settings["softmax"] is not None or facts["are_zeros"]:
            return context
        if facts["are_probabilities"]:
            return meet_key(context, "scales", scales.PROBABILITIES, keys)
        if facts["are_logs"]:
            return meet_key(context, "scales", scales.LOG_PROBABILITIES, keys)
        return None

    def completed(self, rows: DeviceRows, rows_before: int) -> DeviceRows:
        # Ranks come before softmax, whose rounding can tie scores that differ.
        extra = {"best": rows.scores.argmax(dim=1).int(), "rank": _ranks_of(rows)}
        scores = _softmax(rows.scores) if self.settings["softmax"] else rows.scores
        return DeviceRows(scores, rows.truth, rows.weights, extra)

    def for_host(self, batches: Sequence[Batch]) -> Sequence[Batch]:
        """Apply any softmax here, since the host's rounds otherwise and would part tied rows."""
        if not (self.settings["softmax"] and self._has_float64):
            return batches
        results = []
        for device, neighbours in itertools.groupby(
            batches, lambda batch: batch.scores.flat.device
        ):
            alike: list[Any] = [copy.copy(batch) for batch in neighbours]
            with transfer.working_on(device):
                logits = torch.cat([batch.scores.flat.double() for batch in alike])
                probabilities = _softmax(logits.reshape(-1, self._width)).reshape(-1)
            parts = probabilities.split([batch.scores.size for batch in alike])
            for batch, part in zip(alike, parts, strict=True):
                batch.probabilities = Column(part, "y_score")
            results += alike
        return results

    # From rows to counts

    def grids(self) -> list[Grid]:
        return [self.settings.grid_of(number) for number in range(self.table_count)]

    def entries(self, rows: DeviceRows) -> Entries:
        columns = torch.arange(self._width, device=rows.scores.device)
        scores = rows.scores.T.contiguous()
        is_of_class = (columns[:, None] == rows.truth).to(torch.int8)
        slots = is_of_class
        if self.settings["one_vs_one"]:
            # After the columns' own tables, each class has one for each of its rivals.
            pairs = torch.arange(self.table_count - self._width, device=columns.device)
            first = pairs // (self._width - 1)
            second = pairs % (self._width - 1)
            second += second >= first
            is_of_neither = (is_of_class[first] + is_of_class[second]) == 0
            scores = torch.cat([scores, scores[first]])
            slots = torch.cat([slots, is_of_class[first].masked_fill(is_of_neither, IGNORED)])
        return Entries(scores, slots, weights_by_table(rows, self.table_count))

    def totals_with(self, totals: Totals, rows: DeviceRows) -> Totals:
        sums = {"ranks": sums_by_place(rows.extra["rank"].long(), rows.weights, self._width)}
        pairs = rows.truth.long() * self._width + rows.extra["best"]
        if not self._lists_pairs:
            sums["matrix"] = sums_by_place(pairs, rows.weights, self._width**2)
            return added(totals, sums)

        lists = {"pairs": pairs}
        if rows.weights is not None:
            lists["weights"] = rows.weights
        if totals:
            lists = {name: torch.cat([totals[name], values]) for name, values in lists.items()}
        return added(totals, sums) | lists

    # From counts to a state

    def state_with(
        self,
        state: MulticlassState,
        rows: int,
        gains: Iterable[TableGains],
        totals: Mapping[str, Array],
    ) -> MulticlassState:
        by_table = zip(gains, state.tables(), self.grids(), strict=True)
        tables = [table_gains.added_to(table, grid) for table_gains, table, grid in by_table]
        new = state.with_tables(tables, state.rows + rows)
        new.pairs = sum_class_pairs([state.pairs, self._pairs_in(totals)])
        new.ranks = state.ranks + totals["ranks"]
        return new

    def _pairs_in(self, totals: Mapping[str, Array]) -> ClassPairs:
        """Return the pairs of true and predicted classes that the totals have."""
        if self._lists_pairs:
            true, predicted = np.divmod(totals["pairs"], self._width)
            return ClassPairs.of_rows(true, predicted, totals.get("weights"))
        pairs = np.flatnonzero(totals["matrix"])
        true, predicted = np.divmod(pairs, self._width)
        return ClassPairs(true, predicted, totals["matrix"][pairs])


def _facts_of_scale(scores: Tensor, is_kept: Tensor) -> dict[str, Tensor]:
    """Say whether the rows that count are all zeros, all probabilities or all their logs."""
    least, greatest = scores.aminmax(dim=1)
    errors = (scores.exp().sum(dim=1) - 1).abs()
    by_row = {
        "are_zeros": (least == 0) & (greatest == 0),
        "are_probabilities": (least >= -ROUNDING) & (greatest <= 1 + ROUNDING),
        # A device sums differently, so the host judges the rows that come near the limit.
        "are_logs": errors <= 0.99 * scales.log_tolerance(scores.shape[1]),
    }
    return {name: (is_so | ~is_kept).all() for name, is_so in by_row.items()}


def _ranks_of(rows: DeviceRows) -> Tensor:
    """Count the columns that rank above each row's class. Of tied scores, the earlier is above."""
    truth = rows.truth.long()[:, None]
    true_scores = rows.scores.gather(1, truth)
    is_earlier = torch.arange(rows.scores.shape[1], device=truth.device) < truth
    is_above = (rows.scores > true_scores) | ((rows.scores == true_scores) & is_earlier)
    return is_above.sum(dim=1, dtype=torch.int32)


def _softmax(logits: Tensor) -> Tensor:
    """Take the host's steps in float64. Only the device's `exp` can round differently."""
    logits = logits.double()
    powers = (logits - logits.amax(dim=1, keepdim=True)).exp()
    return powers / row_sums(powers)[:, None]
