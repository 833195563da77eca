"""The kernel in plain NumPy. It runs where nothing could be compiled, and defines the other one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamauc._arrays import Array, Bools, Floats, Ints
from streamauc._sketch.cells import EXACT, Grid, ordered_bits
from streamauc._sketch.kernel.interface import Index, OwnedRows, PairSums, Running
from streamauc._sketch.kernel.reference_index import SlotIndex
from streamauc._sketch.key_arrays import factorized
from streamauc._sketch.rows import Rows, joined
from streamauc._sketch.small_tables import SmallTables
from streamauc._sketch.table import Table

# Rows


def read(
    labels: Array,
    scores: Array | None,
    negative: int,
    positive: int,
    at: int,
    truth: Bools,
    copy: Array | None = None,
    /,
) -> int:
    """Copy a plainly good batch to `truth` and `copy`, from `at` on. Return its length, or else 0.

    This only ever says yes, and may write before it declines. The two labels are small numbers.
    """
    if labels.ndim != 1 or labels.dtype.kind not in "biuf" or len(labels) > len(truth) - at:
        return 0
    span = slice(at, at + len(labels))
    if scores is not None and copy is not None:
        if scores.shape != labels.shape or scores.dtype != copy.dtype or np.isnan(scores).any():
            return 0
        copy[span] = scores
    np.equal(labels, positive, out=truth[span])
    known = np.count_nonzero(truth[span]) + np.count_nonzero(labels == negative)
    return len(labels) if known == len(labels) else 0


def rank_classes(truth: Ints, scores: Array) -> Ints:
    """How many classes come before each row's true one. As in arg-max, a tie goes to the first."""
    own = scores[np.arange(len(truth)), truth, None]
    ahead = (scores > own) | ((scores == own) & (np.arange(scores.shape[1]) < truth[:, None]))
    ranks: Ints = np.count_nonzero(ahead, axis=1)
    return ranks


def rank_labels(rows: Rows) -> tuple[PairSums, Floats] | None:
    """Each multilabel row's pairs and average precision, if there is a quicker way than tables."""
    return None


def numbered(keys: Array) -> tuple[Array, Array, Ints]:
    """Return the distinct keys in any order, each key's int32 place there, and their counts."""
    distinct, places = factorized(keys)
    return distinct, places.astype(np.int32), np.bincount(places)


# Tables


def tabulate(rows: Rows) -> Table:
    """Make an exact table of rows, for brief use. It lacks `weight_squares`."""
    if rows.weights is not None:
        return merge(Table.of_each(rows.take(rows.scores.argsort())), Table(), EXACT)
    # Sorting values is far faster than argsort, so the positives are sorted again by themselves.
    scores, totals = np.unique(rows.scores, return_counts=True)
    positives = scores.searchsorted(np.sort(rows.scores[rows.truth]))
    pos = np.bincount(positives, minlength=len(scores))
    scores = scores.astype(np.float64) + 0.0  # -0.0 becomes 0.0
    return Table(scores, scores, np.stack([totals - pos, pos], dtype=np.int64), len(rows))


def merge(first: Table, second: Table, grid: Grid, *, lasting: bool = True) -> Table:
    """Make one new table of two, without its `weight_squares`. Their buckets may repeat a score.

    Unless it is `lasting`, it may hold spare memory.
    """
    lo = np.concatenate([first.lo, second.lo])
    order = lo.argsort(kind="stable")
    lo = lo.take(order)

    # A cell's lowest and highest scores are buckets of their own in the table they came from, so
    # the buckets' lowest scores alone tell how the rows themselves would be cut.
    distinct = _are_new(lo).nonzero()[0]
    starts, level = grid.cut(lo.take(distinct), max(first.level, second.level))
    starts = distinct.take(starts)

    hi = np.concatenate([first.hi, second.hi]).take(order)
    counts = np.concatenate([first.counts, second.counts], axis=1).take(order, axis=1)
    hi, counts = np.maximum.reduceat(hi, starts), np.add.reduceat(counts, starts, axis=1)
    return Table(lo.take(starts), hi, counts, first.rows + second.rows, level)


