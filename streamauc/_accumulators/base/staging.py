"""Batches of tensors that wait, unread, on their accelerator.

Even checking a batch would make the host wait for the device. So batches are only staged by
`update`, and are checked and counted in bulk later. A bad one is dropped then, and the next query
reports it.
"""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

from streamauc._inputs.batch import Batch
from streamauc._inputs.columns import on_device

# Past either of these the batches are counted, which bounds the accelerator's memory.
_MOST_VALUES = 1 << 22
_MOST_BATCHES = 1 << 12


class Staged(NamedTuple):
    """The batches that wait, and those that have been dropped since the last report."""

    batches: tuple[Batch, ...] = ()
    #: The number of scores in those batches.
    values: int = 0
    #: The number of batches dropped.
    dropped: int = 0
    #: Why the first of the dropped batches was bad.
    cause: str = ""

    def plus(self, batch: Batch) -> Staged:
        """Stage a copy of the batch, so that the caller may reuse its tensors."""
        batch.detach()
        return self._replace(batches=(*self.batches, batch), values=self.values + batch.scores.size)

    @property
    def is_full(self) -> bool:
        """Whether the batches should now be counted."""
        return self.values >= _MOST_VALUES or len(self.batches) >= _MOST_BATCHES

    def first_alike(self) -> list[Batch]:
        """Return the first batches, as far as they share their types and devices."""
        _, batches = next(itertools.groupby(self.batches, _form_of))
        return list(batches)

    def without(self, count: int) -> Staged:
        """Let the first `count` batches go."""
        values = sum(batch.scores.size for batch in self.batches[:count])
        return self._replace(batches=self.batches[count:], values=self.values - values)

    def dropping_first(self, error: Exception) -> Staged:
        """Let the first batch go uncounted, and remember why."""
        return self.without(1)._replace(dropped=self.dropped + 1, cause=self.cause or str(error))

    def report(self) -> ValueError:
        """Return the error that tells the user of the dropped batches."""
        which = "a batch was" if self.dropped == 1 else f"{self.dropped} batches were"
        return ValueError(
            f"{which} dropped, found bad only now as tensors on an accelerator are checked late; "
            f"all others count, so asking again gives their result. The cause: {self.cause}"
        )


def _form_of(batch: Batch) -> list[Any]:
    """Return what two batches must share if their tensors are to be joined."""
    form: list[Any] = [batch.truth.size == batch.scores.size]
    for argument in batch.flat():
        if on_device(argument):
            form.append((argument.device, argument.dtype))
        else:
            form.append(argument is None)
    return form
