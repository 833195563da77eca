"""The array work that puts rows and tables into a table."""

from collections.abc import Iterable, Sequence

import numpy as np

from streamauc._arrays import Array, Ints
from streamauc._buckets import squares
from streamauc._buckets.cells import Grid
from streamauc._buckets.rows import Rows
from streamauc._buckets.table import Table

# A cell has at most three buckets, so a new score's cell lies within these of its place.
_NEIGHBOURS = np.arange(-3, 3)
_POOL_BUCKETS = 1 << 18


def fold(table: Table, rows: Rows, grid: Grid) -> Table:
    """Return a table with these rows too."""
    if len(rows) == 0:
        return table
    # Searching for each of a few rows is quicker than rebuilding the table.
    if 16 * len(rows) <= len(table):
        result, others = _count_known(table, rows)
        result = _patch(result, others, grid) if len(others) else result
    else:
        new = tabulate(rows, grid, table.level)
        result = combine([table, new], grid) if len(table) else new
    if result.weighted:
        result.weight_squares = table.squares + squares.of_rows(rows)
    return result


def combine(tables: Sequence[Table], grid: Grid) -> Table:
    """Make one new table of several. Buckets may overlap; sorted runs of them merge fastest."""
    lo = np.concatenate([t.lo for t in tables])
    order = lo.argsort(kind="stable")
    lo = lo.take(order)

    # A cell's lowest and highest scores are buckets of their own in the table they came from, so
    # the buckets' lowest scores alone tell how the rows themselves would be cut.
    distinct = _run_starts(lo)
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
    sums = np.sum([t.squares for t in tables], axis=0) if counts.dtype.kind == "f" else None
    return Table(lo, hi, counts, sum(t.rows for t in tables), level, sums)


def pool(tables: Iterable[Table], grid: Grid) -> Table:
    """Combine any number of tables, a few at a time so that memory stays near the result's."""
    waiting, size = [Table()], 0
    for table in tables:
        if size >= max(_POOL_BUCKETS, len(waiting[0])):
            waiting, size = [combine(waiting, grid)], 0
        waiting.append(table)
        size += len(table)
    return combine(waiting, grid)


def tabulate(rows: Rows, grid: Grid, level: int = 0) -> Table:
    """Make a table of rows by sorting them once. `level` is the lowest to consider."""
    n = len(rows.scores)
    if n == 0:
        return Table()
    if rows.weights is None:
        scores = np.sort(rows.scores)
    else:
        rows = _sorted(rows)
        scores = rows.scores
    starts = _run_starts(scores)
    values = (scores if len(starts) == n else scores.take(starts)).astype(np.float64)
    values += 0.0  # -0.0 becomes 0.0
    lo = hi = values
    if level or not grid.fits(len(values)):
        firsts, level = grid.cut(values, level)
        lo, hi = values.take(firsts), values.take(np.append(firsts[1:], len(values)) - 1)
        starts = starts.take(firsts)

    if rows.weights is not None:
        sides = (~rows.truth, rows.truth)
        counts = np.stack([np.add.reduceat(rows.weights * side, starts) for side in sides])
        return Table(lo, hi, counts, n, level)
    # Sorting values is far faster than argsort, so the rarer class is sorted again by itself.
    side = int(2 * np.count_nonzero(rows.truth) <= n)
    rare = np.sort(rows.scores.compress(rows.truth == bool(side))).astype(np.float64)
    counts = np.empty((2, len(lo)), np.int64)
    if len(rare) < len(lo):
        counts[side] = np.bincount(hi.searchsorted(rare), minlength=len(lo))
    else:
        counts[side] = np.diff(rare.searchsorted(lo), append=len(rare))
    np.subtract(starts[1:], starts[:-1], out=counts[1 - side, :-1])
    counts[1 - side, -1] = n - starts[-1]
    counts[1 - side] -= counts[side]
    return Table(lo, hi, counts, n, level)


def _run_starts(values: Array) -> Ints:
    """Where each run of equal values starts."""
    is_new = np.empty(len(values), bool)
    is_new[:1] = True
    np.not_equal(values[1:], values[:-1], out=is_new[1:])
    return is_new.nonzero()[0]


def singles(rows: Rows) -> Table:
    """Give each row a bucket, in the order that they come."""
    scores = rows.scores.astype(np.float64) + 0.0  # -0.0 becomes 0.0
    counts: Array = np.empty((2, len(scores)), np.int64 if rows.weights is None else np.float64)
    counts[0], counts[1] = ~rows.truth, rows.truth
    if rows.weights is not None:
        counts *= rows.weights
    return Table(scores, scores, counts, len(scores))


def _sorted(rows: Rows) -> Rows:
    if rows.scores.dtype == np.float32:
        # NumPy sorts 16-bit keys by radix, at much the same speed on every processor.
        bits = rows.scores.view(np.int32)
        keys = bits ^ (bits >> 31 & 0x7FFFFFFF)
        order = keys.astype(np.uint16).argsort(kind="stable")
        high = (keys >> 16).astype(np.int16).take(order)
        return rows.take(order.take(high.argsort(kind="stable")))
    return rows.take(rows.scores.argsort())


def _count_known(table: Table, rows: Rows) -> tuple[Table, Rows]:
    """Count each row that lies within a bucket in new counts, and return the other rows."""
    scores = rows.scores.astype(np.float64, copy=False)
    # Searches in rising order find most of their path in the processor's cache.
    order, buckets = scores.argsort(), np.empty(len(scores), np.intp)
    buckets[order] = table.lo[1:].searchsorted(scores.take(order), "right")
    inside = (table.lo.take(buckets) <= scores) & (scores <= table.hi.take(buckets))
    amounts = inside.astype(table.counts.dtype) if rows.weights is None else rows.weights * inside
    counts = table.counts.astype(amounts.dtype, order="C")
    np.add.at(counts.reshape(-1), buckets + len(table) * rows.truth, amounts)
    others = (~inside).nonzero()[0]
    total = table.rows + len(scores) - len(others)
    return Table(table.lo, table.hi, counts, total, table.level), rows.take(others)


def _patch(table: Table, rows: Rows, grid: Grid) -> Table:
    """Add a few rows to a large table by cutting only their own cells afresh.

    The table's counts must be the caller's own, as they may be changed.
    """
    new = singles(rows)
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
    else:
        table.lo, table.hi = table.lo.copy(), table.hi.copy()
    table.put(near, piece)
    return table
