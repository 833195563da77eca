"""A monitor's settings: those that are fixed for its store, and those that may change."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from streamauc._accumulators.base.accumulator import Accumulator
from streamauc._accumulators.base.stateful import kind_of
from streamauc._accumulators.comparison.of_classes.settings import has_columns
from streamauc._accumulators.grouped.accumulator import GroupedAccumulator
from streamauc._accumulators.scores import ScoreAccumulator
from streamauc._caching import cached
from streamauc._format.container import Tree
from streamauc._format.saved_settings import decode_labels, encode_settings
from streamauc._inputs import times
from streamauc._inputs.labels import Label, as_label
from streamauc._inputs.options import as_count, as_flag
from streamauc._inputs.settings import Settings
from streamauc._messages import say
from streamauc._monitor.events.clock import USUAL_SKEW
from streamauc._monitor.events.codec import EventCodec
from streamauc._windows.sliding.window import SlidingWindow
from streamauc._windows.timed.window import TimeWindow

_LONGEST = times.MAX_SECONDS * times.SECOND
_MOST_PENDING = 1 << 40
_THIRTY_DAYS = 30 * 86_400 * times.SECOND
#: A sliding window has no panes of its own, so its store cuts `label_timeout` into this many.
_PANES_IN_TIMEOUT = 32


@dataclass(frozen=True)
class Rules:
    """The settings that may change, saved under their names. Durations are in microseconds."""

    label_timeout: int = _THIRTY_DAYS
    max_pending: int = 100_000_000
    max_skew: int | None = USUAL_SKEW
    wait_for_labels: bool = True

    def __post_init__(self) -> None:
        as_count(self.label_timeout, "label_timeout", _LONGEST)
        as_count(self.max_pending, "max_pending", _MOST_PENDING)
        as_flag(self.wait_for_labels, "wait_for_labels")
        if self.max_skew is not None:
            as_count(self.max_skew, "max_skew", _LONGEST)


def checked_rules(**given: Any) -> dict[str, Any]:
    """Check the arguments that a caller has given for `Rules`, and convert their units."""
    rules = dict(given)
    if "label_timeout" in given:
        rules["label_timeout"] = times.as_duration(given["label_timeout"], "label_timeout")
    if "max_pending" in given:
        rules["max_pending"] = as_count(given["max_pending"], "max_pending", _MOST_PENDING)
    if given.get("max_skew") is not None:
        rules["max_skew"] = times.as_duration(given["max_skew"], "max_skew")
    if "wait_for_labels" in given:
        rules["wait_for_labels"] = as_flag(given["wait_for_labels"], "wait_for_labels")
    return rules


@dataclass(frozen=True, eq=False)
class Setup:
    """The settings that give stored events and counts their meaning."""

    window: Settings
    #: The length of a pane. A sliding window has panes too, by which old events are deleted.
    step: int
    timeout_label: Label | None = None
    relabel: bool = True
    #: An accumulator of healthy rows. Any thread but the worker must use `copy_of_reference`.
    reference: Any = None
    #: If the window came with rows, the checksum of its bytes. A restart may pass that one again.
    seed: str | None = None

    @cached
    def codec(self) -> EventCodec:
        """The codec for this window's events."""
        return EventCodec(self.window)

    @property
    def is_timed(self) -> bool:
        """Whether the window is a time window, and not a sliding one."""
        return self.window.kind == TimeWindow._KIND

    def copy_of_reference(self) -> Any:
        """Copy the reference for another thread, without a lock that the worker might wait for."""
        if self.reference is None:
            return None
        return self.reference._holding(self.reference._value)

    def panes_in(self, *durations: str) -> int:
        """Give the number of panes in some of "span", "delay" and "keep" together."""
        return int(sum(self.window[name] for name in durations) // self.step)

    @cached
    def scores_window(self) -> Settings:
        """The settings of the predictions' scores, which are kept beside a reference.

        One pane is kept beyond the span, so that a whole span of complete ones can be judged.
        """
        window = self.window
        of: Any = ScoreAccumulator(max_buckets=window["max_buckets"], adaptive=window["adaptive"])
        if self.codec.is_grouped:
            of = GroupedAccumulator(of=of, max_groups=window["max_groups"])
        lengths = {"delay": times.Duration(0), "keep": window["step"]}
        return replace(window, options={**window.options, **lengths}, of=of._settings)

    def encode(self) -> Tree:
        """Give these settings for the store, or for a saved state."""
        return {
            "window": encode_settings(self.window, self.window.labels),
            "step": self.step,
            "timeout_label": self.timeout_label,
            "relabel": self.relabel,
            "reference": None if self.reference is None else self.reference._encode(),
            "seed": self.seed,
        }

    @classmethod
    def decode(cls, tree: Tree) -> Setup:
        """Read what `encode` has given, and check it as a caller's settings are checked."""
        window = kind_of(tree["window"])._decode_settings(tree["window"])
        check_window(window)
        if decode_labels(tree["window"], window) != window.labels:
            raise ValueError("its window has a negative label, which belongs in its progress")
        reference = tree["reference"]
        setup = cls(
            window=window,
            step=as_count(window.get("step", tree["step"]), "step", _LONGEST),
            timeout_label=as_label(tree["timeout_label"], "timeout_label"),
            relabel=as_flag(tree["relabel"], "relabel"),
            reference=None if reference is None else from_tree(reference),
            seed=tree["seed"],
        )
        check_reference(setup)
        return setup


def from_tree(tree: Tree) -> Any:
    """Make the accumulator or window of a saved tree."""
    kind = kind_of(tree)
    return kind._holding(kind._decode(tree))


def step_for(window: Settings, rules: Rules) -> int:
    """Choose the length of a new store's panes."""
    return int(window.get("step", max(rules.label_timeout // _PANES_IN_TIMEOUT, 1)))


def check_window(window: Settings) -> None:
    """Refuse anything but a window that takes labels."""
    is_window = window.kind in (SlidingWindow._KIND, TimeWindow._KIND)
    if not is_window or window.innermost.kind == ScoreAccumulator._KIND:
        raise TypeError("window must be a SlidingWindow, or a TimeWindow with labels")
    if has_columns(window):
        raise TypeError(
            "a monitor compares only models of two classes; update the TimeWindow itself, or give "
            "each model a monitor"
        )


def check_reference(setup: Setup) -> None:
    """Refuse a reference that is empty, or that does not suit the window."""
    reference = setup.reference
    if reference is None:
        return
    if not setup.is_timed or setup.codec.kind != "binary":
        raise ValueError(
            say("a {reference} needs a time window of two classes, or of groups of those")
        )
    is_suitable = (
        isinstance(reference, Accumulator)
        and not isinstance(reference, TimeWindow)
        and reference._settings.innermost.kind in ("binary", ScoreAccumulator._KIND)
        and isinstance(reference, GroupedAccumulator) == setup.codec.is_grouped
    )
    if not is_suitable:
        wanted = "a BinaryAccumulator or a ScoreAccumulator"
        if setup.codec.is_grouped:
            wanted = "a GroupedAccumulator, since healthy groups differ"
        raise TypeError(f"for this window, reference must be {wanted}, not {reference!r:.60}")
    if reference.n == 0:
        raise ValueError(say("the {reference} has no rows; feed it healthy ones first"))


def check_rows_can_mature(setup: Setup, rules: Rules) -> None:
    """Refuse a span that would move past every row before its timeout had passed."""
    if not setup.is_timed or setup.timeout_label is None or rules.wait_for_labels:
        return
    if rules.label_timeout > (setup.panes_in("span", "delay") - 1) * setup.step:
        text = (
            "with {timeout_label}, a row counts only after {label_timeout}, when it would be too "
            "old for this window; leave {wait_for_labels} on, or set {delay} to {seconds:g} s, "
            "rounded up to whole steps"
        )
        raise ValueError(say(text, seconds=rules.label_timeout / times.SECOND))
