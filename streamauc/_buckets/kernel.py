"""The array work that puts rows and tables into a table."""

from collections.abc import Sequence

import numpy as np

from streamauc._arrays import Array
from streamauc._buckets.cells import Grid
from streamauc._buckets.table import Rows, Table

# A cell has at most three buckets, so a new score's cell lies within these of its place.
_NEIGHBOURS = np.arange(-3, 3)


def fold(table: Table, rows: Rows, grid: Grid) -> Table:
    """Add rows to a table, which may be changed in place, and return the result."""
    if 16 * len(rows.scores) > len(table):
        return combine([table, _runs(rows)], grid)
    rows = _count_known(table, rows)
    return _patch(table, rows, grid) if len(rows.scores) else table


def combine(tables: Sequence[Table], grid: Grid) -> Table:
    """Make one new table of several. Buckets may overlap; sorted runs of them merge fastest."""
    lo = np.concatenate([t.lo for t in tables])
    order = lo.argsort(kind="stable")
    lo = lo.take(order)

    # A cell's lowest and highest scores are buckets of their own in the table they came from, so
    # the buckets' lowest scores alone tell how the rows themselves would be cut.
    is_new = np.ones(len(lo), bool)
    np.not_equal(lo[1:], lo[:-1], out=is_new[1:])
    distinct = is_new.nonzero()[0]
    starts, level = grid.cut(lo.take(distinct), max(t.level for t in tables))
    starts = distinct.take(starts)

    steps = np.zeros(len(lo), np.intp)
    steps[starts[1:]] = 1
    targets = np.empty_like(steps)
    targets[order] = steps.cumsum()

    lo = lo.take(starts)
    hi = lo.copy()
    np.maximum.at(hi, targets, np.concatenate([t.hi for t in tables]))
    pieces = np.concatenate([t.counts for t in tables], axis=1)
    counts = np.zeros((2, len(lo)), pieces.dtype)
    np.add.at(counts[0], targets, pieces[0])
    np.add.at(counts[1], targets, pieces[1])
    return Table(lo, hi, counts, sum(t.rows for t in tables), level)


def _runs(rows: Rows) -> Table:
    """Give each row a bucket, in one or two sorted runs."""
    counts: Array
    if rows.weights is None:
        # Sorting values is several times faster than argsort, so each class is sorted alone.
        negatives, positives = (rows.scores.compress(c) for c in (~rows.positive, rows.positive))
        negatives.sort()
        positives.sort()
        scores = np.concatenate([negatives, positives], dtype=np.float64)
        counts = np.zeros((2, len(scores)), np.int64)
        counts[0, : len(negatives)] = counts[1, len(negatives) :] = 1
    else:
        order = rows.scores.argsort()
        scores = rows.scores.take(order).astype(np.float64, copy=False)
        positive = rows.positive.take(order)
        counts = np.stack([~positive, positive]) * rows.weights.take(order)
    scores += 0.0  # -0.0 becomes 0.0
    return Table(scores, scores, counts, len(scores))


def _count_known(table: Table, rows: Rows) -> Rows:
    """Count in place each row that lies within a bucket, and return the others."""
    scores = rows.scores.astype(np.float64, copy=False)
    buckets = table.lo.searchsorted(scores, "right") - 1
    inside = (scores <= table.hi.take(buckets)) & (buckets >= 0)
    if rows.weights is None:
        amounts = inside.astype(table.counts.dtype)
    else:
        table.counts = table.counts.astype(np.float64, copy=False)
        amounts = rows.weights * inside
    np.add.at(table.counts.reshape(-1), buckets + len(table) * rows.positive, amounts)
    others = (~inside).nonzero()[0]
    table.rows += len(scores) - len(others)
    return rows.take(others)


def _patch(table: Table, rows: Rows, grid: Grid) -> Table:
    """Add a few rows to a large table by cutting only their own cells afresh."""
    new = _runs(rows)
    near = np.unique(table.lo.searchsorted(new.lo)[:, None] + _NEIGHBOURS)
    near = near[(near >= 0) & (near < len(table))]
    old = table.take(near)
    piece = combine([old, new], grid)
    growth = len(piece) - len(old)
    if growth == 0 and piece.level == table.level:
        table.put(near, piece)
        return table
    if piece.level > table.level or not grid.fits(len(table) + growth):
        return combine([table, new], grid)

    untouched_below = table.lo.searchsorted(piece.lo) - old.lo.searchsorted(piece.lo)
    places = untouched_below + np.arange(len(piece))
    # Step over the piece's places in the new table, and over the old piece in the old one.
    stays, is_kept = np.ones(len(table), bool), np.ones(len(table) + growth, bool)
    stays[near] = is_kept[places] = False
    sources = np.zeros(len(is_kept), np.intp)
    sources[is_kept] = stays.nonzero()[0]
    grown = table.take(sources)
    grown.put(places, piece)
    return grown
