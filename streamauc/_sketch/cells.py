"""The cell mapping, which says which scores may share a bucket at each level.

The real line is cut into zones, and each score has a position within its zone. A cell at level L is
a run of 2^L positions. Saved states are merged with new ones cell by cell, so this mapping is part
of the saved format and must not change.
"""

from __future__ import annotations

import bisect
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamauc._arrays import Array, Floats, Ints

#: At this level all scores share one cell.
TOP_LEVEL = 63
#: Every table is cut at the usual thresholds of logits and of probabilities.
ALWAYS_PINNED = (0.0, 0.5)

#: A position has its zone's number above this many bits.
_ZONE_BITS = 57
#: A position counts a score's distance from its zone's *anchor*. It drops low bits for each of
#: these e for which that distance is above 2^e or below 2^-e. So every zone fits `_ZONE_BITS`, and
#: the smallest cells are where scores are likely.
_TAPER_EXPONENTS = (16, 32, 64, 128, 256, 512)
_BITS_DROPPED_PER_TAPER = 2
#: The scores of saturated models crowd against these anchors. Each serves the scores from its start
#: to just below its end. Everywhere else the anchor is 0.
_ANCHORED_RANGES = {
    -1.0: (math.nextafter(-1, 0), -0.5),
    1.0: (0.5, 1.0),
    100.0: (50.0, 100.0),
}


class _Zones(NamedTuple):
    """The zones of the real line. Each array has an item for each zone."""

    starts: Floats
    anchors: Floats
    #: The bits of the distance from the anchor to the zone's start.
    origins: Ints
    dropped_bits: Ints


def _zone_starts() -> Floats:
    """Return the scores at which the anchor or the resolution changes, in rising order."""
    distances = []
    for exponent in _TAPER_EXPONENTS:
        for distance in (2.0**exponent, 2.0**-exponent):
            distances += [distance, -distance]

    starts = {-math.inf, 0.0, *distances}
    for anchor, (start, end) in _ANCHORED_RANGES.items():
        scores = [anchor + distance for distance in distances]
        starts.update(score for score in scores if start < score < end)
        starts.update((start, end))
    return np.array(sorted(starts))


def _make_zones() -> _Zones:
    """Work out each zone's anchor and resolution."""
    starts = _zone_starts()
    anchors = np.zeros(len(starts))
    for anchor, (start, end) in _ANCHORED_RANGES.items():
        anchors[(start <= starts) & (starts < end)] = anchor

    # A zone's start may lie right on a limit, so the resolution is that of the next score.
    distances = np.abs(np.nextafter(starts, np.inf) - anchors)[:, None]
    limits = 2.0 ** np.array(_TAPER_EXPONENTS)
    is_passed = (distances > limits) | (distances < 1 / limits)
    dropped_bits = _BITS_DROPPED_PER_TAPER * is_passed.sum(axis=1, dtype=np.int64)
    origins = np.abs(starts - anchors).view(np.int64)
    return _Zones(starts, anchors, origins, dropped_bits)


_ZONES = _make_zones()
ZONE_STARTS = _ZONES.starts
#: The zones as the compiled kernel takes them, with a row of four 8-byte items for each.
ZONES = np.stack([column.view(np.int64) for column in _ZONES], axis=1)
_FIRST_POSITIONS = np.arange(len(ZONE_STARTS), dtype=np.int64) << _ZONE_BITS
_ZONE_EDGES = np.append(ZONE_STARTS, np.nan)  # NaN sorts last, which keeps +inf in the last zone


def positions(scores: Floats) -> Ints:
    """Map sorted scores to integers that never fall.

    At a level L above 0, two scores share a cell if their positions differ only in the L low bits.
    """
    edges = scores.searchsorted(_ZONE_EDGES)
    sizes = edges[1:] - edges[:-1]
    # Read as an integer, a distance's bits rise with it.
    # The subtraction is exact: an anchor is 0, or within a factor of 2 of its zone (Sterbenz).
    offsets: Ints = np.abs(scores - _ZONES.anchors.repeat(sizes)).view(np.int64)
    offsets -= _ZONES.origins.repeat(sizes)
    np.abs(offsets, out=offsets)
    offsets >>= _ZONES.dropped_bits.repeat(sizes)
    offsets += _FIRST_POSITIONS.repeat(sizes)
    return offsets


