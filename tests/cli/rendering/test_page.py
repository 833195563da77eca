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

SIZE = 6000
#: A name that would be obeyed if it reached HTML or a template as it is, and how the page shows it.
ODD = '"; --</script><b id=x>{{1}}\x1b[2J\u200c\u3000&amp;'
ODD_SHOWN = ODD.replace("\x1b", r"\x1b")
LONG_NAMES = [f"gradient_boosted_trees_{index}_with_all_of_the_features" for index in range(5)]
MOST_PAGE_BYTES = 3e6

#: This finds what pokes out of the window or is cut by its box, and the size of the smallest text.
MEASURE = """() => {
  const visible = [...document.querySelectorAll("main *")].filter((e) => e.checkVisibility());
  const pokesOut = (e) => e.getBoundingClientRect().right > document.body.offsetWidth + 1;
  const overflows = (e) => e.matches(".sheet, th, td") && e.scrollWidth > e.clientWidth + 1;
  const cut = visible.filter((e) => !e.closest("svg") && (pokesOut(e) || overflows(e)));
  const withText = visible.filter((e) => e.innerText);
  const fontSizes = withText.map((e) => parseFloat(getComputedStyle(e).fontSize));
  return { cut: cut.map((e) => e.outerHTML.slice(0, 80)), smallestFont: Math.min(...fontSizes) };
}"""


def make_rows():
    """The best model is "score". All models are weak in the city with the odd name."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "label": random.integers(0, 2, SIZE),
            "city": random.choice(["Oslo", "Bath", ODD], SIZE),
            "t": 1.7e9 + 86_400 * (np.arange(SIZE) % 250),
        }
    )
    rows["score"] = random.normal(rows.label * np.where(rows.city == ODD, 0.7, 2))
    for index, name in enumerate([ODD, *LONG_NAMES]):
        rows[name] = rows.score + random.normal(0, 0.5 + index / 4, SIZE)
    return rows


ROWS = make_rows()
Y = ROWS.label.to_numpy()


def rows_of_classes(count):
    """Return rows with a list of logits each. The last class is the weakest."""
    random = np.random.default_rng(0)
    labels = random.integers(0, count, SIZE)
    strengths = np.full(count, 3)
    strengths[-1] = 1
    logits = random.normal(np.eye(count)[labels] * strengths)
    return pd.DataFrame({"label": labels, "score": logits.tolist()})


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("Chromium is not installed")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_page(browser):
    """Give a function that opens the page of a DataFrame, or of the saved state at a path.

    The test fails if any page raises an error, logs anything or asks for another file.
    """
    context = browser.new_context(offline=True)
    trouble = []

    def open_page(source, *flags):
        if isinstance(source, pd.DataFrame):
            source.to_parquet("rows.parquet")
            run("report", "rows.parquet", *flags, "--html", "page.html")
        else:
            run("show", source, "--html", "page.html")
        address = Path("page.html").absolute().as_uri()

        def check_request(request):
            if request.url != address:
                trouble.append(request.url)

        page = context.new_page()
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("request", check_request)
        page.goto(address)
        return page

    yield open_page
    context.close()
    assert trouble == []


def shown_counts(page):
    """Return the true and the false positives that the page shows."""
    return [int(page.inner_text(f"#{name}").replace(",", "")) for name in ("tp", "fp")]


def true_counts(page, labels=Y, scores=ROWS.score):
    """Count the true and the false positives at the threshold in the page's box."""
    flagged = np.asarray(scores, float) >= float(page.input_value("#threshold"))
    labels = np.asarray(labels)
    return [int((flagged & (labels == 1)).sum()), int((flagged & (labels == 0)).sum())]


def test_it_opens_with_plain_sentences_and_names_stay_text(open_page):
    page = open_page(ROWS, "--score", "score", "--score", ODD, "--by", "city", "--threshold", 1)
    how_good, better, weakest, read = page.locator("#opening p").all_text_contents()
    auc = roc_auc_score(Y, ROWS.score)
    lead = auc - roc_auc_score(Y, ROWS[ODD])
    assert f"{auc:.1%} of the time" in how_good
    assert better.startswith(f"score is better than {ODD_SHOWN}: its AUC is higher by {lead:.4f}")
    assert f"beyond noise is {ODD_SHOWN}," in weakest
    assert read.startswith("Labels are from 'label'; 1 is positive.")
    assert page.locator("#roc .legend span").all_text_contents() == ["score", ODD_SHOWN]
    assert page.locator(".group .lower th").text_content() == ODD_SHOWN
    assert page.locator("#x").count() == 0


def test_a_typed_threshold_gives_exact_counts(open_page):
    page = open_page(ROWS)
    for typed in ("0.5", "-99", "99", repr(float(ROWS.score[0]))):
        page.fill("#threshold", typed)
        assert shown_counts(page) == true_counts(page)
        assert page.inner_text("#status") == "These counts are exact."
    tp, fp = shown_counts(page)
    assert page.inner_text("#fn") == f"{(Y == 1).sum() - tp:,}"
    assert page.inner_text("#tn") == f"{(Y == 0).sum() - fp:,}"
    for typed in ("half", "1,000"):
        page.fill("#threshold", typed)
        assert "Type a number" in page.inner_text("#status")


