"""The margin for noise allows for checks that are repeated."""

import numpy as np
import pytest
from scipy import stats

from streamauc._metrics.repeated_tests import critical_value


@pytest.mark.parametrize("looks", [1, 4, 60])
def test_the_critical_value_allows_for_repeated_looks(looks):
    steps = np.random.default_rng(0).standard_normal((2000, 21 * looks)).cumsum(axis=1)
    z = (steps[:, looks:] - steps[:, :-looks]) / looks**0.5
    assert 0.05 < (z.max(axis=1) > critical_value(0.1 / 20, looks)).mean() < 0.115


@pytest.mark.slow
def test_the_critical_value_allows_for_a_standard_error_that_moves_too():
    """Eight folds are looked at 60 times in each of 100 windows, with a rate of 3%."""
    random = np.random.default_rng(0)
    highest = np.empty(2000)
    for stream in range(len(highest)):
        totals = random.standard_normal((8, 101 * 60), np.float32).cumsum(axis=1)
        folds = totals[:, 60:] - totals[:, :-60]
        highest[stream] = (folds.mean(axis=0) / folds.std(axis=0, ddof=1)).max() * 8**0.5
    as_rare_in_one_look = stats.t.isf(stats.norm.sf(critical_value(0.03 / 100, 60)), 7)
    assert (highest > as_rare_in_one_look).mean() > 0.04
    assert 0.015 < (highest > critical_value(0.03 / 100, 60, 7)).mean() < 0.035
