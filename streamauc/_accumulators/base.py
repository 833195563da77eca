"""What every accumulator can do: take batches from the host or a device, and merge."""

from __future__ import annotations

import threading
from abc import abstractmethod
from typing import TYPE_CHECKING, Any

from streamauc._accumulators.saveable import Saveable
from streamauc._inputs.columns import on_device
from streamauc._inputs.staging import Batch, Staging

if TYPE_CHECKING:
    from typing_extensions import Self


class Accumulator(Saveable):
    def _prepare(self) -> None:
        super()._prepare()
        self._staging = Staging()

    def _settled(self) -> threading.RLock:
        """Count the batches that wait on an accelerator, report bad ones, and give the lock."""
        if self._staging.batches or self._staging.dropped:
            with self._lock:
                self._unstage()
                self._staging.report()
        return self._lock

    def _take(self, *batch: Any) -> Self:
        """Count the arguments of an `update`, or stage them if the scores are on an accelerator."""
        with self._lock:
            if not on_device(batch[1]):
                self._count(*batch)
                return self
            self._check_shapes(*batch)
            if self._staging.push(batch):
                self._unstage()
        return self

    def _count(self, *batch: Any) -> None:
        """Count a batch on the host, or raise and change nothing. The lock is held."""
        raise NotImplementedError

    def _check_shapes(self, *batch: Any) -> None:
        """Refuse what can be refused without reading a value."""

    def _count_on_device(self, batches: list[Batch]) -> bool:
        """Count all of these like batches, or change nothing and return False."""
        return False

    def _unstage(self) -> None:
        staging = self._staging
        while staging.batches:
            batches = staging.alike()
            try:
                counted = self._count_on_device(batches)
            except RuntimeError:  # the device lacks an operation, or the memory
                counted = False
            for batch in batches:
                try:
                    if not counted:
                        self._count(*batch)
                except (ValueError, TypeError) as error:
                    staging.drop(error)
                staging.batches.popleft()

    @abstractmethod
    def _settings(self) -> dict[str, Any]:
        """What two accumulators must agree on to be merged, by the names that users know."""

    @abstractmethod
    def _absorb(self, other: Self) -> None:
        """Add the rows of an accumulator with the same settings, or raise and change nothing."""

    def merge(self, *others: Self) -> Self:
        """Add the rows of `others`, which stay as they are. O(buckets) for each.

        Unequal `max_buckets` merge to the smallest. Any other difference in settings is an error,
        and after an error nothing has changed.
        """
        for other in others:
            self._check_mergeable(other)
        if others:
            # Gathering first makes this all or nothing, and never holds two shared locks at once.
            gathered = others[0].copy()
            for other in others[1:]:
                with other._settled():
                    gathered._absorb(other)
            with self._settled():
                self._absorb(gathered)
        return self

    def reset(self) -> Self:
        """Forget all rows and keep the settings."""
        with self._lock:
            self._staging = Staging()
            return super().reset()

    def _describe(self, *names: str, unless_unset: tuple[str, ...] = ()) -> str:
        with self._lock:
            self._unstage()
            if self._staging.dropped:
                return f"<{type(self).__name__} with a dropped batch to report>"
            return super()._describe(*names, unless_unset=unless_unset)

    def _check_mergeable(self, other: object) -> None:
        if not isinstance(other, Accumulator) or other._KIND != self._KIND:
            hint = "; for several, write merge(*parts)" * isinstance(other, list | tuple)
            raise TypeError(
                f"a {type(self).__name__} merges only with its own kind, "
                f"not with a {type(other).__name__}{hint}"
            )
        theirs = other._settings()
        for name, ours in self._settings().items():
            if ours != theirs[name]:
                raise ValueError(
                    f"cannot merge accumulators that differ in {name}: "
                    f"{_contrast(ours, theirs[name])}; "
                    "start each part as a copy() of one empty accumulator"
                )

    def __add__(self, other: Self) -> Self:
        if not isinstance(other, Accumulator):
            return NotImplemented
        return self.copy().merge(other)

    def __radd__(self, other: int) -> Self:
        """Let `sum` start from its 0."""
        if not isinstance(other, int) or other != 0:
            return NotImplemented
        return self.copy()


def _contrast(ours: Any, theirs: Any) -> str:
    """Show two settings, or of two long lists, where they part."""
    if isinstance(ours, tuple) and isinstance(theirs, tuple) and len(repr(ours + theirs)) > 200:
        for i, (a, b) in enumerate(zip(ours, theirs, strict=False)):
            if a != b:
                return f"{a!r:.100} and {b!r:.100} at position {i}"
        return f"{len(ours)} of them and {len(theirs)}"
    return f"{ours!r:.200} and {theirs!r:.200}"
