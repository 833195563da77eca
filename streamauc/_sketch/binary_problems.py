"""Splits rows that have a score for each class or label into problems of two classes.

Each problem fills one table. `Rows` says how such rows hold their truth.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from streamauc._arrays import Array, Bools, Floats, Ints
from streamauc._sketch.rows import IGNORED, Rows, concatenate_weights
from streamauc._sketch.table import Table

# A matrix is transposed in tiles, so that each cache line is read only once. Wide tiles are
# quicker, but all rows of their columns are copied together, which should not pass so many values.
_LEAST_TILE_COLUMNS = 16
_MOST_TILE_COLUMNS = 64
_TILE_ROWS = 1024
_COPIED_VALUES = 1 << 21


def one_vs_rest(chunks: Sequence[Rows], columns: range) -> Iterator[Rows]:
    """For each of these columns, yield its class against all the others."""
    truth = np.concatenate([rows.truth for rows in chunks])
    weights = concatenate_weights(chunks)
    score_columns = _copy_columns([rows.scores for rows in chunks], columns)
    for column, scores in zip(columns, score_columns, strict=True):
        yield Rows(scores, truth == column, weights)


def one_vs_one(chunks: Sequence[Rows], columns: range) -> Iterator[Rows]:
    """For the `ordered_pairs` whose first class is in `columns`, yield it against the second."""
    truth = np.concatenate([rows.truth for rows in chunks])
    n_classes = chunks[0].scores.shape[1]
    members = [(truth == column).nonzero()[0] for column in range(n_classes)]
    for first, rows in zip(columns, one_vs_rest(chunks, columns), strict=True):
        for second in range(n_classes):
            if second != first:
                yield rows.take(np.concatenate([members[first], members[second]]))


def ordered_pairs(width: int) -> list[tuple[int, int]]:
    """List each pair of two different classes, both ways round."""
    return list(itertools.permutations(range(width), 2))


def per_label(chunks: Sequence[Rows], columns: range) -> Iterator[Rows]:
    """For each of these columns of multilabel rows, yield its entries that are not ignored."""
    score_columns = _copy_columns([rows.scores for rows in chunks], columns)
    truth_columns = _copy_columns([rows.truth for rows in chunks], columns)
    all_weights = concatenate_weights(chunks)
    weight_columns: Iterable[Floats | None]
    if all_weights is not None and all_weights.ndim == 2:
        weight_columns = _copy_columns([all_weights], columns)
    else:
        weight_columns = [all_weights] * len(columns)

    for scores, truth, weights in zip(score_columns, truth_columns, weight_columns, strict=True):
        rows = Rows(scores, truth == 1, weights)
        is_counted = truth != IGNORED
        yield rows if is_counted.all() else rows.take(is_counted.nonzero()[0])


def per_row(rows: Rows) -> Table:
    """Return a stack with one exact table for each multilabel row.

    The weights of entries count here, but those of whole rows do not.
    """
    height, width = rows.scores.shape
    row_starts = np.arange(0, height * width, width)[:, None]
    order = rows.scores.argsort(axis=1)
    order += row_starts
    truth = rows.truth.take(order)
    weights = rows.entry_weights
    if weights is not None:
        weights = weights.take(order).reshape(-1)

    # Count into an array of the shape (3, height, width): the ignored entries, the negatives and
    # the positives. Each table is padded to `width`, and not to the longest table, because its
    # length affects how its sums round, and a row's metrics must not depend on its batch.
    places = _number_buckets(rows.scores.take(order), truth == 1)
    places += row_starts
    places += (truth - IGNORED).astype(np.intp) * (height * width)
    counts = np.bincount(places.reshape(-1), weights, minlength=3 * height * width)
    return Table.stack(counts.reshape(3, height, width)[1:], width)


def _number_buckets(scores: Array, is_positive: Bools) -> Ints:
    """Return each entry's bucket within its row, for rows whose scores are sorted.

    Negatives with no positive among or between them can share a bucket, as their order changes no
    metric. So a bucket starts only where a run of ties that holds a positive starts or ends.
    """
    is_start = np.ones(scores.shape, bool)
    np.not_equal(scores[:, 1:], scores[:, :-1], out=is_start[:, 1:])
    ties_a_positive = is_positive.reshape(-1)
    if not is_start.all():
        runs = is_start.cumsum() - 1
        run_has_positive = np.zeros(runs[-1] + 1, bool)
        run_has_positive[runs[ties_a_positive]] = True
        ties_a_positive = run_has_positive.take(runs)
    is_start.reshape(-1)[1:] &= ties_a_positive[1:] | ties_a_positive[:-1]
    is_start[:, 0] = False
    return is_start.cumsum(axis=1)


def _copy_columns(matrices: Sequence[Array], columns: range) -> Iterator[Array]:
    """Lay the matrices one under another, and yield each of these columns as a contiguous array."""
    height = sum(map(len, matrices))
    dtype = np.result_type(*{matrix.dtype for matrix in matrices})
    transposed = []
    for matrix in matrices:
        for top in range(0, len(matrix), _TILE_ROWS):
            transposed.append(matrix[top : top + _TILE_ROWS].T)

    tile_columns = _COPIED_VALUES // max(height, 1)
    tile_columns = min(max(tile_columns, _LEAST_TILE_COLUMNS), _MOST_TILE_COLUMNS)
    for first in columns[::tile_columns]:
        stop = min(first + tile_columns, columns.stop)
        tiles = [part[first:stop] for part in transposed]
        yield from np.concatenate(tiles, axis=1, out=np.empty((stop - first, height), dtype))
