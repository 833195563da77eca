"""All that a sliding window holds, and how a batch is added to that.

The window needs every row on the host. So batches on an accelerator are staged, and are copied in
bulk later.
"""

from __future__ import annotations

from collections import deque
from typing import TypeAlias

from streamauc._accumulators.base.staging import Staged
from streamauc._inputs.batch import Batch, BatchContext
from streamauc._inputs.columns import on_device
from streamauc._inputs.labels import BinaryLabels
from streamauc._inputs.settings import Settings
from streamauc._sketch.key_arrays import NO_KEYS
from streamauc._sketch.rows import Event
from streamauc._windows.sliding.row_log import RowLog, as_events

#: The rows as they came, the index after the last that counts (the *stop*), the labels, and any
#: newer batches that are staged. One is made for every row, and a named tuple would add 10% to the
#: time of an update.
Value: TypeAlias = tuple[RowLog, int, BinaryLabels, Staged | None]


def value_of(settings: Settings, rows: list[Event], labels: BinaryLabels) -> Value:
    """Return the value of a window that holds just these rows."""
    return RowLog(settings, rows), len(rows), labels, None


def with_batch(value: Value, batch: Batch) -> Value:
    """Read a batch now, or stage it if it is on an accelerator."""
    if not on_device(batch.scores.flat):
        return _with_rows(with_staged_rows(value, wait=True), batch)
    if batch.scores.size == 0:
        return value
    # This imports torch, which must be installed if a batch has come on a device.
    from streamauc._accumulators.device import transfer

    return transfer.uncompiled(_with_staged)(value, batch)


def _with_staged(value: Value, batch: Batch) -> Value:
    """Stage a batch, and add the rows of any earlier ones that have reached the host."""
    from streamauc._accumulators.device import transfer

    transfer.detach(batch)
    log, stop, labels, staged = value
    staged = (staged or Staged()).plus(batch)
    return with_staged_rows((log, stop, labels, staged), wait=False)


def with_staged_rows(value: Value, *, wait: bool) -> Value:
    """Add the staged batches that have reached the host, or with `wait`, all. Drop bad ones."""
    staged = value[-1]
    if staged is None or not staged.is_waiting:
        return value
    from streamauc._accumulators.device.copying import CopiedBatches

    copies = deque[CopiedBatches](staged.in_flight or ())
    if wait or staged.is_full:
        copies.append(CopiedBatches(staged.batches))
        staged = staged.without_batches()
    while copies and copies[0].has_arrived(wait=wait):
        for batch in copies.popleft().batches:
            try:
                value = _with_rows(value, batch)
            except (ValueError, TypeError) as error:
                staged = staged.dropping(error)

    staged = staged._replace(in_flight=tuple(copies) or None)
    log, stop, labels, _ = value
    return log, stop, labels, (staged if staged.is_waiting or staged.dropped else None)


def _with_rows(value: Value, batch: Batch) -> Value:
    """Check a batch, and return the value that has its rows too."""
    log, stop, labels, staged = value
    newest_rows = deque[Event](maxlen=log.size)
    # The function finds the groups or classes met so far, and these rows have neither.
    for rows in batch.chunks(BatchContext(labels), lambda *_: NO_KEYS):
        newest_rows += as_events(rows, log.size)
    log, stop = log.plus(stop, newest_rows)
    return log, stop, batch.context.labels, staged
