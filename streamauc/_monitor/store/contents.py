"""All that a store holds, and the one way in which its records change.

The window, the counts and the panes' totals are summaries of the records. `apply` keeps them so.
Every method must be called inside a transaction of the store.

The "small values" are the settings, the progress, the alerts and the position. Each is a blob in
the table `state`. `Progress.facts` says what a "fact" is.
"""

from __future__ import annotations

import json
import uuid
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np

from streamauc._arrays import Array
from streamauc._format import container
from streamauc._format.container import Tree
from streamauc._format.saved_settings import decode_key
from streamauc._inputs.batch import BatchContext
from streamauc._inputs.labels import BinaryLabels
from streamauc._monitor.alerts.states import AlertStates
from streamauc._monitor.events.codec import IGNORED, key_of, no_known_keys
from streamauc._monitor.events.join import Timeout
from streamauc._monitor.events.records import (
    LABELLED,
    MAX_TIME,
    MIN_TIME,
    PREDICTED,
    WHOLE,
    RecordChange,
    Records,
)
from streamauc._monitor.store.database import Database
from streamauc._monitor.store.last_rows import Bookmark, LastRows
from streamauc._monitor.store.pane_counts import BASE, JOINED, SCORES, PaneCounts
from streamauc._monitor.store.pane_table import PaneTable, PaneTotals
from streamauc._monitor.store.progress import Progress
from streamauc._monitor.store.record_table import RecordTable
from streamauc._monitor.store.settings import Rules, Setup
from streamauc._monitor.store.span import Span, span_at
from streamauc._sketch.key_arrays import NO_KEYS, factorized, key_array, sorted_keys
from streamauc._sketch.rows import Rows
from streamauc._sketch.table import Table
from streamauc._windows.sliding.window import SlidingWindow
from streamauc._windows.timed.state import Panes


class RowChanges(NamedTuple):
    """What a change of records means for the window. Each record has the label that counts."""

    new: Records
    corrected: Records
    withdrawn: Records


