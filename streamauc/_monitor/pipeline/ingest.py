"""What happens when events come, or time passes: the main path, from the clock to the alerts."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import numpy as np

from streamauc._arrays import Ints
from streamauc._inputs.times import SECOND
from streamauc._monitor.events.clock import USUAL_SKEW, ClockLimits, EventTimes
from streamauc._monitor.events.join import Timeout, join
from streamauc._monitor.events.outcomes import EventCounts
from streamauc._monitor.events.records import (
    BEHIND,
    LABELLED,
    MAX_TIME,
    PREDICTED,
    STRAY,
    UNDATED,
    UNTRUSTED_TIME,
    RecordChange,
    Records,
    objects,
)
from streamauc._monitor.pipeline import alert_checks, retention, slow_labels, window_rows
from streamauc._monitor.store.contents import RowChanges, Store
from streamauc._monitor.store.span import follows_labels

_MOST_PAUSES = 1000


def take_events(store: Store, events: Records, wall_times: Ints) -> None:
    """Store and count new events, given the wall clock's time as each was logged."""
    progress = store.progress
    before = replace(progress.counts)
    skewed_before = progress.clock.skewed
    first = progress.arrivals + 1
    events = replace(events, arrival=np.arange(first, first + len(events)))
    progress.arrivals += len(events)
    is_prediction = events.has(PREDICTED)
    progress.counts.predictions += int(np.count_nonzero(is_prediction))
    progress.counts.labels += int(np.count_nonzero(events.has(LABELLED)))

    _note_pause(store)
    has_no_time = events.has(UNTRUSTED_TIME) & ~is_prediction
    if progress.clock.time is None:
        if has_no_time.all():
            undated = replace(events, time=np.full(len(events), UNDATED))
            store.apply(RecordChange(store.no_records(), undated))
            retention.keep_within_limit(store, 0)
            return
        first_timed = int(has_no_time.argmin())
        _start(store, int(events.time[first_timed]))
        events.time = np.where(has_no_time, events.time[first_timed], events.time)
        has_no_time[:first_timed] = False

    stamps = EventTimes(events.time, wall_times, is_prediction, has_no_time)
    time_before = progress.clock.time
    arrivals = progress.clock.take(stamps, _limits(store))
    flags = events.flags | np.where(arrivals.strays, STRAY, 0)
    skew = store.rules.max_skew or USUAL_SKEW
    is_behind = arrivals.times < arrivals.clock_times - skew
    flags |= np.where(is_prediction & is_behind, BEHIND, 0)
    if progress.clock.is_live and store.rules.max_skew is not None:
        # No label comes from the future, so such a time must not outrank a later correction.
        is_ahead = arrivals.times > wall_times + skew
        flags |= np.where(is_ahead & ~is_prediction, UNTRUSTED_TIME, 0)
    events = replace(events, time=arrivals.times, flags=flags, lag=arrivals.doubts)
    if is_prediction.any():
        progress.is_unstamped = bool(events.has(UNTRUSTED_TIME)[is_prediction][-1])
    evidence = progress.housekeeping.evidence
    evidence.predictions += progress.counts.predictions - before.predictions
    evidence.lowest_time = min(evidence.lowest_time, int(arrivals.clock_times.min()))
    if time_before is not None and arrivals.clock_times.min() < time_before:
        _step_back(store, int(arrivals.clock_times.min()))

    for what, texts, times in store.codec.keys_in(events):
        store.note_keys(what, texts, times // store.setup.step)
    alert_checks.check_silences(store, arrivals.clock_times, events.has(LABELLED))
    losses = _losses_by_clock(store, events, wall_times, arrivals.clock_times, skewed_before)
    has_changed = join_events(store, events, arrivals.clock_times, losses)
    _follow_clock(store, before, losses, has_changed)


def advance(store: Store, time: int) -> None:
    progress = store.progress
    before = replace(progress.counts)
    _note_pause(store)
    if progress.clock.time is None:
        _start(store, time)
    progress.clock.advance(time)
    alert_checks.check_silences(store, np.array([progress.clock.time]), np.zeros(1, bool))
    _follow_clock(store, before, Counter(), has_changed=False)


def end_input(store: Store) -> None:
    progress = store.progress
    if progress.clock.time is None:
        return
    setup = store.setup
    span = setup.panes_in("span", "delay") * setup.step if setup.is_timed else None
    progress.clock.end_input(span)
    progress.input_ended = progress.clock.time
    before = replace(progress.counts)
    alert_checks.check_silences(store, np.array([progress.clock.time]), np.zeros(1, bool))
    losses = Counter[str]()
    if setup.is_timed and not progress.clock.is_live:
        losses["skewed"] = -_believe_what_is_harmless(store)
    _follow_clock(store, before, losses, has_changed=False)


def _believe_what_is_harmless(store: Store) -> int:
    """Move on to predictions that are ahead, as far as no row leaves the span and none times out.

    Return how many it has reached.
    """
    progress = store.progress
    step = store.setup.step
    now = progress.clock.time
    span = store.span()
    assert now is not None
    assert span is not None
    stop = MAX_TIME
    length = store.setup.panes_in("span")
    oldest_row = store.panes.oldest_with("predictions", span.end + 1 - length, MAX_TIME)
    if oldest_row is not None:
        stop = oldest_row + store.setup.panes_in("span", "delay")
    waits = "unlabelled" if store.setup.timeout_label is None else "records"
    oldest_waiting = store.panes.oldest_with(waits, progress.oldest_waiting // step, MAX_TIME)
    if oldest_waiting is not None:
        stop = min(stop, oldest_waiting + store.rules.label_timeout // step + 1)
    newest = store.panes.newest_with("predictions", now // step + 1, stop)
    if newest is None:
        return 0
    reached = max(progress.clock.skewed - store.panes.total("predictions", newest + 1, MAX_TIME), 0)
    progress.clock.skewed -= reached
    progress.clock.time = newest * step
    progress.checked.last_label += newest * step - now  # as no label was to be had meanwhile
    return reached


def follow_rules(store: Store) -> None:
    """Bring all up to date after a change of settings, or of the window."""
    if store.progress.clock.time is not None:
        _follow_clock(store, replace(store.progress.counts), Counter(), has_changed=False)


def finish_commit(store: Store) -> None:
    """Do what goes by all the events of a commit together."""
    progress = store.progress
    if store.new_losses:
        progress.losses.add(store.new_losses, progress.housekeeping.index.records)
        store.new_losses.clear()
        retention.delete_what_is_old(store)


def _note_pause(store: Store) -> None:
    """If nothing had been logged for a while when this process started, that was a pause."""
    wall = store.running_since
    progress = store.progress
    stopped = progress.clock.time
    if not progress.is_unstamped or stopped is None or wall - stopped < SECOND:
        return
    if progress.pauses and stopped <= progress.pauses[-1][1]:
        progress.pauses[-1][1] = max(progress.pauses[-1][1], wall)
    else:
        progress.pauses = [*progress.pauses[-_MOST_PAUSES:], [stopped, wall]]


def join_events(store: Store, events: Records, clock_times: Ints, losses: Counter[str]) -> bool:
    """Join events that are in the order of their arrival, and file the rows.

    Return whether any row that the window had has changed.
    """
    setup = store.setup
    if setup.timeout_label is not None:
        # Every row must wait out the timeout, and so needs a record.
        nameless = np.flatnonzero(events.id == "")
        events = replace(events, id=events.id.copy())
        events.id[nameless] = objects([f"[{own}" for own in events.arrival[nameless].tolist()])
    has_id = events.id != ""
    named = events[has_id]
    removed, added = join(store.records.with_ids(named.id), named, store.timeout, setup.relabel)
    if setup.reference is not None:
        is_new = ~np.isin(added.arrival, removed.arrival[removed.has(PREDICTED)])
        predictions = [added[is_new & added.has(PREDICTED)], events[~has_id]]
        window_rows.add_scores(store, Records.together(predictions))
    added, evicted = retention.without_unsampled(store, added, int(events.arrival[0]))
    losses["evicted"] += evicted

    changes = store.apply(RecordChange(removed, added))
    new = Records.together([changes.new, store.count_only(events[~has_id])])
    new = new[new.joined.argsort(kind="stable")]
    places = np.minimum(events.arrival.searchsorted(new.joined), len(events) - 1)
    joined_at = clock_times[places]
    if setup.is_timed and setup.timeout_label is None:
        predictions_so_far = events.has(PREDICTED).cumsum()
        predictions_so_far += store.progress.counts.predictions - predictions_so_far[-1]
        slow_labels.note_lags(store, new, joined_at, predictions_so_far[places])
        _note_too_old(store, new, joined_at, losses)
    return window_rows.apply_changes(store, changes._replace(new=new), joined_at)


def _start(store: Store, time: int) -> None:
    """Give the first time known to the labels that came before it."""
    store.progress.checked.last_label = time
    for undated in list(store.records.between(UNDATED, UNDATED + 1)):
        store.apply(RecordChange(undated, store.no_records()))
        times = np.full(len(undated), time)
        join_events(store, replace(undated, time=times), times, Counter())


def _limits(store: Store) -> ClockLimits:
    skew = store.rules.max_skew
    slack = min(skew or 0, store.rules.label_timeout // 2)
    if store.setup.is_timed:
        slack = min(slack, store.setup.window["span"] // 2)
    return ClockLimits(skew, slack)


def _step_back(store: Store, time: int) -> None:
    """What was judged while the clock was wrong must be judged again when its time comes."""
    progress = store.progress
    progress.lags.step_back(time)
    checked = progress.checked
    last_complete = time // store.setup.step - 1
    if checked.scores_pane is not None:
        checked.scores_pane = min(checked.scores_pane, last_complete)
    if checked.rows_pane is not None:
        checked.rows_pane = min(checked.rows_pane, last_complete - store.setup.panes_in("delay"))


def _follow_clock(
    store: Store, before: EventCounts, losses: Counter[str], has_changed: bool
) -> None:
    """Time events out, evict, check the alerts and delete, now that the clock is where it is."""
    progress = store.progress
    counts = progress.counts
    assert progress.clock.time is not None
    for changes in store.move_timeout(_oldest_waiting(store, progress.clock.time)):
        window_rows.apply_changes(store, changes, _times_out_at(store, changes))
    new_predictions = counts.predictions - before.predictions
    losses["evicted"] += retention.keep_within_limit(store, new_predictions)

    span = store.span()
    if span is not None:
        alert_checks.check_panes_passed(store, span)
        if progress.checked.new_rows:
            start = span.end + 1 - store.setup.panes_in("span")
            rows = store.panes.total("counted", start, span.end + 1)
            has_changed = (
                has_changed or alert_checks.CHECKS_PER_WINDOW * progress.checked.new_rows >= rows
            )
    if has_changed:
        alert_checks.check_again(store)
    retention.note_evidence(store, span)

    losses["predictions"] = new_predictions
    losses["labels"] = counts.labels - before.labels
    losses["unmatched"] = counts.unmatched_labels - before.unmatched_labels
    losses["late"] = counts.late - before.late
    losses["conflict"] = counts.conflicting - before.conflicting
    # Beside a reference, the scores alone may be all that is wanted.
    wants_labels = store.setup.reference is None or counts.labels > 0
    if store.setup.timeout_label is None and wants_labels:
        losses["unlabelled"] = counts.expired_predictions - before.expired_predictions
    store.new_losses.update(losses)


def _oldest_waiting(store: Store, now: int) -> int:
    """Once the input has ended, the labels of earlier pauses are in, so those pauses count too.

    Otherwise a `timeout_label` would hardly ever come due in a program that runs now and then.
    """
    progress = store.progress
    pauses = progress.pauses
    if store.setup.timeout_label is not None:
        pauses = [pause for pause in pauses if pause[1] > progress.input_ended]
    return Timeout(store.rules.label_timeout, pauses).oldest_at(now)


def _times_out_at(store: Store, changes: RowChanges) -> Ints:
    return changes.new.time + store.rules.label_timeout


def _note_too_old(store: Store, rows: Records, joined_at: Ints, losses: Counter[str]) -> None:
    setup = store.setup
    ages = joined_at // setup.step - rows.time // setup.step
    if follows_labels(setup, store.rules):
        # The span waits for labels, so only a row that came whole can miss it.
        ages = ages[rows.label_arrival == 0]
        rows = rows[rows.label_arrival == 0]
    store.progress.counts.late_rows += int(
        np.count_nonzero(ages >= setup.panes_in("span", "delay"))
    )
    is_lost = (ages >= setup.panes_in("span", "delay", "keep")) & ~rows.has(STRAY)
    losses["too_old"] += int(np.count_nonzero(is_lost))


def _losses_by_clock(
    store: Store, events: Records, wall_times: Ints, clock_times: Ints, skewed_before: int
) -> Counter[str]:
    """Count the predictions that wrong clocks keep from a time window. A sliding one takes all."""
    losses = Counter[str]()
    skew = store.rules.max_skew
    if not store.setup.is_timed or skew is None:
        return losses
    is_far_behind = events.has(STRAY) & (clock_times - events.time > store.setup.window["span"])
    losses["skewed"] = store.progress.clock.skewed - skewed_before
    losses["skewed"] += int(np.count_nonzero(is_far_behind))
    is_followed = events.has(PREDICTED) & (events.time <= clock_times)
    losses["future"] = int(np.count_nonzero(is_followed & (events.time > wall_times + skew)))
    return losses
