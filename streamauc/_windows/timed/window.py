"""`TimeWindow`, the public class for the rows of the last so much event time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import numpy as np

from streamauc._accumulators import templates
from streamauc._accumulators.base.accumulator import (
    Accumulator,
    Contents,
    accumulator_of,
    empty_state,
)
from streamauc._accumulators.base.buffer import BufferedState
from streamauc._accumulators.base.saturation import SaturationCheck
from streamauc._accumulators.base.stateful import Setting
from streamauc._accumulators.binary.accumulator import BinaryAccumulator
from streamauc._accumulators.templates import ABSENT
from streamauc._arrays import Array, Floats
from streamauc._format.container import Tree
from streamauc._format.saved_counts import decode_count
from streamauc._inputs import times
from streamauc._inputs.batch import Batch
from streamauc._inputs.columns import on_device
from streamauc._inputs.events import usual_event
from streamauc._inputs.labels import BinaryLabels, IgnoreLabel
from streamauc._inputs.pins import as_pins
from streamauc._inputs.settings import Settings
from streamauc._messages import say
from streamauc._sketch.cells import ALWAYS_PINNED
from streamauc._warnings import warn
from streamauc._windows.base import Forwarded, MonitorLink, forwarded_attribute, with_binary_queries
from streamauc._windows.timed.history import ALL_GROUPS, history_of, of_group
from streamauc._windows.timed.state import Panes

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from typing_extensions import Self

MAX_PANES = 100_000
#: Up to this many late rows are never warned of.
_FEW_LATE = 100
_MAX_BUCKETS = templates.DefaultBudget(16_384)
#: These names are keys in the saved format.
_DURATIONS = ("span", "step", "delay", "keep")


def _timed_batch(settings: Settings, *arguments: Any, timestamp: Any, **options: Any) -> Batch:
    """Return the template's batch, with a time for each row."""
    batch = templates.template_batch(settings, *arguments, **options)
    return batch.by_time(settings, timestamp)