@pytest.mark.slow
def test_the_slider_moves_the_threshold(open_page):
    page = open_page(ROWS)
    page.focus("#slider")
    thresholds = set()
    for key in ("Home", "PageUp", "ArrowRight", "PageUp", "End"):
        page.keyboard.press(key)
        assert shown_counts(page) == true_counts(page)
        thresholds.add(page.input_value("#threshold"))
    assert len(thresholds) == 5


@pytest.mark.slow
def test_a_threshold_is_found_from_a_precision_or_a_recall(open_page):
    page = open_page(ROWS)
    page.fill("#threshold", "0,5")
    page.type("#wanted-precision", "900")
    assert page.input_value("#threshold") == "0,5"

    precision, recall, _ = precision_recall_curve(Y, ROWS.score)
    page.fill("#wanted-precision", "90%")
    tp, fp = shown_counts(page)
    assert [tp, fp] == true_counts(page)
    assert tp == round(recall[precision >= 0.9].max() * Y.sum())
    page.fill("#wanted-recall", "0.95")
    tp, fp = shown_counts(page)
    assert tp / (tp + fp) == pytest.approx(precision[recall >= 0.95].max())


@pytest.mark.slow
def test_a_threshold_is_copied_whole_with_its_sign(open_page):
    page = open_page(ROWS)
    page.fill("#threshold", "-5.9e-08")
    page.click("#copy")
    page.fill("#wanted-recall", "")
    page.keyboard.press("Control+V")
    assert page.input_value("#wanted-recall") == "-5.9e-08"

    lowest_threshold = page.locator(".gains tbody tr").last.locator("td").first
    lowest_threshold.dblclick()
    assert page.evaluate("String(getSelection())").strip() == repr(float(ROWS.score.min()))
    assert lowest_threshold.inner_text().startswith("-")


@pytest.mark.slow
@pytest.mark.parametrize(("family", "flags"), [("balanced", []), ("collapse", ["--adaptive"])])
def test_counts_are_exact_or_say_how_far_off_they_may_be(open_page, family, flags):
    labels, scores = families.draw(family, 400_000, dtype=float)
    page = open_page(pd.DataFrame({"label": labels, "score": scores}), *flags)
    stated_errors = []
    for threshold in np.quantile(scores, np.linspace(0.01, 0.99, 15)).tolist():
        page.fill("#threshold", repr(threshold))
        match = re.search(r"up to ([\d,]+) rows", page.inner_text("#status"))
        stated_error = int(match[1].replace(",", "")) if match else 0
        error = abs(sum(shown_counts(page)) - sum(true_counts(page, labels, scores)))
        assert error <= stated_error
        stated_errors.append(stated_error)
    assert 0 < max(stated_errors) < 2000
    assert Path("page.html").stat().st_size < MOST_PAGE_BYTES


@pytest.mark.slow
def test_the_curves_show_the_threshold_and_their_values(open_page):
    page = open_page(ROWS, "--threshold", 1)
    fpr = (ROWS.score[Y == 0] >= 1).mean()
    recall = (ROWS.score[Y == 1] >= 1).mean()
    plot = page.locator("#roc .plot")
    plot.scroll_into_view_if_needed()
    box = plot.bounding_box()
    dot = plot.locator(".chosen").bounding_box()
    x = dot["x"] + dot["width"] / 2
    y = dot["y"] + dot["height"] / 2
    assert (x - box["x"]) / box["width"] == pytest.approx(fpr, abs=0.01)
    assert 1 - (y - box["y"]) / box["height"] == pytest.approx(recall, abs=0.01)

    page.mouse.move(x, y)
    readout = plot.locator(".readout").inner_text()
    assert float(re.search(r"recall ([\d.]+)%", readout)[1]) == pytest.approx(100 * recall, abs=1)
    plot.focus()
    page.keyboard.press("ArrowUp")
    page.keyboard.press("Enter")
    tp, fp = shown_counts(page)
    assert [tp, fp] == true_counts(page)
    assert tp > recall * Y.sum()


@pytest.mark.slow
def test_after_going_back_the_model_and_the_counts_agree(open_page):
    page = open_page(ROWS, "--score", "score", "--score", ODD)
    page.select_option("#series", index=1)
    page.fill("#threshold", "0.25")
    page.keyboard.press("Tab")
    page.goto("about:blank")
    page.go_back()
    assert page.input_value("#series") == ODD_SHOWN
    assert page.input_value("#threshold") == "0.25"
    assert shown_counts(page) == true_counts(page, Y, ROWS[ODD])


