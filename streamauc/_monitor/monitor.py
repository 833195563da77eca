"""The public `Monitor`. It joins predictions with late labels, counts rows, and checks alerts.

Its methods only pass each call on: to `CallChecker` to be checked, and to `Dispatcher` to be run on
the store. Its `_value` is the `StoreClient`, which unlike other values of a `Stateful` changes in
place. The store's transactions keep each change whole.
"""

from __future__ import annotations

import atexit
import contextlib
import json
import os
import sys
import weakref
from collections.abc import Callable, Iterable
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from streamauc._accumulators.base.accumulator import Contents, empty_state
from streamauc._accumulators.base.loading import load
from streamauc._accumulators.base.saturation import SaturationCheck
from streamauc._accumulators.base.stateful import Stateful, position_text
from streamauc._accumulators.binary.accumulator import BinaryAccumulator
from streamauc._accumulators.grouped.accumulator import GroupedAccumulator
from streamauc._accumulators.scores import ScoreAccumulator
from streamauc._accumulators.templates import ABSENT
from streamauc._arrays import Array
from streamauc._format import files
from streamauc._format.container import SavedStateError, Tree
from streamauc._inputs import times
from streamauc._inputs.labels import Label, as_label
from streamauc._inputs.options import as_flag
from streamauc._inputs.settings import Settings
from streamauc._monitor import reports
from streamauc._monitor.alerts.base import Alert
from streamauc._monitor.alerts.on_labels import MetricBelow
from streamauc._monitor.alerts.states import AlertStates
from streamauc._monitor.events.codec import PredictionArguments
from streamauc._monitor.events.outcomes import PROBLEM_KINDS
from streamauc._monitor.events.records import MIN_TIME
from streamauc._monitor.persistence import opening, saving
from streamauc._monitor.persistence.upgrade import upgrade_monitor
from streamauc._monitor.pipeline import alert_checks, ingest, subscribers, window_changes
from streamauc._monitor.process.calls import CallChecker, CheckedCall
from streamauc._monitor.process.client import StoreClient
from streamauc._monitor.process.dispatch import Dispatcher
from streamauc._monitor.process.forks_and_signals import commit_on_sigterm
from streamauc._monitor.reports import Coverage
from streamauc._monitor.store.contents import Store
from streamauc._monitor.store.settings import Rules, Setup, check_window, checked_rules
from streamauc._monitor.window_link import WindowLink
from streamauc._sketch.key_arrays import sorted_keys
from streamauc._warnings import quietly
from streamauc._windows.sliding.window import SlidingWindow
from streamauc._windows.timed.history import ALL_GROUPS
from streamauc._windows.timed.window import TimeWindow

if TYPE_CHECKING:
    from typing_extensions import Self


