"""What a monitor says of itself: its counts, the times that it covers, its summary and history."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from streamauc._accumulators.base.accumulator import accumulator_of, empty_state
from streamauc._accumulators.base.state import State
from streamauc._arrays import Array
from streamauc._inputs.times import SECOND
from streamauc._monitor.alerts.states import FIRING
from streamauc._monitor.ledger import Ledger
from streamauc._monitor.record_table import DAWN, DUSK
from streamauc._monitor.span import follows_labels
from streamauc._warnings import quietly
from streamauc._windows.timed.history import ALL_GROUPS, history_of, of_group, pooled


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


def counts_of(ledger: Ledger) -> dict[str, int]:
    counts = ledger.progress.counts
    names = (
        "predictions",
        "labels",
        "waiting",
        "matched",
        "expired",
        "evicted",
        "duplicate",
        "late",
    )
    found = {name: getattr(counts, name) for name in names}
    if ledger.rules.max_skew is not None:
        found["skewed"] = ledger.progress.clock.skewed
    return found


def coverage_of(ledger: Ledger) -> Coverage:
    step = ledger.setup.step
    span = ledger.span()
    start, end = None, None
    if span is not None:
        end = (span.end + 1) * step
        start = end - ledger.setup.window["span"]
    elif not ledger.setup.is_timed:
        start, end = ledger.last_rows.times()
    if start is None or end is None:
        return Coverage(math.nan, math.nan, False, math.nan)
    panes = (start // step, end // step + 1 if span is None else span.end + 1)
    predictions = ledger.panes.total("predictions", *panes)
    labelled = ledger.panes.total("labelled", *panes) / predictions if predictions else math.nan
    return Coverage(
        start / SECOND, end / SECOND, span is not None and span.is_provisional, labelled
    )


def scores_of(ledger: Ledger) -> Any:
    if ledger.setup.reference is None:
        raise ValueError("scores are kept only beside a reference; pass reference=")
    now = ledger.progress.clock.time
    panes = empty_state(ledger.setup.scores_window)
    if now is not None:
        panes = ledger.scores.window_at(now // ledger.setup.step)
    return accumulator_of(panes.inside(), panes.settings.labels)


class Standing(NamedTuple):
    """What a summary needs beside the window."""

    values: dict[str, float]
    is_grouped: bool
    #: With a reference, the newest scores and that reference.
    scores: Any
    reference: Any


def standing_of(ledger: Ledger) -> Standing:
    counts = ledger.progress.counts
    coverage = coverage_of(ledger)
    values = {
        **counts_of(ledger),
        "waiting_ids": counts.waiting_ids,
        "corrected": counts.corrected,
        "conflicting": counts.conflicting,
        "alerts_firing": list(ledger.alerts.states.values()).count(FIRING),
        "covers_from": coverage.start,
        "covers_until": coverage.end,
        "provisional": coverage.provisional,
        "labelled": coverage.labelled,
    }
    span = ledger.span()
    if span is not None:
        values["delayed"] = ledger.panes.total("counted", span.end + 1, DUSK)
    reference = ledger.setup.copy_of_reference()
    scores = None if reference is None else scores_of(ledger)
    floats = {name: float(value) for name, value in values.items()}
    return Standing(floats, ledger.forms.is_grouped, scores, reference)


def summary_of(window: Any, standing: Standing, threshold: float | None) -> dict[str, float]:
    if standing.is_grouped:
        summary = quietly(window.summary)
        means = _mean_aucs(summary)
        at = {} if threshold is None else {"threshold": threshold}
        summary |= window.overall().summary(**at) | means
    else:
        summary = window.summary(threshold=threshold)
    if standing.reference is not None:
        scores = standing.scores
        reference = standing.reference
        if standing.is_grouped:
            scores = scores.overall()
            reference = reference.overall()
        summary |= quietly(scores.beside, reference)
    return {**summary, **standing.values}


def _mean_aucs(means: dict[str, Any]) -> dict[str, Any]:
    """Pick the AUC from the means over groups, and call it `gauc`. Each model has its own."""
    return {f"g{name}": mean for name, mean in means.items() if name.partition("/")[0] == "auc"}


class Past(NamedTuple):
    """The panes of a history."""

    numbers: range
    states: dict[int, State]
    predictions: dict[int, int]
    labelled: dict[int, int]
    first_provisional: int


def past_of(ledger: Ledger) -> Past:
    """Labels count at once, so the panes go on past the span's end, as far as labels have come."""
    if not ledger.setup.is_timed:
        raise TypeError("a sliding window has no history; give the monitor a TimeWindow")
    span = ledger.span()
    now = ledger.progress.clock.time
    if span is None or now is None:
        return Past(range(0), {}, {}, {}, 0)
    window = ledger.window_to(span.end)
    states = dict(window.states())
    later = {}
    if follows_labels(ledger.setup, ledger.rules):
        later = ledger.panes.each("counted", span.end + 1, now // ledger.setup.step + 1)
        states |= {pane: ledger.counts.pane(pane) for pane in later}
    numbers = range(window.retained.start, max(later, default=span.end) + 1)
    return Past(
        numbers=numbers,
        states={pane: state for pane, state in states.items() if pane in numbers},
        predictions=ledger.panes.each("predictions", numbers.start, numbers.stop),
        labelled=ledger.panes.each("labelled", numbers.start, numbers.stop),
        first_provisional=DAWN if span.is_provisional else span.end + 1,
    )


def history_in(window: Any, past: Past, group: Any, level: float) -> dict[str, Array]:
    settings = window._settings
    labels = window._value.context.labels
    empty = empty_state(settings).empty

    def columns_of(empty: State, states: dict[int, State]) -> dict[str, Array]:
        return history_of(empty, states, past.numbers, settings["step"], labels, level)

    if group is not ALL_GROUPS:
        columns = columns_of(*of_group(empty, past.states, group))
    elif settings.get("max_groups") is None:
        columns = columns_of(empty, past.states)
    else:
        columns = columns_of(*pooled(empty, past.states))
        columns |= _mean_aucs(quietly(columns_of, empty, past.states))
    shares = [
        past.labelled.get(pane, 0) / past.predictions.get(pane, math.nan) for pane in past.numbers
    ]
    columns["labelled"] = np.array(shares, float)
    columns["provisional"] = np.array(past.numbers, np.int64) >= past.first_provisional
    return columns
