"""The kernel in C. This prepares and allocates arrays for `_loops`; `reference` says what for."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamauc._arrays import Array, Floats, Ints
from streamauc._sketch.cells import ZONES, Grid
from streamauc._sketch.kernel import _loops, reference
from streamauc._sketch.kernel._loops import read as read
from streamauc._sketch.kernel.interface import (
    PROBE_STEP,
    Counters,
    Index,
    OwnedRows,
    PairSums,
    Running,
)
from streamauc._sketch.rows import Rows
from streamauc._sketch.small_tables import SmallTables
from streamauc._sketch.table import ADAPTED, MAX_ROWS, Table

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


def numbered(keys: Array) -> tuple[Array, Array, Ints]:
    if keys.dtype != np.int64 or len(keys) >= _MOST_SORTED:
        return reference.numbered(keys)
    numbers, room, met = np.empty(len(keys), np.int32), 1 << 6, -1
    while met < 0:
        distinct, sizes = np.empty(
            (2, room := min(room << 4, 1 << len(keys).bit_length())), np.int64
        )
        met = _loops.number_keys(_plain(keys), _SALT, distinct, numbers, sizes)
    return distinct[:met].copy(), numbers, sizes[:met].copy()


# Tables


class _Room:
    """One block for a new table. The allocator reuses that, where it would map several afresh."""

    def __init__(self, size: int, weighted: bool, exact: bool = True) -> None:
        block = np.empty((4 - exact) * size)
        self.lo, self.hi = block[:size], block[(1 - exact) * size : (2 - exact) * size]
        #: The negatives go first, and the positives right after them.
        self.counts: Array = block[(2 - exact) * size :].view(np.float64 if weighted else np.int64)

    def table(self, size: int, rows: int, level: int = 0, *, lasting: bool = True) -> Table:
        lo, hi, counts = self.lo[:size], self.hi[:size], self.counts[: 2 * size].reshape(2, size)
        if lasting and size < 0.95 * len(self.lo):
            lo, hi, counts = lo.copy(), hi.copy() if level else hi, counts.copy()
        return Table(lo, hi if level else lo, counts, rows, level)


def tabulate(rows: Rows) -> Table:
    if len(rows) > _MOST_SORTED:
        return reference.tabulate(rows)
    room = _Room(len(rows), rows.weights is not None)
    size = _loops.tabulate(*_contents(rows), room.lo, room.counts)
    return room.table(size, len(rows), lasting=False)


def merge(first: Table, second: Table, grid: Grid, *, lasting: bool = True) -> Table:
    weighted, level = first.weighted or second.weighted, max(first.level, second.level)
    cells, size = _cells(grid, level), len(first) + len(second)
    room = _Room(min(size, cells[2] + 4 * len(grid.pins)), weighted, not level and grid.fits(size))
    both = *_columns(first, weighted), *_columns(second, weighted)
    size, level = _loops.merge(*both, *cells, weighted, room.lo, room.hi, room.counts)
    return room.table(size, first.rows + second.rows, level, lasting=lasting)


def overlay(first: Table, second: Table, scales: Floats, heavy: float) -> tuple[Table, Table]:
    weighted, size = first.weighted or second.weighted, len(first) + len(second)
    room = _Room(size, weighted, exact=False)
    lo, hi, counts = room.lo, room.hi, room.counts.reshape(2, size)
    both = *_columns(first, weighted), *_columns(second, weighted)
    fine, wide = _loops.overlay(
        *both, np.append(scales, heavy), weighted, lo, hi, counts[0], counts[1]
    )
    aside = Table(lo, hi, counts).take(np.arange(size - 1, size - 1 - wide, -1))
    return Table(lo[:fine], hi[:fine], counts[:, :fine]), aside


def thin(table: Table, scales: Floats, aside: Floats, room: int, pins: Floats) -> Table:
    columns = table.lo, table.hi, table.neg, table.pos
    size = _loops.thin(*columns, scales, aside, room, pins, table.weighted)
    return Table(table.lo[:size], table.hi[:size], table.counts[:, :size])


def fullest_buckets(table: Table) -> tuple[Floats, Ints]:
    totals = np.empty(2)
    places = np.empty(2, np.int64)
    _loops.fullest_buckets(*_columns(table, table.weighted), table.weighted, totals, places)
    return totals, places


class _Index:
    """Each type of score gets its own lookup tables, once it comes."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._lookups: dict[bool, tuple[object, int]] = {}

    def _lookup(self, narrow: bool) -> tuple[object, int]:
        if narrow not in self._lookups:
            table = self._table
            forms = table.weighted, narrow, table.level == ADAPTED
            self._lookups[narrow] = _loops.new_index(
                *_columns(table, table.weighted), *forms, table.rows
            )
        return self._lookups[narrow]

    def locate(self, scores: Array) -> Ints:
        homes = np.empty(len(scores), np.int64)
        _loops.locate(self._lookup(scores.itemsize == 4)[0], _plain(scores), homes)
        return homes

    def count(self, rows: Rows, counters: Counters, most: Floats | None = None) -> Rows:
        narrow, weighted = rows.scores.itemsize == 4, rows.weights is not None
        lookup, size = self._lookup(narrow)
        if (narrow, weighted) not in counters:
            counters[narrow, weighted] = np.zeros(size, np.float64 if weighted else np.uint32)
        own = counters[narrow, weighted]
        missed = np.empty(len(rows), np.int64)
        before = own if most is None else own.copy()
        misses = _loops.count(lookup, *_contents(rows), None, own, missed)
        if most is not None:
            closed = np.empty(size // 2, bool)
            if _loops.close_full(lookup, weighted, own, most, closed):
                own[:] = before
                misses = _loops.count(lookup, *_contents(rows), closed, own, missed)
        return rows.take(missed[:misses])

    def is_overfull(self, rows: Rows, counters: Counters, most: Floats) -> bool:
        narrow = rows.scores.itemsize == 4
        weighted = rows.weights is not None
        lookup, _ = self._lookup(narrow)
        probes = rows.scores[::PROBE_STEP].copy()
        return _loops.is_overfull(lookup, probes, weighted, counters[narrow, weighted], most)

    def counts(self, counters: Counters) -> Array:
        keys: list[Any] = list(counters)
        weighted = self._table.weighted or any(with_weights for _, with_weights in keys)
        counts = self._table.counts.astype(np.float64 if weighted else np.int64, order="C")
        for narrow, with_weights in keys:
            lookup, added = self._lookups[narrow][0], counters[narrow, with_weights]
            _loops.add_counters(lookup, with_weights, weighted, added, counts)
        return counts


def count_by_fold(counts: Array, homes: Ints, sides: Array, weights: Floats | None) -> None:
    if counts.dtype == np.uint32:
        _loops.count_by_fold(counts, 2 * counts.shape[1], _plain(homes), _plain(sides))
    else:
        reference.count_by_fold(counts, homes, sides, weights)


def index_of(table: Table) -> Index:
    return _Index(table)


def join_small(
    size: int, parts: Sequence[tuple[SmallTables, Ints]], new: OwnedRows, places: Ints
) -> SmallTables:
    weighted = any(rows.weights is not None for rows in new.chunks)
    weighted |= any(part.as_one().weighted for part, _ in parts)
    sizes = np.zeros(size, np.int64)
    sizes[places] = new.sizes
    for part, own in parts:
        sizes[own] += part.sizes
    starts = np.append(0, sizes.cumsum(dtype=np.int64))
    cursors, total = starts[:-1].copy(), int(starts[-1])
    room = _Room(total, weighted)
    out = room.lo, room.hi, room.counts[:total], room.counts[total:]
    for part, own in parts:
        columns = _columns(part.as_one(), weighted)
        _loops.deal_tables(*columns, part.starts, own.astype(np.int32), cursors, *out)
    cursors, owners = cursors[places], new.owners
    for rows in new.chunks:
        _loops.deal_rows(*_contents(rows), owners, cursors, *out, weighted)
        owners = owners[len(rows) :]
    _loops.sort_tables(*out, weighted, starts)
    kept = int(starts[-1])
    room.counts[kept : 2 * kept] = room.counts[total : total + kept]
    table = room.table(kept, 0)
    return SmallTables(starts, table.lo, table.counts)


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
    room = _Room(size, weighted, exact=False)
    both = *_columns(old, weighted), *_columns(new, weighted)
    _loops.slide(*both, room.lo, room.hi, room.counts[:size], room.counts[size:], oldest)
    rows = room.table(size, size)
    return Table(rows.lo, room.hi, rows.counts, size), pair_sums(rows)
