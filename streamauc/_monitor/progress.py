"""How far a monitor has come, and what expires, is filed and is checked as events move it on."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from streamauc._arrays import Array, Ints
from streamauc._buckets.key_arrays import key_array, sort_of, united
from streamauc._inputs import events, times
from streamauc._inputs.batch import Seen
from streamauc._inputs.labels import Label
from streamauc._monitor.alerts.rules import MetricBelow, Scene
from streamauc._monitor.alerts.states import AlertStates
from streamauc._monitor.bulk import join_run
from streamauc._monitor.event_forms import Event, Forms, values_at
from streamauc._monitor.filing import SLIDING_LOOKS, Filing, with_scores
from streamauc._monitor.id_log import LABELLED, PREDICTED, Columns
from streamauc._monitor.join import Join
from streamauc._monitor.skew import Gate, Jumps
from streamauc._shell.accumulator import Held
from streamauc._states.by_time import Panes
from streamauc._states.state import State

_LEAST_REACH = 600 * times.SECOND
#: Fewer events than the first are quicker one by one. The second keeps a run's arrays small.
SHORTEST_RUN, _LONGEST_RUN = 32, 1 << 15


class Setup(NamedTuple):
    """What no event changes."""

    window: Any
    forms: Forms
    timeout_label: Label | None
    #: An accumulator, which nobody else has.
    reference: Any


class Progress(NamedTuple):
    """All that a monitor knows, but for its window's rows."""

    setup: Setup
    join: Join
    alerts: AlertStates
    gate: Gate | None = None
    #: With a reference, the value of a time window of the predictions' scores.
    scores: Held | None = None
    #: The newest event time, and whether the last prediction took it from the wall clock.
    now: int | None = None
    live: bool = False
    last_label: int = 0
    #: The rows filed in a sliding window since its last check.
    unchecked: int = 0
    jumps: Jumps = Jumps()
    #: What is known of the groups and classes in the window and on their way to it.
    keys: Mapping[str, Any] = {}

    def counts(self) -> dict[str, int]:
        return self.gate.added_to(self.join.counts) if self.gate else self.join.counts.copy()


