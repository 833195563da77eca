"""The settings of an accumulator or a window: its constructor's arguments, checked once.

Settings nest as accumulators do. For `TimeWindow(of=GroupedAccumulator())`, the window's settings
hold those of the groups in `of`, and those hold the settings of a binary accumulator. The innermost
settings have the buckets' budget, the pins and the labels. Looking an option up searches inwards,
so `settings["max_buckets"]` works at any depth. The accumulator given as `of` is called a template.

`Settings.merged` decides whether accumulators can be merged, and which settings the result has.
"""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from streamauc._caching import cached
from streamauc._inputs.key_limits import CLASS_LIMIT, CLUSTERING_LIMIT, KeyLimit, group_limit
from streamauc._inputs.keys import ClassNumbers
from streamauc._inputs.labels import BinaryLabels, Ignored, as_ignored, as_label, shown_ignored
from streamauc._inputs.options import as_optional_flag
from streamauc._inputs.pins import Pins, as_pins
from streamauc._messages import say, term
from streamauc._sketch.cells import Grid

MIN_BUCKETS = 4
#: Stands for all of a kind's tables together, since None can be the key of one.
_POOLED: Any = object()


def _as_max_buckets(value: Any) -> int | None:
    """Check the budget of buckets. None means no limit."""
    if value is None:
        return None
    if not isinstance(value, numbers.Integral) or int(value) < MIN_BUCKETS:
        raise ValueError(
            f"max_buckets must be an integer of at least {MIN_BUCKETS}, or None to keep every "
            f"distinct score, not {value!r}"
        )
    return int(value)


#: The options that many kinds share, each with the function that checks it.
_SHARED_OPTIONS: dict[str, Callable[[Any], Any]] = {
    "max_buckets": _as_max_buckets,
    "adaptive": partial(as_optional_flag, name="adaptive"),
    "pos_label": partial(as_label, name="pos_label"),
    "ignore_label": as_ignored,
}
#: The options that say how finely scores are counted. Parts that differ in them can still merge.
_RESOLUTION_OPTIONS = ("max_buckets", "adaptive")
#: Where the parts of a merge differ in one of these options, the value listed first wins.
_PRECEDENCE = {"adaptive": (True, None, False), "softmax": (True, False, None)}
#: The value of `ignore_label` that skips nulls and nothing else.
_ONLY_NULLS = (None,)


