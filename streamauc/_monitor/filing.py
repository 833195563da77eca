"""Passes rows to the stored window, and has its alerts checked when they change what was judged."""

import numpy as np

from streamauc._arrays import Ints
from streamauc._monitor import checks
from streamauc._monitor.forms import NEGATIVE
from streamauc._monitor.ledger import Ledger, RowChanges
from streamauc._monitor.pane_counts import BASE, JOINED, SCORES
from streamauc._monitor.records import Records, repeated


def file_rows(ledger: Ledger, changes: RowChanges, nows: Ints | None = None) -> bool:
    """Return whether any row that the window had has changed.

    The new rows must be in the order of their joining. `nows` has the clock's time as each was
    joined, if that was not just now.
    """
    if ledger.setup.is_timed:
        times = np.concatenate([changes.corrected.time, changes.withdrawn.time])
        for pane in np.unique(times // ledger.setup.step).tolist():
            ledger.counts.mark_stale(pane)
        _add_to_panes(ledger, changes.new)
    else:
        ledger.last_rows.correct(changes.corrected)
        ledger.last_rows.withdraw(changes.withdrawn)
        _slide(ledger, changes.new, nows)
    return len(changes.corrected) + len(changes.withdrawn) > 0


def file_scores(ledger: Ledger, predictions: Records) -> None:
    """Keep the scores of new predictions, to be set beside the reference."""
    weighty = predictions[ledger.forms.carry_weight(predictions)]
    weighty.label = repeated(NEGATIVE, len(weighty))
    for pane, rows in ledger.rows_by_pane(weighty):
        ledger.scores.add_rows(SCORES, pane, rows)


def _add_to_panes(ledger: Ledger, records: Records) -> None:
    is_stored = records.id != ""
    for layer, own in ((JOINED, records[is_stored]), (BASE, records[~is_stored])):
        for pane, rows in ledger.rows_by_pane(own):
            ledger.counts.add_rows(layer, pane, rows)
    last_checked = ledger.progress.checked.rows_pane
    if last_checked is not None:
        ages = last_checked - records.time // ledger.setup.step
        were_judged = (ages >= 0) & (ages < ledger.setup.panes_in("span"))
        ledger.progress.checked.new_rows += int(np.count_nonzero(were_judged))


def _slide(ledger: Ledger, records: Records, nows: Ints | None) -> None:
    checked = ledger.progress.checked
    start = 0
    while checks.judges_rows(ledger) and checks.rows_until_check(ledger) <= len(records) - start:
        stop = start + checks.rows_until_check(ledger)
        ledger.last_rows.append(records[start:stop])
        checked.new_rows = 0
        now = ledger.progress.clock.time if nows is None else nows[stop - 1]
        checks.check_sliding(ledger, int(now or 0))
        start = stop
    ledger.last_rows.append(records[start:])
    checked.new_rows += len(records) - start
