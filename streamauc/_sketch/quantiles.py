"""Where to pin scores for a second pass over the same rows."""

import numpy as np

from streamauc._arrays import Floats
from streamauc._sketch.table import Table

AUTOMATIC_PINS = 16_384


def pins_each(tables: int) -> int:
    """How many pins each of several tables gets for itself, and how many they all share."""
    return min(max((1 << 19) // max(tables, 1), 16), AUTOMATIC_PINS // 2)


def automatic_pins(table: Table, count: int = AUTOMATIC_PINS) -> Floats:
    """Estimate evenly spaced quantiles of the rows, taking each bucket to be evenly filled.

    Both classes get an equal say, so that a crowd of the rare one is split too.
    """
    shares = [counts / counts.sum() for counts in table.counts if counts.any()]
    if not shares:
        return np.empty(0)
    ends = np.mean(shares, axis=0).cumsum()
    starts = np.append(0.0, ends[:-1])
    wanted = (np.arange(count) + 0.5) / count
    buckets = ends.searchsorted(wanted)
    along = (wanted - starts[buckets]) / (ends - starts)[buckets]
    lo, hi = table.lo[buckets], table.hi[buckets]
    widths = np.subtract(hi, lo, out=np.zeros_like(lo), where=lo < hi)
    return np.unique(lo + along * widths)
