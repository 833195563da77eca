"""The problems of two classes that lie in rows with a score for each class or label.

In such rows, `truth` is each row's class as a column number; or for each score, an int8 that is 1,
0 or IGNORED.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streamauc._arrays import Array
from streamauc._sketch.rows import IGNORED, Rows, joined_weights
from streamauc._sketch.table import Table

# Columns are copied out this many at a time, so that each cache line is read once.
_STRIP_COLUMNS = 16
_TILE_ROWS = 1024


def one_vs_rest(chunks: Sequence[Rows], columns: range) -> Iterator[Rows]:
    """For each of these columns, its class against all others."""
    truth, weights = np.concatenate([rows.truth for rows in chunks]), joined_weights(chunks)
    for column, scores in zip(columns, _columns([r.scores for r in chunks], columns), strict=True):
        yield Rows(scores, truth == column, weights)


def one_vs_one(chunks: Sequence[Rows], columns: range) -> Iterator[Rows]:
    """For the `ordered_pairs` that start with these, the first class against the second."""
    truth, width = np.concatenate([rows.truth for rows in chunks]), chunks[0].scores.shape[1]
    members = [(truth == column).nonzero()[0] for column in range(width)]
    for first, rows in zip(columns, one_vs_rest(chunks, columns), strict=True):
        for second in range(width):
            if second != first:
                yield rows.take(np.concatenate([members[first], members[second]]))


def ordered_pairs(width: int) -> list[tuple[int, int]]:
    return list(itertools.permutations(range(width), 2))


def per_label(chunks: Sequence[Rows], columns: range) -> Iterator[Rows]:
    """For each of these columns, its entries that are not ignored."""
    weights: Any = joined_weights(chunks)
    both = [rows.scores for rows in chunks], [rows.truth for rows in chunks]
    by_entry = weights is not None and weights.ndim == 2
    each = _columns([weights], columns) if by_entry else [weights] * len(columns)
    for scores, truth, own in zip(*(_columns(m, columns) for m in both), each, strict=True):
        rows, counted = Rows(scores, truth == 1, own), truth != IGNORED
        yield rows if counted.all() else rows.take(counted.nonzero()[0])


def per_row(rows: Rows) -> Table:
    """Stack one exact table for each multilabel row. Only the weights of entries count."""
    height, width = rows.scores.shape
    order = rows.scores.argsort(axis=1)
    order += np.arange(0, height * width, width)[:, None]
    scores, truth = rows.scores.take(order), rows.truth.take(order)

    # Negatives with no positive among or between them can share a bucket: their order is moot.
    # So a bucket starts only where a run of equal scores that holds a positive starts or ends.
    starts = np.ones((height, width), bool)
    np.not_equal(scores[:, 1:], scores[:, :-1], out=starts[:, 1:])
    positive = (truth == 1).reshape(-1)
    if not starts.all():
        runs = starts.cumsum() - 1
        holds = np.zeros(runs[-1] + 1, bool)
        holds[runs[positive]] = True
        positive = holds.take(runs)
    starts.reshape(-1)[1:] &= positive[1:] | positive[:-1]
    starts[:, 0] = False
    buckets = starts.cumsum(axis=1)

    # The padding decides how a row's sums round, so it must not depend on the other rows.
    buckets += np.arange(0, height * width, width)[:, None]
    buckets += (truth - IGNORED).astype(np.intp) * (height * width)
    weights = None if (own := rows.entry_weights) is None else own.take(order).reshape(-1)
    counts = np.bincount(buckets.reshape(-1), weights, 3 * height * width)
    return Table.stack(counts.reshape(3, height, width)[1:], width)


def _columns(matrices: Sequence[Array], columns: range) -> Iterator[Array]:
    """Yield these columns of the matrices, laid one under another, as a contiguous array."""
    tiles = [m[top : top + _TILE_ROWS].T for m in matrices for top in range(0, len(m), _TILE_ROWS)]
    height, dtype = sum(map(len, matrices)), np.result_type(*{m.dtype for m in matrices})
    for first in columns[::_STRIP_COLUMNS]:
        strips = [tile[first : min(first + _STRIP_COLUMNS, columns.stop)] for tile in tiles]
        yield from np.concatenate(strips, axis=1, out=np.empty((len(strips[0]), height), dtype))
