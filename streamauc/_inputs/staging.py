"""Holds batches of tensors on their accelerator, where even checking one would mean waiting."""

from collections import deque
from typing import Any

import numpy as np

from streamauc._inputs.columns import on_device, to_array

# Past either of these the batches are counted, which bounds the accelerator's memory.
_MOST_VALUES = 1 << 22
_MOST_BATCHES = 1 << 12

#: The arguments of one `update`: labels, scores, weights or None, and perhaps groups.
Batch = tuple[Any, ...]


class Staging:
    def __init__(self) -> None:
        self.batches: deque[Batch] = deque()
        #: Why the first of the batches dropped since the last report was, and their number.
        self.cause, self.dropped = "", 0
        self._values = 0

    def push(self, batch: Batch) -> bool:
        """Keep a copy, and say whether it is time to count."""
        self._values = batch[1].numel() + (self._values if self.batches else 0)
        self.batches.append(tuple(map(_snapshot, batch)))
        return self._values >= _MOST_VALUES or len(self.batches) >= _MOST_BATCHES

    def alike(self) -> list[Batch]:
        """The first batches, as far as they share their types and devices."""
        kind, run = _kind(self.batches[0]), []
        for batch in self.batches:
            if _kind(batch) != kind:
                break
            run.append(batch)
        return run

    def drop(self, error: Exception) -> None:
        self.cause, self.dropped = self.cause or str(error), self.dropped + 1

    def report(self) -> None:
        """Raise, once, if any batch has been dropped."""
        if self.dropped:
            cause, count, self.cause, self.dropped = self.cause, self.dropped, "", 0
            which = "a batch was" if count == 1 else f"{count} batches were"
            raise ValueError(
                f"{which} dropped, found bad only now as tensors on an accelerator are checked "
                f"late; all others count, so asking again gives their result. The cause: {cause}"
            )


def _snapshot(values: Any) -> Any:
    if on_device(values):
        return values.detach().clone()
    return None if values is None else np.array(to_array(values, "an argument"))


def _kind(batch: Batch) -> list[Any]:
    kinds = [(part.device, part.dtype) if on_device(part) else part is None for part in batch]
    return [*kinds, batch[0].shape == batch[1].shape]
