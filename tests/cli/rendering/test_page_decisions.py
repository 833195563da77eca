"""The page's intervals, bands, sure thresholds and gaps, against the library's, in a browser."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pages import (
    MOST_PAGE_BYTES,
    ODD,
    ODD_SHOWN,
    ROWS,
    SIZE,
    Y,
    click_rows,
    drawn_points,
    numbers_in,
    shown_counts,
    true_counts,
)

from streamauc import BinaryAccumulator, ComparisonAccumulator, GroupedAccumulator, NoThresholdError

pytestmark = pytest.mark.slow

WEIGHTS = np.random.default_rng(1).lognormal(size=SIZE)
#: Each user has ten rows of one label and of much the same score, in any cities.
USERS = ROWS.sort_values(["label", "score"]).index.argsort() // 10
FLAGS = {"plain": [], "weights": ["--weight", "w"], "clusters": ["--cluster", "user"]}
FULL_ROWS = ROWS.assign(w=WEIGHTS, user=USERS)
#: The columns of the page's table of gaps.
GAP_RATES = ("recall", "fpr", "precision", "flagged")


def sampled(kind):
    """Return the accumulator whose intervals a page with `FLAGS[kind]` must show."""
    if kind == "clusters":
        comparison = ComparisonAccumulator(["score"])
        return comparison.update(Y, {"score": ROWS.score}, clusters=USERS)["score"]
    return BinaryAccumulator().update(Y, ROWS.score, WEIGHTS if kind == "weights" else None)


def shown_interval(page, rate):
    return numbers_in(page.inner_text(f"#{rate}-interval"))


@pytest.mark.parametrize("kind", FLAGS)
def test_each_rate_has_the_librarys_interval(open_page, kind):
    page = open_page(FULL_ROWS, *FLAGS[kind], "--threshold", 1)
    rows = sampled(kind)
    for threshold in (1, -1.5, 0.3, 3.5):
        page.fill("#threshold", str(threshold))
        expected = rows.confusion_ci(threshold)
        for rate in ("precision", "recall", "fpr", "f1"):
            lower, upper = getattr(expected, rate)
            # The effect of clusters is interpolated, other than at the report's own thresholds.
            is_interpolated = kind == "clusters" and threshold != 1
            slack = 0.05 * (upper - lower) if is_interpolated else 0
            close = pytest.approx([lower, upper], rel=5e-4, abs=max(slack, 5e-5))
            assert shown_interval(page, rate) == close


def test_between_the_pages_thresholds_an_interval_holds_the_exact_one(open_page):
    rows = click_rows()
    page = open_page(rows)
    exact = BinaryAccumulator(max_buckets=None).update(rows.label, rows.score)
    inexact = 0
    for threshold in np.quantile(rows.score, np.linspace(0.05, 0.95, 10)).tolist():
        page.fill("#threshold", repr(threshold))
        inexact += "not exact" in page.inner_text("#status")
        lower, upper = shown_interval(page, "fpr")
        assert lower - 5e-5 <= exact.confusion_ci(threshold).fpr.lower <= lower + 0.001
        assert upper - 0.001 <= exact.confusion_ci(threshold).fpr.upper <= upper + 5e-5
    assert inexact


@pytest.mark.parametrize("kind", FLAGS)
def test_the_curves_have_the_librarys_bands(open_page, kind):
    page = open_page(FULL_ROWS, *FLAGS[kind])
    rows = sampled(kind)
    for chart, band in (("roc", rows.roc_band()), ("pr", rows.pr_band())):
        points = drawn_points(page, f"#{chart} .band")
        for index in (50, 300, 800):
            heights = points[np.isclose(points[:, 0], band["x"][index]), 1]
            ends = [band["lower"][index], band["upper"][index]]
            assert heights == pytest.approx(ends, abs=0.001)


def test_it_starts_at_the_threshold_that_the_flags_chose(open_page):
    page = open_page(ROWS, "--threshold", 0, "--min-precision", 0.9, "--confidence", 0.95)
    chosen = sampled("plain").operating_point(min_precision=0.9, confidence=0.95)
    assert float(page.input_value("#threshold")) == chosen.threshold
    assert shown_counts(page) == [chosen.tp, chosen.fp]


# Thresholds that hold on new rows


@pytest.mark.parametrize("kind", FLAGS)
def test_the_offered_threshold_is_the_librarys_confident_one(open_page, kind):
    page = open_page(FULL_ROWS, *FLAGS[kind])
    rows = sampled(kind)
    for rate, percent in (("precision", 70), ("precision", 86), ("recall", 50), ("recall", 95)):
        page.fill(f"#wanted-{rate}", f"{percent}%")
        offered = numbers_in(page.inner_text("#offer"))[0]
        page.click("#take-offer")
        assert float(page.input_value("#threshold")) == offered
        assert "95% sure" in page.inner_text("#status")
        expected = rows.operating_point(**{f"min_{rate}": percent / 100}, confidence=0.95)
        assert (ROWS.score >= offered).sum() == (ROWS.score >= expected.threshold).sum()


def test_a_precision_from_one_lucky_row_has_a_wide_interval_and_a_better_offer(open_page):
    rows = click_rows()
    rows.loc[rows.score.nlargest(3).index, "label"] = [1, 0, 0]
    page = open_page(rows)
    page.fill("#wanted-precision", "80%")
    assert shown_counts(page) == [1, 0]
    assert shown_interval(page, "precision")[0] < 0.05
    assert "cannot prove" in page.inner_text("#offer")

    page.click("#take-offer")
    (most,) = numbers_in(page.input_value("#wanted-precision"))
    accumulator = BinaryAccumulator().update(rows.label, rows.score)
    expected = accumulator.operating_point(min_precision=most, confidence=0.95)
    assert shown_counts(page) == [expected.tp, expected.fp]
    with pytest.raises(NoThresholdError):
        accumulator.operating_point(min_precision=most * 1.011, confidence=0.95)


def test_another_model_keeps_the_wanted_precision(open_page):
    page = open_page(ROWS, "--score", "score", "--score", ODD)
    rows = BinaryAccumulator().update(Y, ROWS[ODD])
    for confidence in (None, 0.95):
        page.select_option("#series", index=0)
        page.fill("#wanted-precision", "90%")
        if confidence:
            page.click("#take-offer")
        page.select_option("#series", index=1)
        expected = rows.operating_point(min_precision=0.9, confidence=confidence)
        assert page.input_value("#wanted-precision") == "90%"
        assert shown_counts(page) == [expected.tp, expected.fp] == true_counts(page, Y, ROWS[ODD])


# Gaps


def assert_gaps_are_the_librarys(page, groups, threshold, slack=0.0):
    """Check each cell, which has a rate, and then its gap and that gap's ends in points."""
    table = page.locator("#gaps tbody tr")
    largest, *others = sorted(groups, key=lambda key: -(ROWS.city == key).sum())
    names = [ODD_SHOWN if key == ODD else key for key in (largest, *others)]
    assert table.locator("th").all_text_contents() == names
    for index, key in enumerate(others, start=1):
        cells = table.nth(index).locator("td").all_text_contents()
        for rate, cell in zip(GAP_RATES, cells, strict=True):
            gap = groups.gap(key, largest, rate, threshold=threshold)
            expected = 100 * np.array([gap.value, gap.lower, gap.upper])
            assert numbers_in(cell)[1:] == pytest.approx(expected, abs=0.051 + slack)


