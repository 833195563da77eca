"""How unlike two sets of scores are, and the labels to expect of one if they follow the other's."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamauc._arrays import Floats
from streamauc._metrics import overlap
from streamauc._metrics.calibration import quantiles
from streamauc._metrics.confusion import confusion
from streamauc._sketch import squares
from streamauc._sketch.table import Table

_BINS = 10
# Interpolation needs differences that are finite.
_FAR = 1e300


class Drift(NamedTuple):
    """How unlike a reference's some scores are spread.

    Attributes:
        psi: The population stability index, over the reference's tenths. Under 0.1 is usually
            taken for little change, and over 0.25 for much.
        ks: The greatest gap between the two shares of scores up to any value.
        p_value: How often samples of one population would have so great a gap.
    """

    psi: float
    ks: float
    p_value: float


def on_side(table: Table, side: int) -> Table:
    """The same rows, all as negatives for 0 or as positives for 1."""
    chosen = np.arange(2) == side
    counts = table.counts.sum(axis=0) * chosen[:, None]
    sums = table.squares.sum(axis=1, keepdims=True) if table.weighted else None
    return replace(
        table, counts=counts, weight_squares=None if sums is None else np.where(chosen, sums, 0.0)
    )


def bin_starts(reference: Table) -> Floats:
    """The least score of each tenth but the first. A tie that fills one has it to itself."""
    ends = quantiles(overlap.likely(reference), np.linspace(0, 1, _BINS + 1)[1:-1])
    with np.errstate(over="ignore", under="ignore"):
        return np.union1d(np.nextafter(ends, np.inf), ends[1:][ends[1:] == ends[:-1]])


def psi(both: Table, starts: Floats) -> float:
    """Of a table whose two classes are the two sets. A bin that one lacks has half a row of it."""
    above = confusion(both, np.append(-np.inf, starts))
    shares = -np.diff([above.fpr, above.recall], axis=1, append=0)
    shares = shares[:, (shares > 0).any(axis=0)]
    least = np.minimum(0.5 / both.effective_rows[:, None], shares.max(axis=0))
    shares = np.where(shares > 0, shares, least)
    return float(((shares[1] - shares[0]) * np.log(shares[1] / shares[0])).sum())


def ks_p_value(gap: float, sizes: Floats) -> float:
    """Kolmogorov's limit, with Stephens' correction for few rows. Ties make it too high."""
    root = math.sqrt(sizes.prod() / sizes.sum())
    scaled = (root + 0.12 + 0.11 / root) * gap
    if scaled < 0.2:
        return 1.0
    return min(
        2 * sum((-1) ** (k - 1) * math.exp(-2 * (k * scaled) ** 2) for k in range(1, 40)), 1.0
    )


def rising_rates(table: Table) -> tuple[Floats, Floats]:
    """The corners of the isotonic curve from score to share of positives, by pooling violators."""
    table = overlap.likely(table)
    blocks: list[tuple[int, float, float]] = []  # each one's first bucket, positives and mass
    for first, (positives, mass) in enumerate(
        zip(table.pos.tolist(), table.counts.sum(axis=0).tolist(), strict=True)
    ):
        while blocks and blocks[-1][1] / blocks[-1][2] >= positives / mass:
            first, more, heavier = blocks.pop()
            positives, mass = positives + more, mass + heavier
        blocks.append((first, positives, mass))
    firsts = np.array([first for first, _, _ in blocks])
    ends = np.stack([table.lo[firsts], table.hi[np.append(firsts[1:], len(table)) - 1]], axis=1)
    return ends.reshape(-1).clip(-_FAR, _FAR), np.repeat([own / mass for _, own, mass in blocks], 2)


def expected(scores: Table, curve: tuple[Floats, Floats]) -> Table:
    """Count each score as a positive by the curve's share there, and as a negative by the rest.

    Each class has as many effective rows as it would be expected to have real ones.
    """
    rates = np.interp(scores.lo.clip(-_FAR, _FAR) / 2 + scores.hi.clip(-_FAR, _FAR) / 2, *curve)
    mass = scores.counts.sum(axis=0)
    counts = np.stack([1 - rates, rates]) * (mass / mass.sum() * scores.effective_rows.sum())
    return replace(scores, counts=counts, weight_squares=squares.of_counts(counts.sum(axis=1)))
