"""Joins predictions with late labels, files them in a window, and checks alerts."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple

from streamauc._accumulators.binary import BinaryAccumulator
from streamauc._accumulators.grouped import GroupedAccumulator
from streamauc._accumulators.unlabelled import ScoreAccumulator
from streamauc._format.container import Tree
from streamauc._inputs import events, times
from streamauc._inputs.labels import Label
from streamauc._inputs.options import as_count
from streamauc._inputs.settings import Settings
from streamauc._messages import say
from streamauc._metrics.figures import AUC
from streamauc._monitor import event_forms, starting
from streamauc._monitor.alerts.rules import Alert
from streamauc._monitor.alerts.states import FIRING, AlertStates, announce
from streamauc._monitor.event_forms import Event
from streamauc._monitor.id_log import BOTH, LABELLED, PREDICTED, IdLog
from streamauc._monitor.join import Join
from streamauc._monitor.progress import Draft, Progress
from streamauc._monitor.saved_monitor import decode_monitor, encode_monitor
from streamauc._monitor.skew import Gate
from streamauc._shell import findings
from streamauc._shell.accumulator import Held, accumulator_of
from streamauc._shell.base import Shell
from streamauc._warnings import EvictionWarning, quietly, warn
from streamauc._windows.sliding import SlidingWindow
from streamauc._windows.timed import TimeWindow

if TYPE_CHECKING:
    from typing_extensions import Self

_FEW_LATE = 100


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

    An event costs amortised O(log max_pending). Threads may log and read at once. A call that
    raises, for a bad event or any other reason, has logged all of its events or none.

    Args:
        window: Takes the rows. It is used as it is, not copied. A time window may be `of` any kind
            with labels, and predictions and labels then have the form that this kind takes.
        label_timeout: How long an event waits for its partner: a timedelta or seconds.
        max_pending: The most ids that wait. Past it some are evicted, with a warning.
        timeout_label: The label of a prediction that times out, as with clicks. Every row then
            counts only once its timeout has passed, so that early positives cannot bias results.
        alerts: From `streamauc.alerts`. Their thresholds are pinned in the window.
        reference: An accumulator of healthy rows, to judge the scores by before labels come. It is
            copied. It is a `BinaryAccumulator` or a `ScoreAccumulator`, or for groups, one of those
            for each.
        relabel: Whether an id's last label within the timeout counts, and not its first. Every row
            then counts only once its timeout has passed.
        max_skew: An event further ahead than this waits until the next ones confirm its time, and
            is set aside if they do not: a timedelta or seconds.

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
        reference: BinaryAccumulator | ScoreAccumulator | GroupedAccumulator | None = None,
        relabel: bool = False,
        max_skew: timedelta | float | None = None,
    ) -> None:
        timeout = times.as_duration(label_timeout, "label_timeout")
        skew = None if max_skew is None else times.as_duration(max_skew, "max_skew")
        rules = timeout, max_pending, timeout_label, relabel
        self._begin(starting.attached(window, *rules, AlertStates.of(alerts, {}), reference, skew))

    def _make_locks(self) -> None:
        self._announcer = threading.Lock()

    @property
    def _lock(self) -> Any:  # type: ignore[override]
        """One lock for both keeps them in step, even for those who read the window itself."""
        return self._value.setup.window._lock

    def _run(self, work: Callable[[Draft], object]) -> None:
        with self._value.setup.window._lock:
            before = self._value
            work(draft := Draft(before))
            # One statement, so that no signal or exception can come between the two.
            before.setup.window._value, self._value = after = draft.finished()
        if draft.alerts.news or draft.alerts.crowded:
            self._announce()
        if draft.warning:
            warn(draft.warning, UserWarning)
        counts, earlier = draft.join.counts, before.join.counts
        if draft.gate and before.gate and draft.gate.skewed != before.gate.skewed:
            counts, earlier = after[1].counts(), before.counts()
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
        self,
        id: Any,
        score: Any,
        *,
        timestamp: Any = None,
        sample_weight: Any = None,
        group: Any = None,
        cluster: Any = None,
    ) -> None:
        """Log a score, to wait for its label.

        Args:
            id: An integer, a string, a UUID or a tuple of those.
            score: The model's score. For classes, one for each; for a comparison, a dict by model.
            timestamp: When it was made; by default, now.
            sample_weight: The row's weight.
            group: For a window of groups, the row's key, which may be a tuple.
            cluster: For a comparison, the row's user, or whatever else ties rows together.
        """
        key, time = events.as_id(id), times.as_time(timestamp)

        def work(draft: Draft) -> None:
            values = _one_prediction(draft, score, sample_weight, group, cluster)
            draft.check_jump(time)
            draft.take(Event(PREDICTED, key, time, timestamp is None, values, None))

        self._run(work)

    def log_predictions(
        self,
        ids: Any,
        scores: Any,
        *,
        timestamp: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        clusters: Any = None,
    ) -> None:
        """Log several scores.

        Args:
            ids: An id for each.
            scores: The model's scores, as the window's `update` takes them.
            timestamp: A time for each, or one for all; by default, now.
            sample_weight: A weight for each.
            groups: For a window of groups, as its `update` takes them.
            clusters: For a comparison, the same.
        """
        count = len(keys := event_forms.ids_of(ids))
        weights = event_forms.weights_of(count, sample_weight)
        stamps = event_forms.times_of(count, timestamp)

        def work(draft: Draft) -> None:
            values = draft.predictions(count, scores, groups=groups, clusters=clusters)
            draft.check_jumps(stamps)
            draft.take_all(PREDICTED, keys, values | weights, stamps, timestamp is None)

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
            known = draft.label(label)
            draft.check_jump(time)
            draft.take(Event(LABELLED, key, time, False, {}, known))
            draft.received(received)

        self._run(work)

    def log_labels(self, ids: Any, labels: Any, *, timestamp: Any = None) -> None:
        """Log several labels.

        Args:
            ids: The predictions' ids.
            labels: A true label for each.
            timestamp: A time for each, or one for all. The default is as in `log_label`.
        """
        count = len(keys := event_forms.ids_of(ids))
        stamps = None if timestamp is None else event_forms.times_of(count, timestamp)

        def work(draft: Draft) -> None:
            known = draft.labels(count, labels)
            if stamps is not None:
                draft.check_jumps(stamps)
            draft.take_all(LABELLED, keys, {"label": known}, stamps, False)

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
        group: Any = None,
        cluster: Any = None,
    ) -> None:
        """Log a prediction that comes with its label. However old it is, it cannot time out.

        Args:
            id: As in `log_prediction`; or None, and then no duplicate can be told.
            score: The model's score.
            label: The true label.
            timestamp: When the prediction was made; by default, now.
            sample_weight: The row's weight.
            received: As in `log_label`.
            group: As in `log_prediction`.
            cluster: As in `log_prediction`.
        """
        key, time = None if id is None else events.as_id(id), times.as_time(timestamp)

        def work(draft: Draft) -> None:
            values = _one_prediction(draft, score, sample_weight, group, cluster)
            known = draft.label(label)
            draft.check_jump(time)
            draft.take(Event(BOTH, key, time, timestamp is None, values, known))
            draft.received(received)

        self._run(work)

    def flush(self) -> None:
        """At the end of a stream, take the events that `max_skew` holds, unless contradicted."""
        self._run(Draft.flush)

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

        predictions + labels = 2 x matched + waiting + expired + evicted + duplicate + late. With
        `max_skew`, `skewed` tells how many of the late ones it set aside.
        """
        return self._value.counts()

    def scores(self) -> Any:
        """Return the scores of the newest span, with a label or not. It needs a `reference`.

        They are in a `ScoreAccumulator`, or for groups, in a `GroupedAccumulator` of those.
        """
        with self._lock:
            value = self._value
            if value.scores is None:
                raise ValueError("scores are kept only beside a reference; pass reference=")
            panes = value.scores.buffered.state()
            panes = (
                panes if value.now is None else panes.advanced(value.now // panes.settings["step"])
            )
            return accumulator_of(panes.inside(), value.scores.seen.labels)

    def snapshot(self) -> MonitorSnapshot:
        """Return the window, the counts and the alerts' states, all of one moment."""
        with self._lock:
            return MonitorSnapshot(self.window.copy(), self.counts(), self.alert_states)

    def summary(self, *, threshold: float | None = None) -> dict[str, float]:
        """Give the main figures as plain floats, all of one moment.

        Args:
            threshold: Also give every count and rate of the window at this score.

        Returns:
            The window's summary, the `counts`, and `alerts_firing`. With a reference, also
            `score_psi` and `score_ks`, and if that has labels, the estimate `expected_auc`.
        """
        with self._lock:
            own = self.counts() | {"alerts_firing": [*self.alert_states.values()].count(FIRING)}
            figures = self.window.summary(threshold=threshold)
            if (reference := self._value.setup.reference) is not None:
                both = [self.scores(), reference]
                scores, healthy = (x.overall() for x in both) if self._grouped else both
                figures |= quietly(scores.beside, healthy)
        return {**figures, **{name: float(count) for name, count in own.items()}}

    @property
    def window(self) -> Any:
        """The window that takes the rows."""
        return self._value.setup.window

    @property
    def label_timeout(self) -> timedelta:
        """How long an event waits for its partner."""
        return timedelta(microseconds=self._value.join.rules.timeout)

    @property
    def max_pending(self) -> int:
        """The most ids that wait. It can be raised."""
        return self._value.join.rules.limit

    @max_pending.setter
    def max_pending(self, most: int) -> None:
        def work(draft: Draft) -> None:
            rules = draft.join.rules
            draft.join.rules = rules._replace(
                limit=as_count(most, "max_pending", 1 << 40, rules.limit)
            )

        self._run(work)

    @property
    def relabel(self) -> bool:
        """Whether an id's last label counts."""
        return self._value.join.rules.relabel

    @property
    def max_skew(self) -> timedelta | None:
        """How far ahead an event may be without being confirmed, or None. It can be changed."""
        return None if (gate := self._value.gate) is None else timedelta(microseconds=gate.skew)

    @max_skew.setter
    def max_skew(self, skew: timedelta | float) -> None:
        def work(draft: Draft) -> None:
            gate = draft.gate or Gate(0)
            draft.gate = gate._replace(skew=times.as_duration(skew, "max_skew"))

        self._run(work)

    @property
    def reference(self) -> Any:
        """A copy of the healthy rows, or None."""
        return (reference := self._value.setup.reference) and reference.copy()

    @property
    def _grouped(self) -> bool:
        return self._value.setup.forms.grouped

    @property
    def timeout_label(self) -> Label | None:
        """The label of a prediction that times out, or None if it is dropped."""
        return self._value.setup.timeout_label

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
    def firing_groups(self) -> dict[str, list[Any]]:
        """For each alert with `per_group`, by its name, the groups for which it is firing."""
        return {name: sorted(keys) for name, keys in self._value.alerts.firing.items()}

    @property
    def alerts(self) -> tuple[Alert, ...]:
        """The alerts. A checkpoint has no callbacks, so set them again. States go by name."""
        return self._value.alerts.alerts

    @alerts.setter
    def alerts(self, alerts: Iterable[Alert]) -> None:
        self._run(lambda draft: draft.watch_for(draft.alerts.handed_to(alerts)))

    def reset(self) -> Self:
        """Forget all events and the window's rows, and keep the settings and alerts.

        Returns:
            This monitor.
        """
        with self._lock:
            window = self.window
            window._value, self._value = starting.readied(
                self._emptied(self._value), window._emptied(window._value)
            )
        return self

    # What the shell needs

    @property
    def _settings(self) -> Settings:
        names = "label_timeout", "max_pending", "timeout_label"
        return Settings(self._KIND, {name: getattr(self, name) for name in names})

    def _emptied(self, value: Progress) -> Progress:
        skew = None if value.gate is None else value.gate.skew
        return starting.empty(value.setup, value.join.rules, AlertStates.of(self.alerts, {}), skew)

    def _copied(self) -> Progress:
        value, contents = self._frozen()
        join = Join(value.join.rules, IdLog(contents), value.join.counts.copy())
        return value._replace(join=join, alerts=value.alerts.handed_to(value.alerts.alerts))

    def _encode(self) -> Tree:
        return encode_monitor(*self._frozen())

    def _frozen(self) -> tuple[Progress, Any]:
        """Give its value with a window of its own, and its join's contents. Only this blocks."""
        with self._lock:
            value = self._value
            setup = value.setup._replace(window=value.setup.window.copy())
            scores = value.scores and Held.of(value.scores.buffered.state())
            return value._replace(setup=setup, scores=scores), value.join.log.contents()

    @classmethod
    def _decode(cls, tree: Tree) -> Progress:
        return decode_monitor(tree)

    def __repr__(self) -> str:
        counts = " ".join(f"{name}={count}" for name, count in self.counts().items())
        return f"<Monitor {counts} window={self.window!r}>"


def _with_alerts(value: Progress, changes: dict[str, Any]) -> Progress:
    return value._replace(alerts=replace(value.alerts, **changes))


def _one_prediction(
    draft: Draft, score: Any, weight: Any, group: Any, cluster: Any
) -> dict[str, Any]:
    if draft.setup.forms.plain and group is None and cluster is None:
        values = {"score": events.as_score(score)}
    else:
        given = {"groups": group, "clusters": cluster}
        keys = {name: event_forms.objects([key]) for name, key in given.items() if key is not None}
        values = event_forms.values_at(draft.predictions(1, event_forms.as_batch(score), **keys), 0)
    return values if weight is None else values | {"weight": events.as_weight(weight)}
