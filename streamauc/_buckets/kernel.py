"""The array work that puts rows and tables into a table."""

from collections.abc import Sequence

import numpy as np

from streamauc._arrays import Array
from streamauc._buckets.cells import Grid
from streamauc._buckets.rows import Rows
from streamauc._buckets.table import Table

# A cell has at most three buckets, so a new score's cell lies within these of its place.
_NEIGHBOURS = np.arange(-3, 3)


def fold(table: Table, rows: Rows, grid: Grid) -> Table:
    """Add rows to a table, which may be changed in place, and return the result."""
    if 16 * len(rows.scores) > len(table):
        return combine([table, _singles(_sorted(rows))], grid)
    rows = _count_known(table, rows)
    return _patch(table, rows, grid) if len(rows.scores) else table


def combine(tables: Sequence[Table], grid: Grid) -> Table:
    """Make one new table of several. Buckets may overlap; sorted runs of them merge fastest."""
    lo = np.concatenate([t.lo for t in tables])
    order = lo.argsort(kind="stable")
    lo = lo.take(order)

    # A cell's lowest and highest scores are buckets of their own in the table they came from, so
    # the buckets' lowest scores alone tell how the rows themselves would be cut.
    is_new = np.empty(len(lo), bool)
    is_new[:1] = True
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


def _singles(rows: Rows) -> Table:
    """Give each row a bucket, in the order that they come."""
    scores = rows.scores.astype(np.float64) + 0.0  # -0.0 becomes 0.0
    counts: Array = np.empty((2, len(scores)), np.int64 if rows.weights is None else np.float64)
    counts[0], counts[1] = ~rows.positive, rows.positive
    if rows.weights is not None:
        counts *= rows.weights
    return Table(scores, scores, counts, len(scores))


def _sorted(rows: Rows) -> Rows:
    """Put rows in one or two rising runs."""
    if rows.scores.dtype == np.float32:
        # NumPy sorts 16-bit keys by radix, at much the same speed on every processor.
        bits = rows.scores.view(np.int32)
        keys = bits ^ (bits >> 31 & 0x7FFFFFFF)
        order = keys.astype(np.uint16).argsort(kind="stable")
        high = (keys >> 16).astype(np.int16).take(order)
        return rows.take(order.take(high.argsort(kind="stable")))
    if rows.weights is not None:
        return rows.take(rows.scores.argsort())
    # Sorting values is faster than argsort, so each class is sorted alone.
    runs = [np.sort(rows.scores.compress(side)) for side in (~rows.positive, rows.positive)]
    return Rows(np.concatenate(runs), np.arange(len(rows.scores)) >= len(runs[0]))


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
    new = _singles(rows)
    is_near = np.zeros(len(table), bool)
    is_near.put(table.lo.searchsorted(new.lo)[:, None] + _NEIGHBOURS, True, mode="clip")
    near = is_near.nonzero()[0]
    old = table.take(near)
    piece = combine([old, new], grid)
    growth = len(piece) - len(old)
    if piece.level > table.level or (growth and not grid.fits(len(table) + growth)):
        return combine([table, new], grid)
    if growth:
        # Each unbroken run of old buckets gets as much room as it has grown by.
        runs = np.append(0, (near[1:] - near[:-1] > 1).nonzero()[0] + 1)
        grown_below = piece.lo.searchsorted(old.lo[runs[1:]]) - runs[1:]
        room = near[runs].repeat(np.diff(grown_below, prepend=0, append=growth))
        near = table.lo.searchsorted(piece.lo) - old.lo.searchsorted(piece.lo)
        near += np.arange(len(piece))
        table = table.repeating(room.tolist())
    table.put(near, piece)
    return table
