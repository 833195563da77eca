"""The compiled kernel. Each function prepares and allocates arrays, and calls the C in `_loops`.

`reference` has the same functions, and says in full what each one does. Where an input is beyond
the limits of the C, it goes to the reference.
"""

import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamauc._arrays import Array, Floats, Ints
from streamauc._sketch.cells import ZONES, Grid
from streamauc._sketch.kernel import _loops, reference
from streamauc._sketch.kernel.interface import (
    MAX_INT64_PAIR_ROWS,
    Closed,
    Counters,
    PairSums,
    RowsOfGroups,
    RunningPairSums,
)
from streamauc._sketch.key_arrays import addresses_of
from streamauc._sketch.rows import Rows, concatenate_rows
from streamauc._sketch.small_tables import SmallTables
from streamauc._sketch.table import ADAPTED, MAX_ROWS, Table, count_type

#: The loops that sort rows and number keys have 30 bits for a row's number.
_MAX_NUMBERED_ROWS = 1 << 30
#: With a random salt, nobody can choose keys beforehand that collide in the hash table.
_SALT = int.from_bytes(os.urandom(7), "little")
#: The hash table starts with room for this many keys, and grows by this factor when it is full.
_FIRST_KEY_CAPACITY = 1 << 10
_KEY_CAPACITY_GROWTH = 16
#: In a row up to this wide, comparing a score with all the others is quicker than sorting them.
_MAX_UNSORTED_WIDTH = 200
#: A new table that fills less than this share of its memory is worth copying into less.
_TRIM_BELOW = 0.95
#: A pin can turn a cell of 3 buckets into two such cells and a bucket between them.
_BUCKETS_PER_PIN = 4

# The arguments of the loops


def _contiguous(array: Array) -> Array:
    """Return an array as the loops need it, which is contiguous and aligned."""
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else array.copy()


def _table_arguments(table: Table, weighted: bool) -> tuple[Floats, Floats, Array, Array]:
    """Return a table's lo, hi, neg and pos, with the counts as floats if `weighted`."""
    counts = _contiguous(table.counts.astype(count_type(weighted), copy=False))
    return _contiguous(table.lo), _contiguous(table.hi), counts[0], counts[1]


def _grid_arguments(grid: Grid, level: int) -> tuple[Array, Floats, int, int]:
    """Return a grid's zones, pins and budget of buckets, and the level."""
    return ZONES, grid.pins, min(grid.max_buckets or MAX_ROWS, MAX_ROWS), level


def _row_arguments(rows: Rows) -> tuple[Array, Array, Floats | None]:
    """Return the rows' scores, truth and weights."""
    weights = None if rows.weights is None else _contiguous(rows.weights)
    return _contiguous(rows.scores), _contiguous(rows.truth), weights


class _TableMemory:
    """The arrays into which a loop writes a table of up to `capacity` buckets.

    They are parts of one block, because the allocator reuses one freed block, but would ask the
    system anew for several. An `exact` table has one array for both `lo` and `hi`.
    """

    def __init__(self, capacity: int, *, weighted: bool, exact: bool) -> None:
        if exact:
            block = np.empty(3 * capacity)
            self.lo = block[:capacity]
            self.hi = self.lo
            counts = block[capacity:]
        else:
            block = np.empty(4 * capacity)
            self.lo = block[:capacity]
            self.hi = block[capacity : 2 * capacity]
            counts = block[2 * capacity :]
        #: The negatives go first, and the positives right after them.
        self.counts: Array = counts.view(count_type(weighted))

    def arguments(self) -> tuple[Floats, Floats, Array, Array]:
        """Return the lo, hi, neg and pos of a table that fills the whole capacity."""
        capacity = len(self.lo)
        return self.lo, self.hi, self.counts[:capacity], self.counts[capacity:]

    def table(self, size: int, rows: int, level: int, *, trim: bool) -> Table:
        """Return the table of `size` buckets that has been written."""
        lo = self.lo[:size]
        counts = self.counts[: 2 * size].reshape(2, size)
        if trim and size < _TRIM_BELOW * len(self.lo):
            lo = lo.copy()
            hi = lo if level == 0 else self.hi[:size].copy()
            counts = counts.copy()
        else:
            hi = lo if level == 0 else self.hi[:size]
        return Table(lo, hi, counts, rows, level)


# Rows

read_batch = _loops.read_batch


def rank_classes(truth: Ints, scores: Array) -> Ints:
    """Return how many classes outrank each row's true one."""
    ranks = np.empty(len(truth), np.int64)
    if len(truth) > 0:
        _loops.rank_classes(_contiguous(scores), truth.astype(np.int64), ranks)
    return ranks


