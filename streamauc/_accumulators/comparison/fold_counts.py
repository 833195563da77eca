"""A comparison's counts past its `row_limit`: each model's table, with its counts split by fold."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamauc._accumulators.comparison.fold_table import FoldTable
from streamauc._arrays import Array, Floats, Ints
from streamauc._caching import cached
from streamauc._format import saved_counts
from streamauc._format.container import Tree
from streamauc._inputs.hashing import folds_of
from streamauc._inputs.settings import Settings
from streamauc._metrics import delong
from streamauc._sketch import building, squares
from streamauc._sketch.cells import Grid
from streamauc._sketch.rows import Rows, concatenate_weights
from streamauc._sketch.table import MAX_ROWS, Table


@dataclass(eq=False)
class FoldCounts:
    """The counts of all models, as a value. It answers the same questions as `KeptRows`.

    Its *units*, the parts that are taken to be independent, are its folds.
    """

    settings: Settings
    models: list[FoldTable]
    #: The number of rows of each class in each fold, in shape (folds, 2).
    row_counts: Ints
    #: With weights, their sums of squares as in `squares`, with the folds on a middle axis.
    weight_squares: Floats | None = None

    def __post_init__(self) -> None:
        self.rows = int(self.row_counts.sum())

    @classmethod
    def empty(cls, settings: Settings) -> FoldCounts:
        """Return the counts of no rows."""
        row_counts = np.zeros((settings["folds"], 2), np.int64)
        no_buckets = FoldTable(np.zeros((0, *row_counts.shape), np.uint8))
        return cls(settings, [no_buckets] * len(settings["models"]), row_counts)

    def _squares(self) -> Floats:
        """Return each fold's sums of squared weights, where a row without one has weight 1."""
        if self.weight_squares is None:
            return squares.of_counts(self.row_counts)
        return self.weight_squares

    # Tables

    def table(self, model: int) -> Table:
        """Return a model's table, summed over the folds."""
        weight_squares = None if self.weight_squares is None else self.weight_squares.sum(axis=1)
        return replace(self.models[model].table, rows=self.rows, weight_squares=weight_squares)

    @cached
    def tables(self) -> list[Table]:
        """Each model's table."""
        return [self.table(model) for model in range(len(self.models))]

    @property
    def finest_tables(self) -> list[Table]:
        """The same tables, since nothing finer is kept."""
        return self.tables

    # Folds, which are also the units

    @property
    def unit_keys(self) -> Ints:
        """The numbers of the folds that have rows. Queries leave the others out."""
        return np.flatnonzero(self.row_counts.any(axis=1))

    @cached
    def fold_amounts(self) -> Floats:
        """For each class, the number of rows in each fold that has any, or their weight."""
        if self.weight_squares is None:
            amounts = self.row_counts
        else:
            amounts = self.models[0].counts.sum(axis=0)
        return np.asarray(amounts[self.unit_keys].T, np.float64)

    @property
    def unit_amounts(self) -> Floats:
        """The same amounts, since the folds are the units."""
        return self.fold_amounts

    def flagged_amounts(self, model: int, threshold: float) -> Floats:
        """Return the part of `unit_amounts` that a model flags at this threshold."""
        fold_table = self.models[model]
        is_flagged = fold_table.table.lo >= threshold
        by_fold = fold_table.counts[is_flagged].sum(axis=0, dtype=np.float64)
        return np.asarray(by_fold[self.unit_keys].T)

    def influences(self, model: int) -> Floats:
        """Return what each fold adds to the AUC's error, as `paired.standard_error` takes it."""
        table = self.table(model)
        # A placement is a score's rank within the other class. A bucket that overlaps others has a
        # different one at each end, and takes their mean.
        deviations = (
            delong.placement_deviations(table, table.lo)
            + delong.placement_deviations(table, table.hi)
        ) / 2
        influences = np.empty((2, len(self.row_counts)))
        for side, totals in enumerate(table.counts):
            mean = (deviations[side] * (totals / totals.sum())).sum()
            counts = self.models[model].counts[:, :, side]
            influences[side] = np.einsum("b,bf->f", deviations[side] - mean, counts) / totals.sum()
        return influences[:, self.unit_keys]

    def replicates(self, model: int, weightings: Floats) -> Iterator[Table]:
        """Yield a model's table under each weighting: a factor for each fold that has rows."""
        all_factors = np.zeros((len(weightings), len(self.row_counts)))
        all_factors[:, self.unit_keys] = weightings
        table = self.table(model)
        fold_squares = self._squares()
        all_counts = self.models[model].weighed(all_factors)
        for factors, counts in zip(all_factors, all_counts, strict=True):
            yield replace(table, counts=counts, weight_squares=factors**2 @ fold_squares)

    # Taking rows

    def plus(self, chunks: Sequence[Rows]) -> FoldCounts:
        """Return counts that have these rows too. Each row's hash picks its fold."""
        fold_count = len(self.row_counts)
        weights = concatenate_weights(chunks)
        truth = np.concatenate([rows.truth for rows in chunks])
        # A row's slot is its place in a flattened array of shape (folds, 2).
        slots = 2 * np.concatenate(
            [folds_of(rows.column("hash"), fold_count).astype(np.int16) for rows in chunks]
        )
        slots += truth

        def by_fold(amounts: Floats | None) -> Array:
            return np.bincount(slots, amounts, 2 * fold_count).reshape(fold_count, 2)

        new_row_counts = by_fold(None)
        weight_squares = None
        if weights is not None:
            new_squares = np.stack([by_fold(weights**2), by_fold(squares.scaled(weights))])
            weight_squares = self._squares() + new_squares
        elif self.weight_squares is not None:
            weight_squares = self.weight_squares + squares.of_counts(new_row_counts)

        models = []
        for model, fold_table in enumerate(self.models):
            scores = np.concatenate([rows.scores[:, model] for rows in chunks])
            fold_table = replace(fold_table, table=self.table(model))
            models.append(fold_table.plus(Rows(scores, truth, weights), slots, self.settings.grid))
        return FoldCounts(self.settings, models, self.row_counts + new_row_counts, weight_squares)

    def merged(self, parts: Sequence[FoldCounts]) -> FoldCounts:
        """Return counts with this one's settings and the rows of all parts. This one is empty."""
        is_weighted = any(part.weight_squares is not None for part in parts)
        dtype = np.float64 if is_weighted else np.int64
        models = []
        for model in range(len(self.models)):
            pooled = building.pool((part.table(model) for part in parts), self.settings.grid)
            counts = np.zeros((len(pooled), *self.row_counts.shape), dtype)
            for part in parts:
                counts += part.models[model].counts_in(pooled, dtype)
            models.append(FoldTable.of_counts(counts, pooled).narrowed())

        weight_squares = None
        if is_weighted:
            weight_squares = sum((part._squares() for part in parts), self._squares())
        row_counts = sum((part.row_counts for part in parts), self.row_counts)
        return FoldCounts(self.settings, models, row_counts, weight_squares)

    # Saving

    def encode(self) -> Tree:
        """Return the saved form."""
        tree = {"tables": [_encode_model(model) for model in self.models], "rows": self.row_counts}
        return tree | saved_counts.encode_squares(self._squares())

    def decode(self, tree: Tree) -> FoldCounts:
        """Check and return saved counts."""
        row_counts = tree["rows"]
        fits = (
            row_counts.dtype == np.int64
            and row_counts.shape == self.row_counts.shape
            and row_counts.min() >= 0
            and row_counts.sum(dtype=float) <= MAX_ROWS + 1
            and len(tree["tables"]) == len(self.models)
            # Either all models have weights, or none has.
            and len({saved["counts"].dtype.kind == "f" for saved in tree["tables"]}) == 1
        )
        if not fits:
            raise ValueError("the folds' parts do not fit together")

        models = [_decode_model(saved, row_counts, self.settings.grid) for saved in tree["tables"]]
        is_weighted = models[-1].table.weighted
        amounts = models[-1].counts.sum(axis=0) if is_weighted else row_counts
        weight_squares = saved_counts.decode_squares(tree, amounts)
        return FoldCounts(
            self.settings, models, row_counts, weight_squares if is_weighted else None
        )