def ordered_bits(scores: Floats) -> Array:
    """Map scores to uint64s in the same order. Those of round scores end in many zero bits.

    Each is 2^63 plus the bits of the score's size, or minus them if the score is negative.
    """
    bits = scores.view(np.uint64)
    return np.where(scores < 0, -bits, bits | np.uint64(1 << 63))


@dataclass(frozen=True, eq=False)
class Grid:
    """The settings that decide where a table's buckets are cut."""

    #: The budget of buckets, or None for no limit. Pins may add some on top of it.
    max_buckets: int | None
    #: Sorted scores that each have a cell of their own.
    pins: Floats
    #: What a table does once its distinct scores pass the budget. With True it turns adaptive, and
    #: with False it follows the cells. With None it follows them until its scores crowd.
    adaptive: bool | None = False

    @classmethod
    def of(cls, max_buckets: int | None, *pins: Floats, adaptive: bool | None = False) -> Grid:
        """Make a grid with the pins of all these arrays, and those that every table has."""
        return cls(max_buckets, np.unique(np.concatenate([ALWAYS_PINNED, *pins])), adaptive)

    @property
    def adaptive_pins(self) -> Floats:
        """The pins of adaptive buckets. They include the infinities, which cells keep apart too."""
        return np.concatenate([[-np.inf], self.pins, [np.inf]])

    def fits(self, n_buckets: int) -> bool:
        """Say whether this many buckets are within the budget."""
        return self.max_buckets is None or n_buckets <= self.max_buckets

    def cut(self, scores: Floats, level: int) -> tuple[Ints, int]:
        """Cut sorted, distinct scores into buckets, at the first level from `level` up that fits.

        Return the index of each bucket's first score, and the level. A cell makes up to three
        buckets: one for its lowest score, one for its highest, and one for all that lie between.
        """
        if level == 0 and self.fits(len(scores)):
            return np.arange(len(scores)), 0

        # gaps[i] is the XOR of the positions of scores i - 1 and i. They lie in different cells
        # if it is at least 2^level.
        always_cut = np.uint64(1 << TOP_LEVEL)
        gaps = np.empty(len(scores) + 1, np.uint64)
        gaps[0] = gaps[-1] = always_cut
        bits = positions(scores).view(np.uint64)
        np.bitwise_xor(bits[1:], bits[:-1], out=gaps[1:-1])

        # Pins come on top of the budget, so they have no say in the level.
        level = max(level, 1)
        if not self.fits(len(scores)):
            level = self._first_fitting_level(gaps, level)
        gaps[scores.searchsorted(self.pins, "left")] = always_cut
        gaps[scores.searchsorted(self.pins, "right")] = always_cut

        is_cut = gaps >= np.uint64(1 << level)
        return _starting_gaps(is_cut).nonzero()[0], level

    def _first_fitting_level(self, gaps: Array, lowest: int) -> int:
        """Return the first level from `lowest` up at which these gaps leave few enough buckets."""
        starting_gaps = _starting_gaps(gaps)

        def fits_at(level: int) -> bool:
            starts_bucket = starting_gaps >= np.uint64(1 << level)
            return self.fits(int(np.count_nonzero(starts_bucket)))

        if fits_at(lowest):
            return lowest
        return bisect.bisect_left(range(TOP_LEVEL), True, lo=lowest + 1, key=fits_at)


#: This grid keeps every distinct score.
EXACT = Grid.of(None)


def _starting_gaps(gaps: Array) -> Array:
    """For each score, OR together the three gaps at which a cut would make it start a bucket.

    Those cuts make it the first, the second or the last score of its cell. The OR is at least
    2^level if any of the three is.
    """
    combined: Array = gaps[:-1] | gaps[1:]
    combined[1:] |= gaps[:-2]
    return combined
