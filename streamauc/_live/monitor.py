"""Joins predictions with late labels, files them in a window, and checks alerts."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import numpy as np

from streamauc._format.container import State
from streamauc._inputs import events, times
from streamauc._inputs.columns import Column
from streamauc._inputs.labels import Label, as_label
from streamauc._inputs.options import as_count, as_flag
from streamauc._live import logged
from streamauc._live.alerts import Alert, MetricBelow, alert_from_state, alert_to_state
from streamauc._live.checkpoint import Checkpointed
from streamauc._live.engine import Engine
from streamauc._live.join import Join
from streamauc._live.join_state import fill_join, join_to_state
from streamauc._live.sliding import SlidingWindow
from streamauc._live.timed import TimeWindow
from streamauc._live.watch import FIRING, Watch
from streamauc._live.window import as_window
from streamauc._warnings import EvictionWarning, warn

if TYPE_CHECKING:
    from typing_extensions import Self

_FEW_LATE = 100
_WINDOWS = {kind._KIND: kind for kind in (SlidingWindow, TimeWindow)}


class Monitor(Checkpointed):
    """Joins each prediction with its label, in either order, under the prediction's time.

    >>> monitor = Monitor(SlidingWindow(1000), label_timeout=3600)
    >>> monitor.log_predictions(["a", "b", "c"], [0.2, 0.9, 0.4])
    >>> monitor.log_labels(["b", "a"], [1, 0])
    >>> summary = monitor.summary()
    >>> summary["auc"], summary["matched"], summary["waiting"]
    (1.0, 2.0, 1.0)

    Args:
        window: Takes the rows. It is used as it is, not copied.
        label_timeout: How long an event waits for its partner: a timedelta or seconds.
        max_pending: The most ids that wait. Past it some are evicted, with a warning.
        timeout_label: The label of a prediction that times out, as with clicks. Every row then
            counts only once its timeout has passed, so that early positives cannot bias results.
        alerts: From `streamauc.alerts`. Their thresholds are pinned in the window.

    An event costs O(log max_pending). Threads may log and read at once. A bad event or batch
    raises ValueError and changes nothing.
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
        super().__init__()
        timeout = times.as_duration(label_timeout, "label_timeout")
        self._start(as_window(window), timeout, max_pending, timeout_label, Watch(alerts, {}))

    def _start(
        self, window: Any, timeout: int, limit: int, timeout_label: Any, watch: Watch
    ) -> None:
        self._timeout_label, default = as_label(timeout_label, "timeout_label"), None
        labels = window._labels
        if self._timeout_label is not None:
            try:
                (default,), labels = logged.classes_of(np.array([self._timeout_label]), labels)
            except ValueError as error:
                raise ValueError(
                    f"timeout_label is not one of the window's labels: {error}"
                ) from None
        join = Join(timeout, as_count(limit, "max_pending", 1 << 40), default)
        self._engine = Engine(window, join, watch)
        _pin(window, watch)
        # One lock for both keeps them in step, even for those who read the window itself.
        window._labels, self._lock = labels, window._lock

    def log_prediction(
        self, id: Any, score: Any, *, timestamp: Any = None, sample_weight: Any = None
    ) -> None:
        """Log a score. `id` is an integer, a string, a UUID or a tuple of those."""
        event = events.as_id(id), events.as_score(score), events.as_weight(sample_weight)
        self._predictions([event], [times.as_time(timestamp)], timestamp is None)

    def log_predictions(
        self, ids: Any, scores: Any, *, timestamp: Any = None, sample_weight: Any = None
    ) -> None:
        """Log several scores, with one timestamp for each or one for all."""
        column = Column(scores, "scores")
        parts = logged.scores_of(column), logged.weights_of(column, sample_weight)
        batch = list(zip(logged.ids_for(ids, column), *parts, strict=True))
        self._predictions(batch, logged.times_of(column, timestamp), timestamp is None)

    def log_label(self, id: Any, label: Any, *, timestamp: Any = None) -> None:
        """Log a label. With no `timestamp` it comes now: in a replay, at the newest event time."""
        stamps = None if timestamp is None else [times.as_time(timestamp)]
        self._labels([events.as_id(id)], label, stamps, single=True)

    def log_labels(self, ids: Any, labels: Any, *, timestamp: Any = None) -> None:
        """Log several labels, with one timestamp for each or one for all."""
        column = Column(labels, "labels")
        stamps = None if timestamp is None else logged.times_of(column, timestamp)
        self._labels(
            logged.ids_for(ids, column), column.piece(0, column.size), stamps, single=False
        )

    def advance(self, timestamp: Any = None) -> None:
        """Move on to `timestamp`, or to now. Call it regularly, or a quiet stream stands still."""
        with self._lock:
            self._engine.advance(times.as_time(timestamp))
        self._engine.watch.announce()

    def _predictions(self, batch: list[Any], stamps: list[int], live: bool) -> None:
        with self._lock:
            engine, before = self._engine, self._losses()
            engine.check_jumps(stamps)
            for (key, score, weight), time in zip(batch, stamps, strict=True):
                engine.prediction(key, score, weight, time, live)
        self._afterwards(*before)

    def _labels(self, ids: list[Any], values: Any, stamps: list[int] | None, single: bool) -> None:
        with self._lock:
            engine, before = self._engine, self._losses()
            classes = self._accept(values, stamps or [], single)
            for i, key in enumerate(ids):
                engine.label(key, classes[i], None if stamps is None else stamps[i])
        self._afterwards(*before)

    def _log_pair(self, key: Any, score: Any, label: Any, timestamp: Any, weight: Any) -> None:
        """Log a prediction that comes with its label, however old it is."""
        event = events.as_id(key), events.as_score(score), events.as_weight(weight)
        time = times.as_time(timestamp)
        with self._lock:
            before, (accepted,) = self._losses(), self._accept(label, [time], single=True)
            self._engine.pair(*event, accepted, time, timestamp is None)
        self._afterwards(*before)

    def _accept(self, values: Any, stamps: list[int], single: bool) -> list[int]:
        """Check labels and their times, and give their classes."""
        window = self._engine.window
        labels = window._labels
        if single and (usual := events.usual_event(labels, values, 0.0)):
            classes = [int(usual[1])]
        else:
            values = events.single(values, "label") if single else values
            classes, labels = logged.classes_of(values, labels)
        self._engine.check_jumps(stamps)
        window._labels = labels
        return classes

    def _losses(self) -> tuple[int, int]:
        return self._engine.join.counts["evicted"], self._engine.join.counts["late"]

    def _afterwards(self, evicted: int, late: int) -> None:
        self._engine.watch.announce()
        counts = self._engine.join.counts
        if counts["evicted"] > evicted:
            warn(
                f"over max_pending={self.max_pending:,} ids are waiting, so some are evicted, "
                "which can bias results; raise max_pending, shorten label_timeout, or log a "
                "sample of the ids",
                EvictionWarning,
            )
        if counts["late"] > max(late, counts["matched"] + counts["evicted"], _FEW_LATE):
            warn(
                "more events come too late than are matched, which can bias results; check the "
                "senders' clocks, raise label_timeout, or set delay so that rows are kept longer",
                UserWarning,
            )

    def counts(self) -> dict[str, int]:
        """What has become of every event.

        predictions + labels = 2 x matched + waiting + expired + evicted + duplicate + late.
        """
        with self._lock:
            return self._engine.join.counts.copy()

    def summary(self, *, threshold: float | None = None) -> dict[str, float]:
        """The window's summary, the `counts`, and `alerts_firing`, all of one moment."""
        with self._lock:
            own = self.counts() | {"alerts_firing": [*self.alert_states.values()].count(FIRING)}
            figures = self._engine.window.summary(threshold=threshold)
        return figures | {name: float(count) for name, count in own.items()}

    @property
    def window(self) -> Any:
        return self._engine.window

    @property
    def label_timeout(self) -> timedelta:
        return timedelta(microseconds=self._engine.join.timeout)

    @property
    def max_pending(self) -> int:
        return self._engine.join.limit

    @property
    def timeout_label(self) -> Label | None:
        return self._timeout_label

    @property
    def alert_states(self) -> dict[str, str]:
        """By name: "ok", "firing" or "insufficient_data"."""
        with self._lock:
            return self._engine.watch.states.copy()

    @property
    def alerts(self) -> tuple[Alert, ...]:
        """A checkpoint has no callbacks, so set these after a load. States carry over by name."""
        return self._engine.watch.alerts

    @alerts.setter
    def alerts(self, alerts: Iterable[Alert]) -> None:
        with self._lock:
            watch = Watch(alerts, self._engine.watch.states)
            _pin(self.window, watch)
            self._engine.watch = watch

    def copy(self) -> Self:
        with self._lock:
            twin = self._blank()._load(self._state())
            twin.alerts = self.alerts
        return twin

    def _clear(self) -> None:
        join, watch = self._engine.join, Watch(self.alerts, {})
        self._start(self.window.reset(), join.timeout, join.limit, self._timeout_label, watch)

    def __repr__(self) -> str:
        counts = " ".join(f"{name}={count}" for name, count in self.counts().items())
        return f"<Monitor {counts} window={self.window!r}>"

    def _state(self) -> State:
        engine = self._engine
        return {
            "window": {"kind": engine.window._KIND, **engine.window._state()},
            "label_timeout": engine.join.timeout,
            "max_pending": engine.join.limit,
            "timeout_label": self._timeout_label,
            "alerts": list(map(alert_to_state, self.alerts)),
            "alert_states": engine.watch.states,
            "clock": {name: getattr(engine, name) for name in Engine.CLOCK},
            **join_to_state(engine.join),
        }

    def _restore(self, state: State) -> None:
        window = _WINDOWS[state["window"]["kind"]]._blank()._load(state["window"])
        timeout = as_count(state["label_timeout"], "label_timeout", 1 << 62)
        watch = Watch(map(alert_from_state, state["alerts"]), state["alert_states"])
        self._start(window, timeout, state["max_pending"], state["timeout_label"], watch)
        fill_join(self._engine.join, state)
        engine, clock = self._engine, state["clock"]
        engine.now = None if clock["now"] is None else int(clock["now"])
        engine.last_label, engine.unchecked = int(clock["last_label"]), int(clock["unchecked"])
        engine.live = as_flag(clock["live"], "live")


def _pin(window: Any, watch: Watch) -> None:
    rules = (alert._rule for alert in watch.alerts if isinstance(alert, MetricBelow))
    window._pin(np.array([rule["threshold"] for rule in rules]))
