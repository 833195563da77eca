"""The page's charts over time, and a monitor's page, in a browser."""

import numpy as np
import pandas as pd
import pytest
from monitors import DAY, HOUR, START, nightly
from pages import MEASURE, assert_nothing_is_cut, drawn_points

import streamauc

pytestmark = pytest.mark.slow


def broken_week(first_bad_day=4):
    """Return a week of rows from START, in which the model gets much weaker on one day."""
    random = np.random.default_rng(0)
    days = np.linspace(0, 7, 28_000, endpoint=False)
    labels = random.integers(0, 2, len(days))
    scores = random.normal(labels * np.where(days < first_bad_day, 2, 0.7))
    return pd.DataFrame({"label": labels, "score": scores, "t": START + days * DAY})


def tick_position(page, chart, label):
    """Return where a label is on a chart's time axis, from 0 to 1."""
    tick = page.locator(f"{chart} .x-tick", has_text=label)
    return float(tick.evaluate("(tick) => tick.style.left").removesuffix("%")) / 100


def test_a_weak_stretch_is_shaded_from_its_start_to_the_end(open_page):
    page = open_page(broken_week(), "--time", "t", "--every", "1h")
    assert page.locator("#time .stretch").count() == 1
    corners = drawn_points(page, "#time .stretch")
    assert corners[:, 0].min() == pytest.approx(tick_position(page, "#time", "10-08"), abs=0.01)
    assert corners.max(axis=0).tolist() == [1, 1]
    assert page.locator("#time .sign").count() == 0


@pytest.mark.parametrize(
    ("zone", "title", "last_period"),
    [
        ("America/St_Johns", "UTC-02:30", "2024-10-10T21:00:00 UTC-02:30"),
        # Its clocks go forward on the 6th.
        ("Australia/Sydney", "UTC+10:00 or UTC+11:00", "2024-10-11T10:00:00 UTC+11:00"),
    ],
)
def test_periods_in_a_zone_are_drawn_in_its_local_time(open_page, zone, title, last_period):
    page = open_page(broken_week(), "--time", "t", "--every", "1h", "--zone", zone)
    assert page.inner_text("#time .x-title") == f"Start of the period, in {title}"
    dots = drawn_points(page, "#time .band + path")
    first_start = pd.Timestamp(START, unit="s", tz=zone).floor("h").timestamp()
    for date in ("2024-10-05", "2024-10-09"):
        hours = (pd.Timestamp(date, tz=zone).timestamp() - first_start) / HOUR
        expected = np.interp(hours, np.arange(len(dots)), dots[:, 0])
        assert tick_position(page, "#time", date) == pytest.approx(expected, abs=0.001)
    break_hours = (START + 4 * DAY - first_start) / HOUR
    expected = np.interp(break_hours, np.arange(len(dots)), dots[:, 0])
    assert drawn_points(page, "#time .stretch")[0, 0] == pytest.approx(expected, abs=0.007)
    plot = page.locator("#time .plot")
    plot.focus()
    for _ in range(25):
        page.keyboard.press("ArrowRight")
    assert page.inner_text("#time .readout").startswith(last_period)


@pytest.mark.filterwarnings("ignore:.*unmatched")
def test_a_monitors_page_starts_with_its_problems_and_sets_provisional_panes_apart(open_page):
    monitor, _ = nightly(store="store")
    with monitor:
        monitor.log_labels([f"unknown {index}" for index in range(1000)], np.arange(1000) % 2)
    page = open_page("store")
    assert "--label-timeout" in page.locator("h1 + .warning").text_content()
    covered = "until 2024-10-12 00:00:00 UTC"
    assert covered in page.locator("p:has(+ #opening)").text_content()
    assert page.inner_text("main").count(covered) == 1
    assert page.locator(".time .few th").all_text_contents() == ["2024-10-12"]
    assert page.locator(".time .lower").count() == 0
    assert "or are provisional" in page.locator("#time figcaption").text_content()
    assert page.evaluate(MEASURE)["cut"] == []


def test_each_group_of_a_window_has_its_history_and_the_weak_one_is_first(open_page):
    window = streamauc.TimeWindow(7 * DAY, 6 * HOUR, of=streamauc.GroupedAccumulator())
    rows = pd.concat(
        [broken_week(7).assign(app="stable"), broken_week(4)[::2].assign(app="canary")]
    ).sort_values("t")
    window.update(rows.label, rows.score, groups=rows.app, timestamp=rows.t)
    window.save("window.sauc")
    page = open_page("window.sauc")
    figures = page.locator("#group-histories figure")
    assert figures.locator("h3").all_text_contents() == ["canary", "stable"]
    assert [figure.locator(".stretch").count() for figure in figures.all()] == [1, 0]

    last_period = rows[(rows.app == "canary") & (rows.t >= START + 7 * DAY - 6 * HOUR)]
    auc = streamauc.roc_auc_score(last_period.label, last_period.score)
    plot = figures.first.locator(".plot")
    plot.hover(position={"x": plot.bounding_box()["width"] - 2, "y": 50})
    assert (
        plot.locator(".readout").inner_text().startswith(f"2024-10-10T18:00:00 UTC: AUC {auc:.4f}")
    )
    assert_nothing_is_cut(page, most_sheets=6)
