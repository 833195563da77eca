"""Decides what each new label tells of how long labels take.

A "lag" is how long a label took. Those that it accepts go to `events/lags.py`. It leaves out those
of a host with a wrong clock, and of a "backfill": labels that were missed, and are sent later.
A label is "overtaken" if that of a newer prediction has come before it.
"""

import itertools
import math
from collections import Counter

import numpy as np

from streamauc._arrays import Bools, Ints
from streamauc._monitor.events.lags import WITHIN_PANE
from streamauc._monitor.events.records import BEHIND, STRAY, Records
from streamauc._monitor.store.contents import Store

#: A backfill brings at least so many labels at once, to a stretch of at least so many predictions.
_LEAST_LABELS = 20
_LEAST_PREDICTIONS = 100
#: Each pane of such a stretch had under this share of the usual labels. Together they lacked more
#: than this many standard errors of a Poisson count.
_SHORT = 0.9
_STANDARD_ERRORS = 3
#: How many of the newest such stretches are remembered.
_MOST_BACKFILLS = 100
#: Lags are remembered for at least `label_timeout` divided by this, which by default is a day.
_PARTS_OF_TIMEOUT = 30


def note_lags(store: Store, rows: Records, joined_at: Ints, predictions_before: Ints) -> None:
    """Take new rows, with the clock's time and the count of predictions when each was joined."""
    progress = store.progress
    step = store.setup.step
    ages = joined_at - rows.time

    # A label may carry its prediction's time. If others have overtaken it, its arrival tells more.
    is_overtaken = progress.frontier.are_behind(rows.time, predictions_before) & ~rows.has(BEHIND)
    lags = np.where(is_overtaken, np.maximum(rows.lag, ages), rows.lag)
    if progress.clock.is_live:  # then none can have come later than now
        lags = np.minimum(lags, ages)

    # A pane's age counts from its end, and so must the lags that it is set against.
    until_pane_end = step - rows.time % step
    lags = np.where(lags > 0, np.maximum(lags - until_pane_end, WITHIN_PANE), 0)

    # A prediction stamped well behind the rest probably has a wrong time, and so a wrong lag.
    is_counted = ~rows.has(STRAY) & ~_are_backfilled(store, rows.time // step, is_overtaken)
    classes = store.codec.lag_classes(rows.label[is_counted])
    period = max(store.setup.window["span"], store.rules.label_timeout // _PARTS_OF_TIMEOUT)
    progress.lags.add(classes, lags[is_counted], joined_at[is_counted], period)


def _are_backfilled(store: Store, panes: Ints, is_overtaken: Bools) -> Bools:
    """Find the labels of a file that was missed or cut short.

    If their lags counted, every pane would wait that long, and so would the alerts. Where labels
    are merely slow, an old pane has at least the share of them that the newer panes have. A
    backfill comes to panes that have less.
    """
    if not is_overtaken.any():
        return is_overtaken
    backfills = store.progress.backfills
    if np.count_nonzero(is_overtaken) >= _LEAST_LABELS:
        for stretch in _stretches_short_of_labels(store, panes[is_overtaken]):
            if stretch not in backfills:
                backfills.append(stretch)
        del backfills[:-_MOST_BACKFILLS]
    is_backfilled = np.zeros(len(panes), bool)
    for first, last in backfills:
        is_backfilled |= (panes >= first) & (panes <= last)
    return is_backfilled & is_overtaken


def _stretches_short_of_labels(store: Store, new_panes: Ints) -> list[list[int]]:
    """Give the first and last pane of each stretch that had too few labels before the new ones."""
    start = int(new_panes.min())
    stop = store.progress.frontier.newest // store.setup.step + 1
    predictions_by_pane = store.panes.each("predictions", start, stop)
    labelled_by_pane = store.panes.each("labelled", start, stop)
    new_by_pane = Counter(new_panes.tolist())
    panes = sorted(predictions_by_pane)
    predictions = np.array([predictions_by_pane[pane] for pane in panes])
    earlier_labels = np.array([labelled_by_pane.get(pane, 0) - new_by_pane[pane] for pane in panes])

    share_in_newer = _sums_after(earlier_labels) / np.maximum(_sums_after(predictions), 1)
    expected = predictions * share_in_newer
    is_short = (earlier_labels < _SHORT * expected) & (np.array(panes) <= new_panes.max())

    stretches = []
    for are_short, run in itertools.groupby(range(len(panes)), is_short.item):
        places = list(run)
        if not are_short or predictions[places].sum() < _LEAST_PREDICTIONS:
            continue
        usual = expected[places].sum()
        if usual - earlier_labels[places].sum() > _STANDARD_ERRORS * math.sqrt(usual):
            stretches.append([panes[places[0]], panes[places[-1]]])
    return stretches


def _sums_after(counts: Ints) -> Ints:
    """For each place, add up the counts in the later places."""
    return np.asarray(counts.sum() - counts.cumsum())
