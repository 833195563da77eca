"""Opens a monitor of format 1 or 2, which held its waiting events in memory and no others."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from streamauc._accumulators.comparison.batch import CLUSTERINGS, NO_CLUSTERS
from streamauc._arrays import Array
from streamauc._format.container import Tree
from streamauc._format.saved_counts import decode_count
from streamauc._format.saved_settings import decode_key
from streamauc._inputs import times
from streamauc._inputs.batch import BatchContext
from streamauc._inputs.labels import as_label
from streamauc._inputs.options import as_flag
from streamauc._monitor.alerts.states import AlertStates
from streamauc._monitor.events.codec import IGNORED, NEGATIVE, POSITIVE, key_of, no_known_keys
from streamauc._monitor.events.ids import id_text
from streamauc._monitor.events.records import (
    FINISHED,
    LABELLED,
    MAX_TIME,
    PREDICTED,
    UNDATED,
    UNTRUSTED_TIME,
    Record,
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
    from_tree,
    step_for,
)
from streamauc._sketch.key_arrays import key_array

#: The text of each label of two classes, by its number in those formats. -2 stood for no label.
_LABELS = {1: POSITIVE, 0: NEGATIVE, -1: IGNORED, -2: ""}


def upgrade_monitor(database: Database, tree: Tree) -> Store:
    """Fill an empty store. The window's rows get no records, and the waiting events are joined."""
    window = from_tree(tree["window"])
    check_window(window._settings)
    rules = Rules(tree["label_timeout"], tree["max_pending"], tree.get("max_skew"))
    setup = Setup(
        window=window._settings,
        step=step_for(window._settings, rules),
        timeout_label=as_label(tree["timeout_label"], "timeout_label"),
        relabel=as_flag(tree.get("relabel", False), "relabel"),
        reference=from_tree(tree["reference"]) if "reference" in tree else None,
    )
    check_reference(setup)
    store = Store(database, setup)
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
        # The saved scores include those of the waiting predictions, which have just been added.
        store.scores.forget_before(MAX_TIME)
        store.scores.decode(SCORES, tree["scores"])

    # The old monitor has judged all this already, so catch up before the alerts are added.
    ingest.follow_rules(store)
    store.progress.checked.new_rows = decode_count(tree["clock"]["unchecked"])
    store.new_losses.clear()
    store.alerts = AlertStates.decode(tree)
    Progress.decode(store.progress.encode())  # which refuses counts that add up to too much
    return store


