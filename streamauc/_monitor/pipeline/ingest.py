"""What happens when events come, or time passes: the main path, from the clock to the alerts.

`take_events` has the steps in order. `advance`, `end_input` and `follow_rules` have no events to
join, but end as it does, in `_follow_clock`. `losses` always counts by the kind of problem.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import numpy as np

from streamauc._arrays import Bools, Ints
from streamauc._inputs.times import SECOND
from streamauc._monitor.events.clock import USUAL_SKEW, ClockLimits, ClockResult, EventTimes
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
from streamauc._monitor.store.contents import Store
from streamauc._monitor.store.span import follows_labels

#: About how many pauses are remembered. `join.Timeout` says what a pause is.
_MOST_PAUSES = 1000


def take_events(store: Store, events: Records, wall_times: Ints) -> None:
    """Store and count new events, given the wall clock's time as each was logged."""
    progress = store.progress
    counts_before = replace(progress.counts)
    skewed_before = progress.clock.skewed
    events = _number_and_count(store, events)
    _note_pause(store)

    needs_time = events.has(UNTRUSTED_TIME) & ~events.has(PREDICTED)
    if progress.clock.time is None:
        if needs_time.all():
            store.add(replace(events, time=np.full(len(events), UNDATED)))
            retention.keep_within_limit(store, new_predictions=0)
            return
        # The first time that is known starts the clock, and the labels before it get that time.
        first_timed = int(needs_time.argmin())
        first_time = int(events.time[first_timed])
        _start_clock(store, first_time)
        events.time = np.where(needs_time, first_time, events.time)
        needs_time[:first_timed] = False
    events, clock_times = _move_clock(store, events, wall_times, needs_time)

    for keys in store.codec.keys_in(events):
        store.note_keys(keys.what, keys.texts, keys.times // store.setup.step)
    alert_checks.check_silences(store, clock_times, events.has(LABELLED))
    losses = _losses_by_clock(store, events, wall_times, clock_times, skewed_before)
    has_changed = join_events(store, events, clock_times, losses)
    _follow_clock(store, counts_before, losses, has_changed)


def advance(store: Store, time: int) -> None:
    """Move the clock on to a time that the caller vouches for."""
    progress = store.progress
    counts_before = replace(progress.counts)
    _note_pause(store)
    if progress.clock.time is None:
        _start_clock(store, time)
    progress.clock.advance(time)
    alert_checks.check_silence_now(store)
    _follow_clock(store, counts_before, Counter(), has_changed=False)


def end_input(store: Store) -> None:
    """Move the clock on to the last events of a stream, unless they look wrong."""
    progress = store.progress
    if progress.clock.time is None:
        return
    setup = store.setup
    span = setup.panes_in("span", "delay") * setup.step if setup.is_timed else None
    progress.clock.end_input(span)
    progress.input_ended = progress.clock.time
    counts_before = replace(progress.counts)
    alert_checks.check_silence_now(store)
    losses = Counter[str]()
    if setup.is_timed and not progress.clock.is_live:
        losses["skewed"] = -_believe_what_is_harmless(store)
    _follow_clock(store, counts_before, losses, has_changed=False)


def follow_rules(store: Store) -> None:
    """Bring all up to date after a change of settings, or of the window."""
    if store.progress.clock.time is not None:
        _follow_clock(store, replace(store.progress.counts), Counter(), has_changed=False)


def finish_commit(store: Store) -> None:
    """Note the losses, and delete what is old. Call this once, after all the events of a commit."""
    progress = store.progress
    if store.new_losses:
        progress.losses.add(store.new_losses, progress.housekeeping.index.records)
        store.new_losses.clear()
        retention.delete_what_is_old(store)


def _number_and_count(store: Store, events: Records) -> Records:
    """Give each event its number of arrival, and count the predictions and the labels."""
    progress = store.progress
    first = progress.arrivals + 1
    progress.arrivals += len(events)
    progress.counts.predictions += int(np.count_nonzero(events.has(PREDICTED)))
    progress.counts.labels += int(np.count_nonzero(events.has(LABELLED)))
    return replace(events, arrival=np.arange(first, first + len(events)))


# The clock


def _note_pause(store: Store) -> None:
    """Note the time before this process began as a pause, if predictions have no times."""
    progress = store.progress
    stopped = progress.clock.time
    resumed = store.running_since
    if not progress.is_unstamped or stopped is None or resumed - stopped < SECOND:
        return
    if progress.pauses:
        last_start, last_end = progress.pauses[-1]
        if stopped <= last_end:
            progress.pauses[-1] = [last_start, max(last_end, resumed)]
            return
    progress.pauses = [*progress.pauses[-_MOST_PAUSES:], [stopped, resumed]]


def _start_clock(store: Store, time: int) -> None:
    """Give the first time known to the labels that came before it."""
    store.progress.checked.last_label = time
    for undated in list(store.records.between(UNDATED, UNDATED + 1)):
        store.remove(undated)
        times = np.full(len(undated), time)
        join_events(store, replace(undated, time=times), times, Counter())


def _move_clock(
    store: Store, events: Records, wall_times: Ints, needs_time: Bools
) -> tuple[Records, Ints]:
    """Show the events to the clock.

    Return them with the times and flags that it has given them, and its own time after each.
    """
    progress = store.progress
    is_prediction = events.has(PREDICTED)
    time_before = progress.clock.time
    event_times = EventTimes(events.time, wall_times, is_prediction, needs_time)
    result = progress.clock.take(event_times, _clock_limits(store))
    flags = events.flags | _flags_by_clock(store, event_times, result)
    events = replace(events, time=result.times, flags=flags, lag=result.doubts)
    if is_prediction.any():
        progress.is_unstamped = bool(events.has(UNTRUSTED_TIME)[is_prediction][-1])

    lowest_time = int(result.clock_times.min())
    evidence = progress.housekeeping.evidence
    evidence.predictions += int(np.count_nonzero(is_prediction))
    evidence.lowest_time = min(evidence.lowest_time, lowest_time)
    if time_before is not None and lowest_time < time_before:
        _step_back(store, lowest_time)
    return events, result.clock_times


def _clock_limits(store: Store) -> ClockLimits:
    """Let no single event take the clock through half of the timeout, or half of the span."""
    skew = store.rules.max_skew
    slack = min(skew or 0, store.rules.label_timeout // 2)
    if store.setup.is_timed:
        slack = min(slack, store.setup.window["span"] // 2)
    return ClockLimits(skew, slack)


def _flags_by_clock(store: Store, events: EventTimes, result: ClockResult) -> Ints:
    """Give the flags for events whose times are far from the clock's."""
    skew = store.rules.max_skew or USUAL_SKEW
    flags = np.where(result.strays, STRAY, 0)
    is_behind = result.times < result.clock_times - skew
    flags |= np.where(events.is_prediction & is_behind, BEHIND, 0)
    if store.progress.clock.is_live and store.rules.max_skew is not None:
        # No label comes from the future, so such a time must not outrank a later correction.
        is_ahead = result.times > events.wall_times + skew
        flags |= np.where(is_ahead & ~events.is_prediction, UNTRUSTED_TIME, 0)
    return flags


def _step_back(store: Store, time: int) -> None:
    """Have what was judged while the clock was wrong judged again when its time comes."""
    progress = store.progress
    progress.lags.step_back(time)
    checked = progress.checked
    last_complete = time // store.setup.step - 1
    if checked.scores_pane is not None:
        checked.scores_pane = min(checked.scores_pane, last_complete)
    if checked.rows_pane is not None:
        checked.rows_pane = min(checked.rows_pane, last_complete - store.setup.panes_in("delay"))


def _believe_what_is_harmless(store: Store) -> int:
    """Move on to predictions that are ahead, as far as no row leaves the span and none times out.

    Return how many it has reached.
    """
    progress = store.progress
    step = store.setup.step
    now = progress.clock.time
    assert now is not None
    newest = store.panes.newest_with("predictions", now // step + 1, _first_harmful_pane(store))
    if newest is None:
        return 0
    still_ahead = store.panes.total("predictions", newest + 1, MAX_TIME)
    reached = max(progress.clock.skewed - still_ahead, 0)
    progress.clock.skewed -= reached
    progress.clock.time = newest * step
    progress.checked.last_label += newest * step - now  # the skipped time is no silence
    return reached


def _first_harmful_pane(store: Store) -> int:
    """Give the first pane in which the clock would push a row out of the span, or time one out."""
    setup = store.setup
    span = store.span()
    assert span is not None
    first_harmful = MAX_TIME
    span_start = span.end + 1 - setup.panes_in("span")
    oldest_row = store.panes.oldest_with("predictions", span_start, MAX_TIME)
    if oldest_row is not None:
        first_harmful = oldest_row + setup.panes_in("span", "delay")
    what_waits = "unlabelled" if setup.timeout_label is None else "records"
    first_waiting_pane = store.progress.oldest_waiting // setup.step
    oldest_waiting = store.panes.oldest_with(what_waits, first_waiting_pane, MAX_TIME)
    if oldest_waiting is not None:
        timed_out = oldest_waiting + store.rules.label_timeout // setup.step + 1
        first_harmful = min(first_harmful, timed_out)
    return first_harmful


# The join


def join_events(store: Store, events: Records, clock_times: Ints, losses: Counter[str]) -> bool:
    """Join events that are in the order of their arrival, and pass the rows to the window.

    Return whether any row that the window had has changed.
    """
    setup = store.setup
    if setup.timeout_label is not None:
        # Every row must wait out the timeout, and so needs a record.
        events = _with_ids_made_up(events)
    has_id = events.id != ""
    with_ids = events[has_id]
    without_ids = events[~has_id]

    stored = store.records.with_ids(with_ids.id)
    removed, added = join(stored, with_ids, store.timeout, setup.relabel)
    if setup.reference is not None:
        is_new = ~np.isin(added.arrival, removed.arrival[removed.has(PREDICTED)])
        new_predictions = added[is_new & added.has(PREDICTED)]
        window_rows.add_scores(store, Records.together([new_predictions, without_ids]))
    added, evicted = retention.without_unsampled(store, added, first_new=int(events.arrival[0]))
    losses["evicted"] += evicted
    changes = store.apply(RecordChange(removed, added))

    new_rows = Records.together([changes.new, store.count_only(without_ids)])
    new_rows = new_rows[new_rows.joined.argsort(kind="stable")]
    # For each new row, this is the place of the event that completed it.
    places = np.minimum(events.arrival.searchsorted(new_rows.joined), len(events) - 1)
    joined_at = clock_times[places]
    if setup.is_timed and setup.timeout_label is None:
        # For each event, count the predictions up to it, with those of all earlier commits.
        predictions_so_far = events.has(PREDICTED).cumsum()
        predictions_so_far += store.progress.counts.predictions - predictions_so_far[-1]
        slow_labels.note_lags(store, new_rows, joined_at, predictions_so_far[places])
        _note_too_old(store, new_rows, joined_at, losses)
    return window_rows.apply_changes(store, changes._replace(new=new_rows), joined_at)


def _with_ids_made_up(events: Records) -> Records:
    """Give each row that has no id one that no caller's id can equal."""
    places = np.flatnonzero(events.id == "")
    ids = events.id.copy()
    ids[places] = objects([f"[{arrival}" for arrival in events.arrival[places].tolist()])
    return replace(events, id=ids)


# What follows once the clock has moved


def _follow_clock(
    store: Store, counts_before: EventCounts, losses: Counter[str], has_changed: bool
) -> None:
    """Time events out, evict and check the alerts, now that the clock is where it is.

    `has_changed` says that a row which the window had has been corrected or taken back.
    """
    for changes in store.move_timeout(_oldest_waiting(store)):
        timed_out_at = changes.new.time + store.rules.label_timeout
        window_rows.apply_changes(store, changes, timed_out_at)
    new_predictions = store.progress.counts.predictions - counts_before.predictions
    losses["evicted"] += retention.keep_within_limit(store, new_predictions)

    span = store.span()
    alert_checks.check_what_is_due(store, span, has_changed)
    retention.note_evidence(store, span)
    _note_losses(store, counts_before, losses)


def _oldest_waiting(store: Store) -> int:
    """Give the earliest time of an event that has not timed out.

    A pause does not count towards the timeout, so a `timeout_label` would hardly ever come due in a
    program that runs now and then. But once the input has ended, the labels of earlier pauses have
    come. So with a `timeout_label`, those pauses do count.
    """
    progress = store.progress
    assert progress.clock.time is not None
    pauses = progress.pauses
    if store.setup.timeout_label is not None:
        pauses = [[start, end] for start, end in pauses if end > progress.input_ended]
    return Timeout(store.rules.label_timeout, pauses).oldest_at(progress.clock.time)


# Losses


def _note_losses(store: Store, before: EventCounts, losses: Counter[str]) -> None:
    """Add the losses that the counts show to the others, and keep all for the end of the commit."""
    counts = store.progress.counts
    losses["predictions"] = counts.predictions - before.predictions
    losses["labels"] = counts.labels - before.labels
    losses["unmatched"] = counts.unmatched_labels - before.unmatched_labels
    losses["late"] = counts.late - before.late
    losses["conflict"] = counts.conflicting - before.conflicting
    # Beside a reference, the scores alone may be all that is wanted.
    wants_labels = store.setup.reference is None or counts.labels > 0
    if store.setup.timeout_label is None and wants_labels:
        losses["unlabelled"] = counts.expired_predictions - before.expired_predictions
    store.new_losses.update(losses)


def _note_too_old(store: Store, rows: Records, joined_at: Ints, losses: Counter[str]) -> None:
    """Count the new rows that have missed the span, and those that have missed the history too."""
    setup = store.setup
    ages = joined_at // setup.step - rows.time // setup.step
    if follows_labels(setup, store.rules):
        # The span waits for labels, so only a row that came whole can miss it.
        came_whole = rows.label_arrival == 0
        ages = ages[came_whole]
        rows = rows[came_whole]
    is_late = ages >= setup.panes_in("span", "delay")
    store.progress.counts.late_rows += int(np.count_nonzero(is_late))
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
