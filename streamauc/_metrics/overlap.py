"""Lets the formulas read a table whose adaptive buckets overlap.

A bucket is called wide if it reaches into the next one, and fine if it does not. The formulas need
buckets in order, so this module makes tables of the same rows, with each wide bucket's rows put at
definite scores. The `worst` and the `best` such tables bound a metric, and the `likely` one
estimates it. A table without overlap is returned as it is, so one formula serves both sorts.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from streamauc._arrays import Array, Floats
from streamauc._metrics.bounds import UNDEFINED, BoundedValue, Bounds, running_sums
from streamauc._sketch import kernel
from streamauc._sketch.table import Table

#: In the likely table, a wide bucket's rows lie at this many evenly spaced scores.
_POINTS = 16


# Tables without overlap


def worst(table: Table) -> Table:
    """Put each wide bucket's positives at its lowest score, and its negatives at its highest.

    At any edge of the result, the true counts flag no fewer positives, and no more negatives.
    """
    return _placing_wide_buckets(table, _in_worst_order)


def best(table: Table) -> Table:
    """Put each wide bucket's positives at its highest score, and its negatives at its lowest."""
    return _placing_wide_buckets(table, _in_best_order)


def likely(table: Table) -> Table:
    """Spread each wide bucket's rows evenly over its range.

    Those rows were counted before the finer buckets within that range were made. So the finer
    buckets say nothing of where they lie.
    """
    return _placing_wide_buckets(table, _spread_evenly)


def placements(table: Table) -> Iterator[Table]:
    """Yield the `worst`, the `likely` and the `best` table, one at a time."""
    yield worst(table)
    yield likely(table)
    yield best(table)


def extremes(table: Table) -> tuple[Table, Table]:
    """Do as `worst` and `best` do, but to every bucket. So each new bucket has a single score."""
    worst_table = _combined(table, Table(), _in_worst_order(table))
    best_table = _combined(table, Table(), _in_best_order(table))
    return replace(worst_table, level=0), replace(best_table, level=0)


def _placing_wide_buckets(table: Table, place: Callable[[Table], Table]) -> Table:
    """Replace the wide buckets with what `place` makes of them: buckets of one score each."""
    if not table.overlaps:
        return table
    is_wide = table.wide
    fine = table.take((~is_wide).nonzero()[0])
    wide = table.take(is_wide.nonzero()[0])
    return _combined(table, fine, place(wide))


def _combined(table: Table, fine: Table, points: Table) -> Table:
    """Return `table` with new buckets: `fine`, and the one-score `points`, given in any order."""
    filled = np.flatnonzero(points.counts.any(axis=0))
    rising = filled[points.lo[filled].argsort(kind="stable")]
    # With no limit on mass, `overlay` joins all buckets that overlap, and sets none aside as wide.
    both, _ = kernel.overlay(fine, points.take(rising), np.ones(2), np.inf)
    return replace(table, lo=both.lo, hi=both.hi, counts=both.counts)


def _in_worst_order(wide: Table) -> Table:
    return _at_ends(wide, negatives_at=wide.hi, positives_at=wide.lo)


def _in_best_order(wide: Table) -> Table:
    return _at_ends(wide, negatives_at=wide.lo, positives_at=wide.hi)


def _at_ends(wide: Table, negatives_at: Floats, positives_at: Floats) -> Table:
    """Make two points of each bucket: one with its negatives, and one with its positives."""
    scores = np.concatenate([negatives_at, positives_at])
    counts = np.zeros((2, len(scores)), wide.counts.dtype)
    counts[0, : len(wide)] = wide.neg
    counts[1, len(wide) :] = wide.pos
    return Table(scores, scores, counts)


def _spread_evenly(wide: Table) -> Table:
    """Make `_POINTS` points of each bucket, and share its rows out among them."""
    lo = wide.lo[:, None]
    hi = wide.hi[:, None]
    # Where both ends are infinite, their difference would be NaN.
    widths = np.subtract(hi, lo, out=np.zeros_like(lo), where=lo < hi)
    middles = (np.arange(_POINTS) + 0.5) / _POINTS
    scores = np.minimum(lo + widths * middles, hi).reshape(-1)

    counts = wide.counts[..., None]
    steps = np.arange(_POINTS + 1)
    # Entry k is the count in the first k points, so the differences add up to the bucket's count.
    so_far: Array
    if wide.weighted:
        so_far = counts * (steps / _POINTS)
    else:
        # This is the same, rounded to whole rows, in a form that cannot overflow.
        each, left_over = np.divmod(counts, _POINTS)
        so_far = each * steps + (left_over * steps + _POINTS // 2) // _POINTS
    return Table(scores, scores, np.diff(so_far).reshape(2, -1))


# Bounds on a metric


def bound_rising_metric(formula: Callable[[Table], BoundedValue], table: Table) -> BoundedValue:
    """Apply a formula that never falls as a positive's score rises, or as a negative's falls."""
    # A result's widths may keep its table alive, so they are dropped at once.
    values = [value.without_widths() for value in map(formula, placements(table))]
    return of_placements(*values)._replace(width_by_bucket=partial(pairs_in_doubt, table))


def of_placements(
    at_worst: BoundedValue, at_likely: BoundedValue, at_best: BoundedValue
) -> BoundedValue:
    """Make one result of those that such a formula gives for the three `placements`."""
    bounds = Bounds(at_worst.bounds.lower, at_best.bounds.upper)
    value = min(max(at_likely.value, bounds.lower), bounds.upper)
    return BoundedValue(value, bounds, UNDEFINED.width_by_bucket)


def within(bounds: Bounds, estimate: float, table: Table) -> BoundedValue:
    """Make the result for an overlapping table, with the estimate kept within the bounds."""
    value = float(np.clip(estimate, bounds.lower, bounds.upper))
    return BoundedValue(value, bounds, partial(pairs_in_doubt, table))


def pairs_in_doubt(table: Table) -> Array:
    """Estimate, for each bucket, the share of pairs that have a row in it and an unknown order."""
    shares = np.asarray(sum(counts / counts.sum() for counts in table.counts if counts.any()))
    below = running_sums(shares)
    # This is the share in each bucket itself, and in the later ones that start within its range.
    covered = below[table.lo.searchsorted(table.hi, "right")] - below[:-1]
    return np.asarray(shares * covered * table.spread)


# Counts above a score


def by_highest(table: Table) -> Table:
    """Return the same buckets in order of their highest scores."""
    if not table.overlaps:
        return table
    return table.take(table.hi.argsort(kind="stable"))


def counts_above(table: Table) -> tuple[Array, Array]:
    """For each bucket, return the counts that are surely above it, and those that may be.

    Both are of shape (2, buckets), and leave the bucket's own rows out.
    """
    is_wide = table.wide
    first_above = np.arange(1, len(table) + 1)
    first_above[is_wide] = table.lo.searchsorted(table.hi[is_wide], "right")
    surely = _counts_from_each_bucket(table).take(first_above, axis=1)

    reordered = by_highest(table)
    first_reaching = reordered.hi.searchsorted(table.lo)
    maybe = _counts_from_each_bucket(reordered).take(first_reaching, axis=1) - table.counts
    return surely, np.maximum(maybe, surely)


def _counts_from_each_bucket(table: Table) -> Array:
    """Return `counts[:, i:].sum(axis=1)` as column i, for each i up to and including the length."""
    return running_sums(table.counts[:, ::-1])[:, ::-1]
