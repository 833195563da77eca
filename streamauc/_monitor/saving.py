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
from streamauc._monitor import window_changes
from streamauc._monitor.alerts.states import AlertStates
from streamauc._monitor.database import Database
from streamauc._monitor.intake import UNDATED
from streamauc._monitor.join import Change
from streamauc._monitor.ledger import Ledger
from streamauc._monitor.pane_counts import BASE, JOINED, SCORES
from streamauc._monitor.progress import Progress
from streamauc._monitor.record_table import DAWN, DUSK
from streamauc._monitor.records import INTEGER_FIELDS, LABELLED, Record, Records, objects, repeated
from streamauc._monitor.settings import Rules, Setup


def encode_monitor(ledger: Ledger) -> Tree:
    """The counts of the records are left out, as they can be counted again."""
    # The caller reads this while the ledger goes on changing.
    progress = copy.deepcopy(ledger.progress.encode())
    del progress["housekeeping"]
    tree = {
        "kind": "monitor",
        **ledger.setup.encode(),
        **asdict(ledger.rules),
        **ledger.alerts.encode(),
        "progress": progress,
        "records": [_encode_records(own) for own in ledger.records.between(DAWN, DUSK)],
        "panes": ledger.panes.encode(),
        "known_keys": list(map(list, ledger.database.read("select * from known_keys"))),
    }
    if ledger.setup.is_timed:
        tree["base"] = ledger.counts.encode(BASE)
    else:
        tree["last_rows"] = ledger.last_rows.encode()
    if ledger.setup.reference is not None:
        tree["scores"] = ledger.scores.encode(SCORES)
    return tree


def contents_of(ledger: Ledger) -> bytes:
    """Give what two monitors must share to be equal. That leaves out the order of arrival."""
    tree = encode_monitor(ledger)
    progress = tree.pop("progress")
    tree["counts"] = progress["counts"]
    tree["now"] = progress["clock"]["time"]
    tree["last_rows"] = [[time, *row] for time, _, *row in tree.get("last_rows", ())]
    records = Records.together([ledger.no_records(), *ledger.records.between(DAWN, DUSK)])
    records.arrival = records.label_arrival = np.zeros(len(records), np.int64)
    records.history = repeated("", len(records))
    tree["records"] = _encode_records(records[np.lexsort((records.id, records.time))])
    return container.encode(tree)


def decode_monitor(database: Database, tree: Tree) -> Ledger:
    """Fill an empty store."""
    ledger = Ledger(database, Setup.decode(tree), window_changes.new_generation())
    ledger.rules = Rules(**{name: tree[name] for name in asdict(Rules())})
    ledger.alerts = AlertStates.decode(tree)
    housekeeping = Progress().encode()["housekeeping"]
    ledger.progress = Progress.decode(tree["progress"] | {"housekeeping": housekeeping})
    ledger.progress.housekeeping.evidence.first_arrival = ledger.progress.arrivals
    ledger.panes.decode(tree["panes"])
    for what, key, pane in tree["known_keys"]:
        database.write("insert into known_keys values (?, ?, ?)", str(what), str(key), int(pane))
    is_timed = ledger.setup.is_timed
    if is_timed:
        ledger.counts.decode(BASE, tree["base"])
    else:
        ledger.last_rows.decode(tree["last_rows"])
    if ledger.setup.reference is not None:
        ledger.scores.decode(SCORES, tree["scores"])

    for saved in tree["records"]:
        records = _decode_records(saved, ledger.forms.numbers_type)
        ledger.records.apply(Change(ledger.no_records(), records))
        # Counting them at once also shows that they can be counted.
        for pane, rows in ledger.rows_by_pane(ledger.rows_among(records)) if is_timed else ():
            ledger.counts.add_rows(JOINED, pane, rows)
    if ledger.progress.counts.duplicate < 0 or ledger.progress.housekeeping.index.records != (
        ledger.panes.total("records", DAWN, DUSK)
    ):
        raise ValueError("its events do not add up")
    return ledger


def _encode_records(records: Records) -> Tree:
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
