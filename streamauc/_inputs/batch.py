"""Turns the arguments of `update` into checked `Rows`, ready for a state to count.

A `Batch` wraps each argument in a `Column`, and checks that their shapes agree. `Batch.chunks`
then reads a bounded number of rows at a time. Each kind of accumulator has a subclass, whose `read`
says how its arguments make rows. `BinaryBatch` is the simplest one.

A key is a group or a class in canonical form (see `keys`). A pane is one step of a time window, and
its number is the time divided by that step.
"""

from __future__ import annotations

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from streamauc._arrays import Array, Bools, Floats, Ints
from streamauc._inputs import times
from streamauc._inputs.chunk import Chunk
from streamauc._inputs.columns import CHUNK_ROWS, Column, Shaped, check_shapes
from streamauc._inputs.key_limits import KnownKeys, admit_keys
from streamauc._inputs.keys import class_keys, group_columns, group_keys
from streamauc._inputs.labels import BinaryLabels, among
from streamauc._inputs.numbers import as_scores, as_weights
from streamauc._inputs.settings import Settings
from streamauc._inputs.two_columns import check_not_one_sample, check_not_two_columns
from streamauc._sketch.key_arrays import RowKeys, factorized
from streamauc._sketch.rows import Rows


class BatchContext(NamedTuple):
    """What the earlier rows have settled, which later rows must agree with."""

    #: The positive label, and the negative one if a row has had it.
    labels: BinaryLabels
    #: In a time window, the number of the newest pane.
    newest: int | None = None
    #: The keys met so far, under "groups", "classes", "clusterings" (how a comparison's clusters
    #: are given) or "scales" (see `scales`). Each entry is added when a batch first needs it.
    keys: Mapping[str, KnownKeys] = MappingProxyType({})

    def at(self, pane: int) -> BatchContext:
        """Return the context with time moved on to this pane. Time never goes back."""
        if self.newest is None or pane > self.newest:
            return self._replace(newest=pane)
        return self


#: Takes a name from `BatchContext.keys`, and the number of a pane or None. It returns the keys that
#: the accumulator would still hold under that name, once time had moved on to that pane.
FindKeys = Callable[[str, int | None], Array]


class FlatArguments(NamedTuple):
    """A batch's arguments, flattened but not converted. They may be tensors on a device."""

    truth: Any
    scores: Any
    #: None if the batch has no weights.
    weights: Any


