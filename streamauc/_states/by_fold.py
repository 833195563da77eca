"""The state of several models on the same rows: for each, a table with counts by fold."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamauc import _kernel
from streamauc._arrays import Array, Floats, Ints
from streamauc._buckets import squares
from streamauc._buckets.cells import Grid
from streamauc._buckets.fold_table import FoldTable, holders
from streamauc._buckets.key_arrays import NO_KEYS, key_array
from streamauc._buckets.rows import Rows, joined_weights
from streamauc._buckets.table import MAX_ROWS, Table
from streamauc._format import saved_tables
from streamauc._format.container import Tree
from streamauc._inputs.model_scores import CLUSTERINGS
from streamauc._inputs.settings import Settings
from streamauc._kernel.interface import MAX_INDEXED
from streamauc._states.state import State

# Each step copies all counts, so the steps grow as the tables learn where the rows fall.
_LEAST_ROWS, _MOST_ROWS, _MOST_BYTES = 1 << 16, 1 << 20, 1 << 24


@dataclass(eq=False)
class PairedState(State):
    settings: Settings
    models: list[FoldTable]
    #: Of shape (folds, 2): each class's rows.
    sizes: Ints
    #: With weights, their sums of squares as in `squares`, with the folds on a middle axis.
    weight_squares: Floats | None = None
    #: Of `CLUSTERINGS`. With more than one, it is the result of a merge that will be refused.
    clusterings: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        self.rows = int(self.sizes.sum())

    @classmethod
    def empty(cls, settings: Settings) -> PairedState:
        sizes = np.zeros((settings["folds"], 2), np.int64)
        nothing = FoldTable(np.zeros((0, *sizes.shape), np.uint8))
        return cls(settings, [nothing] * len(settings["models"]), sizes)

    def _squares(self) -> Floats:
        return squares.of_counts(self.sizes) if self.weight_squares is None else self.weight_squares

    def table(self, model: int) -> Table:
        sums = None if self.weight_squares is None else self.weight_squares.sum(axis=1)
        return replace(self.models[model].table, rows=self.rows, weight_squares=sums)

    def tables(self) -> list[Table]:
        return list(map(self.table, range(len(self.models))))

    @property
    def clustered(self) -> bool:
        return bool(self.clusterings - {CLUSTERINGS[0]})

    @property
    def filled(self) -> Ints:
        """The folds that have rows."""
        return np.flatnonzero(self.sizes.any(axis=1))

    def replicates(self, model: int, weightings: Floats) -> Iterator[Table]:
        """A model's table, for each row of weights of the `filled` folds."""
        every, table = np.zeros((len(weightings), len(self.sizes))), self.table(model)
        every[:, self.filled], sums = weightings, self._squares()
        for weights, counts in zip(every, self.models[model].weighed(every), strict=True):
            yield replace(table, counts=counts, weight_squares=weights**2 @ sums)

    def distinct(self, what: str, newest: int | None = None) -> Array:
        return key_array(sorted(self.clusterings)) if what == "clusterings" else NO_KEYS

    def is_due(self, rows: int, nbytes: int) -> bool:
        return rows >= min(max(self.rows, _LEAST_ROWS), _MOST_ROWS) or nbytes >= _MOST_BYTES

    def plus(self, pieces: Sequence[Rows]) -> PairedState:
        shape, weights = self.sizes.shape, joined_weights(pieces)
        sides = np.concatenate([2 * rows.detach("fold")[0] + rows.truth for rows in pieces])
        truth = np.concatenate([rows.truth for rows in pieces])

        def by_fold(amounts: Floats | None) -> Array:
            return np.bincount(sides, amounts, self.sizes.size).reshape(shape)

        sizes, sums = by_fold(None), None
        if weights is not None:
            sums = self._squares() + np.stack(
                [by_fold(weights**2), by_fold(squares.scaled(weights))]
            )
        elif self.weight_squares is not None:
            sums = self.weight_squares + squares.of_counts(sizes)
        models = []
        for number, own in enumerate(self.models):
            rows = Rows(np.concatenate([rows.scores[:, number] for rows in pieces]), truth, weights)
            models.append(
                _plus(replace(own, table=self.table(number)), rows, sides, self.settings.grid)
            )
        met = {CLUSTERINGS[pieces[0].detach("clustering")[0][0]]}
        return PairedState(self.settings, models, self.sizes + sizes, sums, self.clusterings | met)

    def merged(self, parts: Sequence[PairedState]) -> PairedState:
        weighted, models = any(part.weight_squares is not None for part in parts), []
        for number in range(len(self.models)):
            edges = _kernel.pool((part.table(number) for part in parts), self.settings.grid)
            counts = np.zeros((len(edges), *self.sizes.shape), np.float64 if weighted else np.int64)
            for part in parts:
                counts += part.models[number].counts_in(edges, counts.dtype.type)
            models.append(FoldTable.summing(counts, edges).packed())
        sums = sum((part._squares() for part in parts), self._squares()) if weighted else None
        clusterings = self.clusterings.union(*(part.clusterings for part in parts))
        return PairedState(
            self.settings,
            models,
            sum((part.sizes for part in parts), self.sizes),
            sums,
            clusterings,
        )

    def encode(self) -> Tree:
        def saved(counts: Array) -> Array:
            return counts if counts.dtype in (np.uint8, np.float64) else counts.astype(np.int64)

        tables = [
            {
                "lo": own.table.lo,
                "hi": own.table.hi,
                "level": own.table.level,
                "counts": saved(own.counts),
            }
            for own in self.models
        ]
        clustering = min(self.clusterings, default=None)
        tree = {"tables": tables, "rows": self.sizes, "clustering": clustering}
        return tree | saved_tables.encode_squares(self._squares())

    def decode(self, tree: Tree) -> PairedState:
        sizes, clustering, models = tree["rows"], tree["clustering"], []
        if not (
            (sizes.dtype, sizes.shape) == (np.int64, self.sizes.shape)
            and sizes.min() >= 0
            and sizes.sum(dtype=float) <= MAX_ROWS + 1
            and clustering in (CLUSTERINGS if sizes.any() else [None])
            and len(tree["tables"]) == len(self.models)
            and len({saved["counts"].dtype.kind == "f" for saved in tree["tables"]}) == 1
        ):
            raise ValueError("the folds' parts do not fit together")
        for saved in tree["tables"]:
            counts = saved["counts"]
            if counts.shape != (len(saved["lo"]), *sizes.shape) or not (counts >= 0).all():
                raise ValueError("a bucket has an impossible count")
            counts = counts.astype(np.int64) if counts.dtype == np.uint8 else counts
            edges = Table(saved["lo"], saved["hi"], rows=int(sizes.sum()), level=saved["level"])
            own, amounts = FoldTable.summing(counts, edges), counts.sum(axis=0)
            saved_tables.check_table(own.table, self.settings.grid)
            if not ((amounts > 0) == (sizes > 0) if own.table.weighted else amounts == sizes).all():
                raise ValueError("the counts do not add up to the number of rows")
            models.append(own.packed())
        met = frozenset(filter(None, [clustering]))
        sums = saved_tables.decode_squares(tree, amounts)
        return PairedState(self.settings, models, sizes, sums if own.table.weighted else None, met)


