"""Batches of tensors that wait, unread, on their accelerator.

Even checking a batch would make the host wait for the device. So batches are only staged by
`update`, and `device.pipeline` checks and counts them in bulk later. A bad one is dropped then, and
the next query reports it.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from streamauc._inputs.batch import Batch

# Past either of these, the batches are handed on.
_MOST_VALUES = 1 << 22
_MOST_BATCHES = 1 << 12


class Staged(NamedTuple):
    """The batches that wait, and those that have been dropped since the last report."""

    batches: tuple[Batch, ...] = ()
    #: The number of scores in those batches.
    values: int = 0
    #: The earlier batches that have been handed on and have yet to be counted, or None. Only the
    #: code that they were handed to looks inside.
    in_flight: Any = None
    #: In a time window, the newest pane that any of these batches is known to have.
    newest: int | None = None
    #: Whether any has a time for each row, and so may have a newer pane.
    has_unread_times: bool = False
    #: The number of batches dropped.
    dropped: int = 0
    #: Why the first of the dropped batches was bad.
    cause: str = ""

    def plus(self, batch: Batch) -> Staged:
        """Stage a batch, which must have its own copies of the arguments."""
        staged = self._replace(
            batches=(*self.batches, batch), values=self.values + batch.score_count
        )
        if batch.times is None:
            return staged
        if batch.pane is None:
            return staged._replace(has_unread_times=True)
        return staged._replace(newest=self.newest_after(batch.pane))

    def newest_after(self, pane: int | None) -> int | None:
        """Return the newer of this pane and the newest that is staged, if there is either."""
        return max((known for known in (self.newest, pane) if known is not None), default=None)

    @property
    def is_waiting(self) -> bool:
        """Whether any rows have yet to be counted."""
        return bool(self.batches) or self.in_flight is not None

    @property
    def is_full(self) -> bool:
        """Whether the batches should now be handed on."""
        return self.values >= _MOST_VALUES or len(self.batches) >= _MOST_BATCHES

    def without_batches(self) -> Staged:
        """Let the batches go, as they have been handed on."""
        return self._replace(batches=(), values=0)

    def finished(self) -> Staged:
        """Keep only the news of dropped batches, as all others have been counted."""
        return Staged(dropped=self.dropped, cause=self.cause)

    def dropping(self, error: Exception) -> Staged:
        """Remember that a batch was dropped, and why."""
        return self._replace(dropped=self.dropped + 1, cause=self.cause or str(error))

    def report(self) -> ValueError:
        """Return the error that tells the user of the dropped batches."""
        which = "a batch was" if self.dropped == 1 else f"{self.dropped} batches were"
        return ValueError(
            f"{which} dropped, found bad only now as tensors on an accelerator are checked late; "
            f"all others count, so asking again gives their result. The cause: {self.cause}"
        )