@with_binary_queries
class TimeWindow(Accumulator[Panes]):
    """The rows of the last `span` of event time, in panes of `step` aligned to the epoch.

    It has every query of its template, `window[key]` included, and merges and saves as any
    `Accumulator` does. Time moves only with the newest timestamp, or with `advance`. The first
    query after a change of pane merges O(log panes) states, amortised.

    Args:
        span: How much time the window covers. Like `delay` and `keep`, it is a timedelta or
            seconds, and a whole number of steps.
        step: The length of a pane.
        of: An empty accumulator that says what each pane holds; by default, two classes. It is
            copied. The last five arguments belong to it, so give them there.
        keep: Panes stay this long after they have left the span, for `history` alone.
        delay: The window ends this long before the newest pane. Newer panes are kept, so that
            their labels can mature, but not yet reported.
        max_buckets: For each pane, and for the window.
        adaptive: As for `BinaryAccumulator`.
        pos_label: As for `BinaryAccumulator`.
        ignore_label: As for `BinaryAccumulator`.
        thresholds: As for `BinaryAccumulator`.

    Example:
        >>> window = TimeWindow(span=120, step=60)
        >>> window = window.update([1, 0, 1, 0], [0.1, 0.2, 0.3, 0.6], timestamp=[0, 60, 70, 80])
        >>> window.auc(), window.update(1, 0.9, timestamp=125).auc()
        (0.25, 0.75)
    """

    _KIND = "time_window"
    _STATE = Panes
    _BATCH = _timed_batch

    #: Whether it has taken a time without a zone as UTC. The first such time is refused if it looks
    #: like the local time now. Later ones are not, since a replay may well pass through that time.
    _takes_utc = False
    #: Whether it was given a `keep`. If not, a monitor's store goes on with the one that it has.
    _names_keep = False
    #: The monitor that has this window now, and whether any ever had. The monitor sets both.
    _monitor: MonitorLink | None = None
    _was_monitored = False

    max_buckets = Setting[int | None]("The budget of each table, in a pane and in the window.")
    adaptive = BinaryAccumulator.adaptive
    pos_label = BinaryAccumulator.pos_label
    ignore_label = BinaryAccumulator.ignore_label
    thresholds = Setting[tuple[float, ...]]("All pinned thresholds, those of alerts included.")

    def __init__(
        self,
        span: timedelta | float,
        step: timedelta | float,
        *,
        of: Accumulator[Any] | None = None,
        keep: timedelta | float | None = None,
        delay: timedelta | float = 0,
        max_buckets: int | None = _MAX_BUCKETS,
        adaptive: bool | None = None,
        pos_label: float | str | None = None,
        ignore_label: IgnoreLabel = None,
        thresholds: ArrayLike = (),
    ) -> None:
        template = templates.template_settings(
            self._KIND,
            of,
            max_buckets=max_buckets,
            adaptive=adaptive,
            pos_label=pos_label,
            ignore_label=ignore_label,
            thresholds=thresholds,
        )
        settings = _checked_settings(
            template,
            span=times.as_duration(span, "span", zero=False),
            step=times.as_duration(step, "step", zero=False),
            delay=times.as_duration(delay, "delay", zero=True),
            keep=times.as_duration(0 if keep is None else keep, "keep", zero=True),
        )
        self._start(settings)
        self._names_keep = keep is not None

    @classmethod
    def _decode_settings(cls, tree: Tree) -> Settings:
        template = templates.decode_template_settings(tree)
        durations = {name: decode_count(tree[name]) for name in _DURATIONS}
        return _checked_settings(template, **durations)

    def update(
        self,
        y_true: Any = ABSENT,
        y_score: Any = ABSENT,
        sample_weight: Any = None,
        *,
        timestamp: Any = None,
        **options: Any,
    ) -> Self:
        """Add a batch or a single row, in any order of time.

        Args:
            y_true: As the template takes it.
            y_score: As the template takes it.
            sample_weight: A weight for each row.
            timestamp: Epoch seconds, datetimes or datetime64s: one for each row, or one for all.
                The default is now. Rows too old for the window are counted in `late`.
            **options: Any other arguments of the template's `update`, such as `groups`.

        Returns:
            This window.

        Raises:
            ValueError: If any value is bad, or a time is so odd that rows would be lost by it. None
                of the batch counts then.
        """
        is_first_without_zone = self._check_zone(timestamp)
        if self._monitor is not None:
            self._saturation.note(y_score)
            arguments = y_true, y_score, sample_weight
            self._through_monitor(TimeWindow.update, *arguments, timestamp=timestamp, **options)
        elif type(y_score) is not np.ndarray and sample_weight is None and not options:
            self._commit(self._with_event, y_true, y_score, timestamp)
        else:
            self._update(y_true, y_score, sample_weight, timestamp=timestamp, **options)
        if is_first_without_zone:
            self._takes_utc = True
        return self

    def _check_zone(self, timestamp: Any) -> bool:
        """Say whether this is the first time without a zone. If it is the local time, refuse it."""
        if type(timestamp) is float or self._takes_utc or not times.has_no_zone(timestamp):
            return False
        times.check_not_local(timestamp)
        return True

    def _with_event(
        self, contents: Contents, y_true: Any, y_score: Any, timestamp: Any
    ) -> Contents:
        """Take what may be a single row. A usual one is buffered without any call to NumPy."""
        buffered, context, staged = contents
        settings = buffered.settings
        row = usual_event(context.labels, y_true, y_score) if settings.holds_binary else None
        if row is None or staged.is_waiting:
            self._saturation.note(y_score)
            batch = _timed_batch(settings, y_true, y_score, None, timestamp=timestamp)
            return self._with_batch(contents, batch)

        pane = times.as_time(timestamp) // settings.options["step"]
        if pane != context.newest:
            times.check_new_panes(settings, context.newest, [pane], unstamped=timestamp is None)
            context = context.at(pane)
        return Contents(buffered.plus((*row, pane)), context, staged)

    def _with_batch(self, contents: Contents, batch: Batch) -> Contents:
        """Refuse a bad time at once even if the batch is staged, where the host can tell."""
        staged = contents.staged
        if on_device(batch.scores.flat) and batch.scores.size and not staged.has_unread_times:
            batch.check_pane(staged.newest_after(contents.context.newest))
        return super()._with_batch(contents, batch)

    def advance(self, timestamp: Any = None) -> Self:
        """Move time on while the stream is quiet. It never goes back.

        Args:
            timestamp: The time that it is; by default, now.

        Returns:
            This window.
        """
        is_first_without_zone = self._check_zone(timestamp)
        if self._monitor is not None:
            self._through_monitor(TimeWindow.advance, timestamp)
        else:
            pane = times.as_time(timestamp) // self._settings["step"]
            self._commit(lambda contents: _advanced(self._with_staged_counted(contents), pane))
        if is_first_without_zone:
            self._takes_utc = True
        return self

    def reset(self) -> Self:
        """Forget all rows and the time, and keep the settings and pins.

        Returns:
            This window.
        """
        self._takes_utc = False
        if self._monitor is None:
            return super().reset()
        self._saturation = SaturationCheck()
        self._monitor.clear()
        return self

    def merge(self, *others: Self) -> Self:
        """Add the rows of other windows. The result ends with the newest pane of any.

        Args:
            *others: As for any `Accumulator`.

        Returns:
            This window.
        """
        if self._monitor is None:
            return super().merge(*others)
        self._through_monitor(TimeWindow.merge, *others)
        return self

    def pin(self, thresholds: ArrayLike) -> Self:
        """Keep the counts at more thresholds exact from now on.

        Unlike those given at construction, these do not stop the window from merging. If a part of
        the merge lacks one and has shared buckets, the result lacks it too.

        Args:
            thresholds: A list of scores.

        Returns:
            This window.

        Raises:
            ValueError: If its rows share buckets already.
        """
        if self._monitor is None:
            self._pin(as_pins(thresholds), for_good=False)
        else:
            self._through_monitor(TimeWindow.pin, thresholds)
            self._monitor.refresh()
        return self

    def snapshot(self) -> Any:
        """Return the rows that are inside now, in an accumulator like the template."""
        state, labels = self._current()
        with self._lock:
            inside = accumulator_of(state.inside(), labels)
        is_mostly_late = state.late > max(state.rows - state.late, _FEW_LATE)
        if is_mostly_late and not self._settings["keep"]:
            newest_start = (state.newest or 0) * self._settings["step"]
            newest = np.datetime64(newest_start // times.SECOND, "s")
            warn(
                f"most rows were too old for the window, whose newest pane starts at {newest}Z, so "
                "its figures leave them out; check the clock of the rows that took it there",
                UserWarning,
            )
        return inside

    def history(self, *, group: Any = ALL_GROUPS, level: float = 0.95) -> dict[str, Array]:
        """Give each pane's metrics, ready for a DataFrame.

        Args:
            group: With groups inside, the key of one. By default the metrics are means over them.
            level: Of the AUC's confidence interval.

        Returns:
            Columns with a row for each pane, oldest first, from `keep` to the end of the span.
            They are `time` (the pane's start, in UTC), and the keys of the template's `figures`.
            A comparison also has each model's interval, such as `ci_lower/new`.
        """
        window, labels = self._current()
        numbers = range(window.retained.start, window.reported.stop)
        empty = window.empty
        states = {pane: state for pane, state in window.states() if pane in numbers}
        if group is not ALL_GROUPS:
            empty, states = of_group(empty, states, group)
        return history_of(empty, states, numbers, self._settings["step"], labels, level)

    def summary(self, *, threshold: float | None = None, **options: Any) -> dict[str, float]:
        """Give the template's summary of the rows inside, and count those outside.

        Args:
            threshold: For two classes, also give every count and rate at this score.
            **options: Any other arguments of the template's `summary`.

        Returns:
            The template's keys, and `delayed`, `aged_out` and `late`.
        """
        if threshold is not None:
            options["threshold"] = threshold
        # A copy cannot change between the queries, even if another thread adds rows.
        window = self.copy()
        state = window._state()
        inside = window.snapshot()
        delayed = state.rows - state.late - state.aged_out - inside.n
        return {
            **inside.summary(**options),
            "delayed": float(delayed),
            "aged_out": float(state.aged_out),
            "late": float(state.late),
        }

    @property
    def late(self) -> int:
        """The rows that were already too old for the window when they came."""
        return self._state().late

    @property
    def span(self) -> timedelta:
        """How much time the window covers."""
        return timedelta(microseconds=self._settings["span"])

    @property
    def step(self) -> timedelta:
        """The length of a pane."""
        return timedelta(microseconds=self._settings["step"])

    @property
    def delay(self) -> timedelta:
        """How long before the newest pane the window ends."""
        return timedelta(microseconds=self._settings["delay"])

    @property
    def keep(self) -> timedelta | None:
        """How long panes stay beyond the span, or None if they do not."""
        return timedelta(microseconds=self._settings["keep"]) or None

    @property
    def of(self) -> Any:
        """A new, empty accumulator like the one that each pane holds."""
        return templates.template_of(self._settings)

    def __getattr__(self, name: str) -> Any:
        return forwarded_attribute(self, name)

    __getitem__ = Forwarded("__getitem__")
    __contains__ = Forwarded("__contains__")
    __iter__ = Forwarded("__iter__")
    __len__ = Forwarded("__len__")

    def _shown(self) -> tuple[str, ...]:
        durations = [name for name in _DURATIONS if self._settings[name]]
        classes = ["positives", "negatives"] if self._settings.holds_binary else []
        return *durations, "n", *classes, "late"

    def _pin(self, thresholds: Floats, *, for_good: bool) -> None:
        """Pin more thresholds. See `with_pins` for `for_good`."""
        with self._lock:
            self._commit(self._with_staged_counted)
            self._commit(_pinned, thresholds, for_good)

    # In a monitor

    def _through_monitor(
        self, method: Callable[..., object], *arguments: Any, **options: Any
    ) -> None:
        """Call one of the window's methods so that its effect goes into the monitor's store."""
        assert self._monitor is not None

        def change(blank: TimeWindow) -> None:
            method(blank, *arguments, **options)
            # The store needs the rows now, and its thread must not be the one to read any tensors.
            blank._contents()

        self._monitor.change(change)

    def _contents(self) -> Contents:
        if self._monitor is not None:
            self._monitor.refresh()
        return super()._contents()

    def _current(self) -> tuple[Panes, BinaryLabels]:
        # Refreshing may call an alert's callback, which must not find the lock taken.
        contents = self._contents()
        with self._lock:
            state = contents.buffered.state()
            self._check_saturation(state)
            return state, contents.context.labels

    def _begin(self, value: Contents) -> Self:
        # A copy belongs to no monitor.
        self._monitor = None
        self._was_monitored = False
        return super()._begin(value)


class CannotPinError(ValueError):
    """A threshold cannot be pinned in rows that share buckets."""

    @classmethod
    def of(cls, thresholds: Floats) -> CannotPinError:
        """Return the error for these thresholds."""
        text = (
            "the window's rows already share buckets, so {new} cannot be pinned now; create "
            "the window with those in {pin_thresholds}"
        )
        return cls(say(text, new=thresholds.tolist()))


def with_pins(settings: Settings, thresholds: Floats, *, for_good: bool) -> Settings:
    """Give settings that have these pins too, or the same object if they have them already.

    With `for_good` they count as given to the constructor. Otherwise they are as `TimeWindow.pin`
    describes, and a merge may lose them.
    """
    pins = settings.all_pins
    new = np.setdiff1d(thresholds, settings.grid.pins)
    if for_good:
        fixed = np.union1d(pins.thresholds, np.setdiff1d(thresholds, ALWAYS_PINNED))
        changed = replace(pins, thresholds=fixed, added=np.setdiff1d(pins.added, fixed))
    else:
        changed = replace(pins, added=np.union1d(pins.added, new))
    if len(new) == 0 and len(changed.thresholds) == len(pins.thresholds):
        return settings
    return settings.with_pins(changed)


def _pinned(contents: Contents, thresholds: Floats, for_good: bool) -> Contents:
    """Return contents whose settings have these pins too."""
    old_settings = contents.buffered.settings
    settings = with_pins(old_settings, thresholds, for_good=for_good)
    if settings is old_settings:
        return contents
    state = contents.buffered.state()
    new_pins = np.setdiff1d(thresholds, old_settings.grid.pins)
    if len(new_pins) and not state.exact:
        raise CannotPinError.of(new_pins)
    return contents._replace(buffered=BufferedState(empty_state(settings).merged([state])))


def _advanced(contents: Contents, pane: int) -> Contents:
    """Return contents in which time has moved on to this pane."""
    context = contents.context.at(pane)
    if context is contents.context:
        return contents
    buffered = BufferedState(contents.buffered.state().advanced(pane))
    return Contents(buffered, context, contents.staged)


def _checked_settings(template: Settings, span: int, step: int, delay: int, keep: int) -> Settings:
    """Check that the durations, in microseconds, make a whole and bounded number of panes."""
    durations = {
        "span": times.Duration(span),
        "step": times.Duration(step),
        "delay": times.Duration(delay),
        "keep": times.Duration(keep),
    }
    if not span or not step or any(duration % step for duration in durations.values()):
        given = [
            f"{name} ({duration!r})"
            for name, duration in durations.items()
            if duration and name != "step"
        ]
        text = "{given} must be in whole multiples of {step} ({length!r})"
        raise ValueError(say(text, given=" and ".join(given), length=durations["step"]))
    pane_count = (span + delay + keep) // step
    if pane_count > MAX_PANES:
        raise ValueError(
            f"the window would have {pane_count:,} panes, over the limit of {MAX_PANES:,}; "
            "raise step"
        )
    return Settings(TimeWindow._KIND, durations, of=template)
