"""The area under the ROC curve, whole and partial."""

import math
from typing import Any

import numpy as np

from streamauc._arrays import Array
from streamauc._buckets.table import Table
from streamauc._metrics.bounds import UNDEFINED, Bounds, Estimate, padded, running, slack


def auc(table: Table, max_fpr: float = 1.0, *, enough: float = 0.0) -> Estimate:
    """The share of (positive, negative) pairs in the right order, with a tie worth a half.

    Only the pairs within a spread bucket are in doubt; the estimate takes half of them. A caller
    who only needs to know that the half-width is under `enough` may get looser bounds, sooner.
    """
    if len(table) == 0:
        return UNDEFINED
    if table.weighted or table.stacked or max_fpr < 1:
        with np.errstate(invalid="ignore", divide="ignore"):  # a missing class gives 0 / 0
            return _partial(table, max_fpr) if max_fpr < 1 else _in_floats(table)

    neg, pos = table.neg, table.pos
    up_to = neg.cumsum()
    negatives = int(up_to[-1])
    pairs = negatives * (table.rows - negatives)
    if pairs == 0:
        return UNDEFINED
    if pairs >= 1 << 63:
        pos = pos.astype(object)  # Python's integers do not overflow
    doubt = shared = int(_dot(pos, neg))
    doubts = UNDEFINED.doubts
    halves = 2 * int(_dot(pos, up_to)) - shared
    if shared > enough * pairs:
        doubts = pos * neg * table.spread
        doubt = int(doubts.sum())
    bounds = Bounds(_divide(halves - doubt, 2 * pairs, -1), _divide(halves + doubt, 2 * pairs, +1))
    return Estimate(halves / (2 * pairs), bounds, doubts)


def _in_floats(table: Table) -> Estimate:
    # Scaling by powers of 2 is exact, and keeps products of tiny weights from vanishing.
    neg, pos = np.ldexp(table.counts, -np.frexp(table.counts.sum(axis=-1, keepdims=True))[1])
    won, shared = _dot(pos[..., 1:], neg[..., :-1].cumsum(axis=-1)), _dot(pos, neg)
    # Summing the lost pairs too, and not multiplying totals, makes a perfect ranking exactly 1.
    pairs = won + shared + _dot(neg[..., 1:], pos[..., :-1].cumsum(axis=-1))
    doubts = pos * neg * table.spread
    value, half_width = (won + shared / 2) / pairs, doubts.sum(axis=-1) / 2 / pairs
    by = slack(len(table), table.rounding)
    return padded(by, value, value - half_width, value + half_width, doubts)


def _dot(a: Array, b: Array) -> Any:
    # Unlike `a @ b`, this never wakes a BLAS thread pool, and it is faster on integers.
    return np.einsum("...i,...i", a, b)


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
    neg, pos = table.counts[..., ::-1]
    fp, tp = running(neg), running(pos)
    negatives, positives = fp[..., -1:], tp[..., -1:]
    with np.errstate(over="ignore"):
        full_width = neg / negatives / max_fpr
        width = np.clip(1 - fp[..., :-1] / negatives / max_fpr, 0, full_width)
    covered = np.divide(width, full_width, out=np.zeros_like(width), where=width > 0)
    # Measuring the area above the curve, from the top, makes a perfect ranking exactly 1.
    before, after = 1 - tp[..., :-1] / positives, 1 - tp[..., 1:] / positives
    straight = before - (before - after) * covered / 2
    # In a spread bucket, at worst all the negatives come first, and at best all the positives.
    spread = table.spread[::-1]
    worst, best = np.where(spread, before, straight), np.where(spread, after, straight)
    value, lower, upper = (
        1 - (width * gap).sum(axis=-1) / (2 - max_fpr) for gap in (straight, worst, best)
    )
    doubts = (width * (worst - best))[..., ::-1]
    return padded(slack(len(table), table.rounding), value, lower, upper, doubts)
