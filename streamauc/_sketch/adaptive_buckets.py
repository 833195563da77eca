"""Adaptive buckets: how two tables become one whose buckets follow the rows, and not the cells.

A merge has two steps. `kernel.overlay` joins the buckets that overlap, and `kernel.thin` joins
neighbours until they fit the budget. Both go by *mass*, which is the mean of a bucket's shares of
the two classes. A bucket whose range covers much mass is *wide*, however close its ends are. The
first step would join all that mass to it, so it is set aside, and overlaps the other, *fine* ones.

A score is the *rounder*, the more zeros its `ordered_bits` end in: 0.5 is rounder than 0.75. Cuts
go at round scores, so that tables which were built apart line up when they merge.

Every step only joins buckets, so a bucket's rows always lie between its ends, and the metrics'
bounds hold whatever is chosen here. The choices decide how tight they are.
"""

import numpy as np

from streamauc._arrays import Array, Floats
from streamauc._sketch import kernel, squares
from streamauc._sketch.cells import EXACT, Grid, ordered_bits
from streamauc._sketch.table import ADAPTED, Table

#: A bucket is wide once the mass between its ends is over this many times 1 / `max_buckets`.
_WIDE_SHARES = 8
#: At most one bucket of the budget in this many is wide.
_WIDE_ONE_IN = 4
#: Thinning aims for no fewer buckets than this.
_MIN_THINNED = 3
#: This stands in for the total of a class that has no rows, so that its inverse is finite.
_TINY_TOTAL = 1e-308


def merge(
    first: Table, second: Table, grid: Grid, weight_squares: Floats | None, fill: float
) -> Table:
    """Make one new table of two, which may each be exact, in cells or adaptive.

    `weight_squares` has the sums of both tables, or None without weights. If the buckets are too
    many, they are thinned to the share `fill` of the budget.
    """
    budget = grid.max_buckets
    is_exact = first.level == 0 and second.level == 0
    if budget is None or (is_exact and grid.fits(len(first) + len(second))):
        return kernel.merge(first, second, EXACT)

    # A bucket's mass is the sum of its two counts, each times its class's scale.
    totals = first.counts.sum(axis=1) + second.counts.sum(axis=1)
    scales = 0.5 / np.maximum(padded_totals(totals, weight_squares, budget), _TINY_TOTAL)
    pins = grid.adaptive_pins
    fine, wide = _overlay(first, second, scales, pins, budget)

    fine_budget = budget - len(wide)
    if len(fine) > fine_budget:
        target = max(int(fine_budget * fill), _MIN_THINNED)
        fine = kernel.thin(fine, scales, _mass_of_wide(fine, wide, scales), target, pins)
        is_exact = False
    level = 0 if is_exact else ADAPTED
    return _interleave(fine, wide, first.rows + second.rows, level)


def insert(table: Table, added: Table) -> Table:
    """Add an exact table to an adaptive one, and leave the ends of all its buckets as they are.

    A score that lies in a fine bucket is counted there, and any other gets a bucket of its own.
    """
    is_wide = table.wide
    wide = table.take(is_wide.nonzero()[0])
    fine, _ = kernel.overlay(table.take((~is_wide).nonzero()[0]), added, np.ones(2), np.inf)
    return _interleave(fine, wide, table.rows + added.rows, ADAPTED)


def padded_totals(totals: Array, weight_squares: Floats | None, min_rows: float) -> Floats:
    """Return each class's total, scaled up as if the class had at least `min_rows` rows.

    Otherwise each row of a rare class would have so large a share of it as to seem a crowd.
    """
    rows = totals if weight_squares is None else squares.effective_rows(totals, weight_squares)
    shortfall = min_rows / np.where(rows > 0, rows, min_rows)
    return np.asarray(totals * np.maximum(shortfall, 1))


def allowed_gain(budget: int) -> float:
    """Return the share of a class that a spread bucket may gain before it could count as wide.

    The 2 turns a mass into a share, since each class makes up half of the mass.
    """
    return 2 * _WIDE_SHARES / budget


def _overlay(
    first: Table, second: Table, scales: Floats, pins: Floats, budget: int
) -> tuple[Table, Table]:
    """Return the fine and the wide buckets of two tables, with few enough wide ones."""
    max_wide = budget // _WIDE_ONE_IN
    max_mass = _WIDE_SHARES / budget
    while True:
        fine, wide = kernel.overlay(first, second, scales, max_mass)
        if len(wide) > max_wide:
            wide = _join_similar(wide, pins)
        if len(wide) <= max_wide:
            return fine, wide
        max_mass *= 2


def _join_similar(wide: Table, pins: Floats) -> Table:
    """Join the wide buckets that lie between the same pins and span the same roundest score.

    All tables are cut at round scores, so such buckets cover much the same range. The result is in
    order of `lo`, and where that is equal, the highest `hi` comes first.
    """
    pins_below = pins.searchsorted(wide.lo).astype(np.uint64)
    keys = np.stack([_roundest_score_ids(wide), pins_below])
    order = np.lexsort(keys)
    key_changes = np.diff(keys.take(order, axis=1)).any(axis=0)
    starts = np.append(True, key_changes).nonzero()[0]

    wide = wide.take(order)
    lo = np.minimum.reduceat(wide.lo, starts)
    hi = np.maximum.reduceat(wide.hi, starts)
    counts = np.add.reduceat(wide.counts, starts, axis=1)
    return Table(lo, hi, counts).take(np.lexsort((-hi, lo)))


def _roundest_score_ids(table: Table) -> Array:
    """Identify the roundest score above `lo` in each spread bucket, by its `ordered_bits` less 1.

    That is the leading bits that the bucket's ends share, then a 0, and then all ones.
    """
    lo_bits = ordered_bits(table.lo)
    # Fill this mask with ones, from the highest bit in which the ends differ downwards.
    differing: Array = lo_bits ^ ordered_bits(table.hi)
    for shift in (1, 2, 4, 8, 16, 32):
        differing |= differing >> np.uint64(shift)
    ids: Array = (lo_bits & ~differing) | (differing >> np.uint64(1))
    return ids


def _mass_of_wide(fine: Table, wide: Table, scales: Floats) -> Floats:
    """Return extra mass for each fine bucket: half of each wide bucket that has an end there.

    Without it, thinning would join the few new rows beneath several wide buckets into one that is
    wider still, and the bounds would loosen each time.
    """
    halves = (wide.neg * scales[0] + wide.pos * scales[1]) / 2
    ends = np.concatenate([wide.lo, wide.hi])
    buckets = fine.lo.searchsorted(ends).clip(max=len(fine) - 1)
    mass = np.bincount(buckets, np.tile(halves, 2), minlength=len(fine))
    return mass.astype(np.float64, copy=False)


def _interleave(fine: Table, wide: Table, rows: int, level: int) -> Table:
    """Copy both into one table. A wide bucket comes before a fine one that starts where it does."""
    size = len(fine) + len(wide)
    wide_places = fine.lo.searchsorted(wide.lo) + np.arange(len(wide))
    is_fine = np.ones(size, bool)
    is_fine[wide_places] = False

    lo = np.empty(size)
    hi = lo if level == 0 else np.empty(size)
    counts = np.empty((2, size), fine.counts.dtype)
    for part, places in ((fine, is_fine), (wide, wide_places)):
        lo[places] = part.lo
        hi[places] = part.hi
        counts[0][places] = part.neg
        counts[1][places] = part.pos
    return Table(lo, hi, counts, rows, level)
