"""The area under the ROC curve, whole and partial."""

import math

import numpy as np

from streamauc._arrays import Array, Floats
from streamauc._buckets.table import Table
from streamauc._metrics.bounds import UNDEFINED, Bounds, Estimate, padded, running


def auc(table: Table, max_fpr: float = 1.0, *, enough: float = 0.0) -> Estimate:
    """The share of (positive, negative) pairs in the right order, with a tie worth a half.

    Only the pairs within a spread bucket are in doubt; the estimate takes half of them. A caller
    who only needs to know that the half-width is under `enough` may get looser bounds, sooner.
    """
    if table.weighted or max_fpr < 1:
        if not table.counts.any(axis=1).all():
            return UNDEFINED
        return _partial(table, max_fpr) if max_fpr < 1 else _weighted(table)

    neg, pos = table.neg, table.pos
    up_to = neg.cumsum()
    negatives = int(up_to[-1]) if len(table) else 0
    pairs = negatives * (table.rows - negatives)
    if pairs == 0:
        return UNDEFINED
    if pairs >= 1 << 63:
        pos = pos.astype(object)  # Python's integers do not overflow
    doubt = shared = int(_dot(pos, neg))
    halves = 2 * int(_dot(pos, up_to)) - shared
    if shared > enough * pairs:
        doubt = int(_dot(pos * table.spread, neg)) if table.level else 0
    bounds = Bounds(_divide(halves - doubt, 2 * pairs, -1), _divide(halves + doubt, 2 * pairs, +1))
    return Estimate(halves / (2 * pairs), bounds)


def _weighted(table: Table) -> Estimate:
    # Scaling by powers of 2 is exact, and keeps products of tiny weights from vanishing.
    neg, pos = (np.ldexp(counts, -math.frexp(counts.sum())[1]) for counts in table.counts)
    shared = pos * neg
    won, level = _dot(pos[1:], neg[:-1].cumsum()), shared.sum()
    # Summing the lost pairs too, and not multiplying totals, makes a perfect ranking exactly 1.
    pairs = won + level + _dot(neg[1:], pos[:-1].cumsum())
    value, half_width = (won + level / 2) / pairs, _dot(shared, table.spread) / 2 / pairs
    return padded(table, value, value - half_width, value + half_width)


def _dot(a: Array, b: Array) -> float:
    # Unlike `a @ b`, this never wakes a BLAS thread pool, and it is faster on integers.
    total: float = np.einsum("i,i", a, b)
    return total


def _divide(numerator: int, denominator: int, direction: int) -> float:
    """Divide, rounding down (-1) or up (+1)."""
    quotient = numerator / denominator
    top, bottom = quotient.as_integer_ratio()
    if (top * denominator - numerator * bottom) * direction < 0:
        return math.nextafter(quotient, direction * math.inf)
    return quotient


def _partial(table: Table, max_fpr: float) -> Estimate:
    """The area up to `max_fpr`, standardised so that chance is 1/2 (McClish, 1989)."""
    width, height, rise, covered = _steps(table, max_fpr)
    straight = height + rise * covered / 2
    spread = table.spread[::-1]
    # In a spread bucket, at worst all the negatives come first, and at best all the positives.
    heights = (
        straight,
        np.where(spread, height, straight),
        np.where(spread, height + rise, straight),
    )
    # Measuring the area above the curve, from the top, makes a perfect ranking exactly 1.
    top = height[-1] + rise[-1]
    missed = [(width * (top - h)).sum() / top for h in heights]
    return padded(table, *(1 - area / (2 - max_fpr) for area in missed))


def _steps(table: Table, max_fpr: float) -> tuple[Floats, Floats, Floats, Floats]:
    """Follow the ROC curve from its origin, with the x axis in units of `max_fpr`.

    For each bucket, return its width left of the cut, the height at which it starts, how far it
    rises, and the share of it that lies left of the cut.
    """
    fp, tp = running(table.neg[::-1]), running(table.pos[::-1])
    with np.errstate(over="ignore"):
        full = table.neg[::-1] / fp[-1] / max_fpr
        width = np.clip(1 - fp[:-1] / fp[-1] / max_fpr, 0, full)
    covered = np.divide(width, full, out=np.zeros_like(width), where=width > 0)
    return width, tp[:-1] / tp[-1], table.pos[::-1] / tp[-1], covered


def auc_doubt(table: Table, max_fpr: float = 1.0) -> Floats:
    """How much each bucket adds to the width of the bounds, in arbitrary units."""
    width, _, rise, _ = _steps(table, max_fpr)
    doubt: Floats = (width * rise)[::-1] * table.spread
    return doubt
