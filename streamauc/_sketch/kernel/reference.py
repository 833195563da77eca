"""The kernel in plain NumPy. It runs where no C could be compiled, and defines what the C does."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamauc._arrays import Array, Bools, Floats, Ints
from streamauc._sketch.cells import EXACT, Grid, ordered_bits
from streamauc._sketch.kernel.interface import (
    MAX_INT64_PAIR_ROWS,
    PairSums,
    RowsOfGroups,
    RunningPairSums,
)
from streamauc._sketch.kernel.reference_index import SlotIndex
from streamauc._sketch.key_arrays import addresses_of, factorized, first_seen
from streamauc._sketch.rows import Rows, concatenate_rows
from streamauc._sketch.small_tables import SmallTables
from streamauc._sketch.table import Table, table_scores

BucketIndex = SlotIndex

# Rows


def read_batch(
    labels: Array,
    scores: Array | None,
    negative: int,
    positive: int,
    start: int,
    truth: Bools,
    copy: Array | None = None,
    /,
) -> int:
    """Copy a batch's labels to `truth` and its scores to `copy`, from `start` on.

    This is a fast path. It returns the batch's length, or 0 to leave the batch to the full checks,
    and may have written to the arrays by then. `negative` and `positive` are the two labels, which
    are small whole numbers.
    """
    if labels.ndim != 1 or labels.dtype.kind not in "biuf" or len(labels) > len(truth) - start:
        return 0
    places = slice(start, start + len(labels))
    if scores is not None and copy is not None:
        if scores.shape != labels.shape or scores.dtype != copy.dtype or np.isnan(scores).any():
            return 0
        copy[places] = scores
    np.equal(labels, positive, out=truth[places])
    n_known = np.count_nonzero(truth[places]) + np.count_nonzero(labels == negative)
    return len(labels) if n_known == len(labels) else 0


def rank_classes(truth: Ints, scores: Array) -> Ints:
    """Return how many classes outrank each row's true one. As in arg-max, the first wins a tie."""
    true_scores = scores[np.arange(len(truth)), truth, None]
    is_earlier = np.arange(scores.shape[1]) < truth[:, None]
    is_ahead = (scores > true_scores) | ((scores == true_scores) & is_earlier)
    ranks: Ints = np.count_nonzero(is_ahead, axis=1)
    return ranks


def rank_labels(rows: Rows) -> tuple[PairSums, Floats] | None:
    """Return each multilabel row's pair sums and average precision, or None to use tables.

    Only the compiled kernel does this, and it ignores weights. In NumPy there is no quicker way
    than the tables of `binary_problems.per_row`.
    """
    return None


def number_keys(keys: Array) -> tuple[Array, Array, Ints]:
    """Return the distinct keys, each key's int32 place there, and their counts.

    The keys are int64, which may come out in any order, or else NumPy's strings or objects, which
    come out as they first came. Two objects count as distinct unless they are the very same.
    """
    if keys.dtype == np.int64:
        distinct, places = factorized(keys)
    else:
        identities = addresses_of(keys) if keys.dtype == object else keys
        _, places = first_seen(identities.tolist())
        # Any row can stand for its key.
        rows = np.empty(places.max(initial=-1) + 1, np.intp)
        rows[places] = np.arange(len(keys))
        distinct = keys.take(rows)
    return distinct, places.astype(np.int32), np.bincount(places)


def sort_by_group(new: RowsOfGroups) -> Rows:
    """Return the rows in order of their groups' numbers, and otherwise in their own order."""
    # NumPy sorts the smallest integers fastest.
    groups = new.groups.astype(np.min_scalar_type(len(new.sizes)))
    return concatenate_rows(new.chunks).take(groups.argsort(kind="stable"))


# Tables


