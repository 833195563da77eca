"""The kernel in C. This prepares and allocates arrays for `_loops`; `reference` says what for."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamauc._arrays import Array, Floats, Ints
from streamauc._buckets.cells import ZONES, Grid
from streamauc._buckets.rows import Rows
from streamauc._buckets.small_tables import SmallTables
from streamauc._buckets.table import MAX_ROWS, Table
from streamauc._kernel import _loops, reference
from streamauc._kernel._loops import read as read
from streamauc._kernel.interface import Counters, Index, PairSums, Running

# With fewer rows, a table's pairs fit the loops' integers.
_EXACT_ROWS = 1 << 32
_MOST_SORTED = 1 << 30
# Keys cannot be chosen beforehand so as to collide.
_SALT = int.from_bytes(os.urandom(7), "little")

_Columns = tuple[Floats, Floats, Array, Array]


def _plain(array: Array) -> Array:
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else array.copy()


def _columns(table: Table, weighted: bool) -> _Columns:
    counts = _plain(table.counts.astype(np.float64 if weighted else np.int64, copy=False))
    return _plain(table.lo), _plain(table.hi), counts[0], counts[1]


def _cells(grid: Grid, level: int) -> tuple[Array, Floats, int, int]:
    return ZONES, grid.pins, min(grid.max_buckets or MAX_ROWS, MAX_ROWS), level


def _contents(rows: Rows) -> tuple[Array, Array, Floats | None]:
    weights = None if rows.weights is None else _plain(rows.weights)
    return _plain(rows.scores), _plain(rows.truth), weights


# Rows


def rank_classes(truth: Ints, scores: Array) -> Ints:
    ranks = np.empty(len(truth), np.int64)
    if len(truth):
        _loops.rank_classes(_plain(scores), truth.astype(np.int64), ranks)
    return ranks


def rank_labels(rows: Rows) -> tuple[PairSums, Floats] | None:
    scores, truth, _ = _contents(rows)
    pairs, both = np.empty((len(rows), 4), np.int64), np.zeros((2, *scores.shape))
    _loops.rank_labels(scores, np.sort(scores, axis=1), truth, pairs, both)
    shares, terms = both.sum(axis=-1)
    with np.errstate(invalid="ignore", divide="ignore"):  # 0 / 0, which is either to old NumPy
        return PairSums(*pairs.T.astype(np.float64)), terms / shares


def numbered(keys: Array) -> tuple[Array, Array]:
    if keys.dtype != np.int64 or len(keys) >= _MOST_SORTED:
        return reference.numbered(keys)
    numbers, room, met = np.empty(len(keys), np.int32), 1 << 6, -1
    while met < 0:
        room = min(room << 4, 1 << len(keys).bit_length())
        met = _loops.number_keys(_plain(keys), _SALT, distinct := np.empty(room, np.int64), numbers)
    order, places = distinct[:met].argsort(), np.empty(met, np.int32)
    places[order] = np.arange(met)
    return distinct.take(order), places[numbers]


# Tables


def tabulate(rows: Rows) -> Table:
    if len(rows) > _MOST_SORTED:
        return reference.tabulate(rows)
    lo = np.empty(len(rows))
    counts = np.empty(2 * len(rows), np.int64 if rows.weights is None else np.float64)
    size = _loops.tabulate(*_contents(rows), lo, counts)
    _shrink(size, counts, lo)
    return Table(lo, lo, counts, len(rows))


def merge(first: Table, second: Table, grid: Grid) -> Table:
    weighted, level = first.weighted or second.weighted, max(first.level, second.level)
    cells, size = _cells(grid, level), len(first) + len(second)
    room = min(size, cells[2] + 4 * len(grid.pins))
    lo, counts = np.empty(room), np.empty(2 * room, np.float64 if weighted else np.int64)
    hi = lo if level == 0 and grid.fits(size) else np.empty(room)
    scratch = np.empty(size + 1 + (3 * size + 10) // 8)
    both = *_columns(first, weighted), *_columns(second, weighted)
    size, level = _loops.merge(*both, *cells, weighted, lo, hi, counts, scratch)
    _shrink(size, counts, lo, hi)
    return Table(lo, hi if level else lo, counts, first.rows + second.rows, level)


def _shrink(size: int, counts: Array, *scores: Floats) -> None:
    """Give back the spare room of new arrays, of which there must be no view."""
    counts.resize((2, size), refcheck=False)
    for column in scores:
        column.resize(size, refcheck=False)


class _Index:
    """Each type of score gets its own lookup tables, once it comes."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._lookups: dict[bool, tuple[object, int]] = {}

    def count(self, rows: Rows, counters: Counters) -> Rows:
        table, narrow, weighted = self._table, rows.scores.itemsize == 4, rows.weights is not None
        if narrow not in self._lookups:
            columns = _columns(table, table.weighted)
            self._lookups[narrow] = _loops.new_index(*columns, table.weighted, narrow, table.rows)
        lookup, size = self._lookups[narrow]
        if (narrow, weighted) not in counters:
            counters[narrow, weighted] = np.zeros(size, np.float64 if weighted else np.uint32)
        missed = np.empty(len(rows), np.int64)
        misses = _loops.count(lookup, *_contents(rows), counters[narrow, weighted], missed)
        return rows.take(missed[:misses])

    def counts(self, counters: Counters) -> Array:
        keys: list[Any] = list(counters)
        weighted = self._table.weighted or any(with_weights for _, with_weights in keys)
        counts = self._table.counts.astype(np.float64 if weighted else np.int64, order="C")
        for narrow, with_weights in keys:
            lookup, added = self._lookups[narrow][0], counters[narrow, with_weights]
            _loops.add_counters(lookup, with_weights, weighted, added, counts)
        return counts


