"""The cell mapping: which scores may share a bucket at each level.

Saved states are merged with new ones cell by cell, so this mapping is part of the saved format.
"""

from __future__ import annotations

import bisect
import math
from dataclasses import dataclass

import numpy as np

from streamauc._arrays import Array, Floats, Ints

#: At this level all scores share one cell.
TOP_LEVEL = 63
ALWAYS_PINNED = (0.0, 0.5)

_ZONE_BITS = 57
# Each of these exponents that a distance passes, up or down, costs it two bits of resolution.
_TAPER = (16, 32, 64, 128, 256, 512)


def _zone_table() -> tuple[Floats, Floats, Ints, Ints]:
    """Cut the real line into zones: where each starts, its anchor, origin and dropped bits."""
    steps = [sign * 2.0**power for e in _TAPER for power in (e, -e) for sign in (1, -1)]
    # Saturated models crowd below these ceilings, so there the distance to the ceiling counts.
    approaches = {-1.0: (math.nextafter(-1, 0), -0.5), 1.0: (0.5, 1.0), 100.0: (50.0, 100.0)}
    edges = {-math.inf, 0.0, *steps}
    for anchor, (start, end) in approaches.items():
        edges |= {start, end, *(anchor + s for s in steps if start < anchor + s < end)}

    starts = np.array(sorted(edges))
    anchors = np.zeros(len(starts))
    for anchor, (start, end) in approaches.items():
        anchors[(start <= starts) & (starts < end)] = anchor
    distances = np.abs(np.nextafter(starts, np.inf) - anchors)[:, None]
    limits = 2.0 ** np.array(_TAPER)
    dropped = 2 * ((distances > limits) | (distances < 1 / limits)).sum(axis=1, dtype=np.int64)
    return starts, anchors, np.abs(starts - anchors).view(np.int64), dropped


ZONE_STARTS, _ANCHORS, _ORIGINS, _DROPPED = _zone_table()
#: A row of 8-byte items for each zone, for the compiled kernel.
ZONES = np.stack([part.view(np.int64) for part in (ZONE_STARTS, _ANCHORS, _ORIGINS, _DROPPED)], 1)
_BASES = np.arange(len(ZONE_STARTS), dtype=np.int64) << _ZONE_BITS
_ZONE_ENDS = np.append(ZONE_STARTS, np.nan)  # NaN sorts last, which keeps +inf in the last zone


def positions(scores: Floats) -> Ints:
    """Map sorted scores to non-decreasing integers.

    At a level L above 0, two scores share a cell when their positions agree but for the L low bits.
    """
    ends = scores.searchsorted(_ZONE_ENDS)
    sizes = ends[1:] - ends[:-1]
    # The subtraction is exact: an anchor is 0, or within a factor of 2 of its zone (Sterbenz).
    offsets = np.abs(scores - _ANCHORS.repeat(sizes)).view(np.int64)
    offsets -= _ORIGINS.repeat(sizes)
    np.abs(offsets, out=offsets)
    offsets >>= _DROPPED.repeat(sizes)
    offsets += _BASES.repeat(sizes)
    return offsets


def ordered_bits(scores: Floats) -> Array:
    """Map scores to uint64s in the same order. Round scores, like cells' edges, end in many 0s."""
    bits = scores.view(np.uint64)
    return np.where(scores < 0, -bits, bits | np.uint64(1 << 63))


@dataclass(frozen=True, eq=False)
class Grid:
    """What decides a table's cells, besides its rows."""

    max_buckets: int | None
    #: Sorted scores that each have a cell of their own.
    pins: Floats
    #: Whether buckets follow the rows once they are too many, rather than `cut`. With None, a
    #: table's buckets start to once its scores crowd.
    adaptive: bool | None = False

    @classmethod
    def of(cls, max_buckets: int | None, *pins: Floats, adaptive: bool | None = False) -> Grid:
        return cls(max_buckets, np.unique(np.concatenate([ALWAYS_PINNED, *pins])), adaptive)

    @property
    def adaptive_pins(self) -> Floats:
        """The infinities too, as a cell's lowest and highest scores would have kept them apart."""
        return np.concatenate([[-np.inf], self.pins, [np.inf]])

    def fits(self, n_buckets: int) -> bool:
        return self.max_buckets is None or n_buckets <= self.max_buckets

    def cut(self, scores: Floats, level: int) -> tuple[Ints, int]:
        """Cut sorted, distinct scores into buckets at the first level from `level` that fits.

        Return the index of each bucket's first score, and that level. A cell is up to three
        buckets, so a bucket starts at the first, the second and the last score of each cell.
        """
        n = len(scores)
        if level == 0 and self.fits(n):
            return np.arange(n), 0

        # gaps[i] lies just below scores[i]; it parts two cells while gaps[i] >> level is not 0.
        gaps = np.empty(n + 1, np.uint64)
        gaps[0] = gaps[-1] = 1 << TOP_LEVEL
        place = positions(scores).view(np.uint64)
        np.bitwise_xor(place[1:], place[:-1], out=gaps[1:-1])

        level = max(level, 1)
        if not self.fits(n):
            # Pins come on top of the budget, so they have no say in the level.
            reach = _nearby(gaps)

            def fits_at(level: int) -> bool:
                return self.fits(int(np.count_nonzero(reach >= np.uint64(1 << level))))

            if not fits_at(level):
                level = bisect.bisect_left(range(TOP_LEVEL), True, level + 1, key=fits_at)

        gaps[scores.searchsorted(self.pins, "left")] = gaps[0]
        gaps[scores.searchsorted(self.pins, "right")] = gaps[0]
        return _nearby(gaps >= np.uint64(1 << level)).nonzero()[0], level


#: Keeps every distinct score.
EXACT = Grid.of(None)


def _nearby(gaps: Array) -> Array:
    """For each score, OR the gaps whose cut would make it first, second or last in a cell."""
    reach: Array = gaps[:-1] | gaps[1:]
    reach[1:] |= gaps[:-2]
    return reach
