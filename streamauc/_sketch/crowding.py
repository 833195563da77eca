"""Decides when a table of cells must turn adaptive, before a crowd of scores is lost in one bucket.

A bucket has one *even share* of a class if it holds 1 / `max_buckets` of it. Only spread buckets
matter here, since the rows of any other bucket are known to tie.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from streamauc._arrays import Floats
from streamauc._sketch import kernel, squares
from streamauc._sketch.kernel.interface import PairSums
from streamauc._sketch.table import Table

#: A table turns once half the distance between the AUC's bounds passes this. That can grow by
#: another 10% afterwards, and must stay under 0.001, at which queries warn.
MAX_HALF_WIDTH = 0.0008
#: A bucket with more even shares than this holds a crowd. Smooth scores reach about 110.
_CROWD_SHARES = 256
#: This many rows or fewer are no crowd, however rare their class.
_CROWD_ROWS = 16
#: A crowd that comes late shows first as a peak. That is a bucket with this many times the rows of
#: any cell nearby, and with more than such a cell by this many standard deviations.
_PEAK_RATIO = 1.5
_PEAK_DEVIATIONS = 5
#: A peak of this many even shares or fewer does no harm.
_PEAK_SHARES = 8
#: Buckets count as nearby at these distances, on either side. Closer ones may be part of the same
#: crowd, which can take a few cells of up to 3 buckets each.
_NEARBY = range(12, 48)
#: A batch of up to this many distinct scores is searched for peaks of its own. A bucket is checked
#: if two of the batch's `_QUANTILES` fall in it, which takes about 1/32 of the batch's rows.
_FEW_SCORES = 1 << 14
_QUANTILES = (np.arange(32) + 0.5) / 32
#: An index may count into a bucket this many times the share that the fullest one has.
_GAIN_RATIO = 1.5


class _BucketShare(NamedTuple):
    """What one spread bucket holds of one class."""

    #: This is 0 for the negatives, or 1 for the positives.
    label: int
    bucket: int
    share: float
    #: Its rows of that class. With weights, this is its share of the class's effective rows.
    rows: float

    def even_shares(self, budget: int) -> float:
        """Return how many even shares it has, where an even share is at least one row."""
        return min(self.share * budget, self.rows)


def is_crowded(table: Table, added: Table, budget: int) -> bool:
    """Say whether a table of cells, which has just taken the rows of `added`, hides too much."""
    if table.level == 0:
        return False
    totals, fullest = _fullest_shares(table)
    if any(_is_crowd(part, budget) for part in fullest):
        return True

    busy = _busy_buckets(table, added)
    busy_shares = _measure(table, totals, [(label, bucket) for label in (0, 1) for bucket in busy])
    if any(_is_peak(table, part, budget) for part in fullest + busy_shares):
        return True

    # The half-width is at most half of the fullest bucket's share of either class, and checking
    # that first usually saves a pass over the table.
    if len(fullest) < 2 or min(part.share for part in fullest) <= 2 * MAX_HALF_WIDTH:
        return False
    return _auc_half_width(kernel.pair_sums(table)) > MAX_HALF_WIDTH


def allowed_gain(table: Table, budget: int) -> float:
    """Return the share of a class that a spread bucket may gain with no sign of a new crowd."""
    _, fullest = _fullest_shares(table)
    even_shares = max((part.even_shares(budget) for part in fullest), default=0.0)
    return min(_GAIN_RATIO * even_shares, _CROWD_SHARES) / budget


def _auc_half_width(sums: PairSums) -> float:
    """Return the half-width of the AUC's bounds, or 0 if a class has no rows."""
    pairs = sums.won + sums.shared + sums.lost
    return float(sums.in_doubt / (2 * pairs)) if pairs else 0.0


def _fullest_shares(table: Table) -> tuple[Floats, list[_BucketShare]]:
    """Return each class's total, and its fullest spread bucket if it has one."""
    totals, buckets = kernel.fullest_buckets(table)
    found = [(label, bucket) for label, bucket in enumerate(buckets.tolist()) if bucket >= 0]
    return totals, _measure(table, totals, found)


def _measure(table: Table, totals: Floats, wanted: Iterable[tuple[int, int]]) -> list[_BucketShare]:
    """Measure each pair of a label and a bucket, unless the bucket has no rows of that label."""
    present = [(label, bucket) for label, bucket in wanted if table.counts[label, bucket]]
    if not present:
        return []
    class_rows = squares.effective_rows(totals, table.squares) if table.weighted else totals
    shares = []
    for label, bucket in present:
        share = float(table.counts[label, bucket] / totals[label])
        rows = share * float(class_rows[label])
        shares.append(_BucketShare(label, bucket, share, rows))
    return shares


def _busy_buckets(table: Table, added: Table) -> list[int]:
    """Find the spread buckets that took much of a small batch, since a new crowd starts there."""
    if added.level != 0 or not 0 < len(added) <= _FEW_SCORES:
        return []
    cumulative = (added.neg + added.pos).cumsum()
    quantiles = added.lo.take(cumulative.searchsorted(_QUANTILES * cumulative[-1]))
    buckets = table.lo.searchsorted(quantiles, "right") - 1
    is_repeat = buckets[1:] == buckets[:-1]
    repeated = set(buckets[1:][is_repeat].tolist())
    return [bucket for bucket in repeated if table.lo[bucket] < table.hi[bucket]]


def _is_crowd(part: _BucketShare, budget: int) -> bool:
    """Say whether a bucket holds far more of its class than smooth scores would put there."""
    return part.share > _CROWD_SHARES / budget and part.rows > _CROWD_ROWS


def _is_peak(table: Table, part: _BucketShare, budget: int) -> bool:
    """Say whether a bucket holds clearly more of its class than any cell nearby."""
    noise = _PEAK_DEVIATIONS * math.sqrt(part.rows)
    if part.even_shares(budget) <= _PEAK_SHARES or part.rows <= noise:
        return False
    counts = table.counts[part.label]
    bucket = part.bucket
    below = counts[max(bucket - _NEARBY.stop, 0) : max(bucket - _NEARBY.start, 0)]
    above = counts[bucket + _NEARBY.start : bucket + _NEARBY.stop]
    nearby = below.tolist() + above.tolist()
    rows_per_count = part.rows / float(counts[bucket])

    def stands_above(count: float) -> bool:
        nearby_rows = count * rows_per_count
        return part.rows > max(_PEAK_RATIO * nearby_rows, nearby_rows + noise)

    # Any three buckets in a row may be one cell. Most often a single one is enough to rule it out.
    if len(nearby) >= 3 and not stands_above(max(nearby)):
        return False
    cells = map(sum, zip(nearby, nearby[1:], nearby[2:], strict=False))
    return stands_above(max(cells, default=0))
