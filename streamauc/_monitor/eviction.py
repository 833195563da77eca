"""Keeps the ids that wait within `max_pending`.

Ids go by their hash, and a pane loses its labelled rows along with those that wait. What is left
is then a fair sample, however long each label takes.
"""

from __future__ import annotations

import numpy as np

from streamauc._monitor import filing
from streamauc._monitor.ids import HASHES, id_hashes
from streamauc._monitor.join import Change
from streamauc._monitor.ledger import Ledger
from streamauc._monitor.record_table import DUSK
from streamauc._monitor.records import LATE, PREDICTED, SPENT, WHOLE, Records

#: Evicting aims at this share of the limit, so that it need not be done at each commit.
_TARGET = 0.9
_MOST_AT_ONCE = 100_000


def without_unsampled(ledger: Ledger, added: Records, first_new: int) -> tuple[Records, int]:
    """Evict the new records whose ids are not in the sample. Also give their predictions."""
    sample = ledger.progress.sample
    if sample.label_cutoff == HASHES:
        return added, 0
    cutoffs = np.where(added.has(PREDICTED), sample.cutoff, sample.label_cutoff)
    is_out = (added.arrival >= first_new) & ~added.has(LATE) & (id_hashes(added.id) >= cutoffs)
    return added[~is_out], _count_evicted(ledger, added[is_out])


def keep_within_limit(ledger: Ledger, new_predictions: int) -> int:
    """Make the sample smaller or larger as needed, and give the predictions evicted."""
    progress = ledger.progress
    sample = progress.sample
    limit = ledger.rules.max_pending
    now = progress.clock.time or 0
    evicted = 0
    while progress.counts.waiting_ids > limit and sample.cutoff > 0:
        excess = 1 - _TARGET * limit / progress.counts.waiting_ids
        share = min(excess, _MOST_AT_ONCE / progress.housekeeping.index.records)
        cutoff = int(sample.cutoff * (1 - share))
        evicted += _evict(ledger, ledger.records.with_hashes(cutoff, sample.cutoff))
        sample.cutoff = cutoff
        sample.offered = 0
        sample.label_cutoff = min(sample.label_cutoff, cutoff)
        sample.label_cutoff_until = now + ledger.rules.label_timeout

    if sample.cutoff < HASHES:
        sample.offered += new_predictions
        sample.label_cutoff_until = max(sample.label_cutoff_until, now + ledger.rules.label_timeout)
        if sample.offered > limit and 2 * progress.counts.waiting_ids < limit:
            sample.cutoff = min(2 * sample.cutoff + 1, HASHES)
            sample.offered = 0
    elif now > sample.label_cutoff_until:
        sample.label_cutoff = HASHES
    return evicted


def _evict(ledger: Ledger, records: Records) -> int:
    step = ledger.setup.step
    oldest = ledger.progress.oldest_waiting
    goes = (records.time >= oldest) & (records.flags & (LATE | SPENT) == 0)
    if ledger.setup.timeout_label is None:
        # A pane that has all its labels is fair as it is.
        waiting = list(ledger.panes.each("unlabelled", oldest // step, DUSK))
        goes &= ~records.has(WHOLE) | np.isin(records.time // step, waiting)
    filing.file_rows(ledger, ledger.apply(Change(records[goes], ledger.no_records())))
    return _count_evicted(ledger, records[goes])


def _count_evicted(ledger: Ledger, records: Records) -> int:
    ledger.progress.counts.evicted += len(records) + int(np.count_nonzero(records.has(WHOLE)))
    return int(np.count_nonzero(records.has(PREDICTED)))
