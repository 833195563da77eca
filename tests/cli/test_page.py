"""The report's page, in a real browser that is offline."""

import re
import shutil
from pathlib import Path

import families
import numpy as np
import pandas as pd
import pytest
from command import run
from monitors import nightly
from processes import ROOT
from sklearn.metrics import precision_recall_curve, roc_auc_score

ODD = '"; --</script><b id=x>{{1}}\x1b[2J\u200c\u3000&amp;'
SHOWN = ODD.replace("\x1b", r"\x1b")
MODELS = [f"gradient_boosted_trees_{n}_with_all_of_the_features" for n in range(5)]
_random, SIZE = np.random.default_rng(0), 6000
Y, CITY = _random.integers(0, 2, SIZE), _random.choice(["Oslo", "Bath", ODD], SIZE)
ROWS = pd.DataFrame({"label": Y, "city": CITY, "t": 1.7e9 + 86_400 * (np.arange(SIZE) % 250)})
ROWS["score"] = _random.normal(Y * np.where(CITY == ODD, 0.7, 2))
for _place, _name in enumerate([ODD, *MODELS]):
    ROWS[_name] = ROWS.score + _random.normal(0, 0.5 + _place / 4, SIZE)

#: What pokes out of the window or is cut by its box, and the smallest text.
MEASURE = """() => {
  const all = [...document.querySelectorAll("main *")].filter(e => e.checkVisibility());
  const width = document.body.offsetWidth;
  const cut = all.filter(e => !e.closest("svg") && (e.getBoundingClientRect().right > width + 1
    || e.matches(".sheet, th, td") && e.scrollWidth > e.clientWidth + 1));
  const sizes = all.filter(e => e.innerText).map(e => parseFloat(getComputedStyle(e).fontSize));
  return [cut.map(e => e.outerHTML.slice(0, 80)), Math.min(...sizes)];
}"""


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def opened(browser):
    context, trouble = browser.new_context(offline=True), []

    def open_page(rows, *flags):
        if isinstance(rows, pd.DataFrame):
            rows.to_parquet("rows.parquet")
            run("report", "rows.parquet", *flags, "--html", "page.html")
        else:
            run("show", rows, "--html", "page.html")
        address, page = Path("page.html").absolute().as_uri(), context.new_page()
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("request", lambda request: request.url == address or trouble.append(request.url))
        page.goto(address)
        return page

    yield open_page
    context.close()
    assert trouble == []


def counts(page):
    return [int(page.inner_text(f"#{name}").replace(",", "")) for name in ("tp", "fp")]


def true_counts(page, labels, scores):
    flagged = np.asarray(scores, float) >= float(page.input_value("#threshold"))
    return [int((flagged & (labels == side)).sum()) for side in (1, 0)]


def test_it_opens_with_plain_sentences_and_names_stay_text(opened):
    page = opened(ROWS, "--score", "score", "--score", ODD, "--by", "city", "--threshold", 1)
    good, better, weakest, read = page.locator("#opening p").all_text_contents()
    auc, other = (roc_auc_score(Y, ROWS[name]) for name in ("score", ODD))
    assert f"{auc:.1%} of the time" in good
    assert better.startswith(
        f"score is better than {SHOWN}: its AUC is higher by {auc - other:.4f}"
    )
    assert f"beyond noise is {SHOWN}," in weakest
    assert read.startswith("Labels are from 'label'; 1 is positive.")
    assert page.locator("#roc .legend span").all_text_contents() == ["score", SHOWN]
    assert page.locator(".group .lower th").text_content() == SHOWN
    assert page.locator("#x").count() == 0


