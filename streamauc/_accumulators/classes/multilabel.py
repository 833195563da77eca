"""The kind for rows that may each have any of several labels: its batch, state and accumulator."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from streamauc._accumulators.base import results
from streamauc._accumulators.base.accumulator import Contents
from streamauc._accumulators.base.stateful import Setting
from streamauc._accumulators.binary.accumulator import BinaryAccumulator
from streamauc._accumulators.classes.batch import MatrixBatch
from streamauc._accumulators.classes.per_column import ColumnAccumulator, budget_for
from streamauc._accumulators.classes.state import ColumnTables
from streamauc._arrays import Array, Bools, Floats
from streamauc._format import saved_counts
from streamauc._format.container import Tree
from streamauc._inputs.chunk import Chunk
from streamauc._inputs.columns import Column, axis_last, check_names, names_of, shapes_match
from streamauc._inputs.keys import as_classes
from streamauc._inputs.labels import IgnoreLabel, Label, among
from streamauc._inputs.numbers import as_weights
from streamauc._inputs.settings import Settings
from streamauc._metrics.bounds import Bounds
from streamauc._metrics.per_row import PER_ROW, RowMean, per_row
from streamauc._metrics.registry import Metric
from streamauc._sketch import binary_problems, building
from streamauc._sketch.rows import IGNORED, Rows, concatenate_weights

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from typing_extensions import Self


class MultilabelBatch(MatrixBatch):
    """A yes or no and a score for each label. One label of one row is called an entry.

    The truth of its rows is a matrix of 1 for yes, 0 for no, and `IGNORED`.
    """

    def __init__(
        self,
        settings: Settings,
        y_true: Any,
        y_score: Any,
        sample_weight: Any = None,
        *,
        class_axis: int | None = None,
    ) -> None:
        # The base class takes only a weight for each row, so the weights are checked below.
        super().__init__(settings, "labels", y_true, y_score, None, class_axis)
        if not shapes_match(self.truth.shape, self.shape):
            raise self._mismatch("pass a 0 or 1 for each score")
        #: The weights, if each entry has one.
        self.entry_weights: Column | None = None
        if sample_weight is None:
            return

        weights = Column(sample_weight, "sample_weight")
        label_names = names_of(y_true) or settings["labels"]
        check_names(names_of(sample_weight), "sample_weight", label_names)
        if shapes_match(weights.shape, self.rows.shape):
            self.weights = weights
            return

        given_shape = weights.shape
        if class_axis is not None and len(given_shape) == len(self.shape):
            weights = Column(axis_last(sample_weight, class_axis, weights.name), weights.name)
        if not shapes_match(weights.shape, self.shape):
            raise ValueError(
                f"sample_weight has shape {given_shape} but y_score has shape "
                f"{self._given_shape}; pass one weight for each row, or one for each score"
            )
        self.entry_weights = weights

    def read(self, chunk: Chunk) -> Rows:
        labels = chunk.read(self.truth, self.width)
        # This is flat, and marks the entries that have an ignored label or a weight of 0.
        ignored = among(labels.reshape(-1), self.settings.ignored)
        entry_weights = self._read_entry_weights(chunk, ignored)
        if entry_weights is not None:
            ignored = None if entry_weights.all() else entry_weights == 0

        # Rows with no entry left are dropped, and `chunk` leaves them out from here on.
        weights = self.drop_unwanted(chunk, None if ignored is None else self._whole_rows(ignored))
        if entry_weights is not None:
            weights = chunk.remaining(entry_weights.reshape(labels.shape))
        scores = chunk.read(self.scores, self.width)
        if ignored is not None:
            ignored = chunk.remaining(ignored.reshape(labels.shape)).reshape(-1)
            scores = _zeroed(scores, ignored.reshape(scores.shape))

        entries = replace(chunk, width=self.width)
        truth = self.positives(chunk.remaining(labels).reshape(-1), entries, ignored).astype(
            np.int8
        )
        if ignored is not None:
            truth[ignored] = IGNORED
        return Rows(self._checked_scores(scores, chunk), truth.reshape(-1, self.width), weights)

    def _read_entry_weights(self, chunk: Chunk, ignored: Bools | None) -> Floats | None:
        """Return each entry's checked weight in a flat array, if entries have weights."""
        if self.entry_weights is None:
            return None
        weights = chunk.read(self.entry_weights, self.width).reshape(-1)
        if ignored is not None:
            weights = _zeroed(weights, ignored)
        return as_weights(weights, replace(chunk, width=self.width))


