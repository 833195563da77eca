"""Opens a monitor of format 1 or 2, which held its waiting events in memory and no others."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from streamauc._accumulators.comparison.batch import CLUSTERINGS
from streamauc._arrays import Array
from streamauc._format.container import Tree
from streamauc._format.saved_counts import decode_count
from streamauc._format.saved_settings import decode_key
from streamauc._inputs import times
from streamauc._inputs.batch import BatchContext
from streamauc._inputs.labels import as_label
from streamauc._inputs.options import as_flag
from streamauc._monitor import intake, opening, window_changes
from streamauc._monitor.alerts.states import AlertStates
from streamauc._monitor.database import Database
from streamauc._monitor.forms import IGNORED, NEGATIVE, POSITIVE, key_of
from streamauc._monitor.ids import id_text
from streamauc._monitor.join import Change
from streamauc._monitor.ledger import Ledger
from streamauc._monitor.pane_counts import SCORES
from streamauc._monitor.progress import Progress
from streamauc._monitor.records import (
    LABELLED,
    PREDICTED,
    SPENT,
    UNSTAMPED,
    Record,
    Records,
    objects,
)
from streamauc._monitor.settings import (
    Rules,
    Setup,
    check_reference,
    check_window,
    opened,
    step_for,
)
from streamauc._sketch.key_arrays import NO_KEYS, key_array

#: The labels of two classes as they were saved. The last stood for none.
_LABELS = {1: POSITIVE, 0: NEGATIVE, -1: IGNORED, -2: ""}


def upgrade_monitor(database: Database, tree: Tree) -> Ledger:
    """Fill an empty store. The window's rows become its base, and the waiting events are joined."""
    window = opened(tree["window"])
    check_window(window._settings)
    rules = Rules(tree["label_timeout"], tree["max_pending"], tree.get("max_skew"))
    setup = Setup(
        window=window._settings,
        step=step_for(window._settings, rules),
        timeout_label=as_label(tree["timeout_label"], "timeout_label"),
        relabel=as_flag(tree.get("relabel", False), "relabel"),
        reference=opened(tree["reference"]) if "reference" in tree else None,
    )
    check_reference(setup)
    ledger = Ledger(database, setup, window_changes.new_generation())
    ledger.rules = rules
    opening.take_filled_window(ledger, window)
    if setup.timeout_label is not None:
        opening.settle_timeout_label(ledger)
    _take_clock(ledger, tree["clock"], window)
    _take_counts(ledger, tree)
    events = _waiting_events(ledger, tree)
    _take_closed_ids(ledger, tree["closed"], {event.id for event in events})
    _take_events(ledger, events)
    if setup.reference is not None:
        ledger.scores.forget_before(1 << 62)  # the saved ones have the waiting predictions' too
        ledger.scores.decode(SCORES, tree["scores"])

    # All up to here has been judged already.
    intake.follow_rules(ledger)
    ledger.progress.checked.new_rows = decode_count(tree["clock"]["unchecked"])
    ledger.new_losses.clear()
    ledger.alerts = AlertStates.decode(tree)
    Progress.decode(ledger.progress.encode())  # which refuses counts that add up to too much
    return ledger


def _take_clock(ledger: Ledger, saved: Tree, window: Any) -> None:
    progress = ledger.progress
    now = saved["now"]
    if now is None and progress.earliest_end is not None:
        now = window._state().newest * ledger.setup.step
    if now is None:
        return
    progress.clock.advance(times.check_saved(now))
    progress.oldest_waiting = ledger.timeout.oldest_at(now)
    progress.is_unstamped = as_flag(saved["live"], "live")
    progress.clock.live_votes = int(progress.is_unstamped)
    progress.checked.last_label = times.check_saved(saved["last_label"])


def _take_counts(ledger: Ledger, tree: Tree) -> None:
    """The events that wait, or were held for their times, are counted as they are joined."""
    counts = ledger.progress.counts
    saved = {name: decode_count(count) for name, count in tree["counts"].items()}
    for name in ("predictions", "labels", "matched", "expired", "evicted", "late"):
        setattr(counts, name, saved[name])
    if counts.duplicate != saved["duplicate"] + saved["waiting"]:
        raise ValueError("its events do not add up")
    predictions, labels = map(decode_count, tree.get("skewed", (0, 0)))
    counts.predictions += predictions
    counts.labels += labels
    counts.late += predictions + labels
    ledger.progress.clock.skewed = predictions + labels


def _take_closed_ids(ledger: Ledger, saved: Tree, waiting: set[str]) -> None:
    """Remember the finished ids, so that their events are still known for duplicates.

    7 and "7" were two ids then, so one that was finished may be one that waits.
    """
    nothing = ledger.forms.no_numbers
    closed = dict(zip(map(_id_text, saved["ids"]), saved["times"].tolist(), strict=True))
    records = [
        Record(times.check_saved(time), arrival, SPENT, 0, 0, text, nothing, "", "", "")
        for arrival, (text, time) in enumerate(closed.items(), 1)
        if text not in waiting
    ]
    ledger.progress.arrivals = len(closed)
    ledger.apply(Change(ledger.no_records(), Records.of(records, ledger.forms.numbers_type)))