def tabulate(rows: Rows, *, joins_negatives: bool = False) -> Table:
    """Make an exact table of rows. It has no `weight_squares`, and may hold spare memory.

    With `joins_negatives`, negatives that have no positive among or between them may be given one
    score. That changes neither the AUC nor average precision, and can make the table far shorter.
    Only the compiled kernel does it.
    """
    if rows.weights is not None:
        in_order = rows.take(rows.scores.argsort())
        return merge(Table.of_each(in_order), Table(), EXACT)
    # Sorting values is far faster than argsort, so the positives are sorted again by themselves.
    scores, totals = np.unique(rows.scores, return_counts=True)
    buckets_of_positives = scores.searchsorted(np.sort(rows.scores[rows.truth]))
    pos = np.bincount(buckets_of_positives, minlength=len(scores))
    counts = np.stack([totals - pos, pos], dtype=np.int64)
    scores = table_scores(scores)
    return Table(scores, scores, counts, len(rows))


def merge(first: Table, second: Table, grid: Grid, *, trim: bool = True) -> Table:
    """Make one new table of cells out of two, whose buckets may repeat a score.

    The result has no `weight_squares`. With `trim=False`, it may hold spare memory.
    """
    both = _interleave(first, second)
    # A cell's lowest and highest scores are buckets of their own in the table they came from, so
    # the buckets' lowest scores alone tell how the rows themselves would be cut.
    distinct = _differs_from_previous(both.lo).nonzero()[0]
    starts, level = grid.cut(both.lo.take(distinct), max(first.level, second.level))
    table = _join_buckets(both, distinct.take(starts))
    table.rows = first.rows + second.rows
    table.level = level
    return table


def overlay(first: Table, second: Table, scales: Floats, max_mass: float, /) -> tuple[Table, Table]:
    """Return the fine buckets of two tables, joined where they overlap, and their wide buckets.

    A spread bucket is wide if the buckets that start between its ends have over `max_mass` in all.
    The others are fine. A bucket's mass is `neg * scales[0] + pos * scales[1]`. The results may
    hold spare memory, and the caller must set their `rows` and `level`.
    """
    both = _interleave(first, second)
    spread = both.spread.nonzero()[0]
    mass_to_lo = np.zeros(len(spread))
    mass_to_hi = np.zeros(len(spread))
    for table in (first, second):
        below = _mass_below(table, scales)
        mass_to_lo += below[table.lo.searchsorted(both.lo[spread], "left")]
        mass_to_hi += below[table.lo.searchsorted(both.hi[spread], "right")]
    is_wide = np.zeros(len(both), bool)
    is_wide[spread] = mass_to_hi - mass_to_lo > max_mass

    fine = both.take((~is_wide).nonzero()[0])
    is_start = np.ones(len(fine), bool)
    is_start[1:] = fine.lo[1:] > np.maximum.accumulate(fine.hi[:-1])
    return _join_buckets(fine, is_start.nonzero()[0]), both.take(is_wide.nonzero()[0])


def thin(table: Table, scales: Floats, extra_mass: Floats, max_buckets: int, pins: Floats) -> Table:
    """Join neighbouring buckets until there are at most `max_buckets`, and 2 more for each pin.

    The mass is divided into segments, and each keeps the one gap that has the roundest score in it.
    `adaptive_buckets` says what that is, and why. `extra_mass` is added to each bucket's mass.
    `table` must be the fine buckets from `overlay`, and it may be overwritten.
    """
    # Gap i lies just below bucket i.
    segments = _number_segments(_mass_below(table, scales, extra_mass), max_buckets)
    is_kept = np.zeros(len(table) + 1, bool)
    is_kept[0] = True
    is_kept[_roundest_gaps(table, segments)] = True

    # If a bucket's two gaps are over 2 segments apart, it covers two whole segments, which have no
    # gap to keep. A bucket of one score spends those on its own gaps, so no other score joins it.
    big_ties = ((np.diff(segments) > 2) & ~table.spread).nonzero()[0]
    is_kept[big_ties] = True
    is_kept[big_ties + 1] = True

    is_kept[table.lo.searchsorted(pins, "left")] = True
    is_kept[table.lo.searchsorted(pins, "right")] = True
    return _join_buckets(table, is_kept[:-1].nonzero()[0])