@pytest.mark.parametrize("kind", ["plain", "weights"])
def test_the_gaps_follow_the_threshold_and_are_the_librarys(open_page, kind):
    page = open_page(FULL_ROWS, *FLAGS[kind], "--by", "city", "--threshold", 1.2345)
    weights = WEIGHTS if kind == "weights" else None
    groups = GroupedAccumulator().update(Y, ROWS.score, weights, groups=ROWS.city)
    assert page.inner_text("#gaps-place") == "At your threshold, 1.2345."
    assert_gaps_are_the_librarys(page, groups, 1.2345)

    page.fill("#threshold", "0.5")
    assert page.inner_text("#gaps-place") == "At your threshold, 0.5."
    assert_gaps_are_the_librarys(page, groups, 0.5)

    page.press("#slider", "PageUp")
    slid_to = page.input_value("#threshold")
    assert page.inner_text("#gaps-place") == f"At your threshold, {slid_to}."
    assert_gaps_are_the_librarys(page, groups, float(slid_to))

    page.fill("#threshold", "0.7654")
    assert "the nearest to yours" in page.inner_text("#gaps-place")
    (nearest,) = numbers_in(page.inner_text("#gaps-place"))
    assert nearest == pytest.approx(0.7654, abs=0.02)
    assert_gaps_are_the_librarys(page, groups, nearest)


