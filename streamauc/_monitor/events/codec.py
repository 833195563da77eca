"""Checks events against what a window holds, encodes them for the store, and reads them back.

A prediction's `numbers` are float64s: its scores, its weight or NaN, and in a comparison the bits
of its cluster's hash. Its `keys` are its group and its predicted class, where it has those, as JSON
with a tab between. A label is JSON too. All this is part of the saved format.
"""

from __future__ import annotations

import json
import math
import struct
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from streamauc._accumulators import templates
from streamauc._accumulators.base.stateful import KINDS
from streamauc._accumulators.comparison.batch import CLUSTERINGS, NO_CLUSTERS
from streamauc._accumulators.templates import ABSENT
from streamauc._arrays import Array, Bools, Floats
from streamauc._format.saved_settings import decode_key, encode_key
from streamauc._inputs import events
from streamauc._inputs.batch import BatchContext, BinaryBatch, FindKeys
from streamauc._inputs.chunk import Chunk
from streamauc._inputs.columns import Column, is_null
from streamauc._inputs.hashing import hashes_of
from streamauc._inputs.labels import among, canonical
from streamauc._inputs.numbers import as_scores, as_weights
from streamauc._inputs.settings import Settings
from streamauc._monitor.events.records import Records, objects, repeated
from streamauc._sketch.key_arrays import NO_KEYS, factorized, key_array
from streamauc._sketch.rows import Rows, concatenate_rows

#: The labels of two classes, and that of a row which is to be ignored.
POSITIVE = "1"
NEGATIVE = "0"
IGNORED = "null"

#: The places of the two parts of a record's `keys`.
_GROUP = 0
_CLASS = 1

_SCORE_AND_WEIGHT = struct.Struct("<dd")


class PredictionArguments(NamedTuple):
    """The arguments that describe one prediction, or a batch of them."""

    scores: Any
    weights: Any
    #: It is `ABSENT` if none were given. None is the null group, where the window has groups.
    groups: Any
    clusters: Any


class KeyTimes(NamedTuple):
    """The keys of one sort that some records have, and the time of each."""

    #: "groups" or "classes".
    what: str
    texts: Array
    times: Array


