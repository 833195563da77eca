"""When a table of cells must turn adaptive: before a crowd of scores is lost inside one bucket.

A bucket has one *even share* of a class if it holds 1 / `max_buckets` of it. Only spread buckets
matter, since the rows of any other are known to tie.
"""

import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from streamauc._arrays import Floats
from streamauc._sketch import kernel, squares
from streamauc._sketch.kernel.interface import PairSums
from streamauc._sketch.table import Table

#: The most that the AUC's half-width may be with cells. It can grow by a tenth after they have
#: turned, and must stay under the 0.001 that is warned of.
MOST_DOUBT = 0.0008
#: A bucket with more even shares holds a crowd. Smooth scores reach about 110.
_CROWD_SHARES = 256
#: Fewer rows are no crowd, however rare their class.
_CROWD_ROWS = 16
#: A crowd that comes late shows first as a peak: a bucket with this many times what any cell
#: nearby has, and more by this many standard deviations.
_PEAK_RATIO = 1.5
_PEAK_DEVIATIONS = 5
#: Nearby buckets lie this far away, since a crowd may take a few cells. A cell is up to 3 buckets.
_NEARBY = range(12, 48)
#: A peak of fewer even shares does no harm.
_PEAK_SHARES = 8
#: In a step of up to this many scores, these quantiles are tried for a bucket that takes two.
_SHORT_STEP = 1 << 14
_QUANTILES = (np.arange(32) + 0.5) / 32
#: Between two folds, a bucket may gain this many times the share of the fullest one.
_INTAKE = 1.5


class _Share(NamedTuple):
    """What a spread bucket holds of one class."""

    #: 0 for the negatives, or 1 for the positives.
    side: int
    place: int
    share: float
    #: With weights, its part of the class's effective rows.
    rows: float

    def even_shares(self, budget: int) -> float:
        """An even share is at least one row, as in `adapting.full_counts`."""
        return min(self.share * budget, self.rows)


def is_crowded(table: Table, added: Table, budget: int) -> bool:
    """Say whether the cells of a table, which has just taken those of `added`, hide too much."""
    if table.level == 0:
        return False
    totals, places = kernel.fullest_buckets(table)
    fullest = _shares(table, totals, enumerate(places.tolist()))
    if any(part.share > _CROWD_SHARES / budget and part.rows > _CROWD_ROWS for part in fullest):
        return True
    busy = _shares(table, totals, itertools.product((0, 1), _busy_buckets(table, added)))
    if any(_is_peak(table, part, budget) for part in fullest + busy):
        return True
    # The half-width is at most half of the fullest bucket's share of either class.
    if len(fullest) < 2 or min(part.share for part in fullest) <= 2 * MOST_DOUBT:
        return False
    return doubt(kernel.pair_sums(table)) > MOST_DOUBT


def usual_share(table: Table, budget: int) -> float:
    """Give the share of a class that a spread bucket may gain with no sign of a new crowd."""
    totals, places = kernel.fullest_buckets(table)
    fullest = _shares(table, totals, enumerate(places.tolist()))
    even_shares = max((part.even_shares(budget) for part in fullest), default=0.0)
    return min(_INTAKE * even_shares, _CROWD_SHARES) / budget


def doubt(sums: PairSums) -> float:
    """Give the AUC's half-width, or 0 without both classes."""
    pairs = sums.won + sums.shared + sums.lost
    return float(sums.in_doubt / (2 * pairs)) if pairs else 0.0


def _shares(table: Table, totals: Floats, wanted: Iterable[tuple[int, int]]) -> list[_Share]:
    """Measure each wanted class and place. A place of -1, or one without that class, gives none."""
    wanted = [(side, place) for side, place in wanted if place >= 0 and table.counts[side, place]]
    if not wanted:
        return []
    class_rows = squares.effective_rows(totals, table.squares) if table.weighted else totals
    shares = []
    for side, place in wanted:
        share = float(table.counts[side, place] / totals[side])
        shares.append(_Share(side, place, share, share * float(class_rows[side])))
    return shares


def _busy_buckets(table: Table, added: Table) -> list[int]:
    """Find the spread buckets that took much of a short step, which may not be the fullest yet."""
    if added.level or not 0 < len(added) <= _SHORT_STEP:
        return []
    below = (added.neg + added.pos).cumsum()
    scores = added.lo.take(below.searchsorted(_QUANTILES * below[-1]))
    places = table.lo.searchsorted(scores, "right") - 1
    repeated = set(places[1:][places[1:] == places[:-1]].tolist())
    return [place for place in repeated if table.lo[place] < table.hi[place]]


def _is_peak(table: Table, part: _Share, budget: int) -> bool:
    if part.even_shares(budget) <= _PEAK_SHARES:
        return False
    counts = table.counts[part.side]
    below = counts[max(part.place - _NEARBY.stop, 0) : max(part.place - _NEARBY.start, 0)]
    above = counts[part.place + _NEARBY.start : part.place + _NEARBY.stop]
    nearby = np.concatenate([below, above])
    cells = nearby[:-2] + nearby[1:-1] + nearby[2:]
    nearby_rows = part.rows * float(cells.max(initial=0) / counts[part.place])
    noise = _PEAK_DEVIATIONS * math.sqrt(part.rows)
    return part.rows > max(_PEAK_RATIO * nearby_rows, nearby_rows + noise)