class _Default:
    """Stands for an argument that was left out, so that a store keeps its own value."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __repr__(self) -> str:
        return self._text


def _default(text: str) -> Any:
    """Make a default that shows as this text in the signature, and suits any annotation."""
    return _Default(text)


_THIRTY_DAYS = _default("timedelta(days=30)")
_TEN_MINUTES = _default("timedelta(minutes=10)")
_HUNDRED_MILLION = _default("100_000_000")
_NO_ALERTS = _default("()")
_NONE = _default("None")
_TRUE = _default("True")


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


class Monitor(Stateful[StoreClient]):
    """Joins each prediction with its label, in either order, under the prediction's time.

    It keeps the events in SQLite, so labels may come weeks later, and may be corrected. An event
    costs O(log events). Threads may log and read at once, and with a `store`, so may processes. A
    call with a bad event logs none of its events.

    Args:
        window: Shows the rows. It is used as it is, not copied. A time window may be `of` any kind
            with labels, and predictions and labels then have the form that this kind takes.
        store: The path of a file that keeps all across restarts. If it exists, the monitor goes on
            from there, and settings that are left out keep their stored values. By default the
            store is temporary and private.
        label_timeout: How long an event waits for its partner, and is stored: a timedelta or
            seconds.
        max_pending: The most ids that wait. Past it, only a fair sample of the ids is kept.
        timeout_label: The label of a prediction that times out, as with clicks. Every row then
            counts only once its timeout has passed, so that early positives cannot bias results.
            It needs a `label_timeout`.
        alerts: From `streamauc.alerts`. Their thresholds are pinned in the window.
        reference: An accumulator of healthy rows, to judge the scores by before labels come. It is
            copied. It is a `BinaryAccumulator` or a `ScoreAccumulator`, or for groups, one of those
            for each.
        relabel: Whether a row's latest label counts, and not its first.
        max_skew: An event that is further than this ahead of the rest does not move the clock, and
            counts once the clock reaches it: a timedelta or seconds. None believes every time.
        wait_for_labels: Whether a time window's span ends where the slow labels have come too. If
            not, it ends at the newest pane.

    Example:
        >>> monitor = Monitor(SlidingWindow(1000))
        >>> monitor.log_predictions(["a", "b", "c"], [0.2, 0.9, 0.4])
        >>> monitor.log_labels(["b", "a"], [1, 0])
        >>> summary = monitor.summary()
        >>> summary["auc"], summary["matched"], summary["waiting"]
        (1.0, 2.0, 1.0)
    """

    _KIND = "monitor"

    #: The kinds of problem that `problems` can give.
    PROBLEMS = PROBLEM_KINDS

    def __init__(
        self,
        window: SlidingWindow | TimeWindow,
        *,
        store: str | os.PathLike[str] | None = None,
        label_timeout: timedelta | float = _THIRTY_DAYS,
        max_pending: int = _HUNDRED_MILLION,
        timeout_label: float | str | None = _NONE,
        alerts: Iterable[Alert] = _NO_ALERTS,
        reference: BinaryAccumulator | ScoreAccumulator | GroupedAccumulator | None = _NONE,
        relabel: bool = _TRUE,
        max_skew: timedelta | float | None = _TEN_MINUTES,
        wait_for_labels: bool = _TRUE,
    ) -> None:
        if not isinstance(window, SlidingWindow | TimeWindow):
            raise TypeError(f"window must be a SlidingWindow or a TimeWindow, not {window!r:.100}")
        check_window(window._settings)
        rules = _given(
            label_timeout=label_timeout,
            max_pending=max_pending,
            max_skew=max_skew,
            wait_for_labels=wait_for_labels,
        )
        setup = _checked_setup(
            _given(timeout_label=timeout_label, reference=reference, relabel=relabel)
        )
        given_alerts = None if alerts is _NO_ALERTS else AlertStates.of(alerts, {}).alerts
        arguments = opening.MonitorArguments(
            window=window.copy(),
            was_monitored=window._was_monitored,
            rules=checked_rules(**rules),
            setup=setup,
            alerts=given_alerts,
        )
        path = None if store is None else Path(store).resolve()
        self._attach(opening.opened_store(path, arguments, _load_checkpoint), window)
        self._listen_for(given_alerts or ())
        if path is not None:
            commit_on_sigterm()

    # Logging

    def log_prediction(
        self,
        id: Any,
        score: Any,
        *,
        timestamp: Any = None,
        sample_weight: Any = None,
        group: Any = ABSENT,
        cluster: Any = None,
    ) -> None:
        """Log a score, to wait for its label.

        Args:
            id: An integer, a string, a UUID or a tuple of those. 7 and "7" are one id.
            score: The model's score. For classes, one for each; for a comparison, a dict by model.
            timestamp: When it was made; by default, now.
            sample_weight: The row's weight.
            group: For a window of groups, the row's key. It may be a tuple, or None for a null.
            cluster: For a comparison, the row's user, or whatever else ties rows together.
        """
        self._window._saturation.note(score)
        prediction = PredictionArguments(score, sample_weight, group, cluster)
        self._dispatcher.log(self._checker.prediction(id, prediction, timestamp))

    def log_predictions(
        self,
        ids: Any,
        scores: Any,
        *,
        timestamp: Any = None,
        sample_weight: Any = None,
        groups: Any = ABSENT,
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
        self._window._saturation.note(scores)
        predictions = PredictionArguments(scores, sample_weight, groups, clusters)
        self._dispatcher.log(self._checker.predictions(ids, predictions, timestamp))

    def log_label(
        self, id: Any, label: Any, *, timestamp: Any = None, received: Any = None
    ) -> None:
        """Log a label, before or after its prediction. A later one for the same id corrects it.

        Args:
            id: The prediction's id.
            label: The true label.
            timestamp: When it came. The default is now, or in a replay, the monitor's time.
            received: When it came by the wall clock, if that is ahead of the monitor's time. It
                tells `NoLabels` that labels are still coming, and does not move time.
        """
        self._log_received(self._checker.label(id, label, timestamp), received)

    def log_labels(self, ids: Any, labels: Any, *, timestamp: Any = None) -> None:
        """Log several labels.

        Args:
            ids: The predictions' ids.
            labels: A true label for each, or one for all.
            timestamp: A time for each, or one for all. The default is as in `log_label`.
        """
        self._dispatcher.log(self._checker.labels(ids, labels, timestamp))

    def log_row(
        self,
        id: Any,
        score: Any,
        label: Any,
        *,
        timestamp: Any = None,
        sample_weight: Any = None,
        received: Any = None,
        group: Any = ABSENT,
        cluster: Any = None,
    ) -> None:
        """Log a prediction that comes with its label. It joins with no other event.

        Args:
            id: As in `log_prediction`, so that a repeat of this very row is known for a duplicate;
                or None.
            score: The model's score.
            label: The true label.
            timestamp: When the prediction was made; by default, now.
            sample_weight: The row's weight.
            received: As in `log_label`.
            group: As in `log_prediction`.
            cluster: As in `log_prediction`.
        """
        self._window._saturation.note(score)
        prediction = PredictionArguments(score, sample_weight, group, cluster)
        self._log_received(self._checker.row(id, prediction, label, timestamp), received)

    def _log_received(self, call: CheckedCall, received: Any) -> None:
        """Log a call that has a label, together with the time at which that was received."""
        if received is None:
            self._dispatcher.log(call)
            return
        time = times.as_time(received)
        with self.transaction():
            self._dispatcher.log(call)
            self._commit_with_events(lambda store: alert_checks.note_label(store, time))

    def _commit_with_events(self, change: Callable[[Store], None]) -> None:
        """Put a change in the buffer, so that it commits with the events around it."""
        self._dispatcher.log(CheckedCall(change, events=0, time=MIN_TIME, has_label=False))

    # Committing

    def transaction(self) -> contextlib.AbstractContextManager[None]:
        """Make all that this thread logs inside a `with` block commit together, or not at all.

        Set `position` inside it, and a restart neither loses nor repeats an event. If an exception
        leaves the block, nothing in it is logged. Queries inside it do not see its events.

        Returns:
            The context manager of that block.
        """
        return self._dispatcher.transaction()

    @property
    def position(self) -> Any:
        """Any JSON value, such as your offsets in a source. The store keeps it."""
        return json.loads(self._dispatcher.read(lambda store: store.position))

    @position.setter
    def position(self, position: Any) -> None:
        text = position_text(position)
        self._commit_with_events(lambda store: setattr(store, "position", text))

    def commit(self) -> None:
        """Commit what has been logged now. Otherwise a timer does so, within half a second."""
        self._dispatcher.commit()

    def close(self) -> None:
        """Commit what has been logged, and let go of the store. The window stays as it then is.

        It is also done at the end of a `with` block, and when the monitor or its process goes.
        """
        self._close(refresh=True)

    def _close(self, *, refresh: bool) -> None:
        """Close the store. With `refresh`, bring the window up to date first."""
        client = self._value
        if client.is_closed:
            return
        try:
            # A temporary store is about to go, so commit to it only if that may fire an alert.
            names = list(self._dispatcher.alerts)
            is_durable = client.path is not None
            if is_durable and names:
                client.change(lambda store: subscribers.release(store, names))
            elif is_durable or names:
                client.commit()
            quietly(lambda: self._link.release(refresh=refresh))
        finally:
            self._link.release(refresh=False)
            self._dispatcher.stop_timer()
            client.close()
        self._dispatcher.announce()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        # A monitor whose constructor has failed has no link, and nothing to close.
        if "_link" in vars(self) and not sys.is_finalizing():
            del self._window  # so that it is brought up to date only if somebody else has it
            self.close()

    # Time and alerts

    def advance(self, timestamp: Any = None) -> None:
        """Move time on. Call it regularly, or a quiet stream stands still.

        Args:
            timestamp: The time that it is; by default, now.
        """
        time = times.as_time(timestamp)
        self._dispatcher.change(lambda store: ingest.advance(store, time))

    def flush(self) -> None:
        """At the end of a stream, move time on to its last events, unless they look wrong."""
        self._dispatcher.change(ingest.end_input)

    def check_alerts(self) -> None:
        """Judge the window now, as at the end of a stream, without waiting for the next check."""
        self._dispatcher.change(alert_checks.check_now)

    def check_silence(self, duration: timedelta | float) -> None:
        """Judge `NoLabels` by your own clock, without moving time, as while a replay is stalled.

        Args:
            duration: How long no label has come: a timedelta or seconds.
        """
        silence = times.as_duration(duration, "duration", zero=True)
        self._dispatcher.change(
            lambda store: alert_checks.check_silence(store, silence, times.now())
        )

    # Results

    def summary(self, *, threshold: float | None = None) -> dict[str, float]:
        """Give the main metrics as plain floats, all of one moment.

        Args:
            threshold: Also give every count and rate of the window at this score.

        Returns:
            The window's summary, with the rows of all groups pooled and the mean of their AUCs as
            `gauc`. Then the `counts`, with `waiting_ids`, `corrected` and `conflicting`;
            `alerts_firing`; and the `coverage`, as `covers_from`, `covers_until`, `provisional` and
            `labelled`. With a reference, also `score_psi` and `score_ks`, and if that has labels,
            the estimate `expected_auc`.
        """
        return self._link.at_one_moment(
            reports.summary_inputs,
            lambda window, inputs: reports.summary_of(window, inputs, threshold),
        )

    def history(self, *, group: Any = ALL_GROUPS, level: float = 0.95) -> dict[str, Array]:
        """Give each pane's metrics, ready for a DataFrame. It needs a time window.

        Args:
            group: The key of one group. By default the rows of all are pooled, and the column
                `gauc` has the mean of their AUCs.
            level: Of the AUC's confidence interval.

        Returns:
            The columns of `TimeWindow.history`. They go on past the span's end to the newest pane
            with a label, and `provisional` marks the panes that still wait for labels. `labelled`
            is the share of a pane's predictions that have one, in all groups together.
        """
        return self._link.at_one_moment(
            reports.history_inputs,
            lambda window, inputs: reports.history_in(window, inputs, group, level),
        )

    def problems(self) -> list[str]:
        """Say what is being lost, why, and what to do about it.

        Returns:
            A sentence for each way in which over 5% of the recent predictions or labels are lost.
            Each also has that `share`, and a `kind` from `PROBLEMS`.
        """
        return list(self._dispatcher.read(lambda store: store.progress.losses.problems()))

    def coverage(self) -> Coverage:
        """Return the times that the metrics are about, and how many of their labels have come."""
        return self._dispatcher.read(reports.coverage_of)

    def counts(self) -> dict[str, int]:
        """Return what has become of every event.

        predictions + labels = 2 x matched + waiting + expired + evicted + duplicate + late. Apart
        from that sum, `skewed` counts the predictions that came too far ahead of the clock.
        """
        return self._dispatcher.read(reports.counts_of)

    def scores(self) -> Any:
        """Return the scores of the newest span, with a label or not. It needs a `reference`.

        They are in a `ScoreAccumulator`, or for groups, in a `GroupedAccumulator` of those.
        """
        return self._dispatcher.read(reports.scores_of)

    def snapshot(self) -> MonitorSnapshot:
        """Return the window, the counts and the alerts' states, all of one moment."""

        def without_window(store: Store) -> MonitorSnapshot:
            return MonitorSnapshot(None, reports.counts_of(store), dict(store.alerts.states))

        def with_window(window: Any, snapshot: MonitorSnapshot) -> MonitorSnapshot:
            return snapshot._replace(window=window.copy())

        return self._link.at_one_moment(without_window, with_window)

    @property
    def window(self) -> Any:
        """The window that shows the rows. It is up to date whenever it is read."""
        return self._window

    @property
    def now(self) -> float | None:
        """The monitor's time in epoch seconds, or None before the first event."""
        now = self._dispatcher.read(lambda store: store.progress.clock.time)
        return None if now is None else now / times.SECOND

    @property
    def live(self) -> bool:
        """Whether most recent predictions were stamped near the wall clock, unlike a replay's."""
        return self._dispatcher.read(lambda store: store.progress.clock.is_live)

    @property
    def silence(self) -> float:
        """The seconds since the last label, by the monitor's time."""
        return self._dispatcher.read(alert_checks.silence_of) / times.SECOND

    @property
    def alert_states(self) -> dict[str, str]:
        """Whether each alert is "ok", "firing" or has "insufficient_data", by its name."""
        return self._dispatcher.read(lambda store: dict(store.alerts.states))

    @property
    def firing_groups(self) -> dict[str, list[Any]]:
        """For each alert with `per_group`, by its name, the groups for which it is firing."""
        firing = self._dispatcher.read(lambda store: store.alerts.firing)
        return {name: sorted_keys(keys) for name, keys in firing.items()}

    # Settings

    @property
    def alerts(self) -> tuple[Alert, ...]:
        """The alerts. A store has no callbacks, so give them again. States go by name."""
        stored = self._dispatcher.read(lambda store: store.alerts.alerts)
        return tuple(self._dispatcher.alerts.get(alert.name, alert) for alert in stored)

    @alerts.setter
    def alerts(self, alerts: Iterable[Alert]) -> None:
        given = AlertStates.of(alerts, {}).alerts

        def change(store: Store) -> None:
            opening.change_alerts(store, given)
            # Each transaction restores the alerts that this process listens for. So switch inside
            # this one, or another thread's could put the old alerts back.
            self._dispatcher.listen_for(given)

        self._dispatcher.change(change)
        self._collect_unannounced()
        if any(isinstance(alert, MetricBelow) for alert in given):
            self._link.refresh()  # so that the window lists their thresholds

    def _listen_for(self, alerts: Iterable[Alert]) -> None:
        """Announce these alerts from now on, and first any changes that have waited for that."""
        self._dispatcher.listen_for(alerts)
        self._collect_unannounced()

    def _collect_unannounced(self) -> None:
        """Take the changes of this process's alerts from the store, as any transaction does."""
        self._value.read(lambda store: None)

    @property
    def label_timeout(self) -> timedelta:
        """How long an event waits for its partner. It can be changed."""
        return timedelta(microseconds=self._rules().label_timeout)

    @label_timeout.setter
    def label_timeout(self, timeout: timedelta | float) -> None:
        self._change_rules(label_timeout=timeout)

    @property
    def max_pending(self) -> int:
        """The most ids that wait. It can be changed."""
        return self._rules().max_pending

    @max_pending.setter
    def max_pending(self, most: int) -> None:
        self._change_rules(max_pending=most)

    @property
    def max_skew(self) -> timedelta | None:
        """How far ahead of the rest an event may be and still move the clock. It can be changed."""
        skew = self._rules().max_skew
        return None if skew is None else timedelta(microseconds=skew)

    @max_skew.setter
    def max_skew(self, skew: timedelta | float | None) -> None:
        self._change_rules(max_skew=skew)

    @property
    def wait_for_labels(self) -> bool:
        """Whether a time window's span waits for slow labels. It can be changed."""
        return self._rules().wait_for_labels

    @wait_for_labels.setter
    def wait_for_labels(self, waits: bool) -> None:
        self._change_rules(wait_for_labels=waits)

    def _rules(self) -> Rules:
        """Read the settings that may change, as another process may have changed them."""
        return self._dispatcher.read(lambda store: store.rules)

    def _change_rules(self, **given: Any) -> None:
        """Check new values for some of those settings, and store them."""
        changes = checked_rules(**given)
        self._dispatcher.change(lambda store: opening.change_rules(store, changes))

    @property
    def relabel(self) -> bool:
        """Whether a row's latest label counts."""
        return self._setup.relabel

    @property
    def timeout_label(self) -> Label | None:
        """The label of a prediction that times out, or None if it is dropped."""
        return self._setup.timeout_label

    @property
    def reference(self) -> Any:
        """A copy of the healthy rows, or None."""
        return self._setup.copy_of_reference()

    # Copying and saving

    def reset(self) -> Self:
        """Forget all events and the window's rows, and keep the settings and alerts.

        Returns:
            This monitor.
        """
        self._dispatcher.change(window_changes.clear)
        self._dispatcher.warned.clear()
        self._value.facts = {}
        self._window._saturation = SaturationCheck()
        self._checker = self._new_checker()
        return self

    def copy(self) -> Self:
        """Return an independent monitor on a temporary store, with the same events and alerts."""
        other = self._holding(self._copied())
        for name, value in vars(self).items():  # such as a subclass's attributes
            vars(other).setdefault(name, value)
        other._listen_for(self.alerts)
        return other

    def _attach(self, client: StoreClient, window: Any) -> None:
        """Start to use a store, and show it in this window, or with None, in a new one."""
        self._dispatcher = Dispatcher(client)
        super()._begin(client)
        self._setup: Setup = client.read(lambda store: store.setup)
        self._checker = self._new_checker()
        # A window has one monitor at a time. The one that had it before gets a new window.
        for other in list(_OPEN_MONITORS.values()):
            if window is not None and vars(other).get("_window") is window:
                other._show_in(None)
        self._show_in(window)
        _OPEN_MONITORS[id(self)] = self

    def _show_in(self, window: Any) -> None:
        """Take this window, or with None, a new one."""
        settings = self._setup.window
        fresh: Any
        if self._setup.is_timed:
            fresh = TimeWindow._holding(Contents.of(empty_state(settings)))
        else:
            fresh = SlidingWindow._like(settings)
        if window is not None:
            window._value = fresh._value
        self._window = fresh if window is None else window
        self._link = WindowLink(self._window, self._dispatcher)

    def _new_checker(self) -> CallChecker:
        """Make a checker that knows the negative label, if earlier events have shown it."""
        return CallChecker(self._value, self._setup, self._value.read(lambda store: store.labels))

    def _begin(self, value: StoreClient) -> Self:
        """Start on a temporary store that was copied or loaded, and do not warn of its problems.

        `Stateful` calls this in place of the constructor, which calls `_attach` itself.
        """
        self._attach(value, None)
        self._listen_for(value.read(lambda store: store.alerts.alerts))
        self._dispatcher.warned.update(problem.kind for problem in value.status.problems)
        return self

    def _make_locks(self) -> None:
        """`Stateful` calls this at the start and in a forked child. A monitor has no `_lock`."""
        self._dispatcher.make_locks()
        # At the start there is no checker yet, and a new one makes its own lock.
        if "_checker" in vars(self):
            self._checker.make_lock()

    @property
    def _settings(self) -> Settings:
        return self._setup.window

    def _copied(self) -> StoreClient:
        return opening.copy_of_store(self._value)

    def _encode(self) -> Tree:
        # A signal handler may be saving, so bypass the dispatcher's callbacks and warnings.
        return self._value.read(saving.encode_monitor)

    @classmethod
    def _decode(cls, tree: Tree) -> StoreClient:
        # Only formats 1 and 2 have the key "waiting".
        fill = upgrade_monitor if "waiting" in tree else saving.decode_monitor
        return opening.temporary_store(lambda database: fill(database, tree))

    @classmethod
    def _from_store(cls, path: str | os.PathLike[str]) -> Self:
        """Open a copy of the store at a path, for `streamauc.load`."""
        return cls._holding(opening.copy_of_store_at(Path(path).resolve()))

    def __eq__(self, other: object) -> bool:
        """Whether both have the same settings, events and rows."""
        if not isinstance(other, Monitor):
            return NotImplemented
        return self._value.read(saving.contents_of) == other._value.read(saving.contents_of)

    def __repr__(self) -> str:
        if self._value.is_closed:
            return "<Monitor closed>"
        counts = " ".join(f"{name}={count}" for name, count in self.counts().items())
        return f"<Monitor {counts} window={self.window!r}>"