def rank_labels(rows: Rows) -> tuple[PairSums, Floats] | None:
    """Return each multilabel row's pair sums and average precision."""
    scores, truth, _ = _row_arguments(rows)
    sums = np.empty((len(rows), 4), np.int64)
    shares_and_terms = np.zeros((2, *scores.shape))
    sorted_scores = np.sort(scores, axis=1) if scores.shape[1] > _MAX_UNSORTED_WIDTH else None
    _loops.rank_labels(scores, sorted_scores, truth, sums, shares_and_terms)
    shares, terms = shares_and_terms.sum(axis=-1)
    # A row without positives gives 0 / 0. Versions of NumPy differ on which error that is.
    with np.errstate(invalid="ignore", divide="ignore"):
        average_precisions = terms / shares
    return PairSums(*sums.T.astype(np.float64)), average_precisions


def number_keys(keys: Array) -> tuple[Array, Array, Ints]:
    """Return the distinct keys as they first come, each key's place there, and their counts."""
    if len(keys) >= _MAX_NUMBERED_ROWS:
        return reference.number_keys(keys)
    plain = addresses_of(keys) if keys.dtype == object else _contiguous(keys)
    numbers = np.empty(len(keys), np.int32)
    enough_for_all = 1 << len(keys).bit_length()
    capacity = _FIRST_KEY_CAPACITY
    while True:
        hashes, first_rows, sizes = np.empty((3, min(capacity, enough_for_all)), np.int64)
        n_distinct = _loops.number_keys(
            plain, plain.itemsize, _SALT, hashes, first_rows, sizes, numbers
        )
        if n_distinct >= 0:
            return keys.take(first_rows[:n_distinct]), numbers, sizes[:n_distinct].copy()
        capacity *= _KEY_CAPACITY_GROWTH


def sort_by_group(new: RowsOfGroups) -> Rows:
    """Return the rows in order of their groups' numbers, and otherwise in their own order."""
    scores, truth, weights = _row_arguments(concatenate_rows(new.chunks))
    new_weights = None if weights is None else np.empty_like(weights)
    rows = Rows(np.empty_like(scores), np.empty_like(truth), new_weights)
    cursors = new.sizes.cumsum() - new.sizes
    _loops.sort_by_group(scores, truth, weights, new.groups, cursors, *_row_arguments(rows))
    return rows


# Tables


def tabulate(rows: Rows, *, joins_negatives: bool = False) -> Table:
    """Make an exact table of rows."""
    if len(rows) > _MAX_NUMBERED_ROWS:
        return reference.tabulate(rows)
    scores, truth, weights = _row_arguments(rows)
    memory = _TableMemory(len(rows), weighted=weights is not None, exact=True)
    if weights is None:
        items = np.empty(len(rows), np.uint32 if scores.itemsize == 4 else np.uint64)
        n_below_zero = _loops.pack_rows(scores, truth, items)
        items[:n_below_zero].sort()
        items[n_below_zero:].sort()
        size = _loops.unpack_rows(items, n_below_zero, joins_negatives, memory.lo, memory.counts)
    else:
        size = _loops.tabulate_weighted(scores, truth, weights, memory.lo, memory.counts)
    return memory.table(size, len(rows), level=0, trim=False)


def merge(first: Table, second: Table, grid: Grid, *, trim: bool = True) -> Table:
    """Make one new table of cells out of two."""
    weighted = first.weighted or second.weighted
    level = max(first.level, second.level)
    capacity = len(first) + len(second)
    stays_exact = level == 0 and grid.fits(capacity)
    if grid.max_buckets is not None:
        capacity = min(capacity, grid.max_buckets + _BUCKETS_PER_PIN * len(grid.pins))
    memory = _TableMemory(capacity, weighted=weighted, exact=stays_exact)
    size, level = _loops.merge(
        *_table_arguments(first, weighted),
        *_table_arguments(second, weighted),
        *_grid_arguments(grid, level),
        weighted,
        memory.lo,
        memory.hi,
        memory.counts,
    )
    return memory.table(size, first.rows + second.rows, level, trim=trim)


def overlay(first: Table, second: Table, scales: Floats, max_mass: float, /) -> tuple[Table, Table]:
    """Return the fine buckets of two tables, joined where they overlap, and their wide buckets."""
    weighted = first.weighted or second.weighted
    size = len(first) + len(second)
    memory = _TableMemory(size, weighted=weighted, exact=False)
    n_fine, n_wide = _loops.overlay(
        *_table_arguments(first, weighted),
        *_table_arguments(second, weighted),
        np.append(scales, max_mass),
        weighted,
        *memory.arguments(),
    )
    # The fine buckets were written from the start, and the wide ones backwards from the end.
    written = Table(memory.lo, memory.hi, memory.counts.reshape(2, size))
    return _first_buckets(written, n_fine), written.take(size - 1 - np.arange(n_wide))


