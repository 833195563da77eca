"""The statistics of the verdicts, on AUCs that are given as plain numbers."""

import numpy as np
import pytest
from scipy import stats

from streamauc import Difference
from streamauc._verdicts.aucs import Aucs, size_from_interval
from streamauc._verdicts.outliers import outliers
from streamauc._verdicts.stretches import runs
from streamauc._verdicts.winners import is_beyond_noise


def aucs_of(values, sizes=2000):
    sizes = np.broadcast_to(np.array(sizes, float), len(values))
    return Aucs(np.array(values, float), sizes, weights=sizes)


def marks_of(values, sizes=2000):
    return outliers(aucs_of(values, sizes), np.full(len(values), True), 0.05).tolist()


def runs_of(values):
    aucs = aucs_of(values)
    return [run[:3] for run in runs(aucs, aucs, np.arange(len(values)), 0.05)]


def test_the_size_behind_a_wilson_interval_is_its_number_of_trials():
    lower, upper = stats.binomtest(160, 200).proportion_ci(method="wilson")
    assert size_from_interval(0.8, lower, upper) == pytest.approx(200)


def test_a_huge_broken_segment_makes_no_other_look_strong():
    assert marks_of([0.5] + [0.8] * 20, [300_000] + [500] * 20) == [-1] + [0] * 20


def test_of_two_segments_the_weak_one_is_marked():
    assert marks_of([0.9, 0.7]) == [0, -1]


def test_one_strong_segment_makes_no_other_look_weak():
    assert marks_of([0.7, 0.7, 0.9, 0.7, np.nan]) == [0, 0, 1, 0, 0]


@pytest.mark.parametrize(
    ("values", "sizes", "expected"),
    [
        ([0.8, 0.65, 0.65], [20_000, 2000, 2000], [0, -1, -1]),
        ([0.8, 0.95, 0.65], [50_000, 2000, 2000], [0, 1, -1]),
        ([0.9, 0.8, 0.65], [30_000, 30_000, 2000], [0, -1, -1]),
        ([0.8] * 4 + [0.5] * 6, 2000, [0] * 4 + [-1] * 6),
        ([0.95] + [0.8] * 103, [100_000] * 4 + [100] * 100, [1] + [0] * 103),
        ([0.9, 0.7] + [0.8] * 20, 1_000_000, [1, -1] + [0] * 20),
    ],
)
def test_weak_segments_are_named_beside_strong_ones(values, sizes, expected):
    assert marks_of(values, sizes) == expected


def test_a_few_perfect_or_reversed_rows_show_nothing():
    assert marks_of([1, 0], 1) == [0, 0]
    assert marks_of([1, 1], [10, 1_000_000]) == [0, 0]


def test_each_weak_weekend_is_a_run_and_no_week_is_strong():
    week = [0.85] * 5 + [0.7] * 2
    assert runs_of(week * 26) == [(-1, day, day + 2) for day in range(5, 182, 7)]


def test_clusters_that_span_the_segments_limit_what_they_can_tell():
    aucs = aucs_of([0.8, 0.7])._replace(most_size=20)
    assert not outliers(aucs, np.full(2, True), 0.05).any()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0.8] * 5 + [0.6] * 2, [(-1, 5, 7)]),
        ([0.8] * 2 + [0.6] * 5, [(-1, 2, 7)]),
        ([0.6] * 3 + [0.8] * 4, [(-1, 0, 3)]),
        ([0.8] * 3 + [0.6] * 2 + [0.8] * 3, [(-1, 3, 5)]),
        ([0.8, 0.8, 0.6, 0.8, 0.8, 0.8, 0.6, 0.6], [(-1, 2, 3), (-1, 6, 8)]),
        ([0.7] * 4 + [0.9] + [0.7] * 4, [(1, 4, 5)]),
        ([0.8, 0.8, np.nan, 0.8, 0.6, np.nan, 0.6], [(-1, 4, 7)]),
        ([0.9] * 3 + [0.86] * 3 + [0.5] * 2, [(-1, 3, 6), (-1, 6, 8)]),
        ([0.98] + [0.8] * 40, [(1, 0, 1)]),
        ([0.8] * 40 + [0.98], [(1, 40, 41)]),
        ([0.8, 0.81, 0.79, 0.8], []),
    ],
)
def test_runs_are_found_where_they_are(values, expected):
    assert runs_of(values) == expected


def test_a_period_between_the_two_levels_has_the_change_in_its_middle():
    aucs = aucs_of([0.8, 0.8, 0.8, 0.7, 0.6, 0.6])
    (run,) = runs(aucs, aucs, np.arange(6), 0.05)
    assert (run.start, run.starts_midway) == (3, True)


def test_the_best_of_3000_like_models_seldom_beats_the_worst():
    ranges = np.ptp(np.random.default_rng(0).normal(size=(400, 3000)), axis=1) / 2**0.5
    differences = [Difference(z, 1, z - 1.96, z + 1.96, 2 * stats.norm.sf(z)) for z in ranges]
    assert all(is_beyond_noise(difference) for difference in differences)
    assert np.mean([is_beyond_noise(difference, 3000) for difference in differences]) <= 0.05
