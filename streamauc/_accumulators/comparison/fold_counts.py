"""A long comparison's counts: for each model, a table whose buckets are counted by fold."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamauc._accumulators.comparison.fold_table import FoldTable, holders
from streamauc._arrays import Array, Floats, Ints
from streamauc._caching import cached
from streamauc._format import saved_tables
from streamauc._format.container import Tree
from streamauc._inputs.hashing import folds_of
from streamauc._inputs.settings import Settings
from streamauc._metrics import paired
from streamauc._sketch import building, kernel, squares
from streamauc._sketch.cells import Grid
from streamauc._sketch.kernel.interface import MAX_INDEXED
from streamauc._sketch.rows import Rows, joined_weights
from streamauc._sketch.table import ADAPTED, MAX_ROWS, Table

# Each step copies all counts, so the steps grow as the tables learn where the rows fall.
_LEAST_ROWS, _MOST_ROWS, _MOST_BYTES = 1 << 16, 1 << 20, 1 << 24


def is_due(counted: int, waiting: int, nbytes: int) -> bool:
    return waiting >= min(max(counted, _LEAST_ROWS), _MOST_ROWS) or nbytes >= _MOST_BYTES


@dataclass(eq=False)
class FoldCounts:
    """A value. It answers as `KeptRows` does, with folds in the place of clusters."""

    settings: Settings
    models: list[FoldTable]
    #: Of shape (folds, 2): each class's rows.
    sizes: Ints
    #: With weights, their sums of squares as in `squares`, with the folds on a middle axis.
    weight_squares: Floats | None = None

    def __post_init__(self) -> None:
        self.rows = int(self.sizes.sum())

    @classmethod
    def empty(cls, settings: Settings) -> FoldCounts:
        sizes = np.zeros((settings["folds"], 2), np.int64)
        nothing = FoldTable(np.zeros((0, *sizes.shape), np.uint8))
        return cls(settings, [nothing] * len(settings["models"]), sizes)

    def _squares(self) -> Floats:
        return squares.of_counts(self.sizes) if self.weight_squares is None else self.weight_squares

    def table(self, model: int) -> Table:
        sums = None if self.weight_squares is None else self.weight_squares.sum(axis=1)
        return replace(self.models[model].table, rows=self.rows, weight_squares=sums)

    @cached
    def tables(self) -> list[Table]:
        return list(map(self.table, range(len(self.models))))

    @property
    def finest_tables(self) -> list[Table]:
        return self.tables

    @property
    def filled(self) -> Ints:
        """The folds that have rows."""
        return np.flatnonzero(self.sizes.any(axis=1))

    @cached
    def fold_amounts(self) -> Floats:
        """For each class, the rows or weight of each of those folds."""
        amounts = self.sizes if self.weight_squares is None else self.models[0].counts.sum(axis=0)
        return np.asarray(amounts[self.filled].T, np.float64)

    @property
    def unit_amounts(self) -> Floats:
        return self.fold_amounts

    def influences(self, model: int) -> Floats:
        """What each of them adds to the AUC's error, as `paired.standard_error` takes it."""
        table = self.table(model)
        # A bucket that overlaps others lies between the placements of its two ends.
        deviations = (paired.deviations(table, table.lo) + paired.deviations(table, table.hi)) / 2
        sums = np.empty((2, len(self.sizes)))
        for side, totals in enumerate(table.counts):
            centred = deviations[side] - (deviations[side] * (totals / totals.sum())).sum()
            counts = self.models[model].counts[:, :, side]
            sums[side] = np.einsum("b,bf->f", centred, counts) / totals.sum()
        return sums[:, self.filled]

    def replicates(self, model: int, weightings: Floats) -> Iterator[Table]:
        """A model's table, for each row of weights of the `filled` folds."""
        every, table = np.zeros((len(weightings), len(self.sizes))), self.table(model)
        every[:, self.filled], sums = weightings, self._squares()
        for weights, counts in zip(every, self.models[model].weighed(every), strict=True):
            yield replace(table, counts=counts, weight_squares=weights**2 @ sums)

    def plus(self, chunks: Sequence[Rows]) -> FoldCounts:
        shape, weights = self.sizes.shape, joined_weights(chunks)
        folds = (folds_of(rows.detach("hash")[0], shape[0]) for rows in chunks)
        sides = 2 * np.concatenate([own.astype(np.int16) for own in folds])
        truth = np.concatenate([rows.truth for rows in chunks])
        sides += truth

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
            rows = Rows(np.concatenate([rows.scores[:, number] for rows in chunks]), truth, weights)
            models.append(
                _plus(replace(own, table=self.table(number)), rows, sides, self.settings.grid)
            )
        return FoldCounts(self.settings, models, self.sizes + sizes, sums)

    def merged(self, parts: Sequence[FoldCounts]) -> FoldCounts:
        weighted, models = any(part.weight_squares is not None for part in parts), []
        for number in range(len(self.models)):
            edges = building.pool((part.table(number) for part in parts), self.settings.grid)
            counts = np.zeros((len(edges), *self.sizes.shape), np.float64 if weighted else np.int64)
            for part in parts:
                counts += part.models[number].counts_in(edges, counts.dtype.type)
            models.append(FoldTable.summing(counts, edges).packed())
        sums = sum((part._squares() for part in parts), self._squares()) if weighted else None
        sizes = sum((part.sizes for part in parts), self.sizes)
        return FoldCounts(self.settings, models, sizes, sums)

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
        tree = {"tables": tables, "rows": self.sizes}
        return tree | saved_tables.encode_squares(self._squares())

    def decode(self, tree: Tree) -> FoldCounts:
        sizes = tree["rows"]
        models = []
        if not (
            (sizes.dtype, sizes.shape) == (np.int64, self.sizes.shape)
            and sizes.min() >= 0
            and sizes.sum(dtype=float) <= MAX_ROWS + 1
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
        sums = saved_tables.decode_squares(tree, amounts)
        return FoldCounts(self.settings, models, sizes, sums if own.table.weighted else None)


def _gains_a_crowd(before: Table, after: Table, grid: Grid) -> bool:
    """Whether `located` might have kept some of these new rows out of their bucket."""
    intake = building.intake(before, grid)
    if intake is None:
        return False
    gains = (after.counts - before.counts)[:, before.spread]
    return bool((intake * after.rows < gains.T).any())


def _plus(own: FoldTable, rows: Rows, sides: Array, grid: Grid) -> FoldTable:
    """`sides` has twice each row's fold, plus its class."""
    table = own.table
    weighted = table.weighted or rows.weights is not None
    wide = np.float64 if weighted else np.uint32 if table.rows + len(rows) < 1 << 32 else np.int64

    def add(counts: Array, homes: Array, which: Array | slice) -> None:
        weights = None if rows.weights is None else rows.weights[which]
        kernel.count_by_fold(counts, homes, sides[which], weights)

    def counted_in(homes: Array) -> tuple[FoldTable, Ints]:
        """The rows that no bucket holds go to a spare one, and are given back by their places."""
        missed = np.flatnonzero(homes == len(table))
        counts = np.zeros((len(table) + 1, *own.counts.shape[1:]), wide)
        counts[:-1] = own.counts
        add(counts, homes, slice(None))
        total = table.rows + len(rows) - len(missed)
        return FoldTable.summing(counts[:-1], replace(table, rows=total)), missed

    if 0 < len(table) <= min(table.rows // 2, len(rows), MAX_INDEXED):
        # Cells seldom gain a crowd, and looking for one afterwards spares a pass over the rows.
        counted = None
        if table.level != ADAPTED:
            counted = counted_in(building.index_of(table).locate(rows.scores))
        if counted is None or _gains_a_crowd(table, counted[0].table, grid):
            counted = counted_in(building.located(table, rows, grid))
        own, missed = counted
        rows, sides = rows.take(missed), sides.take(missed)
    if len(rows):
        edges = building.add_rows(own.table, rows, grid)
        counts = own.counts_in(edges, wide)
        order = rows.scores.argsort()
        scores = rows.scores.take(order).astype(np.float64)
        add(counts, holders(edges, scores, scores), order)
        own = FoldTable.summing(counts, edges)
    return own.packed()
