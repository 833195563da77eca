"""The cell mapping is part of the saved format, so it is held to a separate reading of the docs."""

import functools
import itertools
import math
import struct
from typing import NamedTuple

import numpy as np
import strategies
from hypothesis import given
from hypothesis import strategies as st

from streamauc._sketch import cells


class Zone(NamedTuple):
    start: float
    anchor: float
    dropped_bits: int


def documented_zones():
    zones = [
        Zone(-math.inf, 0, 12),
        Zone(-1 + 2**-53, -1, 4),
        Zone(-1 + 2**-32, -1, 2),
        Zone(-1 + 2**-16, -1, 0),
        Zone(-0.5, 0, 0),
        Zone(0.0, 0, 12),
        Zone(0.5, 1, 0),
        Zone(1 - 2**-16, 1, 2),
        Zone(1 - 2**-32, 1, 4),
        Zone(1.0, 0, 0),
        Zone(50.0, 100, 0),
        Zone(100 - 2**-16, 100, 2),
        Zone(100 - 2**-32, 100, 4),
        Zone(100.0, 0, 0),
    ]
    for passed, exponent in enumerate((16, 32, 64, 128, 256, 512)):
        power = 2.0**exponent
        zones.append(Zone(-power, 0, 2 * passed))
        zones.append(Zone(-1 / power, 0, 2 * passed + 2))
        zones.append(Zone(1 / power, 0, 2 * passed))
        zones.append(Zone(power, 0, 2 * passed + 2))
    return sorted(zones)


ZONES = documented_zones()


def bits_of_size(value):
    return struct.unpack("<q", struct.pack("<d", abs(value)))[0]


@functools.cache
def documented_position(score):
    number = max(k for k, zone in enumerate(ZONES) if zone.start <= score)
    start, anchor, dropped_bits = ZONES[number]
    offset = abs(bits_of_size(score - anchor) - bits_of_size(start - anchor))
    return (number << 57) + (offset >> dropped_bits)


def documented_buckets(scores, level, pins):
    """Return the lowest and the highest score of each bucket."""

    def cell_of(score):
        sides_of_pins = [(score < pin, score > pin) for pin in pins]
        if level == 0:
            return score, sides_of_pins
        return documented_position(score) >> level, sides_of_pins

    buckets = []
    for _, cell in itertools.groupby(sorted(set(scores)), cell_of):
        lowest, *others = cell
        buckets.append((lowest, lowest))
        if len(others) > 1:
            buckets.append((others[0], others[-2]))
        if others:
            buckets.append((others[-1], others[-1]))
    return buckets


@given(st.lists(strategies.any_score, min_size=1))
def test_positions_follow_the_documented_formula_and_never_fall(scores):
    scores = np.sort(scores) + 0.0
    positions = cells.positions(scores).tolist()
    assert positions == [documented_position(score) for score in scores.tolist()]
    assert positions == sorted(positions)


def test_no_zone_spills_into_the_next():
    last_scores = np.append(np.nextafter(cells.ZONE_STARTS[1:], -np.inf), np.inf)
    for scores in (cells.ZONE_STARTS, last_scores):
        assert (cells.positions(scores) >> 57).tolist() == list(range(len(ZONES)))
    assert cells.positions(last_scores)[-1] >> cells.TOP_LEVEL == 0


@given(strategies.rows(), st.integers(4, 30), strategies.pins)
def test_the_table_is_cut_at_the_lowest_level_that_fits(rows, budget, pins):
    scores = [score + 0.0 for _, score, _ in rows]
    level = next(k for k in range(64) if len(documented_buckets(scores, k, [])) <= budget)
    table = strategies.filled(rows, max_buckets=budget, adaptive=False, thresholds=pins)._table()
    assert table.level == level
    ends = list(zip(table.lo, table.hi, strict=True))
    assert ends == documented_buckets(scores, level, [0, 0.5, *pins])
    assert len(table) <= budget + 4 * (2 + len(pins))