def _given(**arguments: Any) -> dict[str, Any]:
    """Keep only the arguments that the caller has passed."""
    return {name: value for name, value in arguments.items() if not isinstance(value, _Default)}


def _checked_setup(given: dict[str, Any]) -> dict[str, Any]:
    """Check the arguments that a caller has given for `Setup`, and copy the reference."""
    setup = dict(given)
    if "timeout_label" in given:
        setup["timeout_label"] = as_label(given["timeout_label"], "timeout_label")
    if "relabel" in given:
        setup["relabel"] = as_flag(given["relabel"], "relabel")
    if isinstance(given.get("reference"), Stateful):
        setup["reference"] = given["reference"].copy()
    return setup


def _load_checkpoint(path: Path) -> StoreClient:
    """Open the saved monitor at a path on a temporary store, and refuse any other file."""
    if not files.is_saved_state(path):
        raise SavedStateError(
            f"{path} is no monitor's store, and is left as it is; name a new file"
        )
    saved = load(path)
    if not isinstance(saved, Monitor):
        raise SavedStateError(
            f"{path} holds a {type(saved).__name__}, and is no monitor's store; name a new file"
        )
    with saved:
        return saved._copied()


#: The monitors of this process, by their `id`.
_OPEN_MONITORS = weakref.WeakValueDictionary[int, Monitor]()


@atexit.register
def _close_all() -> None:
    """Close every monitor when the process ends, even if closing one of them fails."""
    with contextlib.ExitStack() as stack:
        for monitor in list(_OPEN_MONITORS.values()):
            stack.callback(monitor._close, refresh=False)
