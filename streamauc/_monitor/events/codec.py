"""Checks events against what a window holds, spells them for the store, and reads them back.

A prediction's `numbers` are float64s: its scores, its weight or NaN, and in a comparison the bits
of its cluster's hash. Its `keys` are its group and its predicted class, where it has those, as JSON
with a tab between. A label is JSON too.
"""

from __future__ import annotations

import json
import math
import struct
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from streamauc._accumulators.base import templates
from streamauc._accumulators.base.stateful import KINDS
from streamauc._accumulators.comparison.batch import CLUSTERINGS
from streamauc._arrays import Array, Bools, Floats
from streamauc._format.saved_settings import decode_key, encode_key
from streamauc._inputs import events
from streamauc._inputs.batch import BatchContext, BinaryBatch, FindKeys
from streamauc._inputs.chunk import Chunk
from streamauc._inputs.columns import Column
from streamauc._inputs.hashing import hashes_of
from streamauc._inputs.labels import among, canonical
from streamauc._inputs.numbers import as_scores, as_weights
from streamauc._inputs.settings import Settings
from streamauc._monitor.events.records import Records, objects, repeated
from streamauc._sketch.key_arrays import NO_KEYS, factorized, key_array
from streamauc._sketch.rows import Rows, joined

#: The labels of two classes, and that of a row which is to be ignored.
POSITIVE, NEGATIVE, IGNORED = "1", "0", "null"

_SCORE_AND_WEIGHT = struct.Struct("<dd")


class PredictionArguments(NamedTuple):
    """The arguments that describe one prediction, or a batch of them."""

    scores: Any
    weights: Any
    groups: Any
    clusters: Any


