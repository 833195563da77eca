"""The settings of any accumulator or window: checked once, then compared, merged and saved."""

from __future__ import annotations

import hashlib
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from streamauc._arrays import Floats
from streamauc._caching import cached
from streamauc._inputs.keys import MAX_CLASSES, ClassNumbers
from streamauc._inputs.labels import BinaryLabels, as_ignored, as_label
from streamauc._inputs.numbers import as_thresholds
from streamauc._inputs.options import as_optional_flag
from streamauc._messages import say, term
from streamauc._sketch.cells import Grid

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
    """The scores that have a cell of their own. Each array rises."""

    #: Those given at construction.
    thresholds: Floats = field(default_factory=lambda: np.empty(0))
    #: Those of `second_pass`.
    automatic: Floats = field(default_factory=lambda: np.empty(0))
    #: Where there are several tables, the further automatic pins of some: by number, or by group.
    own: Mapping[Any, Floats] = field(default_factory=dict)
    #: Those of `TimeWindow.pin`, which a merge keeps only if it can.
    added: Floats = field(default_factory=lambda: np.empty(0))

    @property
    def chosen(self) -> Floats:
        return np.union1d(self.thresholds, self.added)

    @cached
    def fingerprint(self) -> str:
        """Stands for the automatic pins, in a comparison or a message."""
        digest = hashlib.sha256(self.automatic.data)
        for table, pins in sorted(self.own.items()):
            digest.update(repr((table, len(pins))).encode() + pins.tobytes())
        count = len(self.automatic) + sum(map(len, self.own.values()))
        return f"{count} pins, {digest.hexdigest()[:16]}" if count else "none"


class KeyLimit(NamedTuple):
    most: int
    #: With room for this many more keys, it is quicker to count rows than to look at their keys.
    ample: int
    #: Completes the error for a key too many.
    when_full: str


#: Parts that differ in these merge all the same.
_RESOLUTION = ("max_buckets", "adaptive")
#: Of the values that the parts of a merge have for a setting, the result takes the first here.
_PRECEDENCE = {"adaptive": (True, None, False), "softmax": (True, False, None)}
_CHECKS: dict[str, Callable[[Any], Any]] = {
    "max_buckets": as_max_buckets,
    "adaptive": lambda value: as_optional_flag(value, "adaptive"),
    "pos_label": lambda value: as_label(value, "pos_label"),
    "ignore_label": as_ignored,
}