def overlay(first: Table, second: Table, scales: Floats, heavy: float) -> tuple[Table, Table]:
    """Return the buckets of both, joined where they overlap; and those that are kept out of that.

    Those are the spread ones within whose ends buckets start that have over `heavy` mass in all. A
    bucket's mass is the sum of its counts times `scales`. Both tables may be for brief use only.
    """
    lo, hi = np.concatenate([first.lo, second.lo]), np.concatenate([first.hi, second.hi])
    both = Table(lo, hi, np.concatenate([first.counts, second.counts], axis=1))
    both = both.take(lo.argsort(kind="stable"))
    del lo, hi
    wide = both.spread
    start, stop = np.zeros((2, np.count_nonzero(wide)))
    for table in (first, second):
        below = _mass_below(table, scales)
        start += below[table.lo.searchsorted(both.lo[wide])]
        stop += below[table.lo.searchsorted(both.hi[wide], "right")]
    wide[wide.nonzero()] = stop - start > heavy
    fine = both.take((~wide).nonzero()[0])
    apart = np.ones(len(fine), bool)
    apart[1:] = fine.lo[1:] > np.maximum.accumulate(fine.hi[:-1])
    return _joined(fine, apart.nonzero()[0]), both.take(wide.nonzero()[0])


def thin(table: Table, scales: Floats, aside: Floats, room: int, pins: Floats) -> Table:
    """Join neighbours until there are at most `room`, and 2 more for each pin.

    The mass is dealt into stretches, which are shorter towards both ends. Each keeps the one gap
    that has the roundest score in it, so that other workers are likely to keep the same.
    `aside` has more mass for each bucket. `table` must come from `overlay`, and is of no more use
    afterwards.
    """
    below = _mass_below(table, scales, aside)
    share = below / below[-1]
    from_end = np.sqrt(np.minimum(share, 1 - share) / 2)
    along = share + np.where(share < 0.5, from_end, 1 - from_end)
    stretch = np.minimum((along * ((room - 1) / 2)).astype(np.int64), room - 2)

    # Gap i lies just below bucket i.
    kept = np.zeros(len(table) + 1, bool)
    roundness = ordered_bits(table.hi[:-1]) ^ ordered_bits(table.lo[1:])
    firsts = _are_new(stretch[1:-1]).nonzero()[0]
    roundest = np.maximum.reduceat(roundness, firsts).repeat(np.diff(firsts, append=len(roundness)))
    gaps = 1 + (roundness == roundest).nonzero()[0]
    kept[gaps[_are_new(stretch[gaps])]] = True
    # A tie that fills two stretches by itself takes their two gaps, and so stays known as a tie.
    ties = ((np.diff(stretch) > 2) & ~table.spread).nonzero()[0]
    for edges in (
        0,
        ties,
        ties + 1,
        table.lo.searchsorted(pins),
        table.lo.searchsorted(pins, "right"),
    ):
        kept[edges] = True
    return _joined(table, kept[:-1].nonzero()[0])


def fullest_buckets(table: Table) -> tuple[Floats, Ints]:
    """Give each class's total, and the first spread bucket that holds most of it, or else -1."""
    hidden = np.pad(table.counts * table.spread, ((0, 0), (1, 0)))
    return table.counts.sum(axis=1).astype(np.float64), hidden.argmax(axis=1) - 1


def _mass_below(table: Table, scales: Floats, aside: Floats | float = 0.0) -> Floats:
    return np.append(0.0, (table.neg * scales[0] + table.pos * scales[1] + aside).cumsum())


def _joined(table: Table, starts: Ints) -> Table:
    hi, counts = (
        np.maximum.reduceat(table.hi, starts),
        np.add.reduceat(table.counts, starts, axis=1),
    )
    return Table(table.lo.take(starts), hi, counts)


def count_by_fold(counts: Array, homes: Ints, sides: Array, weights: Floats | None) -> None:
    """Add rows to counts of shape (buckets, folds, 2), in place.

    `homes` has each row's bucket, and `sides` twice its fold plus its class, as int16.
    """
    places = homes * (2 * counts.shape[1]) + sides
    np.add.at(counts.reshape(-1), places, counts.dtype.type(1) if weights is None else weights)


