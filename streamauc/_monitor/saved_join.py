"""A join, and the events held at its gate, as part of a saved state."""

from collections.abc import Callable
from typing import Any

import numpy as np

from streamauc._arrays import Array
from streamauc._buckets.rows import IGNORED
from streamauc._format.container import LongList, Tree
from streamauc._format.saved_counts import decode_count
from streamauc._format.saved_settings import decode_key, encode_key
from streamauc._inputs.events import Id, as_id
from streamauc._inputs.options import as_count
from streamauc._monitor.event_forms import Event, Forms, objects, values_at
from streamauc._monitor.id_log import BOTH, CLOSED, LABELLED, PREDICTED, Columns, Contents, IdLog
from streamauc._monitor.join import COUNTS, OUTCOMES, Join, Rules
from streamauc._monitor.skew import Doubted, Gate

_NO_LABEL = -2
_NONE = np.array(None)


def encode_join(contents: Contents, counts: dict[str, int]) -> Tree:
    columns, closings, closing_times = contents
    slots = contents.waiting()
    slots = slots[columns["time"][slots].argsort(kind="stable")]
    closed = {"times": closing_times, "seen": columns["state"][closings] & BOTH}
    return {
        "counts": counts,
        "waiting": _encode(columns, slots),
        "closed": {"ids": LongList(columns["id"], closings), **closed},
    }


def _encode(columns: Columns, slots: Array) -> Tree:
    """Each column's key is its name in the plural. NaN or null stands for what has not come."""
    tree: Tree = {"weights": np.full(len(slots), np.nan)}
    for name, column in columns.items():
        if column.dtype == object:
            tree[_plural(name)] = LongList(column, slots, encode_key if name == "group" else None)
        elif name != "state":
            tree[_plural(name)] = column[slots].astype(np.result_type(column, np.int64))
    if columns["label"].dtype != object:
        tree["labels"][columns["state"][slots] & LABELLED == 0] = _NO_LABEL
    return tree


def _decode(tree: Tree, empty: Columns) -> dict[str, Array]:
    readers: dict[str, Callable[[Any], Any]] = {"id": _id, "group": decode_key}
    columns, count = {}, len(tree["ids"])
    for name, like in {**empty, "weight": np.empty(0)}.items():
        if name == "state":
            continue
        saved = tree[_plural(name)]
        if like.dtype == object:
            read = readers.get(name, _label)
            saved = objects([None if own is None else read(own) for own in saved])
        columns[name] = saved.astype(like.dtype, casting="same_kind")
        if saved.shape != (count, *like.shape[1:]) or (
            saved.dtype.kind == "i" and (saved != columns[name]).any()
        ):
            raise ValueError("a waiting entry is impossible")
    scores, labels = columns["score"], columns["label"]
    absent = scores == _NONE if scores.dtype == object else np.isnan(scores)
    labelled = labels != _NONE if labels.dtype == object else labels != _NO_LABEL
    predicted = ~absent if absent.ndim == 1 else ~absent.any(axis=1)
    columns["state"] = (PREDICTED * predicted + LABELLED * labelled).astype(np.uint8)
    known = labels.dtype == object or np.isin(labels, (_NO_LABEL, IGNORED, 0, 1)).all()
    if not (known and columns["state"].all()) or (columns["weight"] < 0).any():
        raise ValueError("a waiting entry is impossible")
    if np.isnan(columns["weight"]).all():
        del columns["weight"]
    return columns


def decode_join(tree: Tree, rules: Rules, forms: Forms) -> Join:
    waiting = _decode(tree["waiting"], forms.empty_columns(rules.relabel))
    forms.check_saved(waiting)
    order, saved = waiting["arrival"].argsort(kind="stable"), tree["closed"]
    done, times = objects(list(map(_id, saved["ids"]))), saved["times"].astype(np.int64)
    own = {"id": done, "state": (saved["seen"] & BOTH | CLOSED).astype(np.uint8)}
    if not done.shape == times.shape == own["state"].shape:
        raise ValueError("its closed ids do not fit together")
    columns = {
        name: np.concatenate(
            [own.get(name, np.zeros((len(done), *x.shape[1:]), x.dtype)), x[order]]
        )
        for name, x in waiting.items()
    }
    if len(set(columns["id"].tolist()) - {None}) < len(columns["id"]):
        raise ValueError("it has an id twice")

    counts = {name: decode_count(tree["counts"][name]) for name in COUNTS}
    settled = counts["matched"] + sum(counts[name] for name in OUTCOMES)
    events = len(order) + np.count_nonzero(waiting["state"] == BOTH)
    if counts["predictions"] + counts["labels"] != settled + events or counts["waiting"] != events:
        raise ValueError("its events do not add up")
    return Join(rules, IdLog(Contents(columns, np.arange(len(done)), times)), counts)


def encode_gate(gate: Gate, forms: Forms) -> Tree:
    held = [
        _encode(forms.columns_of(own.event), np.arange(1))
        | {"time": own.event.time, "votes": own[1:]}
        for own in gate.held
    ]
    return {"max_skew": gate.skew, "skewed": gate.skewed, "held": held}


def decode_gate(tree: Tree, forms: Forms) -> Gate:
    held = []
    for saved in tree["held"]:
        forms.check_saved(columns := _decode(saved, forms.empty_columns(False)))
        own = values_at(columns, 0)
        sort, key, label, _, _ = map(own.pop, ("state", "id", "label", "time", "arrival"))
        time = None if saved["time"] is None and sort == LABELLED else int(saved["time"])
        event = Event(sort, key, time, False, own if sort & PREDICTED else {}, label)
        held.append(Doubted(event, *map(decode_count, saved["votes"])))
    predictions, labels = map(decode_count, tree["skewed"])
    skew = as_count(tree["max_skew"], "max_skew", 1 << 62)
    return Gate(skew, tuple(held), (predictions, labels))


def _plural(name: str) -> str:
    return "hashes" if name == "hash" else f"{name}s"


def _label(saved: Any) -> Any:
    return tuple(saved) if isinstance(saved, list) else saved


def _id(saved: Any) -> Id:
    return tuple(map(_id, saved)) if isinstance(saved, list) else as_id(saved)
