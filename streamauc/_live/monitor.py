"""Joins predictions with late labels, files them in a window, and checks alerts."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from streamauc._format.container import Tree
from streamauc._inputs import events, times
from streamauc._inputs.columns import Column
from streamauc._inputs.labels import Label, as_label
from streamauc._inputs.options import as_count, as_flag
from streamauc._inputs.settings import Settings
from streamauc._live import logged
from streamauc._live.alert_rules import Alert, decode_alert, encode_alert
from streamauc._live.alert_states import FIRING, AlertStates, announce
from streamauc._live.join import Join
from streamauc._live.progress import Draft, Progress
from streamauc._live.saved_join import decode_join, encode_join
from streamauc._live.sliding import SlidingWindow
from streamauc._live.timed import TimeWindow
from streamauc._messages import say
from streamauc._metrics.figures import AUC
from streamauc._shell import findings
from streamauc._shell.base import Shell, kind_of
from streamauc._warnings import EvictionWarning, warn

if TYPE_CHECKING:
    from typing_extensions import Self

_FEW_LATE = 100
_CLOCK = ("now", "live", "last_label", "unchecked")


class MonitorSnapshot(NamedTuple):
    """A monitor at one moment.

    Attributes:
        window: A copy of its window.
        counts: What had become of every event.
        alert_states: Each alert's state, by name.
    """

    window: Any
    counts: dict[str, int]
    alert_states: dict[str, str]


class Monitor(Shell[Progress]):
    """Joins each prediction with its label, in either order, under the prediction's time.

    An event costs O(log max_pending). Threads may log and read at once. A call that raises, for a
    bad event or any other reason, has logged all of its events or none.

    Args:
        window: A window of two classes, which takes the rows. It is used as it is, not copied.
        label_timeout: How long an event waits for its partner: a timedelta or seconds.
        max_pending: The most ids that wait. Past it some are evicted, with a warning.
        timeout_label: The label of a prediction that times out, as with clicks. Every row then
            counts only once its timeout has passed, so that early positives cannot bias results.
        alerts: From `streamauc.alerts`. Their thresholds are pinned in the window.

    Example:
        >>> monitor = Monitor(SlidingWindow(1000), label_timeout=3600)
        >>> monitor.log_predictions(["a", "b", "c"], [0.2, 0.9, 0.4])
        >>> monitor.log_labels(["b", "a"], [1, 0])
        >>> summary = monitor.summary()
        >>> summary["auc"], summary["matched"], summary["waiting"]
        (1.0, 2.0, 1.0)
    """

    _KIND = "monitor"

    def __init__(
        self,
        window: SlidingWindow | TimeWindow,
        *,
        label_timeout: timedelta | float,
        max_pending: int = 1_000_000,
        timeout_label: float | str | None = None,
        alerts: Iterable[Alert] = (),
    ) -> None:
        timeout = times.as_duration(label_timeout, "label_timeout")
        self._begin(
            _attached(window, timeout, max_pending, timeout_label, AlertStates.of(alerts, {}))
        )

    def _make_locks(self) -> None:
        self._announcer = threading.Lock()

    @property
    def _lock(self) -> Any:  # type: ignore[override]
        """One lock for both keeps them in step, even for those who read the window itself."""
        return self._value.window._lock

    def _run(self, work: Callable[[Draft], object]) -> None:
        with self._value.window._lock:
            before = self._value
            work(draft := Draft(before))
            # One statement, so that no signal or exception can come between the two.
            before.window._value, self._value = draft.finished()
        if draft.alerts.news or draft.alerts.crowded:
            self._announce()
        counts, earlier = draft.join.counts, before.join.counts
        if counts["evicted"] > earlier["evicted"]:
            text = (
                "over {max_pending}={most:,} ids are waiting, so some are evicted, which can bias "
                "results; raise {max_pending}, shorten {label_timeout}, or log a sample of the ids"
            )
            warn(say(text, most=self.max_pending), EvictionWarning)
        if counts["late"] > max(earlier["late"], counts["matched"] + counts["evicted"], _FEW_LATE):
            text = (
                "more events come too late than are matched, which can bias results; check the "
                "senders' clocks, raise {label_timeout}, or set {delay} to keep rows longer"
            )
            warn(say(text), UserWarning)

    def _announce(self) -> None:
        """Make the calls in order, on one thread at a time, and leave them to any that is at it."""
        while self._value.alerts.news and not self._announcer.locked():
            with self._announcer:
                with self._lock:
                    news = self._value.alerts.news
                    self._commit(_with_alerts, {"news": news[1:]})
                for alert, event in news[:1]:
                    announce(alert, event)
        if (table := self._value.alerts.crowded) is not None:
            self._commit(_with_alerts, {"crowded": None})
            findings.in_table(AUC, table).checked_value()

    def log_prediction(
        self, id: Any, score: Any, *, timestamp: Any = None, sample_weight: Any = None
    ) -> None:
        """Log a score, to wait for its label.

        Args:
            id: An integer, a string, a UUID or a tuple of those.
            score: The model's score.
            timestamp: When it was made; by default, now.
            sample_weight: The row's weight.
        """
        event = events.as_id(id), events.as_score(score), events.as_weight(sample_weight)
        self._predictions([event], [times.as_time(timestamp)], timestamp is None)

    def log_predictions(
        self, ids: Any, scores: Any, *, timestamp: Any = None, sample_weight: Any = None
    ) -> None:
        """Log several scores.

        Args:
            ids: An id for each.
            scores: The model's scores.
            timestamp: A time for each, or one for all; by default, now.
            sample_weight: A weight for each.
        """
        column = Column(scores, "scores")
        parts = logged.scores_of(column), logged.weights_of(column, sample_weight)
        batch = list(zip(logged.ids_for(ids, column), *parts, strict=True))
        self._predictions(batch, logged.times_of(column, timestamp), timestamp is None)

    def _predictions(self, batch: list[Any], stamps: list[int], live: bool) -> None:
        def work(draft: Draft) -> None:
            draft.check_jumps(stamps)
            for (key, score, weight), time in zip(batch, stamps, strict=True):
                draft.prediction(key, score, weight, time, live)

        self._run(work)

    def log_label(
        self, id: Any, label: Any, *, timestamp: Any = None, received: Any = None
    ) -> None:
        """Log a label, before or after its prediction.

        Args:
            id: The prediction's id.
            label: The true label.
            timestamp: When it came. The default is now, or if predictions carry their own times,
                the newest of those.
            received: When it came by the wall clock, if that is ahead of the monitor's time. It
                tells `NoLabels` that labels are still coming, and does not move time.
        """
        key, time = events.as_id(id), None if timestamp is None else times.as_time(timestamp)

        def work(draft: Draft) -> None:
            known = draft.class_of(label)
            draft.check_jumps([] if time is None else [time])
            draft.label(key, known, time)
            draft.received(received)

        self._run(work)

    def log_labels(self, ids: Any, labels: Any, *, timestamp: Any = None) -> None:
        """Log several labels.

        Args:
            ids: The predictions' ids.
            labels: A true label for each.
            timestamp: A time for each, or one for all. The default is as in `log_label`.
        """
        column = Column(labels, "labels")
        stamps = [] if timestamp is None else logged.times_of(column, timestamp)
        keys = logged.ids_for(ids, column)

        def work(draft: Draft) -> None:
            classes = draft.classes(column.read(0, column.size))
            draft.check_jumps(stamps)
            for i, key in enumerate(keys):
                draft.label(key, classes[i], stamps[i] if stamps else None)

        self._run(work)

    def log_row(
        self,
        id: Any,
        score: Any,
        label: Any,
        *,
        timestamp: Any = None,
        sample_weight: Any = None,
        received: Any = None,
    ) -> None:
        """Log a prediction that comes with its label. However old it is, it cannot time out.

        Args:
            id: As in `log_prediction`.
            score: The model's score.
            label: The true label.
            timestamp: When the prediction was made; by default, now.
            sample_weight: The row's weight.
            received: As in `log_label`.
        """
        event = events.as_id(id), events.as_score(score), events.as_weight(sample_weight)
        time = times.as_time(timestamp)

        def work(draft: Draft) -> None:
            known = draft.class_of(label)
            draft.check_jumps([time])
            draft.pair(*event, known, time, timestamp is None)
            draft.received(received)

        self._run(work)

    def advance(self, timestamp: Any = None) -> None:
        """Move time on. Call it regularly, or a quiet stream stands still.

        Args:
            timestamp: The time that it is; by default, now.
        """
        self._run(lambda draft: draft.advance(times.as_time(timestamp)))

    def check_alerts(self) -> None:
        """Judge the window now, as at the end of a stream, without waiting for the next check."""
        self._run(Draft.check)

    def check_silence(self, duration: timedelta | float) -> None:
        """Judge `NoLabels` by your own clock, without moving time, as while a replay is stalled.

        Args:
            duration: How long no label has come: a timedelta or seconds.
        """
        silence = times.as_duration(duration, "duration", zero=True)

        def work(draft: Draft) -> None:
            draft.alerts = draft.alerts.after_silence(silence, times.now())

        self._run(work)

    def counts(self) -> dict[str, int]:
        """Return what has become of every event.

        predictions + labels = 2 x matched + waiting + expired + evicted + duplicate + late.
        """
        return self._value.join.counts.copy()

    def snapshot(self) -> MonitorSnapshot:
        """Return the window, the counts and the alerts' states, all of one moment."""
        with self._lock:
            return MonitorSnapshot(self.window.copy(), self.counts(), self.alert_states)

    def summary(self, *, threshold: float | None = None) -> dict[str, float]:
        """Give the main figures as plain floats, all of one moment.

        Args:
            threshold: Also give every count and rate of the window at this score.

        Returns:
            The window's summary, the `counts`, and `alerts_firing`.
        """
        with self._lock:
            own = self.counts() | {"alerts_firing": [*self.alert_states.values()].count(FIRING)}
            figures = self.window.summary(threshold=threshold)
        return {**figures, **{name: float(count) for name, count in own.items()}}

    @property
    def window(self) -> Any:
        """The window that takes the rows."""
        return self._value.window

    @property
    def label_timeout(self) -> timedelta:
        """How long an event waits for its partner."""
        return timedelta(microseconds=self._value.join.timeout)

    @property
    def max_pending(self) -> int:
        """The most ids that wait."""
        return self._value.join.limit

    @property
    def timeout_label(self) -> Label | None:
        """The label of a prediction that times out, or None if it is dropped."""
        return self._value.timeout_label

    @property
    def now(self) -> float | None:
        """The monitor's time in epoch seconds, or None before the first event."""
        return None if (now := self._value.now) is None else now / times.SECOND

    @property
    def silence(self) -> float:
        """The seconds since the last label, by the monitor's time."""
        progress = self._value
        return max((progress.now or 0) - progress.last_label, 0) / times.SECOND

    @property
    def alert_states(self) -> dict[str, str]:
        """Whether each alert is "ok", "firing" or has "insufficient_data", by its name."""
        return dict(self._value.alerts.states)

    @property
    def alerts(self) -> tuple[Alert, ...]:
        """The alerts. A checkpoint has no callbacks, so set them again. States go by name."""
        return self._value.alerts.alerts

    @alerts.setter
    def alerts(self, alerts: Iterable[Alert]) -> None:
        self._run(lambda draft: draft.watch_for(AlertStates.of(alerts, draft.alerts.states)))

    def reset(self) -> Self:
        """Forget all events and the window's rows, and keep the settings and alerts.

        Returns:
            This monitor.
        """
        with self._lock:
            window = self.window
            window._value, self._value = _readied(
                self._emptied(self._value), window._emptied(window._value)
            )
        return self

    # What the shell needs

    @property
    def _settings(self) -> Settings:
        names = "label_timeout", "max_pending", "timeout_label"
        return Settings(self._KIND, {name: getattr(self, name) for name in names})

    def _emptied(self, value: Progress) -> Progress:
        join = Join(value.join.timeout, value.join.limit, value.join.timeout_label)
        return Progress(value.window, value.timeout_label, join, AlertStates.of(self.alerts, {}))

    def _copied(self) -> Progress:
        with self._lock:
            value = self._value
            alerts = AlertStates.of(self.alerts, value.alerts.states)
            return value._replace(window=value.window.copy(), join=value.join.copy(), alerts=alerts)

    def _encode(self) -> Tree:
        with self._lock:
            value = self._value
            window, join = value.window._encode(), encode_join(value.join)
        return {
            "kind": self._KIND,
            "window": window,
            "label_timeout": value.join.timeout,
            "max_pending": value.join.limit,
            "timeout_label": value.timeout_label,
            "alerts": list(map(encode_alert, value.alerts.alerts)),
            "alert_states": value.alerts.states,
            "clock": {name: getattr(value, name) for name in _CLOCK},
            **join,
        }

    @classmethod
    def _decode(cls, tree: Tree) -> Progress:
        kind, clock = kind_of(tree["window"]), tree["clock"]
        value = _attached(
            kind._holding(kind._decode(tree["window"])),
            as_count(tree["label_timeout"], "label_timeout", 1 << 62),
            tree["max_pending"],
            tree["timeout_label"],
            AlertStates.of(map(decode_alert, tree["alerts"]), tree["alert_states"]),
        )
        decode_join(value.join, tree)
        return value._replace(
            now=None if clock["now"] is None else int(clock["now"]),
            live=as_flag(clock["live"], "live"),
            last_label=int(clock["last_label"]),
            unchecked=int(clock["unchecked"]),
        )

    def __repr__(self) -> str:
        counts = " ".join(f"{name}={count}" for name, count in self.counts().items())
        return f"<Monitor {counts} window={self.window!r}>"