@dataclass(frozen=True, eq=False)
class Settings:
    #: The kind's name in the saved format.
    kind: str
    #: The constructor's arguments by name, as plain values, but for `thresholds` and `of`.
    options: Mapping[str, Any]
    #: None for a kind that has no `thresholds`.
    pins: Pins | None = None
    #: For groups and time windows, the settings of what they hold.
    of: Settings | None = None

    @classmethod
    def checked(cls, kind: str, /, **options: Any) -> Settings:
        """Check the arguments that many kinds share. The caller has checked any others."""
        pins = Pins(as_pins(options.pop("thresholds"))) if "thresholds" in options else None
        options |= {
            name: check(options[name]) for name, check in _CHECKS.items() if name in options
        }
        settings = cls(kind, options, pins)
        if "pos_label" in options and settings.labels.positive in settings.ignored:
            text = (
                "{ignore_label}={label!r} is the positive label; ignore another label, or set "
                "{pos_label}"
            )
            raise ValueError(say(text, label=settings.labels.positive))
        return settings

    def __getitem__(self, name: str) -> Any:
        """An option of this kind, or of one that it holds."""
        if name == "thresholds" and self.pins is not None:
            return tuple(self.pins.chosen.tolist())
        return self.options[name] if name in self.options or self.of is None else self.of[name]

    def get(self, name: str, default: Any = None) -> Any:
        try:
            return self[name]
        except KeyError:
            return default

    @property
    def innermost(self) -> Settings:
        """Those of the kind that holds no other, which owns the buckets and the labels."""
        return self if self.of is None else self.of.innermost

    @cached
    def labels(self) -> BinaryLabels:
        return BinaryLabels(self.get("pos_label"))

    @cached
    def ignored(self) -> tuple[float | str, ...]:
        labels = self.get("ignore_label")
        return labels if isinstance(labels, tuple) else (labels,) * (labels is not None)

    @cached
    def class_numbers(self) -> ClassNumbers:
        return ClassNumbers(self["classes"])

    @cached
    def holds_binary(self) -> bool:
        return self.of is not None and self.of.kind == "binary"

    @cached
    def key_limits(self) -> dict[str, KeyLimit]:
        """For "groups", "classes" and "clusterings", as far as rows may bring new ones."""
        limits = {}
        if most := self.get("max_groups"):
            full = (
                f"a new group past max_groups={most:,}; raise max_groups, or keep a sample of them"
            )
            limits["groups"] = KeyLimit(most, 1 << 21, full)
        if self.get("classes", ()) is None:
            full = f"past the limit of {MAX_CLASSES:,} classes; check that it holds class labels"
            limits["classes"] = KeyLimit(MAX_CLASSES, MAX_CLASSES // 2, full)
        if self.get("folds"):
            full = "which is unlike the rest; give all rows clusters of one sort, or none any"
            limits["clusterings"] = KeyLimit(1, 0, full)
        return limits

    @cached
    def all_pins(self) -> Pins:
        return self.innermost.pins or Pins()

    @cached
    def grid(self) -> Grid:
        """That of every table without pins of its own."""
        pins = self.all_pins.chosen, self.all_pins.automatic
        return Grid.of(self.get("max_buckets"), *pins, adaptive=self.get("adaptive", False))

    def grid_of(self, table: Any) -> Grid:
        """That of one of several tables, by its number or group."""
        own = self.all_pins.own.get(table)
        return (
            self.grid if own is None else replace(self.grid, pins=np.union1d(self.grid.pins, own))
        )

    def same_grid(self, other: Settings) -> bool:
        """Of settings that can be merged: whether they cut the same cells."""
        alike = all(self.get(name) == other.get(name) for name in _RESOLUTION)
        return alike and np.array_equal(self.grid.pins, other.grid.pins)

    def of_table(self, table: Any = None) -> Settings:
        """Those of a binary accumulator that holds one of several tables, or all of them pooled."""
        pins, binary = self.all_pins, "pos_label" in self.innermost.options
        options = {name: self[name] if binary or name in _RESOLUTION else None for name in _CHECKS}
        automatic = np.union1d(pins.automatic, pins.own.get(table, ()))
        return Settings("binary", options, replace(pins, automatic=automatic, own={}))

    def with_pins(self, pins: Pins, **options: Any) -> Settings:
        """Change the pins, and perhaps options, of the innermost kind."""
        if self.of is not None:
            return replace(self, of=self.of.with_pins(pins, **options))
        return replace(self, options={**self.options, **options}, pins=self.pins and pins)

    def merged(self, others: Sequence[Settings], can_pin: Callable[[int], bool]) -> Settings:
        """Give the settings of a merge, or raise an error that names a difference.

        `can_pin` says whether the state at some place, counting this one as 0, has all its scores.
        """
        for other in others:
            self._check_alike(other)
        parts = [self, *others]
        fixed = reduce(np.union1d, [part.all_pins.thresholds for part in parts])
        added = np.setdiff1d(reduce(np.union1d, [part.all_pins.added for part in parts]), fixed)
        for place, part in enumerate(parts):
            if len(added) and not np.isin(added, part.grid.pins).all() and not can_pin(place):
                added = np.intersect1d(added, part.grid.pins)
        budgets = {part.get("max_buckets") for part in parts} - {None}
        options: dict[str, Any] = {"max_buckets": min(budgets)} if budgets else {}
        for name, precedence in _PRECEDENCE.items():
            if name in self.innermost.options:
                options[name] = min((part[name] for part in parts), key=precedence.index)
        return self.with_pins(replace(self.all_pins, thresholds=fixed, added=added), **options)

    def _check_alike(self, other: Settings) -> None:
        if self.kind != other.kind:
            raise _difference("of", self.kind, other.kind)
        for name, ours in self.options.items():
            theirs = other.options[name]
            # Both None and False take the scores as they are.
            alike = bool(ours) == bool(theirs) if name == "softmax" else ours == theirs
            if not alike and name not in _RESOLUTION:
                raise _difference(name, ours, theirs)
        if self.of is not None and other.of is not None:
            self.of._check_alike(other.of)
        elif self.pins is not None and other.pins is not None:
            for one, another in ((self, other), (other, self)):
                if not set(one.all_pins.thresholds.tolist()) <= set(another["thresholds"]):
                    raise _difference("thresholds", self["thresholds"], other["thresholds"])
            prints = self.pins.fingerprint, other.pins.fingerprint
            if prints[0] != prints[1]:
                raise _difference("the automatic pins of second_pass()", *prints)


def _difference(name: str, ours: Any, theirs: Any) -> ValueError:
    """Show two settings, or of two long lists, where they part."""
    contrast = f"{ours!r:.200} and {theirs!r:.200}"
    if isinstance(ours, tuple) and isinstance(theirs, tuple) and len(repr(ours + theirs)) > 200:
        contrast = f"{len(ours)} of them and {len(theirs)}"
        for i, (a, b) in enumerate(zip(ours, theirs, strict=False)):
            if a != b:
                contrast = f"{a!r:.100} and {b!r:.100} at position {i}"
                break
    text = "cannot merge accumulators that differ in {name}: {contrast}; {make_alike}"
    return ValueError(say(text, name=term(name), contrast=contrast))
