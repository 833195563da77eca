"""The report's page in Firefox. The other tests of it use Chromium, and go into more detail."""

import shutil

import firefox
import pytest
from pages import MEASURE, ODD, ROWS, Y, click_rows, numbers_in, write_page

from streamauc import BinaryAccumulator

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    program = shutil.which("firefox-esr")
    if not program:
        pytest.skip("Firefox ESR is not installed")
    with firefox.launched(program, tmp_path_factory.mktemp("profile")) as session:
        yield session


def test_a_wanted_precision_lasts_through_another_model_and_a_reload(tab):
    tab.command("Navigate", url=write_page(ROWS, "--score", "score", "--score", ODD))
    tab.fill("#wanted-precision", "90%")
    tab.click("#take-offer")
    tab.click("#series option:last-child")
    tab.command("Refresh")
    rows = BinaryAccumulator().update(Y, ROWS[ODD])
    expected = rows.operating_point(min_precision=0.9, confidence=0.95)
    assert tab.value("#wanted-precision") == "90%"
    assert tab.text("#tp") == f"{expected.tp:,}"
    interval = rows.confusion_ci(expected.threshold).precision
    assert numbers_in(tab.text("#precision-interval")) == pytest.approx(interval, abs=1e-4)

    write_page(ROWS, "--threshold", 0.125)
    tab.command("Refresh")
    assert tab.value("#threshold") == "0.125"
    assert tab.value("#wanted-precision") == ""


@pytest.mark.parametrize("width", [1200, 500])
def test_every_chart_of_click_rates_is_drawn_and_nothing_is_cut(tab, width):
    rows = click_rows()
    rows["t"] = 1.7e9 + rows.index * 2
    tab.command("SetWindowRect", width=width, height=900)
    tab.command("Navigate", url=write_page(rows, "--by", "country", "--time", "t"))
    assert tab.evaluate("innerWidth") == width
    drawn = "[...document.querySelectorAll('figure:has(path)')].map((figure) => figure.id)"
    assert tab.evaluate(drawn) == ["roc", "pr", "rates", "distribution", "calibration", "time"]
    assert tab.text("#gaps tbody th") == "de"
    assert tab.evaluate(f"({MEASURE})()")["cut"] == []
