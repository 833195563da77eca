"""What happens when events come, or time passes: the main path, from the clock to the alerts."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import numpy as np

from streamauc._arrays import Ints
from streamauc._inputs.times import SECOND
from streamauc._monitor import checks, deleting, eviction, filing, slow_labels
from streamauc._monitor.clock import USUAL_SKEW, Limits, Stamps
from streamauc._monitor.join import Change, join
from streamauc._monitor.ledger import Ledger, RowChanges
from streamauc._monitor.outcomes import Counts
from streamauc._monitor.record_table import DAWN, DUSK
from streamauc._monitor.records import (
    BEHIND,
    LABELLED,
    PREDICTED,
    STRAY,
    UNSTAMPED,
    Records,
    objects,
)
from streamauc._monitor.span import follows_labels
from streamauc._monitor.timeouts import Timeout

#: The time of labels that come without one before the clock has started.
UNDATED = DAWN // 2
_MOST_PAUSES = 1000


def take_events(ledger: Ledger, events: Records, walls: Ints) -> None:
    """Store and count new events, given the wall clock's time as each was logged."""
    progress = ledger.progress
    before = replace(progress.counts)
    skewed_before = progress.clock.skewed
    first = progress.arrivals + 1
    events = replace(events, arrival=np.arange(first, first + len(events)))
    progress.arrivals += len(events)
    is_prediction = events.has(PREDICTED)
    progress.counts.predictions += int(np.count_nonzero(is_prediction))
    progress.counts.labels += int(np.count_nonzero(events.has(LABELLED)))

    _note_pause(ledger)
    has_no_time = events.has(UNSTAMPED) & ~is_prediction
    if progress.clock.time is None:
        if has_no_time.all():
            undated = replace(events, time=np.full(len(events), UNDATED))
            ledger.apply(Change(ledger.no_records(), undated))
            eviction.keep_within_limit(ledger, 0)
            return
        first_timed = int(has_no_time.argmin())
        _start(ledger, int(events.time[first_timed]))
        events.time = np.where(has_no_time, events.time[first_timed], events.time)
        has_no_time[:first_timed] = False

    stamps = Stamps(events.time, walls, is_prediction, has_no_time)
    time_before = progress.clock.time
    arrivals = progress.clock.take(stamps, _limits(ledger))
    flags = events.flags | np.where(arrivals.strays, STRAY, 0)
    skew = ledger.rules.max_skew or USUAL_SKEW
    is_behind = arrivals.times < arrivals.nows - skew
    flags |= np.where(is_prediction & is_behind, BEHIND, 0)
    if progress.clock.is_live and ledger.rules.max_skew is not None:
        # No label comes from the future, so such a time must not outrank a later correction.
        is_ahead = arrivals.times > walls + skew
        flags |= np.where(is_ahead & ~is_prediction, UNSTAMPED, 0)
    events = replace(events, time=arrivals.times, flags=flags, lag=arrivals.doubts)
    if is_prediction.any():
        progress.is_unstamped = bool(events.has(UNSTAMPED)[is_prediction][-1])
    evidence = progress.housekeeping.evidence
    evidence.predictions += progress.counts.predictions - before.predictions
    evidence.lowest_time = min(evidence.lowest_time, int(arrivals.nows.min()))
    if time_before is not None and arrivals.nows.min() < time_before:
        _step_back(ledger, int(arrivals.nows.min()))

    for what, texts, times in ledger.forms.keys_in(events):
        ledger.note_keys(what, texts, times // ledger.setup.step)
    checks.check_silences(ledger, arrivals.nows, events.has(LABELLED))
    losses = _losses_by_clock(ledger, events, walls, arrivals.nows, skewed_before)
    has_changed = join_events(ledger, events, arrivals.nows, losses)
    _follow_clock(ledger, before, losses, has_changed)


def advance(ledger: Ledger, time: int) -> None:
    progress = ledger.progress
    before = replace(progress.counts)
    _note_pause(ledger)
    if progress.clock.time is None:
        _start(ledger, time)
    progress.clock.advance(time)
    checks.check_silences(ledger, np.array([progress.clock.time]), np.zeros(1, bool))
    _follow_clock(ledger, before, Counter(), has_changed=False)


def end_input(ledger: Ledger) -> None:
    progress = ledger.progress
    if progress.clock.time is None:
        return
    setup = ledger.setup
    span = setup.panes_in("span", "delay") * setup.step if setup.is_timed else None
    progress.clock.end_input(span)
    progress.input_ended = progress.clock.time
    before = replace(progress.counts)
    checks.check_silences(ledger, np.array([progress.clock.time]), np.zeros(1, bool))
    losses = Counter[str]()
    if setup.is_timed and not progress.clock.is_live:
        losses["skewed"] = -_believe_what_is_harmless(ledger)
    _follow_clock(ledger, before, losses, has_changed=False)


def _believe_what_is_harmless(ledger: Ledger) -> int:
    """Move on to predictions that are ahead, as far as no row leaves the span and none times out.

    Return how many it has reached.
    """
    progress = ledger.progress
    step = ledger.setup.step
    now = progress.clock.time
    span = ledger.span()
    assert now is not None
    assert span is not None
    stop = DUSK
    length = ledger.setup.panes_in("span")
    oldest_row = ledger.panes.oldest_with("predictions", span.end + 1 - length, DUSK)
    if oldest_row is not None:
        stop = oldest_row + ledger.setup.panes_in("span", "delay")
    waits = "unlabelled" if ledger.setup.timeout_label is None else "records"
    oldest_waiting = ledger.panes.oldest_with(waits, progress.oldest_waiting // step, DUSK)
    if oldest_waiting is not None:
        stop = min(stop, oldest_waiting + ledger.rules.label_timeout // step + 1)
    newest = ledger.panes.newest_with("predictions", now // step + 1, stop)
    if newest is None:
        return 0
    reached = max(progress.clock.skewed - ledger.panes.total("predictions", newest + 1, DUSK), 0)
    progress.clock.skewed -= reached
    progress.clock.time = newest * step
    progress.checked.last_label += newest * step - now  # as no label was to be had meanwhile
    return reached


def follow_rules(ledger: Ledger) -> None:
    """Bring all up to date after a change of settings, or of the window."""
    if ledger.progress.clock.time is not None:
        _follow_clock(ledger, replace(ledger.progress.counts), Counter(), has_changed=False)


def finish_commit(ledger: Ledger) -> None:
    """Do what goes by all the events of a commit together."""
    progress = ledger.progress
    if ledger.new_losses:
        progress.losses.add(ledger.new_losses, progress.housekeeping.index.records)
        ledger.new_losses.clear()
        deleting.delete_what_is_old(ledger)


def _note_pause(ledger: Ledger) -> None:
    """If nothing had been logged for a while when this process started, that was a pause."""
    wall = ledger.running_since
    progress = ledger.progress
    stopped = progress.clock.time
    if not progress.is_unstamped or stopped is None or wall - stopped < SECOND:
        return
    if progress.pauses and stopped <= progress.pauses[-1][1]:
        progress.pauses[-1][1] = max(progress.pauses[-1][1], wall)
    else:
        progress.pauses = [*progress.pauses[-_MOST_PAUSES:], [stopped, wall]]


def join_events(ledger: Ledger, events: Records, nows: Ints, losses: Counter[str]) -> bool:
    """Join events that are in the order of their arrival, and file the rows.

    Return whether any row that the window had has changed.
    """
    setup = ledger.setup
    if setup.timeout_label is not None:
        # Every row must wait out the timeout, and so needs a record.
        nameless = np.flatnonzero(events.id == "")
        events = replace(events, id=events.id.copy())
        events.id[nameless] = objects([f"[{own}" for own in events.arrival[nameless].tolist()])
    has_id = events.id != ""
    named = events[has_id]
    removed, added = join(ledger.records.with_ids(named.id), named, ledger.timeout, setup.relabel)
    if setup.reference is not None:
        is_new = ~np.isin(added.arrival, removed.arrival[removed.has(PREDICTED)])
        predictions = [added[is_new & added.has(PREDICTED)], events[~has_id]]
        filing.file_scores(ledger, Records.together(predictions))
    added, evicted = eviction.without_unsampled(ledger, added, int(events.arrival[0]))
    losses["evicted"] += evicted

    changes = ledger.apply(Change(removed, added))
    new = Records.together([changes.new, ledger.count_only(events[~has_id])])
    new = new[new.joined.argsort(kind="stable")]
    places = np.minimum(events.arrival.searchsorted(new.joined), len(events) - 1)
    joined_at = nows[places]
    if setup.is_timed and setup.timeout_label is None:
        predictions_so_far = events.has(PREDICTED).cumsum()
        predictions_so_far += ledger.progress.counts.predictions - predictions_so_far[-1]
        slow_labels.note_lags(ledger, new, joined_at, predictions_so_far[places])
        _note_too_old(ledger, new, joined_at, losses)
    return filing.file_rows(ledger, changes._replace(new=new), joined_at)


def _start(ledger: Ledger, time: int) -> None:
    """Give the first time known to the labels that came before it."""
    ledger.progress.checked.last_label = time
    for undated in list(ledger.records.between(UNDATED, UNDATED + 1)):
        ledger.apply(Change(undated, ledger.no_records()))
        times = np.full(len(undated), time)
        join_events(ledger, replace(undated, time=times), times, Counter())


def _limits(ledger: Ledger) -> Limits:
    skew = ledger.rules.max_skew
    slack = min(skew or 0, ledger.rules.label_timeout // 2)
    if ledger.setup.is_timed:
        slack = min(slack, ledger.setup.window["span"] // 2)
    return Limits(skew, slack)


def _step_back(ledger: Ledger, time: int) -> None:
    """What was judged while the clock was wrong must be judged again when its time comes."""
    progress = ledger.progress
    progress.lags.step_back(time)
    checked = progress.checked
    last_complete = time // ledger.setup.step - 1
    if checked.scores_pane is not None:
        checked.scores_pane = min(checked.scores_pane, last_complete)
    if checked.rows_pane is not None:
        checked.rows_pane = min(checked.rows_pane, last_complete - ledger.setup.panes_in("delay"))


def _follow_clock(ledger: Ledger, before: Counts, losses: Counter[str], has_changed: bool) -> None:
    """Time events out, evict, check the alerts and delete, now that the clock is where it is."""
    progress = ledger.progress
    counts = progress.counts
    assert progress.clock.time is not None
    for changes in ledger.move_timeout(_oldest_waiting(ledger, progress.clock.time)):
        filing.file_rows(ledger, changes, _times_out_at(ledger, changes))
    new_predictions = counts.predictions - before.predictions
    losses["evicted"] += eviction.keep_within_limit(ledger, new_predictions)

    span = ledger.span()
    if span is not None:
        checks.check_panes_passed(ledger, span)
        if progress.checked.new_rows:
            start = span.end + 1 - ledger.setup.panes_in("span")
            rows = ledger.panes.total("counted", start, span.end + 1)
            has_changed = has_changed or checks.LOOKS * progress.checked.new_rows >= rows
    if has_changed:
        checks.check_again(ledger)
    deleting.note_evidence(ledger, span)

    losses["predictions"] = new_predictions
    losses["labels"] = counts.labels - before.labels
    losses["unmatched"] = counts.unmatched_labels - before.unmatched_labels
    losses["late"] = counts.late - before.late
    losses["conflict"] = counts.conflicting - before.conflicting
    # Beside a reference, the scores alone may be all that is wanted.
    wants_labels = ledger.setup.reference is None or counts.labels > 0
    if ledger.setup.timeout_label is None and wants_labels:
        losses["unlabelled"] = counts.expired_predictions - before.expired_predictions
    ledger.new_losses.update(losses)


def _oldest_waiting(ledger: Ledger, now: int) -> int:
    """Once the input has ended, the labels of earlier pauses are in, so those pauses count too.

    Otherwise a `timeout_label` would hardly ever come due in a program that runs now and then.
    """
    progress = ledger.progress
    pauses = progress.pauses
    if ledger.setup.timeout_label is not None:
        pauses = [pause for pause in pauses if pause[1] > progress.input_ended]
    return Timeout(ledger.rules.label_timeout, pauses).oldest_at(now)


def _times_out_at(ledger: Ledger, changes: RowChanges) -> Ints:
    return changes.new.time + ledger.rules.label_timeout


def _note_too_old(ledger: Ledger, rows: Records, joined_at: Ints, losses: Counter[str]) -> None:
    setup = ledger.setup
    ages = joined_at // setup.step - rows.time // setup.step
    if follows_labels(setup, ledger.rules):
        # The span waits for labels, so only a row that came whole can miss it.
        ages = ages[rows.label_arrival == 0]
        rows = rows[rows.label_arrival == 0]
    ledger.progress.counts.late_rows += int(
        np.count_nonzero(ages >= setup.panes_in("span", "delay"))
    )
    is_lost = (ages >= setup.panes_in("span", "delay", "keep")) & ~rows.has(STRAY)
    losses["too_old"] += int(np.count_nonzero(is_lost))


def _losses_by_clock(
    ledger: Ledger, events: Records, walls: Ints, nows: Ints, skewed_before: int
) -> Counter[str]:
    """Count the predictions that wrong clocks keep from a time window. A sliding one takes all."""
    losses = Counter[str]()
    skew = ledger.rules.max_skew
    if not ledger.setup.is_timed or skew is None:
        return losses
    is_far_behind = events.has(STRAY) & (nows - events.time > ledger.setup.window["span"])
    losses["skewed"] = ledger.progress.clock.skewed - skewed_before
    losses["skewed"] += int(np.count_nonzero(is_far_behind))
    is_followed = events.has(PREDICTED) & (events.time <= nows)
    losses["future"] = int(np.count_nonzero(is_followed & (events.time > walls + skew)))
    return losses