def test_the_gaps_allow_for_clusters(open_page):
    rows = FULL_ROWS.assign(score=ROWS.score.round(1), user=USERS * 3 + ROWS.city.factorize()[0])
    page = open_page(rows, "--cluster", "user", "--by", "city")
    groups = GroupedAccumulator(of=ComparisonAccumulator(["score"]))
    groups.update(Y, {"score": rows.score}, groups=rows.city, clusters=rows.user)
    thresholds = set()
    for typed in ("-0.5", "0.5", "1.5"):
        page.fill("#threshold", typed)
        (threshold,) = numbers_in(page.inner_text("#gaps-place"))
        assert threshold == pytest.approx(float(typed), abs=0.25)
        assert_gaps_are_the_librarys(page, groups, threshold)
        thresholds.add(threshold)
    assert len(thresholds) == 3


def test_several_models_in_many_groups_fit_the_page(open_page):
    rows = click_rows()
    rows["other"] = rows.score * np.random.default_rng(0).lognormal(size=len(rows))
    page = open_page(rows.assign(user=rows.user % 3000), "--score", "score,other", "--by", "user")
    assert "the 20 largest of the 3,000 groups" in page.inner_text("#gaps-place")
    assert Path("page.html").stat().st_size < MOST_PAGE_BYTES


# Charts that can be read


def test_with_rare_positives_precision_and_f1_stand_clear_of_the_axis(open_page):
    page = open_page(click_rows())
    precisions = drawn_points(page, "#pr path:last-of-type")
    assert np.interp(0.5, *precisions[::-1].T) > 0.25
    assert drawn_points(page, "#rates path:last-of-type")[:, 1].max() > 0.5


def test_a_long_tail_does_not_squeeze_the_histogram(open_page):
    random = np.random.default_rng(0)
    labels = random.random(200_000) < 0.05
    scores = 0.001 * (1 + 0.03 * random.normal(labels))
    in_tail = random.random(len(labels)) < 0.005
    scores[in_tail] = random.uniform(0.001, 0.3, in_tail.sum())
    page = open_page(pd.DataFrame({"label": labels, "score": scores}))
    peaks = []
    for side in (2, 3):
        outline = drawn_points(page, f"#distribution path:nth-of-type({side})")
        tall = outline[outline[:, 1] > outline[:, 1].max() / 2, 0]
        assert tall.max() - tall.min() > 0.15
        peaks.append(tall.mean())
    assert peaks[1] - peaks[0] > 0.05
    f1 = drawn_points(page, "#rates path:last-of-type")
    assert np.ptp(f1[f1[:, 1] > 0.15, 0]) > 0.1


def test_the_precision_curve_reaches_its_axis_when_the_top_scores_tie(open_page):
    rows = ROWS.assign(score=ROWS.score.clip(upper=1))
    page = open_page(rows)
    top_precision = rows.label[rows.score == 1].mean()
    end = drawn_points(page, "#pr path:last-of-type")[-1]
    assert end == pytest.approx([0, top_precision], abs=0.001)


def test_among_tied_scores_the_precision_curve_stays_in_its_band(open_page):
    rows = ROWS.assign(score=ROWS.score.round())
    page = open_page(rows)
    band = BinaryAccumulator().update(Y, rows.score).pr_band()
    curve = drawn_points(page, "#pr path:last-of-type")[::-1]
    for index in (200, 500, 700, 900):
        height = np.interp(band["x"][index], *curve.T)
        assert height == pytest.approx(band["value"][index], abs=0.002)
