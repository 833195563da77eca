"""Reading a table whose buckets overlap, by way of tables whose buckets do not.

Each of those has the same rows, with the wide buckets' rows put at definite scores. A table without
overlap is its own worst, likely and best, so one formula serves for both.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from streamauc._arrays import Array, Floats
from streamauc._metrics.bounds import Bounded, Bounds, running
from streamauc._sketch import kernel
from streamauc._sketch.table import Table

#: A wide bucket's rows are taken to lie at this many evenly spaced scores.
_POINTS = 16


def worst(table: Table) -> Table:
    """Positives at their lowest and negatives at their highest.

    At any edge of this table, the true counts have no fewer positives flagged, nor more negatives.
    """
    return _placed(table, lambda wide: _at_ends(wide, wide.hi, wide.lo))


def best(table: Table) -> Table:
    """The other way round."""
    return _placed(table, lambda wide: _at_ends(wide, wide.lo, wide.hi))


def likely(table: Table) -> Table:
    """Rows spread evenly. They came before any crowd, so they know nothing of where that lies."""
    return _placed(table, _evenly)


def extremes(table: Table) -> tuple[Table, Table]:
    """The worst and the best table with every bucket taken for wide, so that both are exact."""
    places = (table.hi, table.lo), (table.lo, table.hi)
    points = (_with_points(table, Table(), *_at_ends(table, *ends)) for ends in places)
    return replace(next(points), level=0), replace(next(points), level=0)


def _placed(table: Table, place: Callable[[Table], tuple[Floats, Array]]) -> Table:
    if not table.overlaps:
        return table
    wide = table.wide
    return _with_points(
        table, table.take((~wide).nonzero()[0]), *place(table.take(wide.nonzero()[0]))
    )


def _with_points(table: Table, fine: Table, scores: Floats, counts: Array) -> Table:
    held = np.flatnonzero(counts.any(axis=0))
    points = Table(scores, scores, counts).take(held[scores[held].argsort(kind="stable")])
    fine, _ = kernel.overlay(fine, points, np.ones(2), np.inf)
    return replace(table, lo=fine.lo, hi=fine.hi, counts=fine.counts)


def _at_ends(wide: Table, negatives_at: Floats, positives_at: Floats) -> tuple[Floats, Array]:
    counts = np.zeros((2, 2, len(wide)), wide.counts.dtype)
    counts[0, 0], counts[1, 1] = wide.counts
    return np.concatenate([negatives_at, positives_at]), counts.reshape(2, -1)


def _evenly(wide: Table) -> tuple[Floats, Array]:
    lo, hi, counts = wide.lo[:, None], wide.hi[:, None], wide.counts[..., None]
    widths = np.subtract(hi, lo, out=np.zeros_like(lo), where=lo < hi)
    scores = np.minimum(lo + widths * ((np.arange(_POINTS) + 0.5) / _POINTS), hi)
    steps = np.arange(_POINTS + 1)
    if wide.weighted:
        so_far = counts * (steps / _POINTS)
    else:
        so_far = counts // _POINTS * steps + (counts % _POINTS * steps + _POINTS // 2) // _POINTS
    return scores.reshape(-1), np.diff(so_far).reshape(2, -1)


def of_rising(formula: Callable[[Table], Bounded], table: Table) -> Bounded:
    """For a metric that never falls as a positive's score rises, or a negative's falls."""
    bounds = Bounds(formula(worst(table)).bounds.lower, formula(best(table)).bounds.upper)
    return within(bounds, formula(likely(table)).value, table)


def within(bounds: Bounds, value: float, table: Table) -> Bounded:
    return Bounded(float(np.clip(value, *bounds)), bounds, lambda: doubts(table))


def doubts(table: Table) -> Array:
    """For each bucket, about what share of all pairs have one row there and an unknown order."""
    mass = sum(counts / counts.sum() for counts in table.counts if counts.any())
    below = running(np.asarray(mass))
    covered = below[table.lo.searchsorted(table.hi, "right")] - below[:-1]
    return np.asarray(mass * covered * table.spread)


def by_highest(table: Table) -> Table:
    """The same buckets in order of `hi`."""
    if not table.overlaps:
        return table
    return table.take(table.hi.argsort(kind="stable"))


def above(table: Table) -> tuple[Array, Array]:
    """For each bucket, the counts in others that are surely above it, and that may reach it."""

    def from_each(buckets: Table) -> Array:
        return running(buckets.counts[:, ::-1])[:, ::-1]

    first, wide = np.arange(1, len(table) + 1), table.wide
    first[wide] = table.lo.searchsorted(table.hi[wide], "right")
    surely, others = from_each(table).take(first, axis=1), by_highest(table)
    maybe = from_each(others).take(others.hi.searchsorted(table.lo), axis=1) - table.counts
    return surely, np.maximum(maybe, surely)
