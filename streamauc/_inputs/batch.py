"""The one reader of batches. Each kind says only how its own arguments make rows."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from streamauc._arrays import Array, Bools, Floats
from streamauc._inputs import times
from streamauc._inputs.chunk import Chunk
from streamauc._inputs.columns import CHUNK_ROWS, Column, Shaped, check_shapes
from streamauc._inputs.key_limits import KnownKeys, admitted
from streamauc._inputs.keys import class_keys, group_columns, group_keys
from streamauc._inputs.labels import BinaryLabels, among
from streamauc._inputs.numbers import as_scores, as_weights
from streamauc._inputs.settings import Settings
from streamauc._inputs.two_columns import check_not_two_columns
from streamauc._sketch.key_arrays import factorized
from streamauc._sketch.rows import Rows


class BatchContext(NamedTuple):
    """What earlier rows have settled about the rows that may follow."""

    labels: BinaryLabels
    #: In a time window, the number of the newest pane.
    newest: int | None = None
    #: For "groups" and "classes", once a batch has needed them.
    keys: Mapping[str, KnownKeys] = MappingProxyType({})

    def at(self, pane: int) -> BatchContext:
        """Move on to this pane. Time never goes back."""
        return self._replace(newest=pane) if self.newest is None or pane > self.newest else self


#: Finds the "groups" or "classes" that would be left with time moved on to some pane.
FindKeys = Callable[[str, int | None], Array]


class Batch(ABC):
    """The arguments of one `update`. Making one checks their shapes, and reads no value."""

    #: How many rows are read at a time.
    step = CHUNK_ROWS
    truth: Column
    #: If this is on an accelerator, the batch waits there.
    scores: Column
    #: As it stands after the chunks read so far.
    context: BatchContext
    #: The rows before the chunk that is being read, those of earlier batches included.
    counted = 0
    #: Whether each value of the arguments is a score of two classes, whatever their shape.
    pools_scores = True

    def __init__(self, settings: Settings, rows: Shaped, sample_weight: Any) -> None:
        """`rows` has the shape of an argument with one value for each row."""
        self.settings, self.rows = settings, rows
        self.weights = None if sample_weight is None else Column(sample_weight, "sample_weight")
        if self.weights is not None:
            check_shapes(rows, self.weights)
        self.groups: list[Column] = []
        self.times: Column | int | None = None
        self._unstamped = False

    @abstractmethod
    def read(self, chunk: Chunk) -> Rows:
        """Check and convert some rows. They may share memory with the arguments."""

    def by_group(self, settings: Settings, groups: Any) -> Batch:
        self.settings, self.groups = settings, group_columns(groups, self.rows)
        return self

    def by_time(self, settings: Settings, timestamp: Any) -> Batch:
        self.settings, self.times = settings, times.times_for(self.rows, timestamp)
        self._unstamped = timestamp is None
        return self

    def flat(self) -> tuple[Any, Any, Any]:
        """The labels, scores and weights as they came, but flattened."""
        return self.truth.flat, self.scores.flat, self.weights and self.weights.flat

    def columns(self) -> list[Column]:
        return [own for own in (*vars(self).values(), *self.groups) if isinstance(own, Column)]

    def detach(self) -> None:
        """Copy the arguments, so that the batch can be read later."""
        for column in set(self.columns()):
            column.detach()

    @property
    def may_have_two_columns(self) -> bool:
        """Whether the shape is that of a column for each of two classes, which must not pool."""
        return self.pools_scores and len(self.rows.shape) > 1 and self.rows.shape[-1] == 2

    @property
    def starts(self) -> range:
        """The first row of each chunk."""
        return range(0, math.prod(self.rows.shape), self.step)

    def chunks(
        self, context: BatchContext, find_keys: FindKeys, starts: range | None = None
    ) -> Iterator[Rows]:
        """Yield rows that share no memory with the arguments. Keep none unless all come.

        It reads all chunks, or those at some of its `starts`.
        """
        self.context, self._find_keys = context, find_keys
        size, panes_met = math.prod(self.rows.shape), set[int]()
        for start in range(0, size, self.step) if starts is None else starts:
            chunk = Chunk(start, self.step, size <= self.step)
            rows = self.read(chunk)
            if len(rows) == 0:
                continue
            if self.may_have_two_columns:
                check_not_two_columns(rows, chunk, labelled=self.truth is not self.scores)
            rows = Rows(_owned(rows.scores), _owned(rows.truth), _owned(rows.weights), rows.extra)
            if self.times is not None:
                panes = times.times_in(self.times, chunk, len(rows)) // self.settings["step"]
                one_time = isinstance(self.times, int)
                panes_met.update(met := (panes[:1] if one_time else factorized(panes)[0]).tolist())
                self.context, rows = self.context.at(met[-1]), rows.beside("pane", panes)
            if self.groups:
                keys = group_keys(self.groups, chunk, len(rows))
                rows = rows.beside("group", keys)
                if self.times is not None:  # keys that the window will not keep take no room
                    length = sum(self.settings[name] for name in ("span", "delay", "keep"))
                    chunk.narrow(
                        held := panes > self.context.newest - length // self.settings["step"]
                    )
                    keys = keys[held]
                if len(keys):
                    self.admit("groups", chunk, groups=keys)
            self.counted += len(rows)
            yield rows
        if panes_met:
            rising = sorted(panes_met)
            times.check_new_panes(self.settings, context.newest, rising, unstamped=self._unstamped)

    def drop_unwanted(self, chunk: Chunk, ignored: Bools | None) -> Floats | None:
        """Drop ignored rows and those of weight 0 unread, as they are often padding.

        Return the weights of the rest.
        """
        if ignored is not None and ignored.any():
            chunk.narrow(~ignored)
        if self.weights is None:
            return None
        weights = as_weights(chunk.of(self.weights), chunk)
        if len(weights) and weights[weights.argmin()] == 0:
            chunk.narrow(counted := weights > 0)
            weights = weights[counted]
        return weights

    def read_truth(self, chunk: Chunk) -> tuple[Array, Floats | None]:
        """Give the labels and weights of the rows that count, where each row has one label."""
        labels = chunk.of(self.truth)
        weights = self.drop_unwanted(chunk, among(labels, self.settings.ignored))
        return chunk.keep(labels), weights

    def positives(self, labels: Array, chunk: Chunk, ignored: Bools | None = None) -> Bools:
        positive, met = self.context.labels.split(labels, chunk, ignored)
        if met is not self.context.labels:
            self.context = self.context._replace(labels=met)
        return positive

    def admit(self, what: str, chunk: Chunk, **columns: Array) -> None:
        """Refuse "groups" or "classes" that are too many, or unlike those before."""
        context, limit = self.context, self.settings.key_limits[what]
        held = partial(self._find_keys, what, context.newest)
        known = admitted(context.keys.get(what), columns, limit, chunk, held)
        self.context = context._replace(keys={**context.keys, what: known})


def _owned(array: Any) -> Any:
    return array if array is None or array.base is None else array.copy()


class BinaryBatch(Batch):
    """A label of two classes and a score for each row."""

    def __init__(
        self, settings: Settings, y_true: Any, y_score: Any, sample_weight: Any = None
    ) -> None:
        self.truth, self.scores = Column(y_true, "y_true"), Column(y_score, "y_score")
        check_shapes(self.truth, self.scores)
        super().__init__(settings, self.truth, sample_weight)

    def read(self, chunk: Chunk) -> Rows:
        labels, weights = self.read_truth(chunk)
        positive = self.positives(labels, chunk)
        return Rows(as_scores(chunk.of(self.scores), chunk), positive, weights)


class ScoreBatch(Batch):
    """A score for each row, which is kept as a negative."""

    def __init__(self, settings: Settings, y_score: Any, sample_weight: Any = None) -> None:
        self.truth = self.scores = Column(y_score, "y_score")
        super().__init__(settings, self.scores, sample_weight)

    def read(self, chunk: Chunk) -> Rows:
        weights = self.drop_unwanted(chunk, None)
        scores = as_scores(chunk.of(self.scores), chunk)
        return Rows(scores, np.zeros(len(scores), bool), weights)


class PredictionBatch(Batch):
    """A true and a predicted class for each row. The second stands where scores would."""

    pools_scores = False

    def __init__(
        self, settings: Settings, y_true: Any, y_pred: Any, sample_weight: Any = None
    ) -> None:
        self.truth, self.scores = Column(y_true, "y_true"), Column(y_pred, "y_pred")
        check_shapes(self.truth, self.scores)
        super().__init__(settings, self.truth, sample_weight)

    def read(self, chunk: Chunk) -> Rows:
        """Classes that were listed beforehand become their numbers, and others stay keys."""
        labels, weights = self.read_truth(chunk)
        sides = {"y_true": labels, "y_pred": chunk.of(self.scores)}
        if self.settings["classes"] is not None:
            numbers = self.settings.class_numbers
            sides = {name: numbers.of(v, name, chunk) for name, v in sides.items()}
        elif len(labels):
            sides = {name: class_keys(values, name, chunk) for name, values in sides.items()}
            self.admit("classes", chunk, **sides)
        return Rows(sides["y_pred"], sides["y_true"], weights)
