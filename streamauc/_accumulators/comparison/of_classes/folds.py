"""The counts of a comparison of classes or labels, split by fold, from which replicates are made.

They only tell how far a metric moves, so their tables can be far coarser than the models' own.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamauc._accumulators.comparison.fold_counts import FoldCounts
from streamauc._accumulators.comparison.of_classes.settings import (
    is_multiclass,
    width_of,
)
from streamauc._arrays import Floats, Ints
from streamauc._format import saved_counts
from streamauc._format.container import Tree
from streamauc._inputs.hashing import folds_of
from streamauc._inputs.pins import Pins
from streamauc._inputs.settings import Settings
from streamauc._metrics.per_row import PER_ROW, per_row
from streamauc._sketch import kernel
from streamauc._sketch.class_pairs import NO_CLASS_PAIRS, ClassPairs, sum_class_pairs
from streamauc._sketch.rows import IGNORED, Rows, concatenate_rows

# A model's columns share this many buckets, and each has between the least and the most.
_ALL_BUCKETS = 1 << 16
_LEAST_BUCKETS = 256
_MOST_BUCKETS = 4096
#: A row's own metric is rounded to a multiple of 1 over this, so that its sums are exact.
_ROW_METRIC_STEPS = 1 << 16


@dataclass(frozen=True, eq=False)
class RowSums:
    """What one model's state has besides its tables, by fold."""

    #: For classes, the pairs of true and highest-scoring classes. A true class's number here is
    #: its own, plus its fold times the number of classes.
    pairs: ClassPairs
    #: A row for each fold. For classes, it has how many rows have their class first, second and so
    #: on. For labels, it has a weight and a weighted total for each metric in `PER_ROW`.
    amounts: Floats


@dataclass(frozen=True, eq=False)
class ClassFolds:
    """The counts of all models, as a value."""

    settings: Settings
    #: Each class against the rest, or each label, as in a comparison of two classes.
    columns: list[FoldCounts]
    row_sums: list[RowSums]

    @classmethod
    def empty(cls, settings: Settings) -> ClassFolds:
        """Return the counts of no rows."""
        width = width_of(settings)
        amounts = np.zeros((settings["folds"], _amount_count(settings)))
        return cls(
            settings,
            columns=[FoldCounts.empty(_column_settings(settings))] * width,
            row_sums=[RowSums(NO_CLASS_PAIRS, amounts)] * len(settings["models"]),
        )

    # Taking rows

    def plus(self, chunks: Sequence[Rows]) -> ClassFolds:
        """Return counts that have these rows too. Each row's hash picks its fold."""
        if not chunks:
            return self
        rows = concatenate_rows(chunks)
        columns = []
        for number, column in enumerate(self.columns):
            entries = _entries(rows, number)
            columns.append(column.plus([entries]) if len(entries) else column)

        folds = folds_of(rows.column("hash"), self.settings["folds"])
        sums_of = _sums_of_classes if is_multiclass(self.settings) else _sums_of_labels
        row_sums = []
        for model, old in enumerate(self.row_sums):
            of_model = Rows(np.ascontiguousarray(rows.scores[:, model]), rows.truth, rows.weights)
            row_sums.append(_added([old, sums_of(of_model, folds, len(old.amounts))]))
        return ClassFolds(self.settings, columns, row_sums)

    def merged(self, parts: Sequence[ClassFolds]) -> ClassFolds:
        """Return counts with this one's settings and the rows of all parts. This one is empty."""
        columns = [
            empty.merged([part.columns[number] for part in parts])
            for number, empty in enumerate(self.columns)
        ]
        row_sums = [
            _added([empty, *(part.row_sums[model] for part in parts)])
            for model, empty in enumerate(self.row_sums)
        ]
        return ClassFolds(self.settings, columns, row_sums)

    @property
    def fold_rows(self) -> Ints:
        """The number of entries in each fold."""
        return np.asarray(sum(column.row_counts.sum(axis=1) for column in self.columns))

    # Saving

    def encode(self) -> Tree:
        """Return the saved form."""
        return {
            "columns": [column.encode() for column in self.columns],
            "pairs": [sums.pairs._asdict() for sums in self.row_sums],
            "amounts": np.stack([sums.amounts for sums in self.row_sums]),
        }

    def decode(self, tree: Tree, rows: int) -> ClassFolds:
        """Check and return the saved counts of so many rows. This one is empty."""
        saved_columns = zip(self.columns, tree["columns"], strict=True)
        columns = [empty.decode(saved) for empty, saved in saved_columns]
        amounts = tree["amounts"]
        fits = (
            amounts.dtype == np.float64
            and amounts.shape == (len(self.row_sums), *self.row_sums[0].amounts.shape)
            and (np.isfinite(amounts) & (amounts >= 0)).all()
            and 0 < max(column.rows for column in columns) <= rows
        )
        if not fits:
            raise ValueError("the folds' parts do not fit together")

        width = len(columns)
        rows_in_pairs = rows if is_multiclass(self.settings) else 0
        row_sums = []
        for saved_pairs, of_model in zip(tree["pairs"], amounts, strict=True):
            pairs = saved_counts.decode_pairs(saved_pairs, len(of_model) * width, rows_in_pairs)
            if (pairs.predicted >= width).any():
                raise ValueError("a pair of classes is impossible")
            row_sums.append(RowSums(pairs, of_model))
        return ClassFolds(self.settings, columns, row_sums)