@dataclass(frozen=True, eq=False)
class Settings:
    """The checked arguments of one kind of accumulator, and what follows from them."""

    #: The kind's name in the saved format, such as "binary".
    kind: str
    #: The constructor's arguments as plain values, by name. `thresholds` and `of` are not here.
    #: They are saved under these names, so to rename one is to change the format.
    options: Mapping[str, Any]
    #: The pins, or None for a kind that takes no `thresholds`.
    pins: Pins | None = None
    #: For groups and time windows, the settings of the template.
    of: Settings | None = None

    @classmethod
    def checked(cls, kind: str, /, **options: Any) -> Settings:
        """Make settings, and check the options that many kinds share. The caller checks others."""
        pins = None
        if "thresholds" in options:
            pins = Pins(thresholds=as_pins(options.pop("thresholds")))
        for name, check in _SHARED_OPTIONS.items():
            if name in options:
                options[name] = check(options[name])

        settings = cls(kind, options, pins)
        if "pos_label" in options and settings.labels.positive in settings.ignored:
            text = (
                "{ignore_label}={label!r} is the positive label; ignore another label, or set "
                "{pos_label}"
            )
            raise ValueError(say(text, label=settings.labels.positive))
        return settings

    # Looking up options

    def __getitem__(self, name: str) -> Any:
        """Return an option of this kind, or else of the template. Raise KeyError if none has it."""
        if name == "thresholds" and self.pins is not None:
            return tuple(self.pins.chosen.tolist())
        if name in self.options or self.of is None:
            return self.options[name]
        return self.of[name]

    def get(self, name: str, default: Any = None) -> Any:
        """Return an option, or `default` if neither this kind nor its template has it."""
        try:
            return self[name]
        except KeyError:
            return default

    def shown(self, name: str) -> Any:
        """Return an option as users see it, and could pass it to a constructor."""
        value = self[name]
        return shown_ignored(value) if name == "ignore_label" else value

    @property
    def innermost(self) -> Settings:
        """The settings of the kind that has no template. It has the buckets and the labels."""
        return self if self.of is None else self.of.innermost

    @cached
    def holds_binary(self) -> bool:
        """Whether the template is a binary accumulator."""
        return self.of is not None and self.of.kind == "binary"

    # What reading a batch needs

    @cached
    def labels(self) -> BinaryLabels:
        """The two labels as they are before any row has come."""
        return BinaryLabels(self.get("pos_label"))

    @cached
    def ignored(self) -> tuple[Ignored, ...]:
        """The labels in `ignore_label`, as a tuple of any length. None stands for any null."""
        labels = self.get("ignore_label")
        if labels is None:
            return ()
        return labels if isinstance(labels, tuple) else (labels,)

    @cached
    def class_numbers(self) -> ClassNumbers:
        """The number of each class, for a kind whose classes were listed beforehand."""
        return ClassNumbers(self["classes"])

    @cached
    def key_limits(self) -> dict[str, KeyLimit]:
        """The limit on each of "groups", "classes" and "clusterings" that rows can add to."""
        limits = {}
        if self.get("max_groups"):
            limits["groups"] = group_limit(self["max_groups"])
        # A confusion matrix with `classes=None` learns its classes from the rows. The default tells
        # that from a kind with no such option.
        if self.get("classes", default=()) is None:
            limits["classes"] = CLASS_LIMIT
        if self.get("folds"):  # Only a comparison has folds.
            limits["clusterings"] = CLUSTERING_LIMIT
        return limits

    # Pins and cells. Where a kind has several tables, `table` is one's number or its group's key.

    @cached
    def all_pins(self) -> Pins:
        """The pins of the innermost kind. They are empty if it takes none."""
        return self.innermost.pins or Pins()

    @cached
    def grid(self) -> Grid:
        """The grid that cuts the cells of every table, unless the table has further pins."""
        pins = self.all_pins
        adaptive = self.get("adaptive", default=False)
        return Grid.of(self.get("max_buckets"), pins.chosen, pins.automatic, adaptive=adaptive)

    def grid_of(self, table: Any) -> Grid:
        """Return the grid of one table, with any pins that only this table has."""
        further_pins = self.all_pins.by_table.get(table)
        if further_pins is None:
            return self.grid
        return replace(self.grid, pins=np.union1d(self.grid.pins, further_pins))

    def same_grid(self, other: Settings) -> bool:
        """Say whether both cut the same cells. `other` must be able to merge with these."""
        if any(self.get(name) != other.get(name) for name in _RESOLUTION_OPTIONS):
            return False
        return np.array_equal(self.grid.pins, other.grid.pins)

    def of_table(self, table: Any = _POOLED) -> Settings:
        """Return settings for a binary accumulator that holds one of this kind's tables.

        By default it is to hold the rows of all tables pooled, and gets no table's further pins.
        """
        options = {name: self[name] for name in _RESOLUTION_OPTIONS}
        has_two_labels = "pos_label" in self.innermost.options
        for name in ("pos_label", "ignore_label"):
            options[name] = self[name] if has_two_labels else None
        pins = self.all_pins
        automatic = np.union1d(pins.automatic, pins.by_table.get(table, ()))
        return Settings("binary", options, replace(pins, automatic=automatic, by_table={}))

    def with_pins(self, pins: Pins, **options: Any) -> Settings:
        """Return a copy in which the innermost kind has these pins, and any options given."""
        if self.of is not None:
            return replace(self, of=self.of.with_pins(pins, **options))
        new_pins = None if self.pins is None else pins
        return replace(self, options={**self.options, **options}, pins=new_pins)

    # Merging

    def merged(self, others: Sequence[Settings], can_pin: Callable[[int], bool]) -> Settings:
        """Return the settings of a merge, or raise an error that names a difference.

        Args:
            others: The settings of the other parts.
            can_pin: Takes the number of a part, counting this one as 0. It says whether that part
                still has all its distinct scores, and so can take new pins.
        """
        for other in others:
            _check_mergeable(self, other)
        parts = [self, *others]
        return self.with_pins(_merged_pins(parts, can_pin), **_merged_options(parts))


