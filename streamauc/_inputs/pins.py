"""Pins: the scores at which an accumulator's buckets are always cut.

The counts at a pinned threshold are exact, however few buckets there are. Pins are a part of
`Settings`, which also says when two sets of them can be merged.
"""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streamauc._arrays import Floats
from streamauc._caching import cached
from streamauc._inputs.numbers import as_thresholds
from streamauc._sketch.key_arrays import sorted_keys


def as_pins(values: Any) -> Floats:
    """Check the `thresholds` argument, and return its distinct scores in rising order."""
    if values is None:
        return np.empty(0)
    listed = list(values) if isinstance(values, set | frozenset) else values
    pins = as_thresholds(listed, "thresholds")
    if pins.ndim == 0:
        raise ValueError(
            f"thresholds is a list of scores to pin, such as [0.2, 0.9], not {values!r}. No grid "
            "is needed: every threshold can be asked for afterwards"
        )
    return np.unique(pins)


@dataclass(frozen=True, eq=False)
class Pins:
    """An accumulator's pins, by where they came from. Each array is in rising order.

    `second_pass` is the accumulators' method that chooses pins for counting the same rows again.
    """

    #: Those that the user gave to the constructor.
    thresholds: Floats = field(default_factory=lambda: np.empty(0))
    #: Those that `second_pass` chose for every table.
    automatic: Floats = field(default_factory=lambda: np.empty(0))
    #: Those that `second_pass` chose for one table of several, by its number or its group's key.
    by_table: Mapping[Any, Floats] = field(default_factory=dict)
    #: Those that the user added later, with `TimeWindow.pin`. A merge drops any of them at which
    #: some part's buckets can no longer be cut.
    added: Floats = field(default_factory=lambda: np.empty(0))

    @property
    def chosen(self) -> Floats:
        """All the pins that the user chose, at first or later."""
        return np.union1d(self.thresholds, self.added)

    @cached
    def fingerprint(self) -> str:
        """A short text that stands for the pins of `second_pass`, to compare or to show."""
        digest = hashlib.sha256(self.automatic.data)
        count = len(self.automatic)
        for table in sorted_keys(self.by_table):
            pins = self.by_table[table]
            digest.update(repr((table, len(pins))).encode() + pins.tobytes())
            count += len(pins)
        if count == 0:
            return "none"
        return f"{count} pins, {digest.hexdigest()[:16]}"