def _column_settings(settings: Settings) -> Settings:
    """Return the settings of a comparison of two classes, with one column's budget."""
    budget = min(max(_ALL_BUCKETS // width_of(settings), _LEAST_BUCKETS), _MOST_BUCKETS)
    options = {name: settings[name] for name in ("models", "folds", "adaptive")}
    return Settings(settings.kind, options | {"max_buckets": budget}, Pins())


def _amount_count(settings: Settings) -> int:
    """Return the length of a row of `RowSums.amounts`."""
    return width_of(settings) if is_multiclass(settings) else 2 * len(PER_ROW)


def _entries(rows: Rows, column: int) -> Rows:
    """Return one column's entries, as the rows of a comparison of two classes."""
    scores = rows.scores[:, :, column]
    hashes = {"hash": rows.column("hash")}
    if rows.truth.ndim == 1:
        return Rows(scores, rows.truth == column, rows.weights, hashes)
    truth = rows.truth[:, column]
    weights = rows.weights if rows.entry_weights is None else rows.entry_weights[:, column]
    return Rows(scores, truth == 1, weights, hashes).take(np.flatnonzero(truth != IGNORED))


def _sums_of_classes(rows: Rows, folds: Ints, fold_count: int) -> RowSums:
    """Sum up one model's multiclass rows."""
    width = rows.scores.shape[1]
    truth = rows.truth.astype(np.int64)
    pairs = ClassPairs.of_rows(folds * width + truth, rows.scores.argmax(axis=1), rows.weights)
    places = folds * width + kernel.rank_classes(truth, rows.scores)
    ranks = np.bincount(places, rows.weights, fold_count * width)
    return RowSums(pairs, ranks.reshape(fold_count, width).astype(np.float64))


def _sums_of_labels(rows: Rows, folds: Ints, fold_count: int) -> RowSums:
    """Sum up one model's multilabel rows."""
    row_weights = 1.0 if rows.row_weights is None else rows.row_weights
    amounts = []
    for values in per_row([rows]):
        weights = row_weights * ~np.isnan(values)
        rounded = np.round(np.nan_to_num(values) * _ROW_METRIC_STEPS) / _ROW_METRIC_STEPS
        amounts.append(np.bincount(folds, weights, fold_count))
        amounts.append(np.bincount(folds, weights * rounded, fold_count))
    return RowSums(NO_CLASS_PAIRS, np.stack(amounts, axis=1))


def _added(parts: Sequence[RowSums]) -> RowSums:
    pairs = sum_class_pairs([part.pairs for part in parts])
    return RowSums(pairs, np.sum([part.amounts for part in parts], axis=0))