class EventCodec:
    """Encodes and decodes the scores and labels of a window with some settings.

    Each method that checks takes a `BatchContext`, which has what earlier events have settled, such
    as the negative label. It returns the context as it stands after the new events.
    """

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
        #: How many scores a prediction has, and so also the place of its weight in `numbers`.
        self.width = 1
        if self.is_matrix:
            self.width = 0
        elif column_names:
            self.width = len(column_names)
        self._numbers_per_record = self.width + 1  # for the weight
        if self.is_comparison:
            self._numbers_per_record += 1  # for the cluster's hash
        self.numbers_type = np.dtype(f"V{8 * self._numbers_per_record}")
        #: The `numbers` of a record that has no prediction.
        self.no_numbers = bytes(self.numbers_type.itemsize)

    # Checking predictions

    def encode_prediction(
        self, given: PredictionArguments, context: BatchContext, find_keys: FindKeys
    ) -> tuple[bytes, str, BatchContext]:
        """Check a single prediction, and give its `numbers`, its `keys` and the context."""
        weight = events.as_weight(given.weights)
        # A fast path. As a batch of one, a plain score would take several times as long.
        has_group = self._has_groups(given)
        if self.is_plain and not has_group and given.clusters is None:
            score = events.as_score(given.scores)
            numbers = _SCORE_AND_WEIGHT.pack(score, math.nan if weight is None else weight)
            return numbers, "", context
        batch = PredictionArguments(
            scores=_as_batch(given.scores),
            weights=None if weight is None else [weight],
            groups=objects([given.groups]) if has_group else ABSENT,
            clusters=None if given.clusters is None else objects([given.clusters]),
        )
        batch_numbers, batch_keys, context = self.encode_predictions(1, batch, context, find_keys)
        return batch_numbers.item(0), batch_keys[0], context

    def encode_predictions(
        self, count: int, given: PredictionArguments, context: BatchContext, find_keys: FindKeys
    ) -> tuple[Array, Array, BatchContext]:
        """Check `count` predictions, and give their `numbers`, their `keys` and the context."""
        self._check_arguments_fit(given)
        weights = None
        if given.weights is not None:
            weights = as_weights(_one_each(given.weights, "sample_weight", count), Chunk())
        if self.is_plain:
            scores = as_scores(_one_each(given.scores, "scores", count), Chunk(), "scores")
            numbers, keys = self.pack_predictions(scores, weights)
            return numbers, keys, context

        # Check them as the window's `update` would. That needs labels, so make up valid ones.
        options = {}
        if self.is_grouped:
            options["groups"] = given.groups
        if given.clusters is not None:
            options["clusters"] = given.clusters
        labels = given.scores if self.is_matrix else self._valid_labels(count)
        batch = templates.template_batch(self.settings, labels, given.scores, None, **options)
        chunks = list(batch.chunks(context, find_keys))
        if sum(map(len, chunks)) != count:
            raise ValueError(
                f"there are {count} ids; pass a prediction for each, and none to ignore"
            )
        if count == 0:
            return np.empty(0, self.numbers_type), objects([]), context

        rows = concatenate_rows(chunks)
        if self.has_two_classes:
            scores = rows.scores
        elif self.is_matrix:
            scores = objects(_plain_labels(_all_values(batch.scores)))
        else:
            # These are the scores as they were before any softmax.
            scores = as_scores(_all_values(batch.scores), Chunk())
        groups = rows.column("group") if "group" in (rows.extra or {}) else None
        hashes = None if given.clusters is None else rows.column("hash")
        numbers, keys = self.pack_predictions(scores, weights, groups, hashes)
        return numbers, keys, batch.context

    def _has_groups(self, given: PredictionArguments) -> bool:
        """Say whether groups were given. For a window without them, None means that none were."""
        return given.groups is not ABSENT and (self.is_grouped or given.groups is not None)

    def _check_arguments_fit(self, given: PredictionArguments) -> None:
        """Refuse groups or clusters that the window cannot take, and groups that are missing."""
        if self.is_grouped and not self._has_groups(given):
            raise ValueError("this window has groups, so pass a group for each prediction")
        if self._has_groups(given) and not self.is_grouped:
            raise ValueError("a group needs a window of=GroupedAccumulator(); leave it out")
        if given.clusters is not None and not self.is_comparison:
            raise ValueError("a cluster needs a window of=ComparisonAccumulator(...); leave it out")

    def pack_predictions(
        self,
        scores: Array,
        weights: Floats | None,
        groups: Array | None = None,
        hashes: Array | None = None,
    ) -> tuple[Array, Array]:
        """Give the `numbers` and `keys` of predictions that have been checked."""
        count = len(scores) if self.is_matrix else scores.size // self.width
        numbers = np.zeros((count, self._numbers_per_record), "<f8")
        if self.width:
            # Adding 0 turns -0.0 into 0.0, so that equal scores have equal bytes.
            numbers[:, : self.width] = scores.reshape(count, self.width) + np.float64(0)
        numbers[:, self.width] = math.nan if weights is None else weights
        if hashes is not None:
            numbers.view("<i8")[:, -1] = hashes
        keys = repeated("", count) if groups is None else _key_texts(groups)
        if self.is_matrix:
            keys = keys + "\t" + objects(list(map(json.dumps, scores.tolist())))
        return numbers.view(self.numbers_type).reshape(-1), keys

    def _valid_labels(self, count: int) -> Array:
        """Make up labels that the window is sure to accept and not to ignore."""
        if self.kind == "multiclass":
            counted = [
                label for label in self.settings["classes"] if label not in self.settings.ignored
            ]
            return np.full(count, counted[0])
        shape = (count, self.width) if self.kind == "multilabel" else (count,)
        return np.full(shape, self.settings.labels.positive)

    # Checking labels

    def encode_label(
        self, label: Any, context: BatchContext, find_keys: FindKeys
    ) -> tuple[str, BatchContext]:
        """Check a single label, and give its text and the context."""
        # A fast path. As a batch of one, a usual label would take several times as long.
        usual = events.usual_event(context.labels, label, 0.0) if self.has_two_classes else None
        if usual is not None:
            _, is_positive, _ = usual
            text = POSITIVE if is_positive else NEGATIVE
            return text, context
        given = [label] if self.kind == "multilabel" else events.single(label, "label")
        texts, context = self.encode_labels(1, given, context, find_keys)
        return texts[0], context

    def encode_labels(
        self, count: int, given: Any, context: BatchContext, find_keys: FindKeys
    ) -> tuple[Array, BatchContext]:
        """Check `count` labels, and give their texts and the context."""
        column = Column(given, "labels")
        if count == 0 and (column.size == 0 or column.shape == ()):
            return objects([]), context
        if self.kind == "multilabel":
            values = _all_values(column)
        elif column.shape == ():
            values = _all_values(column.repeated((count,)))
            given = values
        else:
            values = _one_each(given, "labels", count)
            given = values
        ignored = among(values, self.settings.ignored)
        if self.has_two_classes:
            positive, labels = context.labels.split(values, Chunk(), ignored)
            texts = objects([NEGATIVE, POSITIVE]).take(positive)
            context = context._replace(labels=labels)
        else:
            context = self._check_classes(count, given, context, find_keys)
            plain = _plain_labels(values)
            if self.kind == "multilabel":
                plain = objects(plain).reshape(count, -1).tolist()
            texts = objects(list(map(json.dumps, plain)))
        if ignored is not None:
            texts[ignored.reshape(count, -1).all(axis=1)] = IGNORED
        return texts, context

    def _check_classes(
        self, count: int, labels: Any, context: BatchContext, find_keys: FindKeys
    ) -> BatchContext:
        """Check labels as the window's `update` would. That needs scores, so make up valid ones."""
        scores = labels if self.is_matrix else np.zeros((count, self.width))
        batch = KINDS[self.kind]._BATCH(self.settings.innermost, labels, scores)
        for _ in batch.chunks(context, find_keys):
            pass
        checked: BatchContext = batch.context
        return checked

    # Reading records back

    def carry_weight(self, records: Records) -> Bools:
        """Say which predictions would count if they had a label. Those of weight 0 would not."""
        return np.asarray(self._numbers(records)[:, self.width] != 0)

    def rows(self, records: Records, clustering: str | None) -> Iterator[Rows]:
        """Yield the rows of records that count, in their order, each with its `time`.

        For a time window, rows without a weight are yielded first and apart, so that a pane of
        only those stays unweighted. `clustering` is a comparison's entry of `CLUSTERINGS`.
        """
        for run in self._split_by_weighting(records):
            rows = self._binary_rows(run) if self.has_two_classes else self._class_rows(run)
            if self.is_comparison:
                assert clustering is not None
                rows = self._with_clusters(rows, run, clustering)
            if self.is_grouped:
                rows = rows.with_column("group", _keys_at(run.keys, _GROUP))
            yield rows.with_column("time", run.time)

    def keys_in(self, records: Records) -> Iterator[KeyTimes]:
        """Yield the groups and the classes that these records have, if the window limits those."""
        if not (self.is_grouped or self.is_matrix):
            return
        predictions = records[records.keys != ""]
        parts = [keys.split("\t") for keys in predictions.keys.tolist()]
        if self.is_grouped:
            yield KeyTimes("groups", objects([part[_GROUP] for part in parts]), predictions.time)
        if "classes" in self.settings.key_limits:
            yield KeyTimes("classes", objects([part[_CLASS] for part in parts]), predictions.time)
            labelled = (records.label != "") & (records.label != IGNORED)
            yield KeyTimes("classes", records.label[labelled], records.time[labelled])

    def lag_classes(self, labels: Array) -> Array:
        """Give the class under which each label's lag is counted.

        A multilabel row counts as positive if any of its labels is.
        """
        if self.kind != "multilabel":
            return labels
        positive = self.settings.labels.positive
        has_any = [positive in json.loads(text) for text in labels.tolist()]
        return objects([NEGATIVE, POSITIVE]).take(has_any)

    def _numbers(self, records: Records) -> Floats:
        """Give the records' `numbers` as floats, with a line for each record."""
        return (
            np.ascontiguousarray(records.numbers).view("<f8").reshape(-1, self._numbers_per_record)
        )

    def _split_by_weighting(self, records: Records) -> list[Records]:
        """Split off the records without a weight, except in a sliding window, which needs order."""
        if len(records) == 0:
            return []
        has_weight = ~np.isnan(self._numbers(records)[:, self.width])
        if self.settings.of is None or has_weight.all() or not has_weight.any():
            return [records]
        return [records[~has_weight], records[has_weight]]

    def _weights(self, records: Records) -> Floats | None:
        """Give the weights, with 1 for each that is missing; or None if all are missing."""
        weights = self._numbers(records)[:, self.width]
        return None if np.isnan(weights).all() else np.nan_to_num(weights, nan=1.0)

    def _binary_rows(self, records: Records) -> Rows:
        """Give the rows of two classes, for one model or for a comparison."""
        numbers = self._numbers(records)
        scores = numbers[:, : self.width] if self.is_comparison else numbers[:, 0]
        return Rows(scores.copy(), records.label == POSITIVE, self._weights(records))

    def _class_rows(self, records: Records) -> Rows:
        """Give the rows of any other kind, as its `Batch` makes them."""
        settings = self.settings.innermost
        # With `softmax` unset, a batch checks the scores' scale. These were checked when logged.
        if settings.get("softmax", False) is None:
            settings = settings.with_pins(settings.all_pins, softmax=False)
        labels = np.array(json.loads(f"[{','.join(records.label.tolist())}]"), object)
        if self.is_matrix:
            scores = _keys_at(records.keys, _CLASS)
        else:
            scores = self._numbers(records)[:, : self.width]
        batch = KINDS[self.kind]._BATCH(settings, labels, scores, self._weights(records))
        return concatenate_rows(list(batch.chunks(BatchContext(settings.labels), no_known_keys)))

    def _with_clusters(self, rows: Rows, records: Records, clustering: str) -> Rows:
        """Add each row's cluster. Where none were given, each row is a cluster by itself."""
        if clustering == NO_CLUSTERS:
            hashes = hashes_of(records.arrival)
        else:
            hashes = self._numbers(records).view("<i8")[:, -1].copy()
        clusterings = np.full(len(records), CLUSTERINGS.index(clustering), np.int8)
        return rows.with_column("hash", hashes).with_column("clustering", clusterings)


