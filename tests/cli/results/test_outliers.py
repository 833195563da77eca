"""The statistics of which segments stand out."""

import numpy as np
import pytest

from streamauc import BinaryAccumulator, Interval
from streamauc._cli.results.outliers import FALSE_MARKS, SamplingError, judge

USUAL = SamplingError(standard_error=0.01, size_factor=0.05, rarer_rows=800)


def directions(aucs, errors):
    return [verdict.stands_out for verdict in judge(aucs, [[error] for error in errors])]


@pytest.mark.parametrize(
    ("groups", "positive_share", "shift"),
    [
        (2, 0.5, 1),
        pytest.param(25, 0.5, 1, marks=pytest.mark.slow),
        pytest.param(25, 0.1, 3, marks=pytest.mark.slow),
    ],
)
def test_equal_groups_are_seldom_marked(groups, positive_share, shift):
    random = np.random.default_rng(1)
    runs = 100
    runs_with_marks = 0
    for _ in range(runs):
        aucs = []
        errors = []
        for size in random.integers(30, 600, groups):
            labels = random.random(size) < positive_share
            rows = BinaryAccumulator().update(labels, random.normal(shift * labels))
            metrics = rows.figures()
            interval = Interval(metrics["ci_lower"], metrics["ci_upper"])
            aucs.append(metrics["auc"])
            errors.append(SamplingError.of(interval, rows.effective_rows()))
        if any(directions(aucs, errors)):
            runs_with_marks += 1
    assert runs_with_marks <= FALSE_MARKS * runs


def test_a_few_broken_segments_do_not_make_the_rest_look_good():
    aucs = [0.5, 0.8, 0.8, 0.5, 0.8, 0.8, 0.8, 0.95]
    expected = ["lower", None, None, "lower", None, None, None, "higher"]
    assert directions(aucs, [USUAL] * 8) == expected


def test_it_takes_a_wider_gap_to_stand_out_among_more_segments():
    assert directions([0.767] + [0.8] * 4, [USUAL] * 5)[0] == "lower"
    assert directions([0.767] + [0.8] * 400, [USUAL] * 401)[0] is None


def test_a_small_sample_does_not_stand_out_by_a_luckily_narrow_interval():
    lucky = SamplingError(standard_error=0.001, size_factor=0.4, rarer_rows=12)
    assert directions([0.95, 0.8, 0.8, 0.8], [lucky, USUAL, USUAL, USUAL]) == [None] * 4