def _number_segments(mass_below: Floats, max_buckets: int) -> Ints:
    """Return in which of `max_buckets - 1` segments each gap lies.

    They are equal steps of a sum of two terms. `share` would give all segments the same mass. The
    square root is steep at both ends, so it gives the tails smaller segments and more buckets.
    """
    share = mass_below / mass_below[-1]
    from_end = np.sqrt(np.minimum(share, 1 - share) / 2)
    along = share + np.where(share < 0.5, from_end, 1 - from_end)  # this runs from 0 to 2
    segments: Ints = (along * ((max_buckets - 1) / 2)).astype(np.int64)
    return np.minimum(segments, max_buckets - 2)


def _roundest_gaps(table: Table, segments: Ints) -> Ints:
    """In each segment, find the first of the inner gaps that hold its roundest score."""
    # If a gap's two sides first differ at bit k, it holds a score whose bits end in k zeros. That
    # bit is the top one of their XOR, so a greater XOR stands for a rounder score.
    roundness = ordered_bits(table.hi[:-1]) ^ ordered_bits(table.lo[1:])
    segment_starts = _differs_from_previous(segments[1:-1]).nonzero()[0]
    segment_sizes = np.diff(segment_starts, append=len(roundness))
    best_in_segment = np.maximum.reduceat(roundness, segment_starts).repeat(segment_sizes)
    gaps: Ints = 1 + (roundness == best_in_segment).nonzero()[0]
    return gaps[_differs_from_previous(segments[gaps])]


def fullest_buckets(table: Table) -> tuple[Floats, Ints]:
    """Return each class's total, and the first spread bucket with the most of it, or else -1."""
    totals = table.counts.sum(axis=1).astype(np.float64)
    # An empty bucket in front wins where no spread bucket has any of a class.
    candidates = np.pad(table.counts * table.spread, ((0, 0), (1, 0)))
    return totals, candidates.argmax(axis=1) - 1


def merge_small_tables(
    size: int, parts: Sequence[tuple[SmallTables, Ints]], new: RowsOfGroups, places: Ints, /
) -> SmallTables:
    """Make `size` small tables out of older ones and new rows.

    Each of `parts` comes with the new number of each of its tables. Likewise, `places` has the
    number of the table that each group of the new rows goes to.
    """
    added = Table.of_each(concatenate_rows(new.chunks)) if new.chunks else Table()
    old_numbers = [numbers.repeat(part.sizes) for part, numbers in parts]
    tables = np.concatenate([*old_numbers, places[new.groups]])
    scores = np.concatenate([*(part.scores for part, _ in parts), added.lo])
    del old_numbers  # here and below, this lowers the peak of memory

    order = _order_by_table_and_score(tables, scores)
    tables = tables.take(order)
    scores = scores.take(order)
    firsts = (_differs_from_previous(tables) | _differs_from_previous(scores)).nonzero()[0]
    starts = tables.take(firsts).searchsorted(np.arange(size + 1))
    scores = scores.take(firsts)

    counts = np.concatenate([*(part.counts for part, _ in parts), added.counts], axis=1)
    del added, tables
    counts = counts.take(order, axis=1)
    return SmallTables(starts, scores, np.add.reduceat(counts, firsts, axis=1))


def _order_by_table_and_score(tables: Ints, scores: Floats) -> Ints:
    """Sort by both keys at once. Complex numbers sort by their real part, then the imaginary."""
    keys = np.empty(len(tables), np.complex128)
    keys.real = tables
    keys.imag = scores
    return keys.argsort(kind="stable")


def _interleave(first: Table, second: Table) -> Table:
    """Put the buckets of two tables in order of `lo`. Where that is equal, `first` leads."""
    lo = np.concatenate([first.lo, second.lo])
    order = lo.argsort(kind="stable")
    lo = lo.take(order)
    hi = np.concatenate([first.hi, second.hi]).take(order)
    counts = np.concatenate([first.counts, second.counts], axis=1).take(order, axis=1)
    return Table(lo, hi, counts)


