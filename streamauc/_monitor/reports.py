"""What a monitor says of itself: its counts, the times that it covers, its summary and history.

A function that takes the store runs on its worker thread, where nothing may warn. So a summary and
a history each come in two steps: one reads the inputs there, and one works out the metrics on the
caller's thread.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from streamauc._accumulators.base.accumulator import accumulator_of, empty_state
from streamauc._accumulators.base.state import State
from streamauc._arrays import Array
from streamauc._inputs.times import SECOND
from streamauc._monitor.alerts.states import FIRING
from streamauc._monitor.events.records import MAX_TIME, MIN_TIME
from streamauc._monitor.store.contents import Store
from streamauc._monitor.store.span import follows_labels
from streamauc._warnings import quietly
from streamauc._windows.timed.history import ALL_GROUPS, history_of, of_group, with_groups_pooled

#: The fields of `EventCounts` that `Monitor.counts` gives, in its order.
_PUBLIC_COUNTS = (
    "predictions",
    "labels",
    "waiting",
    "matched",
    "expired",
    "evicted",
    "duplicate",
    "late",
)


class Coverage(NamedTuple):
    """The times that a monitor's metrics are about.

    Attributes:
        start: Where the span starts, in epoch seconds. It is NaN before there is one.
        end: Where it ends. For a sliding window, these two are the times of its outermost rows.
        provisional: Whether no pane is ready yet, so that quick labels may be over-represented.
        labelled: The share of the span's predictions that have a label, or NaN without any.
    """

    start: float
    end: float
    provisional: bool
    labelled: float


def counts_of(store: Store) -> dict[str, int]:
    """Give what has become of every event."""
    counts = {name: getattr(store.progress.counts, name) for name in _PUBLIC_COUNTS}
    if store.rules.max_skew is not None:
        counts["skewed"] = store.progress.clock.skewed
    return counts


def coverage_of(store: Store) -> Coverage:
    """Give the times of a time window's span, or of a sliding window's outermost rows."""
    step = store.setup.step
    span = store.span()
    if span is not None:
        end = (span.end + 1) * step
        start = end - store.setup.window["span"]
        labelled = _share_labelled(store, start // step, span.end + 1)
        return Coverage(start / SECOND, end / SECOND, span.is_provisional, labelled)
    if not store.setup.is_timed:
        oldest, newest = store.last_rows.times()
        if oldest is not None and newest is not None:
            labelled = _share_labelled(store, oldest // step, newest // step + 1)
            return Coverage(oldest / SECOND, newest / SECOND, False, labelled)
    return Coverage(math.nan, math.nan, False, math.nan)


def _share_labelled(store: Store, start: int, stop: int) -> float:
    """Give the share of the predictions in a range of panes that have a label."""
    predictions = store.panes.total("predictions", start, stop)
    if predictions == 0:
        return math.nan
    return store.panes.total("labelled", start, stop) / predictions


def scores_of(store: Store) -> Any:
    """Give an accumulator of the scores in the newest span."""
    if store.setup.reference is None:
        raise ValueError("scores are kept only beside a reference; pass reference=")
    now = store.progress.clock.time
    panes = empty_state(store.setup.scores_window)
    if now is not None:
        panes = store.scores.window_at(now // store.setup.step)
    return accumulator_of(panes.inside(), panes.settings.labels)


class SummaryInputs(NamedTuple):
    """What a summary needs beside the window."""

    #: The entries that come straight from the store.
    values: dict[str, float]
    is_grouped: bool
    #: With a reference, the newest scores and that reference.
    scores: Any
    reference: Any


def summary_inputs(store: Store) -> SummaryInputs:
    """Read what a summary needs from the store."""
    counts = store.progress.counts
    coverage = coverage_of(store)
    values = {
        **counts_of(store),
        "waiting_ids": counts.waiting_ids,
        "corrected": counts.corrected,
        "conflicting": counts.conflicting,
        "alerts_firing": list(store.alerts.states.values()).count(FIRING),
        "covers_from": coverage.start,
        "covers_until": coverage.end,
        "provisional": coverage.provisional,
        "labelled": coverage.labelled,
    }
    span = store.span()
    if span is not None:
        values["delayed"] = store.panes.total("counted", span.end + 1, MAX_TIME)
    reference = store.setup.copy_of_reference()
    scores = None if reference is None else scores_of(store)
    floats = {name: float(value) for name, value in values.items()}
    return SummaryInputs(floats, store.codec.is_grouped, scores, reference)


def summary_of(window: Any, inputs: SummaryInputs, threshold: float | None) -> dict[str, float]:
    """Put together the window's metrics, those of the scores, and the store's entries."""
    if inputs.is_grouped:
        summary = quietly(window.summary)
        means = _mean_aucs(summary)
        options = {} if threshold is None else {"threshold": threshold}
        summary |= window.overall().summary(**options) | means
    else:
        summary = window.summary(threshold=threshold)
    if inputs.reference is not None:
        scores = inputs.scores
        reference = inputs.reference
        if inputs.is_grouped:
            scores = scores.overall()
            reference = reference.overall()
        summary |= quietly(scores.beside, reference)
    return {**summary, **inputs.values}


def _mean_aucs(means: dict[str, Any]) -> dict[str, Any]:
    """Pick `auc`, or each `auc/<model>`, from the means over groups, and prefix it with "g"."""
    return {f"g{name}": mean for name, mean in means.items() if name.partition("/")[0] == "auc"}


class HistoryInputs(NamedTuple):
    """What a history needs beside the window. Each dict goes by the panes' numbers."""

    #: The panes that the history shows.
    numbers: range
    states: dict[int, State]
    predictions: dict[int, int]
    labelled: dict[int, int]
    #: The first pane that still waits for labels, or `MIN_TIME` if all of them do.
    first_provisional: int


