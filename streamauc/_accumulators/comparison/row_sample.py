"""A random sample of each class, which gives the AUC's variance once a comparison has folds.

It is a priority sample (Duffield, Lund and Thorup, 2007). A row's chance of being in it grows with
the square of its weight, as does its part in the variance.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamauc._accumulators.comparison.kept_rows import decode_rows, encode_rows
from streamauc._arrays import Bools, Floats
from streamauc._format.container import Tree
from streamauc._inputs.hashing import fractions_of
from streamauc._sketch.rows import Rows, concatenate_rows

#: The most rows of each class that a sample has.
SAMPLE_ROWS = 1 << 15


def _no_cutoffs() -> Floats:
    return np.full(2, np.inf)


@dataclass(frozen=True, eq=False)
class RowSample:
    """A row stays in the sample while its *draw* is under its class's cutoff.

    Its draw is log(u / weight**2), where u comes from its hash and is uniform between 0 and 1.
    """

    #: These have their draws as the column "draw".
    rows: Rows
    #: The negatives' cutoff, then the positives'. Infinity means that the class is all here.
    cutoffs: Floats

    @classmethod
    def empty(cls, model_count: int) -> RowSample:
        """Return a sample of no rows."""
        rows = Rows(np.empty((0, model_count)), np.empty(0, bool), None, {"draw": np.empty(0)})
        return cls(rows, _no_cutoffs())

    @classmethod
    def united(cls, parts: Sequence[RowSample]) -> RowSample:
        """Return one sample of all the rows that these are samples of."""
        cutoffs = np.min([part.cutoffs for part in parts], axis=0)
        whole = cls(concatenate_rows([part.under(cutoffs).rows for part in parts]), cutoffs)
        return whole.under(shared_cutoffs([whole]))

    @property
    def draws(self) -> Floats:
        """Each row's draw."""
        return self.rows.column("draw")

    def plus(self, chunks: Sequence[Rows]) -> RowSample:
        """Return a sample of these rows too."""
        parts = [self]
        for rows in chunks:
            draws = np.log(fractions_of(rows.column("hash")))
            if rows.weights is not None:
                draws -= 2 * np.log(rows.weights)
            drawn = Rows(rows.scores, rows.truth, rows.weights, {"draw": draws})
            parts.append(RowSample(drawn, _no_cutoffs()).under(self.cutoffs))
        return self.united(parts)

    def under(self, cutoffs: Floats) -> RowSample:
        """Return the sample with its cutoffs lowered to these."""
        if (cutoffs >= self.cutoffs).all():
            return self
        cutoffs = np.minimum(cutoffs, self.cutoffs)
        stays = self.draws < cutoffs.take(self.rows.truth.view(np.uint8))
        return RowSample(self.rows.take(np.flatnonzero(stays)), cutoffs)

    def of_class(self, side: int) -> Bools:
        """Say which rows are negatives, for side 0, or positives, for side 1."""
        return np.asarray(self.rows.truth == bool(side))

    def shares(self, side: int) -> Floats:
        """Return the share of a class's sum of squared weights that each of its rows stands for."""
        is_of_class = self.of_class(side)
        weights = np.ones(len(self.rows)) if self.rows.weights is None else self.rows.weights
        # A row stands for its squared weight over its chance of being here. That comes to
        # max(weight**2, exp(-cutoff)), which is worked out in logs so that it cannot underflow.
        logs = np.maximum(2 * np.log(weights[is_of_class]), -self.cutoffs[side])
        amounts = np.exp(logs - logs.max())
        return np.asarray(amounts / amounts.sum())

    def encode(self) -> Tree:
        """Return the saved form."""
        return encode_rows(self.rows) | {"draws": self.draws, "cutoffs": self.cutoffs}

    @classmethod
    def decode(cls, tree: Tree, model_count: int) -> RowSample:
        """Check and return a saved sample."""
        rows = decode_rows(tree, model_count)
        draws = tree["draws"]
        cutoffs = tree["cutoffs"]
        fits = (
            draws.dtype == cutoffs.dtype == np.float64
            and draws.shape == rows.truth.shape
            and cutoffs.shape == (2,)
            and (cutoffs > -np.inf).all()
            and (draws < cutoffs.take(rows.truth.view(np.uint8))).all()
        )
        if not fits:
            raise ValueError("the sample's parts do not fit together")
        return cls(rows.with_column("draw", draws), cutoffs)


def shared_cutoffs(samples: Sequence[RowSample]) -> Floats:
    """Return the cutoffs that leave at most `SAMPLE_ROWS` of each class in all these samples."""
    cutoffs = _no_cutoffs()
    if not samples:
        return cutoffs
    for side in range(2):
        draws = np.concatenate([sample.draws[sample.of_class(side)] for sample in samples])
        if len(draws) > SAMPLE_ROWS:
            cutoffs[side] = np.partition(draws, SAMPLE_ROWS)[SAMPLE_ROWS]
    return cutoffs