def index_of(table: Table) -> Index:
    return _Index(table)


def join_small(
    size: int, parts: Sequence[tuple[SmallTables, Ints]], rows: Rows, owners: Array
) -> SmallTables:
    weighted = rows.weights is not None or any(p.counts.dtype.kind == "f" for p, _ in parts)
    sizes = np.bincount(owners, minlength=size)
    for part, own in parts:
        sizes[own] += part.sizes
    starts = np.append(0, sizes.cumsum(dtype=np.int64))
    cursors, room = starts[:-1].copy(), int(starts[-1])
    scores, counts = np.empty(room), np.zeros(2 * room, np.float64 if weighted else np.int64)
    out: _Columns = scores, scores, counts[:room], counts[room:]
    for part, own in parts:
        columns = _columns(part.as_one(), weighted)
        _loops.deal_tables(*columns, part.starts, own.astype(np.int32), cursors, *out)
    _loops.deal_rows(*_contents(rows), owners, cursors, *out, weighted)
    _loops.sort_tables(*out, weighted, starts)
    kept = int(starts[-1])
    counts[kept : 2 * kept] = counts[room : room + kept]
    del out
    _shrink(kept, counts, scores)
    return SmallTables(starts, scores, counts)


# Pairs


def _pairs(table: Table, weighted: bool, starts: Ints) -> Array:
    sums = np.empty((len(starts) - 1, 4), np.float64 if weighted else np.int64)
    _loops.count_pairs(*_columns(table, weighted), weighted, starts, sums)
    return sums


def pair_sums(table: Table) -> PairSums:
    weighted = table.weighted
    if table.stacked or (table.rows >= _EXACT_ROWS and not weighted):
        return reference.pair_sums(table)
    won, shared, lost, in_doubt = _pairs(table, weighted, np.array([0, len(table)], np.int64))[
        0
    ].tolist()
    return PairSums(won, shared, lost, in_doubt, len(table), table.rounding)


def pair_sums_each(small: SmallTables, rows: Ints) -> PairSums:
    table = small.as_one()
    if rows.max(initial=0) >= _EXACT_ROWS:
        return reference.pair_sums_each(small, rows)
    sums = _pairs(table, table.weighted, small.starts).T.astype(np.float64)
    return PairSums(sums[0], sums[1], sums[2], sums[3], 0, small.rounding(rows))


class _Running:
    def __init__(self, blocks: object, cells: tuple[Array, Floats, int, int], rows: int) -> None:
        self._blocks, self._cells, self._rows = blocks, cells, rows

    def add(self, rows: Rows) -> PairSums | None:
        self._rows += len(rows.scores)
        if self._rows >= _EXACT_ROWS:
            return None
        sums = _loops.run_on(self._blocks, *self._cells, _plain(rows.scores), _plain(rows.truth))
        return sums and PairSums(*sums)


def running(table: Table, grid: Grid) -> Running | None:
    if table.rows >= _EXACT_ROWS:
        return None
    blocks = _loops.new_running(*_columns(table, False), *(cells := _cells(grid, table.level)))
    return None if blocks is None else _Running(blocks, cells, table.rows)


def slide(old: Table, new: Table, oldest: int) -> tuple[Table, PairSums]:
    weighted, size = old.weighted or new.weighted, len(old) + len(new)
    size = min(size, int(new.hi.max()) + 1 - oldest)
    # One block of memory is reused by the allocator, where several would be mapped afresh.
    block = np.empty((4, size))
    lo, came, counts = block[0], block[1], block[2:].view(np.float64 if weighted else np.int64)
    both = *_columns(old, weighted), *_columns(new, weighted)
    _loops.slide(*both, lo, came, counts[0], counts[1], oldest)
    return Table(lo, came, counts, size), pair_sums(Table(lo, lo, counts, size))