def history_inputs(store: Store) -> HistoryInputs:
    """Read the panes of a history from the store.

    Labels count at once, so the panes go on past the span's end, as far as labels have come.
    """
    if not store.setup.is_timed:
        raise TypeError("a sliding window has no history; give the monitor a TimeWindow")
    span = store.span()
    now = store.progress.clock.time
    if span is None or now is None:
        return HistoryInputs(range(0), states={}, predictions={}, labelled={}, first_provisional=0)
    window = store.window_to(span.end)
    states = dict(window.states())
    later = {}
    if follows_labels(store.setup, store.rules):
        later = store.panes.each("counted", span.end + 1, now // store.setup.step + 1)
        states |= {pane: store.counts.pane(pane) for pane in later}
    numbers = range(window.retained.start, max(later, default=span.end) + 1)
    return HistoryInputs(
        numbers=numbers,
        states={pane: state for pane, state in states.items() if pane in numbers},
        predictions=store.panes.each("predictions", numbers.start, numbers.stop),
        labelled=store.panes.each("labelled", numbers.start, numbers.stop),
        first_provisional=MIN_TIME if span.is_provisional else span.end + 1,
    )


def history_in(window: Any, inputs: HistoryInputs, group: Any, level: float) -> dict[str, Array]:
    """Work out the columns of a history, for one group or for all rows."""
    settings = window._settings
    labels = window._value.context.labels
    empty = empty_state(settings).empty

    def columns_of(empty: State, states: dict[int, State]) -> dict[str, Array]:
        return history_of(empty, states, inputs.numbers, settings["step"], labels, level)

    if group is not ALL_GROUPS:
        columns = columns_of(*of_group(empty, inputs.states, group))
    elif settings.get("max_groups") is None:
        columns = columns_of(empty, inputs.states)
    else:
        columns = columns_of(*with_groups_pooled(empty, inputs.states))
        columns |= _mean_aucs(quietly(columns_of, empty, inputs.states))
    shares = []
    for pane in inputs.numbers:
        predictions = inputs.predictions.get(pane, math.nan)
        shares.append(inputs.labelled.get(pane, 0) / predictions)
    columns["labelled"] = np.array(shares, float)
    columns["provisional"] = np.array(inputs.numbers, np.int64) >= inputs.first_provisional
    return columns
