"""What the two windows share."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

from streamauc._accumulators.binary import BinaryAccumulator
from streamauc._accumulators.decisions import BinaryDecisions
from streamauc._accumulators.queries import BinaryQueries
from streamauc._arrays import Floats
from streamauc._inputs.labels import BinaryLabels, Label
from streamauc._inputs.settings import Pins
from streamauc._live.checkpoint import Checkpointed


class Window(Checkpointed, BinaryQueries, BinaryDecisions):
    """Its `_store` holds the rows that are inside now."""

    _labels: BinaryLabels
    _pins: Pins

    def snapshot(self) -> BinaryAccumulator:
        """The rows that are inside now, as an accumulator of their own."""
        with self._settled():
            return BinaryAccumulator._holding(self._store, self._pins, self._labels)

    @abstractmethod
    def _file(self, score: float, positive: bool, weight: float | None, time: int) -> bool:
        """Add one checked row, and say whether it came in time. The lock is held."""

    @abstractmethod
    def _pin(self, thresholds: Floats) -> None:
        """Make the counts at these thresholds exact from now on, or raise ValueError."""

    @property
    def pos_label(self) -> Label | None:
        return self._labels.pos_label

    @property
    def ignore_label(self) -> Label | None:
        return self._labels.ignore_label


def as_window(value: Any) -> Window:
    if not isinstance(value, Window):
        raise TypeError(f"expected a SlidingWindow or a TimeWindow, not a {type(value).__name__}")
    return value