def thin(table: Table, scales: Floats, extra_mass: Floats, max_buckets: int, pins: Floats) -> Table:
    """Join neighbouring buckets, in the memory of `table`, until they are few enough."""
    columns = table.lo, table.hi, table.neg, table.pos
    size = _loops.thin(*columns, scales, extra_mass, max_buckets, pins, table.weighted)
    return _first_buckets(table, size)


def _first_buckets(table: Table, size: int) -> Table:
    """Return a view of a table's first buckets."""
    return Table(table.lo[:size], table.hi[:size], table.counts[:, :size])


def fullest_buckets(table: Table) -> tuple[Floats, Ints]:
    """Return each class's total, and its fullest spread bucket or else -1."""
    weighted = table.weighted
    totals = np.empty(2)
    buckets = np.empty(2, np.int64)
    _loops.fullest_buckets(*_table_arguments(table, weighted), weighted, totals, buckets)
    return totals, buckets


def merge_small_tables(
    size: int, parts: Sequence[tuple[SmallTables, Ints]], new: RowsOfGroups, places: Ints, /
) -> SmallTables:
    """Make `size` small tables out of older ones and new rows."""
    rows_are_weighted = any(rows.weights is not None for rows in new.chunks)
    weighted = rows_are_weighted or any(part.weighted for part, _ in parts)

    # Each table gets room for all its old buckets and new rows.
    sizes = np.zeros(size, np.int64)
    sizes[places] = new.sizes
    for part, numbers in parts:
        sizes[numbers] += part.sizes
    starts = np.append(0, sizes.cumsum(dtype=np.int64))
    capacity = int(starts[-1])
    memory = _TableMemory(capacity, weighted=weighted, exact=True)
    out = memory.arguments()

    # The old buckets go in first, and the new rows after them.
    cursors = starts[:-1].copy()
    for part, numbers in parts:
        old = _table_arguments(part.as_one(), weighted)
        _loops.scatter_tables(*old, part.starts, numbers.astype(np.int32), cursors, *out)
    cursors = cursors[places]
    groups = new.groups
    for rows in new.chunks:
        _loops.scatter_rows(*_row_arguments(rows), groups, cursors, *out, weighted)
        groups = groups[len(rows) :]

    # Sorting adds up equal scores, so the positives must then move down to follow the negatives.
    _loops.sort_tables(*out, weighted, starts)
    n_buckets = int(starts[-1])
    memory.counts[n_buckets : 2 * n_buckets] = memory.counts[capacity : capacity + n_buckets]
    table = memory.table(n_buckets, rows=0, level=0, trim=True)
    return SmallTables(starts, table.lo, table.counts)


class _Lookup(NamedTuple):
    """An index in C, for one type of score."""

    capsule: object
    #: Rows are counted in bins, which each have two counters. Several may belong to one bucket.
    n_bins: int


class _CompiledIndex:
    """The `Index` of a table of 1 to `MAX_INDEXED` buckets, which do not overlap.

    Each type of score gets a lookup of its own when it first comes. The keys of the counters say
    whether the scores were float32, and whether the rows had weights.
    """

    def __init__(self, table: Table) -> None:
        self._table = table
        self._lookups: dict[bool, _Lookup] = {}

    def _lookup(self, is_float32: bool) -> _Lookup:
        """Return the lookup for one type of score, and build it if need be."""
        if is_float32 not in self._lookups:
            table = self._table
            capsule, n_bins = _loops.new_index(
                *_table_arguments(table, table.weighted),
                table.weighted,
                is_float32,
                table.level == ADAPTED,
                table.rows,
            )
            self._lookups[is_float32] = _Lookup(capsule, n_bins)
        return self._lookups[is_float32]

    def locate(self, scores: Array) -> Ints:
        """Return each score's bucket, or the number of buckets where it finds none."""
        lookup = self._lookup(is_float32=scores.itemsize == 4)
        buckets = np.empty(len(scores), np.int64)
        _loops.locate(lookup.capsule, _contiguous(scores), buckets)
        return buckets

    def count(self, rows: Rows, counters: Counters, closed: Closed | None = None, /) -> Rows:
        """Add the rows whose bucket it finds, unless that is closed, and return the others."""
        is_float32 = rows.scores.itemsize == 4
        with_weights = rows.weights is not None
        capsule, n_bins = self._lookup(is_float32)
        key = is_float32, with_weights
        if key not in counters:
            counters[key] = np.zeros(2 * n_bins, np.float64 if with_weights else np.uint32)

        closed_bins = closed.get(key) if closed else None
        missed = np.empty(len(rows), np.int64)
        columns = _row_arguments(rows)
        n_missed = _loops.count_rows(capsule, *columns, closed_bins, counters[key], missed)
        return rows.take(missed[:n_missed])

    def overfull(self, counters: Counters, limits: Floats) -> Closed:
        """Return the spread bins whose counters are past the limit of either class."""
        closed = {}
        for (is_float32, with_weights), counted in counters.items():
            capsule, n_bins = self._lookups[is_float32]
            is_overfull = np.empty(n_bins, bool)
            if _loops.close_overfull(capsule, with_weights, counted, limits, is_overfull):
                closed[is_float32, with_weights] = is_overfull
        return closed

    def counts(self, counters: Counters) -> Array:
        """Return the table's counts, with those of `counters` added."""
        weighted = self._table.weighted or any(with_weights for _, with_weights in counters)
        counts: Array = self._table.counts.astype(count_type(weighted), order="C")
        for (is_float32, with_weights), counted in counters.items():
            capsule = self._lookups[is_float32].capsule
            _loops.add_counters(capsule, with_weights, weighted, counted, counts)
        return counts