def index_of(table: Table) -> Index:
    """For a table of 1 to `MAX_INDEXED` buckets, which do not overlap."""
    return SlotIndex(table)


def join_small(
    size: int, parts: Sequence[tuple[SmallTables, Ints]], new: OwnedRows, places: Ints
) -> SmallTables:
    """Make `size` tables. Beside each part is where its tables go; `places` is for the owners."""
    each = Table.of_each(joined(new.chunks)) if new.chunks else Table()
    owners = np.concatenate([*(own.repeat(part.sizes) for part, own in parts), places[new.owners]])
    scores = np.concatenate([*(part.scores for part, _ in parts), each.lo])
    # Complex numbers sort by their real part, then by their imaginary one.
    keys = np.empty(len(owners), np.complex128)
    keys.real, keys.imag = owners, scores
    order = keys.argsort(kind="stable")
    del keys
    owners, scores = owners.take(order), scores.take(order)
    firsts = (_are_new(owners) | _are_new(scores)).nonzero()[0]
    starts, scores = owners.take(firsts).searchsorted(np.arange(size + 1)), scores.take(firsts)
    counts = np.concatenate([*(part.counts for part, _ in parts), each.counts], axis=1)
    del each, owners
    counts = counts.take(order, axis=1)
    return SmallTables(starts, scores, np.add.reduceat(counts, firsts, axis=1))


def _are_new(values: Array) -> Bools:
    """Which values differ from the one before."""
    return np.append(np.ones(min(len(values), 1), bool), values[1:] != values[:-1])


# Pairs


def pair_sums(table: Table) -> PairSums:
    """Of a table, or of each in a stack."""
    exact, counts = not (table.weighted or table.stacked), table.counts
    if not exact:
        # Scaling by powers of 2 is exact, and keeps products of tiny weights from vanishing.
        counts = np.ldexp(counts, -np.frexp(counts.sum(axis=-1, keepdims=True))[1])
    elif table.rows >= 1 << 32:
        counts = counts.astype(object)  # Python's integers do not overflow
    neg, pos = counts
    # Summing the lost pairs too, and not multiplying totals, makes a perfect ranking exactly 1.
    won = _dot(pos[..., 1:], neg[..., :-1].cumsum(axis=-1))
    lost = _dot(neg[..., 1:], pos[..., :-1].cumsum(axis=-1))
    sums = won, _dot(pos, neg), lost, _dot(pos * table.spread, neg)
    return PairSums(*map(int, sums)) if exact else PairSums(*sums, len(table), table.rounding)


def _dot(a: Array, b: Array) -> Any:
    # Unlike `a @ b`, this never wakes a BLAS thread pool, and it is faster on integers.
    return np.einsum("...i,...i", a, b)


def pair_sums_each(small: SmallTables, rows: Ints) -> PairSums:
    """`rows` has each table's number of rows."""
    sums = np.zeros((4, len(rows)))
    for owners, stack in small.stacks(rows):
        sums[:, owners] = pair_sums(stack)[:4]
    return PairSums(sums[0], sums[1], sums[2], sums[3], 0, small.rounding(rows))


def running(table: Table, grid: Grid) -> Running | None:
    """For a table without weights, if there is a quicker way than a fold and `pair_sums`."""
    return None


def slide(old: Table, new: Table, oldest: int) -> tuple[Table, PairSums]:
    """Put new rows among old ones, and let those that came before `oldest` go.

    Each row is a bucket, in order of score and then of arrival, whose `hi` says when it came.
    Those that stay have every number from `oldest` to the newest, which is in `new`.
    """
    lo, came = np.concatenate([old.lo, new.lo]), np.concatenate([old.hi, new.hi])
    order = lo.argsort(kind="stable")
    order = order[came.take(order) >= oldest]
    counts = np.concatenate([old.counts, new.counts], axis=1).take(order, axis=1)
    rows = Table(lo := lo.take(order), came.take(order), counts, len(order))
    return rows, pair_sums(merge(Table(lo, lo, counts, len(lo)), Table(), EXACT))
