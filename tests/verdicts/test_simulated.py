"""How often verdicts are right. `benchmarks/verdicts.py` runs more of the same simulations."""

import pytest
import verdicts
from verdicts import DAY, HOUR, Models, Segments, Week


def case(design, samples, *, is_quick=False):
    return pytest.param(design, samples, marks=() if is_quick else pytest.mark.slow, id=str(design))


@pytest.mark.parametrize("check", [verdicts.has_false_group, verdicts.has_false_period])
@pytest.mark.parametrize(
    ("design", "samples"),
    [
        case(Segments(3, 2000), 1000),
        case(Segments(3, 300, 0.1, is_unequal=True), 100, is_quick=True),
        case(Segments(30, 200, 0.1, auc=0.95), 200),
        case(Segments(30, 200, is_unequal=True, is_weighted=True), 100),
        case(Segments(3000, 100, auc=0.6), 40),
        case(Segments(3000, 30, 0.3, is_unequal=True), 40),
    ],
)
def test_like_segments_are_marked_in_at_most_one_report_of_twenty(check, design, samples):
    assert verdicts.share_of(check, design, samples) <= 0.05


@pytest.mark.parametrize(
    ("design", "samples"), [case(Models(5, 500), 400), case(Models(12, 1000, 0.1), 100)]
)
def test_one_of_many_like_models_wins_in_at_most_one_report_of_twenty(design, samples):
    assert verdicts.share_of(verdicts.has_false_winner, design, samples) <= 0.05


@pytest.mark.parametrize(
    ("others", "samples"),
    [
        case(Segments(2, 2000), 100),
        case(Segments(30, 12), 60, is_quick=True),
        case(Segments(300, 100, auc=0.65, is_unequal=True), 40),
        case(Segments(2999, 30, 0.05), 20),
        case(Segments(2999, 1), 20),
    ],
)
def test_a_weak_group_is_named_among_any_others(others, samples):
    assert verdicts.share_of(verdicts.names_weak_group, others, samples) >= 0.95


@pytest.mark.parametrize(
    ("week", "samples"),
    [
        case(Week(HOUR), 50),
        case(Week(HOUR, is_weighted=True), 30),
        case(Week(HOUR, is_window=False), 20, is_quick=True),
        case(Week(DAY, is_window=False), 400),
    ],
)
def test_a_lasting_drop_is_dated_to_half_a_day(week, samples):
    assert verdicts.share_of(verdicts.dates_the_drop, week, samples) >= 0.9
