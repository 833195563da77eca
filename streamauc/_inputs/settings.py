"""Checks for the settings that shape a bucket table."""

import hashlib
import numbers
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streamauc._arrays import Floats
from streamauc._buckets.cells import Grid
from streamauc._inputs.numbers import as_thresholds

MIN_BUCKETS = 4


def as_max_buckets(value: Any) -> int | None:
    if value is None:
        return None
    if not isinstance(value, numbers.Integral) or int(value) < MIN_BUCKETS:
        raise ValueError(
            f"max_buckets must be an integer of at least {MIN_BUCKETS}, or None to keep every "
            f"distinct score, not {value!r}"
        )
    return int(value)


def as_pins(values: Any) -> Floats:
    if values is None:
        return np.empty(0)
    pins = as_thresholds(
        list(values) if isinstance(values, set | frozenset) else values, "thresholds"
    )
    if pins.ndim == 0:
        raise ValueError(
            f"thresholds is a list of scores to pin, such as [0.2, 0.9], not {values!r}. No grid "
            "is needed: every threshold can be asked for afterwards"
        )
    return np.unique(pins)


@dataclass(frozen=True, eq=False)
class Pins:
    """The scores that the user pinned, and those that `second_pass` did."""

    thresholds: Floats
    automatic: Floats = field(default_factory=lambda: np.empty(0))

    def grid(self, max_buckets: int | None) -> Grid:
        return Grid.of(max_buckets, self.thresholds, self.automatic)

    def fingerprint(self) -> str:
        """Stand for the automatic pins, in a comparison or a message."""
        if len(self.automatic) == 0:
            return "none"
        return f"{len(self.automatic)} pins, {hashlib.sha256(self.automatic.data).hexdigest()[:16]}"
