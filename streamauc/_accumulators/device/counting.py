"""Counts rows into the buckets of many tables at once, in counters that stay on the device.

A score between a bucket's ends only raises that bucket's count. So this needs no cell mapping, and
a table that is not adaptive comes out just as on the host. Any other score is *missed*, and is kept
for the host's kernel.

An *entry* is one row as one table sees it. Its *slot* says which of a bucket's counters it raises:
that is its class, plus twice its fold if there are folds.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from streamauc._accumulators.device import transfer
from streamauc._accumulators.device.rows import places_of
from streamauc._arrays import Array, Floats, Ints
from streamauc._sketch import building
from streamauc._sketch.cells import Grid
from streamauc._sketch.rows import IGNORED, Rows
from streamauc._sketch.table import Table, count_type

# The host takes the counts once this many entries have been missed, and one for every so many
# counters. Until then, copying the counters would cost more than newer buckets would save.
_LEAST_MISSED = 1 << 16
_COUNTERS_PER_MISS = 4
_MOST_MISSED_PARTS = 256


class Entries(NamedTuple):
    """Tensors of shape (tables, rows). The entries that were missed are kept flat."""

    scores: Tensor
    #: These are integers, and `IGNORED` where a row is not for that table.
    slots: Tensor
    weights: Tensor | None


class _Missed(NamedTuple):
    """Missed entries in the order of their tables, and the number that each table has."""

    entries: Entries
    sizes: Ints


class TableGains(NamedTuple):
    """What the device has found for one table."""

    #: What each bucket has gained in each slot, in shape (buckets, slots).
    counts: Array
    #: The number of rows behind those counts, and each class's sum of their squared weights.
    rows: int
    squares: Floats
    missed: Rows
    missed_slots: Array

    def added_to(self, table: Table, grid: Grid) -> Table:
        """Return the table with all these rows. It must have two slots."""
        counts = np.ascontiguousarray(table.counts + self.counts.T)
        weight_squares = None
        if counts.dtype.kind == "f":
            weight_squares = table.squares.copy()
            weight_squares[0] += self.squares
        rows = table.rows + self.rows
        table = replace(table, counts=counts, rows=rows, weight_squares=weight_squares)
        return building.add_rows(table, self.missed, grid)


class BucketEnds:
    """The device's copy of the ends of some tables' buckets, with a padded row for each table."""

    def __init__(self, tables: Sequence[Table], grids: Sequence[Grid], scores: Tensor) -> None:
        """`scores` shows the type and the device of those to come."""
        self.table_sizes = [len(table) for table in tables]
        # A search needs buckets that do not overlap, so it leaves out any that reach into the next.
        self.searched = [np.flatnonzero(~table.wide[: len(table)]) for table in tables]
        #: Where each table's buckets start among all. Each ends with a spare one that holds no
        #: score, in which the search for a score above all others ends.
        self.starts = np.cumsum([0] + [len(places) + 1 for places in self.searched])

        is_float32 = scores.dtype == torch.float32
        longest = max(len(places) for places in self.searched) + 1
        lo = np.full(self.starts[-1], np.nan, np.float32 if is_float32 else np.float64)
        hi = np.full((len(tables), longest), np.inf, lo.dtype)
        is_spread = np.zeros(len(lo), bool)
        limits = np.full((len(tables), 2), np.inf)
        for number, table in enumerate(tables):
            places = self.searched[number]
            table_lo, table_hi = table.float32_ends() if is_float32 else (table.lo, table.hi)
            own_buckets = slice(self.starts[number], self.starts[number + 1] - 1)
            lo[own_buckets] = table_lo[places]
            hi[number, : len(places)] = table_hi[places]
            is_spread[own_buckets] = table.spread[places]
            limit = building.gain_limits_per_row(table, grids[number])
            if limit is not None:
                limits[number] = limit

        device = scores.device
        #: Whether any table limits what a bucket may gain.
        self.has_limits = bool(np.isfinite(limits).any())
        if device.type in transfer.WITHOUT_FLOAT64:
            limits = limits.astype(np.float32)
        self._lo = transfer.upload(lo, device)
        self._hi = transfer.upload(hi, device)
        self._starts = transfer.upload(self.starts[:-1, None], device)
        self._is_spread = transfer.upload(is_spread, device)
        self._limits = transfer.upload(limits, device)
        self._table_rows = transfer.upload(np.array([table.rows for table in tables]), device)

    def locate(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """Return the bucket that each score would be in, and whether it lies between its ends."""
        buckets = torch.searchsorted(self._hi, scores) + self._starts
        is_inside = self._lo[buckets] <= scores
        if scores.device.type in transfer.WITHOUT_SUBNORMALS:
            # There, a bucket of subnormal scores would claim a score of 0.
            is_inside &= scores != 0
        return buckets, is_inside

    def are_overfull(self, buckets: Tensor, gains: Tensor, new_rows: Tensor) -> Tensor:
        """Say which of these buckets may hide a crowd, by `building.gain_limits_per_row`.

        `gains` has the shape (all buckets, 2), and `new_rows` has a number for each table.
        """
        limits = self._limits * (self._table_rows + new_rows)[:, None]
        is_over = (gains[:, 0][buckets] > limits[:, :1]) | (gains[:, 1][buckets] > limits[:, 1:])
        return is_over & self._is_spread[buckets]


@dataclass(frozen=True, eq=False)
class Counters:
    """The entries that the device has taken since it was given the ends. It is a value."""

    ends: BucketEnds
    slot_count: int
    #: Flat, with a count for each slot of each bucket. They are int32, or with weights float64.
    counts: Tensor
    #: For each table, the number of its entries, missed or not.
    entry_counts: Tensor
    #: With weights, the sums of their squares for each table and class, without the missed ones.
    squares: Tensor | None
    missed: tuple[_Missed, ...] = ()

    @classmethod
    def empty(
        cls, ends: BucketEnds, slot_count: int, device: torch.device, is_weighted: bool
    ) -> Counters:
        """Return counters that have no entries."""
        table_count = len(ends.table_sizes)
        dtype = torch.float64 if is_weighted else torch.int32
        counts = torch.zeros(int(ends.starts[-1]) * slot_count, dtype=dtype, device=device)
        entry_counts = torch.zeros(table_count, dtype=torch.int64, device=device)
        squares = counts.new_zeros((table_count, 2)) if is_weighted else None
        return cls(ends, slot_count, counts, entry_counts, squares)

    def plus(self, entries: Entries) -> tuple[Counters, Tensor]:
        """Count the entries that lie inside a bucket, and say which others were missed.

        The caller must pass those to `with_missed`, once it knows how many they are.
        """
        is_entry = entries.slots != IGNORED
        entry_counts = self.entry_counts + is_entry.sum(dim=1)
        buckets, is_counted = self.ends.locate(entries.scores)
        is_counted &= is_entry
        places = (buckets * self.slot_count + entries.slots.clamp(min=0)).reshape(-1)

        def counts_with(is_taken: Tensor) -> Tensor:
            amounts = is_taken.int() if entries.weights is None else entries.weights * is_taken
            return self.counts.scatter_add(0, places, amounts.reshape(-1))

        counts = counts_with(is_counted)
        if self.ends.has_limits:
            # A bucket that gains too much may hide a crowd, so the host must see its rows.
            gains = counts.view(-1, self.slot_count // 2, 2).sum(dim=1, dtype=counts.dtype)
            is_counted &= ~self.ends.are_overfull(buckets, gains, entry_counts)
            counts = counts_with(is_counted)

        squares = self.squares
        if squares is not None and entries.weights is not None:
            terms = entries.weights.square() * is_counted
            by_class = [(terms * (entries.slots % 2 == side)).sum(dim=1) for side in (0, 1)]
            squares = squares + torch.stack(by_class, dim=1)
        new = replace(self, counts=counts, entry_counts=entry_counts, squares=squares)
        return new, is_entry & ~is_counted

    def with_missed(self, entries: Entries, is_missed: Tensor, sizes: Ints) -> Counters:
        """Keep the entries that `plus` missed. `sizes` has their number in each table."""
        if not sizes.any():
            return self
        places = places_of(is_missed, int(sizes.sum()))
        weights = None if entries.weights is None else entries.weights.take(places)
        missed = Entries(entries.scores.take(places), entries.slots.take(places), weights)
        return replace(self, missed=(*self.missed, _Missed(missed, sizes.astype(np.int64))))

    @property
    def is_full(self) -> bool:
        """Whether the host should now take these entries, and send newer ends."""
        missed = sum(len(part.entries.scores) for part in self.missed)
        most = max(_LEAST_MISSED, len(self.counts) // _COUNTERS_PER_MISS)
        return missed >= most or len(self.missed) >= _MOST_MISSED_PARTS

    def tensors(self, greatest_count: int) -> dict[str, Tensor]:
        """Return what `gains` needs on the host, with the counts in the least bytes."""
        tensors = {"counts": self.counts, "entry_counts": self.entry_counts}
        if self.squares is not None:
            tensors["squares"] = self.squares
        elif greatest_count <= torch.iinfo(torch.uint8).max:
            tensors["counts"] = self.counts.to(torch.uint8)
        elif greatest_count <= torch.iinfo(torch.int16).max:
            tensors["counts"] = self.counts.to(torch.int16)

        for name in Entries._fields:
            parts = [getattr(part.entries, name) for part in self.missed]
            if parts and parts[0] is not None:
                tensors[f"missed_{name}"] = torch.cat(parts)
        return tensors

    def gains(self, arrays: Mapping[str, Array]) -> Iterator[TableGains]:
        """Yield each table's share of the `tensors`, which have arrived as these arrays."""
        ends = self.ends
        all_counts = arrays["counts"].reshape(-1, self.slot_count)
        for number, places in enumerate(self._missed_by_table()):
            slots = arrays.get("missed_slots", np.empty(0, np.int8))[places]
            scores = arrays.get("missed_scores", np.empty(0))[places]
            weights = arrays["missed_weights"][places] if "missed_weights" in arrays else None
            missed = Rows(scores, slots % 2 == 1, weights)

            rows = int(arrays["entry_counts"][number]) - len(missed)
            # A table that has had no weighted row must keep its whole counts.
            is_weighted = self.squares is not None and rows > 0
            counts = np.zeros((ends.table_sizes[number], self.slot_count), count_type(is_weighted))
            own_buckets = slice(ends.starts[number], ends.starts[number + 1] - 1)
            counts[ends.searched[number]] = all_counts[own_buckets]
            squares = arrays["squares"][number] if is_weighted else counts.sum(axis=0)
            yield TableGains(counts, rows, squares, missed, slots)

    def _missed_by_table(self) -> list[Ints]:
        """Return where each table's entries lie among all that were missed."""
        table_count = len(self.ends.table_sizes)
        sizes = np.array([part.sizes for part in self.missed], np.int64).reshape(-1, table_count)
        numbers = np.tile(np.arange(table_count), len(sizes)).repeat(sizes.reshape(-1))
        return np.split(numbers.argsort(kind="stable"), sizes.sum(axis=0).cumsum()[:-1])