def _take_clock(store: Store, saved: Tree, window: Any) -> None:
    """Set the clock to the saved time, or without one, to the window's newest pane."""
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
    """Restore the counts. The events that wait are counted later, as they are joined."""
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

    In those formats 7 and "7" are two ids, so one that was finished may be one that waits.
    """
    closed = dict(zip(map(_id_text, saved["ids"]), saved["times"].tolist(), strict=True))
    records = []
    for arrival, (text, time) in enumerate(closed.items(), 1):
        if text not in waiting:
            record = _bare_record(store, FINISHED, text, time)
            records.append(record._replace(arrival=arrival))
    store.progress.arrivals = len(closed)
    store.add(Records.of(records, store.codec.numbers_type))


def _waiting_events(store: Store, tree: Tree) -> list[Record]:
    """Give the events that waited for a partner, and then those that waited for their times.

    The latter are saved as "held". The saved counts leave them out, so they are counted here.
    """
    counts = store.progress.counts
    events = _events_in(store, tree["waiting"])
    if len(events) != tree["counts"]["waiting"]:
        raise ValueError("its events do not add up")
    for saved in tree.get("held", ()):
        for event in _events_in(store, saved):
            if event.flags == PREDICTED:
                counts.predictions += 1
            else:
                counts.labels += 1
            if saved["time"] is None:
                event = event._replace(flags=LABELLED | UNTRUSTED_TIME)
            events.append(event)
    return events


def _take_events(store: Store, events: list[Record]) -> None:
    """Join the waiting events. If none has a time, store them until the clock starts."""
    progress = store.progress
    if not events:
        return
    records = Records.of(events, store.codec.numbers_type)
    records.arrival = progress.arrivals + 1 + np.arange(len(records))
    progress.arrivals += len(records)
    for keys in store.codec.keys_in(records):
        store.note_keys(keys.what, keys.texts, keys.times // store.setup.step)
        for text in set(keys.texts.tolist()):
            window_changes.settle_facts(store, {keys.what: key_of(text)})

    if progress.clock.time is None and records.has(PREDICTED).any():
        first = int(records.time[records.has(PREDICTED)][0])
        records.time[(records.time == 0) & ~records.has(PREDICTED)] = first
        progress.clock.time = first
        progress.checked.last_label = first
    if progress.clock.time is None:
        records.time[:] = UNDATED
        store.add(records)
        return
    if progress.is_unstamped:
        records.flags |= UNTRUSTED_TIME
    ingest.join_events(store, records, np.full(len(records), progress.clock.time), Counter())


def _events_in(store: Store, saved: Tree) -> list[Record]:
    """Give the saved entries' predictions and labels as events, in the order that they came.

    An entry is one id, with a prediction, a label or both. A missing score is NaN or None.
    """
    codec = store.codec
    is_predicted: Any
    if codec.is_matrix:
        scores = objects(saved["scores"])
        is_predicted = np.array([score is not None for score in scores], bool)
    else:
        scores = saved["scores"]
        is_predicted = ~np.isnan(scores.reshape(len(saved["ids"]), codec.width)).any(axis=1)
    predictions = iter(_predictions_in(store, saved, scores, is_predicted))
    labels = _labels_in(store, saved["labels"])
    entry_times = saved["times"].tolist()
    label_times = saved["label_times"].tolist() if "label_times" in saved else entry_times

    entries = []
    for place, key in enumerate(saved["ids"]):
        # A whole row without an id gets one of its own, as it has to wait.
        text = _id_text(["held", place, entry_times[place]] if key is None else key)
        time = times.check_saved(entry_times[place])
        events = []
        if is_predicted[place]:
            numbers, keys = next(predictions)
            prediction = _bare_record(store, PREDICTED, text, time)
            events.append(prediction._replace(numbers=numbers, keys=keys))
            time = label_times[place]
        if labels[place]:
            label = _bare_record(store, LABELLED, text, time)
            events.append(label._replace(label=labels[place]))
        entries.append(events)
    order = saved["arrivals"].argsort(kind="stable").tolist()
    return [event for place in order for event in entries[place]]


def _bare_record(store: Store, flags: int, id: str, time: int) -> Record:
    """Make a record that has no scores and no label yet."""
    return Record(
        time=times.check_saved(time),
        arrival=0,
        flags=flags,
        lag=0,
        label_arrival=0,
        id=id,
        numbers=store.codec.no_numbers,
        keys="",
        label="",
        history="",
    )


def _predictions_in(
    store: Store, saved: Tree, scores: Array, is_predicted: Array
) -> list[tuple[bytes, str]]:
    """Give the `numbers` and `keys` of each saved entry that has a prediction."""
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
        by_number = dict(enumerate(CLUSTERINGS))  # unlike a tuple, it refuses a negative number
        for number in np.unique(saved["clusterings"][is_predicted]).tolist():
            window_changes.settle_facts(store, {"clusterings": by_number[number]})
        if store.fact("clusterings") != NO_CLUSTERS:
            hashes = saved["hashes"][is_predicted]
    numbers, keys = codec.pack_predictions(scores[is_predicted], weights, groups, hashes)
    return list(zip(numbers.tolist(), keys.tolist(), strict=True))


def _labels_in(store: Store, saved: Any) -> list[str]:
    """Give the text of each saved entry's label, which is empty if it has none."""
    if store.codec.has_two_classes:
        return [_LABELS[label] for label in saved.tolist()]
    given = [label for label in saved if label is not None]
    context = BatchContext(store.labels)
    texts, _ = store.codec.encode_labels(len(given), given, context, no_known_keys)
    remaining = iter(texts.tolist())
    return ["" if label is None else next(remaining) for label in saved]


def _id_text(saved: Any) -> str:
    """Give the text of a saved id."""
    return id_text(_as_tuples(saved))


def _as_tuples(saved: Any) -> Any:
    """Turn the lists in a saved id back into tuples."""
    return tuple(map(_as_tuples, saved)) if isinstance(saved, list) else saved