def test_a_threshold_is_typed_dragged_found_and_copied(opened):
    page = opened(ROWS)
    for typed in ("0.5", "-99", "99", repr(float(ROWS.score[0]))):
        page.fill("#threshold", typed)
        assert counts(page) == true_counts(page, Y, ROWS.score)
        assert page.inner_text("#status") == "These counts are exact."
    for typed in ("half", "1,000"):
        page.fill("#threshold", typed)
        assert "Type a number" in page.inner_text("#status")
    page.fill("#threshold", "0,5")
    page.type("#wanted-precision", "900")
    assert page.input_value("#threshold") == "0,5"

    page.focus("#slider")
    seen = set()
    for key in ("Home", "PageUp", "ArrowRight", "PageUp", "End"):
        page.keyboard.press(key)
        assert counts(page) == true_counts(page, Y, ROWS.score)
        seen.add(page.input_value("#threshold"))
    assert len(seen) == 5

    precision, recall, _ = precision_recall_curve(Y, ROWS.score)
    page.fill("#wanted-precision", "90%")
    assert counts(page) == true_counts(page, Y, ROWS.score)
    assert counts(page)[0] == round(recall[precision >= 0.9].max() * Y.sum())
    page.fill("#wanted-recall", "0.95")
    tp, fp = counts(page)
    assert tp / (tp + fp) == pytest.approx(precision[recall >= 0.95].max())

    def pasted():
        page.fill("#wanted-recall", "")
        page.keyboard.press("Control+V")
        return page.input_value("#wanted-recall")

    page.fill("#threshold", "-5.9e-08")
    page.click("#copy")
    assert pasted() == "-5.9e-08"
    (cell := page.locator(".gains tbody tr").last.locator("td").first).dblclick()
    assert page.evaluate("String(getSelection())").strip() == repr(float(ROWS.score.min()))
    assert cell.inner_text().startswith("-")


@pytest.mark.parametrize(("family", "flags"), [("balanced", []), ("collapse", ["--adaptive"])])
def test_counts_are_exact_or_say_how_far_off_they_may_be(opened, family, flags):
    labels, scores = families.draw(family, 400_000, dtype=float)
    page, doubts = opened(pd.DataFrame({"label": labels, "score": scores}), *flags), []
    for threshold in np.quantile(scores, np.linspace(0.01, 0.99, 15)).tolist():
        page.fill("#threshold", repr(threshold))
        stated = re.search(r"up to ([\d,]+) rows", page.inner_text("#status"))
        doubts.append(int(stated[1].replace(",", "")) if stated else 0)
        assert abs(sum(counts(page)) - sum(true_counts(page, labels, scores))) <= doubts[-1]
    assert 0 < max(doubts) < 2000
    assert Path("page.html").stat().st_size < 3e6


def test_the_curves_show_the_threshold_and_their_values(opened):
    page = opened(ROWS, "--threshold", 1)
    (plot := page.locator("#roc .plot")).scroll_into_view_if_needed()
    box, dot = plot.bounding_box(), plot.locator(".chosen").bounding_box()
    x, y = dot["x"] + dot["width"] / 2, dot["y"] + dot["height"] / 2
    rates = [(ROWS.score[side == Y] >= 1).mean() for side in (0, 1)]
    place = [(x - box["x"]) / box["width"], 1 - (y - box["y"]) / box["height"]]
    assert place == pytest.approx(rates, abs=0.01)
    page.mouse.move(x, y)
    told = plot.locator(".readout").inner_text()
    assert float(re.search(r"recall ([\d.]+)%", told)[1]) == pytest.approx(100 * rates[1], abs=1)
    plot.focus()
    page.keyboard.press("ArrowUp")
    page.keyboard.press("Enter")
    assert counts(page) == true_counts(page, Y, ROWS.score)
    assert counts(page)[0] > rates[1] * Y.sum()


def test_after_back_the_name_and_the_counts_agree(opened):
    page = opened(ROWS, "--score", "score", "--score", ODD)
    page.select_option("#series", index=1)
    page.fill("#threshold", "0.25")
    page.keyboard.press("Tab")
    page.goto("about:blank")
    page.go_back()
    assert (page.input_value("#series"), page.input_value("#threshold")) == (SHOWN, "0.25")
    assert counts(page) == true_counts(page, Y, ROWS[ODD])


def test_periods_are_all_there_and_sort(opened):
    page = opened(ROWS, "--time", "t")
    sheet = page.locator(".sheet", has=page.locator("table.time"))
    sheet.get_by_role("button", name="Show all").click()
    assert sheet.locator("tbody tr").count() == 250
    aucs = sorted(f"{roc_auc_score(own.label, own.score):.4f}" for _, own in ROWS.groupby("t"))
    for expected in (aucs, aucs[::-1]):
        sheet.get_by_role("button", name="AUC").press("Enter")
        assert sheet.locator("tbody td:nth-child(4)").all_text_contents() == expected
    few = (ROWS.groupby("t").label.agg(lambda own: min(own.sum(), (1 - own).sum())) < 10).sum()
    assert sheet.locator(".few").count() == few
    sheet.get_by_role("searchbox").fill("2024-02")
    assert sheet.locator("tbody tr").count() == 29


