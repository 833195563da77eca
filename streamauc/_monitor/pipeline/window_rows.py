"""Passes joined rows to the stored window, and notes what its alerts have yet to judge."""

import numpy as np

from streamauc._arrays import Ints
from streamauc._monitor.events.codec import NEGATIVE
from streamauc._monitor.events.records import Records, repeated
from streamauc._monitor.pipeline import alert_checks
from streamauc._monitor.store.contents import RowChanges, Store
from streamauc._monitor.store.pane_counts import BASE, JOINED, SCORES


def apply_changes(store: Store, changes: RowChanges, clock_times: Ints | None = None) -> bool:
    """Add, correct and withdraw rows, and return whether any that the window had has changed.

    The new rows must be in the order of their joining. `clock_times` has the clock's time as each
    was joined, if that was not just now.
    """
    if store.setup.is_timed:
        times = np.concatenate([changes.corrected.time, changes.withdrawn.time])
        for pane in np.unique(times // store.setup.step).tolist():
            store.counts.mark_stale(pane)
        _add_to_panes(store, changes.new)
    else:
        store.last_rows.correct(changes.corrected)
        store.last_rows.withdraw(changes.withdrawn)
        _slide(store, changes.new, clock_times)
    return len(changes.corrected) + len(changes.withdrawn) > 0


def add_scores(store: Store, predictions: Records) -> None:
    """Keep the scores of new predictions, to be set beside the reference."""
    counted = predictions[store.codec.carry_weight(predictions)]
    # Rows need labels, though the scores' window does not read them.
    counted.label = repeated(NEGATIVE, len(counted))
    for pane, rows in store.rows_by_pane(counted):
        store.scores.add_rows(SCORES, pane, rows)


def _add_to_panes(store: Store, records: Records) -> None:
    """Add new rows to a time window, and count those that fall in a span already judged."""
    is_stored = records.id != ""  # a row without an id has no record, so it goes to the base layer
    for pane, rows in store.rows_by_pane(records[is_stored]):
        store.counts.add_rows(JOINED, pane, rows)
    for pane, rows in store.rows_by_pane(records[~is_stored]):
        store.counts.add_rows(BASE, pane, rows)

    checked = store.progress.checked
    if checked.rows_pane is not None:
        ages = checked.rows_pane - records.time // store.setup.step
        were_judged = (ages >= 0) & (ages < store.setup.panes_in("span"))
        checked.new_rows += int(np.count_nonzero(were_judged))


def _slide(store: Store, records: Records, clock_times: Ints | None) -> None:
    """Add new rows to a sliding window, and stop for each check that falls among them."""
    checked = store.progress.checked
    start = 0
    while alert_checks.judges_rows(store):
        stop = start + alert_checks.rows_until_check(store)
        if stop > len(records):
            break
        store.last_rows.append(records[start:stop])
        checked.new_rows = 0
        now = store.progress.clock.time if clock_times is None else clock_times[stop - 1]
        alert_checks.check_sliding(store, int(now or 0))
        start = stop
    store.last_rows.append(records[start:])
    checked.new_rows += len(records) - start
