"""The steps in which the host asks something of the device, and must come back for the answer.

Making a step starts its work and its `download`. Once that has arrived, the step gives its result.
No step changes anything, so one that is interrupted can be asked again.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch

from streamauc._accumulators.device import transfer
from streamauc._accumulators.device.checking import Checks, Facts
from streamauc._accumulators.device.counting import BucketEnds, Counters
from streamauc._accumulators.device.kinds.base import DeviceKind, Totals
from streamauc._accumulators.device.rows import DeviceRows, host_rows, places_of
from streamauc._arrays import Array
from streamauc._inputs.batch import Batch
from streamauc._sketch.rows import Rows
from streamauc._sketch.table import Table

#: The kind's totals are downloaded under names that start with this.
_TOTAL = "total "


class Form(NamedTuple):
    """What rows must share, to go into the same counters."""

    device: torch.device
    dtype: torch.dtype
    is_weighted: bool
    #: In a time window, the number of their pane.
    pane: int | None


class GoodRows(NamedTuple):
    """Rows on the device that have passed the checks, and that all count."""

    kind: DeviceKind
    form: Form
    rows: DeviceRows


@dataclass(frozen=True, eq=False)
class DeviceCounts:
    """All that the device has counted since the host last took it. It is a value."""

    kind: DeviceKind
    form: Form
    counters: Counters
    #: The rows that the host's state had when it gave its buckets.
    host_rows: int
    rows: int = 0
    totals: Totals = field(default_factory=dict)
    greatest_count: int = 0

    @classmethod
    def empty(cls, first: GoodRows, tables: Sequence[Table], host_rows: int) -> DeviceCounts:
        """Send the ends of these tables to the device, for rows like these."""
        kind, form, rows = first
        with transfer.working_on(form.device):
            # A kind may change the scores' type, as softmax does.
            example = kind.completed(rows.take(slice(1)), 0)
            ends = BucketEnds(tables, kind.grids(), example.scores)
            counters = Counters.empty(ends, kind.slot_count, form.device, form.is_weighted)
        return cls(kind, form, counters, host_rows)

    @property
    def is_full(self) -> bool:
        """Whether the host should now take these counts."""
        return self.counters.is_full or self.rows >= self.kind.most_rows


class Checking:
    """Checks batches that share their types and their pane. It keeps them, in case one is bad."""

    def __init__(self, kind: DeviceKind, batches: Sequence[Batch]) -> None:
        self.kind = kind
        self.batches = batches
        self._device = batches[0].scores.flat.device
        with transfer.working_on(self._device):
            self._checked = kind.check(Checks(batches))
            facts = torch.stack([fact.long() for fact in self._checked.facts.values()])
            self.download = transfer.Download({"facts": facts})

    @property
    def values(self) -> int:
        """The number of scores."""
        return self._checked.rows.scores.numel()

    def facts(self) -> Facts:
        """Return what the checks found."""
        return dict(zip(self._checked.facts, self.download.arrays["facts"].tolist(), strict=True))

    def good_rows(self) -> GoodRows:
        """Return the rows that count."""
        rows = self._checked.rows
        kept_rows = self.facts()["kept_rows"]
        if kept_rows < len(rows):
            with transfer.working_on(self._device):
                rows = rows.take(places_of(self._checked.is_kept, kept_rows))
        is_weighted = rows.weights is not None
        form = Form(self._device, rows.scores.dtype, is_weighted, self.batches[0].pane)
        return GoodRows(self.kind, form, rows)


class Sending:
    """Sends good rows to the host, whose tables have yet to learn where rows fall."""

    def __init__(self, good: GoodRows, rows_before: int) -> None:
        self.row_count = len(good.rows)
        self.pane = good.form.pane
        with transfer.working_on(good.form.device):
            self.download = transfer.Download(good.kind.completed(good.rows, rows_before).tensors())

    def rows(self) -> Rows:
        """Return the rows as the kind's batch would give them, but without their pane."""
        return host_rows(self.download.arrays)


class Counting:
    """Counts good rows, and asks how many were missed. It keeps the entries until it knows."""

    def __init__(
        self, counts: DeviceCounts, chunks: Sequence[DeviceRows], rows_before: int
    ) -> None:
        kind = counts.kind
        counters = counts.counters
        totals = counts.totals
        self.row_count = 0
        self._entries_and_misses = []
        with transfer.working_on(counts.form.device):
            for chunk in chunks:
                rows = kind.completed(chunk, rows_before + self.row_count)
                totals = kind.totals_with(totals, rows)
                entries = kind.entries(rows)
                counters, is_missed = counters.plus(entries)
                self._entries_and_misses.append((entries, is_missed))
                self.row_count += len(rows)
            sizes = [missed.sum(dim=1, dtype=torch.int32) for _, missed in self._entries_and_misses]
            answers = {"sizes": torch.stack(sizes)}
            if not counts.form.is_weighted:
                answers["greatest_count"] = counters.counts.max()
            self.download = transfer.Download(answers)
        all_rows = counts.rows + self.row_count
        self._counts = replace(counts, counters=counters, rows=all_rows, totals=totals)

    def counts(self) -> DeviceCounts:
        """Return the counts with these rows too."""
        answers = self.download.arrays
        counters = self._counts.counters
        by_chunk = zip(self._entries_and_misses, answers["sizes"], strict=True)
        with transfer.working_on(self._counts.form.device):
            for (entries, is_missed), sizes in by_chunk:
                counters = counters.with_missed(entries, is_missed, sizes)
        greatest_count = int(answers.get("greatest_count", 0))
        return replace(self._counts, counters=counters, greatest_count=greatest_count)


class Collecting:
    """Brings the counts, the missed entries and the totals to the host."""

    def __init__(self, counts: DeviceCounts) -> None:
        self.pane = counts.form.pane
        self._counts = counts
        with transfer.working_on(counts.form.device):
            tensors = counts.counters.tensors(counts.greatest_count)
            tensors |= {_TOTAL + name: tensor for name, tensor in counts.totals.items()}
            self.download = transfer.Download(tensors)

    def added_to(self, state: Any) -> Any:
        """Return the state with these rows. It must be the one that gave its buckets."""
        counts = self._counts
        assert state.rows == counts.host_rows
        arrays: Mapping[str, Array] = self.download.arrays
        names = [name for name in arrays if name.startswith(_TOTAL)]
        totals = {name.removeprefix(_TOTAL): arrays[name] for name in names}
        return counts.kind.state_with(state, counts.rows, counts.counters.gains(arrays), totals)
