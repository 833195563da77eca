"""A 95% statement holds at least 92% of the time, and on large samples at most 98%.

The simulations are those of `benchmarks/decisions.py`, which runs more of them.
"""

import decisions
import pytest
from decisions import Design

FEW = Design(30, 0.2, 1.2)
FEW_WEIGHTED = FEW._replace(weights="random")
FEW_SAMPLED = Design(30, 0.02, 2.0, "negatives")
FEW_USERS = Design(300, 0.2, 2.0, rows_per_user=30)
MANY = Design(1500, 0.4, 1.2)
MANY_WEIGHTED = MANY._replace(weights="random")
MANY_USERS = Design(3000, 0.4, 1.2, rows_per_user=10)


def case(check, design, samples, *, is_quick=False):
    marks = () if is_quick else pytest.mark.slow
    return pytest.param(check, design, samples, marks=marks, id=f"{check.__name__}: {design}")


@pytest.mark.parametrize(
    ("check", "design", "samples"),
    [
        case(decisions.rates, FEW, 400, is_quick=True),
        case(decisions.rates, FEW_WEIGHTED, 600),
        case(decisions.rates, FEW_SAMPLED, 600),
        case(decisions.rates, FEW_USERS, 300),
        case(decisions.thresholds, FEW, 300),
        case(decisions.thresholds, FEW_WEIGHTED, 300),
        case(decisions.thresholds, FEW_SAMPLED, 300),
        case(decisions.bands, FEW, 300, is_quick=True),
        case(decisions.bands, FEW_WEIGHTED, 300),
        case(decisions.bands, FEW_USERS, 100),
        case(decisions.differences, FEW, 500),
        case(decisions.differences, FEW_WEIGHTED, 300),
        case(decisions.gaps, FEW, 300),
        case(decisions.gaps, FEW_WEIGHTED, 300),
        case(decisions.classes, FEW, 100),
    ],
)
def test_it_holds_with_few_rows(check, design, samples):
    held = decisions.shares(check, design, samples)
    assert min(held.values()) >= 0.92, held


@pytest.mark.parametrize(
    ("check", "design", "samples"),
    [
        case(decisions.rates, MANY, 1500),
        case(decisions.rates, MANY_WEIGHTED, 1500),
        case(decisions.rates, MANY_USERS, 800),
        case(decisions.bands, MANY, 1000),
        case(decisions.bands, MANY_USERS._replace(users_part_classes=True), 600),
        case(decisions.differences, MANY_USERS, 600),
        case(decisions.gaps, MANY_USERS, 600),
    ],
)
def test_it_is_not_too_cautious_with_many_rows(check, design, samples):
    held = decisions.shares(check, design, samples)
    assert min(held.values()) >= 0.92, held
    assert max(held.values()) <= 0.98, held