def _encode_model(model: FoldTable) -> Tree:
    """Return the saved form of one model's table, whose counts are uint8, int64 or float64."""
    counts = model.counts
    if counts.dtype not in (np.uint8, np.float64):
        counts = counts.astype(np.int64)
    table = model.table
    return {"lo": table.lo, "hi": table.hi, "level": table.level, "counts": counts}


def _decode_model(saved: Tree, row_counts: Ints, grid: Grid) -> FoldTable:
    """Check and return one model's saved table."""
    counts = saved["counts"]
    if counts.shape != (len(saved["lo"]), *row_counts.shape) or not (counts >= 0).all():
        raise ValueError("a bucket has an impossible count")
    if counts.dtype == np.uint8:
        counts = counts.astype(np.int64)
    buckets = Table(saved["lo"], saved["hi"], rows=int(row_counts.sum()), level=saved["level"])
    model = FoldTable.of_counts(counts, buckets)
    saved_counts.check_table(model.table, grid)

    amounts = counts.sum(axis=0)
    if model.table.weighted:
        adds_up = ((amounts > 0) == (row_counts > 0)).all()
    else:
        adds_up = (amounts == row_counts).all()
    if not adds_up:
        raise ValueError("the counts do not add up to the number of rows")
    return model.narrowed()