def _with_alerts(value: Progress, changes: dict[str, Any]) -> Progress:
    return value._replace(alerts=replace(value.alerts, **changes))


def _attached(window: Any, timeout: int, limit: Any, label: Any, alerts: AlertStates) -> Progress:
    """Start a monitor, and ready its window for it."""
    timed, label = isinstance(window, TimeWindow), as_label(label, "timeout_label")
    if not (window._settings.holds_binary if timed else isinstance(window, SlidingWindow)):
        raise TypeError(
            f"window must be a SlidingWindow, or a TimeWindow of two classes, not {window!r:.100}"
        )
    if timed and label is not None:
        span, step, delay = (window._settings[name] for name in ("span", "step", "delay"))
        if timeout > span + delay - step:
            text = (
                "with {timeout_label}, a row counts only after {label_timeout}, when it would be "
                "too old for this window; set {delay} to {seconds:g} s, rounded up to whole steps"
            )
            raise ValueError(say(text, seconds=timeout / times.SECOND))
    join = Join(timeout, as_count(limit, "max_pending", 1 << 40), None)
    with window._lock:
        window._value, value = _readied(Progress(window, label, join, alerts), window._value)
    return value


def _readied(value: Progress, rows: Any) -> tuple[Any, Progress]:
    """Teach a window's value the monitor's `timeout_label`, and its alerts' thresholds."""
    draft = Draft(value)
    draft.rows = rows
    if value.timeout_label is not None:
        try:
            (draft.join.timeout_label,) = draft.classes(np.array([value.timeout_label]))
        except ValueError as error:
            text = "{timeout_label} is not one of the window's labels: {why}"
            raise ValueError(say(text, why=error.args[0])) from None
    draft.watch_for(value.alerts)
    return draft.finished()
