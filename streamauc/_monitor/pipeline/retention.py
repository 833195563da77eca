"""The two ways in which events leave the store: eviction, and deletion once they are old.

Eviction keeps the ids that wait within `max_pending`. Ids go by their hash, and a pane loses its
labelled rows along with those that wait. What is left is then a fair sample, however long each
label takes.

Deletion cannot be undone, so it does not trust the clock of the moment. It goes by the lowest that
the clock has been over many predictions, and the more it would delete, the more of those it needs.
"""

from __future__ import annotations

import numpy as np

from streamauc._inputs import times
from streamauc._monitor.events.clock import USUAL_SKEW
from streamauc._monitor.events.ids import HASHES, id_hashes
from streamauc._monitor.events.records import FINISHED, LATE, MAX_TIME, PREDICTED, WHOLE, Records
from streamauc._monitor.pipeline import window_rows
from streamauc._monitor.store.contents import Store
from streamauc._monitor.store.progress import DeletionEvidence
from streamauc._monitor.store.span import Span, follows_labels

#: Evicting aims at this share of the limit, so that it need not be done at each commit.
_TARGET = 0.9
#: Evicting reads about this many records at a time.
_MOST_AT_ONCE = 100_000

#: Deleting needs the evidence of this many predictions.
_LEAST_EVIDENCE = 1000
#: Past the wall clock it needs more, as the times are those of a simulation or else wrong.
_LEAST_IN_FUTURE = 100_000
#: The clock must also run on for `label_timeout` divided by this, which by default is a day. The
#: machine's own clock may be wrong, and that leaves time to put it right.
_PARTS_OF_TIMEOUT = 30


# Evicting


def without_unsampled(store: Store, added: Records, first_new: int) -> tuple[Records, int]:
    """Evict those records from the arrival `first_new` on whose ids are not in the sample.

    Return the others, and how many predictions were evicted.
    """
    sample = store.progress.sample
    if sample.label_cutoff == HASHES:
        return added, 0
    cutoffs = np.where(added.has(PREDICTED), sample.cutoff, sample.label_cutoff)
    is_out = (added.arrival >= first_new) & ~added.has(LATE) & (id_hashes(added.id) >= cutoffs)
    return added[~is_out], _count_evicted(store, added[is_out])


def keep_within_limit(store: Store, new_predictions: int) -> int:
    """Make the sample smaller or larger as needed, and return how many predictions were evicted."""
    now = store.progress.clock.time or 0
    evicted = _shrink_sample(store, now)
    _regrow_sample(store, now, new_predictions)
    return evicted


def _shrink_sample(store: Store, now: int) -> int:
    """Lower the cutoff until few enough ids wait, and return how many predictions were evicted."""
    progress = store.progress
    sample = progress.sample
    limit = store.rules.max_pending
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
    return evicted


def _regrow_sample(store: Store, now: int, new_predictions: int) -> None:
    """Double the sample once there is room.

    Labels stay sampled until those of the evicted predictions can no longer come.
    """
    progress = store.progress
    sample = progress.sample
    limit = store.rules.max_pending
    if sample.cutoff < HASHES:
        sample.offered += new_predictions
        sample.label_cutoff_until = max(sample.label_cutoff_until, now + store.rules.label_timeout)
        if sample.offered > limit and 2 * progress.counts.waiting_ids < limit:
            sample.cutoff = min(2 * sample.cutoff + 1, HASHES)
            sample.offered = 0
    elif now > sample.label_cutoff_until:
        sample.label_cutoff = HASHES