def _merged_pins(parts: Sequence[Settings], can_pin: Callable[[int], bool]) -> Pins:
    """Unite the parts' pins. An added pin is dropped if some part cannot be cut there."""
    thresholds = reduce(np.union1d, [part.all_pins.thresholds for part in parts])
    added = reduce(np.union1d, [part.all_pins.added for part in parts])
    added = np.setdiff1d(added, thresholds)
    for number, part in enumerate(parts):
        lacks_some = len(added) > 0 and not np.isin(added, part.grid.pins).all()
        if lacks_some and not can_pin(number):
            added = np.intersect1d(added, part.grid.pins)
    return replace(parts[0].all_pins, thresholds=thresholds, added=added)


def _merged_options(parts: Sequence[Settings]) -> dict[str, Any]:
    """Settle the options in which the parts may differ. The smallest budget wins."""
    options: dict[str, Any] = {}
    budgets = {part.get("max_buckets") for part in parts} - {None}
    if budgets:
        options["max_buckets"] = min(budgets)
    for name, precedence in _PRECEDENCE.items():
        if name in parts[0].innermost.options:
            values = [part[name] for part in parts]
            options[name] = min(values, key=precedence.index)
    if any(part.ignored == _ONLY_NULLS for part in parts):
        options["ignore_label"] = _ONLY_NULLS
    return options


def _check_mergeable(ours: Settings, theirs: Settings) -> None:
    """Raise an error that names the first difference which rules a merge out."""
    if ours.kind != theirs.kind:
        raise _cannot_merge("of", ours.kind, theirs.kind)
    if ours.options.get("template") != theirs.options.get("template"):
        # A comparison of classes or labels has its template's options among its own.
        kinds = [settings.options.get("template", "binary") for settings in (ours, theirs)]
        raise _cannot_merge("of", *kinds)
    for name, our_value in ours.options.items():
        if not _values_can_merge(name, our_value, theirs.options[name]):
            raise _cannot_merge(name, ours.shown(name), theirs.shown(name))

    if ours.of is not None and theirs.of is not None:
        _check_mergeable(ours.of, theirs.of)
    elif ours.pins is not None and theirs.pins is not None:
        _check_pins_mergeable(ours.pins, theirs.pins)


def _check_pins_mergeable(ours: Pins, theirs: Pins) -> None:
    """Raise an error unless each part has the other's `thresholds` and its automatic pins."""
    our_chosen = tuple(ours.chosen.tolist())
    their_chosen = tuple(theirs.chosen.tolist())
    we_have_theirs = set(theirs.thresholds.tolist()) <= set(our_chosen)
    they_have_ours = set(ours.thresholds.tolist()) <= set(their_chosen)
    if not (we_have_theirs and they_have_ours):
        raise _cannot_merge("thresholds", our_chosen, their_chosen)
    if ours.fingerprint != theirs.fingerprint:
        name = "the automatic pins of second_pass()"
        raise _cannot_merge(name, ours.fingerprint, theirs.fingerprint)


def _values_can_merge(name: str, ours: Any, theirs: Any) -> bool:
    """Say whether parts with these two values of an option can be merged."""
    if name in _RESOLUTION_OPTIONS:
        return True
    if name == "softmax":
        # Both None and False take the scores as they are.
        return bool(ours) == bool(theirs)
    if name == "ignore_label" and {ours, theirs} == {None, _ONLY_NULLS}:
        # A part that skips nothing has had no null, so it would be the same had it skipped those.
        return True
    return bool(ours == theirs)


def _cannot_merge(name: str, ours: Any, theirs: Any) -> ValueError:
    """Make the error for a setting that has these two values."""
    text = "cannot merge accumulators that differ in {name}: {contrast}; {make_alike}"
    return ValueError(say(text, name=term(name), contrast=_contrast(ours, theirs)))


def _contrast(ours: Any, theirs: Any) -> str:
    """Show two values. For two long tuples, show only the first place where they differ."""
    are_tuples = isinstance(ours, tuple) and isinstance(theirs, tuple)
    if not (are_tuples and len(repr(ours + theirs)) > 200):
        return f"{ours!r:.200} and {theirs!r:.200}"
    # The lengths may differ, which the last line reports.
    for position, (our_item, their_item) in enumerate(zip(ours, theirs, strict=False)):
        if our_item != their_item:
            return f"{our_item!r:.100} and {their_item!r:.100} at position {position}"
    return f"{len(ours)} of them and {len(theirs)}"