def no_known_keys(what: str, pane: int | None) -> Array:
    """Stand in for `FindKeys` where the keys that the window has already do not matter."""
    return NO_KEYS


def key_text(key: Any) -> str:
    """Write a group or a class as JSON."""
    return json.dumps(encode_key(key))


def key_of(text: str) -> Any:
    """Read a key that `key_text` has written."""
    return decode_key(json.loads(text))


def _key_texts(keys: Array) -> Array:
    """Give the `key_text` of each key, working out each distinct one once."""
    distinct, places = factorized(keys)
    return objects(list(map(key_text, distinct.tolist()))).take(places)


def _keys_at(texts: Array, part: int) -> Array:
    """Read one of the parts of each record's `keys`."""
    distinct, places = factorized(texts)
    return key_array([key_of(text.split("\t")[part]) for text in distinct.tolist()]).take(places)


def _as_batch(score: Any) -> Any:
    """Give one prediction's score, or its scores by model or class, as those of a batch."""
    if isinstance(score, Mapping):
        return {name: [value] for name, value in score.items()}
    is_array = getattr(score, "ndim", 0) > 0 and not hasattr(score, "iloc")
    return score[None] if is_array else [score]


def _one_each(values: Any, name: str, count: int) -> Array:
    """Give an argument's values, or refuse it unless it has one for each id."""
    column = Column(values, name)
    if column.size != count:
        remedy = "pass one each"
        if name == "scores" and column.shape == (count, 2):
            remedy = "pass only the positive class's column, as in [:, 1]"
        raise ValueError(f"there are {count} ids but {column.size} {name}; {remedy}")
    return _all_values(column)


def _all_values(column: Column) -> Array:
    """Read a whole argument at once."""
    return column.read(0, column.size)


def _plain_labels(values: Array) -> list[Any]:
    """Give labels that have been checked as plain values. One to ignore may be no label."""
    labels: list[Any] = []
    for value in values.tolist():
        label = canonical(value)
        is_fraction = label is None and not is_null(value)
        labels.append(float(value) if is_fraction else label)
    return labels