def _evict(store: Store, records: Records) -> int:
    """Remove those of these records that may yet change, and return how many had predictions."""
    step = store.setup.step
    oldest = store.progress.oldest_waiting
    is_evicted = (records.time >= oldest) & ~records.has(LATE) & ~records.has(FINISHED)
    if store.setup.timeout_label is None:
        # A pane that has all its labels is fair as it is.
        waiting_panes = list(store.panes.each("unlabelled", oldest // step, MAX_TIME))
        is_evicted &= ~records.has(WHOLE) | np.isin(records.time // step, waiting_panes)
    evicted = records[is_evicted]
    window_rows.apply_changes(store, store.remove(evicted))
    return _count_evicted(store, evicted)


def _count_evicted(store: Store, records: Records) -> int:
    """Count the events of these records as evicted, and return how many are predictions."""
    pairs = int(np.count_nonzero(records.has(WHOLE)))
    store.progress.counts.evicted += len(records) + pairs
    return int(np.count_nonzero(records.has(PREDICTED)))


# Deleting


def note_evidence(store: Store, span: Span | None) -> None:
    """Note where the clock and the span are, if that is the lowest since the last deletion."""
    evidence = store.progress.housekeeping.evidence
    surely_reached = store.progress.clock.surely_reached(store.rules.max_skew)
    evidence.lowest_time = min(evidence.lowest_time, surely_reached)
    if span is not None:
        evidence.lowest_pane = min(evidence.lowest_pane, span.end)


def delete_what_is_old(store: Store) -> None:
    """Delete the records that have timed out and the panes that are past, given enough evidence.

    Call this once for a commit, so that no call's events can delete each other.
    """
    if not _has_least_evidence(store):
        return
    progress = store.progress
    evidence = progress.housekeeping.evidence
    span = store.span()
    oldest_time = min(store.timeout.oldest_at(evidence.lowest_time), progress.oldest_waiting)
    oldest_pane = oldest_time // store.setup.step
    timed_out = store.panes.undisturbed(oldest_pane, evidence.first_arrival)
    first_kept = oldest_pane if span is None else _first_pane_needed(store)

    to_delete = sum(timed_out.values()) + store.panes.rows_without_records(first_kept)
    if 2 * evidence.predictions < to_delete:  # each new prediction lets two old records or rows go
        return

    for pane in timed_out:
        _delete_records(store, pane, keeps_counts=span is not None and pane >= first_kept)
    forgotten = store.panes.forget(first_kept)
    if span is not None:
        store.counts.forget(forgotten)
        store.database.write("delete from known_keys where pane < ?", min(first_kept, oldest_pane))
    if store.setup.reference is not None:
        lowest_newest = evidence.lowest_time // store.setup.step
        store.scores.forget_before(lowest_newest - store.setup.panes_in("span") - 1)
    progress.pauses = [[start, end] for start, end in progress.pauses if end >= oldest_time]

    progress.housekeeping.evidence = DeletionEvidence(first_arrival=progress.arrivals)
    note_evidence(store, span)


def _has_least_evidence(store: Store) -> bool:
    """Say whether enough predictions have come, and enough time has passed, to delete anything."""
    evidence = store.progress.housekeeping.evidence
    is_in_future = evidence.lowest_time > times.now() + USUAL_SKEW
    least_predictions = _LEAST_IN_FUTURE if is_in_future else _LEAST_EVIDENCE
    if evidence.predictions < least_predictions:
        return False
    now = store.progress.clock.time
    assert now is not None
    return now - evidence.lowest_time >= store.rules.label_timeout // _PARTS_OF_TIMEOUT


def _delete_records(store: Store, pane: int, *, keeps_counts: bool) -> None:
    """Delete a pane's records. Counts that are to stay first move to the layer `BASE`."""
    step = store.setup.step
    if keeps_counts:
        store.counts.seal(pane)
    store.records.delete_between(pane * step, (pane + 1) * step)
    store.panes.seal(pane)


def _first_pane_needed(store: Store) -> int:
    """Give the oldest pane that the span or the history may yet show."""
    setup = store.setup
    evidence = store.progress.housekeeping.evidence
    lowest_newest = evidence.lowest_time // setup.step
    end = min(evidence.lowest_pane, lowest_newest - setup.panes_in("delay"))
    if follows_labels(setup, store.rules):
        # The span may yet draw back to wait for the oldest prediction that has no label.
        start = store.timeout.oldest_at(evidence.lowest_time) // setup.step
        waiting = store.panes.oldest_with("unlabelled", start, end + 1)
        if waiting is not None:
            end = waiting - 1
    return end + 1 - setup.panes_in("span", "keep")
