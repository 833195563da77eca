"""DeLong's test of two models."""

import families
import numpy as np
import pytest
from scipy import stats

from streamauc import delong_test


@pytest.fixture(scope="module")
def rows():
    """Give labels, a model's scores, and a noisier model's."""
    labels, scores = families.draw("logits", 400)
    return labels, scores, scores + np.random.default_rng(1).normal(0, 2, 400)


def test_z_is_that_of_the_placements_of_all_pairs(rows):
    labels, scores_a, scores_b = rows

    def wins(scores):
        return np.sign(scores[labels == 1, None] - scores[labels == 0]) / 2

    gaps = wins(scores_a.astype(float)) - wins(scores_b)
    variance = stats.sem(gaps.mean(axis=0)) ** 2 + stats.sem(gaps.mean(axis=1)) ** 2
    assert delong_test(*rows).z == pytest.approx(gaps.mean() / variance**0.5)


def test_it_can_be_one_sided(rows):
    both = delong_test(*rows, level=0.9)
    less = delong_test(*rows, alternative="less")
    greater = delong_test(*rows, alternative="greater")
    assert less.p_value == pytest.approx(stats.norm.cdf(both.z))
    assert greater.p_value == pytest.approx(stats.norm.sf(both.z))
    assert less.interval == pytest.approx((-1, both.interval.upper))
    assert greater.interval == pytest.approx((both.interval.lower, 1))
