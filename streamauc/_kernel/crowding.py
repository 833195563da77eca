"""When a table of cells must turn adaptive: before a crowd of scores is lost inside one bucket.

The limits are in *even shares*. A bucket has one even share of a class if it holds 1 / `max_buckets`
of it. Only spread buckets matter, since the rows of any other are known to tie.
"""

import weakref
from typing import NamedTuple

import numpy as np

from streamauc._buckets.table import Table
from streamauc._kernel import chosen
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


class _ClassLoad(NamedTuple):
    """How one class, which has rows, is spread over a table."""

    #: 0 for the negatives, or 1 for the positives.
    side: int
    total: float
    #: The most that any spread bucket holds.
    fullest: float
    #: The weight of a usual row.
    row_weight: float

    def amount(self, even_shares: float, budget: int) -> float:
        """Give so many even shares as a count. A share is never less than a row."""
        return even_shares * max(self.total / budget, self.row_weight)


#: A table is measured when it is made, and again as a part of the next.
_LOADS = weakref.WeakKeyDictionary[Table, list[_ClassLoad]]()


def is_crowded(merged: Table, parts: tuple[Table, Table], budget: int) -> bool:
    """Say whether the cells that two tables were merged into would hide too much."""
    if merged.level == 0:
        return False
    if _has_crowd(merged, budget) or _has_wide_bounds(merged):
        return True
    first, second = parts
    return _has_burst(first, second, merged, budget) or _has_burst(second, first, merged, budget)


def intake(table: Table, budget: int) -> float:
    """Give the share of a class that a spread bucket may gain before it needs a closer look."""
    return 0.0 if _has_crowd(table, budget) else _least_burst(table, budget) / budget


def doubt(sums: PairSums) -> float:
    """Give the AUC's half-width, or 0 without both classes."""
    pairs = sums.won + sums.shared + sums.lost
    return float(sums.in_doubt / (2 * pairs)) if pairs else 0.0


def _has_crowd(table: Table, budget: int) -> bool:
    return any(
        load.fullest > max(load.total * _CROWD / budget, load.row_weight * _FEW_ROWS)
        for load in _loads(table)
    )


def _has_wide_bounds(table: Table) -> bool:
    # The half-width is at most half of the fullest bucket's share of either class.
    if any(load.fullest <= 2 * MOST_DOUBT * load.total for load in _loads(table)):
        return False
    return doubt(chosen.pair_sums(table)) > MOST_DOUBT


def _has_burst(cells: Table, added: Table, merged: Table, budget: int) -> bool:
    """Say whether a burst of the added rows falls inside one bucket of `cells`.

    The merged buckets alone cannot tell, since they also grow when the level rises.
    """
    if cells.level == 0:
        return False
    even_shares = _least_burst(cells, budget)
    for load in _loads(merged):
        burst = load.amount(even_shares, budget)
        if load.fullest > burst:
            starts = added.lo.searchsorted(cells.lo[cells.spread], "left")
            stops = added.hi.searchsorted(cells.hi[cells.spread], "right")
            below = np.append(0, added.counts[load.side].cumsum())
            if (below[stops] - below[starts] > burst).any():
                return True
    return False


def _least_burst(table: Table, budget: int) -> float:
    """Give the even shares that one of this table's buckets must gain to make a burst."""
    fullest = max(load.fullest / load.amount(1, budget) for load in _loads(table))
    return min(max(_BURST_GROWTH * fullest, _BURST), _CROWD)


def _loads(table: Table) -> list[_ClassLoad]:
    if table not in _LOADS:
        totals, fullest = chosen.class_loads(table).tolist()
        rows = table.effective_rows.tolist() if table.weighted else totals
        _LOADS[table] = [
            # Format 1 may lack the squares of tiny weights, and so the effective rows.
            _ClassLoad(side, totals[side], fullest[side], totals[side] / (rows[side] or table.rows))
            for side in range(2)
            if totals[side]
        ]
    return _LOADS[table]