class EventCodec:
    """Knows the form of scores and labels in a window with some settings."""

    def __init__(self, window: Settings) -> None:
        inner = window.innermost
        self.settings = window
        self.kind = "binary" if window.of is None else inner.kind
        self.is_grouped = window.get("max_groups") is not None
        self.is_comparison = self.kind == "comparison"
        self.is_matrix = self.kind == "confusion_matrix"
        self.has_two_classes = self.is_comparison or KINDS[self.kind]._BATCH is BinaryBatch
        #: Whether a prediction is one number and no more.
        self.is_plain = self.kind == "binary" and not self.is_grouped
        column_names = inner.get("models") or inner.get("labels") or inner.get("classes")
        #: How many scores a prediction has.
        self.width = 1
        if self.is_matrix:
            self.width = 0
        elif column_names:
            self.width = len(column_names)
        self._count = self.width + (2 if self.is_comparison else 1)
        self.numbers_type = np.dtype(f"V{8 * self._count}")
        #: The `numbers` of a record that has no prediction.
        self.no_numbers = bytes(self.numbers_type.itemsize)

    # Checking predictions

    def encode_prediction(
        self, given: PredictionArguments, context: BatchContext, find_keys: FindKeys
    ) -> tuple[bytes, str, BatchContext]:
        """Give the `numbers` and `keys` of a single prediction, and what it has settled."""
        weight = events.as_weight(given.weights)
        if self.is_plain and given.groups is None and given.clusters is None:
            score = events.as_score(given.scores)
            return (
                _SCORE_AND_WEIGHT.pack(score, math.nan if weight is None else weight),
                "",
                context,
            )
        batch = PredictionArguments(
            scores=_as_batch(given.scores),
            weights=None if weight is None else [weight],
            groups=None if given.groups is None else objects([given.groups]),
            clusters=None if given.clusters is None else objects([given.clusters]),
        )
        numbers, keys, context = self.predictions(1, batch, context, find_keys)
        return numbers.item(0), keys[0], context

    def predictions(
        self, count: int, given: PredictionArguments, context: BatchContext, find_keys: FindKeys
    ) -> tuple[Array, Array, BatchContext]:
        """Give the `numbers` and `keys` of a batch, and what it has settled."""
        if given.groups is None and self.is_grouped:
            raise ValueError("this window has groups, so pass a group for each prediction")
        if given.groups is not None and not self.is_grouped:
            raise ValueError("a group needs a window of=GroupedAccumulator(); leave it out")
        if given.clusters is not None and not self.is_comparison:
            raise ValueError("a cluster needs a window of=ComparisonAccumulator(...); leave it out")
        weights = None
        if given.weights is not None:
            weights = as_weights(_one_each(given.weights, "sample_weight", count), Chunk())
        if self.is_plain:
            scores = as_scores(_one_each(given.scores, "scores", count), Chunk(), "scores")
            return *self.spelled(scores, weights), context

        # The window's own reader checks them, beside labels that are sure to pass.
        options = {"groups": given.groups, "clusters": given.clusters}
        options = {name: value for name, value in options.items() if value is not None}
        labels = given.scores if self.is_matrix else self._valid_labels(count)
        batch = templates.held_batch(self.settings, labels, given.scores, None, **options)
        chunks = list(batch.chunks(context, find_keys))
        if sum(map(len, chunks)) != count:
            raise ValueError(
                f"there are {count} ids; pass a prediction for each, and none to ignore"
            )
        if count == 0:
            return np.empty(0, self.numbers_type), objects([]), context
        rows = joined(chunks)
        extra = rows.extra or {}
        if self.has_two_classes:
            scores = rows.scores
        elif self.is_matrix:
            scores = objects(_plain_labels(_whole(batch.scores)))
        else:
            scores = as_scores(_whole(batch.scores), Chunk())  # as they were before any softmax
        hashes = None if given.clusters is None else extra["hash"]
        return *self.spelled(scores, weights, extra.get("group"), hashes), batch.context

    def spelled(
        self,
        scores: Array,
        weights: Floats | None,
        groups: Array | None = None,
        hashes: Array | None = None,
    ) -> tuple[Array, Array]:
        """Give the `numbers` and `keys` of predictions that have been checked."""
        count = len(scores) if self.is_matrix else scores.size // self.width
        numbers = np.zeros((count, self._count), "<f8")
        if self.width:
            numbers[:, : self.width] = scores.reshape(count, self.width) + np.float64(0)
        numbers[:, self.width] = math.nan if weights is None else weights
        if hashes is not None:
            numbers.view("<i8")[:, -1] = hashes
        keys = repeated("", count) if groups is None else _key_texts(groups)
        if self.is_matrix:
            keys = keys + "\t" + objects(list(map(json.dumps, scores.tolist())))
        return numbers.view(self.numbers_type).reshape(-1), keys

    def _valid_labels(self, count: int) -> Array:
        if self.kind == "multiclass":
            counted = [own for own in self.settings["classes"] if own not in self.settings.ignored]
            return np.full(count, counted[0])
        shape = (count, self.width) if self.kind == "multilabel" else (count,)
        return np.full(shape, self.settings.labels.positive)

    # Checking labels

    def encode_label(
        self, label: Any, context: BatchContext, find_keys: FindKeys
    ) -> tuple[str, BatchContext]:
        usual = events.usual_event(context.labels, label, 0.0) if self.has_two_classes else None
        if usual is not None:
            _, is_positive, _ = usual
            return POSITIVE if is_positive else NEGATIVE, context
        given = [label] if self.kind == "multilabel" else events.single(label, "label")
        texts, context = self.labels(1, given, context, find_keys)
        return texts[0], context

    def labels(
        self, count: int, given: Any, context: BatchContext, find_keys: FindKeys
    ) -> tuple[Array, BatchContext]:
        """Give the texts of a batch of labels, and what it has settled."""
        column = Column(given, "labels")
        if count == column.size == 0:
            return objects([]), context
        if self.kind == "multilabel":
            values = _whole(column)
        else:
            values = given = _one_each(given, "labels", count)
        ignored = among(values, self.settings.ignored)
        if self.has_two_classes:
            positive, labels = context.labels.split(values, Chunk(), ignored)
            texts = objects([NEGATIVE, POSITIVE]).take(positive)
            context = context._replace(labels=labels)
        else:
            scores = given if self.is_matrix else np.zeros((count, self.width))
            batch = KINDS[self.kind]._BATCH(self.settings.innermost, given, scores)
            for _ in batch.chunks(context, find_keys):
                pass
            context = batch.context
            plain = _plain_labels(values)
            if self.kind == "multilabel":
                plain = objects(plain).reshape(count, -1).tolist()
            texts = objects(list(map(json.dumps, plain)))
        if ignored is not None:
            texts[ignored.reshape(count, -1).all(axis=1)] = IGNORED
        return texts, context

    # Reading records back

    def carry_weight(self, records: Records) -> Bools:
        """Say which predictions would count if they had a label. Those of weight 0 would not."""
        return np.asarray(self._numbers(records)[:, self.width] != 0)

    def rows(self, records: Records, clustering: str | None) -> Iterator[Rows]:
        """Yield the rows of records that count, in their order, each with its `time`.

        Rows with weights come apart from those without, so that only their panes get any.
        """
        for run in self._runs(records):
            rows = self._labelled_rows(run) if not self.has_two_classes else self._two_classes(run)
            if self.is_comparison:
                assert clustering is not None
                hashes = self._numbers(run).view("<i8")[:, -1].copy()
                if clustering == CLUSTERINGS[0]:
                    hashes = hashes_of(run.arrival)
                kinds = np.full(len(run), CLUSTERINGS.index(clustering), np.int8)
                rows = rows.beside("hash", hashes).beside("clustering", kinds)
            if self.is_grouped:
                rows = rows.beside("group", _keys_at(run.keys, 0))
            yield rows.beside("time", run.time)

    def keys_in(self, records: Records) -> Iterator[tuple[str, Array, Array]]:
        """Yield the "groups" and "classes" that these bring, as texts, beside their times."""
        if not (self.is_grouped or self.is_matrix):
            return
        predicted = records.keys != ""
        parts = [keys.split("\t") for keys in records.keys[predicted].tolist()]
        if self.is_grouped:
            yield "groups", objects([part[0] for part in parts]), records.time[predicted]
        if "classes" in self.settings.key_limits:
            yield "classes", objects([part[1] for part in parts]), records.time[predicted]
            labelled = (records.label != "") & (records.label != IGNORED)
            yield "classes", records.label[labelled], records.time[labelled]

    def lag_classes(self, labels: Array) -> Array:
        """Give the class whose lags each label adds to. Several labels count as any or none."""
        if self.kind != "multilabel":
            return labels
        positive = self.settings.labels.positive
        has_any = [positive in json.loads(text) for text in labels.tolist()]
        return objects([NEGATIVE, POSITIVE]).take(has_any)

    def _numbers(self, records: Records) -> Floats:
        return np.ascontiguousarray(records.numbers).view("<f8").reshape(-1, self._count)

    def _runs(self, records: Records) -> list[Records]:
        if len(records) == 0:
            return []
        has_weight = ~np.isnan(self._numbers(records)[:, self.width])
        if self.settings.of is None or has_weight.all() or not has_weight.any():
            return [records]
        return [records[~has_weight], records[has_weight]]

    def _weights(self, records: Records) -> Floats | None:
        weights = self._numbers(records)[:, self.width]
        return None if np.isnan(weights).all() else np.nan_to_num(weights, nan=1.0)

    def _two_classes(self, records: Records) -> Rows:
        numbers = self._numbers(records)
        scores = numbers[:, : self.width] if self.is_comparison else numbers[:, 0]
        return Rows(scores.copy(), records.label == POSITIVE, self._weights(records))

    def _labelled_rows(self, records: Records) -> Rows:
        settings = self.settings.innermost
        if settings.get("softmax", False) is None:  # their scale was checked when they came
            settings = settings.with_pins(settings.all_pins, softmax=False)
        labels = np.array(json.loads(f"[{','.join(records.label.tolist())}]"), object)
        if self.is_matrix:
            scores = _keys_at(records.keys, 1)
        else:
            scores = self._numbers(records)[:, : self.width]
        batch = KINDS[self.kind]._BATCH(settings, labels, scores, self._weights(records))
        return joined(list(batch.chunks(BatchContext(settings.labels), lambda *_: NO_KEYS)))


