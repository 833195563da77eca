"""Checks a monitor's events against what its window holds, and makes rows of them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from streamauc._accumulators import templates
from streamauc._arrays import Array, Ints
from streamauc._buckets.key_arrays import NO_KEYS, key_array
from streamauc._buckets.rows import IGNORED, Rows, joined
from streamauc._inputs import events, times
from streamauc._inputs.batch import BinaryBatch, FindKeys, Seen
from streamauc._inputs.columns import Column, Shape, to_array
from streamauc._inputs.keys import group_keys
from streamauc._inputs.labels import among, canonical
from streamauc._inputs.model_scores import CLUSTERINGS
from streamauc._inputs.numbers import as_scores, as_weights
from streamauc._inputs.piece import Piece
from streamauc._inputs.settings import Settings
from streamauc._monitor.id_log import LABELLED, PREDICTED, Columns, lengthened
from streamauc._shell.base import KINDS


class Event(NamedTuple):
    #: PREDICTED, LABELLED or BOTH.
    sort: int
    #: None for a whole row that has none.
    id: Any
    #: None for a label that has none.
    time: int | None
    #: Whether the time is the wall clock's.
    live: bool
    #: A prediction's, by the names of the join's columns.
    values: Mapping[str, Any]
    label: Any


class Forms:
    """With two classes a label is kept as 1, 0 or IGNORED, and otherwise as it came."""

    def __init__(self, window: Settings) -> None:
        self._settings, inner = window, window.innermost
        self.kind = "binary" if window.of is None else inner.kind
        self.grouped = window.of is not inner and window.of is not None
        self.two_classes = self.kind == "comparison" or KINDS[self.kind]._BATCH is BinaryBatch
        #: Whether a prediction is one number and no more.
        self.plain = self.two_classes and self.kind != "comparison" and not self.grouped
        columns = next((inner[n] for n in ("models", "labels", "classes") if inner.get(n)), None)
        self._width = () if columns is None or self.kind == "confusion_matrix" else (len(columns),)

    def empty_columns(self, relabel: bool) -> dict[str, Array]:
        types: dict[str, Any] = {"id": object, "state": np.uint8, "time": np.int64}
        types |= {"arrival": np.int64, "label": np.int8 if self.two_classes else object}
        types |= {"label_time": np.int64} if relabel else {}
        types |= {"group": object} if self.grouped else {}
        types |= {"hash": np.int64, "clustering": np.int8} if self.kind == "comparison" else {}
        scores = np.empty((0, *self._width), object if self.kind == "confusion_matrix" else float)
        return {name: np.empty(0, own) for name, own in types.items()} | {"score": scores}

    def predictions(
        self, count: int, scores: Any, keys: dict[str, Any], seen: Seen, find: FindKeys, before: int
    ) -> tuple[dict[str, Array], Seen]:
        """Check scores, and the `groups` and `clusters` among the keys. Give the join's columns."""
        keys = {name: own for name, own in keys.items() if own is not None}
        if ("groups" in keys) != self.grouped:
            raise ValueError(
                "a group for each prediction goes with a window of=GroupedAccumulator()"
            )
        if "clusters" in keys and self.kind != "comparison":
            raise ValueError("a cluster needs a window of=ComparisonAccumulator(...); leave it out")
        if self.plain:
            column = _sized(Column(scores, "scores"), count)
            return {"score": as_scores(_whole(column), Piece(), "scores") + np.float64(0)}, seen
        hard = self.kind == "confusion_matrix"
        batch = templates.held_batch(
            self._settings, scores if hard else self._any_labels(count), scores, None, **keys
        )
        batch.counted = before  # which picks the folds of rows without clusters
        pieces = list(batch.pieces(seen, find))
        if sum(map(len, pieces)) != count:
            raise ValueError(
                f"there are {count} ids; pass a prediction for each, and none to ignore"
            )
        if not pieces:
            return {"score": self.empty_columns(False)["score"]}, seen
        rows = joined(pieces)
        extra = {n: own for n, own in (rows.extra or {}).items() if n not in ("best", "rank")}
        if self.two_classes:
            return {**extra, "score": rows.scores + np.float64(0)}, batch.seen
        given = _whole(batch.scores)
        own = _spelled(given) if hard else as_scores(given, Piece()).reshape(count, -1)
        return {**extra, "score": own}, batch.seen

    def _any_labels(self, count: int) -> Array:
        if self.kind == "multiclass":
            classes = (
                own for own in self._settings["classes"] if own not in self._settings.ignored
            )
            return np.full(count, next(classes))
        shape = self._width if self.kind == "multilabel" else ()
        return np.full((count, *shape), self._settings.labels.positive)

    def labels(self, count: int, given: Any, seen: Seen, find: FindKeys) -> tuple[Array, Seen]:
        column = Column(given, "labels")
        if count == column.size == 0:
            return self.empty_columns(False)["label"], seen
        if self.kind != "multilabel":
            values = _whole(_sized(column, count))
        if self.two_classes:
            ignored = among(values, self._settings.ignored)
            positive, labels = seen.labels.split(values, Piece(), ignored)
            classes = positive.astype(np.int8)
            if ignored is not None:
                classes[ignored] = IGNORED
            return classes, seen._replace(labels=labels)
        given = given if self.kind == "multilabel" else values
        scores = np.zeros((count, *self._width)) if self._width else given
        batch = KINDS[self.kind]._BATCH(self._settings.innermost, given, scores)
        for _ in batch.pieces(seen, find):
            pass
        if self.kind != "multilabel":
            return _spelled(values), batch.seen
        return objects(list(map(tuple, _spelled(_whole(column)).reshape(count, -1)))), batch.seen

    def rows(self, columns: Columns, slots: Ints, labels: Array) -> Rows:
        """Of two classes. The slots must all have weights, or none."""
        extra = {name: columns[name][slots] for name in ("hash", "clustering") if name in columns}
        if self.grouped:
            extra["group"] = key_array(columns["group"][slots].tolist())
        extra["pane"] = columns["time"][slots] // self._settings["step"]
        return Rows(columns["score"][slots], labels == 1, weights_at(columns, slots), extra)

    def arguments(self, columns: Columns, slots: Ints, labels: Array) -> dict[str, Any]:
        """Of another kind: those of its window's `update`."""
        scores = columns["score"][slots]
        return {
            "y_true": labels.tolist(),
            "y_score": scores if self._width else scores.tolist(),
            "weights": weights_at(columns, slots),
            "timestamp": columns["time"][slots].view("M8[us]"),
        } | ({"groups": key_array(columns["group"][slots].tolist())} if self.grouped else {})

    def columns_of(self, event: Event) -> dict[str, Array]:
        """The join's columns for this one event."""
        own = {**event.values, "id": event.id, "state": event.sort, "time": event.time or 0}
        own |= {"label": event.label} if event.sort & LABELLED else {}
        empty = self.empty_columns(False) | ({"weight": np.empty(0)} if "weight" in own else {})
        columns = {name: lengthened(column, 1) for name, column in empty.items()}
        for name, value in own.items():
            columns[name][0] = value
        return columns

    def check_saved(self, columns: Columns) -> None:
        """Refuse entries that could never be filed."""
        slots = (columns["state"] & PREDICTED).nonzero()[0]
        if self.grouped and len(slots):
            group_keys([Column(columns["group"][slots], "groups")], Piece(), len(slots))
        if not np.isin(columns.get("clustering", ()), range(len(CLUSTERINGS))).all():
            raise ValueError("an entry has an impossible clustering")
        if not self.two_classes:
            labels = columns["label"][columns["state"] & LABELLED > 0].tolist()
            for given in (labels, *[columns["score"][slots].tolist()] * (not self._width)):
                self.labels(len(given), given, Seen(self._settings.labels), lambda *_: NO_KEYS)

    def keys_in(self, what: str, columns: Columns) -> list[Any]:
        """The "groups", "classes" or "clusterings" that these entries will bring to the window."""
        if what == "scales":  # which the reader of their scores has checked
            return []
        if what == "clusterings":
            own = columns["clustering"][~np.isnan(columns["score"][:, 0])]
            return [CLUSTERINGS[number] for number in np.unique(own)]
        names = ["group"] if what == "groups" else ["score", "label"]
        found = {key for name in names for key in columns[name].tolist()}
        return list(found - {None, *(self._settings.ignored if what == "classes" else ())})


