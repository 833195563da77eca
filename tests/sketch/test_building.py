"""Rows are added, pooled and located by the rules of cells, crowds and adaptive buckets."""

import numpy as np
import pytest

from streamauc._sketch import building
from streamauc._sketch.cells import EXACT, Grid
from streamauc._sketch.rows import Rows, concatenate_rows
from streamauc._sketch.table import ADAPTED, Table

BUDGET = 4096
AUTOMATIC = Grid.of(BUDGET, adaptive=None)
ADAPTIVE = Grid.of(BUDGET, adaptive=True)
CROWD_AT = 0.3001


def smooth_rows(n, lowest=0.25, highest=0.5):
    random = np.random.default_rng(n)
    return Rows(random.uniform(lowest, highest, n), random.random(n) < 0.5)


def crowded_rows(n):
    random = np.random.default_rng(n)
    return Rows(CROWD_AT + 1e-12 * random.random(n), random.random(n) < 0.5)


@pytest.fixture(scope="module")
def smooth_table():
    return building.add_rows(Table(), smooth_rows(200_000), AUTOMATIC)


def test_a_lone_table_is_cut_for_the_grid_that_pools_it():
    exact = building.add_rows(Table(), smooth_rows(1000), EXACT)
    pooled = building.pool([exact], Grid.of(50))
    assert len(pooled) <= 50
    assert pooled.counts.sum() == pooled.rows == 1000


def test_smooth_scores_stay_in_cells(smooth_table):
    assert 0 < smooth_table.level < ADAPTED


def test_a_late_peak_turns_a_table_adaptive(smooth_table):
    assert building.add_rows(smooth_table, crowded_rows(2000), AUTOMATIC).level == ADAPTED


def test_a_peak_of_ties_does_not(smooth_table):
    ties = Rows(np.full(2000, 0.5), np.ones(2000, bool))
    assert building.add_rows(smooth_table, ties, AUTOMATIC).level == smooth_table.level


def test_a_late_peak_is_found_before_it_is_the_fullest_bucket():
    grid = Grid.of(16_384, adaptive=None)
    dense_at_the_top = concatenate_rows([smooth_rows(400_000), smooth_rows(400_001, lowest=0.45)])
    table = building.add_rows(Table(), dense_at_the_top, grid)
    assert table.level != ADAPTED
    assert building.add_rows(table, crowded_rows(400), grid).level == ADAPTED


@pytest.mark.parametrize(("crowded_cells", "turns"), [(40, True), (160, False)])
def test_a_crowd_of_one_class_that_is_too_broad_for_a_peak_is_found(crowded_cells, turns):
    cell_width = 0.25 / 4096
    crowd = smooth_rows(200_000, 0.375, 0.375 + crowded_cells * cell_width)
    scores = concatenate_rows([smooth_rows(40_000), crowd]).scores
    negatives = Rows(scores, np.zeros(len(scores), bool))
    table = building.add_rows(Table(), negatives, Grid.of(16_384, adaptive=None))
    assert (table.level == ADAPTED) == turns


def test_cells_whose_bounds_are_too_loose_turn_adaptive():
    table = building.add_rows(Table(), smooth_rows(200_000), Grid.of(1024, adaptive=None))
    assert table.level == ADAPTED


def test_the_rows_of_a_crowd_are_not_located_in_their_bucket(smooth_table):
    few = crowded_rows(20)
    assert (building.locate_rows(smooth_table, few, AUTOMATIC) < len(smooth_table)).all()
    many = crowded_rows(5000)
    assert (building.locate_rows(smooth_table, many, AUTOMATIC) == len(smooth_table)).all()


def test_an_index_counts_nothing_into_a_wide_bucket():
    lo = np.array([0.125, 0.25, 0.625])
    hi = np.array([0.875, 0.375, 0.75])
    table = Table(lo, hi, np.ones((2, 3), np.int64), rows=6, level=ADAPTED)
    index = building.index_of(table)
    rows = Rows(np.array([0.3, 0.5, 0.7]), np.array([False, True, True]))
    counters = {}
    assert index.locate(rows.scores).tolist() == [1, 3, 2]
    assert index.count(rows, counters).scores.tolist() == [0.5]
    assert index.counts(counters).tolist() == [[1, 2, 1], [1, 1, 2]]


def test_an_adaptive_table_leaves_room_for_more_rows_but_a_pooled_one_fills_its_budget():
    rows = smooth_rows(50_000)
    assert 0.45 * BUDGET < len(building.add_rows(Table(), rows, ADAPTIVE)) < 0.55 * BUDGET
    exact = building.add_rows(Table(), rows, EXACT)
    assert 0.9 * BUDGET < len(building.pool([exact], ADAPTIVE)) <= BUDGET


def test_a_few_rows_beneath_several_wide_buckets_are_not_joined_into_a_wider_one():
    lo = np.arange(1.0, 11.0)
    heavy = Table(lo, lo + 0.9, np.full((2, 10), 2000), rows=40_000, level=ADAPTED)
    rows = concatenate_rows([smooth_rows(100, 1, 11), smooth_rows(40_000, 20, 30)])
    table = building.add_rows(heavy, rows, Grid.of(256, adaptive=True))
    widths = table.hi - table.lo
    assert widths[table.lo < 9].max() < 2
