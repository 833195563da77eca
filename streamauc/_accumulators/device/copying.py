"""Copies whole batches to the host in bulk, where the usual checks then read them.

This serves the kinds that need every row, runs of rows too short to be worth counting on the
device, and batches that the device found bad or unusual.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence

import torch

from streamauc._accumulators.device import transfer
from streamauc._inputs.batch import Batch
from streamauc._inputs.columns import Column, on_device


class CopiedBatches:
    """Batches on their way to the host. They hold no memory on the device any more."""

    def __init__(self, batches: Sequence[Batch]) -> None:
        self._downloads = []
        on_host: dict[Column, Column] = {}
        for (device, _), columns in _by_device_and_type(batches).items():
            with transfer.working_on(device):
                values = torch.cat([column.flat for column in columns])
                download = transfer.Download({"values": values})
            self._downloads.append(download)
            start = 0
            for column in columns:
                on_host[column] = copy.copy(column)
                on_host[column].flat = download.arrays["values"][start : start + column.size]
                start += column.size
        #: The same batches with arrays for tensors. They must not be read until they have arrived.
        self.batches = [batch.with_columns(on_host) for batch in batches]

    def has_arrived(self, *, wait: bool) -> bool:
        """Say whether the batches can be read. With `wait`, return only once they can."""
        return all(download.has_arrived(wait=wait) for download in self._downloads)


def _by_device_and_type(
    batches: Sequence[Batch],
) -> dict[tuple[torch.device, torch.dtype], list[Column]]:
    """Sort the columns that are on a device into lists that can each be joined."""
    lists: dict[tuple[torch.device, torch.dtype], list[Column]] = {}
    for batch in batches:
        for column in dict.fromkeys(batch.columns()):
            if on_device(column.flat):
                lists.setdefault((column.flat.device, column.flat.dtype), []).append(column)
    return lists
