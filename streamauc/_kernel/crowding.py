"""When a table of cells must turn adaptive: before a crowd of scores is lost inside one bucket.

Amounts here are in *even shares*. A bucket has one even share of a class if it holds
1 / `max_buckets` of it. Only spread buckets matter, since the rows of any other are known to tie.
"""

import numpy as np

from streamauc._arrays import Array, Floats
from streamauc._buckets.table import Table
from streamauc._kernel import chosen
from streamauc._kernel.adapting import full_counts
from streamauc._kernel.interface import PairSums

#: The most that the AUC's half-width may be with cells.
MOST_DOUBT = 0.001
#: A bucket with more even shares holds a crowd. Smooth scores reach about 110.
_CROWD = 256
#: It takes more rows than this to make a crowd, however rare their class.
_FEW_ROWS = 16
#: A crowd that comes late starts as a burst: a bucket gains over this many even shares at once,
_BURST = 16
#: and over this many times the share of the fullest bucket before.
_BURST_GROWTH = 4


def is_crowded(merged: Table, parts: tuple[Table, Table], budget: int) -> bool:
    """Say whether the cells that two tables were merged into would hide too much."""
    if merged.level == 0:
        return False
    totals = merged.counts.sum(axis=1)
    squares = merged.weight_squares
    fullest = _fullest(merged)
    crowd = full_counts(totals, squares, budget * _FEW_ROWS / _CROWD) * (_CROWD / budget)
    if (fullest > crowd).any():
        return True
    # The half-width is at most half of the fullest bucket's share of either class.
    could_be_wide = (fullest > 2 * MOST_DOUBT * totals).all()
    if could_be_wide and doubt(chosen.pair_sums(merged)) > MOST_DOUBT:
        return True
    full = full_counts(totals, squares, budget)
    if (fullest <= full * (_BURST / budget)).all():
        return False
    first, second = parts
    return any(
        _has_burst(cells, added, fullest, full, budget)
        for cells, added in ((first, second), (second, first))
        if cells.level
    )


def intake(table: Table, budget: int) -> float:
    """Give the share of a class that a spread bucket may gain before it needs a closer look."""
    share = _fullest_share(table, budget)
    return 0.0 if share > _CROWD / budget else _burst_share(share, budget)


def doubt(sums: PairSums) -> float:
    """Give the AUC's half-width, or 0 without both classes."""
    pairs = sums.won + sums.shared + sums.lost
    return float(sums.in_doubt / (2 * pairs)) if pairs else 0.0


def _has_burst(cells: Table, added: Table, fullest: Array, full: Floats, budget: int) -> bool:
    """Say whether a burst of the added rows falls inside one bucket of `cells`.

    The merged buckets cannot tell, since they also grow when the level rises.
    """
    burst = full * _burst_share(_fullest_share(cells, budget), budget)
    if (fullest <= burst).all():
        return False
    starts = added.lo.searchsorted(cells.lo[cells.spread], "left")
    stops = added.hi.searchsorted(cells.hi[cells.spread], "right")
    below = np.pad(added.counts.cumsum(axis=1), ((0, 0), (1, 0)))
    gains = below[:, stops] - below[:, starts]
    return bool((gains > burst[:, None]).any())


def _burst_share(fullest_share: float, budget: int) -> float:
    return min(max(_BURST_GROWTH * fullest_share, _BURST / budget), _CROWD / budget)


def _fullest_share(table: Table, budget: int) -> float:
    """Give the greatest share of either class that any spread bucket holds."""
    squares = table.squares if table.weighted else None
    full = full_counts(table.counts.sum(axis=1), squares, budget)
    return float(np.divide(_fullest(table), full, out=np.zeros(2), where=full > 0).max())


def _fullest(table: Table) -> Array:
    """Give the most that any spread bucket holds of each class."""
    return np.asarray((table.counts * table.spread).max(axis=1, initial=0))