def key_text(key: Any) -> str:
    return json.dumps(encode_key(key))


def key_of(text: str) -> Any:
    return decode_key(json.loads(text))


def _key_texts(keys: Array) -> Array:
    distinct, places = factorized(keys)
    return objects(list(map(key_text, distinct.tolist()))).take(places)


def _keys_at(texts: Array, part: int) -> Array:
    distinct, places = factorized(texts)
    return key_array([key_of(text.split("\t")[part]) for text in distinct.tolist()]).take(places)


def _as_batch(score: Any) -> Any:
    """Give one prediction's score, or its scores by model or class, as those of a batch."""
    if isinstance(score, Mapping):
        return {name: [value] for name, value in score.items()}
    is_array = getattr(score, "ndim", 0) > 0 and not hasattr(score, "iloc")
    return score[None] if is_array else [score]


def _one_each(values: Any, name: str, count: int) -> Array:
    column = Column(values, name)
    if column.size != count:
        remedy = "pass one each"
        if name == "scores" and column.shape == (count, 2):
            remedy = "pass only the positive class's column, as in [:, 1]"
        raise ValueError(f"there are {count} ids but {column.size} {name}; {remedy}")
    return _whole(column)


def _whole(column: Column) -> Array:
    return column.read(0, column.size)


def _plain_labels(values: Array) -> list[Any]:
    """Give labels that have been checked as plain values. One to ignore may be a fraction."""
    labels = [canonical(value) for value in values.tolist()]
    return [
        float(value) if label is None else label
        for value, label in zip(values.tolist(), labels, strict=True)
    ]
