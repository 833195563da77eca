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
from streamauc._monitor.alerts.states import AlertStates
from streamauc._monitor.events.codec import IGNORED, NEGATIVE, POSITIVE, key_of
from streamauc._monitor.events.ids import id_text
from streamauc._monitor.events.records import (
    FINISHED,
    LABELLED,
    PREDICTED,
    UNTRUSTED_TIME,
    Record,
    RecordChange,
    Records,
    objects,
)
from streamauc._monitor.persistence import opening
from streamauc._monitor.pipeline import ingest, window_changes
from streamauc._monitor.store.contents import Store
from streamauc._monitor.store.database import Database
from streamauc._monitor.store.pane_counts import SCORES
from streamauc._monitor.store.progress import Progress
from streamauc._monitor.store.settings import (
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


def upgrade_monitor(database: Database, tree: Tree) -> Store:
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
    store = Store(database, setup, window_changes.new_generation())
    store.rules = rules
    opening.take_filled_window(store, window)
    if setup.timeout_label is not None:
        opening.settle_timeout_label(store)
    _take_clock(store, tree["clock"], window)
    _take_counts(store, tree)
    events = _waiting_events(store, tree)
    _take_closed_ids(store, tree["closed"], {event.id for event in events})
    _take_events(store, events)
    if setup.reference is not None:
        store.scores.forget_before(1 << 62)  # the saved ones have the waiting predictions' too
        store.scores.decode(SCORES, tree["scores"])

    # All up to here has been judged already.
    ingest.follow_rules(store)
    store.progress.checked.new_rows = decode_count(tree["clock"]["unchecked"])
    store.new_losses.clear()
    store.alerts = AlertStates.decode(tree)
    Progress.decode(store.progress.encode())  # which refuses counts that add up to too much
    return store


def _take_clock(store: Store, saved: Tree, window: Any) -> None:
    progress = store.progress
    now = saved["now"]
    if now is None and progress.earliest_end is not None:
        now = window._state().newest * store.setup.step
    if now is None:
        return
    progress.clock.advance(times.check_saved(now))
    progress.oldest_waiting = store.timeout.oldest_at(now)
    progress.is_unstamped = as_flag(saved["live"], "live")
    progress.clock.live_votes = int(progress.is_unstamped)
    progress.checked.last_label = times.check_saved(saved["last_label"])


def _take_counts(store: Store, tree: Tree) -> None:
    """The events that wait, or were held for their times, are counted as they are joined."""
    counts = store.progress.counts
    saved = {name: decode_count(count) for name, count in tree["counts"].items()}
    for name in ("predictions", "labels", "matched", "expired", "evicted", "late"):
        setattr(counts, name, saved[name])
    if counts.duplicate != saved["duplicate"] + saved["waiting"]:
        raise ValueError("its events do not add up")
    predictions, labels = map(decode_count, tree.get("skewed", (0, 0)))
    counts.predictions += predictions
    counts.labels += labels
    counts.late += predictions + labels
    store.progress.clock.skewed = predictions + labels


def _take_closed_ids(store: Store, saved: Tree, waiting: set[str]) -> None:
    """Remember the finished ids, so that their events are still known for duplicates.

    7 and "7" were two ids then, so one that was finished may be one that waits.
    """
    nothing = store.codec.no_numbers
    closed = dict(zip(map(_id_text, saved["ids"]), saved["times"].tolist(), strict=True))
    records = [
        Record(times.check_saved(time), arrival, FINISHED, 0, 0, text, nothing, "", "", "")
        for arrival, (text, time) in enumerate(closed.items(), 1)
        if text not in waiting
    ]
    store.progress.arrivals = len(closed)
    store.apply(RecordChange(store.no_records(), Records.of(records, store.codec.numbers_type)))


def _waiting_events(store: Store, tree: Tree) -> list[Record]:
    """Those that were held for their times come last. The saved counts leave them out."""
    counts = store.progress.counts
    events = _events_in(store, tree["waiting"])
    if len(events) != tree["counts"]["waiting"]:
        raise ValueError("its events do not add up")
    for saved in tree.get("held", ()):
        for event in _events_in(store, saved):
            counts.predictions += event.flags == PREDICTED
            counts.labels += event.flags == LABELLED
            has_no_time = saved["time"] is None
            events.append(event._replace(flags=LABELLED | UNTRUSTED_TIME) if has_no_time else event)
    return events


def _take_events(store: Store, events: list[Record]) -> None:
    progress = store.progress
    if not events:
        return
    records = Records.of(events, store.codec.numbers_type)
    records.arrival = progress.arrivals + 1 + np.arange(len(records))
    progress.arrivals += len(records)
    for what, texts, key_times in store.codec.keys_in(records):
        store.note_keys(what, texts, key_times // store.setup.step)
        for text in set(texts.tolist()):
            window_changes.settle(store, {what: key_of(text)})

    if progress.clock.time is None and records.has(PREDICTED).any():
        first = int(records.time[records.has(PREDICTED)][0])
        records.time[(records.time == 0) & ~records.has(PREDICTED)] = first
        progress.clock.time = first
        progress.checked.last_label = first
    if progress.clock.time is None:
        records.time[:] = ingest.UNDATED
        store.apply(RecordChange(store.no_records(), records))
        return
    if progress.is_unstamped:
        records.flags |= UNTRUSTED_TIME
    ingest.join_events(store, records, np.full(len(records), progress.clock.time), Counter())


def _events_in(store: Store, saved: Tree) -> list[Record]:
    """Give the saved entries' predictions and labels as events, in the order that they came."""
    codec = store.codec
    scores = objects(saved["scores"]) if codec.is_matrix else saved["scores"]
    is_predicted: Any
    if codec.is_matrix:
        is_predicted = np.array([score is not None for score in scores], bool)
    else:
        is_predicted = ~np.isnan(scores.reshape(len(saved["ids"]), codec.width)).any(axis=1)
    predictions = iter(_predictions_in(store, saved, scores, is_predicted))
    labels = _labels_in(store, saved["labels"])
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
                Record(time, 0, LABELLED, 0, 0, text, codec.no_numbers, "", labels[place], "")
            )
        entries.append(events)
    order = saved["arrivals"].argsort(kind="stable").tolist()
    return [event for place in order for event in entries[place]]


def _predictions_in(
    store: Store, saved: Tree, scores: Array, is_predicted: Array
) -> list[tuple[bytes, str]]:
    codec = store.codec
    if not is_predicted.any():
        return []
    weights = saved["weights"][is_predicted]
    if (weights < 0).any() or np.isinf(weights).any():
        raise ValueError("a waiting entry has an impossible weight")
    groups = None
    if codec.is_grouped:
        groups = key_array([decode_key(key) for key in objects(saved["groups"])[is_predicted]])
    hashes = None
    if codec.is_comparison:
        for number in np.unique(saved["clusterings"][is_predicted]).tolist():
            window_changes.settle(store, {"clusterings": dict(enumerate(CLUSTERINGS))[number]})
        if store.fact("clusterings") != CLUSTERINGS[0]:
            hashes = saved["hashes"][is_predicted]
    numbers, keys = codec.spelled(scores[is_predicted], weights, groups, hashes)
    return list(zip(numbers.tolist(), keys.tolist(), strict=True))


def _labels_in(store: Store, saved: Any) -> list[str]:
    if store.codec.has_two_classes:
        return [_LABELS[label] for label in saved.tolist()]
    given = [label for label in saved if label is not None]
    texts, _ = store.codec.labels(len(given), given, BatchContext(store.labels), lambda *_: NO_KEYS)
    spelled = iter(texts.tolist())
    return ["" if label is None else next(spelled) for label in saved]


def _id_text(saved: Any) -> str:
    return id_text(_as_tuples(saved))


def _as_tuples(saved: Any) -> Any:
    return tuple(map(_as_tuples, saved)) if isinstance(saved, list) else saved
