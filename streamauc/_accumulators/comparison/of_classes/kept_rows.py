"""The rows of a comparison of classes or labels, while they are few enough to keep."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamauc._accumulators.comparison.arrangement import (
    Arranged,
    in_saved_order,
    order_of_models,
)
from streamauc._accumulators.comparison.of_classes.settings import is_multiclass, width_of
from streamauc._arrays import Floats
from streamauc._format.container import Tree
from streamauc._inputs.chunk import Chunk
from streamauc._inputs.hashing import hashes_in_folds
from streamauc._inputs.numbers import as_weights
from streamauc._inputs.settings import Settings
from streamauc._sketch.rows import IGNORED, Rows, concatenate_rows


@dataclass(frozen=True, eq=False)
class KeptClassRows:
    """The rows, as a value. With clusters, they have the clusters' hashes as the column "hash"."""

    settings: Settings
    #: It is empty, or has one `Rows` with all of them.
    chunks: Sequence[Rows] = ()

    def plus(self, chunks: Sequence[Rows], clustered: bool) -> KeptClassRows:
        """Return kept rows that include these."""
        parts = list(self.chunks)
        for chunk in chunks:
            # Adding a float64 zero widens the scores, and turns -0.0 into 0.0.
            rows = Rows(chunk.scores + np.float64(0), chunk.truth, chunk.weights)
            parts.append(rows.with_column("hash", chunk.column("hash")) if clustered else rows)
        return KeptClassRows(self.settings, [concatenate_rows(parts)] if parts else ())

    def _sort_keys(self, rows: Rows) -> Floats:
        """Return the rows' weights, scores and labels, as keys for `np.lexsort`."""
        parts = [rows.scores[:, order_of_models(self.settings["models"])], rows.truth]
        if rows.weights is not None:
            parts.insert(0, rows.weights)
        return np.concatenate([part.reshape(len(rows), -1).T for part in parts])

    def evenly_dealt(self) -> list[Rows]:
        """Return the rows with hashes that pick folds by what the rows hold alone."""
        fold_count = self.settings["folds"]
        dealt = []
        for rows in self.chunks:
            arranged = Arranged.of(rows, self._sort_keys(rows))
            hashes = hashes_in_folds(arranged.folds(fold_count), fold_count)
            dealt.append(arranged.rows.with_column("hash", hashes))
        return dealt

    def with_hashes(self, first_row_number: int) -> list[Rows]:
        """Return the rows with the hashes that later rows get: of clusters, or of row numbers."""
        hashed = []
        for rows in self.chunks:
            if not rows.extra:
                rows = Arranged.of(rows, self._sort_keys(rows)).numbered(first_row_number)
            hashed.append(rows)
        return hashed

    def encode(self) -> Tree:
        """Return the saved form, whose order does not depend on the order that the rows came in."""
        if not self.chunks:
            return {}
        (rows,) = self.chunks
        rows = in_saved_order(rows, self._sort_keys(rows))
        return {
            "scores": rows.scores,
            "truth": rows.truth.astype(np.int64),
            "weights": rows.weights,
            "hashes": rows.column("hash") if rows.extra else None,
        }

    def decode(self, tree: Tree, row_count: int, clustered: bool) -> KeptClassRows:
        """Check and return so many saved rows."""
        if row_count == 0:
            return self
        scores = tree["scores"]
        truth = tree["truth"]
        weights = tree["weights"]
        width = width_of(self.settings)
        if is_multiclass(self.settings):
            truth_fits = truth.shape == (row_count,) and ((truth >= 0) & (truth < width)).all()
            truth_type: type = np.int32
        else:
            truth_fits = truth.shape == (row_count, width) and np.isin(truth, (IGNORED, 0, 1)).all()
            truth_type = np.int8
        fits = (
            truth_fits
            and truth.dtype == np.int64
            and scores.dtype == np.float64
            and scores.shape == (row_count, len(self.settings["models"]), width)
            and not np.isnan(scores).any()
        )
        if not fits:
            raise ValueError("the rows' parts do not fit together")

        rows = Rows(scores + 0.0, truth.astype(truth_type), weights)
        if weights is not None:
            _check_weights(weights, rows)
        if clustered:
            hashes = tree["hashes"]
            if hashes.dtype != np.int64 or hashes.shape != (row_count,):
                raise ValueError("the rows and their clusters do not fit together")
            rows = rows.with_column("hash", hashes)
        return KeptClassRows(self.settings, [rows])


def _check_weights(weights: Floats, rows: Rows) -> None:
    """Refuse saved weights, unless there is one above 0 for each row or each entry that counts."""
    if weights.dtype != np.float64 or weights.shape not in ((len(rows),), rows.truth.shape):
        raise ValueError("the rows and their weights do not fit together")
    has_weight = as_weights(weights.reshape(-1), Chunk()).reshape(weights.shape) > 0
    counts = rows.truth != IGNORED if weights.ndim == 2 else True
    if (has_weight != counts).any():
        raise ValueError("a row has no weight")
