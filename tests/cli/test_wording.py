"""How numbers and names are written."""

import math

import pytest

from streamauc._cli import wording


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (12_345, "12,345"),
        (1.0, "1.0000"),
        (0.0, "0.0000"),
        (2e-5, "2e-05"),
        (math.nan, "undefined"),
    ],
)
def test_a_number_keeps_its_leading_digits(value, text):
    assert wording.number(value) == text


@pytest.mark.parametrize(
    ("share", "text"), [(0.12345, "12.3%"), (0.99996, "99.996%"), (1, "100%"), (1e-8, "0.000001%")]
)
def test_only_a_whole_share_is_100_percent(share, text):
    assert wording.percent(share) == text


@pytest.mark.parametrize(
    ("lower", "upper", "text"),
    [
        (0, 0.25, "0.0000 to 0.2500"),
        (0.70001, 0.70002, "0.70001 to 0.70002"),
        (0.00002, 0.25, "0.00002 to 0.25000"),
        (-0.25, -0.00002, "-0.25000 to -0.00002"),
        (math.nan, math.nan, ""),
    ],
)
def test_the_ends_of_an_interval_stay_apart_and_off_0(lower, upper, text):
    assert wording.between(lower, upper) == text


@pytest.mark.parametrize(
    ("names", "text"),
    [("", ""), ("a", "a"), ("abc", "a, b and c"), ("abcde", "a, b, c and 2 more")],
)
def test_a_listing_counts_the_names_that_it_leaves_out(names, text):
    assert wording.listing(list(names), most=3) == text
