"""Checked rows with one score per class or label, and the binary problems that they hold."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from streamauc._arrays import Array, Floats
from streamauc._buckets.rows import Rows
from streamauc._buckets.table import Table

#: Marks a multilabel entry that counts for neither side.
IGNORED = -1

# Columns are copied out this many at a time, so that each cache line is read once.
_STRIP_COLUMNS = 16
_TILE_ROWS = 1024


@dataclass(slots=True, eq=False)
class Block:
    #: Of shape (rows, columns): float32 or float64, without NaN.
    scores: Array
    #: Each row's class, as an int32 column number; or for each score an int8: 1, 0 or IGNORED.
    truth: Array
    #: One for each row, above 0.
    weights: Floats | None = None


def one_vs_rest(block: Block) -> Iterator[Rows]:
    """For each column, its class against all others."""
    for column, scores in enumerate(_columns(block.scores)):
        yield Rows(scores, block.truth == column, block.weights)


def one_vs_one(block: Block) -> Iterator[Rows]:
    """For each of `ordered_pairs`, the first class against the second, in the first's column."""
    width = block.scores.shape[1]
    members = [(block.truth == column).nonzero()[0] for column in range(width)]
    for first, rows in enumerate(one_vs_rest(block)):
        for second in range(width):
            if second != first:
                yield rows.take(np.concatenate([members[first], members[second]]))


def ordered_pairs(width: int) -> list[tuple[int, int]]:
    return list(itertools.permutations(range(width), 2))


def per_label(block: Block) -> Iterator[Rows]:
    """For each column, its entries that are not ignored."""
    for scores, truth in zip(_columns(block.scores), _columns(block.truth), strict=True):
        rows, counted = Rows(scores, truth == 1, block.weights), truth != IGNORED
        yield rows if counted.all() else rows.take(counted.nonzero()[0])


def per_row(block: Block) -> Table:
    """Stack one exact table for each multilabel row, without weights."""
    height, width = block.scores.shape
    order = block.scores.argsort(axis=1)
    order += np.arange(0, height * width, width)[:, None]
    scores, truth = block.scores.take(order), block.truth.take(order)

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

    size = int(buckets[:, -1].max()) + 1
    buckets += np.arange(0, height * size, size)[:, None]
    buckets += (truth - IGNORED).astype(np.intp) * (height * size)
    counts = np.bincount(buckets.reshape(-1), minlength=3 * height * size)
    return Table.stack(counts.reshape(3, height, size)[1:], width)


def _columns(matrix: Array) -> Iterator[Array]:
    """Yield each column as a contiguous array."""
    height, width = matrix.shape
    for first in range(0, width, _STRIP_COLUMNS):
        strip = matrix[:, first : first + _STRIP_COLUMNS]
        columns = np.empty(strip.shape[::-1], matrix.dtype)
        for top in range(0, height, _TILE_ROWS):
            columns[:, top : top + _TILE_ROWS] = strip[top : top + _TILE_ROWS].T
        yield from columns