def _zeroed(values: Array, ignored: Bools) -> Array:
    """Put 0 at the ignored entries, whose values may be anything and must not be refused."""
    return np.where(ignored, np.zeros((), values.dtype), values)


class MultilabelState(ColumnTables):
    """A table for each label, and the means of the metrics within each row.

    Rows are not kept, so each one's metrics for `average="samples"` are worked out as it passes.
    Methods without a docstring keep the contracts in `ColumnTables` and `State`.
    """

    def __init__(self, settings: Settings) -> None:
        width = len(settings["labels"])
        super().__init__(settings, width, table_count=width)
        self.row_means = {metric.name: RowMean() for metric in PER_ROW}

    def _binary_rows(self, chunks: Sequence[Rows], columns: range) -> Iterable[tuple[int, Rows]]:
        return enumerate(binary_problems.per_label(chunks, columns), columns.start)

    def plus(self, chunks: Sequence[Rows]) -> MultilabelState:
        weighed_by_row = [Rows(rows.scores, rows.truth, rows.row_weights) for rows in chunks]
        weights = concatenate_weights(weighed_by_row)
        state = super().plus(chunks)
        state.row_means = {
            metric.name: self.row_means[metric.name] + RowMean.of(values, weights)
            for metric, values in zip(PER_ROW, per_row(chunks), strict=True)
        }
        return state

    def merged(self, parts: Sequence[MultilabelState]) -> MultilabelState:
        state = super().merged(parts)
        state.row_means = {
            name: sum((part.row_means[name] for part in parts), RowMean())
            for name in self.row_means
        }
        return state

    def encode(self) -> Tree:
        means = {name: saved_counts.encode_mean(mean) for name, mean in self.row_means.items()}
        return super().encode() | {"row_means": means}

    def decode(self, tree: Tree) -> MultilabelState:
        state = super().decode(tree)
        saved = tree["row_means"]
        state.row_means = {name: saved_counts.decode_mean(saved[name]) for name in self.row_means}
        return state