def _plus(own: FoldTable, rows: Rows, sides: Array, grid: Grid) -> FoldTable:
    """`sides` has twice each row's fold, plus its class."""
    table, width = own.table, own.counts.shape[1] * 2
    weighted = table.weighted or rows.weights is not None
    wide = np.float64 if weighted else np.uint32 if table.rows + len(rows) < 1 << 32 else np.int64

    def add(counts: Array, homes: Array, which: Array | slice) -> None:
        homes *= width
        homes += sides[which]
        np.add.at(
            counts.reshape(-1), homes, wide(1) if rows.weights is None else rows.weights[which]
        )

    if 0 < len(table) <= min(table.rows // 2, len(rows), MAX_INDEXED):
        # The rows that no bucket holds go to a spare one, and are then sorted in.
        homes = _kernel.located(table, rows, grid)
        missed = np.flatnonzero(homes == len(table))
        counts = np.zeros((len(table) + 1, *own.counts.shape[1:]), wide)
        counts[:-1] = own.counts
        add(counts, homes, slice(None))
        own = FoldTable.summing(
            counts[:-1], replace(table, rows=table.rows + len(rows) - len(missed))
        )
        rows, sides = rows.take(missed), sides.take(missed)
    if len(rows):
        edges = _kernel.fold(own.table, rows, grid)
        counts = own.counts_in(edges, wide)
        order = rows.scores.argsort()
        scores = rows.scores.take(order).astype(np.float64)
        add(counts, holders(edges, scores, scores), order)
        own = FoldTable.summing(counts, edges)
    return own.packed()
