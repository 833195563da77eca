"""Chooses pins for a second pass over the same rows, from the table that the first pass made.

Buckets are always cut at a pin. So pins at the rows' quantiles split up any crowd, and the second
pass gives tighter bounds.
"""

import numpy as np

from streamauc._arrays import Floats
from streamauc._sketch.table import Table

#: A lone table gets this many pins.
AUTOMATIC_PINS = 16_384
#: Several tables divide this many among them, but each gets at least a few.
_PINS_OF_ALL_TABLES = 1 << 19
_MIN_PINS = 16


def pins_per_table(tables: int) -> int:
    """Return how many pins each of several tables gets for itself.

    The caller adds as many again that all the tables share, so the limit is half a lone table's.
    """
    even_share = _PINS_OF_ALL_TABLES // max(tables, 1)
    return min(max(even_share, _MIN_PINS), AUTOMATIC_PINS // 2)


def automatic_pins(table: Table, count: int = AUTOMATIC_PINS) -> Floats:
    """Estimate evenly spaced quantiles of the rows, taking each bucket to be evenly filled.

    Both classes get an equal say, so that a crowd of the rare one is split too.
    """
    shares = [counts / counts.sum() for counts in table.counts if counts.any()]
    if not shares:
        return np.empty(0)
    # Each bucket covers the quantiles from its start to its end.
    ends = np.mean(shares, axis=0).cumsum()
    starts = np.append(0.0, ends[:-1])

    quantiles = (np.arange(count) + 0.5) / count
    buckets = ends.searchsorted(quantiles)
    fractions = (quantiles - starts[buckets]) / (ends - starts)[buckets]
    lo = table.lo[buckets]
    hi = table.hi[buckets]
    widths = np.subtract(hi, lo, out=np.zeros_like(lo), where=lo < hi)  # inf - inf would be NaN
    return np.unique(lo + fractions * widths)
