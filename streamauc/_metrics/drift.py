"""What scores without labels can tell, when they are compared with a reference.

Drift is how far their distribution has moved from the reference's. To measure it, the two sets of
scores are made the two classes of one table. If the reference has labels, its share of positives at
each score also says which labels to expect for the new scores.
"""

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

_PSI_BINS = 10
#: Scores are clipped to this size, since interpolation needs differences that are finite.
_MOST_SCORE = 1e300
#: Below this, Kolmogorov's series converges slowly, and its sum is 1 to within 1e-12.
_LEAST_SCALED_GAP = 0.2


class Drift(NamedTuple):
    """How far the distribution of some scores is from that of a reference.

    Attributes:
        psi: The population stability index, over the reference's tenths. Under 0.1 is usually
            taken for little change, and over 0.25 for much.
        ks: The greatest gap between the two shares of scores up to any value.
        p_value: How often samples of one population would have so great a gap.
    """

    psi: float
    ks: float
    p_value: float


def as_one_class(table: Table, label: int) -> Table:
    """Return the same rows, all as negatives if `label` is 0, or as positives if it is 1."""
    counts = np.zeros(table.counts.shape, table.counts.dtype)
    counts[label] = table.counts.sum(axis=0)
    weight_squares = None
    if table.weighted:
        weight_squares = np.zeros(table.squares.shape)
        weight_squares[:, label] = table.squares.sum(axis=1)
    return replace(table, counts=counts, weight_squares=weight_squares)


def bin_starts(reference: Table) -> Floats:
    """Return the least score of each of the reference's tenths but the first.

    A score that is so common as to fill a tenth gets a bin to itself.
    """
    shares = np.linspace(0, 1, _PSI_BINS + 1)[1:-1]
    ends = quantiles(overlap.likely(reference), shares)
    repeated = ends[1:][ends[1:] == ends[:-1]]
    with np.errstate(over="ignore", under="ignore"):
        return np.union1d(np.nextafter(ends, np.inf), repeated)


def psi(both: Table, starts: Floats) -> float:
    """Return the population stability index between the two classes of a table.

    Where one class has no rows in a bin it is given half a row, so that the index stays finite.
    """
    above = confusion(both, np.append(-np.inf, starts))
    # A class's share of a bin is its share from that bin's start up, less that from the next's.
    shares = -np.diff([above.fpr, above.recall], axis=1, append=0)
    has_rows = (shares > 0).any(axis=0)
    shares = shares[:, has_rows]
    half_a_row = np.minimum(0.5 / both.effective_rows[:, None], shares.max(axis=0))
    first, second = np.where(shares > 0, shares, half_a_row)
    return float(((second - first) * np.log(second / first)).sum())


def ks_p_value(gap: float, sizes: Floats) -> float:
    """Return the p value of a KS statistic, between two samples of these sizes.

    This is the series for Kolmogorov's limiting distribution. The constants 0.12 and 0.11 are
    Stephens' correction (1970) for few rows. Ties make the p value too high.
    """
    root = math.sqrt(sizes.prod() / sizes.sum())
    scaled = (root + 0.12 + 0.11 / root) * gap
    if scaled < _LEAST_SCALED_GAP:
        return 1.0
    terms = [(-1) ** (k - 1) * math.exp(-2 * (k * scaled) ** 2) for k in range(1, 40)]
    return float(min(2 * sum(terms), 1.0))


class IsotonicCurve(NamedTuple):
    """The corners of a curve from score to share of positives, which never falls."""

    scores: Floats
    rates: Floats


def isotonic_curve(table: Table) -> IsotonicCurve:
    """Fit the share of positives by score, by pooling adjacent violators (Ayer et al., 1955)."""
    table = overlap.likely(table)
    bucket_positives = table.pos.tolist()
    bucket_weights = table.counts.sum(axis=0).tolist()

    # A block is a run of buckets with one rate. Each list has an entry for each block so far.
    firsts: list[int] = []
    block_positives: list[float] = []
    block_weights: list[float] = []
    for bucket, positives in enumerate(bucket_positives):
        first = bucket
        weight = bucket_weights[bucket]
        # Take in each earlier block whose rate is not below this one's.
        while firsts and block_positives[-1] / block_weights[-1] >= positives / weight:
            first = firsts.pop()
            positives += block_positives.pop()
            weight += block_weights.pop()
        firsts.append(first)
        block_positives.append(positives)
        block_weights.append(weight)

    # The curve is flat across each block, so it has a corner at both of the block's ends.
    lasts = np.array([*firsts[1:], len(table)]) - 1
    ends = np.stack([table.lo[firsts], table.hi[lasts]], axis=1)
    rates = [part / whole for part, whole in zip(block_positives, block_weights, strict=True)]
    return IsotonicCurve(_clipped(ends.reshape(-1)), np.repeat(rates, 2))


def with_expected_labels(scores: Table, curve: tuple[Floats, Floats]) -> Table:
    """Count each row as a positive by an `IsotonicCurve`'s rate, and as a negative by the rest.

    The counts are scaled so that a class's `effective_rows` is its expected number of rows.
    """
    middles = _clipped(scores.lo) / 2 + _clipped(scores.hi) / 2
    rates = np.interp(middles, *curve)
    weights = scores.counts.sum(axis=0)
    effective_rows = weights / weights.sum() * scores.effective_rows.sum()
    counts = np.stack([1 - rates, rates]) * effective_rows
    return replace(scores, counts=counts, weight_squares=squares.of_counts(counts.sum(axis=1)))


def _clipped(scores: Floats) -> Floats:
    return scores.clip(-_MOST_SCORE, _MOST_SCORE)
