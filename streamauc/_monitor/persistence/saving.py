"""A monitor as a saved state. docs/format.md gives the layout."""

from __future__ import annotations

import copy
from dataclasses import asdict
from typing import Any

import numpy as np

from streamauc._arrays import Array
from streamauc._format import container
from streamauc._format.container import Tree
from streamauc._inputs import times
from streamauc._monitor.alerts.states import AlertStates
from streamauc._monitor.events.records import (
    INTEGER_FIELDS,
    LABELLED,
    MAX_TIME,
    MIN_TIME,
    UNDATED,
    Record,
    RecordChange,
    Records,
    objects,
    repeated,
)
from streamauc._monitor.store.contents import Store
from streamauc._monitor.store.database import Database
from streamauc._monitor.store.pane_counts import BASE, JOINED, SCORES
from streamauc._monitor.store.progress import Progress
from streamauc._monitor.store.settings import Rules, Setup


def encode_monitor(store: Store) -> Tree:
    """Give all that a store holds, but for the counts of its records, which loading works out."""
    # Copy it, as the caller reads the tree while the worker goes on changing the store.
    progress = copy.deepcopy(store.progress.encode())
    del progress["housekeeping"]
    tree = {
        "kind": "monitor",
        **store.setup.encode(),
        **asdict(store.rules),
        **store.alerts.encode(),
        "progress": progress,
        "records": [
            _encode_records(records) for records in store.records.between(MIN_TIME, MAX_TIME)
        ],
        "panes": store.panes.encode(),
        "known_keys": list(map(list, store.database.read("select * from known_keys"))),
    }
    if store.setup.is_timed:
        tree["base"] = store.counts.encode(BASE)
    else:
        tree["last_rows"] = store.last_rows.encode()
    if store.setup.reference is not None:
        tree["scores"] = store.scores.encode(SCORES)
    return tree


def contents_of(store: Store) -> bytes:
    """Give what two monitors must share to be equal. That leaves out the order of arrival."""
    tree = encode_monitor(store)
    progress = tree.pop("progress")
    tree["counts"] = progress["counts"]
    tree["now"] = progress["clock"]["time"]
    tree["last_rows"] = [[time, *row] for time, _arrival, *row in tree.get("last_rows", ())]
    records = Records.together([store.no_records(), *store.records.between(MIN_TIME, MAX_TIME)])
    records.arrival = np.zeros(len(records), np.int64)
    records.label_arrival = np.zeros(len(records), np.int64)
    records.history = repeated("", len(records))
    tree["records"] = _encode_records(records[np.lexsort((records.id, records.time))])
    return container.encode(tree)


def decode_monitor(database: Database, tree: Tree) -> Store:
    """Fill an empty store with what `encode_monitor` has given."""
    store = Store(database, Setup.decode(tree))
    store.rules = Rules(**{name: tree[name] for name in asdict(Rules())})
    store.alerts = AlertStates.decode(tree)
    housekeeping = Progress().encode()["housekeeping"]
    store.progress = Progress.decode(tree["progress"] | {"housekeeping": housekeeping})
    store.progress.housekeeping.evidence.first_arrival = store.progress.arrivals

    store.panes.decode(tree["panes"])
    for what, key, pane in tree["known_keys"]:
        database.write("insert into known_keys values (?, ?, ?)", str(what), str(key), int(pane))
    if store.setup.is_timed:
        store.counts.decode(BASE, tree["base"])
    else:
        store.last_rows.decode(tree["last_rows"])
    if store.setup.reference is not None:
        store.scores.decode(SCORES, tree["scores"])
    for saved in tree["records"]:
        _restore_records(store, _decode_records(saved, store.codec.numbers_type))

    records_stored = store.progress.housekeeping.index.records
    records_in_panes = store.panes.total("records", MIN_TIME, MAX_TIME)
    if store.progress.counts.duplicate < 0 or records_stored != records_in_panes:
        raise ValueError("its events do not add up")
    return store


def _restore_records(store: Store, records: Records) -> None:
    """Store records that the counts and the panes' totals already allow for."""
    store.records.apply(RecordChange(removed=store.no_records(), added=records))
    if store.setup.is_timed:
        # Counting them at once also shows that they can be counted.
        for pane, rows in store.rows_by_pane(store.rows_among(records)):
            store.counts.add_rows(JOINED, pane, rows)


def _encode_records(records: Records) -> Tree:
    """Give an array for each field. Texts become bytes, with a line feed before each."""
    tree: Tree = {}
    for name, column in zip(Record._fields, records.columns(), strict=True):
        if name in INTEGER_FIELDS:
            tree[name] = column
        elif name == "numbers":
            tree[name] = column.view(np.uint8)
        else:
            tree[name] = np.frombuffer("\n".join(["", *column.tolist()]).encode(), np.uint8)
    return tree


def _decode_records(tree: Tree, numbers_type: np.dtype[Any]) -> Records:
    """Read what `_encode_records` has given, and refuse impossible records."""
    columns: list[Array] = []
    for name in Record._fields:
        if name in INTEGER_FIELDS:
            columns.append(tree[name].astype(np.int64, casting="equiv"))
        elif name == "numbers":
            columns.append(tree[name].view(numbers_type))
        else:
            columns.append(objects(tree[name].tobytes().decode("ascii").split("\n")[1:]))
    records = Records(*columns)
    if {column.shape for column in columns} != {(len(records),)}:
        raise ValueError("its records do not fit together")
    if (records.has(LABELLED) == (records.label == "")).any():
        raise ValueError("a record lacks its label")
    dated = records.time[records.time != UNDATED]
    for time in (dated.min(initial=0), dated.max(initial=0)):
        times.check_saved(int(time))
    return records