class Batch(ABC):
    """The arguments of one `update`. Making a batch checks their shapes, and reads no value.

    A subclass sets `truth` and `scores` in its constructor, and implements `read`.
    """

    #: The number of rows in a chunk.
    step = CHUNK_ROWS
    #: Whether scores of any shape are flattened, with each value as a row. Only such a batch is
    #: checked by `two_columns`.
    pools_scores = True

    #: Whether one label came for several rows. `truth` then repeats it.
    has_one_label = False

    truth: Column
    #: If these are on an accelerator, the batch may be staged: left there unread for a while.
    scores: Column
    #: `chunks` sets this, and updates it as each chunk is read.
    context: BatchContext
    #: The number of rows before the chunk that is being read. An accumulator sets it to its own
    #: count before calling `chunks`, which adds to it. A comparison numbers its rows by it.
    counted = 0

    def __init__(self, settings: Settings, rows: Shaped, sample_weight: Any) -> None:
        """Check the weights' shape against `rows`, an argument that has one value for each row."""
        self.settings = settings
        #: This is kept only for its shape and name, which groups and times are checked against.
        self.rows = rows
        self._row_count = math.prod(rows.shape)
        self.weights: Column | None = None
        if sample_weight is not None:
            self.weights = Column(sample_weight, "sample_weight")
            check_shapes(rows, self.weights)
        #: The columns whose values make each row's group, if the rows have groups.
        self.groups: list[Column] = []
        #: In a time window, a column with each row's time, or one time for all rows.
        self.times: Column | int | None = None
        #: Whether the batch came without a timestamp, and so was given the time now.
        self._unstamped = False

    def by_group(self, settings: Settings, groups: Any) -> Batch:
        """Give the rows their groups, for a grouped accumulator with these settings."""
        self.groups = group_columns(groups, self.rows)
        self.settings = settings
        return self

    def by_time(self, settings: Settings, timestamp: Any) -> Batch:
        """Give the rows their times, for a time window with these settings."""
        self.times = times.times_for(self.rows, timestamp)
        self._unstamped = timestamp is None
        self.settings = settings
        return self

    # Reading the rows

    def chunks(
        self, context: BatchContext, find_keys: FindKeys, starts: range | None = None
    ) -> Iterator[Rows]:
        """Yield the checked rows of each chunk. They share no memory with the arguments.

        A bad value raises an error when its chunk is reached, and the times are checked at the very
        end. So the caller must keep none of the rows until all of them have come.

        Args:
            context: What earlier batches have settled. `self.context` has it updated afterwards.
            find_keys: Finds the groups or classes that the accumulator holds already.
            starts: Some of `self.starts`, to read only those chunks.
        """
        self.context = context
        self._find_keys = find_keys
        if starts is None:
            starts = range(0, self._row_count, self.step)
        is_one_chunk = self._row_count <= self.step
        panes_met: set[int] = set()

        for start in starts:
            chunk = Chunk(start, self.step, is_one_chunk)
            rows = self.read(chunk)
            count = len(rows)
            if count == 0:
                continue
            if self.may_have_two_columns:
                self._check_not_two_columns(rows, chunk)
            rows = _without_views(rows)

            panes = None
            if self.times is not None:
                panes = times.times_in(self.times, chunk, count) // self.settings["step"]
                self._note_panes(panes, panes_met)
                rows = rows.with_column("pane", panes)
            if self.groups:
                keys = group_keys(self.groups, chunk, count)
                self._admit_groups(keys, panes, chunk)
                rows = rows.with_column("group", keys)

            self.counted += count
            yield rows

        if panes_met:
            rising = sorted(panes_met)
            times.check_new_panes(self.settings, context.newest, rising, unstamped=self._unstamped)

    @abstractmethod
    def read(self, chunk: Chunk) -> Rows:
        """Check and convert the rows of one chunk. They may share memory with the arguments."""

    def _check_not_two_columns(self, rows: Rows, chunk: Chunk) -> None:
        """Refuse pairs of scores that look like the two classes of one sample."""
        if self.has_one_label:
            check_not_one_sample(rows, chunk)
        else:
            check_not_two_columns(rows, chunk, labelled=self.truth is not self.scores)

    def _note_panes(self, panes: Ints, panes_met: set[int]) -> None:
        """Add a chunk's panes to `panes_met`, and move the context on to the newest of them."""
        has_one_time = isinstance(self.times, int)
        distinct = panes[:1] if has_one_time else factorized(panes)[0]
        rising = distinct.tolist()
        panes_met.update(rising)
        self.context = self.context.at(rising[-1])

    def _admit_groups(self, keys: RowKeys, panes: Ints | None, chunk: Chunk) -> None:
        """Check a chunk's groups. Rows that are too old for a time window take no room in it."""
        if panes is not None:
            window = self.settings
            panes_kept = (window["span"] + window["delay"] + window["keep"]) // window["step"]
            in_window = panes > self.context.newest - panes_kept
            chunk.keep_only(in_window)
            keys = keys.take(in_window.nonzero()[0])
        if len(keys):
            self.admit("groups", chunk, groups=keys)

    # Steps that the subclasses share

    def share_one_label(self, shape: tuple[int, ...]) -> None:
        """If `truth` is a single value and not a list of one, give it to rows of this shape."""
        if self.truth.shape == () and math.prod(shape) != 1:
            self.truth = self.truth.repeated(shape)
            self.has_one_label = True

    def read_truth(self, chunk: Chunk) -> tuple[Array, Floats | None]:
        """Return the labels and weights of the rows that count, where each row has one label."""
        labels = chunk.read(self.truth)
        ignored = among(labels, self.settings.ignored)
        weights = self.drop_unwanted(chunk, ignored)
        return chunk.remaining(labels), weights

    def drop_unwanted(self, chunk: Chunk, ignored: Bools | None) -> Floats | None:
        """Drop the ignored rows and those of weight 0, and return the weights of the rest.

        The other values of dropped rows are never checked, since such rows are often padding.
        """
        if ignored is not None and ignored.any():
            chunk.keep_only(~ignored)
        if self.weights is None:
            return None
        weights = as_weights(chunk.read(self.weights), chunk)
        # On a short array, `argmin` is quicker than `min`.
        if len(weights) and weights[weights.argmin()] == 0:
            has_weight = weights > 0
            chunk.keep_only(has_weight)
            weights = weights[has_weight]
        return weights

    def positives(self, labels: Array, chunk: Chunk, ignored: Bools | None = None) -> Bools:
        """Return which labels are positive. The context learns the negative label, if it is new."""
        positive, known_labels = self.context.labels.split(labels, chunk, ignored)
        if known_labels is not self.context.labels:
            self.context = self.context._replace(labels=known_labels)
        return positive

    def admit(self, what: str, chunk: Chunk, **columns: RowKeys) -> None:
        """Note new "groups" or "classes", or refuse them if they are too many or of another sort.

        Each of `columns` holds keys, and is named for the argument that they came from.
        """
        context = self.context
        limit = self.settings.key_limits[what]
        find_keys = partial(self._find_keys, what, context.newest)
        known = admit_keys(context.keys.get(what), columns, limit, chunk, find_keys)
        self.context = context._replace(keys={**context.keys, what: known})

    # For batches that wait on a device, or are read by several threads

    @property
    def starts(self) -> range:
        """The first row of each chunk."""
        return range(0, self._row_count, self.step)

    @property
    def may_have_two_columns(self) -> bool:
        """Whether the scores are shaped like `predict_proba`'s output for two classes."""
        shape = self.rows.shape
        least_axes = 1 if self.has_one_label else 2
        return self.pools_scores and len(shape) >= least_axes and shape[-1] == 2

    def flat(self) -> FlatArguments:
        """Return the labels, scores and weights as they came, but flattened."""
        weights = None if self.weights is None else self.weights.flat
        return FlatArguments(self.truth.flat, self.scores.flat, weights)

    def columns(self) -> list[Column]:
        """Return every argument's column. A subclass adds any that it keeps in a list."""
        attributes = [value for value in vars(self).values() if isinstance(value, Column)]
        return attributes + self.groups

    def with_columns(self, replacements: Mapping[Column, Column]) -> Batch:
        """Return a copy of this batch, in which these columns are replaced."""
        batch = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, Column):
                setattr(batch, name, replacements.get(value, value))
            elif isinstance(value, list):
                setattr(batch, name, [replacements.get(column, column) for column in value])
        return batch

    @property
    def score_count(self) -> int:
        """The number of scores in all rows."""
        return self.scores.size

    @property
    def pane(self) -> int | None:
        """The number of the pane of all rows, if they came with one time."""
        if not isinstance(self.times, int):
            return None
        step: int = self.settings["step"]
        return self.times // step

    def check_pane(self, newest: int | None) -> None:
        """Refuse the one time of all rows, if it is too far past a window's newest pane."""
        if self.pane is not None:
            times.check_new_panes(self.settings, newest, [self.pane], unstamped=self._unstamped)


