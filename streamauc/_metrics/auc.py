"""The area under the ROC curve, whole and partial."""

import math

import numpy as np

from streamauc._arrays import Array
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
    doubts = pos * neg
    doubt = shared = int(doubts.sum())
    halves = 2 * int(_dot(pos, up_to)) - shared
    if shared > enough * pairs:
        doubts *= table.spread
        doubt = int(doubts.sum())
    bounds = Bounds(_divide(halves - doubt, 2 * pairs, -1), _divide(halves + doubt, 2 * pairs, +1))
    return Estimate(halves / (2 * pairs), bounds, doubts)


def _weighted(table: Table) -> Estimate:
    # Scaling by powers of 2 is exact, and keeps products of tiny weights from vanishing.
    neg, pos = (np.ldexp(counts, -math.frexp(counts.sum())[1]) for counts in table.counts)
    won, shared = _dot(pos[1:], neg[:-1].cumsum()), _dot(pos, neg)
    # Summing the lost pairs too, and not multiplying totals, makes a perfect ranking exactly 1.
    pairs = won + shared + _dot(neg[1:], pos[:-1].cumsum())
    doubts = pos * neg * table.spread
    value, half_width = (won + shared / 2) / pairs, doubts.sum() / 2 / pairs
    return padded(table, value, value - half_width, value + half_width, doubts)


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
    # Follow the curve from its origin, with the x axis in units of max_fpr.
    fp, tp = running(table.neg[::-1]), running(table.pos[::-1])
    with np.errstate(over="ignore"):
        full_width = table.neg[::-1] / fp[-1] / max_fpr
        width = np.clip(1 - fp[:-1] / fp[-1] / max_fpr, 0, full_width)
    covered = np.divide(width, full_width, out=np.zeros_like(width), where=width > 0)
    # Measuring the area above the curve, from the top, makes a perfect ranking exactly 1.
    before, after = 1 - tp[:-1] / tp[-1], 1 - tp[1:] / tp[-1]
    straight = before - (before - after) * covered / 2
    # In a spread bucket, at worst all the negatives come first, and at best all the positives.
    spread = table.spread[::-1]
    worst, best = np.where(spread, before, straight), np.where(spread, after, straight)
    value, lower, upper = (
        1 - (width * gap).sum() / (2 - max_fpr) for gap in (straight, worst, best)
    )
    return padded(table, value, lower, upper, (width * (worst - best))[::-1])
