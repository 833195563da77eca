"""Deletes old events and counts.

This is the one step that cannot be undone, so it does not trust the clock of the moment. It goes by
the lowest that the clock has been over many predictions, and the more it would delete, the more of
those it needs.
"""

import numpy as np

from streamauc._inputs import times
from streamauc._monitor.events.clock import USUAL_SKEW
from streamauc._monitor.events.ids import HASHES, id_hashes
from streamauc._monitor.events.records import (
    FINISHED,
    LATE,
    MAX_TIME,
    PREDICTED,
    WHOLE,
    RecordChange,
    Records,
)
from streamauc._monitor.pipeline import window_rows
from streamauc._monitor.store.contents import Store
from streamauc._monitor.store.progress import DeletionEvidence
from streamauc._monitor.store.span import Span, follows_labels

#: Evicting aims at this share of the limit, so that it need not be done at each commit.
_TARGET = 0.9
_MOST_AT_ONCE = 100_000


def without_unsampled(store: Store, added: Records, first_new: int) -> tuple[Records, int]:
    """Evict the new records whose ids are not in the sample. Also give their predictions."""
    sample = store.progress.sample
    if sample.label_cutoff == HASHES:
        return added, 0
    cutoffs = np.where(added.has(PREDICTED), sample.cutoff, sample.label_cutoff)
    is_out = (added.arrival >= first_new) & ~added.has(LATE) & (id_hashes(added.id) >= cutoffs)
    return added[~is_out], _count_evicted(store, added[is_out])


def keep_within_limit(store: Store, new_predictions: int) -> int:
    """Make the sample smaller or larger as needed, and give the predictions evicted."""
    progress = store.progress
    sample = progress.sample
    limit = store.rules.max_pending
    now = progress.clock.time or 0
    evicted = 0
    while progress.counts.waiting_ids > limit and sample.cutoff > 0:
        excess = 1 - _TARGET * limit / progress.counts.waiting_ids
        share = min(excess, _MOST_AT_ONCE / progress.housekeeping.index.records)
        cutoff = int(sample.cutoff * (1 - share))
        evicted += _evict(store, store.records.with_hashes(cutoff, sample.cutoff))
        sample.cutoff = cutoff
        sample.offered = 0
        sample.label_cutoff = min(sample.label_cutoff, cutoff)
        sample.label_cutoff_until = now + store.rules.label_timeout

    if sample.cutoff < HASHES:
        sample.offered += new_predictions
        sample.label_cutoff_until = max(sample.label_cutoff_until, now + store.rules.label_timeout)
        if sample.offered > limit and 2 * progress.counts.waiting_ids < limit:
            sample.cutoff = min(2 * sample.cutoff + 1, HASHES)
            sample.offered = 0
    elif now > sample.label_cutoff_until:
        sample.label_cutoff = HASHES
    return evicted


def _evict(store: Store, records: Records) -> int:
    step = store.setup.step
    oldest = store.progress.oldest_waiting
    goes = (records.time >= oldest) & (records.flags & (LATE | FINISHED) == 0)
    if store.setup.timeout_label is None:
        # A pane that has all its labels is fair as it is.
        waiting = list(store.panes.each("unlabelled", oldest // step, MAX_TIME))
        goes &= ~records.has(WHOLE) | np.isin(records.time // step, waiting)
    window_rows.apply_changes(store, store.apply(RecordChange(records[goes], store.no_records())))
    return _count_evicted(store, records[goes])


def _count_evicted(store: Store, records: Records) -> int:
    store.progress.counts.evicted += len(records) + int(np.count_nonzero(records.has(WHOLE)))
    return int(np.count_nonzero(records.has(PREDICTED)))


_LEAST_EVIDENCE = 1000
#: Past the wall clock, the times are those of a simulation or else wrong.
_LEAST_IN_FUTURE = 100_000
#: The clock must also run on for one such part of `label_timeout`, which by default is a day. The
#: machine's own clock may be wrong, and that leaves time to put it right.
_PARTS_OF_TIMEOUT = 30


def note_evidence(store: Store, span: Span | None) -> None:
    """Take where the clock and the span are now."""
    evidence = store.progress.housekeeping.evidence
    surely_reached = store.progress.clock.surely_reached(store.rules.max_skew)
    evidence.lowest_time = min(evidence.lowest_time, surely_reached)
    if span is not None:
        evidence.lowest_pane = min(evidence.lowest_pane, span.end)


def delete_what_is_old(store: Store) -> None:
    """Call this once for a commit, so that no call's events can delete each other."""
    progress = store.progress
    evidence = progress.housekeeping.evidence
    is_in_future = evidence.lowest_time > times.now() + USUAL_SKEW
    if evidence.predictions < (_LEAST_IN_FUTURE if is_in_future else _LEAST_EVIDENCE):
        return
    assert progress.clock.time is not None
    if progress.clock.time - evidence.lowest_time < store.rules.label_timeout // _PARTS_OF_TIMEOUT:
        return
    span = store.span()
    step = store.setup.step
    oldest = min(store.timeout.oldest_at(evidence.lowest_time), progress.oldest_waiting)
    timed_out = store.panes.undisturbed(oldest // step, evidence.first_arrival)
    first_kept = oldest // step if span is None else _first_pane_needed(store)

    doomed = sum(timed_out.values()) + store.panes.rows_without_records(first_kept)
    if 2 * evidence.predictions < doomed:
        return

    for pane in timed_out:
        if span is not None and pane >= first_kept:
            store.counts.seal(pane)
        store.records.delete_between(pane * step, (pane + 1) * step)
        store.panes.seal(pane)
    forgotten = store.panes.forget(first_kept)
    if span is not None:
        store.counts.forget(forgotten)
        store.database.write(
            "delete from known_keys where pane < ?", min(first_kept, oldest // step)
        )
    if store.setup.reference is not None:
        store.scores.forget_before(evidence.lowest_time // step - store.setup.panes_in("span") - 1)
    progress.pauses = [pause for pause in progress.pauses if pause[1] >= oldest]

    progress.housekeeping.evidence = DeletionEvidence(first_arrival=progress.arrivals)
    note_evidence(store, span)


def _first_pane_needed(store: Store) -> int:
    """The span may yet draw back to wait for the oldest prediction that has no label."""
    evidence = store.progress.housekeeping.evidence
    lowest_newest = evidence.lowest_time // store.setup.step
    end = min(evidence.lowest_pane, lowest_newest - store.setup.panes_in("delay"))
    if follows_labels(store.setup, store.rules):
        start = store.timeout.oldest_at(evidence.lowest_time) // store.setup.step
        waiting = store.panes.oldest_with("unlabelled", start, end + 1)
        end = end if waiting is None else waiting - 1
    return end + 1 - store.setup.panes_in("span", "keep")
