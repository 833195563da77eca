"""The cell mapping is part of the saved format, so it is held to a separate reading of the docs."""

import itertools
import math
import struct

import numpy as np
import strategies
from hypothesis import given
from hypothesis import strategies as st

from streamauc._sketch import cells

POWERS = [2.0**e for e in (16, 32, 64, 128, 256, 512)]
ZONES = sorted(
    [(-math.inf, 0, 12), (-0.5, 0, 0), (0.0, 0, 12), (1.0, 0, 0), (100.0, 0, 0)]
    + [(p, 0, 2 * k + 2) for k, p in enumerate(POWERS)]
    + [(-p, 0, 2 * k) for k, p in enumerate(POWERS)]
    + [(1 / p, 0, 2 * k) for k, p in enumerate(POWERS)]
    + [(-1 / p, 0, 2 * k + 2) for k, p in enumerate(POWERS)]
    + [(-1 + 2**-53, -1, 4), (-1 + 2**-32, -1, 2), (-1 + 2**-16, -1, 0)]
    + [(0.5, 1, 0), (1 - 2**-16, 1, 2), (1 - 2**-32, 1, 4)]
    + [(50.0, 100, 0), (100 - 2**-16, 100, 2), (100 - 2**-32, 100, 4)]
)


def bits(value):
    return struct.unpack("<q", struct.pack("<d", abs(value)))[0]


def position(score):
    zone = max(k for k, (start, _, _) in enumerate(ZONES) if start <= score)
    start, anchor, dropped = ZONES[zone]
    return (zone << 57) + (abs(bits(score - anchor) - bits(start - anchor)) >> dropped)


def buckets_at(scores, level, pins):
    def cell(s):
        side_of_pins = [(s > pin) + (s >= pin) for pin in pins]
        return position(s) >> level if level else s, side_of_pins

    buckets = []
    for _, group in itertools.groupby(sorted(set(scores)), cell):
        members = list(group)
        parts = members[:1], members[1:-1], members[1:][-1:]
        buckets += [(part[0], part[-1]) for part in parts if part]
    return buckets


@given(st.lists(strategies.any_score, min_size=1))
def test_positions_follow_the_documented_formula_and_never_fall(scores):
    scores = np.sort(scores) + 0.0
    found = cells.positions(scores).tolist()
    assert found == [position(s) for s in scores.tolist()] == sorted(found)


def test_no_zone_spills_into_the_next():
    last = np.append(np.nextafter(cells.ZONE_STARTS[1:], -np.inf), np.inf)
    for scores in (cells.ZONE_STARTS, last):
        assert (cells.positions(scores) >> 57).tolist() == list(range(len(ZONES)))
    assert cells.positions(last)[-1] >> cells.TOP_LEVEL == 0


@given(strategies.rows(), st.integers(4, 30), strategies.pins)
def test_the_table_is_cut_at_the_lowest_level_that_fits(rows, budget, pins):
    scores = [row[1] + 0.0 for row in rows]
    level = next(k for k in range(64) if len(buckets_at(scores, k, [])) <= budget)
    table = strategies.filled(rows, max_buckets=budget, adaptive=False, thresholds=pins)._table()
    assert table.level == level
    assert list(zip(table.lo, table.hi, strict=True)) == buckets_at(scores, level, [0, 0.5, *pins])
    assert len(table) <= budget + 4 * (2 + len(pins))
