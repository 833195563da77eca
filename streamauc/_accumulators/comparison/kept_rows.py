"""A comparison's rows themselves, while they are few enough to keep."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamauc._accumulators.comparison.saved_rows import decode_rows, encode_rows
from streamauc._arrays import Floats, Ints
from streamauc._caching import cached
from streamauc._format.container import Tree
from streamauc._inputs.hashing import hashes_of
from streamauc._inputs.settings import Settings
from streamauc._metrics import paired
from streamauc._sketch import building, kernel, squares
from streamauc._sketch.rows import Rows, joined
from streamauc._sketch.table import Table


class _Arranged(NamedTuple):
    """Rows and clusters in an order that depends only on what they hold."""

    rows: Rows
    #: Each row's cluster, numbered from 0.
    clusters: Ints


class KeptRows:
    """A value. Nothing that it gives depends on the order of the rows.

    Only `encode` and `hashed` read more of the clusters' hashes than which of them are equal.
    """

    def __init__(self, settings: Settings, rows: Rows | None = None) -> None:
        """With clusters, `rows` has their hashes beside it."""
        self.settings = settings
        nothing = Rows(np.empty((0, len(settings["models"]))), np.empty(0, bool))
        self._rows = nothing if rows is None else rows
        self.rows = len(self._rows)

    def plus(self, chunks: Sequence[Rows], clustered: bool) -> KeptRows:
        parts = [self._rows] if self.rows else []
        for rows in chunks:
            plain = Rows(rows.scores + np.float64(0), rows.truth, rows.weights)  # -0.0 becomes 0.0
            parts.append(plain.beside("hash", rows.detach("hash")[0]) if clustered else plain)
        return KeptRows(self.settings, joined(parts))

    def merged(self, parts: Sequence[KeptRows]) -> KeptRows:
        """There is at least one part, and none is empty."""
        return KeptRows(self.settings, joined([part._rows for part in parts]))

    def hashed(self, start: int) -> Rows:
        """Give the rows with hashes. Without clusters, they are numbered from `start`."""
        if self._rows.extra:
            return self._rows
        numbers = np.arange(start, start + self.rows, dtype=np.int64)
        return self._arranged.rows.beside("hash", hashes_of(numbers))

    def _contents(self) -> Floats:
        """A line for each thing that rows hold. Models go by name, so their order is nothing."""
        rows = self._rows
        by_name = np.argsort(list(map(str, self.settings["models"])), kind="stable")
        weights = [] if rows.weights is None else [rows.weights]
        return np.stack([*weights, *rows.scores.T[by_name], rows.truth])

    @cached
    def _arranged(self) -> _Arranged:
        contents = self._contents()
        order = np.lexsort(contents)
        rows = self._rows.take(order)
        if not rows.extra:
            return _Arranged(rows, np.arange(self.rows))
        # Equal rows share a rank, so clusters that hold the same rows share a signature. Those are
        # the only ties, and it makes no difference which of them comes first.
        contents = contents.take(order, axis=1)
        ranks = np.append(0, (contents[:, 1:] != contents[:, :-1]).any(axis=0).cumsum())
        distinct, owners = np.unique(rows.extra["hash"], return_inverse=True)
        signatures = np.zeros(len(distinct), np.int64)
        np.add.at(signatures, owners, hashes_of(ranks))
        clusters = signatures.argsort().argsort().take(owners)
        order = np.lexsort([clusters, ranks])
        return _Arranged(rows.take(order), clusters.take(order))

    def _of_model(self, model: int) -> Rows:
        # Only sums of weights depend on the order of their terms.
        rows = self._rows if self._rows.weights is None else self._arranged.rows
        return Rows(np.ascontiguousarray(rows.scores[:, model]), rows.truth, rows.weights)

    @cached
    def tables(self) -> list[Table]:
        """Each model's, within the budget."""
        models = range(len(self.settings["models"]))
        return [building.add_rows(Table(), self._of_model(m), self.settings.grid) for m in models]

    @cached
    def finest_tables(self) -> list[Table]:
        """Each model's, exact."""
        tables = []
        for rows in map(self._of_model, range(len(self.settings["models"]))):
            sums = None if rows.weights is None else squares.of_rows(rows)
            table = kernel.tabulate(rows) if self.rows else Table()
            tables.append(replace(table, weight_squares=sums))
        return tables

    def _summed(self, owners: Ints, values: Floats | None) -> Floats:
        """Give shape (2, owners): for each class, the sum of each owner's values."""
        count = int(owners.max(initial=-1)) + 1
        places = owners + count * self._arranged.rows.truth
        return np.bincount(places, values, 2 * count).reshape(2, count).astype(np.float64)

    @cached
    def unit_amounts(self) -> Floats:
        """For each class, the rows or weight of each cluster, or of each row without those."""
        return self._summed(self._arranged.clusters, self._arranged.rows.weights)

    def influences(self, model: int) -> Floats:
        """What each of those adds to the AUC's error, as `paired.standard_error` takes it."""
        rows, clusters = self._arranged
        table = self.finest_tables[model]
        as_negative, as_positive = paired.deviations(table, rows.scores[:, model])
        weights = 1.0 if rows.weights is None else rows.weights
        shares = weights / np.where(rows.truth, table.pos.sum(), table.neg.sum())
        return self._summed(clusters, shares * np.where(rows.truth, as_positive, as_negative))

    @cached
    def _folds(self) -> Ints:
        """Each row's. Clusters are shuffled first, or the folds would be more alike than chance."""
        clusters = self._arranged.clusters
        numbers = np.arange(clusters.max(initial=-1) + 1, dtype=np.int64)
        turns = hashes_of(numbers).argsort().argsort()
        folds: Ints = turns.take(clusters) % self.settings["folds"]
        return folds

    @cached
    def fold_amounts(self) -> Floats:
        """For each class, the rows or weight of each fold that has any."""
        return self._summed(self._folds, self._arranged.rows.weights)

    def replicates(self, model: int, weightings: Floats) -> Iterator[Table]:
        """A model's table, for each row of weights of those folds."""
        rows, table = self._arranged.rows, self.finest_tables[model]
        places = table.lo.searchsorted(rows.scores[:, model]) + len(table) * rows.truth
        weights = np.ones(self.rows) if rows.weights is None else rows.weights
        sums = [self._summed(self._folds, own).T for own in (weights**2, squares.scaled(weights))]
        for factors in weightings:
            counts = np.bincount(places, weights * factors.take(self._folds), 2 * len(table))
            weight_squares = factors**2 @ np.stack(sums)
            yield replace(table, counts=counts.reshape(2, -1), weight_squares=weight_squares)

    def encode(self) -> Tree:
        if not self._rows.extra:
            return encode_rows(self._arranged.rows)
        hashes = self._rows.extra["hash"]
        by_hash = hashes.argsort()
        order = by_hash.take(np.lexsort(self._contents().take(by_hash, axis=1)))
        return encode_rows(self._rows.take(order)) | {"hashes": hashes.take(order)}

    def decode(self, tree: Tree, clustered: bool) -> KeptRows:
        rows = decode_rows(tree, len(self.settings["models"]))
        if clustered:
            hashes = tree["hashes"]
            if hashes.dtype != np.int64 or hashes.shape != rows.truth.shape:
                raise ValueError("the rows and their clusters do not fit together")
            rows = rows.beside("hash", hashes)
        return KeptRows(self.settings, rows)