class Draft:
    """One call's work on a monitor and its window. None of it counts until it is committed."""

    def __init__(self, before: Progress) -> None:
        self.setup, join, self.alerts, self.gate, self.scores = before[:5]
        self.now, self.live, self.last_label, unchecked, self.jumps, self._keys = before[5:]
        self.join = join.draft()
        self.warning: str | None = None
        self.filing = filing = Filing(self.setup.window, self.setup.forms, unchecked)
        if self.alerts.on_window and not filing.timed:
            filing.check = self.check

    def finished(self) -> tuple[Any, Progress]:
        """Give the window's next value, and the monitor's."""
        self.join.log.finish()
        self.filing.check = None  # or a cycle would keep the old values alive
        parts = self.setup, self.join, self.alerts, self.gate, self.scores
        clock = self.now, self.live, self.last_label, self.filing.unchecked
        return self.filing.rows, Progress(*parts, *clock, self.jumps, self._keys)

    def watch_for(self, alerts: AlertStates) -> None:
        window, filing = self.setup.window, self.filing
        for alert in alerts.on_window:
            alert._check_fits(window._settings, self.setup.reference)
        rules = [alert._rule for alert in alerts.alerts if isinstance(alert, MetricBelow)]
        thresholds = np.array([rule["threshold"] for rule in rules])
        filing.rows, self.alerts = window._pinned(filing.rows, thresholds, for_good=True), alerts

    # Checking events

    def predictions(self, count: int, scores: Any, **keys: Any) -> dict[str, Array]:
        before = self.join.counts["predictions"] + len(self.gate.held if self.gate else ())
        forms, seen = self.setup.forms, self._seen()
        values, seen = forms.predictions(count, scores, keys, seen, self._find_keys, before)
        if "group" in values and (reference := self.setup.reference) is not None:
            ours, theirs = values["group"].item(0), reference._state().keys.item(0)
            if sort_of(ours) != sort_of(theirs):
                raise ValueError(
                    f"the group {ours!r:.60} is unlike the reference's, such as {theirs!r:.60}; "
                    "make them alike"
                )
        self._keys = seen.keys
        return values

    def labels(self, count: int, labels: Any) -> Array:
        values, seen = self.setup.forms.labels(count, labels, self._seen(), self._find_keys)
        self.filing.rows = self.setup.window._with_labels(self.filing.rows, seen.labels)
        self._keys = seen.keys
        return values

    def label(self, label: Any) -> Any:
        setup = self.setup
        if setup.forms.kind == "multilabel":
            return self.labels(1, [label])[0]
        known = setup.window._labels_of(self.filing.rows)
        if setup.forms.two_classes and (usual := events.usual_event(known, label, 0.0)):
            return int(usual[1])
        return self.labels(1, events.single(label, "label")).item(0)

    def _seen(self) -> Seen:
        return Seen(self.setup.window._labels_of(self.filing.rows), None, self._keys)

    def _find_keys(self, what: str, _: int | None) -> Array:
        contents, forms = self.join.log.contents(), self.setup.forms
        slots, windows = contents.waiting(), filter(None, [self.filing.rows, self.scores])
        coming = forms.keys_in(what, {name: own[slots] for name, own in contents.columns.items()})
        for held in self.gate.held if self.gate else ():
            coming += forms.keys_in(what, forms.columns_of(held.event))
        known = [own.buffered.state().distinct(what) for own in windows]
        return united([key_array(coming), *known])[0]

    def check_jumps(self, stamps: Any) -> None:
        """A clock that is far enough ahead would time out every later event as it came."""
        if self.gate is None:
            ahead = stamps if self.now is None else stamps[stamps > self.now]
            self._check_ahead(np.unique(ahead), self.now)

    def check_jump(self, time: int | None) -> None:
        if self.gate is None and time is not None and (self.now is None or time > self.now):
            self._check_ahead([time], self.now)

    def _check_ahead(self, rising: Any, now: int | None) -> None:
        # Only a time past the wall clock can be refused, and only for its leap from the last.
        if len(rising) == 0 or rising[-1] <= (wall := times.now()):
            return
        past = int(np.searchsorted(rising, wall))
        ahead, filing = list(map(int, rising[max(past - 1, 0) :])), self.filing
        times.check_jumps(now, ahead, max(self.join.rules.timeout, _LEAST_REACH))
        if filing.timed:
            newest = filing.newest if now is None else max(filing.newest or 0, now // filing.step)
            panes = [stamp // filing.step for stamp in ahead]
            times.check_pane_jumps(self.setup.window._settings, newest, panes)

    def _is_absurd(self, time: int, now: int | None) -> bool:
        try:
            self._check_ahead([time] * (now is None or time > now), now)
        except ValueError:
            return True
        return False

    # Taking them

    def take(self, event: Event) -> None:
        if self.gate is None:
            self._pass(event)
            return
        self.gate, passing = self.gate.offered(event, self.now, self._is_absurd)
        for own in passing:
            self._pass(own)

    def _pass(self, event: Event) -> None:
        now, time, timeout = self.now, event.time, self.join.rules.timeout
        if time is None or event.live or not self.jumps.minds(time, now, timeout):
            pass
        elif self.gate and (now is None or time - now > self.gate.skew):  # so it was confirmed
            self.jumps = Jumps(max(self.jumps.widest, 0 if now is None else time - now))
        else:
            waiting = self.join.log.waiting
            self._advance(time)
            self.jumps, news = self.jumps.after(event, now, timeout, waiting, self.join.log.waiting)
            self.warning = self.warning or news
        self._apply(event)

    def _apply(self, event: Event) -> None:
        sort, key, time, live, values, label = event
        if sort != LABELLED:
            self.live = live
        elif time is None:
            # The wall clock would rush a replay to today. Before any time, 0 stands in for one.
            time = times.now() if self.live else self.now
        if time is None:
            self.join.label(key, label, 0, 0, self.filing)
            return
        now, first = self._advance(time), False
        if sort == LABELLED:
            self.join.label(key, label, time, now, self.filing)
        elif sort == PREDICTED:
            first = self.join.prediction(key, values, time, now, self.filing)
        elif key is None and not self.join.maturing:
            first = True
            self.join.nameless(self.setup.forms.columns_of(event), label, self.filing)
        else:
            key = ("row", self.join.counts["predictions"]) if key is None else key
            first = self.join.pair(key, values, label, time, now, self.filing)
        if first and self.scores is not None:
            own = self.setup.forms.columns_of(event)
            self.scores = with_scores(self.scores, own, np.array([time]), np.ones(1, bool))
        if sort != PREDICTED:
            self.last_label = now
            if self.alerts.on_silence:
                self.alerts = self.alerts.after_silence(0, now, labelled=True)

    def take_all(
        self, sort: int, keys: Array, values: Columns, stamps: Ints | None, live: bool
    ) -> None:
        """Take predictions or labels in runs, and the event that ends each run by itself."""
        start, reach = 0, _LONGEST_RUN
        while start < len(keys):
            # After a run that was too short to pay, more are taken by themselves.
            for place in range(
                start,
                start := min(start + (1 if reach > SHORTEST_RUN else SHORTEST_RUN), len(keys)),
            ):
                own = values_at(values, place)
                time = None if stamps is None else stamps.item(place)
                self.take(Event(sort, keys[place], time, live, own, own.pop("label", None)))
            if len(keys) - start >= SHORTEST_RUN:
                run = slice(start, start + max(reach, 2 * SHORTEST_RUN))
                own = {name: column[run] for name, column in values.items()}
                count = self._take_run(
                    sort, keys[run], own, None if stamps is None else stamps[run], live
                )
                start, reach = start + count, min(2 * count, _LONGEST_RUN)

    def _take_run(
        self, sort: int, keys: Array, values: Columns, stamps: Ints | None, live: bool
    ) -> int:
        """Take events for as long as time moves on with nothing to check. Return how many."""
        own_times = stamps is not None and not live
        if self.now is None or (own_times and self.jumps.suspect) or (self.gate and self.gate.held):
            return 0
        if stamps is None:
            stamps = np.full(len(keys), times.now() if self.live else self.now)
        nows = np.maximum(np.maximum.accumulate(stamps), self.now)
        steps, timeout = np.diff(nows, prepend=self.now), self.join.rules.timeout
        odd = steps > timeout // 2
        if self.gate and own_times:
            odd |= (steps > self.gate.skew) | ((steps > _LEAST_REACH) & (nows > times.now()))
        if self.filing.timed:
            odd |= nows // self.filing.step > self.filing.newest
        if self.alerts.on_silence:
            odd |= self.alerts.too_long(
                steps if sort == LABELLED else nows - self.last_label, labelled=sort == LABELLED
            )
        if (count := int(odd.argmax()) if odd.any() else len(odd)) == 0:
            return 0
        first = join_run(
            self.join, sort, keys[:count], values, stamps[:count], nows[:count], self.filing
        )
        if count := len(first):
            self.now = nows.item(count - 1)
            if own_times:
                self.jumps = Jumps(max(self.jumps.widest, int(steps[:count].max())))
            if sort == LABELLED:
                self.last_label = self.now
            else:
                self.live = live
                self.scores = self.scores and with_scores(self.scores, values, stamps, first)
        return count

    def received(self, stamp: Any) -> None:
        if stamp is not None:
            self.last_label = max(self.last_label, times.as_time(stamp))

    # Time

    def advance(self, time: int) -> None:
        """The caller vouches for this time, and so for any held event up to it."""
        if self.gate and self.gate.held:
            self._release(self.gate, max(time, self.now or time))
        self._advance(time)

    def flush(self) -> None:
        """A last event that would empty the window is believed only if such gaps are usual."""
        latest, lengths = math.inf, self.setup.window._settings
        if self.filing.timed and self.now is not None:
            latest = self.now + max(lengths["span"] + lengths["delay"], 3 * self.jumps.widest)
        if self.gate:
            self._release(self.gate.ended(latest), self.now)

    def _release(self, gate: Gate, now: int | None) -> None:
        self.gate, passing = gate.settled(now, self._is_absurd)
        for event in passing:
            self._pass(event)

    def _advance(self, time: int) -> int:
        """Return the time that it is then, which never goes back."""
        if self.now is None:
            self.last_label = time
            self.join.date(time)
        elif time <= self.now:
            return self.now
        before, self.now, filing = self.now, time, self.filing
        if filing.timed and (filing.newest is None or time // filing.step > filing.newest):
            # Checking before the window moves on means that its newest pane is complete.
            if filing.newest is not None and self.alerts.on_window:
                self.join.expire((filing.newest + 1) * filing.step, filing)
                self.check(complete=filing.newest if before is None else before // filing.step)
            self.join.expire(time, filing)
            filing.newest = time // filing.step
            filing.rows = self.setup.window._advanced(filing.rows, filing.newest)
        else:
            self.join.expire(time, filing)
        if self.alerts.on_silence:
            self.alerts = self.alerts.after_silence(time - self.last_label, time)
        return time

    def check(self, now: int | None = None, *, complete: int | None = None) -> None:
        """`complete` is the newest pane that has ended."""
        window, filing, reference = self.setup.window, self.filing, self.setup.reference
        now = (self.now or 0) if now is None else now

        def scores(count: int) -> State:
            assert self.scores is not None
            last = now // filing.step - 1 if complete is None else complete
            panes: Panes = self.scores.buffered.state()
            return panes.empty.merged([own for n, own in panes.states() if 0 <= last - n < count])

        looks = window._settings["span"] // filing.step if filing.timed else SLIDING_LOOKS
        rows, labels = window._inside_of(filing.rows), window._labels_of(filing.rows)
        step = filing.step if filing.timed else 0
        time = 0 if not step else (now // step if complete is None else complete + 1) * step
        scene = Scene(rows, labels, looks, scores, reference and reference._state(), step, time)
        self.alerts = self.alerts.after_rows(scene, now).after_scores(scene, now)
