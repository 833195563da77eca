"""A random sample of each class, from which a long comparison takes the AUC's variance.

It is a priority sample (Duffield, Lund and Thorup, 2007). A row's chance follows the square of its
weight, as does its part in the variance.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamauc._accumulators.comparison.saved_rows import decode_rows, encode_rows
from streamauc._arrays import Bools, Floats
from streamauc._format.container import Tree
from streamauc._inputs.hashing import fractions_of
from streamauc._sketch.rows import Rows, joined

#: The most rows of each class.
SAMPLE_ROWS = 1 << 15


@dataclass(frozen=True, eq=False)
class RowSample:
    """Each row draws a number, and stays while that is under its class's cutoff."""

    #: With each one's `draw` beside it.
    rows: Rows
    #: For negatives, then positives. Infinity means that all are here.
    cutoffs: Floats

    @classmethod
    def empty(cls, models: int) -> RowSample:
        rows = Rows(np.empty((0, models)), np.empty(0, bool), None, {"draw": np.empty(0)})
        return cls(rows, np.full(2, np.inf))

    @classmethod
    def united(cls, parts: Sequence[RowSample]) -> RowSample:
        cutoffs = np.min([part.cutoffs for part in parts], axis=0)
        whole = cls(joined([part.under(cutoffs).rows for part in parts]), cutoffs)
        return whole.under(shared_cutoffs([whole]))

    @property
    def draws(self) -> Floats:
        return self.rows.detach("draw")[0]

    def plus(self, chunks: Sequence[Rows]) -> RowSample:
        parts = [self]
        for rows in chunks:
            hashes, rows = rows.detach("hash")
            draws = np.log(fractions_of(hashes))
            if rows.weights is not None:
                draws -= 2 * np.log(rows.weights)
            drawn = Rows(rows.scores, rows.truth, rows.weights, {"draw": draws})
            parts.append(RowSample(drawn, np.full(2, np.inf)).under(self.cutoffs))
        return self.united(parts)

    def under(self, cutoffs: Floats) -> RowSample:
        """Lower the cutoffs to these."""
        if (cutoffs >= self.cutoffs).all():
            return self
        cutoffs = np.minimum(cutoffs, self.cutoffs)
        stays = self.draws < cutoffs.take(self.rows.truth.view(np.uint8))
        return RowSample(self.rows.take(np.flatnonzero(stays)), cutoffs)

    def of_class(self, side: int) -> Bools:
        return np.asarray(self.rows.truth == bool(side))

    def shares(self, side: int) -> Floats:
        """The part of a class's sum of squared weights that each of its rows here stands for."""
        chosen = self.of_class(side)
        weights = np.ones(len(chosen)) if self.rows.weights is None else self.rows.weights
        logs = np.maximum(2 * np.log(weights[chosen]), -self.cutoffs[side])
        amounts = np.exp(logs - logs.max())
        return np.asarray(amounts / amounts.sum())

    def encode(self) -> Tree:
        return encode_rows(self.rows) | {"draws": self.draws, "cutoffs": self.cutoffs}

    @classmethod
    def decode(cls, tree: Tree, models: int) -> RowSample:
        rows, draws, cutoffs = decode_rows(tree, models), tree["draws"], tree["cutoffs"]
        if not (
            draws.dtype == cutoffs.dtype == np.float64
            and (draws.shape, cutoffs.shape) == (rows.truth.shape, (2,))
            and (cutoffs > -np.inf).all()
            and (draws < cutoffs.take(rows.truth.view(np.uint8))).all()
        ):
            raise ValueError("the sample's parts do not fit together")
        return cls(rows.beside("draw", draws), cutoffs)


def shared_cutoffs(samples: Sequence[RowSample]) -> Floats:
    """Those that leave at most `SAMPLE_ROWS` of each class in all these samples together."""
    cutoffs = np.full(2, np.inf)
    for side in range(2) if samples else ():
        draws = np.concatenate([sample.draws[sample.of_class(side)] for sample in samples])
        if len(draws) > SAMPLE_ROWS:
            cutoffs[side] = np.partition(draws, SAMPLE_ROWS)[SAMPLE_ROWS]
    return cutoffs
