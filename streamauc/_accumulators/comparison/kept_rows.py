"""A comparison's rows themselves, while they are few enough to keep."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from streamauc._accumulators.comparison.arrangement import (
    Arranged,
    in_saved_order,
    order_of_models,
)
from streamauc._arrays import Floats, Ints
from streamauc._caching import cached
from streamauc._format.container import Tree
from streamauc._inputs.chunk import Chunk
from streamauc._inputs.numbers import as_weights
from streamauc._inputs.settings import Settings
from streamauc._metrics import delong
from streamauc._sketch import building, kernel, squares
from streamauc._sketch.rows import Rows, concatenate_rows
from streamauc._sketch.table import Table


class KeptRows:
    """The rows of a comparison, as a value.

    Its *units*, the parts that are taken to be independent, are its clusters or else its rows.

    Nothing that it gives depends on the order of the rows. Nor does it depend on the clusters'
    keys: only `encode`, `with_hashes` and `unit_keys` read more of their hashes than which of them
    are equal.
    """

    def __init__(self, settings: Settings, rows: Rows | None = None) -> None:
        """With clusters, `rows` has their hashes as the column "hash"."""
        self.settings = settings
        self._model_count = len(settings["models"])
        if rows is None:
            rows = Rows(np.empty((0, self._model_count)), np.empty(0, bool))
        self._rows = rows
        #: The number of rows, as in a `State`.
        self.rows = len(rows)

    def plus(self, chunks: Sequence[Rows], clustered: bool) -> KeptRows:
        """Return kept rows that include these."""
        parts = [self._rows] if self.rows else []
        for chunk in chunks:
            # Adding a float64 zero widens the scores, and turns -0.0 into 0.0.
            rows = Rows(chunk.scores + np.float64(0), chunk.truth, chunk.weights)
            if clustered:
                rows = rows.with_column("hash", chunk.column("hash"))
            parts.append(rows)
        return KeptRows(self.settings, concatenate_rows(parts))

    def merged(self, parts: Sequence[KeptRows]) -> KeptRows:
        """Return the rows of all parts. There is at least one part, and none is empty."""
        return KeptRows(self.settings, concatenate_rows([part._rows for part in parts]))

    def with_hashes(self, first_row_number: int) -> Rows:
        """Return the rows with the hashes that pick their folds: of clusters, or row numbers."""
        if self._rows.extra:
            return self._rows
        return self._arranged.numbered(first_row_number)

    def _sort_keys(self) -> Floats:
        """Return the rows' weights, scores and labels, as keys for `np.lexsort`."""
        rows = self._rows
        weights = [] if rows.weights is None else [rows.weights]
        scores = rows.scores.T[order_of_models(self.settings["models"])]
        return np.stack([*weights, *scores, rows.truth])

    @cached
    def _arranged(self) -> Arranged:
        """The rows and their clusters, in an order that does not depend on how they came."""
        return Arranged.of(self._rows, self._sort_keys())

    # Tables

    def _rows_of(self, model: int) -> Rows:
        """Return the rows with one model's scores."""
        # Only sums of weights depend on the order of their terms.
        rows = self._rows if self._rows.weights is None else self._arranged.rows
        return Rows(np.ascontiguousarray(rows.scores[:, model]), rows.truth, rows.weights)

    @cached
    def tables(self) -> list[Table]:
        """Each model's table, within the budget of buckets."""
        return [
            building.add_rows(Table(), self._rows_of(model), self.settings.grid)
            for model in range(self._model_count)
        ]

    @cached
    def finest_tables(self) -> list[Table]:
        """Each model's exact table."""
        tables = []
        for model in range(self._model_count):
            rows = self._rows_of(model)
            weight_squares = None if rows.weights is None else squares.of_rows(rows)
            table = kernel.tabulate(rows) if self.rows else Table()
            tables.append(replace(table, weight_squares=weight_squares))
        return tables

    # Units

    def _summed(self, parts: Ints, values: Floats | None) -> Floats:
        """Sum the arranged rows' values, or count the rows, by class and part: shape (2, parts).

        `parts` has the number of each row's cluster or fold.
        """
        part_count = int(parts.max(initial=-1)) + 1
        places = parts + part_count * self._arranged.rows.truth
        sums = np.bincount(places, values, 2 * part_count)
        return sums.reshape(2, part_count).astype(np.float64)

    @cached
    def unit_amounts(self) -> Floats:
        """For each class, the number of rows in each unit, or their weight."""
        rows, clusters = self._arranged
        return self._summed(clusters, rows.weights)

    @property
    def unit_keys(self) -> Ints:
        """Each cluster's hash, which is the same in every group. The rows must have clusters."""
        rows, clusters = self._arranged
        keys = np.empty(clusters.max() + 1, np.int64)
        keys[clusters] = rows.column("hash")
        return keys

    def flagged_amounts(self, model: int, threshold: float) -> Floats:
        """Return the part of `unit_amounts` that a model flags at this threshold."""
        rows, clusters = self._arranged
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        return self._summed(clusters, weights * (rows.scores[:, model] >= threshold))

    def influences(self, model: int) -> Floats:
        """Return what each unit adds to the AUC's error, as `paired.standard_error` takes it."""
        rows, clusters = self._arranged
        table = self.finest_tables[model]
        as_negative, as_positive = delong.placement_deviations(table, rows.scores[:, model])
        weights = 1.0 if rows.weights is None else rows.weights
        shares_of_class = weights / np.where(rows.truth, table.pos.sum(), table.neg.sum())
        deviations = np.where(rows.truth, as_positive, as_negative)
        return self._summed(clusters, shares_of_class * deviations)

    # Folds

    @cached
    def _folds(self) -> Ints:
        """Each row's fold."""
        return self._arranged.folds(self.settings["folds"])

    @cached
    def fold_amounts(self) -> Floats:
        """For each class, the number of rows in each fold that has any, or their weight."""
        return self._summed(self._folds, self._arranged.rows.weights)

    def replicates(self, model: int, weightings: Floats) -> Iterator[Table]:
        """Yield a model's table under each weighting: a factor for each fold that has rows."""
        rows = self._arranged.rows
        table = self.finest_tables[model]
        # Each row's index in the table's flattened counts.
        places = table.lo.searchsorted(rows.scores[:, model]) + len(table) * rows.truth
        weights = np.ones(self.rows) if rows.weights is None else rows.weights
        plain_squares = self._summed(self._folds, weights**2)
        scaled_squares = self._summed(self._folds, squares.scaled(weights))
        fold_squares = np.stack([plain_squares.T, scaled_squares.T])
        for factors in weightings:
            counts = np.bincount(places, weights * factors.take(self._folds), 2 * len(table))
            weight_squares = factors**2 @ fold_squares
            yield replace(table, counts=counts.reshape(2, -1), weight_squares=weight_squares)

    # Saving

    def encode(self) -> Tree:
        """Return the saved form, whose order does not depend on the order that the rows came in."""
        if not self._rows.extra:
            return encode_rows(self._arranged.rows)
        rows = in_saved_order(self._rows, self._sort_keys())
        return encode_rows(rows) | {"hashes": rows.column("hash")}

    def decode(self, tree: Tree, clustered: bool) -> KeptRows:
        """Check and return saved rows."""
        rows = decode_rows(tree, self._model_count)
        if clustered:
            hashes = tree["hashes"]
            if hashes.dtype != np.int64 or hashes.shape != rows.truth.shape:
                raise ValueError("the rows and their clusters do not fit together")
            rows = rows.with_column("hash", hashes)
        return KeptRows(self.settings, rows)


def encode_rows(rows: Rows) -> Tree:
    """Return the saved form of rows that have a score for each model."""
    return {"scores": rows.scores, "positive": rows.truth.view(np.uint8), "weights": rows.weights}


def decode_rows(tree: Tree, model_count: int) -> Rows:
    """Check and return the rows that `encode_rows` saved."""
    scores = tree["scores"]
    positive = tree["positive"]
    weights = tree["weights"]
    fits = (
        positive.dtype == np.uint8
        and positive.ndim == 1
        and scores.dtype == np.float64
        and scores.shape == (len(positive), model_count)
    )
    if weights is not None:
        fits = fits and weights.dtype == np.float64 and weights.shape == positive.shape
    if not fits:
        raise ValueError("the rows' parts do not fit together")
    if np.isnan(scores).any() or (positive > 1).any():
        raise ValueError("a row is impossible")
    if weights is not None and not as_weights(weights, Chunk()).all():
        raise ValueError("a row has no weight")
    return Rows(scores + 0.0, positive.view(bool), weights)