def _without_views(rows: Rows) -> Rows:
    """Copy each array that is a view, since it may be a view of the caller's memory."""
    scores = rows.scores
    if scores.base is not None:
        scores = scores.copy()
    truth = rows.truth
    if truth.base is not None:
        truth = truth.copy()
    weights = rows.weights
    if weights is not None and weights.base is not None:
        weights = weights.copy()
    return Rows(scores, truth, weights, rows.extra)


class BinaryBatch(Batch):
    """A batch in which each row has a score, and one of two labels."""

    def __init__(
        self, settings: Settings, y_true: Any, y_score: Any, sample_weight: Any = None
    ) -> None:
        self.truth = Column(y_true, "y_true")
        self.scores = Column(y_score, "y_score")
        self.share_one_label(self.scores.shape)
        check_shapes(self.truth, self.scores)
        super().__init__(settings, self.truth, sample_weight)

    def read(self, chunk: Chunk) -> Rows:
        """Return each row's score, whether it is positive, and its weight."""
        labels, weights = self.read_truth(chunk)
        positive = self.positives(labels, chunk)
        scores = as_scores(chunk.read(self.scores), chunk)
        return Rows(scores, positive, weights)


class ScoreBatch(Batch):
    """A batch in which each row has a score and no label."""

    def __init__(self, settings: Settings, y_score: Any, sample_weight: Any = None) -> None:
        self.scores = Column(y_score, "y_score")
        # There are no labels. Other code finds that out by testing `truth is scores`.
        self.truth = self.scores
        super().__init__(settings, self.scores, sample_weight)

    def read(self, chunk: Chunk) -> Rows:
        """Return the rows, all as negatives."""
        weights = self.drop_unwanted(chunk, ignored=None)
        scores = as_scores(chunk.read(self.scores), chunk)
        return Rows(scores, np.zeros(len(scores), bool), weights)


class PredictionBatch(Batch):
    """A batch in which each row has a true class, and a predicted one in place of a score."""

    pools_scores = False

    def __init__(
        self, settings: Settings, y_true: Any, y_pred: Any, sample_weight: Any = None
    ) -> None:
        self.truth = Column(y_true, "y_true")
        self.scores = Column(y_pred, "y_pred")
        self.share_one_label(self.scores.shape)
        check_shapes(self.truth, self.scores)
        super().__init__(settings, self.truth, sample_weight)

    def read(self, chunk: Chunk) -> Rows:
        """Return the true and the predicted classes.

        If the setting `classes` lists them, each is its place in that list. Otherwise it is a key.
        """
        true, weights = self.read_truth(chunk)
        predicted = chunk.read(self.scores)
        if self.settings["classes"] is not None:
            true = self.settings.class_numbers.of(true, "y_true", chunk)
            predicted = self.settings.class_numbers.of(predicted, "y_pred", chunk)
        elif len(true):
            true = class_keys(true, "y_true", chunk)
            predicted = class_keys(predicted, "y_pred", chunk)
            self.admit("classes", chunk, y_true=true, y_pred=predicted)
        return Rows(predicted, true, weights)