def _waiting_events(ledger: Ledger, tree: Tree) -> list[Record]:
    """Those that were held for their times come last. The saved counts leave them out."""
    counts = ledger.progress.counts
    events = _events_in(ledger, tree["waiting"])
    if len(events) != tree["counts"]["waiting"]:
        raise ValueError("its events do not add up")
    for saved in tree.get("held", ()):
        for event in _events_in(ledger, saved):
            counts.predictions += event.flags == PREDICTED
            counts.labels += event.flags == LABELLED
            has_no_time = saved["time"] is None
            events.append(event._replace(flags=LABELLED | UNSTAMPED) if has_no_time else event)
    return events


def _take_events(ledger: Ledger, events: list[Record]) -> None:
    progress = ledger.progress
    if not events:
        return
    records = Records.of(events, ledger.forms.numbers_type)
    records.arrival = progress.arrivals + 1 + np.arange(len(records))
    progress.arrivals += len(records)
    for what, texts, key_times in ledger.forms.keys_in(records):
        ledger.note_keys(what, texts, key_times // ledger.setup.step)
        for text in set(texts.tolist()):
            window_changes.settle(ledger, {what: key_of(text)})

    if progress.clock.time is None and records.has(PREDICTED).any():
        first = int(records.time[records.has(PREDICTED)][0])
        records.time[(records.time == 0) & ~records.has(PREDICTED)] = first
        progress.clock.time = first
        progress.checked.last_label = first
    if progress.clock.time is None:
        records.time[:] = intake.UNDATED
        ledger.apply(Change(ledger.no_records(), records))
        return
    if progress.is_unstamped:
        records.flags |= UNSTAMPED
    intake.join_events(ledger, records, np.full(len(records), progress.clock.time), Counter())


def _events_in(ledger: Ledger, saved: Tree) -> list[Record]:
    """Give the saved entries' predictions and labels as events, in the order that they came."""
    forms = ledger.forms
    scores = objects(saved["scores"]) if forms.is_matrix else saved["scores"]
    is_predicted: Any
    if forms.is_matrix:
        is_predicted = np.array([score is not None for score in scores], bool)
    else:
        is_predicted = ~np.isnan(scores.reshape(len(saved["ids"]), forms.width)).any(axis=1)
    predictions = iter(_predictions_in(ledger, saved, scores, is_predicted))
    labels = _labels_in(ledger, saved["labels"])
    entry_times = saved["times"].tolist()
    label_times = saved["label_times" if "label_times" in saved else "times"].tolist()

    entries = []
    for place, key in enumerate(saved["ids"]):
        # A whole row without an id got one of its own while it waited.
        text = _id_text(["held", place, entry_times[place]] if key is None else key)
        events = []
        time = times.check_saved(entry_times[place])
        if is_predicted[place]:
            numbers, keys = next(predictions)
            events.append(Record(time, 0, PREDICTED, 0, 0, text, numbers, keys, "", ""))
        if labels[place]:
            time = times.check_saved(label_times[place]) if is_predicted[place] else time
            events.append(
                Record(time, 0, LABELLED, 0, 0, text, forms.no_numbers, "", labels[place], "")
            )
        entries.append(events)
    order = saved["arrivals"].argsort(kind="stable").tolist()
    return [event for place in order for event in entries[place]]


def _predictions_in(
    ledger: Ledger, saved: Tree, scores: Array, is_predicted: Array
) -> list[tuple[bytes, str]]:
    forms = ledger.forms
    if not is_predicted.any():
        return []
    weights = saved["weights"][is_predicted]
    if (weights < 0).any() or np.isinf(weights).any():
        raise ValueError("a waiting entry has an impossible weight")
    groups = None
    if forms.is_grouped:
        groups = key_array([decode_key(key) for key in objects(saved["groups"])[is_predicted]])
    hashes = None
    if forms.is_comparison:
        for number in np.unique(saved["clusterings"][is_predicted]).tolist():
            window_changes.settle(ledger, {"clusterings": dict(enumerate(CLUSTERINGS))[number]})
        if ledger.fact("clusterings") != CLUSTERINGS[0]:
            hashes = saved["hashes"][is_predicted]
    numbers, keys = forms.spelled(scores[is_predicted], weights, groups, hashes)
    return list(zip(numbers.tolist(), keys.tolist(), strict=True))


def _labels_in(ledger: Ledger, saved: Any) -> list[str]:
    if ledger.forms.has_two_classes:
        return [_LABELS[label] for label in saved.tolist()]
    given = [label for label in saved if label is not None]
    texts, _ = ledger.forms.labels(
        len(given), given, BatchContext(ledger.labels), lambda *_: NO_KEYS
    )
    spelled = iter(texts.tolist())
    return ["" if label is None else next(spelled) for label in saved]


def _id_text(saved: Any) -> str:
    return id_text(_as_tuples(saved))


def _as_tuples(saved: Any) -> Any:
    return tuple(map(_as_tuples, saved)) if isinstance(saved, list) else saved