class MultilabelAccumulator(ColumnAccumulator[MultilabelState]):
    """Takes a yes or no and a score for each label, and keeps a binary table for each.

    Each query first counts any waiting rows, and then takes O(buckets in all tables).

    Args:
        labels: A count, or the labels' names in the order of the columns.
        max_buckets: For each label. "auto" is 2^23 // labels, kept between 256 and 65,536.
        adaptive: As for `BinaryAccumulator`.
        pos_label: The entry that means yes. Without it, entries must be 0/1, -1/+1 or bools.
        ignore_label: Entries with this value, or with any in this list, are skipped one by one.
        thresholds: Scores at which `confusion` stays exact for ever, in every column.

    Example:
        >>> acc = MultilabelAccumulator(["rain", "wind"])
        >>> acc = acc.update([[1, 0], [0, 1], [0, 0]], [[0.9, 0.2], [0.3, 0.4], [0.1, 0.6]])
        >>> acc.auc(average=None)
        array([1. , 0.5])
    """

    _KIND = "multilabel"
    _STATE = MultilabelState
    _BATCH = MultilabelBatch
    _COLUMNS_SETTING = "labels"
    _SHOWN = ("n", "labels", "max_buckets")
    _AVERAGES = ("macro", "weighted", "micro", "samples", None)

    labels = Setting[tuple[Label, ...]]("The labels' names, in the order of the columns.")
    pos_label = BinaryAccumulator.pos_label

    def __init__(
        self,
        labels: int | Iterable[float | str],
        *,
        max_buckets: int | Literal["auto"] | None = "auto",
        adaptive: bool | None = None,
        pos_label: float | str | None = None,
        ignore_label: IgnoreLabel = None,
        thresholds: ArrayLike = (),
    ) -> None:
        names = as_classes(labels, "labels", least=1)
        super().__init__(
            labels=names,
            max_buckets=budget_for(len(names), max_buckets),
            adaptive=adaptive,
            pos_label=pos_label,
            ignore_label=ignore_label,
            thresholds=thresholds,
        )

    def update(
        self, y_true: Any, y_score: Any, sample_weight: Any = None, *, class_axis: int | None = None
    ) -> Self:
        """Add a batch, or a single row, in amortised O(labels log labels) a row.

        Args:
            y_true: A yes or no for each label in each row.
            y_score: Scores of the same shape.
            sample_weight: A weight for each row, or for each score. Where a whole row is weighed,
                as in `average="samples"`, it has the mean weight of its entries that count.
            class_axis: The axis that runs over the labels, such as 1 for (N, C, H, W). By default
                it is the last, unless another fits too.

        Returns:
            This accumulator.

        Raises:
            ValueError: If any value is bad. None of the batch counts then.
        """
        return self._update(y_true, y_score, sample_weight, class_axis=class_axis)

    @classmethod
    def from_columns(cls, columns: Sequence[BinaryAccumulator]) -> Self:
        """Make an adaptive accumulator of labels that were counted one by one.

        Their rows cannot be matched up again, so `average="samples"` leaves them out.

        Args:
            columns: An accumulator for each label, in order. They stay as they are.

        Returns:
            The accumulator, with the default budget. Its `n` is the greatest of theirs.
        """
        if not all(isinstance(column, BinaryAccumulator) for column in columns):
            raise TypeError("columns must be a list with a BinaryAccumulator for each label")
        empty = cls(len(columns), adaptive=True)
        tables = [building.pool([column._table()], empty._settings.grid) for column in columns]
        state = empty._state().with_tables(tables, rows=max(table.rows for table in tables))
        return empty._begin(Contents.of(state))

    def auc(self, *, average: str | None = "macro", max_fpr: float | None = None) -> Any:
        """Give the AUC of the labels. Averages leave out what is undefined, with a warning.

        Args:
            average: "macro", "weighted" (by each label's positives), "micro" (all entries pooled),
                "samples" (the mean of the AUC within each row), or None for each label's own.
            max_fpr: Take each area only up to this false positive rate. Not with "samples".

        Returns:
            The average, or with `average=None`, an array in column order.
        """
        return self._result(results.auc_up_to(max_fpr), average).checked_value()

    def auc_bounds(self, *, average: str | None = "macro", max_fpr: float | None = None) -> Bounds:
        """Give limits on the AUC that keeping every score would have given.

        Args:
            average: As in `auc`.
            max_fpr: As in `auc`.

        Returns:
            The two limits, which always hold.
        """
        return self._result(results.auc_up_to(max_fpr), average).checked_bounds()

    def _result(self, metric: Metric, average: str | None = "macro") -> results.MetricResult:
        if average != "samples":
            return super()._result(metric, average)
        if metric not in PER_ROW:
            raise ValueError(
                "average='samples' cannot take max_fpr, as rows are not kept; "
                "streamauc.roc_auc_score takes both"
            )
        state = self._state()
        mean = state.row_means[metric.name]
        why_undefined = None
        if mean.rows < state.rows or state.rows == 0:
            lacks = "a positive or a negative" if metric.needs_negatives else "a positive"
            # Counts in the text would make Python show the warning afresh at every step.
            then = "the mean leaves them out" if mean.rows else "no other has come, so it is NaN"
            why_undefined = f"the {metric.title} is undefined for rows that lack {lacks}; {then}"
        estimate = mean.estimate(len(self))
        return results.MetricResult(metric, estimate.value, estimate.bounds, why_undefined)

    def _summary(self, average: str) -> dict[str, float]:
        if average != "samples":
            return super()._summary(average)
        row_means = (self._result(metric, average) for metric in PER_ROW)
        return {"n": float(self.n), **results.summarised(row_means)}