def _join_buckets(table: Table, starts: Ints) -> Table:
    """Join the buckets from each of `starts` up to the next."""
    hi = np.maximum.reduceat(table.hi, starts)
    counts = np.add.reduceat(table.counts, starts, axis=1)
    return Table(table.lo.take(starts), hi, counts)


def _mass_below(table: Table, scales: Floats, extra_mass: Floats | float = 0.0) -> Floats:
    """Return the mass below each bucket, and then that of the whole table."""
    mass = table.neg * scales[0] + table.pos * scales[1] + extra_mass
    return np.append(0.0, mass.cumsum())


def _differs_from_previous(values: Array) -> Bools:
    """Say which values differ from the one before. The first always does."""
    differs = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=differs[1:])
    return differs


# Pairs


def pair_sums(table: Table) -> PairSums:
    """Return the pair sums of a table, or of each table in a stack."""
    counts = table.counts
    in_floats = table.weighted or table.stacked
    if in_floats:
        # Scaling by powers of 2 is exact, and keeps products of tiny weights from vanishing.
        _, exponents = np.frexp(counts.sum(axis=-1, keepdims=True))
        counts = np.ldexp(counts, -exponents)
    elif table.rows > MAX_INT64_PAIR_ROWS:
        counts = counts.astype(object)  # Python's integers do not overflow
    neg, pos = counts

    won = _dot(pos[..., 1:], neg[..., :-1].cumsum(axis=-1))
    shared = _dot(pos, neg)
    # These are summed too, and not found from the totals, so a perfect ranking gives exactly 1.
    lost = _dot(neg[..., 1:], pos[..., :-1].cumsum(axis=-1))
    in_doubt = _dot(pos * table.spread, neg)
    if in_floats:
        return PairSums(won, shared, lost, in_doubt, len(table), table.rounding)
    return PairSums(int(won), int(shared), int(lost), int(in_doubt))


def _dot(a: Array, b: Array) -> Any:
    """Return the dot product along the last axis."""
    # Unlike `a @ b`, this never wakes a BLAS thread pool, and it is faster on integers.
    return np.einsum("...i,...i", a, b)


def pair_sums_each(small: SmallTables, rows: Ints) -> PairSums:
    """Return the pair sums of each small table, given each table's number of rows."""
    sums = np.zeros((4, len(rows)))
    for numbers, stack in small.stacks(rows):
        sums[:, numbers] = pair_sums(stack)[:4]
    won, shared, lost, in_doubt = sums
    return PairSums(won, shared, lost, in_doubt, rounding=small.rounding(rows))


def running_pair_sums(table: Table, grid: Grid, limits: Floats | None) -> RunningPairSums | None:
    """Start to keep the pair sums of a table without weights up to date, or return None.

    `limits` has a count for the negatives and one for the positives. The sums give up once a few
    neighbouring spread buckets have gained more than that.

    Only the compiled kernel does this. In NumPy there is no quicker way than to add the rows to
    the table and call `pair_sums`.
    """
    return None


def slide(old: Table, new: Table, oldest: int) -> tuple[Table, PairSums]:
    """Put a sliding window's new rows among its old ones, and drop those from before `oldest`.

    Each row is a bucket, whose `hi` is not a score but the row's number in order of arrival. They
    are sorted by score and then by that number. The rows that stay must have every number from
    `oldest` to the newest, which is in `new`. Return them, and their pair sums.
    """
    scores = np.concatenate([old.lo, new.lo])
    arrivals = np.concatenate([old.hi, new.hi])
    order = scores.argsort(kind="stable")
    order = order[arrivals.take(order) >= oldest]
    scores = scores.take(order)
    counts = np.concatenate([old.counts, new.counts], axis=1).take(order, axis=1)

    rows = Table(scores, arrivals.take(order), counts, len(order))
    table = merge(Table(scores, scores, counts, len(order)), Table(), EXACT)
    return rows, pair_sums(table)
