"""Decides what each new label tells of how long labels take."""

import itertools

import numpy as np

from streamauc._arrays import Bools, Ints
from streamauc._monitor.lags import WITHIN_PANE
from streamauc._monitor.ledger import Ledger
from streamauc._monitor.records import BEHIND, STRAY, Records

#: A backfill brings at least so many labels at once, to a stretch of at least so many predictions.
_LEAST_LABELS = 20
_LEAST_PREDICTIONS = 100
_MOST_BACKFILLS = 100


def note_lags(ledger: Ledger, rows: Records, joined_at: Ints, turns: Ints) -> None:
    """Take new rows, with the clock's time and the count of predictions when each was joined."""
    # A label may carry its prediction's time. If others have overtaken it, its arrival tells more.
    is_overtaken = ledger.progress.frontier.are_behind(rows.time, turns) & ~rows.has(BEHIND)
    lags = np.where(is_overtaken, np.maximum(rows.lag, joined_at - rows.time), rows.lag)
    if ledger.progress.clock.is_live:  # then none can have come later than now
        lags = np.minimum(lags, joined_at - rows.time)
    # A pane's age counts from its end, and so must the lags that it is set against.
    step = ledger.setup.step
    lags = np.where(lags > 0, np.maximum(lags - (step - rows.time % step), WITHIN_PANE), 0)
    # A stray's clock is probably wrong, and so would its lag be.
    tells = ~rows.has(STRAY) & ~_are_backfilled(ledger, rows.time // step, is_overtaken)
    classes = ledger.forms.lag_classes(rows.label[tells])
    period = max(ledger.setup.window["span"], ledger.rules.label_timeout // 30)
    ledger.progress.lags.add(classes, lags[tells], joined_at[tells], period)


def _are_backfilled(ledger: Ledger, panes: Ints, is_overtaken: Bools) -> Bools:
    """Find the labels of a file that was missed. Waiting as long for every pane would blind alerts.

    Slow labels come to panes that have quick ones. A backfill comes to panes that have none.
    """
    backfills = ledger.progress.backfills
    if np.count_nonzero(is_overtaken) >= _LEAST_LABELS:
        backfills += _stretches_without_labels(ledger, panes[is_overtaken])
        del backfills[:-_MOST_BACKFILLS]
    is_backfilled = np.zeros(len(panes), bool)
    for first, last in backfills if is_overtaken.any() else ():
        is_backfilled |= (panes >= first) & (panes <= last)
    return is_backfilled & is_overtaken


def _stretches_without_labels(ledger: Ledger, panes: Ints) -> list[list[int]]:
    """Give the first and last pane of each stretch that had no label before these new ones."""
    distinct, counts = np.unique(panes, return_counts=True)
    new: dict[int, int] = dict(zip(distinct.tolist(), counts.tolist(), strict=True))
    start = int(distinct[0])
    stop = int(distinct[-1]) + 1
    predictions = ledger.panes.each("predictions", start, stop)
    labelled = ledger.panes.each("labelled", start, stop)

    def had_none(pane: int) -> bool:
        return labelled.get(pane, 0) <= new.get(pane, 0)

    stretches = []
    for is_bare, run in itertools.groupby(sorted(predictions), had_none):
        own = list(run)
        if is_bare and sum(predictions[pane] for pane in own) >= _LEAST_PREDICTIONS:
            stretches.append([own[0], own[-1]])
    return stretches