class Store:
    """A store as one transaction sees it: its tables, and its small values in memory.

    `read` loads the small values when a transaction begins, and `write` stores those that have
    changed before it commits.
    """

    def __init__(self, database: Database, setup: Setup, generation: str | None = None) -> None:
        """Start with the values of an empty store. Pass `generation` only for a stored one."""
        self.database = database
        self.rules = Rules()
        self.progress = Progress()
        self.alerts = AlertStates.of((), {})
        #: The changes of alerts that no process has announced yet.
        self.unannounced: list[Tree] = []
        #: For each alert, the ids of the processes that were given it.
        self.subscribers: dict[str, list[int]] = {}
        #: The caller's position, as JSON.
        self.position = "null"
        self.panes = PaneTable(database)

        # The rest is not stored.
        #: When this process opened the store. `StoreClient` sets it at each transaction.
        self.running_since = MIN_TIME
        #: The events and the losses of the commit under way. `ingest` fills and empties it.
        self.new_losses = Counter[str]()
        #: A table whose AUC bounds an alert has found too far apart. `StoreClient` takes it away,
        #: so that the caller can be warned.
        self.crowded: Table | None = None
        #: The small values as they were last read or written, by which a change is noticed.
        self._entries: dict[str, bytes] = {}
        self._saved_alerts: AlertStates | None = None
        self.renew(setup, generation)

    # The small values

    @classmethod
    def read(cls, database: Database, known: Store | None) -> Store:
        """Load the small values. `known` is the last transaction's store, to reuse if possible."""
        entries = dict(database.read("select name, value from state where name != 'setup'"))
        with container.refusing_damage():
            generation = _decoded(entries["generation"])["generation"]
            store = known
            if store is None or store.generation != generation:
                setup = database.value("select value from state where name = 'setup'")
                store = cls(database, Setup.decode(_decoded(setup)), generation)
            store._read_entries(entries)
        return store

    def _read_entries(self, entries: dict[str, bytes]) -> None:
        """Decode those of the stored values that differ from the ones in memory."""
        is_first_read = not self._entries
        changed = {name for name in entries if entries[name] != self._entries.get(name)}
        if "progress" in changed or is_first_read:
            tree = _decoded(entries["progress"])
            self.rules = Rules(**tree["rules"])
            self.progress = Progress.decode(tree["progress"])
            self.unannounced = tree["news"]
            self.subscribers = tree["holders"]
        if "alerts" in changed or is_first_read:
            self.alerts = AlertStates.decode(_decoded(entries["alerts"]))
            self._saved_alerts = self.alerts
        if "position" in changed or is_first_read:
            self.position = _decoded(entries["position"])["position"]
        self._entries = entries

    def write(self) -> None:
        """Store those of the small values that have changed."""
        # These keys are part of the saved format, so "news" and "holders" cannot be renamed.
        trees: dict[str, Tree] = {
            "generation": {"generation": self.generation},
            "progress": {
                "rules": asdict(self.rules),
                "progress": self.progress.encode(),
                "news": self.unannounced,
                "holders": self.subscribers,
            },
            "position": {"position": self.position},
        }
        if self.alerts is not self._saved_alerts:
            trees["alerts"] = self.alerts.encode()
        entries = {name: container.encode(tree) for name, tree in trees.items()}
        if entries["generation"] != self._entries.get("generation"):
            self._write_entry("setup", container.encode(self.setup.encode()))
        for name, data in entries.items():
            if data != self._entries.get(name):
                self._write_entry(name, data)
        self._entries.update(entries)
        self._saved_alerts = self.alerts

    def _write_entry(self, name: str, data: bytes) -> None:
        """Store one of the small values."""
        self.database.write("replace into state values (?, ?)", name, data)

    def renew(self, setup: Setup, generation: str | None = None) -> None:
        """Take another setup, and drop all that was loaded under the old one."""
        self.setup = setup
        self.codec = setup.codec
        #: This is new each time that the setup changes, or the store is emptied. Other processes
        #: know by it that what they have loaded is out of date.
        self.generation = uuid.uuid4().hex if generation is None else generation
        #: A sliding window as the alerts last saw it, and how far it has read `last_rows`.
        self.judged_window: SlidingWindow | None = None
        self.judged_bookmark = Bookmark()
        # Only a time window has `counts`, and only a monitor with a reference has `scores`.
        if setup.is_timed:
            self.counts = PaneCounts(self.database, setup.window, (BASE, JOINED), self._recount)
        if setup.reference is not None:
            self.scores = PaneCounts(self.database, setup.scores_window, (SCORES,), self._recount)

    # Its parts

    @property
    def records(self) -> RecordTable:
        """The table of records."""
        return RecordTable(self.database, self.progress.housekeeping.index, self.codec.numbers_type)

    @property
    def last_rows(self) -> LastRows:
        """The rows of a sliding window."""
        clock = self.progress.clock
        # Rows that have timed out only by a doubtful jump of the clock may yet be taken back.
        doubtful_from = None
        if self.setup.timeout_label is not None and clock.time is not None:
            oldest = self.timeout.oldest_at(clock.surely_reached(self.rules.max_skew))
            if oldest < self.progress.oldest_waiting:
                doubtful_from = oldest
        size = self.setup.window["size"]
        return LastRows(self.database, size, self.progress.housekeeping, doubtful_from)

    @property
    def timeout(self) -> Timeout:
        """`label_timeout`, with the pauses that do not count towards it."""
        return Timeout(self.rules.label_timeout, self.progress.pauses)

    @property
    def labels(self) -> BinaryLabels:
        """The window's two labels, with the negative one that the events have settled."""
        negative = self.fact("negative_label")
        return self.setup.window.labels.meeting(negative, "the store")

    def fact(self, name: str) -> Any:
        """Give what the first events have settled under this name, or None."""
        text = self.progress.facts.get(name)
        return None if text is None else key_of(text)

    def no_records(self) -> Records:
        """Give an empty set of records."""
        return Records.of([], self.codec.numbers_type)

    # The window

    def span(self) -> Span | None:
        """Give the span of a time window, once the clock has started."""
        now = self.progress.clock.time
        if now is None or not self.setup.is_timed:
            return None
        return span_at(now, self.setup, self.rules, self.progress, self.panes)

    def window_to(self, end: int) -> Panes:
        """Give the state of the time window whose span ends with this pane."""
        first = end + 1 - self.setup.panes_in("span")
        newest = end + self.setup.panes_in("delay")
        counts = self.progress.counts
        # The live rows are in the span or its delay. Older ones came late, or have aged out.
        live = self.panes.total("counted", first, newest + 1)
        older = counts.rows - self.panes.total("counted", first, MAX_TIME)
        late = min(counts.late_rows, older)
        return self.counts.window_at(newest, live=live, late=late, aged_out=older - late)

    def known_keys(self, what: str) -> Array:
        """Give the "groups", "classes", "clusterings" or "scales" that the window has or awaits."""
        if what not in ("groups", "classes"):
            return key_array([self.fact(what)]) if what in self.progress.facts else NO_KEYS
        span = self.span()
        first = MIN_TIME if span is None else span.end + 1 - self.setup.panes_in("span", "keep")
        sql = "select group_concat(key) from known_keys where what = ? and pane >= ?"
        texts = self.database.value(sql, what, first) or ""
        saved_keys = json.loads(f"[{texts}]")
        return key_array(sorted_keys(map(decode_key, saved_keys)))

    def note_keys(self, what: str, texts: Array, panes: Array) -> None:
        """Note some "groups" or "classes", each with the newest pane in which it has come."""
        if len(texts) == 0:
            return
        distinct, places = factorized(texts)
        newest = np.full(len(distinct), MIN_TIME)
        np.maximum.at(newest, places, panes)
        self.database.write_rows(
            "insert into known_keys {rows} on conflict (what, key)"
            " do update set pane = excluded.pane where excluded.pane > pane",
            [[what] * len(distinct), distinct.tolist(), newest.tolist()],
        )

    # Changing records

    def apply(self, change: RecordChange) -> RowChanges:
        """Store a change, and count it. The caller then passes the result to the window."""
        self.records.apply(change)
        before = self._count(change.removed, sign=-1)
        after = self._count(change.added, sign=1)
        # A row that is in both is known by the arrival of its prediction.
        _, in_before, in_after = np.intersect1d(
            before.arrival, after.arrival, assume_unique=True, return_indices=True
        )
        differs = before.label[in_before] != after.label[in_after]
        return RowChanges(
            new=after[np.delete(np.arange(len(after)), in_after)],
            corrected=after[in_after[differs]],
            withdrawn=before[np.delete(np.arange(len(before)), in_before)],
        )

    def add(self, records: Records) -> RowChanges:
        """Store and count records, without joining them."""
        return self.apply(RecordChange(removed=self.no_records(), added=records))

    def remove(self, records: Records) -> RowChanges:
        """Delete records, and take them out of the counts."""
        return self.apply(RecordChange(removed=records, added=self.no_records()))

    def count_only(self, records: Records) -> Records:
        """Count whole rows that have no id, and so need no records. Give those that count."""
        rows = self._count(records, sign=1)
        # `_count` has taken them for stored records, so undo that one total.
        self.panes.add(records.time // self.setup.step, PaneTotals(records=1), sign=-1)
        return rows

    def move_timeout(self, oldest: int) -> Iterator[RowChanges]:
        """Time out the events before this time, or let those after it wait again.

        With a `timeout_label`, yield the rows that come or go by that.
        """
        before = self.progress.oldest_waiting
        if oldest == before:
            return
        self.progress.oldest_waiting = oldest
        start, stop = sorted((before, oldest))
        sign = 1 if oldest > before else -1
        counts = self.progress.counts
        rows_wait = self.setup.timeout_label is not None
        for flags, count in self.records.count_by_flags(start, stop).items():
            counts.add(flags, -sign * count, is_young=True, rows_wait=rows_wait)
            counts.add(flags, sign * count, is_young=False, rows_wait=rows_wait)
        if not rows_wait:
            return
        none = self.no_records()
        for records in self.records.between(start, stop):
            rows = self.rows_among(records, stop)
            self.panes.add(rows.time // self.setup.step, PaneTotals(counted=1), sign=sign)
            counts.rows += sign * len(rows)
            if sign > 0:
                yield RowChanges(new=rows, corrected=none, withdrawn=none)
            else:
                yield RowChanges(new=none, corrected=none, withdrawn=rows)

    def rows_by_pane(self, records: Records) -> Iterator[tuple[int, Rows]]:
        """Decode records that count, and yield each pane's number with its rows."""
        for timed_rows in self.codec.rows(records, self.fact("clusterings")):
            times, rows = timed_rows.separate_column("time")
            yield from rows.split(times // self.setup.step)

    def _count(self, records: Records, sign: int) -> Records:
        """Add records to the counts and totals, or take them away. Give those that are rows."""
        if len(records) == 0:
            return records
        counts = self.progress.counts
        is_young = records.time >= self.progress.oldest_waiting
        rows_wait = self.setup.timeout_label is not None
        # Count each distinct pair of flags and `is_young`, packed into one integer.
        keys, sizes = np.unique(records.flags << 1 | is_young, return_counts=True)
        for key, size in zip(keys.tolist(), sizes.tolist(), strict=True):
            counts.add(key >> 1, sign * size, is_young=bool(key & 1), rows_wait=rows_wait)

        rows = self.rows_among(records)
        counts.rows += sign * len(rows)
        totals = PaneTotals(
            records=1,
            predictions=records.has(PREDICTED),
            labelled=records.has(WHOLE),
            unlabelled=records.flags & WHOLE == PREDICTED,
        )
        step = self.setup.step
        self.panes.add(records.time // step, totals, sign=sign, arrival=self.progress.arrivals)
        self.panes.add(rows.time // step, PaneTotals(counted=1), sign=sign)
        return rows

    def rows_among(self, records: Records, oldest_waiting: int | None = None) -> Records:
        """Give the records that the window counts, each with the label that counts.

        With a `timeout_label`, those are the predictions from before `oldest_waiting`, which by
        default is the store's own.
        """
        if oldest_waiting is None:
            oldest_waiting = self.progress.oldest_waiting
        if self.setup.timeout_label is None:
            rows = records[records.has(WHOLE)]
        else:
            rows = records[records.has(PREDICTED) & (records.time < oldest_waiting)]
            context = BatchContext(self.labels)
            default, _ = self.codec.encode_label(self.setup.timeout_label, context, no_known_keys)
            rows = replace(rows, label=np.where(rows.has(LABELLED), rows.label, default))
        return rows[(rows.label != IGNORED) & self.codec.carry_weight(rows)]

    def _recount(self, pane: int) -> Iterator[Rows]:
        """Yield all the rows that a pane's records make."""
        step = self.setup.step
        for records in self.records.between(pane * step, (pane + 1) * step):
            for _, rows in self.rows_by_pane(self.rows_among(records)):
                yield rows


def _decoded(data: bytes) -> Tree:
    """Read one of the small values from its container."""
    tree, _ = container.decode(data)
    return tree
