"""Puts kept rows and their clusters in an order that depends only on what the rows hold.

Results that follow this order depend neither on how the rows came, nor on their clusters' keys.
Each function takes `keys`: all that the rows hold, as the keys of `np.lexsort`.
"""

from typing import Any, NamedTuple

import numpy as np

from streamauc._arrays import Floats, Ints
from streamauc._inputs.hashing import hashes_of
from streamauc._sketch.rows import Rows


class Arranged(NamedTuple):
    """The rows and their clusters, in order."""

    rows: Rows
    #: Each row's cluster, numbered from 0. Without clusters, each row is its own.
    clusters: Ints

    @classmethod
    def of(cls, rows: Rows, keys: Floats) -> "Arranged":
        """Sort rows by what they hold. If they have the column "hash", number its clusters too."""
        order = np.lexsort(keys)
        rows = rows.take(order)
        if not rows.extra:
            return cls(rows, np.arange(len(rows)))

        keys = keys.take(order, axis=1)
        differs_from_last = (keys[:, 1:] != keys[:, :-1]).any(axis=0)
        ranks = np.append(0, differs_from_last.cumsum())
        # Clusters are ordered by a signature: the sum of the hashes of their rows' ranks. Equal
        # rows share a rank, so only clusters with the same rows tie, and their order is immaterial.
        hashes, hash_of_row = np.unique(rows.column("hash"), return_inverse=True)
        signatures = np.zeros(len(hashes), np.int64)
        np.add.at(signatures, hash_of_row, hashes_of(ranks))
        clusters = _ranks_of(signatures).take(hash_of_row)
        order = np.lexsort([clusters, ranks])
        return cls(rows.take(order), clusters.take(order))

    def folds(self, fold_count: int) -> Ints:
        """Return each row's fold. Clusters are shuffled, or the folds would be too much alike."""
        numbers = np.arange(self.clusters.max(initial=-1) + 1, dtype=np.int64)
        shuffled = _ranks_of(hashes_of(numbers))
        folds: Ints = shuffled.take(self.clusters) % fold_count
        return folds

    def numbered(self, first_row_number: int) -> Rows:
        """Return the rows, with the hashes of their numbers as the column "hash"."""
        numbers = np.arange(first_row_number, first_row_number + len(self.rows), dtype=np.int64)
        return self.rows.with_column("hash", hashes_of(numbers))


def in_saved_order(rows: Rows, keys: Floats) -> Rows:
    """Sort rows by what they hold, and equal ones by their clusters' hashes, if they have any."""
    if not rows.extra:
        return rows.take(np.lexsort(keys))
    by_hash = rows.column("hash").argsort()
    return rows.take(by_hash.take(np.lexsort(keys.take(by_hash, axis=1))))


def order_of_models(models: tuple[Any, ...]) -> Ints:
    """Return the models' places by their names, so that the order of their list does not matter."""
    return np.argsort([str(name) for name in models], kind="stable")


def _ranks_of(values: Ints) -> Ints:
    """Return the place that each value would have if they were sorted."""
    return values.argsort().argsort()