def ids_of(ids: Any) -> Array:
    if not isinstance(ids, list | tuple | range):
        array = to_array(ids, "ids").reshape(-1)
        if array.dtype.kind in "iuU":
            return array.astype(object)
        ids = array if array.dtype.kind in "fM" else array.tolist()
    return objects(ids if set(map(type, ids)) <= {int, str} else list(map(events.as_id, ids)))


def objects(items: Any) -> Array:
    return np.fromiter(items, object, len(items))


def values_at(columns: Columns, slot: int) -> dict[str, Any]:
    return {name: own.item(slot) if own.ndim == 1 else own[slot] for name, own in columns.items()}


def weights_of(count: int, sample_weight: Any) -> dict[str, Array]:
    if sample_weight is None:
        return {}
    column = _sized(Column(sample_weight, "sample_weight"), count)
    return {"weight": as_weights(_whole(column), Piece())}


def weights_at(columns: Columns, slots: Ints) -> Array | None:
    weighted = "weight" in columns and not np.isnan(columns["weight"][slots[0]])
    return columns["weight"][slots] if weighted else None


def times_of(count: int, timestamp: Any) -> Ints:
    shape = np.shape(timestamp) if np.size(timestamp) == count else (count,)
    stamps = times.times_for(Shape("ids", shape), timestamp)
    if isinstance(stamps, int):
        return np.full(count, stamps)
    return times.as_times(_whole(stamps), Piece())


def as_batch(score: Any) -> Any:
    """One prediction's score, or its scores by model or class, as those of a batch."""
    if isinstance(score, Mapping):
        return {name: [own] for name, own in score.items()}
    return score[None] if getattr(score, "ndim", 0) and not hasattr(score, "iloc") else [score]


def _sized(column: Column, count: int) -> Column:
    if column.size != count:
        raise ValueError(f"there are {count} ids but {column.size} {column.name}; pass one each")
    return column


def _spelled(values: Array) -> Array:
    """Labels that have been checked, as plain values. One to ignore may be a fraction."""
    spell = (own if (label := canonical(own)) is None else label for own in values.tolist())
    return np.fromiter(spell, object, len(values))


def _whole(column: Column) -> Array:
    return column.read(0, column.size)
