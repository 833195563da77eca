"""Checks for the settings that shape bucket tables."""

from __future__ import annotations

import hashlib
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streamauc._arrays import Floats
from streamauc._buckets.cells import Grid
from streamauc._inputs.labels import Label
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


def automatic_budget(tables: int) -> int:
    """The default `max_buckets` for each of this many tables: 256 MiB in all, within limits."""
    return min(max((1 << 23) // tables, 256), 65_536)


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
    #: Where there are several tables, the further automatic pins of some: by number, or by group.
    own: Mapping[Label, Floats] = field(default_factory=dict)

    def of(self, table: Label) -> Pins:
        """The pins of one of several tables."""
        return Pins(self.thresholds, np.union1d(self.automatic, self.own.get(table, ())))

    def grid(self, max_buckets: int | None) -> Grid:
        return Grid.of(max_buckets, self.thresholds, self.automatic)

    def settings(self) -> dict[str, Any]:
        """Stand for the pins, in a comparison or a message."""
        digest = hashlib.sha256(self.automatic.data)
        for table, pins in sorted(self.own.items()):
            digest.update(repr((table, len(pins))).encode() + pins.tobytes())
        count = len(self.automatic) + sum(map(len, self.own.values()))
        automatic = f"{count} pins, {digest.hexdigest()[:16]}" if count else "none"
        thresholds = tuple(self.thresholds.tolist())
        return {"thresholds": thresholds, "the automatic pins of second_pass()": automatic}
