"""Holds batches of tensors on their accelerator, where even checking one would mean waiting."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

from streamauc._inputs.batch import Batch
from streamauc._inputs.columns import on_device

# Past either of these the batches are counted, which bounds the accelerator's memory.
_MOST_VALUES = 1 << 22
_MOST_BATCHES = 1 << 12


class Staged(NamedTuple):
    batches: tuple[Batch, ...] = ()
    values: int = 0
    #: How many batches have been dropped since the last report, and why the first was.
    dropped: int = 0
    cause: str = ""

    def plus(self, batch: Batch) -> Staged:
        batch.detach()
        return self._replace(batches=(*self.batches, batch), values=self.values + batch.scores.size)

    @property
    def full(self) -> bool:
        return self.values >= _MOST_VALUES or len(self.batches) >= _MOST_BATCHES

    def first_alike(self) -> list[Batch]:
        """The first batches, as far as they share their types and devices."""
        return list(next(itertools.groupby(self.batches, _form))[1])

    def without(self, count: int, error: Exception | None = None) -> Staged:
        """Let the first batches go: counted, or dropped because of this error."""
        values = self.values - sum(batch.scores.size for batch in self.batches[:count])
        cause = self.cause or str(error or "")
        return Staged(self.batches[count:], values, self.dropped + (error is not None), cause)

    def report(self) -> ValueError:
        which = "a batch was" if self.dropped == 1 else f"{self.dropped} batches were"
        return ValueError(
            f"{which} dropped, found bad only now as tensors on an accelerator are checked late; "
            f"all others count, so asking again gives their result. The cause: {self.cause}"
        )


def _form(batch: Batch) -> list[Any]:
    forms = [
        (flat.device, flat.dtype) if on_device(flat) else flat is None for flat in batch.flat()
    ]
    return [*forms, batch.truth.size == batch.scores.size]