@pytest.mark.slow
def test_periods_are_all_there_and_can_be_sorted_and_searched(open_page):
    page = open_page(ROWS, "--time", "t")
    sheet = page.locator(".sheet", has=page.locator("table.time"))
    sheet.get_by_role("button", name="Show all").click()
    assert sheet.locator("tbody tr").count() == 250

    days = [day for _, day in ROWS.groupby("t")]
    aucs = sorted(f"{roc_auc_score(day.label, day.score):.4f}" for day in days)
    for expected in (aucs, aucs[::-1]):
        sheet.get_by_role("button", name="AUC").press("Enter")
        assert sheet.locator("tbody td:nth-child(4)").all_text_contents() == expected
    days_with_few_rows = [day for day in days if day.label.value_counts().min() < 10]
    assert sheet.locator(".few").count() == len(days_with_few_rows)
    sheet.get_by_role("searchbox").fill("2024-02")
    assert sheet.locator("tbody tr").count() == 29


@pytest.mark.slow
def test_the_weakest_class_comes_first_and_any_can_be_chosen(open_page):
    rows = rows_of_classes(200)
    logits = np.array(rows.score.tolist())
    page = open_page(rows, "--as-is")
    assert page.locator("table").first.locator("tbody th").first.inner_text() == "199"
    page.select_option("#series", label="150")
    assert shown_counts(page) == true_counts(page, rows.label == 150, logits[:, 150])
    page.locator("#heat .plot").hover(position={"x": 2, "y": 1})
    right = ((rows.label == 0) & (logits.argmax(axis=1) == 0)).sum()
    assert page.inner_text("#heat .readout").startswith(f"0 taken for 0: {right} rows")
    assert Path("page.html").stat().st_size < MOST_PAGE_BYTES


def assert_nothing_is_cut(page, most_sheets):
    for width in (1200, 700, 340):
        page.set_viewport_size({"width": width, "height": 800})
        page.evaluate("new Promise(requestAnimationFrame)")
        on_screen = page.evaluate(MEASURE)
        assert on_screen["cut"] == []
        assert on_screen["smallestFont"] >= 10
    # This is A4 within the margins. The listener measures just before the sheets are laid out.
    page.set_viewport_size({"width": 703, "height": 800})
    page.evaluate(f"addEventListener('beforeprint', () => window.onPaper = ({MEASURE})())")
    sheets = len(re.findall(rb"/Type /Page\b", page.pdf(format="A4")))
    assert page.evaluate("onPaper")["cut"] == []
    assert 0 < sheets <= most_sheets


@pytest.mark.slow
def test_models_with_long_names_fit_a_phone_and_paper(open_page):
    flags = ("--score", ",".join(LONG_NAMES), "--by", "city", "--time", "t", "--every", "1mo")
    assert_nothing_is_cut(open_page(ROWS, *flags), most_sheets=9)


@pytest.mark.slow
@pytest.mark.parametrize("classes", [2, 12])
def test_a_confusion_matrix_fits_a_phone_and_paper(open_page, classes):
    assert_nothing_is_cut(open_page(rows_of_classes(classes), "--softmax"), most_sheets=4)


@pytest.mark.slow
def test_a_dark_theme_prints_light(open_page):
    page = open_page(ROWS)
    red_of_the_text = r"Number(getComputedStyle(document.body).color.match(/\d+/)[0])"
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(red_of_the_text) > 200
    page.emulate_media(media="print")
    assert page.evaluate(red_of_the_text) < 50


@pytest.mark.slow
@pytest.mark.parametrize(
    "scores", [[1, 1, 1, 1], [0, 0, 1, 1], [-np.inf, 0, 1, np.inf], [-1e308, 0, 5e-324, 1e308]]
)
@pytest.mark.parametrize("labels", [[0, 1, 0, 1], [0, 0, 0, 0]])
def test_odd_scores_and_one_class_have_right_counts(open_page, labels, scores):
    rows = pd.DataFrame({"label": labels, "score": scores, "t": 1.7e9})
    page = open_page(rows, "--score", "score", "--time", "t")
    assert shown_counts(page) == true_counts(page, labels, scores)
    for key in ("End", "Home"):
        page.press("#slider", key)
        assert shown_counts(page) == true_counts(page, labels, scores)
    assert "NaN" not in page.inner_text("#try")
    assert "NaN" not in page.inner_text("#time")


@pytest.mark.slow
def test_every_kind_of_state_has_a_page(open_page):
    paths = sorted(ROOT.glob("tests/format/fixtures/*.sauc"))
    assert paths
    for path in paths:
        page = open_page(path)
        assert page.inner_text("h1") == path.name
        page.close()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*unmatched")
def test_a_monitors_page_starts_with_its_problems_and_sets_provisional_panes_apart(open_page):
    monitor, _ = nightly(store="store")
    with monitor:
        monitor.log_labels([f"unknown {index}" for index in range(1000)], np.arange(1000) % 2)
    page = open_page("store")
    assert "--label-timeout" in page.locator("h1 + .warning").text_content()
    assert "until 2024-10-12 00:00:00 UTC" in page.locator("#opening").text_content()
    assert page.locator(".time .few th").all_text_contents() == ["2024-10-12"]
    assert page.locator(".time .lower").count() == 0
    assert "or are provisional" in page.locator("#time figcaption").text_content()
    assert page.evaluate(MEASURE)["cut"] == []