BucketIndex = _CompiledIndex

# Pairs


def _count_pairs(table: Table, starts: Ints) -> Array:
    """Return a row of four pair sums for the buckets between each two of `starts`."""
    weighted = table.weighted
    sums: Array = np.empty((len(starts) - 1, 4), count_type(weighted))
    _loops.count_pairs(*_table_arguments(table, weighted), weighted, starts, sums)
    return sums


def pair_sums(table: Table) -> PairSums:
    """Return the pair sums of a table, or of each table in a stack."""
    if table.stacked or (table.rows > MAX_INT64_PAIR_ROWS and not table.weighted):
        return reference.pair_sums(table)
    sums = _count_pairs(table, np.array([0, len(table)], np.int64))
    won, shared, lost, in_doubt = sums[0].tolist()
    return PairSums(won, shared, lost, in_doubt, len(table), table.rounding)


def pair_sums_each(small: SmallTables, rows: Ints) -> PairSums:
    """Return the pair sums of each small table, given each table's number of rows."""
    if rows.max(initial=0) > MAX_INT64_PAIR_ROWS:
        return reference.pair_sums_each(small, rows)
    sums = _count_pairs(small.as_one(), small.starts)
    won, shared, lost, in_doubt = sums.T.astype(np.float64)
    return PairSums(won, shared, lost, in_doubt, rounding=small.rounding(rows))


class _CompiledRunningSums:
    """`RunningPairSums` that the C keeps, in a copy of the table."""

    def __init__(self, capsule: object, table: Table, grid: Grid) -> None:
        self._capsule = capsule
        self._grid_arguments = _grid_arguments(grid, table.level)
        self._rows = table.rows

    def add(self, rows: Rows) -> PairSums | None:
        """Add rows in place. Return the new sums, or None if they have outgrown this object."""
        self._rows += len(rows.scores)
        if self._rows > MAX_INT64_PAIR_ROWS:
            return None
        sums = _loops.add_to_running_sums(
            self._capsule, *self._grid_arguments, _contiguous(rows.scores), _contiguous(rows.truth)
        )
        return None if sums is None else PairSums(*sums)


def running_pair_sums(table: Table, grid: Grid, limits: Floats | None) -> RunningPairSums | None:
    """Start to keep the pair sums of a table without weights up to date, or return None."""
    if table.rows > MAX_INT64_PAIR_ROWS:
        return None
    capsule = _loops.new_running_sums(
        *_table_arguments(table, weighted=False), *_grid_arguments(grid, table.level), limits
    )
    return None if capsule is None else _CompiledRunningSums(capsule, table, grid)


def slide(old: Table, new: Table, oldest: int) -> tuple[Table, PairSums]:
    """Put a sliding window's new rows among its old ones, and drop those from before `oldest`."""
    weighted = old.weighted or new.weighted
    newest = int(new.hi.max())
    size = min(len(old) + len(new), newest + 1 - oldest)
    memory = _TableMemory(size, weighted=weighted, exact=False)
    _loops.slide(
        *_table_arguments(old, weighted),
        *_table_arguments(new, weighted),
        *memory.arguments(),
        oldest,
    )
    scores = memory.lo
    counts = memory.counts.reshape(2, size)
    rows = Table(scores, memory.hi, counts, size)
    # The C counts neighbouring buckets of one score as one, so ties need not be joined first.
    return rows, pair_sums(Table(scores, scores, counts, size))