def classes(count):
    labels = _random.integers(0, count, SIZE)
    logits = _random.normal(np.eye(count)[labels] * np.where(np.arange(count) == count - 1, 1, 3))
    return pd.DataFrame({"label": labels, "score": logits.tolist()}), labels, logits


def test_the_weakest_class_comes_first_and_any_can_be_chosen(opened):
    rows, labels, logits = classes(200)
    page = opened(rows, "--as-is")
    assert page.locator("table").first.locator("tbody th").first.inner_text() == "199"
    page.select_option("#series", label="150")
    assert counts(page) == true_counts(page, labels == 150, logits[:, 150])
    page.locator("#heat .plot").hover(position={"x": 2, "y": 1})
    right = ((labels == 0) & (logits.argmax(axis=1) == 0)).sum()
    assert page.inner_text("#heat .readout").startswith(f"0 taken for 0: {right} rows")
    assert Path("page.html").stat().st_size < 3e6


@pytest.mark.parametrize("kind", ["models", 2, 12])
def test_nothing_is_cut_on_a_phone_or_on_paper(opened, kind):
    flags = "--score", ",".join(MODELS), "--by", "city", "--time", "t", "--every", "1mo"
    page = opened(ROWS, *flags) if kind == "models" else opened(classes(kind)[0], "--softmax")
    for width in (1200, 700, 340):
        page.set_viewport_size({"width": width, "height": 800})
        page.evaluate("new Promise(requestAnimationFrame)")
        cut, smallest = page.evaluate(MEASURE)
        assert (cut, smallest >= 10) == ([], True)
    # A4 within the margins. The listener measures when the browser is about to lay the pages out.
    page.set_viewport_size({"width": 703, "height": 800})
    page.evaluate(f"addEventListener('beforeprint', () => window.onPaper = ({MEASURE})())")
    sheets = len(re.findall(rb"/Type /Page\b", page.pdf(format="A4")))
    assert page.evaluate("onPaper")[0] == []
    assert 0 < sheets <= (9 if kind == "models" else 4)


def test_a_dark_theme_that_prints_light(opened):
    page, ink = opened(ROWS), "Number(getComputedStyle(document.body).color.match(/\\d+/)[0])"
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(ink) > 200
    page.emulate_media(media="print")
    assert page.evaluate(ink) < 50


@pytest.mark.parametrize(
    "scores", [[1, 1, 1, 1], [0, 0, 1, 1], [-np.inf, 0, 1, np.inf], [-1e308, 0, 5e-324, 1e308]]
)
@pytest.mark.parametrize("labels", [[0, 1, 0, 1], [0, 0, 0, 0]])
def test_odd_scores_and_one_class(opened, labels, scores):
    rows = pd.DataFrame({"label": labels, "score": scores, "t": 1.7e9})
    page = opened(rows, "--score", "score", "--time", "t")
    assert counts(page) == true_counts(page, np.array(labels), scores)
    for key in ("End", "Home"):
        page.press("#slider", key)
        assert counts(page) == true_counts(page, np.array(labels), scores)
    assert "NaN" not in page.inner_text("#try") + page.inner_text("#time")


def test_every_kind_of_state_has_a_page(opened):
    for state in sorted(ROOT.glob("tests/format/fixtures/*.sauc")):
        page = opened(state)
        assert page.inner_text("h1") == state.name
        page.close()


@pytest.mark.filterwarnings("ignore:.*unmatched")
def test_a_monitors_page_starts_with_its_problems_and_sets_provisional_panes_apart(opened):
    monitor, _ = nightly(store="store")
    with monitor:
        monitor.log_labels([f"unknown {n}" for n in range(1000)], np.arange(1000) % 2)
    page = opened("store")
    assert "--label-timeout" in page.locator("h1 + .warning").text_content()
    assert "until 2024-10-12 00:00:00 UTC" in page.locator("#opening").text_content()
    assert page.locator(".time .few th").all_text_contents() == ["2024-10-12"]
    assert page.locator(".time .lower").count() == 0
    assert "or are provisional" in page.locator("#time figcaption").text_content()
    assert page.evaluate(MEASURE)[0] == []
